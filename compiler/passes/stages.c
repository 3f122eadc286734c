#include "compiler/passes/stages.h"

#include "compiler/ir/range.h"

static bool is_running_read(const Stmt *stmt) {
    return stmt->is_running;
}

static bool is_declaration(const Stmt *stmt) {
    return stmt->op == OP_DECLARE;
}

Storages scanned_by(Unit *unit, const Stmt *loop) {
    Storages read = storages_where(unit, loop->body, is_running_read);
    if (!read.count) return read;
    Storages unfed = storages_without(unit, read, storages_where(unit, loop->body, is_feed));
    return storages_without(unit, storages_without(unit, read, unfed),
                            storages_where(unit, loop->body, is_declaration));
}

bool feeds_any(const Stmt *stmt, const void *accumulators) {
    return is_feed(stmt) && has_storage(*(const Storages *)accumulators, stmt->storage);
}

/* ---- Dependence through memory ---- */

typedef struct Cutting {
    const Slice *slice;
    Storages scanned;
} Cutting;

static bool are_apart(Unit *unit, const Stmt *store, const Stmt *load) {
    uint32_t rank = load->operands.count;
    int64_t gap;
    for (uint32_t d = 0; d < rank; d++)
        if (!is_variable(load->operands.at[d]) &&
            is_constant_polynomial(difference_of(unit, store->operands.at[d], load->operands.at[d]), &gap) &&
            gap)
            return true;
    return store->first_leaf >= load->first_leaf + load->results.count ||
           store->first_leaf + store->operands.count - rank <= load->first_leaf;
}

/* The context is the counted loops around an access, from the innermost out to the one in question. */
static bool is_counter_or_fixed(const Register *factor, const void *context) {
    const Stmts *loops = context;
    EACH (Stmt *, loop, *loops)
        if (factor->definition == *loop) return true;
    return !is_variable(register_value((Register *)factor)) &&
           !is_within_stmt(factor->definition, loops->at[loops->count - 1]);
}

/* Whether both are at the same place, to which no other trip of the outermost of these loops comes. */
static bool move_together(Unit *unit, const Stmt *store, const Stmt *load, Stmts loops) {
    const Stmt *loop = loops.at[loops.count - 1];
    for (uint32_t d = 0; loop->op == OP_FOR && d < load->operands.count; d++) {
        Polynomial index = polynomial_of(unit, load->operands.at[d]);
        if (mentions(index, loop->results.at[0].reg) && all_factors(index, is_counter_or_fixed, &loops) &&
            are_digits_of(unit, loops, index, NULL) &&
            !difference_of(unit, store->operands.at[d], load->operands.at[d]).count)
            return true;
    }
    return false;
}

typedef struct Reading {
    const Slice *slice;
    const Stmt *load;
} Reading;

/* No iteration of a forall reads what another one stores. */
static bool may_be_read(const Stmt *store, const void *context) {
    const Reading *r = context;
    Unit *unit = r->slice->program->unit;
    if (!stores_to(store, r->load->storage) || store->is_tally) return false;
    Stmts loops = loops_around_both(r->slice, store, r->load), counted = {0};
    EACH (Stmt *, loop, loops) {
        if (!is_counted_loop(*loop)) return true;
        PUSH(unit, counted, *loop);
        if ((*loop)->op != OP_FORALL && !move_together(unit, store, r->load, counted)) return true;
    }
    return comes_before(r->slice, store, r->load) && !are_apart(unit, store, r->load);
}

static Stmts stores_before(const Slice *slice, const Stmt *load) {
    Block body = slice->nest->body;
    if (load->op != OP_LOAD || load->storage->reducer || load->storage->kind == STORAGE_INPUT ||
        declares_storage(body, load->storage))
        return (Stmts){0};
    spend(slice->program, count_stmts(body), load->span);
    return stmts_where(slice->program->unit, body, may_be_read, &(Reading){slice, load});
}

/* ---- Slices ---- */

/* Indices become linear only after the loop has been found to be repeatable. */
static bool is_cut(const Stmt *stmt, const void *context) {
    const Cutting *cutting = context;
    if (stmt->is_running) return has_storage(cutting->scanned, stmt->storage);
    if (stmt->op == OP_ACCUMULATE) return stmt->results.count;
    return !stmt->is_linear && stores_before(cutting->slice, stmt).count;
}

Slice *slice_within_scan(Program *program, const Stmt *loop, Stmts roots) {
    Slice *slice = NEW(program->unit, Slice);
    Cutting *cutting = NEW(program->unit, Cutting);
    *cutting = (Cutting){slice, scanned_by(program->unit, loop)};
    *slice = (Slice){.program = program, .nest = (Stmt *)loop, .is_cut = is_cut, .context = cutting};
    add_without_checks(slice, roots);
    return slice;
}

bool is_repeatable(const Slice *slice) {
    EACH (Stmt *, cut, slice->cuts)
        if (!(*cut)->is_running) return false;
    return true;
}

void add_own_checks(Slice *slice, bool adds_all) {
    Stmts checks = stmts_with_op(slice->program->unit, slice->nest->body, OP_CHECK);
    EACH (Stmt *, check, checks) {
        Stmts loops = loops_around_both(slice, *check, *check), root = {check, 1, 1};
        if (loops.count ? !is_in_slice(slice, loops.at[0]) : !adds_all) continue;
        bool needs_more = false;
        Stmts cuts = slice_within_scan(slice->program, slice->nest, root)->cuts;
        EACH (Stmt *, cut, cuts) needs_more |= !is_in_slice(slice, *cut);
        if (!needs_more) add_without_checks(slice, root);
    }
}

/* Takes in what each cut stands for: an accumulator's feeds, or with `follows_memory` a load's stores. */
static void follow_cuts(Slice *slice, bool follows_memory) {
    Unit *unit = slice->program->unit;
    for (uint32_t i = 0; i < slice->cuts.count; i++) {
        Stmt *cut = slice->cuts.at[i];
        if (!cut->is_running && !follows_memory) continue;
        Stmts sources = cut->storage->reducer ? stmts_where(unit, slice->nest->body, feeds_any,
                                                            &(Storages){&cut->storage, 1, 1})
                                              : stores_before(slice, cut);
        add_operands_to_slice(slice, cut);
        add_without_checks(slice, sources);
    }
}

static Slice *slice_of_feeds(Program *program, const Stmt *loop, Storages accumulators, bool follows_memory) {
    Slice *slice =
        slice_within_scan(program, loop, stmts_where(program->unit, loop->body, feeds_any, &accumulators));
    follow_cuts(slice, follows_memory);
    return slice;
}

static const Stmt *read_of_any(const Slice *slice, Storages accumulators) {
    EACH (Stmt *, cut, slice->cuts)
        if ((*cut)->is_running && has_storage(accumulators, (*cut)->storage)) return *cut;
    return NULL;
}

Stages find_stages(Program *program, const Stmt *loop) {
    Unit *unit = program->unit;
    Stages stages = {0};
    for (Storages left = scanned_by(unit, loop); left.count;) {
        Storages ready = {0};
        EACH (Storage *, storage, left)
            if (!read_of_any(slice_of_feeds(program, loop, (Storages){storage, 1, 1}, false), left))
                PUSH(unit, ready, *storage);
        if (!ready.count)
            unit_fail(unit, loop->span, "internal error, please report it: a scan feeds itself");
        PUSH(unit, stages, ((Stage){ready, slice_of_feeds(program, loop, ready, false)}));
        left = storages_without(unit, left, ready);
    }
    return stages;
}

/* ---- The rules ---- */

static void refuse_circle(Program *program, const Stmt *loop, Storage *storage) {
    Unit *unit = program->unit;
    Storages one = {&storage, 1, 1};
    const Stmt *read = read_of_any(slice_of_feeds(program, loop, one, true), one);
    if (!read) return;
    unit_error(unit, read->span, "what is fed to '%s' must not depend on its own 'so_far'", storage->name);
    unit_hint(unit,
              storage->reducer->kind == REDUCER_SUM && is_integer(storage->element->scalar)
                  ? "to keep the first few, count every item and put only the store under the 'if'; for a "
                    "recurrence, write 'for'"
                  : "for a linear recurrence, feed each step to a reducer that composes affine maps; for any "
                    "other, write 'for'");
    unit_note(unit, stmts_where(unit, loop->body, feeds_any, &one).at[0]->span, "it is fed here");
    unit_stop(unit);
}

static bool fetches_from(const Stmt *stmt, const void *storage) {
    return stmt->op == OP_ACCUMULATE && stmt->results.count && stmt->storage == storage;
}

static void check_loop(Stmt *loop, void *context) {
    Program *program = context;
    Unit *unit = program->unit;
    Storages scanned = is_parallel_loop(loop) ? scanned_by(unit, loop) : (Storages){0};
    EACH (Storage *, storage, scanned) {
        Stmts fetches = stmts_where(unit, loop->body, fetches_from, *storage);
        if (fetches.count)
            unit_fail(unit, fetches.at[0]->span,
                      "a forall cannot both fetch from '%s' and read it by 'so_far'", (*storage)->name);
        refuse_circle(program, loop, *storage);
        Stmts feeds = stmts_where(unit, loop->body, feeds_any, &(Storages){storage, 1, 1});
        EACH (Stmt *, feed, feeds) (*feed)->op = OP_FEED;
    }
}

static void note_wide_feed(Stmt *stmt, void *context) {
    (void)context;
    Storage *storage = stmt->storage;
    if (!is_feed(stmt) || !reduces_narrow_integers(storage)) return;
    ReducerKind kind = storage->reducer->kind;
    int64_t limit = INT64_C(1) << (8 * scalar_size(storage->written) - is_signed(storage->written));
    if (kind == REDUCER_MIN || kind == REDUCER_MAX || kind == REDUCER_ARGMIN || kind == REDUCER_ARGMAX)
        storage->uses.may_pass_far_end |= !is_surely_between(
            stmt->operands.at[storage->rank], is_signed(storage->written) ? -limit : 0, limit - 1);
}

void check_running_values(Program *program, Kernel *kernel) {
    kernel->has_scans = has_running_read(kernel->body);
    if (!kernel->has_scans) return;
    walk(kernel->body, check_loop, program);
    walk(kernel->body, note_wide_feed, NULL);
}
