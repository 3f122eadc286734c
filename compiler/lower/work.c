/* Hands an inner range, and its captures, from lane to lane or through a job. */
#include "compiler/lower/board.h"
#include "compiler/lower/inner.h"
#include "compiler/lower/sweep.h"

Work work_of_lane(Lowering *l, Work work, Value lane) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Work copy = {value_in_lane(b, warp, work.begin, lane), value_in_lane(b, warp, work.length, lane), {0}};
    EACH (Value, capture, work.captures) PUSH(l->unit, copy.captures, value_in_lane(b, warp, *capture, lane));
    return copy;
}

Value count_chunks(Builder *b, Value length, Value shift) {
    return AS(U32, ADD(SHR(SUB(length, 1), shift), 1));
}

Work chunk_of(Builder *b, Work work, Value chunk, Value shift) {
    Value skipped = SHL(AS(I64, chunk), shift);
    return (Work){ADD(work.begin, skipped), MIN(SUB(work.length, skipped), SHL(i64(1), shift)),
                  work.captures};
}

static Place field_place(Place own, uint32_t field) {
    return offset_place(own, field * 8 * WARP_SIZE);
}
uint32_t end_of_work(Work work) {
    return JOB_HEADER_BYTES + (2 + work.captures.count) * 8 * WARP_SIZE;
}

void store_work(Lowering *l, Place job, Work work) {
    Builder *b = l->b;
    Place own = indexed_place(b, offset_place(job, JOB_HEADER_BYTES), lane_idx(b), 8);
    write_memory(b, field_place(own, 0), work.begin);
    write_memory(b, field_place(own, 1), work.length);
    for (uint32_t i = 0; i < work.captures.count; i++)
        write_memory(b, field_place(own, 2 + i), work.captures.at[i]);
}

Work load_work(Lowering *l, const Inner *inner, Place job, Value lane) {
    Builder *b = l->b;
    Place own = indexed_place(b, offset_place(job, JOB_HEADER_BYTES), lane, 8);
    Work work = {read_memory(b, field_place(own, 0), I64), read_memory(b, field_place(own, 1), I64), {0}};
    for (uint32_t i = 0; i < inner->captures.count; i++)
        PUSH(l->unit, work.captures, read_memory(b, field_place(own, 2 + i), inner->captures.at[i].type));
    return work;
}
