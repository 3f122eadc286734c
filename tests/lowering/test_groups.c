/* Arrays of accumulators: each kind of atomic, with few groups and many, spread out and crowded. */
#include <math.h>

#include "tests/lowering/trials.h"

/* Each reducer is fed `fed`, made of the item's small `v` and its place `i`, and `read` makes a number of its
 * result `r`. The plain loops give that number from a Group. */
typedef struct Group {
    int64_t count, sum, least, most, least_at, odd;
} Group;

typedef enum Reading { SUM, LEAST, MOST, LEAST_AT, ODD, PARITY, ALL_FIELDS } Reading;

static const struct {
    const char *reducer, *fed, *read;
    Reading reading;
} reducers[] = {
    {"sum<f32>", "f32(v)", "r", SUM},
    {"argmin<f32>", "(f32(v), i)", "r.index", LEAST_AT},
    {"tally", "Tally(1, v, f64(v))", "r.count + r.total + i64(r.most)", ALL_FIELDS},
    {"sum<i32>", "i32(v)", "r", SUM},
    {"exact_sum<f64>", "f64(v)", "r", SUM},
    {"sum<i64>", "v << 30", "r >> 30", SUM},
    {"sum<f64>", "f64(v)", "r", SUM},
    {"exact_sum<f32>", "f32(v)", "r", SUM},
    {"min<f32>", "f32(v)", "min(r, 999)", LEAST},
    {"max<f64>", "f64(v)", "max(r, -999)", MOST},
    {"max<i32>", "i32(v)", "max(r, -999)", MOST},
    {"min<u64>", "u64(v + 999)", "i64(min(r, 1998)) - 999", LEAST},
    {"argmin<i64>", "(v, i)", "r.index", LEAST_AT},
    {"argmax<i32>", "(i32(-v), i)", "r.index", LEAST_AT},
    {"xor<i64>", "v", "r", ODD},
    {"xor<bool>", "v % 2 != 0", "r", PARITY},
    {"product<f32>", "v % 2 != 0 ? -1 : 1", "r < 0", PARITY},
    {"halves", "Halves(i32(v), i32(v))", "r.a + r.b * 0", SUM},
    {"flip", "Flag(i32(v) & 1)", "r.bit", PARITY},
};

static int64_t read_group(Group group, Reading reading) {
    int64_t all[] = {group.sum,
                     group.least,
                     group.most,
                     group.least_at,
                     group.odd,
                     group.odd & 1,
                     group.count + group.sum + group.most};
    return all[reading];
}

static const char *source_of(int row) {
    return text("struct Tally { count: i64, total: i64, most: f64 }\n"
                "reducer tally(a: Tally, b: Tally) -> Tally identity Tally(0, 0, -999) commutative {\n"
                "    return Tally(a.count + b.count, a.total + b.total, max(a.most, b.most));\n"
                "}\n"
                "struct Halves { a: i32, b: i32 }\n"
                "reducer halves(p: Halves, q: Halves) -> Halves identity Halves(0, -1) commutative {\n"
                "    return Halves(p.a + q.a, p.b & q.b);\n"
                "}\n"
                "struct Flag { bit: u8 }\n"
                "reducer flip(p: Flag, q: Flag) -> Flag identity Flag(0) commutative {\n"
                "    return Flag(p.bit ^ q.bit);\n"
                "}\n"
                "kernel grouped(group: [n]i32, x: [n]i8, rounds: i64, out y: [k]i64) {\n"
                "    for round in 0..rounds {\n"
                "        global bins: [k]%s;\n"
                "        forall i in 0..n { let v = i64(x[i]) + round; bins[group[i]] <- %s; }\n"
                "        forall j in 0..k { let r = bins[j]; y[j] = i64(%s); }\n"
                "    }\n"
                "}\n",
                reducers[row].reducer, reducers[row].fed, reducers[row].read);
}

static int64_t *group_plainly(const int32_t *group, const int8_t *x, int64_t n, int64_t k, int64_t round,
                              Reading reading) {
    Group *groups = NEW_ITEMS(Group, k);
    for (int64_t j = 0; j < k; j++) groups[j] = (Group){.least = 999, .most = -999, .least_at = -1};
    for (int64_t i = 0; i < n; i++) {
        Group *own = &groups[group[i]];
        int64_t v = x[i] + round;
        own->count++, own->sum += v, own->odd ^= v;
        if (v < own->least) own->least = v, own->least_at = i;
        if (v > own->most) own->most = v;
    }
    int64_t *y = NEW_ITEMS(int64_t, k);
    for (int64_t j = 0; j < k; j++) y[j] = read_group(groups[j], reading);
    return y;
}

/* Scattered, all in one group, sorted, or many groups that a table of a power of two would confuse. */
static int32_t *draw_groups(uint64_t *state, int64_t n, int64_t k) {
    int32_t *group = NEW_ITEMS(int32_t, n);
    int pattern = draw_between(state, 0, 3);
    for (int64_t i = 0; i < n; i++) {
        int64_t any = draw_between(state, 0, (int)k - 1), all[] = {any, k - 1, i * k / n, any & ~1023};
        group[i] = (int32_t)all[pattern];
    }
    return group;
}

START_TEST(agrees_with_plain_loops) {
    static const char *const options[] = {"", "block_size=33", "block_size=100 --arch=sm_60", "block_size=1",
                                          "block_size=64 size_limit=700"};
    static const int64_t group_counts[] = {1, 2, 33, 1000, 4096, 4097, 9000};
    uint64_t state = (uint64_t)_i;
    int row = _i % COUNT_OF(reducers);
    Fixture fixture = open_kernel(source_of(row), options[_i % COUNT_OF(options)], _i);
    bool is_fast = testing_on_gpu() && !testing_under_compute_sanitizer();
    for (int trial = 0; trial < (is_fast ? 18 : 3); trial++) {
        int64_t n = draw_between(&state, 0, is_fast ? 100000 : 3000), k = DRAW_FROM(&state, group_counts);
        int64_t rounds = 1 + trial % 2, *y = NEW_ITEMS(int64_t, k);
        int32_t *group = draw_groups(&state, n, k);
        int8_t *x = (int8_t *)random_words(&state, n);
        launch_with(&fixture, (_i + trial) % MODE_COUNT, draw_between(&state, 0, 5), "");
        run_kernel(&fixture, SIZES(n, k), ARGS(group, x, &rounds, y));
        expect_bytes(reducers[row].reducer, y,
                     group_plainly(group, x, n, k, rounds - 1, reducers[row].reading), k, sizeof *y);
    }
    fixture_close(&fixture);
}
END_TEST

/* With many items for each group, the first groups get all of a block's shared memory. A block of 64 threads
 * has room for only some of these. */
START_TEST(many_groups_agree_with_plain_loops) {
    uint64_t state = (uint64_t)_i;
    int row = _i % COUNT_OF(reducers);
    const char *reducer = reducers[row].reducer;
    int64_t k = strstr(reducer, "exact_sum<f64>") ? 1001
                : strstr(reducer, "exact")        ? 301
                                                  : 4099,
            n = 32 * k, rounds = 1;
    Fixture fixture = open_kernel(source_of(row), _i % 2 ? "block_size=64" : "", _i);
    int32_t *group = draw_groups(&state, n, k);
    int8_t *x = (int8_t *)random_words(&state, n);
    int64_t *y = NEW_ITEMS(int64_t, k);
    launch_with(&fixture, _i % MODE_COUNT, 2, "");
    run_kernel(&fixture, SIZES(n, k), ARGS(group, x, &rounds, y));
    expect_bytes(reducer, y, group_plainly(group, x, n, k, 0, reducers[row].reading), k, sizeof *y);
    fixture_close(&fixture);
}
END_TEST

/* Each group has a magnitude of its own, so that its sum is exact in an f64. The first items set the scale at
 * which a block adds f32s as integers; later ones lie far to either side of it, or are enough to fill it. */
START_TEST(f32_sums_lose_nothing_at_any_magnitude) {
    static const int usual_exponents[] = {0, -149, -100, 90},
                     others[] = {0, 3, 11, 12, 14, 25, -15, -17, -30, 0, 0, 0};
    enum { GROUPS = COUNT_OF(others), FIRST_ITEMS = 4000, ITEMS = 30000 };
    uint64_t state = (uint64_t)_i;
    int32_t *group = NEW_ITEMS(int32_t, ITEMS);
    float *x = NEW_ITEMS(float, ITEMS), y[GROUPS];
    double expected[GROUPS] = {0};
    for (int i = 0; i < ITEMS; i++) {
        group[i] = i < FIRST_ITEMS ? 0 : draw_between(&state, 0, GROUPS - 1);
        int number = draw_between(&state, group[i] % 2 ? 0 : -999, 999);
        x[i] = ldexpf((float)number, usual_exponents[_i] + others[group[i]]);
        if (i == ITEMS - 1 || i == ITEMS - 2) group[i] = GROUPS - 1 - i % 2, x[i] = i % 2 ? NAN : -INFINITY;
        expected[group[i]] += x[i];
    }
    Fixture fixture = open_kernel("kernel grouped(group: [n]i32, x: [n]f32, out y: [k]sum<f32>) {"
                                  "forall i in 0..n { y[group[i]] <- x[i]; } }",
                                  "block_size=64", _i);
    launch_with(&fixture, COOPERATIVE, 1 + _i % 2, "");
    run_kernel(&fixture, SIZES(ITEMS, GROUPS), ARGS(group, x, y));
    for (int j = 0; j < GROUPS; j++) expect_number(text("group %d", j), y[j], (float)expected[j]);
    fixture_close(&fixture);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("groups");
    tcase_add_loop_test(add_trials(suite, "random"), agrees_with_plain_loops, 0,
                        rows_to_try(3 * COUNT_OF(reducers), 5));
    tcase_add_loop_test(add_trials(suite, "many"), many_groups_agree_with_plain_loops, 0,
                        rows_to_try(2 * COUNT_OF(reducers), 8));
    tcase_add_loop_test(add_trials(suite, "magnitudes"), f32_sums_lose_nothing_at_any_magnitude, 0,
                        rows_to_try(4, 2));
    return run_suite(suite);
}
