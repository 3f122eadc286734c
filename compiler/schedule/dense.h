/* What the files that plan a dense nest share. All that shapes a tree in them is free of the batch. */
#ifndef RDSL_SCHEDULE_DENSE_H
#define RDSL_SCHEDULE_DENSE_H

#include "compiler/schedule/mappings.h"

/* What all plans of a nest have in common. */
typedef struct Shape {
    Scheduler *s;
    const Stmt *loop;
    Stmts inners;
    const Stmt *turns; /* a FOR around some of them, or NULL */
    DensePlan common;
    Orientation orientation;
    Runs runs;

    uint32_t vector; /* the widest */
    uint32_t most_rows;
    bool can_split, can_cluster; /* whatever the target is */
    bool can_look_back, stores_items;
    bool is_ragged; /* some inner range is only known to lie within a row */

} Shape;

/* ---- survey.c ---- */

/* Fills in what follows from the nest's statements. Gives false if it cannot be dense. */
bool survey_nest(Shape *shape);

/* The same for an inner loop of a nest, as the outer one of those inside it. */
bool survey_third(Shape *shape);

/* An inner loop's streams, with their row steps. */
Streams *inner_streams(const Shape *shape, const Stmt *loop, bool are_adjacent);

/* Planned: the elements that a load moves on by in `count` iterations of a loop around it. No value if that
 * is none, or not known. */
Value steps_ahead(const Shape *shape, const Stream *stream, const Stmt *loop, Value count);

/* ---- dense.c ---- */

/* What a plan is for. */
typedef struct Wish {
    uint32_t vector;
    Value guard;
    bool is_ragged, may_hold;
    bool looks_back;
} Wish;

/* Gives false if the nest has no such plan. */
bool add_plan(const Shape *shape, LoopPlans *plans, Wish wish, Length length);

/* ---- dense_scans.c ---- */

/* The plans for long ranges. */
void add_scan_plans(const Shape *shape, LoopPlans *plans, Wish wish);
/* Each takes the place of its like below, or follows it. */
uint32_t scanned_items(const Shape *shape, const DensePlan *plan, const DenseLoop *inner);
bool has_wide_scan(const DensePlan *plan); /* for `resident_threads` */
void choose_scan_layout(const Shape *shape, DensePlan *plan, Value members);
void choose_look_back(const Shape *shape, DensePlan *plan, Value guard);
void choose_later_chunks(const Shape *shape, const DensePlan *plan); /* for `choose_prefetches` */

/* ---- teams.c; each builds on the one before ---- */

void choose_items(const Shape *shape, DensePlan *plan);
void choose_layout(const Shape *shape, DensePlan *plan);
void choose_folders(const Shape *shape, DensePlan *plan); /* the last part of that */
void choose_lanes(const Shape *shape, DensePlan *plan);   /* in its place, for a third level */
uint32_t resident_threads(const DensePlan *plan, Length length);
void choose_chunks(const Shape *shape, DensePlan *plan);
/* For a plan of any length, which is taken when `guard` holds. */
void choose_split(const Shape *shape, DensePlan *plan, Value guard);

#endif
