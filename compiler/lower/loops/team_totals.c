/* Joins the states of a team whose members may lie anywhere in their block. */
#include "compiler/lower/loops/dense.h"
#include "compiler/lower/memory.h"
#include "compiler/lower/reducers/teams.h"

/* Takes the lowest digit off a number that is below a block's size. */
static Value take_digit(Builder *b, Value *number, Value base) {
    if (same_value(base, i64(1))) return u32(0);
    Value rest = build_small_quotient(b, *number, base), digit = SUB(*number, MUL(rest, AS(U32, base)));
    *number = rest;
    return digit;
}

static Value add_digit(Builder *b, Value number, Value base, Value digit) {
    return ADD(MUL(number, AS(U32, base)), digit);
}

Seat find_seat(Lowering *l, const Layout *layout) {
    Builder *b = l->b;
    Value number = hidden_from_assembler(b, l->block_size, thread_idx(b)),
          column = take_digit(b, &number, layout->columns), in_run = take_digit(b, &number, layout->run);
    Value neighbour = take_digit(b, &number, layout->neighbours), run = take_digit(b, &number, layout->runs);
    return (Seat){add_digit(b, add_digit(b, number, layout->neighbours, neighbour), layout->columns, column),
                  add_digit(b, run, layout->run, in_run)};
}

/* ---- States of several rows ---- */

RowStates new_row_states(Lowering *l, uint32_t rows, Monoids monoids) {
    RowStates states = {.count = rows};
    for (uint32_t row = 0; row < rows; row++) states.of[row] = new_states_like(l, models_of(l, monoids));
    return states;
}

void merge_row_states(Lowering *l, const RowStates *into, const RowStates *later) {
    for (uint32_t row = 0; row < into->count; row++) merge_states(l, into->of[row], later->of[row]);
}

static void move_rows(Lowering *l, Records records, Value index, Value row_pitch, const RowStates *states,
                      void (*move)(Lowering *l, Place record, States states)) {
    Builder *b = l->b;
    for (uint32_t i = 0; i < states->of[0].count; i++) {
        uint32_t size = packed_size(states->of[0].at[i].monoid);
        Place place = indexed_place(b, records.first, index, size);
        for (uint32_t row = 0; row < states->count; row++) {
            if (row) place = indexed_place(b, place, row_pitch, size);
            move(l, place, one_state(l, states->of[row].at[i]));
        }
        records.first = indexed_place(b, records.first, MUL(records.count, size), 1);
    }
}

void store_rows(Lowering *l, Records records, Value index, Value row_pitch, const RowStates *states) {
    move_rows(l, records, index, row_pitch, states, store_states);
}

void load_rows(Lowering *l, Records records, Value index, Value row_pitch, const RowStates *into) {
    move_rows(l, records, index, row_pitch, into, load_states);
}

void gather_rows(Lowering *l, const RowStates *into, Monoids monoids, const Gathering *g) {
    Builder *b = l->b;
    uint32_t most = g->is_short                              ? 1
                    : g->records.first.space == SPACE_SHARED ? GATHERED_RECORDS / 2
                                                             : GATHERED_RECORDS;
    uint32_t batch =
        floor_power_of_two(smaller(2 * GATHERED_RECORDS / (into->count * merge_cost(into->of[0])), most));
    COUNT (first, g->begin, g->end, MUL(g->step, batch)) {
        RowStates loaded[GATHERED_RECORDS];
        for (uint32_t k = 0; k < batch; k++) {
            Value at = k ? ADD(first, MUL(g->step, k)) : first;
            loaded[k] = new_row_states(l, into->count, monoids);
            WHEN (k ? LT(at, g->end) : boolean(true))
                load_rows(l, g->records, ADD(g->index, MUL(AS(g->index.type, at), g->pitch)), g->row_pitch,
                          &loaded[k]);
        }
        for (uint32_t k = 0; k < batch; k++) merge_row_states(l, into, &loaded[k]);
    }
}

/* ---- Totals ---- */

Value lane_in_team(Builder *b, const DensePlan *plan) {
    return AND(lane_idx(b), AS(U32, SUB(plan->layout.width, 1)));
}

Warp own_lanes(Builder *b, const DensePlan *plan) {
    Warp warp = warp_of_lanes(WARP_SIZE);
    if (plan->is_third)
        warp.mask =
            SHL(AS(U32, SUB(SHL(i64(1), plan->layout.width), 1)), SUB(lane_idx(b), lane_in_team(b, plan)));
    return warp;
}

static States all_states(Lowering *l, const RowStates *states) {
    States all = {0};
    for (uint32_t row = 0; row < states->count; row++)
        EACH (State, state, states->of[row]) PUSH(l->unit, all, *state);
    return all;
}

static void reduce_in_lanes(Lowering *l, const DensePlan *plan, States all) {
    Builder *b = l->b;
    Value width = plan->layout.width;
    bool unrolls = !plan->layout.fits_warp && merge_cost(all) <= UNROLLED_MERGE_COST;
    WHEN (unrolls ? GE(width, WARP_SIZE) : boolean(false)) {
        if (unrolls) reduce_in_teams(l, own_lanes(b, plan), u32(WARP_SIZE), FARTHEST_FIRST, all);
        begin_else(b);
        reduce_in_teams(l, own_lanes(b, plan), AS(U32, MIN(width, WARP_SIZE)), FARTHEST_FIRST, all);
    }
}

static void copy_first_lane(Lowering *l, const DensePlan *plan, States all) {
    Builder *b = l->b;
    Value first = AND(lane_idx(b), NOT(AS(U32, SUB(plan->layout.width, 1))));
    copy_states(l, all, shuffle_states(l, own_lanes(b, plan), "idx", all, first));
}

void reduce_for_lanes(Lowering *l, const DensePlan *plan, const RowStates *states) {
    reduce_in_lanes(l, plan, all_states(l, states));
    copy_first_lane(l, plan, all_states(l, states));
}

static uint32_t warp_totals(const Lowering *l, const DensePlan *plan) {
    return align_up(plan->rows * team_warps(l->block_size), 2);
}

/* A team of one is never reduced, so a block has at most half as many teams as threads. */
static uint32_t most_totals(const Lowering *l, const DensePlan *plan) {
    return plan->rows * l->block_size / 2;
}

Joins begin_joins(Lowering *l, const DensePlan *plan) {
    Builder *b = l->b;
    uint32_t bytes = 0;
    EACH (DenseLoop, loop, plan->loops) bytes = larger(bytes, packed_bytes(loop->monoids));
    if (plan->layout.fits_warp) return (Joins){0};
    uint32_t half_bytes = align_up(warp_totals(l, plan) * bytes, 8),
             room = is_true(plan->layout.is_contiguous) ? 2 * half_bytes : most_totals(l, plan) * bytes;
    return (Joins){reserve_loop_room(l, room), half_bytes, VARIABLE(u32(0))};
}

/* Each warp leaves its total, and joins those of its team's warps for itself. Joins take the room's halves in
 * turn, so that one barrier is enough. */
static void reduce_across_warps(Lowering *l, const DensePlan *plan, const Joins *joins,
                                const RowStates *states) {
    Builder *b = l->b;
    uint32_t warps = team_warps(l->block_size);
    Records records = {indexed_place(b, loop_room_place(l, joins->room), joins->half, 1),
                       i64(warp_totals(l, plan))};
    Value warp = warp_idx(b), count = AS(U32, DIV(plan->layout.width, WARP_SIZE));
    Value other = XOR(warp, AND(XOR(warp, lane_idx(b)), SUB(count, 1)));
    WHEN (EQ(lane_idx(b), 0)) store_rows(l, records, warp, u32(warps), states);
    sync_block(b);
    WHEN (warps == floor_power_of_two(warps) ? boolean(true) : LT(other, warps))
        load_rows(l, records, other, u32(warps), states);
    reduce_in_teams(l, warp_of_lanes(WARP_SIZE), count, FARTHEST_FIRST, all_states(l, states));
    SET(joins->half, XOR(joins->half, joins->half_bytes));
}

static void reduce_contiguous(Lowering *l, const DensePlan *plan, const Joins *joins,
                              const RowStates *states) {
    Builder *b = l->b;
    reduce_in_lanes(l, plan, all_states(l, states));
    if (!plan->layout.fits_warp)
        WHEN (GT(plan->layout.width, WARP_SIZE)) reduce_across_warps(l, plan, joins, states);
    copy_first_lane(l, plan, all_states(l, states));
}

/* Every member leaves its states in shared memory. The block's threads are then dealt anew, a few
 * neighbouring lanes to each total, so the work is that of the states and not of the layout. An odd pitch
 * spreads them over the banks. */
static void reduce_scattered(Lowering *l, const DensePlan *plan, const Joins *joins,
                             const RowStates *states) {
    Builder *b = l->b;
    const Layout *layout = &plan->layout;
    Seat seat = find_seat(l, layout);
    Monoids monoids = {0};
    EACH (State, state, states->of[0]) PUSH(l->unit, monoids, state->monoid);
    uint32_t count = 3 * most_totals(l, plan);
    Records members = {scratch_place(l, count * packed_bytes(monoids)), i64(count)},
            totals = {loop_room_place(l, joins->room), i64(most_totals(l, plan))};
    Value slots = AS(U32, layout->slots), width = AS(U32, layout->width), pitch = OR(width, 1),
          is_seated = LT(seat.slot, slots);
    Value results = MUL(slots, plan->rows), shift = AS(U32, layout->folders_log2),
          folders = SHL(u32(1), shift);
    WHEN (is_seated)
        store_rows(l, members, ADD(MUL(seat.slot, pitch), seat.member), MUL(slots, pitch), states);
    sync_block(b);
    COUNT (first, SHR(SHL(common_warp_idx(b, warp_of_lanes(WARP_SIZE)), floor_log2(WARP_SIZE)), shift),
           results, SHR(u32(l->block_size), shift)) {
        Value result = ADD(first, SHR(lane_idx(b), shift)), part = AND(lane_idx(b), SUB(folders, 1)),
              exists = LT(result, results);
        RowStates total = new_row_states(l, 1, monoids);
        gather_rows(l, &total, monoids,
                    &(Gathering){members, MUL(result, pitch), u32(1), u32(0), part,
                                 SELECT(exists, width, u32(0)), folders, false});
        reduce_in_teams(l, warp_of_lanes(WARP_SIZE), folders, FARTHEST_FIRST, total.of[0]);
        WHEN (AND(exists, EQ(part, 0))) store_rows(l, totals, result, u32(0), &total);
    }
    sync_block(b);
    WHEN (is_seated) load_rows(l, totals, seat.slot, slots, states);
}

void reduce_for_teams(Lowering *l, const DensePlan *plan, const Joins *joins, const RowStates *states) {
    Builder *b = l->b;
    const Layout *layout = &plan->layout;
    if (!states->of[0].count || same_value(layout->width, i64(1))) return;
    WHEN (layout->is_contiguous) {
        if (!is_false(layout->is_contiguous)) reduce_contiguous(l, plan, joins, states);
        begin_else(b);
        if (!is_true(layout->is_contiguous))
            WHEN (GT(layout->width, 1)) reduce_scattered(l, plan, joins, states);
    }
}
