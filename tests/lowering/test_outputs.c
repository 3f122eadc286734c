/* Which outputs a module calls wholly written. They truly are if the memory that they start in changes
 * nothing. */
#include "tests/support/fixture.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <string.h>

enum { MOST_BYTES = 4096, MARK = 0xa5 };

/* Each writes `y`. The analysis is to be exact on them, whatever `n` and `k` are. */
static const struct {
    const char *shape, *body;
} PROGRAMS[] = {
    {"[n]u8", "forall i in 0..n { y[n - 1 - i] = 1; }"},
    {"[n]u8", "forall i in 0..k { y[i] = 1; }"},
    {"[n]u8", "forall i in 1..n { y[i] = 1; }"},
    {"[n]u8", "forall i in 1..n { y[i] = 1; } y[0] = 2;"},
    {"[n]u8", "forall i in 0..k { y[i] = 1; } forall i in k..n { y[i] = 2; }"},
    {"[n]u8", "forall i in 0..k { y[i] = 1; } forall i in k + 1..n + 1 { y[i - 1] = 2; }"},
    {"[n]u8", "forall g in 0..n / 4, c in g * 4..(g + 1) * 4 { y[c] = 1; }"},
    {"[n]u8", "forall g in 0..3, c in 0..n / 3 { y[c * 3 + g] = 1; }"},
    {"[n]u8", "forall i in 0..n / 2 { y[2 * i] = 1; y[2 * i + 1] = 2; }"},
    {"[n]u8", "forall i in 0..n / 2 { y[2 * i] = 1; }"},
    {"[n]u8", "forall i in 0..n { if x[i] == 0 { y[i] = 1; } else { y[i] = 2; } }"},
    {"[n]u8", "forall i in 0..n { if x[i] == 0 { continue; } y[i] = 2; }"},
    {"[n]u8", "for i in 0..n { if x[i] == 0 { y[i] = 1; } else { y[n - 1 - i] = 2; } }"},
    {"[n]u8", "if k > 2 { forall i in 0..n { y[i] = 1; } }"},
    {"[n]u8", "forall r, first, end in runs(x) { forall i in first..end { y[i] = 1; } }"},
    {"[n]u8", "forall r, first, end in runs(x) { forall i in first + 1..end { y[i] = 1; } }"},
    {"[n]u8", "var at: i64 = 1; for i in 0..at { y[i] = 1; } at += 1; for i in at..n { y[i] = 1; }"},
    {"[n, 3]u8", "forall i in 0..n { y[i, 2] = 1; y[i, 0] = 1; y[i, 1] = 1; }"},
    {"[n, 3]u8", "forall i in 0..n { y[i, 2] = 1; y[i, 0] = 1; }"},
    {"[n, n]u8", "forall i in 0..n { y[i, i] = 1; }"},
    {"[n, n]u8", "forall i in 0..n { forall j in 0..i { y[i, j] = 1; } forall j in i..n { y[i, j] = 2; } }"},
    {"[n, n]u8", "forall i in 0..n, j in 0..i + 1 { y[i, j] = 1; }"},
    {"[(k - 9) * (k - 9)]u8", "forall i in 0..k - 9, j in 0..k - 9 { y[i * (k - 9) + j] = 1; }"},
    {"[n]u8", "forall i in 0..n { y[i] += x[i]; }"},
    {"[n]u8", "forall i in 0..n { y[i] = x[i]; } forall i in 0..n { y[i] += 1; }"},
    {"[n]u8", "forall i in 0..n { y[i] = x[i]; } for i in 0..n { y[i] += y[x[i] % 3]; }"},
    {"[n]u8", "forall i in 0..k { y[i] = 1; } forall i in 0..n { y[i] += 1; }"},
    {"[n]u8", "var t = 0; while t < 1 { t += 1; y[1] += 1; } y[0] = 1; forall i in 2..n { y[i] = 1; }"},
    {"[n, n]u8", "forall r in 0..n { forall c in 0..n { y[r, c] = 1; } forall c in 0..n { y[r, c] += 1; } }"},
    {"[n, n]u8", "for r in 0..n { for c in 0..n { y[r, c] = y[n - 1, 0]; } }"},
    {"[n]Pair", "forall i in 0..n { y[i].a = 1; y[i].b += y[i].a; }"},
    {"[n]Pair", "forall i in 0..n { y[i].b = 1; y[i].a = 2; }"},
    {"[n]Pair", "forall i in 0..n { y[i].a = 1; }"},
};

START_TEST(an_output_is_called_written_exactly_if_it_is) {
    char source[512];
    snprintf(source, sizeof source,
             "struct Pair { a: u8, b: u8 }\nkernel f(x: [n]u8, k: i64, out y: %s) { %s }", PROGRAMS[_i].shape,
             PROGRAMS[_i].body);
    Fixture fixture = fixture_open(source, NULL);
    for (int64_t n = 3; n <= 12; n++) {
        for (int64_t k = 0; k <= n; k += 3) {
            unsigned char x[12] = {0, 1, 1, 1, 2, 3, 3, 3, 3, 3, 4, 5}, y[MOST_BYTES],
                          cleared[MOST_BYTES] = {0};
            memset(y, MARK, sizeof y);
            fixture_run(&fixture, &n, (void *[]){x, &k, y});
            fixture_run(&fixture, &n, (void *[]){x, &k, cleared});
            ck_assert_msg(fixture.written[2] == (memcmp(y, cleared, fixture.shapes[2].bytes) == 0),
                          "called %s with n = %d and k = %d: %s", fixture.written[2] ? "whole" : "partial",
                          (int)n, (int)k, source);
        }
    }
    fixture_close(&fixture);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("outputs");
    tcase_add_loop_test(add_case(suite, "written"), an_output_is_called_written_exactly_if_it_is, 0,
                        sizeof PROGRAMS / sizeof *PROGRAMS);
    return run_suite(suite);
}
