#include "compiler/lower/faults.h"
#include "compiler/lower/loops/loops.h"

static bool is_collective(const Stmt *stmt, const void *context) {
    (void)context;
    return op_info[stmt->op].class == CLASS_COLLECTIVE || is_parallel_loop(stmt) || stmt->op == OP_LOOP ||
           stmt->op == OP_FOR;
}

/* Unrolling gives `var` arrays constant indices, and so registers. */
static bool is_worth_unrolling(const Stmt *loop, Value begin, Value end) {
    uint64_t trips = end.bits - begin.bits;
    return is_constant(begin) && is_constant(end) && integer_of(begin) < integer_of(end) &&
           trips <= UNROLLED_TRIPS && trips * count_stmts(loop->body) <= UNROLLED_STMTS &&
           !any_stmt(loop->body, is_collective, NULL);
}

static void unroll(Lowering *l, const Stmt *loop, int64_t begin, int64_t end) {
    Builder *b = l->b;
    SCOPE (all) {
        bind_target(&l->copier, loop, all);
        for (int64_t index = begin; index < end; index++) {
            bind_value(&l->copier, loop->results.at[0], i64(index));
            lower_block(l, loop->body);
        }
    }
}

/* After a fault a loop may never end. Threads that loop together must stop together, so they vote. */
static void leave_after_fault(Lowering *l, const Stmt *loop, Stmt *copy, Value trips) {
    Builder *b = l->b;
    if (!loop->is_lockstep) {
        build_break_if(b, has_faulted(l), copy);
        return;
    }
    SET(trips, ADD(trips, 1));
    WHEN (EQ(AND(trips, TRIPS_BETWEEN_VOTES - 1), 0)) stop_block_if(l, has_faulted(l));
}

void lower_sequential_loop(Lowering *l, const Stmt *loop) {
    Builder *b = l->b;
    bool is_counted = loop->op == OP_FOR;
    Value begin = is_counted ? lowered(l, loop->operands.at[0]) : i64(0);
    Value end = is_counted ? build_snapshot(b, lowered(l, loop->operands.at[1])) : (Value){0};
    if (is_counted && is_worth_unrolling(loop, begin, end)) {
        unroll(l, loop, integer_of(begin), integer_of(end));
        return;
    }
    bool ends_by_itself =
        is_planned(begin) && is_planned(end) && !loop->is_deep && !may_fault_in(l->program, loop->body);
    Value index = VARIABLE(begin), trips = VARIABLE(u32(0));
    Stmt *copy = begin_loop(b);
    copy->is_rolled = l->is_in_reducer || loop->is_deep || any_stmt(loop->body, is_collective, NULL);
    bind_target(&l->copier, loop, copy);
    if (is_counted) {
        build_break_if(b, GE(index, end), copy);
        bind_value(&l->copier, loop->results.at[0], build_snapshot(b, index));
        SET(index, ADD(index, 1));
    }
    lower_block(l, loop->body);
    if (l->faults.are_possible && !ends_by_itself) leave_after_fault(l, loop, copy, trips);
    end_block(b);
}
