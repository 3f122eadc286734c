#include "compiler/lower/accumulators.h"

#include "compiler/lower/atomics/bins.h"
#include "compiler/lower/atomics/cells.h"
#include "compiler/lower/atomics/exact_front.h"
#include "compiler/lower/elements.h"
#include "compiler/lower/faults.h"
#include "compiler/lower/memory.h"
#include "compiler/lower/tiles/joined_feeds.h"

Accumulator *accumulator_of(Unit *unit, Storage *storage) {
    if (!storage->accumulator) storage->accumulator = NEW(unit, Accumulator);
    return storage->accumulator;
}

Accumulator *lowered_accumulator(Lowering *l, Storage *storage) {
    Accumulator *accumulator = accumulator_of(l->unit, storage);
    if (is_grid_scalar(storage) && !accumulator->value.monoid)
        accumulator->target = accumulator->value =
            new_grid_state(l, (storage->uses.is_fed ? monoid_of : tree_monoid)(l->program, storage->reducer));
    return accumulator;
}

Place cell_place(Lowering *l, Storage *array, Value index) {
    uint32_t size = cell_size(monoid_of(l->program, array->reducer));
    return indexed_place(l->b, place_of_storage(l, array, size), index, size);
}

/* ---- Slots ---- */

static Value slot_count(Lowering *l, const Storage *storage) {
    Builder *b = l->b;
    Value wanted = plan_input(l->program, "@num_slots", I64);
    Value usual = i64(
        storage->reducer->kind == REDUCER_EXACT_SUM ? 1 : DEFAULT_SLOTS); /* its slots are slow to empty */
    return storage->uses.is_fetched ? i64(1) : SELECT(EQ(wanted, 0), usual, wanted);
}

static Place slot_place(Lowering *l, Storage *storage, Value slot) {
    Builder *b = l->b;
    Accumulator *accumulator = accumulator_of(l->unit, storage);
    uint32_t stride = align_up(cell_size(monoid_of(l->program, storage->reducer)), LINE_BYTES);
    if (accumulator->slots.type == VOID)
        accumulator->slots = reserve_zeroed(l, MUL(slot_count(l, storage), stride));
    return indexed_place(b, workspace_place(l, accumulator->slots), slot, stride);
}

Place fed_cell(Lowering *l, Storage *storage, Value index) {
    Builder *b = l->b;
    if (storage->rank) return cell_place(l, storage, index);
    if (storage->uses.is_fetched) return slot_place(l, storage, u32(0));
    return slot_place(l, storage, REM(ADD(block_idx(b), warp_idx(b)), AS(U32, slot_count(l, storage))));
}

void feed_element(Lowering *l, Storage *storage, Value index, State state) {
    Builder *b = l->b;
    WHEN (may_change(l, storage)) feed_cell(l, fed_cell(l, storage, index), state);
}

void drain_slots(Lowering *l, Storage *storage, State into) {
    Builder *b = l->b;
    const Monoid *monoid = into.monoid;
    uint32_t batch = monoid->cost == 1 && !storage->uses.is_fetched ? DEFAULT_SLOTS : 1;
    Value last = AS(U32, SUB(slot_count(l, storage), 1));
    COUNT (first, u32(0), ADD(last, 1), batch) {
        /* All loads go first, so that they wait for memory together. */
        Place slots[DEFAULT_SLOTS];
        State contents[DEFAULT_SLOTS];
        for (uint32_t k = 0; k < batch; k++) {
            slots[k] = slot_place(l, storage, MIN(ADD(first, k), last));
            contents[k] = load_cell(l, monoid, slots[k]);
        }
        for (uint32_t k = 0; k < batch; k++) {
            WHEN (LE(ADD(first, k), last)) merge_state(l, into, contents[k]);
            clear_cell(l, monoid, slots[k]);
        }
    }
}

/* ---- Statements ---- */

void bind_leaves(Lowering *l, const Stmt *stmt, State state) {
    Values leaves = read_state(l, state);
    for (uint32_t i = 0; i < stmt->results.count; i++)
        bind_value(&l->copier, stmt->results.at[i], build_snapshot(l->b, leaves.at[stmt->first_leaf + i]));
}

static void declare_scalar(Lowering *l, const Stmt *stmt, Accumulator *accumulator) {
    uint32_t feeds =
        l->outermost_loop ? count_feeds((Block){stmt->next, NULL}, stmt->storage, true) : UINT32_MAX;
    const Monoid *monoid = chain_monoid(l->program, stmt->storage->reducer, feeds);
    if (is_grid_scalar(stmt->storage)) {
        clear_state(l, accumulator->value);
    } else {
        /* Masks put the statements of an outer iteration in separate blocks. */
        accumulator->value = l->masks ? new_lasting_state(l, monoid) : new_state(l, monoid);
        accumulator->target = accumulator->value;
    }
    if (stmt->operands.count) feed_state(l, accumulator->value, lowered_operands(l, stmt, 0));
}

static void declare_own_cells(Lowering *l, Storage *array, const Monoid *monoid) {
    Place first = cell_place(l, array, i64(0));
    if (array->bytes > MAX_ARRAY_BYTES) {
        unit_fail(l->unit, array->span,
                  "'%s' is too large for one thread: its accumulators take %u KiB, and the limit is %d",
                  array->name, array->bytes >> 10, MAX_ARRAY_BYTES >> 10);
    }
    clear_local(l, array, first, cell_size(monoid) % 8 == 0);
}

/* ---- The sinks of schedule/sinks.def ---- */

typedef struct Feed {
    const Stmt *stmt;
    Accumulator *accumulator;
    Value index;
    Values operand;
} Feed;

static State fed_state(Lowering *l, const Feed *feed) {
    return state_of(l, monoid_of(l->program, feed->stmt->storage->reducer), feed->operand);
}

static void feed_register(Lowering *l, const Feed *feed) {
    const Accumulator *accumulator = feed->accumulator;
    feed_state(l, accumulator->running.monoid ? accumulator->running : accumulator->target, feed->operand);
}

static void feed_own_cell(Lowering *l, const Feed *feed) {
    Builder *b = l->b;
    Storage *array = feed->stmt->storage;
    WHEN (AND(feed->stmt->is_once ? is_leader(l) : boolean(true), may_change(l, array)))
        feed_cell_alone(l, cell_place(l, array, feed->index), fed_state(l, feed));
}

static void feed_front(Lowering *l, const Feed *feed) {
    feed_exact_front(l, feed->accumulator->front, feed->operand.at[0]);
}

static void feed_shared_cell(Lowering *l, const Feed *feed) {
    Builder *b = l->b;
    State fed = fed_state(l, feed);
    WHEN (feed->stmt->is_once ? is_leader(l) : boolean(true))
        feed_element(l, feed->stmt->storage, feed->index, fed);
}

/* There are no bins where shared memory has no room for them. */
static void feed_private_cell(Lowering *l, const Feed *feed) {
    Builder *b = l->b;
    if (!feed->accumulator->bins)
        feed_shared_cell(l, feed);
    else
        WHEN (may_change(l, feed->stmt->storage))
            feed_bins(l, feed->accumulator->bins, feed->index, feed->operand);
}

static void fetch(Lowering *l, const Feed *feed) {
    Builder *b = l->b;
    Storage *storage = feed->stmt->storage;
    State fed = fed_state(l, feed), before = new_state(l, fed.monoid);
    WHEN (may_change(l, storage))
        copy_states(l, one_state(l, before),
                    one_state(l, exchange_cell(l, fed_cell(l, storage, feed->index), fed)));
    if (storage->rank == 0) merge_state(l, before, feed->accumulator->value);
    bind_leaves(l, feed->stmt, before);
}

static void (*const sinks[])(Lowering *l, const Feed *feed) = {
#define SINK(id, lower, is_unordered, words) [SINK_##id] = (lower),
#include "compiler/schedule/sinks.def"
#undef SINK
};

/* ---- Loads and stores ---- */

/* Where one thread runs a scan, what it has fed the grid is still in its partial. */
static State state_so_far(Lowering *l, const Stmt *load) {
    const Accumulator *accumulator = load->storage->accumulator;
    if (accumulator->running.monoid) return accumulator->running;
    if (!load->is_running || !l->outermost_loop || !l->outermost_loop->is_isolated ||
        !is_grid_scalar(load->storage) || accumulator->target.fields.at == accumulator->value.fields.at)
        return accumulator->value;
    State joined = new_state(l, accumulator->value.monoid);
    merge_state(l, joined, accumulator->value);
    merge_state(l, joined, accumulator->target);
    return joined;
}

/* To the operand, or to the state of the scalar in `room`, or else to nothing. */
static void set_cell(Lowering *l, const Stmt *store, Place cell, Values operand) {
    Builder *b = l->b;
    const Monoid *monoid = monoid_of(l->program, store->storage->reducer);
    WHEN (AND(store->is_once ? is_leader(l) : boolean(true), may_change(l, store->storage))) {
        clear_cell(l, monoid, cell);
        if (store->room) feed_cell_alone(l, cell, store->room->accumulator->value);
        if (operand.count) feed_cell_alone(l, cell, state_of(l, monoid, operand));
    }
}

void send_to_sink(Lowering *l, const Stmt *feed, Values operand) {
    bool is_masked = !feed->storage->is_thread_own && !is_true(l->may_store);
    if (is_masked) begin_if(l->b, l->may_store);
    sinks[feed->sink](
        l, &(Feed){feed, lowered_accumulator(l, feed->storage), lowered(l, feed->operands.at[0]), operand});
    if (is_masked) end_block(l->b);
}

void lower_accumulator_stmt(Lowering *l, const Stmt *stmt) {
    Storage *storage = stmt->storage;
    Accumulator *accumulator = lowered_accumulator(l, storage);
    const Monoid *monoid = monoid_of(l->program, storage->reducer);
    if (stmt->op == OP_DECLARE) {
        if (storage->rank == 0) declare_scalar(l, stmt, accumulator);
        if (storage->rank && storage->is_thread_own) declare_own_cells(l, storage, monoid);
        return;
    }
    Value index = lowered(l, stmt->operands.at[0]);
    Values operand = lowered_operands(l, stmt, 1);
    if (stmt->op == OP_LOAD) {
        bind_leaves(l, stmt,
                    storage->rank ? load_cell(l, monoid, cell_place(l, storage, index))
                                  : state_so_far(l, stmt));
    } else if (stmt->op == OP_STORE) {
        set_cell(l, stmt, cell_place(l, storage, index), operand);
    } else if (join_items_first(l, stmt, operand)) {
        send_to_sink(l, stmt, operand);
    }
}
