#include "tests/generator/values.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define SCALAR(name, kind, bytes)                                                                            \
    { name, kind, bytes, .field_count = 0 }
#define PAIR(type)                                                                                           \
    {                                                                                                        \
        "", .field_count = 2, .fields = { {"value", type}, {"index", I64} }                                  \
    }

// clang-format off
const TypeInfo type_table[TYPE_COUNT] = {
    SCALAR("bool", 'b', 1), SCALAR("i32", 'i', 4), SCALAR("u32", 'u', 4), SCALAR("i64", 'i', 8),
    SCALAR("u64", 'u', 8), SCALAR("f32", 'f', 4), SCALAR("f64", 'f', 8), SCALAR("i8", 'i', 1), SCALAR("u8", 'u', 1),
    SCALAR("i16", 'i', 2), SCALAR("u16", 'u', 2), SCALAR("f16", 'f', 2), SCALAR("bf16", 'f', 2),
    {"Affine", .field_count = 2, .fields = {{"scale", U32}, {"shift", U32}}},
    {"Ends", .field_count = 3, .fields = {{"first", I32}, {"last", I32}, {"rises", U64}}},
    {"Box", .field_count = 2, .fields = {{"low", F32}, {"high", F32}}},
    {"Tally", .field_count = 3, .fields = {{"odd", BOOL}, {"total", I64}, {"peak", F64}}},
    {"Item", .field_count = 3, .fields = {{"tag", U8}, {"weight", F16}, {"id", I32}}},
    PAIR(I32), PAIR(U32), PAIR(I64), PAIR(U64), PAIR(F32), PAIR(F64),
};
// clang-format on

static double rounded_to_half(double value, int precision, int least_exponent, double greatest) {
    if (!isfinite(value) || value == 0) return value;
    int ulp = ilogb(value) - precision + 1;
    if (ulp < least_exponent) ulp = least_exponent;
    double rounded = ldexp(rint(ldexp(value, -ulp)), ulp);
    return fabs(rounded) > greatest ? copysign(INFINITY, value) : rounded;
}

static double to_real(Scalar value, Type from, Type to) {
    bool is_unsigned = type_table[from].kind == 'u';
    if (to == F32 && !is_real(from)) return is_unsigned ? (float)value.u : (float)value.i;
    double wide = is_real(from) ? value.f : is_unsigned ? (double)value.u : (double)value.i;
    if (to == F16) return rounded_to_half(wide, 11, -24, 65504);
    if (to == BF16) return rounded_to_half(wide, 8, -133, 0x1.fep127);
    return to == F32 ? (float)wide : wide;
}

static uint64_t saturated(double value, int width, bool is_signed) {
    int magnitude_bits = width - is_signed;
    uint64_t greatest = UINT64_MAX >> (64 - magnitude_bits);
    double limit = ldexp(1, magnitude_bits);
    if (isnan(value) || (value < 0 && !is_signed)) return 0;
    if (value >= limit) return greatest;
    if (value <= -limit) return ~greatest;
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

Scalar converted(Scalar value, Type from, Type to) {
    if (is_real(to)) return (Scalar){.f = to_real(value, from, to)};
    int width = 8 * type_table[to].bytes;
    bool is_signed = type_table[to].kind == 'i';
    if (is_real(from)) return (Scalar){.u = saturated(value.f, width, is_signed)};
    uint64_t top = value.u << (64 - width);
    return is_signed ? (Scalar){.i = (int64_t)top >> (64 - width)} : (Scalar){.u = top >> (64 - width)};
}

bool same_scalar(Type type, Scalar a, Scalar b) {
    return a.u == b.u || (is_real(type) && isnan(a.f) && isnan(b.f));
}

ShownScalar shown_scalar(Type type, Scalar value) {
    ShownScalar shown;
    if (is_real(type))
        snprintf(shown.text, sizeof shown.text, "%.17g", value.f);
    else if (type == U64)
        snprintf(shown.text, sizeof shown.text, "%" PRIu64, value.u);
    else if (type == BOOL && value.u <= 1)
        snprintf(shown.text, sizeof shown.text, value.u ? "true" : "false");
    else
        snprintf(shown.text, sizeof shown.text, "%" PRId64, value.i);
    return shown;
}

static size_t round_up(size_t size, size_t alignment) {
    return (size + alignment - 1) / alignment * alignment;
}
static size_t part_bytes(Type type, int part) {
    return (size_t)type_table[part_type(type, part)].bytes;
}

static size_t part_offset(Type type, int part) {
    return part == 0
               ? 0
               : round_up(part_offset(type, part - 1) + part_bytes(type, part - 1), part_bytes(type, part));
}

size_t bytes_of_type(Type type) {
    int last = part_count(type) - 1;
    size_t size = part_offset(type, last) + part_bytes(type, last);
    for (int part = 0; part <= last; part++) size = round_up(size, part_bytes(type, part));
    return size;
}

typedef union Single {
    float f;
    uint32_t u;
} Single;

/* Scaling by 2^-112 lines an f16's exponent up with an f32's, subnormals included. */
static uint64_t bits_of(Type type, Scalar value) {
    if (!is_real(type) || type == F64) return value.u;
    Single single = {(float)(type == F16 ? ldexp(value.f, -112) : value.f)};
    if (type == F16) return (single.u >> 16 & 0x8000) | (single.u >> 13 & 0x7fff);
    return type == BF16 ? single.u >> 16 : single.u;
}

static Scalar scalar_of(Type type, uint64_t bits) {
    if (type == F64) return (Scalar){.u = bits};
    if (!is_real(type)) return converted((Scalar){.u = bits}, U64, type);
    if (type != F16) return (Scalar){.f = (Single){.u = (uint32_t)(type == BF16 ? bits << 16 : bits)}.f};
    uint64_t special = (bits & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
    Single single = {.u = (uint32_t)((bits & 0x8000) << 16 | (bits & 0x7fff) << 13 | special)};
    return (Scalar){.f = ldexp(single.f, 112)};
}

void encode_value(Type type, Value value, void *memory) {
    for (int part = 0; part < part_count(type); part++) {
        uint64_t bits = bits_of(part_type(type, part), value.part[part]);
        memcpy((char *)memory + part_offset(type, part), &bits, part_bytes(type, part));
    }
}

Value decode_value(Type type, const void *memory) {
    Value value = {0};
    for (int part = 0; part < part_count(type); part++) {
        uint64_t bits = 0;
        memcpy(&bits, (const char *)memory + part_offset(type, part), part_bytes(type, part));
        value.part[part] = scalar_of(part_type(type, part), bits);
    }
    return value;
}
