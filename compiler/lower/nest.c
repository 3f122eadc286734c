#include "compiler/lower/nest.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/board.h"
#include "compiler/lower/collector.h"
#include "compiler/lower/loops.h"
#include "compiler/lower/memory.h"
#include "compiler/lower/rows.h"

/* A body that reads its rows more than once should find them in the L1 cache. */
enum { CACHED_ITEMS = 512 };

/* For choosing the grid: about what a warp should have to do. */
enum { WARP_ITEMS = 256 };

/* What a warp takes at a time of ranges that vary, so that it has several turns to even them out. */
enum { UNEVEN_ITEMS = 2048 };

/* With no more work than this in all, looking for help costs more than it can save. */
enum { UNHELPED_ITEMS = 1 << 14 };

/* The first items of the ranges this many tiles on are prefetched, if the mean length is no more than this.
 */
enum { LOOKAHEAD = 2, PREFETCHED_LENGTH = 6 };

static void note_stmt(Stmt *stmt, void *context) {
    Lowering *l = context;
    Nest *nest = l->nest;
    if (stmt->op == OP_FORALL) PUSH(l->unit, nest->inners, analyse_inner(l, nest->loop, stmt));
    nest->has_stores |= stmt->op == OP_STORE && stmt->storage->kind != STORAGE_LOCAL;
}

/* No value if the length is data. */
static Value planned_length(Builder *b, const Stmt *loop) {
    Value begin = loop->operands.at[0], end = loop->operands.at[1];
    return is_planned(begin) && is_planned(end) ? range_length(b, begin, end) : (Value){0};
}

/* A range that indexes no array can be far longer than any of them. */
static bool is_surely_indexed(const Nest *nest) {
    EACH (Inner *, inner, nest->inners)
        if (!(*inner)->streams->all.count) return false;
    return true;
}

static void plan_help(Lowering *l, Nest *nest, Sweep *sweep, Value may_need_help) {
    Builder *b = l->b;
    Value is_needed = boolean(false), items = largest_array(l);
    uint32_t record = 0;
    EACH (Inner *, inner, nest->inners) {
        Value length = planned_length(b, (*inner)->loop);
        is_needed = OR(is_needed, length.type == VOID ? boolean(true) : GT(length, short_length(l, *inner)));
        if (length.type != VOID && is_planned(sweep->count))
            items = MAX(items, MUL_SATURATED(length, sweep->count));
        sweep->is_uneven |= length.type == VOID;
        record = larger(record, record_size((*inner)->models));
    }
    want_blocks(l,
                MIN(CEIL_DIV(items, (int64_t)WARP_ITEMS * team_warp_count(l)), most_shares(l, nest->loop)));
    if (is_false(is_needed)) return;
    if (is_surely_indexed(nest)) is_needed = AND(is_needed, GT(items, UNHELPED_ITEMS));
    sweep->board = new_board(l, AND(is_needed, may_need_help), record / 2 + 8);
    EACH (Inner *, inner, nest->inners) {
        Value length = planned_length(b, (*inner)->loop);
        if (is_constant(length) && length.bits <= short_length(l, *inner)) continue;
        (*inner)->board = sweep->board;
        (*inner)->job_kind =
            add_job_kind(l, sweep->board, (*inner)->is_across ? help_across : help_along, *inner);
    }
}

/* With few iterations a warp owns fewer, so that more warps have one. */
static Value count_owners(Lowering *l, const Nest *nest, const Sweep *sweep) {
    Builder *b = l->b;
    Value count = sweep->count;
    uint32_t lanes = team_warp(l).most;
    Value owners = MIN(CEIL_DIV(count, (int64_t)most_shares(l, nest->loop) * team_warp_count(l)), lanes);
    EACH (Inner *, inner, nest->inners) {
        if ((*inner)->is_across) return i64(lanes);
        Value length = planned_length(b, (*inner)->loop);
        if (nest->inners.count > 1 && length.type != VOID)
            owners = MIN(owners, DIV(i64(CACHED_ITEMS), MAX(length, 1)));
    }
    if (sweep->is_uneven && !sweep->is_contiguous)
        owners = MIN(owners, DIV(i64(UNEVEN_ITEMS), MAX(DIV(largest_array(l), MAX(count, 1)), 1)));
    return MAX(owners, 1);
}

Nest *plan_nest(Lowering *l, Sweep *sweep, Value may_need_help) {
    Nest *nest = l->nest = NEW(l->unit, Nest);
    nest->loop = sweep->loop;
    walk(nest->loop->body, note_stmt, l);
    l->nest = NULL;
    plan_help(l, nest, sweep, may_need_help);
    sweep->owners = count_owners(l, nest, sweep);
    return nest;
}

Value owns_iteration(Lowering *l, const Sweep *sweep, Value start) {
    Builder *b = l->b;
    Value position = ADD(start, AS(I64, lane_idx(b)));
    Value is_in_slice =
        AND(LT(position, sweep->to), is_constant(sweep->from) ? boolean(true) : GE(position, sweep->from));
    return AND(LT(lane_idx(b), AS(U32, sweep->owners)), is_in_slice);
}

void lower_inner_loop(Lowering *l, const Stmt *loop, Value is_active) {
    Builder *b = l->b;
    Nest *nest = l->nest;
    Inner **inner = nest->inners.at;
    while ((*inner)->loop != loop) inner++;
    Value begin = lowered(l, loop->operands.at[0]),
          length = range_length(b, begin, lowered(l, loop->operands.at[1]));
    Work work = {begin, SELECT(is_active, length, i64(0)), copied_values(&l->copier, (*inner)->captures)};

    /* Other lanes see what the owner stored before the loop, and the owner what they stored in it. */
    l->nest = NULL;
    if (nest->has_stores) sync_warp(b, team_warp(l));
    ((*inner)->is_across ? run_across : run_along)(l, *inner, work);
    if (nest->has_stores) sync_warp(b, team_warp(l));
    l->nest = nest;
}

typedef struct Nested {
    Nest *nest;
    Value begin;
    Value has_short_ranges; /* on average: a warp then has too few loads in flight, unless it prefetches */
} Nested;

static void visit_iterations(Lowering *l, const Sweep *sweep, Value start) {
    Builder *b = l->b;
    const Nested *nested = sweep->context;
    Value position = ADD(start, AS(I64, lane_idx(b))), is_owner = owns_iteration(l, sweep, start);
    Value later =
        ADD(position, MUL(sweep->owners, sweep->is_contiguous
                                             ? i64(LOOKAHEAD)
                                             : MUL(sweep->shares, (int64_t)LOOKAHEAD * team_warp_count(l))));
    Values addresses = look_ahead(l, sweep->loop, nested->nest->inners.at[0], ADD(nested->begin, later),
                                  AND(AND(is_owner, nested->has_short_ranges), LT(later, sweep->count)));
    bind_value(&l->copier, sweep->loop->results.at[0], ADD(nested->begin, position));
    lower_masked_body(l, nested->nest, is_owner);
    prefetch_addresses(b, addresses);
}

/* `is_wanted` is a planned bool; it takes no room for help where that does not hold. */
static void lower_by_owners(Lowering *l, const Stmt *loop, Value is_wanted) {
    Builder *b = l->b;
    Nested nested = {.begin = lowered(l, loop->operands.at[0])};
    Sweep sweep = {.loop = loop,
                   .count = range_length(l->b, nested.begin, lowered(l, loop->operands.at[1])),
                   .is_contiguous = keeps_order(fed_scalars(l->unit, loop)),
                   .visit = visit_iterations,
                   .context = &nested};
    nested.nest = plan_nest(l, &sweep, is_wanted);
    nested.has_short_ranges = LE(DIV(largest_array(l), PREFETCHED_LENGTH), sweep.count);
    run_sweep(l, &sweep);
}

void lower_nested_loop(Lowering *l, const Stmt *loop) {
    Builder *b = l->b;
    Rows *rows = analyse_rows(l, loop);
    Value fit = rows ? lower_rows(l, rows) : boolean(false);
    if (!is_true(fit))
        WHEN (NOT(fit)) lower_by_owners(l, loop, NOT(fit));
}
