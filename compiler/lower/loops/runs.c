/* `runs` is a nested loop over tiles of keys. A warp lists the ends that its tile's bits stand for, and owns
 * the runs that end there. If runs are fewer than warps, the loop is over the runs instead: each warp
 * searches for its tile, and the blocks that are left over can help. */
#include "compiler/lower/elements.h"
#include "compiler/lower/grid/partials.h"
#include "compiler/lower/loops/loops.h"
#include "compiler/lower/loops/nest.h"
#include "compiler/lower/loops/prefetch.h"
#include "compiler/lower/loops/run_ends.h"
#include "compiler/lower/memory.h"

typedef struct Runs {
    RunEnds ends;
    Nest *nest;
    Value are_few;
    Value from_key, to_key; /* under size_limit, the slice; it has the runs that begin in it */
    uint32_t room;
} Runs;

/* The runs that end in one tile. */
typedef struct RunTile {
    Value first_key, first_run;
    Value start; /* of its first run, which may lie in an earlier tile */
    Place list;  /* for each run, the u16 distance of its end from `first_key` */
} RunTile;

static uint32_t list_bytes(const RunEnds *ends) {
    return 2 * ends->tile_keys;
}

/* Gives their number. */
static Value list_ends(Lowering *l, const RunEnds *ends, Value word, Place list) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Value through = warp_prefix_sum(b, warp, count_ones(b, word)), left = VARIABLE(word);
    Place slot = {SPACE_SHARED, VARIABLE(place_address(b, indexed_place(b, list, through, 2))), 0};
    sync_warp(b, warp);
    LOOP (bits) {
        build_break_if(b, EQ(left, 0), bits);
        Value end = bit_length(b, left);
        SET(left, XOR(left, SHL(u32(1), SUB(end, 1))));
        SET(slot.address, SUB(slot.address, 2));
        Value distance = AS(I32, ADD(MUL(lane_idx(b), ends->word_keys), end));
        add_operand(b, build_write(b, slot, U16), distance);
    }
    sync_warp(b, warp);
    return value_in_last_lane(b, warp, through);
}

/* The end of the run before `first_run`. It is usually in the tile before, whose word is given. */
static Value find_start(Lowering *l, const RunEnds *ends, Value tile, Value word_before, Value first_run) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Value holder = VARIABLE(MAX(SUB(tile, 1), 0)), word = VARIABLE(word_before);
    WHEN (NOT(any_in_warp(b, warp, OR(NE(word, 0), EQ(first_run, 0))))) {
        SET(holder, tile_of_run(l, ends, warp, SUB(first_run, 1)));
        SET(word, word_of_ends(l, ends, holder));
    }
    Value end = SELECT(EQ(word, 0), u32(0), ADD(MUL(lane_idx(b), ends->word_keys), bit_length(b, word)));
    Value last_end = ADD(MUL(holder, ends->tile_keys), AS(I64, warp_total(b, warp, OP_MAX, end)));
    return SELECT(EQ(first_run, 0), i64(0), last_end);
}

static Value listed_end(Builder *b, const RunTile *tile, Value rank) {
    return ADD(tile->first_key, AS(I64, read_memory(b, indexed_place(b, tile->list, rank, 2), U16)));
}

/* Each lane owns the run `first_rank + lane` of the tile, if that is below `end_rank`. */
static void visit_batch(Lowering *l, const Sweep *sweep, const RunTile *tile, Value first_rank,
                        Value end_rank) {
    Builder *b = l->b;
    const Runs *runs = sweep->context;
    Warp warp = team_warp(l);
    Value rank = ADD(first_rank, lane_idx(b)), listed = MIN(rank, SUB(end_rank, 1));
    Value first = SELECT(EQ(listed, 0), tile->start, listed_end(b, tile, SUB(MAX(listed, 1), 1)));
    Value is_in_slice =
        l->settings->size_limit ? AND(GE(first, runs->from_key), LT(first, runs->to_key)) : boolean(true);
    Value results[] = {ADD(tile->first_run, AS(I64, rank)), first, listed_end(b, tile, listed)};
    bind_values(&l->copier, sweep->loop->results, (Values){results, 3, 3});
    lower_owned_body(l, runs->nest, AND(LT(rank, end_rank), is_in_slice));
    /* The last lane has the batch's last run, or a copy of it. */
    WHEN (value_in_last_lane(b, warp, is_in_slice)) end_tile(l, sweep->collector, warp);
}

/* The arrays that are read at the keys' own indices. With `at_firsts`, also those read once for each run. */
static Storages arrays_along(Lowering *l, const Sweep *sweep, bool at_firsts) {
    const Nest *nest = ((const Runs *)sweep->context)->nest;
    Value first = sweep->loop->results.at[1];
    Storages arrays = {0};
    if (nest->inners.count && same_value(nest->inners.at[0]->plan.loop->operands.at[0], first))
        EACH (Stream, stream, nest->inners.at[0]->plan.streams->all)
            if (!stream->is_store && is_plain_stream(stream) && !stream->index.offset.count)
                PUSH(l->unit, arrays, stream->storage);
    EACH (Stmt *, load, nest->plan->early_loads)
        if (at_firsts && same_value((*load)->operands.at[0], first) && !has_storage(arrays, (*load)->storage))
            PUSH(l->unit, arrays, (*load)->storage);
    return arrays;
}

/* The inner loops reach a tile's items in several steps, each of which would wait for memory. */
static void prefetch_tile(Lowering *l, const Runs *runs, Storages arrays, Value first_key) {
    Builder *b = l->b;
    EACH (Storage *, array, arrays) {
        uint32_t line = larger(LINE_BYTES / floor_power_of_two((*array)->element->size), 1);
        for (uint32_t at = 0; at < runs->ends.tile_keys; at += line * team_warp(l).most) {
            Value offset = ADD(MUL(lane_idx(b), line), at), key = ADD(first_key, AS(I64, offset));
            Place place = element_place(l, *array, key);
            WHEN (AND(LT(offset, runs->ends.tile_keys), LT(key, runs->ends.key_count)))
                prefetch(b, "L2", place);
        }
    }
}

/* `touched`, a u32 variable, is how far into the tile the L1 cache has been filled. */
static void touch_for_batch(Lowering *l, Storages arrays, const RunTile *tile, Value rank, Value touched) {
    Builder *b = l->b;
    Value end = AS(U32, read_memory(b, indexed_place(b, tile->list, rank, 2), U16));
    WHEN (any_in_warp(b, team_warp(l), GT(end, touched))) {
        Value bits = u32(0), first = ADD(tile->first_key, AS(I64, touched));
        EACH (Storage *, array, arrays)
            bits = OR(bits, touch_items(l, *array, first, TOUCHED_KEYS, team_warp(l).most));
        await_touches(l, bits);
        SET(touched, ADD(touched, TOUCHED_KEYS));
    }
}

static void visit_tile(Lowering *l, const Sweep *sweep, Value part) {
    Builder *b = l->b;
    const Runs *runs = sweep->context;
    const RunEnds *ends = &runs->ends;
    Warp warp = team_warp(l);
    Storages items = arrays_along(l, sweep, false), all = arrays_along(l, sweep, true);
    Value number = VARIABLE(part);
    WHEN (runs->are_few) SET(number, tile_of_run(l, ends, warp, part));
    Value word = word_of_ends(l, ends, number), word_before = word_of_ends(l, ends, MAX(SUB(number, 1), 0));
    RunTile tile = {.first_key = MUL(number, ends->tile_keys),
                    .first_run = runs_before_tile(l, ends, number),
                    .list = indexed_place(b, loop_room_place(l, runs->room), warp_idx(b), list_bytes(ends))};
    WHEN (any_in_warp(b, warp, NE(word, 0))) {
        WHEN (any_in_warp(b, warp, NE(word_before, 0))) prefetch_tile(l, runs, items, tile.first_key);
        tile.start = find_start(l, ends, number, word_before, tile.first_run);
        WHEN (l->settings->size_limit ? any_in_warp(b, warp, LT(tile.start, runs->to_key)) : boolean(true)) {
            Value count = list_ends(l, ends, word, tile.list);
            Value own_rank = value_in_lane(b, warp, AS(U32, SUB(part, tile.first_run)), u32(0));
            Value end_rank = SELECT(runs->are_few, ADD(own_rank, 1), count);
            Value are_many = AND(GE(count, ends->tile_keys / BATCHED_MEAN), NOT(runs->are_few)),
                  touched = VARIABLE(u32(0));
            WHEN (are_many) prefetch_tile(l, runs, storages_without(l->unit, all, items), tile.first_key);
            COUNT (rank, SELECT(runs->are_few, own_rank, u32(0)), end_rank, warp.most) {
                WHEN (are_many) touch_for_batch(l, all, &tile, rank, touched);
                visit_batch(l, sweep, &tile, rank, end_rank);
            }
        }
    }
}

/* The slice's last run ends no later than the first that ends after the slice's last tile. */
static void cut_by_keys(Lowering *l, Sweep *sweep, Value from, Value to) {
    Builder *b = l->b;
    Runs *runs = sweep->context;
    const RunEnds *ends = &runs->ends;
    Value first_tile = DIV(from, ends->tile_keys), next_tile = CEIL_DIV(to, ends->tile_keys);
    runs->from_key = from;
    runs->to_key = to;
    sweep->from = VARIABLE(first_tile);
    sweep->to = VARIABLE(sweep->count);
    WHEN (AND(runs->are_few, GT(from, 0))) SET(sweep->from, runs_before_tile(l, ends, first_tile));
    WHEN (LT(next_tile, ends->tile_count)) {
        Value run = runs_before_tile(l, ends, next_tile);
        SET(sweep->to,
            ADD(SELECT(runs->are_few, run, tile_of_run(l, ends, own_warp(b, l->block_size), run)), 1));
    }
}

void lower_runs(Lowering *l, const LoopPlan *plan) {
    const Stmt *loop = plan->loop;
    Builder *b = l->b;
    Runs runs = {.ends = find_run_ends(l, plan)};
    Value run_count = count_runs(l, &runs.ends);
    runs.are_few =
        LE(run_count, MIN(runs.ends.tile_count,
                          (int64_t)most_shares(l->program, l->kernel->schedule, loop) * team_warp_count(l)));
    Sweep sweep = {.count = SELECT(runs.are_few, run_count, runs.ends.tile_count),
                   .visit = visit_tile,
                   .ends_own_tiles = true,
                   .limited_count = runs.ends.key_count,
                   .cut = cut_by_keys,
                   .context = &runs};
    runs.room = reserve_loop_room(l, list_bytes(&runs.ends) * team_warp_count(l));
    runs.nest = begin_nest(l, plan, &sweep);
    sweep.owners = i64(1);
    run_sweep(l, &sweep);
}
