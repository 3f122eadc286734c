/* A LOAD or STORE of several neighbouring columns, as passes/jam.c makes. A LOAD gives them as words, and
 * `iteration` has marks for each. It is one access if the array is aligned. */
#ifndef RDSL_LOWER_NEIGHBOURS_H
#define RDSL_LOWER_NEIGHBOURS_H

#include "compiler/lower/lowering.h"
#include "compiler/lower/machine.h"

/* Whether all those in the block are aligned; no value if it has none. */
Value are_neighbours_aligned(Lowering *l, Block block);

/* `first` is the place of the first column. */
void load_neighbours(Lowering *l, const Stmt *load, Place first);
void store_neighbours(Lowering *l, const Stmt *store, Place first);

#endif
