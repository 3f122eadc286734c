/* An exact sum of finite numbers in shared memory, which adds only 32 bits natively. Its limbs count what
 * those of exact.h do, but are i32s, and what one cannot keep goes to the next. An f32 has limbs for all its
 * range. An f64 has a window of them, around the first number that it is fed. */
#ifndef RDSL_LOWER_ATOMICS_SHORT_LIMBS_H
#define RDSL_LOWER_ATOMICS_SHORT_LIMBS_H

#include "compiler/lower/reducers/exact.h"

void clear_short_limbs(Builder *b, const Reducer *reducer, Place first);
/* Feeds one operand if the limbs exist and can take it. Opens a block for the caller to feed the others. */
void begin_unless_short(Lowering *l, Value exist, Place first, State fed);
/* Once nothing feeds them. Others may feed the cell meanwhile. */
void add_short_limbs_to(Builder *b, const Reducer *reducer, Place cell, Place first);

#endif
