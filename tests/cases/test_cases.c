/* Every .rdsl file under tests/cases and samples. RDSL_CASE picks by path, and RDSL_SHARD=K/N every Nth. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cases/runner.h"
#include "tests/support/suite.h"

static const char *const patterns[] = {"tests/cases/*.rdsl", "tests/cases/*/*.rdsl", "tests/cases/*/*/*.rdsl",
                                       "samples/*.rdsl", "samples/*/*.rdsl"};
static const char *const architectures[] = {"sm_60", "sm_75", "sm_90", "sm_120"};
enum { ARCHITECTURE_COUNT = sizeof architectures / sizeof *architectures };

static glob_t files;
static bool ptxas_knows[ARCHITECTURE_COUNT];

static void report(char *failure) {
    char text[2000] = "";
    if (failure) snprintf(text, sizeof text, "\n%s", failure);
    free(failure);
    ck_assert_msg(!*text, "%s", text);
}

START_TEST(meets_its_expectations) {
    report(case_failure(files.gl_pathv[_i]));
}
END_TEST

START_TEST(is_assembled) {
    for (int k = 0; k < ARCHITECTURE_COUNT; k++)
        if (ptxas_knows[k]) report(assembly_failure(files.gl_pathv[_i], architectures[k]));
}
END_TEST

START_TEST(cases_are_assembled) {
    SKIP("ptxas is not installed");
}
END_TEST

static bool find_ptxas(void) {
    bool found = false;
    for (int k = 0; k < ARCHITECTURE_COUNT; k++) {
        char command[80];
        snprintf(command, sizeof command, "ptxas --help 2>/dev/null | grep -q %s", architectures[k]);
        found |= ptxas_knows[k] = system(command) == 0;
    }
    return found;
}

/* On a GPU the driver assembles the cases, and under a sanitizer ptxas would only see the same text again. */
static bool wants_ptxas(void) {
    return !testing_on_gpu() && !testing_under_asan();
}

static bool is_chosen(size_t index) {
    const char *wanted = getenv("RDSL_CASE");
    return (!wanted || strstr(files.gl_pathv[index], wanted)) && in_own_shard(index);
}

int main(void) {
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        glob(patterns[i], i ? GLOB_APPEND : 0, NULL, &files);
    if (files.gl_pathc == 0) {
        fputs("there are no cases here: run this from the root of the checkout\n", stderr);
        return EXIT_FAILURE;
    }
    Suite *suite = suite_create("cases");
    bool assembles = wants_ptxas() && find_ptxas();
    if (wants_ptxas() && !assembles) tcase_add_test(add_case(suite, "ptxas"), cases_are_assembled);
    for (int i = 0; i < (int)files.gl_pathc; i++) {
        if (!is_chosen((size_t)i)) continue;
        TCase *test_case = add_case(suite, files.gl_pathv[i]);
        tcase_add_loop_test(test_case, meets_its_expectations, i, i + 1);
        if (assembles) tcase_add_loop_test(test_case, is_assembled, i, i + 1);
    }
    int status = run_suite(suite);
    globfree(&files);
    return status;
}
