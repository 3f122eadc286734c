/* What the passes ask about a loop's body. */
#ifndef RDSL_LOOPS_H
#define RDSL_LOOPS_H

#include "compiler/ir/builder.h"

/* Marks the registers and storage that the loop changes. `is_invariant` and `affine_in` answer for the loop
 * marked last. */
void mark_changes(const Stmt *loop);
bool is_invariant(Value value, const Stmt *loop);

/* The statements that run exactly once in each iteration, in order. Those within SCOPEs are listed too. */
Stmts certain_stmts(Unit *unit, const Stmt *loop);

typedef struct Term {
    Value value;
    bool is_negated;
} Term;
typedef LIST(Term) Terms;

/* The summands of an i64. Only sums that are made within `loop` are taken apart. */
Terms terms_of(Unit *unit, Value value, const Stmt *loop);

/* stride * index + offset, where all but the loop's index is invariant. */
typedef struct Affine {
    Value stride;
    Terms offset;
} Affine;

bool affine_in(Unit *unit, Value value, const Stmt *loop, Affine *affine);
bool is_equal_affine(const Affine *a, const Affine *b);
bool has_unit_stride(const Affine *affine);
bool has_planned_offset(const Affine *affine);

#endif
