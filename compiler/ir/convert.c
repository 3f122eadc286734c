/* Conversions to the memory-only types, spelled out in those between registers. */
#include "compiler/ir/builder.h"

/* Folds the bits that an f64 cannot hold into one, so that it converts exactly and later rounds right. */
static Value with_sticky_bit(Builder *b, Value number) {
    Value low = integer(number.type, 0x7ff);
    Value sticky = build_binary(b, OP_ADD, build_binary(b, OP_AND, number, low), low);
    Value shortened =
        build_binary(b, OP_AND, build_binary(b, OP_OR, number, sticky), build_unary(b, OP_NOT, low));
    Value magnitude = build_unary(b, OP_ABS, build_convert(b, F64, number));
    return build_select(b, build_binary(b, OP_LT, magnitude, real(F64, 0x1p53)), number, shortened);
}

/* Rounding to odd keeps a second rounding, to fewer digits, correct. */
static Value round_to_odd_f32(Builder *b, Value number) {
    if (number.type == F32) return number;
    if (number.type == I64 || number.type == U64) number = with_sticky_bit(b, number);
    Value wide = build_convert(b, F64, number), nearest = build_convert(b, F32, wide);
    Value wanted = build_unary(b, OP_ABS, wide), got = build_unary(b, OP_ABS, build_convert(b, F64, nearest));
    Value went_up = build_convert(b, U32, build_binary(b, OP_LT, wanted, got));
    Value truncated = build_binary(b, OP_SUB, build_bitcast(b, U32, nearest), went_up);
    Value is_inexact = build_convert(b, U32, build_binary(b, OP_NE, wanted, got));
    return build_bitcast(b, F32, build_binary(b, OP_OR, truncated, is_inexact));
}

static Value saturate(Builder *b, Scalar type, Value number) {
    int64_t limit = INT64_C(1) << (8 * scalar_size(type) - is_signed(type));
    Value capped = build_binary(b, OP_MIN, build_convert(b, I32, number), integer(I32, limit - 1));
    return build_binary(b, OP_MAX, capped, integer(I32, is_signed(type) ? -limit : 0));
}

Value build_convert(Builder *b, Scalar type, Value value) {
    if (type == loaded_scalar(type)) return build_pure(b, OP_CONVERT, type, VOID, &value, 1);
    if (is_integer(type) && is_float(value.type)) return saturate(b, type, value);
    Value loaded = is_float(type) ? round_to_odd_f32(b, value) : build_convert(b, I32, value);
    return build_decode(b, type, build_encode(b, type, loaded));
}
