/* One kernel, from source text, on the device under test. Whatever goes wrong fails the test. */
#ifndef TESTS_SUPPORT_FIXTURE_H
#define TESTS_SUPPORT_FIXTURE_H

#include "runtime/rdsl.h"

#include <stdbool.h>

enum { FIXTURE_MOST_ARGS = 256 };

/* A list's data is a matrix of `count` rows of `pitch` items, and each of its arrays starts a row. */
typedef struct FixtureList {
    int64_t count, pitch, *lengths;
} FixtureList;

typedef struct Fixture {
    rdsl_context *context;
    rdsl_module *module;
    rdsl_kernel *kernel;
    rdsl_shape shapes[FIXTURE_MOST_ARGS]; /* of the last run */
    int written[FIXTURE_MOST_ARGS];       /* likewise, as rdsl_kernel_written gives it */
    bool spoils_written; /* those outputs start as rubbish, and not as the caller left them */
    FixtureList lists[FIXTURE_MOST_ARGS]; /* for the caller to set, where a parameter is one */
    size_t misalignment; /* items by which each array starts after an aligned address, and a strided one's
                            rows after each other */
    size_t stagger;      /* and by which each starts later than the one before */
} Fixture;

/* `options` is NULL or a list with spaces between: settings as "block_size=33", defines as "-DT=f16", and
 * "--arch=sm_60", "--device=cpu,seed=7", "--strided=x" and "--check", which compiles for the checker. */
Fixture fixture_open(const char *source, const char *options);
void fixture_close(Fixture *fixture);

/* Gives a status in place of failing; the compiler's diagnostics come as RDSL_INVALID_MODULE. The fixture is
 * to be closed either way. */
rdsl_status fixture_try_open(Fixture *fixture, const char *source, const char *options, rdsl_error *error);

/* The module's text alone, which the caller frees. */
char *fixture_compile(const char *source, const char *options);

/* Replaces the kernel by one with these launching settings, as in "grid_size=3,combine=host". */
void fixture_configure(Fixture *fixture, const char *settings);

/* Runs the kernel on host memory, with one pointer for each parameter. `size_values` has one for each of the
 * signature's sizes, in its order. Gives the launch's or the wait's status; `error` may be NULL. */
rdsl_status fixture_try(Fixture *fixture, const int64_t *size_values, void *const *data, rdsl_error *error);
void fixture_run(Fixture *fixture, const int64_t *size_values, void *const *data);

#endif
