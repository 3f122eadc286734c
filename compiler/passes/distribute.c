/* Two levels of a nest reach the threads: the results, and what each reduces. If a middle loop has reductions
 * of its own, a nest before this one works those out for all of its iterations at once, or else those of the
 * outer loop. */
#include "compiler/ir/passes.h"
#include "compiler/passes/slices.h"
#include "compiler/schedule/tuning.h"

enum { MAX_ROUNDS = 4 };

typedef struct Lift {
    Slice slice;
    const Stmt *level; /* the loop in whose iterations the results are read */
    Buffers buffers;
    Copier copier;
} Lift;

static void distribute(Builder *b, Stmt *nest, int rounds);

static bool is_cut(const Stmt *stmt, const void *context) {
    const Lift *lift = context;
    const Stmt *nest = lift->slice.nest;
    return is_unrepeatable(stmt, nest) ||
           (reads_inner_result(stmt, nest) && !declares_storage(lift->level->body, stmt->storage));
}

typedef struct Moving {
    Unit *unit;
    Stmts loops;
} Moving;

/* Whether it is an access that moves with all the loops, so that a buffer is no larger than its array. */
static bool moves_with_all(const Stmt *stmt, const void *context) {
    const Moving *m = context;
    EACH (Stmt *, loop, m->loops) {
        bool moves = false;
        for (uint32_t d = 0; is_access(stmt) && d < count_indices(stmt); d++)
            moves |= mentions(polynomial_of(m->unit, stmt->operands.at[d]), (*loop)->results.at[0].reg);
        if (!moves) return false;
    }
    return true;
}

static bool bounds_buffer(const Stmt *stmt, const void *context) {
    const Lift *lift = context;
    return stmt->op == OP_LOAD && is_in_slice(&lift->slice, stmt) &&
           moves_with_all(stmt, &(Moving){lift->slice.program->unit, lift->buffers.at->loops});
}

static bool copy_member(void *context, const Stmt *stmt) {
    Lift *lift = context;
    if (!is_in_slice(&lift->slice, stmt)) return true;
    if (!buffer_of(lift->buffers, stmt)) return false;
    lift->copier.rewrite = NULL;
    copy_stmt(&lift->copier, stmt);
    lift->copier.rewrite = copy_member;
    store_in_buffer(&lift->copier, buffer_of(lift->buffers, stmt));
    return true;
}

static void read_buffer_instead(Builder *b, Stmt *stmt, const Path *path, void *context) {
    (void)path;
    const Lift *lift = context;
    const Buffer *buffer = buffer_of(lift->buffers, stmt);
    if (!buffer) {
        block_append(b->block, stmt);
        return;
    }
    Copier same = new_copier(b);
    Stmt *load = load_from_buffer(&same, buffer).at->reg->definition;
    load->results = stmt->results;
    EACH (Value, leaf, load->results) leaf->reg->definition = load;
}

/* Plans a buffer for each of `candidates` that reads a result of the level's own. */
static bool plan_lift(Builder *b, Stmt *nest, const Stmt *level, Stmts candidates, Lift *lift) {
    Unit *unit = b->program->unit;
    Stmts roots = {0};
    *lift = (Lift){.slice = {.program = b->program, .nest = nest, .is_cut = is_cut, .context = lift},
                   .level = level};
    EACH (Stmt *, stmt, candidates) {
        Buffer buffer;
        if (!reads_inner_result(*stmt, nest) || !declares_storage(level->body, (*stmt)->storage)) continue;
        if (!plan_buffer(b, nest, *stmt, &buffer)) return false;
        PUSH(unit, lift->buffers, buffer);
        PUSH(unit, roots, *stmt);
    }
    if (roots.count) add_to_slice(&lift->slice, roots);
    return roots.count;
}

static void carry_out(Builder *b, Lift *lift, int rounds) {
    Block earlier = {0}, nowhere = {0};
    Builder cloner = new_builder(b->program, &earlier), pruner = new_builder(b->program, &nowhere);
    lift->copier = new_copier(&cloner);
    lift->copier.rewrite = copy_member;
    lift->copier.context = lift;
    lift->copier.drops_marks = true;
    copy_stmt(&lift->copier, lift->slice.nest);
    distribute(b, earlier.first, rounds);
    edit_within(b->program, lift->slice.nest, NULL, read_buffer_instead, lift);
    append_pruned(&pruner, &lift->slice);
}

static bool lift_results(Builder *b, Stmt *nest, const Stmt *outer, Stmts reads, int rounds) {
    Lift lift;
    if (!plan_lift(b, nest, outer, reads, &lift) || lift.buffers.count < reads.count || lift.slice.cuts.count)
        return false;
    carry_out(b, &lift, rounds);
    return true;
}

bool buffer_results(Builder *b, Stmt *nest, const Stmt *outer, Stmts reads) {
    return lift_results(b, nest, outer, reads, 0);
}

/* Results of the outer level that the middle one needs go into buffers first. */
static void lift_middle(Builder *b, Stmt *nest, const Stmt *outer, const Stmt *middle, int rounds) {
    Stmts own = {0};
    Lift lift;
    list_own_stmts(b->program->unit, middle->body, &own);
    if (!plan_lift(b, nest, middle, own, &lift) || !any_stmt(middle->body, bounds_buffer, &lift)) return;
    Stmts cuts = lift.slice.cuts;
    if (cuts.count) {
        if (!lift_results(b, nest, outer, cuts, rounds)) return;
        if (!plan_lift(b, nest, middle, own, &lift) || lift.slice.cuts.count) return;
    }
    carry_out(b, &lift, rounds);
}

/* Whether only the outer level's reductions keep it from being fused with the middle loop. */
static bool is_perfect_but_for_results(Stmts own, const Stmt *nest, const Stmt *middle) {
    EACH (Stmt *, stmt, own) {
        bool is_listed_apart = (*stmt)->op == OP_IF || (*stmt)->op == OP_SCOPE;
        if (*stmt != middle && !is_listed_apart && is_or_has(*stmt, has_outside_effect, nest)) return false;
    }
    return true;
}

/* A third level whose range is data would run in sequence, as in softmax pooling over segments. Once the
 * outer level reads its results from buffers, it fuses with the middle one. */
static void lift_outer(Builder *b, Stmt *nest, const Stmt *outer, const Stmt *middle, int rounds) {
    Stmts own = {0}, reads = {0};
    if (!has_planned_range(middle) || is_shorter_than(middle, SHORT_TRIPS + 1) ||
        !any_stmt(middle->body, has_ragged_range, NULL) || has_running_read(nest->body))
        return;
    list_own_stmts(b->program->unit, outer->body, &own);
    EACH (Stmt *, stmt, own) {
        if (!reads_inner_result(*stmt, nest)) continue;
        if (is_or_has(middle, feeds_storage, (*stmt)->storage)) return;
        PUSH(b->program->unit, reads, *stmt);
    }
    Moving outers = {b->program->unit, loops_around(b->program->unit, nest, middle)};
    if (reads.count && is_perfect_but_for_results(own, nest, middle) &&
        any_stmt(outer->body, moves_with_all, &outers))
        lift_results(b, nest, outer, reads, rounds);
}

static void distribute(Builder *b, Stmt *nest, int rounds) {
    Stmts own = {0};
    const Stmt *outer = last_of_perfect(nest);
    if (rounds && nest->op == OP_FORALL) list_own_stmts(b->program->unit, outer->body, &own);
    EACH (Stmt *, inner, own) {
        if ((*inner)->op != OP_FORALL || is_flat(last_of_perfect(*inner)) || !is_within_stmt(*inner, nest))
            continue;
        hoist_invariants(b->program, &nest->body);
        lift_middle(b, nest, outer, last_of_perfect(*inner), rounds - 1);
        if (is_within_stmt(*inner, nest)) lift_outer(b, nest, outer, *inner, rounds - 1);
    }
    block_append(b->block, nest);
}

static void distribute_nest(Builder *b, Kernel *kernel, Stmt *nest) {
    (void)kernel;
    distribute(b, nest, MAX_ROUNDS);
}

void distribute_nests(Program *program, Kernel *kernel) {
    edit_nests(program, kernel, distribute_nest);
}
