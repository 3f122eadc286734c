/* Sends each statement to the part of the lowering that knows it. */
#include "compiler/ir/passes.h"
#include "compiler/lower/accumulators.h"
#include "compiler/lower/collectives.h"
#include "compiler/lower/elements.h"
#include "compiler/lower/faults.h"
#include "compiler/lower/grid.h"
#include "compiler/lower/loops.h"
#include "compiler/lower/nest.h"

Value grid_size(Lowering *l) {
    return plan_input(l->program, "@grid", I64);
}

Value is_first_thread(Lowering *l) {
    Builder *b = l->b;
    return EQ(thread_idx(b), 0);
}

Value is_leader(Lowering *l) {
    Builder *b = l->b;
    return OR(l->is_alone, EQ(OR(thread_idx(b), block_idx(b)), 0));
}

Value new_grid_variable(Lowering *l, Value initial) {
    Builder entry = new_builder(l->program, &l->entry);
    Value variable = build_variable(&entry, initial);
    PUSH(l->unit, l->kept.grid_registers, variable);
    return variable;
}

void lower_block(Lowering *l, Block block) {
    copy_block(&l->copier, block);
}
Value lowered(const Lowering *l, Value value) {
    return copied_value(&l->copier, value);
}

Values lowered_operands(const Lowering *l, const Stmt *stmt, uint32_t first) {
    return copied_values(&l->copier, values_slice(stmt->operands, first, stmt->operands.count - first));
}

Values lower_call(Lowering *l, const Function *function, Values arguments, Storages arrays) {
    Block inlined = {0};
    Builder inliner = new_builder(l->program, &inlined);
    Values fixed = {0};
    EACH (Value, argument, arguments) PUSH(l->unit, fixed, build_snapshot(l->b, *argument));
    inliner.span = l->b->span;
    Values results = build_call(&inliner, function, fixed, arrays);
    Kernel context = {.settings = *l->settings};
    context.settings.bounds_checks &= arrays.count == 0; /* only the prelude's are given arrays */
    check_bounds(l->program, &context, &inlined);

    bool was_in_reducer = l->is_in_reducer;
    l->is_in_reducer = true;
    lower_block(l, inlined);
    l->is_in_reducer = was_in_reducer;
    return copied_values(&l->copier, results);
}

Values call_on_pair(Lowering *l, const Function *function, Values left, Values right) {
    Values arguments = {0};
    EACH (Value, leaf, left) PUSH(l->unit, arguments, *leaf);
    EACH (Value, leaf, right) PUSH(l->unit, arguments, *leaf);
    return lower_call(l, function, arguments, (Storages){0});
}

/* ---- Statements ---- */

static Value position(Lowering *l, Op op) {
    Builder *b = l->b;
    switch (op) {
    case OP_THREAD_IDX: return AS(I64, thread_idx(b));
    case OP_BLOCK_IDX: return AS(I64, block_idx(b));
    case OP_BLOCK_SIZE: return i64(l->block_size);
    case OP_GRID_SIZE: return grid_size(l);
    default: return plan_input(l->program, op == OP_PROCESS_IDX ? "@process_idx" : "@process_count", I64);
    }
}

static bool uses_shared_array(const Stmt *stmt, const void *context) {
    (void)context;
    return is_access(stmt) && stmt->storage->kind == STORAGE_SHARED;
}

static void lower_outermost_loop(Lowering *l, const Stmt *loop) {
    bool shares_with_block = any_stmt(loop->body, uses_shared_array, NULL);
    if (shares_with_block) sync_block(l->b);
    l->outermost_loop = loop;
    if (loop->op == OP_RUNS)
        lower_runs(l, loop);
    else if (has_parallel_loop(loop->body))
        lower_nested_loop(l, loop);
    else
        lower_flat_loop(l, loop);
    l->outermost_loop = NULL;
    if (shares_with_block) sync_block(l->b);
}

/* A branch that is known not to be taken is left out before it can claim any room. */
static bool lower_known_if(Lowering *l, const Stmt *stmt) {
    Value condition = lowered(l, stmt->operands.at[0]);
    if (is_constant(condition)) lower_block(l, condition.bits ? stmt->body : stmt->otherwise);
    return is_constant(condition);
}

bool lower_stmt(void *context, const Stmt *stmt) {
    Lowering *l = context;
    bool is_accumulator = stmt->storage && stmt->storage->reducer;
    switch (stmt->op) {
    case OP_THREAD_IDX:
    case OP_BLOCK_IDX:
    case OP_BLOCK_SIZE:
    case OP_GRID_SIZE:
    case OP_PROCESS_IDX:
    case OP_PROCESS_COUNT: bind_value(&l->copier, stmt->results.at[0], position(l, stmt->op)); break;
    case OP_IF: return lower_known_if(l, stmt);
    case OP_BREAK: return lower_masked_break(l, stmt);
    case OP_LOOP:
    case OP_FOR: lower_sequential_loop(l, stmt); break;
    case OP_FORALL:
    case OP_RUNS: lower_outermost_loop(l, stmt); break;
    case OP_DECLARE: (is_accumulator ? lower_accumulator_stmt : lower_declaration)(l, stmt); break;
    case OP_LOAD: (is_accumulator ? lower_accumulator_stmt : lower_load)(l, stmt); break;
    case OP_STORE: (is_accumulator ? lower_accumulator_stmt : lower_store)(l, stmt); break;
    case OP_FEED:
    case OP_ACCUMULATE: lower_accumulator_stmt(l, stmt); break;
    case OP_CHECK: lower_check(l, stmt); break;
    case OP_WARP_REDUCE:
    case OP_BLOCK_REDUCE:
    case OP_GRID_REDUCE:
    case OP_REDUCE_AND_BROADCAST: lower_collective(l, stmt); break;
    case OP_SYNC_BLOCK: sync_block(l->b); break;
    case OP_SYNC_GRID:
    case OP_BARRIER: lower_barrier(l, stmt->settlement, NULL); break;
    case OP_FINISH: lower_finish(l, stmt->settlement); break;
    case OP_ALL_REDUCE: lower_all_reduce(l, stmt); break;
    case OP_GATHER: lower_gather(l, stmt); break;
    default: return false;
    }
    return true;
}
