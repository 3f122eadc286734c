/* Groups that a multiprocessor's shared memory can hold take no global atomic for each item. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/draw.h"
#include "tests/support/fixture.h"
#include "tests/support/suite.h"

enum { ITEMS = 1 << 20, MOST_BLOCKS = 4 };

static const struct {
    const char *reducer, *fed;
    int64_t groups;
    int most_percent; /* of the items, that find no room */
} ROWS[] = {{"sum<f32>", "f32(i % 1000)", 4097, 0},
            {"sum<f32>", "f32(i % 1000)", 20000, 0},
            {"sum<f32>", "f32(i % 1000)", 32768, 33},
            {"max<u8>", "i32(i)", 16384, 0},
            {"max<i32>", "i32(i)", 32768, 0},
            {"sum<f64>", "f64(i)", 16384, 0},
            {"exact_sum<f32>", "f32(i % 1000)", 1500, 0},
            {"exact_sum<f32>", "f32(i % 1000)", 4096, 0},
            {"exact_sum<f64>", "f64(i % 1000) / 7", 100, 0},
            {"exact_sum<f64>", "f64(i % 1000) / 7", 4096, 0},
            {"best", "Pair(i32(i % 5), 1)", 1024, 0},
            {"best", "Pair(i32(i % 5), 1)", 6000, 0},
            {"apart", "Pair(i32(i % 5), 1)", 2000, 0}};

START_TEST(few_items_reach_global_memory) {
    enum { FIRST_ITEMS = 8 * 1024 }; /* of a block's f32s, before it has a scale to add them as integers by */
    if (testing_on_gpu()) SKIP("only the CPU device counts");
    char source[600];
    snprintf(source, sizeof source,
             "struct Pair { top: i32, count: i32 }\n"
             "reducer apart(a: Pair, b: Pair) -> Pair identity Pair(0, 0) commutative {\n"
             "    return Pair(max(a.top, b.top), a.count + b.count); }\n"
             "reducer best(a: Pair, b: Pair) -> Pair identity Pair(0, 0) commutative {\n"
             "    return a.top == b.top ? Pair(a.top, a.count + b.count) : a.top > b.top ? a : b; }\n"
             "kernel k(group: [n]i32, out y: [k]%s) { forall i in 0..n { y[group[i]] <- %s; } }",
             ROWS[_i].reducer, ROWS[_i].fed);
    Fixture fixture = fixture_open(source, "--arch=sm_90 --device=cpu,arch=90,multiprocessors=2");
    fixture_configure(&fixture, "count=true");
    int64_t groups = ROWS[_i].groups;
    int32_t *group = calloc(ITEMS, sizeof *group);
    void *y = calloc((size_t)groups, sizeof(double));
    uint64_t seed = 1;
    for (int i = 0; i < ITEMS; i++) group[i] = draw_between(&seed, 0, (int)groups - 1);
    fixture_run(&fixture, (int64_t[]){ITEMS, groups}, (void *[]){group, y});
    ck_assert_int_le(rdsl_kernel_counts(fixture.kernel)->atomics,
                     ROWS[_i].most_percent * ITEMS / 100 + MOST_BLOCKS * (groups + FIRST_ITEMS));
    free(group);
    free(y);
    fixture_close(&fixture);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("counts: bins");
    tcase_add_loop_test(add_case(suite, "bins"), few_items_reach_global_memory, 0, COUNT_OF(ROWS));
    return run_suite(suite);
}
