/* A table of pure statements, in which one that computes the same as another can be found. */
#ifndef RDSL_EXPRESSIONS_H
#define RDSL_EXPRESSIONS_H

#include "compiler/ir/ir.h"

/* All zeros is the empty table. */
typedef struct Expressions {
    Stmt **slots; /* open addressing, at most half full */
    uint32_t count, capacity;
} Expressions;

/* Gives the entry with this statement's operation and operands, whose result has this type, or NULL. */
Stmt *find_expression(const Expressions *table, const Stmt *wanted, Scalar type);
void add_expression(Unit *unit, Expressions *table, Stmt *stmt);

#endif
