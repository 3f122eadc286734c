/* Writes a module: its description for the runtime, and its kernels in PTX. */
#ifndef RDSL_PTX_H
#define RDSL_PTX_H

#include "compiler/lower/launch.h"

/* Makes the name of an entry from its kernel's. */
#define ENTRY_NAME "rdsl_%s"

/* A parameter of an entry. */
typedef struct Argument {
    const Parameter *parameter; /* the user's value or array; NULL for anything else */
    Value value;                /* the register that it fills, unless it is the user's value */
} Argument;
typedef LIST(Argument) Arguments;

/* Those that the lowered body uses. */
Arguments find_arguments(const Program *program, const Kernel *kernel);

/* A kernel's part of the module. The head of its entry declares the registers, so it is written last. */
typedef struct KernelText {
    Text description, head, code;
} KernelText;

void print_entry(const Program *program, const Kernel *kernel, Arguments arguments, KernelText *text);
void describe_kernel(const Program *program, const Kernel *kernel, Arguments arguments, Text *text);
Text describe_structs(const Program *program);
/* Puts the headers on the parts of a module's description and of its entries. */
const char *assemble_module(const Program *program, Texts descriptions, Texts entries);

/* A string in quotes, in printable ASCII. */
const char *quoted(Unit *unit, const char *text);

#endif
