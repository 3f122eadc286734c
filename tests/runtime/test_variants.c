/* Format 2: which variant runs, what is assembled when, and what each keeps apart. */
#include "tests/runtime/fake_driver.h"
#include "tests/runtime/heap.h"

/* Short arrays of an even length, other short ones, those of up to 1000 items, and no others. */
static const char LINES[] = "source \"k.rdsl\"\n"
                            "kernel k 256\n"
                            "size n\n"
                            "param x in u8 n\n"
                            "param y out u8\n"
                            "param z out u8\n"
                            "written z 1\n"
                            "let $0 le n 100\n"
                            "let $1 xor n 1\n"
                            "let $2 and $0 $1\n"
                            "let $3 le n 1000\n"
                            "variant e0 32 $2\n"
                            "let $4 mul n 4\n"
                            "shared $4\n"
                            "grid 1\n"
                            "zeroed 8\n"
                            "workspace 100\n"
                            "arg workspace\n"
                            "arg status\n"
                            "arg plan $4\n"
                            "fault 1 10 1 \"even\"\n"
                            "variant e1 64 $0\n"
                            "let $4 add n @architecture\n"
                            "let $5 add $4 @grid_size\n"
                            "shared 0\n"
                            "grid 2\n"
                            "zeroed 16\n"
                            "workspace 300\n"
                            "arg workspace\n"
                            "arg status\n"
                            "arg plan $5\n"
                            "arg param x\n"
                            "fault 1 20 1 \"odd\"\n"
                            "variant e2 128 $3\n"
                            "require @grid_size \"needs a grid\"\n"
                            "shared 0\n"
                            "grid 3\n"
                            "workspace 9000\n"
                            "arg workspace\n"
                            "arg status\n"
                            "arg plan n\n";

static rdsl_kernel *kernel;
static int64_t *workspace, planned;
static uint32_t *status;

static void observe(int64_t **arguments) {
    workspace = (int64_t *)*arguments[0];
    status = (uint32_t *)*arguments[1];
    planned = *arguments[2];
}

static void set_up(void) {
    reset_fake();
    fake.kernel = observe;
    ASSERT_OK(create_on_fake(LINES, "lazy=true,grid_size=5", &kernel));
}

static void tear_down(void) {
    rdsl_kernel_free(kernel);
    check_fake();
}

#define CALL_WITH(n)                                                                                         \
    CALL(ARRAY(RDSL_U8, FAKE_MEMORY, n), SCALAR(RDSL_U8, FAKE_MEMORY + 4096),                                \
         SCALAR(RDSL_U8, FAKE_MEMORY + 4097))

static rdsl_status launch(int64_t n) {
    return rdsl_launch(kernel, NULL, CALL_WITH(n), &last_error);
}

static size_t bytes_to_lend(int64_t n) {
    size_t bytes = 0;
    ASSERT_OK(rdsl_kernel_workspace_size(kernel, CALL_WITH(n), &bytes, &last_error));
    return bytes;
}

START_TEST(the_first_variant_whose_guard_holds_runs) {
    static const struct {
        int n, variant, planned;
    } calls[] = {{100, 0, 400}, {99, 1, 99 + 72 + 5}, {98, 0, 392}, {101, 2, 101},
                 {0, 0, 0},     {1, 1, 1 + 72 + 5}};
    for (size_t i = 0; i < LENGTH(calls); i++) {
        rdsl_launch_info plan;
        const rdsl_call *call =
            CALL(ARRAY(RDSL_U8, NULL, calls[i].n), SCALAR(RDSL_U8, NULL), SCALAR(RDSL_U8, NULL));
        ASSERT_OK(rdsl_kernel_plan(kernel, call, &plan, &last_error));
        ck_assert_int_eq(plan.variant, calls[i].variant);
        ck_assert_int_eq(plan.block_size, 32 << calls[i].variant);
    }
    ck_assert_int_eq(fake.launches + fake.allocated_bytes, 0);
    for (size_t i = 0; i < LENGTH(calls); i++) {
        ASSERT_OK(launch(calls[i].n));
        const rdsl_launch_info *info = rdsl_kernel_last_launch(kernel);
        ck_assert_int_eq(info->variant, calls[i].variant);
        ck_assert(info->block_size == 32 << calls[i].variant && fake.block_size == info->block_size);
        ck_assert_int_eq(planned, calls[i].planned);
        ck_assert_int_eq(fake.shared_bytes, calls[i].variant == 0 ? 4 * calls[i].n : 0);
    }
    ASSERT_FAILS(launch(1001), RDSL_UNSUPPORTED, "kernel 'k' has no variant for these sizes");
    const rdsl_signature *signature = rdsl_kernel_signature(kernel);
    ck_assert(signature->block_size == 256 && !signature->params[1]->wholly_written &&
              signature->params[2]->wholly_written);
}
END_TEST

START_TEST(only_the_entry_that_runs_is_assembled_and_only_once) {
    rdsl_context *context;
    rdsl_module *module;
    rdsl_kernel *eager;
    rdsl_shape shapes[3];
    rdsl_kernel_free(kernel);
    ASSERT_OK(open_fake(&context, &last_error));
    ASSERT_OK(rdsl_module_load(context, handwritten(LINES), &module, &last_error));
    ASSERT_OK(rdsl_kernel_create(module, NULL, "lazy=true", &kernel, &last_error));
    ASSERT_OK(rdsl_kernel_shapes(kernel, CALL_WITH(50), shapes, &last_error));
    ck_assert_int_eq(fake.loads, 0);
    fake.capturing = true;
    ASSERT_OK(launch(51));
    ck_assert_int_eq(fake.loads, 1);
    ck_assert_str_eq(fake.loaded_text + strspn(fake.loaded_text, "\n"),
                     ".version 6.3\n.target sm_70\n.address_size 64\n\n\n\n.visible .entry e1()\n{\n}\n");
    ASSERT_OK(rdsl_kernel_create(module, NULL, NULL, &eager, &last_error));
    ck_assert_int_eq(fake.loads, 3);
    ASSERT_OK(launch(50));
    ck_assert_int_eq(fake.loads, 3);
    rdsl_kernel_free(eager);
    rdsl_module_free(module);
    rdsl_context_free(context);
}
END_TEST

START_TEST(warm_variants_alternate_without_asking_the_driver) {
    HeapWatch heap = {0};
    long calls = 0;
    fake.callers = &fake.primary;
    for (int round = 0; round < 2; round++) {
        calls = fake.calls;
        if (round) watch_heap(&heap);
        bool failed = launch(10) || launch(20) || launch(21) || launch(200);
        unwatch_heap();
        ck_assert(!failed);
    }
    ck_assert_int_eq(fake.occupancy_questions, 4);
    ck_assert_int_eq(fake.calls - calls, 4 * 2); /* which context is current, and the launch */
    ck_assert_int_eq(heap.allocations, 0);
}
END_TEST

START_TEST(a_fault_is_told_in_the_words_of_the_variant_that_met_it) {
    ASSERT_OK(launch(10 + _i));
    int64_t *first = workspace;
    uint32_t *first_status = status;
    ASSERT_OK(launch(10 + !_i));
    ck_assert_ptr_ne(workspace, first);
    ck_assert_int_eq(fake.allocated_bytes, 100 + 300);
    *first = *workspace = -1;
    *first_status = 1; /* as when the device gets to the first launch only now */
    ASSERT_FAILS(launch(200), RDSL_FAULT, "in an earlier launch");
    ASSERT_FAILS(rdsl_wait(kernel, NULL, &last_error), RDSL_FAULT,
                 _i ? "k.rdsl:20:1: odd" : "k.rdsl:10:1: even");
    ck_assert(*first == 0 && *workspace == 0);
    ASSERT_OK(launch(10 + _i));
    ASSERT_OK(rdsl_wait(kernel, NULL, &last_error));
}
END_TEST

START_TEST(lent_memory_is_sized_and_cleared_for_the_variant_that_runs) {
    static char room[300 + 255];
    ck_assert_uint_eq(bytes_to_lend(99), sizeof room);
    ck_assert_int_eq(fake.loads, 1);
    rdsl_kernel_lend_workspace(kernel, room, sizeof room);
    for (int n = 10; n < 13; n++) {
        memset(room, 0xFF, sizeof room);
        ASSERT_OK(launch(n));
        ck_assert(workspace[0] == 0 && workspace[1] == (n % 2 ? 0 : -1));
    }
    ck_assert_uint_eq(bytes_to_lend(101), 9000 + 255);
    ASSERT_FAILS(launch(101), RDSL_INVALID_ARGUMENT, "this call needs 9255");
    ASSERT_FAILS(rdsl_kernel_workspace_size(kernel, CALL_WITH(1001), &(size_t){0}, &last_error),
                 RDSL_UNSUPPORTED, "no variant");
}
END_TEST

START_TEST(only_the_chosen_variants_requirements_count) {
    rdsl_kernel_free(kernel);
    ASSERT_OK(create_on_fake(LINES, NULL, &kernel));
    ASSERT_OK(launch(100));
    ASSERT_FAILS(launch(101), RDSL_UNSUPPORTED, "needs a grid");
    ASSERT_FAILS(rdsl_kernel_workspace_size(kernel, CALL_WITH(101), &(size_t){0}, &last_error),
                 RDSL_UNSUPPORTED, "needs a grid");
}
END_TEST

START_TEST(a_failure_to_assemble_is_not_remembered) {
    fake.load_result = CUDA_OUT_OF_MEMORY;
    ASSERT_FAILS(launch(10), RDSL_OUT_OF_MEMORY, "cannot load the module");
    ASSERT_FAILS(rdsl_kernel_workspace_size(kernel, CALL_WITH(10), &(size_t){0}, &last_error),
                 RDSL_OUT_OF_MEMORY, "cannot load the module");
    fake.load_result = CUDA_OK;
    ASSERT_OK(launch(10));
}
END_TEST

START_TEST(variants_take_turns_on_a_device) {
    rdsl_context *context = open_test_device();
    rdsl_kernel *both = two_variants(context, _i ? "lazy=true" : NULL);
    int64_t *y = upload_counting(context, 1);
    for (int i = 0; i < 4; i++) {
        int64_t n = i % 2 ? 100 + i : i;
        ASSERT_OK(rdsl_launch(both, NULL, CALL(SCALAR(RDSL_I64, &n), SCALAR(RDSL_I64, y)), &last_error));
        ASSERT_OK(rdsl_wait(both, NULL, &last_error));
        ck_assert_int_eq(download_i64(context, y), i % 2 ? -n : n);
    }
    rdsl_kernel_free(both);
    rdsl_free(context, y);
    rdsl_context_free(context);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("variants");
    TCase *tests = add_case(suite, "fake driver");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_first_variant_whose_guard_holds_runs);
    tcase_add_test(tests, only_the_entry_that_runs_is_assembled_and_only_once);
    tcase_add_test(tests, warm_variants_alternate_without_asking_the_driver);
    tcase_add_loop_test(tests, a_fault_is_told_in_the_words_of_the_variant_that_met_it, 0, 2);
    tcase_add_test(tests, lent_memory_is_sized_and_cleared_for_the_variant_that_runs);
    tcase_add_test(tests, only_the_chosen_variants_requirements_count);
    tcase_add_test(tests, a_failure_to_assemble_is_not_remembered);
    tcase_add_loop_test(add_case(suite, "device"), variants_take_turns_on_a_device, 0, 2);
    return run_suite(suite);
}
