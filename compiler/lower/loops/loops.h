/* The loops of the language. */
#ifndef RDSL_LOWER_LOOPS_LOOPS_H
#define RDSL_LOWER_LOOPS_LOOPS_H

#include "compiler/lower/lowering.h"

/* A LOOP or FOR that holds no inner parallel loop. */
void lower_sequential_loop(Lowering *l, const Stmt *loop);
/* One for each Mapping. */
void lower_flat_loop(Lowering *l, const LoopPlan *plan);
void lower_dense_nest(Lowering *l, const LoopPlan *plan);
/* A parallel loop within one of that nest's inner ones. */
void lower_third_loop(Lowering *l, const Stmt *loop);
void lower_by_owners(Lowering *l, const LoopPlan *plan);
void lower_lists(Lowering *l, const LoopPlan *plan);
void lower_batches(Lowering *l, const LoopPlan *plan);
void lower_runs(Lowering *l, const LoopPlan *plan);
void lower_ranks(Lowering *l, const LoopPlan *plan);
/* The RANK within that loop. */
void lower_rank(Lowering *l, const Stmt *stmt);

#endif
