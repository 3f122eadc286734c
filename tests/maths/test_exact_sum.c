/* exact_sum against MPFR, wherever a reducer may stand. */
#include "tests/maths/formats.h"
#include "tests/support/draw.h"
#include "tests/support/fixture.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_ITEMS = 100000, MOST_SUMS = 100, EXACT_BITS = 2300 };

/* Lists of values to be summed, end to end. */
typedef struct Sums {
    const Format *format;
    int longest; /* longer lists are left out */
    int count;
    int32_t offsets[MOST_SUMS + 1], key[MOST_ITEMS];
    double x[MOST_ITEMS];
} Sums;

static void add_sum(Sums *sums, const double *values, int length) {
    if (length > sums->longest) return;
    int start = sums->offsets[sums->count];
    ck_assert(sums->count < MOST_SUMS && start + length <= MOST_ITEMS);
    for (int i = 0; i < length; i++) {
        sums->x[start + i] = rounded_to(sums->format, values[i]);
        sums->key[start + i] = sums->count;
    }
    sums->offsets[++sums->count] = start + length;
}

#define ADD_SUM(sums, ...) add_sum(sums, (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

static void add_edge_cases(Sums *sums) {
    const Format *format = sums->format;
    double ulp = ldexp(1, 1 - format->precision), tiny = ldexp(1, format->least_exponent);
    double normal = tiny / ulp, huge = next_towards(format, INFINITY, 0);
    double half_ulp_of_huge = ldexp(ulp / 2, format->most_exponent);
    add_sum(sums, NULL, 0);
    ADD_SUM(sums, -0.0, -0.0);
    ADD_SUM(sums, 1, -1);
    ADD_SUM(sums, INFINITY, -INFINITY);
    ADD_SUM(sums, 1, NAN, 2);
    for (int sign = -1; sign <= 1; sign += 2) {
        ADD_SUM(sums, sign, sign * ulp / 2);
        ADD_SUM(sums, sign, sign * ulp / 2, sign * tiny);
        ADD_SUM(sums, sign * (1 + ulp), sign * ulp / 2);
        ADD_SUM(sums, sign * (1 + ulp), sign * ulp / 2, -sign * tiny);
        ADD_SUM(sums, sign * (2 - ulp), sign * ulp / 2);
        ADD_SUM(sums, sign, -sign * ulp / 4, -sign * tiny);
        ADD_SUM(sums, sign * tiny, sign * tiny, sign * tiny);
        ADD_SUM(sums, sign * normal, -sign * tiny);
        ADD_SUM(sums, sign * normal, sign * normal, sign * tiny);
        ADD_SUM(sums, huge, sign * tiny, -huge);
        ADD_SUM(sums, sign * huge, sign * huge, sign * huge, -sign * huge, -sign * huge);
        ADD_SUM(sums, sign * huge, sign * half_ulp_of_huge);
        ADD_SUM(sums, sign * huge, sign * half_ulp_of_huge, -sign * tiny);
        ADD_SUM(sums, sign * huge, sign * huge, -sign * (double)INFINITY);
    }
}

/* Two thirds of the values cancel, and a few small ones are what is left. */
static void add_cancelling(Sums *sums, int length, int least_exponent, int most_exponent, uint64_t *seed) {
    static double values[MOST_ITEMS];
    for (int i = 0; i < length; i++) {
        double unit = draw_real(seed, -1.99, 1.99);
        int exponent = draw_between(seed, least_exponent, i % 3 ? most_exponent : least_exponent + 30);
        values[i] = i % 3 == 2 ? -values[i - 1] : ldexp(unit, exponent);
    }
    for (int i = length - 1; i > 0; i--) {
        int other = draw_between(seed, 0, i);
        double kept = values[i];
        values[i] = values[other];
        values[other] = kept;
    }
    add_sum(sums, values, length);
}

/* Full mantissas of one sign pile up the most carries; the second half takes all but one back. */
static void add_there_and_back(Sums *sums, int half, double value) {
    static double values[MOST_ITEMS];
    for (int i = 0; i <= 2 * half; i++) values[i] = i <= half ? value : -value;
    add_sum(sums, values, 2 * half + 1);
}

static Sums *make_sums(const Format *format, int longest) {
    static const int lengths[] = {3, 30, 33, 99, 498, 2049};
    Sums *sums = calloc(1, sizeof *sums);
    ck_assert_ptr_nonnull(sums);
    sums->format = format;
    sums->longest = longest;
    add_edge_cases(sums);
    uint64_t seed = 5;
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        add_cancelling(sums, lengths[i], format->least_exponent, format->most_exponent, &seed);
        add_cancelling(sums, lengths[i], -20, 20, &seed);
    }
    add_cancelling(sums, 21000, -100, 100, &seed);
    add_there_and_back(sums, 200, -next_towards(format, INFINITY, 0));
    add_there_and_back(sums, 17000, next_towards(format, 2, 0));
    return sums;
}

static void assert_sum(const Sums *sums, int begin, int end, double got, const char *what) {
    MPFR_DECL_INIT(exact, EXACT_BITS);
    mpfr_set_zero(exact, 1);
    for (int i = begin; i < end; i++) mpfr_add_d(exact, exact, sums->x[i], MPFR_RNDN);
    double want = nearest_to_exact(sums->format, exact);
    ck_assert_msg(same_float(got, want), "%s, %s: %d values from %a on gave %a, not %a", what,
                  sums->format->name, end - begin, sums->x[begin], got, want);
}

/* A kernel's body that gives each list's sum in y[s]. */
typedef struct Position {
    const char *name, *output, *body;
    int longest;
    const char *settings;
    bool reads_half_way; /* and the sum of the list's first half in half[s] */
} Position;

#define OPEN_EACH " s in 0..m { let first = offsets[s]; let end = offsets[s + 1]; var total: exact_sum<T>"
#define FEED_ALL "forall i in first..end { total <- x[i]; }"
#define FEED_AND_READ                                                                                        \
    "; let middle = (first + end) / 2; forall i in first..middle { total <- x[i]; } half[s] = total;"        \
    "forall i in middle..end { total <- x[i]; } y[s] = total; }"
#define FEED_AFTER_START                                                                                     \
    " = first < end ? x[first] : 0; forall i in first + 1..end { total <- x[i]; } y[s] = total; }"
#define OWN_VALUE "; let i = first + global_idx(); let v = i < end ? x[i] : 0;"
#define KEEP_LAST(index) "if global_idx() == " #index " { y[s + global_idx() - " #index "] = all; } }"

static const Position positions[] = {
    {"phases", "T", "for" OPEN_EACH ";" FEED_ALL "y[s] = total; }", MOST_ITEMS, "grid_size=3", false},
    {"segments", "T", "forall" OPEN_EACH ";" FEED_ALL "y[s] = total; }", MOST_ITEMS, "", false},
    {"segments in odd blocks", "T", "forall" OPEN_EACH ";" FEED_ALL "y[s] = total; }", MOST_ITEMS,
     "block_size=45", false},
    {"one thread", "T", "forall" OPEN_EACH "; for i in first..end { total <- x[i]; } y[s] = total; }",
     MOST_ITEMS, "", false},
    {"runs", "T",
     "forall s in 0..m { y[s] = 0; }"
     "forall r, first, end in runs(key) { var total: exact_sum<T>;" FEED_ALL "y[key[first]] = total; }",
     MOST_ITEMS, "", false},
    {"groups", "exact_sum<T>", "forall i in 0..n { y[key[i]] <- x[i]; }", MOST_ITEMS, "", false},
    {"groups from an inner loop", "exact_sum<T>",
     "forall s in 0..m { forall i in offsets[s]..offsets[s + 1] { y[s] <- x[i]; } }", MOST_ITEMS, "", false},
    {"many groups", "T",
     "global bins: [100 * m]exact_sum<T>; forall i in 0..n { bins[100 * key[i]] <- x[i]; }"
     "forall s in 0..m { y[s] = bins[100 * s]; }",
     MOST_ITEMS, "", false},
    {"slots", "T",
     "for" OPEN_EACH "; forall i in first..end { atomic_accumulate(total, x[i]); } y[s] = total; }",
     MOST_ITEMS, "num_slots=5 grid_size=3", false},
    {"slots of the thread level", "T",
     "for" OPEN_EACH OWN_VALUE "atomic_accumulate(total, v); y[s] = total; }", 500,
     "block_size=100 grid_size=5", false},
    {"warp_reduce", "T", "for" OPEN_EACH OWN_VALUE "let all = warp_reduce(exact_sum, v);" KEEP_LAST(31), 32,
     "block_size=64 grid_size=1", false},
    {"block_reduce", "T", "for" OPEN_EACH OWN_VALUE "let all = block_reduce(exact_sum, v);" KEEP_LAST(99),
     100, "block_size=100 grid_size=2", false},
    {"reduce_and_broadcast", "T",
     "for" OPEN_EACH OWN_VALUE "let all = reduce_and_broadcast(v, total);" KEEP_LAST(499), 500,
     "block_size=100 grid_size=5", false},
    {"start values of phases", "T", "for" OPEN_EACH FEED_AFTER_START, 3000, "grid_size=3", false},
    {"start values of segments", "T", "forall" OPEN_EACH FEED_AFTER_START, MOST_ITEMS, "", false},
    {"reads between phases", "T", "for" OPEN_EACH FEED_AND_READ, 3000, "grid_size=3", true},
    {"reads between launches", "T", "for" OPEN_EACH FEED_AND_READ, 3000,
     "grid_size=2 use_cooperative=false use_software_barrier=false", true},
    {"reads between inner loops", "T", "forall" OPEN_EACH FEED_AND_READ, MOST_ITEMS, "", true},
};

static Fixture open_for(const Format *format, const char *source, const char *settings) {
    char options[256];
    snprintf(options, sizeof options, "%s %s", format->define, settings);
    return fixture_open(source, options);
}

START_TEST(is_exact_in_each_position) {
    const Position *position = &positions[_i / FORMAT_COUNT];
    const Format *format = &formats[_i % FORMAT_COUNT];
    char source[1024];
    snprintf(source, sizeof source,
             "type T = f32; kernel sums(x: [n]T, key: [n]i32, offsets: [m + 1]i32, out y: [m]%s, out half: "
             "[m]T) {%s}",
             position->output, position->body);
    Fixture fixture = open_for(format, source, position->settings);
    Sums *sums = make_sums(format, position->longest);
    int m = sums->count, n = sums->offsets[m];
    void *x = packed(format, sums->x, (size_t)n), *y = packed(format, NULL, (size_t)m),
         *half = packed(format, NULL, (size_t)m);
    fixture_run(&fixture, (int64_t[]){n, m}, (void *[]){x, sums->key, sums->offsets, y, half});
    for (int s = 0; s < m; s++) {
        int first = sums->offsets[s], end = sums->offsets[s + 1];
        assert_sum(sums, first, end, item_of(format, y, (size_t)s), position->name);
        if (position->reads_half_way)
            assert_sum(sums, first, (first + end) / 2, item_of(format, half, (size_t)s), position->name);
    }
    free(half);
    free(y);
    free(x);
    free(sums);
    fixture_close(&fixture);
}
END_TEST

static const char *const flat_settings[] = {"", "block_size=1 grid_size=1",
                                            "block_size=100 grid_size=13 size_limit=7000",
                                            "combine=host num_slots=3"};

/* Each list's first value is the start of `rest` and of `slots`. */
START_TEST(is_exact_in_a_flat_loop) {
    static const char source[] =
        "type T = f32;\n"
        "kernel flat(x: [n]T, out all: exact_sum<T>, inout rest: exact_sum<T>, inout slots: exact_sum<T>) {\n"
        "    forall i in 0..n { all <- x[i]; if i > 0 { rest <- x[i]; atomic_accumulate(slots, x[i]); } }\n"
        "}";
    const Format *format = &formats[_i % FORMAT_COUNT];
    const char *settings = flat_settings[_i / FORMAT_COUNT];
    Fixture fixture = open_for(format, source, settings);
    Sums *sums = make_sums(format, MOST_ITEMS);
    for (int s = 0; s < sums->count; s++) {
        int first = sums->offsets[s], end = sums->offsets[s + 1];
        double start = first < end ? sums->x[first] : 0;
        void *args[4] = {packed(format, sums->x + first, (size_t)(end - first))};
        for (int i = 1; i < 4; i++) args[i] = packed(format, &start, 1);
        fixture.misalignment = (size_t)s % 4;
        fixture_run(&fixture, &(int64_t){end - first}, args);
        for (int i = 1; i < 4; i++) assert_sum(sums, first, end, item_of(format, args[i], 0), settings);
        for (int i = 0; i < 4; i++) free(args[i]);
    }
    free(sums);
    fixture_close(&fixture);
}
END_TEST

/* The last feed takes the rounded total back, which leaves what rounding would have hidden. */
static const char *const long_loops[] = {
    "forall i in 0..n { y[0] <- v; } y[0] <- back;",
    "var total: exact_sum<T>; forall i in 0..n { total <- v; } total <- back; y[0] <- total;",
    "forall s in 0..1 { var total: exact_sum<T> = back; forall i in 0..n { total <- v; } y[s] <- total; }",
};

START_TEST(takes_more_than_four_billion_feeds) {
    if (!testing_on_gpu() || testing_under_compute_sanitizer()) SKIP("needs a GPU at full speed");
    const Format *format = &formats[_i % FORMAT_COUNT];
    char source[512];
    snprintf(source, sizeof source,
             "type T = f32; kernel many(n: i64, v: T, back: T, out y: [m]exact_sum<T>) {%s}",
             long_loops[_i / FORMAT_COUNT]);
    int64_t n = ((int64_t)1 << 32) + 123456789;
    double values[3] = {next_towards(format, 2, 0)};
    MPFR_DECL_INIT(exact, EXACT_BITS);
    mpfr_set_d(exact, values[0], MPFR_RNDN);
    mpfr_mul_si(exact, exact, n, MPFR_RNDN);
    values[1] = -nearest_to_exact(format, exact);
    mpfr_add_d(exact, exact, values[1], MPFR_RNDN);
    char *items = packed(format, values, 3);
    Fixture fixture = fixture_open(source, format->define);
    fixture_run(&fixture, &(int64_t){1},
                (void *[]){&n, items, items + format->size, items + 2 * format->size});
    ck_assert_double_eq(item_of(format, items, 2), nearest_to_exact(format, exact));
    fixture_close(&fixture);
    free(items);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("exact_sum");
    TCase *tests = add_case(suite, "positions");
    tcase_add_loop_test(tests, is_exact_in_a_flat_loop, 0, COUNT_OF(flat_settings) * FORMAT_COUNT);
    tcase_add_loop_test(tests, is_exact_in_each_position, 0, COUNT_OF(positions) * FORMAT_COUNT);
    tcase_add_loop_test(tests, takes_more_than_four_billion_feeds, 0, COUNT_OF(long_loops) * FORMAT_COUNT);
    return run_suite(suite);
}
