#include "compiler/ir/expressions.h"

static bool computes_the_same(const Stmt *known, const Stmt *wanted, Scalar type) {
    if (known->op != wanted->op || known->results.at[0].type != type) return false;
    if (known->memory_type != wanted->memory_type || known->is_fast != wanted->is_fast) return false;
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
    return table->count ? *find_slot(table, wanted, type) : NULL;
}

void add_expression(Unit *unit, Expressions *table, Stmt *stmt) {
    if (2 * table->count >= table->capacity) {
        Expressions old = *table;
        uint32_t capacity = 2 * old.capacity + 127;
        *table = (Expressions){NEW_ARRAY(unit, Stmt *, capacity), 0, capacity};
        for (uint32_t i = 0; i < old.capacity; i++)
            if (old.slots[i]) add_expression(unit, table, old.slots[i]);
    }
    *find_slot(table, stmt, stmt->results.at[0].type) = stmt;
    table->count++;
}
