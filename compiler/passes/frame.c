/* An accumulator that is a parameter becomes an ordinary one, with a plain output that it is read into at the
 * end. Arrays of accumulators get loops that empty and read their cells. The barrier pass then orders all of
 * it. */
#include "compiler/ir/notation.h"
#include "compiler/ir/range.h"
#include "compiler/passes/passes.h"

static void note_use(Stmt *stmt, void *context) {
    (void)context;
    if (!stmt->storage || !stmt->storage->reducer) return;
    Uses *uses = &stmt->storage->uses;
    bool is_atomic = stmt->op == OP_ACCUMULATE || stmt->op == OP_GRID_REDUCE;
    uses->is_fetched |= is_atomic && stmt->results.count;
    uses->is_fed |= is_atomic || stmt->op == OP_FEED || stmt->op == OP_ALL_REDUCE;
    uses->is_exchanged |= stmt->op == OP_ALL_REDUCE;
    uses->has_other_uses |= !is_atomic || stmt->results.count;
}

static bool may_feed_far_end(const Stmt *stmt, const void *context) {
    const Storage *storage = context;
    uint32_t position = stmt->op == OP_DECLARE ? 0 : storage->rank;
    return stmt->storage == storage && stmt->op != OP_LOAD && position < stmt->operands.count &&
           !is_surely_between(stmt->operands.at[position], INT32_MIN + 1, INT32_MAX - 1);
}

/* A min or max of a narrow integer gets a reducer of its own, which knows how it reads while empty. */
static void narrow_reducer(Program *program, const Kernel *kernel, Storage *storage) {
    const Reducer *reducer = storage->reducer;
    if (!reducer || reducer->narrow || !reduces_narrow_integers(storage)) return;
    bool has_index = reducer->kind == REDUCER_ARGMIN || reducer->kind == REDUCER_ARGMAX;
    if (!has_index && reducer->kind != REDUCER_MIN && reducer->kind != REDUCER_MAX) return;
    Reducer *own = NEW(program->unit, Reducer);
    *own = *reducer;
    own->narrow = storage->written;
    spend(program, program->numbering.statement_count, storage->span);
    own->is_widened =
        !has_index && (storage->kind == STORAGE_INOUT || any_stmt(kernel->body, may_feed_far_end, storage));
    storage->reducer = own;
}

static void narrow_reducers(Program *program, const Kernel *kernel, Block block) {
    EACH_STMT (stmt, block) {
        if (stmt->storage) narrow_reducer(program, kernel, stmt->storage);
        if (stmt->storage && stmt->storage->reducer) stmt->reducer = stmt->storage->reducer;
        narrow_reducers(program, kernel, stmt->body);
        narrow_reducers(program, kernel, stmt->otherwise);
    }
}

/* A loop's private partial does for a scalar what atomics would, unless a fetch has to see each feed. A flat
 * loop's exact sum is the other way round: its partials would be dear to join, and its atomics change no
 * bits. */
static void choose_feeds(Block block, const Stmt *loop, bool is_in_flat) {
    EACH_STMT (stmt, block) {
        if (is_feed(stmt) && !stmt->results.count && loop && is_grid_scalar(stmt->storage)) {
            Uses *uses = &stmt->storage->uses;
            bool is_atomic =
                uses->is_fetched || (is_in_flat && stmt->storage->reducer->kind == REDUCER_EXACT_SUM);
            stmt->op = is_atomic ? OP_ACCUMULATE : OP_FEED;
            uses->has_other_uses = true;
        }
        if (!loop && is_parallel_loop(stmt))
            choose_feeds(stmt->body, stmt, is_flat(stmt));
        else
            choose_feeds(stmt->body, loop, is_in_flat);
        choose_feeds(stmt->otherwise, loop, is_in_flat);
    }
}

static Stmt *build_at(Builder *b, Op op, Storage *storage, Value index) {
    Stmt *stmt = build_stmt(b, op);
    stmt->storage = storage;
    stmt->is_linear = stmt->is_proven = true;
    stmt->is_once = op == OP_STORE && storage->rank == 0;
    add_operand(b, stmt, index);
    return stmt;
}

static Values load_element(Builder *b, Storage *storage, Value index) {
    Stmt *load = build_at(b, OP_LOAD, storage, index);
    for (uint32_t i = 0; i < storage->element->leaf_count; i++)
        add_result(b, load, loaded_scalar(storage->element->leaves[i].scalar));
    return load->results;
}

static void store_element(Builder *b, Storage *storage, Value index, Values leaves) {
    add_operands(b, build_at(b, OP_STORE, storage, index), leaves);
}

static Value begin_elements(Builder *b, const Storage *array) {
    return begin_range(b, OP_FORALL, i64(0), element_count(b, array))->results.at[0];
}

/* Each cell starts from its element of `source`, if there is one, or else from `start`, if not empty. */
static void start_cells(Builder *b, Storage *array, Storage *source, Values start) {
    Value index = begin_elements(b, array);
    store_element(b, array, index, source ? load_element(b, source, index) : start);
    end_block(b);
}

static void gather_cells(Builder *b, Storage *array) {
    WHEN (GT(build_position(b, OP_PROCESS_COUNT), 1)) {
        build_at(b, OP_GATHER, array, begin_elements(b, array));
        end_block(b);
        build_stmt(b, OP_SYNC_GRID);
    }
}

/* reduce_and_broadcast into a cell goes through a scalar, whose state is then stored there. */
static void broadcast_through_scalar(Builder *b, Stmt *broadcast) {
    Storage *array = broadcast->storage,
            *scalar = new_storage(b->program, STORAGE_LOCAL, array->name, array->element);
    scalar->reducer = array->reducer;
    scalar->uses.is_fed = true; /* its state must be a cell's */
    Stmt *store = build_stmt(b, OP_STORE);
    store->storage = array;
    store->room = scalar;
    store->is_once = true;
    add_operands(b, store, values_slice(broadcast->operands, 0, array->rank));
    broadcast->storage = scalar;
    broadcast->operands =
        values_slice(broadcast->operands, array->rank, broadcast->operands.count - array->rank);
}

static void frame_arrays(Program *program, Block *block) {
    Builder builder = new_builder(program, block), *b = &builder;
    EACH_TAKEN (stmt, block) {
        frame_arrays(program, &stmt->body);
        frame_arrays(program, &stmt->otherwise);
        block_append(block, stmt);
        b->span = stmt->span;
        if (!stmt->storage || !stmt->storage->reducer || !stmt->storage->rank || stmt->storage->is_thread_own)
            continue;
        if (stmt->op == OP_DECLARE) start_cells(b, stmt->storage, NULL, stmt->operands);
        if (stmt->op == OP_ALL_REDUCE) gather_cells(b, stmt->storage);
        if (stmt->op == OP_REDUCE_AND_BROADCAST) broadcast_through_scalar(b, stmt);
    }
}

/* Whether a cell holds just what a read of it gives, so that an output can be its own cells. */
static bool is_plain_cell(const Reducer *reducer) {
    Scalar type = reducer->type->scalar;
    if (type == F64) return reducer->kind == REDUCER_SUM;
    return type >= I32 && type <= U64 &&
           (reducer->kind == REDUCER_SUM || reducer->kind == REDUCER_OR || reducer->kind == REDUCER_XOR);
}

static void frame_array(Builder *start, Builder *end, Storage *array, Storage *output) {
    bool is_inout = output->kind == STORAGE_INOUT;
    /* The caller's -0 would stay, where a sum gives +0. */
    bool is_in_place = is_plain_cell(array->reducer) && !array->uses.is_exchanged &&
                       !(is_inout && is_float(array->element->scalar));
    if (!is_in_place || !is_inout) start_cells(start, array, is_inout ? output : NULL, (Values){0});
    if (is_in_place) return;
    array->kind = STORAGE_GLOBAL;
    array->address = (Value){0};
    Value index = begin_elements(end, array);
    store_element(end, output, index, load_element(end, array, index));
    end_block(end);
}

static void frame_scalar(Builder *start, Builder *end, Storage *scalar, Storage *output) {
    Values first = output->kind == STORAGE_INOUT ? load_element(start, output, i64(0)) : (Values){0};
    Stmt *declaration = build_stmt(start, OP_DECLARE);
    declaration->storage = scalar;
    add_operands(start, declaration, first);
    scalar->kind = STORAGE_LOCAL;
    if (output->kind == STORAGE_OUTPUT && !scalar->uses.has_other_uses)
        scalar->uses.host_fold = output;
    else
        store_element(end, output, i64(0), load_element(end, scalar, i64(0)));
}

static void check_count(Builder *b, const Storage *array) {
    Value count = AS(I64, load_element(b, array->count, i64(0)).at[0]), room = array->dimensions[0];
    const char *message =
        unit_format(b->program->unit, "the count '%s' is {%s0}, but '%s' has room for {1}",
                    array->count->name, array->count->element->scalar == U64 ? "u" : "", array->name);
    b->span = array->span;
    build_check(b, build_is_below(b, count, ADD(room, 1)), message, count, room);
}

void frame_accumulators(Program *program, Kernel *kernel) {
    EACH (Parameter, parameter, kernel->parameters)
        if (parameter->storage) narrow_reducer(program, kernel, parameter->storage);
    narrow_reducers(program, kernel, kernel->body);
    walk(kernel->body, note_use, NULL);
    choose_feeds(kernel->body, NULL, false);
    frame_arrays(program, &kernel->body);

    Block body = {0}, last_loops = {0}, tail = {0};
    Builder start = new_builder(program, &body), end_loops = new_builder(program, &last_loops),
            end = new_builder(program, &tail);
    EACH (Parameter, parameter, kernel->parameters) {
        Storage *storage = parameter->storage;
        if (!storage) continue;
        storage->address = new_register(program, I64, REGISTER_TEMPORARY, storage->name);
        if (storage->table) {
            storage->table->address = storage->address;
            storage->address = i64(0);
        }
        if (!storage->count) continue;
        if (storage->count->reducer) storage->count->uses.has_other_uses = true;
        check_count(&end, storage);
    }
    EACH (Parameter, parameter, kernel->parameters) {
        Storage *storage = parameter->storage;
        if (!storage || !storage->reducer) continue;
        start.span = end_loops.span = end.span = parameter->span;
        parameter->storage = copy_of_storage(program, storage);
        parameter->storage->reducer = NULL;
        if (storage->rank)
            frame_array(&start, &end_loops, storage, parameter->storage);
        else
            frame_scalar(&start, &end, storage, parameter->storage);
    }
    block_extend(&body, kernel->body);
    block_extend(&body, last_loops);
    block_extend(&body, tail);
    kernel->body = body;
}
