/* f32 and f64 values, both held as doubles on the host. */
#ifndef TESTS_MATHS_FORMATS_H
#define TESTS_MATHS_FORMATS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <mpfr.h>

typedef struct Format {
    const char *name, *define; /* of the type T */
    size_t size;
    int precision;
    int least_exponent, most_exponent; /* of the least subnormal, and of the greatest finite value */
} Format;

enum { FORMAT_F32, FORMAT_F64, FORMAT_COUNT };
extern const Format formats[FORMAT_COUNT];

double rounded_to(const Format *format, double value);
double nearest_to_exact(const Format *format, const mpfr_t exact);
double next_towards(const Format *format, double value, double direction);
double with_random_bits(const Format *format, uint64_t *seed);

/* Tells the zeros apart, and NaNs not. */
bool same_float(double a, double b);

/* Infinite for a wrong sign, NaN or infinity. */
double error_in_ulps(const Format *format, double got, const mpfr_t exact);

/* An array in the format's own layout, for the caller to free. NULL values give NaNs. */
void *packed(const Format *format, const double *values, size_t count);
double item_of(const Format *format, const void *array, size_t index);

#endif
