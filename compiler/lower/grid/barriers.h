/* Where the grid meets: barriers, the end of the parallel part, and the end of a launch. */
#ifndef RDSL_LOWER_GRID_BARRIERS_H
#define RDSL_LOWER_GRID_BARRIERS_H

#include "compiler/lower/grid/partials.h"
#include "compiler/passes/passes.h"

/* Counts the block in without waiting, on a word of the header; gives whether it came last. */
Value arrives_last(Lowering *l, uint32_t word);
/* The same for a meeting of a few blocks: adds 1 to a u32, and gives whether that made it `count`. */
Value raises_to(Lowering *l, Place counter, Value count);
/* Adds 1 to a u32 that others poll, once all of the block's stores are done. */
void signal_done(Lowering *l, Place counter);
/* `settlement` and `replacing` may be NULL. The second's partials become its accumulator's whole value. */
void lower_barrier(Lowering *l, const Settlement *settlement, Site *replacing);
void lower_finish(Lowering *l, const Settlement *settlement);
/* Ends the launch even on a resident grid. `is_last` is from `arrives_last`. */
void suspend(Lowering *l, Value is_last, uint32_t next);

#endif
