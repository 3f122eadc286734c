#include "compiler/ir/loops.h"

#include "compiler/ir/notation.h"

enum { MAX_TERMS = 16 };

static void mark_changed(Stmt *stmt, void *loop) {
    EACH (Value, result, stmt->results) result->reg->changes_in = loop;
    if (stmt->storage && stmt->op != OP_LOAD) stmt->storage->changes_in = loop;
}

void mark_changes(const Stmt *loop) {
    mark_changed((Stmt *)loop, (void *)loop);
    walk(loop->body, mark_changed, (void *)loop);
}

bool is_invariant(Value value, const Stmt *loop) {
    return !value.reg || value.reg->changes_in != loop;
}

typedef struct Enclosing {
    const Stmt *stmt;
    const struct Enclosing *outer;
} Enclosing;

/* Whether a BREAK in `stmt` leaves it and all of `enclosing`. */
static bool escapes(const Stmt *stmt, const Enclosing *enclosing) {
    if (stmt->op == OP_BREAK) {
        while (enclosing && enclosing->stmt != stmt->target) enclosing = enclosing->outer;
        return !enclosing;
    }
    Enclosing inner = {stmt, enclosing};
    EACH_STMT (child, stmt->body)
        if (escapes(child, &inner)) return true;
    EACH_STMT (child, stmt->otherwise)
        if (escapes(child, &inner)) return true;
    return false;
}

static void list_certain(Unit *unit, Block block, Stmts *certain) {
    EACH_STMT (stmt, block) {
        if (stmt->op == OP_SCOPE)
            list_certain(unit, stmt->body, certain);
        else
            PUSH(unit, *certain, stmt);
        if (escapes(stmt, NULL)) return;
    }
}

Stmts certain_stmts(Unit *unit, const Stmt *loop) {
    Stmts certain = {0};
    EACH_STMT (stmt, loop->body)
        if (escapes(stmt, NULL)) return certain;
    list_certain(unit, loop->body, &certain);
    return certain;
}

static const Stmt *definition_within(Value value, const Stmt *loop) {
    return is_invariant(value, loop) || is_variable(value) ? NULL : value.reg->definition;
}

Terms terms_of(Unit *unit, Value value, const Stmt *loop) {
    Terms terms = {0};
    PUSH(unit, terms, ((Term){value, false}));
    for (uint32_t i = 0; i < terms.count && terms.count < MAX_TERMS;) {
        const Stmt *sum = definition_within(terms.at[i].value, loop);
        if (!sum || (sum->op != OP_ADD && sum->op != OP_SUB)) {
            i++;
            continue;
        }
        Term right = {sum->operands.at[1], terms.at[i].is_negated != (sum->op == OP_SUB)};
        terms.at[i].value = sum->operands.at[0];
        PUSH(unit, terms, right);
    }
    return terms;
}

/* The invariant s of a term `s * index`, or no value. */
static Value stride_of(Value term, const Stmt *loop) {
    Value index = loop->results.at[0];
    if (same_value(term, index)) return i64(1);
    const Stmt *product = definition_within(term, loop);
    for (int side = 0; product && product->op == OP_MUL && side < 2; side++) {
        Value factor = product->operands.at[side];
        if (is_invariant(factor, loop) && same_value(product->operands.at[!side], index)) return factor;
    }
    return (Value){0};
}

bool affine_in(Unit *unit, Value value, const Stmt *loop, Affine *affine) {
    *affine = (Affine){0};
    Terms terms = terms_of(unit, value, loop);
    EACH (Term, term, terms) {
        if (is_invariant(term->value, loop)) {
            PUSH(unit, affine->offset, *term);
            continue;
        }
        if (term->is_negated || affine->stride.type != VOID) return false;
        affine->stride = stride_of(term->value, loop);
        if (affine->stride.type == VOID) return false;
    }
    return affine->stride.type != VOID;
}

/* The same value, or the same few operations on fixed values. */
static bool is_equal(Value x, Value y, int depth) {
    if (same_value(x, y)) return depth == 0 || !is_variable(x);
    const Stmt *first = x.reg ? x.reg->definition : NULL, *second = y.reg ? y.reg->definition : NULL;
    if (!first || !second || depth == 4 || first->op != second->op || x.type != y.type) return false;
    if (op_info[first->op].class != CLASS_PURE || first->memory_type != second->memory_type) return false;
    for (uint32_t i = 0; i < first->operands.count; i++)
        if (!is_equal(first->operands.at[i], second->operands.at[i], depth + 1)) return false;
    return true;
}

bool is_equal_affine(const Affine *a, const Affine *b) {
    if (!is_equal(a->stride, b->stride, 0) || a->offset.count != b->offset.count) return false;
    for (uint32_t i = 0; i < a->offset.count; i++) {
        Term x = a->offset.at[i], y = b->offset.at[i];
        if (!is_equal(x.value, y.value, 0) || x.is_negated != y.is_negated) return false;
    }
    return true;
}

bool has_unit_stride(const Affine *affine) {
    return same_value(affine->stride, i64(1));
}

bool has_planned_offset(const Affine *affine) {
    EACH (Term, term, affine->offset)
        if (!is_planned(term->value)) return false;
    return true;
}
