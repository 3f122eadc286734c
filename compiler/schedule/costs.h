/* What the schedule and the lowering ask about a loop's body: what it costs, feeds and risks. */
#ifndef RDSL_SCHEDULE_COSTS_H
#define RDSL_SCHEDULE_COSTS_H

#include "compiler/ir/notation.h"
#include "compiler/schedule/tuning.h"

/* About the instructions of one feed, of one statement without its blocks, and of one iteration. They decide
 * how far to unroll, and so must depend neither on the target nor on --check. */
uint32_t reducer_cost(const Reducer *reducer);
uint32_t stmt_cost(const Stmt *stmt);
uint32_t body_cost(Block body);

/* Whether its joins may round: a float sum or product, or a user's reducer with floats. */
bool may_round(const Reducer *reducer);
bool is_grouping_free(Storages accumulators);
bool keeps_order(Storages accumulators);

/* Whether one atomic instruction feeds a cell of it; any other takes a loop of retries or a lock. */
bool has_native_atomic(const Reducer *reducer);

/* The scalars that a loop feeds and does not declare. */
Storages fed_scalars(Unit *unit, const Stmt *loop);

/* Of the sorted lists among them. */
uint32_t sorted_list_bytes(Unit *unit, const Stmt *loop);

/* The most feeds of one iteration; UINT32_MAX if there is no small bound. With `are_joined`, an inner
 * parallel loop counts as one feed: that of its result. */
uint32_t count_feeds(Block body, const Storage *storage, bool are_joined);

bool may_fault_in(const Program *program, Block block);

#endif
