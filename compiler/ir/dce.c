#include "compiler/ir/notation.h"
#include "compiler/ir/passes.h"

#include <string.h>

typedef struct Node {
    const Stmt *stmt;
    const struct Node *parent;
} Node;

typedef struct Needs {
    Unit *unit;
    bool keeps_reads;            /* --check looks at each, and an ITERATION belongs to the one after it */
    bool *of_register, *of_stmt; /* by id */
    LIST(const Node *) unsure;   /* the statements without effects, in the order of the text */
} Needs;

static bool has_needed_result(const Needs *needs, const Stmt *stmt) {
    EACH (Value, result, stmt->results)
        if (needs->of_register[result->reg->id]) return true;
    return false;
}

static bool has_effect(const Needs *needs, const Stmt *stmt) {
    OpClass class = op_info[stmt->op].class;
    if (stmt->op == OP_IF || stmt->op == OP_SCOPE) return false;
    if (stmt->op == OP_READ && needs->keeps_reads) return true;
    return class != CLASS_PURE && (class != CLASS_READ || stmt->access.order != ORDER_PLAIN);
}

/* A statement needs its operands, and the control around it. */
static void need(const Needs *needs, const Node *node) {
    for (; node && !needs->of_stmt[node->stmt->id]; node = node->parent) {
        needs->of_stmt[node->stmt->id] = true;
        EACH (Value, operand, node->stmt->operands)
            if (operand->reg) needs->of_register[operand->reg->id] = true;
    }
}

static void need_effects(Needs *needs, Block block, const Node *parent) {
    EACH_STMT (stmt, block) {
        Node *node = NEW(needs->unit, Node);
        *node = (Node){stmt, parent};
        if (has_effect(needs, stmt))
            need(needs, node);
        else
            PUSH(needs->unit, needs->unsure, node);
        need_effects(needs, stmt->body, node);
        need_effects(needs, stmt->otherwise, node);
    }
}

/* Goes backwards, so that one round follows every chain that crosses no loop's back edge. */
static bool need_definitions(const Needs *needs) {
    bool has_grown = false;
    for (uint32_t at = needs->unsure.count; at-- > 0;) {
        const Node **node = &needs->unsure.at[at];
        if (!*node || !has_needed_result(needs, (*node)->stmt)) continue;
        need(needs, *node);
        *node = NULL;
        has_grown = true;
    }
    return has_grown;
}

/* An atomic that gives nothing does not wait for its answer. */
static bool can_give_nothing(const Stmt *stmt) {
    return stmt->op == OP_ATOMIC && stmt->access.order == ORDER_RELAXED && strcmp(stmt->text, "cas") != 0 &&
           strcmp(stmt->text, "exch") != 0;
}

static void sweep(const Needs *needs, Block *block) {
    EACH_TAKEN (stmt, block) {
        if (!needs->of_stmt[stmt->id]) continue;
        sweep(needs, &stmt->body);
        sweep(needs, &stmt->otherwise);
        if (can_give_nothing(stmt) && !has_needed_result(needs, stmt)) stmt->results.count = 0;
        block_append(block, stmt);
    }
}

void eliminate_dead_code(Program *program, Block *block) {
    Needs needs = {.unit = program->unit,
                   .keeps_reads = program->is_checked,
                   .of_register = NEW_ARRAY(program->unit, bool, program->register_count),
                   .of_stmt = NEW_ARRAY(program->unit, bool, program->statement_count)};
    need_effects(&needs, *block, NULL);
    while (need_definitions(&needs)) continue;
    sweep(&needs, block);
}
