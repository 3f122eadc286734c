#include "tests/maths/formats.h"

#include "tests/support/draw.h"

#include <check.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const Format formats[FORMAT_COUNT] = {{"f32", "-DT=f32", sizeof(float), 24, -149, 127},
                                      {"f64", "-DT=f64", sizeof(double), 53, -1074, 1023}};

static bool is_single(const Format *format) {
    return format->size == sizeof(float);
}

double rounded_to(const Format *format, double value) {
    return is_single(format) ? (float)value : value;
}

double nearest_to_exact(const Format *format, const mpfr_t exact) {
    return is_single(format) ? mpfr_get_flt(exact, MPFR_RNDN) : mpfr_get_d(exact, MPFR_RNDN);
}

double next_towards(const Format *format, double value, double direction) {
    return is_single(format) ? nextafterf((float)value, (float)direction) : nextafter(value, direction);
}

double with_random_bits(const Format *format, uint64_t *seed) {
    uint64_t bits = draw_bits(seed);
    return item_of(format, &bits, 0);
}

bool same_float(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

double error_in_ulps(const Format *format, double got, const mpfr_t exact) {
    double nearest = nearest_to_exact(format, exact);
    if (!isfinite(nearest) || !isfinite(got) || mpfr_zero_p(exact) || !signbit(got) != !signbit(nearest))
        return same_float(got, nearest) ? 0 : INFINITY;
    long ulp = mpfr_get_exp(exact) - format->precision;
    MPFR_DECL_INIT(difference, 64);
    mpfr_sub_d(difference, exact, got, MPFR_RNDN);
    mpfr_div_2si(difference, difference, ulp > format->least_exponent ? ulp : format->least_exponent,
                 MPFR_RNDN);
    return fabs(mpfr_get_d(difference, MPFR_RNDN));
}

void *packed(const Format *format, const double *values, size_t count) {
    void *array = calloc(count + 1, format->size);
    ck_assert_ptr_nonnull(array);
    for (size_t i = 0; i < count; i++) {
        double value = values ? values[i] : NAN;
        if (is_single(format))
            ((float *)array)[i] = (float)value;
        else
            ((double *)array)[i] = value;
    }
    return array;
}

double item_of(const Format *format, const void *array, size_t index) {
    union {
        float single;
        double wide;
    } item;
    memcpy(&item, (const char *)array + index * format->size, format->size);
    return is_single(format) ? item.single : item.wide;
}
