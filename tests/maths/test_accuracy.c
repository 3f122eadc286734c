/* Every maths function against MPFR. `test_accuracy COUNT` takes that many random arguments for each,
 * and prints the errors. */
#include "tests/maths/arguments.h"
#include "tests/support/draw.h"
#include "tests/support/fixture.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t random_count = 12000;
static bool printing;

static Trial trial_number(int number) {
    return (Trial){.function = &maths_functions[number / FORMAT_COUNT],
                   .format = &formats[number % FORMAT_COUNT]};
}

static WorstError assert_accurate_everywhere(Trial trial) {
    Arguments *arguments = choose_arguments(&trial, random_count);
    double *results = results_of(&trial);
    WorstError worst = assert_accurate(&trial, results);
    free(results);
    free(arguments);
    return worst;
}

START_TEST(is_within_its_bound) {
    Trial trial = trial_number(_i);
    WorstError worst = assert_accurate_everywhere(trial);
    if (printing) printf("%-8s %s %.3f ulp\n", trial.function->name, trial.format->name, worst.error);
    fflush(stdout);
}
END_TEST

START_TEST(gpu_and_cpu_device_give_the_same_bits) {
    if (!testing_on_gpu()) SKIP("needs a GPU");
    for (int number = 0; number < maths_function_count * FORMAT_COUNT; number++) {
        Trial trial = trial_number(number);
        Arguments *arguments = choose_arguments(&trial, random_count);
        double *results = results_of(&trial);
        assert_same_as_cpu_device(&trial, results);
        free(results);
        free(arguments);
    }
}
END_TEST

static void assert_exact(const char *name, const Format *format, const Arguments *arguments, size_t count) {
    Trial trial = {maths_function_named(name), format, arguments, count, false};
    double *results = results_of(&trial);
    WorstError worst = worst_error(&trial, results, false);
    ck_assert_msg(worst.error == 0, "%s at %g, %g gave %a", name, worst.at.x, worst.at.y, worst.got);
    free(results);
}

START_TEST(powers_that_fit_are_exact) {
    const Format *format = &formats[_i];
    static Arguments exponents[2100], powers[2100], whole[20000];
    size_t count = 0, whole_count = 0;
    for (int exponent = format->least_exponent; exponent <= format->most_exponent; exponent++, count++) {
        exponents[count].x = exponent;
        powers[count].x = ldexp(1, exponent);
    }
    assert_exact("exp2", format, exponents, count);
    assert_exact("log2", format, powers, count);
    for (int base = 2; base < 2000; base++)
        for (int exponent = 1; exponent * log2(base) < format->precision; exponent++)
            whole[whole_count++] = (Arguments){-base, exponent, 0};
    assert_exact("pow", format, whole, whole_count);
}
END_TEST

START_TEST(fast_math_keeps_its_promise) {
    const FastPromise *promise = &fast_promises[_i];
    const Format *format = &formats[FORMAT_F32];
    static Arguments arguments[3000];
    uint64_t seed = 1;
    for (int i = 0; i < COUNT_OF(arguments);) {
        double x = i % 2 ? with_random_bits(format, &seed) : draw_real(&seed, promise->least, promise->most);
        arguments[i].x = rounded_to(format, x);
        i += arguments[i].x >= promise->least && arguments[i].x <= promise->most;
    }
    Trial trial = {maths_function_named(promise->name), format, arguments, COUNT_OF(arguments), true};
    double *results = results_of(&trial);
    WorstError worst = worst_error(&trial, results, promise->absolute);
    ck_assert_msg(worst.error <= promise->most_error, "%s(%a) is off by %g", promise->name, worst.at.x,
                  worst.error);
    free(results);
}
END_TEST

START_TEST(fast_math_keeps_the_special_cases_of_pow) {
    static const Arguments arguments[] = {{-2, 3, 0},       {-2, 2, 0},    {-2, 0.5, 0},      {NAN, 0, 0},
                                          {1, INFINITY, 0}, {-0.0, -1, 0}, {-INFINITY, 3, 0}, {10, 2.5, 0}};
    Trial trial = {maths_function_named("pow"), &formats[FORMAT_F32], arguments, COUNT_OF(arguments), true};
    double *results = results_of(&trial);
    ck_assert_double_le(worst_error(&trial, results, false).error, 32);
    free(results);
}
END_TEST

START_TEST(fast_math_loses_nothing_of_f64) {
    assert_accurate_everywhere((Trial){&maths_functions[_i], &formats[FORMAT_F64], .fast_math = true});
}
END_TEST

static const char bit_functions[] =
    "kernel bits(wide: [n]u64, out found: [n, 8]i64, out as_f32: [n]f32, out as_f64: [n]f64) {\n"
    "    forall i in 0..n {\n"
    "        let narrow = u32(wide[i]);\n"
    "        found[i, 0] = i64(popcount(narrow)); found[i, 1] = i64(popcount(i64(wide[i])));\n"
    "        found[i, 2] = i64(clz(i32(narrow))); found[i, 3] = i64(clz(wide[i]));\n"
    "        found[i, 4] = i64(abs(i32(narrow))); found[i, 5] = clamp(i64(wide[i]), -5, 1000);\n"
    "        as_f32[i] = from_bits(narrow);       as_f64[i] = from_bits(wide[i]);\n"
    "        found[i, 6] = i64(to_bits(as_f32[i])); found[i, 7] = i64(to_bits(as_f64[i]));\n"
    "    }\n"
    "}";

START_TEST(functions_of_bits_match_plain_loops) {
    enum { COUNT = 1000 };
    static uint64_t wide[COUNT] = {0, UINT64_MAX, 0x80000000u}, as_f64[COUNT];
    static uint32_t as_f32[COUNT];
    static int64_t found[COUNT][8];
    uint64_t seed = 1;
    for (int i = 3; i < COUNT; i++) wide[i] = draw_bits(&seed) >> i % 64;
    Fixture fixture = fixture_open(bit_functions, NULL);
    fixture_run(&fixture, &(int64_t){COUNT}, (void *[]){wide, found, as_f32, as_f64});
    fixture_close(&fixture);
    for (int i = 0; i < COUNT; i++) {
        uint32_t narrow = (uint32_t)wide[i];
        int64_t value = (int64_t)wide[i];
        int64_t want[8] = {0,
                           0,
                           32,
                           64,
                           (int32_t)llabs((int32_t)narrow),
                           value < -5 ? -5 : value > 1000 ? 1000 : value,
                           narrow,
                           value};
        for (int bit = 0; bit < 64; bit++) {
            if (!(wide[i] >> bit & 1)) continue;
            want[0] += bit < 32;
            want[1]++;
            if (bit < 32) want[2] = 31 - bit;
            want[3] = 63 - bit;
        }
        ck_assert_mem_eq(found[i], want, sizeof want);
        ck_assert(as_f32[i] == narrow && as_f64[i] == wide[i]);
    }
}
END_TEST

int main(int argc, char **argv) {
    printing = argc > 1;
    if (printing) random_count = strtoul(argv[1], NULL, 10);
    Suite *suite = suite_create("accuracy");
    TCase *tests = add_case(suite, "functions");
    tcase_add_loop_test(tests, is_within_its_bound, 0, maths_function_count * FORMAT_COUNT);
    tcase_add_test(tests, gpu_and_cpu_device_give_the_same_bits);
    tcase_add_loop_test(tests, powers_that_fit_are_exact, 0, FORMAT_COUNT);
    tcase_add_loop_test(tests, fast_math_keeps_its_promise, 0, fast_promise_count);
    tcase_add_test(tests, fast_math_keeps_the_special_cases_of_pow);
    for (int i = 0; i < maths_function_count; i++)
        if (maths_functions[i].most_ulps > 0)
            tcase_add_loop_test(tests, fast_math_loses_nothing_of_f64, i, i + 1);
    tcase_add_test(tests, functions_of_bits_match_plain_loops);
    return run_suite(suite);
}
