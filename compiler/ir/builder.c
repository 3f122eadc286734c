#include "compiler/ir/builder.h"

#include "compiler/ir/fold.h"
#include "compiler/ir/plan.h"
#include "compiler/ir/signs.h"

#include <math.h>
#include <stdlib.h>

/* Every walk of the IR recurses once for each level. */
enum { MAX_DEPTH = 1000 };

typedef struct OpenBlock {
    Stmt *stmt;
    Block *outer_block;
    struct OpenBlock *outer;
    uint32_t depth;
} OpenBlock;

Builder new_builder(Program *program, Block *block) {
    return (Builder){.program = program, .block = block};
}

Stmt *build_stmt(Builder *b, Op op) {
    Program *program = b->program;
    if (program->numbering.statement_count >= MAX_STATEMENTS)
        unit_fail(program->unit, b->span,
                  "the kernel is too large: with its functions inlined it passes the limit of %d operations",
                  MAX_STATEMENTS);
    spend(program, OPERATION_STEPS, b->span);
    Stmt *stmt = NEW(program->unit, Stmt);
    stmt->op = op;
    stmt->id = program->numbering.statement_count++;
    stmt->span = b->span;
    stmt->is_fast = b->is_fast;
    stmt->is_tally = b->is_tally;
    block_append(b->block, stmt);
    return stmt;
}

/* Most statements have one result and two operands, so their lists start at just that. */
static inline void append_value(Unit *unit, Values *values, Value value, uint32_t usual_count) {
    if (!values->capacity) *values = (Values){NEW_ARRAY(unit, Value, usual_count), 0, usual_count};
    PUSH(unit, *values, value);
}

void add_operand(Builder *b, Stmt *stmt, Value value) {
    append_value(b->program->unit, &stmt->operands, value, 2);
}

void add_operands(Builder *b, Stmt *stmt, Values values) {
    for (uint32_t i = 0; i < values.count; i++) add_operand(b, stmt, values.at[i]);
}

Value add_result(Builder *b, Stmt *stmt, Scalar type) {
    Value result = new_register(b->program, type, REGISTER_TEMPORARY, NULL);
    result.reg->definition = stmt;
    append_value(b->program->unit, &stmt->results, result, 1);
    return result;
}

static Value build_instruction(Builder *b, Op op, Scalar type, Scalar memory_type, const Value *operands,
                               uint32_t count) {
    Stmt *stmt = build_stmt(b, op);
    stmt->memory_type = memory_type;
    for (uint32_t i = 0; i < count; i++) add_operand(b, stmt, operands[i]);
    return add_result(b, stmt, type);
}

Value build_snapshot(Builder *b, Value value) {
    return is_variable(value) ? build_instruction(b, OP_MOVE, value.type, VOID, &value, 1) : value;
}

/* A float power of two whose reciprocal is normal in either type. */
static bool has_exact_reciprocal(Value divisor) {
    int exponent;
    return is_constant(divisor) && is_float(divisor.type) &&
           fabs(frexp(real_of(divisor), &exponent)) == 0.5 && abs(exponent) < 126;
}

Value build_pure(Builder *b, Op op, Scalar type, Scalar memory_type, const Value *operands, uint32_t count) {
    if (is_never_positive(op, operands)) return boolean(false);
    if (count == 2 && op == OP_DIV && has_exact_reciprocal(operands[1]))
        return build_binary(b, OP_MUL, operands[0], real(type, 1 / real_of(operands[1])));
    Value known = fold(op, type, memory_type, operands, count);
    if (known.type == VOID) known = plan_operation(b->program, op, type, operands, count);
    if (known.type != VOID) return build_snapshot(b, known);
    return build_instruction(b, op, type, memory_type, operands, count);
}

Value build_position(Builder *b, Op op) {
    return build_pure(b, op, I64, VOID, NULL, 0);
}

Value build_unary(Builder *b, Op op, Value a) {
    return build_pure(b, op, op == OP_POPCOUNT || op == OP_CLZ ? I32 : a.type, VOID, &a, 1);
}

Value build_binary(Builder *b, Op op, Value left, Value right) {
    bool compares = op == OP_EQ || op == OP_NE || op == OP_LT || op == OP_LE;
    return build_pure(b, op, compares ? BOOL : left.type, VOID, (Value[]){left, right}, 2);
}

Value build_select(Builder *b, Value condition, Value chosen, Value otherwise) {
    return build_pure(b, OP_SELECT, chosen.type, VOID, (Value[]){condition, chosen, otherwise}, 3);
}

Value build_bitcast(Builder *b, Scalar type, Value value) {
    return build_pure(b, OP_BITCAST, type, VOID, &value, 1);
}

Value build_encode(Builder *b, Scalar memory_type, Value value) {
    return build_pure(b, OP_ENCODE, U32, memory_type, &value, 1);
}

Value build_decode(Builder *b, Scalar memory_type, Value bits) {
    return build_pure(b, OP_DECODE, loaded_scalar(memory_type), memory_type, &bits, 1);
}

Value build_variable(Builder *b, Value initial) {
    Value variable = new_register(b->program, initial.type, REGISTER_VARIABLE, NULL);
    build_assign(b, variable, initial);
    return variable;
}

void build_assign(Builder *b, Value variable, Value value) {
    Stmt *stmt = build_stmt(b, OP_MOVE);
    add_operand(b, stmt, value);
    append_value(b->program->unit, &stmt->results, variable, 1);
}

void begin_body(Builder *b, Stmt *stmt) {
    OpenBlock *open = NEW(b->program->unit, OpenBlock);
    *open = (OpenBlock){stmt, b->block, b->open, b->open ? b->open->depth + 1 : 1};
    if (open->depth > MAX_DEPTH)
        unit_fail(b->program->unit, b->span,
                  "with its functions inlined the program nests deeper than the limit of %d", MAX_DEPTH);
    b->open = open;
    b->block = &stmt->body;
}

void begin_else(Builder *b) {
    b->block = &b->open->stmt->otherwise;
}

void end_block(Builder *b) {
    b->block = b->open->outer_block;
    b->open = b->open->outer;
}

bool is_within(const Builder *b, const Block *block) {
    for (const OpenBlock *open = b->open; open; open = open->outer)
        if (open->outer_block == block) return true;
    return b->block == block;
}

static Stmt *begin_control(Builder *b, Op op) {
    Stmt *stmt = build_stmt(b, op);
    begin_body(b, stmt);
    return stmt;
}

Stmt *begin_scope(Builder *b) {
    return begin_control(b, OP_SCOPE);
}
Stmt *begin_loop(Builder *b) {
    return begin_control(b, OP_LOOP);
}

Stmt *begin_if(Builder *b, Value condition) {
    Stmt *stmt = begin_control(b, OP_IF);
    add_operand(b, stmt, condition);
    return stmt;
}

Stmt *begin_range(Builder *b, Op op, Value begin, Value end) {
    Stmt *stmt = begin_control(b, op);
    add_operand(b, stmt, begin);
    add_operand(b, stmt, end);
    add_result(b, stmt, I64);
    return stmt;
}

void build_break(Builder *b, Stmt *target) {
    build_stmt(b, OP_BREAK)->target = target;
}

void build_break_if(Builder *b, Value condition, Stmt *target) {
    begin_if(b, condition);
    build_break(b, target);
    end_block(b);
}

void build_check(Builder *b, Value condition, const char *message, Value first, Value second) {
    if (is_constant(condition) && condition.bits) return;
    Stmt *stmt = build_stmt(b, OP_CHECK);
    stmt->text = message;
    add_operand(b, stmt, condition);
    if (first.type != VOID) add_operand(b, stmt, first);
    if (second.type != VOID) add_operand(b, stmt, second);
}
