/* Each limit of the front end: a source at it is accepted, and one past it is refused. */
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
    {"fn g0(a: i32) -> i32 { return a * a; }", "fn g@(a: i32) -> i32 { return g$(g$(a)); }", "", "",
     KERNEL "y = g$(a); }", 12, 60, "too large"},
    {KERNEL "}", "        ", "", "", "", (4 << 20) / 8 - 4, (4 << 20) / 8, "4 MiB"},
};

static void put(FILE *stream, const char *part, unsigned number) {
    for (; *part; part++) {
        if (*part == '$' || *part == '@')
            fprintf(stream, "%u", number + (*part == '@'));
        else
            fputc(*part, stream);
    }
}

static rdslc_result *compile(const Limit *limit, unsigned count) {
    char *source = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&source, &length);
    put(stream, limit->before, count);
    for (unsigned i = 0; i < count; i++) put(stream, limit->opening, i);
    put(stream, limit->middle, count);
    for (unsigned i = 0; i < count; i++) put(stream, limit->closing, i);
    put(stream, limit->after, count);
    fclose(stream);
    rdslc_options options = {.size = sizeof options, .emit = RDSLC_EMIT_IR};
    rdslc_result *result = NULL;
    rdslc_compile(source, length, &options, &result);
    free(source);
    return result;
}

START_TEST(is_accepted_up_to_the_limit) {
    rdslc_result *result = compile(&limits[_i], limits[_i].accepted);
    ck_assert_msg(rdslc_result_output(result), "%s", rdslc_result_report(result, 0));
    rdslc_result_free(result);
}
END_TEST

START_TEST(is_refused_past_the_limit) {
    rdslc_result *result = compile(&limits[_i], limits[_i].refused);
    ck_assert_uint_eq(rdslc_result_diagnostic_count(result), 1);
    ck_assert_msg(strstr(rdslc_result_report(result, 0), limits[_i].message), "%s",
                  rdslc_result_report(result, 0));
    rdslc_result_free(result);
}
END_TEST

START_TEST(errors_stop_at_fifty) {
    rdslc_result *result = compile(&(Limit){KERNEL, "y = b$;", "", "", "}", 0, 0, NULL}, 1000);
    ck_assert_uint_eq(rdslc_result_diagnostic_count(result), 51);
    ck_assert_ptr_nonnull(strstr(rdslc_result_diagnostic(result, 50)->message, "50 errors"));
    rdslc_result_free(result);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("limits");
    TCase *tests = add_case(suite, "source");
    tcase_add_loop_test(tests, is_accepted_up_to_the_limit, 0, sizeof limits / sizeof *limits);
    tcase_add_loop_test(tests, is_refused_past_the_limit, 0, sizeof limits / sizeof *limits);
    tcase_add_test(tests, errors_stop_at_fifty);
    return run_suite(suite);
}
