/* Brings every scan to an innermost loop. A perfect nest is left for fusing. Any other loop with loops inside
 * gets two before it: one reduces each iteration, and one scans those totals. */
#include "compiler/passes/scans.h"

#include "compiler/passes/run_lists.h"

/* ---- What the steps share ---- */

bool reads_so_far(const Stmt *stmt, const void *storage) {
    return stmt->is_running && stmt->storage == storage;
}

bool reads_or_feeds(const Stmt *stmt, const void *storage) {
    return (stmt->is_running || is_feed(stmt)) && stmt->storage == storage;
}

Value most_trips(Builder *b, Stmt *loop) {
    if (!is_counted_loop(loop)) return (Value){0};
    if (has_planned_range(loop)) return loop_length(b, loop);
    if (!loop->room) loop->room = array_along(b->program->unit, loop, 1);
    return loop->room ? loop->room->dimensions[loop->room->rank - 1] : (Value){0};
}

static bool skips_stranger(void *slice, const Stmt *stmt) {
    return !is_in_slice(slice, stmt);
}

Stmt *clone_slice(const Scan *s, const Slice *slice) {
    Builder *b = s->b;
    Value begin = s->loop->operands.at[0], end = s->loop->operands.at[1];
    if (!has_planned_range(s->loop) && most_trips(b, s->loop).type)
        end = ADD(begin, MIN(range_length(b, begin, end), most_trips(b, s->loop)));
    Copier copier = new_copier(b);
    copier.rewrite = skips_stranger;
    copier.context = (void *)slice;
    copier.drops_marks = true;
    copy_stmt(&copier, s->loop);
    b->block->last->operands.at[1] = end;
    return b->block->last;
}

void replace_read(Builder *b, const Stmt *read, Values values) {
    for (uint32_t i = 0; i < values.count; i++) give_value(b, read->results.at[i], values.at[i]);
}

/* ---- Buffers for some reads ---- */

typedef struct Lift {
    Buffers buffers;
    const Slice *slice;
    const Storage *moved;
    Copier copier;
} Lift;

static bool copy_and_store(void *context, const Stmt *stmt) {
    Lift *lift = context;
    if (!buffer_of(lift->buffers, stmt)) return !is_in_slice(lift->slice, stmt);
    lift->copier.rewrite = NULL;
    copy_stmt(&lift->copier, stmt);
    lift->copier.rewrite = copy_and_store;
    store_in_buffer(&lift->copier, buffer_of(lift->buffers, stmt));
    return true;
}

static void load_instead(Builder *b, Stmt *stmt, const Path *path, void *context) {
    const Lift *lift = context;
    Copier same = new_copier(b);
    (void)path;
    if (buffer_of(lift->buffers, stmt))
        replace_read(b, stmt, load_from_buffer(&same, buffer_of(lift->buffers, stmt)));
    else if (!lift->moved || !reads_or_feeds(stmt, lift->moved))
        block_append(b->block, stmt);
}

bool lift_reads(const Scan *s, Stmts reads, Storage *moved) {
    Program *program = s->b->program;
    Slice *slice = slice_within_scan(
        program, s->loop, moved ? stmts_where(s->unit, s->loop->body, reads_or_feeds, moved) : reads);
    Lift lift = {.slice = slice, .moved = moved, .copier = new_copier(s->b)};
    if (!reads.count || s->outers.count) return false;
    EACH (Stmt *, read, reads) {
        Buffer buffer;
        if (!plan_buffer(s->b, s->loop, *read, &buffer)) return false;
        PUSH(s->unit, lift.buffers, buffer);
        add_operands_to_slice(slice, *read);
    }
    EACH (Stmt *, cut, slice->cuts)
        if (!reads_so_far(*cut, moved)) return false;
    add_own_checks(slice, true);
    lift.copier.rewrite = copy_and_store;
    lift.copier.context = &lift;
    lift.copier.drops_marks = true;
    copy_stmt(&lift.copier, s->loop);
    edit_within(program, s->loop, NULL, load_instead, &lift);
    append_pruned(s->b, slice);
    return true;
}

/* ---- The last resort ---- */

static void move_to_one_thread(Stmt *stmt, void *context) {
    (void)context;
    if (stmt->op == OP_FORALL) stmt->op = OP_FOR;
    if (stmt->op == OP_FEED && stmt->storage->rank) stmt->is_exclusive = true;
}

void run_in_sequence(const Scan *s, const char *reason) {
    Builder *b = s->b;
    s->loop->op = OP_FOR;
    s->loop->was_parallel = true;
    s->loop->text = reason;
    if (!s->outers.count) {
        walk(s->loop->body, move_to_one_thread, NULL);
        begin_range(b, OP_FORALL, i64(0), i64(1))->is_isolated = true;
    }
    block_append(b->block, s->loop);
    if (!s->outers.count) end_block(b);
}

/* ---- A scan over iterations that have loops ---- */

/* An accumulator of the scan, and the one that stands for it within an iteration. */
typedef struct Twin {
    Storage *shared, *own;
    Storage *was_fed; /* if feeding it an empty total could show */
    Storage *totals, *flags, *starts;
} Twin;
typedef LIST(Twin) Twins;

static void use_twin(Builder *b, Stmt *stmt, const Path *path, void *twins) {
    (void)path;
    block_append(b->block, stmt);
    EACH (Twin, twin, *(Twins *)twins) {
        if (stmt->storage != twin->shared) continue;
        stmt->storage = twin->own;
        if (twin->was_fed) add_operand(b, build_access_to(b, OP_FEED, twin->was_fed), boolean(true));
    }
}

/* Which element of the buffers the loop's current iteration has. */
static Value place_of_trip(Builder *b, const Scan *s, const Stmt *loop) {
    Copier same = new_copier(b);
    Value most = most_trips(b, s->loop), trip = SUB(loop->results.at[0], loop->operands.at[0]);
    if (!has_planned_range(loop)) trip = MIN(trip, SUB(most, 1));
    return s->outers.count ? ADD(MUL(number_of_iteration(&same, s->outers), most), trip) : trip;
}

/* Declares the twins, and has the loop's body use them. The builder is left at the end of that body. */
static void begin_twins(const Scan *s, Stmt *loop, Twins twins, bool has_starts) {
    Builder *b = s->b;
    Stmt rest = {.body = loop->body};
    loop->body = (Block){0};
    begin_body(b, loop);
    EACH (Twin, twin, twins) {
        Values start = has_starts ? load_at(b, twin->starts, place_of_trip(b, s, loop)) : (Values){0};
        twin->own = new_accumulator(b, twin->shared->name, twin->shared->reducer, true);
        add_operands(b, b->block->last, start);
        twin->was_fed =
            !has_starts && twin->flags
                ? new_accumulator(b, twin->shared->name, simple_reducer(s->unit, REDUCER_OR, BOOL), true)
                : NULL;
    }
    edit_within(b->program, &rest, NULL, use_twin, &twins);
    block_extend(b->block, rest.body);
}

static Stmt *reduce_each_trip(const Scan *s, Twins twins) {
    Builder *b = s->b;
    Stmt *loop = clone_slice(s, s->stages.at->slice);
    begin_twins(s, loop, twins, false);
    EACH (Twin, twin, twins) {
        store_at(b, twin->totals, place_of_trip(b, s, loop), read_accumulator(b, twin->own));
        if (twin->flags)
            store_at(b, twin->flags, place_of_trip(b, s, loop), read_accumulator(b, twin->was_fed));
    }
    end_block(b);
    return loop;
}

static void scan_totals(const Scan *s, const Stmt *model, Twins twins) {
    Builder *b = s->b;
    Stmt *loop = begin_range(b, OP_FORALL, model->operands.at[0], model->operands.at[1]);
    Value place = has_planned_range(loop) || s->outers.count ? place_of_trip(b, s, loop)
                                                             : SUB(loop->results.at[0], loop->operands.at[0]);
    loop->room = s->loop->room;
    EACH (Twin, twin, twins) {
        store_at(b, twin->starts, place, read_so_far(b, twin->shared));
        Values total = load_at(b, twin->totals, place);
        if (twin->flags) begin_if(b, load_at(b, twin->flags, place).at[0]);
        add_operands(b, build_access_to(b, OP_FEED, twin->shared), total);
        if (twin->flags) end_block(b);
    }
    end_block(b);
}

static bool is_inner_result(const Stmt *stmt, const void *context) {
    const Scan *s = context;
    return is_in_slice(s->stages.at->slice, stmt) && !stmt->is_running && reads_inner_result(stmt, s->loop) &&
           !loops_around_both(s->stages.at->slice, stmt, stmt).count;
}

/* Takes the first stage. What the feeds need of inner loops is buffered, or it would be worked out twice. */
static void scan_by_totals(const Scan *s) {
    Builder *b = s->b;
    Value most = most_trips(b, s->loop), outer = s->outers.count ? count_iterations(b, s->outers) : i64(1);
    Twins twins = {0};
    if (lift_reads(s, stmts_where(s->unit, s->loop->body, is_inner_result, s), NULL)) return;
    /* An empty min<i8> reads as 127, which is no start value for wider feeds. */
    bool is_possible = most.type && outer.type;
    EACH (Storage *, storage, s->stages.at->accumulators) is_possible &= !(*storage)->uses.may_pass_far_end;
    if (!is_possible) {
        run_in_sequence(s, most.type && outer.type
                               ? "it scans a min or max of a narrow type around other loops"
                               : "it scans around other loops, and no array bounds the ranges");
        return;
    }
    Value count = MUL_SATURATED(outer, most);
    EACH (Storage *, at, s->stages.at->accumulators) {
        Storage *storage = *at;
        Twin twin = {.shared = storage,
                     .totals = new_workspace_array(b, storage->name, storage->element, count),
                     .starts = new_workspace_array(b, storage->name, storage->element, count)};
        if (may_show_emptiness(storage))
            twin.flags = new_workspace_array(b, storage->name, scalar_type(BOOL), count);
        PUSH(s->unit, twins, twin);
    }
    add_own_checks(s->stages.at->slice, true);
    scan_totals(s, reduce_each_trip(s, twins), twins);
    begin_twins(s, s->loop, twins, true);
    end_block(b);
    /* Only the loop itself has the fault of a range that is too long. */
    if (has_planned_range(s->loop))
        append_pruned(b, s->stages.at->slice);
    else
        block_append(b->block, s->loop);
}

/* ---- Exact sums beside a scan ---- */

static bool feeds_exact_sum(const Stmt *stmt, const void *loop) {
    return feeds_exact_scalar(stmt, NULL) && !declares_storage(((const Stmt *)loop)->body, stmt->storage);
}

static void drop_exact_feed(Builder *b, Stmt *stmt, const Path *path, void *feeds) {
    (void)path;
    EACH (Stmt *, feed, *(Stmts *)feeds)
        if (*feed == stmt) return;
    block_append(b->block, stmt);
}

/* Their states cannot pass from tile to tile, so they get a loop of their own. */
static void move_exact_sums(const Scan *s, Stmts feeds) {
    Slice *slice = slice_within_scan(s->b->program, s->loop, feeds);
    if (slice->cuts.count) {
        run_in_sequence(
            s, "it feeds an exact_sum with what it has scanned or stored; feed that in a second loop");
        return;
    }
    add_own_checks(slice, true);
    clone_slice(s, slice);
    edit_within(s->b->program, s->loop, NULL, drop_exact_feed, &feeds);
    block_append(s->b->block, s->loop);
}

/* ---- The passes ---- */

static bool names_array(const Stmt *stmt, const void *scanned) {
    return stmt->is_running && stmt->storage->rank && has_storage(*(const Storages *)scanned, stmt->storage);
}

static bool are_repeatable(Stages stages) {
    EACH (Stage, stage, stages)
        if (!is_repeatable(stage->slice)) return false;
    return true;
}

/* Gives false if the schedule can take the loop as it is. */
static bool rewrite_scan(Scan *s, Storages scanned) {
    Stmt *loop = s->loop;
    Stmts exact_feeds = stmts_where(s->unit, loop->body, feeds_exact_sum, loop);
    bool is_thread_level = s->kernel->is_thread_level;
    if (is_thread_level && !s->outers.count)
        unit_fail(s->unit, stmts_where(s->unit, loop->body, reads_so_far, scanned.at[0]).at[0]->span,
                  "in a kernel of the thread level, 'so_far' takes only an iteration's own accumulators");
    s->stages = find_stages(s->b->program, loop);
    if (loop->op == OP_RUNS)
        block_append(s->b->block, list_runs(s->b, loop));
    else if (any_stmt(loop->body, names_array, &scanned))
        rewrite_array_scan(s);
    else if (!are_repeatable(s->stages))
        run_in_sequence(
            s, "what it scans comes from a fetch, or from memory that the iteration stores to first");
    else if (is_thread_level && !is_flat(loop))
        run_in_sequence(s, "it scans around other loops, in a kernel of the thread level");
    else if (!is_flat(last_of_perfect(loop)))
        scan_by_totals(s);
    else if (exact_feeds.count)
        move_exact_sums(s, exact_feeds);
    else
        return false;
    return true;
}

static void rewrite_block(Program *program, Kernel *kernel, Block *block, Stmts outers) {
    Unit *unit = program->unit;
    EACH_TAKEN (stmt, block) {
        Storages scanned =
            is_parallel_loop(stmt) && !stmt->is_isolated ? scanned_by(unit, stmt) : (Storages){0};
        Block replacement = {0};
        Builder b = new_builder(program, &replacement);
        b.span = stmt->span;
        if (scanned.count && rewrite_scan(&(Scan){&b, unit, kernel, stmt, outers, {0}}, scanned)) {
            rewrite_block(program, kernel, &replacement, outers);
            block_extend(block, replacement);
            continue;
        }
        block_append(block, stmt);
        if (scanned.count || !has_children(stmt)) continue;
        Stmts around = {0};
        EACH (Stmt *, outer, outers) PUSH(unit, around, *outer);
        if (is_parallel_loop(stmt) || (outers.count && (stmt->op == OP_FOR || stmt->op == OP_LOOP)))
            PUSH(unit, around, stmt);
        rewrite_block(program, kernel, &stmt->body, around);
        rewrite_block(program, kernel, &stmt->otherwise, around);
    }
}

void rewrite_scans(Program *program, Kernel *kernel) {
    if (kernel->has_scans) rewrite_block(program, kernel, &kernel->body, (Stmts){0});
}

static void nest_scan(Builder *b, Kernel *kernel, Stmt *loop) {
    (void)kernel;
    bool is_scan = !loop->is_isolated && scanned_by(b->program->unit, loop).count;
    if (is_scan) {
        most_trips(b, loop);
        Stmt *row = begin_range(b, OP_FORALL, i64(0), i64(1));
        row->is_one_row = true;
        row->purpose = loop->purpose;
    }
    block_append(b->block, loop);
    if (is_scan) end_block(b);
}

void nest_flat_scans(Program *program, Kernel *kernel) {
    if (kernel->has_scans) edit_nests(program, kernel, nest_scan);
}
