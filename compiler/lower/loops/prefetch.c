#include "compiler/lower/loops/prefetch.h"

#include "compiler/lower/elements.h"
#include "compiler/lower/loops/sweep.h"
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

Value touch_items(Lowering *l, Storage *array, Value first, Value end, uint32_t most) {
    Builder *b = l->b;
    const Type *element = array->element;
    Value bits = u32(0);
    if (array->kind != STORAGE_INPUT || array->table || element->size > SECTOR_BYTES ||
        l->program->is_checked)
        return bits;
    uint32_t sector = SECTOR_BYTES / element->size, step = sector * team_warp(l).most;
    first = MAX(first, 0);
    Value own = AS(I32, MUL(lane_idx(b), sector));
    Value left = SUB(AS(I32, MAX(MIN(SUB(MIN(MAX(end, 0), readable_count(b, array)), first), most), 0)), own);
    Place place = element_place(l, array, ADD(first, AS(I64, own)));
    for (uint32_t at = 0; at < most; at += step) {
        Value byte = VARIABLE(i32(0));
        WHEN (GT(left, at))
            SET(byte, read_leaf(l, array, offset_place(place, at * element->size), (Leaf){U8, 0}, true));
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

void touch_turn(Lowering *l, const Stmt *outer, const Inner *inner, Value index) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Stmts slice = {0};
    Value bits = u32(0);
    if (l->program->is_checked || !find_slice(l->unit, outer, inner, &slice)) return;
    bind_value(&l->copier, outer->results.at[0], index);
    EACH (Stmt *, stmt, slice) copy_stmt(&l->copier, *stmt);
    EACH (Stream, stream, inner->plan.streams->all) {
        if (stream->is_store || !is_plain_stream(stream)) continue;
        Value own = stream_element(l, stream, lowered(l, inner->plan.loop->operands.at[0]));
        bits = OR(bits, touch_items(l, stream->storage, value_in_lane(b, warp, own, u32(0)),
                                    value_in_last_lane(b, warp, own),
                                    (BATCHED_MEAN + 1) * TURN_BATCHES * WARP_SIZE));
    }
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
        EACH (Stream, stream, ahead->inner->plan.streams->all)
            if (!stream->is_store)
                prefetch(b, "L2",
                         stream_place(l, stream, lowered(l, ahead->inner->plan.loop->operands.at[0])));
    }
}
