/* A register holds one value for each lane of a warp. */
#ifndef RDSL_RUNTIME_CPU_LANES_H
#define RDSL_RUNTIME_CPU_LANES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WARP_SIZE = 32 };

/* What nothing has set: a NaN as f32 and, doubled, as f64, and far too large for an index. */
#define POISON 0x7FFBADADu

typedef uint32_t LaneMask;
#define ALL_LANES UINT32_MAX

/* NOLINTBEGIN(bugprone-macro-parentheses): `lane` is being declared */
#define FOR_EVERY_LANE(lane) for (unsigned lane = 0; (lane) < WARP_SIZE; (lane)++)
#define FOR_LANES(lane, mask)                                                                                \
    for (LaneMask lane##_left = (mask), lane = 0; lane##_left && ((lane) = first_lane(lane##_left), true);   \
         lane##_left &= lane##_left - 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* As FOR_LANES, with a second copy of the statement that can be unrolled for a whole warp. */
#define IN_LANES(lane, mask, ...)                                                                            \
    do {                                                                                                     \
        if ((mask) == ALL_LANES)                                                                             \
            _Pragma("GCC unroll 8") FOR_EVERY_LANE(lane) __VA_ARGS__;                                        \
        else                                                                                                 \
            FOR_LANES(lane, mask) __VA_ARGS__;                                                               \
    } while (0)

static inline unsigned first_lane(LaneMask lanes) {
    return (unsigned)__builtin_ctz(lanes);
}
static inline LaneMask lane_bit(unsigned lane) {
    return 1u << lane;
}

/* Only 64-bit registers own all of this; the others own its first half. Of a predicate only the
 * lowest bit counts, and of a 16-bit register the lowest 16. */
typedef union Lanes {
    uint32_t none[WARP_SIZE], pred[WARP_SIZE], b16[WARP_SIZE], narrow[WARP_SIZE], u32[WARP_SIZE];
    int32_t s32[WARP_SIZE];
    float f32[WARP_SIZE];
    uint64_t u64[WARP_SIZE];
    int64_t s64[WARP_SIZE];
    double f64[WARP_SIZE];
} Lanes;

/* What may stand as an operand, named as the members of Lanes. `narrow` is an 8- or 16-bit value in
 * a register of 16 or 32 bits. */
typedef enum OperandType {
    OPERAND_none,
    OPERAND_pred,
    OPERAND_b16,
    OPERAND_narrow,
    OPERAND_u32,
    OPERAND_s32,
    OPERAND_f32,
    OPERAND_u64,
    OPERAND_s64,
    OPERAND_f64
} OperandType;

static inline bool is_wide(OperandType type) {
    return type >= OPERAND_u64;
}
static inline size_t register_bytes(bool wide) {
    return wide ? sizeof(Lanes) : sizeof(Lanes) / 2;
}

static inline uint64_t lane_value(const Lanes *lanes, bool wide, unsigned lane) {
    return wide ? lanes->u64[lane] : lanes->u32[lane];
}

static inline void set_lane_value(Lanes *lanes, bool wide, unsigned lane, uint64_t value) {
    if (wide)
        lanes->u64[lane] = value;
    else
        lanes->u32[lane] = (uint32_t)value;
}

/* With a table, loops over a mask's bits are vectorised even where there are no shifts by vectors. */
#define FOUR_BITS(n) 1u << (n), 2u << (n), 4u << (n), 8u << (n)
static const LaneMask lane_bits[] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
                                     FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};
#undef FOUR_BITS

static inline LaneMask true_lanes(const Lanes *predicate) {
    LaneMask lanes = 0;
    FOR_EVERY_LANE(lane) lanes |= lane_bits[lane] & (0 - (predicate->pred[lane] & 1));
    return lanes;
}

/* Sets at least the named lanes of `d`, which is none of the sources. */
typedef void LaneFunction(Lanes *restrict d, const Lanes *a, const Lanes *b, const Lanes *c, LaneMask lanes);

#endif
