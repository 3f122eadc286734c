/* Spreads the chunks of a few long results over the grid. Each tile has a counter, which every turn raises
 * when it ends, and every phase once more when its totals stand in the workspace. */
#include "compiler/lower/faults.h"
#include "compiler/lower/grid/barriers.h"
#include "compiler/lower/loops/dense.h"
#include "compiler/lower/memory.h"

/* As a turn, NONE says that the block is to finish its tile. */
enum { NONE = INT32_MAX };

Task begin_tasks(Lowering *l, const DensePlan *plan) {
    Builder *b = l->b;
    return (Task){plan, reserve_zeroed(l, i64(LINE_BYTES + 4 * (int64_t)SPLIT_TILES)),
                  VARIABLE(SUB(block_idx(b), AS(U32, grid_size(l)))), VARIABLE(u32(0)), VARIABLE(u32(0))};
}

static Place counter_place(Lowering *l, const Task *task, Value tile) {
    return indexed_place(l->b, offset_place(workspace_place(l, task->counters), LINE_BYTES), tile, 4);
}

static Value count_before(Builder *b, const Task *task) {
    return MUL(task->phase, ADD(AS(U32, task->plan->turns), 1));
}

Place spare_counter(Lowering *l, const Task *task) {
    return offset_place(workspace_place(l, task->counters), 4);
}

/* Each block draws one ticket too many, and the last of those finds the word free to be zeroed. */
static Value draw_in_order(Lowering *l, const Task *task, Value count) {
    Builder *b = l->b;
    Place mailbox = mailbox_place(l, 4), word = workspace_place(l, task->counters);
    sync_block(b);
    WHEN (is_first_thread(l)) {
        Value ticket = atomic(b, "add", word, u32(1), ORDER_RELAXED);
        write_memory(b, mailbox, ticket);
        WHEN (EQ(ADD(ticket, 1), ADD(count, AS(U32, grid_size(l))))) {
            write_ordered(b, word, u32(0), ORDER_RELAXED);
            if (task->plan->looks_back) write_ordered(b, spare_counter(l, task), u32(0), ORDER_RELAXED);
        }
    }
    sync_block(b);
    /* The shuffle shows the assembler that the lanes stay together. */
    return value_in_lane(b, warp_of_lanes(WARP_SIZE), read_memory(b, mailbox, U32), u32(0));
}

Value draw_ticket(Lowering *l, const Task *task, Value count, Value needs_order) {
    Builder *b = l->b;
    if (is_true(needs_order)) return draw_in_order(l, task, count);
    SET(task->ticket, ADD(task->ticket, AS(U32, grid_size(l))));
    if (!is_false(needs_order))
        WHEN (needs_order) SET(task->ticket, draw_in_order(l, task, count));
    return build_snapshot(b, task->ticket);
}

/* The whole of the first warp polls, so that the assembler goes on trusting its lanes to be together. */
static void await_phase(Lowering *l, const Task *task, Value tile) {
    Builder *b = l->b;
    Warp warp = warp_of_lanes(WARP_SIZE);
    Place counter = counter_place(l, task, tile);
    Value is_abandoned = VARIABLE(boolean(false));
    WHEN (EQ(common_warp_idx(b, warp), 0)) {
        LOOP (polls) {
            if (l->faults.are_possible) SET(is_abandoned, is_fault_reported(l));
            Value has_come = GE(read_ordered(b, counter, U32, ORDER_RELAXED), count_before(b, task));
            build_break_if(b, any_in_warp(b, warp, OR(has_come, is_abandoned)), polls);
            sleep_briefly(b);
        }
        WHEN (is_first_thread(l)) read_ordered(b, counter, U32, ORDER_ACQUIRE);
    }
    if (l->faults.are_possible)
        stop_block_if(l, is_abandoned);
    else
        sync_block(b);
}

/* Tickets go phase by phase, so that a turn seldom waits. Every other phase runs backwards, and so starts
 * with what the one before left in the L2 cache. */
Value take_task(Lowering *l, const Task *task, Value last_tile) {
    Builder *b = l->b;
    const DensePlan *plan = task->plan;
    uint32_t phases = plan->loops.count;
    Value tile = VARIABLE(last_tile), tiles = AS(U32, plan->tiles), turns = AS(U32, plan->turns);
    SET(task->phase, SELECT(EQ(task->turn, NONE), u32(phases), u32(0)));
    SET(task->turn, u32(0));
    WHEN (EQ(task->phase, 0)) {
        /* With one phase no turn waits for another. */
        Value tickets = MUL(MUL(tiles, turns), phases),
              ticket = draw_ticket(l, task, tickets, boolean(phases > 1)), group = DIV(ticket, turns);
        SET(task->phase, phases > 1 ? DIV(group, MAX(tiles, 1)) : u32(0));
        Value place = SUB(group, MUL(task->phase, tiles)), turn = SUB(ticket, MUL(group, turns)),
              is_forward = EQ(AND(task->phase, 1), 0);
        SET(task->turn, SELECT(is_forward, turn, SUB(SUB(turns, 1), turn)));
        SET(tile,
            SELECT(GE(ticket, tickets), u32(NONE), SELECT(is_forward, place, SUB(SUB(tiles, 1), place))));
        if (phases > 1)
            WHEN (AND(NE(task->phase, 0), NE(tile, NONE))) await_phase(l, task, tile);
    }
    return tile;
}

Value end_turn(Lowering *l, const Task *task, Value tile) {
    Builder *b = l->b;
    return raises_to(l, counter_place(l, task, tile), ADD(count_before(b, task), AS(U32, task->plan->turns)));
}

/* The block that ends a tile's last phase takes the one after it as its next turn. */
void end_phase(Lowering *l, const Task *task, Value tile, uint32_t phase) {
    Builder *b = l->b;
    bool is_last = phase + 1 == task->plan->loops.count;
    sync_block(b);
    WHEN (is_first_thread(l)) {
        if (is_last)
            write_ordered(b, counter_place(l, task, tile), u32(0), ORDER_RELAXED);
        else
            atomic(b, "add", counter_place(l, task, tile), u32(1), ORDER_RELEASE);
    }
    if (is_last) SET(task->turn, u32(NONE));
}
