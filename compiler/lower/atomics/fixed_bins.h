/* Sums of f32s in a block's shared memory, as 64-bit integers. Shared memory adds integers natively, but
 * floats only in a loop of compare-and-swap. The first thread to have seen a few values picks the block's
 * scale. A value is taken only if it is whole at that scale, so nothing is rounded. */
#ifndef RDSL_LOWER_ATOMICS_FIXED_BINS_H
#define RDSL_LOWER_ATOMICS_FIXED_BINS_H

#include "compiler/lower/atomics/wide_bins.h"

typedef struct FixedBins FixedBins;

/* `room` has `entries` in the loop's room, and they are used if `is_used` holds. All of the block
 * must begin and end them, and meet between either and any feed. */
FixedBins *begin_fixed_bins(Lowering *l, Storage *array, Value groups, uint32_t room, uint32_t entries,
                            Value is_used);
FixedBins *begin_wide_fixed_bins(Lowering *l, const WideBins *wide);
void end_fixed_bins(Lowering *l, const FixedBins *bins);
/* Before the block meets for the end. */
void flush_fixed_bins(Lowering *l, const FixedBins *bins);
/* Opens an `else`, in which the caller feeds the f32s that were not taken, and then calls `end_block`. */
void begin_unless_fixed(Lowering *l, const FixedBins *bins, Value index, Value value);

#endif
