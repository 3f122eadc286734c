/* Scans of integer counters that data indexes. A few counters that count items are ranked on chip, a stretch
 * of the range at a time; if an iteration has several events, their keys are listed first. Any other events
 * are sorted by counter, by those ranks, a digit at a time; one flat scan then takes each counter's. */
#ifndef RDSL_PASSES_RANKS_RANKING_H
#define RDSL_PASSES_RANKS_RANKING_H

#include "compiler/ir/passes.h"
#include "compiler/passes/scans.h"
#include "compiler/schedule/costs.h"

/* Outer loops whose iterations each have a row of counters. */
typedef struct Rows {
    uint32_t indices;    /* that number the row; 0 if there are no such loops */
    Value count, length; /* planned: of the rows, and of the items of each */
    Value counters;      /* planned: of each */
} Rows;

typedef struct Ranking {
    const Scan *s;
    Storage *array;
    Rows rows;
    Value counters; /* planned: that are ranked together, which may be those of a few rows */
    int64_t most_on_chip;
    /* Builds what stands for an event, and gives what its counter held before, as an i64. */
    Value (*take)(Builder *b, const struct Ranking *r, Value key, Value amount);
    bool keeps_feeds, has_unit_amounts;
    /* By stretches. */
    Value stretch, period, period_rows;
    Value number_of_stretch, first_counter; /* of the current iteration, and of its period */
    Storage *counts, *starts;
    /* By listing or sorting. */
    Value room;
    Storage *number, *events, *amounts, *heads, *ranks;
    Value sorted, spare; /* where the halves of `events` begin */
} Ranking;

/* ---- events.c ---- */

/* Marks the events, and appends the first access of each. */
void list_events(Unit *unit, Block block, const Storage *array, Stmts *firsts);
void replace_events(const Ranking *r, Block *block);
/* NULL if the array's keys and amounts need more than the loop's inputs. */
Slice *slice_of_events(const Scan *s, Storage *array);
bool is_unit_feed(const Stmt *first);

/* ---- stretches.c ---- */

bool suits_stretches(const Scan *s, Stmts events);
/* The branch of a fork that is not taken must ask for no room. */
void rank_by_stretches(Ranking r, const Slice *slice, Value is_taken);

/* ---- event_lists.c ---- */

void rank_by_sorting(Ranking r, const Slice *slice, Value is_taken);
void rank_by_listing(Ranking r, const Slice *slice, Value is_taken);

#endif
