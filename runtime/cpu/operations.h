/* The instructions that compute one register from others, lane by lane. */
#ifndef RDSL_RUNTIME_CPU_OPERATIONS_H
#define RDSL_RUNTIME_CPU_OPERATIONS_H

#include "runtime/cpu/lanes.h"

typedef struct Operation {
    const char *pattern;
    LaneFunction *portable, *with_avx2;
    uint8_t types[4]; /* the OperandType of d, a, b and c */
} Operation;

/* Whether `text` is the pattern with one choice made in each `{a|b|}`. */
bool cpu_matches(const char *pattern, const char *text);

/* NULL if the mnemonic is none of them. */
const Operation *cpu_find_operation(const char *mnemonic);

/* The quickest form that this host can run. */
LaneFunction *cpu_lane_function(const Operation *operation);

#endif
