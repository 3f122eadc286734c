#include "compiler/lower/run_ends.h"

#include "compiler/lower/grid.h"
#include "compiler/lower/memory.h"
#include "compiler/lower/sweep.h"
#include "compiler/lower/tiles.h"

typedef struct Marker {
    const Stmt *runs;
    const RunEnds *ends;
    Streams *keys;
    uint32_t items; /* of a lane in a tile: 8, 16 or 32, so that its bits are a whole number of bytes */
    LoadMethod method;
    Exchange exchange;
} Marker;

static Place runs_before_place(Lowering *l, const RunEnds *ends, Value stretch) {
    return indexed_place(l->b, workspace_place(l, ends->runs_before), stretch, 8);
}

Value runs_before_stretch(Lowering *l, const RunEnds *ends, Value stretch) {
    return read_memory(l->b, runs_before_place(l, ends, stretch), I64);
}

Value word_of_ends(Lowering *l, const RunEnds *ends, Value word) {
    return read_memory(l->b, indexed_place(l->b, workspace_place(l, ends->bits), word, 4), U32);
}

static Place tile_place(Lowering *l, const RunEnds *ends, Value tile) {
    return indexed_place(l->b, workspace_place(l, ends->runs_in_stretch), tile, 4);
}

/* The last of `count` rising numbers, a u32 index, that is at most `wanted`. The first is. */
static Value search(Builder *b, Place numbers, Value count, Value wanted) {
    Value first = VARIABLE(u32(0)), left = VARIABLE(AS(U32, count));
    LOOP (halvings) {
        build_break_if(b, LE(left, 1), halvings);
        Value middle = ADD(first, SHR(left, 1));
        SET(first, SELECT(LE(read_memory(b, indexed_place(b, numbers, middle, scalar_size(wanted.type)),
                                         wanted.type),
                             wanted),
                          middle, first));
        SET(left, SUB(left, SHR(left, 1)));
    }
    return first;
}

Value end_of_run(Lowering *l, const RunEnds *ends, Value run) {
    Builder *b = l->b;
    Value end = VARIABLE(i64(0));
    WHEN (GE(run, 0)) {
        Value stretch = search(b, runs_before_place(l, ends, i64(0)), ends->stretch_count, run);
        Value rank = VARIABLE(AS(U32, SUB(run, runs_before_stretch(l, ends, stretch))));
        Value stretch_tiles = DIV(ends->stretch_keys, ends->tile_keys),
              first_tile = MUL(AS(I64, stretch), stretch_tiles);
        Value tiles = MIN(stretch_tiles, SUB(CEIL_DIV(ends->key_count, ends->tile_keys), first_tile));
        Value tile = ADD(first_tile, AS(I64, search(b, tile_place(l, ends, first_tile), tiles, rank)));
        SET(rank, SUB(rank, read_memory(b, tile_place(l, ends, tile), U32)));
        Value at = VARIABLE(MUL(tile, ends->tile_keys / KEYS_PER_WORD)), word = VARIABLE(u32(0));
        LOOP (words) {
            SET(word, word_of_ends(l, ends, at));
            build_break_if(b, LT(rank, count_ones(b, word)), words);
            SET(rank, SUB(rank, count_ones(b, word)));
            SET(at, ADD(at, 1));
        }
        COUNT (passed, u32(0), rank, 1) SET(word, AND(word, SUB(word, 1)));
        SET(end, ADD(MUL(at, KEYS_PER_WORD), AS(I64, ADD(lowest_one(b, word), 1))));
    }
    return end;
}

/* Gives a bit for each of the lane's keys from `first` on that ends a run. `limit` is where its keys stop. */
static Value mark_keys(Lowering *l, Marker *m, Value first, Value limit) {
    Builder *b = l->b;
    const Stream *stream = m->keys->all.at;
    Value left = AS(I32, MAX(MIN(SUB(limit, first), m->items + 1), 0)), bits = VARIABLE(u32(0));
    load_singly(l, m->keys,
                &(Tile){.first = ADD(first, m->items), .high = SUB(left, m->items), .items = 1, .run = 1});
    Values beyond = stream->items[0];
    Tile tile = {.first = first, .high = left, .items = m->items, .run = m->items, .vector = m->items};
    load_by_method(l, m->keys, &tile, m->method, &m->exchange);
    for (uint32_t k = 0; k < m->items; k++) {
        Value is_end = VARIABLE(EQ(left, k + 1));
        WHEN (GT(left, k + 1))
            SET(is_end, NOT(call_on_pair(l, m->runs->function, stream->items[k],
                                         k + 1 < m->items ? stream->items[k + 1] : beyond)
                                .at[0]));
        SET(bits, OR(bits, SELECT(is_end, u32(1LL << k), u32(0))));
    }
    return bits;
}

static void mark_stretch(Lowering *l, Marker *m, Value stretch) {
    Builder *b = l->b;
    const RunEnds *ends = m->ends;
    Warp warp = team_warp(l);
    Value takes_part = AND(is_team_thread(l), LT(stretch, ends->stretch_count)), count = VARIABLE(u32(0));
    Value begin = MUL(stretch, ends->stretch_keys),
          all_words = AND(ADD(ends->key_count, KEYS_PER_WORD - 1), -KEYS_PER_WORD);
    m->exchange.warp = own_warp(b, l->block_size);
    m->exchange.member = m->exchange.is_block ? thread_idx(b) : lane_idx(b);
    m->exchange.width = m->exchange.is_block ? u32(l->block_size) : m->exchange.warp.count;

    /* Threads that take no part still go round, for the barriers of a transposing load. */
    COUNT (start, begin, ADD(begin, ends->stretch_keys), warp.most * m->items) {
        Value first = ADD(start, AS(I64, MUL(lane_idx(b), m->items)));
        Value bits = mark_keys(l, m, first, SELECT(takes_part, ends->key_count, i64(0)));
        WHEN (AND(takes_part, LT(first, all_words))) {
            Place place = indexed_place(b, workspace_place(l, ends->bits), SHR(first, 3), 1);
            Value word = AS(I32, bits);
            add_operand(b, build_write(b, place, m->items == 8 ? U8 : m->items == 16 ? U16 : I32), word);
        }
        WHEN (AND(takes_part, LT(start, ends->key_count))) {
            WHEN (AND(EQ(lane_idx(b), 0), EQ(AND(start, ends->tile_keys - 1), 0)))
                write_memory(b, tile_place(l, ends, SHR(start, floor_log2(ends->tile_keys))), count);
            SET(count, ADD(count, warp_total(b, warp, OP_ADD, count_ones(b, bits))));
        }
    }
    WHEN (AND(takes_part, EQ(lane_idx(b), 0)))
        write_memory(b, indexed_place(b, workspace_place(l, ends->counts), stretch, 8), AS(I64, count));
}

/* ---- The scan. Each gives the sum of `own` over the threads before this one ---- */

static Value scan_by_warps(Lowering *l, Value own) {
    Builder *b = l->b;
    Warp warp = own_warp(b, l->block_size);
    Place totals = scratch_place(l, 8 * WARP_SIZE);
    Value through = warp_prefix_sum(b, warp, own), before = VARIABLE(SUB(through, own));
    WHEN (EQ(lane_idx(b), SUB(warp.count, 1)))
        write_memory(b, indexed_place(b, totals, warp_idx(b), 8), through);
    sync_block(b);
    COUNT (other, u32(0), warp_idx(b), 1)
        SET(before, ADD(before, read_memory(b, indexed_place(b, totals, other, 8), I64)));
    return before;
}

static Value sum_of(Builder *b, Place counts, Value begin, Value end) {
    Value total = VARIABLE(i64(0));
    COUNT (at, begin, end, 1) SET(total, ADD(total, read_memory(b, indexed_place(b, counts, at, 8), I64)));
    allow_unrolling(b);
    return total;
}

/* Writes for each count the sum of `start` and the counts before it, and gives the sum of all. */
static Value write_sums(Builder *b, Place counts, Place sums, Value begin, Value end, Value start) {
    Value total = VARIABLE(start);
    COUNT (at, begin, end, 1) {
        Value count = read_memory(b, indexed_place(b, counts, at, 8), I64);
        write_memory(b, indexed_place(b, sums, at, 8), total);
        SET(total, ADD(total, count));
    }
    allow_unrolling(b);
    return total;
}

static Value scan_by_raking(Lowering *l, Value own) {
    Builder *b = l->b;
    Warp warp = warp_of_lanes(smaller(l->block_size, WARP_SIZE));
    uint32_t run = (l->block_size + warp.most - 1) / warp.most;
    Place sums = scratch_place(l, 8 * l->block_size), place = indexed_place(b, sums, thread_idx(b), 8);
    write_memory(b, place, own);
    sync_block(b);
    WHEN (LT(thread_idx(b), WARP_SIZE)) {
        Value begin = MUL(thread_idx(b), run), end = MIN(ADD(begin, run), l->block_size),
              total = sum_of(b, sums, begin, end);
        write_sums(b, sums, sums, begin, end, SUB(warp_prefix_sum(b, warp, total), total));
    }
    sync_block(b);
    return read_memory(b, place, I64);
}

static void scan_counts(Lowering *l, const RunEnds *ends) {
    Builder *b = l->b;
    Place counts = workspace_place(l, ends->counts);
    Value run = AS(U32, CEIL_DIV(ends->stretch_count, l->block_size)), begin = MUL(thread_idx(b), run);
    Value end = MIN(ADD(begin, run), AS(U32, ends->stretch_count)), own = sum_of(b, counts, begin, end);
    Value before =
        l->settings->scan_algorithm == SCAN_WARP_SCAN ? scan_by_warps(l, own) : scan_by_raking(l, own);
    Value through = write_sums(b, counts, runs_before_place(l, ends, i64(0)), begin, end, before);
    WHEN (EQ(thread_idx(b), l->block_size - 1))
        write_memory(b, runs_before_place(l, ends, ends->stretch_count), through);
}

RunEnds find_run_ends(Lowering *l, const Stmt *runs) {
    Builder *b = l->b;
    RunEnds ends = {.key_count = runs->storage->dimensions[0]};
    Marker m = {.runs = runs,
                .ends = &ends,
                .keys = stream_over(l, runs->storage),
                .method = l->settings->load_keys_method};
    uint32_t wanted =
        l->settings->items_per_thread ? l->settings->items_per_thread : 64 / runs->storage->element->size;
    m.items = wanted <= 8 || count_stmts(runs->function->body) > 32 ? 8 : wanted <= 16 ? 16 : 32;
    if (m.method == METHOD_UNSET ||
        (transposes(m.method) && !reserve_exchange(l, m.keys, m.items, &m.exchange)))
        m.method = METHOD_VECTORIZE;
    m.exchange.is_block = m.method == METHOD_TRANSPOSE;

    uint32_t warps = team_warp_count(l), most = most_shares(l, runs) * warps;
    ends.tile_keys = WARP_SIZE * m.items;
    uint32_t unit = ends.tile_keys * larger(l->settings->tiles_per_block, 1);
    ends.stretch_keys = MUL(MAX(CEIL_DIV(ends.key_count, (int64_t)most * unit), 1), unit);
    ends.stretch_count = CEIL_DIV(ends.key_count, ends.stretch_keys);
    ends.bits = reserve_workspace(l, MUL(CEIL_DIV(ends.key_count, KEYS_PER_WORD), 4));
    ends.counts = reserve_workspace(l, MUL(ends.stretch_count, 8));
    ends.runs_before = reserve_workspace(l, MUL(ADD(ends.stretch_count, 1), 8));
    ends.runs_in_stretch = reserve_workspace(l, MUL(CEIL_DIV(ends.key_count, ends.tile_keys), 4));
    want_blocks(l, CEIL_DIV(ends.stretch_count, warps));

    COUNT (first, MUL(AS(I64, block_idx(b)), warps), ends.stretch_count, MUL(grid_size(l), warps))
        mark_stretch(l, &m, ADD(first, AS(I64, warp_idx(b))));
    release_loop_room(l);
    WHEN (arrives_last(l, TICKET_WORD)) scan_counts(l, &ends);
    lower_barrier(l, NULL, NULL);
    return ends;
}
