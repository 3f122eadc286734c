/* Many passes study the whole body of each loop, which costs the square of a nest's depth. So that compiling
 * stays linear, they leave the outer loops of a very deep nest as they are. */
#include "compiler/passes/passes.h"
#include "compiler/schedule/tuning.h"

/* Gives the block's levels of loops. */
static uint32_t mark_block(Block block, bool is_in_nest) {
    uint32_t most = 0;
    EACH_STMT (stmt, block) {
        if (!has_children(stmt)) continue;
        uint32_t levels = larger(mark_block(stmt->body, is_in_nest || is_parallel_loop(stmt)),
                                 mark_block(stmt->otherwise, is_in_nest));
        if (stmt->op == OP_FOR || stmt->op == OP_LOOP || is_parallel_loop(stmt))
            stmt->is_deep = ++levels > STUDIED_LEVELS;
        if (stmt->is_deep && stmt->op == OP_FORALL && is_in_nest) {
            stmt->op = OP_FOR;
            stmt->was_parallel = true;
            stmt->text = "too many levels of loops lie within it";
        }
        most = larger(most, levels);
    }
    return most;
}

void mark_deep_loops(Program *program, Kernel *kernel) {
    (void)program;
    mark_block(kernel->body, false);
}
