/* What the files that rewrite scans share. The schedule knows one kind of scan: an innermost loop, of single
 * accumulators. Each step here appends a loop's replacement, which is then looked at again. */
#ifndef RDSL_PASSES_SCANS_H
#define RDSL_PASSES_SCANS_H

#include "compiler/passes/stages.h"

/* The outermost loop that scans some accumulators. */
typedef struct Scan {
    Builder *b;
    Unit *unit;
    Kernel *kernel;
    Stmt *loop;
    Stmts outers; /* the loops around it, from its nest on */
    Stages stages;
} Scan;

/* ---- scans.c ---- */

/* Planned: the most trips of a loop, or no value. A ragged range is bounded by an array that it indexes. */
Value most_trips(Builder *b, Stmt *loop);
/* Appends a copy of the loop's slice, whose range is cut to that bound. */
Stmt *clone_slice(const Scan *s, const Slice *slice);
/* Works some reads out in a loop of their own, along with the feeds of `moved` if that is not NULL, and has
 * the scan load them from buffers. Gives false, and changes nothing, if that cannot be done. */
bool lift_reads(const Scan *s, Stmts reads, Storage *moved);
void run_in_sequence(const Scan *s, const char *reason);
/* Has a read give these values. */
void replace_read(Builder *b, const Stmt *read, Values values);

/* ---- scanned_arrays.c, ranks.c ---- */

void rewrite_array_scan(const Scan *s);
/* For integer sums whose index is data. */
void rewrite_ranks(const Scan *s, Storage *array);
/* That are ranked on chip. */
int64_t most_ranked_counters(const Kernel *kernel);

/* Tests for `stmts_where`. The context is a Storage. */
bool reads_so_far(const Stmt *stmt, const void *storage);
bool reads_or_feeds(const Stmt *stmt, const void *storage);

#endif
