#include "tests/generator/program.h"

#include <stdlib.h>
#include <string.h>

void *zeroed(int64_t count, size_t size) {
    void *memory = calloc((size_t)count + 1, size);
    if (!memory) abort();
    return memory;
}

Program *new_program(void) {
    return zeroed(0, sizeof(Program));
}

void free_program(Program *program) {
    for (Variable *variable = program->variables; variable < program->variables + program->variable_count;
         variable++) {
        for (int64_t i = 0; variable->reducer && i < variable->length; i++)
            close_accumulator(&variable->accumulators[i]);
        free(variable->accumulators);
        free(variable->cells);
        free(variable->initial);
    }
    free(program);
}

Node *add_node(Program *program, Node node) {
    if (program->node_count == MOST_NODES) abort();
    program->nodes[program->node_count] = node;
    return &program->nodes[program->node_count++];
}

int64_t item_count(const Program *program, const Domain dimensions[MOST_RANK]) {
    int64_t count = 1;
    for (int d = 0; d < MOST_RANK && dimensions[d] != NO_DOMAIN; d++)
        count *= program->extents[dimensions[d]];
    return count;
}

Variable *add_variable(Program *program, Variable variable) {
    static const char *const prefixes[] = {"", "a", "x", "y", "y", "room", "g", "t", "v", "i"};
    if (program->variable_count == MOST_VARIABLES) abort();
    if (!variable.name[0])
        snprintf(variable.name, sizeof variable.name, "%s_%d", prefixes[variable.storage],
                 program->variable_count);
    variable.rank = 0;
    while (variable.rank < MOST_RANK && variable.dimensions[variable.rank] != NO_DOMAIN) variable.rank++;
    variable.length = variable.storage == PER_THREAD ? program->block_size * program->grid_size
                                                     : item_count(program, variable.dimensions);
    variable.cells = zeroed(variable.length, sizeof(Cell));
    if (variable.storage <= INOUT) variable.initial = zeroed(variable.length, bytes_of_type(variable.type));
    if (variable.reducer) variable.accumulators = zeroed(variable.length, sizeof(Accumulator));
    for (int64_t i = 0; variable.reducer && i < variable.length; i++)
        open_accumulator(&variable.accumulators[i], variable.reducer, variable.type);
    program->variables[program->variable_count] = variable;
    return &program->variables[program->variable_count++];
}

void neutralise(Node *node) {
    *node = (Node){.kind = node->kind >= LITERAL ? LITERAL : NOTHING, .type = node->type, .next = node->next};
}

void visit_tree(const Node *node, void (*visit)(const Node *node, void *context), void *context) {
    visit(node, context);
    for (int i = 0; i < MOST_OPERANDS; i++)
        if (node->operands[i]) visit_tree(node->operands[i], visit, context);
    for (const Node *inner = node->body; inner; inner = inner->next) visit_tree(inner, visit, context);
    for (const Node *inner = node->otherwise; inner; inner = inner->next) visit_tree(inner, visit, context);
}

typedef struct Uses {
    Program *program;
    VariableList declared, *free;
} Uses;

static bool is_listed(const VariableList *list, const Variable *variable) {
    for (int i = 0; i < list->count; i++)
        if (list->at[i] == variable) return true;
    return false;
}

static void note_free(Uses *uses, Variable *variable) {
    if (!is_listed(&uses->declared, variable) && !is_listed(uses->free, variable))
        uses->free->at[uses->free->count++] = variable;
}

static void note_use(const Node *node, void *context) {
    Uses *uses = context;
    if (!node->variable) return;
    if (node->kind >= PLACE) {
        note_free(uses, node->variable);
        return;
    }
    for (int i = 0; i < (node->kind == RUNS ? 3 : 1); i++)
        uses->declared.at[uses->declared.count++] = node->variable + i;
    for (int d = 0; d < node->variable->rank; d++)
        if (node->variable->dimensions[d] <= (Domain)LAST_SIZE)
            note_free(uses, size_of_domain(uses->program, node->variable->dimensions[d]));
}

void find_free_variables(Program *program, const Node *tree, VariableList *found) {
    found->count = 0;
    visit_tree(tree, note_use, &(Uses){.program = program, .free = found});
}

void find_parameters(Program *program, VariableList *found) {
    VariableList used;
    find_free_variables(program, program->body, &used);
    for (int i = 0; i < used.count; i++)
        if (used.at[i]->count && !is_listed(&used, used.at[i]->count))
            used.at[used.count++] = used.at[i]->count;
    bool has_shape[DOMAIN_COUNT] = {false};
    found->count = 0;
    for (int i = 0; i < used.count; i++) {
        Variable *variable = used.at[i];
        if (variable->storage == SIZE || variable->storage > INOUT) continue;
        found->at[found->count++] = variable;
        for (int d = 0; d < variable->rank; d++)
            has_shape[variable->dimensions[d] == BOUNDS ? SEGMENTS : variable->dimensions[d]] = true;
    }
    for (Domain domain = ITEMS; domain <= (Domain)LAST_SIZE; domain++)
        if (!has_shape[domain]) found->at[found->count++] = size_of_domain(program, domain);
}
