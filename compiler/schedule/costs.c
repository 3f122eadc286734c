#include "compiler/schedule/costs.h"

uint32_t reducer_cost(const Reducer *reducer) {
    switch (reducer->kind) {
    case REDUCER_USER: return count_stmts(reducer->combine->body) + 2 * reducer->type->leaf_count + 2;
    case REDUCER_SORTED_LIST: return count_stmts(reducer->combine->body);
    case REDUCER_EXACT_SUM: return 64;
    case REDUCER_ARGMIN:
    case REDUCER_ARGMAX: return 10;
    default: return 1;
    }
}

uint32_t stmt_cost(const Stmt *stmt) {
    enum {
        CHECK_COST = 4,
        QUOTIENT_COST = 2,
        DIVISION_COST = 8,
        CELL_COST = 24,
        FRONT_COST = 12,
        LOOP_COST = 48
    };
    const Reducer *reducer = stmt->storage ? stmt->storage->reducer : NULL;
    uint32_t cost =
        reducer ? reducer_cost(reducer) + (stmt->storage->rank && !stmt->is_exclusive ? CELL_COST : 0) : 1;
    if (reducer && stmt->op == OP_ACCUMULATE && !stmt->storage->rank && reducer->kind == REDUCER_EXACT_SUM)
        cost = FRONT_COST;
    if (stmt->op == OP_CHECK) cost = CHECK_COST;
    if (stmt->op == OP_DIV || stmt->op == OP_REM || stmt->op == OP_SQRT) cost = DIVISION_COST;
    if (stmt->op == OP_FOR || stmt->op == OP_LOOP) cost = LOOP_COST;
    if (stmt->op == OP_FIND) cost = LOOP_COST;
    if (stmt->op == OP_ADD_KEY) cost = 3 * LOOP_COST;
    if (stmt->op == OP_QUOTIENT) cost = QUOTIENT_COST;
    return stmt->is_tally ? 0 : cost;
}

static void add_cost(Stmt *stmt, void *total) {
    *(uint32_t *)total += stmt_cost(stmt);
}

uint32_t body_cost(Block body) {
    uint32_t total = 1;
    walk(body, add_cost, &total);
    return total;
}

/* Whether any grouping and order give the same bits. */
static bool is_order_free(const Reducer *reducer) {
    bool is_arithmetic = reducer->kind == REDUCER_SUM || reducer->kind == REDUCER_PRODUCT;
    return reducer->kind != REDUCER_USER && !(is_arithmetic && is_float(reducer->type->scalar));
}

static bool is_float_result(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->results.count && is_float(stmt->results.at[0].type);
}

bool may_round(const Reducer *reducer) {
    if (reducer->kind != REDUCER_USER) return !is_order_free(reducer);
    for (uint32_t i = 0; i < reducer->type->leaf_count; i++)
        if (is_float(reducer->type->leaves[i].scalar)) return true;
    return any_stmt(reducer->combine->body, is_float_result, NULL);
}

bool is_grouping_free(Storages accumulators) {
    EACH (Storage *, storage, accumulators)
        if (!is_order_free((*storage)->reducer)) return false;
    return true;
}

bool keeps_order(Storages accumulators) {
    EACH (Storage *, storage, accumulators)
        if (!(*storage)->reducer->is_commutative) return true;
    return false;
}

bool has_native_atomic(const Reducer *reducer) {
    ReducerKind kind = reducer->kind;
    return kind == REDUCER_SUM || (kind >= REDUCER_MIN && kind <= REDUCER_XOR);
}

static bool feeds_scalar(const Stmt *stmt) {
    return stmt->op == OP_FEED && stmt->storage->rank == 0;
}
static bool declares_accumulator(const Stmt *stmt) {
    return stmt->op == OP_DECLARE && stmt->storage->reducer;
}

Storages fed_scalars(Unit *unit, const Stmt *loop) {
    return storages_without(unit, storages_where(unit, loop->body, feeds_scalar),
                            storages_where(unit, loop->body, declares_accumulator));
}

uint32_t sorted_list_bytes(Unit *unit, const Stmt *loop) {
    Storages fed = fed_scalars(unit, loop);
    uint32_t bytes = 0;
    EACH (Storage *, storage, fed)
        if ((*storage)->reducer->kind == REDUCER_SORTED_LIST) bytes += (*storage)->element->size;
    return bytes;
}

uint32_t count_feeds(Block body, const Storage *storage, bool are_joined) {
    enum { SMALL = 256 };
    uint64_t count = 0;
    EACH_STMT (stmt, body) {
        if (stmt->is_deep) return UINT32_MAX;
        uint64_t inner = (uint64_t)count_feeds(stmt->body, storage, are_joined) +
                         count_feeds(stmt->otherwise, storage, are_joined);
        if (are_joined && is_parallel_loop(stmt)) {
            count += inner != 0;
            continue;
        }
        bool repeats = stmt->op == OP_LOOP || stmt->op == OP_FOR || is_parallel_loop(stmt);
        bool is_counted =
            stmt->op == OP_FOR && is_constant(stmt->operands.at[0]) && is_constant(stmt->operands.at[1]);
        uint64_t trips = is_counted         ? stmt->operands.at[1].bits - stmt->operands.at[0].bits
                         : stmt->most_trips ? stmt->most_trips
                         : repeats          ? SMALL + 1
                                            : 1;
        count += inner * (trips > SMALL ? SMALL + 1 : trips) + (is_feed(stmt) && stmt->storage == storage);
        if (count > SMALL) return UINT32_MAX;
    }
    return (uint32_t)count;
}

static bool may_fault(const Stmt *stmt, const void *context);

static bool may_fault_in_reducer(const Stmt *stmt, const void *context) {
    return is_access(stmt) || may_fault(stmt, context);
}

static bool may_fault(const Stmt *stmt, const void *context) {
    const Program *program = context;
    const Reducer *reducer = stmt->storage ? stmt->storage->reducer : stmt->reducer;
    const Function *function = reducer ? reducer->combine : stmt->function;
    if (stmt->op == OP_CHECK) return true;
    return function && (program->is_checked || any_stmt(function->body, may_fault_in_reducer, program));
}

bool may_fault_in(const Program *program, Block block) {
    return any_stmt(block, may_fault, program);
}
