#include "compiler/lower/atomics/bins.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/atomics/cells.h"
#include "compiler/lower/atomics/fixed_bins.h"
#include "compiler/lower/atomics/hints.h"
#include "compiler/lower/atomics/keys.h"
#include "compiler/lower/atomics/table_tree.h"
#include "compiler/lower/atomics/wide_bins.h"
#include "compiler/lower/memory.h"

enum { MIN_ENTRIES = 8 };

/* What is called planned here is only the same in all threads, if the groups are the keys of a `distinct`. */
struct Bins {
    Storage *array;
    const Monoid *monoid;
    uint32_t room;
    Hints *hints;         /* or NULL */
    FixedBins *fixed;     /* NULL, or integer sums that take most feeds: wide, or in the room's upper half */
    const WideBins *wide; /* NULL, or cells that take the first groups */
    Value entries;        /* planned, a power of two */
    Value fits;         /* planned. If it does not, the upper half of the table holds the lower half's tags */
    Value copies, used; /* planned: entries for each group, a power of two, and in all */

    Value tree_groups; /* planned: the most that go through the tree of tables; 0 if there is none */
    Value joins_tree;

    Value own_copy; /* the address of this thread's entry for the table's first group */

    Value slides;     /* planned: whether the table is for one tile's rows */
    Value row_groups; /* planned: of each such row */
    Value first;      /* the table's first group */

    /* Feeds of one group in a row join here first, where cells would make threads retry. No value if not. */
    Value recent_index;
    State recent;
};

static Storages binned_arrays(Unit *unit, const Stmt *loop) {
    return storages_where(unit, loop->body, feeds_bins);
}

static Place entry_place(Lowering *l, const Bins *bins, Value entry) {
    return indexed_place(l->b, loop_room_place(l, bins->room), entry, cell_size(bins->monoid));
}

/* A tag is its group plus one. */
static Place tag_place(Lowering *l, const Bins *bins, Value entry) {
    Builder *b = l->b;
    return indexed_place(b, entry_place(l, bins, DIV(bins->entries, 2)), entry, 4);
}

typedef struct Rows {
    const Storage *array;
    uint32_t indices; /* the `row_indices` of its feeds */
    bool differ;
} Rows;

static void note_rows(Stmt *stmt, void *context) {
    Rows *rows = context;
    if (stmt->storage != rows->array || !feeds_bins(stmt)) return;
    rows->differ |= !stmt->row_indices || (rows->indices && rows->indices != stmt->row_indices);
    rows->indices = stmt->row_indices;
}

/* How many of the array's indices number the rows that its table could slide over, or 0. */
static uint32_t find_rows(const Stmt *loop, Sliding sliding, const Storage *array) {
    /* The feeds' rows were found before a scan got a loop around it. */
    if (!sliding.rows.type || loop->is_one_row) return 0;
    Rows rows = {.array = array};
    walk(loop->body, note_rows, &rows);
    return rows.differ ? 0 : rows.indices;
}

/* Gives the number of groups that the table is for. */
static Value plan_sliding(Builder *b, Bins *bins, const Stmt *loop, Sliding sliding, Value groups) {
    uint32_t row_indices = find_rows(loop, sliding, bins->array);
    bins->slides = boolean(false);
    bins->first = i64(0);
    if (!row_indices) return groups;
    bins->row_groups = i64(1);
    for (uint32_t d = row_indices; d < bins->array->rank; d++)
        bins->row_groups = MUL_SATURATED(bins->row_groups, bins->array->dimensions[d]);
    Value window = MUL_SATURATED(bins->row_groups, sliding.rows);
    bins->slides = AND(GT(groups, bins->entries), LE(window, bins->entries));
    bins->first = VARIABLE(i64(0));
    return SELECT(bins->slides, window, groups);
}

static Bins *new_bins(Lowering *l, const Stmt *loop, Sliding sliding, Storage *array, uint32_t entries,
                      const WideBins *wide) {
    Builder *b = l->b;
    Bins *bins = NEW(l->unit, Bins);
    *bins = (Bins){.array = array, .monoid = monoid_of(l->program, array->reducer), .entries = i64(entries)};
    uint32_t bytes = entries * cell_size(bins->monoid);
    bins->room = reserve_loop_room(l, bytes);
    Value groups = count_fed_groups(l, loop, array);
    if (wide) {
        bins->fixed = can_be_fixed(array->reducer) ? begin_wide_fixed_bins(l, wide) : NULL;
        bins->wide = bins->fixed ? NULL : wide;
        if (bins->wide) clear_wide_bins(l, wide);
    } else if (can_be_fixed(array->reducer) && entries >= 2 * MIN_ENTRIES) {
        uint32_t fixed_entries = floor_power_of_two(bytes / 2 / FIXED_ENTRY_BYTES);
        Value is_fixed = LE(groups, fixed_entries);
        bins->fixed = begin_fixed_bins(l, array, groups, bins->room + bytes / 2, fixed_entries, is_fixed);
        bins->entries = SELECT(is_fixed, i64(entries / 2), bins->entries);
    }
    groups = plan_sliding(b, bins, loop, sliding, groups);
    Value most = is_false(bins->slides)
                     ? bins->entries
                     : SELECT(bins->slides, MIN(bins->entries, sliding.entries), bins->entries);
    Value spare = MAX(DIV(most, build_power_of_two(b, groups, entries)), 1);
    uint32_t lanes = floor_power_of_two(l->block_size);
    bins->fits = LE(groups, bins->entries);
    bins->copies =
        SELECT(bins->fits, MIN(spare, SELECT(bins->slides, i64(smaller(WARP_SIZE, lanes)), i64(lanes))),
               MIN(DIV(bins->entries, MIN_ENTRIES), HASHED_COPIES));
    Value most_groups = is_planned(groups) ? MIN(groups, entries) : i64(entries);
    Value has_tree = wants_table_tree(l, loop, array, most_groups);
    bins->joins_tree = both(b, has_tree, AND(bins->fits, NOT(bins->slides)));
    bins->tree_groups =
        SELECT(is_planned(bins->joins_tree) ? bins->joins_tree : has_tree, most_groups, i64(0));
    bins->used = SELECT(bins->fits, MUL(groups, bins->copies), DIV(bins->entries, 2));

    COUNT (entry, thread_idx(b), AS(U32, SELECT(bins->fits, bins->used, bins->entries)), l->block_size)
        clear_cell(l, bins->monoid, entry_place(l, bins, entry));
    bins->own_copy = own_copy_address(l, bins->room, bins->copies, cell_size(bins->monoid));
    if (retries_in_shared(bins->monoid)) {
        bins->recent_index = VARIABLE(i64(-1));
        bins->recent = new_state(l, bins->monoid);
    }
    return bins;
}

/* A table that slides holds only a few rows, and so has room for whole cells. */
static bool has_windows(const Lowering *l, const Stmt *loop, Sliding sliding, const Storage *array) {
    return has_limb_window(array->reducer) && !l->variant->has_wide_bins && !find_rows(loop, sliding, array);
}

void begin_bins(Lowering *l, const Stmt *loop, Sliding sliding) {
    Storages arrays = binned_arrays(l->unit, loop);
    uint32_t budget = smaller(shared_budget(l), l->variant->has_wide_bins ? WIDE_TABLE_BYTES : UINT32_MAX);
    uint32_t size = 0;
    EACH (Storage *, array, arrays) {
        uint32_t cell = cell_size(monoid_of(l->program, (*array)->reducer));
        bool is_windowed = has_windows(l, loop, sliding, *array);
        size += is_windowed ? WINDOW_BYTES : cell;
        if (is_windowed) budget -= smaller(budget, MIN_ENTRIES * cell);
    }
    uint32_t entries = size ? floor_power_of_two(smaller(budget / size, MAX_BINS)) : 0;
    if (entries < MIN_ENTRIES) return;
    const WideBins *wide = l->variant->has_wide_bins ? place_wide_bins(l, arrays) : NULL;
    EACH (Storage *, array, arrays) {
        Bins **bins = &accumulator_of(l->unit, *array)->bins;
        if (has_windows(l, loop, sliding, *array))
            *bins = new_bins(l, loop, sliding, *array, MIN_ENTRIES,
                             place_windows(l, *array, count_fed_groups(l, loop, *array), entries));
        else
            *bins = new_bins(l, loop, sliding, *array, entries, wide ? wide++ : NULL);
    }
    EACH (Storage *, array, arrays)
        (*array)->accumulator->bins->hints = begin_hints(l, *array, shared_budget(l) / arrays.count & ~15U);
    sync_block(l->b);
}

Value do_bins_fit(Lowering *l, const Stmt *loop) {
    Storages arrays = binned_arrays(l->unit, loop);
    Value fit = boolean(true);
    EACH (Storage *, array, arrays) {
        const Bins *bins = accumulator_of(l->unit, *array)->bins;
        if (bins) fit = both(l->b, fit, bins->fits);
    }
    return is_constant(fit) ? (Value){0} : fit;
}

static Value claims_entry(Lowering *l, const Bins *bins, Value entry, Value index) {
    Builder *b = l->b;
    Place place = tag_place(l, bins, entry);
    Value tag = ADD(AS(U32, index), 1), holder = VARIABLE(read_ordered(b, place, U32, ORDER_RELAXED));
    Value has_tag = LT(index, UINT32_MAX);
    WHEN (AND(EQ(holder, 0), has_tag)) {
        Value earlier = compare_and_swap(b, place, u32(0), tag, ORDER_RELAXED);
        SET(holder, SELECT(EQ(earlier, 0), tag, earlier));
    }
    return AND(EQ(holder, tag), has_tag);
}

/* The address of this thread's entry. The index is split, so that a tile's items share the row's product. */
static Value own_entry(Builder *b, const Bins *bins, Value index) {
    Value pitch = AS(U32, MUL(bins->copies, cell_size(bins->monoid))), row = u32(0);
    const Stmt *sum = is_false(bins->slides) ? NULL : origin_of(index);
    if (sum && sum->op == OP_ADD && !is_variable(sum->operands.at[0]) && !is_variable(sum->operands.at[1])) {
        row = AS(U32, sum->operands.at[0]);
        index = sum->operands.at[1];
    }
    row = SUB(row, AS(U32, bins->first));
    return ADD(is_zero(row) ? bins->own_copy : ADD(bins->own_copy, MUL(row, pitch)),
               MUL(AS(U32, index), pitch));
}

static void deposit(Lowering *l, const Bins *bins, Value index, State fed) {
    Builder *b = l->b;
    if (bins->wide) begin_unless_wide(l, bins->wide, index, fed);
    Value copies = AS(U32, bins->copies), is_private = VARIABLE(boolean(true));
    Place place = {SPACE_SHARED, VARIABLE(own_entry(b, bins, index)), 0};
    WHEN (l->bins_fit ? boolean(false) : NOT(bins->fits)) {
        Value scattered = SHR(MUL(AS(U32, index), 0x9e3779b1), 16);
        Value entry =
            AND(ADD(MUL(scattered, copies), AND(thread_idx(b), SUB(copies, 1))), AS(U32, SUB(bins->used, 1)));
        SET(place.address, place_address(b, entry_place(l, bins, entry)));
        SET(is_private, claims_entry(l, bins, entry, index));
        WHEN (NOT(is_private)) feed_element(l, bins->array, index, fed);
    }
    WHEN (is_private) feed_cell(l, place, fed);
    if (bins->wide) end_block(b);
}

static void deposit_recent(Lowering *l, const Bins *bins) {
    Builder *b = l->b;
    WHEN (GE(bins->recent_index, 0)) deposit(l, bins, bins->recent_index, bins->recent);
}

static void feed_table(Lowering *l, const Bins *bins, Value index, State fed) {
    Builder *b = l->b;
    if (bins->recent_index.type == VOID) {
        deposit(l, bins, index, fed);
        return;
    }
    WHEN (NE(index, bins->recent_index)) {
        deposit_recent(l, bins);
        clear_state(l, bins->recent);
        SET(bins->recent_index, index);
    }
    merge_state(l, bins->recent, fed);
}

void feed_bins(Lowering *l, const Bins *bins, Value index, Values operand) {
    if (bins->fixed) begin_unless_fixed(l, bins->fixed, index, operand.at[0]);
    if (bins->hints) begin_if(l->b, passes_hint(l, bins->hints, index, operand.at[0]));
    feed_table(l, bins, index, state_of(l, bins->monoid, operand));
    if (bins->fixed || bins->hints) end_block(l->b);
}

/* With a step, an entry moves to the copy that far below, if that holds the same group. Otherwise to the
 * array. */
static void pass_entry_on(Lowering *l, const Bins *bins, Value entry, Value step) {
    Builder *b = l->b;
    Value group = VARIABLE(DIV(entry, AS(U32, bins->copies))), stays = VARIABLE(NE(step, 0));
    WHEN (NOT(bins->fits)) {
        Value tag = read_memory(b, tag_place(l, bins, entry), U32);
        SET(group, SUB(tag, 1));
        SET(stays, AND(stays, EQ(tag, read_memory(b, tag_place(l, bins, SUB(entry, step)), U32))));
    }
    State state = load_cell(l, bins->monoid, entry_place(l, bins, entry));
    WHEN (stays) {
        feed_cell(l, entry_place(l, bins, SUB(entry, step)), state);
        begin_else(b);
        feed_element(l, bins->array, ADD(bins->first, AS(I64, group)), state);
    }
}

static void end_recent(Lowering *l, const Bins *bins) {
    Builder *b = l->b;
    if (bins->recent_index.type == VOID) return;
    deposit_recent(l, bins);
    SET(bins->recent_index, i64(-1));
}

/* Halves the copies until one is left, so that a block makes one global atomic for a group. */
static void empty_table(Lowering *l, const Bins *bins) {
    Builder *b = l->b;
    Value copies = AS(U32, bins->copies), step = VARIABLE(SHR(copies, 1));
    end_recent(l, bins);
    LOOP (halvings) {
        sync_block(b);
        build_break_if(b, both(b, bins->joins_tree, EQ(step, 0)), halvings);
        COUNT (entry, thread_idx(b), AS(U32, bins->used), l->block_size)
            WHEN (LT(SUB(AND(entry, SUB(copies, 1)), step), MAX(step, 1)))
                WHEN (is_cell_used(l, bins->monoid, entry_place(l, bins, entry)))
                    pass_entry_on(l, bins, entry, step);
        build_break_if(b, EQ(step, 0), halvings);
        SET(step, SHR(step, 1));
    }
}

/* A thread joins and clears a group's copies, in an order that keeps the lanes in different banks. */
static void gather_copies(Lowering *l, const Bins *bins) {
    Builder *b = l->b;
    Value copies = AS(U32, bins->copies);
    end_recent(l, bins);
    sync_block(b);
    COUNT (group, thread_idx(b), AS(U32, DIV(bins->used, bins->copies)), l->block_size) {
        Value first = MUL(group, copies), skewed = OR(first, AND(DIV(first, WARP_SIZE), SUB(copies, 1)));
        Value is_used = VARIABLE(boolean(false));
        State total = new_state(l, bins->monoid);
        COUNT (copy, u32(0), copies, 1) {
            Place place = entry_place(l, bins, XOR(skewed, copy));
            SET(is_used, OR(is_used, is_cell_used(l, bins->monoid, place)));
            merge_state(l, total, load_cell(l, bins->monoid, place));
            clear_cell(l, bins->monoid, place);
        }
        allow_unrolling(b);
        WHEN (is_used) feed_element(l, bins->array, ADD(bins->first, AS(I64, group)), total);
    }
}

void slide_bins(Lowering *l, const Stmt *loop, Value first_row) {
    Builder *b = l->b;
    Storages arrays = binned_arrays(l->unit, loop);
    EACH (Storage *, array, arrays) {
        const Bins *bins = accumulator_of(l->unit, *array)->bins;
        if (!bins || is_false(bins->slides)) continue;
        WHEN (bins->slides) {
            gather_copies(l, bins);
            SET(bins->first, MUL(first_row, bins->row_groups));
            sync_block(b);
        }
    }
}

static void join_table(Lowering *l, const Bins *bins) {
    Builder *b = l->b;
    Table table = {bins->array, loop_room_place(l, bins->room), AS(U32, DIV(bins->used, bins->copies)),
                   AS(U32, MUL(bins->copies, cell_size(bins->monoid)))};
    WHEN (bins->joins_tree) join_tables(l, &table, bins->tree_groups);
}

void end_bins(Lowering *l, const Stmt *loop) {
    Builder *b = l->b;
    Storages arrays = binned_arrays(l->unit, loop);
    EACH (Storage *, array, arrays) {
        Accumulator *accumulator = accumulator_of(l->unit, *array);
        const Bins *bins = accumulator->bins;
        if (!bins) continue;
        if (bins->fixed) flush_fixed_bins(l, bins->fixed);
        WHEN (bins->slides) {
            if (!is_false(bins->slides)) gather_copies(l, bins);
            begin_else(b);
            empty_table(l, bins);
        }
        if (!is_false(bins->joins_tree)) join_table(l, bins);
        if (bins->wide) empty_wide_bins(l, loop, bins->wide);
        if (bins->fixed) end_fixed_bins(l, bins->fixed);
        accumulator->bins = NULL;
    }
}
