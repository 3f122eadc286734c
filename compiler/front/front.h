/* From the syntax tree to checked IR. */
#ifndef RDSL_FRONT_H
#define RDSL_FRONT_H

#include "compiler/ir/ir.h"
#include "compiler/rdslc.h"
#include "grammar/ast.h"

typedef struct Assignment {
    const char *name, *value;
} Assignment;
typedef LIST(Assignment) Assignments;

enum { MAX_FILES = 256 };

/* A file that has been parsed. */
typedef struct Source {
    uint32_t number; /* in the unit */
    const char *path;
    bool is_standard, is_loaded;
    const struct Source *importer; /* the first, and where it does so */
    Span import;
    Declarations declarations;
    bool sees[MAX_FILES]; /* itself, and all that it imports, directly or not */
} Source;
typedef LIST(Source *) Sources;

/* The unit's one file, and then all that it imports. Gives none if an error may have lost a name. */
Sources load_sources(Unit *unit, Names *names, const rdslc_options *options);

/* Fills in the program's kernels, which are fit to lower only if no error was reported. `defines` replace the
 * values of consts and aliases, and `overrides` win over each kernel's @config. */
void check_program(Program *program, Names *names, Sources sources, Assignments defines, Choices overrides);

#endif
