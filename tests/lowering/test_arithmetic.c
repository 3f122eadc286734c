/* The operations in which PTX and C part ways, on awkward operands. Each operand is tried as data and as a
 * constant, since the compiler folds and rewrites what it can see. */
#include <math.h>
#include <string.h>

#include "tests/lowering/trials.h"

enum { MOST_RESULTS = 24 };

typedef struct NumberType {
    const char *name;
    int bits;
    bool is_signed, is_float;
} NumberType;

static const NumberType types[] = {{"i32", 32, true, false},  {"f32", 32, true, true},
                                   {"i64", 64, true, false},  {"f64", 64, true, true},
                                   {"u32", 32, false, false}, {"u64", 64, false, false}};

/* Operands and results are 64 bits: an integer extended by its sign, or a float as an f64. */
static uint64_t bits_of(double value) {
    uint64_t bits;
    value = isnan(value) ? NAN : value;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static double double_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#define WIDEN "fn wide(v: f64) -> u64 { return isnan(v) ? 0x7ff8000000000000 : to_bits(v); }\n"

/* ---- Integers ---- */

static const char integer_operations[] = WIDEN
    "fn operand(bits: u64) -> T { return T(bits); }\n"
    "fn all(a: T, b: T, out r: [m, 24]u64, at: i64) {\n"
    "    r[at, 0] = u64(a + b); r[at, 1] = u64(a - b); r[at, 2] = u64(a * b);\n"
    "    if b != 0 { r[at, 3] = u64(a / b); r[at, 4] = u64(a % b); }\n"
    "    r[at, 5] = u64(a << b); r[at, 6] = u64(a >> b); r[at, 7] = u64(a << i64(b) * 0x40000000);\n"
    "    r[at, 8] = u64(min(a, b)); r[at, 9] = u64(max(a, b)); r[at, 10] = u64(abs(b));\n"
    "    r[at, 11] = u64(a < b) + 2 * u64(a <= b) + 4 * u64(a == b); r[at, 12] = u64((a & b) ^ ~(a | b));\n"
    "    r[at, 13] = u64(clz(b)); r[at, 14] = u64(popcount(b)); r[at, 15] = wide(f32(b)); r[at, 16] = "
    "wide(f64(b));\n"
    "    r[at, 17] = u64(i8(b)); r[at, 18] = u64(u16(b)); r[at, 19] = u64(i32(b)); r[at, 20] = u64(u32(b));\n"
    "    r[at, 21] = wide(bf16(b)); r[at, 22] = wide(f16(b)); r[at, 23] = u64((a + b) / 4 + (a + b) % 8);\n"
    "}\n";

static const int64_t integer_operands[] = {
    0,  1,     -1,        2,         -8,        7,         31,        32,
    64, 65520, 0x1010001, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, 0x1010000000000001};

__extension__ typedef __int128 Whole;

static Whole wrapped(const NumberType *type, Whole value) {
    if (type->bits == 32) return type->is_signed ? (Whole)(int32_t)value : (Whole)(uint32_t)value;
    return type->is_signed ? (Whole)(int64_t)value : (Whole)(uint64_t)value;
}

/* Rounds once, to nearest even, into a format with so many digits and this range of exponents. */
static double narrowed(long double value, int digits, int most_exponent) {
    if (value == 0 || !isfinite(value)) return (double)value;
    int exponent = ilogbl(value) < 1 - most_exponent ? 1 - most_exponent : ilogbl(value);
    long double unit = ldexpl(1, exponent - digits + 1), result = rintl(value / unit) * unit;
    return fabsl(result) < ldexpl(1, most_exponent + 1) ? (double)result : copysign(INFINITY, (double)value);
}

static Whole shifted_left(const NumberType *type, Whole a, Whole count) {
    return count < 0 || count >= type->bits ? 0 : wrapped(type, (uint64_t)a << count);
}

static void operate_on_integers(const NumberType *t, uint64_t left, uint64_t right, uint64_t *r) {
    Whole a = wrapped(t, left), b = wrapped(t, right), sum = wrapped(t, a + b);
    uint64_t b_bits = t->bits == 32 ? (uint32_t)b : (uint64_t)b;
    Whole all[MOST_RESULTS] = {sum,
                               wrapped(t, a - b),
                               wrapped(t, left * right),
                               b ? wrapped(t, a / b) : 0,
                               b ? a % b : 0,
                               shifted_left(t, a, b),
                               a >> (b < 0 || b >= t->bits ? 64 : b),
                               shifted_left(t, a, (int64_t)((uint64_t)b << 30)),
                               a < b ? a : b,
                               a < b ? b : a,
                               wrapped(t, b < 0 ? -b : b),
                               (a < b) + 2 * (a <= b) + 4 * (a == b),
                               wrapped(t, ~(a ^ b)),
                               b ? __builtin_clzll(b_bits) + t->bits - 64 : t->bits,
                               __builtin_popcountll(b_bits),
                               bits_of((float)b),
                               bits_of((double)b),
                               (int8_t)b,
                               (uint16_t)b,
                               (int32_t)b,
                               (uint32_t)b,
                               bits_of(narrowed((long double)b, 8, 127)),
                               bits_of(narrowed((long double)b, 11, 15)),
                               sum / 4 + sum % 8};
    for (int k = 0; k < MOST_RESULTS; k++) r[k] = (uint64_t)all[k];
}

/* ---- Floats ---- */

static const char float_operations[] = WIDEN
    "fn operand(bits: u64) -> T { return T(from_bits(bits)); }\n"
    "fn all(a: T, b: T, out r: [m, 24]u64, at: i64) {\n"
    "    r[at, 0] = wide(a + b); r[at, 1] = wide(a - b); r[at, 2] = wide(a * b); r[at, 3] = wide(a / b);\n"
    "    r[at, 4] = wide(a * b - b * a); r[at, 5] = wide(fma(a, b, -(a * b)));\n"
    "    r[at, 6] = wide(min(a, b)); r[at, 7] = wide(max(a, b)); r[at, 8] = wide(copysign(a, isnan(b) ? 1 : "
    "b));\n"
    "    r[at, 9] = u64(a < b) + 2 * u64(!(a >= b)) + 4 * u64(a == b) + 8 * u64(a != b) + 16 * "
    "u64(isinf(b));\n"
    "    r[at, 10] = wide(sqrt(b)); r[at, 11] = wide(round(b)); r[at, 12] = wide(rint(b));\n"
    "    r[at, 13] = wide(floor(b)); r[at, 14] = wide(ceil(b)); r[at, 15] = wide(-abs(b));\n"
    "    r[at, 16] = u64(i32(b)); r[at, 17] = u64(u32(b)); r[at, 18] = u64(i64(b)); r[at, 19] = u64(b);\n"
    "    r[at, 20] = u64(i8(b)); r[at, 21] = u64(u16(b)); r[at, 22] = wide(bf16(b)); r[at, 23] = "
    "wide(f16(b));\n"
    "}\n";

/* Among them are ties of the narrow formats, and values that a second rounding would turn into ties. */
static const double float_operands[] = {0,
                                        -0.0,
                                        1,
                                        -1,
                                        2.5,
                                        -0.5,
                                        0.1,
                                        NAN,
                                        INFINITY,
                                        -INFINITY,
                                        0x1p-149,
                                        0x1p-1074,
                                        0x1p31,
                                        -0x1p63,
                                        0x1p64,
                                        65520,
                                        0x1.01p0,
                                        0x1.0100000001p0,
                                        0x1.0020000001p0,
                                        0x1.fffffep-2,
                                        0x1.fffffep127,
                                        0x1.8p-25};

static uint64_t saturated(double value, Whole least, Whole most) {
    if (isnan(value)) return 0;
    return (uint64_t)(value <= (double)least ? least : value >= (double)most ? most : (Whole)value);
}

static double extreme(double a, double b, bool is_max) {
    if (isnan(a) || isnan(b)) return NAN;
    return (a < b || (a == b && signbit(a))) == is_max ? b : a;
}

static double rounded(const NumberType *type, double value) {
    return type->bits == 32 ? (float)value : value;
}

static void operate_on_floats(const NumberType *t, uint64_t left, uint64_t right, uint64_t *r) {
    double a = rounded(t, double_of(left)), b = rounded(t, double_of(right)), product = rounded(t, a * b);
    double error = t->bits == 32 ? fmaf((float)a, (float)b, (float)-product) : fma(a, b, -product);
    double results[] = {a + b,
                        a - b,
                        product,
                        a / b,
                        product - rounded(t, b * a),
                        error,
                        extreme(a, b, false),
                        extreme(a, b, true),
                        copysign(a, isnan(b) ? 1 : b),
                        0,
                        sqrt(b),
                        round(b),
                        rint(b),
                        floor(b),
                        ceil(b),
                        -fabs(b)};
    for (int k = 0; k < COUNT_OF(results); k++) r[k] = bits_of(rounded(t, results[k]));
    r[9] = (a < b) + 2u * !(a >= b) + 4u * (a == b) + 8u * (a != b) + 16u * (isinf(b) != 0);
    r[16] = saturated(b, INT32_MIN, INT32_MAX);
    r[17] = saturated(b, 0, UINT32_MAX);
    r[18] = saturated(b, INT64_MIN, INT64_MAX);
    r[19] = saturated(b, 0, UINT64_MAX);
    r[20] = saturated(b, INT8_MIN, INT8_MAX);
    r[21] = saturated(b, 0, UINT16_MAX);
    r[22] = bits_of(narrowed(b, 8, 127));
    r[23] = bits_of(narrowed(b, 11, 15));
}

/* ---- Every pair ---- */

typedef enum Known { NEITHER, RIGHT, LEFT, BOTH, KNOWN_COUNT } Known;

/* Row i * n + j of the results is for operands i and j. */
static const char *calls(const uint64_t *operands, int n, Known known) {
    if (known == NEITHER) return "forall k in 0..n * n { all(operand(x[k / n]), operand(x[k % n]), r, k); }";
    const char *all = "";
    for (int i = 0; i < n; i++) {
        const char *constant = text("operand(0x%llx)", (unsigned long long)operands[i]), *row = "";
        if (known == RIGHT)
            row = text("for k in 0..n { all(operand(x[k]), %s, r, k * n + %d); }\n", constant, i);
        if (known == LEFT)
            row = text("for k in 0..n { all(%s, operand(x[k]), r, %d * n + k); }\n", constant, i);
        for (int j = 0; known == BOTH && j < n; j++)
            row = text("%sall(%s, operand(0x%llx), r, %d);\n", row, constant, (unsigned long long)operands[j],
                       i * n + j);
        all = text("%s%s", all, row);
    }
    return all;
}

START_TEST(agrees_with_the_language) {
    const NumberType *type = &types[_i % COUNT_OF(types)];
    int variant = _i / COUNT_OF(types),
        n = type->is_float ? COUNT_OF(float_operands) : COUNT_OF(integer_operands);
    uint64_t *x = NEW_ITEMS(uint64_t, n), *r = NEW_ITEMS(uint64_t, n * n * MOST_RESULTS),
             expected[MOST_RESULTS];
    for (int i = 0; i < n; i++)
        x[i] = type->is_float ? bits_of(float_operands[i]) : (uint64_t)integer_operands[i];
    Fixture fixture = open_kernel(text("type T = %s;\n%skernel pairs(x: [n]u64, inout r: [m, 24]u64) {\n%s}",
                                       type->name, type->is_float ? float_operations : integer_operations,
                                       calls(x, n, variant < 2 ? NEITHER : (Known)(variant - 1))),
                                  variant == 1 ? "--arch=sm_90" : "bounds_checks=false", 0);
    run_kernel(&fixture, SIZES(n, n * n), ARGS(x, r));
    for (int k = 0; k < n * n; k++, r += MOST_RESULTS) {
        (type->is_float ? operate_on_floats : operate_on_integers)(type, x[k / n], x[k % n], expected);
        if (memcmp(r, expected, sizeof expected) != 0)
            expect_bytes(text("%s operands %d and %d", type->name, k / n, k % n), r, expected, MOST_RESULTS,
                         sizeof *r);
    }
    fixture_close(&fixture);
}
END_TEST

/* Data alone comes twice, as sm_80 brought other instructions for floats. */
int main(void) {
    Suite *suite = suite_create("arithmetic");
    tcase_add_loop_test(add_trials(suite, "pairs"), agrees_with_the_language, 0,
                        rows_to_try(COUNT_OF(types) * (KNOWN_COUNT + 1), COUNT_OF(types) + 2));
    return run_suite(suite);
}
