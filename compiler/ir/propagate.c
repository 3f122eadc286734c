/* Carries constants forward through variables, which the builder cannot see through, and folds what that
 * allows. */
#include "compiler/ir/fold.h"
#include "compiler/ir/notation.h"
#include "compiler/ir/passes.h"

typedef struct Knowledge {
    Unit *unit;
    Value *of_register; /* a value that may stand in for it here */
    Values learnt;      /* the variables that are known, latest last */
} Knowledge;

static void forget_variable(Stmt *stmt, void *context) {
    if (stmt->op == OP_MOVE && is_variable(stmt->results.at[0]))
        ((Knowledge *)context)->of_register[stmt->results.at[0].reg->id] = (Value){0};
}

static void fold_stmt(Stmt *stmt, Knowledge *known) {
    Value result = stmt->results.at[0];
    Value folded = fold(stmt->op, result.type, stmt->memory_type, stmt->operands.at, stmt->operands.count);
    bool stands_in = is_variable(result) ? is_constant(folded) : !is_variable(folded);
    known->of_register[result.reg->id] = stands_in ? folded : (Value){0};
    if (stands_in && is_variable(result)) PUSH(known->unit, known->learnt, result);
    if (folded.type == VOID) return;
    stmt->op = OP_MOVE;
    stmt->memory_type = VOID;
    stmt->operands.at[0] = folded;
    stmt->operands.count = 1;
}

static void propagate_block(Block *block, Knowledge *known);

/* What a block that may not run, or not to its end, assigns is unknown after it. */
static void propagate_branch(Block *block, Knowledge *known) {
    uint32_t before = known->learnt.count;
    propagate_block(block, known);
    while (known->learnt.count > before)
        known->of_register[known->learnt.at[--known->learnt.count].reg->id] = (Value){0};
}

static void propagate_block(Block *block, Knowledge *known) {
    EACH_TAKEN (stmt, block) {
        EACH (Value, operand, stmt->operands)
            if (operand->reg && known->of_register[operand->reg->id].type != VOID)
                *operand = known->of_register[operand->reg->id];
        if (op_info[stmt->op].class == CLASS_PURE) fold_stmt(stmt, known);
        if (stmt->op == OP_IF && is_constant(stmt->operands.at[0])) {
            Block *taken = stmt->operands.at[0].bits ? &stmt->body : &stmt->otherwise;
            propagate_block(taken, known);
            block_extend(block, *taken);
            continue;
        }
        if (stmt->op == OP_LOOP) walk(stmt->body, forget_variable, known);
        if (has_children(stmt)) {
            propagate_branch(&stmt->body, known);
            propagate_branch(&stmt->otherwise, known);
        }
        block_append(block, stmt);
    }
}

void propagate_constants(Program *program, Block *block) {
    Arena mark = unit_mark(program->unit);
    propagate_block(
        block, &(Knowledge){program->unit, NEW_ARRAY(program->unit, Value, program->register_count), {0}});
    unit_rewind(program->unit, mark);
}
