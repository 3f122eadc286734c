/* Loads and stores of the user's plain storage. */
#ifndef RDSL_ELEMENTS_H
#define RDSL_ELEMENTS_H

#include "compiler/lower/lowering.h"

Place element_place(Lowering *l, Storage *storage, Value index);
/* Variables that hold zeros. */
Values zeroed_leaves(Lowering *l, const Type *element);

/* How loads from this storage use the caches. A stream is read once, in order. */
LoadModifier cache_policy(const Lowering *l, const Storage *storage, bool is_stream);

Value read_leaf(Lowering *l, const Storage *storage, Place element, Leaf where, bool is_stream);
void write_leaf(Lowering *l, Place element, Leaf where, Value value);
void write_element(Lowering *l, Storage *storage, Value index, uint32_t first_leaf, Values leaves);

void clear_local(Lowering *l, const Storage *storage, Place first, bool is_wide);
/* Gives these local arrays a variable for each element, in place of an address. */
void keep_in_registers(Lowering *l, Storages arrays);

void lower_declaration(Lowering *l, const Stmt *stmt);
/* Tells --check whose the next access is. */
void mark_iteration(Lowering *l, const Stmt *access, uint32_t neighbour);
void lower_load(Lowering *l, const Stmt *stmt);
void lower_store(Lowering *l, const Stmt *stmt);

#endif
