/* Two levels of a nest stay parallel loops. Any other forall becomes a sequential one, which the schedule may
 * still share among a few lanes. */
#include "compiler/passes/bounded_ranges.h"
#include "compiler/schedule/tuning.h"

/* A `var` array lives with the thread that owns the outer iteration. */
static const Storage *outer_array(Block block, const Stmt *loop) {
    EACH_STMT (stmt, block) {
        const Storage *storage = stmt->storage;
        if (is_access(stmt) && storage->kind == STORAGE_LOCAL && storage->rank &&
            !declares_storage(loop->body, storage))
            return storage;
        if ((storage = outer_array(stmt->body, loop)) || (storage = outer_array(stmt->otherwise, loop)))
            return storage;
    }
    return NULL;
}

/* Why a forall within `depth` parallel ones must run in sequence, or NULL. */
static const char *reason_for_sequence(Unit *unit, const Stmt *loop, uint32_t depth) {
    if (is_shorter_than(loop, SHORT_TRIPS + 1)) return "it is too short to share";
    const Storage *array = outer_array(loop->body, loop);
    if (array) return unit_format(unit, "it uses the array '%s', which one thread holds", array->name);
    return depth > 1 ? "the two loops around it have the threads, and it cannot be fused with them" : NULL;
}

typedef struct RowSearch {
    Unit *unit;
    const Storage *array;
    Value variable;
} RowSearch;

static bool picks_row(const Stmt *stmt, const void *context) {
    const RowSearch *s = context;
    for (uint32_t d = 0; is_access(stmt) && stmt->storage == s->array && d + 1 < count_indices(stmt); d++)
        if (mentions(polynomial_of(s->unit, stmt->operands.at[d]), s->variable.reg)) return true;
    return false;
}

/* An array whose row bounds a ragged range. Where outer iterations divide a row among them, that would be no
 * guide to the work. */
static Storage *find_row(Unit *unit, const Stmt *outer, const Stmt *loop) {
    Storage *array = has_planned_range(loop) ? NULL : array_along(unit, loop, 2);
    WholeRange whole;
    if (!array || find_moving_range(unit, loop, &whole)) return array;
    Value fastest = outer->op == OP_FORALL && outer->axes ? outer->axes->at[outer->axes->count - 1].index
                                                          : outer->results.at[0];
    bool is_own_row = any_stmt(loop->body, picks_row, &(RowSearch){unit, array, fastest});
    return is_own_row || (whole.begin.type && !mentions(whole.size, array->dimensions[array->rank - 1].reg))
               ? array
               : NULL;
}

static void classify_block(Unit *unit, Block block, const Stmt *outer, uint32_t depth) {
    EACH_STMT (stmt, block) {
        if (stmt->op == OP_FOR || stmt->op == OP_LOOP)
            stmt->is_lockstep =
                depth == 0 && (stmt->body.first ? stmt->body.first : stmt)->control != VARYING;
        if (stmt->op == OP_FORALL && outer) {
            stmt->text = reason_for_sequence(unit, stmt, depth);
            if (stmt->text) stmt->op = OP_FOR;
            stmt->was_parallel = stmt->text != NULL;
            /* By the time of the warning, its range may no longer be constant. */
            stmt->is_excused = is_shorter_than(stmt, SHORT_TRIPS + 1);
            stmt->room = stmt->text ? NULL : find_row(unit, outer, stmt);
        }
        classify_block(unit, stmt->body, is_parallel_loop(stmt) ? stmt : outer,
                       depth + is_parallel_loop(stmt));
        classify_block(unit, stmt->otherwise, outer, depth);
    }
}

void classify_loops(Program *program, Kernel *kernel) {
    classify_block(program->unit, kernel->body, NULL, 0);
}

static void warn_if_sequential(Stmt *stmt, void *unit) {
    if (stmt->op == OP_FOR && stmt->was_parallel && !stmt->is_excused &&
        !is_shorter_than(stmt, WARP_SIZE + 1))
        unit_warn(unit, stmt->span, "this forall runs in sequence: %s", stmt->text);
}

void warn_of_sequences(Program *program, Kernel *kernel) {
    walk(kernel->body, warn_if_sequential, program->unit);
}
