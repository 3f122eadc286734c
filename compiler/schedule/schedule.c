/* Chooses a mapping for each loop, a sink for each feed, and the kernel's variants. */
#include "compiler/schedule/mappings.h"

/* ---- What all variants share ---- */

uint32_t team_lanes(uint32_t block_size) {
    return smaller(floor_power_of_two(block_size), WARP_SIZE);
}

uint32_t team_warps(uint32_t block_size) {
    return larger(block_size / WARP_SIZE, 1);
}

static uint32_t partial_bytes(Program *program, const Stmt *loop) {
    uint32_t bytes = 0;
    Storages fed = fed_scalars(program->unit, loop);
    EACH (Storage *, storage, fed) bytes += monoid_of(program, (*storage)->reducer)->size;
    return bytes;
}

uint32_t most_shares(Program *program, const Schedule *schedule, const Stmt *loop) {
    uint32_t threads = is_flat(loop) && !schedule->has_barriers ? FULL_THREADS : USUAL_THREADS;
    uint32_t blocks = smaller(threads / align_up(schedule->block_size, WARP_SIZE), MAX_RESIDENT_BLOCKS);
    /* The blocks of a dense nest come and go, and small shares even out the last round. */
    if (loop->op == OP_FORALL && !is_flat(loop) && !schedule->has_barriers &&
        !any_stmt(loop->body, has_ragged_range, NULL))
        blocks = DENSE_SHARES;
    uint64_t record = partial_bytes(program, loop);
    while (blocks > 1 && (uint64_t)blocks * SHARE_UNIT * record > MAX_PARTIALS_BYTES) blocks /= 2;
    return blocks * SHARE_UNIT;
}

Value chunk_shift(Builder *b, Chunking chunking, Value length) {
    Value size = build_ceil_log2(b, length);
    if (!is_planned(size)) size = AS(I32, size);
    Value shift = integer(size.type, floor_log2(chunking.least));
    if (chunking.usual > chunking.least)
        shift = MAX(MIN(SUB(size, floor_log2(chunking.usual_count)), floor_log2(chunking.usual)), shift);
    shift = MAX(shift, SUB(size, floor_log2(chunking.most_count)));
    return is_planned(shift) ? shift : AS(U32, shift);
}

/* ---- Sinks ---- */

static bool fetches(const Stmt *stmt) {
    return stmt->op == OP_ACCUMULATE && stmt->results.count;
}

static Sink choose_sink(const Stmt *feed, const Stmt *loop, Storages fetched) {
    const Storage *storage = feed->storage;
    if (fetches(feed)) return SINK_FETCH;
    if (feed->is_exclusive) return SINK_OWN_CELL;
    if (storage->rank) return loop && !has_storage(fetched, storage) ? SINK_BINS : SINK_CELL;
    if (feed->op == OP_FEED) return loop && is_grid_scalar(storage) ? SINK_PARTIAL : SINK_REGISTER;
    bool is_exact = storage->reducer->kind == REDUCER_EXACT_SUM;
    return loop && is_exact && feed->op == OP_ACCUMULATE ? SINK_FRONT : SINK_CELL;
}

/* `fetched` are the arrays that the outermost loop around the block fetches from. */
static void choose_sinks(Unit *unit, Block block, const Stmt *loop, Storages fetched) {
    EACH_STMT (stmt, block) {
        if (is_feed(stmt)) stmt->sink = choose_sink(stmt, loop, fetched);
        if (!loop && is_parallel_loop(stmt))
            choose_sinks(unit, stmt->body, stmt, storages_where(unit, stmt->body, fetches));
        else
            choose_sinks(unit, stmt->body, loop, fetched);
        choose_sinks(unit, stmt->otherwise, loop, fetched);
    }
}

/* ---- The kernel ---- */

static bool is_barrier(const Stmt *stmt, const void *context) {
    (void)context;
    Op op = stmt->op;
    return op == OP_BARRIER || op == OP_SYNC_GRID || op == OP_REDUCE_AND_BROADCAST || op == OP_RUNS;
}

static bool is_users_nest(const Stmt *stmt, const void *context) {
    (void)context;
    return is_parallel_loop(stmt) && !is_flat(stmt) && !stmt->purpose;
}

static uint32_t choose_block_size(const Scheduler *s, Stmts loops) {
    Block body = s->kernel->body;
    if (s->settings->block_size) return s->settings->block_size;
    if (s->kernel->is_thread_level) return THREAD_LEVEL_BLOCK_SIZE;
    if (any_stmt(body, feeds_exact_scalar, NULL)) return NESTED_BLOCK;
    /* The scan that numbers keys is little of the work, and a large block has room for more of them. */
    if (has_op(body, OP_ADD_KEY) && !any_stmt(body, is_users_nest, NULL)) return BINNED_BLOCK;
    if (s->schedule->nest_count) return NESTED_BLOCK;
    EACH (Stmt *, loop, loops)
        if (partial_bytes(s->program, *loop) > WIDE_PARTIAL_BYTES) return NESTED_BLOCK;
    return storages_where(s->unit, body, feeds_bins).count ? BINNED_BLOCK : FLAT_BLOCK;
}

const Block *branch_taken(const Variant *variant, const Stmt *stmt) {
    return stmt != variant->fork ? NULL : variant->takes_body ? &stmt->body : &stmt->otherwise;
}

static void list_loops(Unit *unit, const Variant *side, Block block, Stmts *loops) {
    EACH_STMT (stmt, block) {
        const Block *taken = branch_taken(side, stmt);
        if (is_parallel_loop(stmt)) {
            PUSH(unit, *loops, stmt);
            continue;
        }
        list_loops(unit, side, taken ? *taken : stmt->body, loops);
        if (!taken) list_loops(unit, side, stmt->otherwise, loops);
    }
}

static uint32_t count_nests(Stmts loops) {
    uint32_t count = 0;
    EACH (Stmt *, loop, loops) count += !is_flat(*loop);
    return count;
}

static bool reads_partials(const Stmt *stmt, const void *loop) {
    return stmt->op == OP_LOAD && stmt->storage->is_partials &&
           !any_stmt(((const Stmt *)loop)->body, stores_to, stmt->storage);
}

bool is_complete(LoopPlans plans) {
    return plans.count && is_true(plans.at[plans.count - 1]->guard);
}

void add_alternative(const Scheduler *s, LoopPlans *plans, LoopPlan *plan) {
    EACH (LoopPlan *, earlier, *plans)
        if (same_value((*earlier)->guard, plan->guard)) return;
    if (!is_complete(*plans) && !is_false(plan->guard)) PUSH(s->unit, *plans, plan);
}

typedef LIST(LoopPlans) Alternatives; /* for each loop */

/* Each dense plan in an entry brings planned values, which are arguments of the launch, so the later nests of
 * a long kernel get fewer. */
static Alternatives plan_loops(Scheduler *s, const Variant *side, Stmts loops, bool are_entries_apart) {
    Alternatives all = {0};
    uint32_t spent = 0;
    s->has_read_forwards = false;
    for (uint32_t i = 0, nests = count_nests(loops); i < loops.count; i++) {
        const Stmt *loop = loops.at[i];
        LoopPlans plans = {0};
        Breadth breadth = s->program->is_thrifty || side->sizes == SIZES_HUGE || loop->is_minor ||
                                  any_stmt(loop->body, reads_partials, loop)
                              ? BREADTH_ONE
                          : are_entries_apart                     ? BREADTH_ALL
                          : spent + nests + 3 <= MAX_ALTERNATIVES ? BREADTH_SOME
                                                                  : BREADTH_ONE;
        if (has_op(loop->body, OP_RANK))
            plan_ranks(s, loop, &plans);
        else if (has_op(loop->body, OP_SORT))
            plan_lists(s, loop, &plans);
        else if (is_flat(loop))
            plan_flat(s, loop, breadth, &plans);
        else if (spent < MAX_ALTERNATIVES)
            plan_dense(s, loop, breadth, &plans);
        if (!is_flat(loop)) spent += are_entries_apart ? 1 : plans.count;
        nests -= !is_flat(loop);
        if (!is_complete(plans)) plan_owners(s, loop, breadth, &plans);
        PUSH(s->unit, all, plans);
    }
    return all;
}

static bool have_same_guards(LoopPlans x, LoopPlans y) {
    for (uint32_t i = 0; i < x.count && i < y.count; i++)
        if (!same_value(x.at[i]->guard, y.at[i]->guard)) return false;
    return x.count == y.count;
}

/* The alternatives of some loop, if all that have several have the same guards; otherwise none. */
static LoopPlans common_alternatives(Alternatives all) {
    LoopPlans common = {0};
    EACH (LoopPlans, plans, all) {
        if (plans->count > 1 && common.count > 1 && !have_same_guards(common, *plans)) return (LoopPlans){0};
        if (plans->count > 1 || !common.count) common = *plans;
    }
    return common;
}

static void add_variants(const Scheduler *s, Variant side, Alternatives all, LoopPlans common) {
    for (uint32_t i = 0; i < common.count; i++) {
        Variant variant = side;
        variant.guard = both(s->b, side.guard, common.at[i]->guard);
        EACH (LoopPlans, plans, all) PUSH(s->unit, variant.loops, plans->at[plans->count > 1 ? i : 0]);
        EACH (LoopPlan *, plan, variant.loops) (*plan)->guard = boolean(true);
        PUSH(s->unit, s->schedule->variants, variant);
    }
}

/* One entry that branches to each loop's alternative. */
static void add_branching_variant(const Scheduler *s, Variant variant, Alternatives all) {
    Builder *b = s->b;
    EACH (LoopPlans, plans, all) {
        Value is_open = boolean(true);
        EACH (LoopPlan *, plan, *plans) {
            Value guard = (*plan)->guard;
            (*plan)->guard = AND(is_open, guard);
            if ((*plan)->mapping == MAPPING_DENSE)
                (*plan)->dense.is_split = both(b, is_open, (*plan)->dense.is_split);
            is_open = AND(is_open, NOT(guard));
            PUSH(s->unit, variant.loops, *plan);
        }
    }
    PUSH(s->unit, s->schedule->variants, variant);
}

/* A barrier under control, as in a loop over phases, keeps much alive across the nests. */
static bool encloses_barrier(const Stmt *stmt, const void *context) {
    return any_stmt(stmt->body, is_barrier, context) || any_stmt(stmt->otherwise, is_barrier, context);
}

bool has_hbm(const Scheduler *s) {
    uint32_t arch = s->program->arch;
    return arch == 80 || arch == 90 || arch == 100 || arch == 103;
}

static uint32_t variant_threads(const Scheduler *s, const Variant *variant) {
    bool is_light = !s->kernel->is_thread_level && !s->schedule->has_barriers, has_phases = false;
    EACH_STMT (stmt, s->kernel->body) {
        const Block *taken = branch_taken(variant, stmt);
        has_phases |= taken ? any_stmt(*taken, encloses_barrier, NULL) : encloses_barrier(stmt, NULL);
    }
    /* The rounds of a selection's merges keep nothing alive. */
    EACH (LoopPlan *, plan, variant->loops) has_phases &= (*plan)->mapping != MAPPING_LISTS;
    uint32_t threads = has_phases ? USUAL_THREADS / 2 : USUAL_THREADS;
    EACH (LoopPlan *, plan, variant->loops) {
        if ((*plan)->mapping == MAPPING_DENSE) threads = smaller(threads, (*plan)->dense.resident_threads);
        EACH (InnerPlan *, inner, (*plan)->owners.inners)
            if ((*inner)->gathers_rows ||
                ((*inner)->is_column && (*inner)->streams->all.count >= JAMMED_COLUMNS) ||
                3 * sorted_list_bytes(s->unit, (*inner)->loop) > LEAN_LIST_BYTES)
                threads = smaller(threads, GATHERING_THREADS);
        EACH (DenseLoop, inner, (*plan)->dense.loops)
            if (sorted_list_bytes(s->unit, inner->loop) > LEAN_LIST_BYTES) threads = USUAL_THREADS / 2;
    }
    /* A module for sm_75 or older is the default, and may well run on any GPU. */
    if (s->schedule->nest_count)
        return s->program->arch > 80 && !has_hbm(s) ? smaller(threads, ROOMY_THREADS) : threads;
    EACH (LoopPlan *, plan, variant->loops) is_light &= (*plan)->flat.is_light;
    return is_light && has_hbm(s) ? FULL_THREADS : USUAL_THREADS;
}

static bool has_ragged_scan(const Variant *variant) {
    EACH (LoopPlan *, plan, variant->loops)
        EACH (InnerPlan *, inner, (*plan)->owners.inners)
            if ((*inner)->scan) return true;
    return false;
}

uint32_t count_resident_blocks(const Schedule *schedule, const Variant *variant, uint32_t pressure) {
    if (pressure <= LEAN_SCAN_PRESSURE && has_ragged_scan(variant)) pressure = 0;
    uint32_t threads = align_up(schedule->block_size, WARP_SIZE);
    uint32_t needed = larger(pressure * 100 / TOLERATED_PRESSURE, 1);
    return larger(smaller(smaller(variant->resident_threads, REGISTER_FILE / align_up(needed, 8)) / threads,
                          MAX_RESIDENT_BLOCKS),
                  1);
}

static bool is_shared_sink(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->sink > SINK_PARTIAL && stmt->sink != SINK_OWN_CELL;
}

/* Blocks stay for many tiles if they have anything to set up, to leave behind or to wait for. */
static Value count_rounds(const Scheduler *s, const Variant *variant) {
    Builder *b = s->b;
    const LoopPlan *plan = variant->loops.count == 1 ? variant->loops.at[0] : NULL;
    if (!plan || plan->mapping != MAPPING_DENSE || plan->dense.looks_back || s->schedule->has_barriers ||
        s->settings->size_limit || any_stmt(s->kernel->body, is_shared_sink, NULL))
        return i64(1);
    return plan->dense.loops.count > 1 ? SELECT(plan->dense.is_split, i64(1), i64(DENSE_ROUNDS))
                                       : i64(DENSE_ROUNDS);
}

/* All plans of a nest have the same third level, or none has. */
static void restore_thirds(const DensePlan *plan) {
    EACH (DenseLoop, inner, plan->loops)
        for (uint32_t i = 0; inner->third && i < inner->third->loops.count; i++)
            ((Stmt *)inner->third->loops.at[i].loop)->op = OP_FORALL;
}

static void add_side(Scheduler *s, Variant side) {
    Stmts loops = {0};
    list_loops(s->unit, &side, s->kernel->body, &loops);
    uint32_t cost = body_cost(s->kernel->body);
    if (side.fork) cost -= body_cost(side.takes_body ? side.fork->otherwise : side.fork->body);
    s->loop_count = loops.count;
    Alternatives all = cost <= VARIED_COST && loops.count <= 2 * MAX_ALTERNATIVES
                           ? plan_loops(s, &side, loops, true)
                           : (Alternatives){0};
    LoopPlans common = common_alternatives(all);
    if (common.count)
        add_variants(s, side, all, common);
    else
        add_branching_variant(s, side, plan_loops(s, &side, loops, false));
}

/* Where the host can choose between two sets of loops, each set gets variants of its own. */
static const Stmt *find_fork(Block body) {
    EACH_STMT (stmt, body)
        if (stmt->op == OP_IF && is_planned(stmt->operands.at[0]) && has_parallel_loop(stmt->body) &&
            has_parallel_loop(stmt->otherwise))
            return stmt;
    return NULL;
}

static void add_sides(Scheduler *s, Value guard, Sizes sizes) {
    const Stmt *fork = s->kernel->is_thread_level ? NULL : find_fork(s->kernel->body);
    if (fork)
        add_side(s, (Variant){.guard = both(s->b, guard, fork->operands.at[0]),
                              .fork = fork,
                              .takes_body = true,
                              .sizes = sizes});
    add_side(s, (Variant){.guard = guard, .fork = fork, .sizes = sizes});
}

static bool is_usual(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->is_usual;
}

/* Planned. It is true where a second set of variants would cost too much, and nothing is then assumed. */
static Value usual_sizes(const Scheduler *s) {
    Value holds = boolean(true);
    if (s->program->is_thrifty || body_cost(s->kernel->body) > VARIED_COST) return holds;
    Stmts choices = stmts_where(s->unit, s->kernel->body, is_usual, NULL);
    EACH (Stmt *, choice, choices) holds = both(s->b, holds, (*choice)->operands.at[0]);
    return holds;
}

void schedule_kernel(Program *program, Kernel *kernel) {
    Block nowhere = {0};
    Builder planner = new_builder(program, &nowhere);
    Schedule *schedule = kernel->schedule = NEW(program->unit, Schedule);
    Scheduler *s =
        &(Scheduler){program, program->unit, kernel, &kernel->settings, schedule, &planner, 0, false};
    Stmts loops = {0};
    list_loops(s->unit, &(Variant){0}, kernel->body, &loops);
    choose_sinks(s->unit, kernel->body, NULL, (Storages){0});
    schedule->nest_count = count_nests(loops);
    schedule->has_barriers = any_stmt(kernel->body, is_barrier, NULL);
    schedule->block_size = choose_block_size(s, loops);
    Value are_usual = usual_sizes(s);
    add_sides(s, are_usual, is_true(are_usual) ? SIZES_ANY : SIZES_USUAL);
    if (!is_true(are_usual)) add_sides(s, boolean(true), SIZES_HUGE);
    add_wide_variant(s);
    EACH (Variant, variant, schedule->variants) {
        variant->resident_threads = variant_threads(s, variant);
        variant->rounds = count_rounds(s, variant);
        EACH (LoopPlan *, plan, variant->loops) {
            if ((*plan)->dense.has_clusters) variant->cluster = (*plan)->dense.chunks;
            restore_thirds(&(*plan)->dense);
        }
    }
}
