#include "compiler/ir/notation.h"
#include "compiler/lower/passes.h"

enum { MAX_LEVELS = 4 };

static bool is_marked_loop(const Stmt *stmt) {
    return is_parallel_loop(stmt) || stmt->is_independent;
}

/* `executions` counts the foralls that the enclosing iteration, or the kernel, has started. */
static void mark_block(Program *program, Block *block, Values iteration, Value executions) {
    Builder builder = new_builder(program, block), *b = &builder;
    EACH_TAKEN (stmt, block) {
        if (is_access(stmt) && !stmt->storage->reducer && stmt->storage->kind != STORAGE_LOCAL)
            stmt->iteration = iteration;
        if (is_marked_loop(stmt) && iteration.count < 2 * MAX_LEVELS) {
            Values inner = {0};
            EACH (Value, value, iteration) PUSH(program->unit, inner, *value);
            SET(executions, ADD(executions, 1));
            PUSH(program->unit, inner, build_snapshot(b, executions));
            PUSH(program->unit, inner, stmt->results.at[0]);

            Block start = {0};
            Builder starter = new_builder(program, &start);
            mark_block(program, &stmt->body, inner, build_variable(&starter, i64(0)));
            block_extend(&start, stmt->body);
            stmt->body = start;
        } else {
            mark_block(program, &stmt->body, iteration, executions);
            mark_block(program, &stmt->otherwise, iteration, executions);
        }
        block_append(block, stmt);
    }
}

void mark_iterations(Program *program, Kernel *kernel) {
    if (!program->is_checked) return;
    Block body = {0};
    Builder b = new_builder(program, &body);
    mark_block(program, &kernel->body, (Values){0}, build_variable(&b, i64(0)));
    block_extend(&body, kernel->body);
    kernel->body = body;
}
