/* An array that is strided only by an option must give the bits that it would if it were dense. Where its
 * padding could change the schedule of a kernel that rounds, it stays dense, and the caller copies it. */
#include "compiler/ir/polynomial.h"
#include "compiler/passes/passes.h"
#include "compiler/schedule/costs.h"

static bool rounds(const Stmt *stmt, const void *context) {
    (void)context;
    const Reducer *reducer = stmt->storage ? stmt->storage->reducer : stmt->reducer;
    return reducer && may_round(reducer);
}

static bool is_undivided(const Register *factor, const void *context) {
    (void)context;
    return !factor->definition ||
           (factor->definition->op != OP_AXIS && factor->definition->op != OP_QUOTIENT);
}

/* A step of a size's length ties with a dense row's, but not with a padded one's. */
static bool steps_by_size(Polynomial index) {
    EACH (Monomial, term, index)
        if (term->degree > 1 && !is_planned_polynomial((Polynomial){term, 1, 1})) return true;
    return false;
}

/* The digits of a fused loop cancel in a dense array, and a constant stride makes records of its rows. */
static void keep_dense_if_it_shows(Stmt *stmt, void *unit) {
    Storage *array = stmt->storage;
    if (!is_access(stmt) || stmt->is_linear || !array->may_be_dense) return;
    for (uint32_t d = 0; array->strides[0].type && d < array->rank; d++) {
        Polynomial index = polynomial_of(unit, stmt->operands.at[d]);
        if (!all_factors(index, is_undivided, NULL) ||
            (d + 1 < array->rank ? is_constant(array->dimensions[d + 1]) : steps_by_size(index)))
            array->strides[0] = (Value){0};
    }
}

void settle_strides(Program *program, Kernel *kernel) {
    if (program->strided_count && any_stmt(kernel->body, rounds, NULL))
        walk(kernel->body, keep_dense_if_it_shows, program->unit);
}
