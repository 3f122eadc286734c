/* Calls users' reducers, and under --check tries their laws on the operands that they meet. */
#ifndef RDSL_LAWS_H
#define RDSL_LAWS_H

#include "compiler/lower/lowering.h"

Values call_reducer(Lowering *l, const Reducer *reducer, Values left, Values right);
void check_laws(Lowering *l, const Reducer *reducer, Values x, Values y);

#endif
