/* A middle loop whose iterations each reduce a row, as attention's loop over its keys does, has three levels
 * to give to the threads. If its range is data, or the outer iteration has an array to feed, a nest before
 * this one cuts the range into shares. A team takes a share's rows in order, with a partial for each
 * accumulator, and the loop that is left only folds those. */
#include "compiler/ir/passes.h"
#include "compiler/passes/column_partials.h"
#include "compiler/passes/repeated_rows.h"
#include "compiler/schedule/tuning.h"

/* An accumulator, or an array of them, that is declared outside the middle loop. */
typedef struct Target {
    Storage *storage, *partials;
    Storage *running; /* a scalar's, in the current share */
} Target;

typedef struct Middle {
    Unit *unit;
    Stmt *nest, *loop;
    Stmts outers;
    Stmts sequence; /* the loop and those chained in it, which a share runs in order */
    LIST(Target) targets;
    Value width;        /* of the arrays among those, which is the same for all; no value if there is none */
    Value room, shares; /* planned: a guess at the longest range, and the shares of each */
    const Stmt *room_load; /* that gave the guess, if any did */
    RepeatedRows repeats;
    bool is_refused;
    Slice slice;
    Copier copier;
    Value share; /* the current one, among those of all outer iterations */
} Middle;

/* ---- Which loops ---- */

static Target *target_of(const Middle *m, const Storage *storage) {
    EACH (Target, target, m->targets)
        if (target->storage == storage) return target;
    return NULL;
}

/* Whether each iteration of an innermost loop feeds its own element, so no two threads share a partial. */
static bool feeds_by_column(const Middle *m, const Stmt *feed) {
    const Storage *array = feed->storage;
    const Stmt *inner = definition_of(feed->operands.at[0]);
    return array->rank == 1 && array->is_thread_own && inner && inner->op == OP_FORALL && is_flat(inner) &&
           is_within_stmt(inner, m->loop) && is_zero(inner->operands.at[0]) &&
           same_value(inner->operands.at[1], array->dimensions[0]) &&
           !is_shorter_than(inner, UNROLLED_TRIPS + 1);
}

/* An empty share gives the identity, which must not show. */
static void note_effect(Stmt *stmt, void *context) {
    Middle *m = context;
    Storage *storage = stmt->storage;
    if (!has_outside_effect(stmt, m->loop)) return;
    m->is_refused |= stmt->op != OP_FEED || storage->reducer->kind > REDUCER_XOR ||
                     reduces_narrow_integers(storage) || (storage->rank && !feeds_by_column(m, stmt));
    if (storage->rank && !m->width.type) m->width = storage->dimensions[0];
    m->is_refused |= storage->rank && !same_value(m->width, storage->dimensions[0]);
    if (!target_of(m, storage)) PUSH(m->unit, m->targets, ((Target){.storage = storage}));
}

/* The axis of a padded array that the range indexes, perhaps by pages, is all the room that it has. */
static void note_room(Stmt *stmt, void *context) {
    Middle *m = context;
    Builder *b = m->copier.b;
    Value variable = m->loop->results.at[0];
    for (uint32_t d = 1; stmt->op == OP_LOAD && !stmt->is_linear && d < stmt->storage->rank; d++) {
        Value index = stmt->operands.at[d], length = stmt->storage->dimensions[d];
        const Stmt *division = definition_of(index);
        if (m->room.type || stmt->storage->table || !is_planned(length)) return;
        m->room_load = stmt;
        if (same_value(index, variable)) m->room = length;
        if (division && division->op == OP_DIV && same_value(division->operands.at[0], variable) &&
            is_planned(division->operands.at[1]))
            m->room = MUL_SATURATED(length, MAX(division->operands.at[1], 0));
    }
}

static bool reads_row_result(const Stmt *stmt, const void *loop) {
    return reads_inner_result(stmt, loop) && declares_storage(((const Stmt *)loop)->body, stmt->storage);
}

static bool is_beyond_team(const Stmt *stmt, const void *context) {
    return is_beyond_teams(stmt, context) || (stmt->op == OP_DECLARE && stmt->storage->rank);
}

static bool is_long_row(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->op == OP_FORALL && !is_shorter_than(stmt, UNROLLED_TRIPS + 1);
}

static bool feeds_own_array(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->op == OP_FEED && stmt->storage->rank && stmt->storage->is_thread_own;
}

static bool qualifies(Middle *m) {
    Stmt *last = m->loop;
    for (Stmt *loop = last; loop && !is_flat(loop); loop = perfect_inner(loop))
        PUSH(m->unit, m->sequence, last = loop);
    if (!m->sequence.count || !is_zero(m->loop->operands.at[0]) ||
        any_stmt(last->body, is_beyond_team, NULL) || !any_stmt(last->body, is_long_row, NULL) ||
        !any_stmt(last->body, reads_row_result, last))
        return false;
    walk(m->loop->body, note_effect, m);
    if (!has_planned_range(m->loop))
        walk(m->loop->body, note_room, m);
    else if (any_stmt(m->nest->body, feeds_own_array, NULL))
        m->room = m->loop->operands.at[1];
    return m->room.type && m->targets.count && !m->is_refused;
}

static Value count_shares(Builder *b, const Middle *m) {
    Value room = MAX(m->room, 1), rows = room;
    for (uint32_t i = 1; i < m->sequence.count; i++)
        rows = MUL_SATURATED(rows, loop_length(b, m->sequence.at[i]));
    int64_t usual = has_planned_range(m->loop) ? USUAL_SHARES : USUAL_RAGGED_SHARES;
    int64_t most = has_planned_range(m->loop) ? MOST_ROWS : MOST_RAGGED_ROWS;
    Value shares = MAX(MIN(CEIL_DIV(rows, FEWEST_ROWS), usual), CEIL_DIV(rows, most));
    return MAX(MIN(shares, room), 1);
}

/* ---- What it needs of the outer iteration ---- */

static bool is_cut(const Stmt *stmt, const void *context) {
    const Middle *m = context;
    return is_unrepeatable(stmt, m->nest) ||
           (reads_inner_result(stmt, m->nest) && !declares_storage(m->loop->body, stmt->storage));
}

typedef struct Roots {
    Unit *unit;
    Stmts all;
} Roots;

static void add_root(Stmt *stmt, void *context) {
    Roots *roots = context;
    if (!stmt->is_tally) PUSH(roots->unit, roots->all, stmt);
}

static bool is_other_loop(const Stmt *stmt, const void *context) {
    const Middle *m = context;
    return is_parallel_loop(stmt) && is_in_slice(&m->slice, stmt) && stmt != m->loop &&
           !is_within_stmt(stmt, m->loop) && !is_within_stmt(m->loop, stmt);
}

static bool take_slice(Program *program, Middle *m) {
    m->slice = (Slice){.program = program, .nest = m->nest, .is_cut = is_cut, .context = m};
    Roots roots = {m->unit, {0}};
    walk(m->loop->body, add_root, &roots);
    add_to_slice(&m->slice, roots.all);
    EACH (Stmt *, cut, m->slice.cuts)
        if (loops_around(m->unit, m->nest, *cut).count != m->outers.count) return false;
    return !any_stmt(m->nest->body, is_other_loop, m);
}

/* ---- Partials ---- */

/* Whole vectors of an array's partials are aligned, so only the thread that reads one writes it. */
static int64_t pitch_of(const Target *target) {
    return target->storage->rank
               ? align_up((uint32_t)integer_of(target->storage->dimensions[0]), VECTOR_BYTES)
               : 1;
}

static Value place_of(Builder *b, const Target *target, Value share, Value column) {
    return ADD(MUL(share, pitch_of(target)), column);
}

static Value first_share(const Middle *m, const Copier *copier) {
    Builder *b = copier->b;
    return MUL(number_of_iteration(copier, m->outers), m->shares);
}

/* ---- Repeated rows ---- */

/* A range that is longer than its room must be a fault. */
static void plan_kept_rows(Builder *b, const Middle *m, Value count) {
    EACH (RepeatedRow, row, m->repeats) {
        if (row->first.middle != m->loop || m->sequence.count > 1 ||
            !is_in_slice(&m->slice, row->first.read) ||
            (m->room_load && !has_stmt(certain_stmts(m->unit, m->loop), m->room_load) &&
             !has_stmt(certain_stmts(m->unit, row->first.loop), m->room_load)))
            continue;
        const Storage *total = row->first.read->storage;
        row->room = MAX(m->room, 1);
        row->results =
            new_workspace_array(b, total->name, total->reducer->type, MUL_SATURATED(count, row->room));
    }
}

static Value place_of_result(const Middle *m, const RepeatedRow *row) {
    Builder *b = m->copier.b;
    Value index = MIN(copied_value(&m->copier, m->loop->results.at[0]), SUB(row->room, 1));
    return ADD(MUL(number_of_iteration(&m->copier, m->outers), row->room), index);
}

/* Gives false unless the statement belongs to a row whose result is kept. */
static bool copy_repeated(Middle *m, const Stmt *stmt) {
    Builder *b = m->copier.b;
    Values result = {0};
    EACH (RepeatedRow, row, m->repeats) {
        if (!row->results) continue;
        if (stmt == row->again.declaration || stmt == row->again.loop) return true;
        if (stmt->storage == row->again.declaration->storage && stmt->op == OP_LOAD)
            result = load_at(b, row->results, place_of_result(m, row));
        if (stmt != row->first.read) continue;
        result = read_accumulator(b, copied_storage(&m->copier, stmt->storage));
        store_at(b, row->results, place_of_result(m, row), result);
    }
    if (result.count) bind_values(&m->copier, stmt->results, result);
    return result.count;
}

/* ---- The nest of shares ---- */

/* The last loop stores the arrays' partials as they are, which is all that reaches memory of those that are
 * held. */
static void build_partials_loop(const Middle *m, bool is_last) {
    Builder *b = m->copier.b;
    if (!m->width.type) return;
    Value column = begin_range(b, OP_FORALL, i64(0), m->width)->results.at[0];
    EACH (Target, target, m->targets) {
        if (!target->storage->rank) continue;
        Value place = place_of(b, target, m->share, column);
        Value partial = is_last ? read_partial(b, target->partials, place) : (Value){0};
        set_partial(b, target->partials, target->storage->reducer, place, (Values){&partial, is_last, 1});
    }
    end_block(b);
}

static void copy_in_sequence(Middle *m, const Stmt *loop, Value begin, Value end) {
    Builder *b = m->copier.b;
    Value row = begin_range(b, OP_FOR, begin, end)->results.at[0];
    Value in[] = {row, i64(0), copied_value(&m->copier, loop->operands.at[1])};
    bind_value(&m->copier, loop->results.at[0],
               loop == m->loop ? build_pure(b, OP_AXIS, I64, VOID, in, 3) : row);
    copy_block(&m->copier, loop->body);
    end_block(b);
}

static void build_share(Middle *m) {
    Builder *b = m->copier.b;
    Value length = MIN(MAX(copied_value(&m->copier, m->loop->operands.at[1]), 0), INT64_C(1) << 62);
    Value rows = ADD(build_binary(b, OP_QUOTIENT, MAX(SUB(length, 1), 0), m->shares), 1);
    b->span = m->loop->span;
    Value own = begin_range(b, OP_FORALL, i64(0), m->shares)->results.at[0], first = MUL(own, rows);
    m->share = ADD(first_share(m, &m->copier), own);
    EACH (Target, target, m->targets)
        if (!target->storage->rank)
            target->running = new_accumulator(b, target->storage->name, target->storage->reducer, true);
    build_partials_loop(m, false);
    copy_in_sequence(m, m->loop, first, ADD(first, MIN(rows, SUB(length, first))));
    b->span = m->loop->span;
    build_partials_loop(m, true);
    EACH (Target, target, m->targets)
        if (target->running)
            set_partial(b, target->partials, target->storage->reducer, m->share,
                        read_accumulator(b, target->running));
    end_block(b);
}

static void feed_partial(Middle *m, const Target *target, Values operands) {
    Builder *b = m->copier.b;
    if (target->running) {
        add_operands(b, build_access_to(b, OP_FEED, target->running), operands);
        return;
    }
    Value place = place_of(b, target, m->share, operands.at[0]);
    Value pair[] = {read_partial(b, target->partials, place), operands.at[1]};
    set_partial(b, target->partials, target->storage->reducer, place, (Values){pair, 2, 2});
}

static bool copy_member(void *context, const Stmt *stmt) {
    Middle *m = context;
    const Target *target = target_of(m, stmt->storage);
    if (!is_in_slice(&m->slice, stmt) || (target && stmt->op == OP_DECLARE) || copy_repeated(m, stmt))
        return true;
    EACH (Stmt *, loop, m->sequence) {
        if (*loop != stmt) continue;
        if (stmt == m->loop)
            build_share(m);
        else
            copy_in_sequence(m, stmt, stmt->operands.at[0], stmt->operands.at[1]);
        return true;
    }
    if (target) feed_partial(m, target, copied_values(&m->copier, stmt->operands));
    return target;
}

/* ---- The loop that is left ---- */

static void fold_instead(Builder *b, Stmt *stmt, const Path *path, void *context) {
    const Middle *m = context;
    Copier same = new_copier(b);
    (void)path;
    if (stmt != m->loop) {
        block_append(b->block, stmt);
        return;
    }
    EACH (Target, target, m->targets) {
        Value column =
            target->storage->rank ? begin_range(b, OP_FORALL, i64(0), m->width)->results.at[0] : i64(0);
        Value own = begin_range(b, OP_FORALL, i64(0), m->shares)->results.at[0];
        Value place = place_of(b, target, ADD(first_share(m, &same), own), column);
        Value partial = read_partial(b, target->partials, place);
        Stmt *feed = build_access_to(b, OP_FEED, target->storage);
        if (target->storage->rank) add_operand(b, feed, column);
        add_operand(b, feed, partial);
        end_block(b);
        if (target->storage->rank) end_block(b);
    }
}

/* ---- The pass ---- */

static void share_middle(Builder *b, Stmt *nest, Stmt *loop, RepeatedRows repeats) {
    Unit *unit = b->program->unit;
    Middle *m =
        &(Middle){.unit = unit, .nest = nest, .loop = loop, .repeats = repeats, .copier = new_copier(b)};
    spend(b->program, (uint64_t)FOLDED_STEPS * count_stmts(loop->body), loop->span);
    if (has_running_read(nest->body) || !qualifies(m)) return;
    m->outers = loops_around(unit, nest, loop);
    Value count = count_iterations(b, m->outers);
    if (!count.type) return;
    hoist_invariants(b->program, &nest->body);
    if (!take_slice(b->program, m)) return;
    if (m->slice.cuts.count &&
        !(buffer_results(b, nest, m->outers.at[m->outers.count - 1], m->slice.cuts) &&
          is_within_stmt(loop, nest) && take_slice(b->program, m) && !m->slice.cuts.count))
        return;
    m->shares = count_shares(b, m);
    plan_kept_rows(b, m, count);
    EACH (Target, target, m->targets)
        target->partials =
            new_partials(b, target->storage->name, target->storage->reducer,
                         MUL_SATURATED(MUL_SATURATED(count, m->shares), i64(pitch_of(target))));
    m->copier = new_copier(b);
    m->copier.rewrite = copy_member;
    m->copier.context = m;
    m->copier.drops_marks = true;
    copy_stmt(&m->copier, nest);
    edit_within(b->program, nest, NULL, fold_instead, m);
}

static void share_in_nest(Builder *b, Kernel *kernel, Stmt *nest) {
    Stmts own = {0};
    if (nest->op == OP_FORALL && !kernel->is_thread_level)
        list_own_stmts(b->program->unit, last_of_perfect(nest)->body, &own);
    RepeatedRows repeats = own.count ? find_repeated_rows(b->program, nest) : (RepeatedRows){0};
    EACH (Stmt *, stmt, own)
        if ((*stmt)->op == OP_FORALL && is_within_stmt(*stmt, nest)) share_middle(b, nest, *stmt, repeats);
    block_append(b->block, nest);
}

void share_middle_loops(Program *program, Kernel *kernel) {
    edit_nests(program, kernel, share_in_nest);
}
