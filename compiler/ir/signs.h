/* What is known, while compiling, of a float's sign. It spares `exp` the scaling that only a positive
 * argument needs. */
#ifndef RDSL_SIGNS_H
#define RDSL_SIGNS_H

#include "compiler/ir/ir.h"

/* Whether it is a comparison `0 < x` of floats that never holds. */
bool is_never_positive(Op op, const Value *operands);

#endif
