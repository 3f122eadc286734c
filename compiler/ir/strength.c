/* Cheaper forms of operations. The assembler finds none of these itself: it divides even by 8 in full. */
#include "compiler/ir/notation.h"
#include "compiler/ir/passes.h"
#include "compiler/ir/range.h"

/* floor(2^width * numerator / divisor), for numerator < divisor. */
static uint64_t scaled_quotient(uint64_t numerator, uint64_t divisor, uint32_t width) {
    uint64_t quotient = 0;
    for (uint32_t bit = 0; bit < width; bit++) {
        bool fits = numerator >= divisor - numerator;
        numerator = fits ? numerator - (divisor - numerator) : 2 * numerator;
        quotient = 2 * quotient + fits;
    }
    return quotient;
}

/* Multiplies by the reciprocal, rounded up to one more bit than a register holds. */
static Value divide_unsigned(Builder *b, Value x, uint64_t divisor) {
    if ((divisor & (divisor - 1)) == 0) return SHR(x, __builtin_ctzll(divisor));
    int shift = 63 - __builtin_clzll(divisor);
    uint64_t reciprocal = scaled_quotient((2ULL << shift) - divisor, divisor, 8 * scalar_size(x.type)) + 1;
    Value high = build_binary(b, OP_MUL_HIGH, x, constant(x.type, reciprocal));
    return SHR(ADD(SHR(SUB(x, high), 1), high), shift);
}

static Value divide(Builder *b, Value x, Value divisor) {
    if (!is_signed(x.type)) return divide_unsigned(b, x, divisor.bits);
    bool is_negative = integer_of(divisor) < 0;
    uint64_t magnitude = is_negative ? 0 - (uint64_t)integer_of(divisor) : divisor.bits;
    Value size = BITS_AS(x.type == I32 ? U32 : U64, build_unary(b, OP_ABS, x));
    Value quotient = BITS_AS(x.type, divide_unsigned(b, size, magnitude));
    return SELECT(is_negative ? GE(x, 0) : LT(x, 0), build_unary(b, OP_NEG, quotient), quotient);
}

/* `wide` as the type of `model`, if that is no loss. */
static Value narrowed_like(Value model, Value wide) {
    if (is_constant(wide)) return wide.bits <= INT32_MAX ? constant(model.type, wide.bits) : (Value){0};
    return before_widening(wide).type == model.type ? before_widening(wide) : (Value){0};
}

static void narrow_operands(Stmt *stmt) {
    Value *in = stmt->operands.at, model = before_widening(in[is_constant(in[0])]);
    if (model.type == VOID || (in[0].type == U64 && model.type == I32)) return;
    Value left = narrowed_like(model, in[0]), right = narrowed_like(model, in[1]);
    if (left.type == VOID || right.type == VOID) return;
    in[0] = left;
    in[1] = right;
    if (stmt->op == OP_MUL) stmt->op = OP_MUL_WIDE;
}

/* min(max(x, -c), c) is one instruction from sm_86 on. */
static void clamp_at_once(Stmt *stmt) {
    const uint64_t sign = UINT64_C(1) << 31, infinity = 0x7f800000;
    Value *in = stmt->operands.at;
    const Stmt *lower = definition_of(in[0]);
    if (!lower || lower->op != OP_MAX || is_variable(lower->operands.at[0]) || !is_constant(in[1]) ||
        !in[1].bits || in[1].bits > infinity ||
        !same_value(lower->operands.at[1], constant(F32, in[1].bits | sign)))
        return;
    stmt->op = OP_CLAMP;
    in[0] = lower->operands.at[0];
}

void reduce_strength(Program *program, Block *block) {
    Builder builder = new_builder(program, block), *b = &builder;
    EACH_TAKEN (stmt, block) {
        Op op = stmt->op;
        Value *in = stmt->operands.at;
        b->span = stmt->span;
        if (has_children(stmt)) {
            reduce_strength(program, &stmt->body);
            reduce_strength(program, &stmt->otherwise);
        }
        if (op == OP_MUL || op == OP_EQ || op == OP_NE || op == OP_LT || op == OP_LE) narrow_operands(stmt);
        if (op == OP_MIN && in[0].type == F32 && program->arch >= 86) clamp_at_once(stmt);
        if ((op == OP_DIV || op == OP_REM) && is_integer(in[0].type) && is_constant(in[1]) && in[1].bits) {
            Value quotient = divide(b, in[0], in[1]);
            in[0] = op == OP_DIV ? quotient : SUB(in[0], MUL(quotient, in[1]));
            stmt->op = OP_MOVE;
            stmt->operands.count = 1;
        }
        block_append(block, stmt);
    }
}
