/* Finds the indices that are in range by the loops and conditions around them. */
#include "compiler/ir/passes.h"
#include "compiler/ir/polynomial.h"
#include "compiler/ir/range.h"

enum { MAX_FACTS = 16, SMALL_OFFSET = 1 << 20 };

/* low + gap <= high */
typedef struct Fact {
    Value low, high;
    int64_t gap;
    uint32_t count;
    const struct Fact *earlier;
} Fact;

static const Fact *add_facts(Unit *unit, const Fact *facts, Value condition, bool holds, int depth) {
    const Stmt *stmt = definition_of(condition);
    if (!stmt || depth == MAX_FACTS || (facts && facts->count == MAX_FACTS)) return facts;
    const Value *in = stmt->operands.at;
    EACH (Value, operand, stmt->operands)
        if (is_variable(*operand)) return facts;
    if (stmt->op == OP_NOT) return add_facts(unit, facts, in[0], !holds, depth + 1);
    if (stmt->op == (holds ? OP_AND : OP_OR))
        return add_facts(unit, add_facts(unit, facts, in[0], holds, depth + 1), in[1], holds, depth + 1);
    if ((stmt->op != OP_LT && stmt->op != OP_LE) || in[0].type != I64) return facts;
    Fact *fact = NEW(unit, Fact);
    *fact = (Fact){in[!holds], in[holds], (stmt->op == OP_LT) == holds, facts ? facts->count + 1 : 1, facts};
    return fact;
}

static bool differ_a_little(Unit *unit, Value x, Value y, int64_t *difference) {
    return !is_variable(x) && is_constant_polynomial(difference_of(unit, x, y), difference) &&
           *difference > -SMALL_OFFSET && *difference < SMALL_OFFSET;
}

/* The index may differ from a fact's value only towards the fact's bound, or it might have wrapped. */
static bool follows_from(Unit *unit, const Fact *facts, Value index, Value length) {
    bool is_natural = is_surely_natural(index), is_less = is_surely_less(index, length);
    for (const Fact *fact = facts; fact; fact = fact->earlier) {
        int64_t own, bound;
        if (!is_natural && differ_a_little(unit, fact->low, i64(0), &bound) &&
            differ_a_little(unit, index, fact->high, &own))
            is_natural = own <= 0 && bound + fact->gap + own >= 0;
        if (!is_less && differ_a_little(unit, fact->high, length, &bound) &&
            differ_a_little(unit, index, fact->low, &own))
            is_less = own >= 0 && bound - fact->gap + own < 0;
    }
    return is_natural && is_less;
}

static void prove_access(Unit *unit, Stmt *stmt, const Fact *facts) {
    stmt->is_proven = true;
    for (uint32_t d = 0; d < stmt->storage->rank; d++) {
        Value index = stmt->operands.at[d], length = stmt->storage->dimensions[d];
        bool is_proven = follows_from(unit, NULL, index, length);
        if (is_proven || follows_from(unit, facts, index, length)) stmt->safe_indices |= (uint8_t)(1U << d);
        stmt->is_proven &= is_proven;
    }
    if (stmt->is_proven) forget_loop_variables(stmt); /* it may leave those loops */
}

static void prove_block(Unit *unit, Block block, const Fact *facts) {
    EACH_STMT (stmt, block) {
        if (is_access(stmt) && !stmt->is_linear) prove_access(unit, stmt, facts);
        if (stmt->op != OP_IF) {
            prove_block(unit, stmt->body, facts);
            continue;
        }
        const Fact *otherwise = add_facts(unit, facts, stmt->operands.at[0], false, 0);
        prove_block(unit, stmt->body, add_facts(unit, facts, stmt->operands.at[0], true, 0));
        prove_block(unit, stmt->otherwise, otherwise);
        if (stmt->body.last && stmt->body.last->op == OP_BREAK) facts = otherwise;
    }
}

void prove_indices(Program *program, Block block) {
    Arena mark = unit_mark(program->unit);
    prove_block(program->unit, block, NULL);
    unit_rewind(program->unit, mark);
}
