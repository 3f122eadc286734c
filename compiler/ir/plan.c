#include "compiler/ir/plan.h"

#include "compiler/ir/builder.h"
#include "compiler/ir/expressions.h"

#include <string.h>

typedef struct PlanTable {
    Expressions operations;
    Values inputs;
} PlanTable;

PlanTable *new_plan(Unit *unit) {
    return NEW(unit, PlanTable);
}

Value plan_operation(Program *program, Op op, Scalar type, const Value *operands, uint32_t count) {
    if (op == OP_NEG)
        return plan_operation(program, OP_SUB, type, (Value[]){integer(I64, 0), operands[0]}, 2);
    if (op == OP_NOT && type == BOOL)
        return plan_operation(program, OP_XOR, type, (Value[]){operands[0], boolean(true)}, 2);
    if (!program->numbering.plan || !op_info[op].plan_name || (type != I64 && type != BOOL))
        return (Value){0};
    for (uint32_t i = 0; i < count; i++)
        if (!is_planned(operands[i]) || (operands[i].type != I64 && operands[i].type != BOOL))
            return (Value){0};

    Expressions *table = &program->numbering.plan->operations;
    Stmt *stmt =
        find_expression(table, &(Stmt){.op = op, .operands = {(Value *)operands, count, count}}, type);
    if (!stmt) {
        Block nowhere = {0};
        Builder b = new_builder(program, &nowhere);
        stmt = build_stmt(&b, op);
        for (uint32_t i = 0; i < count; i++) add_operand(&b, stmt, operands[i]);
        add_result(&b, stmt, type).reg->kind = REGISTER_PLANNED;
        add_expression(program->unit, table, stmt);
    }
    return stmt->results.at[0];
}

Value plan_input(Program *program, const char *name, Scalar type) {
    Values *inputs = &program->numbering.plan->inputs;
    for (uint32_t i = 0; i < inputs->count; i++)
        if (strcmp(inputs->at[i].reg->name, name) == 0) return inputs->at[i];
    Value input = new_register(program, type, REGISTER_PLANNED, name);
    PUSH(program->unit, *inputs, input);
    return input;
}

Value dynamic_length(Builder *b, const Type *element) {
    if (!b->program->numbering.plan) return new_register(b->program, I64, REGISTER_TEMPORARY, NULL);
    Value bytes = plan_input(b->program, "@shared_mem_bytes", I64);
    Value fitting = build_binary(b, OP_DIV, bytes, integer(I64, element->size ? element->size : 1));
    Value is_default = build_binary(b, OP_EQ, bytes, integer(I64, 0));
    return build_select(b, is_default, plan_input(b->program, BLOCK_SIZE_INPUT, I64), fitting);
}
