/* Operators and functions, with the meanings that rdsl(5) gives them. */
#ifndef TESTS_GENERATOR_OPERATORS_H
#define TESTS_GENERATOR_OPERATORS_H

#include "tests/generator/values.h"

// clang-format off
typedef enum Operator {
    NO_OPERATOR,
    PLUS, MINUS, TIMES, OVER, MODULO, BIT_AND, BIT_OR, BIT_XOR, SHIFT_LEFT, SHIFT_RIGHT,
    NEGATE, COMPLEMENT, LEAST, GREATEST, MAGNITUDE, ROOT, FLOOR, FUSED, HIGH_PRODUCT,
    NOT, AND_THEN, OR_ELSE,
    POWER_OF_TWO, /* of a whole number, for which it is exact */
    TRAILING_ZEROS, TABLE_ITEM, UNIFORM,
    ERF, ERFC, EXP, EXPM1, ATAN2, NORMAL, /* inexact */
    EQUAL, UNEQUAL, BELOW, AT_MOST, ABOVE, AT_LEAST,
    OPERATOR_COUNT
} Operator;
// clang-format on

typedef struct OperatorInfo {
    const char *text;
    int arity;
    const char *kinds; /* of the types that it takes */
} OperatorInfo;

extern const OperatorInfo operator_table[OPERATOR_COUNT];

/* The constant array that TABLE_ITEM indexes, by its operand's low bits. */
enum { TABLE_LENGTH = 8 };
extern const int32_t constant_table[TABLE_LENGTH];

static inline bool is_inexact(Operator op) {
    return op >= ERF && op <= NORMAL;
}

/* The true value, rounded, with the slack that the manual allows. `type` is that of the result. */
Value approximated(Operator op, Type type, Scalar a, Scalar b);

/* `type` is that of the first operand. An integer divisor is not zero. */
Scalar operated(Operator op, Type type, Scalar a, Scalar b, Scalar c);

static inline Scalar operated2(Operator op, Type type, Scalar a, Scalar b) {
    return operated(op, type, a, b, b);
}

#endif
