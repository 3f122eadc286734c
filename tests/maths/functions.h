/* The language's float functions, each beside MPFR's, and the means to compare them. */
#ifndef TESTS_MATHS_FUNCTIONS_H
#define TESTS_MATHS_FUNCTIONS_H

#include "tests/maths/formats.h"

typedef struct MathsFunction {
    const char *name;
    const char *call; /* in RDSL, of x, y and z */
    int (*exact1)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
    int (*exact2)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);
    int (*exact3)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);
    double most_ulps; /* 0: correctly rounded */
} MathsFunction;

extern const MathsFunction maths_functions[];
extern const int maths_function_count;

const MathsFunction *maths_function_named(const char *name);

/* What fast_math promises of an f32 function for arguments from `least` to `most`. */
typedef struct FastPromise {
    const char *name;
    double least, most;
    bool absolute; /* otherwise in ulps */
    double most_error;
} FastPromise;

extern const FastPromise fast_promises[];
extern const int fast_promise_count;

typedef struct Arguments {
    double x, y, z;
} Arguments;

/* One function on a list of arguments, which the format can hold. */
typedef struct Trial {
    const MathsFunction *function;
    const Format *format;
    const Arguments *arguments;
    size_t count;
    bool fast_math;
} Trial;

/* The kernel's results, for the caller to free. */
double *results_of(const Trial *trial);

typedef struct WorstError {
    double error, got;
    Arguments at;
} WorstError;

WorstError worst_error(const Trial *trial, const double *results, bool absolute);

/* Fails the test if the error passes the function's bound. */
WorstError assert_accurate(const Trial *trial, const double *results);

void assert_same_as_cpu_device(const Trial *trial, const double *results);

#endif
