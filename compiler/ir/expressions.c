#include "compiler/ir/expressions.h"

static bool computes_the_same(const Stmt *known, const Stmt *wanted, Scalar type) {
    if (!is_same_operation(known, wanted) || known->results.at[0].type != type) return false;
    for (uint32_t i = 0; i < wanted->operands.count; i++)
        if (!same_value(known->operands.at[i], wanted->operands.at[i])) return false;
    return true;
}

static Stmt **find_slot(const Expressions *table, const Stmt *wanted, Scalar type) {
    uint64_t hash = wanted->op;
    EACH (Value, operand, wanted->operands)
        hash = (hash ^ hash >> 29 ^ (operand->reg ? ~(uint64_t)operand->reg->id : operand->bits)) *
               0x9e3779b97f4a7c15;
    for (uint64_t at = hash >> 32;; at++) {
        Stmt **slot = &table->slots[at % table->capacity];
        if (!*slot || computes_the_same(*slot, wanted, type)) return slot;
    }
}

Stmt *find_expression(const Expressions *table, const Stmt *wanted, Scalar type) {
    return table->capacity ? *find_slot(table, wanted, type) : NULL;
}

void add_expression(Unit *unit, Expressions *table, Stmt *stmt) {
    if (2 * table->count >= table->capacity) {
        Expressions old = *table;
        uint32_t capacity = 2 * old.capacity + 127;
        *table = (Expressions){NEW_ARRAY(unit, Stmt *, capacity), old.count, capacity};
        for (uint32_t i = 0; i < old.capacity; i++)
            if (old.slots[i])
                *find_slot(table, old.slots[i], old.slots[i]->results.at[0].type) = old.slots[i];
    }
    *find_slot(table, stmt, stmt->results.at[0].type) = stmt;
    table->count++;
}

/* ---- Common subexpressions ---- */

static void see_through_moves(Stmt *stmt, void *context) {
    (void)context;
    EACH (Value, operand, stmt->operands) {
        const Stmt *move = definition_of(*operand);
        if (move && move->op == OP_MOVE && !is_variable(move->operands.at[0]))
            *operand = move->operands.at[0];
    }
}

void become_move(Builder *b, Stmt *stmt, Value value) {
    *stmt = (Stmt){.op = OP_MOVE,
                   .id = stmt->id,
                   .span = stmt->span,
                   .next = stmt->next,
                   .results = stmt->results,
                   .is_tally = stmt->is_tally};
    add_operand(b, stmt, value);
}

static bool is_shareable(const Stmt *stmt) {
    EACH (Value, operand, stmt->operands)
        if (is_variable(*operand)) return false;
    if (stmt->results.count != 1 || is_variable(stmt->results.at[0]) || stmt->is_tally) return false;
    return is_steady_expression(stmt);
}

void append_shared(Builder *b, Expressions *known, Stmt *stmt) {
    walk_stmt(stmt, see_through_moves, NULL);
    const Stmt *earlier = is_shareable(stmt) ? find_expression(known, stmt, stmt->results.at[0].type) : NULL;
    if (earlier)
        become_move(b, stmt, earlier->results.at[0]);
    else if (is_shareable(stmt))
        add_expression(b->program->unit, known, stmt);
    block_append(b->block, stmt);
}
