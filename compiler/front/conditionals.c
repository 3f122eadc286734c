/* `&&`, `||` and `?:`, which evaluate only what they need. Each arm is checked into a block of its own, and
 * the blocks then become a branch, or are run both if that is cheap and can do no harm. */
#include "compiler/front/checker.h"

enum { MAX_SPECULATED = 12 };

typedef struct Fork {
    Value condition;
    Span span;     /* of the condition */
    Block arms[2]; /* for when it holds, and for when it does not */
} Fork;

static Operand check_arm(Checker *c, const Expr *expr, Block *arm) {
    Block *before = divert(c, arm);
    Operand operand = check_value(c, expr);
    divert(c, before);
    return operand;
}

static bool may_speculate(Block arm, uint32_t most) {
    uint32_t count = 0;
    EACH_STMT (stmt, arm) {
        if (op_info[stmt->op].class != CLASS_PURE || ++count > most) return false;
    }
    return true;
}

/* A condition that is known when compiling takes no branch, so that a const or a size may hold one. */
static bool needs_branch(const Fork *fork, uint32_t most_speculated) {
    return !is_constant(fork->condition) &&
           !(may_speculate(fork->arms[0], most_speculated) && may_speculate(fork->arms[1], most_speculated));
}

static void place_arms(Checker *c, const Fork *fork, bool branches) {
    Builder *b = at(c, fork->span);
    if (branches) begin_if(b, fork->condition);
    if (!same_value(fork->condition, boolean(false))) block_extend(b->block, fork->arms[0]);
    if (branches) begin_else(b);
    if (!same_value(fork->condition, boolean(true))) block_extend(b->block, fork->arms[1]);
    if (branches) end_block(b);
}

void assign_in_arm(Checker *c, Block *arm, Value variable, Value value) {
    Block *before = divert(c, arm);
    build_assign(&c->frame->builder, variable, value);
    divert(c, before);
}

/* A variable that will hold the value of the arm that runs. A constant needs no arm to set it. */
static Value join_arms(Checker *c, Fork *fork, Value chosen, Value otherwise) {
    Value start = is_constant(otherwise) ? otherwise
                  : is_constant(chosen)  ? chosen
                                         : constant(chosen.type, 0);
    Value result = build_variable(at(c, fork->span), start);
    if (!same_value(chosen, start)) assign_in_arm(c, &fork->arms[0], result, chosen);
    if (!same_value(otherwise, start)) assign_in_arm(c, &fork->arms[1], result, otherwise);
    return result;
}

Operand check_short_circuit(Checker *c, const Expr *expr) {
    bool is_and = expr->op == OPERATOR_AND;
    Fork fork = {.span = expr->operands.at[0]->span};
    Operand left = check_value(c, expr->operands.at[0]);
    Operand right = check_arm(c, expr->operands.at[1], &fork.arms[!is_and]);
    if (!operator_accepts(c, expr->op, left) || !operator_accepts(c, expr->op, right)) return INVALID;
    Value first = fork.condition = left.leaves[0], second = right.leaves[0], decided = boolean(!is_and);
    if (needs_branch(&fork, MAX_SPECULATED)) {
        Value result = join_arms(c, &fork, is_and ? second : decided, is_and ? decided : second);
        place_arms(c, &fork, true);
        return scalar_operand(c, result, expr->span);
    }
    place_arms(c, &fork, false);
    if (same_value(first, decided)) return scalar_operand(c, decided, expr->span);
    return scalar_operand(c, build_operator(at(c, expr->word.span), expr->op, first, second), expr->span);
}

/* At most one arm is converted, and that happens where it is worked out. */
static bool unify_arms(Checker *c, Fork *fork, Operand *values, Span span) {
    const Type *first_type = values[0].type;
    Block conversion = {0}, *before = divert(c, &conversion);
    bool is_unified = unify(c, values, 2, false, span, "'?:'");
    divert(c, before);
    block_extend(&fork->arms[values[0].type == first_type], conversion);
    return is_unified;
}

/* Comes before the arms are placed, and leaves in `values` what `finish_choice` needs after them. */
static void prepare_branch(Checker *c, Fork *fork, Operand *values) {
    if (values[0].kind == OPERAND_UNTYPED) {
        for (int i = 0; i < 2; i++) values[i] = export_untyped(c, values[i], &fork->arms[i]);
        return;
    }
    Value *leaves = new_leaves(c, values[0].type);
    for (uint32_t i = 0; i < values[0].type->leaf_count; i++)
        leaves[i] = join_arms(c, fork, values[0].leaves[i], values[1].leaves[i]);
    values[0].leaves = values[1].leaves = leaves;
}

static Operand finish_choice(Checker *c, const Fork *fork, const Operand *values, Span span) {
    if (values[0].kind == OPERAND_UNTYPED) {
        Untyped node = {.kind = UNTYPED_CHOICE, .captured = build_snapshot(at(c, span), fork->condition)};
        return untyped_node(c, node, values, 2, span);
    }
    const Type *type = values[0].type;
    if (values[0].leaves == values[1].leaves) return typed(type, values[0].leaves, span);
    Value *leaves = new_leaves(c, type);
    for (uint32_t i = 0; i < type->leaf_count; i++)
        leaves[i] = build_select(at(c, span), fork->condition, values[0].leaves[i], values[1].leaves[i]);
    return typed(type, leaves, span);
}

/* Pairs are chosen between part by part. */
Operand check_conditional(Checker *c, const Expr *expr) {
    Fork fork = {.condition = check_condition(c, expr->operands.at[0]), .span = expr->operands.at[0]->span};
    Operand values[2], parts[2][2];
    for (int i = 0; i < 2; i++) values[i] = check_arm(c, expr->operands.at[i + 1], &fork.arms[i]);
    bool is_pair = values[0].kind == OPERAND_PAIR && values[1].kind == OPERAND_PAIR;
    int count = is_pair ? 2 : 1;
    for (int k = 0; k < count; k++) {
        for (int i = 0; i < 2; i++) parts[k][i] = is_pair ? values[i].pair[k] : values[i];
        if (!unify_arms(c, &fork, parts[k], expr->span)) return INVALID;
    }
    /* A choice between literals is made by selects in any case, which a branch would not save. */
    bool branches = needs_branch(&fork, parts[0][0].kind == OPERAND_UNTYPED ? UINT32_MAX : MAX_SPECULATED);
    for (int k = 0; branches && k < count; k++) prepare_branch(c, &fork, parts[k]);
    place_arms(c, &fork, branches);
    if (!is_pair) return finish_choice(c, &fork, parts[0], expr->span);
    Operand *pair = NEW_ARRAY(c->unit, Operand, 2);
    for (int k = 0; k < count; k++) pair[k] = finish_choice(c, &fork, parts[k], expr->span);
    return (Operand){.kind = OPERAND_PAIR, .span = expr->span, .pair = pair};
}
