/* Exact sums. The state is two f64s whose sum is exact, and a flag that says whether what they could not hold
 * has spilled into limbs. Limb k is an i64 that counts units of 2^(32k) least subnormals; limbs add in any
 * order. The last two count the infinities of each sign, and a NaN is one of each. */
#ifndef RDSL_LOWER_REDUCERS_EXACT_H
#define RDSL_LOWER_REDUCERS_EXACT_H

#include "compiler/lower/reducers/state.h"

/* An f64 as a sign, 0 or -1, and a magnitude of 96 bits that starts at limb `first`. */
typedef struct Digits {
    Value first, sign, low, high;
} Digits;

/* An f32 as an i64 count of the units of one limb, if it is finite. */
typedef struct ShiftedF32 {
    Value is_finite, limb, amount;
} ShiftedF32;

typedef struct Limbs {
    Place first;
    uint32_t stride;
    bool is_contended; /* other threads add to them too */
} Limbs;

Value has_spilled(State state);
Limbs own_limbs(Lowering *l, State state);
void copy_limbs(Lowering *l, const Monoid *monoid, Limbs into, Limbs from);
void shuffle_limbs(Lowering *l, Warp warp, const char *mode, Value lane, State into, State from);

/* Adds an f64 to the state's two, and gives the f64 that is left to spill: nearly always zero. */
Value absorb(Lowering *l, State state, Value addend);
Digits digits_of(Lowering *l, const Monoid *monoid, Value addend);
/* For the state of one operand. */
ShiftedF32 shift_f32(Builder *b, State fed);
void add_to_limb(Builder *b, Limbs limbs, Value position, Value addend);
/* Adds all of a state to the limbs. It is quickest if the state is one operand. */
void feed_limbs(Lowering *l, Limbs into, State state);

void merge_exact(Lowering *l, State into, State later);
Values round_exact(Lowering *l, State state);

#endif
