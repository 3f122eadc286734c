/* A selection of a few places is an ordinary reducer, of sorted lists of entries. A simple loop is unrolled
 * so that it sorts a batch of items, and feeds them as one list. Networks do the sorting and merging, so the
 * order of the items makes no difference to the time. */
#include "compiler/ir/passes.h"
#include "compiler/ir/range.h"
#include "compiler/passes/selections.h"
#include "compiler/schedule/costs.h"
#include "compiler/schedule/tuning.h"

enum { LEAST_BATCH = 4 };

typedef struct Sorted {
    Storage *storage;
    const Reducer *selection, *reducer;
    bool is_packed;
    uint32_t batch;
    Copier copier;
    ListEntry item; /* the variable for the feed that is being copied */
} Sorted;

/* ---- Networks ---- */

/* From two selections the assembler would make a minimum and a maximum, and compare for each. */
static void put_in_order(Builder *b, ListEntry *first, ListEntry *second) {
    ListEntry better = choose_entry(b, is_better(b, *second, *first), *second, *first);
    second->rank = XOR(XOR(first->rank, second->rank), better.rank);
    if (better.tie.type) second->tie = XOR(XOR(first->tie, second->tie), better.tie);
    *first = better;
}

/* Batcher's odd-even merge sort. */
static void sort_batch(Builder *b, ListEntry *batch, uint32_t count) {
    for (uint32_t run = 1; run < count; run *= 2)
        for (uint32_t distance = run; distance; distance /= 2)
            for (uint32_t low = distance % run; low + distance < count; low++)
                if ((low - distance % run) / distance % 2 == 0 &&
                    low / (2 * run) == (low + distance) / (2 * run))
                    put_in_order(b, &batch[low], &batch[low + distance]);
}

/* The better of each entry and its mirror image in the other list are the best of both, and they fall and
 * then rise. A bitonic merge sorts those, as if unbeatable entries before them made up a power of two. */
static void merge_lists(Builder *b, ListEntry *into, const ListEntry *other, uint32_t count) {
    uint32_t size = floor_power_of_two(2 * count - 1), padding = size - count;
    for (uint32_t i = 0; i < count; i++)
        into[i] = choose_entry(b, is_better(b, other[count - 1 - i], into[i]), other[count - 1 - i], into[i]);
    for (uint32_t distance = size / 2; distance; distance /= 2)
        for (uint32_t low = padding; low < size; low++)
            if (!(low & distance)) put_in_order(b, &into[low - padding], &into[low + distance - padding]);
}

/* ---- The reducer: its leaves are the ties, if any, and then the ranks ---- */

static Values leaves_of(Unit *unit, const ListEntry *list, uint32_t count) {
    Values leaves = {0};
    for (uint32_t i = 0; list->tie.type && i < count; i++) PUSH(unit, leaves, list[i].tie);
    for (uint32_t i = 0; i < count; i++) PUSH(unit, leaves, list[i].rank);
    return leaves;
}

static void entries_of(const Sorted *s, const Value *leaves, ListEntry *list) {
    uint32_t places = s->selection->places;
    for (uint32_t i = 0; i < places; i++)
        list[i] = s->is_packed ? (ListEntry){.rank = leaves[i]} : (ListEntry){leaves[places + i], leaves[i]};
}

static const Type *list_type(Unit *unit, const Sorted *s) {
    ListEntry empty[SORTED_PLACES] = {0};
    for (uint32_t i = 0; i < s->selection->places; i++) empty[i] = empty_entry(s->selection, s->is_packed);
    Values leaves = leaves_of(unit, empty, s->selection->places);
    Field *fields = NEW_ARRAY(unit, Field, leaves.count);
    for (uint32_t i = 0; i < leaves.count; i++) fields[i].type = scalar_type(leaves.at[i].type);
    return struct_type(unit, s->selection->name, fields, leaves.count);
}

static const Reducer *list_reducer(Program *program, const Sorted *s) {
    Unit *unit = program->unit;
    const Type *type = list_type(unit, s);
    Function *merge = NEW(unit, Function);
    Builder b = new_builder(program, &merge->body);
    merge->name = s->selection->name;
    for (uint32_t i = 0; i < 2 * type->leaf_count; i++)
        PUSH(unit, merge->parameters,
             new_register(program, type->leaves[i % type->leaf_count].scalar, REGISTER_TEMPORARY, NULL));
    ListEntry left[SORTED_PLACES] = {0}, right[SORTED_PLACES] = {0};
    entries_of(s, merge->parameters.at, left);
    entries_of(s, merge->parameters.at + type->leaf_count, right);
    merge_lists(&b, left, right, s->selection->places);
    merge->results = leaves_of(unit, left, s->selection->places);
    Reducer *reducer = NEW(unit, Reducer);
    *reducer = (Reducer){.kind = REDUCER_SORTED_LIST,
                         .name = s->selection->name,
                         .type = type,
                         .is_commutative = true,
                         .combine = merge,
                         .best_leaf = type->leaf_count - s->selection->places};
    return reducer;
}

/* `first` holds the sorted entries that are not empty. */
static Values list_operand(Unit *unit, const Sorted *s, const ListEntry *first, uint32_t count) {
    ListEntry list[SORTED_PLACES] = {0};
    for (uint32_t i = 0; i < s->selection->places; i++)
        list[i] = i < count ? first[i] : empty_entry(s->selection, s->is_packed);
    return leaves_of(unit, list, s->selection->places);
}

/* ---- Batches ---- */

static bool gather_feed(void *context, const Stmt *stmt) {
    Sorted *s = context;
    if (!feeds_storage(stmt, s->storage)) return false;
    Builder *b = s->copier.b;
    Pair pair = {copied_value(&s->copier, fed_pair(stmt).value),
                 copied_value(&s->copier, fed_pair(stmt).index)};
    set_entry(b, s->item, entry_of(b, s->selection, pair, s->is_packed));
    return true;
}

/* Runs `count` iterations, `step` apart; with `existing`, only so many of them. */
static void feed_batch(Builder *b, Sorted *s, const Stmt *loop, Value first, Value step, uint32_t count,
                       Value existing) {
    ListEntry batch[SORTED_PLACES] = {0};
    for (uint32_t i = 0; i < count; i++) {
        batch[i] = s->item = entry_variable(b, empty_entry(s->selection, s->is_packed));
        s->copier = new_copier(b);
        s->copier.rewrite = gather_feed;
        s->copier.context = s;
        if (existing.type) begin_if(b, GT(existing, i));
        bind_value(&s->copier, loop->results.at[0], ADD(first, MUL(step, i)));
        copy_block(&s->copier, loop->body);
        if (existing.type) end_block(b);
    }
    sort_batch(b, batch, count);
    Values list = list_operand(b->program->unit, s, batch, count);
    Stmt *feed = build_access_to(b, OP_FEED, s->storage);
    feed->reducer = s->reducer;
    feed->operands = list;
}

static bool has_other_effect(const Stmt *stmt, const void *context) {
    const Sorted *s = context;
    return (stmt->op == OP_STORE || is_feed(stmt)) && stmt->storage != s->storage;
}

static bool is_loop(const Stmt *stmt, const void *context) {
    (void)context;
    return is_counted_loop(stmt) || stmt->op == OP_LOOP;
}

/* What is left over from its batches would keep the two from being fused later. */
static bool is_in_middle_loop(const Path *path, const Storage *selection) {
    for (; path && !declares_storage(path->stmt->body, selection); path = path->outer)
        if (path->stmt->op == OP_FORALL && !is_shorter_than(path->stmt, SHORT_TRIPS + 1)) return true;
    return false;
}

/* A batch of a row is neighbours, which are loaded as one record. In other ranges its items are far apart, so
 * that neighbouring lanes still take neighbouring items; that changes the order of the iterations. */
static void batch_loop(Builder *b, Stmt *loop, const Path *path, void *context) {
    Sorted *s = context;
    bool is_simple = loop->op == OP_FORALL && !any_stmt(loop->body, is_loop, NULL) &&
                     !declares_storage(loop->body, s->storage) &&
                     count_feeds(loop->body, s->storage, false) == 1 && body_cost(loop->body) <= BATCH_COST &&
                     !(has_planned_range(loop) && is_in_middle_loop(path, s->storage));
    bool is_row = is_simple && has_planned_range(loop) && !loop->axes;
    if (!is_simple || (!is_row && any_stmt(loop->body, has_other_effect, s))) {
        block_append(b->block, loop);
        return;
    }
    Value begin = build_snapshot(b, loop->operands.at[0]),
          length = range_length(b, begin, loop->operands.at[1]);
    Value batches = SHR(length, floor_log2(s->batch)), rest = AND(length, s->batch - 1);
    Value number = is_row ? begin_range(b, OP_FORALL, i64(0), batches)->results.at[0]
                          : begin_range(b, OP_FORALL, begin, ADD(begin, batches))->results.at[0];
    feed_batch(b, s, loop, is_row ? ADD(begin, MUL(number, s->batch)) : number, is_row ? i64(1) : batches,
               s->batch, (Value){0});
    end_block(b);
    if (is_zero(rest)) return;
    if (loop->axes) {
        /* A digit of the index passes for being in range under any guard, but not outside a loop. */
        loop->op = OP_FOR;
        loop->axes = NULL;
        loop->operands.at[0] = ADD(begin, SUB(length, rest));
        block_append(b->block, loop);
        return;
    }
    WHEN (GT(rest, 0)) feed_batch(b, s, loop, ADD(begin, SUB(length, rest)), i64(1), s->batch - 1, rest);
}

/* ---- Single feeds, and reads ---- */

static void read_list(Builder *b, const Sorted *s, const Stmt *read) {
    Stmt *load = build_access_to(b, OP_LOAD, s->storage);
    const Type *type = s->reducer->type;
    ListEntry list[SORTED_PLACES] = {0};
    load->operands = values_slice(read->operands, 0, s->storage->rank);
    for (uint32_t i = 0; i < type->leaf_count; i++) add_result(b, load, type->leaves[i].scalar);
    entries_of(s, load->results.at, list);
    for (uint32_t i = 1; i < s->selection->places; i++)
        list[0] = choose_entry(b, EQ(place_read(read), i), list[i], list[0]);
    answer_read(b, read, pair_of(b, s->selection, list[0]));
}

static void use_list(Builder *b, Stmt *use, void *context) {
    const Sorted *s = context;
    if (use->op == OP_LOAD) {
        read_list(b, s, use);
        return;
    }
    if (use->op == OP_FEED && use->reducer != s->reducer) {
        ListEntry entry = entry_of(b, s->selection, fed_pair(use), s->is_packed);
        use->operands = values_slice(use->operands, 0, s->storage->rank);
        add_operands(b, use, list_operand(b->program->unit, s, &entry, 1));
    }
    use->reducer = s->reducer;
    block_append(b->block, use);
}

/* ---- Rows ---- */

typedef struct Along {
    Unit *unit;
    const Register *variable;
} Along;

static bool reads_along(const Stmt *stmt, const void *context) {
    const Along *along = context;
    uint32_t rank = stmt->op == OP_LOAD && !stmt->is_linear ? stmt->storage->rank : 0;
    return rank && mentions(polynomial_of(along->unit, stmt->operands.at[rank - 1]), along->variable);
}

/* Rows that feed one list in turn count as one. `repeats` is how many do, or no value outside their loops. */
static bool find_rows(Builder *b, Block block, const Storage *selection, Value repeats, Value *longest) {
    EACH_STMT (stmt, block) {
        if (!is_fed_in(stmt, selection)) continue;
        Value items = repeats;
        if (is_loop(stmt, NULL) && !declares_storage(stmt->body, selection)) {
            if (!is_counted_loop(stmt) || !has_planned_range(stmt) ||
                (!is_flat(stmt) && !has_parallel_loop(stmt->body)))
                return false;
            items = repeats.type ? MUL_SATURATED(repeats, loop_length(b, stmt)) : loop_length(b, stmt);
        }
        if (is_flat(stmt) && !declares_storage(stmt->body, selection)) {
            if (!any_stmt(stmt->body, reads_along, &(Along){b->program->unit, stmt->results.at[0].reg}))
                return false;
            *longest = longest->type ? MAX(*longest, items) : items;
        } else if (!find_rows(b, stmt->body, selection, items, longest) ||
                   !find_rows(b, stmt->otherwise, selection, items, longest)) {
            return false;
        }
    }
    return true;
}

Value longest_row(Builder *b, const Stmt *nest, const Storage *selection) {
    Value longest = {0};
    return find_rows(b, nest->body, selection, (Value){0}, &longest) ? longest : (Value){0};
}

/* The length of an axis that the index, or the item that it counts from a segment's start, lies in. */
static Value axis_around(Unit *unit, Value index) {
    const Stmt *offset = origin_of(index), *loop = offset;
    if (offset && offset->op == OP_SUB) loop = origin_of(offset->operands.at[0]);
    if (!loop || loop->op != OP_FORALL || has_planned_range(loop) ||
        (loop != offset && !is_equal_value(offset->operands.at[1], loop->operands.at[0])))
        return (Value){0};
    Stmts certain = certain_stmts(unit, loop);
    EACH (Stmt *, at, certain)
        for (uint32_t d = 0; (*at)->op == OP_LOAD && !(*at)->is_linear && d < (*at)->storage->rank; d++)
            if (!(*at)->storage->table && same_value((*at)->operands.at[d], loop->results.at[0]) &&
                is_planned((*at)->storage->dimensions[d]))
                return (*at)->storage->dimensions[d];
    return (Value){0};
}

Value longest_axis(Builder *b, const Stmt *nest, const Storage *selection) {
    Unit *unit = b->program->unit;
    Stmts feeds = stmts_where(unit, nest->body, feeds_storage, selection);
    Value longest = {0};
    if (scalar_size(selected_type(selection->reducer)) != 4) return longest;
    EACH (Stmt *, feed, feeds) {
        Value length = axis_around(unit, fed_pair(*feed).index);
        if (!length.type) return length;
        longest = longest.type ? MAX(longest, length) : length;
    }
    return longest;
}

typedef struct Packer {
    const Storage *selection;
    bool has_short_rows;
} Packer;

static bool may_feed_large_index(const Stmt *stmt, const void *context) {
    const Packer *packer = context;
    if (!feeds_storage(stmt, packer->selection)) return false;
    Value index = fed_pair(stmt).index;
    const Stmt *loop = definition_of(index);
    bool is_of_row = packer->has_short_rows && loop && loop->op == OP_FORALL &&
                     !declares_storage(loop->body, packer->selection) &&
                     is_surely_between(loop->operands.at[0], 0, MOST_PACKED_INDEX - SORTED_LENGTH);
    return !is_of_row && !is_surely_between(index, 0, MOST_PACKED_INDEX);
}

void keep_sorted(Program *program, const Kernel *kernel, Block *block, Storage *selection,
                 Shortness shortness) {
    uint32_t size = scalar_size(selected_type(selection->reducer));
    Sorted s = {.storage = selection,
                .selection = selection->reducer,
                .is_packed = size == 4 && (shortness == AXES_SHORT ||
                                           !any_stmt(*block, may_feed_large_index,
                                                     &(Packer){selection, shortness == ROWS_SHORT})),
                .batch = smaller(larger(floor_power_of_two(2 * selection->reducer->places - 1), LEAST_BATCH),
                                 RECORD_BYTES / size)};
    s.reducer = list_reducer(program, &s);
    if (selection->is_thread_own && !selection->rank && !kernel->is_thread_level) {
        Stmt whole = {.body = *block};
        prove_indices(program, whole.body);
        fuse_feeding_loops(program, &whole.body, selection);
        edit_within(program, &whole, NULL, batch_loop, &s);
        /* The copies keep their safe indices, but those of a remainder hold only under its guards. */
        prove_indices(program, whole.body);
        *block = whole.body;
    }
    selection->reducer = s.reducer;
    selection->element = s.reducer->type;
    replace_uses(program, block, selection, use_list, &s);
}
