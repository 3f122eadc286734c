#include "compiler/ir/fold.h"

#include <math.h>

static const Value unknown = {0};

static bool is_less(Value a, Value b) {
    return is_signed(a.type) ? integer_of(a) < integer_of(b) : a.bits < b.bits;
}

static Value fold_shift(Op op, Value a, Value count) {
    bool is_negative = is_signed(a.type) && integer_of(a) < 0;
    if (count.bits >= 8ULL * scalar_size(a.type))
        return integer(a.type, op == OP_SHR && is_negative ? -1 : 0);
    if (op == OP_SHL) return constant(a.type, a.bits << count.bits);
    return constant(a.type, is_negative ? ~(~(uint64_t)integer_of(a) >> count.bits) : a.bits >> count.bits);
}

static Value fold_division(Op op, Value a, Value b) {
    if (b.bits == 0) return b;
    if (!is_signed(a.type)) return constant(a.type, op == OP_DIV ? a.bits / b.bits : a.bits % b.bits);
    if (integer_of(b) == -1) return constant(a.type, op == OP_DIV ? 0 - a.bits : 0);
    return integer(a.type, op == OP_DIV ? integer_of(a) / integer_of(b) : integer_of(a) % integer_of(b));
}

static Value fold_saturated_product(int64_t x, int64_t y) {
    const int64_t limit = INT64_C(1) << 56;
    return integer(I64, x <= 0 || y <= 0 ? 0 : x > limit / y ? limit : x * y);
}

static Value fold_high_product(Value a, Value b) {
    __extension__ typedef unsigned __int128 Product;
    Product product =
        is_signed(a.type) ? (Product)integer_of(a) * (Product)integer_of(b) : (Product)a.bits * b.bits;
    return constant(a.type, (uint64_t)(product >> 8 * scalar_size(a.type)));
}

static Value fold_integers(Op op, Value a, Value b) {
    Scalar type = a.type;
    int width = 8 * (int)scalar_size(type);
    switch (op) {
    case OP_ADD: return constant(type, a.bits + b.bits);
    case OP_SUB: return constant(type, a.bits - b.bits);
    case OP_MUL: return constant(type, a.bits * b.bits);
    case OP_MUL_HIGH: return fold_high_product(a, b);
    case OP_MUL_SATURATED: return fold_saturated_product(integer_of(a), integer_of(b));
    case OP_QUOTIENT: return fold_division(OP_DIV, a, b);
    case OP_DIV:
    case OP_REM: return fold_division(op, a, b);
    case OP_MIN: return is_less(a, b) ? a : b;
    case OP_MAX: return is_less(a, b) ? b : a;
    case OP_AND: return constant(type, a.bits & b.bits);
    case OP_OR: return constant(type, a.bits | b.bits);
    case OP_XOR: return constant(type, a.bits ^ b.bits);
    case OP_SHL:
    case OP_SHR: return fold_shift(op, a, b);
    case OP_EQ: return boolean(a.bits == b.bits);
    case OP_NE: return boolean(a.bits != b.bits);
    case OP_LT: return boolean(is_less(a, b));
    case OP_LE: return boolean(!is_less(b, a));
    case OP_NEG: return constant(type, 0 - a.bits);
    case OP_NOT: return type == BOOL ? boolean(!a.bits) : constant(type, ~a.bits);
    case OP_ABS: return is_signed(type) && integer_of(a) < 0 ? constant(type, 0 - a.bits) : a;
    case OP_POPCOUNT: return integer(I32, __builtin_popcountll(a.bits));
    case OP_CLZ: return integer(I32, a.bits ? __builtin_clzll(a.bits) - (64 - width) : width);
    default: return unknown;
    }
}

/* A double has more than twice the digits of a float, so rounding twice is harmless for all but FMA. */
static Value fold_floats(Op op, const Value *operands, uint32_t count) {
    Scalar type = operands[0].type;
    double x = real_of(operands[0]), y = count > 1 ? real_of(operands[1]) : 0;
    uint64_t sign = UINT64_C(1) << (8 * scalar_size(type) - 1);
    switch (op) {
    case OP_ADD: return real(type, x + y);
    case OP_SUB: return real(type, x - y);
    case OP_MUL: return real(type, x * y);
    case OP_DIV: return real(type, x / y);
    case OP_MIN: return operands[isnan(x) || x < y || (x == y && signbit(x)) ? 0 : 1];
    case OP_MAX: return operands[isnan(x) || x > y || (x == y && !signbit(x)) ? 0 : 1];
    case OP_EQ: return boolean(x == y);
    case OP_NE: return boolean(x != y);
    case OP_LT: return boolean(x < y);
    case OP_LE: return boolean(x <= y);
    case OP_NEG: return constant(type, operands[0].bits ^ sign);
    case OP_ABS: return constant(type, operands[0].bits & ~sign);
    case OP_COPYSIGN: return real(type, copysign(x, y));
    case OP_SQRT: return real(type, sqrt(x));
    case OP_FLOOR: return real(type, floor(x));
    case OP_CEIL: return real(type, ceil(x));
    case OP_TRUNC: return real(type, trunc(x));
    case OP_RINT: return real(type, rint(x));
    case OP_FMA: {
        double z = real_of(operands[2]);
        return real(type, type == F32 ? fmaf((float)x, (float)y, (float)z) : fma(x, y, z));
    }
    default: return unknown;
    }
}

static Value saturate(Scalar type, double number) {
    int digits = 8 * (int)scalar_size(type) - is_signed(type);
    double limit = ldexp(1, digits);
    if (isnan(number)) return integer(type, 0);
    if (number >= limit) return constant(type, UINT64_MAX >> (64 - digits));
    if (!is_signed(type)) return constant(type, number < 0 ? 0 : (uint64_t)number);
    return integer(type, (int64_t)fmax(number, -limit));
}

static Value fold_conversion(Scalar type, Value a) {
    if (is_float(a.type)) return is_float(type) ? real(type, real_of(a)) : saturate(type, real_of(a));
    if (!is_float(type)) return integer(type, integer_of(a));
    if (type == F32) return real(F32, a.type == U64 ? (float)a.bits : (float)integer_of(a));
    return real(F64, a.type == U64 ? (double)a.bits : (double)integer_of(a));
}

static uint32_t encode_float(Scalar type, double number) {
    FloatFormat format = float_format(type);
    double limit = format.greatest + (scalar_size(type) > 1), magnitude = fabs(number), bits = limit;
    if (isnan(number)) return format.sign - 1;
    if (isfinite(number)) {
        int exponent = magnitude < ldexp(1, 1 - format.bias) ? 1 - format.bias : ilogb(magnitude);
        bits = ldexp(exponent + format.bias - 1, format.fraction_bits) +
               rint(ldexp(magnitude, format.fraction_bits - exponent));
    }
    return (signbit(number) ? format.sign : 0) | (uint32_t)fmin(bits, limit);
}

static double decode_float(Scalar type, uint32_t bits) {
    FloatFormat format = float_format(type);
    uint32_t size = bits & (format.sign - 1), unit = 1U << format.fraction_bits;
    int exponent = (int)(size / unit);
    double magnitude =
        ldexp(exponent ? unit + size % unit : 2 * size, exponent - format.bias - format.fraction_bits);
    if (size > format.greatest) magnitude = size % unit ? NAN : INFINITY;
    return bits & format.sign ? -magnitude : magnitude;
}

static Value decode(Scalar format, uint32_t bits) {
    switch (format) {
    case I8: return integer(I32, (int8_t)bits);
    case U8: return integer(I32, (uint8_t)bits);
    case I16: return integer(I32, (int16_t)bits);
    case U16: return integer(I32, (uint16_t)bits);
    case BF16: return constant(F32, bits << 16);
    default: return real(F32, decode_float(format, bits));
    }
}

static Value fold_constants(Op op, Scalar type, Scalar memory_type, const Value *operands, uint32_t count) {
    Value a = operands[0];
    switch (op) {
    case OP_CONVERT: return fold_conversion(type, a);
    case OP_BITCAST: return constant(type, a.bits);
    case OP_DECODE: return decode(memory_type, (uint32_t)a.bits);
    case OP_ENCODE:
        return constant(U32, is_float(memory_type) ? encode_float(memory_type, real_of(a)) : a.bits);
    default:
        return is_float(a.type) ? fold_floats(op, operands, count)
                                : fold_integers(op, a, operands[count - 1]);
    }
}

/* Whether `x op value` is x for every x. */
static bool is_neutral(Op op, Value value) {
    if (!is_constant(value)) return false;
    if (is_float(value.type)) return op == OP_ADD && same_value(value, real(value.type, -0.0));
    switch (op) {
    case OP_ADD:
    case OP_SUB:
    case OP_OR:
    case OP_XOR:
    case OP_SHL:
    case OP_SHR: return value.bits == 0;
    case OP_MUL:
    case OP_QUOTIENT:
    case OP_DIV: return value.bits == 1;
    case OP_AND: return value.type == BOOL && value.bits;
    default: return false;
    }
}

Value fold(Op op, Scalar type, Scalar memory_type, const Value *operands, uint32_t count) {
    if (count == 0) return unknown;
    if (op == OP_SELECT) return is_constant(operands[0]) ? operands[operands[0].bits ? 1 : 2] : unknown;
    if ((op == OP_MOVE || op == OP_CONVERT || op == OP_BITCAST) && operands[0].type == type)
        return operands[0];
    bool is_known = true;
    for (uint32_t i = 0; i < count; i++) is_known = is_known && is_constant(operands[i]);
    if (is_known) return fold_constants(op, type, memory_type, operands, count);
    if (count != 2) return unknown;
    if (op == OP_LT && same_value(operands[1], constant(U32, 0))) return boolean(false);
    if (is_neutral(op, operands[1])) return operands[0];
    bool commutes = op == OP_ADD || op == OP_MUL || op == OP_AND || op == OP_OR || op == OP_XOR;
    return commutes && is_neutral(op, operands[0]) ? operands[1] : unknown;
}
