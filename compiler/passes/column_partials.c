#include "compiler/passes/column_partials.h"

#include "compiler/ir/range.h"
#include "compiler/schedule/tuning.h"

/* ---- Which nests qualify ---- */

bool is_beyond_teams(const Stmt *stmt, const void *context) {
    (void)context;
    const Reducer *reducer = is_feed(stmt) ? stmt->storage->reducer : NULL;
    if (is_parallel_loop(stmt)) return !is_flat(stmt) || !has_planned_range(stmt);
    return reducer && (!reducer->is_commutative || reducer->kind == REDUCER_EXACT_SUM || stmt->op != OP_FEED);
}

static bool is_simple(const OnePass *pass, const ColumnFeeds *array) {
    const Stmt *model = pass->arrays.at->loop;
    EACH (Stmt *, feed, array->feeds)
        for (uint32_t d = 0; d < (*feed)->storage->rank; d++)
            if (!is_surely_natural((*feed)->operands.at[d]) ||
                !is_surely_less((*feed)->operands.at[d], (*feed)->storage->dimensions[d]))
                return false;
    return array->loop->op == OP_FORALL && array->reducer->kind <= REDUCER_XOR && !array->reducer->narrow &&
           same_value(array->loop->operands.at[0], model->operands.at[0]) &&
           same_value(array->loop->operands.at[1], model->operands.at[1]);
}

typedef struct Rows {
    Unit *unit;
    const Stmt *outer, *inner;
    Storages read;
    uint32_t loops;
} Rows;

static void note_row(Stmt *stmt, void *context) {
    Rows *rows = context;
    if (stmt->op == OP_FORALL) rows->inner = stmt;
    rows->loops += stmt->op == OP_FORALL;
    if (stmt->op != OP_LOAD || stmt->is_tally || !stmt->storage->rank || !rows->inner ||
        has_storage(rows->read, stmt->storage))
        return;
    Monomial column = monomial_of(rows->inner->results.at[0].reg);
    Polynomial index = {0};
    bool moves = false;
    for (uint32_t d = 0; d < count_indices(stmt); d++) {
        index = polynomial_of(rows->unit, stmt->operands.at[d]);
        moves |= mentions(index, rows->outer->results.at[0].reg);
    }
    if (moves && magnitude_of(coefficient_of(rows->unit, index, &column)) == 1)
        PUSH(rows->unit, rows->read, stmt->storage);
}

/* What a team will hold for each column, or 0 if the inner loops do not go along rows. */
static uint32_t held_bytes(Unit *unit, const OnePass *pass) {
    Rows rows = {.unit = unit, .outer = pass->outers.at[pass->outers.count - 1]};
    uint32_t bytes = 0;
    walk(rows.outer->body, note_row, &rows);
    EACH (Storage *, array, rows.read) bytes += rows.loops > 1 ? (*array)->element->size : 0;
    EACH (ColumnFeeds, array, pass->arrays) bytes += array->reducer->type->size;
    return rows.read.count ? bytes : 0;
}

/* As many shares as an H100 has room for teams, or a multiple if an f32 sum's chains would be too long. */
static void count_shares(Builder *b, OnePass *pass, Value bytes) {
    const Stmt *last = pass->outers.at[pass->outers.count - 1];
    Value around = i64(1), count = loop_length(b, last);
    EACH (Stmt *, loop, pass->outers)
        if (*loop != last) around = MUL_SATURATED(around, loop_length(b, *loop));
    Value width = build_power_of_two(b, CEIL_DIV(bytes, SHARE_TEAM_BYTES), NESTED_BLOCK),
          slots = DIV(i64(NESTED_BLOCK), MAX(width, HELD_ROW_BYTES / VECTOR_BYTES));
    Value blocks =
        MAX(MIN(DIV(i64(ONE_PASS_BYTES), MAX(MUL(bytes, slots), 1)), USUAL_THREADS / 2 / NESTED_BLOCK), 1);
    Value teams = MUL(MUL(slots, blocks), SHARE_UNIT);
    Value each = CEIL_DIV(MAX(MUL_SATURATED(around, count), 1), teams);
    pass->rows = CEIL_DIV(each, CEIL_DIV(each, MAX_F32_CHAIN));
    pass->shares = CEIL_DIV(count, pass->rows);
    pass->all_shares = MUL_SATURATED(around, pass->shares);
}

bool plan_one_pass(Builder *b, OnePass *pass) {
    Unit *unit = b->program->unit;
    const Stmt *inner = pass->arrays.at->loop;
    pass->outers = loops_around(unit, pass->nest, inner);
    if (!pass->outers.count) return false;
    const Stmt *last = pass->outers.at[pass->outers.count - 1];
    EACH (Stmt *, loop, pass->outers) {
        if ((*loop)->op != OP_FORALL || !has_planned_range(*loop) ||
            (*loop != last && (perfect_inner(*loop) != loop[1] || (*loop)->body.last != loop[1])))
            return false;
        EACH_STMT (stmt, (*loop)->body)
            if (escapes(stmt)) return false;
    }
    EACH (ColumnFeeds, array, pass->arrays)
        if (!is_simple(pass, array) || !is_within_stmt(array->loop, last)) return false;
    uint32_t item_bytes = held_bytes(unit, pass);
    if (!item_bytes || !is_zero(last->operands.at[0]) || any_stmt(last->body, is_beyond_teams, NULL))
        return false;
    Value length = loop_length(b, inner), bytes = MUL_SATURATED(length, item_bytes);
    pass->is_worthwhile = both(b, GE(length, ONE_PASS_LENGTH), LE(bytes, ONE_PASS_BYTES));
    /* Whole vectors of the partials are aligned, so each is only ever written by the thread that reads it. */
    pass->pitch = AND(ADD(SELECT(pass->is_worthwhile, length, i64(0)), VECTOR_BYTES - 1), -VECTOR_BYTES);
    count_shares(b, pass, bytes);
    return !is_false(pass->is_worthwhile);
}

/* ---- Partials ---- */

Storage *new_partials(Builder *b, const char *name, const Reducer *reducer, Value count) {
    Storage *partials = new_workspace_array(b, name, reducer->type, count);
    partials->is_partials = true;
    return partials;
}

Value read_partial(Builder *b, Storage *partials, Value place) {
    return add_result(b, access_at(b, OP_LOAD, partials, place), partials->element->scalar);
}

void set_partial(Builder *b, Storage *partials, const Reducer *reducer, Value place, Values operands) {
    /* Reading a sum would add 0, which only the whole total needs. */
    if (reducer->kind == REDUCER_SUM && operands.count == 2) {
        Value sum = ADD(operands.at[0], operands.at[1]);
        add_operand(b, access_at(b, OP_STORE, partials, place), sum);
        return;
    }
    Storage *total = new_accumulator(b, partials->name, reducer, true);
    EACH (Value, operand, operands) add_operand(b, build_access_to(b, OP_FEED, total), *operand);
    Value result = read_accumulator(b, total).at[0];
    add_operand(b, access_at(b, OP_STORE, partials, place), result);
}

/* ---- The nest ---- */

static Value place_of(Builder *b, const OnePass *pass, const ColumnFeeds *array, Value share, Value column) {
    return ADD(MUL(share, pass->pitch), SUB(column, array->loop->operands.at[0]));
}

Value load_partial(Builder *b, const OnePass *pass, const ColumnFeeds *array, Value share, Value column) {
    return read_partial(b, array->partials, place_of(b, pass, array, share, column));
}

static void store_partial(Builder *b, const OnePass *pass, const ColumnFeeds *array, Value share,
                          Value column, Values operands) {
    set_partial(b, array->partials, array->reducer, place_of(b, pass, array, share, column), operands);
}

typedef struct Sharer {
    const OnePass *pass;
    Copier copier;
    Value share;
    Stmts early_loads;
} Sharer;

/* The last loop stores each partial as it is, which is all that reaches memory of those that are held. */
static void build_partials_loop(const Sharer *s, bool is_last) {
    Builder *b = s->copier.b;
    const Value *range = s->pass->arrays.at->loop->operands.at;
    Span span = b->span;
    b->span = s->pass->arrays.at->feeds.at[0]->span;
    Value column = begin_range(b, OP_FORALL, range[0], range[1])->results.at[0];
    EACH (ColumnFeeds, array, s->pass->arrays) {
        Value partial = is_last ? load_partial(b, s->pass, array, s->share, column) : (Value){0};
        store_partial(b, s->pass, array, s->share, column, (Values){&partial, is_last, 1});
    }
    end_block(b);
    b->span = span;
}

static bool is_row_variable(const OnePass *pass, Value value) {
    EACH (Stmt *, loop, pass->outers)
        if (same_value(value, (*loop)->results.at[0])) return true;
    return false;
}

/* What an array has for the whole row is loaded with the row, and not after a join. */
static void load_early(Stmt *stmt, void *context) {
    Sharer *s = context;
    if (!is_steady_load(stmt) || stmt->is_tally) return;
    for (uint32_t d = 0; d < stmt->operands.count; d++) {
        Value index = stmt->operands.at[d];
        if (!is_row_variable(s->pass, index) || !is_surely_natural(index) ||
            !is_surely_less(index, stmt->storage->dimensions[d]))
            return;
    }
    copy_stmt(&s->copier, stmt);
    PUSH(s->copier.b->program->unit, s->early_loads, stmt);
}

static void build_share(Sharer *s, const Stmt *loop) {
    Builder *b = s->copier.b;
    const OnePass *pass = s->pass;
    Value own = begin_range(b, OP_FORALL, i64(0), pass->shares)->results.at[0], first = MUL(own, pass->rows),
          around = i64(0);
    EACH (Stmt *, outer, pass->outers)
        if (*outer != loop)
            around = ADD(MUL(around, loop_length(b, *outer)),
                         SUB(copied_value(&s->copier, (*outer)->results.at[0]), (*outer)->operands.at[0]));
    s->share = is_zero(around) ? own : ADD(MUL(around, pass->shares), own);
    build_partials_loop(s, false);
    Value row =
        begin_range(b, OP_FOR, first, MIN(ADD(first, pass->rows), loop->operands.at[1]))->results.at[0];
    bind_value(&s->copier, loop->results.at[0],
               build_pure(b, OP_AXIS, I64, VOID, (Value[]){row, i64(0), loop->operands.at[1]}, 3));
    walk(loop->body, load_early, s);
    copy_block(&s->copier, loop->body);
    end_block(b);
    build_partials_loop(s, true);
    end_block(b);
}

static bool copy_into_shares(void *context, const Stmt *stmt) {
    Sharer *s = context;
    const OnePass *pass = s->pass;
    if (stmt == pass->outers.at[pass->outers.count - 1]) {
        build_share(s, stmt);
        return true;
    }
    if (has_stmt(s->early_loads, stmt)) return true;
    EACH (ColumnFeeds, array, pass->arrays) {
        EACH (Stmt *, feed, array->feeds) {
            if (*feed != stmt) continue;
            Value column = copied_value(&s->copier, array->loop->results.at[0]);
            Value pair[] = {load_partial(s->copier.b, pass, array, s->share, column),
                            copied_value(&s->copier, stmt->operands.at[stmt->storage->rank])};
            store_partial(s->copier.b, pass, array, s->share, column, (Values){pair, 2, 2});
            return true;
        }
    }
    return false;
}

void build_shares(Builder *b, OnePass *pass) {
    Sharer *s = &(Sharer){.pass = pass, .copier = new_copier(b)};
    EACH (ColumnFeeds, array, pass->arrays)
        array->partials =
            new_partials(b, array->name, array->reducer, MUL_SATURATED(pass->all_shares, pass->pitch));
    s->copier.rewrite = copy_into_shares;
    s->copier.context = s;
    copy_stmt(&s->copier, pass->nest);
}
