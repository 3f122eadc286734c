#include "compiler/ir/notation.h"

static Value like(Value model, int64_t number) {
    return is_float(model.type) ? real(model.type, (double)number) : integer(model.type, number);
}

Value build_with_number(Builder *b, Op op, Value x, int64_t number) {
    return build_binary(b, op, x, like(x, number));
}
Value build_swapped(Builder *b, Op op, Value x, Value y) {
    return build_binary(b, op, y, x);
}

Value build_swapped_with_number(Builder *b, Op op, Value x, int64_t number) {
    return build_binary(b, op, like(x, number), x);
}

Value build_ceil_div(Builder *b, Value x, Value y) {
    return DIV(ADD(x, SUB(y, 1)), y);
}
Value build_ceil_div_by_number(Builder *b, Value x, int64_t y) {
    return build_ceil_div(b, x, like(x, y));
}

Value both(Builder *b, Value x, Value y) {
    return is_false(x) || is_false(y) ? boolean(false) : AND(x, y);
}

Value build_is_below(Builder *b, Value x, Value limit) {
    if (is_planned(x) && is_planned(limit)) return AND(GE(x, 0), LT(x, limit));
    return LT(BITS_AS(U64, x), BITS_AS(U64, limit));
}

Value build_power_of_two(Builder *b, Value x, uint32_t most) {
    Value below = SUB(MAX(MIN(x, most), 1), 1);
    if (!is_planned(x)) return AS(x.type, SHL(u32(1), SUB(i32(32), build_unary(b, OP_CLZ, AS(U32, below)))));
    for (uint32_t shift = 1; shift < floor_log2(most); shift *= 2) below = OR(below, SHR(below, shift));
    return ADD(below, 1);
}

Stmt *begin_rolled_loop(Builder *b) {
    Stmt *loop = begin_loop(b);
    loop->is_rolled = true;
    return loop;
}

Value begin_count(Builder *b, Value begin, Value end) {
    Value index = VARIABLE(begin);
    Stmt *loop = begin_rolled_loop(b);
    build_break_if(b, GE(index, end), loop);
    return index;
}

void append_guarded(Builder *b, Stmt *stmt, Value condition) {
    Values results = stmt->results;
    Value *variables = NEW_ARRAY(b->program->unit, Value, results.count);
    stmt->results = (Values){0};
    for (uint32_t i = 0; i < results.count; i++) variables[i] = VARIABLE(constant(results.at[i].type, 0));
    WHEN (condition) {
        block_append(b->block, stmt);
        for (uint32_t i = 0; i < results.count; i++)
            SET(variables[i], add_result(b, stmt, variables[i].type));
    }
    for (uint32_t i = 0; i < results.count; i++) {
        build_assign(b, results.at[i], variables[i]);
        results.at[i].reg->definition = b->block->last;
    }
}

Value unpack_at(Builder *b, Scalar type, Value word, uint32_t byte) {
    if (type == BF16 && byte) return BITS_AS(F32, AND(word, 0xffff0000));
    Value bits = SHR(word, 8LL * byte);
    return type == BOOL ? NE(AND(bits, 0xff), 0) : build_decode(b, type, bits);
}

Value build_ceil_log2(Builder *b, Value x) {
    Value below = SUB(x, 1), bits = i64(0);
    if (!is_planned(x)) return AS(U32, SUB(i32(8LL * scalar_size(x.type)), build_unary(b, OP_CLZ, below)));
    for (int step = 32; step; step /= 2)
        bits = SELECT(GT(SHR(below, ADD(bits, step - 1)), 0), ADD(bits, step), bits);
    return bits;
}

Value build_small_quotient(Builder *b, Value x, Value divisor) {
    if (is_constant(divisor)) return DIV(x, AS(U32, divisor));
    return build_binary(b, OP_MUL_HIGH, SHL(x, 1), AS(U32, CEIL_DIV(i64(INT64_C(1) << 31), divisor)));
}

Value range_length(Builder *b, Value begin, Value end) {
    const int64_t longest = INT64_C(1) << 62;
    Value length = SUB(end, begin);
    return SELECT(LT(begin, end), SELECT(build_is_below(b, length, i64(longest)), length, i64(longest)),
                  i64(0));
}

Value element_count(Builder *b, const Storage *storage) {
    Value count = storage->rank ? storage->dimensions[0] : i64(1);
    for (uint32_t d = 1; d < storage->rank; d++) count = MUL_SATURATED(count, storage->dimensions[d]);
    return count;
}

Value readable_count(Builder *b, const Storage *storage) {
    if (storage->table) return i64(0);
    if (!storage->strides[0].type) return element_count(b, storage);
    Value count = storage->dimensions[storage->rank - 1];
    for (uint32_t d = 0; d + 1 < storage->rank; d++)
        count = ADD(count, MUL_SATURATED(SUB(storage->dimensions[d], 1), storage->strides[d]));
    return SELECT(EQ(element_count(b, storage), 0), i64(0), count);
}

Value largest_array(Builder *b, const Kernel *kernel) {
    Value largest = i64(1);
    EACH (Parameter, parameter, kernel->parameters)
        if (parameter->storage) largest = MAX(largest, element_count(b, parameter->storage));
    return largest;
}
