#include "compiler/lower/grid/look_back.h"

#include "compiler/lower/grid/barriers.h"
#include "compiler/lower/grid/postbox.h"
#include "compiler/lower/memory.h"

/* ---- Clearing ---- */

/* No tree has fewer than 8 siblings. */
Value count_tree_records(Builder *b, Value chunks) {
    return SELECT(GT(chunks, 1), ADD(chunks, DIV(chunks, 7)), i64(0));
}

void clear_piece(Lowering *l, const Trees *trees, Value piece) {
    Builder *b = l->b;
    Value begin = MUL(AS(I64, piece), CLEARED_BYTES), end = MIN(ADD(begin, CLEARED_BYTES), trees->bytes);
    COUNT (at, ADD(begin, AS(I64, MUL(thread_idx(b), 8))), end, 8LL * l->block_size)
        write_memory(b, indexed_place(b, workspace_place(l, trees->first), at, 1), constant(U64, 0));
    signal_done(l, trees->cleared);
}

/* The whole of the first warp polls, so that the assembler goes on trusting its lanes to be together. */
void await_trees(Lowering *l, const Trees *trees) {
    Builder *b = l->b;
    Warp warp = warp_of_lanes(WARP_SIZE);
    WHEN (NOT(trees->are_clear)) {
        WHEN (EQ(common_warp_idx(b, warp), 0)) {
            LOOP (polls) {
                Value count = read_ordered(b, trees->cleared, U32, ORDER_ACQUIRE);
                build_break_if(b, NOT(any_in_warp(b, warp, LT(count, AS(U32, trees->pieces)))), polls);
            }
        }
        sync_block(b);
        SET(trees->are_clear, boolean(true));
    }
}

/* ---- Looking back ---- */

static Place record_place(Builder *b, const Branch *branch, Value number) {
    return indexed_place(b, branch->records, MUL(AS(I64, number), branch->pitch), 1);
}

/* Joins the `count` records from `first` on. Each lane takes a few neighbours. */
static States join_siblings(Lowering *l, const Branch *branch, Value first, Value count, States models) {
    Builder *b = l->b;
    States own = new_states_like(l, models);
    Value begin = MUL(branch->lanes.member, branch->lane_loads),
          end = SELECT(branch->has_range, MIN(ADD(begin, branch->lane_loads), count), u32(0));
    await_posted(l, own, record_place(b, branch, first), branch->pitch, begin, end, branch->lane_loads);
    sync_warp(b, branch->lanes.warp);
    return scan_lanes(l, branch->lanes, own);
}

static Place sum_place(Builder *b, const Branch *branch, Value level) {
    return indexed_place(b, branch->sums, level, branch->sums_pitch);
}

/* The warps take the levels in turn, so that their waits overlap. The first also climbs for as long as the
 * chunk is the last below an ancestor, and posts each before it waits for anything higher. */
static void visit_levels(Lowering *l, const Branch *branch, States total) {
    Builder *b = l->b;
    Value shift = AS(U32, branch->radix_log2), last = SUB(SHL(u32(1), shift), 1),
          is_poster = EQ(branch->lanes.member, 0);
    Value number = VARIABLE(branch->chunk), first = VARIABLE(u32(0)),
          count = VARIABLE(AS(U32, branch->chunks));
    Value level = VARIABLE(u32(0)), climbs = VARIABLE(EQ(branch->group, 0));
    States own = new_states_like(l, total);
    copy_states(l, own, total);
    LOOP (levels) {
        WHEN (AND(AND(climbs, is_poster), branch->has_range))
            post_states(l, record_place(b, branch, ADD(first, number)), own);
        build_break_if(b, EQ(number, 0), levels);
        Value earlier = AND(number, last);
        Value is_mine = AND(branch->wants_result, EQ(AND(level, SUB(branch->groups, 1)), branch->group));
        SET(climbs, AND(climbs, EQ(earlier, last)));
        WHEN (OR(is_mine, climbs)) {
            States sum = join_siblings(l, branch, ADD(first, SUB(number, earlier)), earlier, total);
            WHEN (AND(is_mine, is_poster)) store_states(l, sum_place(b, branch, level), sum);
            WHEN (climbs) prepend_states(l, own, sum);
        }
        SET(first, ADD(first, count));
        SET(count, SHR(count, shift));
        SET(number, SHR(number, shift));
        SET(level, ADD(level, 1));
    }
}

States look_back(Lowering *l, const Branch *branch, States total) {
    Builder *b = l->b;
    States before = new_states_like(l, total), sum = new_states_like(l, total);
    WHEN (LT(branch->group, branch->groups)) visit_levels(l, branch, total);
    sync_block(b);
    Value number = VARIABLE(SELECT(branch->wants_result, branch->chunk, u32(0))), level = VARIABLE(u32(0));
    LOOP (levels) {
        build_break_if(b, EQ(number, 0), levels);
        load_states(l, sum_place(b, branch, level), sum);
        prepend_states(l, before, sum);
        SET(number, SHR(number, AS(U32, branch->radix_log2)));
        SET(level, ADD(level, 1));
    }
    return before;
}
