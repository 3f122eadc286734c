/* Takes work out of a nest into a nest of its own. A slice is the statements that some others, its roots,
 * depend on. Values that the new nest cannot work out again pass through a buffer in the workspace. */
#ifndef RDSL_PASSES_SLICES_H
#define RDSL_PASSES_SLICES_H

#include "compiler/ir/copier.h"
#include "compiler/passes/nests.h"

typedef struct Slice {
    Program *program;
    Stmt *nest;
    /* Whether a statement's results are to come from elsewhere; the slice stops there. May be NULL. */
    bool (*is_cut)(const Stmt *stmt, const void *context);
    const void *context;
    const Stmt *end; /* if not NULL, nothing from here on in the text matters to the roots */
    Stmts cuts;
    struct Members *members;
} Slice;

/* Also takes in the CHECKs that lie in its control. */
void add_to_slice(Slice *slice, Stmts roots);
void add_without_checks(Slice *slice, Stmts roots);
void add_operands_to_slice(Slice *slice, const Stmt *cut);
bool is_in_slice(const Slice *slice, const Stmt *stmt);
/* Of two statements of a nest whose slice has been added to: their order in the text, and the loops within
 * the nest that have both, innermost first. */
bool comes_before(const Slice *slice, const Stmt *first, const Stmt *second);
Stmts loops_around_both(const Slice *slice, const Stmt *first, const Stmt *second);

/* Whether it loads what the nest changes, or fetches, so that repeating it elsewhere would give another
 * value. */
bool is_unrepeatable(const Stmt *stmt, const void *nest);

/* Whether it reads an accumulator of an iteration's own that an inner parallel loop feeds. */
bool reads_inner_result(const Stmt *stmt, const Stmt *nest);

/* Appends the nest without what no effect of its own needs any more, now that `taken` has its own nest. */
void append_pruned(Builder *b, const Slice *taken);

/* How many iterations nested loops have, or no value unless all are counted and have planned ranges; and
 * which of those is the current one, as the copier has bound the loops. */
Value count_iterations(Builder *b, Stmts loops);
Value number_of_iteration(const Copier *copier, Stmts loops);

/* An element for each iteration of the loops around a statement, to hold its results. */
typedef struct Buffer {
    const Stmt *stmt;
    Stmts loops;
    Storage *storage;
} Buffer;
typedef LIST(Buffer) Buffers;

/* Gives NULL if the statement has none. */
const Buffer *buffer_of(Buffers buffers, const Stmt *stmt);

/* Gives false unless all those loops are counted, and have planned ranges. */
bool plan_buffer(Builder *b, const Stmt *nest, const Stmt *stmt, Buffer *buffer);

/* Each builds an access to the current iteration's element, as the copier has bound the loops and the
 * results. */
void store_in_buffer(const Copier *copier, const Buffer *buffer);
Values load_from_buffer(const Copier *copier, const Buffer *buffer);

/* Builds a nest that works out these reads of the accumulators of `outer`, and has `nest` load them from
 * buffers. Gives false, and changes nothing, if that cannot be done. */
bool buffer_results(Builder *b, Stmt *nest, const Stmt *outer, Stmts reads);

/* The loops from the nest down to a statement within it, the nest first. */
Stmts loops_around(Unit *unit, const Stmt *nest, const Stmt *stmt);

/* A scalar accumulator, a statement that names storage, and the accumulator's leaves. */
Storage *new_accumulator(Builder *b, const char *name, const Reducer *reducer, bool is_in_loop);
Stmt *build_access_to(Builder *b, Op op, Storage *storage);
Values read_accumulator(Builder *b, Storage *storage);
Values read_so_far(Builder *b, Storage *storage);
/* A sum or an `or`, for the compiler's own use. */
const Reducer *simple_reducer(Unit *unit, ReducerKind kind, Scalar type);
/* Whether feeding it the result of nothing could change what it reads as. */
bool may_show_emptiness(const Storage *storage);

/* Defines a temporary that a dropped statement had for its result. */
void give_value(Builder *b, Value temporary, Value value);

/* An array in the workspace, and accesses at an index that is sure to lie within an array. */
Storage *new_workspace_array(Builder *b, const char *name, const Type *element, Value length);
Stmt *access_at(Builder *b, Op op, Storage *array, Value index);
Values load_at(Builder *b, Storage *array, Value index);
void store_at(Builder *b, Storage *array, Value index, Values leaves);

#endif
