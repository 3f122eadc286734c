/* Accumulators. One that the grid shares has its value in every thread's registers; what loops and atomics
 * feed it waits in the workspace until the next barrier folds it in. An array of them is cells in global
 * memory. */
#ifndef RDSL_ACCUMULATORS_H
#define RDSL_ACCUMULATORS_H

#include "compiler/lower/reducers/state.h"

typedef struct Accumulator {
    State value;
    State target;  /* where a feed goes now: the value, or the innermost parallel loop's partial */
    State running; /* if it has a monoid: in place of both, for the item of a scan that is being built */
    struct ExactFront *front; /* takes the feeds instead, in a flat loop */
    struct Bins *bins;        /* an array's private copy, in a loop that feeds it */

    Value slots, folded_slots, received; /* planned offsets in the workspace */
} Accumulator;

Accumulator *accumulator_of(Unit *unit, Storage *storage);

/* The same, with a grid's value ready. */
Accumulator *lowered_accumulator(Lowering *l, Storage *storage);
Place cell_place(Lowering *l, Storage *array, Value index);
/* The cell of an array, or one of a scalar's slots. */
Place fed_cell(Lowering *l, Storage *storage, Value index);
/* Feeds `fed_cell`, unless the thread has faulted and the cell is the caller's. */
void feed_element(Lowering *l, Storage *storage, Value index, State state);
/* One thread empties the slots into `into`. */
void drain_slots(Lowering *l, Storage *storage, State into);

/* Makes the statement's results what a read of the state gives. */
void bind_leaves(Lowering *l, const Stmt *stmt, State state);
void send_to_sink(Lowering *l, const Stmt *feed, Values operand);
void lower_accumulator_stmt(Lowering *l, const Stmt *stmt);

#endif
