/* An inner loop of a dense nest: its tiles, its chunks, and how their totals meet. */
#include "compiler/lower/faults.h"
#include "compiler/lower/loops/dense.h"
#include "compiler/lower/memory.h"

bool may_split(const Dense *d) {
    return !is_false(d->plan->is_split);
}

/* Of the current inner loop: the items of one load, those of them that lie along the range, and the members
 * that share each. */
static uint32_t vector_items(const Dense *d) {
    return d->inner->third ? 1 : d->plan->vector;
}

static uint32_t run_items(const Dense *d) {
    return d->plan->is_column ? 1 : vector_items(d);
}

static Value count_sharers(const Dense *d) {
    return d->inner->third ? d->inner->third->layout.width : i64(1);
}

static Value first_index(Lowering *l, const Dense *d) {
    return lowered(l, d->inner->loop->operands.at[0]);
}

Value count_inner_items(Lowering *l, const Dense *d) {
    Builder *b = l->b;
    const DenseLoop *inner = d->inner;
    if (has_planned_range(inner->loop)) return inner->length;
    return MIN(range_length(b, first_index(l, d), lowered(l, inner->loop->operands.at[1])), inner->length);
}

/* ---- A chunk ---- */

/* Folds the thread's tile that starts at this index, and has `runs` left in its chunk. */
static void fold_inner_tile(Lowering *l, Dense *d, Value first, Value runs, const RowStates *into) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    const DenseLoop *inner = d->inner;
    TileRows rows = {.count = plan->rows,
                     .are_adjacent = plan->is_column && plan->vector > 1,
                     .enter = enter_row,
                     .context = d,
                     .holder = plan->holds.record ? &d->holder : NULL};
    for (uint32_t row = 0; row < rows.count; row++)
        rows.runs[row] = row && rows.are_adjacent ? rows.runs[0] : SELECT(d->is_active[row], runs, i32(0));
    /* Long ranges fill their tiles, and the assembler might wait for one group of loads before the next. */
    bool groups_loads = plan->rows == 1 && plan->vector == 1 && plan->length != LENGTH_ANY;
    Tile tile = {.first = first,
                 .pitch = AS(I32, DIV(MUL(plan->layout.width, run_items(d)), count_sharers(d))),
                 .items = inner->items * plan->rows,
                 .run = vector_items(d),
                 .vector = vector_items(d),
                 .group = inner->group,
                 .load_group = groups_loads ? GROUPED_LOADS : 0,
                 .has_whole_vectors = true,
                 .shifts_stores = plan->shifts_stores,
                 .rows = &rows};
    divide_tile(l, inner->streams, &tile);
    load_vectors(l, inner->streams, &tile);
    prefetch_vectors(l, inner->streams, &tile, d->seat.member);
    begin_holding(l, &tile);
    collect_stores(l, inner->streams, &tile);
    RowStates part = inner->has_narrow_sum ? new_row_states(l, plan->rows, inner->monoids) : *into;
    d->partials = &part;
    fold_tile(l, inner->loop, inner->streams, &tile);
    d->partials = NULL;
    if (inner->has_narrow_sum) merge_row_states(l, into, &part);
}

/* The first chunk also has the items after the range's last whole vector. */
static void fold_remainder(Lowering *l, Dense *d, Value chunk, const RowStates *into) {
    Builder *b = l->b;
    const DenseLoop *inner = d->inner;
    Value length = count_inner_items(l, d), count = AND(length, vector_items(d) - 1);
    if (!d->plan->has_remainder || inner->third || is_zero(count)) return;
    Value first = ADD(first_index(l, d), SUB(length, count));
    d->partials = into;
    COUNT (k, d->seat.member, SELECT(EQ(chunk, 0), AS(U32, count), u32(0)), AS(U32, d->plan->layout.width)) {
        for (uint32_t row = 0; row < d->plan->rows; row++) {
            enter_row(l, d, row);
            WHEN (d->is_active[row])
                lower_item(l, &(Item){inner->loop,
                                      &(Streams){0},
                                      &(Tile){.first = ADD(first, AS(I64, k)), .items = 1},
                                      0,
                                      {0}});
        }
    }
    d->partials = NULL;
}

/* A member's part of a chunk: its first index, the step from run to run, and the number of runs, an i32. */
typedef struct Part {
    Value first, pitch, runs;
} Part;

/* Member m has runs m, m + width and so on of the range. */
static Part find_part(Lowering *l, const Dense *d, Value chunk) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    Value width = plan->layout.width, sharers = count_sharers(d), member = d->seat.member;
    Value all = d->inner->third ? MUL(MIN(d->inner->length, MOST_DENSE_ROWS), sharers)
                                : SHR(count_inner_items(l, d), floor_log2(run_items(d)));
    Value each = is_planned(all) ? DIV(all, width) : build_quotient(b, all, width),
          pitch = DIV(MUL(width, run_items(d)), sharers);
    Value has_more = AS(I32, LT(member, AS(U32, SUB(all, MUL(each, width)))));
    Value offset = MUL(build_small_quotient(b, member, sharers), run_items(d));
    if (is_zero(chunk))
        return (Part){ADD(first_index(l, d), AS(I64, offset)), pitch,
                      ADD(AS(I32, MIN(each, INT32_MAX / 2)), has_more)};
    /* A bounded range is counted in 32 bits. */
    Scalar type = plan->length == LENGTH_ANY ? I64 : I32;
    Value most = AS(type, MIN(plan->chunk_runs, INT32_MAX / 2)), skipped = MUL(AS(type, chunk), most),
          left = SUB(AS(type, each), skipped);
    if (type == I64) left = AS(I32, MAX(MIN(left, most), -1));
    return (Part){ADD(first_index(l, d), AS(I64, ADD(MUL(skipped, AS(type, pitch)), AS(type, offset)))),
                  pitch, MIN(ADD(left, has_more), AS(I32, most))};
}

/* An f32 sum adds each tile apart, so that no chain is longer than a tile's items or a chunk's tiles. */
static RowStates fold_chunk(Lowering *l, Dense *d, Value chunk) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    const DenseLoop *inner = d->inner;
    uint32_t tile_runs = inner->items / run_items(d);
    Part part = find_part(l, d, chunk);
    Value first = part.first, pitch = part.pitch, runs = part.runs;
    RowStates sums = new_row_states(l, plan->rows, inner->monoids);
    d->holder.loop = (uint32_t)(inner - plan->loops.at);
    d->holder.streams = inner->streams;
    for (uint32_t run = 0; run < plan->unrolled_runs; run += tile_runs) {
        d->holder.first_vector = run;
        fold_inner_tile(l, d, ADD(first, MUL(pitch, run)), MAX(SUB(runs, run), 0), &sums);
    }
    if (plan->unrolled_runs) {
        fold_remainder(l, d, chunk, &sums);
        return sums;
    }
    Value left = VARIABLE(SELECT(d->is_active[0], runs, i32(0))), at = VARIABLE(first),
          records = VARIABLE(d->records.address);
    LOOP (tiles) {
        Value ends =
            OR(LE(left, 0), may_fault_in(l->program, inner->loop->body) ? has_faulted(l) : boolean(false));
        build_break_if(
            b,
            inner->third && l->faults.are_possible ? any_in_warp(b, own_lanes(b, inner->third), ends) : ends,
            tiles);
        d->holder.records = (Place){SPACE_SHARED, build_snapshot(b, records), d->records.offset};
        fold_inner_tile(l, d, build_snapshot(b, at), build_snapshot(b, left), &sums);
        SET(at, ADD(at, MUL(pitch, tile_runs)));
        SET(records, ADD(records, (int64_t)tile_runs * plan->holds.record * l->block_size));
        SET(left, SUB(left, tile_runs));
    }
    fold_remainder(l, d, chunk, &sums);
    /* All of a third level's team have fed the same. */
    if (inner->third)
        WHEN (NE(lane_in_team(b, inner->third), 0)) clear_states(l, sums.of[0]);
    return sums;
}

/* ---- Chunks' totals ---- */

/* Member k carries the totals of chunks k, k + width and so on, in order, and then the members are joined.
 * Where that costs barriers, every member carries all of a few chunks. Each way below does the same, and so
 * gives the same bits. */
static Value count_carriers(Builder *b, const DensePlan *plan) {
    return SELECT(LE(plan->chunks, is_true(plan->layout.is_contiguous) ? 1 : MAX_CLUSTER), i64(1),
                  plan->layout.width);
}

static bool carries_in_lanes(const DensePlan *plan) {
    return plan->has_clusters && is_true(plan->layout.is_contiguous);
}

static void set_rows(Lowering *l, const RowStates *into, const RowStates *from) {
    for (uint32_t row = 0; row < into->count; row++) clear_states(l, into->of[row]);
    merge_row_states(l, into, from);
}

/* Where a thread's rows have their record, if each result of a tile has `each` of them. */
typedef struct OwnRecord {
    Value index, is_seated, is_leader, member;
} OwnRecord;

static OwnRecord find_record(Lowering *l, const Dense *d, Value tile, Value each) {
    Builder *b = l->b;
    Value slots = d->plan->layout.slots;
    Seat seat = find_seat(l, &d->plan->layout);
    Value is_seated = LT(seat.slot, AS(U32, slots));
    return (OwnRecord){ADD(MUL(AS(U32, tile), AS(U32, MUL(MUL(slots, d->plan->rows), each))), seat.slot),
                       is_seated, AND(is_seated, EQ(seat.member, 0)), seat.member};
}

static void leave_chunk(Lowering *l, const Dense *d, Records partials, const OwnRecord *own, Value chunk,
                        const RowStates *totals) {
    Builder *b = l->b;
    Value slots = AS(U32, d->plan->layout.slots);
    store_rows(l, partials, ADD(own->index, MUL(chunk, MUL(slots, d->plan->rows))), slots, totals);
}

static void gather_chunks(Lowering *l, const Dense *d, Records partials, const OwnRecord *own,
                          const RowStates *carried) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    Value slots = AS(U32, plan->layout.slots), carriers = count_carriers(b, plan),
          first = SELECT(EQ(carriers, 1), u32(0), own->member);
    if (plan->has_clusters) {
        carriers = carries_in_lanes(plan) ? plan->layout.width : i64(1);
        first = carries_in_lanes(plan) ? lane_in_team(b, plan) : u32(0);
    }
    gather_rows(l, carried, d->inner->monoids,
                &(Gathering){partials, own->index, MUL(slots, plan->rows), slots, first,
                             SELECT(own->is_seated, AS(U32, plan->chunks), u32(0)), AS(U32, carriers),
                             carries_in_lanes(plan)});
}

/* ---- A block for each chunk ---- */

static Value count_inbox_records(Builder *b, const DensePlan *plan) {
    return SELECT(GT(plan->chunks, 1), MUL(MUL(plan->chunks, 2), MUL(plan->layout.slots, plan->rows)),
                  i64(0));
}

void begin_chunks(Lowering *l, Dense *d) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    const Holds *holds = &plan->holds;
    d->holder = (Holder){.holds = holds, .words = NEW_ARRAY(l->unit, Values, holds->all.count)};
    d->records.address = u32(0);
    if (holds->record && !plan->unrolled_runs)
        d->records =
            indexed_place(b, reserve_shared(l, MUL(plan->chunk_runs, (int64_t)holds->record * l->block_size)),
                          thread_idx(b), holds->unit);
    d->rank = plan->has_clusters ? rank_in_cluster(b) : u32(0);
    if (!plan->has_clusters) return;
    uint32_t bytes = 0;
    EACH (DenseLoop, inner, plan->loops) bytes = larger(bytes, packed_bytes(inner->monoids));
    d->half_bytes = MUL(DIV(AND(ADD(count_inbox_records(b, plan), 3), -4), 2), align_up(bytes, 8));
    d->inbox = reserve_shared(l, MUL(d->half_bytes, 2));
    d->is_odd = VARIABLE(boolean(false));
    /* No block may be written to before it has started. */
    WHEN (GT(plan->chunks, 1)) sync_cluster(b, ORDER_RELAXED);
}

void sync_teams(Lowering *l, const Dense *d) {
    Builder *b = l->b;
    WHEN (d->plan->has_clusters ? GT(d->plan->chunks, 1) : boolean(false)) {
        if (d->plan->has_clusters) sync_cluster(b, ORDER_BOTH);
        begin_else(b);
        sync_block(b);
    }
}

/* Each block writes its totals into every block's inbox. Exchanges take the inbox's halves in turn, so a
 * barrier lies between the reading of one and its next writing. */
static void carry_through_cluster(Lowering *l, Dense *d, const RowStates *totals) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    Records inbox = {indexed_place(b, d->inbox, SELECT(d->is_odd, AS(U32, d->half_bytes), u32(0)), 1),
                     DIV(AND(ADD(count_inbox_records(b, plan), 3), -4), 2)};
    OwnRecord own = find_record(l, d, u32(0), plan->chunks);
    COUNT (rank, own.member, SELECT(own.is_seated, AS(U32, plan->chunks), u32(0)),
           AS(U32, plan->layout.width))
        leave_chunk(l, d, (Records){place_in_block(b, inbox.first, rank), inbox.count}, &own, d->rank,
                    totals);
    sync_cluster(b, ORDER_BOTH);
    RowStates carried = new_row_states(l, plan->rows, d->inner->carried);
    gather_chunks(l, d, inbox, &own, &carried);
    set_rows(l, totals, &carried);
    if (carries_in_lanes(plan)) reduce_for_lanes(l, plan, totals);
    SET(d->is_odd, NOT(d->is_odd));
}

/* ---- Any number of chunks ---- */

static Records reserve_records(Lowering *l, const Dense *d, Value each) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    Value count =
        SELECT(plan->is_split, MUL(MUL(plan->tiles, each), MUL(plan->layout.slots, plan->rows)), i64(0));
    count = AND(ADD(count, 1), -2);
    return (Records){workspace_place(l, reserve_workspace(l, MUL(count, packed_bytes(d->inner->monoids)))),
                     count};
}

/* A task ends here unless it is the last of its phase. That one carries all the chunks. */
static void carry_through_workspace(Lowering *l, Dense *d, Records partials, const RowStates *carried) {
    Builder *b = l->b;
    OwnRecord own = find_record(l, d, d->number, d->plan->chunks);
    build_break_if(b, NOT(end_turn(l, &d->task, AS(U32, d->number))), d->turn);
    for (uint32_t row = 0; row < d->plan->rows; row++) clear_states(l, carried->of[row]);
    if (d->inner->targets.count) gather_chunks(l, d, partials, &own, carried);
}

/* The first turns have one chunk more than the rest. */
static Value chunks_before(Builder *b, const DensePlan *plan, Value turn) {
    return ADD(MUL(turn, AS(U32, DIV(plan->chunks, plan->turns))),
               MIN(turn, AS(U32, REM(plan->chunks, plan->turns))));
}

static void fold_chunks(Lowering *l, Dense *d, const RowStates *totals) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    RowStates carried = new_row_states(l, plan->rows, d->inner->carried);
    Value chunks = AS(U32, plan->chunks), has_several = GT(plan->chunks, 1),
          carriers = count_carriers(b, plan);
    Value chunk = VARIABLE(may_split(d) ? chunks_before(b, plan, d->task.turn) : u32(0));
    Value end =
        may_split(d) ? SELECT(plan->is_split, chunks_before(b, plan, ADD(d->task.turn, 1)), chunks) : chunks;
    Records partials = may_split(d) ? reserve_records(l, d, plan->chunks) : (Records){0};
    LOOP (own_chunks) {
        RowStates sums = fold_chunk(l, d, chunk);
        if (!plan->is_third && may_fault_in(l->program, d->loop->body)) stop_block_if(l, has_faulted(l));
        reduce_for_teams(l, plan, &d->joins, &sums);
        set_rows(l, totals, &sums);
        build_break_if(b, NOT(has_several), own_chunks);
        WHEN (plan->is_split) {
            OwnRecord own = find_record(l, d, d->number, plan->chunks);
            if (may_split(d))
                WHEN (own.is_leader) leave_chunk(l, d, partials, &own, chunk, &sums);
            begin_else(b);
            WHEN (OR(EQ(carriers, 1), EQ(d->seat.member, REM(chunk, AS(U32, carriers)))))
                merge_row_states(l, &carried, &sums);
        }
        SET(chunk, ADD(chunk, 1));
        build_break_if(b, EQ(chunk, end), own_chunks);
    }
    if (may_split(d))
        WHEN (plan->is_split) carry_through_workspace(l, d, partials, &carried);
    WHEN (has_several) set_rows(l, totals, &carried);
    WHEN (GT(carriers, 1)) reduce_for_teams(l, plan, &d->joins, totals);
}

/* A task folds only the loop of its own phase, and reads the totals of those before it. */
static void fold_phase(Lowering *l, Dense *d, const RowStates *totals) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    uint32_t phase = (uint32_t)(d->inner - plan->loops.at);
    Records ended = reserve_records(l, d, i64(1));
    WHEN (OR(NOT(plan->is_split), EQ(d->task.phase, phase))) {
        fold_chunks(l, d, totals);
        WHEN (plan->is_split) {
            OwnRecord own = find_record(l, d, d->number, i64(1));
            WHEN (own.is_leader) store_rows(l, ended, own.index, AS(U32, plan->layout.slots), totals);
            end_phase(l, &d->task, AS(U32, d->number), phase);
            build_break(b, d->turn);
        }
        begin_else(b);
        OwnRecord own = find_record(l, d, d->number, i64(1));
        WHEN (own.is_seated) load_rows(l, ended, own.index, AS(U32, plan->layout.slots), totals);
    }
}

RowStates fold_inner_loop(Lowering *l, Dense *d) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    if (plan->length == LENGTH_ANY && !same_value(plan->chunks, i64(1))) {
        RowStates totals = new_row_states(l, plan->rows, d->inner->monoids);
        (may_split(d) ? fold_phase : fold_chunks)(l, d, &totals);
        return totals;
    }
    RowStates totals = fold_chunk(l, d, d->rank);
    reduce_for_teams(l, plan, &d->joins, &totals);
    if (plan->has_clusters && d->inner->targets.count)
        WHEN (GT(plan->chunks, 1)) carry_through_cluster(l, d, &totals);
    return totals;
}
