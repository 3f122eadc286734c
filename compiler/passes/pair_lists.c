#include "compiler/ir/passes.h"
#include "compiler/ir/range.h"
#include "compiler/passes/selections.h"
#include "compiler/schedule/monoids.h"

/* ---- Lists in memory ---- */

static Storage *new_numbers(Builder *b, const Storage *model, StorageKind kind, Scalar type, Value count) {
    Storage *array = new_storage(b->program, kind, model->name, scalar_type(type));
    array->span = model->span;
    array->rank = 1;
    array->dimensions[0] = count;
    return array;
}

Lists new_lists(Builder *b, const Storage *selection, Value count) {
    int64_t places = selection->reducer->places;
    Value length = MUL_SATURATED(count, places);
    return (Lists){new_numbers(b, selection, STORAGE_GLOBAL, selected_type(selection->reducer), length),
                   new_numbers(b, selection, STORAGE_GLOBAL, I64, length), places, places, 0};
}

void grow_lists(Builder *b, const Lists *lists, Value count) {
    Value length = MAX(lists->values->dimensions[0], MUL_SATURATED(count, lists->value_pitch));
    lists->values->dimensions[0] = lists->indices->dimensions[0] = length;
}

Lists lists_of_parameter(Builder *b, Storage *whole, const Reducer *selection) {
    const Type *type = selection->type;
    Scalar value = selected_type(selection);
    Lists lists = {.value_pitch = type->size / scalar_size(value),
                   .index_pitch = type->size / 8,
                   .index_offset = type->fields[1].offset / 8};
    Value count = element_count(b, whole);
    lists.values = new_numbers(b, whole, whole->kind, value, MUL_SATURATED(count, lists.value_pitch));
    lists.indices = new_numbers(b, whole, whole->kind, I64, MUL_SATURATED(count, lists.index_pitch));
    lists.values->whole = lists.indices->whole = whole;
    return lists;
}

static Stmt *access_number(Builder *b, Op op, const Lists *lists, bool is_index, Value list, Value place) {
    Value at = is_index ? ADD(ADD(MUL(list, lists->index_pitch), place), lists->index_offset)
                        : ADD(MUL(list, lists->value_pitch), place);
    return access_at(b, op, is_index ? lists->indices : lists->values, at);
}

Pair read_pair(Builder *b, const Lists *lists, Value list, Value place) {
    Value value =
        add_result(b, access_number(b, OP_LOAD, lists, false, list, place), lists->values->element->scalar);
    return (Pair){value, add_result(b, access_number(b, OP_LOAD, lists, true, list, place), I64)};
}

void write_pair(Builder *b, const Lists *lists, Value list, Value place, Pair pair) {
    add_operand(b, access_number(b, OP_STORE, lists, false, list, place), pair.value);
    add_operand(b, access_number(b, OP_STORE, lists, true, list, place), pair.index);
}

/* ---- Feeds and reads ---- */

bool is_fed_in(const Stmt *stmt, const Storage *selection) {
    return is_or_has(stmt, feeds_storage, selection);
}

Pair fed_pair(const Stmt *feed) {
    const Value *in = feed->operands.at + feed->storage->rank;
    return (Pair){in[0], in[1]};
}

Value place_read(const Stmt *load) {
    return load->operands.at[load->storage->rank];
}

static Stmt *build_use(Builder *b, Op op, Storage *selection, const Value *indices) {
    Stmt *use = build_access_to(b, op, selection);
    for (uint32_t d = 0; indices && d < selection->rank; d++) add_operand(b, use, indices[d]);
    return use;
}

Stmt *build_selection_feed(Builder *b, Storage *selection, const Value *indices, Pair pair) {
    Stmt *feed = build_use(b, OP_FEED, selection, indices);
    add_operands(b, feed, (Values){(Value[]){pair.value, pair.index}, 2, 2});
    return feed;
}

Pair build_selection_read(Builder *b, Storage *selection, const Value *indices, Value place) {
    Stmt *load = build_use(b, OP_LOAD, selection, indices);
    add_operand(b, load, place);
    Value value = add_result(b, load, selected_type(selection->reducer));
    return (Pair){value, add_result(b, load, I64)};
}

static Value lies_below(Builder *b, Value index, Value length) {
    return is_surely_natural(index) && is_surely_less(index, length) ? boolean(true)
                                                                     : build_is_below(b, index, length);
}

Value number_accessed(Builder *b, const Kernel *kernel, const Stmt *access, Value *is_inside) {
    const Storage *selection = access->storage;
    *is_inside = access->op == OP_LOAD ? lies_below(b, place_read(access), i64(selection->reducer->places))
                                       : boolean(true);
    for (uint32_t d = 0; d < selection->rank; d++)
        *is_inside = AND(*is_inside, lies_below(b, access->operands.at[d], selection->dimensions[d]));
    return build_checked_index(b, kernel, access);
}

/* A place that nothing has filled reads as the far end of the type that was written. */
static Value narrowed(Builder *b, const Stmt *load, Pair pair) {
    Scalar written = load->storage->written;
    if (!reduces_narrow_integers(load->storage)) return pair.value;
    bool is_least = load->reducer->kind == REDUCER_BOTTOMK;
    Value is_empty = AND(EQ(pair.index, -1), EQ(pair.value, extreme(I32, is_least)));
    return SELECT(is_empty, build_decode(b, written, constant(U32, extreme(written, is_least).bits)),
                  pair.value);
}

void answer_read(Builder *b, const Stmt *load, Pair pair) {
    give_value(b, load->results.at[0], narrowed(b, load, pair));
    give_value(b, load->results.at[1], pair.index);
}

void answer_from_lists(Builder *b, const Kernel *kernel, const Stmt *load, const Lists *lists, Value list) {
    Value is_inside, number = ADD(list, number_accessed(b, kernel, load, &is_inside));
    if (is_true(is_inside)) {
        answer_read(b, load, read_pair(b, lists, number, place_read(load)));
        return;
    }
    Pair pair = {VARIABLE(constant(lists->values->element->scalar, 0)), VARIABLE(i64(0))};
    WHEN (is_inside) {
        Pair found = read_pair(b, lists, number, place_read(load));
        SET(pair.value, found.value);
        SET(pair.index, found.index);
    }
    answer_read(b, load, pair);
}

/* ---- Editing ---- */

/* At the thread level, a statement's replacement is only as uniform as all that it uses. */
static void inherit_uniformity(Stmt *stmt, void *context) {
    const Stmt *use = context;
    Uniformity level = use->storage->is_thread_own ? VARYING : use->control;
    EACH (Value, operand, use->operands)
        if (operand->reg && operand->reg->uniformity > level) level = operand->reg->uniformity;
    if (stmt->control < use->control) stmt->control = use->control;
    EACH (Value, result, stmt->results) result->reg->uniformity = level;
}

void replace_uses(Program *program, Block *block, const Storage *selection, UseEditor *edit, void *context) {
    EACH_TAKEN (stmt, block) {
        replace_uses(program, &stmt->body, selection, edit, context);
        replace_uses(program, &stmt->otherwise, selection, edit, context);
        if (stmt->storage != selection) {
            block_append(block, stmt);
            continue;
        }
        Block replacement = {0};
        Builder b = new_builder(program, &replacement);
        b.span = stmt->span;
        edit(&b, stmt, context);
        walk(replacement, inherit_uniformity, stmt);
        block_extend(block, replacement);
    }
}

/* Once fused, a loop's variable would no longer make an ordinary reduction of these. */
static bool feeds_accumulator_array(const Stmt *stmt, const void *selection) {
    return stmt->op == OP_FEED && stmt->storage->rank && stmt->storage != selection;
}

void fuse_feeding_loops(Program *program, Block *block, const Storage *selection) {
    Builder b = new_builder(program, block);
    EACH_TAKEN (stmt, block) {
        b.span = stmt->span;
        if (stmt->op == OP_FORALL && is_fed_in(stmt, selection) && !declares_storage(stmt->body, selection) &&
            !any_stmt(stmt->body, feeds_accumulator_array, selection)) {
            fuse_loop(&b, stmt, false);
            continue;
        }
        fuse_feeding_loops(program, &stmt->body, selection);
        fuse_feeding_loops(program, &stmt->otherwise, selection);
        block_append(block, stmt);
    }
}
