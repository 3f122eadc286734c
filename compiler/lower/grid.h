/* Where the grid meets, and how the partials that loops leave are folded there. */
#ifndef RDSL_GRID_H
#define RDSL_GRID_H

#include "compiler/lower/passes.h"
#include "compiler/lower/state.h"

/* Shares come in multiples of an H100's multiprocessors. Any other GPU takes the same shares in other rounds.
 */
enum { SHARE_UNIT = 132 };

/* A loop or collective that leaves a record of partials for each of its shares. */
typedef struct Site {
    const Stmt *stmt;
    Storages accumulators;
    States values;       /* theirs */
    States models;       /* with only the monoids of the records */
    Value capacity;      /* planned: the most shares */
    Value records;       /* a planned offset in the workspace, of two buffers that are used in turn */
    Value buffer, count; /* grid variables; the count is 0 once the records are folded */
    States latest;       /* the first thread's copy of what its block left last; only for the posting loop */
} Site;

/* The most shares that a loop is cut into. It depends on the source and the settings alone, as the bits do.
 */
uint32_t most_shares(Lowering *l, const Stmt *loop);
Site *site_of(Lowering *l, const Stmt *stmt);
void open_site(Lowering *l, Site *site, Value count);
/* Reduces the threads' states, and leaves them as the record of this u32 share. */
void leave_partials(Lowering *l, const Site *site, Value share, States states);

/* Counts the block in without waiting, on a word of the header; gives whether it came last. */
Value arrives_last(Lowering *l, uint32_t word);
/* The loop whose partials may reach the tail by postbox.h, or NULL. */
const Stmt *find_posting_loop(const Lowering *l);
/* `settlement` and `replacing` may be NULL. The second's partials become its accumulator's whole value. */
void lower_barrier(Lowering *l, const Settlement *settlement, Site *replacing);
void lower_finish(Lowering *l, const Settlement *settlement);
/* Ends the launch even on a resident grid. `is_last` is from `arrives_last`. */
void suspend(Lowering *l, Value is_last, uint32_t next);

#endif
