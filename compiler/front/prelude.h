/* The routines that are written in RDSL. Each is parsed and checked only when first wanted. */
#ifndef RDSL_PRELUDE_H
#define RDSL_PRELUDE_H

#include "compiler/ir/ir.h"

/* NULL if there is none of that name. Its arguments are the leaves of its value parameters, then the sizes
 * that its arrays name, in the order of their first mention. */
const Function *prelude_function(Program *program, const char *name);

#endif
