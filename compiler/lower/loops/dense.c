#include "compiler/lower/loops/dense.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/atomics/bins.h"
#include "compiler/lower/faults.h"
#include "compiler/lower/loops/loops.h"
#include "compiler/lower/loops/masks.h"

/* ---- Several outer iterations in one thread ---- */

static void list_plain(Lowering *l, Dense *d, Block block) {
    EACH_STMT (stmt, block) {
        if (stmt->op == OP_FORALL) continue;
        EACH (Value, result, stmt->results) PUSH(l->unit, d->registers, *result);
        if (stmt->op == OP_DECLARE && stmt->storage->reducer) PUSH(l->unit, d->accumulators, stmt->storage);
        list_plain(l, d, stmt->body);
        list_plain(l, d, stmt->otherwise);
    }
}

static void restore_row(Lowering *l, Dense *d, uint32_t row) {
    bind_values(&l->copier, d->registers, d->rows[row].values);
    for (uint32_t i = 0; i < d->accumulators.count; i++) {
        Accumulator *accumulator = accumulator_of(l->unit, d->accumulators.at[i]);
        accumulator->value = accumulator->target = d->rows[row].accumulators.at[i];
    }
    d->item.number = row;
}

void enter_row(Lowering *l, void *context, uint32_t row) {
    Dense *d = context;
    Row *left = &d->rows[d->item.number];
    if (row != d->item.number) {
        spend(l->program, d->registers.count, l->b->span);
        for (uint32_t i = 0; i < d->registers.count; i++) left->values.at[i] = lowered(l, d->registers.at[i]);
        for (uint32_t i = 0; i < d->accumulators.count; i++)
            left->accumulators.at[i] = d->accumulators.at[i]->accumulator->value;
        restore_row(l, d, row);
    }

    for (uint32_t i = 0; d->partials && i < d->inner->targets.count; i++)
        lowered_accumulator(l, d->inner->targets.at[i])->target = d->partials->of[row].at[i];
}

/* Each row gets variables of its own. */
static void begin_rows(Lowering *l, Dense *d) {
    for (uint32_t row = 0; row < d->plan->rows; row++) {
        Row *own = &d->rows[row];
        *own = (Row){.accumulators = {NEW_ARRAY(l->unit, State, d->accumulators.count), 0, 0}};
        EACH (Value, reg, d->registers)
            PUSH(l->unit, own->values,
                 reg == d->registers.at ? item_index(l->b, &d->outer, row)
                 : is_variable(*reg) ? new_register(l->program, reg->type, REGISTER_VARIABLE, reg->reg->name)
                                     : *reg);
    }
    restore_row(l, d, 0);
}

/* ---- An inner loop ---- */

static void lower_inner(Lowering *l, Dense *d, const Stmt *loop) {
    Builder *b = l->b;
    Value may_store = l->may_store;
    States outer_targets = {0};
    for (d->inner = d->plan->loops.at; d->inner->loop != loop;) d->inner++;
    EACH (Storage *, target, d->inner->targets)
        PUSH(l->unit, outer_targets, lowered_accumulator(l, *target)->target);
    l->may_store = d->inner->third ? EQ(lane_in_team(b, d->inner->third), 0) : boolean(true);
    if (d->plan->orders_parts) sync_teams(l, d);
    RowStates totals = (d->inner->scan ? scan_inner_loop : fold_inner_loop)(l, d);
    if (d->plan->orders_parts) sync_teams(l, d);
    l->may_store = may_store;
    for (uint32_t row = 0; row < d->plan->rows; row++) {
        enter_row(l, d, row);
        for (uint32_t i = 0; i < outer_targets.count; i++) {
            Accumulator *accumulator = d->inner->targets.at[i]->accumulator;
            bool is_own = d->inner->targets.at[i]->is_thread_own;
            accumulator->target = is_own && !d->plan->is_third ? accumulator->value : outer_targets.at[i];
            WHEN (is_own ? boolean(true) : AND(may_store, item_exists(b, &d->outer, row)))
                merge_state(l, accumulator->target, totals.of[row].at[i]);
        }
    }
}

void lower_third_loop(Lowering *l, const Stmt *loop) {
    Builder *b = l->b;
    const Dense *outer = l->item->tile->rows->context;
    Dense *d =
        &(Dense){.plan = outer->inner->third, .loop = outer->inner->loop, .is_active = {boolean(true)}};
    d->seat.member = lane_in_team(b, d->plan);
    begin_chunks(l, d);
    lower_inner(l, d, loop);
}

/* ---- An outer iteration ---- */

/* What follows the last inner loop is for one member alone. */
static void lower_masked_inner(Lowering *l, const Stmt *loop, Value is_active, const Masks *masks) {
    Builder *b = l->b;
    Dense *d = masks->context;
    d->is_active[0] = is_active;
    lower_inner(l, d, loop);
    if (loop == d->plan->last_loop) retire_if(b, masks, NE(d->seat.member, 0));
}

/* Whether a row that does not exist may run it, although its accumulators stay empty. */
static bool is_harmless(const Dense *d, const Stmt *stmt) {
    const Stream *stream = stream_of(d->plan->streams, stmt, NULL);
    if (stmt->op == OP_LOAD)
        return stmt->storage->kind == STORAGE_LOCAL ? !stmt->storage->rank : stream && stream->items;
    return op_info[stmt->op].class == CLASS_PURE || stmt->op == OP_DECLARE;
}

static void lower_tail(Lowering *l, Dense *d, const Stmt *first) {
    Builder *b = l->b;
    const Tile *tile = &d->outer;
    Value may_store = l->may_store;
    l->may_store = boolean(true);
    for (uint32_t vector = 0; vector < tile->items; vector += tile->vector) {
        WHEN (AND(may_store, item_exists(b, tile, vector))) {
            for (uint32_t row = vector; row < vector + tile->vector; row++) {
                enter_row(l, d, row);
                lower_block(l, (Block){(Stmt *)first, NULL});
            }
            store_vector(l, d->plan->streams, tile, vector);
        }
    }
    l->may_store = may_store;
}

static void lower_straight_body(Lowering *l, Dense *d) {
    Builder *b = l->b;
    const Tile *tile = &d->outer;
    load_vectors(l, d->plan->streams, tile);
    collect_stores(l, d->plan->streams, tile);
    for (uint32_t row = 0; row < tile->items; row += tile->vector)
        approach_vector(l, d->plan->streams, tile, row);
    for (const Stmt *stmt = d->loop->body.first, *loop; stmt != d->plan->last_loop->next; stmt = loop->next) {
        for (loop = stmt; loop->op != OP_FORALL;) loop = loop->next;
        for (uint32_t row = 0; row < d->plan->rows; row++) {
            enter_row(l, d, row);
            d->is_active[row] = item_exists(b, tile, row);
            for (const Stmt *plain = stmt; plain != loop; plain = plain->next) {
                if (is_harmless(d, plain))
                    copy_stmt(&l->copier, plain);
                else
                    WHEN (d->is_active[row]) copy_stmt(&l->copier, plain);
            }
        }
        for (uint32_t row = 0; row < d->plan->rows; row++)
            d->is_active[row] = AND(d->is_active[row], NOT(has_faulted(l)));
        lower_inner(l, d, loop);
    }
    lower_tail(l, d, d->plan->last_loop->next);
}

static Tile outer_tile(Lowering *l, const Dense *d) {
    Builder *b = l->b;
    const DensePlan *plan = d->plan;
    uint32_t run = plan->is_column ? plan->vector : 1;
    Value size = MUL(plan->layout.slots, plan->rows), skipped = MUL(d->number, size),
          offset = AS(I32, MUL(d->seat.slot, run));
    Value left = SELECT(LT(d->seat.slot, AS(U32, plan->layout.slots)),
                        SUB(AS(I32, MIN(SUB(d->count, skipped), size)), offset), i32(0));
    Tile tile = {.first = ADD(ADD(d->begin, skipped), AS(I64, offset)),
                 .pitch = AS(I32, plan->layout.slots),
                 .high = left,
                 .items = plan->rows,
                 .run = run,
                 .vector = run,
                 .has_whole_vectors = true};
    divide_tile(l, plan->streams, &tile);
    return tile;
}

/* The sweep's items are threads, so each of its tiles is one of ours. */
static void visit_tile(Lowering *l, const Sweep *sweep, Value start) {
    Builder *b = l->b;
    Dense *d = sweep->context;
    const DensePlan *plan = d->plan;
    d->number = build_quotient(b, start, i64(l->block_size));
    slide_bins(l, d->loop, ADD(d->begin, MUL(d->number, plan->sliding.rows)));
    d->seat = find_seat(l, &plan->layout);
    d->outer = outer_tile(l, d);
    d->item = (Item){d->loop, plan->streams, &d->outer, 0, {0}};
    begin_rows(l, d);
    l->item = &d->item;
    l->may_store = AND(EQ(OR(d->seat.member, d->rank), 0), item_exists(b, &d->outer, 0));
    if (may_split(d)) {
        SET(sweep->ends_share, OR(NOT(plan->is_split), EQ(d->task.phase, plan->loops.count)));
        l->may_store = AND(l->may_store, sweep->ends_share);
    }
    SCOPE (turn) {
        d->turn = turn;
        if (plan->is_straight)
            lower_straight_body(l, d);
        else
            lower_masked_body(l,
                              (Masks){.lower_inner = lower_masked_inner,
                                      .context = d,
                                      .is_for_block = true,
                                      .are_warps_apart = plan->are_warps_apart},
                              d->loop->body, item_exists(b, &d->outer, 0));
    }
    if (plan->shifts_stores) rejoin_lanes(b);
    l->may_store = boolean(true);

    l->item = NULL;
}

static Value next_tile(Lowering *l, const Sweep *sweep, Value previous) {
    Builder *b = l->b;
    Dense *d = sweep->context;
    if (d->plan->looks_back) return take_chunk(l, d);
    Value tile = VARIABLE(ADD(previous, AS(U32, grid_size(l))));
    WHEN (d->plan->is_split) SET(tile, take_task(l, &d->task, previous));
    return tile;
}

/* A slice has the tiles that begin in it. */
static void cut_by_tiles(Lowering *l, Sweep *sweep, Value from, Value to) {
    Builder *b = l->b;
    const DensePlan *plan = ((const Dense *)sweep->context)->plan;
    Value size = MUL(plan->layout.slots, plan->rows);
    sweep->from = MUL(CEIL_DIV(from, size), l->block_size);
    sweep->to = MUL(CEIL_DIV(to, size), l->block_size);
}

void lower_dense_nest(Lowering *l, const LoopPlan *loop_plan) {
    Builder *b = l->b;
    const DensePlan *plan = &loop_plan->dense;
    const Stmt *loop = loop_plan->loop;
    Dense *d = &(Dense){
        .plan = plan, .loop = loop, .begin = lowered(l, loop->operands.at[0]), .joins = begin_joins(l, plan)};
    d->count = has_planned_range(loop)
                   ? plan->count
                   : MIN(range_length(b, d->begin, lowered(l, loop->operands.at[1])), MOST_DENSE_ROWS);
    d->count = SELECT(loop_plan->guard, d->count, i64(0));
    begin_chunks(l, d);
    PUSH(l->unit, d->registers, loop->results.at[0]);
    list_plain(l, d, loop->body);
    Sweep sweep = {.loop = loop,
                   .count = MUL(CEIL_DIV(d->count, MUL(plan->layout.slots, plan->rows)), l->block_size),
                   .thread_items = 1,
                   .rows = plan->rows,
                   .sliding = plan->sliding,
                   .is_lockstep = true,
                   .visit = visit_tile,
                   .limited_count = d->count,
                   .cut = cut_by_tiles,
                   .context = d};
    if (plan->has_clusters) sweep.ends_share = EQ(d->rank, 0);
    if (may_split(d)) {
        d->task = begin_tasks(l, plan);
        sweep.is_split = plan->is_split;
        sweep.ends_share = VARIABLE(boolean(true));
        sweep.next_share = next_tile;
        want_blocks(l, SELECT(plan->is_split, MUL(plan->tiles, plan->turns), i64(0)));
    }
    if (plan->looks_back) begin_look_back(l, d);
    if (plan->looks_back && loop->is_one_row) {
        sweep.limited_count = count_inner_items(l, d);
        sweep.cut = cut_by_chunks;
    }
    run_sweep(l, &sweep);
}
