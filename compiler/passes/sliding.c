#include "compiler/passes/sliding.h"

#include "compiler/passes/bounded_ranges.h"
#include "compiler/passes/passes.h"
#include "compiler/schedule/costs.h"

/* ---- Which loops ---- */

typedef struct Window {
    Unit *unit;
    const Stmt *loop;
    WholeRange whole; /* without a begin, if it is not clamped */

    Register *slider;  /* the variable of the loop that moves it */
    Polynomial stride; /* planned: by how much */
    bool has_rows;     /* neighbouring windows also read items that lie far apart */
} Window;

/* Where an index is for the window's first tap. */
static Polynomial start_of(const Window *w, Polynomial index, Polynomial *step) {
    Monomial tap = monomial_of(w->loop->results.at[0].reg);
    Polynomial rest = remainder_of(w->unit, index, &tap), skipped;
    *step = coefficient_of(w->unit, index, &tap);
    bool is_shifted = w->whole.begin.type &&
                      multiply_polynomials(w->unit, *step, polynomial_of(w->unit, w->whole.begin), &skipped);
    return is_shifted ? add_polynomials(w->unit, rest, skipped, 1) : rest;
}

/* Rows that were flattened by hand have a stride that is an argument too. But theirs is their length, or else
 * they lie in an array of one axis and have no edges to mind. */
static bool may_be_stride(const Window *w, Polynomial stride, bool looks_like_window) {
    int64_t constant;
    if (is_constant_polynomial(stride, &constant)) return magnitude_of(stride) <= WINDOW_STRIDE;
    return looks_like_window && is_planned_polynomial(stride) && !is_equal_polynomial(stride, w->whole.size);
}

static void find_slider(Window *w, Polynomial index, bool minds_edges, bool has_axes) {
    Polynomial step, start = start_of(w, index, &step);
    /* A dilation shows only where the axes are apart. */
    if (!step.count || (magnitude_of(step) != 1 && !(has_axes && is_planned_polynomial(step)))) return;
    EACH (Monomial, term, start) {
        for (uint32_t i = 0; i < term->degree; i++) {
            const Stmt *outer = term->factors[i]->definition;
            if (!outer || outer->op != OP_FORALL || is_within_stmt(outer, w->loop)) continue;
            Monomial variable = monomial_of(term->factors[i]);
            Polynomial stride = coefficient_of(w->unit, start, &variable);
            if (!may_be_stride(w, stride, minds_edges || has_axes)) continue;
            w->slider = term->factors[i];
            w->stride = stride;
        }
    }
}

static void find_sliders(Window *w, Block block, bool minds_edges) {
    EACH_STMT (stmt, block) {
        for (uint32_t d = 0; stmt->op == OP_LOAD && d < count_indices(stmt); d++)
            find_slider(w, polynomial_of(w->unit, stmt->operands.at[d]), minds_edges,
                        stmt->storage->rank > 1);
        find_sliders(w, stmt->body, minds_edges || stmt->op == OP_IF);
        find_sliders(w, stmt->otherwise, true);
        minds_edges = minds_edges || (stmt->next && escapes(stmt));
    }
}

static void note_rows(Stmt *stmt, void *context) {
    Window *w = context;
    Monomial slider = monomial_of(w->slider);
    bool has_tap = false, leaps = false;
    for (uint32_t d = 0; stmt->op == OP_LOAD && d < count_indices(stmt); d++) {
        Polynomial step, index = polynomial_of(w->unit, stmt->operands.at[d]);
        Polynomial stride = coefficient_of(w->unit, start_of(w, index, &step), &slider);
        has_tap |= mentions(index, w->loop->results.at[0].reg);
        leaps |= stride.count && (!step.count || magnitude_of(stride) > magnitude_of(w->stride));
    }
    w->has_rows |= has_tap && leaps;
}

static bool does_more_than_reduce(const Stmt *stmt, const void *loop) {
    bool feeds_own = stmt->op == OP_FEED && !stmt->storage->rank && stmt->storage->is_thread_own;
    return stmt->is_running || (has_outside_effect(stmt, loop) && !stmt->is_tally && !feeds_own);
}

static bool find_window(Unit *unit, const Stmt *loop, Window *w) {
    *w = (Window){.unit = unit, .loop = loop};
    if (loop->op != OP_FORALL) return false;
    if (!has_planned_range(loop) && !find_moving_range(unit, loop, &w->whole)) return false;
    if (!w->whole.begin.type) w->whole.size = difference_of(unit, loop->operands.at[1], loop->operands.at[0]);
    find_sliders(w, loop->body, w->whole.begin.type);
    if (w->slider) walk(loop->body, note_rows, w);
    return w->slider && !w->has_rows && !any_stmt(loop->body, does_more_than_reduce, loop);
}

/* ---- Clamped windows of constant size ---- */

bool unclamp_window(Builder *b, const Kernel *kernel, Stmt *loop) {
    Unit *unit = b->program->unit;
    Value *range = loop->operands.at;
    Window w;
    int64_t size;
    if (has_planned_range(loop) || !find_window(unit, loop, &w) ||
        !is_constant_polynomial(w.whole.size, &size) || size < 1 || size > GUARDED_WINDOW ||
        (same_value(w.whole.begin, range[0]) && same_value(w.whole.end, range[1])) ||
        !is_modest(unit, kernel, w.whole.begin))
        return false;
    Values lows = clamped_values(loop, false), highs = clamped_values(loop, true);
    Value index = loop->results.at[0], is_inside = boolean(true);
    begin_shifted_loop(b, loop, w.whole.begin, i64(size));
    EACH (Value, low, lows)
        if (!same_value(*low, w.whole.begin)) is_inside = AND(is_inside, LE(*low, index));
    EACH (Value, high, highs)
        if (!same_value(*high, w.whole.end)) is_inside = AND(is_inside, LT(index, *high));
    WHEN (is_inside) block_extend(b->block, loop->body);
    end_block(b);
    return true;
}

/* ---- Windows whose size is an argument ---- */

static bool is_long_forall(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->op == OP_FORALL && !is_shorter_than(stmt, SHORT_TRIPS + 1);
}

static bool wants_team(const Stmt *stmt, const void *unit) {
    Window w;
    return is_long_forall(stmt, NULL) && !find_window((Unit *)unit, stmt, &w);
}

/* Planned: its most taps, or too many if its windows lie far apart. No value if it is no such window. */
static Value count_taps(Builder *b, const Stmt *loop) {
    Unit *unit = b->program->unit;
    Window w;
    if (loop->op == OP_FORALL)
        spend(b->program, (uint64_t)FOLDED_STEPS * count_stmts(loop->body), loop->span);
    if (!find_window(unit, loop, &w) || any_stmt(loop->body, wants_team, unit)) return (Value){0};
    Value taps = w.whole.begin.type ? bound_length(b, &w.whole, i64(WALKED_TAPS + 1)) : loop_length(b, loop);
    if (is_constant(taps)) return (Value){0};
    Value stride = build_polynomial(b, w.stride);
    return SELECT(AND(LE(stride, WINDOW_STRIDE), GE(stride, -WINDOW_STRIDE)), taps, i64(WALKED_TAPS + 1));
}

/* Of the largest window, with those inside it. */
static Value most_taps(Builder *b, Block block) {
    Value most = {0};
    EACH_STMT (stmt, block) {
        Value own = count_taps(b, stmt), parts[] = {most_taps(b, stmt->body), most_taps(b, stmt->otherwise)};
        if (own.type) parts[0] = parts[0].type ? MUL_SATURATED(own, parts[0]) : own;
        for (int i = 0; i < 2; i++)
            if (parts[i].type) most = most.type ? MAX(most, parts[i]) : parts[i];
    }
    return most;
}

/* Makes `for` loops of the windows, given that none has more taps than `most`. */
static void walk_alone(Builder *b, Block block, uint32_t most, bool is_within_window) {
    EACH_STMT (stmt, block) {
        bool is_window = count_taps(b, stmt).type;
        if (is_window) stmt->op = OP_FOR;
        if (is_window && most <= UINT8_MAX) stmt->most_trips = is_within_window ? 1 : (uint8_t)most;
        walk_alone(b, stmt->body, most, is_within_window || is_window);
        walk_alone(b, stmt->otherwise, most, is_within_window);
    }
}

static void append_walking(Builder *b, const Stmt *nest, uint32_t most) {
    Stmt *copy = copy_apart(b->program, nest);
    walk_alone(b, copy->body, most, false);
    block_append(b->block, copy);
}

static bool is_long_and_planned(const Stmt *stmt, const void *context) {
    return is_long_forall(stmt, context) && has_planned_range(stmt);
}

/* A third level gets threads only below ranges that the host knows. But a sum over the second would then be
 * grouped by the size of its batch. */
static bool hides_third_level(Unit *unit, Stmt *loop) {
    Storages fed = fed_scalars(unit, loop);
    EACH (Storage *, storage, fed)
        if (may_round((*storage)->reducer)) return false;
    return any_stmt(last_of_perfect(loop)->body, is_long_and_planned, NULL);
}

/* `level` counts the parallel loops around the block that cannot be fused with the one before. */
static void guard_third_levels(Builder *b, Kernel *kernel, Block *block, const Stmt *perfect,
                               uint32_t level) {
    Builder own = new_builder(b->program, block);
    EACH_TAKEN (stmt, block) {
        bool is_parallel = stmt->op == OP_FORALL;
        uint32_t inner = level + (is_parallel && stmt != perfect);
        own.span = stmt->span;
        guard_third_levels(b, kernel, &stmt->body, is_parallel ? perfect_inner(stmt) : perfect, inner);
        guard_third_levels(b, kernel, &stmt->otherwise, perfect, inner);
        bool wants_guard = is_parallel && !has_planned_range(stmt) &&
                           (inner > 2 || hides_third_level(b->program->unit, stmt));
        if (!wants_guard || !append_guarded_range(&own, kernel, stmt)) block_append(block, stmt);
    }
}

static bool has_windows_within(const Stmt *stmt, const void *b) {
    return count_taps((Builder *)b, stmt).type && most_taps((Builder *)b, stmt->body).type;
}

/* Up to MAX_F32_CHAIN taps, a sum stays f32. Beyond that a team does well, but only with one axis. */
static void fork_by_taps(Builder *b, Kernel *kernel, Stmt *nest) {
    Value taps = most_taps(b, nest->body);
    if (taps.type) {
        bool has_axes = any_stmt(nest->body, has_windows_within, b);
        begin_if(b, LE(taps, has_axes ? WALKED_TAPS : MAX_F32_CHAIN));
        WHEN (has_axes ? LE(taps, MAX_F32_CHAIN) : boolean(true)) {
            append_walking(b, nest, MAX_F32_CHAIN);
            if (has_axes) begin_else(b);
            if (has_axes) append_walking(b, nest, WALKED_TAPS);
        }
        begin_else(b);
    }
    if (!has_running_read(nest->body)) guard_third_levels(b, kernel, &nest->body, perfect_inner(nest), 1);
    block_append(b->block, nest);
    if (taps.type) end_block(b);
}

void walk_small_windows(Program *program, Kernel *kernel) {
    edit_nests(program, kernel, fork_by_taps);
}
