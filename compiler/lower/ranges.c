/* A team's fold of one inner range. */
#include "compiler/lower/accumulators.h"
#include "compiler/lower/faults.h"
#include "compiler/lower/inner.h"
#include "compiler/lower/speculate.h"
#include "compiler/lower/sweep.h"
#include "compiler/lower/teams.h"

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
    lower_item_if(l, item_exists(b, tile, item), inner->loop, inner->streams, item,
                  item_index(b, tile, item));
    aim_feeds(l, inner, outer_targets);
}

static void merge_unless_free(Lowering *l, States into, States later) {
    for (uint32_t i = 0; i < into.count && i < later.count; i++)
        if (!into.at[i].monoid->is_order_free) merge_state(l, into.at[i], later.at[i]);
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
    merge_unless_free(l, left, right);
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
        merge_unless_free(l, states, tree);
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
