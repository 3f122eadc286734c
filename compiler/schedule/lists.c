/* Plans the nests of passes/team_lists.c: a list for each warp where they fit, or one for the block. */
#include "compiler/ir/entries.h"
#include "compiler/schedule/mappings.h"

/* A thread has a bit for each of its items. */
enum { MOST_SIFTED_ITEMS = 32 };

static void list_offering_loops(Scheduler *s, Block block, ListsPlan *lists) {
    EACH_STMT (stmt, block) {
        if (stmt->op == OP_FORALL && has_op(stmt->body, OP_OFFER)) {
            LoopPlans flat = {0};
            plan_flat(s, stmt, BREADTH_ONE, &flat);
            FlatPlan tile = flat.at[0]->flat;
            if (tile.run > MOST_SIFTED_ITEMS) tile.run = tile.vector = MOST_SIFTED_ITEMS;
            tile.items = smaller(tile.items, MOST_SIFTED_ITEMS / tile.run * tile.run);
            PUSH(s->unit, lists->loops, ((OfferingLoop){stmt, tile}));
        }
        list_offering_loops(s, stmt->body, lists);
        list_offering_loops(s, stmt->otherwise, lists);
    }
}

static LoopPlan *new_lists_plan(Scheduler *s, const Stmt *loop, uint32_t width) {
    LoopPlan *plan = NEW(s->unit, LoopPlan);
    *plan = (LoopPlan){.loop = loop, .mapping = MAPPING_LISTS, .guard = boolean(true), .lists.width = width};
    plan->lists.sort = stmts_with_op(s->unit, loop->body, OP_SORT).at[0];
    list_offering_loops(s, loop->body, &plan->lists);
    uint32_t sorted = sorted_entries(plan->lists.sort->reducer);
    plan->lists.room = larger(sorted + smaller(2 * sorted, LIST_SLACK), smaller(4 * width, LIST_SLACK));
    return plan;
}

uint32_t sorted_entries(const Reducer *selection) {
    return larger(floor_power_of_two(2 * selection->places - 1), WARP_SIZE);
}

void plan_lists(Scheduler *s, const Stmt *loop, LoopPlans *plans) {
    uint32_t threads = s->schedule->block_size;
    LoopPlan *warps = new_lists_plan(s, loop, WARP_SIZE);
    uint32_t bytes = threads / WARP_SIZE * warps->lists.room *
                     (8 + scalar_size(selected_type(warps->lists.sort->reducer)));
    warps->guard = warps->lists.sort->operands.at[0];
    if (threads > WARP_SIZE && threads % WARP_SIZE == 0 && bytes <= WARP_LIST_BYTES &&
        !s->program->is_thrifty)
        add_alternative(s, plans, warps);
    add_alternative(s, plans, new_lists_plan(s, loop, threads));
    s->has_read_forwards = false;
}
