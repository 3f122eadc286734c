/* Finds where the runs of an array of keys end. Each warp takes a stretch of the keys, and writes a bit for
 * each that is the last of its run; the last block to finish turns the stretches' counts into the number of
 * runs before each. */
#ifndef RDSL_RUN_ENDS_H
#define RDSL_RUN_ENDS_H

#include "compiler/lower/lowering.h"

enum { KEYS_PER_WORD = 32 };

typedef struct RunEnds {
    /* All are planned. */
    Value key_count;
    Value stretch_keys, stretch_count; /* a stretch is whole words */
    Value bits;                        /* in the workspace: u32 words */
    Value counts;                      /* in the workspace: an i64 for each stretch */
    Value runs_before;                 /* in the workspace: an i64 for each stretch, and then the total */
    Value runs_in_stretch; /* in the workspace: for each tile of keys, a u32 count of its stretch's ends
                              before it */
    uint32_t tile_keys;    /* whole words */
} RunEnds;

/* The grid meets before this ends. */
RunEnds find_run_ends(Lowering *l, const Stmt *runs);
Value runs_before_stretch(Lowering *l, const RunEnds *ends, Value stretch);
/* The position after the last key of a run, found by one thread alone; 0 for the run -1. */
Value end_of_run(Lowering *l, const RunEnds *ends, Value run);
Value word_of_ends(Lowering *l, const RunEnds *ends, Value word);

#endif
