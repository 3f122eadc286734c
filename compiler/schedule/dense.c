/* Nests whose inner ranges the host knows. Each gets a few plans, by the length of those ranges and by
 * whether they divide into vectors. */
#include "compiler/schedule/dense.h"

/* ---- Vectors ---- */

static uint32_t choose_vector(const Shape *shape) {
    bool is_column = shape->orientation.is_column;
    uint32_t widest = 0, vector, cost = 0;
    EACH (DenseLoop, inner, shape->common.loops) {
        if (inner->third) continue;
        if (inner->scan && inner->scan->scatters && !is_column) return 1;
        const Streams *streams = inner_streams(shape, inner->loop, is_column);
        EACH (Stream, stream, streams->all)
            if (!stream->storage->is_partials &&
                (is_column ? stream->row_step == ROW_STEP_NEXT : direction_of(stream)))
                widest = larger(widest, stream->element->size);
        cost = larger(cost, body_cost(inner->loop->body));
        if (!is_column && !gains_by_vectors(shape->s->unit, inner->loop, streams, 1)) return 1;
    }
    vector = widest ? floor_power_of_two(vector_of(widest)) : 1;
    if (is_column) vector = smaller(vector, shape->most_rows);
    if (shape->s->settings->items_per_thread)
        vector = smaller(vector, floor_power_of_two(shape->s->settings->items_per_thread));
    while (vector > 1 && vector * cost > DENSE_COST) vector /= 2;
    return vector;
}

/* Whether no vector straddles a quotient or the end of the range. */
static Value has_whole_vectors(const Shape *shape, uint32_t vector) {
    Builder *b = shape->s->b;
    const DensePlan *common = &shape->common;
    if (common->is_column)
        return both(b, divides_into_vectors(b, common->streams, shape->loop->operands.at[0], vector),
                    EQ(REM(common->count, vector), 0));
    Value holds = boolean(!shape->is_ragged);
    EACH (DenseLoop, inner, common->loops) {
        if (inner->third) continue;
        const Streams *streams = find_streams(shape->s->unit, inner->loop);
        holds = both(b, holds,
                     both(b, divides_into_vectors(b, streams, inner->loop->operands.at[0], vector),
                          EQ(REM(inner->length, vector), 0)));
    }
    return holds;
}

/* Whether a row has vectors although they are not whole; what is left of it then goes singly. Misaligned
 * columns, and rows of wide items, are faster an item at a time. */
static bool has_ragged_vectors(const Shape *shape) {
    if (shape->common.is_column ||
        (shape->orientation.item_size > RAGGED_ITEM_BYTES && !shape->is_ragged && !shape->common.has_scans))
        return false;
    EACH (Stmt *, inner, shape->inners)
        if (find_streams(shape->s->unit, *inner)->divisors.count) return false;
    return true;
}

/* ---- The plans ---- */

/* Stores of the plain statements wait for the end of the iteration, and only those of a straight body. */
static Streams *outer_streams(const Shape *shape) {
    Streams *streams = find_streams(shape->s->unit, shape->loop);
    uint32_t kept = 0;
    EACH (Stream, stream, streams->all)
        if (shape->common.is_straight && (stream->is_store || !shape->common.orders_parts))
            streams->all.at[kept++] = *stream;
    streams->all.count = kept;
    return streams;
}

static void begin_plan(const Shape *shape, DensePlan *plan, Wish wish) {
    Builder *b = shape->s->b;
    plan->vector = wish.vector;
    plan->streams = outer_streams(shape);
    plan->has_one_tile = plan->length == LENGTH_TINY || (plan->length == LENGTH_SHORT && !plan->is_column);
    plan->has_remainder = wish.is_ragged;
    plan->shifts_stores = wish.is_ragged && shape->stores_items;
    plan->looks_back = wish.looks_back;
    plan->loops.count = plan->loops.capacity = 0;
    EACH (DenseLoop, common, shape->common.loops) {
        DenseLoop inner = *common;
        inner.streams = inner_streams(shape, inner.loop, plan->is_column && plan->vector > 1);
        if (inner.scan) inner.streams->paired_feeds.count = 0;
        Value reach = inner.third ? MUL(MIN(inner.length, MOST_DENSE_ROWS),
                                        MUL(inner.third->layout.width, plan->vector))
                                  : inner.length;
        plan->reach = plan->reach.type && !same_value(plan->reach, reach) ? MAX(plan->reach, reach) : reach;
        PUSH(shape->s->unit, plan->loops, inner);
    }
    if ((plan->has_one_tile || wish.may_hold) && !plan->has_scans)
        plan->holds = find_holds(shape->s->program, shape->loop, plan);
}

/* The plan keeps the grouping that its holds gave it. */
static void drop_holds(DensePlan *plan) {
    plan->holds = (Holds){0};
    EACH (DenseLoop, inner, plan->loops)
        EACH (Stream, stream, inner->streams->all) stream->is_held = false;
}

static Value is_bounded(const Shape *shape, DensePlan *plan) {
    const Scheduler *s = shape->s;
    Builder *b = s->b;
    Value chunks = plan->chunks, is_one = EQ(chunks, 1);
    plan->has_clusters =
        plan->holds.record && s->program->arch >= 90 && shape->can_cluster && !is_true(is_one);
    if (!plan->has_clusters) plan->chunks = i64(1);
    if (!plan->holds.record) return is_one;
    Value bytes = MUL(plan->chunk_runs, (int64_t)plan->holds.record * s->schedule->block_size);
    Value fits = both(b, plan->is_held,
                      plan->unrolled_runs ? LE(plan->chunk_runs, plan->unrolled_runs)
                                          : LE(bytes, plan_input(s->program, "@shared_limit", I64)));
    return both(b, fits,
                plan->has_clusters ? LE(chunks, plan_input(s->program, "@cluster_limit", I64)) : is_one);
}

static bool is_fetched(const DensePlan *plan, const Stream *stream) {
    if (stream->is_store || stream->is_held || stream->row_step == ROW_STEP_NONE) return false;
    EACH (StreamAccess, access, stream->accesses)
        if (is_needed(&plan->holds, access->stmt)) return true;
    return false;
}

/* A block loads nothing while it works on the rows that it holds, or joins one of those that it takes in
 * turn. So it has the L2 cache fetch its next row, or those of a later block. */
static void choose_prefetches(const Shape *shape, const DensePlan *plan) {
    Builder *b = shape->s->b;
    if (!(plan->holds.record || shape->turns) || !is_true(plan->layout.is_contiguous)) return;
    EACH (DenseLoop, inner, plan->loops) {
        uint32_t bytes = 0;
        EACH (Stream, stream, inner->streams->all)
            bytes += is_fetched(plan, stream) ? stream->element->size : 0;
        Value rows = CEIL_DIV(i64(PREFETCHED_BYTES), MAX(MUL_SATURATED(plan->reach, bytes), 1));
        EACH (Stream, stream, inner->streams->all)
            if (is_fetched(plan, stream))
                stream->ahead = shape->turns ? steps_ahead(shape, stream, shape->turns, i64(1))
                                             : steps_ahead(shape, stream, shape->loop, rows);
    }
}

static uint32_t longest_range(const Shape *shape, const DensePlan *plan) {
    if (plan->length != LENGTH_SHORT) return plan->length == LENGTH_TINY ? TINY_RANGE : 0;
    if (plan->vector > 1 && !plan->is_column)
        return larger(plan->items * plan->rows, (shape->inners.count > 1 ? SHORT_REREAD_BYTES : SHORT_BYTES) /
                                                    larger(shape->orientation.item_size, 1));
    return shape->inners.count == 1 ? SHORT_RANGE
           : plan->is_column        ? SHORT_REREAD_COLUMN
                                    : SHORT_REREAD_RANGE;
}

static Value are_warps_apart(Builder *b, const DensePlan *plan) {
    bool has_chunks = !same_value(plan->chunks, i64(1));
    if (plan->orders_parts || plan->has_scans || (has_chunks && plan->length == LENGTH_ANY))
        return boolean(false);
    return both(b, both(b, plan->layout.is_contiguous, LE(plan->layout.width, WARP_SIZE)),
                EQ(plan->chunks, 1));
}

static Sliding plan_sliding(Builder *b, const DensePlan *plan) {
    Value rows = MUL(plan->layout.slots, plan->rows);
    Value items = DIV(MUL_SATURATED(rows, plan->reach), MAX(plan->chunks, 1));
    return (Sliding){rows,
                     build_power_of_two(b, MAX(DIV(items, ITEMS_FOR_ENTRY), SLIDING_ENTRIES), MAX_BINS)};
}

bool add_plan(const Shape *shape, LoopPlans *plans, Wish wish, Length length) {
    Scheduler *s = shape->s;
    Builder *b = s->b;
    if (is_false(wish.guard) || is_complete(*plans)) return false;
    LoopPlan *added = NEW(s->unit, LoopPlan);
    *added = (LoopPlan){
        .loop = shape->loop, .mapping = MAPPING_DENSE, .guard = wish.guard, .dense = shape->common};
    DensePlan *plan = &added->dense;
    plan->length = length;
    begin_plan(shape, plan, wish);
    choose_items(shape, plan);
    if ((length <= LENGTH_SHORT && plan->rows == 1) || (length == LENGTH_UNROLLED && !plan->unrolled_runs))
        return false;
    choose_layout(shape, plan);
    plan->resident_threads = resident_threads(plan, length);
    /* The kernel's totals stay in registers beside the held row and the addresses of its stores. */
    if (length == LENGTH_UNROLLED && shape->stores_items && fed_scalars(s->unit, shape->loop).count)
        plan->resident_threads = smaller(plan->resident_threads, ROOMY_THREADS);
    plan->longest = longest_range(shape, plan);
    if (plan->longest) added->guard = both(b, added->guard, LE(plan->reach, plan->longest));

    if (plan->has_one_tile)
        added->guard = both(b, added->guard, LE(plan->reach, MUL(plan->layout.width, plan->items)));
    if (length > LENGTH_SHORT) choose_chunks(shape, plan);
    if (length == LENGTH_UNROLLED || length == LENGTH_BOUNDED)
        added->guard = both(b, added->guard, is_bounded(shape, plan));
    if (length == LENGTH_UNROLLED && is_constant(plan->chunk_runs))
        plan->unrolled_runs = (uint32_t)MIN(plan->chunk_runs, plan->unrolled_runs).bits;
    if (length == LENGTH_ANY) (plan->looks_back ? choose_look_back : choose_split)(shape, plan, added->guard);
    if (length == LENGTH_ANY || s->program->is_checked) drop_holds(plan);
    if (length > LENGTH_SHORT) (plan->looks_back ? choose_later_chunks : choose_prefetches)(shape, plan);
    plan->sliding = plan_sliding(b, plan);
    plan->are_warps_apart = are_warps_apart(b, plan);
    add_alternative(s, plans, added);
    return true;
}

static void add_long_plans(const Shape *shape, LoopPlans *plans, Wish wish, Breadth breadth) {
    bool is_counted = has_planned_range(shape->loop);
    if (shape->common.has_scans) {
        add_scan_plans(shape, plans, wish);
        return;
    }
    wish.may_hold = breadth == BREADTH_ALL && is_counted;
    bool may_unroll = wish.may_hold && shape->inners.count > 1;
    Wish whole = {wish.vector, wish.is_ragged ? has_whole_vectors(shape, wish.vector) : wish.guard, false,
                  true, false};
    bool is_unrolled = may_unroll && add_plan(shape, plans, whole, LENGTH_UNROLLED);
    /* Shared memory holds little more than registers do, so only the widest vectors get that plan too. */
    if ((wish.may_hold && (!is_unrolled || wish.vector == shape->vector)) || !is_counted)
        add_plan(shape, plans, wish, LENGTH_BOUNDED);
    /* Without a count, nothing says whether long ranges must be split, so those are left to owners. */
    if (is_counted) add_plan(shape, plans, wish, LENGTH_ANY);
}

/* NULL unless the inner loop has loops of its own whose lanes would read neighbouring items. */
static const DensePlan *plan_third(Scheduler *s, const Stmt *middle) {
    Shape *shape = &(Shape){.s = s,
                            .loop = middle,
                            .most_rows = 1,
                            .orientation.has_own_data = true,
                            .runs.inside = i64(1),
                            .common = {.length = LENGTH_ANY, .is_third = true, .is_split = boolean(false)}};
    if (!survey_third(shape)) return NULL;
    DensePlan *plan = NEW(s->unit, DensePlan);
    uint32_t vector = has_ragged_vectors(shape) ? choose_vector(shape) : 1;
    *plan = shape->common;
    begin_plan(shape, plan, (Wish){vector, boolean(true), vector > 1, false, false});
    choose_items(shape, plan);
    choose_lanes(shape, plan);
    choose_chunks(shape, plan);
    return plan;
}

void plan_dense(Scheduler *s, const Stmt *loop, Breadth breadth, LoopPlans *plans) {
    bool deals_freely = !s->settings->size_limit && s->settings->tiles_per_block <= 1;
    Shape *shape = &(Shape){.s = s,
                            .loop = loop,
                            .most_rows = JAMMED_ROWS,
                            .can_split = deals_freely,
                            .can_cluster = deals_freely,
                            .common = {.is_straight = true, .chunks = i64(1), .is_split = boolean(false)}};
    if (!survey_nest(shape)) return;
    Builder *b = s->b;
    DensePlan *common = &shape->common;
    bool is_counted = has_planned_range(loop);
    bool is_deep = false;
    EACH (DenseLoop, inner, common->loops) {
        inner->third = is_counted && !common->has_scans ? plan_third(s, inner->loop) : NULL;
        is_deep |= inner->third != NULL;
    }
    if (is_deep || loop->is_one_row) shape->most_rows = 1;
    if (common->has_scans) shape->can_split = false;
    shape->orientation = is_deep || loop->is_one_row ? (Orientation){.has_own_data = true, .item_size = 4}
                                                     : find_orientation(s->unit, loop, shape->inners);
    /* Owners keep more gathered rows in flight. */
    if (shape->orientation.is_gathered) return;
    if (shape->is_ragged && (shape->orientation.is_column || is_deep || !is_counted)) return;
    if (shape->is_ragged && common->has_scans && !loop->is_one_row) return;
    /* A cluster's blocks meet at barriers that none may miss, and have no other loop to do. Columns have so
     * many totals to exchange that a nest which only reads them had better read them again. */
    shape->can_cluster &= !common->has_scans && s->loop_count == 1 && !s->schedule->has_barriers &&
                          (shape->stores_items || !shape->orientation.is_column);
    common->is_column = shape->orientation.is_column;
    common->streams = outer_streams(shape);
    common->count = is_counted ? MIN(loop_length(b, loop), MOST_DENSE_ROWS) : i64(MOST_DENSE_ROWS);
    shape->runs = measure_runs(b, &shape->orientation, loop, common->count);
    uint32_t vector = shape->vector =
        (breadth == BREADTH_ONE && !loop->is_one_row) || (!is_counted && common->is_column)
            ? 1
            : choose_vector(shape);
    Value is_whole = vector > 1 ? has_whole_vectors(shape, vector) : boolean(false);
    bool is_ragged = vector > 1 && !is_true(is_whole) && has_ragged_vectors(shape);
    Wish short_vectors = {.vector = vector, .guard = is_whole},
         short_items = {.vector = 1, .guard = NOT(is_whole)};
    if (loop->is_one_row || loop->has_long_rows) breadth = BREADTH_ONE;
    /* Columns of wide items keep more bytes in flight singly than as one tiny vector. */
    bool is_tiny_first = common->is_column && shape->orientation.item_size >= 4;
    if (breadth == BREADTH_ALL)
        add_plan(shape, plans, is_tiny_first ? (Wish){1, boolean(true), false, false, false} : short_items,
                 LENGTH_TINY);
    if (breadth > BREADTH_ONE && !(common->is_column && shape->inners.count > 1 && breadth == BREADTH_ALL))
        add_plan(shape, plans, short_vectors, LENGTH_SHORT);
    if (breadth > BREADTH_ONE) add_plan(shape, plans, short_items, LENGTH_SHORT);
    add_long_plans(shape, plans,
                   is_ragged ? (Wish){vector, boolean(true), true, false, false} : short_vectors, breadth);
    /* Narrow items still gain by going a word at a time. */
    uint32_t word = 4 / larger(shape->orientation.item_size, 1);
    if (breadth == BREADTH_ALL && word > 1 && word < vector)
        add_long_plans(shape, plans, (Wish){word, has_whole_vectors(shape, word), false, false, false},
                       breadth);
    add_long_plans(shape, plans, (Wish){1, boolean(true), false, false, false}, breadth);
}
