/* A flat loop has two copies of its body: unrolled over vector loads for whole tiles, and guarded for the
 * rest. */
#include "compiler/lower/loops/loops.h"
#include "compiler/lower/loops/sweep.h"
#include "compiler/lower/tiles/fold.h"
#include "compiler/lower/tiles/tiles.h"

typedef struct Flat {
    FlatPlan plan; /* with a plain method, if shared memory has no room to transpose */
    Value begin;
    Exchange exchange;
} Flat;

static void lower_partial_tile(Lowering *l, const Stmt *loop, const Flat *flat, Tile tile) {
    Builder *b = l->b;
    Tile batch = tile;
    batch.items = flat->plan.guarded_items;
    if (batch.items < tile.items) {
        Value item = begin_count(b, i32(0), i32(tile.items));
        Value offset = ADD(MUL(DIV(item, tile.run), tile.pitch), REM(item, tile.run));
        SET(item, ADD(item, batch.items));
        batch.first = ADD(tile.first, AS(I64, offset));
        batch.high = SUB(tile.high, offset);
        if (tile.low.type != VOID) batch.low = SUB(tile.low, offset);
    }
    divide_tile(l, flat->plan.streams, &batch);
    load_singly(l, flat->plan.streams, &batch);
    fold_tile(l, loop, flat->plan.streams, &batch);
    if (batch.items < tile.items) end_block(b);
}

static void lower_whole_tile(Lowering *l, const Stmt *loop, const Flat *flat, Tile tile) {
    tile.regroups = flat->plan.regroups;
    tile.has_whole_vectors = flat->plan.has_whole_vectors;
    divide_tile(l, flat->plan.streams, &tile);
    load_vectors(l, flat->plan.streams, &tile);
    collect_stores(l, flat->plan.streams, &tile);
    fold_tile(l, loop, flat->plan.streams, &tile);
}

/* Each lane asks for another of its items of the warp's next tile, so one instruction covers them all. */
static void prefetch_next_tile(Lowering *l, const Sweep *sweep, const Tile *tile, Value start) {
    Builder *b = l->b;
    const Flat *flat = sweep->context;
    if (!flat->plan.prefetched.all.count || !PREFETCHED_TILES || sweep->is_reversed) return;
    Value turn = MUL(sweep->shares, (int64_t)l->block_size * tile->items * PREFETCHED_TILES);
    Value index = ADD(ADD(tile->first, turn),
                      AS(I64, MUL(AS(I32, REM(lane_idx(b), tile->items / tile->run)), tile->pitch)));
    WHEN (LT(ADD(start, turn), sweep->to))
        EACH (Stream, stream, flat->plan.prefetched.all) prefetch(b, "L2", stream_place(l, stream, index));
}

static void visit_tile(Lowering *l, const Sweep *sweep, Value start) {
    Builder *b = l->b;
    Flat *flat = sweep->context;
    Warp warp = own_warp(b, l->block_size);
    Value size = AS(I64, MUL(warp.count, flat->plan.items)), left = SUB(sweep->to, start),
          offset = AS(I32, MUL(lane_idx(b), flat->plan.run));
    Tile tile = {.first = ADD(ADD(flat->begin, start), AS(I64, offset)),
                 .pitch = AS(I32, MUL(warp.count, flat->plan.run)),
                 .items = flat->plan.items,
                 .run = flat->plan.run,
                 .vector = flat->plan.method == METHOD_DIRECT ? 1 : flat->plan.vector};
    prefetch_next_tile(l, sweep, &tile, start);
    Tile guarded = tile;
    guarded.high = SUB(AS(I32, MAX(MIN(left, size), 0)), offset);
    if (!is_zero(sweep->from)) guarded.low = SUB(AS(I32, MAX(MIN(SUB(sweep->from, start), size), 0)), offset);

    if (transposes(flat->plan.method)) {
        flat->exchange.warp = warp;
        flat->exchange.member = flat->exchange.is_block ? thread_idx(b) : lane_idx(b);
        flat->exchange.width = flat->exchange.is_block ? u32(l->block_size) : warp.count;
        load_by_method(l, flat->plan.streams, &guarded, flat->plan.method, &flat->exchange);
        fold_tile(l, sweep->loop, flat->plan.streams, &guarded);
    } else if (flat->plan.items == 1) {
        lower_partial_tile(l, sweep->loop, flat, guarded);
    } else {
        Value is_whole = AND(GE(left, size), is_zero(sweep->from) ? boolean(true) : GE(start, sweep->from));
        WHEN (is_whole) {
            lower_whole_tile(l, sweep->loop, flat, tile);
            begin_else(b);
            lower_partial_tile(l, sweep->loop, flat, guarded);
        }
    }
}

void lower_flat_loop(Lowering *l, const LoopPlan *plan) {
    const Stmt *loop = plan->loop;
    Flat flat = {.plan = plan->flat, .begin = lowered(l, loop->operands.at[0])};
    if (transposes(flat.plan.method) &&
        !reserve_exchange(l, flat.plan.streams, flat.plan.items, &flat.exchange))
        flat.plan.method = METHOD_UNSET;
    flat.exchange.is_block = flat.plan.method == METHOD_TRANSPOSE;
    run_sweep(l, &(Sweep){.loop = loop,
                          .is_reversed = flat.plan.is_reversed,
                          .count = range_length(l->b, flat.begin, lowered(l, loop->operands.at[1])),
                          .thread_items = flat.plan.items,
                          .is_contiguous = flat.plan.is_ordered,
                          .keeps_warps_whole = flat.plan.regroups,
                          .is_lockstep = flat.exchange.is_block,
                          .visit = visit_tile,
                          .context = &flat});
}
