#include "compiler/lower/atomics/short_limbs.h"

/* A window's limbs are followed by its tag: one more than the number of its first limb, or 0 while it is
 * unused. A number may begin in any of the first few, and covers three. */
enum { WINDOW_LIMBS = WINDOW_BYTES / 4 - 1, WINDOW_STARTS = WINDOW_LIMBS - 3 };

static Place tag_place(Place window) {
    return offset_place(window, 4 * WINDOW_LIMBS);
}

void clear_short_limbs(Builder *b, const Reducer *reducer, Place first) {
    for (uint32_t at = 0; at < short_limbs_size(reducer); at += 4)
        write_memory(b, offset_place(first, at), i32(0));
}

/* Gives what is left for the next limb. */
static Value add_to_short_limb(Builder *b, Place limb, Value amount) {
    Value sum = ADD(amount, AS(I64, atomic(b, "add", limb, AS(I32, amount), ORDER_RELAXED)));
    return SHR(ADD(sum, INT64_C(1) << 31), 32);
}

/* The last limb is above every number's bits, and has room for the carries of 2^41 items. */
static void add_with_carries(Builder *b, Place first, Value amount) {
    Place limb = {SPACE_SHARED, VARIABLE(place_address(b, first)), 0};
    Value rest = VARIABLE(amount);
    LOOP (carries) {
        SET(rest, add_to_short_limb(b, limb, rest));
        SET(limb.address, ADD(limb.address, 4));
        build_break_if(b, EQ(rest, 0), carries);
    }
}

/* Gives the window's tag, or 0 if there is none. */
static Value claim_window(Builder *b, const Monoid *monoid, Value may_claim, Place window, Value limb) {
    uint32_t last_tag = monoid->limb_count - INFINITY_LIMBS - WINDOW_LIMBS + 1;
    Value tag = VARIABLE(u32(0));
    WHEN (may_claim) {
        SET(tag, read_ordered(b, tag_place(window), U32, ORDER_RELAXED));
        WHEN (AND(EQ(tag, 0), LT(limb, last_tag + WINDOW_STARTS))) {
            Value wanted = MIN(SUB(MAX(limb, WINDOW_STARTS / 2), WINDOW_STARTS / 2 - 1), last_tag);
            Value earlier = compare_and_swap(b, tag_place(window), u32(0), wanted, ORDER_RELAXED);
            SET(tag, SELECT(EQ(earlier, 0), wanted, earlier));
        }
    }
    return tag;
}

static void add_digits(Builder *b, Place first, Digits digits) {
    Value parts[] = {AS(U32, digits.low), SHR(digits.low, 32), digits.high}, rest = i64(0);
    for (uint32_t i = 0; i < COUNT_OF(parts); i++) {
        rest = ADD(rest, SUB(XOR(AS(I64, parts[i]), digits.sign), digits.sign));
        if (i + 1 < COUNT_OF(parts))
            rest = add_to_short_limb(b, offset_place(first, 4 * i), rest);
        else
            add_with_carries(b, offset_place(first, 4 * i), rest);
    }
}

/* A zero adds nothing, and must not place the window. */
static void begin_unless_in_window(Lowering *l, Value exists, Place window, State fed) {
    Builder *b = l->b;
    Digits digits = digits_of(l, fed.monoid, fed.fields.at[0]);
    Value has_digits = NE(OR(digits.low, digits.high), 0);
    Value tag = claim_window(b, fed.monoid, AND(exists, has_digits), window, digits.first);
    Value start = SUB(ADD(digits.first, 1), tag), is_inside = AND(NE(tag, 0), LT(start, WINDOW_STARTS));
    WHEN (is_inside) add_digits(b, indexed_place(b, window, start, 4), digits);
    begin_if(b, AND(has_digits, NOT(is_inside)));
}

void begin_unless_short(Lowering *l, Value exist, Place first, State fed) {
    Builder *b = l->b;
    if (has_limb_window(fed.monoid->reducer)) {
        begin_unless_in_window(l, exist, first, fed);
        return;
    }
    ShiftedF32 item = shift_f32(b, fed);
    begin_if(b, AND(exist, item.is_finite));
    add_with_carries(b, indexed_place(b, first, item.limb, 4), item.amount);
    begin_else(b);
}

void add_short_limbs_to(Builder *b, const Reducer *reducer, Place cell, Place first) {
    Value tag = has_limb_window(reducer) ? read_memory(b, tag_place(first), U32) : u32(1);
    uint32_t count = has_limb_window(reducer) ? WINDOW_LIMBS : F32_LIMBS_BYTES / 4;
    COUNT (limb, u32(0), SELECT(EQ(tag, 0), u32(0), u32(count)), 1)
        add_to_limb(b, (Limbs){cell, 8, true}, ADD(limb, SUB(tag, 1)),
                    AS(I64, read_memory(b, indexed_place(b, first, limb, 4), I32)));
}
