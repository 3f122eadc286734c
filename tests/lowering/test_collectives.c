/* The thread level: its intrinsics over their types, and what a thread keeps across a barrier. */
#include <string.h>

#include "tests/lowering/joins.h"
#include "tests/lowering/trials.h"

static const int block_sizes[] = {33, 256, 100, 1, 2, 31, 32, 64, 65, 1000, 1024};
static const char *const algorithms[] = {"warp_shuffle", "raking", "tree"};

static const char *block_options(int row) {
    return text("block_size=%d block_algorithm=%s --arch=sm_%d", block_sizes[row % COUNT_OF(block_sizes)],
                algorithms[row % COUNT_OF(algorithms)],
                row % 5 == 1   ? 60
                : row % 5 == 2 ? 80
                               : 75);
}

/* ---- Built-in reducers ---- */

/* Values are whole numbers from `least`, times a scale that fills both halves of a wide type. */
static const struct {
    const char *number, *bits;
    int64_t least, scale;
} types[] = {{"f32", "u32", -50, 1},
             {"i64", "u64", -50, (1LL << 32) + 1},
             {"f64", "i64", -50, (1LL << 32) + 1},
             {"i32", "i32", -50, 1001},
             {"u32", "u32", 0, 1001},
             {"u64", "u64", 0, (1LL << 32) + 1},
             {"f32", "i32", 1, -1}};

static const char built_ins[] =
    "type T = f32; type B = u32;\n"
    "kernel all(x: [n]i64, out seen: [n, 11]i64, out ticket: [n]i64, inout total: sum<T>,\n"
    "           out least: min<T>, out most: max<T>, out fed: sum<T>, out tickets: sum<i32>) {\n"
    "    shared room: []T;\n"
    "    let i = global_idx();\n"
    "    let v = T(x[i]);\n"
    "    seen[i, 0] = i64(block_reduce_sum(v, room));\n"
    "    seen[i, 1] = i64(block_reduce_min(v, room));\n"
    "    seen[i, 2] = i64(block_reduce_max(v));\n"
    "    seen[i, 3] = i64(block_reduce_and(B(x[i]) | 0xff0)) & 0xffffffff;\n"
    "    seen[i, 4] = i64(block_reduce_or(B(x[i]) & 0xff0)) & 0xffffffff;\n"
    "    seen[i, 5] = i64(block_reduce_and(x[i] != 0)) + 2 * i64(block_reduce_or(x[i] == 0));\n"
    "    seen[i, 6] = i64(warp_reduce(sum, v));\n"
    "    seen[i, 7] = block_reduce(argmax, (v, i)).index;\n"
    "    grid_reduce_sum(v, room, total); grid_reduce_min(v, room, least); grid_reduce_max(v, most);\n"
    "    atomic_accumulate(fed, v);\n"
    "    ticket[i] = atomic_accumulate_fetch(tickets, 1);\n"
    "    var all: sum<T>;\n"
    "    atomic_accumulate(all, v);\n"
    "    seen[i, 8] = i64(broadcast_read(all));\n"
    "    seen[i, 9] = i64(reduce_and_broadcast(v + v, room, all));\n"
    "    grid_reduce_sum(v, all);\n"
    "    seen[i, 10] = i64(broadcast_read(all));\n"
    "}\n";

typedef struct Summary {
    int64_t sum, least, most, every, some, any_zero, most_at;
} Summary;

static Summary summarise(const int64_t *x, int64_t from, int64_t to) {
    Summary s = {0, x[from], x[from], 0xffffffff, 0, 0, from};
    for (int64_t i = from; i < to; i++) {
        s.sum += x[i], s.every &= x[i] | 0xff0, s.some |= x[i] & 0xff0, s.any_zero |= x[i] == 0;
        if (x[i] < s.least) s.least = x[i];
        if (x[i] > s.most) s.most = x[i], s.most_at = i;
    }
    return s;
}

static int64_t warp_end(int64_t first, int64_t block) {
    int64_t block_end = (first / block + 1) * block;
    return first + 32 < block_end ? first + 32 : block_end;
}

static void expect_seen(const int64_t *seen, const int64_t *x, int64_t n, int64_t block) {
    int64_t all = summarise(x, 0, n).sum;
    Summary s = {0};
    for (int64_t i = 0; i < n; i++, seen += 11) {
        if (i % block == 0) s = summarise(x, i, i + block);
        int64_t first = i - i % block % 32, of_warp = summarise(x, first, warp_end(first, block)).sum;
        int64_t expected[] = {s.sum,   s.least,   s.most, s.every, s.some, 1 + s.any_zero,
                              of_warp, s.most_at, all,    2 * all, 3 * all};
        EXPECT_ITEMS(seen, expected, 11);
    }
}

static void expect_output(const char *name, const char *type, const void *output, int64_t expected) {
    union {
        float f32;
        double f64;
        int32_t i32;
        int64_t i64;
    } got;
    memcpy(&got, output, sizeof got);
    bool is_wide = type[1] == '6';
    expect_number(name,
                  type[0] == 'f' ? (is_wide ? got.f64 : got.f32) : (double)(is_wide ? got.i64 : got.i32),
                  (double)expected);
}

static void expect_each_once(const int64_t *tickets, int64_t n) {
    bool *is_taken = NEW_ITEMS(bool, n);
    for (int64_t i = 0; i < n; i++) {
        if (tickets[i] < 0 || tickets[i] >= n || is_taken[tickets[i]])
            ck_abort_msg("ticket %lld %s", (long long)tickets[i], circumstances());
        is_taken[tickets[i]] = true;
    }
}

/* The second launch finds the slots as the first left them, and adds to its `total`. */
static void check_built_ins(Fixture *fixture, int type, int grid, uint64_t *state) {
    int64_t block = rdsl_kernel_signature(fixture->kernel)->block_size, n = grid * block;
    int64_t *x = NEW_ITEMS(int64_t, n), *seen = NEW_ITEMS(int64_t, 11 * n), *ticket = NEW_ITEMS(int64_t, n);
    int64_t total = 0, least = 0, most = 0, fed = 0, tickets = 0, expected_total = 0;
    for (int launch = 0; launch < 2; launch++) {
        for (int64_t i = 0; i < n; i++)
            x[i] = (types[type].least + draw_between(state, 0, 100)) * types[type].scale;
        run_kernel(fixture, &n, ARGS(x, seen, ticket, &total, &least, &most, &fed, &tickets));
        Summary all = summarise(x, 0, n);
        expected_total += all.sum;
        expect_seen(seen, x, n, block);
        expect_each_once(ticket, n);
        expect_output("total", types[type].number, &total, expected_total);
        expect_output("least", types[type].number, &least, all.least);
        expect_output("most", types[type].number, &most, all.most);
        expect_output("fed", types[type].number, &fed, all.sum);
        expect_output("tickets", "i32", &tickets, n);
    }
}

START_TEST(built_in_reducers_reach_every_thread) {
    static const int slots[] = {0, 1, 3, 1024};
    uint64_t state = (uint64_t)_i;
    int type = _i % COUNT_OF(types);
    Fixture fixture = open_kernel(
        built_ins, text("-DT=%s -DB=%s %s", types[type].number, types[type].bits, block_options(_i)), _i);
    for (int mode = 0; mode < MODE_COUNT; mode++) {
        int grid = draw_between(&state, 1, mode == LAUNCHES ? 7 : 4);
        launch_with(
            &fixture, mode, grid,
            text(",num_slots=%d,combine=%s", DRAW_FROM(&state, slots), (_i + mode) % 2 ? "host" : "device"));
        check_built_ins(&fixture, type, grid, &state);
    }
    fixture_close(&fixture);
}
END_TEST

/* ---- Users' reducers ---- */

static const char in_thread_order[] =
    "kernel ordered(x: [n]u32, out seen: [n, 3]Pair, out last: u32) {\n"
    "    let i = global_idx();\n"
    "    seen[i, 0] = warp_reduce(join, pair_of(x[i]));\n"
    "    seen[i, 1] = block_reduce(join, pair_of(x[i]));\n"
    "    var all: join = Pair(3, 5);\n"
    "    var salt: u32 = 0;\n"
    "    for round in 0..3 {\n"
    "        seen[i, 2] = reduce_and_broadcast(pair_of(x[i] ^ salt), all);\n"
    "        all <- pair_of(salt);\n"
    "        salt = all.b;\n"
    "    }\n"
    "    last = salt;\n"
    "}\n";

static Pair fold(const Join *join, const uint32_t *x, int64_t from, int64_t to, uint32_t salt) {
    Pair all = pair_of(x[from] ^ salt);
    for (int64_t i = from + 1; i < to; i++) all = join->apply(all, pair_of(x[i] ^ salt));
    return all;
}

START_TEST(users_reducers_keep_thread_order) {
    uint64_t state = (uint64_t)_i;
    const Join *join = &joins[_i / 2 % JOIN_COUNT];
    Fixture fixture = open_kernel(text("%s%s", join->source, in_thread_order), block_options(_i), _i);
    int64_t block = rdsl_kernel_signature(fixture.kernel)->block_size;
    for (int mode = 0; mode < MODE_COUNT; mode++) {
        int grid = draw_between(&state, 1, mode == LAUNCHES && block < 100 ? 150 : 4);
        int64_t n = grid * block;
        uint32_t *x = random_words(&state, n), salt = 0, last = 0;
        Pair *seen = NEW_ITEMS(Pair, 3 * n), expected[3];
        launch_with(&fixture, mode, grid, "");
        run_kernel(&fixture, &n, ARGS(x, seen, &last));
        for (int round = 0; round < 3; round++) {
            expected[2] = fold(join, x, 0, n, salt);
            salt = join->apply(expected[2], pair_of(salt)).b;
        }
        EXPECT_SAME(last, salt);
        for (int64_t i = 0; i < n; i++, seen += 3) {
            if (i % block % 32 == 0) expected[0] = fold(join, x, i, warp_end(i, block), 0);
            if (i % block == 0) expected[1] = fold(join, x, i, i + block, 0);
            EXPECT_ITEMS(seen, expected, 3);
        }
    }
    fixture_close(&fixture);
}
END_TEST

/* ---- What lives across a barrier ---- */

static const char passing_round[] =
    "kernel pass(inout ring: [n]u32, rounds: i64, out kept: [n]u32) {\n"
    "    shared tile: []u32;\n"
    "    shared bytes: [1024]u8;\n"
    "    var own: [5]u32;\n"
    "    let i = global_idx(); let t = thread_idx();\n"
    "    var is_odd = false;\n"
    "    var wide = f64(i);\n"
    "    for round in 0..rounds {\n"
    "        let v = ring[(i + block_size() + 1) % n];\n"
    "        own[(i + round) % 5] += v;\n"
    "        is_odd ^= v % 2 == 1;\n"
    "        tile[len(tile) - 1 - t] = v; bytes[t] = i32(v >> 8);\n"
    "        sync_grid();\n"
    "        ring[i] = tile[len(tile) - 1 - (t + 1) % block_size()] * 3 + u32(bytes[block_size() - 1 - t]);\n"
    "        wide += 0.5;\n"
    "        sync_grid();\n"
    "    }\n"
    "    kept[i] = own[0] + 3 * own[i % 5] + u32(is_odd) + u32(wide);\n"
    "}\n";

static uint32_t *pass_plainly(uint32_t *ring, int64_t n, int64_t block, int64_t rounds) {
    uint32_t *v = NEW_ITEMS(uint32_t, n), *odd = NEW_ITEMS(uint32_t, n), *kept = NEW_ITEMS(uint32_t, n);
    for (int64_t round = 0; round < rounds; round++) {
        for (int64_t i = 0; i < n; i++) v[i] = ring[(i + block + 1) % n];
        for (int64_t i = 0; i < n; i++) {
            int64_t t = i % block, first = i - t;
            ring[i] = v[first + (t + 1) % block] * 3 + (v[first + block - 1 - t] >> 8 & 255);
            kept[i] += ((i + round) % 5 == 0 ? v[i] : 0) + (round % 5 == 0 ? 3 * v[i] : 0);
            odd[i] ^= v[i] % 2;
        }
    }
    for (int64_t i = 0; i < n; i++) kept[i] += odd[i] + (uint32_t)(i + rounds / 2);
    return kept;
}

START_TEST(arrays_and_variables_outlive_barriers) {
    Fixture fixture = open_kernel(passing_round, block_options(_i), _i);
    int64_t block = rdsl_kernel_signature(fixture.kernel)->block_size, rounds = rows_to_try(6, 300);
    for (int trial = 0; trial < 2 * MODE_COUNT; trial++) {
        int grid = trial < MODE_COUNT ? 3 : rows_to_try(6, 100);
        int64_t n = grid * block;
        uint64_t state = 1, same_state = 1;
        uint32_t *ring = random_words(&state, n), *expected = random_words(&same_state, n);
        uint32_t *kept = NEW_ITEMS(uint32_t, n), *expected_kept = pass_plainly(expected, n, block, rounds);
        launch_with(&fixture, trial % MODE_COUNT, grid, trial % 2 ? ",shared_mem_bytes=5004" : "");
        run_kernel(&fixture, &n, ARGS(ring, &rounds, kept));
        EXPECT_ITEMS(ring, expected, n);
        EXPECT_ITEMS(kept, expected_kept, n);
    }
    fixture_close(&fixture);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("collectives");
    TCase *tests = add_trials(suite, "collectives");
    int pairings = COUNT_OF(block_sizes) * COUNT_OF(algorithms);
    tcase_add_loop_test(tests, built_in_reducers_reach_every_thread, 0, rows_to_try(pairings, 3));
    tcase_add_loop_test(tests, users_reducers_keep_thread_order, 0, rows_to_try(pairings, 2));
    tcase_add_loop_test(tests, arrays_and_variables_outlive_barriers, 0,
                        rows_to_try(COUNT_OF(block_sizes), 1));
    return run_suite(suite);
}
