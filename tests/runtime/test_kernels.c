/* Compiled kernels on the device under test. */
#include <stdlib.h>

#include "runtime/error.h"
#include "tests/runtime/fixtures.h"
#include "tests/runtime/heap.h"

enum { COUNT = 50000 };
static const char SLOTS_SOURCE[] = "@config(block_size = 64, threads = n)\n"
                                   "kernel slots(x: [n]i64, out t: sum<i64>) {\n"
                                   "    let i = global_idx();\n"
                                   "    grid_reduce_sum(i < n ? x[i] : 0, t);\n"
                                   "}\n";

static rdsl_context *context;
static rdsl_kernel *kernel;
static int64_t *x, *y;

static void set_up(void) {
    context = open_test_device();
    kernel = NULL;
    x = upload_counting(context, COUNT);
    y = upload_counting(context, COUNT);
}

static void tear_down(void) {
    rdsl_free(context, x);
    rdsl_free(context, y);
    rdsl_context_free(context);
    rdsl_kernel_free(kernel);
}

static rdsl_status launch_total(void *count, rdsl_stream stream, rdsl_error *error) {
    return rdsl_launch(kernel, stream, CALL(ARRAY(RDSL_I64, x, *(int64_t *)count), SCALAR(RDSL_I64, y)),
                       error);
}

static void assert_total(int64_t count) {
    ASSERT_OK(launch_total(&count, NULL, &last_error));
    ASSERT_OK(rdsl_wait(kernel, NULL, &last_error));
    ck_assert_int_eq(download_i64(context, y), sum_up_to(count));
}

static rdsl_status run_rest(int64_t at) {
    TRY(rdsl_launch(kernel, NULL,
                    CALL(ARRAY(RDSL_I64, x, COUNT), SCALAR(RDSL_I64, &at), ARRAY(RDSL_I64, y, COUNT)),
                    &last_error));
    return rdsl_wait(kernel, NULL, &last_error);
}

static void assert_rest(void) {
    ASSERT_OK(run_rest(0));
    ck_assert_int_eq(download_i64(context, y), sum_up_to(COUNT) - 1);
    ck_assert_int_eq(download_i64(context, y + COUNT - 1), sum_up_to(COUNT - 1));
}

START_TEST(one_handle_serves_any_length) {
    kernel = compile_kernel(context, TOTAL_SOURCE, NULL);
    const int64_t counts[] = {0, 1, COUNT, 1000, COUNT};
    for (size_t i = 0; i < LENGTH(counts); i++) assert_total(counts[i]);
}
END_TEST

START_TEST(a_good_launch_follows_a_fault_in_each_barrier_mode) {
    kernel = compile_kernel(context, REST_SOURCE, BARRIER_MODES[_i].settings);
    for (int round = 0; round < 2; round++) {
        ASSERT_FAILS(run_rest(1), RDSL_FAULT, "test.rdsl:4:");
        ck_assert_msg(strstr(last_error.message, "50000"), "%s", last_error.message);
        assert_rest();
    }
    ck_assert_str_eq(rdsl_kernel_last_launch(kernel)->barrier_mode, BARRIER_MODES[_i].name);
}
END_TEST

START_TEST(a_lent_workspace_serves_each_barrier_mode) {
    kernel = compile_kernel(context, REST_SOURCE, BARRIER_MODES[_i].settings);
    size_t bytes = 0;
    ASSERT_OK(rdsl_kernel_workspace_size(
        kernel, CALL(ARRAY(RDSL_I64, NULL, COUNT), SCALAR(RDSL_I64, &(int64_t){0}), {0}), &bytes,
        &last_error));
    char *litter = memset(malloc(bytes + 1), 0xA5, bytes + 1);
    char *room = upload(context, litter, bytes + 1);
    rdsl_kernel_lend_workspace(kernel, room + 1, bytes);
    assert_rest();
    ASSERT_FAILS(run_rest(-1), RDSL_FAULT, "test.rdsl:4:");
    ASSERT_OK(rdsl_copy_to_device(context, NULL, room, litter, bytes + 1, &last_error));
    assert_rest();
    rdsl_free(context, room);
    free(litter);
}
END_TEST

START_TEST(the_host_combines_on_waiting_or_launching_again) {
    kernel = compile_kernel(context, SLOTS_SOURCE, "combine=host,num_slots=8");
    ASSERT_OK(launch_total(&(int64_t){1000}, NULL, &last_error));
    ck_assert_int_eq(download_i64(context, y), 1);
    ASSERT_OK(rdsl_launch(kernel, NULL, CALL(ARRAY(RDSL_I64, x, 300), SCALAR(RDSL_I64, y + 1)), &last_error));
    ck_assert_int_eq(download_i64(context, y), sum_up_to(1000));
    ASSERT_OK(rdsl_wait(kernel, NULL, &last_error));
    ASSERT_OK(rdsl_wait(kernel, NULL, &last_error));
    ck_assert_int_eq(download_i64(context, y + 1), sum_up_to(300));
}
END_TEST

START_TEST(timed_work_is_done_once) {
    const char *source = "kernel more(x: [n]i64, inout t: sum<i64>) { forall i in 0..n { t <- x[i]; } }";
    rdsl_module *module = compile_module(context, source, _i ? "size_limit=300" : NULL);
    ASSERT_OK(rdsl_kernel_create(module, NULL, NULL, &kernel, &last_error));
    rdsl_module_free(module);
    double seconds = 0;
    ASSERT_OK(rdsl_time(context, launch_total, &(int64_t){1000}, &seconds, &last_error));
    ASSERT_OK(rdsl_wait(kernel, NULL, &last_error));
    ck_assert_double_gt(seconds, 0);
    ck_assert_int_eq(download_i64(context, y), 1 + sum_up_to(1000));
}
END_TEST

START_TEST(a_host_pointer_works_only_on_the_cpu_device) {
    kernel = compile_kernel(context, TOTAL_SOURCE, NULL);
    int64_t items[] = {20, 22};
    rdsl_status status =
        rdsl_launch(kernel, NULL, CALL(ARRAY(RDSL_I64, items, 2), SCALAR(RDSL_I64, y)), &last_error);
    if (testing_on_gpu()) {
        ASSERT_FAILS(status, RDSL_INVALID_ARGUMENT, "host pointer");
    } else {
        ASSERT_OK(status);
        ck_assert_int_eq(*y, 42);
    }
    assert_total(10);
}
END_TEST

START_TEST(exhausted_memory_is_a_status) {
    void *memory = x;
    ASSERT_FAILS(rdsl_alloc(context, (size_t)1 << 50, &memory, &last_error), RDSL_OUT_OF_MEMORY, "memory");
    ck_assert_ptr_null(memory);
}
END_TEST

START_TEST(a_device_is_named_exactly) {
    rdsl_context *other;
    const char *names[] = {"", "gpu", "cpux", "cpu:0", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"};
    for (size_t i = 0; i < LENGTH(names); i++)
        ASSERT_FAILS(rdsl_context_create(names[i], &other, &last_error), RDSL_INVALID_ARGUMENT,
                     "unknown device");
    ASSERT_FAILS(rdsl_context_create("cpu,sed=1", &other, &last_error), RDSL_INVALID_SETTING, "seed, check");
    ASSERT_FAILS(rdsl_context_create("cuda,check=true", &other, &last_error), RDSL_INVALID_SETTING,
                 "CPU device");
    ASSERT_OK(rdsl_context_create(NULL, &other, &last_error));
    const rdsl_device_info *info = rdsl_context_device(other);
    ck_assert((info->kind == RDSL_DEVICE_CPU) == (info->fallback_reason != NULL));
    rdsl_context_free(other);
}
END_TEST

/* The rest are about the CPU device, whichever is under test. */

static rdsl_context *open_cpu(const char *name) {
    rdsl_context *cpu;
    ASSERT_OK(rdsl_context_create(name, &cpu, &last_error));
    return cpu;
}

START_TEST(a_finding_comes_from_waiting) {
    const char *source =
        "@config(block_size = 64, threads = 64)\n"
        "kernel race(stride: i64, out y: [64]i64) { y[thread_idx() * stride] = thread_idx(); }";
    rdsl_context *cpu = open_cpu("auto,seed=3,check=true");
    rdsl_kernel *race = compile_kernel(cpu, source, NULL);
    int64_t out[64], stride = 0;
    const rdsl_call *call = CALL(SCALAR(RDSL_I64, &stride), ARRAY(RDSL_I64, out, 64));
    ASSERT_OK(rdsl_launch(race, NULL, call, &last_error));
    ASSERT_FAILS(rdsl_launch(race, NULL, call, &last_error), RDSL_CHECK_FAILED, "earlier launch");
    ASSERT_FAILS(rdsl_wait(race, NULL, &last_error), RDSL_CHECK_FAILED, "test.rdsl:2");
    stride = 1;
    ASSERT_OK(rdsl_launch(race, NULL, call, &last_error));
    ASSERT_OK(rdsl_wait(race, NULL, &last_error));
    rdsl_kernel_free(race);
    rdsl_context_free(cpu);
}
END_TEST

static int cancel(void *calls, int64_t done, int64_t total) {
    ck_assert(done >= 0 && done <= total);
    return ++*(int *)calls;
}

START_TEST(progress_can_cancel_an_endless_kernel) {
    const char *source =
        "kernel spin(step: i64, out y: i64) { var i = 0; while i < 10 { i += step; } y = i; }";
    rdsl_context *cpu = open_cpu("cpu");
    rdsl_kernel *spin = compile_kernel(cpu, source, NULL);
    int64_t out = 0, step = 0;
    int calls = 0;
    const rdsl_call *call = CALL(SCALAR(RDSL_I64, &step), SCALAR(RDSL_I64, &out));
    rdsl_context_set_progress(cpu, cancel, &calls);
    ASSERT_FAILS(rdsl_launch(spin, NULL, call, &last_error), RDSL_CANCELLED, "");
    rdsl_context_set_progress(cpu, NULL, NULL);
    step = 4;
    ASSERT_OK(rdsl_launch(spin, NULL, call, &last_error));
    ck_assert(out == 12 && calls == 1);
    rdsl_kernel_free(spin);
    rdsl_context_free(cpu);
}
END_TEST

static rdsl_status add_up_three(rdsl_kernel *slots, int64_t *total) {
    *total = 0;
    TRY(rdsl_launch(slots, NULL, CALL(ARRAY(RDSL_I64, SHAPE(1, 2, 3), 3), SCALAR(RDSL_I64, total)), NULL));
    return rdsl_wait(slots, NULL, NULL);
}

START_TEST(survives_each_failed_allocation) {
    char *text = compile_text(SLOTS_SOURCE, NULL);
    for (HeapWatch heap = {.did_fail = true}; heap.did_fail;) {
        rdsl_context *cpu;
        rdsl_module *module = NULL;
        rdsl_kernel *slots = NULL;
        int64_t total = 6;
        heap = (HeapWatch){.fail_at = heap.fail_at + 1, .keeps_failing = _i};
        watch_heap(&heap);
        rdsl_status status = rdsl_context_create(_i ? "cpu" : "cpu,check=true", &cpu, NULL);
        if (status == RDSL_OK) status = rdsl_module_load(cpu, text, &module, NULL);
        if (status == RDSL_OK) status = rdsl_kernel_create(module, NULL, "combine=host", &slots, NULL);
        if (status == RDSL_OK) status = add_up_three(slots, &total);
        heap.keeps_failing = false;
        rdsl_status afterwards = slots && status != RDSL_OK ? add_up_three(slots, &total) : RDSL_OK;
        rdsl_context_free(cpu);
        rdsl_module_free(module);
        rdsl_kernel_free(slots);
        unwatch_heap();
        ck_assert_int_eq(status, heap.did_fail ? RDSL_OUT_OF_MEMORY : RDSL_OK);
        ck_assert_msg(afterwards == RDSL_OK && total == 6 && heap.live == 0, "allocation %ld", heap.fail_at);
    }
    free(text);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("kernels");
    TCase *any = add_case(suite, "any device");
    tcase_add_checked_fixture(any, set_up, tear_down);
    tcase_add_test(any, one_handle_serves_any_length);
    tcase_add_loop_test(any, a_good_launch_follows_a_fault_in_each_barrier_mode, 0, LENGTH(BARRIER_MODES));
    tcase_add_loop_test(any, a_lent_workspace_serves_each_barrier_mode, 0, LENGTH(BARRIER_MODES));
    tcase_add_test(any, the_host_combines_on_waiting_or_launching_again);
    tcase_add_loop_test(any, timed_work_is_done_once, 0, 2);
    tcase_add_test(any, a_host_pointer_works_only_on_the_cpu_device);
    tcase_add_test(any, exhausted_memory_is_a_status);
    tcase_add_test(any, a_device_is_named_exactly);
    TCase *cpu = add_case(suite, "CPU device");
    tcase_add_test(cpu, a_finding_comes_from_waiting);
    tcase_add_test(cpu, progress_can_cancel_an_endless_kernel);
    tcase_add_loop_test(cpu, survives_each_failed_allocation, 0, 2);
    return run_suite(suite);
}
