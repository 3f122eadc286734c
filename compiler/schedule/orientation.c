/* Lanes follow the bytes: finds whether a nest's accesses are dense along its inner loops, as rows are, or
 * along its outer one, as columns are, and how far that goes. */
#include "compiler/ir/polynomial.h"
#include "compiler/schedule/mappings.h"

#include <math.h>

/* An access whose step is longer than this shares no sector with its neighbour. */
enum { LONGEST_DENSE_STEP = 16 };
enum { MAX_STEPS = 64 };

/* How an index moves with one loop. Sizes are guessed, by `magnitude_of`. */
typedef struct Motion {
    double step;   /* 0 if it is not simply a multiple of the loop's index */
    double widest; /* of the step and the jumps */
} Motion;

typedef struct Ballot {
    Unit *unit;
    const Stmt *outer, *inner;
    bool has_own_range; /* neighbouring outer iterations have different inner ones */
    double weights[2];  /* for rows, and for columns */
    Orientation heaviest[2];
} Ballot;

static bool varies(Value value, const Stmt *outer, bool across_vectors, int *steps) {
    if (is_invariant(value, outer)) return false;
    const Stmt *stmt = definition_of(value);
    if (!stmt || --*steps < 0) return true;
    if (is_quotient_of(stmt, outer)) return across_vectors;
    if (!is_steady_expression(stmt)) return true;
    EACH (Value, operand, stmt->operands)
        if (varies(*operand, outer, across_vectors, steps)) return true;
    return false;
}

bool differs_across(Value value, const Stmt *outer, bool across_vectors) {
    int steps = MAX_STEPS;
    return varies(value, outer, across_vectors, &steps);
}

static bool is_same_across(const Register *factor, const void *outer) {
    return !differs_across(register_value((Register *)factor), outer, false);
}

static double magnitude_along(Unit *unit, Polynomial index, Register *factor) {
    Monomial variable = monomial_of(factor);
    return magnitude_of(coefficient_of(unit, index, &variable));
}

static Motion motion_in(Unit *unit, Polynomial index, const Stmt *loop) {
    Motion motion = {.step = magnitude_along(unit, index, loop->results.at[0].reg)};
    motion.widest = motion.step;
    EACH (Monomial, term, index)
        for (uint32_t i = 0; i < term->degree; i++)
            if (is_quotient_of(term->factors[i]->definition, loop))
                motion.widest = fmax(motion.widest, magnitude_along(unit, index, term->factors[i]));
    return motion;
}

/* The greatest coefficient of what the loop changes in an index: the pitch of gathered rows, or 1 for a
 * gather within a row. */
static double gathered_step(Unit *unit, Polynomial index, const Stmt *loop) {
    double step = 0;
    EACH (Monomial, term, index)
        for (uint32_t i = 0; i < term->degree; i++)
            if (!is_fixed_in(term->factors[i], loop))
                step = fmax(step, magnitude_along(unit, index, term->factors[i]));
    return step;
}

static void cast_vote(Stmt *stmt, void *context) {
    Ballot *ballot = context;
    if ((stmt->op != OP_LOAD && stmt->op != OP_STORE) || stmt->is_tally ||
        stmt->storage->kind == STORAGE_LOCAL)
        return;
    if (stmt->storage->is_partials && any_stmt(ballot->outer->body, stores_to, stmt->storage)) return;
    Polynomial index = polynomial_of(ballot->unit, stmt->operands.at[0]);
    Motion along = motion_in(ballot->unit, index, ballot->inner),
           across = motion_in(ballot->unit, index, ballot->outer);
    if (all_factors(index, is_fixed_in, ballot->inner)) return;
    /* The marks of the inner loop hide those of the outer, so what still has the outer's is its own. */
    bool is_own = !all_factors(index, is_fixed_in, ballot->outer) || ballot->has_own_range;
    bool is_column = across.step > 0 &&
                     (along.step > 0 ? across.step < along.step
                                     : across.step <= gathered_step(ballot->unit, index, ballot->inner));
    bool is_row = is_own && along.step > 0 && (along.step <= LONGEST_DENSE_STEP || across.step > 0);
    ballot->heaviest[0].has_own_data |= is_own || along.widest == 0;
    if (!is_column && !is_row) return;
    uint32_t size = stmt->storage->element->size;
    /* What neighbouring outer iterations share is read once for many of them. */
    bool is_shared =
        is_row && !is_column && !ballot->has_own_range && all_factors(index, is_same_across, ballot->outer);
    ballot->weights[is_column] += is_shared ? (double)size / WARP_SIZE : size;
    if (size > ballot->heaviest[is_column].item_size)
        ballot->heaviest[is_column] =
            (Orientation){is_column, true, size, ballot->inner, index, along.widest == 0};
}

Orientation find_orientation(Unit *unit, const Stmt *outer, Stmts inners) {
    Ballot ballot = {.unit = unit, .outer = outer};
    EACH (Stmt *, inner, inners) {
        ballot.inner = *inner;
        mark_changes(outer);
        ballot.has_own_range = differs_across((*inner)->operands.at[0], outer, false) ||
                               differs_across((*inner)->operands.at[1], outer, false);
        mark_changes(*inner);
        walk((*inner)->body, cast_vote, &ballot);
    }
    return ballot.heaviest[ballot.weights[1] > ballot.weights[0]];
}

/* The least divisor of the loop's index at which the access jumps by `least` or more, or else no value. */
static Value first_jump(Builder *b, Polynomial index, const Stmt *loop, double least) {
    Value first = {0};
    EACH (Monomial, term, index) {
        for (uint32_t i = 0; i < term->degree; i++) {
            const Stmt *quotient = term->factors[i]->definition;
            if (!is_quotient_of(quotient, loop) ||
                magnitude_along(b->program->unit, index, term->factors[i]) < least)
                continue;
            Value divisor = quotient->operands.at[1];
            first = first.type && !same_value(first, divisor) ? MIN(first, divisor) : divisor;
        }
    }
    return first.type ? MAX(first, 1) : first;
}

/* Whether some jump undoes all the steps since the last. */
static bool starts_over(Unit *unit, Polynomial index, const Stmt *loop) {
    Monomial variable = monomial_of(loop->results.at[0].reg);
    Polynomial step = coefficient_of(unit, index, &variable), steps;
    EACH (Monomial, term, index) {
        for (uint32_t i = 0; i < term->degree; i++) {
            const Stmt *quotient = term->factors[i]->definition;
            Monomial jump = monomial_of(term->factors[i]);
            if (is_quotient_of(quotient, loop) &&
                multiply_polynomials(unit, step, polynomial_of(unit, quotient->operands.at[1]), &steps) &&
                !add_polynomials(unit, coefficient_of(unit, index, &jump), steps, 1).count)
                return true;
        }
    }
    return false;
}

Runs measure_runs(Builder *b, const Orientation *orientation, const Stmt *outer, Value count) {
    Unit *unit = b->program->unit;
    Runs runs = {.kept = i64(1), .inside = i64(1)};
    if (!orientation->inner) return runs;
    Polynomial index = orientation->index;
    Motion along = motion_in(unit, index, orientation->inner), across = motion_in(unit, index, outer);
    Value kept = first_jump(b, index, outer, 0), batch = first_jump(b, index, outer, along.widest);
    if (!orientation->is_column && (across.step == 0 || across.step >= along.widest)) return runs;
    if (orientation->is_column) runs.kept = kept.type ? kept : MAX(count, 1);
    runs.are_reused = orientation->is_column && starts_over(unit, index, outer);
    runs.inside = batch.type ? batch : MAX(count, 1);
    runs.reduced = first_jump(b, index, orientation->inner, 0);
    return runs;
}
