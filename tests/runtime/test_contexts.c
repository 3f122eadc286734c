/* The caller's CUDA contexts and streams, on the fake driver. */
#include "runtime/context.h"
#include "tests/runtime/fake_driver.h"

static uint64_t id_of(rdsl_context *context, rdsl_stream stream) {
    uint64_t id = 1;
    ASSERT_OK(rdsl_stream_id(context, stream, &id, &last_error));
    return id;
}

START_TEST(a_stream_is_numbered_in_its_own_context) {
    FakeContext green = {.id = 1, .green_multiprocessors = 4}, elsewhere = {.device = 1, .id = 2};
    rdsl_context *context;
    ASSERT_OK(open_fake(&context, &last_error));
    ck_assert_uint_eq(id_of(context, NULL), 1000);
    long calls = fake.calls;
    ck_assert_uint_eq(id_of(context, NULL), 1000);
    ck_assert_int_eq(fake.calls - calls, 1);
    ck_assert_uint_eq(id_of(context, &green), 1001);
    fake.callers = &green;
    ck_assert_uint_eq(id_of(context, NULL), 1001);
    fake.callers = &elsewhere;
    ck_assert_uint_eq(id_of(context, NULL), 1000);
    fake.capturing = true;
    ck_assert_uint_eq(id_of(context, &green), UINT64_C(1) << 63 | (uintptr_t)&green);
    ((CudaDevice *)context->device)->driver.stream_id = NULL;
    ASSERT_FAILS(rdsl_stream_id(context, NULL, &(uint64_t){0}, &last_error), RDSL_UNSUPPORTED, "CUDA 12.0");
    rdsl_context_free(context);

    ASSERT_OK(rdsl_context_create("cpu", &context, &last_error));
    ck_assert_uint_eq(id_of(context, &green), 0);
    rdsl_context_free(context);
}
END_TEST

static const char FILLING[] = "kernel k 32\nvariant e0 32 1\nshared 60000\ngrid @capacity\nbarriers\n"
                              "zeroed 8\nlet $0 mul @grid 8\nworkspace $0\n";

static void assert_launches_in(rdsl_kernel *kernel, rdsl_stream stream, const FakeContext *context,
                               unsigned multiprocessors) {
    ASSERT_OK(rdsl_launch(kernel, stream, &(rdsl_call){0}, &last_error));
    ASSERT_OK(rdsl_wait(kernel, stream, &last_error));
    ck_assert_ptr_eq(fake.launched_in, context);
    ck_assert_uint_eq(fake.grid_size, multiprocessors * FAKE_CAPACITY / FAKE_MULTIPROCESSORS);
    ck_assert_str_eq(rdsl_kernel_last_launch(kernel)->barrier_mode, "cooperative");
}

START_TEST(a_resident_grid_fits_the_callers_green_context) {
    FakeContext green = {.id = 1, .green_multiprocessors = 4}, elsewhere = {.device = 1, .id = 2};
    rdsl_kernel *kernel;
    rdsl_launch_info plan;
    fake.callers = &green;
    fake.hides_green_contexts = _i;
    ASSERT_OK(create_on_fake(FILLING, _i ? "lazy=true" : NULL, &kernel));
    ASSERT_OK(rdsl_kernel_plan(kernel, &(rdsl_call){0}, &plan, &last_error));
    assert_launches_in(kernel, NULL, &green, 4);
    ck_assert_int_eq(plan.grid_size, fake.grid_size);
    assert_launches_in(kernel, CUDA_STREAM_PER_THREAD, &green, 4);
    assert_launches_in(kernel, &fake.primary, &fake.primary, FAKE_MULTIPROCESSORS);
    green.green_multiprocessors = 2; /* another context, at the address of one that was destroyed */
    assert_launches_in(kernel, NULL, &green, 2);
    fake.callers = &elsewhere;
    assert_launches_in(kernel, NULL, &fake.primary, FAKE_MULTIPROCESSORS);
    assert_launches_in(kernel, &green, &green, 2);
    ck_assert_int_eq(fake.loads, 1);
    rdsl_kernel_free(kernel);
}
END_TEST

START_TEST(code_is_assembled_once_in_each_of_the_callers_contexts) {
    FakeContext own = {.id = 1};
    rdsl_kernel *kernel;
    ASSERT_OK(
        create_on_fake(_i ? FILLING : "kernel k e 32\nshared 0\ngrid @capacity\nbarriers\n", NULL, &kernel));
    for (int again = 0; again < 2; again++) {
        assert_launches_in(kernel, &own, &own, FAKE_MULTIPROCESSORS);
        assert_launches_in(kernel, NULL, &fake.primary, FAKE_MULTIPROCESSORS);
    }
    ck_assert_int_eq(fake.loads, 2);
    own.id = 2; /* as above */
    fake.callers = &own;
    assert_launches_in(kernel, NULL, &own, FAKE_MULTIPROCESSORS);
    ck_assert_int_eq(fake.loads, 3);
    rdsl_kernel_free(kernel);
}
END_TEST

START_TEST(any_failure_leaves_the_callers_context_current) {
    FakeContext other = {.id = 1, .green_multiprocessors = _i ? 4 : 0};
    for (long nth = 1, calls = 1; nth <= calls; nth++) {
        rdsl_kernel *kernel;
        reset_fake();
        ASSERT_OK(create_on_fake(FILLING, "lazy=true", &kernel));
        fake.calls = 0;
        fake.fail_at = nth;
        rdsl_status status = rdsl_launch(kernel, &other, &(rdsl_call){0}, &last_error);
        ck_assert_msg((status != RDSL_OK) == (fake.failed_call != NULL), "call %ld", nth);
        ck_assert_int_eq(fake.context_depth, 0);
        calls = fake.calls + (status != RDSL_OK);
        fake.fail_at = 0;
        assert_launches_in(kernel, &other, &other, _i ? 4 : FAKE_MULTIPROCESSORS);
        rdsl_kernel_free(kernel);
        check_fake();
    }
}
END_TEST

int main(void) {
    Suite *suite = suite_create("contexts");
    TCase *tests = add_case(suite, "contexts");
    tcase_add_checked_fixture(tests, reset_fake, check_fake);
    tcase_add_test(tests, a_stream_is_numbered_in_its_own_context);
    tcase_add_loop_test(tests, a_resident_grid_fits_the_callers_green_context, 0, 2);
    tcase_add_loop_test(tests, code_is_assembled_once_in_each_of_the_callers_contexts, 0, 2);
    tcase_add_loop_test(tests, any_failure_leaves_the_callers_context_current, 0, 2);
    return run_suite(suite);
}
