/* The thread level. Collectives stand among the kernel's uniform statements, and what differs between
 * threads is seen only by them and by sections that each thread runs. */
#include "tests/generator/grow.h"

static Scope open_threads(Grower *g, Node **list, bool between_barriers) {
    Scope outer = open_block(g, list), *scope = &g->scope;
    scope->loops[scope->depth++] = ++g->loop_count;
    scope->repeats *= g->program->block_size * g->program->grid_size;
    scope->can_break = scope->can_continue = scope->can_return = false;
    scope->in_threads = true;
    scope->unordered = !between_barriers;
    return outer;
}

static Scope open_section(Grower *g, bool between_barriers) {
    return open_threads(g, &add_statement(g, (Node){THREADS, .op = between_barriers})->body,
                        between_barriers);
}

/* if global_idx() < n { let i = global_idx(); ... } */
static Scope open_own_item(Grower *g) {
    Node position = {POSITION, I64, .op = GLOBAL_IDX};
    Node *count = reading_of(g, size_of_domain(g->program, ITEMS), NULL);
    Node *guard = add_statement(
        g, (Node){IF, .operands = {operation_of(g, BELOW, add_node(g->program, position), count)}});
    Scope outer = open_block(g, &guard->body);
    g->scope.owner[0] = add_local(g, (Variable){.storage = FIXED, .type = I64, .indexes = ITEMS});
    add_statement(
        g, (Node){DECLARE, .variable = g->scope.owner[0], .operands = {add_node(g->program, position)}});
    return outer;
}

/* `shown` may be NULL. */
static void grow_section(Grower *g, Variable *shown) {
    Scope kernel = open_section(g, chance(g, 30));
    if (!shown) grow_statements(g, 0, 2);
    Scope section = open_own_item(g);
    if (shown) grow_use_of_fields(g, shown);
    grow_statements(g, shown ? 0 : 1, 2);
    close_block(g, section);
    close_block(g, kernel);
}

static Node *place_of(Grower *g, Variable *variable) {
    return add_node(g->program, (Node){PLACE, .variable = variable});
}

static Node *room_for(Grower *g, Type type) {
    for (int i = 0; i < g->program->variable_count; i++) {
        Variable *variable = &g->program->variables[i];
        if (variable->storage == SHARED && variable->type == type) return place_of(g, variable);
    }
    return place_of(g, add_variable(g->program, (Variable){.storage = SHARED, .type = type}));
}

static Node *maybe_room_for(Grower *g, Type type) {
    return !is_pair(type) && chance(g, 50) ? room_for(g, type) : NULL;
}

static Node *operand_of_each_thread(Grower *g, const Reducer *reducer, Type type) {
    Scope outer = open_threads(g, NULL, false);
    Node *value = random_operand(g, reducer, type);
    g->scope = outer;
    return value;
}

static bool is_single_accumulator(Grower *g, const Variable *variable, int unused) {
    (void)g, (void)unused;
    return variable->reducer && variable->rank == 0;
}

static void grow_collective(Grower *g) {
    static const int all[] = {BLOCK_REDUCE, BLOCK_REDUCE,         NAMED_BLOCK_REDUCE,
                              WARP_REDUCE,  REDUCE_AND_BROADCAST, REDUCE_AND_BROADCAST,
                              PASS_ALONG,   PASS_ACROSS_BARRIER};
    Node node = {COLLECTIVE, .op = DRAW_FROM(&g->seed, all)};
    Variable like = random_accumulator(g, false, false);
    if (node.op == NAMED_BLOCK_REDUCE || node.op >= PASS_ALONG) {
        while (like.reducer > &reducer_table[OR] || like.reducer == &reducer_table[PRODUCT])
            like = random_accumulator(g, false, false);
        node.operands[2] =
            node.op == NAMED_BLOCK_REDUCE ? maybe_room_for(g, like.type) : room_for(g, like.type);
    } else if (node.op == REDUCE_AND_BROADCAST) {
        Variable *accumulator = chance(g, 50) ? pick_variable(g, is_single_accumulator, 0) : NULL;
        if (!accumulator) accumulator = grow_accumulator(g);
        like = *accumulator;
        node.operands[1] = place_of(g, accumulator);
        node.operands[2] = maybe_room_for(g, like.type);
    }
    node.reducer = like.reducer;
    node.operands[0] = operand_of_each_thread(g, like.reducer, like.type);
    node.variable = add_local(g, (Variable){.storage = PER_THREAD, .type = like.type, .is_result = true});
    add_statement(g, node);
    grow_section(g, node.variable);
}

static void add_grid_reduce(Grower *g, Variable *accumulator, Node *value) {
    Node *room = maybe_room_for(g, accumulator->type);
    Scope outer = open_section(g, false);
    add_statement(g,
                  (Node){FEED, .op = GRID_REDUCE_FEED, .operands = {place_of(g, accumulator), value, room}});
    close_block(g, outer);
}

static void grow_grid_reduce(Grower *g) {
    static const int reducers[] = {SUM, MIN, MAX};
    const Reducer *reducer = &reducer_table[DRAW_FROM(&g->seed, reducers)];
    Variable *accumulator =
        new_parameter(g, (Variable){.storage = OUTPUT, .type = any_number_type(g), .reducer = reducer});
    add_grid_reduce(g, accumulator, operand_of_each_thread(g, reducer, accumulator->type));
}

static Variable *declare_per_thread(Grower *g, Type type, bool is_hidden) {
    Variable *variable =
        add_local(g, (Variable){.storage = PER_THREAD, .type = type, .is_hidden = is_hidden});
    add_statement(g, (Node){DECLARE, .variable = variable});
    return variable;
}

/* A forall that adds to the running thread's own variable. Only the total is the same for every split. */
static void grow_own_partial_sums(Grower *g) {
    Type type = (Type)between(g, I32, U64);
    Variable *part = declare_per_thread(g, type, true);
    Scope outer = open_loop_over(g, FORALL, ITEMS);
    Node *value = random_expression(g, type, 2);
    add_statement(g, (Node){STORE, .op = PLUS, .operands = {random_place(g, part, PLACE), value}});
    close_block(g, outer);
    Variable *total =
        new_parameter(g, (Variable){.storage = OUTPUT, .type = type, .reducer = &reducer_table[SUM]});
    add_grid_reduce(g, total, reading_of(g, part, NULL));
}

void grow_thread_level(Grower *g) {
    int roll = between(g, 0, 99);
    if (roll < 55)
        grow_collective(g);
    else if (roll < 67)
        grow_grid_reduce(g);
    else if (roll < 75)
        grow_own_partial_sums(g);
    else if (roll < 85)
        grow_section(g, declare_per_thread(g, any_number_type(g), false));
    else
        grow_section(g, NULL);
}

/* Who gets which ticket is open, but their sum is not. */
void grow_tickets(Grower *g) {
    Variable description = {.storage = OUTPUT,
                            .type = (Type)between(g, I32, U64),
                            .reducer = &reducer_table[SUM],
                            .is_hidden = true};
    Variable *counter = new_parameter(g, description), *total = new_parameter(g, description);
    Node *ticket = add_node(g->program, (Node){TICKET, description.type, .operands = {place_of(g, counter)}});
    add_statement(g, (Node){FEED, .op = ATOMIC_FEED, .operands = {place_of(g, total), ticket}});
}
