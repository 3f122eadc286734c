/* What the passes ask about a loop's body. */
#ifndef RDSL_LOOPS_H
#define RDSL_LOOPS_H

#include "compiler/ir/builder.h"

/* Marks the registers and storage that the loop changes. `is_invariant` and `affine_in` answer for the loop
 * marked last. */
void mark_changes(const Stmt *loop);
bool is_invariant(Value value, const Stmt *loop);
/* The same, for `all_factors`. */
bool is_fixed_in(const Register *factor, const void *loop);

/* Whether a trip may read a variable that an earlier one has set. It spoils the marks. */
bool is_recurrence(Unit *unit, const Stmt *loop);

/* Whether its range is constant, with fewer trips. */
bool is_shorter_than(const Stmt *loop, uint32_t trips);

/* Whether a BREAK within the statement leaves it. */
bool escapes(const Stmt *stmt);

/* The statements that run exactly once in each iteration, in order. Those within SCOPEs are listed too. */
Stmts certain_stmts(Unit *unit, const Stmt *loop);

/* Whether it divides the loop's index, so that a tile can work it out once. */
bool is_quotient_of(const Stmt *stmt, const Stmt *loop);

/* Of values in one nest: the same one, or the same few operations on fixed values. */
bool is_equal_value(Value x, Value y);

typedef struct Term {
    Value value;
    bool is_negated;
} Term;
typedef LIST(Term) Terms;

/* `amount` is added whenever the index passes a multiple of `divisor`, as at the end of a pitched row. */
typedef struct Jump {
    Value divisor, amount;
} Jump;

/* stride * index + jumps + offset + constant, where all but the loop's index is invariant. */
typedef struct Affine {
    Value stride;
    LIST(Jump) jumps;
    Terms offset;
    int64_t constant;
} Affine;

bool affine_in(Unit *unit, Value value, const Stmt *loop, Affine *affine);
/* Whether they differ in their constants at the most. */
bool is_parallel_affine(const Affine *a, const Affine *b);
bool is_equal_affine(const Affine *a, const Affine *b);
bool has_unit_stride(const Affine *affine);
bool has_planned_offset(const Affine *affine);

#endif
