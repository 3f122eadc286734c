/* An event is a read of a counter, a feed, or a read and a feed of the same one. */
#include "compiler/passes/ranks/ranking.h"

/* Whether two statements of a block find the same in a variable. */
static bool is_kept_between(const Stmt *stmt, const Stmt *later, const Register *variable) {
    for (; stmt && stmt != later; stmt = stmt->next)
        if (is_or_has(stmt, assigns, variable)) return false;
    return stmt != NULL;
}

static bool have_same_operand(const Stmt *user, const Stmt *later, uint32_t at, int depth) {
    Value x = user->operands.at[at], y = later->operands.at[at];
    if (is_variable(x) || is_variable(y)) return same_value(x, y) && is_kept_between(user, later, x.reg);
    const Stmt *first = definition_of(x), *second = definition_of(y);
    if (same_value(x, y) || !first || !second || !depth) return same_value(x, y);
    if (!is_steady_expression(first) || !is_same_operation(first, second) || x.type != y.type ||
        first->results.count != 1 || second->results.count != 1)
        return false;
    for (uint32_t i = 0; i < first->operands.count; i++)
        if (!have_same_operand(first, second, i, depth - 1)) return false;
    return true;
}

/* The next access of the array, if it goes to the same counter whenever this one does. */
static Stmt *next_alike(const Stmt *access) {
    enum { MAX_DEPTH = 8 };
    Stmt *next = access->next;
    for (; next && next->storage != access->storage; next = next->next)
        if (escapes(next) || is_or_has(next, reads_or_feeds, access->storage)) return NULL;
    for (uint32_t d = 0; next && d < access->storage->rank; d++)
        if (!have_same_operand(access, next, d, MAX_DEPTH)) return NULL;
    return next;
}

/* Accesses that are alike make one event if they have one feed at most, whose amount is known when they
 * begin. That is marked once, because a copy of the loop folds constants, and must still have the same
 * events. */
static void mark_event(const Stmt *first) {
    bool has_feed = first->op == OP_FEED;
    for (Stmt *next = next_alike(first); next; next = next_alike(next)) {
        if (next->op == OP_FEED && (has_feed || !is_constant(next->operands.at[next->storage->rank]))) return;
        has_feed |= next->op == OP_FEED;
        next->joins_event = true;
    }
}

void list_events(Unit *unit, Block block, const Storage *array, Stmts *firsts) {
    EACH_STMT (stmt, block)
        if (stmt->storage == array) stmt->joins_event = false;
    EACH_STMT (stmt, block) {
        list_events(unit, stmt->body, array, firsts);
        list_events(unit, stmt->otherwise, array, firsts);
        if (stmt->storage != array || stmt->joins_event) continue;
        PUSH(unit, *firsts, stmt);
        mark_event(stmt);
    }
}

static Value amount_of_event(const Stmt *first) {
    for (const Stmt *stmt = first; stmt; stmt = stmt->next) {
        if (stmt->storage != first->storage) continue;
        if (stmt != first && !stmt->joins_event) break;
        if (stmt->op == OP_FEED) return stmt->operands.at[stmt->storage->rank];
    }
    return i64(0);
}

void replace_events(const Ranking *r, Block *block) {
    Builder builder = new_builder(r->s->b->program, block), *b = &builder;
    Value held = {0}, amount = {0};
    EACH_TAKEN (stmt, block) {
        replace_events(r, &stmt->body);
        replace_events(r, &stmt->otherwise);
        b->span = stmt->span;
        if (stmt->storage != r->array) {
            block_append(block, stmt);
            continue;
        }
        if (!stmt->joins_event) {
            amount = AS(I64, amount_of_event(stmt));
            Value key = build_checked_index(b, r->s->kernel, stmt);
            if (r->rows.indices) key = SUB(key, r->first_counter);
            held = r->take(b, r, key, amount);
        }
        Value read = AS(r->array->element->scalar, held);
        if (stmt->is_running) replace_read(b, stmt, (Values){&read, 1, 1});
        if (stmt->op == OP_FEED) held = ADD(held, amount);
        if (stmt->op == OP_FEED && r->keeps_feeds) block_append(block, stmt);
    }
}

static bool uses_running_value(const Stmt *stmt, const void *context) {
    const Slice *slice = context;
    EACH (Stmt *, cut, slice->cuts)
        EACH (Value, operand, stmt->operands)
            if (operand->reg && operand->reg->definition == *cut && is_in_slice(slice, stmt)) return true;
    return false;
}

Slice *slice_of_events(const Scan *s, Storage *array) {
    Stmts accesses = stmts_where(s->unit, s->loop->body, reads_or_feeds, array);
    Slice *slice = slice_within_scan(
        s->b->program, s->loop, stmts_where(s->unit, s->loop->body, feeds_any, &(Storages){&array, 1, 1}));
    add_own_checks(slice, true);
    add_without_checks(slice, accesses);
    EACH (Stmt *, access, accesses) add_operands_to_slice(slice, *access);
    /* A read that picks another's counter would need the events that it helps to list. */
    if (any_stmt(s->loop->body, uses_running_value, slice)) return NULL;
    EACH (Stmt *, cut, slice->cuts)
        if (!reads_so_far(*cut, array)) return NULL;
    return slice;
}

bool is_unit_feed(const Stmt *first) {
    Value amount = amount_of_event(first);
    return is_constant(amount) && amount.bits == 1;
}
