/* Shorthand that lets a pass read like the code that it builds. All of it uses the Builder `b` in scope. */
#ifndef RDSL_NOTATION_H
#define RDSL_NOTATION_H

#include "compiler/ir/builder.h"

/* The right operand is a Value, or a C integer that takes the left one's type. */
#define BINARY(op, x, y) _Generic((y), Value : build_binary, default : build_with_number)(b, op, x, y)
#define ADD(x, y) BINARY(OP_ADD, x, y)
#define SUB(x, y) BINARY(OP_SUB, x, y)
#define MUL(x, y) BINARY(OP_MUL, x, y)
#define DIV(x, y) BINARY(OP_DIV, x, y)
#define REM(x, y) BINARY(OP_REM, x, y)
#define MIN(x, y) BINARY(OP_MIN, x, y)
#define MAX(x, y) BINARY(OP_MAX, x, y)
#define AND(x, y) BINARY(OP_AND, x, y)
#define OR(x, y) BINARY(OP_OR, x, y)
#define XOR(x, y) BINARY(OP_XOR, x, y)
#define SHL(x, y) BINARY(OP_SHL, x, y)
#define SHR(x, y) BINARY(OP_SHR, x, y)
#define EQ(x, y) BINARY(OP_EQ, x, y)
#define NE(x, y) BINARY(OP_NE, x, y)
#define LT(x, y) BINARY(OP_LT, x, y)
#define LE(x, y) BINARY(OP_LE, x, y)
#define GT(x, y) _Generic((y), Value : build_swapped, default : build_swapped_with_number)(b, OP_LT, x, y)
#define GE(x, y) _Generic((y), Value : build_swapped, default : build_swapped_with_number)(b, OP_LE, x, y)
#define MUL_SATURATED(x, y) BINARY(OP_MUL_SATURATED, x, y)
#define CEIL_DIV(x, y) _Generic((y), Value : build_ceil_div, default : build_ceil_div_by_number)(b, x, y)
#define NOT(x) build_unary(b, OP_NOT, x)
#define SELECT(condition, chosen, otherwise) build_select(b, condition, chosen, otherwise)
#define AS(type, x) build_convert(b, type, x)
#define BITS_AS(type, x) build_bitcast(b, type, x)
#define VARIABLE(initial) build_variable(b, initial)
#define SET(variable, value) build_assign(b, variable, value)

/* Each heads a C block that runs once, and builds the statement's body. WHEN may hold a begin_else. */
#define BUILD_BODY(name, begin) for (Stmt *name = (begin); name; end_block(b), name = NULL)
#define WHEN(condition) BUILD_BODY(built_if, begin_if(b, condition))
#define SCOPE(name) BUILD_BODY(name, begin_scope(b))
#define LOOP(name) BUILD_BODY(name, begin_rolled_loop(b))
#define COUNT(index, begin, end, step)                                                                       \
    for (Value index = begin_count(b, begin, end); (index).type != VOID;                                     \
         SET(index, ADD(index, step)), end_block(b), (index).type = VOID)

static inline Value i32(int64_t number) {
    return integer(I32, number);
}
static inline Value u32(int64_t number) {
    return integer(U32, number);
}
static inline Value i64(int64_t number) {
    return integer(I64, number);
}

Value build_with_number(Builder *b, Op op, Value x, int64_t number);
Value build_swapped(Builder *b, Op op, Value x, Value y);
Value build_swapped_with_number(Builder *b, Op op, Value x, int64_t number);
/* For x >= 0 and y > 0. */
Value build_ceil_div(Builder *b, Value x, Value y);
Value build_ceil_div_by_number(Builder *b, Value x, int64_t y);
/* x && y, which is a constant if either is false. */
Value both(Builder *b, Value x, Value y);

/* 0 <= x < limit, for i64s with limit >= 0. */
Value build_is_below(Builder *b, Value x, Value limit);
/* The least power of two that is at least x, kept between 1 and `most`. It is planned if x is. */
Value build_power_of_two(Builder *b, Value x, uint32_t most);
/* The k of the least 2^k >= x, for x >= 1: planned if x is, and otherwise a u32. */
Value build_ceil_log2(Builder *b, Value x);

/* The narrow number that begins at this byte of a u32. */
Value unpack_at(Builder *b, Scalar type, Value word, uint32_t byte);

/* A u32 over a planned i64, by one multiplication. Their product must be below 2^31. */
Value build_small_quotient(Builder *b, Value x, Value divisor);

/* An i64 from 0 to 2^62. */
Value range_length(Builder *b, Value begin, Value end);
static inline Value loop_length(Builder *b, const Stmt *loop) {
    return range_length(b, loop->operands.at[0], loop->operands.at[1]);
}
Value element_count(Builder *b, const Storage *storage);
/* How many elements from its first on may all be read. */
Value readable_count(Builder *b, const Storage *storage);
/* The elements of the kernel's largest array: a guess at the work of loops whose lengths are data. */
Value largest_array(Builder *b, const Kernel *kernel);

/* Appends a statement that runs only if `condition` holds. Otherwise its results are zeros. */
void append_guarded(Builder *b, Stmt *stmt, Value condition);
Stmt *begin_rolled_loop(Builder *b);
Value begin_count(Builder *b, Value begin, Value end);

/* Lets the assembler unroll the LOOP or COUNT that was built last. */
static inline void allow_unrolling(Builder *b) {
    b->block->last->is_rolled = false;
}

static inline bool is_true(Value value) {
    return same_value(value, boolean(true));
}
static inline bool is_false(Value value) {
    return same_value(value, boolean(false));
}
/* Whether it is a constant with no bit set. */
static inline bool is_zero(Value value) {
    return is_constant(value) && value.bits == 0;
}

static inline uint32_t smaller(uint32_t x, uint32_t y) {
    return x < y ? x : y;
}
static inline uint32_t larger(uint32_t x, uint32_t y) {
    return x < y ? y : x;
}
static inline uint32_t floor_log2(uint32_t x) {
    return 31 - (uint32_t)__builtin_clz(x | 1);
}
static inline uint32_t floor_power_of_two(uint32_t x) {
    return 1U << floor_log2(x);
}

#endif
