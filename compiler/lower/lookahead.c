#include "compiler/lower/inner.h"

enum { MAX_STEPS = 16 };

/* Adds the statements that compute `value` from the outer index, each after those that it needs. Gives false
 * unless they are few, and safe to run for any iteration. */
static bool add_slice(Unit *unit, const Stmt *outer, Value value, Stmts *slice, int depth) {
    if (is_invariant(value, outer) || same_value(value, outer->results.at[0])) return true;
    Stmt *stmt = is_variable(value) ? NULL : value.reg->definition;
    if (!stmt || depth == MAX_STEPS || slice->count >= MAX_STEPS) return false;
    bool is_safe_load = stmt->op == OP_LOAD && stmt->is_proven && stmt->storage->kind == STORAGE_INPUT;
    if (op_info[stmt->op].class != CLASS_PURE && !is_safe_load) return false;
    EACH (Value, operand, stmt->operands)
        if (!add_slice(unit, outer, *operand, slice, depth + 1)) return false;
    PUSH(unit, *slice, stmt);
    return true;
}

Values look_ahead(Lowering *l, const Stmt *outer, const Inner *inner, Value index, Value exists) {
    Builder *b = l->b;
    Value begin = inner->loop->operands.at[0];
    Values addresses = {0};
    Stmts slice = {0};
    if (inner->is_across || l->program->is_checked) return addresses;
    mark_changes(outer);
    bool is_known = add_slice(l->unit, outer, begin, &slice, 0);
    EACH (Stream, stream, inner->streams->all) {
        is_known = is_known && add_slice(l->unit, outer, stream->index.stride, &slice, 0);
        EACH (Term, term, stream->index.offset)
            is_known = is_known && add_slice(l->unit, outer, term->value, &slice, 0);
    }
    if (!is_known) return addresses;
    EACH (Stream, stream, inner->streams->all)
        if (!stream->is_store) PUSH(l->unit, addresses, VARIABLE(i64(0)));

    WHEN (exists) {
        Value *address = addresses.at;
        bind_value(&l->copier, outer->results.at[0], index);
        EACH (Stmt *, stmt, slice) copy_stmt(&l->copier, *stmt);
        EACH (Stream, stream, inner->streams->all)
            if (!stream->is_store)
                SET(*address++, place_address(b, stream_place(l, stream, lowered(l, begin))));
    }
    return addresses;
}

void prefetch_addresses(Builder *b, Values addresses) {
    EACH (Value, address, addresses)
        WHEN (NE(*address, 0)) prefetch(b, global_place(*address));
}
