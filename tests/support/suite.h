/* What every Check program shares. Programs run from the root of the checkout. */
#ifndef TESTS_SUPPORT_SUITE_H
#define TESTS_SUPPORT_SUITE_H

#include <check.h>
#include <stdbool.h>

/* Runs and frees the suite; returns main's exit status. */
int run_suite(Suite *suite);

/* Adds a test case whose time limit allows for sanitizers and a busy machine. */
TCase *add_case(Suite *suite, const char *name);

/* The device under test: RDSL_DEVICE, or "cpu". */
const char *test_device(void);
bool testing_on_gpu(void);
bool testing_under_asan(void);
bool testing_under_compute_sanitizer(void);

/* With RDSL_SHARD=K/N, a long suite shares its work with other processes by taking every Nth item. */
bool in_own_shard(size_t index);

/* Leaves the current test, which is counted as skipped. */
#define SKIP(reason)                                                                                         \
    do {                                                                                                     \
        report_skip(__func__, reason);                                                                       \
        return;                                                                                              \
    } while (0)

void report_skip(const char *test, const char *reason);

#endif
