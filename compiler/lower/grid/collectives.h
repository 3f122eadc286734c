/* The thread level's collectives, and all_reduce. */
#ifndef RDSL_LOWER_GRID_COLLECTIVES_H
#define RDSL_LOWER_GRID_COLLECTIVES_H

#include "compiler/lower/lowering.h"

void lower_collective(Lowering *l, const Stmt *stmt);
void lower_all_reduce(Lowering *l, const Stmt *stmt);
void lower_gather(Lowering *l, const Stmt *stmt);

/* For outputs that only atomics feed. The host's fold goes at the kernel's start, the device's at its end. */
void lower_host_fold(Lowering *l);
void lower_device_fold(Lowering *l);

#endif
