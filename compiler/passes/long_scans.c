/* Blocks can share a long row's scan only if it is its nest's one inner loop. So where the row is long, a
 * nest before it works out what the other loops reduce. A long row would not have stayed on chip anyway. */
#include "compiler/ir/passes.h"
#include "compiler/passes/stages.h"
#include "compiler/schedule/tuning.h"

static bool is_inner_loop(const Stmt *stmt, const void *context) {
    (void)context;
    return is_parallel_loop(stmt);
}

/* The nest's only scan, if all its other inner loops only reduce; otherwise NULL. */
static const Stmt *find_lone_scan(Unit *unit, const Stmt *outer) {
    Stmts inners = stmts_where(unit, outer->body, is_inner_loop, NULL);
    const Stmt *scan = NULL;
    EACH (Stmt *, inner, inners) {
        bool scans = scanned_by(unit, *inner).count;
        if (!is_flat(*inner) || (scans ? scan != NULL : any_stmt((*inner)->body, has_outside_effect, outer)))
            return NULL;
        if (scans) scan = *inner;
    }
    return inners.count > 1 && scan && has_planned_range(scan) ? scan : NULL;
}

static bool reads_other_result(const Stmt *stmt, const void *outer) {
    const Stmt *const *loops = outer;
    return reads_inner_result(stmt, loops[0]) &&
           !any_stmt(loops[1]->body, feeds_any, &(Storages){(Storage **)&stmt->storage, 1, 1});
}

/* Builds a copy of the nest without its other loops, after the nest that stands for them. */
static bool build_parted(Builder *b, const Stmt *nest) {
    Unit *unit = b->program->unit;
    Stmt *copy = copy_apart(b->program, nest);
    hoist_invariants(b->program, &copy->body);
    Stmt *outer = last_of_perfect(copy);
    const Stmt *loops[] = {outer, find_lone_scan(unit, outer)};
    if (!loops[1] ||
        !buffer_results(b, copy, outer, stmts_where(unit, outer->body, reads_other_result, loops)))
        return false;
    block_append(b->block, copy);
    EACH_STMT (stmt, *b->block) stmt->has_long_rows = true;
    return stmts_where(unit, outer->body, is_inner_loop, NULL).count == 1;
}

static void part_nest(Builder *b, Kernel *kernel, Stmt *nest) {
    const Stmt *scan = nest->op == OP_FORALL && !kernel->is_thread_level && !b->program->is_thrifty
                           ? find_lone_scan(b->program->unit, last_of_perfect(nest))
                           : NULL;
    Value is_long = scan ? GT(loop_length(b, scan), CARRIED_ROW) : boolean(false);
    Block parted = {0};
    Builder builder = new_builder(b->program, &parted);
    builder.span = b->span;
    if (is_false(is_long) || !build_parted(&builder, nest)) {
        block_append(b->block, nest);
    } else if (is_true(is_long)) {
        block_extend(b->block, parted);
    } else {
        WHEN (is_long) {
            block_extend(b->block, parted);
            begin_else(b);
            block_append(b->block, nest);
        }
    }
}

void part_long_scans(Program *program, Kernel *kernel) {
    if (kernel->has_scans) edit_nests(program, kernel, part_nest);
}
