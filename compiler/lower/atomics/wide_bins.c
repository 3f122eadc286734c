#include "compiler/lower/atomics/wide_bins.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/atomics/cells.h"
#include "compiler/lower/atomics/short_limbs.h"
#include "compiler/lower/atomics/table_tree.h"
#include "compiler/lower/memory.h"

static uint32_t entry_size(Lowering *l, const Storage *array) {
    return has_short_limbs(array->reducer) ? SHORT_LIMBS_BYTES
                                           : cell_size(monoid_of(l->program, array->reducer));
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
                            MIN(element_count(b, arrays.at[i]), room)};
    return all;
}

static Place entry_place(Lowering *l, const WideBins *bins, Value group) {
    return indexed_place(l->b, bins->first, group, entry_size(l, bins->array));
}

void clear_wide_bins(Lowering *l, const WideBins *bins) {
    Builder *b = l->b;
    COUNT (group, thread_idx(b), AS(U32, bins->groups), l->block_size) {
        if (has_short_limbs(bins->array->reducer))
            clear_short_limbs(b, entry_place(l, bins, group));
        else
            clear_cell(l, monoid_of(l->program, bins->array->reducer), entry_place(l, bins, group));
    }
}

void begin_unless_wide(Lowering *l, const WideBins *bins, Value index, State fed) {
    Builder *b = l->b;
    if (has_short_limbs(bins->array->reducer)) {
        ShiftedF32 item = shift_f32(b, fed);
        begin_if(b, AND(LT(index, bins->groups), item.is_finite));
        feed_short_limbs(b, entry_place(l, bins, index), item);
    } else {
        begin_if(b, LT(index, bins->groups));
        feed_cell_if_changed(l, entry_place(l, bins, index), fed);
    }
    begin_else(b);
}

void empty_wide_bins(Lowering *l, const Stmt *loop, const WideBins *bins) {
    Builder *b = l->b;
    const Monoid *monoid = monoid_of(l->program, bins->array->reducer);
    if (has_short_limbs(bins->array->reducer)) {
        COUNT (group, thread_idx(b), AS(U32, bins->groups), l->block_size)
            add_short_limbs_to(b, fed_cell(l, bins->array, AS(I64, group)), entry_place(l, bins, group));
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
