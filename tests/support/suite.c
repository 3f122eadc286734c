#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/rdsl.h"

enum { TIME_LIMIT_SECONDS = 300 };

int run_suite(Suite *suite) {
    SRunner *runner = srunner_create(suite);
    /* Starting CUDA for each test would take longer than the tests: keep one process and one context. */
    rdsl_context *kept = NULL;
    if (testing_on_gpu()) {
        srunner_set_fork_status(runner, CK_NOFORK);
        (void)rdsl_context_create(test_device(), &kept, NULL);
    }
    srunner_run_all(runner, CK_ENV);
    int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    rdsl_context_free(kept);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

TCase *add_case(Suite *suite, const char *name) {
    TCase *test_case = tcase_create(name);
    tcase_set_timeout(test_case, TIME_LIMIT_SECONDS);
    suite_add_tcase(suite, test_case);
    return test_case;
}

const char *test_device(void) {
    const char *device = getenv("RDSL_DEVICE");
    return device && *device ? device : "cpu";
}

bool testing_on_gpu(void) {
    return strncmp(test_device(), "cuda", strlen("cuda")) == 0;
}

bool testing_under_compute_sanitizer(void) {
    return getenv("RDSL_COMPUTE_SANITIZER") != NULL;
}

bool testing_under_asan(void) {
#ifdef __SANITIZE_ADDRESS__
    return true;
#else
    return false;
#endif
}

bool in_own_shard(size_t index) {
    const char *shard = getenv("RDSL_SHARD");
    if (!shard) return true;
    char *slash;
    size_t own = strtoul(shard, &slash, 10);
    return index % strtoul(slash + 1, NULL, 10) == own;
}

void report_skip(const char *test, const char *reason) {
    printf("SKIPPED %s: %s\n", test, reason);
    fflush(stdout);
}
