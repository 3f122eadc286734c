/* Reading a module's description, with no device. */
#include <stdio.h>

#include "tests/runtime/fixtures.h"

static const char LINES[] = "source \"a \\x22b\\x22 \\xc3\\xa9.rdsl\"\n"
                            "struct argmax<f32> 16 8\n"
                            "field value f32 0\n"
                            "field index i64 8\n"
                            "struct Pair 24 8\n"
                            "field tag u8 0\n"
                            "field best argmax<f32> 8\n"
                            "kernel first k_first 96\n"
                            "size n\n"
                            "let $0 mul n k\n"
                            "param x in bf16 n+1 3 $0\n"
                            "param keys out Pair k\n"
                            "counted keys count\n"
                            "param count out u32\n"
                            "param k value i64\n"
                            "grid 1\n"
                            "kernel second k_second 1\n"
                            "grid 1\n";

static rdsl_status describe(const char *text) {
    rdsl_module *module;
    rdsl_status status = rdsl_module_load(NULL, text, &module, &last_error);
    ck_assert((status == RDSL_OK) == (module != NULL));
    rdsl_module_free(module);
    return status;
}

START_TEST(a_module_tells_of_its_kernels_and_structs) {
    rdsl_module *module;
    char *text = handwritten(LINES);
    ASSERT_OK(rdsl_module_load(NULL, text, &module, &last_error));
    memset(text, 0, strlen(text));
    const rdsl_module_info *info = rdsl_module_describe(module);
    ck_assert_str_eq(info->source, "a \"b\" \xc3\xa9.rdsl");
    ck_assert(info->format == 1 && info->kernel_count == 2 && info->struct_count == 2);
    ck_assert_str_eq(info->kernels[1]->name, "second");

    const rdsl_signature *first = info->kernels[0];
    ck_assert(first->block_size == 96 && first->param_count == 4 && first->size_count == 1);
    ck_assert_str_eq(first->sizes[0], "n");
    const rdsl_param *x = first->params[0], *keys = first->params[1];
    ck_assert(x->access == RDSL_IN && x->layout->type == RDSL_BF16 && x->layout->size == 2 && x->rank == 3);
    ck_assert_str_eq(x->dimensions[0], "n+1");
    ck_assert_str_eq(x->dimensions[1], "3");
    ck_assert_str_eq(x->dimensions[2], "?");
    ck_assert(x->counted_by == -1 && keys->counted_by == 2 && first->params[3]->access == RDSL_VALUE);

    const rdsl_field *best = keys->layout->fields[1];
    ck_assert(keys->layout->size == 24 && keys->layout->field_count == 2 && best->offset == 8);
    ck_assert_ptr_eq(best->layout, info->structs[0]);
    ck_assert_str_eq(best->layout->fields[1]->name, "index");

    rdsl_kernel *kernel;
    ASSERT_FAILS(rdsl_kernel_create(module, "first", NULL, &kernel, &last_error), RDSL_INVALID_ARGUMENT,
                 "without a context");
    rdsl_module_free(module);
}
END_TEST

START_TEST(a_module_saved_on_windows_loads) {
    char saved[2048] = "\xEF\xBB\xBF", *end = saved + strlen(saved);
    for (const char *at = handwritten(LINES); *at; at++) {
        if (*at == '\n') *end++ = '\r';
        *end++ = *at;
    }
    ASSERT_OK(describe(saved));
}
END_TEST

START_TEST(foreign_and_newer_modules_are_told_apart) {
    ASSERT_FAILS(describe(""), RDSL_INVALID_MODULE, "not a module that rdslc wrote");
    ASSERT_FAILS(describe(".version 7.0\n.target sm_80\n"), RDSL_INVALID_MODULE,
                 "not a module that rdslc wrote");
    ASSERT_FAILS(describe("//! rdsl-module 3 anything at all"), RDSL_NEWER_MODULE, "format 3");
    ASSERT_FAILS(describe("//! rdsl-module 0 cbf29ce484222325\n"), RDSL_INVALID_MODULE, "line 1");
    ASSERT_FAILS(describe(NULL), RDSL_INVALID_ARGUMENT, "text");
    /* FNV-1a's published value for "foobar": the checksum holds, and the next check is reached. */
    ASSERT_FAILS(describe("//! rdsl-module 1 85944171f73967e8\nfoobar"), RDSL_INVALID_MODULE, "no .version");
}
END_TEST

START_TEST(any_changed_byte_or_cut_is_refused) {
    char *text = handwritten(LINES);
    for (size_t i = strlen(text); i-- > 0;) {
        char byte = text[i];
        text[i] ^= 0x40;
        ck_assert_msg(describe(text) == RDSL_INVALID_MODULE, "byte %zu changed", i);
        text[i] = '\0';
        ck_assert_msg(describe(text) == RDSL_INVALID_MODULE, "cut at %zu", i);
        text[i] = byte;
    }
}
END_TEST

#define KERNEL "kernel k e 32\n"
#define SIGNATURE "kernel k 32\nparam v value f32\nparam y inout f32\n"
#define VARIANT "variant e0 32 1\n"
static const struct {
    const char *lines, *complaint;
} DAMAGE[] = {
    {"source \"a\"\nwarp 32\n", "line 3: unknown word 'warp'"},
    {"source \"a\" b\n", "unexpected 'b'"},
    {"source \"a\n", "in quotes"},
    {"source \"a\\x0\"\n", "bad escape"},
    {"source \"a\\x00\"\n", "bad escape"},
    {"source \"\xc3\xa9\"\n", "not printable"},
    {"size n\n", "no kernel comes before 'size'"},
    {"field a f32 0\n", "outside any struct"},
    {"struct S 6 4\n", "impossible alignment"},
    {"struct S 4 4\nfield s S 0\n", "unknown type 'S'"},
    {"struct S 4 4\nfield a f64 0\n", "out of range"},
    {"struct S 8 4\nfield a f32 0\nfield b u8 3\n", "out of range"},
    {"struct S 8 4\nfield a f32 2\n", "misaligned field"},
    {"kernel a*/b e 32\n", "expected a name"},
    {"kernel k e 1025\n", "out of range"},
    {"kernel k e\n", "a word is missing"},
    {KERNEL, "no grid"},
    {KERNEL "grid 1\ngrid 2\n", "a second 'grid'"},
    {KERNEL "grid m\n", "never declared 'm'"},
    {KERNEL "grid 9223372036854775808\n", "out of range"},
    {KERNEL "grid 12x\n", "expected a number"},
    {KERNEL "grid $0\n", "out of range"},
    {KERNEL "grid @capacity\n", "too early for '@capacity'"},
    {KERNEL "grid @grid\n", "too early for '@grid'"},
    {KERNEL "grid @warps\n", "unknown input"},
    {KERNEL "grid 1\nbarriers\n", "too early for 'barriers'"},
    {KERNEL "let $1 add 1 2\n", "out of range"},
    {KERNEL "let $0 add $0 2\n", "out of range"},
    {KERNEL "let $0 select 1 2\n", "a word is missing"},
    {KERNEL "size n\nparam n value i64\n", "two sizes are named 'n'"},
    {KERNEL "param x in f32 1 1 1 1 1\n", "too many dimensions"},
    {KERNEL "param x value f32 1\n", "unexpected '1'"},
    {KERNEL "param x in f32 1\nfold x\n", "expected an output"},
    {KERNEL "param y out f32 1\nparam c out f32\ncounted y c\ngrid 1\n", "impossible count"},
    {KERNEL "arg param y\n", "unknown parameter 'y'"},
    {"struct S 65544 8\n" KERNEL "param s value S\narg param s\n", "too large"},
    {KERNEL "fault 0 1 1 \"\"\n", "out of range"},
    {KERNEL "grid @architecture\n", "unknown input"},
    {KERNEL "param y out f32\nwritten y\n", "unknown word 'written'"},
    {SIGNATURE "written y 1\n" VARIANT, "expected an out parameter"},
    {SIGNATURE "grid 1\n" VARIANT, "no variant comes before 'grid'"},
    {SIGNATURE "let $0 add @capacity 1\n" VARIANT, "too early for '@capacity'"},
    {SIGNATURE "kernel other 32\n" VARIANT, "no variant was given for 'k'"},
    {SIGNATURE VARIANT "size n\n", "a variant comes before 'size'"},
    {KERNEL "cluster 2\n", "unknown word 'cluster'"},
    {KERNEL "grid @cluster_limit\n", "unknown input"},
    {SIGNATURE VARIANT "grid 2\ncluster 2\n", "a grid comes before 'cluster'"},
    {SIGNATURE VARIANT "shared 0\ncluster 2\ngrid 2\nbarriers\n", "both clusters and grid barriers"},
    {SIGNATURE VARIANT VARIANT "grid 1\n", "no grid"},
    {SIGNATURE VARIANT "grid 1\nvariant e1 32 @grid\n", "too early for '@grid'"},
    {SIGNATURE VARIANT "let $0 add 1 1\ngrid 1\nvariant e1 32 $0\n", "out of range"},
    {SIGNATURE VARIANT "let $0 add 1 1\ngrid 1\n" VARIANT "let $1 add 1 1\n", "out of range"},
    {SIGNATURE "variant e 32 1\ngrid 1\n", "the PTX ends without the entry 'e'"},
};

START_TEST(a_bad_line_is_named) {
    ASSERT_FAILS(describe(handwritten(DAMAGE[_i].lines)), RDSL_INVALID_MODULE, DAMAGE[_i].complaint);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("description");
    TCase *tests = add_case(suite, "reading");
    tcase_add_test(tests, a_module_tells_of_its_kernels_and_structs);
    tcase_add_test(tests, a_module_saved_on_windows_loads);
    tcase_add_test(tests, foreign_and_newer_modules_are_told_apart);
    tcase_add_test(tests, any_changed_byte_or_cut_is_refused);
    tcase_add_loop_test(tests, a_bad_line_is_named, 0, LENGTH(DAMAGE));
    return run_suite(suite);
}
