/* The passes that give a kernel its threads, in the order that they run. */
#ifndef RDSL_PASSES_PASSES_H
#define RDSL_PASSES_PASSES_H

#include "compiler/ir/notation.h"

void check_running_values(Program *program, Kernel *kernel);
void mark_steady_loads(Program *program, Kernel *kernel);
void settle_branches(Program *program, Kernel *kernel);
void simplify_views(Program *program, Kernel *kernel);
void forward_stores(Program *program, Kernel *kernel);
void expand_distinct(Program *program, Kernel *kernel);
void mark_iterations(Program *program, Kernel *kernel);
void mark_deep_loops(Program *program, Kernel *kernel);

/* The normal form: after these, how a nest was spelled no longer matters. */
void list_deep_runs(Program *program, Kernel *kernel);
void simplify_ranges(Program *program, Kernel *kernel);
void rewrite_selections(Program *program, Kernel *kernel);
void share_middle_loops(Program *program, Kernel *kernel);
void place_own_arrays(Program *program, Kernel *kernel);
void privatize_arrays(Program *program, Kernel *kernel);
void sum_arrays_exactly(Program *program, Kernel *kernel);
void walk_small_windows(Program *program, Kernel *kernel);
void find_written_outputs(Program *program, Kernel *kernel);
void rewrite_scans(Program *program, Kernel *kernel);
void part_long_scans(Program *program, Kernel *kernel);
void distribute_nests(Program *program, Kernel *kernel);
void jam_gathered_rows(Program *program, Kernel *kernel);
void fuse_nests(Program *program, Kernel *kernel);

void isolate_sequential_loops(Program *program, Kernel *kernel);
void classify_loops(Program *program, Kernel *kernel);
/* Makes an outermost scan the inner loop of a nest with one iteration, so that it is a row like any other. */
void nest_flat_scans(Program *program, Kernel *kernel);
void settle_strides(Program *program, Kernel *kernel);
/* Of the foralls that the schedule too has left sequential. */
void warn_of_sequences(Program *program, Kernel *kernel);
void frame_accumulators(Program *program, Kernel *kernel);
void place_barriers(Program *program, Kernel *kernel);
/* After the bounds checks, which learn from the taps' tests. */
void simplify_windows(Program *program, Kernel *kernel);
/* After the schedule, whose holds need the copies of an `exp` to be alike. */
void find_differences_from_maxima(Program *program, Kernel *kernel);

/* The first of the statements at the block's end that one thread could run, or NULL. */
Stmt *start_of_scalar_end(Block block);
bool is_scalar(const Stmt *stmt);

/* What a BARRIER, FINISH or REDUCE_AND_BROADCAST folds. */
typedef struct Settlement {
    Stmts loops;              /* whose shares may have left partials, in the order of the text */
    Storages slots;           /* accumulators whose slots may have been fed */
    bool needs_only_partials; /* nothing else that the other blocks did matters after it */
} Settlement;

#endif
