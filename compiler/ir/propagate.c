/* Carries constants forward through variables, which the builder cannot see through, and folds what that
 * allows. */
#include "compiler/ir/fold.h"
#include "compiler/ir/passes.h"

typedef struct Stretch {
    uint32_t begin, end;
} Stretch;

typedef struct Knowledge {
    Unit *unit;
    Value *of_register;      /* a value that may stand in for it here */
    Values learnt;           /* the variables that are known, latest last */
    LIST(uint32_t) assigned; /* the variable of each assignment, in the order of the text */
    Stretch *assigned_in;    /* by LOOP: its part of that list */
} Knowledge;

static void list_assignments(Block block, Knowledge *known) {
    EACH_STMT (stmt, block) {
        if (stmt->op == OP_MOVE && is_variable(stmt->results.at[0]))
            PUSH(known->unit, known->assigned, stmt->results.at[0].reg->id);
        if (!has_children(stmt)) continue;
        uint32_t begin = known->assigned.count;
        list_assignments(stmt->body, known);
        known->assigned_in[stmt->id] = (Stretch){begin, known->assigned.count};
        list_assignments(stmt->otherwise, known);
    }
}

static void forget_assigned(const Stmt *loop, const Knowledge *known) {
    Stretch stretch = known->assigned_in[loop->id];
    for (uint32_t i = stretch.begin; i < stretch.end && i < known->assigned.count; i++)
        known->of_register[known->assigned.at[i]] = (Value){0};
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
        if (stmt->op == OP_LOOP) forget_assigned(stmt, known);
        if (has_children(stmt)) {
            propagate_branch(&stmt->body, known);
            propagate_branch(&stmt->otherwise, known);
        }
        block_append(block, stmt);
    }
}

void propagate_constants(Program *program, Block *block) {
    Unit *unit = program->unit;
    Arena mark = unit_mark(unit);
    Knowledge known = {.unit = unit,
                       .of_register = NEW_ARRAY(unit, Value, program->numbering.register_count),
                       .assigned_in = NEW_ARRAY(unit, Stretch, program->numbering.statement_count)};
    list_assignments(*block, &known);
    propagate_block(block, &known);
    unit_rewind(unit, mark);
}
