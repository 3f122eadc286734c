/* Each limit of the compiler: a source at it is accepted, and one past it is refused. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/rdslc.h"
#include "tests/support/suite.h"

/* A source is `before`, `opening` so many times, `middle`, `closing` as many times, and `after`. In a
 * repeated part '$' is the number of the repetition and '@' the next; in the others '$' is their count. */
typedef struct Limit {
    const char *before, *opening, *middle, *closing, *after;
    unsigned accepted, refused;
    const char *message;
} Limit;

#define KERNEL "kernel f(a: i32, out y: i32) {"

static const Limit limits[] = {
    {KERNEL "y = a", "+a", "", "", ";}", 1000, 1001, "limit is 1000"},
    {KERNEL "y = ", "-", "a", "", ";}", 1000, 1001, "limit is 1000"},
    {KERNEL "y = ", "(", "a", ")", ";}", 1000, 100000, "limit is 1000"},
    {KERNEL "y = ", "abs(", "a", ")", ";}", 1000, 1001, "limit is 1000"},
    {KERNEL, "{", "y = a;", "}", "}", 1000, 1001, "limit is 1000"},
    {KERNEL, "if a == $ { y = 1; } else ", "{}", "", "}", 990, 1001, "limit"},
    {KERNEL "y = ", "a == $ ? $ : ", "0", "", ";}", 990, 1001, "limit is 1000"},
    {KERNEL "let b0 = 1 << a;", "let b@ = b$ + b$;", "", "", "y = b$; }", 9, 60, "2000 parts"},
    {KERNEL "let ", "x", " = 1;", "", "}", 255, 256, "255 characters"},
    {"kernel f(", "p$: i32,", "", "", ") {}", 256, 257, "256 parameters"},
    {"type S0 = i32;", "struct S@ { a: S$ }", "", "", KERNEL "}", 64, 65, "64 deep"},
    {"type S0 = i32;", "struct S@ { a: S$, b: S$ }", "", "", KERNEL "}", 10, 11, "1024 numbers"},
    {"", "const C$ = C@ + 1;", "const C$ = 0;", "", KERNEL "y = C0; }", 400, 20000, "2000 levels"},
    {"", "type T$ = T@;", "type T$ = i32;", "", KERNEL "}", 1000, 20000, "2000 levels"},
    {"", "fn g$(a: i32) -> i32 { return g@(a); }", "fn g$(a: i32) -> i32 { return a; }", "",
     KERNEL "y = g0(a); }", 600, 20000, "2000 levels"},
    {"fn g0(a: i32) -> i32 { return a; }", "fn g@(a: i32) -> i32 { return g$(a) * a + 1; }", "", "",
     KERNEL "y = g$(a); }", 1996, 1997, "2000 levels"},
    {"fn g0(a: i32) -> i32 { return a * a; }", "fn g@(a: i32) -> i32 { return g$(g$(a)); }", "", "",
     KERNEL "y = g$(a); }", 12, 60, "too large"},
    {KERNEL "}", "        ", "", "", "", (4 << 20) / 8 - 4, (4 << 20) / 8, "4 MiB"},
};

/* These need the back end. */
#define TEN(text) text text text text text text text text text text
#define LONG_NAME TEN(TEN("xx"))
static const Limit module_limits[] = {
    {"struct S { a: [4]i64 } kernel f(out y: i64,", "p$: S,", ") { var t: i64 = 0;", "t ^= p$.a[0];",
     "y = t; }", 127, 128, "4096 bytes"},
    {"", "kernel f$(x: [n]f32, out t: sum<f32>) { forall i in 0..n { t <- x[i]; } }", "", "", "", 1000, 9000,
     "2500000 operations"},
    /* Each access has four faults, and each of those names the array. */
    {"fn g(x: [n, n, n, n]f32, i: i32) -> f32 { return " TEN("x[i, i, i, i] + ") "0; }",
     "kernel f$(" LONG_NAME ": [n, n, n, n]f32, i: i32, out y: f32) { y = g(" LONG_NAME ", i); }", "", "", "",
     100, 3000, "60 MiB"},
};

static void put(FILE *stream, const char *part, unsigned number) {
    for (; *part; part++) {
        if (*part == '$' || *part == '@')
            fprintf(stream, "%u", number + (*part == '@'));
        else
            fputc(*part, stream);
    }
}

static rdslc_result *compile(const Limit *limit, unsigned count, rdslc_emit emit) {
    char *source = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&source, &length);
    put(stream, limit->before, count);
    for (unsigned i = 0; i < count; i++) put(stream, limit->opening, i);
    put(stream, limit->middle, count);
    for (unsigned i = 0; i < count; i++) put(stream, limit->closing, i);
    put(stream, limit->after, count);
    fclose(stream);
    rdslc_options options = {.size = sizeof options, .emit = emit};
    rdslc_result *result = NULL;
    rdslc_compile(source, length, &options, &result);
    free(source);
    return result;
}

static void assert_accepted(rdslc_result *result) {
    ck_assert_msg(rdslc_result_output(result), "%s", rdslc_result_report(result, 0));
    rdslc_result_free(result);
}

static void assert_refused(rdslc_result *result, const char *message) {
    ck_assert_msg(strstr(rdslc_result_report(result, 0), message), "no '%s' in: %s", message,
                  rdslc_result_report(result, 0));
    ck_assert_uint_eq(rdslc_result_diagnostic_count(result), 1);
    rdslc_result_free(result);
}

static void assert_limit(const Limit *limit, rdslc_emit emit) {
    assert_accepted(compile(limit, limit->accepted, emit));
    assert_refused(compile(limit, limit->refused, emit), limit->message);
}

START_TEST(a_source_has_its_limit) {
    assert_limit(&limits[_i], RDSLC_EMIT_IR);
}
END_TEST

START_TEST(a_module_has_its_limit) {
    assert_limit(&module_limits[_i], RDSLC_EMIT_PTX);
}
END_TEST

/* Kernels that each multiply `operand` so many times, where g$ does it 2^$ times. */
static rdslc_result *compile_products(unsigned kernels, unsigned products, const char *operand) {
    enum { BITS = 24 };
    char *bodies = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&bodies, &length);
    for (unsigned k = 0; k < kernels; k++) {
        fprintf(stream, "kernel f%u(a: i32) {", k);
        for (unsigned bit = 0; bit < BITS; bit++)
            if (products >> bit & 1) fprintf(stream, "g%u(%s);", bit, operand);
        fputs("}", stream);
    }
    fclose(stream);
    Limit source = {.before = "fn g0(a: i32) -> i32 { return a * a; }",
                    .opening = "fn g@(a: i32) -> i32 { return g$(g$(a)); }",
                    .middle = "",
                    .closing = "",
                    .after = bodies};
    rdslc_result *result = compile(&source, BITS, RDSLC_EMIT_IR);
    free(bodies);
    return result;
}

START_TEST(operations_are_limited_for_each_kernel) {
    assert_accepted(compile_products(1, 400000, "a"));
    assert_refused(compile_products(1, 400001, "a"), "400000 operations");
    assert_accepted(compile_products(2, 200001, "a"));
}
END_TEST

/* Four that fold count as one, and the functions take a few hundred. */
START_TEST(operations_that_fold_are_limited_too) {
    assert_accepted(compile_products(1, 4 * (2500000 - 1000), "1"));
    assert_refused(compile_products(1, 4 * 2500000, "1"), "2500000 operations");
}
END_TEST

START_TEST(errors_stop_at_fifty) {
    rdslc_result *result = compile(&(Limit){KERNEL, "y = b$;", "", "", "}", 0, 0, NULL}, 1000, RDSLC_EMIT_IR);
    ck_assert_uint_eq(rdslc_result_diagnostic_count(result), 51);
    ck_assert_ptr_nonnull(strstr(rdslc_result_diagnostic(result, 50)->message, "50 errors"));
    rdslc_result_free(result);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("limits");
    TCase *tests = add_case(suite, "source");
    tcase_add_loop_test(tests, a_source_has_its_limit, 0, sizeof limits / sizeof *limits);
    tcase_add_loop_test(tests, a_module_has_its_limit, 0, sizeof module_limits / sizeof *module_limits);
    tcase_add_test(tests, operations_are_limited_for_each_kernel);
    tcase_add_test(tests, operations_that_fold_are_limited_too);
    tcase_add_test(tests, errors_stop_at_fifty);
    return run_suite(suite);
}
