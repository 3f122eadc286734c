#include "compiler/lower/tiles/reorder.h"

/* A register's `changes_in` is the first of these if it waits for a slow statement, and the second if a
 * statement that does reads it. */
typedef struct Marks {
    const Stmt *waits, *is_awaited;
} Marks;

static bool must_wait(const Stmt *stmt, const void *context) {
    const Marks *marks = context;
    EACH (Value, operand, stmt->operands)
        if (operand->reg && operand->reg->changes_in == marks->waits) return true;
    EACH (Value, result, stmt->results)
        if (result->reg->changes_in == marks->waits || result->reg->changes_in == marks->is_awaited)
            return true;
    return false;
}

static void mark_results(Stmt *stmt, void *marks) {
    EACH (Value, result, stmt->results) result->reg->changes_in = ((Marks *)marks)->waits;
}

static void mark_waiting(Stmt *stmt, void *context) {
    const Marks *marks = context;
    EACH (Value, operand, stmt->operands)
        if (is_variable(*operand) && operand->reg->changes_in != marks->waits)
            operand->reg->changes_in = marks->is_awaited;
    mark_results(stmt, context);
}

static bool may_read_written(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->op == OP_READ && stmt->access.cache != LOAD_NC;
}

static bool fixes_order(const Stmt *stmt, const void *context) {
    (void)context;
    if (stmt->op == OP_READ || stmt->op == OP_WRITE) return stmt->access.order != ORDER_PLAIN;
    return stmt->op != OP_IF && op_info[stmt->op].class != CLASS_PURE;
}

Block take_waiting(Unit *unit, Block *block, bool (*is_slow)(const Stmt *stmt, const void *context),
                   const void *context) {
    Marks marks = {NEW(unit, Stmt), NEW(unit, Stmt)};
    Block later = {0};
    bool all_waits = any_stmt(*block, fixes_order, NULL), has_writes = has_op(*block, OP_WRITE);
    EACH_TAKEN (stmt, block) {
        stmt->next = NULL;
        Block own = {stmt, stmt};
        bool waits = all_waits || any_stmt(own, must_wait, &marks) ||
                     (has_writes && (has_op(own, OP_WRITE) || any_stmt(own, may_read_written, NULL)));
        if (waits || any_stmt(own, is_slow, context)) walk(own, waits ? mark_waiting : mark_results, &marks);
        block_append(waits ? &later : block, stmt);
    }
    return later;
}
