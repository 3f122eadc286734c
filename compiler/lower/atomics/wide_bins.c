#include "compiler/lower/atomics/wide_bins.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/atomics/cells.h"
#include "compiler/lower/atomics/short_limbs.h"
#include "compiler/lower/atomics/table_tree.h"
#include "compiler/lower/memory.h"

static uint32_t entry_size(Lowering *l, const Storage *array) {
    const Monoid *monoid = monoid_of(l->program, array->reducer);
    return monoid->limb_count ? short_limbs_size(array->reducer) : cell_size(monoid);
}

/* All have room for the same even number of groups, which keeps their cells aligned. */
WideBins *place_wide_bins(Lowering *l, Storages arrays) {
    Builder *b = l->b;
    WideBins *all = NEW_ARRAY(l->unit, WideBins, arrays.count);
    uint32_t size = 0, offset = 0;
    Value most = i64(0), bytes;
    EACH (Storage *, array, arrays) {
        size += entry_size(l, *array);
        most = MAX(most, element_count(b, *array));
    }
    Value wanted = MIN(MUL_SATURATED(ADD(most, 1), size), (int64_t)WIDE_BINS_BYTES * l->block_size);
    Place spare = spare_shared(l, wanted, &bytes);
    Value room = AND(DIV(bytes, size), -2);
    for (uint32_t i = 0; i < arrays.count; offset += entry_size(l, arrays.at[i++]))
        all[i] = (WideBins){arrays.at[i], indexed_place(b, spare, room, offset),
                            MIN(element_count(b, arrays.at[i]), room), i64(1)};
    return all;
}

WideBins *place_windows(Lowering *l, Storage *array, Value groups, uint32_t entries) {
    Builder *b = l->b;
    WideBins *bins = NEW(l->unit, WideBins);
    Value spare = DIV(i64(entries), build_power_of_two(b, groups, entries));
    *bins = (WideBins){array, loop_room_place(l, reserve_loop_room(l, entries * WINDOW_BYTES)),
                       MIN(groups, entries), MIN(spare, WINDOW_COPIES)};
    return bins;
}

static Place entry_place(Lowering *l, const WideBins *bins, Value entry) {
    return indexed_place(l->b, bins->first, entry, entry_size(l, bins->array));
}

static Value count_entries(Builder *b, const WideBins *bins) {
    return AS(U32, MUL(bins->groups, bins->copies));
}

void clear_wide_bins(Lowering *l, const WideBins *bins) {
    Builder *b = l->b;
    const Monoid *monoid = monoid_of(l->program, bins->array->reducer);
    COUNT (entry, thread_idx(b), count_entries(b, bins), l->block_size) {
        if (monoid->limb_count)
            clear_short_limbs(b, monoid->reducer, entry_place(l, bins, entry));
        else
            clear_cell(l, monoid, entry_place(l, bins, entry));
    }
}

void begin_unless_wide(Lowering *l, const WideBins *bins, Value index, State fed) {
    Builder *b = l->b;
    if (fed.monoid->limb_count) {
        Value copies = AS(U32, bins->copies);
        Value entry = ADD(MUL(AS(U32, index), copies), AND(thread_idx(b), SUB(copies, 1)));
        begin_unless_short(l, LT(index, bins->groups), entry_place(l, bins, entry), fed);
        return;
    }
    begin_if(b, LT(index, bins->groups));
    feed_cell_if_changed(l, entry_place(l, bins, index), fed);
    begin_else(b);
}

void empty_wide_bins(Lowering *l, const Stmt *loop, const WideBins *bins) {
    Builder *b = l->b;
    const Monoid *monoid = monoid_of(l->program, bins->array->reducer);
    if (monoid->limb_count) {
        COUNT (entry, thread_idx(b), count_entries(b, bins), l->block_size) {
            Place cell = fed_cell(l, bins->array, AS(I64, DIV(entry, AS(U32, bins->copies))));
            add_short_limbs_to(b, monoid->reducer, cell, entry_place(l, bins, entry));
        }
        return;
    }
    Value joins_tree = wants_table_tree(l, loop, bins->array, bins->groups);
    Table table = {bins->array, bins->first, AS(U32, bins->groups), u32(cell_size(monoid))};
    if (!is_false(joins_tree))
        WHEN (joins_tree) join_tables(l, &table, SELECT(joins_tree, bins->groups, i64(0)));
    COUNT (group, thread_idx(b), SELECT(joins_tree, u32(0), table.groups), l->block_size)
        WHEN (is_cell_used(l, monoid, entry_place(l, bins, group)))
            feed_element(l, bins->array, AS(I64, group), load_cell(l, monoid, entry_place(l, bins, group)));
}
