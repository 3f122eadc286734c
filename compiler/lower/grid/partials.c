#include "compiler/lower/grid/partials.h"

#include "compiler/ir/range.h"
#include "compiler/lower/accumulators.h"
#include "compiler/lower/grid/postbox.h"
#include "compiler/lower/memory.h"
#include "compiler/lower/reducers/teams.h"
#include "compiler/passes/passes.h"

static bool is_other_finish(const Stmt *stmt, const void *finish) {
    return stmt->op == OP_FINISH && stmt != finish;
}

const Stmt *find_posting_loop(const Lowering *l) {
    Block body = l->kernel->body;
    if (l->launch->has_barriers || l->faults.are_possible || l->settings->size_limit ||
        l->slot_outputs.count || has_op(body, OP_ALL_REDUCE))
        return NULL;
    const Stmt *finish = body.first, *loop = body.first;
    while (finish && finish->op != OP_FINISH) finish = finish->next;
    const Settlement *settlement = finish ? finish->settlement : NULL;
    if (!settlement || !settlement->needs_only_partials || settlement->slots.count ||
        settlement->loops.count != 1)
        return NULL;
    while (loop && loop != settlement->loops.at[0]) loop = loop->next;
    if (!loop || has_parallel_loop(loop->body) || any_stmt(body, is_other_finish, finish)) return NULL;
    uint32_t fields = 0;
    Storages fed = fed_scalars(l->unit, loop);
    EACH (Storage *, storage, fed) fields += (*storage)->element->leaf_count;
    return fields <= POSTED_LEAVES ? loop : NULL;
}

static Value buffer_bytes(Builder *b, const Site *site) {
    return MUL(site->capacity, record_size(site->models));
}

Site *site_of(Lowering *l, const Stmt *stmt) {
    Builder *b = l->b;
    EACH (Site *, known, l->sites)
        if ((*known)->stmt == stmt) return *known;
    Site *site = NEW(l->unit, Site);
    site->stmt = stmt;
    if (is_parallel_loop(stmt))
        site->accumulators = fed_scalars(l->unit, stmt);
    else
        PUSH(l->unit, site->accumulators, stmt->storage);
    site->capacity =
        is_parallel_loop(stmt) ? i64(most_shares(l->program, l->kernel->schedule, stmt)) : grid_size(l);
    EACH (Storage *, storage, site->accumulators) {
        PUSH(l->unit, site->values, lowered_accumulator(l, *storage)->value);
        PUSH(l->unit, site->models, ((State){.monoid = tree_monoid(l->program, (*storage)->reducer)}));
    }
    if (stmt == l->posting_loop) {
        EACH (State, model, site->models) PUSH(l->unit, site->latest, new_grid_state(l, model->monoid));
        site->records = reserve_zeroed(l, MUL(site->capacity, posted_size(site->models)));
    } else {
        site->records = reserve_workspace(l, MUL(buffer_bytes(b, site), 2));
    }
    site->buffer = new_grid_variable(l, boolean(false));
    site->count = new_grid_variable(l, u32(0));
    PUSH(l->unit, l->sites, site);
    return site;
}

/* A slow block may still fold the last round's buffer, but not the one before: a barrier lies between. */
void open_site(Lowering *l, Site *site, Value count) {
    Builder *b = l->b;
    SET(site->buffer, NOT(site->buffer));
    SET(site->count, AS(U32, count));
}

static Place records_place(Lowering *l, const Site *site) {
    Builder *b = l->b;
    return workspace_place(l, SELECT(site->buffer, site->records, ADD(site->records, buffer_bytes(b, site))));
}

/* One block with one share has its result at hand. */
static Value is_lone_share(Lowering *l, const Site *site) {
    Builder *b = l->b;
    return AND(EQ(grid_size(l), 1), EQ(site->count, 1));
}

void leave_partials(Lowering *l, const Site *site, Value share, States partials) {
    Builder *b = l->b;
    if (!partials.count) return;
    States states = states_like(l, partials, site->models);
    merge_unless_same(l, states, partials);
    (is_parallel_loop(site->stmt) ? reduce_in_block : reduce_to_first_thread)(l, states);
    if (site->stmt != l->posting_loop) {
        WHEN (is_first_thread(l))
            store_states(l, indexed_place(b, records_place(l, site), share, record_size(states)), states);
        return;
    }
    WHEN (AND(is_first_thread(l), NOT(is_lone_share(l, site))))
        post_states(l, indexed_place(b, workspace_place(l, site->records), share, posted_size(states)),
                    states);
    copy_states(l, site->latest, states);
}

/* Each of the first `threads` takes a run of the records, so their grouping depends on their number alone. */
static States gather_partials(Lowering *l, const Site *site, uint32_t threads) {
    enum { USUAL_GRID = 2 * SHARE_UNIT };
    Builder *b = l->b;
    States states = new_states_like(l, site->models);
    uint32_t most =
        ((is_constant(site->capacity) ? (uint32_t)site->capacity.bits : USUAL_GRID) - 1) / threads + 1;
    Value run = CEIL_DIV(site->count, threads), first = MUL(thread_idx(b), run),
          end = MIN(ADD(first, run), site->count);
    if (site->stmt == l->posting_loop)
        collect_posted(l, states, workspace_place(l, site->records), first, end, most);
    else
        merge_records(l, states, records_place(l, site), record_size(states), first, end, most);
    return states;
}

bool is_folded_by_warp(const Site *site) {
    return merge_cost(site->models) <= WARP_MERGE_COST;
}

/* One warp is quicker than the block, which would have to meet twice more. */
void fold_into_mailbox(Lowering *l, const Site *site, Value is_wanted) {
    Builder *b = l->b;
    Warp warp = warp_of_lanes(smaller(l->block_size, WARP_SIZE));
    WHEN (any_in_warp(b, own_warp(b, l->block_size), AND(is_wanted, is_first_thread(l)))) {
        sync_warp(b, warp);
        States states = gather_partials(l, site, warp.most);
        reduce_in_warp(l, warp, states);
        WHEN (is_first_thread(l)) store_states(l, mailbox_place(l, record_size(states)), states);
    }
}

void settle_for_block(Lowering *l, Site *site, bool is_in_mailbox) {
    Builder *b = l->b;
    WHEN (is_in_mailbox ? boolean(true) : NE(site->count, 0)) {
        if (is_folded_by_warp(site) && !is_in_mailbox) {
            sync_block(b);
            fold_into_mailbox(l, site, boolean(true));
            sync_block(b);
        }
        States states = is_folded_by_warp(site) ? new_states_like(l, site->models)
                                                : gather_partials(l, site, l->block_size);
        if (is_folded_by_warp(site))
            load_states(l, mailbox_place(l, record_size(states)), states);
        else
            reduce_for_block(l, states);
        merge_states(l, site->values, states);
        SET(site->count, u32(0));
    }
}

void settle_for_first_thread(Lowering *l, const Site *site) {
    Builder *b = l->b;
    WHEN (site->latest.count ? is_lone_share(l, site) : boolean(false)) {
        if (site->latest.count) merge_states(l, site->values, site->latest);
        begin_else(b);
        States states = gather_partials(l, site, l->block_size);
        reduce_in_block(l, states);
        WHEN (is_first_thread(l)) merge_states(l, site->values, states);
    }
}

/* ---- A thread's partials ---- */

enum { MAX_NARROW_FEEDS = 1 << 10, MAX_NARROW_ADDEND = 1 << 20 };

static bool may_feed_much(const Stmt *stmt, const void *storage) {
    return stmt->op == OP_FEED && stmt->storage == storage &&
           !is_surely_between(stmt->operands.at[1], -MAX_NARROW_ADDEND, MAX_NARROW_ADDEND);
}

/* Within a tile, an f32 sum need not be carried in f64, nor a count in 64 bits. */
static bool can_be_narrow(const Stmt *loop, const Storage *storage, uint64_t feeds) {
    Scalar type = loaded_scalar(storage->reducer->type->scalar);
    if (storage->reducer->kind != REDUCER_SUM) return false;
    if (type == F32) return feeds <= MAX_F32_CHAIN;
    return (type == I64 || type == U64) && feeds <= MAX_NARROW_FEEDS &&
           !any_stmt(loop->body, may_feed_much, storage);
}

Collector begin_share(Lowering *l, Site *site, uint32_t items) {
    Collector collector = {site, NEW_ARRAY(l->unit, Part, site->accumulators.count),
                           new_states_like(l, site->values)};
    for (uint32_t i = 0; i < site->accumulators.count; i++) {
        const Storage *storage = site->accumulators.at[i];
        State share = collector.share.at[i];
        Part *part = &collector.parts[i];
        uint64_t feeds = items ? (uint64_t)items * count_feeds(site->stmt->body, storage, false) : UINT64_MAX;
        part->accumulator = accumulator_of(l->unit, site->accumulators.at[i]);
        if (!storage->reducer->is_commutative)
            part->tile = new_state(l, share.monoid);
        else if (can_be_narrow(site->stmt, storage, feeds))
            part->tile = new_state(l, narrow_sum(l->program, storage->reducer));
        part->accumulator->target = part->tile.monoid ? part->tile : share;
    }
    return collector;
}

void end_tile(Lowering *l, const Collector *collector, Warp warp) {
    Builder *b = l->b;
    for (uint32_t i = 0; i < collector->share.count; i++) {
        const Part *part = &collector->parts[i];

        if (!part->tile.monoid) continue;
        bool is_ordered = !part->tile.monoid->reducer->is_commutative;
        if (is_ordered) reduce_in_warp(l, warp, one_state(l, part->tile));
        WHEN (is_ordered ? EQ(lane_idx(b), 0) : boolean(true))
            merge_state(l, collector->share.at[i], part->tile);
        clear_state(l, part->tile);
    }
}

void end_share(Lowering *l, const Collector *collector, Value share) {
    for (uint32_t i = 0; i < collector->share.count; i++) {
        Accumulator *accumulator = collector->parts[i].accumulator;

        accumulator->target = accumulator->value;
    }
    leave_partials(l, collector->site, share, collector->share);
}

States carried_states(Lowering *l, const Collector *collector) {
    States states = {0};
    for (uint32_t i = 0; i < collector->share.count; i++) {
        PUSH(l->unit, states, collector->share.at[i]);
        if (collector->parts[i].tile.monoid) PUSH(l->unit, states, collector->parts[i].tile);
    }
    return states;
}
