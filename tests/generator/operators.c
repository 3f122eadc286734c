#include "tests/generator/operators.h"

#include <float.h>
#include <math.h>

// clang-format off
const OperatorInfo operator_table[OPERATOR_COUNT] = {
    {"", 0, ""},
    {"+", 2, "iuf"}, {"-", 2, "iuf"}, {"*", 2, "iuf"}, {"/", 2, "iuf"}, {"%", 2, "iu"},
    {"&", 2, "iub"}, {"|", 2, "iub"}, {"^", 2, "iub"}, {"<<", 2, "iu"}, {">>", 2, "iu"},
    {"-", 1, "if"}, {"~", 1, "iu"}, {"min", 2, "iuf"}, {"max", 2, "iuf"}, {"abs", 1, "if"},
    {"sqrt", 1, "f"}, {"floor", 1, "f"}, {"fma", 3, "f"}, {"mulhi", 2, "iu"},
    {"!", 1, "b"}, {"&&", 2, "b"}, {"||", 2, "b"},
    {"exp2", 1, "f"},
    {"ctz", 1, "iu"}, {"TABLE", 1, "iu"}, {"uniform", 2, "u"},
    {"erf", 1, "f"}, {"erfc", 1, "f"}, {"exp", 1, "f"}, {"expm1", 1, "f"}, {"atan2", 2, "f"}, {"normal", 2, "u"},
    {"==", 2, "iuf"}, {"!=", 2, "iuf"}, {"<", 2, "iuf"}, {"<=", 2, "iuf"}, {">", 2, "iuf"}, {">=", 2, "iuf"},
};
// clang-format on

const int32_t constant_table[TABLE_LENGTH] = {3, -1, 4, 15, -9, 2, 65, 0};

static bool is_below(Type type, Scalar a, Scalar b) {
    return is_real(type) ? a.f < b.f : type_table[type].kind == 'i' ? a.i < b.i : a.u < b.u;
}

static bool compared(Operator op, Type type, Scalar a, Scalar b) {
    bool equal = is_real(type) ? a.f == b.f : a.u == b.u;
    switch (op) {
    case EQUAL: return equal;
    case UNEQUAL: return !equal;
    case BELOW: return is_below(type, a, b);
    case AT_MOST: return equal || is_below(type, a, b);
    case ABOVE: return is_below(type, b, a);
    default: return equal || is_below(type, b, a);
    }
}

static double least_real(double a, double b) {
    return isnan(a) || a < b || (a == b && signbit(a)) ? a : b;
}

/* A double has so many more digits than an f32 that rounding twice is harmless, but for fma. */
static double on_reals(Operator op, Type type, double a, double b, double c) {
    switch (op) {
    case PLUS: return a + b;
    case MINUS: return a - b;
    case TIMES: return a * b;
    case OVER: return a / b;
    case NEGATE: return -a;
    case LEAST: return least_real(a, b);
    case GREATEST: return -least_real(-a, -b);
    case MAGNITUDE: return fabs(a);
    case ROOT: return sqrt(a);
    case FLOOR: return floor(a);
    case POWER_OF_TWO: return exp2(a);
    default: return type == F32 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c);
    }
}

static uint64_t high_product(Type type, Scalar a, Scalar b) {
    __extension__ __int128 product = (__int128)a.i * b.i;
    __extension__ unsigned __int128 bits =
        type_table[type].kind == 'i' ? (unsigned __int128)product : (unsigned __int128)a.u * b.u;
    return (uint64_t)(bits >> (type == I64 || type == U64 ? 64 : 32));
}

static uint64_t on_integers(Operator op, Type type, Scalar a, Scalar b) {
    bool is_signed = type_table[type].kind == 'i';
    uint64_t sign = is_signed && a.i < 0 ? UINT64_MAX : 0;
    switch (op) {
    case PLUS: return a.u + b.u;
    case MINUS: return a.u - b.u;
    case TIMES: return a.u * b.u;
    case HIGH_PRODUCT: return high_product(type, a, b);
    case TRAILING_ZEROS: return a.u ? (uint64_t)__builtin_ctzll(a.u) : 8 * bytes_of_type(type);
    case TABLE_ITEM: return (uint64_t)constant_table[a.u % TABLE_LENGTH];
    case OVER: return !is_signed ? a.u / b.u : b.i == -1 ? -a.u : (uint64_t)(a.i / b.i);
    case MODULO: return a.u - on_integers(OVER, type, a, b) * b.u;
    case BIT_AND:
    case AND_THEN: return a.u & b.u;
    case BIT_OR:
    case OR_ELSE: return a.u | b.u;
    case BIT_XOR: return a.u ^ b.u;
    case SHIFT_LEFT: return b.u < 64 ? a.u << b.u : 0;
    case SHIFT_RIGHT: return sign ^ (b.u < 64 ? (a.u ^ sign) >> b.u : 0);
    case NEGATE: return -a.u;
    case COMPLEMENT: return ~a.u;
    case LEAST: return is_below(type, a, b) ? a.u : b.u;
    case GREATEST: return is_below(type, a, b) ? b.u : a.u;
    case MAGNITUDE: return sign ? -a.u : a.u;
    default: return !a.u;
    }
}

/* The top 24 bits of a word of Philox 4x32-10, as a fraction. */
static double random_fraction(uint64_t seed, uint64_t position, int word) {
    uint32_t key[2] = {(uint32_t)seed, (uint32_t)(seed >> 32)};
    uint32_t x[4] = {(uint32_t)position, (uint32_t)(position >> 32), 0, 0};
    for (int round = 0; round < 10; round++, key[0] += 0x9E3779B9u, key[1] += 0xBB67AE85u) {
        uint64_t low = x[0] * UINT64_C(0xD2511F53), high = x[2] * UINT64_C(0xCD9E8D57);
        x[0] = (uint32_t)(high >> 32) ^ x[1] ^ key[0];
        x[1] = (uint32_t)high;
        x[2] = (uint32_t)(low >> 32) ^ x[3] ^ key[1];
        x[3] = (uint32_t)low;
    }
    return ldexp(x[word] >> 8, -24);
}

/* The angle's rounding makes the error a share of the radius, and not of the result. */
static Value normal_number(uint64_t seed, uint64_t position) {
    double radius = sqrt(-2 * log(random_fraction(seed, position, 0) + 0x1p-24));
    double angle = 2 * acos(-1) * random_fraction(seed, position, 1);
    return (Value){{{.f = (float)(radius * cos(angle))}}, .slack = 16 * FLT_EPSILON * radius + FLT_MIN};
}

Value approximated(Operator op, Type type, Scalar a, Scalar b) {
    enum { MOST_ULPS = 4 };
    if (op == NORMAL) return normal_number(a.u, b.u);
    long double real = op == ERF     ? erfl(a.f)
                       : op == ERFC  ? erfcl(a.f)
                       : op == EXP   ? expl(a.f)
                       : op == EXPM1 ? expm1l(a.f)
                                     : atan2l(a.f, b.f);
    Scalar rounded = converted((Scalar){.f = (double)real}, F64, type);
    double ulp = type == F32 ? fmax(fabs(rounded.f) * FLT_EPSILON, FLT_TRUE_MIN)
                             : fmax(fabs(rounded.f) * DBL_EPSILON, DBL_TRUE_MIN);
    return (Value){{rounded}, .slack = isfinite(rounded.f) ? MOST_ULPS * ulp : 0};
}

Scalar operated(Operator op, Type type, Scalar a, Scalar b, Scalar c) {
    if (op == UNIFORM) return (Scalar){.f = random_fraction(a.u, b.u, 0)};
    if (op >= EQUAL) return (Scalar){.u = compared(op, type, a, b)};
    if (is_real(type)) return converted((Scalar){.f = on_reals(op, type, a.f, b.f, c.f)}, F64, type);
    return converted((Scalar){.u = on_integers(op, type, a, b)}, U64, type);
}
