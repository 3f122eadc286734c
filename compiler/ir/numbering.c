#include "compiler/ir/expressions.h"
#include "compiler/ir/passes.h"

static void forget_variables(Stmt *stmt, void *equal) {
    EACH (Value, result, stmt->results) ((Value *)equal)[result->reg->id] = (Value){0};
}

static bool reads_variable(const Stmt *stmt) {
    EACH (Value, operand, stmt->operands)
        if (is_variable(*operand)) return true;
    return false;
}

/* `equal` holds, by register, a fixed value that it now equals. */
static void number_stmt(Unit *unit, Stmt *stmt, Value *equal, Expressions *table) {
    EACH (Value, operand, stmt->operands)
        if (operand->reg && equal[operand->reg->id].type != VOID) *operand = equal[operand->reg->id];
    Value result = stmt->results.at[0], source = stmt->operands.at[0];
    if (stmt->op == OP_MOVE) {
        equal[result.reg->id] = is_variable(source) ? (Value){0} : source;
        if (is_variable(source) && !is_variable(result)) equal[source.reg->id] = result;
        return;
    }
    if (reads_variable(stmt)) return;
    const Stmt *earlier = find_expression(table, stmt, result.type);
    if (!earlier) {
        add_expression(unit, table, stmt);
        return;
    }
    stmt->op = OP_MOVE;
    stmt->memory_type = VOID;
    stmt->operands.at[0] = equal[result.reg->id] = earlier->results.at[0];
    stmt->operands.count = 1;
}

void reuse_values(Program *program, Block block) {
    Arena mark = unit_mark(program->unit);
    Value *equal = NEW_ARRAY(program->unit, Value, program->numbering.register_count);
    Expressions table = {0};
    EACH_STMT (stmt, block) {
        if (op_info[stmt->op].class == CLASS_PURE && stmt->operands.count)
            number_stmt(program->unit, stmt, equal, &table);
        walk(stmt->body, forget_variables, equal);
        walk(stmt->otherwise, forget_variables, equal);
    }
    unit_rewind(program->unit, mark);
}
