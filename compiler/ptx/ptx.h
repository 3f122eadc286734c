/* Writes a module: its description for the runtime, and its kernels in PTX. */
#ifndef RDSL_PTX_H
#define RDSL_PTX_H

#include "compiler/lower/launch.h"

/* The first with instructions for the 8-bit floats. */
enum { F8_ARCH = 89 };

/* A kernel's first entry is named after it, and the others have their number too. */
const char *entry_name(Unit *unit, const Kernel *kernel, uint32_t variant);

/* A parameter of an entry. */
typedef struct Argument {
    const Parameter *parameter; /* the user's value or array; NULL for anything else */
    Value value;                /* the register that it fills, unless it is the user's value */
} Argument;
typedef LIST(Argument) Arguments;

/* One variant of a kernel, lowered. */
typedef struct Entry {
    const char *name;
    Value guard;
    const Launch *launch;
    Arguments arguments;
} Entry;
typedef LIST(Entry) Entries;

/* Those that the lowered body uses. If they are too many, it is changed to use fewer. */
Arguments find_arguments(Program *program, const Kernel *kernel, Launch *launch);

/* Appends two texts: the head declares the registers, so it is written after the code. */
void print_entry(const Program *program, const Entry *entry, Texts *texts);
Text describe_kernel(const Program *program, const Kernel *kernel, Entries entries);
Text describe_types(const Program *program);
/* Puts the headers on the parts of a module's description and of its entries. */
const char *assemble_module(const Program *program, Texts descriptions, Texts entries);

/* A string in quotes, in printable ASCII. */
const char *quoted(Unit *unit, const char *text);

#endif
