/* Sliding windows that cannot be unrolled as they stand: those that are clamped at the edges, and those whose
 * size is an argument. A team would spend more on joining each than on its taps, and a thread for each result
 * reads beside its neighbours anyway. */
#ifndef RDSL_PASSES_SLIDING_H
#define RDSL_PASSES_SLIDING_H

#include "compiler/passes/nests.h"

/* If the loop is a clamped window of constant size, appends a whole one with a guard, and gives true. */
bool unclamp_window(Builder *b, const Kernel *kernel, Stmt *loop);

#endif
