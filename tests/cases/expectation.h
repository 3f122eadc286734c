#ifndef TESTS_CASES_EXPECTATION_H
#define TESTS_CASES_EXPECTATION_H

#include <stdbool.h>

/* Whether the object that --json printed agrees with "NAME = VALUE" or "NAME = VALUE within TOLERANCE". */
bool meets_expectation(const char *json, const char *expectation);

#endif
