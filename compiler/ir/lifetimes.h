/* The live intervals of lowered code. A position counts statements from 1, in the order of `walk`. */
#ifndef RDSL_LIFETIMES_H
#define RDSL_LIFETIMES_H

#include "compiler/ir/ir.h"

typedef struct Lifetime {
    Register *reg; /* NULL if no statement sets it */
    Stmt *declaration;
    uint32_t first, last;             /* `last` is 0 if nothing reads it */
    uint32_t changed;                 /* until here it holds the constant that `declaration` gives it */
    const struct LoopExtent *through; /* the last loop that it must outlive */
} Lifetime;

/* By register. */
Lifetime *find_lifetimes(Program *program, Block body);

/* About the most 32-bit registers that the assembler needs at once. */
uint32_t register_pressure(Program *program, Block body);

#endif
