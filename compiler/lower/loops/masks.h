/* Control that surrounds an inner loop, which all threads of a warp or a block must reach. A thread that does
 * not go that way is parked, and only lends a hand in inner loops until the place where it runs again. */
#ifndef RDSL_LOWER_LOOPS_MASKS_H
#define RDSL_LOWER_LOOPS_MASKS_H

#include "compiler/lower/lowering.h"

typedef struct Masks {
    void (*lower_inner)(Lowering *l, const Stmt *loop, Value is_active, const struct Masks *masks);
    void *context;
    bool is_for_block;
    Value are_warps_apart; /* planned, for a block: its warps need not agree */
    Stmts early_loads;     /* made first of all */

    /* The rest is for masks.c. */
    Value parked; /* the number of the label where the thread runs again, or 0 */
    const struct Label *labels;
    uint32_t label_count;
    Stmt *run; /* the SCOPE around the plain statements being built */
} Masks;

/* Builds the body of an outer iteration, whose results are bound, for the threads where `is_owner` holds. */
void lower_masked_body(Lowering *l, Masks masks, Block body, Value is_owner);

/* Parks the threads where the condition holds for the rest of the iteration. */
void retire_if(Builder *b, const Masks *masks, Value condition);

/* Gives false if the BREAK stays within plain statements. */
bool lower_masked_break(Lowering *l, const Stmt *stmt);

#endif
