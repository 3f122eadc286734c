/* Checks the invariants that every pass may rely on. */
#include "compiler/ir/ir.h"

typedef struct Verifier {
    Unit *unit;
    const char *pass;
    bool *is_defined; /* by register */
} Verifier;

typedef struct Enclosing {
    const Stmt *stmt;
    const struct Enclosing *outer;
} Enclosing;

static void require(const Verifier *v, const Stmt *stmt, bool holds, const char *otherwise) {
    if (holds) return;
    unit_fail(v->unit, stmt->span, "internal error, please report it: after the pass '%s', '%s' %s", v->pass,
              op_info[stmt->op].name, otherwise);
}

static bool has_sound_types(const Stmt *stmt) {
    const Value *in = stmt->operands.at;
    uint32_t count = stmt->operands.count;
    Scalar result = stmt->results.count == 1 ? stmt->results.at[0].type : VOID;
    switch (stmt->op) {
    case OP_MOVE: return count == 1 && in[0].type == result;
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV:
    case OP_MIN:
    case OP_MAX: return count == 2 && result > BOOL && in[0].type == result && in[1].type == result;
    case OP_REM:
    case OP_AND:
    case OP_OR:
    case OP_XOR: return count == 2 && !is_float(result) && in[0].type == result && in[1].type == result;
    case OP_SHL:
    case OP_SHR: return count == 2 && is_integer(result) && in[0].type == result && is_integer(in[1].type);
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE: return count == 2 && result == BOOL && in[0].type == in[1].type;
    case OP_SELECT: return count == 3 && in[0].type == BOOL && in[1].type == result && in[2].type == result;
    case OP_BITCAST: return count == 1 && scalar_size(in[0].type) == scalar_size(result);
    case OP_IF:
    case OP_CHECK: return count >= 1 && in[0].type == BOOL;
    case OP_FOR:
    case OP_FORALL: return count == 2 && in[0].type == I64 && in[1].type == I64 && result == I64;
    case OP_READ:
    case OP_WRITE:
    case OP_ATOMIC: return count >= 1 && in[0].type == (stmt->access.space == SPACE_GLOBAL ? I64 : U32);
    default: return op_info[stmt->op].class != CLASS_PURE || result != VOID;
    }
}

static bool may_break_to(const Stmt *target, const Enclosing *enclosing) {
    for (; enclosing && !is_parallel_loop(enclosing->stmt); enclosing = enclosing->outer)
        if (enclosing->stmt == target) return target->op != OP_IF;
    return false;
}

/* The assembler goes wrong on any other exit from a loop; see `exit_if`. */
static bool is_safe_exit(const Stmt *stmt, const Enclosing *enclosing) {
    const Stmt *guard = enclosing ? enclosing->stmt : NULL;
    if (guard && guard->op == OP_IF && guard->body.first == stmt) return true;
    for (; enclosing; enclosing = enclosing->outer)
        if (enclosing->stmt->op == OP_LOOP) return false;
    return true;
}

static void verify_block(const Verifier *v, Block block, const Enclosing *enclosing) {
    EACH_STMT (stmt, block) {
        for (uint32_t i = 0; i < stmt->operands.count; i++) {
            Value operand = stmt->operands.at[i];
            require(v, stmt, operand.type != VOID && operand.type <= F64, "has an operand that is no value");
            if (!operand.reg || operand.reg->kind != REGISTER_TEMPORARY || !operand.reg->definition) continue;
            require(v, stmt, v->is_defined[operand.reg->id], "uses a value before its definition");
        }
        for (uint32_t i = 0; i < stmt->results.count; i++) {
            const Register *reg = stmt->results.at[i].reg;
            require(v, stmt, reg->kind == REGISTER_VARIABLE || reg->definition == stmt,
                    "sets a fixed value again");
            v->is_defined[reg->id] = true;
        }
        require(v, stmt, has_sound_types(stmt), "has operands or results of the wrong types");
        require(v, stmt, stmt->op != OP_BREAK || may_break_to(stmt->target, enclosing),
                "has no target around it");
        require(v, stmt, stmt->op != OP_EXIT || is_safe_exit(stmt, enclosing),
                "leaves a loop unconditionally");
        require(v, stmt, stmt->next || stmt == block.last, "ends a block that goes on");
        if (!has_children(stmt)) continue;
        Enclosing inner = {stmt, enclosing};
        verify_block(v, stmt->body, &inner);
        verify_block(v, stmt->otherwise, &inner);
    }
}

void verify_body(const Program *program, Block body, const char *pass) {
    verify_block(
        &(Verifier){program->unit, pass, NEW_ARRAY(program->unit, bool, program->numbering.register_count)},
        body, NULL);
}
