/* An exact sum of finite f32s in shared memory, which adds only 32 bits natively. Its limbs count what those
 * of exact.h do, but are i32s, and what one cannot keep goes to the next. */
#ifndef RDSL_LOWER_ATOMICS_SHORT_LIMBS_H
#define RDSL_LOWER_ATOMICS_SHORT_LIMBS_H

#include "compiler/lower/reducers/exact.h"

void clear_short_limbs(Builder *b, Place first);
void feed_short_limbs(Builder *b, Place first, ShiftedF32 item);
/* Once nothing feeds them. Others may feed the cell meanwhile. */
void add_short_limbs_to(Builder *b, Place cell, Place first);

#endif
