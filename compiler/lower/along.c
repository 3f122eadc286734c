/* Inner ranges whose items are neighbours, as segments and rows are. Short ones go to teams of 1 to 32 lanes,
 * several at a time. A long one is cut into chunks for whole warps: lane k joins the k-th run of chunks, then
 * the lanes join. */
#include "compiler/lower/board.h"
#include "compiler/lower/inner.h"
#include "compiler/lower/sweep.h"
#include "compiler/lower/teams.h"

/* As a range grows, first its chunks grow in number, then in size, then in number again, then in size for
 * good. */
enum { MIN_CHUNK_LOG2 = 12, USUAL_CHUNKS_LOG2 = 8, USUAL_CHUNK_LOG2 = 14, MAX_CHUNKS_LOG2 = 12 };
enum { MIN_POSTED_CHUNKS = 3 };

/* ---- Short ranges ---- */

/* One lane each if that suits most, which leaves the rest for another round; else teams that fit the longest.
 */
static Value choose_width(Lowering *l, const Inner *inner, Value length, Value waiting) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Value width = VARIABLE(u32(1)), too_long = ballot(b, warp, GT(length, inner->items));
    WHEN (GT(MUL(count_ones(b, too_long), 2), count_ones(b, waiting)))
        SET(width, build_power_of_two(b, CEIL_DIV(warp_total(b, warp, OP_MAX, AS(U32, length)), inner->items),
                                      warp.most));
    return width;
}

/* Each pass, the teams take the ranges of as many neighbouring lanes. */
static void run_passes(Lowering *l, Inner *inner, Work work, Value width) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Value lane = lane_idx(b), shift = count_ones(b, SUB(width, 1)), teams = SHR(warp.count, shift);
    Value waiting = VARIABLE(ballot(b, warp, GT(work.length, 0)));

    LOOP (passes) {
        Value first = AND(lowest_one(b, waiting), NOT(SUB(teams, 1))), own_team = SUB(lane, first);
        Work taken = work_of_lane(l, work, ADD(first, SHR(lane, shift)));
        States partials = fold_range(l, inner, taken, (Team){TEAM_VARYING, AND(lane, SUB(width, 1)), width});
        States own = shuffle_states(l, warp, "idx", partials, AND(SHL(own_team, shift), warp.most - 1));
        WHEN (AND(LT(own_team, teams), GT(work.length, 0))) feed_targets(l, inner, own);
        SET(waiting, AND(waiting, SHL(u32(-1), ADD(first, teams))));
        build_break_if(b, EQ(waiting, 0), passes);
    }
}

/* If nearly all ranges are tiny, their owners fold those with no shuffles at all, and set their `length` to
 * 0. */
static void run_tiny(Lowering *l, Inner *inner, Work work, Value length) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Value is_tiny = AND(GT(length, 0), LE(length, inner->few_items));
    Value tiny_count = count_ones(b, ballot(b, warp, is_tiny)),
          count = count_ones(b, ballot(b, warp, GT(length, 0)));
    WHEN (AND(GT(MUL(tiny_count, 4), MUL(count, 3)), is_tiny)) {
        feed_targets(l, inner,
                     fold_range(l, inner, (Work){work.begin, length, work.captures},
                                (Team){TEAM_OF_ONE, u32(0), u32(1)}));
        SET(length, i32(0));
    }
}

static void run_short(Lowering *l, Inner *inner, Work work) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Value length = VARIABLE(SELECT(LE(work.length, short_length(l, inner)), AS(I32, work.length), i32(0)));
    if (!inner->is_heavy) run_tiny(l, inner, work, length);
    LOOP (rounds) {
        Value waiting = ballot(b, warp, GT(length, 0));
        build_break_if(b, EQ(waiting, 0), rounds);
        Value width = choose_width(l, inner, length, waiting);
        Value is_now = OR(LE(length, AS(I32, MUL(width, inner->items))), EQ(width, warp.most));
        run_passes(l, inner, (Work){work.begin, SELECT(is_now, length, i32(0)), work.captures}, width);
        SET(length, SELECT(is_now, i32(0), length));
    }
}

/* ---- Long ranges ---- */

/* The chunks of all lanes' ranges are numbered through; `ends` is the number after this lane's last. */
typedef struct Chunks {
    Value ends, total;
} Chunks;

static Value chunk_shift(Builder *b, Value length) {
    Value size = AS(I32, ceil_log2(b, length)), usual = MIN(SUB(size, USUAL_CHUNKS_LOG2), USUAL_CHUNK_LOG2);
    return AS(U32, MAX(MAX(usual, MIN_CHUNK_LOG2), SUB(size, MAX_CHUNKS_LOG2)));
}

static Value chunk_count(Builder *b, Value length) {
    return AS(U32, ADD(SHR(SUB(length, 1), chunk_shift(b, length)), 1));
}

static Chunks number_chunks(Lowering *l, Value length) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Value ends = warp_prefix_sum(b, warp, chunk_count(b, length));
    return (Chunks){ends, value_in_lane(b, warp, ends, u32(warp.most - 1))};
}

/* One lane's range as the whole warp sees it, with the numbers of its chunks. */
typedef struct Range {
    Value owner, first, end;
    Work work;
} Range;

static Range range_of_chunk(Lowering *l, Work work, Chunks chunks, Value chunk) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Range range = {.owner = lowest_one(b, ballot(b, warp, LT(chunk, chunks.ends)))};
    range.work = work_of_lane(l, work, range.owner);
    range.end = value_in_lane(b, warp, chunks.ends, range.owner);
    range.first = SUB(range.end, chunk_count(b, range.work.length));
    return range;
}

static States fold_chunk(Lowering *l, Inner *inner, const Range *range, Value chunk) {
    Builder *b = l->b;
    Work part = chunk_of(b, range->work, SUB(chunk, range->first), chunk_shift(b, range->work.length));
    return fold_range(l, inner, part, (Team){TEAM_WARP, lane_idx(b), team_warp(l).count});
}

static Place partials_place(Place job, Work work) {
    return offset_place(job, end_of_work(work));
}

/* Has the chunks from `next` on done by helpers, if there are any. */
static void try_to_post(Lowering *l, const Inner *inner, Work work, Chunks chunks, Value next, Value job) {
    Builder *b = l->b;
    Value bytes = ADD(MUL(AS(I64, chunks.total), record_size(inner->models)), end_of_work(work));
    SET(job, open_job(l, inner->board, bytes));
    WHEN (NE(job, 0)) {
        Place place = place_of_job(l, inner->board, job);
        store_work(l, place, work);
        WHEN (EQ(lane_idx(b), 0)) write_memory(b, offset_place(place, JOB_NOTES), next);
        run_job(l, inner->board, job, inner->job_kind, CEIL_DIV(SUB(chunks.total, next), team_warp_count(l)));
    }
}

void help_along(Lowering *l, Place job, Value task, void *context) {
    Builder *b = l->b;
    Inner *inner = context;
    WHEN (is_team_thread(l)) {
        Value chunk =
            ADD(ADD(read_memory(b, offset_place(job, JOB_NOTES), U32), MUL(task, team_warp_count(l))),
                warp_idx(b));
        chunk = value_in_lane(b, team_warp(l), chunk, u32(0));
        Work work = load_work(l, inner, job, lane_idx(b));
        Chunks chunks = number_chunks(l, work.length);
        WHEN (LT(chunk, chunks.total)) {
            Range range = range_of_chunk(l, work, chunks, chunk);
            States partials = fold_chunk(l, inner, &range, chunk);
            WHEN (EQ(lane_idx(b), 0))
                store_states(l, indexed_place(b, partials_place(job, work), chunk, record_size(partials)),
                             partials);
        }
    }
}

static void run_long(Lowering *l, Inner *inner, Work work) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Chunks chunks = number_chunks(l, work.length);
    Value next = VARIABLE(u32(0)), job = VARIABLE(u32(0));
    LOOP (ranges) {
        Range range = range_of_chunk(l, work, chunks, next);
        Value run = CEIL_DIV(SUB(range.end, range.first), warp.most),
              own_first = ADD(range.first, MUL(lane_idx(b), run));
        States held = new_states_like(l, inner->models);
        LOOP (alone) {
            WHEN (AND(EQ(job, 0), GE(SUB(chunks.total, next), MIN_POSTED_CHUNKS)))
                try_to_post(l, inner, work, chunks, next, job);
            build_break_if(b, NE(job, 0), alone);
            States partials = shuffle_states(l, warp, "idx", fold_chunk(l, inner, &range, next), u32(0));
            WHEN (LT(SUB(next, own_first), run)) merge_states(l, held, partials);
            SET(next, ADD(next, 1));
            build_break_if(b, EQ(next, range.end), alone);
        }
        if (held.count)
            WHEN (NE(job, 0))
                merge_records(l, held, partials_place(place_of_job(l, inner->board, job), work),
                              record_size(held), MAX(next, own_first), MIN(ADD(own_first, run), range.end),
                              8);
        WHEN (GT(SUB(range.end, range.first), 1)) reduce_in_warp(l, warp, held);
        States total = shuffle_states(l, warp, "idx", held, u32(0));
        WHEN (EQ(lane_idx(b), range.owner)) feed_targets(l, inner, total);
        SET(next, range.end);
        build_break_if(b, EQ(next, chunks.total), ranges);
    }
}

void run_along(Lowering *l, Inner *inner, Work work) {
    Builder *b = l->b;
    run_short(l, inner, work);
    if (!inner->board) return;
    Value is_long = GT(work.length, short_length(l, inner));
    WHEN (any_in_warp(b, team_warp(l), is_long))
        run_long(l, inner, (Work){work.begin, SELECT(is_long, work.length, i64(0)), work.captures});
}
