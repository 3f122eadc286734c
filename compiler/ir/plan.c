#include "compiler/ir/plan.h"

#include "compiler/ir/builder.h"

#include <string.h>

typedef struct PlanTable {
    Stmt **slots; /* open addressing, at most half full */
    uint32_t count, capacity;
    Values inputs;
} PlanTable;

static PlanTable *table_of(Program *program) {
    if (!program->plan) program->plan = NEW(program->unit, PlanTable);
    return program->plan;
}

static Stmt **find_slot(const PlanTable *table, Op op, const Value *operands, uint32_t count) {
    uint64_t hash = op;
    for (uint32_t i = 0; i < count; i++)
        hash = (hash ^ hash >> 29 ^ (operands[i].reg ? ~(uint64_t)operands[i].reg->id : operands[i].bits)) *
               0x9e3779b97f4a7c15;
    for (uint64_t at = hash >> 32;; at++) {
        Stmt **slot = &table->slots[at % table->capacity];
        if (!*slot) return slot;
        bool is_same = (*slot)->op == op;
        for (uint32_t i = 0; is_same && i < count; i++)
            is_same = same_value((*slot)->operands.at[i], operands[i]);
        if (is_same) return slot;
    }
}

static void make_room(Unit *unit, PlanTable *table) {
    if (2 * table->count < table->capacity) return;
    PlanTable old = *table;
    table->capacity = 2 * old.capacity + 127;
    table->slots = NEW_ARRAY(unit, Stmt *, table->capacity);
    for (uint32_t i = 0; i < old.capacity; i++) {
        Stmt *stmt = old.slots[i];
        if (stmt) *find_slot(table, stmt->op, stmt->operands.at, stmt->operands.count) = stmt;
    }
}

Value plan_operation(Program *program, Op op, Scalar type, const Value *operands, uint32_t count) {
    if (op == OP_NEG)
        return plan_operation(program, OP_SUB, type, (Value[]){integer(I64, 0), operands[0]}, 2);
    if (op == OP_NOT && type == BOOL)
        return plan_operation(program, OP_XOR, type, (Value[]){operands[0], boolean(true)}, 2);
    if (!op_info[op].plan_name || (type != I64 && type != BOOL)) return (Value){0};
    for (uint32_t i = 0; i < count; i++)
        if (!is_planned(operands[i]) || (operands[i].type != I64 && operands[i].type != BOOL))
            return (Value){0};

    PlanTable *table = table_of(program);
    make_room(program->unit, table);
    Stmt **slot = find_slot(table, op, operands, count);
    if (!*slot) {
        Block nowhere = {0};
        Builder b = new_builder(program, &nowhere);
        *slot = build_stmt(&b, op);
        for (uint32_t i = 0; i < count; i++) add_operand(&b, *slot, operands[i]);
        add_result(&b, *slot, type).reg->kind = REGISTER_PLANNED;
        table->count++;
    }
    return (*slot)->results.at[0];
}

Value plan_input(Program *program, const char *name, Scalar type) {
    Values *inputs = &table_of(program)->inputs;
    for (uint32_t i = 0; i < inputs->count; i++)
        if (strcmp(inputs->at[i].reg->name, name) == 0) return inputs->at[i];
    Value input = new_register(program, type, REGISTER_PLANNED, name);
    PUSH(program->unit, *inputs, input);
    return input;
}

Value dynamic_length(Builder *b, const Type *element) {
    Value bytes = plan_input(b->program, "@shared_mem_bytes", I64);
    Value fitting = build_binary(b, OP_DIV, bytes, integer(I64, element->size ? element->size : 1));
    Value is_default = build_binary(b, OP_EQ, bytes, integer(I64, 0));
    return build_select(b, is_default, plan_input(b->program, BLOCK_SIZE_INPUT, I64), fitting);
}
