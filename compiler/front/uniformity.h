/* What the analysis of uniformity tells the rules of the thread level. */
#ifndef RDSL_UNIFORMITY_H
#define RDSL_UNIFORMITY_H

#include "compiler/front/legality.h"

/* How the threads that reach a statement differ, and why. */
typedef struct Control {
    Uniformity level;
    const Stmt *condition; /* the IF or FOR on which they part */
    const Stmt *jump;      /* the BREAK that some of them took, if that is the cause */
} Control;

typedef struct Circumstances {
    Control control;
    Uniformity indices, operands; /* the second includes the first */
} Circumstances;

/* Outside any forall: refuses a statement that is not uniform enough, and marks what happens once. */
void judge_statement(Unit *unit, Stmt *stmt, Circumstances found);
/* No other thread can reach an accumulator of a thread's own, so its atomics become plain reads and feeds. */
void rewrite_own_atomics(Program *program, Block *body);

#endif
