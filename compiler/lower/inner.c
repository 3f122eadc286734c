#include "compiler/lower/inner.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/collector.h"
#include "compiler/lower/sweep.h"

enum {
    MAX_FEW_ITEMS = 4,
    MAX_ITEMS = 8,
    MAX_LONG_ITEMS = 16,
    UNROLLED_COST = 256,
    LONG_UNROLLED_COST = 640,
    PREDICATED_COST = 20,
    BYTES_IN_FLIGHT = 64,
    SHORT_TILES = 2
};

typedef struct Analysis {
    Lowering *l;
    const Stmt *outer;
    Inner *inner;
    Values foreign; /* what the body uses and does not set */
    Values indices; /* of its accesses, where they vary with the inner index */
} Analysis;

static void note_values(Analysis *a, Values values) {
    EACH (Value, value, values) {
        if (is_planned(*value) || !is_invariant(*value, a->inner->loop)) continue;
        bool is_known = false;
        EACH (Value, known, a->foreign) is_known |= same_value(*known, *value);
        if (!is_known) PUSH(a->l->unit, a->foreign, *value);
    }
}

static void note_uses(Stmt *stmt, void *context) {
    Analysis *a = context;
    note_values(a, stmt->operands);
    note_values(a, stmt->iteration);
    if ((stmt->op == OP_LOAD || stmt->op == OP_STORE) && !is_invariant(stmt->operands.at[0], a->inner->loop))
        PUSH(a->l->unit, a->indices, stmt->operands.at[0]);
}

static bool prefers_across(const Analysis *a) {
    int lead = 0;
    EACH (Value, index, a->indices) {
        Terms terms = terms_of(a->l->unit, *index, a->outer);
        bool steps_with_inner = false, steps_with_outer = false;
        EACH (Term, term, terms) {
            steps_with_inner |= same_value(term->value, a->inner->loop->results.at[0]);
            steps_with_outer |= same_value(term->value, a->outer->results.at[0]);
        }
        lead += steps_with_inner ? -1 : steps_with_outer;
    }
    return lead > 0;
}

static void choose_items(const Lowering *l, Inner *inner) {
    uint32_t cost = body_cost(inner->loop->body), affordable = UNROLLED_COST / cost, loaded = 1;
    EACH (Stream, stream, inner->streams->all)
        loaded += stream->is_store ? 0 : stream->storage->element->size;
    inner->is_heavy = cost > PREDICATED_COST;
    inner->items = floor_power_of_two(smaller(affordable, MAX_ITEMS));
    uint32_t wanted = larger(MAX_ITEMS, BYTES_IN_FLIGHT / larger(loaded - 1, 1));
    inner->long_items =
        floor_power_of_two(smaller(LONG_UNROLLED_COST / cost, smaller(wanted, MAX_LONG_ITEMS)));
    if (l->settings->items_per_thread)
        inner->items = inner->long_items = floor_power_of_two(l->settings->items_per_thread);
}

Inner *analyse_inner(Lowering *l, const Stmt *outer, const Stmt *loop) {
    Inner *inner = NEW(l->unit, Inner);
    *inner = (Inner){.loop = loop, .targets = fed_scalars(l->unit, loop), .streams = find_streams(l, loop)};
    EACH (Storage *, target, inner->targets) {
        const Reducer *reducer = (*target)->reducer;
        /* The chunks of a range are short enough that an f32 sum within them is as good as a tree. */
        bool is_bounded = feeds_per_iteration(loop->body, *target) != UINT32_MAX;
        PUSH(l->unit, inner->models,
             ((State){.monoid = is_bounded ? tree_monoid(l, reducer) : monoid_of(l, reducer)}));
    }
    Analysis a = {l, outer, inner, {0}, {0}};
    mark_changes(loop);
    walk(loop->body, note_uses, &a);
    mark_changes(outer);
    EACH (Value, value, a.foreign)
        if (l->kernel->is_thread_level || !is_invariant(*value, outer))
            PUSH(l->unit, inner->captures, *value);
    inner->is_across = prefers_across(&a);
    choose_items(l, inner);

    inner->few_items = smaller(inner->items, MAX_FEW_ITEMS);

    bool is_ordered = keeps_order(inner->targets);
    if (!inner->is_across && (is_ordered || outer->op == OP_RUNS))
        inner->method = l->settings->load_values_method;
    inner->is_blocked = is_ordered || inner->is_across || inner->method != METHOD_UNSET;
    if (inner->is_blocked && !inner->is_across) inner->long_items = inner->items;
    if (transposes(inner->method) && !reserve_exchange(l, inner->streams, inner->items, &inner->exchange))
        inner->method = METHOD_DIRECT;
    return inner;
}

uint32_t short_length(const Lowering *l, const Inner *inner) {
    return inner->is_across ? 64 : SHORT_TILES * team_warp(l).most * inner->items;
}
