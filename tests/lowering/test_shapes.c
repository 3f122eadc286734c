/* Nested loops of random shapes, bodies, reducers and settings, against plain loops.
 * `test_shapes FIRST COUNT` tries other seeds. */
#include <stdlib.h>
#include <string.h>

#include "tests/lowering/joins.h"
#include "tests/lowering/trials.h"

typedef enum Shape { SEGMENTS, RUNS, ROWS, COLUMNS, MIDDLE_AXIS, SHAPE_COUNT } Shape;

/* Each head names the outer iteration `s` and its range lo..hi; `index` is that of item `i`. */
static const struct {
    const char *dimensions, *head, *index;
} shapes[SHAPE_COUNT] = {
    [SEGMENTS] = {"items", "forall s in 0..m { let lo = i64(begin[s]); let hi = i64(end[s]);", "i"},
    [RUNS] = {"items", "forall s, lo, hi in runs(key) {", "i"},
    [ROWS] = {"m, n", "forall s in 0..m { let lo = 0; let hi = n;", "s, i"},
    [COLUMNS] = {"n, m", "forall s in 0..m { let lo = 0; let hi = n;", "i, s"},
    [MIDDLE_AXIS] = {"m / 6, n, 2, 3", "forall s in 0..m { let lo = 0; let hi = n;",
                     "s / 6, i, s / 3 % 2, s % 3"},
};

typedef struct KeyType {
    const char *declaration;
    int size;
} KeyType;

static const KeyType key_types[] = {{"type Key = i32;", 4},
                                    {"type Key = u8;", 1},
                                    {"type Key = f16;", 2},
                                    {"type Key = f64;", 8},
                                    {"struct Key { a: u8, b: i8, c: u8 }", 3},
                                    {"struct Key { a: f32, b: u32, c: i32 }", 12},
                                    {"struct Key { a: i64, b: f64, c: u64 }", 24}};

typedef struct Batch {
    Shape shape;
    int64_t m, n, items;
    int32_t *begin, *end;
    char *key;
    uint32_t *x;
} Batch;

typedef struct Results {
    uint32_t *z;
    Pair *y;
    int64_t *numbers;
    uint32_t salt;
} Results;

/* One outer iteration of the plain loops. */
typedef struct Iteration {
    const Batch *batch;
    Pair (*join)(Pair, Pair);
    Results *results;
    Pair *all;
    int64_t s, lo, hi;
} Iteration;

static int64_t place(const Iteration *it, int64_t i) {
    const Batch *batch = it->batch;
    switch (batch->shape) {
    case ROWS: return it->s * batch->n + i;
    case COLUMNS: return i * batch->m + it->s;
    case MIDDLE_AXIS: return (it->s / 6 * batch->n + i) * 6 + it->s % 6;
    default: return i;
    }
}

static uint32_t item(const Iteration *it, int64_t i) {
    return it->batch->x[place(it, i)] ^ it->results->salt;
}

/* ---- Bodies, in which $ stands for the index ---- */

static const char one_pass[] = "var own: join = pair_of(u32(s));\n"
                               "var total: sum<i64>;\n"
                               "var best: argmax<u32>;\n"
                               "forall i in lo..hi {\n"
                               "    let v = x[$] ^ salt;\n"
                               "    own <- pair_of(v); total <- v; best <- (v & 1023, i);\n"
                               "}\n"
                               "y[s] = own; numbers[s] += total + best.index; all <- own;\n";

static void run_one_pass(const Iteration *it) {
    Pair own = pair_of((uint32_t)it->s);
    int64_t best = -1;
    for (int64_t i = it->lo; i < it->hi; i++) {
        own = it->join(own, pair_of(item(it, i)));
        it->results->numbers[it->s] += item(it, i);
        if (best < 0 || (item(it, i) & 1023) > (item(it, best) & 1023)) best = i;
    }
    it->results->y[it->s] = own;
    it->results->numbers[it->s] += best;
    *it->all = it->join(*it->all, own);
}

/* The last loop reads what other threads stored in the one before, and both levels feed `all`. */
static const char three_passes[] = "var top: max<u32>;\n"
                                   "forall i in lo..hi { top <- x[$] ^ salt; }\n"
                                   "all <- pair_of(top);\n"
                                   "forall i in lo..hi { z[$] += top - x[$]; }\n"
                                   "forall j in lo..hi { let i = hi - 1 - (j - lo); all <- pair_of(z[$]); }\n"
                                   "all <- pair_of(u32(s)); numbers[s] += 1;\n";

static void run_three_passes(const Iteration *it) {
    uint32_t top = 0, *z = it->results->z;
    for (int64_t i = it->lo; i < it->hi; i++) top = item(it, i) > top ? item(it, i) : top;
    *it->all = it->join(*it->all, pair_of(top));
    for (int64_t i = it->lo; i < it->hi; i++) z[place(it, i)] += top - it->batch->x[place(it, i)];
    for (int64_t i = it->hi - 1; i >= it->lo; i--) *it->all = it->join(*it->all, pair_of(z[place(it, i)]));
    *it->all = it->join(*it->all, pair_of((uint32_t)it->s));
    it->results->numbers[it->s]++;
}

static const char winding[] = "if s % 5 == 3 { continue; }\n"
                              "var own: join = pair_of(salt);\n"
                              "for pass in 0..3 {\n"
                              "    forall i in lo + pass..hi {\n"
                              "        let v = x[$] ^ salt;\n"
                              "        if v % 3 == 0 { continue; }\n"
                              "        own <- pair_of(v);\n"
                              "    }\n"
                              "    if own.b % 4 < 2 { break; }\n"
                              "    numbers[s] += 1;\n"
                              "    if own.b % 4 == 2 { continue; }\n"
                              "    all <- own;\n"
                              "}\n"
                              "if own.b % 2 == 0 { y[s] = own; } else {\n"
                              "    forall i in lo..min(hi, lo + 40) { all <- pair_of(x[$] ^ salt); }\n"
                              "}\n";

static void run_winding(const Iteration *it) {
    if (it->s % 5 == 3) return;
    Pair own = pair_of(it->results->salt);
    for (int pass = 0; pass < 3; pass++) {
        for (int64_t i = it->lo + pass; i < it->hi; i++)
            if (item(it, i) % 3 != 0) own = it->join(own, pair_of(item(it, i)));
        if (own.b % 4 < 2) break;
        it->results->numbers[it->s]++;
        if (own.b % 4 == 3) *it->all = it->join(*it->all, own);
    }
    if (own.b % 2 == 0) it->results->y[it->s] = own;
    for (int64_t i = it->lo; own.b % 2 && i < it->hi && i < it->lo + 40; i++)
        *it->all = it->join(*it->all, pair_of(item(it, i)));
}

typedef struct Body {
    const char *source;
    void (*run)(const Iteration *it);
    bool stores_items;
} Body;

static const Body bodies[] = {
    {one_pass, run_one_pass, false}, {three_passes, run_three_passes, true}, {winding, run_winding, false}};

static const char *with_index(const char *body, const char *index) {
    const char *mark = strchr(body, '$');
    return mark ? text("%.*s%s%s", (int)(mark - body), body, index, with_index(mark + 1, index)) : body;
}

static const char *source_of(Shape shape, const Body *body, const Join *join, bool has_rounds) {
    return text(
        "%skernel shaped(x: [%s]u32, begin: [m]i32, end: [m]i32, key: [items]Key, rounds: i64,\n"
        "    unused: [n]u8, inout z: [%s]u32, inout y: [m]Pair, inout numbers: [m]i64, out last: u32) {\n"
        "var salt: u32 = 1;\n"
        "%s\n"
        "var all: join = pair_of(salt);\n"
        "%s\n%s}\n"
        "salt = all.a + all.b;\n"
        "%s last = salt; }\n",
        join->source, shapes[shape].dimensions, shapes[shape].dimensions,
        has_rounds ? "for round in 0..rounds {" : "", shapes[shape].head,
        with_index(body->source, shapes[shape].index), has_rounds ? "}" : "");
}

/* ---- Data ---- */

/* How many ranges, and how long. The last rows leave blocks idle, which then help. */
static const struct {
    int most_ranges, shortest, longest;
} spreads[] = {{3, 0, 3},       {3000, 0, 2},     {700, 1, 20},      {100, 0, 300},
               {40, 500, 1100}, {6, 4000, 13000}, {3, 20000, 60000}, {1, 60000, 300000}};

static void draw_ranges(uint64_t *state, Batch *batch, int shortest, int longest, bool may_overlap) {
    int32_t at = 0, outlier = draw_chance(state, 30) ? draw_between(state, 0, (int)batch->m) : -1;
    for (int32_t s = 0; s < batch->m; s++) {
        int length = s == outlier ? draw_between(state, 4000, 30000) : draw_between(state, shortest, longest);
        if (batch->shape == RUNS && length == 0) length = 1;
        if (batch->shape == SEGMENTS && draw_chance(state, 20))
            at += draw_between(state, may_overlap ? -at : 0, 5);
        bool is_backwards = batch->shape == SEGMENTS && draw_chance(state, 5);
        batch->begin[s] = is_backwards ? at + length : at;
        batch->end[s] = is_backwards ? at : at + length;
        at += length;
        if (at > batch->items) batch->items = at;
    }
}

static Batch draw_batch(uint64_t *state, Shape shape, int key_size, bool may_overlap) {
    int spread = draw_between(state, 0, COUNT_OF(spreads) - 1);
    int shortest = spreads[spread].shortest, longest = spreads[spread].longest;
    Batch batch = {.shape = shape, .m = draw_between(state, spread ? 1 : 0, spreads[spread].most_ranges)};
    if (shape == MIDDLE_AXIS) batch.m = (batch.m + 5) / 6 * 6;
    batch.begin = NEW_ITEMS(int32_t, batch.m);
    batch.end = NEW_ITEMS(int32_t, batch.m);
    if (shape == SEGMENTS || shape == RUNS) {
        draw_ranges(state, &batch, shortest, longest, may_overlap);
    } else {
        batch.n = draw_between(state, shortest, longest) / (shape == MIDDLE_AXIS && longest > 20000 ? 6 : 1);
        batch.items = batch.m * batch.n;
        for (int64_t s = 0; s < batch.m; s++) batch.end[s] = (int32_t)batch.n;
    }
    batch.x = random_words(state, batch.items);
    batch.key = NEW_ITEMS(char, batch.items *key_size);
    int byte = draw_between(state, 0, key_size - 1);
    for (int32_t s = 0; shape == RUNS && s < batch.m; s++)
        for (int32_t i = batch.begin[s]; i < batch.end[s]; i++)
            batch.key[i * key_size + byte] = (char)(s % 3);
    return batch;
}

static const char *draw_options(uint64_t *state, Shape shape) {
    static const char *const methods[] = {"direct", "vectorize", "transpose", "warp_transpose"};
    static const char *const algorithms[] = {"warp_shuffle", "raking", "tree"};
    static const int block_sizes[] = {1, 3, 24, 32, 33, 64, 100, 128, 500, 1024};
    const char *choices[] = {
        text("block_size=%d", DRAW_FROM(state, block_sizes)),
        text("items_per_thread=%d", draw_between(state, 1, 9)),
        text("tiles_per_block=%d", draw_between(state, 1, 5)),
        text("load_keys_method=%s", DRAW_FROM(state, methods)),
        text("load_values_method=%s", DRAW_FROM(state, methods)),
        text("block_algorithm=%s", DRAW_FROM(state, algorithms)),
        text("size_limit=%d", draw_between(state, 20, 200) * (shape == RUNS ? 47 : 1)),
        "scan_algorithm=reduce_then_scan",
        "bounds_checks=false",
        "--arch=sm_60",
    };
    const char *options = "";
    for (int i = 0; i < COUNT_OF(choices); i++)
        if (draw_chance(state, i ? 25 : 60)) options = text("%s %s", options, choices[i]);
    return options;
}

/* ---- The property ---- */

static Results new_results(const Batch *batch) {
    return (Results){NEW_ITEMS(uint32_t, batch->items), NEW_ITEMS(Pair, batch->m),
                     NEW_ITEMS(int64_t, batch->m), 1};
}

static Results run_plainly(const Batch *batch, const Body *body, const Join *join, int64_t rounds) {
    Results results = new_results(batch);
    for (int64_t round = 0; round < rounds; round++) {
        Pair all = pair_of(results.salt);
        for (int64_t s = 0; s < batch->m; s++)
            body->run(&(Iteration){batch, join->apply, &results, &all, s, batch->begin[s], batch->end[s]});
        results.salt = all.a + all.b;
    }
    return results;
}

static Results run_on_device(Fixture *fixture, const Batch *batch, int64_t rounds) {
    const rdsl_signature *signature = rdsl_kernel_signature(fixture->kernel);
    int64_t sizes[3] = {0};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        char initial = signature->sizes[i][0];
        sizes[i] = initial == 'm' ? batch->m : initial == 'n' ? batch->n : batch->items;
    }
    Results results = new_results(batch);
    run_kernel(fixture, sizes,
               ARGS(batch->x, batch->begin, batch->end, batch->key, &rounds, NEW_ITEMS(char, batch->n),
                    results.z, results.y, results.numbers, &results.salt));
    return results;
}

START_TEST(agrees_with_plain_loops) {
    static const int grids[] = {0, 0, 1, 2, 3, 4, 9, 40};
    uint64_t state = (uint64_t)_i;
    Shape shape = (Shape)(_i % SHAPE_COUNT);
    const Body *body = &bodies[_i % COUNT_OF(bodies)];
    const Join *join = &DRAW_FROM(&state, joins);
    const KeyType *key = &key_types[_i % COUNT_OF(key_types)];
    int64_t rounds = draw_between(&state, 1, 2);
    const char *source = text("%s\n%s", key->declaration, source_of(shape, body, join, rounds > 1));
    Fixture fixture = open_kernel(source, draw_options(&state, shape), _i);
    for (int trial = 0; trial < rows_to_try(2, 24); trial++) {
        if (trial % 2 == 0)
            launch_with(&fixture, draw_between(&state, 0, MODE_COUNT - 1), DRAW_FROM(&state, grids), "");
        fixture.misalignment = (size_t)draw_between(&state, 0, 3);
        Batch batch = draw_batch(&state, shape, key->size, !body->stores_items);
        Results expected = run_plainly(&batch, body, join, rounds);
        Results got = run_on_device(&fixture, &batch, rounds);
        EXPECT_ITEMS(got.y, expected.y, batch.m);
        EXPECT_ITEMS(got.numbers, expected.numbers, batch.m);
        EXPECT_ITEMS(got.z, expected.z, batch.items);
        EXPECT_SAME(got.salt, expected.salt);
    }
    fixture_close(&fixture);
}
END_TEST

/* The CPU device is twenty times slower under a sanitizer. */
#ifdef __SANITIZE_ADDRESS__
enum { SEEDS = 15 };
#else
enum { SEEDS = 105 };
#endif

int main(int argc, char **argv) {
    int first = argc == 3 ? (int)strtol(argv[1], NULL, 10) : 0;
    int count = argc == 3 ? (int)strtol(argv[2], NULL, 10) : rows_to_try(SEEDS, 6);
    Suite *suite = suite_create("shapes");
    tcase_add_loop_test(add_trials(suite, "random"), agrees_with_plain_loops, first, first + count);
    return run_suite(suite);
}
