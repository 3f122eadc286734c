/* Inner ranges whose neighbours in memory belong to the neighbouring lanes, as columns do. Each lane folds
 * its own range, so that the warp's loads coalesce. A range is a chain of pieces, and a piece a chain of
 * chunks; a helping block takes one piece of every lane's range, and spreads its chunks over its threads. */
#include "compiler/lower/loops/inner.h"
#include "compiler/lower/loops/sweep.h"
#include "compiler/lower/loops/work_sharing.h"
#include "compiler/lower/memory.h"

enum { NOTE_FIRST_PIECE = JOB_NOTES, NOTE_SPAN = JOB_NOTES + 4 };

static States fold_chunk(Lowering *l, Inner *inner, Work work, Value chunk) {
    return fold_range(l, inner, chunk_of(l->b, inner, work, chunk),
                      (Team){TEAM_COLUMN, u32(0), u32(1), 0, {0}});
}

/* The record of a lane's piece k is the k-th after this, at `piece_stride`. */
static Place partials_place(Builder *b, const Inner *inner, Place job, Work work, Value lane) {
    return indexed_place(b, offset_place(job, end_of_work(work)), lane, record_size(inner->models));
}

static uint32_t piece_stride(const Lowering *l, const Inner *inner) {
    return team_warp(l).most * record_size(inner->models);
}

void help_columns(Lowering *l, Place job, Value task, void *context) {
    Builder *b = l->b;
    Inner *inner = context;
    uint32_t size = record_size(inner->models), threads = team_warp(l).most * team_warp_count(l);
    uint32_t room = smaller(larger(shared_budget(l), MIN_EXCHANGED_BYTES), MAX_EXCHANGED_BYTES);
    uint32_t slots = larger(floor_power_of_two(room / larger(size, 1)), WARP_SIZE);

    /* The first `span` lanes have ranges. Thread `row * span + lane` takes chunks of that lane's. */
    Value span = read_memory(b, offset_place(job, NOTE_SPAN), U32), shift = count_ones(b, SUB(span, 1));
    Value thread = thread_idx(b), row = SHR(thread, shift), lane = AND(thread, SUB(span, 1));
    Value piece = ADD(read_memory(b, offset_place(job, NOTE_FIRST_PIECE), U32), task),
          first = MUL(piece, PIECE_CHUNKS);
    Work work = load_work(l, inner, job, lane);
    Value end = MIN(ADD(first, PIECE_CHUNKS), count_chunks(b, inner, work.length));
    /* A lane's records lie together, and an odd pitch puts the lanes' in different banks. */
    Value round_chunks = MIN(SHR(u32(slots), shift), PIECE_CHUNKS);
    Place all = scratch_place(l, (slots + smaller(slots / 2, WARP_SIZE)) * size);
    Place records = indexed_place(b, all, MUL(lane, OR(round_chunks, 1)), size);
    States total = new_states_like(l, inner->models);
    COUNT (round, first, ADD(first, PIECE_CHUNKS), round_chunks) {
        Value count = MIN(SUB(MAX(end, round), round), round_chunks);
        WHEN (is_team_thread(l))
            COUNT (at, row, count, SHR(u32(threads), shift))
                store_states(l, indexed_place(b, records, at, size),
                             fold_chunk(l, inner, work, ADD(round, at)));
        sync_block(b);
        WHEN (EQ(row, 0)) merge_records(l, total, records, size, u32(0), count, 8);
        sync_block(b);
    }
    WHEN (EQ(row, 0))
        store_states(
            l, indexed_place(b, partials_place(b, inner, job, work, thread), piece, piece_stride(l, inner)),
            total);
}

/* Has the pieces from `next` on done by helpers, if there are any, and gives whether they were. */
static Value try_to_post(Lowering *l, const Inner *inner, Work work, Value next, Value most_pieces,
                         States total) {
    Builder *b = l->b;
    Value bytes = ADD(MUL(AS(I64, most_pieces), piece_stride(l, inner)), end_of_work(work));
    Value job = open_job(l, inner->board, bytes);
    WHEN (NE(job, 0)) {
        Place place = place_of_job(l, inner->board, job);
        Value lanes = bit_length(b, ballot(b, team_warp(l), GT(work.length, 0)));
        store_work(l, place, work);
        WHEN (EQ(lane_idx(b), 0)) {
            write_memory(b, offset_place(place, NOTE_FIRST_PIECE), next);
            write_memory(b, offset_place(place, NOTE_SPAN), build_power_of_two(b, lanes, WARP_SIZE));
        }
        run_job(l, inner->board, job, inner->job_kind, SUB(most_pieces, next), bytes);
        Value pieces = CEIL_DIV(count_chunks(b, inner, work.length), PIECE_CHUNKS);
        if (total.count)
            merge_records(l, total, partials_place(b, inner, place, work, lane_idx(b)),
                          piece_stride(l, inner), next, pieces, WARP_SIZE);
    }
    return NE(job, 0);
}

void run_columns(Lowering *l, Inner *inner, Work work) {
    Builder *b = l->b;
    if (inner->plan.scan) {
        WHEN (GT(work.length, 0))
            feed_targets(l, inner, fold_range(l, inner, work, (Team){TEAM_COLUMN, u32(0), u32(1), 0, {0}}));
        return;
    }
    Value chunks = count_chunks(b, inner, work.length),
          most_chunks = warp_total(b, team_warp(l), OP_MAX, chunks);
    Value most_pieces = CEIL_DIV(most_chunks, PIECE_CHUNKS);
    States total = new_states_like(l, inner->models);
    SCOPE (pieces) {
        COUNT (piece, u32(0), most_pieces, 1) {
            Value first = MUL(piece, PIECE_CHUNKS);
            if (inner->board)
                WHEN (GT(SUB(most_chunks, first), inner->plan.short_length / COLUMN_CHUNK))
                    build_break_if(b, try_to_post(l, inner, work, piece, most_pieces, total), pieces);
            States part = new_states_like(l, total);
            COUNT (chunk, first, MIN(ADD(first, PIECE_CHUNKS), chunks), 1)
                merge_states(l, part, fold_chunk(l, inner, work, chunk));
            merge_states(l, total, part);
        }
    }
    WHEN (GT(work.length, 0)) feed_targets(l, inner, total);
}
