/* A `var` array lives with one thread, so the inner foralls that use it would run in sequence. This frees
 * them. A few accumulators become single ones. Any other array gets a row of the workspace for each
 * iteration, and if it holds accumulators, a nest that feeds them all runs before the one that reads them. */
#include "compiler/ir/passes.h"
#include "compiler/passes/scans.h"
#include "compiler/schedule/costs.h"
#include "compiler/schedule/tuning.h"

typedef struct Own {
    Kernel *kernel;
    Stmt *nest;
    Storage *array;
    Storages singles;
    Stmts loops; /* the foralls around its declaration */
    Storage *rows;
    Slice slice;
    Copier copier;
} Own;

static bool names_own_accumulators(const Stmt *stmt) {
    return stmt->storage && stmt->storage->is_thread_own && stmt->storage->rank;
}

static bool reads(const Stmt *stmt, const void *array) {
    return stmt->storage == array && stmt->op == OP_LOAD;
}

static Stmt *build_like(Builder *b, const Stmt *model, Storage *storage) {
    Stmt *stmt = build_stmt(b, model->op);
    stmt->storage = storage;
    stmt->reducer = storage->reducer;
    stmt->first_leaf = model->first_leaf;
    stmt->is_running = model->is_running;
    return stmt;
}

/* ---- Single accumulators ---- */

static bool feeds_by_variable(const Stmt *stmt, const void *array) {
    for (uint32_t d = 0; feeds_storage(stmt, array) && d < stmt->storage->rank; d++)
        if (!is_constant(stmt->operands.at[d])) return true;
    return false;
}

static void feed_single(Builder *b, const Stmt *feed, Storage *single, Value is_chosen) {
    uint32_t rank = feed->storage->rank;
    if (is_false(is_chosen)) return;
    if (!is_true(is_chosen)) begin_if(b, is_chosen);
    add_operands(b, build_like(b, feed, single),
                 values_slice(feed->operands, rank, feed->operands.count - rank));
    if (!is_true(is_chosen)) end_block(b);
}

static void read_singles(Builder *b, const Stmt *load, Storages singles, Value index) {
    EACH (Value, leaf, load->results) {
        Value value = constant(leaf->type, 0);
        for (uint32_t i = 0; i < singles.count; i++) {
            Value is_chosen = EQ(index, i);
            if (is_false(is_chosen)) continue;
            Stmt *read = build_like(b, load, singles.at[i]);
            read->first_leaf += (uint32_t)(leaf - load->results.at);
            value = SELECT(is_chosen, add_result(b, read, leaf->type), value);
        }
        give_value(b, *leaf, value);
    }
}

static void use_singles(Builder *b, Stmt *stmt, const Path *path, void *context) {
    const Own *own = context;
    (void)path;
    if (stmt->storage != own->array) {
        block_append(b->block, stmt);
    } else if (stmt->op == OP_DECLARE) {
        EACH (Storage *, single, own->singles) build_like(b, stmt, *single);
    } else {
        b->is_tally = stmt->is_tally;
        Value index = build_checked_index(b, own->kernel, stmt);
        if (stmt->op == OP_LOAD) read_singles(b, stmt, own->singles, index);
        for (uint32_t i = 0; stmt->op == OP_FEED && i < own->singles.count; i++)
            feed_single(b, stmt, own->singles.at[i], EQ(index, i));
        b->is_tally = false;
    }
}

static void take_apart(Builder *b, Own *own) {
    const Storage *array = own->array;
    int64_t count = integer_of(element_count(b, array));
    bool is_chosen = any_stmt(own->nest->body, feeds_by_variable, array);
    if (array->reducer->kind == REDUCER_EXACT_SUM ||
        count * array->element->leaf_count > (is_chosen ? CHOSEN_LEAVES : SINGLE_LEAVES))
        return;
    while (own->singles.count < count) {
        Storage *single = copy_of_storage(b->program, array);
        single->rank = 0;
        PUSH(b->program->unit, own->singles, single);
    }
    edit_within(b->program, own->nest, NULL, use_singles, own);
}

/* ---- Rows of the workspace ---- */

typedef struct Sharing {
    Unit *unit;
    const Storage *array;
} Sharing;

/* Whether it is a forall within the array's scope that uses it, and has work for more than a warp. */
static bool shares(const Stmt *loop, const void *context) {
    const Sharing *s = context;
    int64_t trips;
    if (loop->op != OP_FORALL || !is_or_has(loop, names_storage, s->array) ||
        declares_storage(loop->body, s->array))
        return false;
    Polynomial length = difference_of(s->unit, loop->operands.at[1], loop->operands.at[0]);
    return !is_constant_polynomial(length, &trips) || trips > WARP_SIZE;
}

static const Stmt *find_declaration(Block block, const Storage *array) {
    const Stmt *found = NULL;
    for (const Stmt *stmt = block.first; stmt && !found; stmt = stmt->next) {
        if (stmt->storage == array) return stmt;
        found = find_declaration(stmt->body, array);
        if (!found) found = find_declaration(stmt->otherwise, array);
    }
    return found;
}

/* The trips of a sequential loop can use one row in turn, unless they are fed ahead. */
static bool plan_rows(Builder *b, Own *own) {
    Unit *unit = b->program->unit;
    const Storage *array = own->array;
    if (array->rank == MAX_RANK || !any_stmt(own->nest->body, shares, &(Sharing){unit, array})) return false;
    Stmts around = loops_around(unit, own->nest, find_declaration(own->nest->body, array));
    EACH (Stmt *, loop, around) {
        if (is_parallel_loop(*loop)) PUSH(unit, own->loops, *loop);
        if (!is_parallel_loop(*loop) && array->reducer) return false;
    }
    Storage *rows = own->rows = copy_of_storage(b->program, array);
    rows->kind = STORAGE_GLOBAL;
    rows->is_thread_own = false;
    rows->has_rows = true;
    rows->rank++;
    rows->dimensions[0] = count_iterations(b, own->loops);
    for (uint32_t d = 0; d < array->rank; d++) rows->dimensions[d + 1] = array->dimensions[d];
    return rows->dimensions[0].type;
}

static void move_to_row(Builder *b, const Own *own, Stmt *access, Value row) {
    Values operands = access->operands;
    access->storage = own->rows;
    access->safe_indices = 1;
    access->operands = (Values){0};
    add_operand(b, access, row);
    add_operands(b, access, operands);
}

static Value current_row(Builder *b, const Own *own) {
    Copier same = new_copier(b);
    return number_of_iteration(&same, own->loops);
}

/* ---- Plain arrays ---- */

static bool is_filled_first(Builder *b, const Own *own, const Stmt *declaration) {
    Stmt *first = declaration->next;
    while (first && !is_or_has(first, names_storage, own->array)) first = first->next;
    return !first ||
           (!is_or_has(first, reads, own->array) && writes_every_element(b, own->kernel, first, own->array));
}

static void clear_row(Builder *b, const Own *own) {
    const Storage *array = own->array;
    Value row = current_row(b, own);
    Values operands = {0};
    for (uint32_t d = 0; d < array->rank; d++)
        PUSH(b->program->unit, operands,
             begin_range(b, OP_FORALL, i64(0), array->dimensions[d])->results.at[0]);
    for (uint32_t i = 0; i < array->element->leaf_count; i++)
        PUSH(b->program->unit, operands, constant(loaded_scalar(array->element->leaves[i].scalar), 0));
    Stmt *store = build_stmt(b, OP_STORE);
    store->operands = operands;
    move_to_row(b, own, store, row);
    for (uint32_t d = 0; d < array->rank; d++) end_block(b);
}

/* The declaration comes before all uses, which are thus still as they were. */
static void use_row(Builder *b, Stmt *stmt, const Path *path, void *context) {
    const Own *own = context;
    (void)path;
    if (stmt->storage == own->array && stmt->op == OP_DECLARE) {
        if (!own->array->reducer && !is_filled_first(b, own, stmt)) clear_row(b, own);
        return;
    }
    if (stmt->op == OP_FEED && stmt->storage == own->array) return;
    if (stmt->storage == own->array) move_to_row(b, own, stmt, current_row(b, own));
    block_append(b->block, stmt);
}

static void move_plain_array(Builder *b, Own *own) {
    if (plan_rows(b, own)) edit_within(b->program, own->nest, NULL, use_row, own);
}

static void for_arrays(Builder *b, Kernel *kernel, Stmt *nest, bool (*test)(const Stmt *stmt),
                       void (*edit)(Builder *b, Own *own)) {
    Storages arrays = storages_where(b->program->unit, nest->body, test);
    EACH (Storage *, array, arrays) {
        spend(b->program, (uint64_t)FOLDED_STEPS * count_stmts(nest->body), (*array)->span);
        edit(b, &(Own){.kernel = kernel, .nest = nest, .array = *array});
    }
}

static bool declares_written_array(const Stmt *stmt) {
    return stmt->op == OP_DECLARE && stmt->storage->has_many_writers;
}

/* ---- Accumulators that are fed ahead ---- */

static bool repeats_within_scope(const Stmt *stmt, const Storage *array) {
    return stmt->op == OP_FOR || stmt->op == OP_LOOP ||
           (stmt->op == OP_FORALL && !declares_storage(stmt->body, array));
}

bool find_reader(Block block, const Storage *array, const Stmt **reader) {
    EACH_STMT (stmt, block) {
        bool is_read = is_or_has(stmt, reads, array);
        if (!is_or_has(stmt, feeds_storage, array)) {
            if (is_read && !*reader) *reader = stmt;
        } else if (*reader || (is_read && repeats_within_scope(stmt, array)) ||
                   (is_read && !(find_reader(stmt->body, array, reader) &&
                                 find_reader(stmt->otherwise, array, reader)))) {
            return false;
        }
    }
    return true;
}

static bool is_no_loop_variable(const Register *factor, const void *context) {
    (void)context;
    return !factor->definition || !is_counted_loop(factor->definition);
}

/* Whether data alone chooses an index, so that nobody expects the feeds to keep an order. */
static bool scatters(Unit *unit, Stmts all) {
    EACH (Stmt *, feed, all) {
        for (uint32_t d = 0; d < (*feed)->storage->rank; d++) {
            Polynomial index = polynomial_of(unit, (*feed)->operands.at[d]);
            if (!is_planned_polynomial(index) && all_factors(index, is_no_loop_variable, NULL)) return true;
        }
    }
    return false;
}

static bool copy_member(void *context, const Stmt *stmt) {
    Own *own = context;
    Builder *b = own->copier.b;
    if (!is_in_slice(&own->slice, stmt)) return true;
    if (stmt->storage != own->array) return false;
    if (stmt->op != OP_FEED) return true;
    Value row = number_of_iteration(&own->copier, own->loops);
    Stmt *feed = build_like(b, stmt, own->rows);
    feed->operands = copied_values(&own->copier, stmt->operands);
    move_to_row(b, own, feed, row);
    return true;
}

static void feed_ahead(Builder *b, Own *own) {
    Program *program = b->program;
    Stmt *nest = own->nest;
    Stmts roots = stmts_where(program->unit, nest->body, feeds_storage, own->array);
    own->slice = (Slice){.program = program, .nest = nest, .is_cut = is_unrepeatable, .context = nest};
    if (!roots.count || !plan_rows(b, own) || !find_reader(nest->body, own->array, &own->slice.end)) return;
    add_to_slice(&own->slice, roots);
    if (own->slice.cuts.count) return;

    Block ahead = {0}, nowhere = {0};
    Builder cloner = new_builder(program, &ahead), pruner = new_builder(program, &nowhere);
    cloner.span = own->array->span;
    build_like(&cloner, find_declaration(nest->body, own->array), own->rows);
    own->copier = new_copier(&cloner);
    own->copier.rewrite = copy_member;
    own->copier.context = own;
    own->copier.drops_marks = true;
    copy_stmt(&own->copier, nest);
    for_arrays(b, own->kernel, ahead.last, declares_written_array, move_plain_array);
    if (may_round(own->array->reducer) && !scatters(program->unit, roots) &&
        !can_privatize(b, own->kernel, ahead.last, own->rows))
        return;
    block_extend(b->block, ahead);
    edit_within(program, nest, NULL, use_row, own);
    append_pruned(&pruner, &own->slice);
}

/* ---- Counters that rank a long row ---- */

static bool is_no_unit_rank(const Stmt *stmt, const void *array) {
    if (feeds_storage(stmt, array)) {
        Value amount = stmt->operands.at[stmt->storage->rank];
        return !is_constant(amount) || amount.bits != 1;
    }
    return reads(stmt, array) && !stmt->is_running;
}

static void rank_in_row(Builder *b, Stmt *stmt, const Path *path, void *context) {
    const Own *own = context;
    (void)path;
    if (declares(stmt, own->array)) return;
    if (stmt->storage == own->array) {
        stmt->is_exclusive = false;
        move_to_row(b, own, stmt, current_row(b, own));
    }
    block_append(b->block, stmt);
}

static void take_short_row_alone(Stmt *stmt, void *array) {
    if (stmt->op != OP_FORALL || !is_or_has(stmt, names_storage, array) ||
        declares_storage(stmt->body, array))
        return;
    stmt->op = OP_FOR;
    stmt->was_parallel = stmt->is_excused = true;
    stmt->text = "only if it is too short to share";
}

/* A copy of the nest takes long rows, with a row of global counters for each. Of the two, one has no
 * iterations. */
static void rank_long_rows(Builder *b, Own *own) {
    Program *program = b->program;
    Unit *unit = program->unit;
    const Storage *array = own->array;
    Stmt *nest = own->nest;
    if (array->reducer->kind != REDUCER_SUM || !is_integer(array->element->scalar) ||
        !has_planned_range(nest) || own->kernel->is_thread_level ||
        any_stmt(nest->body, is_no_unit_rank, array) ||
        integer_of(element_count(b, array)) > most_ranked_counters(own->kernel) ||
        !scatters(unit, stmts_where(unit, nest->body, feeds_storage, array)))
        return;
    Own copy = {.kernel = own->kernel, .nest = copy_apart(program, nest)};
    Storages originals = storages_where(unit, nest->body, names_own_accumulators),
             copies = storages_where(unit, copy.nest->body, names_own_accumulators);
    if (originals.count != 1 || copies.count != 1) return;
    copy.array = copies.at[0];
    Stmts loops =
        loops_around(unit, copy.nest, stmts_where(unit, copy.nest->body, feeds_storage, copy.array).at[0]);
    if (!plan_rows(b, &copy) || loops.count <= copy.loops.count) return;
    Value length =
        count_iterations(b, (Stmts){loops.at + copy.loops.count, loops.count - copy.loops.count, 0});
    edit_within(program, copy.nest, NULL, rank_in_row, &copy);
    if (!length.type || last_of_perfect(copy.nest) != loops.at[loops.count - 1] ||
        !is_flat(loops.at[loops.count - 1]))
        return;
    Value is_long = GE(length, MAX(element_count(b, array), RANKED_ROW)), *range = nest->operands.at;
    if (is_false(is_long)) return;
    copy.nest->operands.at[1] = SELECT(is_long, range[1], range[0]);
    range[1] = SELECT(is_long, range[0], range[1]);
    copy.rows->dimensions[0] = count_iterations(b, copy.loops);
    build_like(b, find_declaration(nest->body, array), copy.rows);
    block_append(b->block, copy.nest);
    walk(nest->body, take_short_row_alone, own->array);
}

/* ---- The pass ---- */

static bool reads_own_accumulators(const Stmt *stmt) {
    return stmt->op == OP_LOAD && names_own_accumulators(stmt);
}

/* An array that another one's feeds depend on is read first, and so has its nest first. */
static void free_loops(Builder *b, Kernel *kernel, Stmt *nest) {
    for_arrays(b, kernel, nest, names_own_accumulators, take_apart);
    for_arrays(b, kernel, nest, reads_own_accumulators, feed_ahead);
    for_arrays(b, kernel, nest, reads_own_accumulators, rank_long_rows);
    for_arrays(b, kernel, nest, declares_written_array, move_plain_array);
    block_append(b->block, nest);
}

/* Accumulators that every thread declares are the grid's, and the rest are fed by one thread. */
static void settle_owner(Stmt *stmt, void *context) {
    (void)context;
    Storage *array = stmt->storage;
    if (!array || array->kind != STORAGE_LOCAL || !array->reducer || !array->rank) return;
    if (!array->is_thread_own) array->kind = STORAGE_GLOBAL;
    stmt->is_exclusive = array->is_thread_own && stmt->op == OP_FEED;
}

void place_own_arrays(Program *program, Kernel *kernel) {
    walk(kernel->body, settle_owner, NULL);
    edit_nests(program, kernel, free_loops);
}
