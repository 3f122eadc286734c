/* Divides a vector's items by one f32, correctly rounded, in 4 instructions each where the assembler
 * takes 10. With y the rounded 1 / d and q the rounded x * y, the rounded q + (x - q * d) * y is the rounded
 * x / d, unless something overflows or underflows (Brisebarre, Muller and Raina, 2004). */
#ifndef RDSL_LOWER_TILES_DIVISIONS_H
#define RDSL_LOWER_TILES_DIVISIONS_H

#include "compiler/lower/lowering.h"

typedef struct Reciprocal {
    Value divisor, value;
    Value least; /* the magnitude from which a quotient is sure to be right; NaN if none is */
} Reciprocal;

Reciprocal build_reciprocal(Builder *b, Value divisor);

typedef struct Divider {
    Reciprocal reciprocal; /* without values, it changes nothing */
    Block body, *outer;
} Divider;

/* Around the lowering of a few items, whose divisions by that divisor are then made together. */
void begin_dividing(Builder *b, Divider *divider);
void end_dividing(Lowering *l, Divider *divider);

#endif
