/* Carries constants forward through variables, which the builder cannot see through, and folds what that
 * allows. */
#include "compiler/ir/fold.h"
#include "compiler/ir/notation.h"
#include "compiler/ir/passes.h"

static void forget_variable(Stmt *stmt, void *known) {
    if (stmt->op == OP_MOVE && is_variable(stmt->results.at[0]))
        ((Value *)known)[stmt->results.at[0].reg->id] = (Value){0};
}

static void fold_stmt(Stmt *stmt, Value *known) {
    Value result = stmt->results.at[0];
    Value folded = fold(stmt->op, result.type, stmt->memory_type, stmt->operands.at, stmt->operands.count);
    known[result.reg->id] = is_constant(folded) ? folded : (Value){0};
    if (folded.type == VOID) return;
    if (!is_variable(result) && !is_variable(folded)) known[result.reg->id] = folded;
    stmt->op = OP_MOVE;
    stmt->memory_type = VOID;
    stmt->operands.at[0] = folded;
    stmt->operands.count = 1;
}

/* `known` holds, by register, a value that may stand in for it here. */
static void propagate_block(Block *block, Value *known) {
    EACH_TAKEN (stmt, block) {
        EACH (Value, operand, stmt->operands)
            if (operand->reg && known[operand->reg->id].type != VOID) *operand = known[operand->reg->id];
        if (op_info[stmt->op].class == CLASS_PURE) fold_stmt(stmt, known);
        if (stmt->op == OP_IF && is_constant(stmt->operands.at[0])) {
            Block *taken = stmt->operands.at[0].bits ? &stmt->body : &stmt->otherwise;
            propagate_block(taken, known);
            block_extend(block, *taken);
            continue;
        }
        if (stmt->op == OP_LOOP) walk(stmt->body, forget_variable, known);
        propagate_block(&stmt->body, known);
        walk(stmt->body, forget_variable, known);
        propagate_block(&stmt->otherwise, known);
        walk(stmt->otherwise, forget_variable, known);
        block_append(block, stmt);
    }
}

void propagate_constants(Program *program, Block *block) {
    propagate_block(block, NEW_ARRAY(program->unit, Value, program->register_count));
}
