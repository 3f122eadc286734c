#include "compiler/lower/inner.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/collector.h"
#include "compiler/lower/faults.h"
#include "compiler/lower/sweep.h"
#include "compiler/lower/teams.h"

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

/* ---- Analysis ---- */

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

/* ---- Handing work over ---- */

Work work_of_lane(Lowering *l, Work work, Value lane) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Work copy = {value_in_lane(b, warp, work.begin, lane), value_in_lane(b, warp, work.length, lane), {0}};
    EACH (Value, capture, work.captures) PUSH(l->unit, copy.captures, value_in_lane(b, warp, *capture, lane));
    return copy;
}

Work chunk_of(Builder *b, Work work, Value chunk, Value shift) {
    Value skipped = SHL(AS(I64, chunk), shift);
    return (Work){ADD(work.begin, skipped), MIN(SUB(work.length, skipped), SHL(i64(1), shift)),
                  work.captures};
}

static Place field_place(Place own, uint32_t field) {
    return offset_place(own, field * 8 * WARP_SIZE);
}
uint32_t stored_work_bytes(Work work) {
    return (2 + work.captures.count) * 8 * WARP_SIZE;
}

void store_work(Lowering *l, Place place, Work work) {
    Builder *b = l->b;
    Place own = indexed_place(b, place, lane_idx(b), 8);
    write_memory(b, field_place(own, 0), work.begin);
    write_memory(b, field_place(own, 1), work.length);
    for (uint32_t i = 0; i < work.captures.count; i++)
        write_memory(b, field_place(own, 2 + i), work.captures.at[i]);
}

Work load_work(Lowering *l, const Inner *inner, Place place, Value lane) {
    Builder *b = l->b;
    Place own = indexed_place(b, place, lane, 8);
    Work work = {read_memory(b, field_place(own, 0), I64), read_memory(b, field_place(own, 1), I64), {0}};
    for (uint32_t i = 0; i < inner->captures.count; i++)
        PUSH(l->unit, work.captures, read_memory(b, field_place(own, 2 + i), inner->captures.at[i].type));
    return work;
}

/* ---- Folding ---- */

States aim_feeds(Lowering *l, const Inner *inner, States states) {
    States before = {0};
    for (uint32_t i = 0; i < states.count; i++) {
        Accumulator *accumulator = lowered_accumulator(l, inner->targets.at[i]);
        PUSH(l->unit, before, accumulator->target);
        accumulator->target = states.at[i];
    }
    return before;
}

void feed_targets(Lowering *l, const Inner *inner, States partials) {
    for (uint32_t i = 0; i < partials.count; i++)
        merge_state(l, lowered_accumulator(l, inner->targets.at[i])->target, partials.at[i]);
}

static void fold_item(Lowering *l, const Inner *inner, const Tile *tile, uint32_t item, States into) {
    Builder *b = l->b;
    States outer_targets = aim_feeds(l, inner, into);
    WHEN (item_exists(b, tile, item))
        lower_item(l, inner->loop, inner->streams, item, item_index(b, tile, item));
    aim_feeds(l, inner, outer_targets);
}

/* Pairs the items `first, first + step, ...` farthest first, as the lanes will be paired afterwards. The
 * whole is then one tree over the positions, whatever the team's width. Where grouping is free, items go to
 * `direct`. */
static States fold_as_tree(Lowering *l, const Inner *inner, const Tile *tile, uint32_t first, uint32_t step,
                           States direct) {
    if (step == tile->items) {
        States leaf = {0};
        EACH (State, state, direct)
            PUSH(l->unit, leaf, state->monoid->is_order_free ? *state : new_state(l, state->monoid));
        fold_item(l, inner, tile, first, leaf);
        return leaf;
    }
    States left = fold_as_tree(l, inner, tile, first, 2 * step, direct);
    States right = fold_as_tree(l, inner, tile, first + step, 2 * step, direct);
    for (uint32_t i = 0; i < left.count; i++)
        if (!left.at[i].monoid->is_order_free) merge_state(l, left.at[i], right.at[i]);
    return left;
}

static void fold_tile(Lowering *l, const Inner *inner, const Tile *tile, Team team, States states) {
    Builder *b = l->b;
    if (inner->is_blocked && (team.kind == TEAM_VARYING || team.kind == TEAM_WARP)) {
        States own = new_states_like(l, states);
        for (uint32_t k = 0; k < tile->items; k++) fold_item(l, inner, tile, k, own);
        reduce_in_teams(l, team_warp(l), team.width, NEIGHBOURS_FIRST, own);
        WHEN (EQ(team.member, 0)) merge_states(l, states, own);
    } else if (team.kind == TEAM_WARP || inner->is_blocked) {
        for (uint32_t k = 0; k < tile->items; k++) fold_item(l, inner, tile, k, states);
    } else {
        States tree = fold_as_tree(l, inner, tile, 0, 1, states);
        for (uint32_t i = 0; i < states.count; i++)
            if (!states.at[i].monoid->is_order_free) merge_state(l, states.at[i], tree.at[i]);
    }
}

static void load_tile(Lowering *l, Inner *inner, const Tile *tile, Team team) {
    bool is_direct =
        team.kind == TEAM_OF_ONE || (team.kind == TEAM_VARYING && inner->method == METHOD_WARP_TRANSPOSE);
    LoadMethod method = is_direct ? METHOD_DIRECT : inner->method;
    inner->exchange.warp = team_warp(l);
    inner->exchange.member = team.member;
    inner->exchange.width = team.width;
    load_by_method(l, inner->streams, tile, method, &inner->exchange);
}

/* A vote, even where all lanes are bound to agree, spares the assembler planning for those that might not. */
static Value is_last_tile(Lowering *l, const Inner *inner, Team team, Value left) {
    Builder *b = l->b;
    if (team.kind == TEAM_OF_ONE) return boolean(true);
    bool may_be_endless = team.kind != TEAM_VARYING && may_fault_in(l, inner->loop->body);
    Value is_last = OR(LE(left, 0), may_be_endless ? has_faulted(l) : boolean(false));
    return inner->is_across ? is_last : any_in_warp(b, team_warp(l), is_last);
}

/* Folds one tile of `items` for each member, and moves on past it. */
static void fold_next_tile(Lowering *l, Inner *inner, Team team, uint32_t items, bool is_whole, Work *rest,
                           States states) {
    Builder *b = l->b;
    Value offset = AS(I32, inner->is_blocked ? MUL(team.member, items) : team.member),
          size = AS(I32, MUL(team.width, items));
    Value left = rest->length.type == I32 ? rest->length : AS(I32, MIN(rest->length, AS(I64, size)));
    Tile tile = {.first = ADD(rest->begin, AS(I64, offset)),
                 .pitch = AS(I32, team.width),
                 .high = is_whole ? (Value){0} : SUB(left, offset),
                 .items = items,
                 .run = inner->is_blocked ? items : 1,
                 .vector = inner->is_blocked ? items : 1};
    load_tile(l, inner, &tile, team);
    fold_tile(l, inner, &tile, team, states);
    SET(rest->begin, ADD(rest->begin, AS(I64, size)));
    SET(rest->length, SUB(rest->length, AS(rest->length.type, size)));
}

States fold_range(Lowering *l, Inner *inner, Work work, Team team) {
    Builder *b = l->b;
    uint32_t items = team.kind == TEAM_OF_ONE    ? inner->few_items
                     : team.kind == TEAM_VARYING ? inner->items
                                                 : inner->long_items;
    Values outer_values = copied_values(&l->copier, inner->captures);
    bind_values(&l->copier, inner->captures, work.captures);
    States states = new_states_like(l, inner->models);
    Work rest = {VARIABLE(work.begin), VARIABLE(work.length), {0}};

    /* Guards would put a branch around each copy of a heavy body, so whole tiles go without, and the rest in
     * small ones. */
    if (team.kind == TEAM_WARP && inner->is_heavy && !inner->is_blocked && items > inner->few_items) {
        LOOP (whole_tiles) {
            build_break_if(
                b, is_last_tile(l, inner, team, SUB(rest.length, (int64_t)team_warp(l).most * items - 1)),
                whole_tiles);
            fold_next_tile(l, inner, team, items, true, &rest, states);
        }
        items = smaller(inner->few_items, 2);
    }
    LOOP (tiles) {
        fold_next_tile(l, inner, team, items, false, &rest, states);
        build_break_if(b, is_last_tile(l, inner, team, rest.length), tiles);
    }
    if (!inner->is_blocked) reduce_in_teams(l, team_warp(l), team.width, FARTHEST_FIRST, states);
    bind_values(&l->copier, inner->captures, outer_values);
    return states;
}
