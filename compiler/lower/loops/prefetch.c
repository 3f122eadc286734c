#include "compiler/lower/loops/prefetch.h"

#include "compiler/lower/elements.h"
#include "compiler/lower/memory.h"

enum { MAX_STEPS = 16 };

/* Adds the statements that compute `value` from the outer index, each after those that it needs. Gives false
 * unless they are few, and safe to run for any iteration. */
static bool add_slice(Unit *unit, const Stmt *outer, Value value, Stmts *slice, int depth) {
    if (is_invariant(value, outer) || same_value(value, outer->results.at[0])) return true;
    Stmt *stmt = definition_of(value);
    if (!stmt || depth == MAX_STEPS || slice->count >= MAX_STEPS) return false;
    bool is_safe_load = is_steady_load(stmt) && stmt->is_proven;
    if (op_info[stmt->op].class != CLASS_PURE && !is_safe_load) return false;
    EACH (Value, operand, stmt->operands)
        if (!add_slice(unit, outer, *operand, slice, depth + 1)) return false;
    PUSH(unit, *slice, stmt);
    return true;
}

static bool find_slice(Unit *unit, const Stmt *outer, const Inner *inner, Stmts *slice) {
    mark_changes(outer);
    bool is_known = add_slice(unit, outer, inner->plan.loop->operands.at[0], slice, 0);
    EACH (Stream, stream, inner->plan.streams->all) {
        is_known = is_known && add_slice(unit, outer, stream->index.stride, slice, 0);
        EACH (Jump, jump, stream->index.jumps)
            is_known = is_known && add_slice(unit, outer, jump->amount, slice, 0);
        EACH (Term, term, stream->index.offset)
            is_known = is_known && add_slice(unit, outer, term->value, slice, 0);
    }
    return is_known;
}

/* Without this, each turn would wait for this load to come from memory. */
static void prefetch_next_turn(Lowering *l, const Stmt *outer, const Stmt *load, Value turn) {
    Builder *b = l->b;
    Value index = load->operands.at[0];
    Affine affine;
    if (affine_in(l->unit, index, outer, &affine) && has_unit_stride(&affine))
        prefetch(b, "L2", element_place(l, load->storage, ADD(lowered(l, index), turn)));
}

Lookahead begin_lookahead(Lowering *l, const Stmt *outer, const Inner *inner, Value index, Value turn,
                          Value exists) {
    Builder *b = l->b;
    Lookahead ahead = {outer, inner, index, exists, {0}, {0}};
    if (inner->plan.is_column || inner->plan.is_scanned_column || l->program->is_checked ||
        !find_slice(l->unit, outer, inner, &ahead.slice))
        return (Lookahead){0};
    EACH (Stmt *, stmt, ahead.slice)
        EACH (Value, leaf, (*stmt)->results)
            if ((*stmt)->op == OP_LOAD) PUSH(l->unit, ahead.loaded, VARIABLE(constant(leaf->type, 0)));
    WHEN (exists) {
        const Value *loaded = ahead.loaded.at;
        bind_value(&l->copier, outer->results.at[0], index);
        EACH (Stmt *, stmt, ahead.slice) {
            if ((*stmt)->op == OP_LOAD) prefetch_next_turn(l, outer, *stmt, turn);
            copy_stmt(&l->copier, *stmt);
            EACH (Value, leaf, (*stmt)->results)
                if ((*stmt)->op == OP_LOAD) SET(*loaded++, lowered(l, *leaf));
        }
    }
    return ahead;
}

Value touch_items(Lowering *l, Storage *array, Value first, uint32_t count, uint32_t lanes) {
    Builder *b = l->b;
    uint32_t size = array->element->size, sector = SECTOR_BYTES / size;
    Value bits = u32(0);
    if (array->kind != STORAGE_INPUT || array->table || !sector || l->program->is_checked) return bits;
    Place place = element_place(l, array, lanes > 1 ? ADD(first, AS(I64, MUL(lane_idx(b), sector))) : first);
    Value is_inside =
        build_is_below(b, first, MAX(SUB(readable_count(b, array), align_up(count, sector * lanes)), 0));
    for (uint32_t at = 0; at < count; at += sector * lanes) {
        Value byte = VARIABLE(i32(0));
        WHEN (is_inside) SET(byte, read_leaf(l, array, offset_place(place, at * size), (Leaf){U8, 0}, true));
        bits = OR(bits, AS(U32, byte));
    }
    return bits;
}

/* The assembler would drop loads whose results nothing uses, and cannot see that this never holds. */
void await_touches(Lowering *l, Value bits) {
    Builder *b = l->b;
    if (!is_zero(bits))
        WHEN (EQ(bits, ADD(AS(U32, grid_size(l)), UINT8_MAX))) prefetch(b, "L2", workspace_place(l, i64(0)));
}

Peek find_peek(Lowering *l, const Stmt *outer, const Inner *inner) {
    Peek peek = {outer, inner, {0}};
    bool is_known = !l->program->is_checked && find_slice(l->unit, outer, inner, &peek.slice) &&
                    add_slice(l->unit, outer, inner->plan.loop->operands.at[1], &peek.slice, 0);
    return is_known ? peek : (Peek){0};
}

void peek_at(Lowering *l, const Peek *peek, Value index) {
    bind_value(&l->copier, peek->outer->results.at[0], index);
    EACH (Stmt *, stmt, peek->slice) copy_stmt(&l->copier, *stmt);
}

static void prefetch_first_items(Lowering *l, const Inner *inner) {
    EACH (Stream, stream, inner->plan.streams->all)
        if (!stream->is_store)
            prefetch(l->b, "L2", stream_place(l, stream, lowered(l, inner->plan.loop->operands.at[0])));
}

void touch_first_items(Lowering *l, const Inner *inner, uint32_t count) {
    Builder *b = l->b;
    Value bits = u32(0);
    EACH (Stream, stream, inner->plan.streams->all)
        if (!stream->is_store && is_plain_stream(stream))
            bits =
                OR(bits, touch_items(l, stream->storage,
                                     stream_element(l, stream, lowered(l, inner->plan.loop->operands.at[0])),
                                     count, 1));
    await_touches(l, bits);
}

void end_lookahead(Lowering *l, const Lookahead *ahead) {
    Builder *b = l->b;
    if (!ahead->inner) return;
    WHEN (ahead->exists) {
        uint32_t taken = 0;
        bind_value(&l->copier, ahead->outer->results.at[0], ahead->index);
        EACH (Stmt *, stmt, ahead->slice) {
            if ((*stmt)->op != OP_LOAD) copy_stmt(&l->copier, *stmt);
            EACH (Value, leaf, (*stmt)->results)
                if ((*stmt)->op == OP_LOAD)
                    bind_value(&l->copier, *leaf, build_snapshot(b, ahead->loaded.at[taken++]));
        }
        prefetch_first_items(l, ahead->inner);
    }
}
