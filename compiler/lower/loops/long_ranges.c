/* A long inner range whose items are neighbours is cut into chunks for whole warps: lane k joins the k-th run
 * of chunks, then the lanes join. */
#include "compiler/lower/loops/inner.h"
#include "compiler/lower/loops/sweep.h"
#include "compiler/lower/loops/work_sharing.h"
#include "compiler/lower/reducers/teams.h"

/* The chunks of all lanes' ranges are numbered through; `ends` is the number after this lane's last. */
typedef struct Chunks {
    Value ends, total;
} Chunks;

static Chunks number_chunks(Lowering *l, const Inner *inner, Value length) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Value ends = warp_prefix_sum(b, warp, count_chunks(b, inner, length));
    return (Chunks){ends, value_in_last_lane(b, warp, ends)};
}

/* One lane's range as the whole warp sees it, with the numbers of its chunks. */
typedef struct Range {
    Value owner, first, end;
    Work work;
} Range;

static Range range_of_chunk(Lowering *l, const Inner *inner, Work work, Chunks chunks, Value chunk) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Range range = {.owner = lowest_one(b, ballot(b, warp, LT(chunk, chunks.ends)))};
    range.work = work_of_lane(l, work, range.owner);
    range.end = value_in_lane(b, warp, chunks.ends, range.owner);
    range.first = SUB(range.end, count_chunks(b, inner, range.work.length));
    return range;
}

static States fold_chunk(Lowering *l, Inner *inner, const Range *range, Value chunk) {
    Builder *b = l->b;
    Work part = chunk_of(b, inner, range->work, SUB(chunk, range->first));
    return fold_range(l, inner, part, (Team){TEAM_WARP, lane_idx(b), team_warp(l).count, 0, {0}});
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
        run_job(l, inner->board, job, inner->job_kind, CEIL_DIV(SUB(chunks.total, next), team_warp_count(l)),
                bytes);
    }
}

void help_rows(Lowering *l, Place job, Value task, void *context) {
    Builder *b = l->b;
    Inner *inner = context;
    WHEN (is_team_thread(l)) {
        Value chunk =
            ADD(ADD(read_memory(b, offset_place(job, JOB_NOTES), U32), MUL(task, team_warp_count(l))),
                warp_idx(b));
        chunk = value_in_lane(b, team_warp(l), chunk, u32(0));
        Work work = load_work(l, inner, job, lane_idx(b));
        Chunks chunks = number_chunks(l, inner, work.length);
        WHEN (LT(chunk, chunks.total)) {
            Range range = range_of_chunk(l, inner, work, chunks, chunk);
            States partials = fold_chunk(l, inner, &range, chunk);
            WHEN (EQ(lane_idx(b), 0))
                store_states(l, indexed_place(b, partials_place(job, work), chunk, record_size(partials)),
                             partials);
        }
    }
}

/* Where a warp stands in its chunks. Lane k holds the join of the k-th run of the current range's. */
typedef struct Progress {
    Value next, job; /* variables */
    Value own_first, own_end;
    States held;
} Progress;

/* Ends early if the rest is posted. */
static void fold_chunks(Lowering *l, Inner *inner, Work work, Chunks chunks, const Range *range,
                        const Progress *p) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    LOOP (own_chunks) {
        build_break_if(b, any_in_warp(b, warp, GE(p->next, range->end)), own_chunks);
        WHEN (AND(EQ(p->job, 0), GE(SUB(chunks.total, p->next), MIN_POSTED_CHUNKS)))
            try_to_post(l, inner, work, chunks, p->next, p->job);
        build_break_if(b, NE(p->job, 0), own_chunks);
        States partials = shuffle_states(l, warp, "idx", fold_chunk(l, inner, range, p->next), u32(0));
        WHEN (AND(GE(p->next, p->own_first), LT(p->next, p->own_end))) merge_states(l, p->held, partials);
        SET(p->next, ADD(p->next, 1));
    }
}

static void run_long(Lowering *l, Inner *inner, Work work) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Chunks chunks = number_chunks(l, inner, work.length);
    Progress p = {.next = VARIABLE(u32(0)), .job = VARIABLE(u32(0))};
    LOOP (ranges) {
        Range range = range_of_chunk(l, inner, work, chunks, p.next);
        Value run = CEIL_DIV(SUB(range.end, range.first), warp.most);
        p.own_first = ADD(range.first, MUL(lane_idx(b), run));
        p.own_end = MIN(ADD(p.own_first, run), range.end);
        p.held = new_states_like(l, inner->models);
        fold_chunks(l, inner, work, chunks, &range, &p);
        if (p.held.count)
            WHEN (NE(p.job, 0))
                merge_records(l, p.held, partials_place(place_of_job(l, inner->board, p.job), work),
                              record_size(p.held), MAX(p.next, p.own_first), p.own_end, 8);
        WHEN (GT(SUB(range.end, range.first), 1)) reduce_in_warp(l, warp, p.held);
        States total = shuffle_states(l, warp, "idx", p.held, u32(0));
        WHEN (EQ(lane_idx(b), range.owner)) feed_targets(l, inner, total);
        SET(p.next, range.end);
        build_break_if(b, EQ(p.next, chunks.total), ranges);
    }
}

void run_long_ranges(Lowering *l, Inner *inner, Work work) {
    Builder *b = l->b;
    Value is_long = GT(work.length, inner->plan.short_length);
    WHEN (any_in_warp(b, team_warp(l), is_long))
        run_long(l, inner, (Work){work.begin, SELECT(is_long, work.length, i64(0)), work.captures});
}
