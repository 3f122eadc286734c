/* Which element of an array of accumulators an access names, where loop variables and constants decide. */
#ifndef RDSL_PASSES_ELEMENTS_H
#define RDSL_PASSES_ELEMENTS_H

#include "compiler/passes/slices.h"

typedef struct Element {
    Polynomial indices[MAX_RANK];
    Stmts kept; /* the loops whose variables the indices use, outermost first */
} Element;

/* Gives false unless each iteration of the kept loops has another element. The nest was marked last. */
bool describe_element(Unit *unit, const Stmt *nest, const Stmt *access, Element *element);
bool is_same_element(const Storage *array, const Element *x, const Element *y);
/* Whether they differ whatever the loops' variables are. */
bool are_elements_apart(Unit *unit, const Storage *array, const Element *x, const Element *y);
/* As the copier has bound the kept loops. */
Values build_element_indices(const Copier *copier, const Storage *array, const Element *element);

#endif
