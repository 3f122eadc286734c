#include "compiler/lower/tiles/scan.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/tiles/compaction.h"
#include "compiler/lower/tiles/fold.h"
#include "compiler/lower/tiles/vectors.h"

/* Each list has the states of each row in turn. */
typedef struct PassStates {
    States rounds; /* for each round: its feeds while the pass runs, and then those before it in the tile */
    States before; /* the tile */
    States running;
} PassStates;

static States some_states(States all, uint32_t first, uint32_t count) {
    return (States){count ? all.at + first : NULL, count, count};
}

States new_pass_states(Lowering *l, Monoids monoids, uint32_t rows) {
    States states = {0};
    for (uint32_t row = 0; row < rows; row++)
        EACH (const Monoid *, monoid, monoids) PUSH(l->unit, states, new_state(l, *monoid));
    return states;
}

void prepend_states(Lowering *l, States into, States earlier) {
    for (uint32_t i = 0; i < into.count; i++) {
        States own = some_states(into, i, 1), later = some_states(earlier, i, 1);
        if (!own.at->monoid->reducer->is_commutative) {
            later = new_states_like(l, own);
            copy_states(l, later, own);
            copy_states(l, own, some_states(earlier, i, 1));
        }
        merge_states(l, own, later);
    }
}

/* ---- Lanes ---- */

/* Kogge and Stone's scan, in which a lane's result depends only on its place, and not on how many follow. */
States scan_lanes(Lowering *l, Lanes lanes, States states) {
    Builder *b = l->b;
    States total = new_states_like(l, states);
    if (same_value(lanes.most, u32(1))) {
        copy_states(l, total, states);
        clear_states(l, states);
        return total;
    }
    COUNT (distance, u32(1), lanes.most, distance) {
        States below = shuffle_states(l, lanes.warp, "up", states, MUL(distance, lanes.stride));
        WHEN (GE(lanes.member, distance)) prepend_states(l, states, below);
    }
    Value last = ADD(lane_idx(b), MUL(SUB(SUB(lanes.count, 1), lanes.member), lanes.stride));
    copy_states(l, total, shuffle_states(l, lanes.warp, "idx", states, last));
    copy_states(l, states, shuffle_states(l, lanes.warp, "up", states, lanes.stride));
    WHEN (EQ(lanes.member, 0)) clear_states(l, states);
    return total;
}

static States count_lanes(Lowering *l, Lanes lanes, States states) {
    Builder *b = l->b;
    States total = new_states_like(l, states);
    Value first = SUB(lane_idx(b), lanes.member);
    Value earlier = SHL(SUB(SHL(u32(1), lanes.member), 1), first),
          all = SHL(SUB(SHL(u32(1), lanes.count), 1), first);
    for (uint32_t i = 0; i < states.count; i++) {
        Value count = states.at[i].fields.at[0], ones = ballot(b, lanes.warp, NE(count, 0));
        SET(total.at[i].fields.at[0], AS(count.type, count_ones(b, AND(ones, all))));
        SET(count, AS(count.type, count_ones(b, AND(ones, earlier))));
    }
    return total;
}

/* ---- Rounds ---- */

static uint32_t count_rounds(const Tile *tile, const ScanPass *pass) {
    return tile->scanner->has_one_round || !pass->has_rounds ? 1 : tile->items / count_rows(tile) / tile->run;
}

static uint32_t round_of(const Tile *tile, const ScanPass *pass, uint32_t item) {
    return count_rounds(tile, pass) == 1 ? 0 : place_in_row(tile, item) / tile->run;
}

/* One row's states of the item's round. */
static States states_of_round(const Tile *tile, const ScanPass *pass, uint32_t item) {
    const PassStates *states = &tile->scanner->states[pass - tile->scanner->plan->passes.at];
    return some_states(states->rounds,
                       (round_of(tile, pass, item) * count_rows(tile) + row_of(tile, item)) * pass->count,
                       pass->count);
}

static const ScanPass *pass_of(const ScanPlan *plan, uint32_t target) {
    const ScanPass *pass = plan->passes.at;
    while (target >= pass->first + pass->count) pass++;
    return pass;
}

State state_before_tile(const Tile *tile, uint32_t target, uint32_t item) {
    const ScanPlan *plan = tile->scanner->plan;
    const ScanPass *pass = pass_of(plan, target);
    return tile->scanner->states[pass - plan->passes.at]
        .before.at[row_of(tile, item) * pass->count + target - pass->first];
}

State state_before_round(const Tile *tile, uint32_t target, uint32_t item) {
    const ScanPass *pass = pass_of(tile->scanner->plan, target);
    uint32_t round = round_of(tile, pass, item) * count_rows(tile) + row_of(tile, item);
    return tile->scanner->states[pass - tile->scanner->plan->passes.at]
        .rounds.at[round * pass->count + target - pass->first];
}

void approach_round(Lowering *l, const Tile *tile, uint32_t item) {
    const Scanner *s = tile->scanner;
    approach_packing(l, tile, item);
    for (uint32_t p = 0; s && &s->plan->passes.at[p] < s->pass; p++) {
        const ScanPass *pass = &s->plan->passes.at[p];
        PassStates *states = &s->states[p];
        uint32_t place = place_in_row(tile, item),
                 rows = tile->rows && tile->rows->are_adjacent ? tile->rows->count : 1;
        if (s->has_one_round ? place : place % tile->run) return;
        for (uint32_t k = item; k < item + rows; k++) {
            States running = some_states(states->running, row_of(tile, k) * pass->count, pass->count);
            copy_states(l, running, some_states(states->before, row_of(tile, k) * pass->count, pass->count));
            merge_states(l, running, states_of_round(tile, pass, k));
        }
    }
}

void enter_round(Lowering *l, const Tile *tile, uint32_t item) {
    const Scanner *s = tile->scanner;
    for (uint32_t p = 0; s && &s->plan->passes.at[p] <= s->pass; p++) {
        const ScanPass *pass = &s->plan->passes.at[p];
        States states = pass == s->pass ? states_of_round(tile, pass, item)
                                        : some_states(s->states[p].running, row_of(tile, item) * pass->count,
                                                      pass->count);
        for (uint32_t i = 0; i < pass->count; i++)
            lowered_accumulator(l, s->plan->targets.at[pass->first + i])->running = states.at[i];
    }
}

/* Gives the lanes' total. */
static States scan_rounds(Lowering *l, const Tile *tile, States rounds) {
    const Scanner *s = tile->scanner;
    uint32_t each = count_rows(tile) * s->pass->count;
    bool counts = s->pass->counts_only && tile->run == 1 && !s->has_one_round;
    States totals = (counts ? count_lanes : scan_lanes)(l, s->lanes, rounds),
           all = some_states(totals, 0, each);
    for (uint32_t first = each; first < rounds.count; first += each) {
        prepend_states(l, some_states(rounds, first, each), all);
        merge_states(l, all, some_states(totals, first, each));
    }
    return all;
}

static void run_pass(Lowering *l, Scanner *s, const Stmt *loop, Streams *streams, const Tile *tile) {
    const ScanPass *pass = s->pass;
    PassStates *states = &s->states[pass - s->plan->passes.at];
    uint32_t rows = count_rows(tile);
    states->rounds = new_pass_states(l, pass->of_tile, count_rounds(tile, pass) * rows);
    if (!pass->slice && tile->has_whole_vectors) collect_stores(l, streams, tile);
    s->packer = pass->slice ? NULL : begin_packing(l, tile);
    l->slice = pass->slice;
    fold_tile(l, loop, streams, tile);
    l->slice = NULL;
    if (!pass->count) return;
    states->before = s->join(l, s->context, pass, scan_rounds(l, tile, states->rounds));
    states->running = new_states_like(l, states->before);
}

void scan_tile(Lowering *l, Scanner scanner, const Stmt *loop, Streams *streams, Tile tile) {
    Builder *b = l->b;
    const ScanPlan *plan = scanner.plan;
    scanner.states = NEW_ARRAY(l->unit, PassStates, plan->passes.count);
    tile.scanner = &scanner;
    SCOPE (passes) {
        EACH (ScanPass, pass, plan->passes) {
            scanner.pass = pass;
            run_pass(l, &scanner, loop, streams, &tile);
            if (scanner.last_pass.type && pass->slice)
                build_break_if(b, EQ(scanner.last_pass, pass - plan->passes.at), passes);
        }
    }
    EACH (Storage *, target, plan->targets) (*target)->accumulator->running = (State){0};
}
