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

/* Appends the lowered body of a vector's items, with its divisions by that divisor made together. */
void append_dividing(Lowering *l, Block body, const Reciprocal *reciprocal);

#endif
