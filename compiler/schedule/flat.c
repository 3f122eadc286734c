/* The tile of a flat loop: as many vectors for each thread as keep the memory busy, if the body is short
 * enough. */
#include "compiler/schedule/mappings.h"

static bool is_fed_in_shared(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->sink >= SINK_FRONT || stmt->op == OP_ADD_KEY || stmt->op == OP_FIND;
}

static bool scatters_lanes(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->op == OP_ADD_KEY || (stmt->sink > SINK_FRONT && !has_native_atomic(stmt->storage->reducer));
}

uint32_t vector_of(uint32_t item_size) {
    return larger(
        smaller(VECTOR_BYTES / (item_size & -item_size), floor_power_of_two(3 * VECTOR_BYTES / item_size)),
        1);
}

typedef struct Tally {
    Unit *unit;
    const Stmt *loop;
    const Streams *streams;
    int lead;
} Tally;

static void count_other_access(Stmt *stmt, void *context) {
    Tally *tally = context;
    Affine index;
    if ((stmt->op == OP_LOAD || stmt->op == OP_STORE) && !stmt->is_tally &&
        stmt->storage->kind != STORAGE_LOCAL && !stream_of(tally->streams, stmt, NULL))
        tally->lead -=
            affine_in(tally->unit, stmt->operands.at[0], tally->loop, &index) && !is_zero(index.stride);
    /* Atomics cost a turn for each sector that a warp's lanes touch, which outweighs any loads. */
    if (feeds_bins(stmt) && affine_in(tally->unit, stmt->operands.at[0], tally->loop, &index) &&
        has_unit_stride(&index))
        tally->lead -= MAX_STREAMS;
}

/* A thread that takes neighbouring items keeps the lanes of every other access apart, so most must be
 * vectors. */
bool gains_by_vectors(Unit *unit, const Stmt *loop, const Streams *streams, uint32_t vector) {
    Tally tally = {unit, loop, streams, 0};
    EACH (Stream, stream, tally.streams->all) {
        bool is_cut = stream->index.jumps.count && (!vector || stream->index.constant % vector);
        if (!is_zero(stream->index.stride)) tally.lead += direction_of(stream) && !is_cut ? 1 : -1;
    }
    mark_changes(tally.loop);
    walk(tally.loop->body, count_other_access, &tally);
    return tally.lead >= 0;
}

static uint32_t widest_vector(const Streams *streams) {
    uint32_t widest = 0;
    EACH (Stream, stream, streams->all)
        if (direction_of(stream)) widest = larger(widest, stream->element->size);
    return widest ? vector_of(widest) : 1;
}

static bool has_taps(const Streams *streams) {
    EACH (Stream, stream, streams->all)
        for (const Stream *earlier = streams->all.at; earlier < stream; earlier++)
            if (earlier->storage == stream->storage && !earlier->is_store && !stream->is_store) return true;
    return false;
}

typedef struct Line {
    Unit *unit;
    const Stmt *outer, *inner;
} Line;

static bool is_common_to_lines(const Register *factor, const void *context) {
    const Line *line = context;
    return factor == line->inner->results.at[0].reg || is_fixed_in(factor, line->outer);
}

static bool loads_own_line(const Stmt *stmt, const void *context) {
    const Line *line = context;
    if (stmt->op != OP_LOAD || stmt->is_tally || stmt->storage->rank < 2) return false;
    Polynomial index = polynomial_of(line->unit, stmt->operands.at[0]);
    return mentions(index, line->inner->results.at[0].reg) && !all_factors(index, is_common_to_lines, line);
}

/* Whether it is a `for` along an iteration's own row or column. A thread would go through those of its items
 * one after another, with no more loads in flight, while other threads have none. */
static bool walks_own_line(const Stmt *stmt, const void *context) {
    const Line *line = context;
    return stmt->op == OP_FOR && !stmt->is_deep && !stmt->most_trips &&
           !is_shorter_than(stmt, UNROLLED_TRIPS + 1) &&
           any_stmt(stmt->body, loads_own_line, &(Line){line->unit, line->outer, stmt});
}

static void choose_tile(const Scheduler *s, const Stmt *loop, FlatPlan *flat, bool has_vectors) {
    uint32_t loaded = 0, cost = body_cost(loop->body);
    EACH (Stream, stream, flat->streams->all)
        if (!stream->is_store && !is_zero(stream->index.stride))
            loaded += has_vectors ? stream->element->size : larger(stream->element->size, 4);
    /* Tables in shared memory leave room for half the threads, so each needs twice the loads in flight. */
    uint32_t depth = loaded <= WIDE_ITEM_BYTES && any_stmt(loop->body, is_fed_in_shared, NULL) ? 2 : 1;
    uint32_t vector = has_vectors ? widest_vector(flat->streams) : 1,
             most = has_vectors ? depth * FLAT_VECTORS : SCALAR_ITEMS;
    uint32_t bytes = !has_vectors && has_taps(flat->streams) ? TAP_BYTES : depth * BYTES_IN_FLIGHT;
    mark_changes(loop);
    uint32_t items = loop->is_isolated || any_stmt(loop->body, walks_own_line, &(Line){s->unit, loop, NULL})
                         ? 1
                         : vector * floor_power_of_two(smaller(bytes / larger(vector * loaded, 1), most));
    /* Most of a search's cost is off its usual path. */
    bool searches = has_op(loop->body, OP_ADD_KEY) || has_op(loop->body, OP_FIND);
    uint32_t most_cost = has_vectors && !searches ? FLAT_COST : SCALAR_COST;
    /* Targets without HBM need fewer keys in flight, and their assembler would spill those that wait. */
    if (searches && !has_hbm(s) && is_grouping_free(fed_scalars(s->unit, loop))) most_cost /= 2;
    while (items > 1 && (uint64_t)items * cost > most_cost) items /= 2;
    if (loop->purpose) items = smaller(items, larger(vector, TABLE_ITEMS));
    const Settings *settings = loop->is_isolated || loop->purpose ? &(Settings){0} : s->settings;
    flat->items = settings->items_per_thread;
    if (!flat->items) flat->items = align_up(items, larger(settings->vector_length, 1));
    flat->vector =
        settings->vector_length ? settings->vector_length : smaller(vector, flat->items & -flat->items);
    flat->run = flat->is_ordered ? flat->items : flat->vector;
}

/* Every batch of guarded items must have the same shape. */
static uint32_t guarded_items(const FlatPlan *flat, uint32_t cost) {
    uint32_t batch = smaller(smaller(flat->items, GUARDED_ITEMS), larger(GUARDED_COST / cost, 1));
    while (batch > 1 && (flat->items % batch || (flat->run % batch && batch % flat->run))) batch--;
    return batch;
}

static bool is_light(const Stmt *loop, const FlatPlan *flat, uint32_t cost) {
    uint32_t bytes = 0;
    EACH (Stream, stream, flat->streams->all) bytes += flat->items * stream->storage->element->size;
    return cost <= LIGHT_COST && bytes <= BYTES_IN_FLIGHT && !has_op(loop->body, OP_STORE) &&
           !has_op(loop->body, OP_CHECK);
}

typedef struct Prefetcher {
    Unit *unit;
    const Stmt *loop;
    Streams *streams;
} Prefetcher;

/* An array's last load stands for all, as the last tap of a window is the one that meets new bytes. */
static void note_prefetch(Stmt *stmt, void *context) {
    const Prefetcher *p = context;
    Stream wanted = {.storage = stmt->storage};
    if (stmt->op != OP_LOAD || stmt->is_tally || stmt->storage->kind == STORAGE_LOCAL ||
        stmt->storage->kind == STORAGE_SHARED || stmt->storage->reducer ||
        !affine_in(p->unit, stmt->operands.at[0], p->loop, &wanted.index) ||
        !is_constant(wanted.index.stride) || is_zero(wanted.index.stride))
        return;
    EACH (Stream, known, p->streams->all) {
        if (known->storage != wanted.storage) continue;
        *known = wanted;
        return;
    }
    PUSH(p->unit, p->streams->all, wanted);
}

static LoopPlan *new_flat_plan(const Scheduler *s, const Stmt *loop, FlatPlan common, bool has_vectors) {
    LoopPlan *plan = NEW(s->unit, LoopPlan);
    uint32_t cost = body_cost(loop->body);
    *plan = (LoopPlan){.loop = loop, .mapping = MAPPING_FLAT, .guard = boolean(true), .flat = common};
    choose_tile(s, loop, &plan->flat, has_vectors);
    plan->flat.guarded_items = guarded_items(&plan->flat, cost);
    plan->flat.is_light = is_light(loop, &plan->flat, cost) && !common.streams->divisors.count;
    mark_changes(loop);
    if (!has_vectors && !common.is_ordered)
        walk(loop->body, note_prefetch, &(Prefetcher){s->unit, loop, &plan->flat.prefetched});
    return plan;
}

void plan_flat(Scheduler *s, const Stmt *loop, Breadth breadth, LoopPlans *plans) {
    Storages fed = fed_scalars(s->unit, loop);
    FlatPlan flat = {.streams = find_streams(s->unit, loop),
                     .is_ordered = keeps_order(fed),
                     .regroups = any_stmt(loop->body, scatters_lanes, NULL)};
    flat.method = flat.is_ordered ? s->settings->load_values_method : METHOD_UNSET;
    bool is_order_open = !s->settings->size_limit && !s->kernel->is_thread_level &&
                         !may_fault_in(s->program, loop->body) && is_grouping_free(fed);
    flat.is_reversed = is_order_open && s->settings->tiles_per_block <= 1 && s->has_read_forwards;
    s->has_read_forwards = !flat.is_reversed && flat.streams->all.count && !flat.streams->all.at[0].is_store;
    bool has_vectors = gains_by_vectors(s->unit, loop, flat.streams, 0);
    uint32_t vector = widest_vector(flat.streams);
    if (!has_vectors && breadth > BREADTH_ONE && vector > 1 &&
        gains_by_vectors(s->unit, loop, flat.streams, vector)) {
        LoopPlan *whole = new_flat_plan(s, loop, flat, true);
        whole->flat.has_whole_vectors = true;
        whole->guard = divides_into_vectors(s->b, flat.streams, loop->operands.at[0], whole->flat.vector);
        add_alternative(s, plans, whole);
    }
    add_alternative(s, plans, new_flat_plan(s, loop, flat, has_vectors));
}
