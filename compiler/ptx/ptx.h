/* Writes a module: its description for the runtime, and its kernels in PTX. */
#ifndef RDSL_PTX_H
#define RDSL_PTX_H

#include "compiler/lower/launch.h"

/* A parameter of an entry. */
typedef struct Argument {
    const Parameter *parameter; /* the user's value or array; NULL for anything else */
    Value value;                /* the register that it fills, unless it is the user's value */
} Argument;
typedef LIST(Argument) Arguments;

/* Those that the lowered body uses. */
Arguments find_arguments(const Program *program, const Kernel *kernel);
const char *entry_name(Unit *unit, const Kernel *kernel);

void print_entry(const Program *program, const Kernel *kernel, const Launch *launch, Arguments arguments,
                 Text *text);
void describe_structs(const Program *program, Text *text);
void describe_kernel(const Program *program, const Kernel *kernel, const Launch *launch, Arguments arguments,
                     Text *text);
/* Puts the headers on a module's description and entries. */
const char *assemble_module(const Program *program, const char *description, const char *entries);

/* A string in quotes, in printable ASCII. */
const char *quoted(Unit *unit, const char *text);

#endif
