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
    Value runs_before;                 /* in the workspace: an i64 for each stretch, and then the total */
} RunEnds;

/* The grid meets before this ends. */
RunEnds find_run_ends(Lowering *l, const Stmt *runs);
Value runs_before_stretch(Lowering *l, const RunEnds *ends, Value stretch);
Value word_of_ends(Lowering *l, const RunEnds *ends, Value word);

#endif
