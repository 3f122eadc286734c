#include "compiler/ir/signs.h"

enum { MAX_STEPS = 6 };

static bool is_operand_of_max(Value x, Value greatest) {
    const Stmt *max = origin_of(greatest);
    x = past_moves(x);
    return max && max->op == OP_MAX && !is_variable(x) &&
           (same_value(x, past_moves(max->operands.at[0])) || same_value(x, past_moves(max->operands.at[1])));
}

static bool is_positive_constant(Value value) {
    return is_constant(value) && real_of(value) > 0;
}

/* A NaN is not positive, and MIN and MAX pass one on. */
static bool is_not_positive(Value value, int steps) {
    if (is_constant(value)) return !is_positive_constant(value);
    const Stmt *stmt = origin_of(value);
    if (!stmt || !steps--) return false;
    const Value *in = stmt->operands.at;
    switch (stmt->op) {
    case OP_SUB: return stmt->is_below_max || is_operand_of_max(in[0], in[1]);
    case OP_NEG: return origin_of(in[0]) && origin_of(in[0])->op == OP_ABS;
    case OP_MIN: return is_not_positive(in[0], steps) || is_not_positive(in[1], steps);
    case OP_MAX: return is_not_positive(in[1], steps) && is_not_positive(in[0], steps);
    case OP_DIV: return is_positive_constant(in[1]) && is_not_positive(in[0], steps);
    case OP_MUL:
        return is_positive_constant(in[0]) ? is_not_positive(in[1], steps)
                                           : is_positive_constant(in[1]) && is_not_positive(in[0], steps);
    default: return false;
    }
}

bool is_never_positive(Op op, const Value *operands) {
    return op == OP_LT && is_float(operands[0].type) && is_constant(operands[0]) && !operands[0].bits &&
           is_not_positive(operands[1], MAX_STEPS);
}
