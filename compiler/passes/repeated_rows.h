/* Rows that two middle loops of one iteration both reduce, as a softmax over scores does once for the
 * greatest and once for the weights. The first loop can keep the results, which spares the second reading the
 * rows. */
#ifndef RDSL_PASSES_REPEATED_ROWS_H
#define RDSL_PASSES_REPEATED_ROWS_H

#include "compiler/passes/slices.h"

/* All that a middle loop does with one accumulator: it declares it, feeds it from one inner loop, and reads
 * it. */
typedef struct RowReduction {
    const Stmt *middle, *declaration, *loop, *feed;
    const Stmt *read; /* the first, if every iteration makes it */
} RowReduction;

typedef struct RepeatedRow {
    RowReduction first, again;
    Storage *results; /* NULL unless the first loop has kept them */
    Value room;       /* planned: for each outer iteration */
} RepeatedRow;

typedef LIST(RepeatedRow) RepeatedRows;

/* Only rows that move with all the loops, so that there are fewer results than items. */
RepeatedRows find_repeated_rows(Program *program, Stmt *nest);

#endif
