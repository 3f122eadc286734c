/* A nest whose inner ranges the host knows. A team of threads owns each outer iteration: all of them repeat
 * its plain statements, so nothing has to be handed over, and they share out the items of its inner loops. A
 * block takes a tile of outer iterations at a time. schedule.h has the layout. */
#ifndef RDSL_LOWER_LOOPS_DENSE_H
#define RDSL_LOWER_LOOPS_DENSE_H

#include "compiler/lower/grid/look_back.h"
#include "compiler/lower/loops/sweep.h"
#include "compiler/lower/reducers/state.h"
#include "compiler/lower/tiles/fold.h"
#include "compiler/lower/tiles/held.h"

/* A thread's place in its block, as u32s. A slot past the layout's last is idle. */
typedef struct Seat {
    Value slot, member;
} Seat;

/* The states of an inner loop's targets, for each outer iteration that a thread has. */
typedef struct RowStates {
    uint32_t count;
    States of[JAMMED_ROWS];
} RowStates;

/* States in memory, with an array of `count` for each target, so that small ones pack closely. */
typedef struct Records {
    Place first;
    Value count; /* an even i64, constant or planned */
} Records;

/* ---- team_totals.c ---- */

/* All of the warp must call it. Each call works the seat out anew: what follows from one that is known all
 * along, the assembler computes ahead of every loop, and spills. */
Seat find_seat(Lowering *l, const Layout *layout);

RowStates new_row_states(Lowering *l, uint32_t rows, Monoids monoids);
void merge_row_states(Lowering *l, const RowStates *into, const RowStates *later);

/* Row j's record is number `index + j * row_pitch`. */
void store_rows(Lowering *l, Records records, Value index, Value row_pitch, const RowStates *states);
void load_rows(Lowering *l, Records records, Value index, Value row_pitch, const RowStates *into);

/* The records at `index + k * pitch`, for every `step`th k in `begin..end`; those three are u32s. */
typedef struct Gathering {
    Records records;
    Value index, pitch, row_pitch;
    Value begin, end, step;
    bool is_short; /* there is seldom more than one */
} Gathering;

/* Merges them in order. They have these monoids. */
void gather_rows(Lowering *l, const RowStates *into, Monoids monoids, const Gathering *gathering);

/* For teams of neighbouring lanes: the thread's place in its team, and the lanes that run with it. */
Value lane_in_team(Builder *b, const DensePlan *plan);
Warp own_lanes(Builder *b, const DensePlan *plan);

/* What the joins of a nest's teams share. */
typedef struct Joins {
    uint32_t room, half_bytes; /* the loop's room, and one join's part of it */
    Value half;                /* a u32 variable: where the next join's part begins */
} Joins;

Joins begin_joins(Lowering *l, const DensePlan *plan);

/* Gives every member of each team the totals of its states. All of the block must call it. */
void reduce_for_teams(Lowering *l, const DensePlan *plan, const Joins *joins, const RowStates *states);
/* The same bits for a contiguous team whose warps all have the states of its first, where the others' would
 * be empty. All of the warp must call it. */
void reduce_for_lanes(Lowering *l, const DensePlan *plan, const RowStates *states);

/* ---- tasks.c ---- */

/* While a nest is split, a block's turn is some chunks of one inner loop, a phase, of one tile. Turns are
 * handed out by ticket, and wait only for earlier ones, so the grid need not be resident. */
typedef struct Task {
    const DensePlan *plan;
    Value counters;    /* planned: in the zeroed workspace */
    Value ticket;      /* a u32 variable: the last, where a block has its own */
    Value phase, turn; /* u32 variables. The phase after the last makes the stores of the plain statements */
} Task;

Task begin_tasks(Lowering *l, const DensePlan *plan);

/* A u32 that is zeroed when the last ticket is drawn. */
Place spare_counter(Lowering *l, const Task *task);
/* All of the block must call it, until it gives `count` or more. Unless `needs_order`, a planned bool, holds,
 * each block has tickets of its own. */
Value draw_ticket(Lowering *l, const Task *task, Value count, Value needs_order);
/* All of the block must call these. Tiles are u32s. The first gives one that does not exist when no turn is
 * left. */
Value take_task(Lowering *l, const Task *task, Value last_tile);
/* Gives whether this was the last turn of its phase to end, whose block must then fold the chunks and end the
 * phase. */
Value end_turn(Lowering *l, const Task *task, Value tile);
void end_phase(Lowering *l, const Task *task, Value tile, uint32_t phase);

/* ---- dense.c ---- */

/* One of a thread's outer iterations, while another is being built. */
typedef struct Row {
    Values values;
    States accumulators;
} Row;

/* The chunks of a scan that one launch takes, and the pieces that it clears first. All are u32s. */
typedef struct ChunkRange {
    Value first, end, pieces;
} ChunkRange;

typedef struct Dense {
    const DensePlan *plan;
    const Stmt *loop;
    Value begin, count;
    Joins joins;
    Task task;
    Values registers;      /* that the plain statements set */
    Storages accumulators; /* that they declare */
    Holder holder;
    Place records; /* of what the thread holds */

    /* Of a scan that looks back. Its task's turn is the chunk, and the phase 1 in the last. */
    Trees trees;
    ChunkRange slice;
    /* Of a cluster. */
    Value rank; /* u32 */
    Place inbox;
    Value half_bytes, is_odd;

    /* Of the tile that is being built. */
    Value number;
    Seat seat;
    Tile outer;
    Item item;
    Row rows[JAMMED_ROWS];

    const DenseLoop *inner;
    Value is_active[JAMMED_ROWS]; /* whether each row runs the inner loop */
    const RowStates *partials;    /* where the inner loop's feeds go */
    Stmt *turn;                   /* the SCOPE that a task leaves when its chunk is done */
} Dense;

/* Binds that outer iteration's values. The context is the Dense. */
void enter_row(Lowering *l, void *context, uint32_t row);

/* ---- chunks.c; all of the block, or of the cluster, must call these ---- */

bool may_split(const Dense *d);
/* The length of the current inner range. */
Value count_inner_items(Lowering *l, const Dense *d);
void begin_chunks(Lowering *l, Dense *d);
void sync_teams(Lowering *l, const Dense *d);
/* Builds the current inner loop, and gives every member the totals. */
RowStates fold_inner_loop(Lowering *l, Dense *d);

/* ---- dense_scan.c; all of the block must call these ---- */

void begin_look_back(Lowering *l, Dense *d);
/* A sweep's `cut`, for a nest of one row. */
void cut_by_chunks(Lowering *l, Sweep *sweep, Value from, Value to);
/* As `take_task`. */
Value take_chunk(Lowering *l, Dense *d);
/* As `fold_inner_loop`. */
RowStates scan_inner_loop(Lowering *l, Dense *d);

#endif
