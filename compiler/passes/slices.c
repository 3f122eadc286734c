#include "compiler/passes/slices.h"

/* ---- Slices ---- */

/* What sets a variable or local storage, or a BREAK. Its effect ends with the scope begun at `since`. */
typedef struct Writer {
    Stmt *stmt;
    const void *written;
    uint32_t since;
} Writer;

/* Tables are indexed from the nest's least id, so that a nest costs nothing for the rest of its kernel. */
typedef struct Members {
    uint32_t first_id, count;
    bool *is_member;
    Stmt **parents;
    uint32_t *positions, *ends; /* in the text: of each statement, and of the last one within it */
    uint32_t position;
    LIST(Writer) writers;
    Stmts pending;
    bool is_for_marks, has_breaks;
    const Stmt *end;
    bool has_ended;
} Members;

static void widen_ids(Stmt *stmt, void *context) {
    Members *m = context;
    uint32_t end = larger(m->first_id + m->count, stmt->id + 1);
    m->first_id = smaller(m->first_id, stmt->id);
    m->count = end - m->first_id;
}

static bool sets_variable(const Stmt *stmt) {
    return stmt->op == OP_MOVE && is_variable(stmt->results.at[0]);
}

static bool is_local(const Stmt *stmt) {
    return stmt->storage && stmt->storage->kind == STORAGE_LOCAL && !is_grid_scalar(stmt->storage);
}

static uint32_t position_of(const Members *m, const Stmt *stmt) {
    return m->positions[stmt->id - m->first_id];
}

/* Storage that is declared outside the nest is memory like any other. */
static void add_writer(Program *program, Members *m, Stmt *stmt) {
    Writer writer = {stmt, stmt->storage, position_of(m, stmt->op == OP_BREAK ? stmt->target : stmt)};
    if (stmt->op == OP_MOVE) writer.written = stmt->results.at[0].reg;
    m->has_breaks |= stmt->op == OP_BREAK;
    uint32_t first = 0;
    spend(program, m->writers.count, stmt->span);
    while (first < m->writers.count && m->writers.at[first].written != writer.written) first++;
    bool is_declared = writer.written && first < m->writers.count;
    if (is_declared) writer.since = m->writers.at[first].since;
    if (is_declared || !stmt->storage || stmt->op == OP_DECLARE) PUSH(program->unit, m->writers, writer);
}

static void list_members(Program *program, Members *m, Block block, Stmt *parent) {
    EACH_STMT (stmt, block) {
        m->has_ended |= stmt == m->end;
        if (m->has_ended) return;
        m->parents[stmt->id - m->first_id] = parent;
        m->positions[stmt->id - m->first_id] = ++m->position;
        if (sets_variable(stmt) || stmt->op == OP_BREAK || (is_local(stmt) && stmt->op != OP_LOAD))
            add_writer(program, m, stmt);
        list_members(program, m, stmt->body, stmt);
        list_members(program, m, stmt->otherwise, stmt);
        m->ends[stmt->id - m->first_id] = m->position;
    }
}

static Members *new_members(const Slice *slice) {
    Unit *unit = slice->program->unit;
    Members *m = NEW(unit, Members);
    *m = (Members){.first_id = slice->nest->id, .count = 1, .end = slice->end};
    walk(slice->nest->body, widen_ids, m);
    spend(slice->program, m->count, slice->nest->span);
    m->is_member = NEW_ARRAY(unit, bool, m->count);
    m->parents = NEW_ARRAY(unit, Stmt *, m->count);
    m->positions = NEW_ARRAY(unit, uint32_t, m->count);
    m->ends = NEW_ARRAY(unit, uint32_t, m->count);
    list_members(slice->program, m, slice->nest->body, slice->nest);
    return m;
}

static Stmt *parent_of(const Members *m, const Stmt *stmt) {
    return stmt->id - m->first_id < m->count ? m->parents[stmt->id - m->first_id] : NULL;
}

bool is_in_slice(const Slice *slice, const Stmt *stmt) {
    const Members *m = slice->members;
    return m && stmt->id - m->first_id < m->count && m->is_member[stmt->id - m->first_id];
}

static void add_member(Slice *slice, Stmt *stmt) {
    Members *m = slice->members;
    if (!stmt || is_in_slice(slice, stmt) || (stmt != slice->nest && !parent_of(m, stmt))) return;
    m->is_member[stmt->id - m->first_id] = true;
    stmt->is_tally |= m->is_for_marks;
    PUSH(slice->program->unit, m->pending, stmt);
}

static bool encloses(const Members *m, const Stmt *outer, const Stmt *stmt) {
    return position_of(m, outer) <= position_of(m, stmt) &&
           position_of(m, stmt) <= m->ends[outer->id - m->first_id];
}

bool comes_before(const Slice *slice, const Stmt *first, const Stmt *second) {
    return position_of(slice->members, first) < position_of(slice->members, second);
}

Stmts loops_around_both(const Slice *slice, const Stmt *first, const Stmt *second) {
    const Members *m = slice->members;
    Stmts loops = {0};
    for (Stmt *loop = parent_of(m, first); loop != slice->nest; loop = parent_of(m, loop))
        if (loop->op != OP_IF && loop->op != OP_SCOPE && encloses(m, loop, second))
            PUSH(slice->program->unit, loops, loop);
    return loops;
}

static bool is_affected_by(const Members *m, const Writer *writer, const Stmt *stmt) {
    if (writer->stmt->op == OP_BREAK) return encloses(m, writer->stmt->target, stmt);
    if (writer->stmt->storage)
        return writer->written == stmt->storage && (stmt->op == OP_LOAD || writer->stmt->op == OP_DECLARE);
    EACH (Value, operand, stmt->operands)
        if (operand->reg == writer->written) return true;
    return false;
}

/* Whether every way from the writer to the statement sets the variable again, as unrolled trips do. */
static bool is_overwritten(const Slice *slice, const Writer *writer, const Stmt *stmt) {
    const Members *m = slice->members;
    const Writer *end = m->writers.at + m->writers.count;
    for (const Writer *later = writer + 1; later < end && comes_before(slice, later->stmt, stmt); later++) {
        spend(slice->program, 1, stmt->span);
        if (later->written != writer->written) continue;
        for (const Stmt *next = later->stmt->next; next; next = next->next)
            if (encloses(m, next, stmt)) return true;
    }
    return false;
}

/* A writer that comes later in the text matters only by way of a loop within its scope. */
static bool is_needed_by(const Slice *slice, const Writer *writer, const Stmt *stmt) {
    if (stmt == slice->nest || !is_affected_by(slice->members, writer, stmt)) return false;
    if (comes_before(slice, writer->stmt, stmt))
        return writer->stmt->op != OP_MOVE || !is_overwritten(slice, writer, stmt);
    Stmts loops = loops_around_both(slice, writer->stmt, stmt);
    return loops.count && position_of(slice->members, loops.at[0]) >= writer->since;
}

static void add_sources(Slice *slice, const Stmt *stmt) {
    const Members *m = slice->members;
    bool may_have_writers = m->has_breaks || is_local(stmt);
    EACH (Value, operand, stmt->operands) {
        may_have_writers |= is_variable(*operand);
        if (operand->reg && !is_planned(*operand)) add_member(slice, operand->reg->definition);
    }
    if (!may_have_writers) return;
    spend(slice->program, m->writers.count, stmt->span);
    EACH (Writer, writer, m->writers)
        if (!is_in_slice(slice, writer->stmt) && is_needed_by(slice, writer, stmt))
            add_member(slice, writer->stmt);
}

static void add_breaks(Slice *slice, const Stmt *stmt) {
    EACH (Writer, writer, slice->members->writers)
        if (writer->stmt->op == OP_BREAK && is_needed_by(slice, writer, stmt))
            add_member(slice, writer->stmt);
}

static void close_slice(Slice *slice) {
    Members *m = slice->members;
    while (m->pending.count) {
        Stmt *stmt = m->pending.at[--m->pending.count];
        bool is_cut = slice->is_cut && slice->is_cut(stmt, slice->context);
        add_member(slice, parent_of(m, stmt));
        if (is_cut) PUSH(slice->program->unit, slice->cuts, stmt);
        (is_cut ? add_breaks : add_sources)(slice, stmt);
    }
}

void add_operands_to_slice(Slice *slice, const Stmt *cut) {
    add_sources(slice, cut);
    close_slice(slice);
}

static void add_check(Stmt *stmt, void *context) {
    Slice *slice = context;
    const Stmt *parent = parent_of(slice->members, stmt);
    if (stmt->op == OP_CHECK && parent && is_in_slice(slice, parent)) add_member(slice, stmt);
}

void add_without_checks(Slice *slice, Stmts roots) {
    if (!slice->members) slice->members = new_members(slice);
    EACH (Stmt *, root, roots) add_member(slice, *root);
    close_slice(slice);
}

void add_to_slice(Slice *slice, Stmts roots) {
    add_without_checks(slice, roots);
    walk(slice->nest->body, add_check, slice);
    close_slice(slice);
}

static bool changes(const Stmt *stmt, const void *storage) {
    return stmt->storage == storage && (stmt->op == OP_STORE || is_feed(stmt));
}

bool is_unrepeatable(const Stmt *stmt, const void *context) {
    const Stmt *nest = context;
    return (stmt->op == OP_ACCUMULATE && stmt->results.count) ||
           (stmt->op == OP_LOAD && !is_local(stmt) && stmt->storage->kind != STORAGE_INPUT &&
            any_stmt(nest->body, changes, stmt->storage));
}

static bool feeds_in_inner_loop(const Stmt *stmt, const void *storage) {
    return is_parallel_loop(stmt) && any_stmt(stmt->body, changes, storage) &&
           !declares_storage(stmt->body, storage);
}

bool reads_inner_result(const Stmt *stmt, const Stmt *nest) {
    return stmt->op == OP_LOAD && is_local(stmt) && stmt->storage->reducer &&
           any_stmt(nest->body, feeds_in_inner_loop, stmt->storage);
}

/* ---- Pruning ---- */

typedef struct Pruning {
    const Slice *taken;
    Slice kept;
} Pruning;

/* What may fault stays, unless the other nest has it. */
static void add_effect(Stmt *stmt, void *context) {
    Pruning *p = context;
    bool may_fault = stmt->op == OP_CHECK || (is_access(stmt) && stmt->storage->rank && !stmt->is_proven);
    if (has_outside_effect(stmt, p->kept.nest) || (may_fault && !is_in_slice(p->taken, stmt)))
        add_member(&p->kept, stmt);
}

static void add_marks(Stmt *stmt, void *context) {
    Slice *kept = context;
    if (!is_in_slice(kept, stmt)) return;
    EACH (Value, value, stmt->iteration)
        if (value->reg && !is_planned(*value)) add_member(kept, value->reg->definition);
}

static void keep_member(Builder *b, Stmt *stmt, const Path *path, void *kept) {
    (void)path;
    if (is_in_slice(kept, stmt)) block_append(b->block, stmt);
}

void append_pruned(Builder *b, const Slice *taken) {
    Pruning p = {taken, {.program = taken->program, .nest = taken->nest}};
    Stmt *nest = taken->nest;
    p.kept.members = new_members(&p.kept);
    walk(nest->body, add_effect, &p);
    close_slice(&p.kept);
    p.kept.members->is_for_marks = true;
    walk(nest->body, add_marks, &p.kept);
    close_slice(&p.kept);
    edit_within(b->program, nest, NULL, keep_member, &p.kept);
    if (nest->body.first) block_append(b->block, nest);
}

/* ---- Buffers ---- */

const Buffer *buffer_of(Buffers buffers, const Stmt *stmt) {
    EACH (Buffer, buffer, buffers)
        if (buffer->stmt == stmt) return buffer;
    return NULL;
}

static bool find_loops(Unit *unit, const Stmt *around, const Stmt *wanted, Stmts *loops) {
    bool is_loop = is_counted_loop(around) || around->op == OP_LOOP || around->op == OP_RUNS;
    if (around == wanted) return true;
    if (is_loop) PUSH(unit, *loops, (Stmt *)around);
    EACH_STMT (stmt, around->body)
        if (find_loops(unit, stmt, wanted, loops)) return true;
    EACH_STMT (stmt, around->otherwise)
        if (find_loops(unit, stmt, wanted, loops)) return true;
    loops->count -= is_loop;
    return false;
}

Stmts loops_around(Unit *unit, const Stmt *nest, const Stmt *stmt) {
    Stmts loops = {0};
    find_loops(unit, nest, stmt, &loops);
    return loops;
}

Value count_iterations(Builder *b, Stmts loops) {
    Value count = {0};
    EACH (Stmt *, loop, loops) {
        if (!is_counted_loop(*loop) || !has_planned_range(*loop)) return (Value){0};
        Value length = loop_length(b, *loop);
        count = count.type ? MUL_SATURATED(count, length) : length;
    }
    return count;
}

Value number_of_iteration(const Copier *copier, Stmts loops) {
    Builder *b = copier->b;
    Value number = i64(0);
    EACH (Stmt *, loop, loops) {
        const Value *range = (*loop)->operands.at;
        Value position = SUB(copied_value(copier, (*loop)->results.at[0]), range[0]);
        number = is_zero(number) ? position : ADD(MUL(number, SUB(range[1], range[0])), position);
    }
    return number;
}

bool plan_buffer(Builder *b, const Stmt *nest, const Stmt *stmt, Buffer *buffer) {
    *buffer = (Buffer){stmt, loops_around(b->program->unit, nest, stmt), NULL};
    Value length = count_iterations(b, buffer->loops);
    if (!length.type) return false;
    buffer->storage = new_workspace_array(b, stmt->storage->name, stmt->storage->element, length);
    return true;
}

static Stmt *access_buffer(const Copier *copier, const Buffer *buffer, Op op) {
    Builder *b = copier->b;
    Value index = number_of_iteration(copier, buffer->loops);
    Stmt *access = access_at(b, op, buffer->storage, index);
    access->first_leaf = buffer->stmt->first_leaf;
    return access;
}

void store_in_buffer(const Copier *copier, const Buffer *buffer) {
    add_operands(copier->b, access_buffer(copier, buffer, OP_STORE),
                 copied_values(copier, buffer->stmt->results));
}

Values load_from_buffer(const Copier *copier, const Buffer *buffer) {
    Stmt *load = access_buffer(copier, buffer, OP_LOAD);
    EACH (Value, leaf, buffer->stmt->results) add_result(copier->b, load, leaf->type);
    return load->results;
}

/* ---- Accumulators of an iteration's own ---- */

Storage *new_accumulator(Builder *b, const char *name, const Reducer *reducer, bool is_in_loop) {
    Storage *storage = new_storage(b->program, STORAGE_LOCAL, name, reducer->type);
    storage->reducer = reducer;
    storage->is_thread_own = is_in_loop;
    build_access_to(b, OP_DECLARE, storage);
    return storage;
}

Stmt *build_access_to(Builder *b, Op op, Storage *storage) {
    Stmt *stmt = build_stmt(b, op);
    stmt->storage = storage;
    stmt->reducer = storage->reducer;
    return stmt;
}

Values read_accumulator(Builder *b, Storage *storage) {
    Stmt *load = build_access_to(b, OP_LOAD, storage);
    for (uint32_t i = 0; i < storage->element->leaf_count; i++)
        add_result(b, load, loaded_scalar(storage->element->leaves[i].scalar));
    return load->results;
}

Values read_so_far(Builder *b, Storage *storage) {
    Values leaves = read_accumulator(b, storage);
    b->block->last->is_running = true;
    return leaves;
}

const Reducer *simple_reducer(Unit *unit, ReducerKind kind, Scalar type) {
    Reducer *reducer = NEW(unit, Reducer);
    *reducer =
        (Reducer){.kind = kind,
                  .name = unit_format(unit, "%s<%s>", kind == REDUCER_SUM ? "sum" : "or", scalar_name(type)),
                  .type = scalar_type(type),
                  .is_commutative = true};
    return reducer;
}

bool may_show_emptiness(const Storage *storage) {
    return storage->reducer->kind == REDUCER_USER || reduces_narrow_integers(storage);
}

/* ---- Arrays in the workspace ---- */

Storage *new_workspace_array(Builder *b, const char *name, const Type *element, Value length) {
    Storage *array = new_storage(b->program, STORAGE_GLOBAL, name, element);
    array->rank = 1;
    array->dimensions[0] = length;
    return array;
}

Stmt *access_at(Builder *b, Op op, Storage *array, Value index) {
    Stmt *access = build_access_to(b, op, array);
    access->is_linear = access->is_proven = true;
    add_operand(b, access, index);
    return access;
}

void give_value(Builder *b, Value temporary, Value value) {
    Stmt *move = temporary.reg->definition = build_stmt(b, OP_MOVE);
    add_operand(b, move, value);
    PUSH(b->program->unit, move->results, temporary);
}

Values load_at(Builder *b, Storage *array, Value index) {
    Stmt *load = access_at(b, OP_LOAD, array, index);
    for (uint32_t i = 0; i < array->element->leaf_count; i++)
        add_result(b, load, loaded_scalar(array->element->leaves[i].scalar));
    return load->results;
}

void store_at(Builder *b, Storage *array, Value index, Values leaves) {
    add_operands(b, access_at(b, OP_STORE, array, index), leaves);
}
