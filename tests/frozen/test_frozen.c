/* Modules last: each VERSION/NAME.ptx must still meet the expectations in NAME.rdsl. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cases/runner.h"
#include "tests/support/suite.h"

static glob_t modules;

START_TEST(still_runs) {
    const char *module = modules.gl_pathv[_i], *name = strrchr(module, '/') + 1;
    char source[256], report[2000] = "";
    snprintf(source, sizeof source, "tests/frozen/%.*s.rdsl", (int)strcspn(name, "."), name);
    char *failure = module_failure(source, module);
    if (failure) snprintf(report, sizeof report, "%s\n%s", module, failure);
    free(failure);
    ck_assert_msg(!*report, "%s", report);
}
END_TEST

int main(void) {
    if (glob("tests/frozen/*/*.ptx", 0, NULL, &modules) != 0) {
        fputs("there are no frozen modules here: run this from the root of the checkout\n", stderr);
        return EXIT_FAILURE;
    }
    Suite *suite = suite_create("frozen");
    tcase_add_loop_test(add_case(suite, "modules"), still_runs, 0, (int)modules.gl_pathc);
    int status = run_suite(suite);
    globfree(&modules);
    return status;
}
