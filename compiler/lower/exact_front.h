/* In a flat loop an exact sum takes its feeds through shared memory, at a cost that hardly depends on the
 * data. An f32 is added to one of the thread's sixteen f64 bins, picked by its exponent. An f64 goes to the
 * thread's state, whose overflow spills into limbs that the block shares. */
#ifndef RDSL_EXACT_FRONT_H
#define RDSL_EXACT_FRONT_H

#include "compiler/lower/state.h"

typedef struct ExactFront ExactFront;

/* NULL if shared memory has no room. All of the block must call this and `end_exact_front`. */
ExactFront *begin_exact_front(Lowering *l, State state, uint32_t feeds_per_tile);
void feed_exact_front(Lowering *l, const ExactFront *front, Value value);
void end_exact_tile(Lowering *l, const ExactFront *front);
void end_exact_front(Lowering *l, const ExactFront *front);

#endif
