/* Lets an instruction write the variable that its result is only moved to. This matters most for a guarded
 * load, whose temporary would have to be set beforehand too. */
#include "compiler/ir/passes.h"

static void count_uses(Stmt *stmt, void *context) {
    uint8_t *uses = context;
    EACH (Value, operand, stmt->operands)
        if (operand->reg && uses[operand->reg->id] < 2) uses[operand->reg->id]++;
}

static bool sets_to_zero(const Stmt *stmt, Value variable) {
    return stmt && stmt->op == OP_MOVE && same_value(stmt->results.at[0], variable) &&
           same_value(stmt->operands.at[0], constant(variable.type, 0));
}

/* A read that must be decoded gives zero where its guard fails, so its variable must hold zero already. */
static bool can_set_variable(const Block *block, Value variable, const Stmt *before_guard) {
    const Stmt *stmt = block->last;
    if (stmt->op != OP_READ) return op_info[stmt->op].class == CLASS_PURE;
    return !is_encoded(stmt->memory_type) || (stmt == block->first && sets_to_zero(before_guard, variable));
}

static bool take_over_move(Block *block, const Stmt *move, const uint8_t *uses, const Stmt *before_guard) {
    Stmt *stmt = block->last;
    if (!stmt || move->op != OP_MOVE || !is_variable(move->results.at[0]) ||
        !can_set_variable(block, move->results.at[0], before_guard))
        return false;
    EACH (Value, result, stmt->results) {
        if (is_variable(*result) || !same_value(*result, move->operands.at[0]) || uses[result->reg->id] != 1)
            continue;
        *result = move->results.at[0];
        return true;
    }
    return false;
}

static void coalesce_block(Block *block, const uint8_t *uses, const Stmt *before_guard) {
    EACH_TAKEN (stmt, block) {
        if (has_children(stmt)) {
            bool is_guard = stmt->op == OP_IF && !stmt->otherwise.first;
            coalesce_block(&stmt->body, uses, is_guard ? block->last : NULL);
            coalesce_block(&stmt->otherwise, uses, NULL);
        }
        if (!take_over_move(block, stmt, uses, before_guard)) block_append(block, stmt);
    }
}

void coalesce_moves(Program *program, Block *block) {
    uint8_t *uses = NEW_ARRAY(program->unit, uint8_t, program->numbering.register_count);
    walk(*block, count_uses, uses);
    coalesce_block(block, uses, NULL);
}
