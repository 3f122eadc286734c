/* Which nests can be dense, and what their parts may do side by side. */
#include "compiler/passes/bounded_ranges.h"
#include "compiler/schedule/dense.h"

/* ---- Parts ---- */

/* An access in the nest, and the part that has it: the inner loops have the odd numbers. */
typedef struct Use {
    const Stmt *stmt;
    uint32_t part;
} Use;

typedef struct Survey {
    Shape *shape;
    LIST(Use) uses;
    uint32_t part, last_part; /* from the second on, the plain statements are one member's alone */
    bool is_refused;
} Survey;

static void note_use(Stmt *stmt, void *context) {
    Survey *survey = context;
    const Storage *storage = stmt->storage;
    bool is_plain = survey->part % 2 == 0;
    if (!storage) return;
    if ((stmt->op == OP_LOAD || stmt->op == OP_STORE) && storage->kind != STORAGE_LOCAL &&
        storage->kind != STORAGE_INPUT && !stmt->is_tally && !storage->is_partials)
        PUSH(survey->shape->s->unit, survey->uses, ((Use){stmt, survey->part}));
    survey->is_refused |= is_plain && stmt->sink == SINK_FETCH;

    if (is_plain && stmt->op == OP_DECLARE && (storage->rank || storage->reducer->kind == REDUCER_EXACT_SUM))
        survey->shape->most_rows = 1;
}

static void survey_block(Survey *survey, Block block, bool is_nested, bool is_repeated) {
    Shape *shape = survey->shape;
    EACH_STMT (stmt, block) {
        if (stmt->op != OP_FORALL) {
            note_use(stmt, survey);
            if (stmt->op == OP_FOR && has_parallel_loop(stmt->body)) shape->turns = stmt;
            survey_block(survey, stmt->body, true, is_repeated || stmt->op == OP_FOR || stmt->op == OP_LOOP);
            survey_block(survey, stmt->otherwise, true, is_repeated);
            continue;
        }
        PUSH(shape->s->unit, shape->inners, stmt);
        survey->part++;
        walk(stmt->body, note_use, survey);
        survey->part++;
        survey->last_part = is_repeated ? UINT32_MAX : survey->part;
        shape->common.last_loop = is_repeated ? NULL : stmt;
        shape->common.is_straight &= !is_nested;
        shape->can_split &= !is_repeated;
        shape->can_cluster &= !is_repeated;
    }
}

/* Every member runs the plain statements before the last inner loop, and so does every task of a split nest.
 * They may not read what they store, nor, if it is split, share an array with an inner loop. One thread makes
 * all their stores, and the blocks of a cluster meet around each inner loop. */
static void find_hazards(Survey *survey) {
    Shape *shape = survey->shape;
    spend(shape->s->program, (uint64_t)survey->uses.count * survey->uses.count, shape->loop->span);
    EACH (Use, x, survey->uses) {
        EACH (Use, y, survey->uses) {
            if (x == y || x->stmt->storage != y->stmt->storage || x->stmt->op != OP_STORE) continue;
            bool is_x_early = x->part % 2 == 0 && x->part < survey->last_part,
                 is_y_early = y->part % 2 == 0 && y->part < survey->last_part;

            survey->is_refused |= is_x_early && is_y_early && y->stmt->op == OP_LOAD;
            shape->common.orders_parts |= x->part != y->part || survey->last_part == UINT32_MAX;
            shape->can_look_back &=
                x->part == y->part || (x->part == survey->last_part && is_y_early && y->stmt->op == OP_LOAD);
            bool are_plain_stores = x->part % 2 == 0 && y->part % 2 == 0 && y->stmt->op == OP_STORE;
            shape->can_split &= x->part == y->part || are_plain_stores ||
                                (!is_x_early && (!is_y_early || x->part == survey->last_part));
        }
    }
}

static bool add_inner(Shape *shape, const Stmt *loop) {
    Scheduler *s = shape->s;
    Builder *b = s->b;
    /* A ragged range is worth a team for the whole row only if that can hold it for other loops. */
    bool is_ragged = !has_planned_range(loop);
    if (is_ragged && (!loop->room || (shape->inners.count < 2 && !shape->loop->is_one_row))) return false;
    shape->is_ragged |= is_ragged;
    shape->stores_items |= has_op(loop->body, OP_STORE);
    if (is_ragged) shape->most_rows = 1;
    DenseLoop inner = {.loop = loop,
                       .targets = fed_scalars(s->unit, loop),
                       .length =
                           is_ragged ? loop->room->dimensions[loop->room->rank - 1] : loop_length(b, loop)};
    WholeRange whole;
    if (is_ragged && !shape->loop->is_one_row && find_whole_range(s->unit, loop, &whole))
        inner.length = bound_length(b, &whole, inner.length);
    Monoids joined = {0};
    inner.scan = plan_scan(s->program, loop, HELD_DEPTH * DENSE_ITEMS);
    if (inner.scan) inner.targets = inner.scan->targets;
    shape->common.has_scans |= inner.scan != NULL;
    EACH (Storage *, target, inner.targets) {
        const Reducer *reducer = (*target)->reducer;
        if ((!reducer->is_commutative && !inner.scan) || reducer->kind == REDUCER_EXACT_SUM) return false;
        PUSH(s->unit, inner.carried, monoid_of(s->program, reducer));
        PUSH(s->unit, joined,
             chain_monoid(s->program, reducer,
                          (uint64_t)HELD_DEPTH * DENSE_ITEMS * count_feeds(loop->body, *target, false)));
    }
    uint32_t bytes = packed_bytes(inner.carried);
    if (packed_bytes(joined) > (sorted_list_bytes(s->unit, loop) ? SORTED_RECORD_BYTES : DENSE_RECORD_BYTES))
        return false;
    if (bytes)
        shape->most_rows =
            smaller(shape->most_rows, floor_power_of_two(larger(DENSE_RECORD_BYTES / bytes, 1)));
    PUSH(s->unit, shape->common.loops, inner);
    return true;
}

bool survey_nest(Shape *shape) {
    Scheduler *s = shape->s;
    const Stmt *loop = shape->loop;
    if (loop->op != OP_FORALL || s->kernel->is_thread_level || s->schedule->block_size % WARP_SIZE ||
        (keeps_order(fed_scalars(s->unit, loop)) && !loop->is_one_row))
        return false;
    /* Chunks that are drawn by ticket have no fixed shares, for totals or for size_limit. */
    shape->can_look_back = loop->is_one_row || (has_planned_range(loop) && !s->settings->size_limit &&
                                                !fed_scalars(s->unit, loop).count);
    Survey survey = {.shape = shape};
    survey_block(&survey, loop->body, false, false);
    find_hazards(&survey);
    EACH (Stmt *, inner, shape->inners)
        if (!add_inner(shape, *inner)) return false;
    if (!shape->common.is_straight) shape->most_rows = 1;
    shape->can_look_back &= shape->inners.count == 1 && shape->common.last_loop;
    return !survey.is_refused;
}

/* ---- A third level ---- */

static bool is_beyond_lanes(const Stmt *stmt, const void *middle) {
    const Storage *storage = stmt->storage;
    if (!storage || stmt->is_tally) return false;
    if (storage->kind == STORAGE_LOCAL) return storage->rank || storage->reducer->kind == REDUCER_EXACT_SUM;
    return stmt->sink == SINK_FETCH ||
           (stmt->op == OP_LOAD && any_stmt(((const Stmt *)middle)->body, stores_to, storage));
}

static bool reads_neighbours(const Streams *streams) {
    EACH (Stream, stream, streams->all)
        if (direction_of(stream)) return true;
    return false;
}

/* Within a sequential loop, one lane's fault could leave the others waiting for it. */
static void list_thirds(Shape *shape, Block block) {
    EACH_STMT (stmt, block) {
        if (stmt->was_parallel && !is_shorter_than(stmt, SHORT_TRIPS + 1) && !has_running_read(stmt->body) &&
            reads_neighbours(find_streams(shape->s->unit, stmt)) && add_inner(shape, stmt))
            PUSH(shape->s->unit, shape->inners, stmt);
        if (stmt->op != OP_IF && stmt->op != OP_SCOPE) continue;
        list_thirds(shape, stmt->body);
        list_thirds(shape, stmt->otherwise);
    }
}

bool survey_third(Shape *shape) {
    list_thirds(shape, shape->loop->body);
    return shape->inners.count && !any_stmt(shape->loop->body, is_beyond_lanes, shape->loop);
}

/* ---- Streams ---- */

static RowStep row_step_of(const Shape *shape, const Stream *stream, bool are_adjacent) {
    Unit *unit = shape->s->unit;
    const Stmt *outer = shape->loop;
    Monomial variable = monomial_of(outer->results.at[0].reg);
    Polynomial offset = offset_of(unit, stream);
    bool is_own = differs_across(stream->index.stride, outer, !are_adjacent);
    EACH (Jump, jump, stream->index.jumps) is_own |= differs_across(jump->amount, outer, !are_adjacent);
    Polynomial rest = remainder_of(unit, offset, &variable);
    EACH (Monomial, term, rest)
        for (uint32_t i = 0; i < term->degree; i++)
            is_own |= differs_across(register_value(term->factors[i]), outer, !are_adjacent);
    int64_t step;
    if (is_own || !is_constant_polynomial(coefficient_of(unit, offset, &variable), &step))
        return ROW_STEP_ANY;
    if (!step) return ROW_STEP_NONE;
    return are_adjacent && step == stream->fields && stream->element->size <= VECTOR_BYTES ? ROW_STEP_NEXT
                                                                                           : ROW_STEP_ANY;
}

Value steps_ahead(const Shape *shape, const Stream *stream, const Stmt *loop, Value count) {
    Unit *unit = shape->s->unit;
    Builder *b = shape->s->b;
    Monomial variable = monomial_of(loop->results.at[0].reg);
    Polynomial step = coefficient_of(unit, offset_of(unit, stream), &variable);
    return step.count && is_planned_polynomial(step) ? MUL(build_polynomial(b, step), count) : (Value){0};
}

Streams *inner_streams(const Shape *shape, const Stmt *loop, bool are_adjacent) {
    Streams *streams = find_streams(shape->s->unit, loop);
    mark_changes(shape->loop);
    EACH (Stream, stream, streams->all) stream->row_step = row_step_of(shape, stream, are_adjacent);
    return streams;
}
