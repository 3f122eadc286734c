#include "tests/generator/trial.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_SECONDS = 30 };

typedef struct Shrinker {
    Program *program;
    const Variant *variants;
    Failure failure;
    time_t deadline;
    Node *saved;
    int successes;
} Shrinker;

static bool declares_all_it_uses(Program *program) {
    VariableList used;
    find_free_variables(program, program->body, &used);
    for (int i = 0; i < used.count; i++)
        if (used.at[i]->storage > SHARED) return false;
    return true;
}

/* Keeps the replacement if the failure stays. Settling may change other nodes, so all are saved. */
static bool try_replacing(Shrinker *s, Node *node, Node replacement) {
    Program *program = s->program;
    size_t bytes = (size_t)program->node_count * sizeof(Node);
    if (time(NULL) > s->deadline) return false;
    memcpy(s->saved, program->nodes, bytes);
    bool faulted = program->faults;
    replacement.next = node->next;
    *node = replacement;
    Failure failure = {0};
    if (declares_all_it_uses(program) && settle_program(program) && program->faults == faulted)
        failure = try_program(program, s->variants, s->failure.variant + 1);
    if (strcmp(failure.kind, s->failure.kind) != 0) {
        memcpy(program->nodes, s->saved, bytes);
        program->faults = faulted;
        return false;
    }
    s->failure = failure;
    s->successes++;
    return true;
}

static void shrink_node(Shrinker *s, Node *node) {
    Node changed = *node;
    if (node->kind == NOTHING || node->kind == LITERAL || node->kind == PLACE) return;
    neutralise(&changed);
    if (try_replacing(s, node, changed)) return;
    if (node->kind == IF || node->kind == CALL || node->kind == FOR || node->kind == WHILE)
        try_replacing(s, node, (Node){BLOCK, .body = node->body});
    for (int i = 0; i < MOST_OPERANDS && node->kind > READ; i++) {
        const Node *operand = node->operands[i];
        if (operand && operand->kind != PLACE && operand->type == node->type &&
            try_replacing(s, node, *operand))
            return;
    }
    changed = *node;
    changed.is_outlined = false;
    if (node->is_outlined) try_replacing(s, node, changed);
}

/* From the last statement back, as later ones use what earlier ones declare. */
static void shrink_list(Shrinker *s, Node *node, bool expressions_too) {
    if (!node) return;
    shrink_list(s, node->next, expressions_too);
    shrink_node(s, node);
    shrink_list(s, node->otherwise, expressions_too);
    shrink_list(s, node->body, expressions_too);
    for (int i = 0; i < MOST_OPERANDS && expressions_too; i++) shrink_list(s, node->operands[i], true);
}

Failure shrink_program(Program *program, const Variant *variants, Failure failure) {
    Shrinker s = {program, variants, failure, time(NULL) + MOST_SECONDS, zeroed(MOST_NODES, sizeof(Node)), 0};
    shrink_list(&s, program->body->body, false);
    do {
        s.successes = 0;
        shrink_list(&s, program->body->body, true);
    } while (s.successes > 0);
    free(s.saved);
    return s.failure;
}
