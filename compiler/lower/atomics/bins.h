/* While a loop feeds an array of accumulators, each block keeps its own cells in shared memory. If the array
 * fits, the table holds it several times over, so that lanes seldom meet. If not, its entries go to the first
 * groups that ask for them, which are likely to be the frequent ones; or, if each iteration has a row of bins
 * to itself, to the rows of the tile that the block is at. */
#ifndef RDSL_LOWER_ATOMICS_BINS_H
#define RDSL_LOWER_ATOMICS_BINS_H

#include "compiler/lower/reducers/state.h"

typedef struct Bins Bins;

/* All of the block must call these three. `slide_bins` goes before each tile, if the table slides. */
void begin_bins(Lowering *l, const Stmt *loop, Sliding sliding);
void slide_bins(Lowering *l, const Stmt *loop, Value first_row);
void end_bins(Lowering *l, const Stmt *loop);
/* Whether each group that the loop feeds has an entry of its own. No value if that is known already. */
Value do_bins_fit(Lowering *l, const Stmt *loop);
void feed_bins(Lowering *l, const Bins *bins, Value index, Values operand);

#endif
