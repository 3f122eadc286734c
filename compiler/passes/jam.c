/* Unroll and jam, for rows that are gathered or lie in a ragged range, as in embedding bags. One iteration
 * takes several columns of the result through the range together, so they share its indices and their checks.
 * Where rows are whole vectors, the columns are neighbours, and share each access too. Otherwise they lie far
 * apart, which keeps the lanes of each load side by side. */
#include "compiler/ir/copier.h"
#include "compiler/passes/nests.h"
#include "compiler/schedule/costs.h"

/* ---- Which nests ---- */

typedef struct Search {
    Unit *unit;
    const Stmt *loop;
} Search;

static bool is_same_for_all(const Stmt *loop, Value value, int depth) {
    if (is_invariant(value, loop)) return true;
    const Stmt *stmt = definition_of(value);
    if (stmt && stmt->op == OP_FORALL) return stmt != loop; /* `has_rows` has checked its range */
    if (!stmt || !depth || !is_steady_expression(stmt)) return false;
    EACH (Value, operand, stmt->operands)
        if (!is_same_for_all(loop, *operand, depth - 1)) return false;
    return true;
}

static bool are_same_for_all(const Stmt *loop, Values values) {
    enum { MAX_DEPTH = 6 };
    EACH (Value, value, values)
        if (!is_same_for_all(loop, *value, MAX_DEPTH)) return false;
    return true;
}

static bool walks_row(const Stmt *stmt, const void *context) {
    const Search *search = context;
    if ((stmt->op != OP_LOAD && stmt->op != OP_STORE) || stmt->storage->rank < 2 || stmt->is_linear)
        return false;
    Monomial column = monomial_of(search->loop->results.at[0].reg);
    Polynomial last = polynomial_of(search->unit, stmt->operands.at[stmt->storage->rank - 1]);
    return magnitude_of(coefficient_of(search->unit, last, &column)) == 1;
}

static bool is_not_loaded(const Register *factor, const void *context) {
    const Stmt *made = factor->definition;
    if (made && made->op == OP_CONVERT && made->operands.at[0].reg)
        return is_not_loaded(made->operands.at[0].reg, context);
    return !made || made->op != OP_LOAD;
}

static bool gathers_row(const Stmt *stmt, const void *context) {
    const Search *search = context;
    return walks_row(stmt, search) &&
           !all_factors(polynomial_of(search->unit, stmt->operands.at[0]), is_not_loaded, NULL);
}

static bool has_rows(Unit *unit, const Stmt *loop) {
    bool has_row = false;
    if (loop->op != OP_FORALL || !is_zero(loop->operands.at[0]) || !has_planned_range(loop) ||
        body_cost(loop->body) > JAMMED_COST)
        return false;
    mark_changes(loop);
    EACH_STMT (stmt, loop->body) {
        if (escapes(stmt) || has_parallel_loop(stmt->body) || has_parallel_loop(stmt->otherwise))
            return false;
        if (stmt->op != OP_FORALL) continue;
        if (!are_same_for_all(loop, stmt->operands)) return false;
        has_row |=
            any_stmt(stmt->body, has_planned_range(stmt) ? gathers_row : walks_row, &(Search){unit, loop});
    }
    return has_row;
}

/* A far column past the row's end repeats the last, so nothing may have an outside effect until the last
 * inner loop has ended. Gives that loop, or else NULL. */
static const Stmt *last_jammed(const Stmt *loop) {
    const Stmt *last = NULL;
    bool has_effect = false;
    EACH_STMT (stmt, loop->body) {
        has_effect |= is_or_has(stmt, has_outside_effect, loop);
        if (stmt->op == OP_FORALL && has_effect) return NULL;
        if (stmt->op == OP_FORALL) last = stmt;
    }
    return last;
}

/* Whether it is an access that neighbouring columns can make as one. */
static bool is_at_column(const Stmt *stmt, const void *context) {
    const Stmt *loop = context;
    const Storage *array = stmt->storage;
    if ((stmt->op != OP_LOAD && stmt->op != OP_STORE) || stmt->is_linear || stmt->is_tally || !array->rank ||
        array->kind > STORAGE_GLOBAL || array->reducer || array->table || array->line_format ||
        array->element->leaf_count > 1)
        return false;
    uint32_t last = array->rank - 1;
    return same_value(past_moves(stmt->operands.at[last]), loop->results.at[0]) &&
           same_value(array->dimensions[last], loop->operands.at[1]) &&
           are_same_for_all(loop, values_slice(stmt->operands, 0, last));
}

/* How many neighbouring columns an iteration takes; 0 if the inner loops have no such access. */
static uint32_t count_neighbours(Unit *unit, const Stmt *loop) {
    uint32_t widest = 0;
    EACH_STMT (inner, loop->body) {
        Stmts accesses =
            inner->op == OP_FORALL ? stmts_where(unit, inner->body, is_at_column, loop) : (Stmts){0};
        EACH (Stmt *, access, accesses) widest = larger(widest, (*access)->storage->element->size);
    }
    return widest ? smaller(larger(VECTOR_BYTES / widest, JAMMED_COLUMNS), JAMMED_NEIGHBOURS) : 0;
}

/* ---- Copies in step ---- */

/* What each column has in place of a register or an accumulator. */
typedef struct Copies {
    const void *original;
    Value values[JAMMED_NEIGHBOURS];
    Storage *storages[JAMMED_NEIGHBOURS];
} Copies;

/* A copier has one binding for each original, so the columns take turns at it. */
typedef struct Jam {
    Builder *b;
    const Stmt *loop;
    uint32_t count, column;
    bool are_neighbours;
    Copier copier;
    LIST(Copies) copies;
} Jam;

static Copies *copies_of(Jam *j, const void *original) {
    EACH (Copies, known, j->copies)
        if (known->original == original) return known;
    PUSH(j->b->program->unit, j->copies, ((Copies){.original = original}));
    return &j->copies.at[j->copies.count - 1];
}

static void restore_values(Jam *j, Values values) {
    EACH (Value, value, values) {
        Value copy = copies_of(j, value->reg)->values[j->column];
        if (copy.type) bind_value(&j->copier, *value, copy);
    }
}

static void restore_bindings(Stmt *stmt, void *context) {
    Jam *j = context;
    Storage *copy = copies_of(j, stmt->storage)->storages[j->column];
    if (copy) bind_storage(&j->copier, stmt->storage, copy);
    restore_values(j, stmt->operands);
    restore_values(j, stmt->results);
    restore_values(j, stmt->iteration);
}

static void save_bindings(Stmt *stmt, void *context) {
    Jam *j = context;
    EACH (Value, result, stmt->results)
        copies_of(j, result->reg)->values[j->column] = copied_value(&j->copier, *result);
    if (stmt->op == OP_DECLARE)
        copies_of(j, stmt->storage)->storages[j->column] = copied_storage(&j->copier, stmt->storage);
}

static void enter_column(Jam *j, Stmt *stmt, uint32_t column) {
    j->copier = new_copier(j->b);
    j->column = column;
    walk_stmt(stmt, restore_bindings, j);
}

static void copy_for_column(Jam *j, Stmt *stmt, uint32_t column) {
    enter_column(j, stmt, column);
    copy_stmt(&j->copier, stmt);
    walk_stmt(stmt, save_bindings, j);
}

static void share_results(Jam *j, const Stmt *stmt) {
    EACH (Value, result, stmt->results)
        for (uint32_t k = 1; k < j->count; k++)
            copies_of(j, result->reg)->values[k] = copied_value(&j->copier, *result);
}

static void unpack_neighbours(Jam *j, const Stmt *original, Stmt *load) {
    Builder *b = j->b;
    Scalar type = load->storage->element->leaves[0].scalar;
    uint32_t size = scalar_size(type), word_size = larger(size, 4);
    load->results = (Values){0};
    Value word = {0};
    for (uint32_t k = 0; k < j->count; k++) {
        if (k * size % word_size == 0) word = add_result(b, load, size == 8 ? U64 : U32);
        copies_of(j, original->results.at[0].reg)->values[k] =
            size < 4 ? unpack_at(b, type, word, k * size % 4) : BITS_AS(type, word);
    }
}

static void share_access(Jam *j, Stmt *stmt) {
    Builder *b = j->b;
    copy_for_column(j, stmt, 0);
    Stmt *access = b->block->last;
    access->neighbours = (uint8_t)j->count;
    for (uint32_t k = 1; k < j->count; k++) {
        enter_column(j, stmt, k);
        if (stmt->op == OP_STORE)
            add_operand(b, access, copied_value(&j->copier, stmt->operands.at[stmt->storage->rank]));
        for (uint32_t i = stmt->variable_count; i < stmt->iteration.count; i++)
            PUSH(b->program->unit, access->iteration, copied_value(&j->copier, stmt->iteration.at[i]));
    }
    if (stmt->op == OP_LOAD) unpack_neighbours(j, stmt, access);
}

static void jam_block(Jam *j, Stmt *first, const Stmt *end);

static void share_control(Jam *j, Stmt *stmt) {
    Builder *b = j->b;
    Stmt *head = NEW(b->program->unit, Stmt);
    *head = *stmt;
    head->body = head->otherwise = (Block){0};
    head->binding = NULL;
    copy_for_column(j, head, 0);
    share_results(j, stmt);
    begin_body(b, b->block->last);
    jam_block(j, stmt->body.first, NULL);
    begin_else(b);
    jam_block(j, stmt->otherwise.first, NULL);
    end_block(b);
}

static bool is_common(const Jam *j, const Stmt *stmt) {
    EACH (Value, result, stmt->results)
        if (is_variable(*result)) return false;
    return (is_steady_expression(stmt) || stmt->op == OP_CHECK) && are_same_for_all(j->loop, stmt->operands);
}

static void jam_block(Jam *j, Stmt *first, const Stmt *end) {
    for (Stmt *stmt = first; stmt != end; stmt = stmt->next) {
        if (stmt->op == OP_FORALL || (stmt->op == OP_IF && are_same_for_all(j->loop, stmt->operands))) {
            share_control(j, stmt);
        } else if (j->are_neighbours && is_at_column(stmt, j->loop)) {
            share_access(j, stmt);
        } else if (is_common(j, stmt)) {
            copy_for_column(j, stmt, 0);
            share_results(j, stmt);
        } else {
            for (uint32_t k = 0; k < j->count; k++) copy_for_column(j, stmt, k);
        }
    }
}

/* `neighbours` is 0 for columns far apart. */
static void jam(Builder *b, const Stmt *loop, uint32_t neighbours) {
    Jam j = {.b = b,
             .loop = loop,
             .count = neighbours ? neighbours : JAMMED_COLUMNS,
             .are_neighbours = neighbours};
    Value width = range_length(b, i64(0), loop->operands.at[1]), groups = CEIL_DIV(width, j.count);
    Value group = begin_range(b, OP_FORALL, i64(0), groups)->results.at[0], exists[JAMMED_NEIGHBOURS];
    group.reg->name = loop->results.at[0].reg->name;
    mark_changes(loop);
    for (uint32_t k = 0; k < j.count; k++) {
        Value column = neighbours ? ADD(MUL(group, j.count), k) : ADD(group, MUL(groups, k));
        bool may_pass_end = k && !neighbours;
        exists[k] = may_pass_end ? LT(column, width) : boolean(true);
        Value in[] = {may_pass_end ? MIN(column, SUB(width, 1)) : column, i64(0), loop->operands.at[1]};
        copies_of(&j, loop->results.at[0].reg)->values[k] = build_pure(b, OP_AXIS, I64, VOID, in, 3);
    }
    Stmt *rest = neighbours ? NULL : last_jammed(loop)->next;
    jam_block(&j, loop->body.first, rest);
    for (uint32_t k = 0; rest && k < j.count; k++)
        WHEN (exists[k])
            for (Stmt *stmt = rest; stmt; stmt = stmt->next) copy_for_column(&j, stmt, k);
    end_block(b);
}

/* ---- The pass ---- */

typedef struct Jamming {
    const Stmt *columns;
    uint32_t neighbours;
} Jamming;

static void jam_stmt(Builder *b, Stmt *stmt, const Path *path, void *context) {
    const Jamming *jamming = context;
    (void)path;
    if (stmt == jamming->columns && (jamming->neighbours || last_jammed(stmt)))
        jam(b, stmt, jamming->neighbours);
    else
        block_append(b->block, stmt);
}

static void append_jammed(Builder *b, Stmt *nest, uint32_t neighbours) {
    edit_within(b->program, nest, NULL, jam_stmt, &(Jamming){last_of_perfect(nest), neighbours});
    block_append(b->block, nest);
}

static void jam_nest(Builder *b, Kernel *kernel, Stmt *nest) {
    Unit *unit = b->program->unit;
    Stmt *columns = last_of_perfect(nest);
    /* A team has one list for each iteration, which the columns would all be fed into. */
    bool has_team_list = has_op(nest->body, OP_SORT);
    if (columns == nest || kernel->is_thread_level || has_team_list || has_running_read(nest->body) ||
        keeps_order(fed_scalars(unit, nest)) || !has_rows(unit, columns)) {
        block_append(b->block, nest);
        return;
    }
    uint32_t neighbours = b->program->is_thrifty ? 0 : count_neighbours(unit, columns);
    Value is_whole = neighbours ? EQ(REM(columns->operands.at[1], neighbours), 0) : boolean(false);
    if (is_constant(is_whole)) {
        append_jammed(b, nest, is_true(is_whole) ? neighbours : 0);
        return;
    }
    WHEN (is_whole) {
        append_jammed(b, copy_apart(b->program, nest), neighbours);
        begin_else(b);
        append_jammed(b, nest, 0);
    }
}

void jam_gathered_rows(Program *program, Kernel *kernel) {
    edit_nests(program, kernel, jam_nest);
}
