/* An array of float sums that is promised the same bits, but could not be privatized, as in a recurrence,
 * becomes one of exact sums: their atomics give the same bits in any order. */
#include "compiler/passes/passes.h"

static void keep_plain_sum(Stmt *stmt, void *context) {
    (void)context;
    if (stmt->storage &&
        (stmt->is_running || (stmt->op != OP_DECLARE && stmt->op != OP_FEED && stmt->op != OP_LOAD)))
        stmt->storage->uses.wants_same_bits = false;
}

static void sum_exactly(Stmt *stmt, void *context) {
    (void)context;
    Storage *array = stmt->storage;
    if (!array || !array->uses.wants_same_bits) return;
    if (array->reducer->exact) array->reducer = array->reducer->exact;
    if (array->reducer->kind != REDUCER_EXACT_SUM) return;
    stmt->reducer = array->reducer;
    stmt->is_exclusive = false;
}

void sum_arrays_exactly(Program *program, Kernel *kernel) {
    (void)program;
    walk(kernel->body, keep_plain_sum, NULL);
    walk(kernel->body, sum_exactly, NULL);
}
