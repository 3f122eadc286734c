/* Loops of every kind, and the statements that leave them. */
#include "compiler/front/checker.h"

#include <string.h>

void check_jump(Checker *c, const Statement *statement) {
    Loop *loop = c->frame->loop;
    const char *keyword = statement_keyword(statement->kind);
    if (!loop) {
        ERROR(c, statement->span, "'%s' is not inside a loop", keyword);
    } else if (statement->kind == STATEMENT_CONTINUE) {
        leave_region(c, &loop->iteration, statement);
    } else if (is_parallel_loop(loop->stmt)) {
        ERROR(c, statement->span, "'break' may not leave a forall, whose iterations run in any order");
        HINT(c, "'continue' ends one iteration; to find the first match, feed its index to a 'min<i64>'");
    } else {
        Builder *b = at(c, statement->span);
        build_break(b, loop->stmt);
        b->block->last->text = keyword;
        loop->is_left = true;
    }
}

/* The builder is in the loop's body. Gives whether a `break` leaves it. */
static bool check_iterations(Checker *c, const Statement *statement, Stmt *stmt) {
    Loop loop = {.stmt = stmt, .outer = c->frame->loop};
    Local *mark = open_scope(c);
    stmt->text = statement_keyword(statement->kind);
    for (uint32_t i = 0; i < statement->names.count; i++) {
        Word word = statement->names.at[i];
        Value index = statement->names.count == stmt->results.count ? stmt->results.at[i] : (Value){0};
        if (index.reg) index.reg->name = word.name->text;
        declare_local(c, word, fixed_place(scalar_operand(c, index, word.span), "a loop's variable"));
    }
    c->frame->loop = &loop;
    begin_region(c, &loop.iteration);
    check_statements(c, statement->body);
    end_region(c, &loop.iteration);
    c->frame->loop = loop.outer;
    close_scope(c, mark);
    end_block(&c->frame->builder);
    return loop.is_left;
}

static bool check_while(Checker *c, const Statement *statement) {
    Stmt *loop = begin_loop(at(c, statement->span));
    Value condition = check_condition(c, statement->value);
    Builder *b = at(c, statement->value->span);
    if (!same_value(condition, boolean(true))) build_break_if(b, build_unary(b, OP_NOT, condition), loop);
    return check_iterations(c, statement, loop) || statement->value->kind != EXPR_TRUE;
}

/* A u64 past the last i64 must not wrap, which would turn a range that is far too long into an empty one. */
static Value check_range_end(Checker *c, const Expr *expr) {
    Operand operand = check_value(c, expr);
    Builder *b = at(c, expr->span);
    if (scalar_of(operand) == U64)
        operand = scalar_operand(c, build_binary(b, OP_MIN, operand.leaves[0], integer(U64, INT64_MAX)),
                                 expr->span);
    Value end = as_index(c, operand, "the end of a range");
    return end.type ? build_snapshot(b, end) : integer(I64, 0);
}

static Stmt *begin_range_loop(Checker *c, const Statement *statement) {
    if (statement->names.count > 1)
        ERROR(c, statement->names.at[1].span, "a loop over a range has one variable");
    Value begin = check_range_end(c, statement->value), end = check_range_end(c, statement->end);
    return begin_range(at(c, statement->span), statement->kind == STATEMENT_FOR ? OP_FOR : OP_FORALL, begin,
                       end);
}

/* Stands in for a loop whose head is wrong, so that its body is still checked, with its variables invalid. */
static Stmt *begin_invalid_loop(Checker *c, const Statement *statement) {
    Stmt *stmt = build_stmt(at(c, statement->span), statement->kind == STATEMENT_FOR ? OP_LOOP : OP_FORALL);
    begin_body(&c->frame->builder, stmt);
    return stmt;
}

static Storage *check_keys(Checker *c, const Expr *expr) {
    Place keys = check_place(c, expr);
    if (!keys.kind) return NULL;
    if (rank_of_place(&keys) == 1 && !keys.storage->reducer) return keys.storage;
    ERROR(c, expr->span, "'runs' needs a one-dimensional array of plain values");
    return NULL;
}

static Stmt *begin_runs(Checker *c, const Statement *statement) {
    Exprs arguments = statement->value->operands;
    if (statement->kind != STATEMENT_FORALL || statement->names.count != 3 || arguments.count < 1 ||
        arguments.count > 2) {
        ERROR(c, statement->span,
              "a loop over runs is written 'forall r, first, end in runs(key)', or with 'runs(key, same)'");
        return begin_invalid_loop(c, statement);
    }
    Storage *keys = check_keys(c, arguments.at[0]);
    const Function *same =
        keys ? check_equality(c, loaded_type(keys->element), arguments.count > 1 ? arguments.at[1] : NULL)
             : NULL;
    if (!same) return begin_invalid_loop(c, statement);
    Builder *b = at(c, statement->span);
    Stmt *stmt = build_stmt(b, OP_RUNS);
    stmt->storage = keys;
    stmt->function = same;
    for (uint32_t i = 0; i < statement->names.count; i++) add_result(b, stmt, I64);
    begin_body(b, stmt);
    return stmt;
}

static bool is_call_of(const Expr *expr, const char *name) {
    return expr->kind == EXPR_CALL && !strcmp(expr->word.name->text, name);
}

static void report_missing_range(Checker *c, const Expr *given) {
    ERROR(c, given->span, "expected a range, 'a..b'");
    Exprs arguments = given->operands;
    if (!is_call_of(given, "range") || !arguments.count)
        HINT(c, "loop over the indices, as in '0..n', and index the array in the body");
    else if (arguments.count > 2)
        HINT(c, "a range has no step: count the steps, and multiply in the body");
    else
        HINT(c, "write '%s..%s'", arguments.count > 1 ? quote(c, arguments.at[0]->span, "a") : "0",
             quote(c, arguments.at[arguments.count - 1]->span, "b"));
}

static Stmt *begin_counted_loop(Checker *c, const Statement *statement) {
    if (statement->end) return begin_range_loop(c, statement);
    if (is_call_of(statement->value, "runs")) return begin_runs(c, statement);
    report_missing_range(c, statement->value);
    return begin_invalid_loop(c, statement);
}

bool check_loop(Checker *c, const Statement *statement) {
    if (statement->kind == STATEMENT_WHILE) return check_while(c, statement);
    check_iterations(c, statement, begin_counted_loop(c, statement));
    return true;
}
