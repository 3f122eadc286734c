/* A nest that selects. Every member of a team repeats the plain statements, and they share the inner loops. A
 * thread first sifts its items of a tile, without a branch, and then runs the body again for the few that may
 * beat the threshold. That is harmless, as a loop that offers has no other effect. */
#include "compiler/lower/faults.h"
#include "compiler/lower/grid/barriers.h"
#include "compiler/lower/launch.h"
#include "compiler/lower/loops/loops.h"
#include "compiler/lower/loops/sweep.h"
#include "compiler/lower/reducers/team_list.h"
#include "compiler/lower/tiles/fold.h"
#include "compiler/lower/tiles/vectors.h"

/* What an OFFER does where it is being lowered. */
typedef enum Phase { PHASE_PLAIN, PHASE_SIFT, PHASE_SIFT_EXACTLY, PHASE_APPEND } Phase;

typedef struct Selector {
    Lowering *l;
    const ListsPlan *plan;
    TeamList list;
    Stmt *work; /* what the team leaves when one of it has faulted */
    Phase phase;
    /* The rest are variables. */
    Value passed;     /* a bit for each item that has passed the sieve */
    Value is_refused; /* the list had no room for one of the thread's offers */
    /* If an item may make several offers: those that it has come to, and those that are settled. */
    Value offers, settled;
} Selector;

/* ---- Offers ---- */

static void leave_if_faulted(const Selector *s) {
    Lowering *l = s->l;
    if (l->faults.are_possible) build_break_if(l->b, any_in_team(l, &s->list, has_faulted(l)), s->work);
}

static void append_offer(const Selector *s, Pair pair) {
    Builder *b = s->l->b;
    ListEntry entry = entry_of(b, s->list.selection, pair, false);
    Value is_due = is_better(b, entry, s->list.threshold);
    if (s->offers.type) {
        SET(s->offers, ADD(s->offers, 1));
        is_due = AND(is_due, AND(GT(s->offers, s->settled), NOT(s->is_refused)));
    }
    WHEN (is_due) {
        SET(s->is_refused, NOT(try_append(s->l, &s->list, entry)));
        if (s->offers.type) SET(s->settled, SUB(s->offers, AS(U64, s->is_refused)));
    }
}

/* Offers are made in attempts, between which the list is thinned, until all have found room. */
static Stmt *begin_attempts(Selector *s) {
    Builder *b = s->l->b;
    Stmt *attempts = begin_rolled_loop(b);
    s->is_refused = VARIABLE(boolean(false));
    return attempts;
}

static void end_attempts(Selector *s, Stmt *attempts) {
    Lowering *l = s->l;
    Builder *b = l->b;
    build_break_if(b, NOT(any_in_team(l, &s->list, OR(s->is_refused, has_faulted(l)))), attempts);
    leave_if_faulted(s);
    thin_list(l, &s->list);
    end_block(b);
    s->phase = PHASE_PLAIN;
    s->offers = (Value){0};
}

static void lower_offer(Selector *s, const Stmt *offer) {
    Lowering *l = s->l;
    Builder *b = l->b;
    Pair pair = {lowered(l, offer->operands.at[0]), lowered(l, offer->operands.at[1])};
    if (s->phase == PHASE_APPEND) {
        append_offer(s, pair);
    } else if (s->phase == PHASE_PLAIN) {
        Stmt *attempts = begin_attempts(s);
        WHEN (EQ(s->list.member, 0)) append_offer(s, pair);
        end_attempts(s, attempts);
    } else {
        WHEN (s->phase == PHASE_SIFT
                  ? may_beat_threshold(b, &s->list, pair.value)
                  : is_better(b, entry_of(b, s->list.selection, pair, false), s->list.threshold))
            SET(s->passed, OR(s->passed, INT64_C(1) << l->item->number));
    }
}

/* ---- Inner loops ---- */

/* A thread's items of a whole tile, and of a guarded one, from `start` on. */
typedef struct Tiles {
    Tile whole, guarded;
    Value is_whole;
} Tiles;

static Tiles tiles_at(const Selector *s, const FlatPlan *flat, Value start, Value end) {
    Lowering *l = s->l;
    Builder *b = l->b;
    Value offset = MUL(lane_idx(b), flat->run), left = SUB(end, start);
    if (s->list.is_block) offset = ADD(offset, MUL(warp_idx(b), (int64_t)WARP_SIZE * flat->items));
    Tile whole = {.first = ADD(start, AS(I64, offset)),
                  .pitch = AS(I32, MUL(own_warp(b, l->block_size).count, flat->run)),
                  .items = flat->items,
                  .run = flat->run,
                  .vector = flat->vector};
    Tile guarded = {.first = ADD(start, AS(I64, s->list.member)),
                    .pitch = i32(s->list.width),
                    .high = SUB(AS(I32, left), AS(I32, s->list.member)),
                    .items = smaller(GUARDED_TILE, flat->items),
                    .run = 1,
                    .vector = 1};
    return (Tiles){whole, guarded, GE(left, (int64_t)s->list.width * flat->items)};
}

static Value index_of_item(Builder *b, const Tile *tile, Value item) {
    return ADD(tile->first,
               AS(I64, ADD(MUL(DIV(item, tile->run), AS(U32, tile->pitch)), REM(item, tile->run))));
}

/* Where most items pass the first sieve, they probably tie with the threshold, and their indices decide. */
static void sift_tile(Selector *s, const OfferingLoop *inner, Tile tile) {
    Lowering *l = s->l;
    Builder *b = l->b;
    Streams *streams = inner->tile.streams;
    divide_tile(l, streams, &tile);
    (is_bounded(&tile) ? load_singly : load_vectors)(l, streams, &tile);
    s->phase = PHASE_SIFT;
    fold_tile(l, inner->loop, streams, &tile);
    if (is_bounded(&tile) || tile.items < GUARDED_TILE) return;
    WHEN (AND(GT(count_ones(b, s->passed), tile.items / 2), NE(s->list.threshold.tie, 0))) {
        SET(s->passed, u32(0));
        s->phase = PHASE_SIFT_EXACTLY;
        fold_tile(l, inner->loop, streams, &tile);
    }
}

/* The most offers of a block, counted up to 2. */
static uint32_t count_offers(Block block) {
    uint32_t count = 0;
    EACH_STMT (stmt, block) {
        uint32_t trips = stmt->op == OP_FOR || stmt->op == OP_LOOP ? 2 : 1;
        count += (stmt->op == OP_OFFER) + trips * count_offers(stmt->body) + count_offers(stmt->otherwise);
    }
    return smaller(count, 2);
}

/* A refused item may be half done, so it comes first in the next attempt, whatever the sieve says. */
static void offer_tile(Selector *s, const OfferingLoop *inner, const Tiles *tiles) {
    Lowering *l = s->l;
    Builder *b = l->b;
    bool has_several = count_offers(inner->loop->body) > 1;
    Value open = VARIABLE(u32(UINT32_MAX)), refused = VARIABLE(u32(0));
    if (has_several) s->settled = VARIABLE(constant(U64, 0));
    Stmt *attempts = begin_attempts(s);
    s->passed = VARIABLE(u32(0));
    WHEN (tiles->is_whole) {
        sift_tile(s, inner, tiles->whole);
        begin_else(b);
        sift_tile(s, inner, tiles->guarded);
    }
    SET(open, OR(AND(open, s->passed), refused));
    s->phase = PHASE_APPEND;
    /* The lanes leave together. The assembler takes a loop that an atomic lets one lane leave for a lock. */
    LOOP (items) {
        Value goes_on = AND(NE(open, 0), NOT(s->is_refused));
        build_break_if(b, NOT(any_in_warp(b, own_warp(b, l->block_size), goes_on)), items);
        SCOPE (offer) {
            build_break_if(b, NOT(goes_on), offer);
            Value item = AS(U32, lowest_one(b, open));
            bind_value(&l->copier, inner->loop->results.at[0],
                       SELECT(tiles->is_whole, index_of_item(b, &tiles->whole, item),
                              index_of_item(b, &tiles->guarded, item)));
            if (has_several) s->offers = VARIABLE(constant(U64, 0));
            lower_block(l, inner->loop->body);
            build_break_if(b, s->is_refused, offer);
            if (has_several) SET(s->settled, constant(U64, 0));
            SET(open, AND(open, SUB(open, 1)));
        }
    }
    if (has_several) SET(refused, AND(open, SUB(u32(0), open)));
    end_attempts(s, attempts);
}

/* The first and the last whole tile go first, since one of them has the best of a sorted range. The others
 * follow in steps of the golden ratio, modulo a power of two, so that few beat all before them whatever the
 * trend. */
static void offer_range(Selector *s, const OfferingLoop *inner) {
    Lowering *l = s->l;
    Builder *b = l->b;
    const Value *range = lowered_operands(l, inner->loop, 0).at,
                golden = constant(U64, UINT64_C(0x9e3779b97f4a7c15));
    int64_t size = (int64_t)s->list.width * inner->tile.items;
    Value begin = build_snapshot(b, range[0]), length = range_length(b, begin, range[1]);
    Value count = BITS_AS(I64, DIV(BITS_AS(U64, length), size)),
          mask = SUB(SHL(i64(1), build_ceil_log2(b, MAX(count, 1))), 1);
    Value step = OR(BITS_AS(I64, build_binary(b, OP_MUL_HIGH, BITS_AS(U64, mask), golden)), 1);
    Value number = VARIABLE(i64(0)), done = VARIABLE(i64(0));
    leave_if_faulted(s);
    LOOP (steps) {
        build_break_if(b, GE(done, length), steps);
        Value takes_last = EQ(done, size), others = MAX(SUB(count, 1), 1);
        Value start = SELECT(LT(done, MUL(count, size)), MUL(SELECT(takes_last, others, number), size), done);
        Tiles tiles = tiles_at(s, &inner->tile, ADD(begin, start), ADD(begin, length));
        offer_tile(s, inner, &tiles);
        SET(done,
            ADD(done, SELECT(tiles.is_whole, i64(size), i64((int64_t)s->list.width * tiles.guarded.items))));
        LOOP (skips) {
            build_break_if(b, takes_last, skips);
            SET(number, AND(ADD(number, step), mask));
            build_break_if(b, LT(number, others), skips);
        }
    }
}

static void lower_inner_loop(Selector *s, const Stmt *loop) {
    Lowering *l = s->l;
    Builder *b = l->b;
    EACH (OfferingLoop, inner, s->plan->loops) {
        if (inner->loop != loop) continue;
        offer_range(s, inner);
        return;
    }
    /* The others only store, perhaps where other members store before or after. */
    const Value *range = lowered_operands(l, loop, 0).at;
    Value is_first = l->may_store;
    leave_if_faulted(s);
    sync_team(l, &s->list);
    l->may_store = boolean(true);
    COUNT (step, s->list.member, AS(U32, range_length(b, range[0], range[1])), s->list.width) {
        bind_value(&l->copier, loop->results.at[0], ADD(range[0], AS(I64, step)));
        lower_block(l, loop->body);
    }
    l->may_store = is_first;
    sync_team(l, &s->list);
    leave_if_faulted(s);
}

/* ---- The nest ---- */

static bool lower_for_team(void *context, const Stmt *stmt) {
    Selector *s = context;
    Lowering *l = s->l;
    Builder *b = l->b;
    if (stmt->op == OP_FORALL) {
        lower_inner_loop(s, stmt);
    } else if (stmt->op == OP_OFFER) {
        lower_offer(s, stmt);
    } else if (stmt->op == OP_SORT) {
        leave_if_faulted(s);
        finish_list(l, &s->list, stmt->operands.at[2]);
    } else if (stmt->op == OP_RANKED) {
        Pair pair =
            pair_of(b, s->list.selection, entry_at(l, &s->list, AS(U32, lowered(l, stmt->operands.at[0]))));
        bind_values(&l->copier, stmt->results, (Values){(Value[]){pair.value, pair.index}, 2, 2});
    } else {
        return lower_stmt(l, stmt);
    }
    return true;
}

static void run_iterations(Lowering *l, const LoopPlan *plan, Value begin, Value end) {
    Builder *b = l->b;
    const ListsPlan *lists = &plan->lists;
    Selector s = {
        .l = l, .plan = lists, .list = new_team_list(l, lists->sort->reducer, lists->width, lists->room)};
    uint32_t teams = l->block_size / lists->width;
    Value first = MUL(AS(I64, block_idx(b)), teams);
    if (teams > 1) first = ADD(first, AS(I64, common_warp_idx(b, warp_of_lanes(WARP_SIZE))));
    l->copier.rewrite = lower_for_team;
    l->copier.context = &s;
    l->may_store = EQ(s.list.member, 0);
    SCOPE (work) {
        s.work = work;
        COUNT (iteration, ADD(begin, first), end, MUL(grid_size(l), teams)) {
            leave_if_faulted(&s);
            clear_list(l, &s.list);
            bind_value(&l->copier, plan->loop->results.at[0],
                       ADD(lowered(l, plan->loop->operands.at[0]), build_snapshot(b, iteration)));
            lower_block(l, plan->loop->body);
        }
    }
    l->copier.rewrite = lower_stmt;
    l->copier.context = l;
    l->may_store = boolean(true);
    release_loop_room(l);
}

/* size_limit counts the iterations of the loop as it was written, of which a chunk may have many. */
static void run_slices(Lowering *l, const LoopPlan *plan, Value count) {
    Builder *b = l->b;
    Value most = MAX(DIV(i64((int64_t)l->settings->size_limit), plan->lists.sort->operands.at[1]), 1),
          done = VARIABLE(i64(0));
    l->is_sliced = OR(l->is_sliced, is_planned(count) ? GT(count, most) : boolean(true));
    LOOP (slices) {
        Value reached = ADD(done, MIN(SUB(count, done), most));
        run_iterations(l, plan, build_snapshot(b, done), reached);
        build_break_if(b, EQ(reached, count), slices);
        SET(done, reached);
        suspend(l, arrives_last(l, BARRIER_WORD), NEXT_LAUNCH);
    }
}

void lower_lists(Lowering *l, const LoopPlan *plan) {
    Builder *b = l->b;
    const Value *range = lowered_operands(l, plan->loop, 0).at;
    Value count = range_length(b, range[0], range[1]),
          most = is_planned(count) ? count : largest_array(b, l->kernel);
    want_blocks(l, SELECT(plan->guard, CEIL_DIV(most, l->block_size / plan->lists.width), i64(0)));
    if (l->settings->size_limit)
        run_slices(l, plan, count);
    else
        run_iterations(l, plan, i64(0), count);
}
