/* A turn of several batches of short ranges. The batches lie far apart, so that a stretch of long ranges is
 * spread over as many warps as it would be singly. A batch costs what its longest range does, so a turn's
 * ranges are dealt to its batches by length. Which lane owns an iteration changes no bits. */
#include "compiler/lower/loops/loops.h"
#include "compiler/lower/loops/nest.h"
#include "compiler/lower/loops/prefetch.h"
#include "compiler/lower/memory.h"

/* A turn's iterations are numbered by a byte, and so is each class's count in a u64. */
enum { TURN_ITERATIONS = TURN_BATCHES * WARP_SIZE, CLASSES = 8 };
_Static_assert(TURN_ITERATIONS <= 1 << 8, "a byte cannot number a turn's iterations");

typedef struct Batches {
    Nest *nest;
    Value begin, count, pitch; /* planned; a turn's batches are `pitch` apart */
    uint32_t room;             /* for each warp, its turn's numbers in the order that it takes them */
} Batches;

static Value position_of(Builder *b, const Batches *batches, Value start, Value number) {
    return ADD(ADD(start, AS(I64, AND(number, WARP_SIZE - 1))),
               MUL(AS(I64, DIV(number, WARP_SIZE)), batches->pitch));
}

static Place order_place(Lowering *l, const Batches *batches, Value place) {
    Builder *b = l->b;
    return indexed_place(b, loop_room_place(l, batches->room), ADD(MUL(warp_idx(b), TURN_ITERATIONS), place),
                         1);
}

/* The longest come first. Up to 32 items a class is a power of two, as the tiles of an owner are about. A
 * wrong guess at a huge range only costs time. */
static Value class_of(Builder *b, const InnerPlan *inner, Value length) {
    Value size = MIN(bit_length(b, BITS_AS(U32, SUB(MAX(length, 1), 1))), CLASSES - 2);
    return SELECT(GT(length, inner->short_length), u32(0), SUB(u32(CLASSES - 1), size));
}

/* A counting sort, in which each lane has neighbouring iterations from `first`. */
static void sort_by_length(Lowering *l, const Batches *batches, const Peek *peek, Value first,
                           Value is_sorted) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    const InnerPlan *inner = &peek->inner->plan;
    Value lengths[TURN_BATCHES], shifts[TURN_BATCHES], longest = i32(0), counts = constant(U64, 0),
                                                       one = constant(U64, 1);
    for (uint32_t k = 0; k < TURN_BATCHES; k++) {
        peek_at(l, peek, ADD(first, k));
        lengths[k] = SUB(AS(I32, lowered(l, inner->loop->operands.at[1])),
                         AS(I32, lowered(l, inner->loop->operands.at[0])));
        longest = MAX(longest, lengths[k]);
        if (PEEK_PREFETCH && k % PEEK_PREFETCH == 0) prefetch_first_items(l, peek->inner);
    }
    SET(is_sorted, any_in_warp(b, warp, GT(longest, batches->nest->plan->even_length)));
    WHEN (is_sorted) {
        for (uint32_t k = 0; k < TURN_BATCHES; k++) {
            shifts[k] = MUL(class_of(b, inner, lengths[k]), 8);
            counts = ADD(counts, SHL(one, shifts[k]));
        }
        Value through = warp_prefix_sum(b, warp, counts), totals = value_in_last_lane(b, warp, through);
        /* The product adds each class's total to the places of all later ones. Only an empty class can
         * overflow. */
        Value places = ADD(SUB(through, counts), MUL(totals, constant(U64, 0x0101010101010100)));
        sync_warp(b, warp);
        for (uint32_t k = 0; k < TURN_BATCHES; k++) {
            Place place = order_place(l, batches, AND(AS(U32, SHR(places, shifts[k])), 0xff));
            add_operand(b, build_write(b, place, U8), AS(I32, ADD(MUL(lane_idx(b), TURN_BATCHES), k)));
            places = ADD(places, SHL(one, shifts[k]));
        }
        sync_warp(b, warp);
    }
}

static void visit_turn(Lowering *l, const Sweep *sweep, Value start) {
    Builder *b = l->b;
    const Batches *batches = sweep->context;
    Nest *nest = batches->nest;
    const Inner *inner = nest->inners.at[0];
    Value own = position_of(b, batches, start, MUL(lane_idx(b), TURN_BATCHES)),
          is_sorted = VARIABLE(boolean(false));
    Value turn = MUL(sweep->shares, (int64_t)WARP_SIZE * team_warp_count(l)), later = ADD(own, turn);
    Lookahead ahead = begin_lookahead(l, nest->loop, inner, ADD(batches->begin, later), turn,
                                      AND(LT(later, batches->count), nest->plan->is_tiny));
    Peek peek = find_peek(l, nest->loop, inner);
    Value first = ADD(batches->begin, MIN(own, SUB(batches->count, TURN_BATCHES)));
    if (peek.inner) {
        WHEN (nest->plan->is_tiny) {
            peek_at(l, &peek, first);
            touch_first_items(l, inner, (BATCHED_MEAN + 1) * TURN_BATCHES);
            begin_else(b);
            sort_by_length(l, batches, &peek, first, is_sorted);
        }
    }
    Value lane = hidden_from_assembler(b, l->block_size, lane_idx(b));
    COUNT (taken, u32(0), u32(TURN_ITERATIONS), WARP_SIZE) {
        Value place = ADD(taken, lane), number = VARIABLE(place);
        WHEN (is_sorted) SET(number, AS(U32, read_memory(b, order_place(l, batches, place), U8)));
        Value position = position_of(b, batches, start, number);
        bind_value(&l->copier, nest->loop->results.at[0], ADD(batches->begin, position));
        lower_owned_body(l, nest, LT(position, batches->count));
    }
    end_lookahead(l, &ahead);
}

void lower_batches(Lowering *l, const LoopPlan *plan) {
    Builder *b = l->b;
    const Value *range = plan->loop->operands.at;
    Batches batches = {.begin = range[0], .count = range_length(b, range[0], range[1])};
    batches.pitch = MUL(CEIL_DIV(batches.count, TURN_ITERATIONS), WARP_SIZE);
    batches.room = reserve_loop_room(l, TURN_ITERATIONS * team_warp_count(l));
    Sweep sweep = {
        .count = batches.pitch, .owners = i64(WARP_SIZE), .visit = visit_turn, .context = &batches};
    batches.nest = begin_nest(l, plan, &sweep);
    run_sweep(l, &sweep);
}
