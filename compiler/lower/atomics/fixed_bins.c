#include "compiler/lower/atomics/fixed_bins.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/memory.h"

/* The largest of a thread's first values becomes about 2^39. Every f32 from 2^23 up is whole. Each of at most
 * 1024 threads may add 2^52 in all, counted in upper halves, so no entry overflows. */
enum { SAMPLES = 8, USUAL_LOG2 = 39, WHOLE_LOG2 = 23, THREAD_BUDGET = 1 << 20 };

struct FixedBins {
    Storage *array;
    uint32_t room;
    const WideBins *wide; /* if not NULL, they lie there instead */
    Value entries;        /* planned. All the lower halves come first, then all the upper ones */
    uint32_t scale_room;
    Value is_used, groups, copies; /* the same in all threads */
    Value own_copy;                /* the address of this thread's entry for group 0 */

    Value scale; /* an f32; 0 until this thread knows it */
    Value samples, largest;
    Value spent;
    Value recent_entry, recent_sum; /* feeds of one group in a row join here first */
};

static Place entry_place(Lowering *l, const FixedBins *bins, Value entry) {
    return indexed_place(l->b, bins->wide ? bins->wide->first : loop_room_place(l, bins->room), entry, 4);
}
static Place upper_place(Builder *b, const FixedBins *bins, Place lower) {
    return indexed_place(b, lower, bins->entries, 4);
}

static FixedBins *start_fixed_bins(Lowering *l, FixedBins layout) {
    Builder *b = l->b;
    FixedBins *bins = NEW(l->unit, FixedBins);
    *bins = layout;
    bins->scale_room = reserve_loop_room(l, 4);
    bins->scale = VARIABLE(real(F32, 0));
    bins->samples = VARIABLE(SELECT(bins->is_used, u32(0), u32(SAMPLES)));
    bins->largest = VARIABLE(u32(0));
    bins->spent = VARIABLE(u32(0));
    bins->recent_sum = VARIABLE(i64(0));
    WHEN (is_first_thread(l)) write_memory(b, loop_room_place(l, bins->scale_room), u32(0));
    COUNT (entry, thread_idx(b), AS(U32, SELECT(bins->is_used, MUL(bins->groups, bins->copies), i64(0))),
           l->block_size) {
        write_memory(b, entry_place(l, bins, entry), u32(0));
        write_memory(b, upper_place(b, bins, entry_place(l, bins, entry)), u32(0));
    }
    bins->own_copy =
        bins->wide ? place_address(b, bins->wide->first) : own_copy_address(l, bins->room, bins->copies, 4);
    bins->recent_entry = VARIABLE(bins->own_copy);
    return bins;
}

FixedBins *begin_fixed_bins(Lowering *l, Storage *array, Value groups, uint32_t room, uint32_t entries,
                            Value is_used) {
    Builder *b = l->b;
    Value spare = DIV(i64(entries), build_power_of_two(b, groups, entries));
    Value copies = MIN(spare, smaller(floor_power_of_two(l->block_size), WARP_SIZE));
    return start_fixed_bins(l, (FixedBins){array, room, .entries = i64(entries), .is_used = is_used,
                                           .groups = groups, .copies = copies});
}

FixedBins *begin_wide_fixed_bins(Lowering *l, const WideBins *wide) {
    return start_fixed_bins(l,
                            (FixedBins){wide->array, .wide = wide, .entries = wide->groups,
                                        .is_used = boolean(true), .groups = wide->groups, .copies = i64(1)});
}

static void add_recent(Builder *b, const FixedBins *bins) {
    Place lower = {SPACE_SHARED, bins->recent_entry, 0};
    Value low = AS(U32, bins->recent_sum), before = atomic(b, "add", lower, low, ORDER_RELAXED);
    Value high = AS(U32, SHR(ADD(bins->recent_sum, AS(I64, before)), 32));
    atomic(b, "add", upper_place(b, bins, lower), high, ORDER_RELAXED);
}

static void sample(Lowering *l, const FixedBins *bins, Value value) {
    Builder *b = l->b;
    WHEN (LT(bins->samples, SAMPLES)) {
        SET(bins->largest, MAX(bins->largest, SHR(SHL(BITS_AS(U32, value), 1), F32_MANTISSA_BITS + 1)));
        SET(bins->samples, ADD(bins->samples, 1));
        WHEN (EQ(bins->samples, SAMPLES)) {
            Value wanted = SHL(MIN(SUB(u32(2 * F32_BIAS + USUAL_LOG2), bins->largest), 2 * F32_BIAS - 1),
                               F32_MANTISSA_BITS);
            Value chosen =
                compare_and_swap(b, loop_room_place(l, bins->scale_room), u32(0), wanted, ORDER_RELAXED);
            SET(bins->scale, BITS_AS(F32, SELECT(EQ(chosen, 0), wanted, chosen)));
        }
    }
}

void begin_unless_fixed(Lowering *l, const FixedBins *bins, Value index, Value value) {
    Builder *b = l->b;
    Value scaled = MUL(value, bins->scale), whole = AS(I64, scaled);
    Value spent = ADD(ADD(bins->spent, AS(U32, build_unary(b, OP_ABS, AS(I32, SHR(whole, 32))))), 1);
    Value is_whole =
        OR(GE(build_unary(b, OP_ABS, scaled), 1 << WHOLE_LOG2), AND(EQ(value, 0), bins->is_used));
    if (bins->wide) is_whole = AND(is_whole, LT(index, bins->groups));
    begin_if(b, AND(is_whole, LE(spent, THREAD_BUDGET)));
    Value entry = ADD(bins->own_copy, MUL(AS(U32, index), AS(U32, MUL(bins->copies, 4))));
    Value is_other = NE(entry, bins->recent_entry);
    WHEN (is_other) add_recent(b, bins);
    SET(bins->recent_sum, ADD(SELECT(is_other, i64(0), bins->recent_sum), whole));
    SET(bins->recent_entry, entry);
    SET(bins->spent, spent);
    begin_else(b);
    sample(l, bins, value);
}

void flush_fixed_bins(Lowering *l, const FixedBins *bins) {
    Builder *b = l->b;
    WHEN (NE(bins->recent_sum, 0)) add_recent(b, bins);
}

void end_fixed_bins(Lowering *l, const FixedBins *bins) {
    Builder *b = l->b;
    const Monoid *monoid = monoid_of(l->program, bins->array->reducer);
    Value copies = AS(U32, bins->copies), groups = SELECT(bins->is_used, bins->groups, i64(0));
    COUNT (group, thread_idx(b), AS(U32, groups), l->block_size) {
        Value total = VARIABLE(i64(0));
        COUNT (copy, u32(0), copies, 1) {
            Place lower =
                entry_place(l, bins, ADD(MUL(group, copies), XOR(copy, AND(group, SUB(copies, 1)))));
            Value upper = AS(I64, read_memory(b, upper_place(b, bins, lower), I32));
            SET(total, ADD(total, ADD(SHL(upper, 32), AS(I64, read_memory(b, lower, U32)))));
        }
        WHEN (NE(total, 0)) {
            Value exponent =
                SHR(read_memory(b, loop_room_place(l, bins->scale_room), U32), F32_MANTISSA_BITS);
            Value unit = AS(F64, BITS_AS(F32, SHL(SUB(u32(2 * F32_BIAS), exponent), F32_MANTISSA_BITS)));
            Value sum = MUL(AS(F64, total), unit);
            feed_element(l, bins->array, group, state_of(l, monoid, (Values){&sum, 1, 1}));
        }
    }
}
