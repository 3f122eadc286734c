#include "compiler/lower/tiles/fold.h"

#include "compiler/lower/atomics/bins.h"
#include "compiler/lower/neighbours.h"
#include "compiler/lower/tiles/compaction.h"
#include "compiler/lower/tiles/divisions.h"
#include "compiler/lower/tiles/held.h"
#include "compiler/lower/tiles/packing.h"
#include "compiler/lower/tiles/reorder.h"

/* ---- Speculation ---- */

/* A branch around a load makes a thread wait for it before it starts the next. So a small body that loads
 * runs in any case, and only its loads and its lasting effects are predicated. */

static bool is_cheap(const Stmt *stmt) {
    if (stmt->op == OP_READ || stmt->op == OP_WRITE) return stmt->access.order == ORDER_PLAIN;
    return is_cheap_and_pure(stmt);
}

static bool reads_global(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->op == OP_READ && stmt->access.space == SPACE_GLOBAL;
}

static bool is_all_cheap(Block body) {
    EACH_STMT (stmt, body) {
        if (stmt->op == OP_IF ? stmt->otherwise.first != NULL : !is_cheap(stmt)) return false;
        EACH_STMT (inner, stmt->body)
            if (!is_cheap(inner)) return false;
    }
    return true;
}

static bool is_worth_speculating(Block body, uint32_t items) {
    return any_stmt(body, reads_global, NULL) && !has_op(body, OP_WRITE) &&
           count_stmts(body) <= items * SPECULATED_STMTS;
}

/* Variables from `first_register` on were made within the guard. So were, in effect, the user's, if it guards
 * whole items outside a thread-level kernel. */
static void speculate(Lowering *l, Stmt *guard, uint32_t first_register, uint32_t items, bool is_wanted) {
    Builder *b = l->b;
    Value condition = guard->operands.at[0];
    if (is_constant(condition) || is_variable(condition) || l->kernel->is_thread_level ||
        !is_all_cheap(guard->body) || !(is_wanted || is_worth_speculating(guard->body, larger(items, 1))))
        return;
    EACH_TAKEN (stmt, &guard->body) {
        const Register *set = stmt->results.count ? stmt->results.at[0].reg : NULL;
        if (stmt->op == OP_IF) stmt->operands.at[0] = AND(condition, stmt->operands.at[0]);
        if (stmt->op == OP_READ)
            append_guarded(b, stmt, condition);
        else if (stmt->op == OP_WRITE || (set && set->kind == REGISTER_VARIABLE && set->id < first_register &&
                                          !(items && set->is_per_item)))
            WHEN (condition) block_append(b->block, stmt);
        else
            block_append(b->block, stmt);
    }
}

/* A load that has only its index with it under its guard becomes one predicated instruction anyway. */
static bool computes(const Stmt *stmt, const void *context) {
    (void)context;
    bool is_index = (stmt->op == OP_ADD || stmt->op == OP_MUL) && stmt->results.at[0].type == I64;
    return stmt->op != OP_LOAD && stmt->op != OP_MOVE && !is_index;
}

bool lower_guarded_loads(Lowering *l, const Stmt *stmt) {
    Builder *b = l->b;
    if (!l->item || stmt->otherwise.first || !has_op(stmt->body, OP_LOAD) ||
        !any_stmt(stmt->body, computes, NULL))
        return false;
    uint32_t first_register = l->program->numbering.register_count;
    Stmt *guard = begin_if(b, build_snapshot(b, lowered(l, stmt->operands.at[0])));
    lower_block(l, stmt->body);
    end_block(b);
    speculate(l, guard, first_register, 0, false);
    return true;
}

/* ---- Items ---- */

/* Items that shared the body's variables would have to follow one another. */
static void renew_variable(Stmt *stmt, void *context) {
    Lowering *l = context;
    if (stmt->op != OP_MOVE || !is_variable(stmt->results.at[0])) return;
    Value own = new_register(l->program, stmt->results.at[0].type, REGISTER_VARIABLE, NULL);
    bind_value(&l->copier, stmt->results.at[0], own);
}

void lower_item(Lowering *l, const Item *item) {
    const Item *outer = l->item;
    const TileRows *rows = item->tile->rows;
    if (rows) rows->enter(l, rows->context, row_of(item->tile, item->number));
    enter_round(l, item->tile, item->number);
    bind_value(&l->copier, item->loop->results.at[0], item_index(l->b, item->tile, item->number));
    if (item->tile->gathers_first) walk(item->loop->body, renew_variable, l);
    l->item = item;
    lower_block(l, item->loop->body);
    l->item = outer;
}

/* Has no value unless a row's items share a divisor. */
static Reciprocal reciprocal_for_row(Lowering *l, const Streams *streams, const Tile *tile, uint32_t item) {
    const TileRows *rows = tile->rows;
    if (!streams->float_divisor.type || (rows && rows->are_adjacent)) return (Reciprocal){0};
    if (rows) rows->enter(l, rows->context, row_of(tile, item));
    return build_reciprocal(l->b, lowered(l, streams->float_divisor));
}

static void fold_vector(Lowering *l, Item item, uint32_t count) {
    for (uint32_t end = item.number + count; item.number < end; item.number++) {
        lower_item(l, &item);
        if (item.tile->regroups) sync_warp(l->b, own_warp(l->b, l->block_size));
    }
}

static void fold_items(Lowering *l, const Stmt *loop, const Streams *streams, const Tile *tile) {
    Builder *b = l->b;
    bool is_guarded = is_bounded(tile);
    uint32_t together = tile->has_whole_vectors || !is_guarded ? larger(tile->vector, 1) : 1;
    Block *outer = b->block, items = {0};
    /* Divisions are made together within a guard; or, where there is none, for several vectors. */
    uint32_t sharing = is_guarded ? together : larger(together, SHARED_DIVISIONS);
    Divider divider = {0};
    Leaders leaders = {0};
    if (tile->gathers_first) b->block = &items;
    for (uint32_t first = 0, groups = 0; first < tile->items; first += together) {
        bool begins_group = tile->group && first % tile->group == 0;
        Value exists = item_exists(b, tile, first);
        if (sharing >= SHARED_DIVISIONS && sharing % together == 0 && tile->items % sharing == 0 &&
            !place_in_row(tile, first))
            divider.reciprocal = reciprocal_for_row(l, streams, tile, first);
        if (!place_in_row(tile, first)) leaders = begin_leaders(l, streams, tile, first);
        if (begins_group) begin_if(b, exists);
        groups += begins_group;
        approach_vector(l, streams, tile, first);
        approach_round(l, tile, first);
        uint32_t first_register = l->program->numbering.register_count;
        Stmt *guard = is_guarded && !begins_group ? begin_if(b, exists) : NULL;
        take_held(l, tile, first);
        if (first % sharing == 0) begin_dividing(b, &divider);
        fold_vector(l, (Item){loop, streams, tile, first, leaders}, together);
        if ((first + together) % sharing == 0) end_dividing(l, &divider);
        give_held(l, tile, first);
        store_vector(l, streams, tile, first);
        if (guard) end_block(b);
        if (guard) speculate(l, guard, first_register, together, tile->group);
        unpack_if_due(l, tile, first);
        bool ends_row =
            first + together == tile->items || row_of(tile, first + together) != row_of(tile, first);
        for (; ends_row && groups; groups--) end_block(b);
        if (ends_row) feed_leaders(l, tile, leaders);
    }
    b->block = outer;
    /* The assembler keeps predicated loads in their order, and would wait for one item's before it issued the
     * next's. */
    Block waiting = take_waiting(l->unit, &items, reads_global, NULL);
    block_extend(outer, items);
    block_extend(outer, waiting);
}

static bool is_plain_store(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->op == OP_STORE && !stmt->neighbours;
}

/* Scans, ranks, holds and the tile's stores go on from where the item before left them. */
static bool can_fold_twice(const Stmt *loop, const Tile *tile) {
    return !tile->scanner && !tile->ranker && !(tile->rows && tile->rows->holder) &&
           !any_stmt(loop->body, is_plain_store, NULL);
}

/* A branch for each item, on whether its columns are aligned or its bins hashed, would cost more than a
 * second copy of the body. */
void fold_tile(Lowering *l, const Stmt *loop, const Streams *streams, const Tile *tile) {
    Builder *b = l->b;
    if (!can_fold_twice(loop, tile)) {
        fold_items(l, loop, streams, tile);
        return;
    }
    Value are_aligned = are_neighbours_aligned(l, loop->body);
    if (are_aligned.type && !is_constant(are_aligned)) {
        WHEN (are_aligned) {
            l->are_neighbours_aligned = boolean(true);
            fold_items(l, loop, streams, tile);
            begin_else(b);
            l->are_neighbours_aligned = boolean(false);
            fold_items(l, loop, streams, tile);
        }
        l->are_neighbours_aligned = (Value){0};
        return;
    }
    Value fits = tile->vector > VECTOR_BYTES / 4 ? do_bins_fit(l, loop) : (Value){0};
    if (fits.type) {
        begin_if(b, fits);
        l->bins_fit = true;
        fold_items(l, loop, streams, tile);
        l->bins_fit = false;
        begin_else(b);
    }
    fold_items(l, loop, streams, tile);
    if (fits.type) end_block(b);
}

bool take_from_stream(Lowering *l, const Stmt *load) {
    uint32_t leaf;
    const Stream *stream = l->item ? stream_of(l->item->streams, load, &leaf) : NULL;
    if (!stream || !stream->items) return false;
    const Item *item = l->item;
    for (uint32_t i = 0; i < load->results.count; i++, leaf++)
        bind_value(&l->copier, load->results.at[i],
                   stream->words.count ? unpack_leaf(l->b, stream, item->tile, item->number, leaf)
                                       : build_snapshot(l->b, stream->items[item->number].at[leaf]));
    return true;
}

bool give_to_stream(Lowering *l, const Stmt *store) {
    Builder *b = l->b;
    uint32_t leaf;
    const Stream *stream = l->item ? stream_of(l->item->streams, store, &leaf) : NULL;
    if (!stream || !stream->items) return false;
    Value *leaves = stream->items[l->item->number].at + leaf;
    Values stored = lowered_operands(l, store, 1);
    for (uint32_t i = 0; i < stored.count; i++) {
        if (stream->is_conditional)
            SET(leaves[i], stored.at[i]);
        else
            leaves[i] = build_snapshot(b, stored.at[i]);
    }
    if (stream->is_conditional) SET(stream->is_stored[l->item->number], boolean(true));
    return true;
}

void lower_quotient(Lowering *l, const Stmt *stmt) {
    const Item *item = l->item;
    Values in = lowered_operands(l, stmt, 0);
    bool is_of_tile = item && is_quotient_of(stmt, item->loop);
    bind_value(&l->copier, stmt->results.at[0],
               is_of_tile ? item_quotient(l->b, item->tile, item->number, in.at[1])
                          : build_quotient(l->b, in.at[0], in.at[1]));
}
