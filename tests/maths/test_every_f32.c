/* The one-argument f32 functions over all bit patterns. The device compares each result with the f64
 * function's, which test_accuracy holds to MPFR, and MPFR judges the worst argument of every chunk.
 * `test_every_f32 STRIDE` takes every STRIDE-th pattern and prints the errors; 1 wants a GPU. */
#include "tests/maths/functions.h"
#include "tests/support/fixture.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static int64_t stride = 131101;
static bool printing;

/* A chunk with no argument in range gives -1. */
static const char screen[] =
    "fn single(x: f32) -> f32 { return f32(%s); }\n"
    "fn wide(x: f64) -> f64 { return f64(%s); }\n"
    "fn error(got: f32, want: f64, absolute: bool) -> f64 {\n"
    "    let nearest = f32(want);\n"
    "    let differs = isnan(got) ? !isnan(want) : to_bits(got) != to_bits(nearest);\n"
    "    if isnan(want) || isnan(got) || isinf(nearest) { return differs ? inf : 0.0; }\n"
    "    if absolute { return abs(f64(got) - want); }\n"
    "    if to_bits(got) >> 31 != to_bits(nearest) >> 31 { return inf; }\n"
    "    let binade = max(to_bits(abs(want)) >> 52, 1023 - 126);\n"
    "    return abs(f64(got) - want) * from_bits((2046 + 23 - binade) << 52);\n"
    "}\n"
    "kernel screen(stride: i64, least: f64, most: f64, absolute: bool, out worst: [chunks]i64) {\n"
    "    let count = 0xffff_ffff / stride + 1;\n"
    "    forall chunk in 0..chunks {\n"
    "        var found: argmax<f64>;\n"
    "        forall i in chunk * count / chunks..(chunk + 1) * count / chunks {\n"
    "            let x = from_bits(u32(i * stride));\n"
    "            if most == inf || (f64(x) >= least && f64(x) <= most) {\n"
    "                found <- (error(single(x), wide(f64(x)), absolute), i * stride);\n"
    "            }\n"
    "        }\n"
    "        worst[chunk] = found.index;\n"
    "    }\n"
    "}";

enum { CHUNKS = 8192 };

static void find_worst_arguments(Trial *trial, FastPromise range) {
    static int64_t worst[CHUNKS];
    static Arguments arguments[CHUNKS];
    char source[sizeof screen + 64];
    snprintf(source, sizeof source, screen, trial->function->call, trial->function->call);
    Fixture fixture = fixture_open(source, trial->fast_math ? "fast_math=true" : NULL);
    fixture_run(&fixture, &(int64_t){CHUNKS},
                (void *[]){&stride, &range.least, &range.most, &range.absolute, worst});
    fixture_close(&fixture);
    trial->arguments = arguments;
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        uint32_t bits = (uint32_t)worst[chunk];
        if (worst[chunk] >= 0) arguments[trial->count++].x = item_of(trial->format, &bits, 0);
    }
    ck_assert_uint_gt(trial->count, 0);
}

START_TEST(is_within_its_bound) {
    Trial trial = {.function = &maths_functions[_i], .format = &formats[FORMAT_F32]};
    find_worst_arguments(&trial, (FastPromise){.least = -INFINITY, .most = INFINITY});
    double *results = results_of(&trial);
    WorstError worst = assert_accurate(&trial, results);
    if (testing_on_gpu()) assert_same_as_cpu_device(&trial, results);
    if (printing) printf("%-6s %.3f ulp at %a\n", trial.function->name, worst.error, worst.at.x);
    fflush(stdout);
    free(results);
}
END_TEST

START_TEST(fast_math_keeps_its_promise) {
    FastPromise promise = fast_promises[_i];
    Trial trial = {maths_function_named(promise.name), &formats[FORMAT_F32], .fast_math = true};
    find_worst_arguments(&trial, promise);
    double *results = results_of(&trial);
    WorstError worst = worst_error(&trial, results, promise.absolute);
    if (printing)
        printf("%-6s with fast_math from %g to %g: %.3g %s at %a\n", promise.name, promise.least,
               promise.most, worst.error, promise.absolute ? "absolute" : "ulp", worst.at.x);
    fflush(stdout);
    free(results);
    ck_assert_msg(worst.error <= promise.most_error, "%s(%a) is off by %g", promise.name, worst.at.x,
                  worst.error);
}
END_TEST

int main(int argc, char **argv) {
    printing = argc > 1;
    if (printing) stride = strtol(argv[1], NULL, 10);
    if (stride < 1) {
        fprintf(stderr, "usage: %s [STRIDE]\n", argv[0]);
        return 2;
    }
    Suite *suite = suite_create("every f32");
    TCase *tests = add_case(suite, "functions");
    for (int i = 0; i < maths_function_count; i++)
        if (maths_functions[i].exact1) tcase_add_loop_test(tests, is_within_its_bound, i, i + 1);
    tcase_add_loop_test(tests, fast_math_keeps_its_promise, 0, fast_promise_count);
    return run_suite(suite);
}
