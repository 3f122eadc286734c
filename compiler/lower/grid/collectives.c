#include "compiler/lower/grid/collectives.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/elements.h"
#include "compiler/lower/grid/barriers.h"
#include "compiler/lower/memory.h"
#include "compiler/lower/reducers/teams.h"

/* The collectives have room of their own, which fits any reducer; the user's array only has to be valid. */
static void require_room(Lowering *l, const Stmt *stmt) {
    Builder *b = l->b;
    Value length = element_count(b, stmt->room), warps = CEIL_DIV(i64(l->block_size), WARP_SIZE);
    const char *message = unit_format(
        l->unit,
        "shared_mem_bytes is too small: it gives '%s' {0} elements, and %s needs {1}, one for each warp",
        stmt->room->name, stmt->text);
    require(l, GE(length, warps), message, length, warps);
}

void lower_collective(Lowering *l, const Stmt *stmt) {
    Builder *b = l->b;
    if (stmt->room && stmt->room->is_dynamic) require_room(l, stmt);
    State state = new_state(l, stmt->op == OP_GRID_REDUCE ? monoid_of(l->program, stmt->reducer)
                                                          : tree_monoid(l->program, stmt->reducer));
    States states = one_state(l, state);
    feed_state(l, state, lowered_operands(l, stmt, stmt->op == OP_GRID_REDUCE));
    if (stmt->op == OP_WARP_REDUCE) {
        Warp warp = own_warp(b, l->block_size);
        reduce_in_warp(l, warp, states);
        bind_leaves(l, stmt, shuffle_states(l, warp, "idx", states, u32(0)).at[0]);
    } else if (stmt->op == OP_BLOCK_REDUCE) {
        reduce_for_block(l, states);
        bind_leaves(l, stmt, state);
    } else if (stmt->op == OP_GRID_REDUCE) {
        Value index = lowered(l, stmt->operands.at[0]);
        reduce_in_block(l, states);
        WHEN (AND(is_first_thread(l), GE(index, 0))) feed_element(l, stmt->storage, index, state);
    } else {
        Site *site = site_of(l, stmt);
        open_site(l, site, grid_size(l));
        leave_partials(l, site, block_idx(b), states);
        lower_barrier(l, stmt->settlement, site);
        bind_leaves(l, stmt, site->values.at[0]);
    }
}

/* ---- Outputs that only atomics feed ---- */

static bool declares_slot_output(const Stmt *stmt) {
    return stmt->op == OP_DECLARE && stmt->storage->uses.host_fold;
}

static void write_slot_outputs(Lowering *l) {
    l->lone_block = l->b->block;
    EACH (Storage *, storage, l->slot_outputs) {
        State total = new_state(l, monoid_of(l->program, (*storage)->reducer));
        drain_slots(l, *storage, total);
        write_element(l, (*storage)->uses.host_fold, i64(0), 0, read_state(l, total));
    }
}

void lower_host_fold(Lowering *l) {
    Builder *b = l->b;
    l->slot_outputs = storages_where(l->unit, l->kernel->body, declares_slot_output);
    EACH (Storage *, storage, l->slot_outputs)
        PUSH(l->unit, l->launch->host_folds, (*storage)->uses.host_fold);
    if (!l->slot_outputs.count) return;
    WHEN (EQ(l->launch->step, HOST_FOLD_STEP)) {
        WHEN (is_first_thread(l)) write_slot_outputs(l);
        build_stmt(b, OP_EXIT);
    }
}

void lower_device_fold(Lowering *l) {
    Builder *b = l->b;
    if (!l->slot_outputs.count) return;
    WHEN (NOT(plan_input(l->program, "@host_combine", BOOL))) {
        lower_finish(l, &(Settlement){0});
        write_slot_outputs(l);
    }
}
