/* Beside a CUDA program that owns the streams and the graphs. */
#include "tests/runtime/real_driver.h"

enum { FEW = 1000, MANY = 300000 };
enum { CAPTURE_GLOBAL = 0 }; /* the strictest mode */

static rdsl_context *context;
static rdsl_kernel *kernel;
static CudaStream stream;
static int64_t *x, *y;

static void set_up(void) {
    if (!testing_on_gpu()) return;
    enter_gpu();
    context = open_test_device();
    kernel = NULL;
    x = upload_counting(context, MANY);
    y = upload_counting(context, MANY);
    CUDA(stream_create(&stream, CUDA_STREAM_NON_BLOCKING));
}

static void tear_down(void) {
    if (!testing_on_gpu()) return;
    CUDA(stream_destroy(stream));
    rdsl_kernel_free(kernel);
    rdsl_free(context, x);
    rdsl_free(context, y);
    rdsl_context_free(context);
    leave_gpu();
}

static rdsl_status launch_rest(const int64_t *from, int64_t count, int64_t at, int64_t *to) {
    return rdsl_launch(kernel, stream,
                       CALL(ARRAY(RDSL_I64, from, count), SCALAR(RDSL_I64, &at), ARRAY(RDSL_I64, to, count)),
                       &last_error);
}

static CudaReplay end_capture(void) {
    CudaGraph graph;
    CudaReplay replay;
    CUDA(capture_end(stream, &graph));
    CUDA(graph_instantiate(&replay, graph, 0));
    CUDA(graph_destroy(graph));
    return replay;
}

static CudaReplay capture_rest(int64_t count, int64_t at) {
    CUDA(capture_begin(stream, CAPTURE_GLOBAL));
    ASSERT_OK(launch_rest(x, count, at, y));
    return end_capture();
}

static void assert_replays(CudaReplay replay, int64_t count) {
    CUDA(fill((CudaAddress)y, 0, sizeof *y, stream));
    for (int again = 0; again < 3; again++) CUDA(replay_launch(replay, stream));
    ASSERT_OK(rdsl_wait(kernel, stream, &last_error));
    ck_assert_int_eq(download_i64(context, y), sum_up_to(count) - 1);
}

START_TEST(launches_keep_a_side_streams_order) {
    NEED_GPU();
    kernel = compile_kernel(context, REST_SOURCE, BARRIER_MODES[_i].settings);
    /* On two items the kernel is a swap, so an odd number of launches must leave them swapped. */
    for (int i = 0; i < 201; i++) ASSERT_OK(i % 2 ? launch_rest(y, 2, 0, x) : launch_rest(x, 2, 0, y));
    ASSERT_OK(rdsl_wait(kernel, stream, &last_error));
    ck_assert(download_i64(context, y) == 2 && download_i64(context, y + 1) == 1);
}
END_TEST

START_TEST(freeing_a_kernel_spares_its_running_launches) {
    NEED_GPU();
    kernel = compile_kernel(context, REST_SOURCE, "grid_size=1");
    for (int i = 0; i < 20; i++) ASSERT_OK(launch_rest(x, MANY - 19 + i, 0, y));
    rdsl_kernel_free(kernel);
    kernel = NULL;
    CUDA(stream_wait(stream));
    ck_assert_int_eq(download_i64(context, y), sum_up_to(MANY) - 1);
}
END_TEST

START_TEST(a_graph_outlasts_growth_and_a_fault) {
    NEED_GPU();
    kernel = compile_kernel(context, REST_SOURCE, BARRIER_MODES[_i].settings);
    CudaReplay cold = capture_rest(FEW, 0), faulty = capture_rest(FEW, 1), large = capture_rest(MANY, 0);
    assert_replays(large, MANY);
    assert_replays(cold, FEW);
    CUDA(replay_launch(faulty, stream));
    CUDA(replay_launch(cold, stream));
    ASSERT_FAILS(rdsl_wait(kernel, stream, &last_error), RDSL_FAULT, "test.rdsl:4:");
    assert_replays(cold, FEW);
    CUDA(replay_destroy(cold));
    CUDA(replay_destroy(faulty));
    CUDA(replay_destroy(large));
}
END_TEST

START_TEST(a_graph_can_work_in_lent_memory) {
    NEED_GPU();
    kernel = compile_kernel(context, REST_SOURCE, NULL);
    size_t bytes = 0;
    void *room;
    ASSERT_OK(rdsl_kernel_workspace_size(
        kernel, CALL(ARRAY(RDSL_I64, x, MANY), SCALAR(RDSL_I64, &(int64_t){0}), {0}), &bytes, &last_error));
    ASSERT_OK(rdsl_alloc(context, bytes, &room, &last_error));
    rdsl_kernel_lend_workspace(kernel, room, bytes);
    CudaReplay replay = capture_rest(MANY, 0);
    rdsl_kernel_lend_workspace(kernel, NULL, 0);
    CUDA(fill((CudaAddress)room, 0xA5, bytes, stream));
    assert_replays(replay, MANY);
    CUDA(replay_destroy(replay));
    rdsl_free(context, room);
}
END_TEST

START_TEST(what_must_wait_says_so_and_spares_the_capture) {
    NEED_GPU();
    rdsl_module *sliced = compile_module(context, REST_SOURCE, "size_limit=100");
    rdsl_module *whole = compile_module(context, REST_SOURCE, NULL);
    CUDA(capture_begin(stream, CAPTURE_GLOBAL));
    ASSERT_OK(rdsl_kernel_create(sliced, NULL, NULL, &kernel, &last_error));
    ASSERT_FAILS(launch_rest(x, FEW, 0, y), RDSL_NOT_CAPTURABLE, "cannot be captured");
    ASSERT_FAILS(rdsl_wait(kernel, stream, &last_error), RDSL_NOT_CAPTURABLE, "rdsl_wait");
    rdsl_kernel *refused = kernel;
    ASSERT_OK(rdsl_kernel_create(whole, NULL, NULL, &kernel, &last_error));
    ASSERT_OK(launch_rest(x, FEW, 0, y));
    CudaReplay replay = end_capture();
    assert_replays(replay, FEW);
    CUDA(replay_destroy(replay));
    rdsl_kernel_free(refused);
    rdsl_module_free(sliced);
    rdsl_module_free(whole);
}
END_TEST

START_TEST(a_thread_without_a_context_is_left_without) {
    NEED_GPU();
    CudaContext primary, current;
    CUDA(context_pop(&primary));
    kernel = compile_kernel(context, REST_SOURCE, NULL);
    ASSERT_OK(launch_rest(x, FEW, 0, y));
    ASSERT_OK(rdsl_wait(kernel, stream, &last_error));
    CUDA(context_current(&current));
    CUDA(context_push(primary));
    ck_assert_ptr_null(current);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("streams");
    TCase *tests = add_case(suite, "GPU");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, launches_keep_a_side_streams_order, 0, LENGTH(BARRIER_MODES));
    tcase_add_test(tests, freeing_a_kernel_spares_its_running_launches);
    tcase_add_loop_test(tests, a_graph_outlasts_growth_and_a_fault, 0, LENGTH(BARRIER_MODES));
    tcase_add_test(tests, a_graph_can_work_in_lent_memory);
    tcase_add_test(tests, what_must_wait_says_so_and_spares_the_capture);
    tcase_add_test(tests, a_thread_without_a_context_is_left_without);
    return run_suite(suite);
}
