/* A loop over runs has a mapping of its own, which knows only reductions of each run. For anything else the
 * runs are listed first, and are then ordinary segments. */
#ifndef RDSL_PASSES_RUN_LISTS_H
#define RDSL_PASSES_RUN_LISTS_H

#include "compiler/passes/slices.h"

/* Appends the loop, and leaves the builder in its new body. Gives the accumulator that counts the runs. */
Storage *begin_counted_runs(Builder *b, Stmt *runs);
/* Appends a loop that notes where the runs start, and gives a forall over those with the body that it had. */
Stmt *list_runs(Builder *b, Stmt *runs);

#endif
