/* Arguments on which maths functions are likely to go wrong. */
#ifndef TESTS_MATHS_ARGUMENTS_H
#define TESTS_MATHS_ARGUMENTS_H

#include "tests/maths/functions.h"

/* Sets the trial's arguments to special values and edges, then `random_count` seeded ones. Returns
 * them too, for the caller to free. */
Arguments *choose_arguments(Trial *trial, size_t random_count);

#endif
