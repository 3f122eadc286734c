/* What the passes that rearrange nests of loops share. A nest is an outermost parallel loop. */
#ifndef RDSL_PASSES_NESTS_H
#define RDSL_PASSES_NESTS_H

#include "compiler/ir/loops.h"
#include "compiler/ir/polynomial.h"
#include "compiler/passes/passes.h"

/* Appends the nest, or what replaces it, through the builder. */
typedef void NestEditor(Builder *b, Kernel *kernel, Stmt *nest);

/* Calls it for each nest, except those whose iterations use what differs between threads. */
void edit_nests(Program *program, Kernel *kernel, NestEditor *edit);

/* The control around a statement, innermost first. */
typedef struct Path {
    Stmt *stmt;
    const struct Path *outer;
} Path;

/* Rebuilds the blocks within `stmt`, which lies at `outer`. `edit` appends each statement or its replacement,
 * after that statement's own blocks have been rebuilt. */
typedef void StmtEditor(Builder *b, Stmt *stmt, const Path *path, void *context);
void edit_within(Program *program, Stmt *stmt, const Path *outer, StmtEditor *edit, void *context);

/* A copy that is in no block yet. */
Stmt *copy_apart(Program *program, const Stmt *stmt);

/* The statements of a loop's own iterations, without those of the loops inside. */
void list_own_stmts(Unit *unit, Block block, Stmts *own);

/* Opens a forall from 0, in which the loop's own variable counts from `begin`, for its body to move into.
 * Gives the new variable. */
Value begin_shifted_loop(Builder *b, const Stmt *loop, Value begin, Value length);

bool is_counted_loop(const Stmt *stmt);
bool is_within_stmt(const Stmt *stmt, const Stmt *outer);
bool declares_storage(Block block, const Storage *storage);
/* Whether it stores or feeds anything that `within` does not declare. */
bool has_outside_effect(const Stmt *stmt, const void *within);

/* Whether a value is far from overflowing, being made of sizes, loop variables and 32-bit numbers; and
 * whether it is also never negative. */
bool is_modest(Unit *unit, const Kernel *kernel, Value value);
bool is_natural(Unit *unit, const Kernel *kernel, Value value);

/* An array along whose last axis every iteration goes, or NULL. A longer range is a fault before the loop
 * starts. */
Storage *array_along(Unit *unit, const Stmt *loop, uint32_t least_rank);

/* The loop's only inner parallel loop, if that has a planned range and all else in the body can be repeated
 * in each of its iterations; otherwise NULL. The two can then be one loop. */
Stmt *perfect_inner(const Stmt *loop);
/* The innermost loop of the chain of those. */
Stmt *last_of_perfect(Stmt *loop);

/* Appends the loop, made one with that chain. */
void fuse_loop(Builder *b, Stmt *loop, bool is_outermost);

/* Finds the first statement that reads the accumulators and does not feed them. Gives false if a feed may
 * follow. */
bool find_reader(Block block, const Storage *array, const Stmt **reader);

/* Whether the variables of these loops are the digits of an index, so that no two iterations give the same
 * one. `span`, if not NULL, is set to how many values they give if these run from 0 without a gap, or else to
 * 0. */
bool are_digits_of(Unit *unit, Stmts loops, Polynomial index, Polynomial *span);

/* Whether the indices of an access take each element of its array once as these loops run. */
bool covers_array(Unit *unit, const Kernel *kernel, Stmts loops, const Storage *array,
                  const Polynomial *indices);
/* Whether the statement is sure to store to all of the array. */
bool writes_every_element(Builder *b, const Kernel *kernel, Stmt *stmt, const Storage *array);

/* Whether the nest's feeds of the array will do without atomics. */
bool can_privatize(Builder *b, Kernel *kernel, Stmt *nest, const Storage *array);

#endif
