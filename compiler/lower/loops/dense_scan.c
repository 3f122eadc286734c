/* An inner loop of a dense nest that scans. Each warp of a team takes neighbouring items of a tile. A team
 * carries its totals from tile to tile, or else each tile is a chunk for any block, which looks back. */
#include "compiler/lower/accumulators.h"
#include "compiler/lower/faults.h"
#include "compiler/lower/grid/postbox.h"
#include "compiler/lower/loops/dense.h"
#include "compiler/lower/memory.h"
#include "compiler/lower/tiles/vectors.h"
#include "compiler/schedule/costs.h"

typedef struct Team {
    Dense *d;
    const ScanPlan *plan;
    Lanes lanes;
    Lanes joiners;       /* those of them that have the same states between the warps */
    Value group, groups; /* u32: the thread's warp among the team's, and their number */
    States *totals;      /* of each pass: all that the tiles so far have fed */
    bool looks_back;     /* for the tile that is being built */
} Team;

/* ---- Geometry ---- */

static uint32_t run_items(const Dense *d) {
    return d->plan->is_column ? 1 : d->plan->vector;
}

/* Planned: a member's loads in a tile, times the members. */
static Value tile_runs(Builder *b, const Dense *d) {
    return MUL(d->plan->layout.width, d->inner->items / run_items(d));
}

static Value lanes_of_team(Builder *b, const Layout *layout) {
    return MIN(layout->width, DIV(i64(WARP_SIZE), layout->columns));
}

/* The lanes of a column's team all have the totals of their rows. Beyond the warp each takes just one row. */
static bool deals_rows(const DensePlan *plan) {
    return plan->length == LENGTH_ANY && plan->rows > 1;
}

static uint32_t joined_rows(const DensePlan *plan) {
    return deals_rows(plan) ? 1 : plan->rows;
}

/* Planned: the neighbouring lanes that join different states; and the most that they can be. */
static Value joined_columns(Builder *b, const DensePlan *plan) {
    return MUL(plan->layout.columns, plan->rows / joined_rows(plan));
}

static uint32_t most_columns(const DensePlan *plan) {
    return plan->is_column ? SCANNED_COLUMNS / (deals_rows(plan) ? 1 : plan->vector) : 1;
}

static Value column_of(Builder *b, const DensePlan *plan) {
    return AND(thread_idx(b), AS(U32, SUB(joined_columns(b, plan), 1)));
}

/* Which of the tile's outer iterations the thread joins. */
static Value range_in_tile(Builder *b, const DensePlan *plan) {
    if (!plan->is_column) return i64(0);
    Value column = column_of(b, plan), columns = AS(U32, plan->layout.columns);
    return AS(I64, ADD(MUL(AND(column, SUB(columns, 1)), plan->rows),
                       SHR(column, AS(U32, build_ceil_log2(b, plan->layout.columns)))));
}

static States deal_rows(Lowering *l, const Team *team, States all) {
    Builder *b = l->b;
    uint32_t rows = team->d->plan->rows, count = all.count / rows;
    if (!deals_rows(team->d->plan)) return all;
    States own = new_states_like(l, (States){all.at, count, 0});
    for (uint32_t row = 0; row < rows; row++)
        WHEN (row ? EQ(AND(team->lanes.member, rows - 1), row) : boolean(true))
            copy_states(l, own, (States){all.at + (size_t)row * count, count, 0});
    return own;
}

static States collect_rows(Lowering *l, const Team *team, States own) {
    Builder *b = l->b;
    States all = {0};
    if (!deals_rows(team->d->plan)) return own;
    for (uint32_t row = 0; row < team->d->plan->rows; row++) {
        Value lane = ADD(AND(lane_idx(b), SUB(team->lanes.stride, 1)), MUL(team->lanes.stride, row));
        States fetched = shuffle_states(l, team->lanes.warp, "idx", own, lane);
        EACH (State, state, fetched) PUSH(l->unit, all, *state);
    }
    return all;
}

/* ---- Chunks by ticket ---- */

/* Planned: the bytes of the trees of the passes before this one. */
static Value tree_bytes_before(Lowering *l, const Dense *d, const ScanPass *end) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    uint32_t size = 0;
    for (const ScanPass *pass = plan->loops.at->scan->passes.at; pass < end; pass++)
        size += posted_size(models_of(l, pass->carried));
    Value records = MUL_SATURATED(count_tree_records(b, plan->chunks), plan->count);
    return SELECT(plan->is_split, MUL_SATURATED(records, size), i64(0));
}

static Value count_chunks(Lowering *l, const Dense *d) {
    Builder *b = l->b;
    if (has_planned_range(d->inner->loop)) return AS(U32, d->plan->chunks);
    Value size = tile_runs(b, d), runs = SHR(count_inner_items(l, d), floor_log2(run_items(d)));
    return AS(U32, MAX(build_quotient(b, ADD(runs, SUB(size, 1)), size), 1));
}

void begin_look_back(Lowering *l, Dense *d) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    const ScanPlan *scan = plan->loops.at->scan;
    Value bytes = tree_bytes_before(l, d, scan->passes.at + scan->passes.count);
    d->inner = plan->loops.at;
    d->trees = (Trees){reserve_workspace(l, bytes), bytes, CEIL_DIV(bytes, CLEARED_BYTES),
                       spare_counter(l, &d->task), VARIABLE(boolean(false))};
    d->slice = (ChunkRange){u32(0), count_chunks(l, d), AS(U32, d->trees.pieces)};
    Value is_small = AND(LE(ADD(MUL_SATURATED(plan->tiles, plan->chunks), d->trees.pieces), INT32_MAX / 2),
                         LE(SHR(SUB(plan->chunks, 1), MUL(plan->radix_log2, MAX_TREE_LEVELS)), 0));
    require(l, OR(OR(NOT(plan->is_split), EQ(plan->tiles, 0)), is_small),
            unit_format(l->unit, "the scan on line %u is too long: it has {0} ranges of {1} items",
                        unit_own_line(l->unit, d->inner->loop->span)),
            plan->count, d->inner->length);
    want_blocks(
        l, SELECT(plan->is_split, ADD(MUL_SATURATED(plan->tiles, plan->chunks), d->trees.pieces), i64(0)));
}

/* A slice has the chunks that end in it. */
void cut_by_chunks(Lowering *l, Sweep *sweep, Value from, Value to) {
    Builder *b = l->b;
    Dense *d = sweep->context;
    Value size = MUL(tile_runs(b, d), run_items(d)), chunks = d->slice.end;
    d->slice = (ChunkRange){
        MIN(AS(U32, DIV(from, size)), SUB(chunks, 1)),
        SELECT(EQ(to, sweep->limited_count), chunks, MIN(AS(U32, DIV(to, size)), SUB(chunks, 1))),
        SELECT(EQ(from, 0), d->slice.pieces, u32(0))};
    SET(d->trees.are_clear, NE(from, 0));
}

/* Tickets go through all ranges before the next chunk of any, so that few have to wait. */
Value take_chunk(Lowering *l, Dense *d) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    Value tiles = AS(U32, plan->tiles), ticket = VARIABLE(u32(0));
    Value count = ADD(d->slice.pieces, MUL(SUB(d->slice.end, d->slice.first), tiles));
    LOOP (pieces) {
        SET(ticket,
            draw_ticket(l, &d->task, count, l->settings->size_limit ? boolean(true) : GT(plan->chunks, 1)));
        build_break_if(b, GE(ticket, d->slice.pieces), pieces);
        clear_piece(l, &d->trees, ticket);
    }
    Value number = SUB(ticket, d->slice.pieces), chunk = DIV(number, MAX(tiles, 1));
    SET(d->task.turn, ADD(d->slice.first, chunk));
    SET(d->task.phase, AS(U32, EQ(ADD(d->task.turn, 1), count_chunks(l, d))));
    return SELECT(GE(ticket, count), tiles, SUB(number, MUL(chunk, tiles)));
}

static Value is_last_chunk(Builder *b, const Dense *d) {
    return EQ(d->task.phase, 1);
}

/* The last chunk stores what the others' plain statements may have loaded, so those loads must come first. */
static void fence_if_parts_meet(Lowering *l, const Dense *d) {
    if (d->plan->orders_parts) fence(l->b, "gpu");
}

static void look_back_for(Lowering *l, const Team *team, const ScanPass *pass, States total, States earlier) {
    Builder *b = l->b;
    const Dense *d = team->d;
    const DensePlan *plan = d->plan;
    States own = new_states_like(l, earlier);
    merge_states(l, own, total);
    uint32_t size = posted_size(own), pitch = most_columns(plan) * record_size(own);
    Place trees = workspace_place(l, ADD(d->trees.first, tree_bytes_before(l, d, pass)));
    /* The records of a tile's ranges lie side by side. The last tile may have fewer. */
    Value first = MUL(d->number, joined_columns(b, plan)), range = range_in_tile(b, plan),
          ranges = plan->is_column ? MIN(SUB(plan->count, first), joined_columns(b, plan)) : i64(1);
    Branch branch = {
        .records = indexed_place(b, trees, ADD(MUL(first, count_tree_records(b, plan->chunks)), range), size),
        .pitch = MUL(ranges, size),
        .has_range = LT(range, ranges),
        .chunk = d->task.turn,
        .chunks = plan->chunks,
        .wants_result = pass->slice ? boolean(true) : is_last_chunk(b, d),
        .lanes = team->joiners,
        .group = common_warp_idx(b, team->lanes.warp),
        .groups = team->groups,
        .lane_loads = plan->lane_loads,
        .radix_log2 = plan->radix_log2,
        .sums = indexed_place(b, loop_room_place(l, reserve_loop_room(l, MAX_TREE_LEVELS * pitch)),
                              column_of(b, plan), record_size(own)),
        .sums_pitch = pitch};
    await_trees(l, &d->trees);
    fence_if_parts_meet(l, d);
    copy_states(l, earlier, look_back(l, &branch, own));
    fence_if_parts_meet(l, d);
}

/* ---- A tile ---- */

/* Gives the states before the thread's warp, and makes `total` that of the team. */
static States join_warps(Lowering *l, const Team *team, States total) {
    Builder *b = l->b;
    const DensePlan *plan = team->d->plan;
    States before = new_states_like(l, total);
    if (plan->layout.fits_warp) return before;
    uint32_t size = record_size(total), pitch = most_columns(plan) * size;
    Place records =
        indexed_place(b, scratch_place(l, team_warps(l->block_size) * pitch), column_of(b, plan), size);
    WHEN (GT(team->groups, 1)) {
        WHEN (EQ(team->joiners.member, 0))
            store_states(l, indexed_place(b, records, warp_idx(b), pitch), total);
        sync_block(b);
        States next = new_states_like(l, total);
        Value first = SUB(warp_idx(b), team->group);
        clear_states(l, total);
        COUNT (warp, first, MIN(ADD(first, team->groups), team_warps(l->block_size)), 1) {
            WHEN (EQ(warp, warp_idx(b))) copy_states(l, before, total);
            load_states(l, indexed_place(b, records, warp, pitch), next);
            merge_states(l, total, next);
        }
        sync_block(b);
    }
    return before;
}

static States start_of_rows(Lowering *l, const Team *team, const ScanPass *pass) {
    States start =
        new_pass_states(l, team->d->plan->has_one_tile ? pass->running : pass->carried, team->d->plan->rows);
    for (uint32_t i = 0; i < start.count; i++) {
        enter_row(l, team->d, i / pass->count);
        merge_state(l, start.at[i],
                    lowered_accumulator(l, team->plan->targets.at[pass->first + i % pass->count])->value);
    }
    return deal_rows(l, team, start);
}

static States join_tile(Lowering *l, void *context, const ScanPass *pass, States total) {
    Builder *b = l->b;
    const Team *team = context;
    total = deal_rows(l, team, total);
    States within = join_warps(l, team, total), earlier = team->totals[pass - team->plan->passes.at],
           before = {0};
    if (team->looks_back)
        WHEN (GT(team->d->plan->chunks, 1)) look_back_for(l, team, pass, total, earlier);
    if (pass->slice) {
        States start = start_of_rows(l, team, pass);
        before = new_pass_states(l, pass->running, joined_rows(team->d->plan));
        merge_states(l, start, earlier);
        merge_states(l, before, start);
        merge_states(l, before, within);
    }
    merge_states(l, earlier, total);
    return collect_rows(l, team, before);
}

/* A tile of `runs` loads for each member, from the index `first` on, where `left` loads remain; an i32. */
static void scan_runs(Lowering *l, Team *team, Streams *streams, Value first, Value left, uint32_t runs,
                      uint32_t vector) {
    Builder *b = l->b;
    Dense *d = team->d;
    const DensePlan *plan = d->plan;
    uint32_t along = plan->is_column ? 1 : vector;
    bool has_one_round = plan->is_column || same_value(team->lanes.most, u32(1));
    Value step = has_one_round ? u32(1) : team->lanes.count,
          in_round = has_one_round ? u32(0) : team->lanes.member;
    Value offset = AS(I32, ADD(MUL(SUB(d->seat.member, in_round), runs), in_round));
    Value own = SHR(MAX(ADD(SUB(left, offset), AS(I32, SUB(step, 1))), 0), count_ones(b, SUB(step, 1)));
    TileRows rows = {
        .count = plan->rows, .are_adjacent = plan->is_column && vector > 1, .enter = enter_row, .context = d};
    for (uint32_t row = 0; row < rows.count; row++)
        rows.runs[row] = row && rows.are_adjacent ? rows.runs[0] : SELECT(d->is_active[row], own, i32(0));
    Tile tile = {.first = ADD(first, AS(I64, MUL(offset, along))),
                 .pitch = AS(I32, MUL(step, along)),
                 .items = runs * along * plan->rows,
                 .run = vector,
                 .vector = vector,
                 .has_whole_vectors = true,
                 .shifts_stores = plan->shifts_stores,
                 .rows = &rows};
    divide_tile(l, streams, &tile);
    load_vectors(l, streams, &tile);
    prefetch_vectors(l, streams, &tile, in_round);
    Scanner scanner = {.plan = team->plan,
                       .lanes = team->lanes,
                       .has_one_round = has_one_round,
                       .join = join_tile,
                       .context = team};
    scan_tile(l, scanner, d->inner->loop, streams, tile);
}

/* ---- A range ---- */

static void scan_whole_runs(Lowering *l, Team *team, Value begin, Value all, Value done) {
    Builder *b = l->b;
    const Dense *d = team->d;
    scan_runs(l, team, d->inner->streams, ADD(begin, MUL(done, run_items(d))),
              AS(I32, MIN(SUB(all, done), tile_runs(b, d))), d->inner->items / run_items(d), d->plan->vector);
}

static void scan_remainder(Lowering *l, Team *team, Value begin, Value length) {
    Builder *b = l->b;
    const DensePlan *plan = team->d->plan;
    Value count = AND(length, plan->vector - 1);
    if (!plan->has_remainder || is_zero(count)) return;
    team->looks_back = false;
    COUNT (done, i32(0), AS(I32, count), AS(I32, plan->layout.width))
        scan_runs(l, team, &(Streams){0}, ADD(ADD(begin, SUB(length, count)), AS(I64, done)),
                  SUB(AS(I32, count), done), 1, 1);
}

static void scan_range(Lowering *l, Team *team) {
    Builder *b = l->b;
    const Dense *d = team->d;
    const Stmt *loop = d->inner->loop;
    Value begin = lowered(l, loop->operands.at[0]), length = count_inner_items(l, d),
          all = SHR(length, floor_log2(run_items(d)));
    if (d->plan->looks_back) {
        scan_whole_runs(l, team, begin, all, MUL(AS(I64, d->task.turn), tile_runs(b, d)));
        build_break_if(b, NOT(is_last_chunk(b, d)), d->turn);
    } else if (d->plan->has_one_tile) {
        scan_whole_runs(l, team, begin, all, i64(0));
    } else {
        Value done = VARIABLE(i64(0));
        LOOP (tiles) {
            scan_whole_runs(l, team, begin, all, build_snapshot(b, done));
            SET(done, ADD(done, tile_runs(b, d)));
            build_break_if(b, GE(done, all), tiles);
            if (may_fault_in(l->program, d->loop->body)) stop_block_if(l, has_faulted(l));
        }
    }
    scan_remainder(l, team, begin, length);
}

RowStates scan_inner_loop(Lowering *l, Dense *d) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    const ScanPlan *scan = d->inner->scan;
    Value lanes = lanes_of_team(b, &plan->layout), count = AS(U32, lanes);
    Team team = {.d = d,
                 .plan = scan,
                 .lanes = {warp_of_lanes(WARP_SIZE), AS(U32, plan->layout.columns),
                           AND(d->seat.member, SUB(count, 1)), count, count},
                 .group = build_small_quotient(b, d->seat.member, lanes),
                 .groups = AS(U32, DIV(plan->layout.width, lanes)),
                 .totals = NEW_ARRAY(l->unit, States, scan->passes.count),
                 .looks_back = plan->looks_back};
    uint32_t dealt = plan->rows / joined_rows(plan);
    team.joiners =
        (Lanes){team.lanes.warp, AS(U32, joined_columns(b, plan)), SHR(team.lanes.member, floor_log2(dealt)),
                AS(U32, DIV(lanes, dealt)), AS(U32, DIV(lanes, dealt))};
    for (uint32_t p = 0; p < scan->passes.count; p++) {
        const ScanPass *pass = &scan->passes.at[p];
        team.totals[p] =
            new_pass_states(l, plan->has_one_tile ? pass->running : pass->carried, joined_rows(plan));
    }
    scan_range(l, &team);
    RowStates totals = {.count = plan->rows};
    for (uint32_t p = 0; p < scan->passes.count; p++) {
        States own = collect_rows(l, &team, team.totals[p]);
        for (uint32_t i = 0; i < own.count; i++)
            PUSH(l->unit, totals.of[i / scan->passes.at[p].count], own.at[i]);
    }
    return totals;
}
