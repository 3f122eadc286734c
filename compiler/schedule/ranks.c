/* A flat loop with a RANK: a block takes each stretch, a tile at a time. */
#include "compiler/schedule/costs.h"
#include "compiler/schedule/mappings.h"

/* Whether all its stores are scattered, and no result depends on which thread takes an item. */
static bool gains_by_sorting(const Scheduler *s, const Stmt *loop, const RanksPlan *plan) {
    EACH (Stream, stream, plan->streams->all)
        if (stream->is_store) return false;
    return !plan->counts && s->schedule->block_size % WARP_SIZE == 0 && has_op(loop->body, OP_STORE) &&
           is_grouping_free(fed_scalars(s->unit, loop));
}

void plan_ranks(Scheduler *s, const Stmt *loop, LoopPlans *plans) {
    Stmts ranks = stmts_with_op(s->unit, loop->body, OP_RANK);
    Slice *slice = slice_within_scan(s->program, loop, ranks);
    add_own_checks(slice, false);
    LoopPlan *plan = NEW(s->unit, LoopPlan);
    *plan = (LoopPlan){.loop = loop, .mapping = MAPPING_RANKS, .guard = boolean(true)};
    plan->ranks =
        (RanksPlan){.streams = find_streams(s->unit, loop),
                    .slice = slice,
                    .counts = ranks.at[0]->storage,
                    .counters = ranks.at[0]->operands.at[1],
                    .most_counters = (uint32_t)ranks.at[0]->operands.at[3].bits,
                    .stretch = ranks.at[0]->operands.at[2],
                    .period = ranks.at[0]->operands.at[4],
                    .items = floor_power_of_two(smaller(FLAT_COST / body_cost(loop->body), RANKED_ITEMS))};
    plan->ranks.sorts = gains_by_sorting(s, loop, &plan->ranks);
    if (plan->ranks.sorts)
        plan->ranks.items = smaller(plan->ranks.items * SORTED_RANKED_ITEMS / RANKED_ITEMS,
                                    floor_power_of_two(RANKED_STRETCH / s->schedule->block_size));
    add_alternative(s, plans, plan);
}
