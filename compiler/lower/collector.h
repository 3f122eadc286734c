/* Gathers what an outermost loop feeds the grid's scalars: each thread has a private partial for a share. */
#ifndef RDSL_COLLECTOR_H
#define RDSL_COLLECTOR_H

#include "compiler/lower/grid.h"

typedef struct Part {
    struct Accumulator *accumulator;
    State tile; /* for a narrow sum, or a reducer that keeps its order; else it has no monoid */
} Part;

typedef struct Collector {
    Site *site;
    Part *parts;
    States share;
} Collector;

bool keeps_order(Storages accumulators);
bool is_grouping_free(Storages accumulators);

/* `items` is what a thread takes of a flat loop's tile, or 0 if the loop is not flat. */
Collector begin_share(Lowering *l, Site *site, uint32_t items);
/* All of the warp must call this. */
void end_tile(Lowering *l, const Collector *collector, Warp warp);
/* All of the block must call this. */
void end_share(Lowering *l, const Collector *collector, Value share);
/* Everything that a thread must carry when a slice ends in the middle of a share. */
States carried_states(Lowering *l, const Collector *collector);

#endif
