#include "compiler/ir/loops.h"
#include "compiler/ir/passes.h"

static bool can_hoist(const Stmt *stmt, const Stmt *loop) {
    /* Inner loops rely on this: their lanes see an outer iteration's accumulators only as values. */
    if (stmt->op == OP_LOAD && stmt->storage->reducer && stmt->storage->rank == 0)
        return is_parallel_loop(loop) && stmt->storage->changes_in != loop;
    /* --check would report a load of unwritten memory that the program itself never comes to. */
    bool is_safe_load = is_steady_load(stmt) && stmt->is_proven && is_parallel_loop(loop) &&
                        (stmt->is_surely_written || stmt->storage->kind == STORAGE_INPUT ||
                         stmt->storage->kind == STORAGE_INOUT);
    if ((op_info[stmt->op].class != CLASS_PURE && !is_safe_load) || is_variable(stmt->results.at[0]))
        return false;
    EACH (Value, operand, stmt->operands)
        if (!is_invariant(*operand, loop)) return false;
    return true;
}

static void hoist_from(Block *block, const Stmt *loop, Block *before) {
    EACH_TAKEN (stmt, block) {
        bool is_hoisted = can_hoist(stmt, loop);
        block_append(is_hoisted ? before : block, stmt);
        if (is_hoisted)
            EACH (Value, result, stmt->results) result->reg->changes_in = NULL;
        hoist_from(&stmt->body, loop, before);
        hoist_from(&stmt->otherwise, loop, before);
    }
}

void hoist_invariants(Program *program, Block *block) {
    EACH_TAKEN (stmt, block) {
        hoist_invariants(program, &stmt->body);
        hoist_invariants(program, &stmt->otherwise);
        if ((stmt->op == OP_FOR && !stmt->is_deep) || is_parallel_loop(stmt)) {
            mark_changes(stmt);
            hoist_from(&stmt->body, stmt, block);
        }
        block_append(block, stmt);
    }
}
