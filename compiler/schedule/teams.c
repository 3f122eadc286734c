/* How many items a thread takes at once, how many threads share an outer iteration, and how a long range is
 * cut into chunks. A run is a thread's items of one load: a vector of a row, or one item of each column. */
#include "compiler/schedule/dense.h"

/* ---- Items ---- */

static uint32_t run_items(const DensePlan *plan) {
    return plan->is_column ? 1 : plan->vector;
}

static bool holds_partials(const DensePlan *plan) {
    EACH (Hold, hold, plan->holds.all)
        if (hold->partials) return true;
    return false;
}

static bool holds_costly(const DensePlan *plan) {
    EACH (Hold, hold, plan->holds.all)
        if (!hold->stream && hold->giver && hold->giver->op != OP_LOAD) return true;
    return false;
}

static uint32_t held_bytes(const DensePlan *plan) {
    return holds_partials(plan) ? SHARE_TEAM_BYTES : HELD_BYTES;
}

static uint32_t inner_cost(const DensePlan *plan) {
    uint32_t cost = 0;
    EACH (DenseLoop, inner, plan->loops) cost += body_cost(inner->loop->body);
    return cost;
}

/* The runs that a thread holds before its team grows, or its cluster. */
static uint32_t usual_runs(const DensePlan *plan) {
    return floor_power_of_two(
        larger(smaller(held_bytes(plan) / plan->holds.record, 2 * DENSE_ITEMS / plan->vector), 1));
}

/* What a thread takes at once of all its rows: enough to keep the memory busy, as far as registers and code
 * allow. */
static uint32_t affordable_items(const Shape *shape, const DensePlan *plan, const DenseLoop *inner) {
    uint32_t own = 0, registers = 0, items = shape->s->settings->items_per_thread;
    uint32_t by_cost = DENSE_COST / body_cost(inner->loop->body);
    EACH (Stream, stream, inner->streams->all) {
        if (stream->is_store || is_zero(stream->index.stride)) continue;
        uint32_t size = stream->element->size, unpacked = larger(size, 4 * stream->element->leaf_count);
        bool is_own = stream->row_step != ROW_STEP_NONE;
        own += is_own ? size : 0;
        /* The columns of a vector share one weight. */
        if (!is_own && plan->is_column) unpacked = (unpacked + plan->vector - 1) / plan->vector;
        if (is_own || plan->length != LENGTH_TINY)
            registers += packing_of(stream, plan->vector, plan->is_column).word_count ? size : unpacked;
    }
    if (plan->length == LENGTH_TINY)
        return floor_power_of_two(smaller(TILE_REGISTER_BYTES / larger(registers, 4), by_cost));
    if (items) return floor_power_of_two(smaller(items, DENSE_ITEMS));
    /* With so few threads, each load that follows another is a wait that nothing hides. */
    if (holds_partials(plan)) return floor_power_of_two(smaller(by_cost, DENSE_ITEMS));
    /* A held row is fetched by one loop alone, which must make up for the others. They have half the
     * registers. */
    bool fetches_all = false;
    EACH (Hold, hold, plan->holds.all)
        fetches_all |= !plan->has_one_tile && hold->giver && hold->giver->op == OP_LOAD &&
                       hold->giving_loops >> (inner - plan->loops.at) & 1;
    uint32_t depth = fetches_all ? HELD_DEPTH : plan->is_third ? THIRD_DEPTH : 1;
    if (plan->holds.record && !plan->has_one_tile && !fetches_all) registers *= 2;
    items = registers ? smaller(depth * DENSE_BYTES / larger(own, 1), TILE_REGISTER_BYTES / registers)
                      : INNER_ITEMS;
    return floor_power_of_two(smaller(smaller(items, by_cost), depth * DENSE_ITEMS));
}

/* Whether rows read the same items, as they do weights, and have nothing to hold. */
static bool shares_loads(const Shape *shape, const DensePlan *plan) {
    if (plan->is_column || plan->loops.count > 1 || plan->has_scans) return false;
    EACH (DenseLoop, inner, plan->loops)
        EACH (Stream, stream, inner->streams->all)
            if (stream->row_step == ROW_STEP_NONE && !is_zero(stream->index.stride)) return true;
    return !shape->orientation.has_own_data;
}

static uint32_t choose_rows(const Shape *shape, const DensePlan *plan, uint32_t items) {
    if (plan->is_column && plan->vector > 1) return plan->vector;
    if (plan->length > LENGTH_SHORT)
        return shares_loads(shape, plan) ? smaller(shape->most_rows, SHARING_ROWS) : 1;
    return smaller(larger(items / larger(plan->vector, SHORT_ITEMS), 1),
                   smaller(shape->most_rows, plan->length == LENGTH_TINY &&
                                                     (plan->loops.count == 1 ||
                                                      (plan->is_column && !plan->streams->divisors.count))
                                                 ? JAMMED_ROWS
                                                 : SHORT_ROWS));
}

static void choose_monoids(const Shape *shape, DenseLoop *inner) {
    EACH (Storage *, target, inner->targets) {
        const Monoid *monoid =
            chain_monoid(shape->s->program, (*target)->reducer,
                         (uint64_t)inner->items * count_feeds(inner->loop->body, *target, false));
        inner->has_narrow_sum |= monoid != inner->carried.at[inner->monoids.count];
        PUSH(shape->s->unit, inner->monoids, monoid);
    }
}

static bool feeds_own_bins(const Stmt *stmt, const void *context) {
    (void)context;
    return feeds_bins(stmt) && stmt->row_indices;
}

void choose_items(const Shape *shape, DensePlan *plan) {
    uint32_t least = UINT32_MAX, cost = body_cost(shape->loop->body);
    EACH (DenseLoop, inner, plan->loops) {
        inner->items = larger(affordable_items(shape, plan, inner), plan->vector);
        least = smaller(least, inner->items);
    }
    while (least > plan->vector &&
           (least * cost > UNROLLED_COST || least / plan->vector * plan->holds.record > TILE_REGISTER_BYTES))
        least /= 2;
    if (plan->length <= LENGTH_SHORT && plan->vector == 1 &&
        any_stmt(shape->loop->body, feeds_own_bins, NULL))
        least = smaller(least, OWN_BINS_ITEMS);
    plan->rows = choose_rows(shape, plan, least);
    /* A scan stores each item, and more lanes side by side fill more of each sector. */
    if (plan->length == LENGTH_SHORT && plan->has_scans && plan->vector == 1 && !plan->is_column)
        least = smaller(least, plan->rows * SHORT_ITEMS);
    if (plan->length == LENGTH_TINY) least = plan->rows * TINY_RANGE;
    EACH (DenseLoop, inner, plan->loops) {
        uint32_t items = plan->length <= LENGTH_SHORT         ? least
                         : plan->rows > 1 && !plan->is_column ? SHARING_DEPTH * inner->items
                                                              : inner->items;
        if (plan->holds.record && !plan->has_one_tile)
            items = smaller(items, usual_runs(plan) * plan->vector);
        if (inner->scan && plan->length > LENGTH_SHORT) items = scanned_items(shape, plan, inner);
        inner->items = larger(items / plan->rows, run_items(plan));
        plan->items = larger(plan->items, inner->items);
        if (inner->third) inner->items = 1;
        uint32_t group = smaller(GROUPED_ITEMS, inner->items * (plan->is_column ? plan->vector : 1));
        if (group > plan->vector && body_cost(inner->loop->body) > GROUPED_COST)
            inner->group = group;
        else if (plan->holds.record && plan->length != LENGTH_ANY && plan->vector == 1 &&
                 inner->items > GROUPED_LOADS)
            inner->group = GROUPED_LOADS;
        choose_monoids(shape, inner);
    }
    bool can_unroll = plan->holds.record && plan->holds.record <= held_bytes(plan) &&
                      usual_runs(plan) * plan->vector * inner_cost(plan) <= UNROLLED_COST;
    if (plan->has_one_tile) plan->unrolled_runs = plan->items / run_items(plan);
    if (plan->length == LENGTH_UNROLLED && can_unroll) plan->unrolled_runs = usual_runs(plan);
}

/* ---- Threads ---- */

/* Where a result's dense run of items is short, a warp's lanes go on into the neighbouring results. */
static void interleave(const Shape *shape, const DensePlan *plan, Layout *layout, uint32_t lane_bytes,
                       Value members) {
    Builder *b = shape->s->b;
    uint32_t threads = shape->s->schedule->block_size, across = plan->is_column ? plan->vector : 1;
    Value run = MAX(DIV(shape->runs.reduced, plan->vector / across), 1),
          lanes = MUL_SATURATED(layout->columns, run);
    Value results = DIV(shape->runs.inside, MUL(layout->columns, across));
    Value is_short = AND(LT(lanes, smaller(INTERLEAVED_BYTES / lane_bytes, threads / 4)),
                         AND(GT(results, 1), LE(shape->runs.kept, MUL(layout->columns, across))));
    /* A team that is smaller than the run lies beside its neighbours as it is. */
    is_short = AND(is_short, GE(MUL(members, 2), run));
    if (plan->has_one_tile) is_short = AND(is_short, GT(members, run));
    Value wanted = MIN(CEIL_DIV(i64(INTERLEAVED_BYTES / lane_bytes), lanes), DIV(i64(threads), lanes));
    layout->run = SELECT(is_short, run, i64(1));
    layout->neighbours = SELECT(is_short, MIN(results, wanted), i64(1));
}

static bool holds_chunks(const DensePlan *plan) {
    return plan->holds.record && !plan->has_one_tile;
}

static uint32_t held_runs(const DensePlan *plan, uint32_t bytes) {
    return larger(bytes / plan->holds.record, 1);
}

/* Columns and narrow items with costly values have no instructions to spare for joins, so each thread takes
 * more of them, in shared memory. */
static uint32_t costly_runs(const DensePlan *plan, uint32_t bytes) {
    bool takes_more = holds_costly(plan) && (plan->is_column || plan->vector > VECTOR_BYTES / 4);
    return larger(usual_runs(plan), takes_more ? held_runs(plan, bytes) : 1);
}

/* A team has a member for each tile, if that is all it takes. Otherwise each takes several, which spares most
 * of the team's joins, as long as the `least` members that keep a warp's loads side by side remain. */
static Value count_members(const Shape *shape, const DensePlan *plan, Value least) {
    Builder *b = shape->s->b;
    uint32_t threads = shape->s->schedule->block_size;
    uint32_t items =
        holds_chunks(plan)
            ? costly_runs(plan, plan->is_column ? HELD_BYTES : COSTLY_TEAM_BYTES) * run_items(plan)
            : plan->items * DENSE_TRIPS;
    Value tiles =
        MAX(CEIL_DIV(plan->reach, holds_chunks(plan) ? HELD_RUNS * run_items(plan) : plan->items), 1);
    Value whole = MUL(DIV(plan->reach, run_items(plan)), run_items(plan));
    /* Merging two sorted lists costs more than lanes that lie apart do. */
    EACH (DenseLoop, inner, plan->loops)
        if (sorted_list_bytes(shape->s->unit, inner->loop)) least = i64(1);
    Value wanted = plan->has_one_tile ? tiles : MAX(MIN(tiles, least), CEIL_DIV(whole, items));
    /* Joining a column that short several times would cost more than its items do. */
    if (plan->length == LENGTH_SHORT && plan->is_column && plan->loops.count > 1) return i64(1);
    /* The rows read the same items, which a block's warps then find in the L1 cache. */
    if (!shape->orientation.has_own_data) return MIN(wanted, WARP_SIZE);
    /* Columns that come round again, as in a matrix product, are shared by as many results as the block can
     * take. */
    if (shape->runs.are_reused)
        wanted = MIN(wanted, MAX(DIV(i64(threads), CEIL_DIV(shape->runs.inside, plan->vector)), 1));
    EACH (DenseLoop, inner, plan->loops)
        if (inner->third) wanted = MAX(wanted, inner->third->layout.width);

    return MIN(wanted, threads);
}

void choose_folders(const Shape *shape, DensePlan *plan) {
    Builder *b = shape->s->b;
    Layout *layout = &plan->layout;
    uint32_t threads = shape->s->schedule->block_size;
    Value folders = MIN(MIN(DIV(i64(threads), MUL(layout->slots, plan->rows)), layout->width), WARP_SIZE);
    layout->folders_log2 = i64(0);
    for (int64_t least = 2; least <= WARP_SIZE; least *= 2)
        layout->folders_log2 = ADD(layout->folders_log2, SELECT(GE(folders, least), i64(1), i64(0)));
}

/* The blocks that take the strips of long columns drift apart, so a sector that two strips share is fetched
 * twice, and if it is stored, written twice and in parts. Wider strips have fewer such, but leave more
 * threads idle, which a costly body cannot afford. */
static Value count_lanes_side_by_side(const Shape *shape, const DensePlan *plan, uint32_t lane_bytes) {
    Builder *b = shape->s->b;
    uint32_t bytes = !plan->is_column     ? (plan->holds.record ? HELD_ROW_BYTES : ROW_BYTES)
                     : plan->holds.record ? HELD_COLUMN_BYTES
                                          : COLUMN_BYTES;
    Value lanes = i64(smaller(larger(bytes / lane_bytes, 1), WARP_SIZE));
    if (!plan->is_column || plan->length <= LENGTH_SHORT || shape->runs.are_reused) return lanes;
    Value is_even = EQ(REM(MUL(shape->runs.kept, larger(shape->orientation.item_size, 1)), SECTOR_BYTES), 0);
    uint32_t threads = shape->s->schedule->block_size,
             usual = smaller(smaller(STRIP_BYTES / lane_bytes, STRIP_LANES), threads);
    uint32_t stored = smaller(STORED_STRIP_BYTES / lane_bytes, holds_costly(plan) ? threads / 2 : threads);
    Value most = SELECT(is_even, i64(usual), i64(shape->stores_items ? stored : usual));
    return SELECT(GT(plan->reach, SELECT(is_even, i64(LONG_COLUMN), i64(LONG_UNEVEN_COLUMN))),
                  MAX(most, lanes), lanes);
}

/* Strips are about equally wide, and whole sectors if there are several of vectors. */
static Value count_columns(const Shape *shape, const DensePlan *plan, Value lanes, uint32_t lane_bytes) {
    Builder *b = shape->s->b;
    Value all = CEIL_DIV(shape->runs.kept, plan->vector), columns = CEIL_DIV(all, CEIL_DIV(all, lanes));
    return lane_bytes == SECTOR_BYTES / 2 ? MIN(AND(ADD(columns, 1), -2), all) : columns;
}

void choose_layout(const Shape *shape, DensePlan *plan) {
    Builder *b = shape->s->b;
    Layout *layout = &plan->layout;
    uint32_t threads = shape->s->schedule->block_size,
             lane_bytes = larger(shape->orientation.item_size, 1) * plan->vector;
    if (plan->length == LENGTH_TINY) {
        *layout = (Layout){i64(1), i64(1), i64(1), i64(1), i64(1), i64(threads), boolean(true), i64(0), true};
        return;
    }
    if (plan->looks_back || (plan->has_scans && plan->is_column)) {
        choose_scan_layout(shape, plan, count_members(shape, plan, i64(1)));
        return;
    }
    Value lanes = count_lanes_side_by_side(shape, plan, lane_bytes);
    *layout = (Layout){.columns = plan->is_column ? count_columns(shape, plan, lanes, lane_bytes) : i64(1),
                       .run = i64(1),
                       .neighbours = i64(1)};
    Value wanted = count_members(shape, plan, DIV(MIN(lanes, WARP_SIZE), layout->columns));
    if (shape->runs.reduced.type && lane_bytes < INTERLEAVED_BYTES && !plan->has_scans)
        interleave(shape, plan, layout, lane_bytes, wanted);
    Value sharers = MUL(layout->columns, layout->neighbours),
          room = DIV(i64(threads), MUL(sharers, layout->run));
    Value is_contiguous = plan->is_column ? boolean(false) : EQ(MUL(sharers, layout->run), 1);
    Value groups = MAX(DIV(room, CEIL_DIV(wanted, layout->run)), 1);
    layout->runs =
        SELECT(is_contiguous, build_power_of_two(b, wanted, floor_power_of_two(threads)), DIV(room, groups));
    layout->width = MUL(layout->runs, layout->run);
    layout->slots = MUL(DIV(room, layout->runs), sharers);
    layout->is_contiguous = is_contiguous;
    layout->fits_warp = is_true(is_contiguous) && plan->length == LENGTH_SHORT;
    choose_folders(shape, plan);
}

void choose_lanes(const Shape *shape, DensePlan *plan) {
    Builder *b = shape->s->b;
    Value width = build_power_of_two(b, CEIL_DIV(plan->reach, (int64_t)THIRD_TRIPS * plan->items), WARP_SIZE);
    plan->layout = (Layout){i64(1), i64(1), i64(1), width, width, i64(1), boolean(true), i64(0), true};
}

uint32_t resident_threads(const DensePlan *plan, Length length) {
    bool rereads = plan->loops.count > 1, is_jammed = plan->rows > 1;
    EACH (DenseLoop, inner, plan->loops)
        if (inner->third) return DEEP_THREADS;
    if (holds_partials(plan)) return USUAL_THREADS / 2;
    if (plan->has_scans) return has_wide_scan(plan) ? USUAL_THREADS / 2 : ROOMY_THREADS;
    if (length > LENGTH_SHORT && is_jammed && !plan->is_column) return USUAL_THREADS / 2;
    if (length == LENGTH_UNROLLED && (plan->vector <= 2 || inner_cost(plan) > LEAN_COST))
        return plan->vector <= 2 && inner_cost(plan) > LEAN_COST ? USUAL_THREADS / 2 : ROOMY_THREADS;
    if (length == LENGTH_TINY || !plan->is_straight || (length == LENGTH_ANY && rereads))
        return ROOMY_THREADS;
    return is_jammed && (rereads || length > LENGTH_SHORT) ? ROOMY_THREADS : USUAL_THREADS;
}

/* ---- Chunks ---- */

/* Into how many parts each of `count` tiles is best cut, for a GPU that holds `room` blocks. A round of
 * blocks that is nearly full wastes little. Failing that, the parts are so many that the last round does not
 * matter. */
static Value count_parts(Builder *b, Value count, Value room) {
    count = MIN(MAX(count, 1), INT32_MAX);
    Value parts = MAX(DIV(room, count), 1), all = MUL(count, parts);
    Value is_full = GE(MUL(all, 100), MUL(MUL(CEIL_DIV(all, room), room), FULL_ROUND));
    return SELECT(is_full, parts, CEIL_DIV(MUL(room, MANY_ROUNDS), count));
}

/* The length of a chunk follows from the tiles of one batch on an H100. A row that a cluster could hold is
 * cut for that, whether or not the device has clusters. */
void choose_chunks(const Shape *shape, DensePlan *plan) {
    Builder *b = shape->s->b;
    uint32_t tile_runs = plan->items / run_items(plan);
    Value runs = MAX(CEIL_DIV(DIV(plan->reach, run_items(plan)), plan->layout.width), 1),
          tiles = CEIL_DIV(runs, tile_runs);
    Value inside = has_planned_range(shape->loop) ? shape->runs.inside : i64(1);
    uint32_t room =
        SHARE_UNIT * larger(resident_threads(plan, LENGTH_ANY) / shape->s->schedule->block_size, 1);
    Value chunks = count_parts(b, CEIL_DIV(inside, MUL(plan->layout.slots, plan->rows)), i64(room));
    chunks = MUL(chunks, CEIL_DIV(CEIL_DIV(tiles, chunks), MAX_DENSE_CHUNK));
    chunks = MIN(MIN(chunks, CEIL_DIV(tiles, MIN_DENSE_CHUNK)), MAX_TASKS);
    plan->chunk_runs = MUL(CEIL_DIV(tiles, chunks), tile_runs);
    if (plan->holds.record) {
        uint32_t usual = costly_runs(plan, COSTLY_CHUNK_BYTES);
        Value blocks = MIN(CEIL_DIV(runs, usual), shape->can_cluster ? MAX_CLUSTER : 1),
              each = CEIL_DIV(runs, blocks);
        uint32_t most = holds_partials(plan) ? ONE_PASS_BYTES / NESTED_BLOCK : MAX_HELD_BYTES;
        plan->is_held = LE(each, held_runs(plan, most));
        plan->chunk_runs = SELECT(plan->is_held, each, plan->chunk_runs);
    }
    plan->chunks = CEIL_DIV(runs, plan->chunk_runs);
}

/* Whether blocks share out the chunks changes no bits, so it may follow the batch and the device. */
void choose_split(const Shape *shape, DensePlan *plan, Value guard) {
    Scheduler *s = shape->s;
    Builder *b = s->b;
    if (!shape->can_split || same_value(plan->chunks, i64(1))) return;
    uint32_t most = SPLIT_TILES;
    if (fed_scalars(s->unit, shape->loop).count)
        most = smaller(most, most_shares(s->program, s->schedule, shape->loop));
    plan->tiles = CEIL_DIV(plan->count, MUL(plan->layout.slots, plan->rows));
    plan->turns =
        MIN(count_parts(b, plan->tiles, MAX(plan_input(s->program, "@capacity", I64), 1)), plan->chunks);
    plan->is_split = both(b, both(b, guard, GT(plan->turns, 1)), LE(plan->tiles, most));
}
