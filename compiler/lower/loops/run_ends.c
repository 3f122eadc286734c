#include "compiler/lower/loops/run_ends.h"

#include "compiler/lower/grid/barriers.h"
#include "compiler/lower/loops/run_counts.h"
#include "compiler/lower/loops/sweep.h"
#include "compiler/lower/memory.h"
#include "compiler/lower/tiles/tiles.h"
#include "compiler/lower/tiles/vectors.h"

typedef struct Marker {
    const Stmt *runs;
    const RunEnds *ends;
    Streams *keys;
    KeysPlan plan; /* with a plain method, if shared memory has no room to transpose */
    Exchange exchange;
} Marker;

static Place runs_before_place(Lowering *l, const RunEnds *ends, Value stretch) {
    return indexed_place(l->b, workspace_place(l, ends->runs_before), stretch, 8);
}

static Value runs_before_stretch(Lowering *l, const RunEnds *ends, Value stretch) {
    return read_memory(l->b, runs_before_place(l, ends, stretch), I64);
}

static Place tile_place(Lowering *l, const RunEnds *ends, Value tile) {
    return indexed_place(l->b, workspace_place(l, ends->runs_in_stretch), tile, 8);
}

static Place bits_place(Lowering *l, const RunEnds *ends, Value key) {
    Builder *b = l->b;
    return indexed_place(b, workspace_place(l, ends->bits), SHR(key, 3), 1);
}

static Scalar type_of_bits(uint32_t count) {
    return count == 8 ? U8 : count == 16 ? U16 : I32;
}

Value count_runs(Lowering *l, const RunEnds *ends) {
    return runs_before_stretch(l, ends, ends->stretch_count);
}

Value runs_before_tile(Lowering *l, const RunEnds *ends, Value tile) {
    Builder *b = l->b;
    Value stretch = DIV(AS(U32, tile), AS(U32, ends->stretch_tiles));
    return ADD(runs_before_stretch(l, ends, stretch), read_memory(b, tile_place(l, ends, tile), I64));
}

Value word_of_ends(Lowering *l, const RunEnds *ends, Value tile) {
    Builder *b = l->b;
    Value first = ADD(MUL(tile, ends->tile_keys), AS(I64, MUL(lane_idx(b), ends->word_keys)));
    return AS(U32, read_memory(b, bits_place(l, ends, first), type_of_bits(ends->word_keys)));
}

/* The last of `count` rising i64s, a u32 index, that is at most `wanted`. The first is. At each step the
 * lanes probe evenly spaced ones. */
static Value search(Builder *b, Warp warp, Place numbers, Value count, Value wanted) {
    Value first = VARIABLE(u32(0)), left = VARIABLE(AS(U32, count));
    LOOP (steps) {
        build_break_if(b, any_in_warp(b, warp, LE(left, 1)), steps);
        Value step = CEIL_DIV(left, ADD(warp.count, 1)), probe = MUL(ADD(lane_idx(b), 1), step);
        Place place = indexed_place(b, numbers, ADD(first, MIN(probe, SUB(left, 1))), 8);
        Value is_passed = AND(LT(probe, left), LE(read_memory(b, place, I64), wanted));
        Value skipped = MUL(count_ones(b, ballot(b, warp, is_passed)), step);
        SET(first, ADD(first, skipped));
        SET(left, MIN(step, SUB(left, skipped)));
    }
    return AS(I64, first);
}

Value tile_of_run(Lowering *l, const RunEnds *ends, Warp warp, Value run) {
    Builder *b = l->b;
    Value stretch = search(b, warp, runs_before_place(l, ends, i64(0)), ends->stretch_count, run);
    Value first = MUL(stretch, ends->stretch_tiles),
          count = MIN(ends->stretch_tiles, SUB(ends->tile_count, first));
    return ADD(first, search(b, warp, tile_place(l, ends, first), count,
                             SUB(run, runs_before_stretch(l, ends, stretch))));
}

/* Loads the lane's keys and the next one, of which `left` exist. `skipped` others come before them. */
static Values *load_keys(Lowering *l, Marker *m, Value first, Value left, Value *skipped) {
    Builder *b = l->b;
    const Stream *stream = m->keys->all.at;
    Tile tile = {
        .first = first, .high = left, .items = m->plan.items, .run = m->plan.items, .vector = m->plan.items};
    if (m->plan.vector > 1) {
        tile.items = tile.run = m->plan.items + m->plan.vector;
        tile.vector = m->plan.vector;
        tile.low = *skipped = items_past_boundary(l, m->keys, &tile);
        tile.first = SUB(first, AS(I64, tile.low));
        tile.high = SELECT(GT(left, 0), ADD(left, tile.low), left);
        load_covering(l, m->keys, &tile, are_vectors_inside(l, m->keys, &tile, tile.items));
        return stream->items;
    }
    Values *keys = NEW_ARRAY(l->unit, Values, m->plan.items + 1);
    load_singly(
        l, m->keys,
        &(Tile){.first = ADD(first, m->plan.items), .high = SUB(left, m->plan.items), .items = 1, .run = 1});
    keys[m->plan.items] = stream->items[0];
    load_by_method(l, m->keys, &tile, m->plan.method, &m->exchange);
    for (uint32_t k = 0; k < m->plan.items; k++) keys[k] = stream->items[k];
    *skipped = i32(0);
    return keys;
}

/* Gives a bit for each of the lane's keys from `first` on that ends a run. `limit` is where its keys stop. */
static Value mark_keys(Lowering *l, Marker *m, Value first, Value limit) {
    Builder *b = l->b;
    Value left = AS(I32, MAX(MIN(SUB(limit, first), m->plan.items + 1), 0)), bits = VARIABLE(u32(0)), skipped;
    const Values *keys = load_keys(l, m, first, left, &skipped);
    for (uint32_t k = 0; k + 1 < m->plan.items + m->plan.vector; k++) {
        WHEN (m->plan.compares_anything ? boolean(true) : GT(left, k + 1)) {
            Value is_same = call_on_pair(l, m->runs->function, keys[k], keys[k + 1]).at[0];
            SET(bits, SELECT(is_same, bits, OR(bits, INT64_C(1) << k)));
        }
    }
    /* The last key of all ends a run, and none lies beyond it. */
    Value last = SELECT(GT(left, 0), SHL(u32(1), SUB(left, 1)), u32(0));
    Value inner = AND(SHR(bits, skipped), SELECT(GT(left, 0), SUB(last, 1), u32(0)));
    return SELECT(GT(left, m->plan.items), inner, OR(inner, last));
}

/* Threads that take no part still go round, for the barriers of a transposing load. */
static void mark_tile(Lowering *l, Marker *m, Value tile, Value takes_part) {
    Builder *b = l->b;
    const RunEnds *ends = m->ends;
    Warp warp = team_warp(l);
    Value begin = MUL(tile, ends->tile_keys), count = VARIABLE(u32(0));
    COUNT (offset, u32(0), u32(ends->tile_keys), warp.most * m->plan.items) {
        Value first = ADD(begin, AS(I64, ADD(offset, MUL(lane_idx(b), m->plan.items))));
        Value bits = AS(I32, mark_keys(l, m, first, SELECT(takes_part, ends->key_count, i64(0))));
        WHEN (takes_part)
            add_operand(b, build_write(b, bits_place(l, ends, first), type_of_bits(m->plan.items)), bits);
        SET(count, ADD(count, count_ones(b, bits)));
    }
    WHEN (takes_part) {
        Value total = AS(I64, warp_total(b, warp, OP_ADD, count));
        WHEN (EQ(lane_idx(b), 0)) write_memory(b, tile_place(l, ends, tile), total);
    }
}

static void mark_stretch(Lowering *l, Marker *m, Value stretch) {
    Builder *b = l->b;
    const RunEnds *ends = m->ends;
    Value first = MUL(stretch, ends->stretch_tiles),
          end = MIN(ADD(first, ends->stretch_tiles), ends->tile_count);
    m->exchange.warp = own_warp(b, l->block_size);
    m->exchange.member = m->exchange.is_block ? thread_idx(b) : lane_idx(b);
    m->exchange.width = m->exchange.is_block ? u32(l->block_size) : m->exchange.warp.count;
    Value warp = AS(I64, common_warp_idx(b, m->exchange.warp));
    COUNT (round, first, end, team_warp_count(l))
        mark_tile(l, m, ADD(round, warp), AND(is_team_thread(l), LT(ADD(round, warp), end)));
    sync_block(b);
    scan_counts(l, tile_place(l, ends, first), SUB(end, first), runs_before_place(l, ends, stretch));
}

RunEnds find_run_ends(Lowering *l, const LoopPlan *plan) {
    Builder *b = l->b;
    uint32_t warps = team_warp_count(l);
    const Stmt *runs = plan->loop;
    RunEnds ends = {.key_count = runs->storage->dimensions[0], .word_keys = plan->keys.word_keys};
    Marker m = {.runs = runs, .ends = &ends, .keys = stream_over(l->unit, runs->storage), .plan = plan->keys};
    if (transposes(m.plan.method) && !reserve_exchange(l, m.keys, m.plan.items, &m.exchange))
        m.plan.method = METHOD_VECTORIZE;
    m.exchange.is_block = m.plan.method == METHOD_TRANSPOSE;

    uint32_t deal = warps * larger(l->settings->tiles_per_block, 1);
    ends.tile_keys = team_warp(l).most * ends.word_keys;
    ends.tile_count = CEIL_DIV(ends.key_count, ends.tile_keys);
    require(l, LE(ends.tile_count, INT32_MAX), "{0} keys are too many for a block_size this small",
            ends.key_count, (Value){0});
    ends.stretch_tiles = MUL(
        MAX(CEIL_DIV(ends.tile_count, (int64_t)most_shares(l->program, l->kernel->schedule, runs) * deal), 1),
        deal);
    ends.stretch_count = CEIL_DIV(ends.tile_count, ends.stretch_tiles);
    ends.bits = reserve_workspace(l, MUL(ends.tile_count, ends.tile_keys / 8));
    ends.runs_before = reserve_workspace(l, MUL(ADD(ends.stretch_count, 1), 8));
    ends.runs_in_stretch = reserve_workspace(l, MUL(ends.tile_count, 8));
    want_blocks(l, ends.stretch_count);

    COUNT (stretch, AS(I64, block_idx(b)), ends.stretch_count, grid_size(l)) mark_stretch(l, &m, stretch);
    release_loop_room(l);
    WHEN (arrives_last(l, TICKET_WORD))
        scan_counts(l, runs_before_place(l, &ends, i64(0)), ends.stretch_count,
                    runs_before_place(l, &ends, ends.stretch_count));
    lower_barrier(l, NULL, NULL);
    return ends;
}
