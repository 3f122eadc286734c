#include "compiler/lower/tiles/divisions.h"

#include "compiler/ir/expressions.h"
#include "compiler/lower/tiles/reorder.h"

#include <math.h>

static Value magnitude(Builder *b, Value x) {
    return build_unary(b, OP_ABS, x);
}

static Value fused(Builder *b, Value x, Value y, Value z) {
    return build_pure(b, OP_FMA, F32, VOID, (Value[]){x, y, z}, 3);
}

/* The reciprocal and the quotient must be normal, and the dividend so large that the residual loses no
 * digits. */
Reciprocal build_reciprocal(Builder *b, Value divisor) {
    Value value = DIV(real(F32, 1), divisor), size = magnitude(b, value);
    Value least = MAX(MUL(size, real(F32, 0x1p-100)), real(F32, 0x1p-120));
    return (Reciprocal){divisor, value, SELECT(GE(size, real(F32, 0x1p-125)), least, real(F32, NAN))};
}

static bool divides_by(const Stmt *stmt, const void *context) {
    const Reciprocal *reciprocal = context;
    return stmt->op == OP_DIV && !stmt->is_fast && same_value(stmt->operands.at[1], reciprocal->divisor) &&
           !is_variable(stmt->operands.at[0]);
}

typedef struct Quotient {
    Stmt *division;
    Value value; /* a variable */
} Quotient;

static Value is_sure(Builder *b, const Quotient *quotient, const Reciprocal *reciprocal) {
    return GE(magnitude(b, quotient->value), reciprocal->least);
}

/* Mends a quotient that is not sure. Zeros are common, and need only their sign put right. */
static void divide_in_full(Builder *b, const Quotient *quotient, const Reciprocal *reciprocal) {
    Value dividend = quotient->division->operands.at[0], product = MUL(dividend, reciprocal->value);
    Value is_nothing = AND(EQ(dividend, real(F32, 0)), EQ(product, real(F32, 0)));
    SET(quotient->value, SELECT(is_nothing, product, quotient->value));
    WHEN (NOT(OR(is_nothing, is_sure(b, quotient, reciprocal))))
        SET(quotient->value, DIV(dividend, reciprocal->divisor));
}

void begin_dividing(Builder *b, Divider *divider) {
    if (!divider->reciprocal.value.type) return;
    divider->outer = b->block;
    divider->body = (Block){0};
    b->block = &divider->body;
}

void end_dividing(Lowering *l, Divider *divider) {
    Builder *b = l->b;
    const Reciprocal *reciprocal = &divider->reciprocal;
    if (!reciprocal->value.type) return;
    b->block = divider->outer;
    Block body = divider->body;
    LIST(Quotient) quotients = {0};
    Value are_sure = boolean(true);
    Block waiting = take_waiting(l->unit, &body, divides_by, reciprocal);
    EACH_TAKEN (stmt, &body) {
        if (!divides_by(stmt, reciprocal)) {
            block_append(b->block, stmt);
            continue;
        }
        Value dividend = stmt->operands.at[0], guess = MUL(dividend, reciprocal->value);
        Value residual = fused(b, guess, build_unary(b, OP_NEG, reciprocal->divisor), dividend);
        Quotient quotient = {stmt, VARIABLE(fused(b, residual, reciprocal->value, guess))};
        are_sure = AND(are_sure, is_sure(b, &quotient, reciprocal));
        PUSH(l->unit, quotients, quotient);
    }
    if (quotients.count)
        WHEN (NOT(are_sure))
            EACH (Quotient, quotient, quotients) divide_in_full(b, quotient, reciprocal);
    EACH (Quotient, quotient, quotients) {
        become_move(b, quotient->division, quotient->value);
        block_append(b->block, quotient->division);
    }
    block_extend(b->block, waiting);
}
