/* Lets an instruction write the variable that its result is only moved to. This matters most for a guarded
 * load: the assembler takes a temporary that is set under a predicate to be alive all round the enclosing
 * loop. */
#include "compiler/ir/notation.h"
#include "compiler/ir/passes.h"

static void count_uses(Stmt *stmt, void *context) {
    uint8_t *uses = context;
    EACH (Value, operand, stmt->operands)
        if (operand->reg && uses[operand->reg->id] < 2) uses[operand->reg->id]++;
}

static bool can_set_variable(const Stmt *stmt) {
    return op_info[stmt->op].class == CLASS_PURE || (stmt->op == OP_READ && !is_encoded(stmt->memory_type));
}

static bool take_over_move(Stmt *stmt, const Stmt *move, const uint8_t *uses) {
    if (!stmt || move->op != OP_MOVE || !is_variable(move->results.at[0]) || !can_set_variable(stmt))
        return false;
    EACH (Value, result, stmt->results) {
        if (is_variable(*result) || !same_value(*result, move->operands.at[0]) || uses[result->reg->id] != 1)
            continue;
        *result = move->results.at[0];
        return true;
    }
    return false;
}

static void coalesce_block(Block *block, const uint8_t *uses) {
    EACH_TAKEN (stmt, block) {
        if (has_children(stmt)) {
            coalesce_block(&stmt->body, uses);
            coalesce_block(&stmt->otherwise, uses);
        }
        if (!take_over_move(block->last, stmt, uses)) block_append(block, stmt);
    }
}

void coalesce_moves(Program *program, Block *block) {
    uint8_t *uses = NEW_ARRAY(program->unit, uint8_t, program->register_count);
    walk(*block, count_uses, uses);
    coalesce_block(block, uses);
}
