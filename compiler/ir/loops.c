#include "compiler/ir/loops.h"

#include "compiler/ir/notation.h"

enum { MAX_TERMS = 16, MAX_COMPARED_DEPTH = 7 };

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

bool is_fixed_in(const Register *factor, const void *loop) {
    return factor->changes_in != loop;
}

/* A variable loses its mark from where it is set to the end of that block. */
static bool reads_earlier_trip(Unit *unit, Block block, const Stmt *loop) {
    Values set = {0};
    EACH_STMT (stmt, block) {
        EACH (Value, operand, stmt->operands)
            if (is_variable(*operand) && !is_invariant(*operand, loop)) return true;
        if (reads_earlier_trip(unit, stmt->body, loop) || reads_earlier_trip(unit, stmt->otherwise, loop))
            return true;
        EACH (Value, result, stmt->results) {
            if (!is_variable(*result) || is_invariant(*result, loop)) continue;
            result->reg->changes_in = NULL;
            PUSH(unit, set, *result);
        }
    }
    EACH (Value, variable, set) variable->reg->changes_in = loop;
    return false;
}

bool is_recurrence(Unit *unit, const Stmt *loop) {
    mark_changes(loop);
    return reads_earlier_trip(unit, loop->body, loop);
}

typedef struct Enclosing {
    const Stmt *stmt;
    const struct Enclosing *outer;
} Enclosing;

/* Whether a BREAK in `stmt` leaves it and all of `enclosing`. */
static bool leaves_all(const Stmt *stmt, const Enclosing *enclosing) {
    if (stmt->op == OP_BREAK) {
        while (enclosing && enclosing->stmt != stmt->target) enclosing = enclosing->outer;
        return !enclosing;
    }
    Enclosing inner = {stmt, enclosing};
    EACH_STMT (child, stmt->body)
        if (leaves_all(child, &inner)) return true;
    EACH_STMT (child, stmt->otherwise)
        if (leaves_all(child, &inner)) return true;
    return false;
}

bool escapes(const Stmt *stmt) {
    return leaves_all(stmt, NULL);
}

static void list_certain(Unit *unit, Block block, Stmts *certain) {
    EACH_STMT (stmt, block) {
        if (stmt->op == OP_SCOPE)
            list_certain(unit, stmt->body, certain);
        else
            PUSH(unit, *certain, stmt);
        if (escapes(stmt)) return;
    }
}

Stmts certain_stmts(Unit *unit, const Stmt *loop) {
    Stmts certain = {0};
    if (loop->is_deep) return certain;
    EACH_STMT (stmt, loop->body)
        if (escapes(stmt)) return certain;
    list_certain(unit, loop->body, &certain);
    return certain;
}

static const Stmt *definition_within(Value value, const Stmt *loop) {
    return is_invariant(value, loop) ? NULL : definition_of(value);
}

/* The summands of an i64. Only sums that are made within `loop` are taken apart. */
static Terms terms_of(Unit *unit, Value value, const Stmt *loop) {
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

bool is_quotient_of(const Stmt *stmt, const Stmt *loop) {
    return stmt && stmt->op == OP_QUOTIENT && !stmt->is_tally &&
           same_value(stmt->operands.at[0], loop->results.at[0]);
}

/* Adds a term that is the index, or a quotient of it, times an invariant. */
static bool add_varying(Unit *unit, Affine *affine, Value term, const Stmt *loop) {
    const Stmt *product = definition_within(term, loop);
    Value factor = i64(1);
    if (product && product->op == OP_MUL) {
        int side = is_invariant(product->operands.at[1], loop);
        factor = product->operands.at[side];
        term = product->operands.at[!side];
    }
    if (!is_invariant(factor, loop)) return false;
    const Stmt *quotient = definition_within(term, loop);
    if (is_quotient_of(quotient, loop)) {
        PUSH(unit, affine->jumps, ((Jump){quotient->operands.at[1], factor}));
        return true;
    }
    if (!same_value(term, loop->results.at[0]) || !is_zero(affine->stride)) return false;
    affine->stride = factor;
    return true;
}

bool affine_in(Unit *unit, Value value, const Stmt *loop, Affine *affine) {
    *affine = (Affine){.stride = i64(0)};
    Terms terms = terms_of(unit, value, loop);
    EACH (Term, term, terms) {
        uint64_t bits = term->is_negated ? 0 - term->value.bits : term->value.bits;
        if (is_constant(term->value))
            affine->constant = (int64_t)((uint64_t)affine->constant + bits);
        else if (is_invariant(term->value, loop))
            PUSH(unit, affine->offset, *term);
        else if (term->is_negated || !add_varying(unit, affine, term->value, loop))
            return false;
    }
    return !is_zero(affine->stride) || affine->jumps.count;
}

static bool is_equal(Value x, Value y, int depth) {
    if (same_value(x, y)) return depth == 0 || !is_variable(x);
    const Stmt *first = definition_of(x), *second = definition_of(y);
    if (!first || !second || depth == MAX_COMPARED_DEPTH || x.type != y.type) return false;
    if (!is_steady_expression(first) || !is_same_operation(first, second) || first->results.count > 1 ||
        second->results.count > 1)
        return false;
    for (uint32_t i = 0; i < first->operands.count; i++)
        if (!is_equal(first->operands.at[i], second->operands.at[i], depth + 1)) return false;
    return true;
}

bool is_equal_value(Value x, Value y) {
    return is_equal(x, y, 0);
}

bool is_parallel_affine(const Affine *a, const Affine *b) {
    if (!is_equal_value(a->stride, b->stride) || a->offset.count != b->offset.count ||
        a->jumps.count != b->jumps.count)
        return false;
    for (uint32_t i = 0; i < a->jumps.count; i++) {
        Jump x = a->jumps.at[i], y = b->jumps.at[i];
        if (!same_value(x.divisor, y.divisor) || !is_equal_value(x.amount, y.amount)) return false;
    }
    for (uint32_t i = 0; i < a->offset.count; i++) {
        Term x = a->offset.at[i], y = b->offset.at[i];
        if (!is_equal_value(x.value, y.value) || x.is_negated != y.is_negated) return false;
    }
    return true;
}

bool is_equal_affine(const Affine *a, const Affine *b) {
    return a->constant == b->constant && is_parallel_affine(a, b);
}

bool has_unit_stride(const Affine *affine) {
    return same_value(affine->stride, i64(1)) && !affine->jumps.count;
}

bool has_planned_offset(const Affine *affine) {
    EACH (Term, term, affine->offset)
        if (!is_planned(term->value)) return false;
    return true;
}

bool is_shorter_than(const Stmt *loop, uint32_t trips) {
    Value begin = loop->operands.at[0], end = loop->operands.at[1];
    return is_constant(begin) && is_constant(end) &&
           (integer_of(end) < integer_of(begin) || end.bits - begin.bits < trips);
}
