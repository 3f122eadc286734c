#include "compiler/lower/loops/sweep.h"

#include "compiler/lower/atomics/bins.h"
#include "compiler/lower/atomics/exact_front.h"
#include "compiler/lower/atomics/keys.h"
#include "compiler/lower/faults.h"
#include "compiler/lower/grid/barriers.h"
#include "compiler/lower/grid/partials.h"
#include "compiler/lower/loops/work_sharing.h"
#include "compiler/lower/memory.h"

typedef struct Dealing {
    Sweep *sweep;
    Site *site;
    Storages exact_sums;
    uint32_t deal;    /* tiles that a share takes at a time */
    Value warp_items; /* of a whole warp, in one tile */
    Value tile_items;
    Value deal_items; /* neighbours that go to one share */
    Value trips;      /* tiles of a contiguous share */
    Value is_first_slice, is_last_slice;
    Value is_sliced; /* planned */
    bool is_pooled;
    uint32_t pool; /* in the loop's room: the next part of the share that no warp has taken */
} Dealing;

typedef struct DueShares {
    Value first, count;
} DueShares;

Warp team_warp(const Lowering *l) {
    return warp_of_lanes(team_lanes(l->block_size));
}
uint32_t team_warp_count(const Lowering *l) {
    return team_warps(l->block_size);
}

Value is_team_thread(Lowering *l) {
    Builder *b = l->b;
    uint32_t threads = team_warp(l).most * team_warp_count(l);
    return threads == l->block_size ? boolean(true) : LT(thread_idx(b), threads);
}

void want_blocks(Lowering *l, Value blocks) {
    Builder *b = l->b;
    l->wanted_blocks = l->wanted_blocks.type == VOID ? blocks : MAX(l->wanted_blocks, blocks);
}

static Value count_shares(Builder *b, const Dealing *s, Value count, Value tile_items, Value most) {
    return MIN(CEIL_DIV(CEIL_DIV(count, tile_items), s->deal), most);
}

static Value whole_tile_items(const Lowering *l, const Sweep *sweep) {
    return i64((int64_t)l->block_size * sweep->thread_items);
}

/* A range of a few tiles is done sooner by a few warps on each of many multiprocessors. One tile is best left
 * to one block, which has no one to wait for. */
static Value flat_tile_items(Lowering *l, const Dealing *s) {
    Builder *b = l->b;
    const Sweep *sweep = s->sweep;
    Value whole = whole_tile_items(l, sweep);
    if (sweep->is_contiguous || sweep->is_lockstep || l->block_size % WARP_SIZE || !is_planned(sweep->count))
        return whole;
    Value warps = MAX(CEIL_DIV(sweep->count, MUL(s->warp_items, SHARE_UNIT)), MIN_ACTIVE_WARPS);
    return SELECT(LE(sweep->count, whole), whole, MIN(MUL(warps, s->warp_items), whole));
}

static void plan_shares(Lowering *l, Dealing *s) {
    Builder *b = l->b;
    Sweep *sweep = s->sweep;
    Value most = s->site->capacity;
    s->deal = sweep->next_share ? 1 : larger(l->settings->tiles_per_block, 1);
    s->warp_items = sweep->thread_items ? i64((int64_t)WARP_SIZE * sweep->thread_items) : sweep->owners;
    s->tile_items = sweep->thread_items ? flat_tile_items(l, s) : MUL(sweep->owners, team_warp_count(l));

    /* Where shares are free there is one for each block. A length that is data is most likely that of an
     * array. */
    bool is_free = is_grouping_free(s->site->accumulators);
    Value room = MUL(plan_input(l->program, "@capacity", I64), l->variant->rounds),
          grid = DIV(grid_size(l), cluster_size(l));
    Value worthwhile = !is_free ? most : s->site->accumulators.count || !sweep->rows ? MIN(most, room) : room;
    if (is_planned(sweep->count))
        want_blocks(l, count_shares(b, s, sweep->count, s->tile_items, worthwhile));
    else if (sweep->thread_items)
        want_blocks(l, count_shares(b, s, largest_array(b, l->kernel), s->tile_items, worthwhile));
    if (is_free) most = s->site->accumulators.count ? MIN(most, grid) : grid;
    sweep->shares = count_shares(b, s, sweep->count, s->tile_items, most);
    if (sweep->next_share)
        sweep->shares = SELECT(sweep->is_split, CEIL_DIV(sweep->count, s->tile_items), sweep->shares);
    s->is_pooled =
        sweep->is_uneven && !sweep->is_contiguous && s->deal == 1 && is_grouping_free(s->site->accumulators);
    if (s->is_pooled) s->pool = reserve_loop_room(l, 4);
    s->deal_items = s->is_pooled ? MUL(sweep->owners, sweep->dealt_parts) : MUL(s->tile_items, s->deal);
    if (!sweep->is_contiguous) return;
    Value deals = CEIL_DIV(CEIL_DIV(sweep->count, s->tile_items), s->deal);
    Value deals_each = MAX(CEIL_DIV(deals, MAX(sweep->shares, 1)), 1);
    s->trips = MUL(deals_each, s->deal);
    s->deal_items = MUL(s->tile_items, s->trips);
    sweep->shares = CEIL_DIV(deals, deals_each);
}

static Value has_to_stop(Lowering *l, const Sweep *sweep, Warp warp) {
    Builder *b = l->b;
    Value stops = has_outgrown_table(l, warp);
    if (may_fault_in(l->program, sweep->loop->body)) stops = OR(stops, has_faulted(l));
    if (is_false(stops) || l->variant->cluster.type) return boolean(false);
    if (sweep->is_lockstep) return uniform_any_in_block(b, l->block_size, stops);
    return sweep->is_contiguous || sweep->keeps_warps_whole || !sweep->thread_items
               ? any_in_warp(b, warp, stops)
               : stops;
}

/* ---- A warp's way through a share ---- */

static void sweep_tile(Lowering *l, const Dealing *s, const Sweep *sweep, Warp warp, Value start,
                       Value after) {
    Builder *b = l->b;
    bool has_slices = l->settings->size_limit != 0;
    /* Warps in lockstep skip a tile only together, which they do if slices are cut by tiles. */
    WHEN (has_slices && (!sweep->is_lockstep || sweep->cut) ? GT(after, sweep->from) : boolean(true))
        sweep->visit(l, sweep, start);
    end_exact_tile(l, s->exact_sums);
    if (sweep->ends_own_tiles) return;
    /* A tile that a slice cuts is ended by the slice that completes it, as if it had not been cut. */
    Value is_complete =
        has_slices ? AND(GT(after, sweep->from), OR(LE(after, sweep->to), s->is_last_slice)) : boolean(true);
    WHEN (is_complete) end_tile(l, sweep->collector, warp);
}

static void sweep_contiguous(Lowering *l, const Dealing *s, Warp warp, Value own_items, Value share) {
    Builder *b = l->b;
    Sweep own = *s->sweep;
    Value number = AS(I64, common_warp_idx(b, warp));
    Value first = MUL(ADD(MUL(AS(I64, share), s->tile_items), MUL(number, s->warp_items)), s->trips);
    Value passed = is_zero(own.from) ? i64(0) : MUL(DIV(MAX(SUB(own.from, first), 0), own_items), own_items);
    Value start = VARIABLE(ADD(first, passed)), end = ADD(first, MUL(own_items, s->trips));
    own.to = MIN(end, own.to);
    LOOP (tiles) {
        build_break_if(b,
                       own.is_lockstep ? NOT(uniform_any_in_block(b, l->block_size, LT(start, own.to)))
                                       : GE(start, own.to),
                       tiles);
        Value after = ADD(start, own_items);
        sweep_tile(l, s, &own, warp, build_snapshot(b, start), after);
        build_break_if(b, has_to_stop(l, &own, warp), tiles);
        SET(start, after);
    }
}

/* The number of the share's first deal that does not lie wholly before the slice. */
static Value first_deal(Builder *b, const Dealing *s, Value share) {
    const Sweep *sweep = s->sweep;
    if (is_zero(sweep->from)) return AS(I64, share);
    Value behind = MAX(SUB(DIV(sweep->from, s->deal_items), AS(I64, share)), 0);
    return ADD(AS(I64, share), MUL(CEIL_DIV(behind, sweep->shares), sweep->shares));
}

static void sweep_in_turn(Lowering *l, const Dealing *s, Warp warp, Value own_items, Value share) {
    Builder *b = l->b;
    const Sweep *sweep = s->sweep;
    Value offset = MUL(AS(I64, common_warp_idx(b, warp)), s->warp_items), taken = VARIABLE(u32(0));
    Value first = MUL(first_deal(b, s, share), s->deal),
          to_next_deal = MUL(ADD(MUL(SUB(sweep->shares, 1), s->deal), 1), s->tile_items);
    if (sweep->is_reversed) {
        Value last = SUB(CEIL_DIV(sweep->count, s->tile_items), 1), shares = MAX(sweep->shares, 1);
        first = ADD(first, MUL(DIV(last, shares), shares));
        first = SELECT(GT(first, last), SUB(first, shares), first);
    }
    Value start = VARIABLE(ADD(MUL(first, s->tile_items), offset));
    Value end = sweep->is_lockstep ? MUL(CEIL_DIV(sweep->to, s->tile_items), s->tile_items) : sweep->to;
    /* A short range has tiles for only the first warps of a block. */
    if (sweep->thread_items && !same_value(s->tile_items, whole_tile_items(l, sweep)))
        SET(start, SELECT(LT(offset, s->tile_items), start, sweep->is_reversed ? i64(-1) : end));
    LOOP (tiles) {
        build_break_if(b, sweep->is_reversed ? LT(start, 0) : GE(start, end), tiles);
        sweep_tile(l, s, sweep, warp, build_snapshot(b, start), ADD(start, own_items));
        build_break_if(b, has_to_stop(l, sweep, warp), tiles);
        Value ends_deal = s->deal == 1 ? boolean(true) : EQ(taken, s->deal - 1);
        SET(start, build_binary(b, sweep->is_reversed ? OP_SUB : OP_ADD, start,
                                SELECT(ends_deal, to_next_deal, s->tile_items)));
        SET(taken, SELECT(ends_deal, u32(0), ADD(taken, 1)));
    }
}

/* A warp takes whichever part of the share is next, so that one with a long range holds up no others. The
 * deals are smaller than tiles, which spreads a stretch of long ranges over more blocks. */
static void sweep_pooled(Lowering *l, const Dealing *s, Warp warp, Value share) {
    Builder *b = l->b;
    const Sweep *sweep = s->sweep;
    Value part = VARIABLE(common_warp_idx(b, warp)), first = MUL(first_deal(b, s, share), s->deal_items);
    LOOP (parts) {
        Value start =
            ADD(ADD(first, MUL(AS(I64, DIV(part, sweep->dealt_parts)), MUL(sweep->shares, s->deal_items))),
                AS(I64, MUL(REM(part, sweep->dealt_parts), AS(U32, sweep->owners))));
        build_break_if(b, GE(start, sweep->to), parts);
        sweep_tile(l, s, sweep, warp, start, ADD(start, sweep->owners));
        build_break_if(b, has_to_stop(l, sweep, warp), parts);
        /* The lane's 0 in the address keeps the assembler from gathering the warp's adds into one. */
        Place next = indexed_place(b, loop_room_place(l, s->pool), lane_idx(b), 4);
        WHEN (EQ(lane_idx(b), 0)) SET(part, atomic(b, "add", next, u32(1), ORDER_RELAXED));
        SET(part, value_in_lane(b, warp, part, u32(0)));
    }
}

static void sweep_tiles(Lowering *l, const Dealing *s, Value share) {
    Builder *b = l->b;
    const Sweep *sweep = s->sweep;
    if (s->is_pooled) {
        sync_block(b);
        WHEN (is_first_thread(l)) write_memory(b, loop_room_place(l, s->pool), u32(team_warp_count(l)));
        sync_block(b);
    }
    WHEN (sweep->thread_items ? boolean(true) : is_team_thread(l)) {
        Warp warp = sweep->thread_items ? own_warp(b, l->block_size) : team_warp(l);
        Value own_items = sweep->thread_items ? AS(I64, MUL(warp.count, sweep->thread_items)) : sweep->owners;
        if (s->is_pooled)
            sweep_pooled(l, s, warp, share);
        else
            (sweep->is_contiguous ? sweep_contiguous : sweep_in_turn)(l, s, warp, own_items, share);
    }
}

/* ---- Shares and slices ---- */

static void sweep_share(Lowering *l, const Dealing *s, Value share) {
    Builder *b = l->b;
    Collector collector = begin_share(l, s->site, s->sweep->thread_items * larger(s->sweep->rows, 1));
    s->sweep->collector = &collector;
    States carried =
        l->settings->size_limit && !s->sweep->next_share ? carried_states(l, &collector) : (States){0};
    Place carry = {0};
    if (carried.count) {
        Value shares = is_planned(s->sweep->shares) ? s->sweep->shares : s->site->capacity;
        Value bytes = MUL(shares, (int64_t)l->block_size * record_size(carried));
        Place all = workspace_place(l, reserve_workspace(l, SELECT(s->is_sliced, bytes, i64(0))));
        carry = indexed_place(b, all, ADD(MUL(share, l->block_size), thread_idx(b)), record_size(carried));
        WHEN (NOT(s->is_first_slice)) load_states(l, carry, carried);
    }
    sweep_tiles(l, s, share);
    WHEN (s->is_last_slice) {
        WHEN (s->sweep->ends_share.type ? s->sweep->ends_share : boolean(true))
            end_share(l, &collector, share);
        begin_else(b);
        store_states(l, carry, carried);
    }
    s->sweep->collector = NULL;
}

/* Every share begins in the first slice and ends in the last. Between them, only those with items are due: a
 * run of them, which may wrap round. */
static DueShares due_shares(Lowering *l, const Dealing *s) {
    Builder *b = l->b;
    const Sweep *sweep = s->sweep;
    if (!l->settings->size_limit) return (DueShares){.count = AS(U32, sweep->shares)};
    Value items = MAX(s->deal_items, 1);
    Value first = DIV(sweep->from, items), count = MIN(SUB(CEIL_DIV(sweep->to, items), first), sweep->shares);
    return (DueShares){REM(first, MAX(sweep->shares, 1)),
                       AS(U32, SELECT(OR(s->is_first_slice, s->is_last_slice), sweep->shares, count))};
}

static void sweep_due_share(Lowering *l, const Dealing *s, DueShares due, Value number) {
    Builder *b = l->b;
    bool is_turned = due.first.type != VOID;
    sweep_share(l, s, is_turned ? AS(U32, REM(ADD(due.first, AS(I64, number)), s->sweep->shares)) : number);
}

static void sweep_slice(Lowering *l, const Dealing *s) {
    Builder *b = l->b;
    const Sweep *sweep = s->sweep;
    DueShares due = due_shares(l, s);
    begin_exact_fronts(l, s->exact_sums, sweep->loop, sweep->thread_items);
    begin_key_caches(l, sweep->loop);
    begin_bins(l, sweep->loop, sweep->sliding);
    if (sweep->board) {
        Value share = VARIABLE(first_share(l, sweep->board, due.count));
        LOOP (claims) {
            build_break_if(b, GE(share, due.count), claims);
            sweep_due_share(l, s, due, share);
            SET(share, next_share(l, sweep->board, share));
        }
        serve_jobs(l, sweep->board);
    } else if (sweep->next_share) {
        Value share = VARIABLE(SUB(block_idx(b), AS(U32, grid_size(l))));
        LOOP (turns) {
            SET(share, sweep->next_share(l, sweep, share));
            build_break_if(b, GE(share, due.count), turns);
            sweep_due_share(l, s, due, share);
            rejoin_lanes(b);
        }
    } else {
        Value first = l->variant->cluster.type ? cluster_idx(b) : block_idx(b);
        COUNT (share, first, due.count, AS(U32, DIV(grid_size(l), cluster_size(l))))
            sweep_due_share(l, s, due, share);
    }
    end_bins(l, sweep->loop);
    end_key_caches(l);
    end_exact_fronts(l, s->exact_sums);
}

static void cut_by_items(Lowering *l, Sweep *sweep, Value from, Value to) {
    (void)l;
    sweep->from = from;
    sweep->to = to;
}

static void sweep_slices(Lowering *l, Dealing *s) {
    Builder *b = l->b;
    Sweep *sweep = s->sweep;
    Value total = sweep->cut ? sweep->limited_count : sweep->count, done = VARIABLE(i64(0));
    s->is_sliced = is_planned(total) ? GT(total, l->settings->size_limit) : boolean(true);
    l->is_sliced = OR(l->is_sliced, s->is_sliced);
    LOOP (slices) {
        Value reached = ADD(done, MIN(SUB(total, done), l->settings->size_limit));
        s->is_first_slice = EQ(done, 0);
        s->is_last_slice = EQ(reached, total);
        (sweep->cut ? sweep->cut : cut_by_items)(l, sweep, build_snapshot(b, done), reached);
        sweep_slice(l, s);
        build_break_if(b, s->is_last_slice, slices);
        SET(done, reached);
        suspend(l, arrives_last(l, BARRIER_WORD), NEXT_LAUNCH);
    }
}

void run_sweep(Lowering *l, Sweep *sweep) {
    Dealing s = {.sweep = sweep,
                 .site = site_of(l, sweep->loop),
                 .is_first_slice = boolean(true),
                 .is_last_slice = boolean(true)};
    s.exact_sums = fronted_sums(l->unit, sweep->loop);
    plan_shares(l, &s);
    open_site(l, s.site, sweep->shares);
    sweep->from = i64(0);
    sweep->to = sweep->count;
    if (l->settings->size_limit)
        sweep_slices(l, &s);
    else
        sweep_slice(l, &s);
    release_loop_room(l);
}
