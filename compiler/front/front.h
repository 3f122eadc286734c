/* From the syntax tree to checked IR. */
#ifndef RDSL_FRONT_H
#define RDSL_FRONT_H

#include "compiler/ir/ir.h"
#include "grammar/ast.h"

typedef struct Assignment {
    const char *name, *value;
} Assignment;
typedef LIST(Assignment) Assignments;

/* Fills in the program's kernels, which are fit to lower only if no error was reported. `defines` replace the
 * values of consts and aliases, and `overrides` win over each kernel's @config. */
void check_program(Program *program, Names *names, Declarations declarations, Assignments defines,
                   Choices overrides);

#endif
