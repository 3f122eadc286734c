/* Takes the branches that are settled when compiling: an `if` on a constant, which would hide its loops and
 * loads from the other passes; and a `print`, which is dropped with its arguments unless the kernel is
 * compiled for --check. */
#include "compiler/ir/loops.h"
#include "compiler/passes/passes.h"

/* With storage of its own, every pass has it happen once wherever the sequential program does. */
static void make_store(Program *program, Stmt *print) {
    Unit *unit = program->unit;
    uint32_t count = print->operands.count;
    Field *fields = NEW_ARRAY(unit, Field, count);
    for (uint32_t i = 0; i < count; i++) fields[i].type = scalar_type(print->operands.at[i].type);
    print->op = OP_STORE;
    print->storage = new_storage(program, STORAGE_GLOBAL, "print", struct_type(unit, "line", fields, count));
    print->storage->line_format = print->text;
    print->text = NULL;
}

/* One that breaks keeps its IF, so that a BREAK stays the last of its block. */
static void take_branch(Block *block, Stmt *stmt) {
    Block *taken = is_true(stmt->operands.at[0]) ? &stmt->body : &stmt->otherwise;
    *(taken == &stmt->body ? &stmt->otherwise : &stmt->body) = (Block){0};
    if (escapes(stmt))
        block_append(block, stmt);
    else
        block_extend(block, *taken);
}

static void settle_block(Program *program, Block *block) {
    EACH_TAKEN (stmt, block) {
        settle_block(program, &stmt->body);
        settle_block(program, &stmt->otherwise);
        if (stmt->op == OP_PRINT) make_store(program, stmt);
        if (stmt->op == OP_IF && stmt->text)
            block_extend(block, program->is_checked ? stmt->body : (Block){0});
        else if (stmt->op == OP_IF && is_constant(stmt->operands.at[0]))
            take_branch(block, stmt);
        else
            block_append(block, stmt);
    }
}

void settle_branches(Program *program, Kernel *kernel) {
    settle_block(program, &kernel->body);
}
