/* Unroll and jam, for rows that are gathered or lie in a ragged range, as in embedding bags. One iteration
 * takes several columns of the result through the range together, so they share its indices and their checks.
 * The columns lie far apart, which keeps the lanes of each load side by side whatever the width. */
#include "compiler/ir/copier.h"
#include "compiler/ir/expressions.h"
#include "compiler/passes/nests.h"
#include "compiler/schedule/costs.h"

/* ---- Which nests ---- */

typedef struct Search {
    Unit *unit;
    const Stmt *loop;
} Search;

static bool is_same_for_all(const Stmt *loop, Value value, int depth) {
    if (is_invariant(value, loop)) return true;
    const Stmt *stmt = is_variable(value) ? NULL : value.reg->definition;
    if (!stmt || !depth || !is_steady_expression(stmt)) return false;
    EACH (Value, operand, stmt->operands)
        if (!is_same_for_all(loop, *operand, depth - 1)) return false;
    return true;
}

static bool reads_row(const Stmt *stmt, const void *context) {
    const Search *search = context;
    if (stmt->op != OP_LOAD || stmt->storage->rank < 2 || stmt->is_linear) return false;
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
    return reads_row(stmt, search) &&
           !all_factors(polynomial_of(search->unit, stmt->operands.at[0]), is_not_loaded, NULL);
}

/* A column past the end repeats the last one, so nothing before the end of the last inner loop may show.
 * Gives that loop. */
static const Stmt *last_jammed(Unit *unit, const Stmt *loop) {
    enum { MAX_DEPTH = 6 };
    const Stmt *last = NULL;
    bool has_shown = false, has_row = false;
    if (loop->op != OP_FORALL || !is_zero(loop->operands.at[0]) || !has_planned_range(loop) ||
        body_cost(loop->body) > JAMMED_COST)
        return NULL;
    mark_changes(loop);
    EACH_STMT (stmt, loop->body) {
        has_shown |= has_outside_effect(stmt, loop) || any_stmt(stmt->body, has_outside_effect, loop) ||
                     any_stmt(stmt->otherwise, has_outside_effect, loop);
        if (escapes(stmt) || has_parallel_loop(stmt->body) || has_parallel_loop(stmt->otherwise)) return NULL;
        if (stmt->op != OP_FORALL) continue;
        if (has_shown || !is_same_for_all(loop, stmt->operands.at[0], MAX_DEPTH) ||
            !is_same_for_all(loop, stmt->operands.at[1], MAX_DEPTH))
            return NULL;
        has_row |=
            any_stmt(stmt->body, has_planned_range(stmt) ? gathers_row : reads_row, &(Search){unit, loop});
        last = stmt;
    }
    return has_row ? last : NULL;
}

/* ---- Copies in step ---- */

/* Each of `next` is a copy's next statement. This takes them all past their next inner loop. */
static void jam_through_loop(Builder *b, Expressions *known, Stmt **next) {
    Stmt *loops[JAMMED_COLUMNS];
    for (uint32_t k = 0; k < JAMMED_COLUMNS; k++) {
        for (loops[k] = NULL; !loops[k];) {
            Stmt *stmt = next[k];
            next[k] = stmt->next;
            if (stmt->op == OP_FORALL)
                loops[k] = stmt;
            else
                append_shared(b, known, stmt);
        }
    }
    Expressions inside = {0};
    Block body = {0};
    Builder inner = new_builder(b->program, &body);
    for (uint32_t k = 0; k < JAMMED_COLUMNS; k++) {
        Block own = loops[k]->body;
        if (k) become_move(b, loops[k], loops[0]->results.at[0]);
        if (k) block_append(&body, loops[k]);
        EACH_TAKEN (stmt, &own) append_shared(&inner, &inside, stmt);
    }
    loops[0]->body = body;
    append_shared(b, known, loops[0]);
}

static void jam(Builder *b, const Stmt *loop, const Stmt *last) {
    Value width = range_length(b, i64(0), loop->operands.at[1]), stride = CEIL_DIV(width, JAMMED_COLUMNS);
    Value first = begin_range(b, OP_FORALL, i64(0), stride)->results.at[0], exists[JAMMED_COLUMNS];
    Stmt *next[JAMMED_COLUMNS];
    first.reg->name = loop->results.at[0].reg->name;
    for (uint32_t k = 0; k < JAMMED_COLUMNS; k++) {
        Block copy = {0};
        Builder own = new_builder(b->program, &copy);
        Copier copier = new_copier(&own);
        Value column = k ? ADD(first, MUL(stride, k)) : first;
        exists[k] = k ? LT(column, width) : boolean(true);
        Value in[] = {k ? MIN(column, SUB(width, 1)) : column, i64(0), loop->operands.at[1]};
        bind_value(&copier, loop->results.at[0], build_pure(b, OP_AXIS, I64, VOID, in, 3));
        copy_block(&copier, loop->body);
        next[k] = copy.first;
    }
    Expressions known = {0};
    for (const Stmt *stmt = loop->body.first; stmt != last->next; stmt = stmt->next)
        if (stmt->op == OP_FORALL) jam_through_loop(b, &known, next);
    for (uint32_t k = 0; k < JAMMED_COLUMNS; k++)
        WHEN (exists[k])
            EACH_TAKEN (stmt, (&(Block){next[k], NULL})) block_append(b->block, stmt);
    end_block(b);
}

/* ---- The pass ---- */

static void jam_stmt(Builder *b, Stmt *stmt, const Path *path, void *columns) {
    (void)path;
    const Stmt *last = stmt == columns ? last_jammed(b->program->unit, stmt) : NULL;
    if (last)
        jam(b, stmt, last);
    else
        block_append(b->block, stmt);
}

static void jam_nest(Builder *b, Kernel *kernel, Stmt *nest) {
    Stmt *columns = last_of_perfect(nest);
    if (columns != nest && !kernel->is_thread_level && !has_running_read(nest->body) &&
        !keeps_order(fed_scalars(b->program->unit, nest)))
        edit_within(b->program, nest, NULL, jam_stmt, columns);
    block_append(b->block, nest);
}

void jam_gathered_rows(Program *program, Kernel *kernel) {
    edit_nests(program, kernel, jam_nest);
}
