/* A warp's turn is several batches of short ranges, which share its dealing and its waits for memory. Tiny
 * ranges are neighbours, whose items it first loads into the L1 cache. A batch costs what its longest range
 * does, so with a costly body it sorts them by length instead. Which lane owns an iteration changes no bits.
 */
#include "compiler/lower/loops/loops.h"
#include "compiler/lower/loops/nest.h"
#include "compiler/lower/loops/prefetch.h"
#include "compiler/lower/memory.h"

/* A turn's iterations are numbered by a byte, and so is each class's count in a u64. */
enum { TURN_ITERATIONS = TURN_BATCHES * WARP_SIZE, CLASSES = 8 };
_Static_assert(TURN_ITERATIONS <= 1 << 8, "a byte cannot number a turn's iterations");

typedef struct Batches {
    Nest *nest;
    Value begin, count, pitch; /* planned; a turn's batches begin `pitch` apart */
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
static void sort_by_length(Lowering *l, const Batches *batches, const Peek *peek, Value first) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    const InnerPlan *inner = &peek->inner->plan;
    const Value *range = inner->loop->operands.at;
    Value shifts[TURN_BATCHES], counts = constant(U64, 0), one = constant(U64, 1);
    for (uint32_t k = 0; k < TURN_BATCHES; k++) {
        peek_at(l, peek, ADD(first, k));
        shifts[k] =
            MUL(class_of(b, inner, SUB(AS(I32, lowered(l, range[1])), AS(I32, lowered(l, range[0])))), 8);
        counts = ADD(counts, SHL(one, shifts[k]));
    }
    Value through = warp_prefix_sum(b, warp, counts), totals = value_in_last_lane(b, warp, through);
    /* The product adds each class's total to the places of all later ones. Only an empty class can overflow.
     */
    Value places = ADD(SUB(through, counts), MUL(totals, constant(U64, 0x0101010101010100)));
    sync_warp(b, warp);
    for (uint32_t k = 0; k < TURN_BATCHES; k++) {
        Place place = order_place(l, batches, AND(AS(U32, SHR(places, shifts[k])), 0xff));
        add_operand(b, build_write(b, place, U8), AS(I32, ADD(MUL(lane_idx(b), TURN_BATCHES), k)));
        places = ADD(places, SHL(one, shifts[k]));
    }
    sync_warp(b, warp);
}

static void visit_batch(Lowering *l, const Batches *batches, Value position) {
    Builder *b = l->b;
    bind_value(&l->copier, batches->nest->loop->results.at[0], ADD(batches->begin, position));
    lower_owned_body(l, batches->nest, LT(position, batches->count));
}

/* The position of the first of a lane's neighbours, or of the last ones that exist. */
static Value first_peeked(Builder *b, const Batches *batches, Value start) {
    return MIN(position_of(b, batches, start, MUL(lane_idx(b), TURN_BATCHES)),
               SUB(batches->count, TURN_BATCHES));
}

static void visit_sorted(Lowering *l, const Sweep *sweep, Value start) {
    Builder *b = l->b;
    const Batches *batches = sweep->context;
    Peek peek = find_peek(l, sweep->loop, batches->nest->inners.at[0]);
    if (peek.inner) sort_by_length(l, batches, &peek, ADD(batches->begin, first_peeked(b, batches, start)));
    COUNT (taken, u32(0), u32(TURN_ITERATIONS), WARP_SIZE) {
        Value place = ADD(taken, lane_idx(b));
        Value number = peek.inner ? AS(U32, read_memory(b, order_place(l, batches, place), U8)) : place;
        visit_batch(l, batches, position_of(b, batches, start, number));
    }
}

static void visit_tiny(Lowering *l, const Sweep *sweep, Value start) {
    Builder *b = l->b;
    const Batches *batches = sweep->context;
    const Inner *inner = batches->nest->inners.at[0];
    Value first = first_peeked(b, batches, start),
          turn = MUL(sweep->shares, (int64_t)TURN_ITERATIONS * team_warp_count(l));
    Value later = ADD(first, turn);
    Lookahead ahead =
        begin_lookahead(l, sweep->loop, inner, ADD(batches->begin, later), turn, LT(later, batches->count));
    Peek peek = find_peek(l, sweep->loop, inner);
    if (peek.inner) {
        peek_at(l, &peek, ADD(batches->begin, first));
        touch_first_items(l, inner, BATCHED_MEAN * TURN_BATCHES);
    }
    Value position = VARIABLE(ADD(start, AS(I64, lane_idx(b))));
    COUNT (batch, u32(0), u32(TURN_BATCHES), 1) {
        visit_batch(l, batches, build_snapshot(b, position));
        SET(position, ADD(position, WARP_SIZE));
    }
    end_lookahead(l, &ahead);
}

void lower_batches(Lowering *l, const LoopPlan *plan) {
    Builder *b = l->b;
    Batches batches = {
        .begin = plan->loop->operands.at[0], .count = loop_length(b, plan->loop), .pitch = i64(WARP_SIZE)};
    Sweep sweep = {
        .count = batches.count, .owners = i64(TURN_ITERATIONS), .visit = visit_tiny, .context = &batches};
    if (plan->owners.sorts) {
        /* Batches that lie far apart spread a stretch of long ranges over as many warps as single ones would.
         */
        sweep.count = batches.pitch = MUL(CEIL_DIV(batches.count, TURN_ITERATIONS), WARP_SIZE);
        sweep.owners = i64(WARP_SIZE);
        sweep.visit = visit_sorted;
        batches.room = reserve_loop_room(l, TURN_ITERATIONS * team_warp_count(l));
    }
    batches.nest = begin_nest(l, plan, &sweep);
    run_sweep(l, &sweep);
}
