/* What a launch accepts and refuses, and what reaches the entry. */
#include "tests/runtime/fake_driver.h"

static const char LINES[] = "struct Box 8 4\n"
                            "field lo f32 0\n"
                            "field hi f32 4\n"
                            "kernel k e 32\n"
                            "size m\n"
                            "let $0 mul m 2\n"
                            "param offsets in i32 m+1\n"
                            "param x in f32 m width\n"
                            "param width value i64\n"
                            "param box value Box\n"
                            "param y out f64 $0\n"
                            "grid 1\n"
                            "arg param y\n"
                            "arg param width\n"
                            "arg param box\n"
                            "arg plan m\n";
enum { OFFSETS, X, WIDTH, BOX, Y, PARAMS };

static const float box[2] = {1.5F, -2};
static const int64_t offsets_shape[] = {4}, x_shape[] = {3, 5}, y_shape[] = {6};
static rdsl_kernel *kernel;
static rdsl_arg args[PARAMS];
static rdsl_call call;
static int64_t received[4];

static void receive(int64_t **arguments) {
    for (size_t i = 0; i < LENGTH(received); i++) received[i] = *arguments[i];
}

static void make_good_call(void) {
    args[OFFSETS] = (rdsl_arg){RDSL_I32, 1, FAKE_MEMORY, .shape = offsets_shape};
    args[X] = (rdsl_arg){RDSL_F32, 2, FAKE_MEMORY + 16, .shape = x_shape};
    args[WIDTH] = (rdsl_arg){0};
    args[BOX] = (rdsl_arg){RDSL_STRUCT, 0, box, .struct_size = sizeof box};
    args[Y] = (rdsl_arg){RDSL_F64, 1, FAKE_MEMORY + 80, .shape = y_shape};
    call = (rdsl_call){.args = args, .arg_count = PARAMS};
}

static void set_up(void) {
    reset_fake();
    fake.kernel = receive;
    ASSERT_OK(create_on_fake(LINES, NULL, &kernel));
    make_good_call();
}

static void tear_down(void) {
    rdsl_kernel_free(kernel);
    check_fake();
}

static rdsl_status launch(void) {
    return rdsl_launch(kernel, NULL, &call, &last_error);
}

/* Nothing may run, and the handle must work afterwards. */
static void assert_refused(rdsl_status status, const char *text) {
    long launches = fake.launches;
    ck_assert_int_eq(rdsl_launch(kernel, NULL, &call, NULL), status);
    ASSERT_FAILS(launch(), status, text);
    ck_assert_int_eq(fake.launches, launches);
    make_good_call();
    ASSERT_OK(launch());
}

START_TEST(the_entry_gets_addresses_values_and_sizes) {
    ASSERT_OK(launch());
    ck_assert(received[0] == (intptr_t)args[Y].data && received[1] == 5 && received[3] == 3);
    float fields[2];
    memcpy(fields, &received[2], sizeof fields);
    ck_assert(fields[0] == box[0] && fields[1] == box[1]);
}
END_TEST

START_TEST(named_sizes_stand_in_for_shapes) {
    args[OFFSETS].shape = args[X].shape = args[Y].shape = NULL;
    call.sizes = (rdsl_size[]){{"m", 2}, {"width", 7}};
    call.size_count = 2;
    ASSERT_OK(launch());
    ck_assert(received[1] == 7 && received[3] == 2);
    call.size_count = 1;
    assert_refused(RDSL_WRONG_SHAPE, "the value 'width' is missing");
    call.sizes = (rdsl_size[]){{"k", 2}};
    call.size_count = 1;
    assert_refused(RDSL_INVALID_ARGUMENT, "has no size 'k'");
}
END_TEST

START_TEST(outputs_can_be_allocated_from_the_inputs_alone) {
    rdsl_shape shapes[PARAMS];
    args[Y] = args[BOX] = (rdsl_arg){0};
    args[X].data = NULL;
    ASSERT_OK(rdsl_kernel_shapes(kernel, &call, shapes, &last_error));
    ck_assert(shapes[Y].rank == 1 && shapes[Y].lengths[0] == 6 && shapes[Y].bytes == 48 &&
              shapes[X].bytes == 60);
}
END_TEST

START_TEST(a_disagreement_names_both_sides) {
    args[X].shape = SHAPE(2, 5);
    assert_refused(RDSL_WRONG_SHAPE,
                   "'offsets' has shape [4], which makes m 3, but 'x' has shape [2, 5], which makes m 2");
    args[WIDTH] = SCALAR(RDSL_I64, &(int64_t){4});
    assert_refused(RDSL_WRONG_SHAPE, "'x' has shape [3, 5], which makes width 5, but width is given as 4");
    args[Y].shape = SHAPE(7);
    assert_refused(RDSL_WRONG_SHAPE,
                   "'y' has shape [7], but must have [6]; 'offsets' has shape [4], which makes m 3");
}
END_TEST

START_TEST(impossible_shapes_are_refused) {
    args[OFFSETS].shape = SHAPE(0);
    assert_refused(RDSL_WRONG_SHAPE, "cannot be negative: 'offsets' has shape [0], which makes m -1");
    args[X].shape = SHAPE(3, -5);
    assert_refused(RDSL_WRONG_SHAPE, "'x' has a negative length");
    args[X].shape = NULL;
    args[WIDTH] = SCALAR(RDSL_I64, &(int64_t){-1});
    assert_refused(RDSL_WRONG_SHAPE, "give 'x' a negative length");
    args[X].shape = SHAPE(3, INT64_MAX / 2);
    assert_refused(RDSL_WRONG_SHAPE, "'x' too large");
    args[X].rank = 1;
    assert_refused(RDSL_WRONG_SHAPE, "'x' must have 2 dimensions");
}
END_TEST

START_TEST(wrong_types_are_refused_before_shapes) {
    args[X] = ARRAY(RDSL_F64, FAKE_MEMORY, 9);
    assert_refused(RDSL_WRONG_TYPE, "'x' must be of type f32, not f64");
    args[BOX].struct_size = 12;
    assert_refused(RDSL_WRONG_TYPE, "Box (8 bytes), not a struct of 12 bytes");
    args[Y].type = (rdsl_type)99;
    assert_refused(RDSL_WRONG_TYPE, "an unknown type");
    call.arg_count--;
    assert_refused(RDSL_INVALID_ARGUMENT, "takes 5 arguments, not 4");
}
END_TEST

START_TEST(bad_addresses_are_refused) {
    args[X].data = NULL;
    assert_refused(RDSL_INVALID_ARGUMENT, "'x' is NULL");
    args[BOX].data = NULL;
    assert_refused(RDSL_INVALID_ARGUMENT, "'box' is missing");
    args[Y].data = FAKE_MEMORY + 84;
    assert_refused(RDSL_INVALID_ARGUMENT, "'y' is misaligned");
    args[Y].data = (void *)0x1000;
    assert_refused(RDSL_INVALID_ARGUMENT, "host pointer");
    ASSERT_FAILS(rdsl_launch(kernel, NULL, NULL, &last_error), RDSL_INVALID_ARGUMENT, "call");
    ASSERT_FAILS(rdsl_launch(NULL, NULL, &call, &last_error), RDSL_INVALID_ARGUMENT, "kernel");
}
END_TEST

START_TEST(only_an_output_may_not_overlap) {
    args[X].data = args[OFFSETS].data;
    ASSERT_OK(launch());
    args[X].data = FAKE_MEMORY + 20;
    ASSERT_OK(launch());
    args[X].data = FAKE_MEMORY + 128;
    ASSERT_OK(launch());
    args[X].data = FAKE_MEMORY + 24;
    assert_refused(RDSL_INVALID_ARGUMENT, "'x' and 'y' overlap");
    args[X].data = FAKE_MEMORY + 124;
    assert_refused(RDSL_INVALID_ARGUMENT, "'x' and 'y' overlap");
}
END_TEST

START_TEST(an_empty_array_needs_no_address) {
    args[X] = ARRAY(RDSL_F32, NULL, 3, 0);
    ASSERT_OK(launch());
    args[X].data = FAKE_MEMORY + 88;
    ASSERT_OK(launch());
}
END_TEST

START_TEST(strides_must_be_dense_where_they_matter) {
    args[X].strides = SHAPE(5, 1);
    ASSERT_OK(launch());
    args[X].shape = SHAPE(3, 1);
    args[X].strides = SHAPE(1, 99);
    ASSERT_OK(launch());
    args[X].shape = x_shape;
    args[X].strides = SHAPE(6, 1);
    assert_refused(RDSL_INVALID_ARGUMENT, "dimension 0 has stride 6, not 5");
}
END_TEST

int main(void) {
    Suite *suite = suite_create("arguments");
    TCase *tests = add_case(suite, "checks");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_entry_gets_addresses_values_and_sizes);
    tcase_add_test(tests, named_sizes_stand_in_for_shapes);
    tcase_add_test(tests, outputs_can_be_allocated_from_the_inputs_alone);
    tcase_add_test(tests, a_disagreement_names_both_sides);
    tcase_add_test(tests, impossible_shapes_are_refused);
    tcase_add_test(tests, wrong_types_are_refused_before_shapes);
    tcase_add_test(tests, bad_addresses_are_refused);
    tcase_add_test(tests, only_an_output_may_not_overlap);
    tcase_add_test(tests, an_empty_array_needs_no_address);
    tcase_add_test(tests, strides_must_be_dense_where_they_matter);
    return run_suite(suite);
}
