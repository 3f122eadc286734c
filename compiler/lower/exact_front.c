#include "compiler/lower/exact_front.h"

#include "compiler/lower/exact.h"
#include "compiler/lower/memory.h"

/* The values of a bin span 24 + 15 bits, which leaves an f64 room for 2^14 of them. */
enum { BIN_COUNT = 16, BIN_CAPACITY = 1 << 14 };

struct ExactFront {
    State state;
    uint32_t room;
    uint32_t feeds_per_tile;
    Value feeds;       /* f32: how many the bins may hold by now */
    Value has_spilled; /* f64: whether this thread has used the limbs */
};

static bool has_bins(const ExactFront *front) {
    return loaded_scalar(front->state.monoid->reducer->type->scalar) == F32;
}

static Place bin_place(Lowering *l, const ExactFront *front, Value bin) {
    Builder *b = l->b;
    return indexed_place(b, indexed_place(b, loop_room_place(l, front->room), thread_idx(b), 8), bin,
                         8 * l->block_size);
}

/* One set for each lane, so that a warp's lanes never meet. */
static Limbs shared_limbs(Lowering *l, const ExactFront *front) {
    Builder *b = l->b;
    return (Limbs){indexed_place(b, loop_room_place(l, front->room), lane_idx(b), 8), 8 * WARP_SIZE, true};
}

ExactFront *begin_exact_front(Lowering *l, State state, uint32_t feeds_per_tile) {
    Builder *b = l->b;
    ExactFront *front = NEW(l->unit, ExactFront);
    *front = (ExactFront){.state = state, .feeds_per_tile = feeds_per_tile};
    uint32_t words = has_bins(front) ? BIN_COUNT * l->block_size : state.monoid->limb_count * WARP_SIZE;
    if (8 * words > shared_budget(l) || (has_bins(front) && feeds_per_tile > BIN_CAPACITY)) return NULL;
    front->room = reserve_loop_room(l, 8 * words);
    front->feeds = VARIABLE(u32(0));
    front->has_spilled = VARIABLE(boolean(false));
    COUNT (word, thread_idx(b), u32(words), l->block_size)
        write_memory(b, indexed_place(b, loop_room_place(l, front->room), word, 8), i64(0));
    if (!has_bins(front)) sync_block(b);
    return front;
}

void feed_exact_front(Lowering *l, const ExactFront *front, Value value) {
    Builder *b = l->b;
    if (has_bins(front)) {
        Place bin = bin_place(l, front, AND(SHR(BITS_AS(U32, value), 27), BIN_COUNT - 1));
        write_memory(b, bin, ADD(read_memory(b, bin, F64), AS(F64, value)));
        return;
    }
    Value rest = absorb(l, front->state, value);
    WHEN (NE(rest, 0)) {
        spill(l, front->state.monoid, shared_limbs(l, front), rest);
        SET(front->has_spilled, boolean(true));
    }
}

static void empty_bins(Lowering *l, const ExactFront *front) {
    Builder *b = l->b;
    COUNT (bin, u32(0), u32(BIN_COUNT), 1) {
        Place place = bin_place(l, front, bin);
        Value total = read_memory(b, place, F64);
        WHEN (NE(total, 0)) {
            feed_state(l, front->state, (Values){&total, 1, 1});
            write_memory(b, place, real(F64, 0));
        }
    }
    SET(front->feeds, u32(0));
}

void end_exact_tile(Lowering *l, const ExactFront *front) {
    Builder *b = l->b;
    if (!has_bins(front)) return;
    SET(front->feeds, ADD(front->feeds, front->feeds_per_tile));
    WHEN (GT(front->feeds, BIN_CAPACITY - front->feeds_per_tile)) empty_bins(l, front);
}

void end_exact_front(Lowering *l, const ExactFront *front) {
    Builder *b = l->b;
    if (has_bins(front))
        empty_bins(l, front);
    else
        WHEN (AND(any_in_block(b, front->has_spilled), LT(thread_idx(b), WARP_SIZE)))
            merge_limbs(l, front->state, shared_limbs(l, front));
}
