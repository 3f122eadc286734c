/* Sends each statement to the part of the lowering that knows it. */
#include "compiler/ir/passes.h"
#include "compiler/lower/accumulators.h"
#include "compiler/lower/atomics/keys.h"
#include "compiler/lower/elements.h"
#include "compiler/lower/faults.h"
#include "compiler/lower/grid/barriers.h"
#include "compiler/lower/grid/collectives.h"
#include "compiler/lower/grid/resume.h"
#include "compiler/lower/loops/loops.h"
#include "compiler/lower/loops/masks.h"
#include "compiler/lower/memory.h"
#include "compiler/lower/tiles/compaction.h"
#include "compiler/lower/tiles/fold.h"
#include "compiler/lower/tiles/held.h"

Value grid_size(Lowering *l) {
    return plan_input(l->program, "@grid", I64);
}

Value cluster_size(const Lowering *l) {
    return l->variant->cluster.type ? l->variant->cluster : i64(1);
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

/* The schedule never sees a reducer's code, whose accumulators are all one thread's. */
static void choose_own_sink(Stmt *stmt, void *context) {
    (void)context;
    if (stmt->op == OP_FEED && stmt->storage->rank) stmt->sink = SINK_OWN_CELL;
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
    walk(inlined, choose_own_sink, NULL);
    prove_indices(l->program, inlined);
    check_bounds(l->program, &context, &inlined);
    keep_in_registers(l, find_register_arrays(l->b, inlined));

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

static void lower_axis(Lowering *l, const Stmt *stmt) {
    Builder *b = l->b;
    const Value *in = lowered_operands(l, stmt, 0).at;
    bind_value(&l->copier, stmt->results.at[0], is_zero(in[1]) ? in[0] : SUB(in[0], MUL(in[1], in[2])));
}

static bool uses_shared_array(const Stmt *stmt, const void *context) {
    (void)context;
    return is_access(stmt) && stmt->storage->kind == STORAGE_SHARED;
}

static void (*const mappings[])(Lowering *l, const LoopPlan *plan) = {
    [MAPPING_FLAT] = lower_flat_loop,  [MAPPING_DENSE] = lower_dense_nest, [MAPPING_OWNERS] = lower_by_owners,
    [MAPPING_BATCHES] = lower_batches, [MAPPING_RUNS] = lower_runs,        [MAPPING_RANKS] = lower_ranks,
    [MAPPING_LISTS] = lower_lists};

static void lower_plan(Lowering *l, const LoopPlan *plan) {
    if (!is_true(plan->guard)) begin_if(l->b, plan->guard);
    mappings[plan->mapping](l, plan);
    if (!is_true(plan->guard)) end_block(l->b);
}

static void lower_outermost_loop(Lowering *l, const Stmt *loop) {
    bool shares_with_block = any_stmt(loop->body, uses_shared_array, NULL);
    if (shares_with_block) sync_block(l->b);
    if (loop->is_checked_ahead) stop_block_if(l, has_faulted(l));
    l->outermost_loop = loop;
    EACH (LoopPlan *, plan, l->variant->loops)
        if ((*plan)->loop == loop) lower_plan(l, *plan);
    l->outermost_loop = NULL;
    if (shares_with_block) sync_block(l->b);
}

/* A branch that is known not to be taken is left out before it can claim any room. */
static bool lower_known_if(Lowering *l, const Stmt *stmt) {
    Value condition =
        stmt == l->variant->fork ? boolean(l->variant->takes_body) : lowered(l, stmt->operands.at[0]);
    if (is_constant(condition)) lower_block(l, condition.bits ? stmt->body : stmt->otherwise);
    return is_constant(condition);
}

bool lower_stmt(void *context, const Stmt *stmt) {
    Lowering *l = context;
    bool is_accumulator = stmt->storage && stmt->storage->reducer;
    if (l->slice && !l->is_in_reducer && !is_in_slice(l->slice, stmt)) return true;
    if (lower_held(l, stmt) || defer_stmt(l, stmt)) return true;
    switch (stmt->op) {
    case OP_THREAD_IDX:
    case OP_BLOCK_IDX:
    case OP_BLOCK_SIZE:
    case OP_GRID_SIZE:
    case OP_PROCESS_IDX:
    case OP_PROCESS_COUNT: bind_value(&l->copier, stmt->results.at[0], position(l, stmt->op)); break;
    case OP_SELECT:
        if (stmt->is_usual)
            bind_value(&l->copier, stmt->results.at[0],
                       lowered(l, stmt->operands.at[l->variant->sizes == SIZES_USUAL ? 1 : 2]));
        return stmt->is_usual;
    case OP_QUOTIENT: lower_quotient(l, stmt); break;
    case OP_AXIS: lower_axis(l, stmt); break;
    case OP_IF: return lower_known_if(l, stmt) || lower_guarded_loads(l, stmt);
    case OP_BREAK: return lower_masked_break(l, stmt);
    case OP_LOOP:
    case OP_FOR: lower_sequential_loop(l, stmt); break;
    case OP_FORALL:
    case OP_RUNS: (l->outermost_loop ? lower_third_loop : lower_outermost_loop)(l, stmt); break;
    case OP_DECLARE: (is_accumulator ? lower_accumulator_stmt : lower_declaration)(l, stmt); break;
    case OP_LOAD: (is_accumulator ? lower_accumulator_stmt : lower_load)(l, stmt); break;
    case OP_STORE: (is_accumulator ? lower_accumulator_stmt : lower_store)(l, stmt); break;
    case OP_FEED:
    case OP_ACCUMULATE: lower_accumulator_stmt(l, stmt); break;
    case OP_RANK: lower_rank(l, stmt); break;
    case OP_ADD_KEY: lower_add_key(l, stmt); break;
    case OP_FIND: lower_find(l, stmt); break;
    case OP_SET_BIT: lower_set_bit(l, stmt); break;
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

/* ---- The kernel ---- */

/* Blocks that do not fit at once run in rounds, and the last round should be as full as the first. */
static Value choose_grid(Lowering *l) {
    Builder *b = l->b;
    Value capacity = affordable_blocks(l, MUL(plan_input(l->program, "@capacity", I64), l->variant->rounds)),
          wanted = l->wanted_blocks;
    if (l->kernel->threads.type != VOID)
        return ADD(DIV(SUB(MAX(l->kernel->threads, 1), 1), l->block_size), 1);
    if (wanted.type == VOID) return l->kernel->is_thread_level ? capacity : i64(1);
    wanted = MAX(wanted, 1);
    capacity = MAX(DIV(capacity, cluster_size(l)), 1);
    return MUL(CEIL_DIV(wanted, CEIL_DIV(wanted, capacity)), cluster_size(l));
}

static Value count_launches(Lowering *l) {
    Builder *b = l->b;
    Value stretches = i64(l->has_uncounted_barriers ? 0 : l->barrier_count + 1);
    Value count =
        l->barrier_count ? SELECT(plan_input(l->program, "@resident", BOOL), i64(1), stretches) : i64(1);
    return SELECT(l->is_sliced, i64(0), count);
}

static bool is_noncoherent_read(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->op == OP_READ && stmt->access.cache == LOAD_NC;
}

/* A launch that faulted may have left a board half used. Without one, blocks are spared the wait for the
 * check's load. */
static bool begins_with_fault_check(const Lowering *l) {
    return l->kernel->schedule->nest_count && l->faults.are_possible && !l->variant->cluster.type &&
           has_zeroed_workspace(l);
}

/* Starting while the launch before it ends saves a kernel a fraction of a microsecond. A resident grid needs
 * the GPU to itself. The assembler may move an `nc` load above the wait, but not above an exit. */
static bool may_start_early(const Lowering *l) {
    if (l->program->arch < 90 || l->launch->has_barriers) return false;
    return begins_with_fault_check(l) || !any_stmt(l->entry, is_noncoherent_read, NULL);
}

static void lower_body(Lowering *l) {
    begin_memory(l);
    begin_faults(l);
    l->is_alone = new_grid_variable(l, boolean(false));
    lower_host_fold(l);
    l->posting_loop = find_posting_loop(l);
    lower_block(l, l->kernel->body);
    lower_device_fold(l);
    report_faults(l);
    end_faults(l);
}

/* What the last variant's lowering left on the kernel's storage. */
static void forget_places(Stmt *stmt, void *context) {
    (void)context;
    Storage *used[] = {stmt->storage, stmt->room};
    for (int i = 0; i < 2; i++) {
        if (!used[i]) continue;
        used[i]->accumulator = NULL;
        if (used[i]->kind >= STORAGE_GLOBAL) used[i]->address = (Value){0};
    }
}

Launch *lower_variant(Program *program, const Kernel *kernel, const Variant *variant) {
    walk(kernel->body, forget_places, NULL);
    const Schedule *schedule = kernel->schedule;
    Launch *launch = NEW(program->unit, Launch);
    *launch = (Launch){.block_size = schedule->block_size,
                       .workspace = new_register(program, I64, REGISTER_TEMPORARY, "workspace"),
                       .status = new_register(program, I64, REGISTER_TEMPORARY, "status"),
                       .step = new_register(program, I64, REGISTER_TEMPORARY, "step"),
                       .cluster = variant->cluster,
                       .has_barriers = schedule->has_barriers};

    Block body = {0}, whole = {0};
    Builder builder = new_builder(program, &body);
    Lowering *l = &(Lowering){.program = program,
                              .unit = program->unit,
                              .kernel = kernel,
                              .settings = &kernel->settings,
                              .launch = launch,
                              .block_size = launch->block_size,
                              .b = &builder,
                              .copier = new_copier(&builder),
                              .is_sliced = boolean(false),
                              .may_store = boolean(true),

                              .variant = variant};
    l->copier.rewrite = lower_stmt;
    l->copier.context = l;
    lower_body(l);
    launch->grid = choose_grid(l);
    launch->launches = count_launches(l);

    block_extend(&l->entry, body);
    builder.block = &whole;
    launch->may_start_early = may_start_early(l);
    if (launch->may_start_early) build_stmt(&builder, OP_AWAIT_STREAM);
    if (begins_with_fault_check(l)) exit_if(l->b, any_in_block(l->b, is_fault_reported(l)));
    propagate_constants(program, &l->entry);
    if (has_op(l->entry, OP_SUSPEND)) {
        eliminate_dead_code(program, &l->entry);
        add_resume_points(l, &l->entry);
    }
    block_extend(&whole, l->entry);
    end_memory(l);
    launch->body = whole;
    return launch;
}
