#include "compiler/lower/atomics/short_limbs.h"

void clear_short_limbs(Builder *b, Place first) {
    for (uint32_t at = 0; at < SHORT_LIMBS_BYTES; at += 4) write_memory(b, offset_place(first, at), i32(0));
}

/* The last limb is above every f32's bits, and has room for the carries of 2^41 items. */
void feed_short_limbs(Builder *b, Place first, ShiftedF32 item) {
    Place limb = {SPACE_SHARED, VARIABLE(place_address(b, indexed_place(b, first, item.limb, 4))), 0};
    Value rest = VARIABLE(item.amount);
    LOOP (carries) {
        Value sum = ADD(rest, AS(I64, atomic(b, "add", limb, AS(I32, rest), ORDER_RELAXED)));
        SET(rest, SHR(ADD(sum, INT64_C(1) << 31), 32));
        SET(limb.address, ADD(limb.address, 4));
        build_break_if(b, EQ(rest, 0), carries);
    }
}

void add_short_limbs_to(Builder *b, Place cell, Place first) {
    COUNT (limb, u32(0), u32(SHORT_LIMBS_BYTES / 4), 1)
        add_to_limb(b, (Limbs){cell, 8, true}, limb,
                    AS(I64, read_memory(b, indexed_place(b, first, limb, 4), I32)));
}
