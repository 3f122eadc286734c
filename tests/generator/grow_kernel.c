#include "tests/generator/grow.h"
#include "tests/generator/processes.h"

/* Of the programs; the others mix everything that the language has. */
enum { NESTS_PERCENT = 55, ORDINARY_PERCENT = 15 };
/* Of the programs; these are among the nests. */
enum { BAGS_PERCENT = 9 };
/* Of the programs of any family, which start with a distinct. */
enum { KEYS_PERCENT = 6 };

/* Of the programs of any family. */
enum { SCANS_PERCENT = 15 };

static void grow_loops(Grower *g) {
    if (!g->nests.is_batch && chance(g, KEYS_PERCENT)) grow_distinct(g);
    if (g->program->has_nests) {
        grow_nests(g);
    } else if (g->is_ordinary) {
        grow_ordinary_loop(g);
        if (g->program->processes > 1) grow_all_reduce(g);
        if (chance(g, 15)) grow_ordinary_loop(g);
    } else {
        grow_compound_statement(g);
        grow_statements(g, g->has_flat_phases ? 2 : 0, 6);
    }
}

/* The first statements are grown last, once it is known which outputs the others store to. */
static void grow_body(Grower *g) {
    g->program->body = add_node(g->program, (Node){.kind = BLOCK});
    g->statements_left = between(g, 6, 30);
    g->scope = (Scope){.repeats = 1, .can_return = true};
    Scope outer = open_block(g, &g->program->body->body);
    Node *beginning = add_statement(g, (Node){.kind = BLOCK});
    grow_loops(g);
    if (chance(g, 10)) grow_stores_to_outputs(g, false);
    close_block(g, outer);
    open_block(g, &beginning->body);
    if (chance(g, 25)) grow_stores_to_outputs(g, true);
}

static void allow_scans(Grower *g) {
    g->scan_percent = chance(g, 60) ? 90 : 40;
    g->program->keeps_circles = !g->nests.is_batch && chance(g, 35);
}

static void grow_kernel(Grower *g) {
    if (chance(g, SCANS_PERCENT)) allow_scans(g);
    Program *program = g->program;
    /* Filters, ranks and scans of segments are small loops, so more programs that scan are of that family. */
    int family = g->scan_percent && chance(g, 25) ? NESTS_PERCENT : between(g, 0, 99);
    program->has_nests = family < NESTS_PERCENT;
    g->is_ordinary = family < NESTS_PERCENT + ORDINARY_PERCENT;
    g->has_flat_phases = !g->is_ordinary && chance(g, 25);
    program->may_fault = chance(g, 8);
    if (!program->may_fault && chance(g, 6)) program->processes = between(g, 2, MOST_PROCESSES);
    if (family < BAGS_PERCENT)
        grow_axes_of_bags(g);
    else if (program->has_nests)
        grow_axes(g);
    else
        grow_sizes_and_structure(g);
    if (!g->is_ordinary && chance(g, 33)) grow_grid(g);
    grow_body(g);
}

static void grow_scanning_kernel(Grower *g) {
    allow_scans(g);
    grow_kernel(g);
}

static void grow_batch(Grower *g) {
    if (chance(g, 40)) allow_scans(g);
    g->program->has_nests = g->is_ordinary = g->nests.is_batch = true;
    grow_axes(g);
    grow_body(g);
}

static Program *first_that_settles(void (*grow)(Grower *g), uint64_t seed, int most_items) {
    for (;;) {
        Grower grower = {.program = new_program(), .seed = draw_bits(&seed), .most_items = most_items};
        grow(&grower);
        cut_circles(grower.program);
        grow_selections(&grower);
        if (settle_program(grower.program)) return grower.program;
        free_program(grower.program);
    }
}

static Program *first_that_has(void (*look)(const Node *node, void *found), void (*grow)(Grower *g),
                               uint64_t seed, int most_items) {
    for (;;) {
        Program *program = first_that_settles(grow, draw_bits(&seed), most_items);
        bool found = false;
        visit_tree(program->body, look, &found);
        if (found) return program;
        free_program(program);
    }
}

Program *program_from_seed(uint64_t seed, int most_items) {
    return first_that_settles(grow_kernel, seed, most_items);
}

Program *batch_from_seed(uint64_t seed, int most_items) {
    return first_that_settles(grow_batch, seed, most_items);
}

static void look_for_running_read(const Node *node, void *found) {
    *(bool *)found |= node->is_running;
}

Program *scan_from_seed(uint64_t seed, int most_items) {
    return first_that_has(look_for_running_read, grow_scanning_kernel, seed, most_items);
}

static void grow_selecting_kernel(Grower *g) {
    g->selects = true;
    grow_kernel(g);
}

static void look_for_selection(const Node *node, void *found) {
    *(bool *)found |= node->kind == READ && node->variable->places;
}

Program *selection_from_seed(uint64_t seed, int most_items) {
    return first_that_has(look_for_selection, grow_selecting_kernel, seed, most_items);
}
