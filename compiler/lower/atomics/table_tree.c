#include "compiler/lower/atomics/table_tree.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/atomics/cells.h"
#include "compiler/lower/grid/barriers.h"
#include "compiler/lower/memory.h"

/* The workspace has a row of records for each block. A branch is the blocks whose numbers are the same modulo
 * TABLE_BRANCHES, and its total replaces the first one's row. */
typedef struct Tree {
    const Monoid *monoid;
    Place rows, tickets;
    Value row_groups;
} Tree;

Value wants_table_tree(Lowering *l, const Stmt *loop, const Storage *array, Value most_groups) {
    Builder *b = l->b;
    const Monoid *monoid = monoid_of(l->program, array->reducer);
    if (array->reducer->kind != REDUCER_USER || monoid->parts.count || loop->may_be_lapped)
        return boolean(false);
    return AND(GT(grid_size(l), 1), LE(MUL(MUL(grid_size(l), most_groups), monoid->size), TABLE_ROWS_BYTES));
}

static Place record_place(Builder *b, const Tree *tree, Value row, Value group) {
    return indexed_place(b, tree->rows, ADD(MUL(row, tree->row_groups), group), tree->monoid->size);
}

/* The last of `count` blocks to come leaves the ticket as it was found. */
static Value comes_last(Lowering *l, const Tree *tree, Value number, Value count) {
    Builder *b = l->b;
    Place ticket = indexed_place(b, tree->tickets, number, 4);
    Value is_last = raises_to(l, ticket, count);
    WHEN (AND(is_last, is_first_thread(l))) write_ordered(b, ticket, u32(0), ORDER_RELAXED);
    return is_last;
}

/* Several rows' loads are in flight at once. */
static States fold_rows(Lowering *l, const Tree *tree, Value group, Value first, Value end, Value step) {
    Builder *b = l->b;
    uint32_t batch = larger(1, smaller(TABLE_LOADS, BYTES_IN_FLIGHT / tree->monoid->layout->size));
    States total = one_state(l, new_state(l, tree->monoid)), loaded[TABLE_LOADS];
    COUNT (row, first, end, MUL(step, batch)) {
        for (uint32_t k = 0; k < batch; k++) {
            Value own = ADD(row, MUL(step, k));
            loaded[k] = new_states_like(l, total);
            WHEN (LT(own, end)) load_states(l, record_place(b, tree, own, group), loaded[k]);
        }
        for (uint32_t k = 0; k < batch; k++) merge_states(l, total, loaded[k]);
    }
    return total;
}

void join_tables(Lowering *l, const Table *table, Value most_groups) {
    Builder *b = l->b;
    const Monoid *monoid = monoid_of(l->program, table->array->reducer);
    Tree tree = {monoid,
                 workspace_place(l, reserve_workspace(l, MUL(MUL(grid_size(l), most_groups), monoid->size))),
                 workspace_place(l, reserve_zeroed(l, i64(4 * (TABLE_BRANCHES + 1)))), AS(U32, most_groups)};
    COUNT (group, thread_idx(b), table->groups, l->block_size)
        store_states(
            l, record_place(b, &tree, block_idx(b), group),
            one_state(l, load_cell(l, monoid, indexed_place(b, table->first, MUL(group, table->stride), 1))));

    Value is_root = VARIABLE(boolean(false)), blocks = AS(U32, grid_size(l));
    LOOP (levels) {
        Value first = SELECT(is_root, u32(0), REM(block_idx(b), TABLE_BRANCHES));
        Value end = SELECT(is_root, MIN(blocks, TABLE_BRANCHES), blocks);
        Value step = SELECT(is_root, u32(1), u32(TABLE_BRANCHES));
        Value count = SELECT(is_root, end, CEIL_DIV(SUB(end, first), TABLE_BRANCHES));
        build_break_if(b, NOT(comes_last(l, &tree, SELECT(is_root, u32(TABLE_BRANCHES), first), count)),
                       levels);
        COUNT (group, thread_idx(b), table->groups, l->block_size) {
            States total = fold_rows(l, &tree, group, first, end, step);
            WHEN (is_root) {
                WHEN (total.at->fields.at[monoid->empty.count - 1])
                    feed_element(l, table->array, AS(I64, group), total.at[0]);
                begin_else(b);
                store_states(l, record_place(b, &tree, first, group), total);
            }
        }
        build_break_if(b, is_root, levels);
        SET(is_root, boolean(true));
    }
}
