/* Prefetches the first items of an inner loop in a later outer iteration, if their place can be worked out
 * with no effect. The loads that this takes are made first, and not waited for until the end. */
#ifndef RDSL_LOWER_LOOPS_PREFETCH_H
#define RDSL_LOWER_LOOPS_PREFETCH_H

#include "compiler/lower/loops/inner.h"

typedef struct Lookahead {
    const Stmt *outer;
    const Inner *inner; /* NULL if there is nothing to do */
    Value index, exists;
    Stmts slice;   /* the statements that the place depends on */
    Values loaded; /* the results of its loads */
} Lookahead;

/* The next call will have an index that is greater by `turn`. */
Lookahead begin_lookahead(Lowering *l, const Stmt *outer, const Inner *inner, Value index, Value turn,
                          Value exists);
void end_lookahead(Lowering *l, const Lookahead *ahead);

/* A warp loads a byte of each sector of up to `most` elements, so that the L1 cache has them for its next
 * batches. It must then await what this gives. All of the warp must call these three. */
Value touch_items(Lowering *l, Storage *array, Value first, Value end, uint32_t most);
void await_touches(Lowering *l, Value bits);
/* Touches what the inner loop reads, from the first lane's iteration up to the last lane's. */
void touch_turn(Lowering *l, const Stmt *outer, const Inner *inner, Value index);

#endif
