/* Rows that several loops read, at each class of width, against plain C. A row's bits must not depend on its
 * batch, its address or the architecture. */
#include <math.h>
#include <string.h>

#include "tests/lowering/trials.h"

/* Every kernel also saves a row's scale in f32, which shows changes of grouping that bf16 would hide. */
#define KERNEL(parameters, body)                                                                             \
    "type T = f32; kernel rows(" parameters ", out scales: [m]f32) {"                                        \
    "    forall r in 0..m {" body " scales[r] = scale; }"                                                    \
    "}"

static const char SOFTMAX[] = KERNEL("x: [m, n]T, out y: [m, n]T", //
                                     "var top: max<f32>;"
                                     "forall c in 0..n { top <- x[r, c]; }"
                                     "var mass: sum<f32>;"
                                     "forall c in 0..n { mass <- exp(x[r, c] - top); }"
                                     "let scale = 1 / mass;"
                                     "forall c in 0..n { y[r, c] = exp(x[r, c] - top) * scale; }");

/* The number of columns shapes their trees, so here a batch is of whole matrices. */
static const char COLUMN_SOFTMAX[] =
    "type T = f32;"
    "kernel columns(x: [m, n, k]T, out y: [m, n, k]T, out scales: [m, k]f32) {"
    "    forall b in 0..m, c in 0..k {"
    "        var top: max<f32>;"
    "        forall r in 0..n { top <- x[b, r, c]; }"
    "        var mass: sum<f32>;"
    "        forall r in 0..n { mass <- exp(x[b, r, c] - top); }"
    "        let scale = 1 / mass;"
    "        forall r in 0..n { y[b, r, c] = exp(x[b, r, c] - top) * scale; }"
    "        scales[b, c] = scale;"
    "    }"
    "}";

static const char ONLINE_SOFTMAX[] =
    "struct Scaled { top: f32, mass: f32 }"
    "reducer add_scaled(a: Scaled, b: Scaled) -> Scaled identity Scaled(-inf, 0) commutative {"
    "    let top = max(a.top, b.top);"
    "    return Scaled(top, a.mass * exp(a.top - top) + b.mass * exp(b.top - top));"
    "}" KERNEL("x: [m, n]T, out y: [m, n]T", //
               "var all: add_scaled;"
               "forall c in 0..n { all <- Scaled(x[r, c], 1); }"
               "let scale = 1 / all.mass;"
               "forall c in 0..n { y[r, c] = exp(x[r, c] - all.top) * scale; }");

static const char MASKED_SOFTMAX[] =
    KERNEL("x: [m, n]T, keep: [m, n]u8, out y: [m, n]T", //
           "var top: max<f32>;"
           "forall c in 0..n { if keep[r, c] != 0 { top <- x[r, c]; } }"
           "var mass: sum<f32>;"
           "forall c in 0..n { if keep[r, c] != 0 { mass <- exp(x[r, c] - top); } }"
           "let scale = 1 / mass;"
           "forall c in 0..n { y[r, c] = keep[r, c] != 0 ? exp(x[r, c] - top) * scale : 0; }");

static const char CROSS_ENTROPY[] =
    KERNEL("x: [m, n]T, label: [m]i32, out y: [m, n]T, out loss: sum<f32>", //
           "var top: max<f32>;"
           "forall c in 0..n { top <- x[r, c]; }"
           "var mass: sum<f32>;"
           "forall c in 0..n { mass <- exp(x[r, c] - top); }"
           "loss <- log(mass) + (top - x[r, label[r]]);"
           "let scale = 1 / mass;"
           "forall c in 0..n { y[r, c] = exp(x[r, c] - top) * scale - f32(c == label[r]); }");

static const char LAYER_NORM[] =
    KERNEL("x: [m, n]T, gain: [n]T, bias: [n]T, out y: [m, n]T", //
           "var total: sum<f32>;"
           "forall c in 0..n { total <- x[r, c]; }"
           "let mean = total / f32(n);"
           "var squares: sum<f32>;"
           "forall c in 0..n { squares <- (x[r, c] - mean) * (x[r, c] - mean); }"
           "let scale = rsqrt(squares / f32(n) + 0.125);"
           "forall c in 0..n { y[r, c] = (x[r, c] - mean) * scale * gain[c] + bias[c]; }");

/* What it reads back of `y` has been rounded to T. */
static const char RESIDUAL_NORM[] =
    KERNEL("x: [m, n]T, gain: [n]T, inout y: [m, n]T", //
           "var squares: sum<f32>;"
           "forall c in 0..n { y[r, c] += x[r, c]; squares <- y[r, c] * y[r, c]; }"
           "let scale = rsqrt(squares / f32(n) + 0.125);"
           "forall c in 0..n { y[r, c] = y[r, c] * scale * gain[c]; }");

enum { NEWEST = 90, WITH_CHECKER = 6 };
static const double EPSILON = 0.125, F32_TOLERANCE = 5e-6, BF16_HALF_ULP = 0x1p-8;

/* Inputs, row by row even where the kernel goes down columns. The values are exact in T. */
typedef struct Batch {
    bool is_bf16;
    int64_t m, n;
    int64_t columns; /* rows that the kernel gets interleaved, as the columns of one matrix; or 1 */
    float *x, *y, *gain, *bias;
    uint8_t *keep;
    int32_t *label;
} Batch;

typedef struct Expected {
    double *y, scale, loss;
    double cancelled; /* the size of terms that may cancel in an item of y */
} Expected;

typedef struct Job {
    const char *name, *source;
    void (*reference)(const Batch *batch, int64_t r, Expected *row);
} Job;

/* The outputs for a batch's last `m` rows. */
typedef struct Results {
    int64_t m;
    float *y, *scales, loss;
} Results;

static float rounded(const Batch *batch, double value) {
    int exponent;
    double fraction = frexpf((float)value, &exponent);
    return (float)(batch->is_bf16 ? ldexp(nearbyint(ldexp(fraction, 8)), exponent - 8) : value);
}

static void softmax_of(const float *x, const uint8_t *keep, int64_t n, Expected *row) {
    double top = -INFINITY, mass = 0;
    for (int64_t c = 0; c < n; c++)
        if (!keep || keep[c]) top = fmax(top, x[c]);
    for (int64_t c = 0; c < n; c++) mass += row->y[c] = !keep || keep[c] ? exp(x[c] - top) : 0;
    for (int64_t c = 0; c < n; c++) row->y[c] /= mass;
    row->scale = 1 / mass;
}

static void softmax(const Batch *batch, int64_t r, Expected *row) {
    softmax_of(batch->x + r * batch->n, NULL, batch->n, row);
}

static void masked_softmax(const Batch *batch, int64_t r, Expected *row) {
    softmax_of(batch->x + r * batch->n, batch->keep + r * batch->n, batch->n, row);
}

static void cross_entropy(const Batch *batch, int64_t r, Expected *row) {
    softmax(batch, r, row);
    row->cancelled = row->y[batch->label[r]];
    row->loss = -log(row->y[batch->label[r]]);
    row->y[batch->label[r]] -= 1;
}

/* Normalises what is in `row->y`. */
static void rms_norm(const Batch *batch, Expected *row) {
    double squares = 0;
    for (int64_t c = 0; c < batch->n; c++) squares += row->y[c] * row->y[c];
    row->scale = 1 / sqrt(squares / (double)batch->n + EPSILON);
    for (int64_t c = 0; c < batch->n; c++) row->y[c] *= row->scale * batch->gain[c];
}

static void layer_norm(const Batch *batch, int64_t r, Expected *row) {
    const float *x = batch->x + r * batch->n;
    double total = 0;
    for (int64_t c = 0; c < batch->n; c++) total += x[c];
    for (int64_t c = 0; c < batch->n; c++) row->y[c] = x[c] - total / (double)batch->n;
    rms_norm(batch, row);
    for (int64_t c = 0; c < batch->n; c++) row->y[c] += batch->bias[c];
    row->cancelled = 1;
}

static void residual_norm(const Batch *batch, int64_t r, Expected *row) {
    const float *x = batch->x + r * batch->n, *y = batch->y + r * batch->n;
    for (int64_t c = 0; c < batch->n; c++) row->y[c] = rounded(batch, y[c] + x[c]);
    rms_norm(batch, row);
}

static const Job ROW_JOBS[] = {{"softmax", SOFTMAX, softmax},
                               {"layer norm", LAYER_NORM, layer_norm},
                               {"online softmax", ONLINE_SOFTMAX, softmax},
                               {"residual norm", RESIDUAL_NORM, residual_norm},
                               {"masked softmax", MASKED_SOFTMAX, masked_softmax},
                               {"cross entropy", CROSS_ENTROPY, cross_entropy}};
static const Job COLUMN_JOB = {"column softmax", COLUMN_SOFTMAX, softmax};

static float *random_items(const Batch *batch, uint64_t *state, int64_t count, double least, double most) {
    float *items = NEW_ITEMS(float, count);
    for (int64_t i = 0; i < count; i++) items[i] = rounded(batch, draw_real(state, least, most));
    return items;
}

static Batch random_batch(bool is_bf16, int64_t m, int64_t n, int64_t columns) {
    uint64_t state = (uint64_t)(m * n);
    Batch batch = {is_bf16, m, n, columns, .keep = NEW_ITEMS(uint8_t, m * n), .label = NEW_ITEMS(int32_t, m)};
    batch.x = random_items(&batch, &state, m * n, -5, 3);
    batch.y = random_items(&batch, &state, m * n, -1, 1);
    batch.gain = random_items(&batch, &state, columns * n, 0.5, 1.5);
    batch.bias = random_items(&batch, &state, columns * n, -1, 1);
    for (int64_t i = 0; i < m * n; i++) batch.keep[i] = draw_chance(&state, 70);
    for (int64_t r = 0; r < m; r++) {
        batch.label[r] = draw_between(&state, 0, (int)n - 1);
        /* Both ends weigh enough that losing one, or counting it twice, shows at any width. */
        for (int64_t end = r * n; end < (r + 1) * n; end += n - 1) {
            batch.x[end] = rounded(&batch, log((double)n) - draw_real(&state, 0, 1));
            batch.keep[end] = 1;
        }
    }
    return batch;
}

/* Where an item's bytes start in a float: a bf16 is the upper half. */
static size_t first_byte(const Batch *batch) {
    return batch->is_bf16 ? 2 : 0;
}

static size_t place_in_kernel(const Batch *batch, int64_t i) {
    if (batch->columns == 1) return (size_t)i;
    int64_t r = i / batch->n, column = r % batch->columns;
    return (size_t)((r - column) * batch->n + i % batch->n * batch->columns + column);
}

static void *packed(const Batch *batch, const float *rows, int64_t m) {
    size_t size = sizeof(float) - first_byte(batch);
    char *items = test_memory(m * batch->n, size);
    for (int64_t i = 0; i < m * batch->n; i++)
        memcpy(items + place_in_kernel(batch, i) * size, (const char *)&rows[i] + first_byte(batch), size);
    return items;
}

static float *unpacked(const Batch *batch, const char *items, int64_t m) {
    size_t size = sizeof(float) - first_byte(batch);
    float *rows = NEW_ITEMS(float, m * batch->n);
    for (int64_t i = 0; i < m * batch->n; i++)
        memcpy((char *)&rows[i] + first_byte(batch), items + place_in_kernel(batch, i) * size, size);
    return rows;
}

static Results run_last_rows(Fixture *fixture, const Batch *batch, int64_t m) {
    int64_t first = batch->m - m, n = batch->n;
    Results results = {m, .scales = NEW_ITEMS(float, m)};
    void *y = packed(batch, batch->y + first * n, m);
    const struct {
        const char *name;
        void *data;
    } arrays[] = {{"x", packed(batch, batch->x + first * n, m)},
                  {"gain", packed(batch, batch->gain, batch->columns)},
                  {"bias", packed(batch, batch->bias, batch->columns)},
                  {"keep", batch->keep + first * n},
                  {"label", batch->label + first},
                  {"y", y},
                  {"scales", results.scales},
                  {"loss", &results.loss}};
    const rdsl_signature *signature = rdsl_kernel_signature(fixture->kernel);
    void *args[COUNT_OF(arrays)] = {0};
    for (size_t p = 0; p < signature->param_count; p++)
        for (int a = 0; a < COUNT_OF(arrays); a++)
            if (strcmp(signature->params[p]->name, arrays[a].name) == 0) args[p] = arrays[a].data;
    run_kernel(fixture, SIZES(m / batch->columns, n, batch->columns), args);
    results.y = unpacked(batch, y, m);
    return results;
}

static void expect_near(const Job *job, const char *name, int64_t at, double got, double expected,
                        double error) {
    if (!(fabs(got - expected) <= error))
        ck_abort_msg("%s: item %lld of %s is %.9g, not %.9g %s", job->name, (long long)at, name, got,
                     expected, circumstances());
}

static void expect_right(const Job *job, const Batch *batch, Results got) {
    double tolerance = F32_TOLERANCE + (batch->is_bf16 ? BF16_HALF_ULP : 0), loss = 0;
    Expected row = {.y = NEW_ITEMS(double, batch->n)};
    for (int64_t r = 0, i = 0; r < got.m; r++) {
        job->reference(batch, batch->m - got.m + r, &row);
        expect_near(job, "scales", r, got.scales[r], row.scale, F32_TOLERANCE * row.scale);
        for (int64_t c = 0; c < batch->n; c++, i++)
            expect_near(job, "y", i, got.y[i], row.y[c],
                        tolerance * fabs(row.y[c]) + F32_TOLERANCE * row.cancelled);
        loss += row.loss;
    }
    expect_near(job, "loss", 0, got.loss, loss, F32_TOLERANCE * (loss + 1));
}

/* `got` may have fewer rows. */
static void expect_same_bits(const Job *job, const Batch *batch, Results got, Results first) {
    int64_t skipped = first.m - got.m;
    expect_bytes(text("%s: scales", job->name), got.scales, first.scales + skipped, got.m, sizeof(float));
    expect_bytes(text("%s: y", job->name), got.y, first.y + skipped * batch->n, got.m * batch->n,
                 sizeof(float));
    if (!skipped) expect_bytes(text("%s: loss", job->name), &got.loss, &first.loss, 1, sizeof(float));
}

/* A batch, and what the first architecture made of it. */
typedef struct Trial {
    Batch batch;
    Results whole, alone;
} Trial;

/* The CPU device repeats only the last row of a large batch. */
static Results to_repeat(const Trial *trial) {
    return testing_on_gpu() || trial->batch.m * trial->batch.n < 20000 ? trial->whole : trial->alone;
}

static void try_again(Fixture *fixture, const Job *job, const Trial *trial) {
    Results first = to_repeat(trial);
    expect_same_bits(job, &trial->batch, run_last_rows(fixture, &trial->batch, first.m), first);
}

static void try_first(Fixture *fixture, const Job *job, Trial *trial, size_t variation) {
    const Batch *batch = &trial->batch;
    fixture->misalignment = fixture->stagger = 0;
    trial->whole = run_last_rows(fixture, batch, batch->m);
    expect_right(job, batch, trial->whole);
    trial->alone = run_last_rows(fixture, batch, batch->columns);
    expect_right(job, batch, trial->alone);
    expect_same_bits(job, batch, trial->alone, trial->whole);
    fixture->misalignment = 1 + variation % 3;
    fixture->stagger = variation % 2;
    try_again(fixture, job, trial);
}

static Fixture open_for(int arch, int multiprocessors, const Job *job, const Trial *trial, int seed) {
    return open_kernel_on(text("cpu,arch=%d,multiprocessors=%d", arch, multiprocessors), job->source,
                          text("-DT=%s %s", trial->batch.is_bf16 ? "bf16" : "f32",
                               testing_on_gpu() && arch == NEWEST ? "" : text("--arch=sm_%d", arch)),
                          seed);
}

/* On a GPU, its own architecture stands for the newest. Its driver is slow, so it tries one older one. */
static void try_everywhere(const Job *job, Trial *trials, int count, int turn) {
    static const struct { int arch, multiprocessors; } older[] = {{75, 1}, {80, 3}};
    int seed = turn % (WITH_CHECKER - 1);
    Fixture fixture = open_for(NEWEST, 16, job, trials, seed);
    int own = rdsl_context_device(fixture.context)->architecture;
    for (int t = 0; t < count; t++) try_first(&fixture, job, &trials[t], (size_t)turn + (size_t)t);
    fixture_close(&fixture);

    for (int a = 0; a < COUNT_OF(older); a++) {
        if (older[a].arch >= own || (testing_on_gpu() && a != (turn + turn / 2) % 2)) continue;
        fixture = open_for(older[a].arch, older[a].multiprocessors, job, trials, seed + 1);
        for (int t = 0; t < count; t++) try_again(&fixture, job, &trials[t]);
        fixture_close(&fixture);
    }

    /* Only the CPU device looks for races. */
    if (testing_on_gpu()) return;
    fixture = open_for(NEWEST, 16, job, trials, WITH_CHECKER);
    for (int t = 0; t < count; t++) try_again(&fixture, job, &trials[t]);
    fixture_close(&fixture);
}

/* At full scale, enough rows for every multiprocessor, unless they are very long. */
static int64_t rows_for(int64_t n, bool is_full_scale) {
    int64_t items = is_full_scale ? 1 << 21 : 1 << 13, most = is_full_scale ? 20001 : 67;
    return 2 + (items / n < most ? items / n : most);
}

START_TEST(rows_of_every_class_of_width) {
    /* Short of full scale, each width is tried by one kernel in so many. */
    static const struct {
        int64_t n;
        int one_in;
    } widths[] = {{3, 1},    {16, 1},    {50, 1},    {200, 1},    {1001, 1},   {4096, 1},
                  {4099, 1}, {20000, 1}, {40001, 1}, {131072, 1}, {262144, 3}, {500000, 5}};
    bool is_full_scale = testing_on_gpu() && !testing_under_compute_sanitizer();
    Trial trials[COUNT_OF(widths)];
    int count = 0;
    for (int w = 0; w < COUNT_OF(widths); w++)
        if (is_full_scale || _i % widths[w].one_in == 0)
            trials[count++].batch =
                random_batch(_i % 2 == 0, rows_for(widths[w].n, is_full_scale), widths[w].n, 1);
    try_everywhere(&ROW_JOBS[_i / 2], trials, count, _i);
}
END_TEST

START_TEST(columns_of_every_class_of_height) {
    static const int64_t heights[] = {5, 100, 3000}, columns[] = {37, 64};
    Trial trials[COUNT_OF(heights) * COUNT_OF(columns)];
    for (int t = 0; t < COUNT_OF(trials); t++) {
        int64_t k = columns[t % COUNT_OF(columns)], n = heights[t / COUNT_OF(columns)];
        trials[t].batch = random_batch(_i == 0, k * rows_for(k * n, false), n, k);
    }
    try_everywhere(&COLUMN_JOB, trials, COUNT_OF(trials), _i);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("held rows");
    TCase *tests = add_trials(suite, "held rows");
    for (int i = 0; i < 2 * COUNT_OF(ROW_JOBS); i++)
        if (in_own_shard((size_t)i)) tcase_add_loop_test(tests, rows_of_every_class_of_width, i, i + 1);
    for (int i = 0; i < 2; i++)
        if (in_own_shard((size_t)i)) tcase_add_loop_test(tests, columns_of_every_class_of_height, i, i + 1);
    return run_suite(suite);
}
