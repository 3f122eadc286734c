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

/* Loads a byte of each sector of so many elements, so that the L1 cache has them for the next batches; none
 * if they are not all in the array. `lanes` is 1, or the warp's if they share the work. What it gives must be
 * awaited. */
Value touch_items(Lowering *l, Storage *array, Value first, uint32_t count, uint32_t lanes);
void await_touches(Lowering *l, Value bits);

/* What finds an inner range and its streams in any outer iteration, with no effect. */
typedef struct Peek {
    const Stmt *outer;
    const Inner *inner; /* NULL if nothing can */
    Stmts slice;
} Peek;

Peek find_peek(Lowering *l, const Stmt *outer, const Inner *inner);
/* Binds their values in this iteration, which the next function then uses. */
void peek_at(Lowering *l, const Peek *peek, Value index);
void touch_first_items(Lowering *l, const Inner *inner, uint32_t count);

#endif
