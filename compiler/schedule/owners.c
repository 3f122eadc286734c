/* Nests of any shape: a lane owns each outer iteration, and the length of an inner range decides its team. */
#include "compiler/schedule/mappings.h"

/* ---- An inner loop ---- */

typedef struct Analysis {
    Unit *unit;
    InnerPlan *inner;
    Values foreign; /* what the body uses and does not set */
} Analysis;

static void note_values(Analysis *a, Values values) {
    EACH (Value, value, values) {
        if (is_planned(*value) || !is_invariant(*value, a->inner->loop)) continue;
        bool is_known = false;
        EACH (Value, known, a->foreign) is_known |= same_value(*known, *value);
        if (!is_known) PUSH(a->unit, a->foreign, *value);
    }
}

static void note_uses(Stmt *stmt, void *context) {
    Analysis *a = context;
    note_values(a, stmt->operands);
    note_values(a, stmt->iteration);
}

static bool gathers(const Stmt *stmt, const void *streams) {
    return is_access(stmt) && !stmt->is_tally && stmt->storage->rank && !stream_of(streams, stmt, NULL);
}

static bool reaches_past_streams(const Stmt *stmt, const void *streams) {
    return stmt->op == OP_STORE || stmt->op == OP_ACCUMULATE || gathers(stmt, streams);
}

/* The size of the items, if the body only reads steady arrays of one size item by item. Otherwise 0. */
static uint32_t plainly_read_size(const InnerPlan *inner) {
    uint32_t size = 0;
    EACH (Stream, stream, inner->streams->all) {
        uint32_t own = stream->storage->element->size;
        if (!is_steady_load(stream->accesses.at->stmt) || !is_plain_stream(stream) || (size && own != size))
            return 0;
        size = own;
    }
    return any_stmt(inner->loop->body, reaches_past_streams, inner->streams) ? 0 : size;
}

static void choose_long_items(InnerPlan *inner, uint32_t cost, uint32_t loaded) {
    uint32_t bytes = inner->is_column ? 2 * BYTES_IN_FLIGHT : BYTES_IN_FLIGHT;
    uint32_t wanted = loaded ? smaller(larger(bytes / loaded, INNER_ITEMS), LONG_ITEMS) : TEAM_ITEMS;
    inner->long_items = floor_power_of_two(smaller(LONG_COST / cost, wanted));
}

static bool reaches_past_text(const Stmt *stmt, const void *context) {
    (void)context;
    if (!is_access(stmt) || stmt->is_tally || !stmt->storage->rank || stmt->storage->kind == STORAGE_LOCAL)
        return false;
    return !is_steady_load(stmt) || stmt->storage->element->size > 1;
}

/* Where neighbouring lanes need not touch neighbouring items, each lane can take more of a short range. */
static void give_lanes_more(InnerPlan *inner, uint32_t loaded) {
    uint32_t size = plainly_read_size(inner);
    if (!inner->is_heavy && (size || inner->gathers))
        inner->team_items = inner->seat_items = smaller(inner->long_items, TEAM_ITEMS);
    /* A search through text has tiles of an item or two, too few to pay for seating a lane. */
    Block body = inner->loop->body;
    if ((has_op(body, OP_FOR) || has_op(body, OP_LOOP)) && inner->gathers && !inner->is_blocked &&
        !any_stmt(body, reaches_past_text, NULL)) {
        inner->seat_items = TEAM_ITEMS;
        inner->alone_length = SEARCHED_LENGTH;
    }
    if (!size) return;
    uint32_t merge_cost = 0;
    EACH (Storage *, target, inner->targets) merge_cost += reducer_cost((*target)->reducer);
    bool joins_dearly = merge_cost > PREDICATED_COST;
    if (joins_dearly && !inner->is_blocked) inner->seat_items = TEAM_ITEMS;
    if (joins_dearly || !inner->is_heavy) inner->alone_length = ALONE_LENGTH;
    if (inner->is_heavy || size != floor_power_of_two(size)) return;

    /* Lanes that read far apart cost the cache a turn each, so an owner reads whole vectors. */
    inner->alone_vector = smaller(VECTOR_BYTES / size, ALONE_VECTOR);
    inner->alone_items =
        align_up(smaller(larger(BYTES_IN_FLIGHT / loaded, 1), ALONE_ITEMS), inner->alone_vector);
}

static void add_neighbours(Stmt *stmt, void *bytes) {
    if (stmt->op == OP_LOAD) *(uint32_t *)bytes += stmt->neighbours * stmt->storage->element->size;
}

static void choose_items(const Scheduler *s, InnerPlan *inner) {
    uint32_t cost = body_cost(inner->loop->body), wanted = s->settings->items_per_thread, loaded = 0;
    EACH (Stream, stream, inner->streams->all)
        loaded += stream->is_store ? 0 : stream->storage->element->size;
    walk(inner->loop->body, add_neighbours, &loaded);
    /* Each item of a scan has states of its own, and as many again while the lanes scan those. */
    uint32_t most = inner->scan
                        ? floor_power_of_two(SCAN_BYTES / larger(loaded + 2 * inner->scan->round_bytes, 1))
                        : LONG_ITEMS;
    uint32_t items =
        floor_power_of_two(wanted ? wanted : smaller(smaller(INNER_COST / cost, INNER_ITEMS), most));
    inner->is_heavy = cost > PREDICATED_COST;
    inner->gathers = any_stmt(inner->loop->body, gathers, inner->streams);
    inner->gathers_rows = inner->gathers && inner->is_column && !s->kernel->is_thread_level;
    inner->alone_items = inner->alone_length = inner->team_items = inner->seat_items = inner->long_items =
        items;
    inner->alone_vector = 1;
    if (wanted) return;
    if (inner->is_column || !inner->is_blocked) choose_long_items(inner, cost, loaded);
    inner->long_items = smaller(inner->long_items, most);
    if (inner->method == METHOD_UNSET && !inner->scan) give_lanes_more(inner, loaded);
}

/* A column's chunks are a chain, and a row's a tree. */
static void choose_monoids(const Scheduler *s, InnerPlan *inner) {
    uint64_t items = larger(LONG_ITEMS, s->settings->items_per_thread);
    EACH (Storage *, target, inner->targets) {
        const Reducer *reducer = (*target)->reducer;
        const Monoid *of_tile =
            chain_monoid(s->program, reducer, items * count_feeds(inner->loop->body, *target, false));
        PUSH(s->unit, inner->of_tile, of_tile);
        PUSH(s->unit, inner->of_range,
             inner->is_column || inner->scan ? monoid_of(s->program, reducer) : of_tile);
    }
}

/* An iteration that feeds sorted lists takes a batch of items, or merges a whole list, and counts as several.
 */
static void weigh_lists(const Scheduler *s, InnerPlan *inner) {
    if (inner->is_column || inner->scan || !sorted_list_bytes(s->unit, inner->loop)) return;
    uint32_t weight =
        floor_power_of_two(smaller(larger(body_cost(inner->loop->body) / LISTED_ITEM_COST, 1), TEAM_ITEMS));
    inner->alone_length =
        larger(smaller(2 * inner->alone_length / weight, inner->alone_length), inner->alone_items);
    inner->seat_items = larger(inner->seat_items / weight, inner->team_items);
    inner->chunking.least /= weight;
    inner->chunking.usual /= weight;
}

static void choose_lengths(const Scheduler *s, InnerPlan *inner) {
    Value begin = inner->loop->operands.at[0], end = inner->loop->operands.at[1];
    if (inner->is_scanned_column) inner->alone_length = ALONE_COLUMN;
    inner->chunking = inner->is_column ? (Chunking){.least = COLUMN_CHUNK, .most_count = MAX_COLUMN_CHUNKS}
                      : inner->gathers ? (Chunking){.least = GATHERING_CHUNK, .most_count = MAX_CHUNKS}
                                       : (Chunking){inner->scan ? SCANNED_CHUNK : MIN_CHUNK, USUAL_CHUNK,
                                                    USUAL_CHUNKS, MAX_CHUNKS};
    weigh_lists(s, inner);
    uint32_t each = larger(smaller(4 * inner->team_items, TEAM_ITEMS), inner->seat_items);
    inner->short_length = inner->is_column
                              ? SHORT_COLUMN
                              : larger(team_lanes(s->schedule->block_size) * each, inner->alone_length);
    if (is_planned(begin) && is_planned(end)) inner->length = range_length(s->b, begin, end);
    inner->may_be_long = !is_constant(inner->length) || inner->length.bits > inner->short_length;
    inner->may_be_long &= !inner->scan || !inner->is_column;
}

static InnerPlan *plan_inner(const Scheduler *s, const Stmt *outer, const Stmt *loop) {
    InnerPlan *inner = NEW(s->unit, InnerPlan);
    *inner = (InnerPlan){
        .loop = loop, .targets = fed_scalars(s->unit, loop), .streams = find_streams(s->unit, loop)};
    Analysis a = {s->unit, inner, {0}};
    mark_changes(loop);
    walk(loop->body, note_uses, &a);
    mark_changes(outer);
    EACH (Value, value, a.foreign)
        if (s->kernel->is_thread_level || !is_invariant(*value, outer))
            PUSH(s->unit, inner->captures, *value);
    inner->is_column = find_orientation(s->unit, outer, (Stmts){(Stmt **)&loop, 1, 1}).is_column;
    inner->scan = plan_scan(s->program, loop, larger(LONG_ITEMS, s->settings->items_per_thread));
    if (inner->scan) inner->targets = inner->scan->targets;
    /* Only rows have a way to share a scan, so a ragged column is a row whose owner takes far more alone. */
    inner->is_scanned_column = inner->scan && inner->is_column && !has_planned_range(loop);
    inner->is_column &= !inner->is_scanned_column;
    bool is_ordered = keeps_order(inner->targets) && !inner->scan;
    if (!inner->is_column && !inner->scan && (is_ordered || outer->op == OP_RUNS))
        inner->method = s->settings->load_values_method;
    inner->is_blocked = is_ordered || inner->is_column || inner->method != METHOD_UNSET;
    choose_monoids(s, inner);
    choose_items(s, inner);
    choose_lengths(s, inner);
    return inner;
}

/* ---- The keys of runs ---- */

static bool may_go_wrong(const Stmt *stmt, const void *context) {
    (void)context;
    return op_info[stmt->op].class != CLASS_PURE && stmt->op != OP_IF && stmt->op != OP_SCOPE &&
           stmt->op != OP_BREAK;
}

static void plan_keys(const Scheduler *s, LoopPlan *plan) {
    enum { FEW_STMTS = 32 };
    KeysPlan *keys = &plan->keys;
    Block comparison = plan->loop->function->body;
    uint32_t size = plan->loop->storage->element->size, wanted = s->settings->items_per_thread;
    if (!wanted) wanted = BYTES_IN_FLIGHT / size;
    keys->word_keys =
        floor_power_of_two(smaller(BLOCK_TILE_KEYS / WARP_SIZE / team_warps(s->schedule->block_size), 32));
    keys->items = smaller(wanted <= 8 || count_stmts(comparison) > FEW_STMTS ? 8
                          : wanted <= 16                                     ? 16
                                                                             : 32,
                          keys->word_keys);
    keys->compares_anything = !any_stmt(comparison, may_go_wrong, NULL);
    keys->method = s->settings->load_keys_method;
    bool is_covered = keys->method == METHOD_UNSET && keys->compares_anything && keys->items < 32 &&
                      (size == 4 || size == 8);
    keys->vector = is_covered ? VECTOR_BYTES / size : 1;
    if (keys->method == METHOD_UNSET) keys->method = METHOD_VECTORIZE;
}

/* ---- The nest ---- */

static void plan_inners(const Scheduler *s, LoopPlan *plan, Block block) {
    EACH_STMT (stmt, block) {
        if (stmt->op == OP_FORALL) PUSH(s->unit, plan->owners.inners, plan_inner(s, plan->loop, stmt));
        plan->owners.has_stores |= stmt->op == OP_STORE && stmt->storage->kind != STORAGE_LOCAL;
        plan_inners(s, plan, stmt->body);
        plan_inners(s, plan, stmt->otherwise);
    }
}

/* Steady ones at the loop's own index, or a run's first key, that follow an inner loop. */
static Stmts find_early_loads(Unit *unit, const Stmt *loop) {
    Stmts loads = {0};
    uint32_t leaves = 0;
    bool follows_loop = false;
    EACH_STMT (stmt, loop->body) {
        follows_loop |= stmt->op == OP_FORALL || has_parallel_loop(stmt->body);
        if (!follows_loop || !is_steady_load(stmt) || !stmt->is_proven) continue;
        EACH (Value, index, loop->results)
            if (same_value(*index, stmt->operands.at[0]) && (leaves += stmt->results.count) <= EARLY_LEAVES)
                PUSH(unit, loads, stmt);
    }
    return loads;
}

/* A range that indexes no array is no guide to the work. */
static bool is_surely_indexed(const OwnersPlan *nest) {
    EACH (InnerPlan *, inner, nest->inners)
        if (!(*inner)->streams->all.count) return false;
    return true;
}

static void plan_help(const Scheduler *s, const Stmt *loop, OwnersPlan *nest) {
    Builder *b = s->b;
    Value count = loop->op == OP_RUNS ? (Value){0} : loop_length(b, loop);
    nest->needs_help = boolean(false);
    nest->items = largest_array(b, s->kernel);
    EACH (InnerPlan *, inner, nest->inners) {
        Value length = (*inner)->length;
        nest->is_uneven |= length.type == VOID;
        nest->needs_help =
            OR(nest->needs_help, length.type == VOID ? boolean(true) : GT(length, (*inner)->short_length));
        if (length.type != VOID && is_planned(count))
            nest->items = MAX(nest->items, MUL_SATURATED(length, count));
    }
    if (is_surely_indexed(nest)) nest->needs_help = AND(nest->needs_help, GT(nest->items, UNHELPED_ITEMS));
}

static Value mean_length(Builder *b, const Kernel *kernel, Value count) {
    return DIV(largest_array(b, kernel), MAX(count, 1));
}

/* It is emptied after each turn, and has room for only one batch. */
static bool feeds_front(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->sink == SINK_FRONT;
}

/* A turn's dealing and its waits for memory cost about what a batch of short ranges does. */
static void add_batched_plan(Scheduler *s, const LoopPlan *plain, LoopPlans *plans) {
    Builder *b = s->b;
    const Stmt *loop = plain->loop;
    const OwnersPlan *nest = &plain->owners;
    if (s->loop_count > 1 || loop->op == OP_RUNS || !has_planned_range(loop) || !nest->is_uneven ||
        nest->inners.count > 1 || nest->inners.at[0]->is_column || nest->inners.at[0]->is_scanned_column ||
        s->schedule->block_size < WARP_SIZE || s->kernel->is_thread_level || s->settings->size_limit ||
        fed_scalars(s->unit, loop).count || any_stmt(loop->body, feeds_front, NULL))
        return;
    Value count = loop_length(b, loop);
    int64_t lanes = (int64_t)most_shares(s->program, s->schedule, loop) * s->schedule->block_size;
    LoopPlan *plan = NEW(s->unit, LoopPlan);
    *plan = *plain;
    const InnerPlan *inner = nest->inners.at[0];
    Value mean = mean_length(b, s->kernel, count);
    plan->mapping = MAPPING_BATCHES;
    plan->owners.sorts = body_cost(inner->loop->body) >= SORTED_COST && !inner->scan;
    plan->guard =
        both(b, LE(mean, plan->owners.sorts ? SORTED_MEAN : BATCHED_MEAN), GE(count, lanes * TURN_BATCHES));
    add_alternative(s, plans, plan);
}

void plan_owners(Scheduler *s, const Stmt *loop, Breadth breadth, LoopPlans *plans) {
    LoopPlan *plan = NEW(s->unit, LoopPlan);
    OwnersPlan *nest = &plan->owners;
    bool has_runs = loop->op == OP_RUNS;
    *plan =
        (LoopPlan){.loop = loop, .mapping = has_runs ? MAPPING_RUNS : MAPPING_OWNERS, .guard = boolean(true)};
    if (has_runs) plan_keys(s, plan);
    nest->early_loads = find_early_loads(s->unit, plan->loop);
    nest->is_ordered = keeps_order(fed_scalars(s->unit, plan->loop));
    nest->is_uneven = has_runs;
    nest->dealt_warps = smaller(has_runs ? RUN_WARPS : SEGMENT_WARPS, team_warps(s->schedule->block_size));
    plan_inners(s, plan, plan->loop->body);
    plan_help(s, plan->loop, nest);
    if (breadth == BREADTH_ALL && !plans->count) add_batched_plan(s, plan, plans);
    add_alternative(s, plans, plan);
}

/* With few iterations a warp owns fewer, so that more warps have one. */
Value count_owners(Builder *b, const Kernel *kernel, const LoopPlan *plan, Value count) {
    const OwnersPlan *nest = &plan->owners;
    uint32_t block_size = kernel->schedule->block_size, lanes = team_lanes(block_size);
    int64_t warps = (int64_t)most_shares(b->program, kernel->schedule, plan->loop) * team_warps(block_size);
    Value owners = MIN(CEIL_DIV(count, warps), lanes);
    EACH (InnerPlan *, inner, nest->inners) {
        if ((*inner)->is_column || (*inner)->is_scanned_column) return i64(lanes);
        if (nest->inners.count > 1 && (*inner)->length.type != VOID)
            owners = MIN(owners, DIV(i64(CACHED_ITEMS), MAX((*inner)->length, 1)));
    }
    if (nest->is_uneven && !nest->is_ordered)
        owners = MIN(owners, DIV(i64(UNEVEN_ITEMS), MAX(mean_length(b, kernel, count), 1)));
    return MAX(owners, 1);
}

/* A warp with long ranges has enough loads in flight without prefetching. */
Value count_turns_ahead(Builder *b, const Kernel *kernel, const LoopPlan *plan, Value count) {
    uint32_t words = 1;
    EACH (Stream, stream, plan->owners.inners.at[0]->streams->all)
        words = larger(words, stream->element->size / 4);
    Value mean = mean_length(b, kernel, count);
    return SELECT(LE(mean, TINY_MEAN / words), i64(2),
                  SELECT(LE(mean, smaller(SHORT_MEAN, SHORT_MEAN_WORDS / words)), i64(1), i64(0)));
}
