/* What the parts of the schedule share. Each mapping has a file that fills in its part of a LoopPlan. */
#ifndef RDSL_SCHEDULE_MAPPINGS_H
#define RDSL_SCHEDULE_MAPPINGS_H

#include "compiler/ir/polynomial.h"
#include "compiler/schedule/costs.h"
#include "compiler/schedule/schedule.h"

typedef struct Scheduler {
    Program *program;
    Unit *unit;
    const Kernel *kernel;
    const Settings *settings;
    Schedule *schedule;
    Builder *b;             /* for planned values only: what else it builds is thrown away */
    uint32_t loop_count;    /* outermost ones */
    bool has_read_forwards; /* the last flat loop went up through an array */
} Scheduler;

/* Each mapping adds to a loop's alternatives, of which the first whose guard holds is taken. One that can
 * never be taken is dropped. */
void add_alternative(const Scheduler *s, LoopPlans *plans, LoopPlan *plan);
/* Whether one of them is always taken. */
bool is_complete(LoopPlans plans);

/* How many alternatives a kernel can afford for a loop: the most general, those that do not hold rows, or
 * all. */
typedef enum Breadth { BREADTH_ONE, BREADTH_SOME, BREADTH_ALL } Breadth;

void plan_flat(Scheduler *s, const Stmt *loop, Breadth breadth, LoopPlans *plans);
void plan_dense(Scheduler *s, const Stmt *loop, Breadth breadth, LoopPlans *plans);
void plan_ranks(Scheduler *s, const Stmt *loop, LoopPlans *plans);
void plan_lists(Scheduler *s, const Stmt *loop, LoopPlans *plans);
void plan_owners(Scheduler *s, const Stmt *loop, Breadth breadth, LoopPlans *plans);

/* Other GPUs have a third of the bandwidth for each multiprocessor, so fewer loads in flight keep it busy. */
bool has_hbm(const Scheduler *s);

/* Once the other variants are known. */
void add_wide_variant(const Scheduler *s);

/* Unless `vector` is 0, the loop's jumps fall between vectors of so many items. */
bool gains_by_vectors(Unit *unit, const Stmt *loop, const Streams *streams, uint32_t vector);

/* Items of this size that a lane loads together. */
uint32_t vector_of(uint32_t item_size);

/* Whether a value differs between the outer iterations that share every quotient, as those of a vector do.
 * With `across_vectors`, whether it differs between any two. The outer loop was marked last. */
bool differs_across(Value value, const Stmt *outer, bool across_vectors);

/* The access of a nest's inner loops that moves most bytes in the better of the two directions. */
typedef struct Orientation {
    bool is_column;
    bool has_own_data; /* false if every outer iteration reads the same items */
    uint32_t item_size;
    const Stmt *inner; /* NULL if there is no such access */
    Polynomial index;
    bool is_gathered; /* it is no multiple of the inner index */
} Orientation;

Orientation find_orientation(Unit *unit, const Stmt *outer, Stmts inners);

/* How that access alternates between kept and reduced axes. All are planned counts of iterations. */
typedef struct Runs {
    Value kept;      /* outer ones that lie side by side; 1 for rows */
    Value reduced;   /* inner ones before it passes over other results' items; no value if it never does */
    Value inside;    /* outer ones of one batch, whose axes come after some reduced axis */
    bool are_reused; /* the kept run starts over for each of another axis */
} Runs;

Runs measure_runs(Builder *b, const Orientation *orientation, const Stmt *outer, Value count);

#endif
