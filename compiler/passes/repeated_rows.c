#include "compiler/passes/repeated_rows.h"

enum { MAX_STEPS = 1024, MAX_ROWS = 16 };

typedef LIST(RowReduction) RowReductions;

/* ---- A loop's rows ---- */

static bool names(const Stmt *stmt, const void *storage) {
    return stmt->storage == storage && !stmt->is_tally;
}

static bool has_effect(const Stmt *stmt, const void *feed) {
    return stmt != feed && !stmt->is_tally && (stmt->op == OP_STORE || stmt->op == OP_PRINT || is_feed(stmt));
}

static bool describe_row(Unit *unit, Stmts certain, RowReduction *row) {
    const Storage *total = row->declaration->storage;
    Stmts uses = stmts_where(unit, row->middle->body, names, total);
    if (uses.count < 3 || uses.at[1]->op != OP_FEED) return false;
    for (uint32_t i = 2; i < uses.count; i++)
        if (uses.at[i]->op != OP_LOAD || uses.at[i]->results.count != 1) return false;
    row->feed = uses.at[1];
    row->read = has_stmt(certain, uses.at[2]) ? uses.at[2] : NULL;
    EACH (Stmt *, loop, certain)
        if ((*loop)->op == OP_FORALL && has_stmt(certain_stmts(unit, *loop), row->feed)) row->loop = *loop;
    return row->loop && !any_stmt(row->loop->body, has_effect, row->feed);
}

static void list_rows(Unit *unit, const Stmt *middle, RowReductions *rows) {
    Stmts certain = certain_stmts(unit, middle);
    EACH (Stmt *, stmt, certain) {
        const Storage *storage = (*stmt)->storage;
        RowReduction row = {.middle = middle, .declaration = *stmt};
        if ((*stmt)->op == OP_DECLARE && storage->reducer && storage->reducer->kind <= REDUCER_XOR &&
            !storage->rank && !(*stmt)->operands.count && rows->count < MAX_ROWS &&
            describe_row(unit, certain, &row))
            PUSH(unit, *rows, row);
    }
}

/* ---- Two rows ---- */

typedef struct Comparison {
    const RowReduction *x, *y;
    int steps;
} Comparison;

static const Stmt *repeatable_definition(Value value) {
    const Stmt *stmt = definition_of(value);
    return stmt && stmt->results.count == 1 && is_steady_expression(stmt) ? stmt : NULL;
}

static bool are_alike(Comparison *c, Value x, Value y);

static bool have_like_operands(Comparison *c, const Stmt *x, const Stmt *y) {
    if (x->operands.count != y->operands.count) return false;
    for (uint32_t i = 0; i < x->operands.count; i++)
        if (!are_alike(c, x->operands.at[i], y->operands.at[i])) return false;
    return true;
}

static bool are_alike(Comparison *c, Value x, Value y) {
    if (same_value(x, y)) return !is_variable(x);
    if (same_value(x, c->x->middle->results.at[0])) return same_value(y, c->y->middle->results.at[0]);
    if (same_value(x, c->x->loop->results.at[0])) return same_value(y, c->y->loop->results.at[0]);
    const Stmt *p = repeatable_definition(x), *q = repeatable_definition(y);
    return p && q && --c->steps > 0 && x.type == y.type && is_same_operation(p, q) &&
           have_like_operands(c, p, q);
}

/* The second loop is dropped, so the first must make every check that it would have made. */
static bool is_covered(Unit *unit, Comparison *c) {
    Stmts certain = certain_stmts(unit, c->x->loop);
    EACH_STMT (stmt, c->y->loop->body) {
        bool has_twin = op_info[stmt->op].class == CLASS_PURE || stmt == c->y->feed || stmt->is_tally;
        EACH (Stmt *, twin, certain)
            has_twin = has_twin || (is_steady_load(stmt) && (*twin)->op == OP_LOAD &&
                                    are_alike(c, (*twin)->results.at[0], stmt->results.at[0]));
        if (!has_twin) return false;
    }
    return true;
}

static bool is_repeat(Unit *unit, const RowReduction *x, const RowReduction *y) {
    Comparison c = {x, y, MAX_STEPS};
    const Storage *p = x->declaration->storage, *q = y->declaration->storage;
    return x->read && x->middle != y->middle && p->reducer->kind == q->reducer->kind &&
           p->reducer->type == q->reducer->type && p->written == q->written &&
           have_like_operands(&c, x->middle, y->middle) && have_like_operands(&c, x->loop, y->loop) &&
           have_like_operands(&c, x->feed, y->feed) && is_covered(unit, &c);
}

/* ---- Which are worth keeping ---- */

static bool moves_with(const Stmt *stmt, const Stmt *loop, int *steps) {
    EACH (Value, operand, stmt->operands) {
        const Stmt *made = repeatable_definition(*operand);
        if (same_value(*operand, loop->results.at[0]) ||
            (made && --*steps > 0 && moves_with(made, loop, steps)))
            return true;
    }
    return false;
}

static bool moves_with_all(const Stmt *stmt, const void *loops) {
    int steps = MAX_STEPS;
    if (stmt->op != OP_LOAD) return false;
    EACH (Stmt *, loop, *(const Stmts *)loops)
        if (!moves_with(stmt, *loop, &steps)) return false;
    return true;
}

RepeatedRows find_repeated_rows(Program *program, Stmt *nest) {
    Unit *unit = program->unit;
    RowReductions rows = {0};
    RepeatedRows repeats = {0};
    Stmts certain = certain_stmts(unit, last_of_perfect(nest));
    EACH (Stmt *, loop, certain)
        if ((*loop)->op == OP_FORALL) list_rows(unit, *loop, &rows);
    EACH (RowReduction, again, rows) {
        const RowReduction *first = rows.at;
        while (first < again && !is_repeat(unit, first, again)) first++;
        if (first == again) continue;
        Stmts loops = loops_around(unit, nest, first->feed);
        if (any_stmt(first->loop->body, moves_with_all, &loops))
            PUSH(unit, repeats, ((RepeatedRow){.first = *first, .again = *again}));
    }
    return repeats;
}
