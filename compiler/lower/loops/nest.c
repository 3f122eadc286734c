#include "compiler/lower/loops/nest.h"

#include "compiler/ir/range.h"
#include "compiler/lower/accumulators.h"
#include "compiler/lower/loops/loops.h"
#include "compiler/lower/loops/masks.h"
#include "compiler/lower/loops/prefetch.h"
#include "compiler/lower/loops/work_sharing.h"

/* Any other range can be far longer than the arrays. */
static bool is_within_array(const Inner *inner) {
    EACH (Stream, stream, inner->plan.streams->all)
        if (has_unit_stride(&stream->index) && !stream->is_conditional) return true;
    return false;
}

static Inner *begin_inner(Lowering *l, const InnerPlan *plan) {
    Inner *inner = NEW(l->unit, Inner);
    *inner = (Inner){
        .plan = *plan, .models = models_of(l, plan->of_range), .tile_models = models_of(l, plan->of_tile)};
    if (transposes(plan->method) && !reserve_exchange(l, plan->streams, plan->team_items, &inner->exchange))
        inner->plan.method = METHOD_DIRECT;
    return inner;
}

Nest *begin_nest(Lowering *l, const LoopPlan *plan, Sweep *sweep) {
    Builder *b = l->b;
    Nest *nest = NEW(l->unit, Nest);
    *nest = (Nest){.loop = plan->loop, .plan = &plan->owners};
    uint32_t record = 0;
    EACH (InnerPlan *, inner, nest->plan->inners) PUSH(l->unit, nest->inners, begin_inner(l, *inner));
    EACH (Inner *, inner, nest->inners) record = larger(record, record_size((*inner)->models));
    want_blocks(l, MIN(CEIL_DIV(nest->plan->items, (int64_t)WARP_ITEMS * team_warp_count(l)),
                       most_shares(l->program, l->kernel->schedule, nest->loop)));
    sweep->loop = plan->loop;
    sweep->is_contiguous = nest->plan->is_ordered;
    sweep->is_uneven = nest->plan->is_uneven;
    sweep->dealt_parts = nest->plan->dealt_warps;
    EACH (Inner *, inner, nest->inners) {
        if (!(*inner)->plan.may_be_long) continue;
        if (!sweep->board) sweep->board = new_board(l, nest->plan->needs_help, record + 8);
        (*inner)->board = sweep->board;
        (*inner)->job_kind = add_job_kind(l, sweep->board,
                                          (*inner)->plan.scan        ? help_scans
                                          : (*inner)->plan.is_column ? help_columns
                                                                     : help_rows,
                                          *inner);
    }
    return nest;
}

static Value owns_iteration(Lowering *l, const Sweep *sweep, Value position) {
    Builder *b = l->b;
    Value is_in_slice =
        AND(LT(position, sweep->to), is_zero(sweep->from) ? boolean(true) : GE(position, sweep->from));
    return AND(LT(lane_idx(b), AS(U32, sweep->owners)), is_in_slice);
}

static States current_states(Lowering *l, const Inner *inner) {
    States states = new_states_like(l, (States){inner->models.at, inner->plan.scan->read_count, 0});
    for (uint32_t i = 0; i < states.count; i++)
        merge_state(l, states.at[i], lowered_accumulator(l, inner->plan.targets.at[i])->value);
    return states;
}

/* An i64. Bounds that were 32-bit integers are compared and subtracted as such. */
static Value active_length(Builder *b, const Inner *inner, Value begin, Value end, Value is_active) {
    Value low = before_widening(begin), high = before_widening(end);
    if (low.type && low.type == high.type)
        return AS(I64, SELECT(AND(is_active, LT(low, high)), BITS_AS(U32, SUB(high, low)), u32(0)));
    Value length = is_within_array(inner) ? SUB(end, begin) : range_length(b, begin, end);
    return SELECT(AND(is_active, LT(begin, end)), length, i64(0));
}

static void hand_to_teams(Lowering *l, const Stmt *loop, Value is_active, const Masks *masks) {
    Builder *b = l->b;
    const Nest *nest = masks->context;
    Inner **inner = nest->inners.at;
    while ((*inner)->plan.loop != loop) inner++;
    Value begin = lowered(l, loop->operands.at[0]), end = lowered(l, loop->operands.at[1]);
    Work work = {begin, active_length(b, *inner, begin, end, is_active),
                 copied_values(&l->copier, (*inner)->plan.captures)};

    if ((*inner)->plan.scan) work = with_start(l, *inner, work, current_states(l, *inner));
    /* Other lanes see what the owner stored before the loop, and the owner what they stored in it. */
    if (nest->plan->has_stores) sync_warp(b, team_warp(l));
    ((*inner)->plan.is_column ? run_columns : run_rows)(l, *inner, work);
    if (nest->plan->has_stores) sync_warp(b, team_warp(l));
}

void lower_owned_body(Lowering *l, Nest *nest, Value is_owner) {
    lower_masked_body(
        l, (Masks){.lower_inner = hand_to_teams, .context = nest, .early_loads = nest->plan->early_loads},
        nest->loop->body, is_owner);
}

typedef struct Nested {
    Nest *nest;
    Value begin;
    Value turns_ahead; /* planned; 0 if a warp has enough loads in flight without prefetching */
} Nested;

static void visit_iterations(Lowering *l, const Sweep *sweep, Value start) {
    Builder *b = l->b;
    const Nested *nested = sweep->context;
    Nest *nest = nested->nest;
    Value position = ADD(start, AS(I64, lane_idx(b))), is_owner = owns_iteration(l, sweep, position);
    Value turn =
        sweep->is_contiguous ? sweep->owners : MUL(sweep->owners, MUL(sweep->shares, team_warp_count(l)));
    /* Lanes that look one iteration further reach the end of the warp's last range too. */
    Value later = ADD(position, ADD(MUL(turn, nested->turns_ahead), sweep->is_uneven));
    Lookahead ahead =
        begin_lookahead(l, sweep->loop, nest->inners.at[0], ADD(nested->begin, later), turn,
                        AND(AND(is_owner, GT(nested->turns_ahead, 0)), LT(later, sweep->count)));
    bind_value(&l->copier, sweep->loop->results.at[0], ADD(nested->begin, position));
    lower_owned_body(l, nest, is_owner);
    end_lookahead(l, &ahead);
}

void lower_by_owners(Lowering *l, const LoopPlan *plan) {
    Builder *b = l->b;
    Nested nested = {.begin = lowered(l, plan->loop->operands.at[0])};
    Sweep sweep = {.count = range_length(b, nested.begin, lowered(l, plan->loop->operands.at[1])),
                   .visit = visit_iterations,
                   .context = &nested};
    nested.nest = begin_nest(l, plan, &sweep);
    sweep.owners = count_owners(b, l->kernel, plan, sweep.count);
    nested.turns_ahead = count_turns_ahead(b, l->kernel, plan, sweep.count);
    run_sweep(l, &sweep);
}
