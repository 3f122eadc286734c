#include "compiler/ir/notation.h"
#include "compiler/ir/passes.h"

#include <string.h>

typedef struct Needs {
    uint32_t first_register, last_register;
    bool *is_needed; /* by register, from the first that the block sets */
    bool has_grown;
    bool keeps_reads; /* --check looks at each, and an ITERATION belongs to the one after it */
} Needs;

static void span_registers(Stmt *stmt, void *context) {
    Needs *needs = context;
    EACH (Value, result, stmt->results) {
        needs->first_register = smaller(needs->first_register, result->reg->id);
        needs->last_register = larger(needs->last_register, result->reg->id);
    }
}

static bool *need_of(const Needs *needs, Value value) {
    if (!value.reg || value.reg->id < needs->first_register || value.reg->id > needs->last_register)
        return NULL;
    return &needs->is_needed[value.reg->id - needs->first_register];
}

static bool has_needed_result(const Needs *needs, const Stmt *stmt) {
    EACH (Value, result, stmt->results)
        if (*need_of(needs, *result)) return true;
    return false;
}

static bool has_effect(const Needs *needs, const Stmt *stmt) {
    OpClass class = op_info[stmt->op].class;
    if (stmt->op == OP_IF || stmt->op == OP_SCOPE) return false;
    if (stmt->op == OP_READ && needs->keeps_reads) return true;
    return class != CLASS_PURE && (class != CLASS_READ || stmt->access.order != ORDER_PLAIN);
}

/* Reverses the list, so that a second call puts it back. */
static void reverse(Block *block) {
    Stmt *previous = NULL, *first = block->first;
    EACH_TAKEN (stmt, block) {
        stmt->next = previous;
        previous = stmt;
    }
    *block = (Block){previous, first};
}

/* Goes backwards, so that one walk follows every chain that crosses no loop's back edge. */
static bool mark_block(Needs *needs, Block *block) {
    bool is_any_needed = false;
    reverse(block);
    EACH_STMT (stmt, *block) {
        bool is_else_needed = mark_block(needs, &stmt->otherwise),
             is_body_needed = mark_block(needs, &stmt->body);
        if (!is_else_needed && !is_body_needed && !has_effect(needs, stmt) && !has_needed_result(needs, stmt))
            continue;
        is_any_needed = true;
        EACH (Value, operand, stmt->operands) {
            bool *need = need_of(needs, *operand);
            if (need && !*need) *need = needs->has_grown = true;
        }
    }
    reverse(block);
    return is_any_needed;
}

static bool has_blind_form(const Stmt *atomic) {
    return strcmp(atomic->text, "cas") != 0 && strcmp(atomic->text, "exch") != 0;
}

static void sweep(const Needs *needs, Block *block) {
    EACH_TAKEN (stmt, block) {
        sweep(needs, &stmt->body);
        sweep(needs, &stmt->otherwise);
        bool is_used = has_needed_result(needs, stmt);
        /* An atomic that gives nothing does not wait for its answer. */
        bool is_blind = stmt->op == OP_ATOMIC && stmt->access.order == ORDER_RELAXED && has_blind_form(stmt);
        if (is_blind && !is_used) stmt->results.count = 0;
        if (is_used || has_effect(needs, stmt) || stmt->body.first || stmt->otherwise.first)
            block_append(block, stmt);
    }
}

void eliminate_dead_code(Program *program, Block *block) {

    Needs needs = {.first_register = program->register_count, .keeps_reads = program->is_checked};
    walk(*block, span_registers, &needs);
    needs.is_needed = NEW_ARRAY(program->unit, bool, program->register_count - needs.first_register);
    do {
        needs.has_grown = false;
        mark_block(&needs, block);
    } while (needs.has_grown);
    sweep(&needs, block);
}
