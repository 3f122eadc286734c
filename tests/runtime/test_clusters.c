/* Plans and launches of variants that have clusters. */
#include "tests/runtime/fake_driver.h"

/* The caller names the cluster size and the shared bytes. The grid is the capacity, and `extra` more. */
#define SIGNATURE                                                                                            \
    "kernel k 32\nparam size value i64\nparam bytes value i64\nparam extra value i64\nvariant e0 32 1\n"
#define REST "let $0 add @capacity extra\ngrid $0\narg plan @cluster_limit\n"
static const char *const MODULES[] = {SIGNATURE "shared bytes\ncluster size\n" REST,
                                      SIGNATURE "cluster size\nshared bytes\n" REST};

static rdsl_kernel *kernel;
static int64_t cluster_limit;

static void observe(int64_t **arguments) {
    cluster_limit = *arguments[0];
}

static void set_up(void) {
    reset_fake();
    fake.kernel = observe;
    fake.largest_cluster = 16;
}

static void tear_down(void) {
    rdsl_kernel_free(kernel);
    kernel = NULL;
    check_fake();
}

static rdsl_status launch(int64_t size, int64_t bytes, int64_t extra) {
    return rdsl_launch(kernel, NULL,
                       CALL(SCALAR(RDSL_I64, &size), SCALAR(RDSL_I64, &bytes), SCALAR(RDSL_I64, &extra)),
                       &last_error);
}

START_TEST(clusters_and_shared_memory_differ_from_launch_to_launch) {
    static const struct {
        unsigned size, bytes, grid;
    } calls[] = {{1, 0, 10 * FAKE_CAPACITY},
                 {2, 16, FAKE_GROUPS * 16},
                 {5, FAKE_SHARED_BYTES, FAKE_GROUPS * 15},
                 {9, 16, FAKE_GROUPS * 9},
                 {16, 60000, FAKE_GROUPS * 16}};
    ASSERT_OK(create_on_fake(MODULES[_i], NULL, &kernel));
    for (int round = 0; round < 2; round++) {
        fake.occupancy_questions = 0;
        for (size_t i = 0; i < LENGTH(calls); i++) {
            ASSERT_OK(launch(calls[i].size, calls[i].bytes, 0));
            ck_assert_uint_eq(fake.cluster_size, calls[i].size > 1 ? calls[i].size : 0);
            ck_assert_uint_eq(fake.shared_bytes, calls[i].bytes);
            ck_assert_uint_eq(fake.grid_size, calls[i].grid);
        }
    }
    ck_assert_int_eq(fake.occupancy_questions, 0);
}
END_TEST

START_TEST(impossible_clusters_are_refused) {
    ASSERT_OK(create_on_fake(MODULES[0], NULL, &kernel));
    ASSERT_FAILS(launch(0, 0, 0), RDSL_INVALID_MODULE, "clusters of 0 blocks");
    ASSERT_FAILS(launch(17, 0, 0), RDSL_INVALID_MODULE, "can have 1 to 16");
    ASSERT_FAILS(launch(4, 0, 2), RDSL_INVALID_MODULE, "no multiple of its clusters of 4");
    ASSERT_FAILS(launch(4, FAKE_SHARED_BYTES + 1, 0), RDSL_UNSUPPORTED, "bytes of shared memory");
    fake.largest_cluster = 2;
    ASSERT_FAILS(launch(8, 0, 0), RDSL_UNSUPPORTED, "in clusters of 8");
    ck_assert_int_eq(fake.launches, 0);
}
END_TEST

static const struct {
    int largest, version;
    FakeContext context;
    const char *settings;
    int limit;
} LIMITS[] = {
    {.largest = 0, .limit = 1},
    {.largest = 8, .limit = 8},
    {.largest = 16, .limit = 16},
    {.largest = 18, .limit = 16},
    {.largest = 16, .settings = "grid_size=32", .limit = 1},
    {.largest = 16, .context = {.id = 1}, .limit = 8},
    {16, 12080, {.id = 1, .green_multiprocessors = 16, .coscheduled = 8}, .limit = 1},
    {16, 13000, {.id = 1, .green_multiprocessors = 16, .coscheduled = 8}, .limit = 8},
    {16, 13000, {.id = 1, .green_multiprocessors = 16, .coscheduled = 2}, .limit = 2},
};

START_TEST(the_limit_follows_the_device_the_context_and_the_settings) {
    FakeContext context = LIMITS[_i].context;
    fake.largest_cluster = LIMITS[_i].largest;
    fake.version = LIMITS[_i].version;
    if (context.id) fake.callers = &context;
    ASSERT_OK(create_on_fake(MODULES[0], LIMITS[_i].settings, &kernel));
    ASSERT_OK(launch(LIMITS[_i].limit, 0, 0));
    ck_assert_int_eq(cluster_limit, LIMITS[_i].limit);
    if (context.green_multiprocessors)
        ck_assert_uint_eq(fake.grid_size, 16 * FAKE_CAPACITY / FAKE_MULTIPROCESSORS);
    fake.callers = NULL;
}
END_TEST

START_TEST(the_limit_is_not_asked_for_until_clusters_are_wanted) {
    fake.largest_cluster = 4;
    ASSERT_OK(
        create_on_fake("kernel k 32\nparam size value i64\nparam bytes value i64\nparam extra value i64\n"
                       "let $0 le size 1\nlet $1 le size @cluster_limit\n"
                       "variant e0 32 $0\ngrid 1\narg plan 0\n"
                       "variant e1 32 $1\ncluster size\ngrid size\narg plan 0\n"
                       "variant e2 32 1\ngrid 1\narg plan 0\n",
                       "lazy=true", &kernel));
    ASSERT_OK(launch(1, 0, 0));
    ck_assert_int_eq(fake.loads, 1);
    ASSERT_OK(launch(5, 0, 0));
    ck_assert_int_eq(rdsl_kernel_last_launch(kernel)->variant, 2);
    ck_assert_int_eq(fake.loads, 3);
    ASSERT_OK(launch(4, 0, 0));
    ck_assert_uint_eq(fake.cluster_size, 4);
}
END_TEST

START_TEST(any_failure_of_the_driver_is_told_and_not_remembered) {
    for (long nth = 1, calls = 1; nth <= calls; nth++) {
        set_up();
        ASSERT_OK(create_on_fake(MODULES[0], "lazy=true", &kernel));
        fake.calls = 0;
        fake.fail_at = nth;
        rdsl_status status = launch(16, 60000, 0);
        ck_assert_msg((status != RDSL_OK) == (fake.failed_call != NULL), "call %ld", nth);
        calls = fake.calls + (status != RDSL_OK);
        fake.fail_at = 0;
        ASSERT_OK(launch(16, 60000, 0));
        ck_assert_uint_eq(fake.cluster_size, 16);
        tear_down();
    }
}
END_TEST

/* Each block adds 1 to the last word of rank 0's shared memory, and rank 0 adds that to y. */
START_TEST(the_largest_clusters_run_with_all_the_shared_memory) {
    static const char lines[] = "kernel k 1\nparam size value i64\nparam bytes value i64\nparam y inout i64\n"
                                "variant e 1 1\nlet $0 min bytes @shared_limit\nshared $0\nlet $1 min size "
                                "@cluster_limit\ncluster $1\n"
                                "let $2 mul $1 50\ngrid $2\narg param y\narg plan $0\n";
    static const char code[] =
        ".version 7.8\n.target sm_90\n.address_size 64\n.extern .shared .align 8 .b8 s[];\n"
        ".visible .entry e(.param .u64 y, .param .u64 bytes)\n{\n.reg .b64 %d<3>; .reg .b32 %r; .reg .pred "
        "%p;\n"
        "ld.param.u64 %d0, [bytes]; mov.u64 %d1, s; add.s64 %d0, %d0, %d1; st.shared.u64 [%d0+-8], 0;\n"
        "barrier.cluster.arrive; barrier.cluster.wait; mapa.shared::cluster.u64 %d1, %d0, 0;\n"
        "red.shared::cluster.add.u64 [%d1+-8], 1; barrier.cluster.arrive; barrier.cluster.wait;\n"
        "ld.shared.u64 %d1, [%d0+-8]; ld.param.u64 %d2, [y]; mov.u32 %r, %cluster_ctarank;\n"
        "setp.eq.u32 %p, %r, 0; @%p red.global.add.u64 [%d2], %d1;\n}\n";
    rdsl_context *context = open_test_device();
    if (rdsl_context_device(context)->architecture < CLUSTER_ARCHITECTURE) {
        rdsl_context_free(context);
        SKIP("the GPU has no clusters");
    }
    rdsl_module *module;
    rdsl_kernel *counter;
    ASSERT_OK(rdsl_module_load(context, handwritten_with_code(2, lines, code), &module, &last_error));
    ASSERT_OK(rdsl_kernel_create(module, NULL, NULL, &counter, &last_error));
    int64_t *y = upload_counting(context, 1), total = 1;
    for (int64_t size = 1, bytes = 8; size <= MAX_CLUSTER_SIZE; size *= 2, bytes *= 16) {
        ASSERT_OK(rdsl_launch(counter, NULL,
                              CALL(SCALAR(RDSL_I64, &size), SCALAR(RDSL_I64, &bytes), SCALAR(RDSL_I64, y)),
                              &last_error));
        ASSERT_OK(rdsl_wait(counter, NULL, &last_error));
        total += rdsl_kernel_last_launch(counter)->grid_size;
        ck_assert_int_eq(download_i64(context, y), total);
    }
    ck_assert_int_ge(rdsl_kernel_last_launch(counter)->grid_size, 100); /* so there were clusters */
    rdsl_kernel_free(counter);
    rdsl_module_free(module);
    rdsl_free(context, y);
    rdsl_context_free(context);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("clusters");
    TCase *tests = add_case(suite, "fake driver");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, clusters_and_shared_memory_differ_from_launch_to_launch, 0, LENGTH(MODULES));
    tcase_add_test(tests, impossible_clusters_are_refused);
    tcase_add_loop_test(tests, the_limit_follows_the_device_the_context_and_the_settings, 0, LENGTH(LIMITS));
    tcase_add_test(tests, the_limit_is_not_asked_for_until_clusters_are_wanted);
    tcase_add_test(tests, any_failure_of_the_driver_is_told_and_not_remembered);
    tcase_add_test(add_case(suite, "device"), the_largest_clusters_run_with_all_the_shared_memory);
    return run_suite(suite);
}
