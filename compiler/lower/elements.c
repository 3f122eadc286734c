#include "compiler/lower/elements.h"

#include "compiler/lower/faults.h"
#include "compiler/lower/memory.h"
#include "compiler/lower/neighbours.h"
#include "compiler/lower/tiles/fold.h"

static const Stmt *made_by(Value value, Op op) {
    const Stmt *stmt = value.reg && value.reg->kind == REGISTER_TEMPORARY ? value.reg->definition : NULL;
    return stmt && stmt->op == op ? stmt : NULL;
}

/* A constant goes into the instruction, so that the taps of a window share one address. */
Place element_place(Lowering *l, Storage *storage, Value index) {
    uint32_t size = storage->element->size;
    Place first = place_of_storage(l, storage, size);
    const Stmt *sum = made_by(index, OP_ADD);
    if (!sum || !is_constant(sum->operands.at[1]) || is_variable(sum->operands.at[0]) ||
        first.space != SPACE_GLOBAL)
        return indexed_place(l->b, first, index, size);
    return indexed_place(l->b, indexed_place(l->b, first, sum->operands.at[0], size), sum->operands.at[1],
                         size);
}

/* A gathered row's offset is added last, so that its columns share it and keep their own addresses. */
static Place gathered_place(Lowering *l, Storage *storage, Value index) {
    const Stmt *sum = made_by(index, OP_ADD), *row = sum ? made_by(sum->operands.at[1], OP_MUL) : NULL;
    if (!row || !is_planned(row->operands.at[0]) || !made_by(row->operands.at[1], OP_CONVERT) ||
        is_variable(sum->operands.at[0]))
        return element_place(l, storage, index);
    Builder *b = l->b;
    return indexed_place(b, element_place(l, storage, sum->operands.at[0]),
                         MUL(MUL(row->operands.at[0], storage->element->size), row->operands.at[1]), 1);
}

Values zeroed_leaves(Lowering *l, const Type *element) {
    Values leaves = {0};
    for (uint32_t i = 0; i < element->leaf_count; i++)
        PUSH(l->unit, leaves, build_variable(l->b, constant(loaded_scalar(element->leaves[i].scalar), 0)));
    return leaves;
}

LoadModifier cache_policy(const Lowering *l, const Storage *storage, bool is_stream) {
    LoadModifier wanted = l->settings->load_modifier;
    if (storage->kind == STORAGE_SHARED || storage->kind == STORAGE_LOCAL) return LOAD_DEFAULT;
    /* `nc` lets the assembler move a load past stores, which a stream's loads already precede. */
    if (storage->kind != STORAGE_INPUT) return wanted == LOAD_NC ? LOAD_DEFAULT : wanted;
    return wanted == LOAD_DEFAULT && !is_stream ? LOAD_NC : wanted;
}

Value read_leaf(Lowering *l, const Storage *storage, Place element, Leaf where, bool is_stream) {
    Value value = read_memory(l->b, offset_place(element, where.offset), where.scalar);
    value.reg->definition->access.cache = cache_policy(l, storage, is_stream);
    return value;
}

void write_leaf(Lowering *l, Place element, Leaf where, Value value) {
    add_operand(l->b, build_write(l->b, offset_place(element, where.offset), where.scalar), value);
}

void write_element(Lowering *l, Storage *storage, Value index, uint32_t first_leaf, Values leaves) {
    Place element = element_place(l, storage, index);
    for (uint32_t i = 0; i < leaves.count; i++)
        write_leaf(l, element, storage->element->leaves[first_leaf + i], leaves.at[i]);
}

/* Stores as wide as the elements let the assembler keep a small array in registers. */
void clear_local(Lowering *l, const Storage *storage, Place first, bool is_wide) {
    enum { MAX_UNROLLED_BYTES = 256 };
    Builder *b = l->b;
    Value zero = constant(is_wide ? U64 : U32, 0);
    uint32_t size = scalar_size(zero.type);
    if (storage->bytes > MAX_UNROLLED_BYTES)
        COUNT (at, u32(0), u32(storage->bytes), size) write_memory(b, indexed_place(b, first, at, 1), zero);
    else
        for (uint32_t at = 0; at < storage->bytes; at += size) write_memory(b, offset_place(first, at), zero);
}

void keep_in_registers(Lowering *l, Storages arrays) {
    EACH (Storage *, array, arrays)
        (*array)->items = NEW_ARRAY(l->unit, Values, element_count(l->b, *array).bits);
}

static const Value *leaves_in_registers(const Stmt *access) {
    return access->storage->items[access->operands.at[0].bits].at + access->first_leaf;
}

void lower_declaration(Lowering *l, const Stmt *stmt) {
    Storage *storage = stmt->storage;
    if (storage->items)
        for (int64_t k = 0; k < integer_of(element_count(l->b, storage)); k++)
            storage->items[k] = zeroed_leaves(l, storage->element);
    else if (storage->kind == STORAGE_LOCAL)
        clear_local(l, storage, element_place(l, storage, i64(0)), storage->element->alignment == 8);
}

void mark_iteration(Lowering *l, const Stmt *access, uint32_t neighbour) {
    uint32_t count = access->iteration.count / larger(access->neighbours, 1);
    if (count && access->storage->kind != STORAGE_LOCAL && !l->slice)
        add_operands(l->b, build_stmt(l->b, OP_ITERATION),
                     copied_values(&l->copier, values_slice(access->iteration, neighbour * count, count)));
}

void lower_load(Lowering *l, const Stmt *stmt) {
    if (stmt->storage->items) {
        for (uint32_t i = 0; i < stmt->results.count; i++)
            bind_value(&l->copier, stmt->results.at[i], build_snapshot(l->b, leaves_in_registers(stmt)[i]));
        return;
    }
    if (take_from_stream(l, stmt)) return;
    Place element = gathered_place(l, stmt->storage, lowered(l, stmt->operands.at[0]));
    if (stmt->neighbours) load_neighbours(l, stmt, element);
    for (uint32_t i = 0; !stmt->neighbours && i < stmt->results.count; i++) {
        mark_iteration(l, stmt, 0);
        bind_value(&l->copier, stmt->results.at[i],
                   read_leaf(l, stmt->storage, element, stmt->storage->element->leaves[stmt->first_leaf + i],
                             false));
    }
}

void lower_store(Lowering *l, const Stmt *stmt) {
    Builder *b = l->b;
    if (stmt->storage->items) {
        for (uint32_t i = 1; i < stmt->operands.count; i++)
            SET(leaves_in_registers(stmt)[i - 1], lowered(l, stmt->operands.at[i]));
        return;
    }
    if (give_to_stream(l, stmt)) return;
    bool is_once_in_block = stmt->is_once && stmt->storage->kind == STORAGE_SHARED;
    if (is_once_in_block) sync_block(b);
    Value is_mine = stmt->storage->kind == STORAGE_LOCAL ? boolean(true) : l->may_store;
    if (stmt->is_once) is_mine = is_once_in_block ? is_first_thread(l) : is_leader(l);
    if (stmt->storage->line_format) {
        WHEN (AND(is_mine, NOT(has_faulted(l)))) {
            Stmt *print = build_stmt(b, OP_PRINT);
            print->text = stmt->storage->line_format;
            print->operands = lowered_operands(l, stmt, 1);
        }
        return;
    }
    WHEN (AND(is_mine, may_change(l, stmt->storage))) {
        Place element = element_place(l, stmt->storage, lowered(l, stmt->operands.at[0]));
        if (stmt->neighbours) store_neighbours(l, stmt, element);
        for (uint32_t i = 1; !stmt->neighbours && i < stmt->operands.count; i++) {
            mark_iteration(l, stmt, 0);
            write_leaf(l, element, stmt->storage->element->leaves[stmt->first_leaf + i - 1],
                       lowered(l, stmt->operands.at[i]));
        }
    }
    if (is_once_in_block) sync_block(b);
}
