/* A flat loop with a RANK. A block takes a stretch, a tile at a time, and each warp neighbouring items of the
 * tile. One pass finds the keys. Each warp ranks its own in counters of its own, the block scans those, and a
 * second pass runs the body. If the body scatters, it takes the items key by key, so that its stores
 * coalesce. A loop that only counts needs no order, and adds by atomics. */
#include "compiler/lower/elements.h"
#include "compiler/lower/loops/loops.h"
#include "compiler/lower/loops/sweep.h"
#include "compiler/lower/memory.h"
#include "compiler/lower/tiles/fold.h"

typedef struct Ranker {
    const RanksPlan *plan;
    Value begin, length;
    Value period_stretches; /* planned */
    uint32_t row_size;
    /* A row of counters for the tiles so far, one of shifts, and one for each warp, which the order then
     * replaces. A shift takes a rank to its place in that order. */
    uint32_t room;
    Value no_key;                                                /* u32: the counter after the last */
    Value keys[SORTED_RANKED_ITEMS], ranks[SORTED_RANKED_ITEMS]; /* u32 variables */
} Ranker;

static Place counter_place(Lowering *l, const Ranker *r, Value warp, Value key) {
    Builder *b = l->b;
    return indexed_place(
        b, indexed_place(b, loop_room_place(l, r->room + 2 * r->row_size), warp, r->row_size), key, 4);
}

static Place shift_place(Lowering *l, const Ranker *r, Value key) {
    return indexed_place(l->b, loop_room_place(l, r->room + r->row_size), key, 4);
}

/* Items without a key have to be sorted too. */
static Value count_counters(Builder *b, const Ranker *r) {
    return ADD(r->no_key, r->plan->sorts);
}

void lower_rank(Lowering *l, const Stmt *stmt) {
    Builder *b = l->b;
    const Ranker *r = l->item->tile->ranker;
    if (stmt->storage)
        atomic(b, "add", counter_place(l, r, warp_idx(b), AS(U32, lowered(l, stmt->operands.at[0]))), u32(1),
               ORDER_RELAXED);
    else if (l->slice)
        SET(r->keys[l->item->number], AS(U32, lowered(l, stmt->operands.at[0])));
    else
        bind_value(&l->copier, stmt->results.at[0], AS(I64, r->ranks[l->item->number]));
}

static void clear_own_counters(Lowering *l, const Ranker *r) {
    Builder *b = l->b;
    COUNT (key, lane_idx(b), count_counters(b, r), team_warp(l).most)
        write_memory(b, counter_place(l, r, warp_idx(b), key), u32(0));
}

/* For each item, the lanes with this one's key. A vote for each bit is faster than the instruction that
 * matches. */
static void find_peers(Builder *b, Warp warp, const Ranker *r, Value *peers) {
    Value bit = VARIABLE(u32(1));
    for (uint32_t k = 0; k < r->plan->items; k++) {
        Value has_key = NE(r->keys[k], r->no_key), keyed = ballot(b, warp, has_key);
        peers[k] = VARIABLE(r->plan->sorts ? SELECT(has_key, keyed, NOT(keyed)) : keyed);
    }
    LOOP (bits) {
        build_break_if(b, GE(bit, AS(U32, r->plan->counters)), bits);
        for (uint32_t k = 0; k < r->plan->items; k++) {
            Value is_set = NE(AND(r->keys[k], bit), 0), same = ballot(b, warp, is_set);
            SET(peers[k], AND(peers[k], SELECT(is_set, same, NOT(same))));
        }
        SET(bit, ADD(bit, bit));
    }
}

static Value is_counted(Builder *b, const Ranker *r, uint32_t item) {
    return r->plan->sorts ? boolean(true) : NE(r->keys[item], r->no_key);
}

static void rank_in_warp(Lowering *l, const Ranker *r) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Value below = SUB(SHL(u32(1), lane_idx(b)), 1), all_peers[SORTED_RANKED_ITEMS];
    clear_own_counters(l, r);
    find_peers(b, warp, r, all_peers);
    for (uint32_t k = 0; k < r->plan->items; k++) {
        Value peers = all_peers[k], earlier = count_ones(b, AND(peers, below));
        Value is_first = AND(EQ(earlier, 0), is_counted(b, r, k));
        Place counter = counter_place(l, r, warp_idx(b), r->keys[k]);
        sync_warp(b, warp);
        WHEN (is_first) {
            SET(r->ranks[k], read_memory(b, counter, U32));
            write_memory(b, counter, ADD(r->ranks[k], count_ones(b, peers)));
        }
        SET(r->ranks[k], ADD(value_in_lane(b, warp, r->ranks[k], lowest_one(b, peers)), earlier));
    }
}

/* Gives the key's count before the tile, and sets `count` to that within it. */
static Value scan_counter(Lowering *l, const Ranker *r, Value key, Value is_first_tile, Value count) {
    Builder *b = l->b;
    Place carried = indexed_place(b, loop_room_place(l, r->room), key, 4);
    Value before = VARIABLE(u32(0));
    WHEN (NOT(is_first_tile)) SET(before, read_memory(b, carried, U32));
    Value total = VARIABLE(before);
    COUNT (warp, u32(0), u32(team_warp_count(l)), 1) {
        Value own = read_memory(b, counter_place(l, r, warp, key), U32);
        write_memory(b, counter_place(l, r, warp, key), total);
        SET(total, ADD(total, own));
    }
    allow_unrolling(b);
    write_memory(b, carried, total);
    SET(count, SUB(total, before));
    return before;
}

static void scan_counters(Lowering *l, const Ranker *r, Value is_first_tile) {
    Builder *b = l->b;
    sync_block(b);
    COUNT (key, thread_idx(b), r->no_key, l->block_size)
        scan_counter(l, r, key, is_first_tile, VARIABLE(u32(0)));
    sync_block(b);
}

/* The keys' order matters to no result, so each warp takes room for those of its lanes as it comes. */
static void scan_and_place_counters(Lowering *l, const Ranker *r, Value is_first_tile) {
    Builder *b = l->b;
    Warp warp = warp_of_lanes(WARP_SIZE);
    Place taken = shift_place(l, r, ADD(r->no_key, 1));
    WHEN (is_first_thread(l)) write_memory(b, taken, u32(0));
    sync_block(b);
    COUNT (first, MUL(common_warp_idx(b, warp), WARP_SIZE), count_counters(b, r), l->block_size) {
        Value key = ADD(first, lane_idx(b)), exists = LT(key, count_counters(b, r));
        Value before = VARIABLE(u32(0)), count = VARIABLE(u32(0)), start = VARIABLE(u32(0));
        WHEN (exists) SET(before, scan_counter(l, r, key, is_first_tile, count));
        Value end = warp_prefix_sum(b, warp, count);
        WHEN (EQ(lane_idx(b), WARP_SIZE - 1)) SET(start, atomic(b, "add", taken, end, ORDER_RELAXED));
        Value own_start = ADD(value_in_last_lane(b, warp, start), SUB(end, count));
        WHEN (exists) write_memory(b, shift_place(l, r, key), SUB(own_start, before));
    }
    sync_block(b);
}

/* An entry of the order is an item's place in the tile, and its key. */
static void run_in_order(Lowering *l, const Sweep *sweep, const Tile *tile, Value first, Value left) {
    enum { KEY_SHIFT = 16 };
    Builder *b = l->b;
    Ranker *r = sweep->context;
    Place order = counter_place(l, r, u32(0), u32(0));
    Value own = AS(U32, SUB(tile->first, first));
    sync_block(b);
    for (uint32_t k = 0; k < tile->items; k++) {
        Value place = ADD(r->ranks[k], read_memory(b, shift_place(l, r, r->keys[k]), U32));
        write_memory(b, indexed_place(b, order, place, 4),
                     OR(ADD(own, AS(U32, item_offset(b, tile, k))), SHL(r->keys[k], KEY_SHIFT)));
    }
    sync_block(b);
    COUNT (place, thread_idx(b), u32((int64_t)tile->items * l->block_size), l->block_size) {
        Value entry = read_memory(b, indexed_place(b, order, place, 4), U32),
              item = AND(entry, (1 << KEY_SHIFT) - 1);
        SET(r->ranks[0], SUB(place, read_memory(b, shift_place(l, r, SHR(entry, KEY_SHIFT)), U32)));
        Tile single = {.first = ADD(first, AS(I64, item)), .items = 1, .ranker = r};
        Streams none = {0};
        WHEN (LT(AS(I32, item), left)) lower_item(l, &(Item){sweep->loop, &none, &single, 0, {0}});
    }
    sync_block(b);
}

static void rank_tile(Lowering *l, const Sweep *sweep, Value first, Value left, Value is_first_tile) {
    Builder *b = l->b;
    Ranker *r = sweep->context;
    uint32_t lanes = team_warp(l).most;
    Value offset = AS(I32, ADD(MUL(warp_idx(b), (int64_t)lanes * r->plan->items), lane_idx(b)));
    Tile tile = {.first = ADD(first, AS(I64, offset)),
                 .pitch = i32(lanes),
                 .high = SELECT(is_team_thread(l), SUB(left, offset), i32(0)),
                 .items = r->plan->items,
                 .run = 1,
                 .vector = 1,
                 .ranker = r};
    for (uint32_t k = 0; k < tile.items; k++) {
        r->keys[k] = VARIABLE(r->no_key);
        r->ranks[k] = VARIABLE(u32(0));
    }
    divide_tile(l, r->plan->streams, &tile);
    load_singly(l, r->plan->streams, &tile);
    if (r->plan->counts) {
        fold_tile(l, sweep->loop, r->plan->streams, &tile);
        return;
    }
    l->slice = r->plan->slice;
    fold_tile(l, sweep->loop, r->plan->streams, &tile);
    l->slice = NULL;
    WHEN (is_team_thread(l)) rank_in_warp(l, r);
    (r->plan->sorts ? scan_and_place_counters : scan_counters)(l, r, is_first_tile);
    for (uint32_t k = 0; k < tile.items; k++)
        WHEN (is_counted(b, r, k))
            SET(r->ranks[k],
                ADD(r->ranks[k], read_memory(b, counter_place(l, r, warp_idx(b), r->keys[k]), U32)));
    if (r->plan->sorts) {
        run_in_order(l, sweep, &tile, first, left);
        return;
    }
    WHEN (is_team_thread(l)) sync_warp(b, team_warp(l));
    fold_tile(l, sweep->loop, r->plan->streams, &tile);
}

/* The sweep's items are threads, so each of its tiles is a stretch. */
static void visit_stretch(Lowering *l, const Sweep *sweep, Value start) {
    Builder *b = l->b;
    const Ranker *r = sweep->context;
    Value number = build_quotient(b, start, i64(l->block_size)),
          period = build_quotient(b, number, r->period_stretches);
    Value within = MUL(SUB(number, MUL(period, r->period_stretches)), r->plan->stretch),
          skipped = ADD(MUL(period, r->plan->period), within);
    Value length = AS(U32, MIN(MIN(SUB(r->length, skipped), SUB(r->plan->period, within)), r->plan->stretch));
    uint32_t size = team_warp(l).most * team_warp_count(l) * r->plan->items;
    if (r->plan->counts) {
        WHEN (is_team_thread(l)) clear_own_counters(l, r);
        sync_block(b);
    }
    COUNT (done, u32(0), length, size)
        rank_tile(l, sweep, ADD(ADD(r->begin, skipped), AS(I64, done)), AS(I32, MIN(SUB(length, done), size)),
                  EQ(done, 0));
    if (!r->plan->counts) return;
    scan_counters(l, r, boolean(true));
    COUNT (key, thread_idx(b), AS(U32, r->plan->counters), l->block_size)
        write_memory(b, element_place(l, r->plan->counts, ADD(MUL(number, r->plan->counters), AS(I64, key))),
                     read_memory(b, indexed_place(b, loop_room_place(l, r->room), key, 4), U32));
}

static Value stretches_before(Builder *b, const Ranker *r, Value item) {
    const RanksPlan *plan = r->plan;
    Value periods = DIV(item, plan->period);
    return ADD(MUL(periods, r->period_stretches),
               CEIL_DIV(SUB(item, MUL(periods, plan->period)), plan->stretch));
}

/* A slice has the stretches that begin in it. */
static void cut_by_stretches(Lowering *l, Sweep *sweep, Value from, Value to) {
    Builder *b = l->b;
    sweep->from = MUL(stretches_before(b, sweep->context, from), l->block_size);
    sweep->to = MUL(stretches_before(b, sweep->context, to), l->block_size);
}

void lower_ranks(Lowering *l, const LoopPlan *plan) {
    Builder *b = l->b;
    const Stmt *loop = plan->loop;
    uint32_t row_size = 4 * (plan->ranks.most_counters + 2 * plan->ranks.sorts);
    uint32_t order_bytes = plan->ranks.sorts ? 4 * plan->ranks.items * l->block_size : 0;
    Ranker r = {.plan = &plan->ranks,
                .row_size = row_size,
                .begin = lowered(l, loop->operands.at[0]),
                .period_stretches = CEIL_DIV(plan->ranks.period, plan->ranks.stretch),
                .room =
                    reserve_loop_room(l, 2 * row_size + larger(team_warp_count(l) * row_size, order_bytes)),
                .no_key = AS(U32, plan->ranks.counters)};
    r.length = range_length(b, r.begin, lowered(l, loop->operands.at[1]));
    Value stretches = stretches_before(b, &r, r.length);
    if (!is_planned(stretches))
        want_blocks(l, MIN(CEIL_DIV(largest_array(b, l->kernel), plan->ranks.stretch), RANKED_STRETCHES));
    run_sweep(l, &(Sweep){.loop = loop,
                          .count = MUL(stretches, l->block_size),
                          .thread_items = 1,
                          .rows = INT32_MAX,
                          .is_lockstep = true,
                          .visit = visit_stretch,
                          .limited_count = r.length,
                          .cut = cut_by_stretches,
                          .context = &r});
}
