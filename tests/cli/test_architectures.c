/* What run, bench and tune compile for. */
#include "compiler/cli/source.h"
#include "tests/support/draw.h"
#include "tests/support/suite.h"

static const struct {
    int device;
    const char *name;
} choices[] = {{60, "sm_60"}, {86, "sm_86"}, {90, "sm_90"}, {79, "sm_75"}, {95, "sm_90"}};

START_TEST(an_unlisted_gpu_gets_the_architecture_before_it) {
    char name[ARCH_NAME_ROOM];
    name_architecture(choices[_i].device, name);
    ck_assert_str_eq(name, choices[_i].name);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("architectures");
    tcase_add_loop_test(add_case(suite, "choice"), an_unlisted_gpu_gets_the_architecture_before_it, 0,
                        COUNT_OF(choices));
    return run_suite(suite);
}
