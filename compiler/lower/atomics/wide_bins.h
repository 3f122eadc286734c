/* Where the groups are too many for a block's usual table (bins.h), the first of them get one entry each in
 * all the shared memory that is to spare. That table then takes only what these do not. An exact sum of f64s,
 * whose cells are too large for a table of any use, has such entries in any variant, unless its table
 * slides. */
#ifndef RDSL_LOWER_ATOMICS_WIDE_BINS_H
#define RDSL_LOWER_ATOMICS_WIDE_BINS_H

#include "compiler/lower/reducers/state.h"

typedef struct WideBins {
    Storage *array;
    Place first;
    Value groups; /* planned: those that have an entry */
    Value copies; /* planned: entries for each, a power of two; more than 1 only for windows */
} WideBins;

/* One for each array that the loop feeds. */
WideBins *place_wide_bins(Lowering *l, Storages arrays);
/* For an exact sum of f64s in the usual variant, with so many entries in the loop's room. */
WideBins *place_windows(Lowering *l, Storage *array, Value groups, uint32_t entries);

/* For entries that fixed_bins.h does not take. All of the block must call the first and the last, and meet
 * between either and any feed. */
void clear_wide_bins(Lowering *l, const WideBins *bins);
/* Opens a block, in which the caller feeds what these did not take, and then calls `end_block`. */
void begin_unless_wide(Lowering *l, const WideBins *bins, Value index, State fed);
void empty_wide_bins(Lowering *l, const Stmt *loop, const WideBins *bins);

#endif
