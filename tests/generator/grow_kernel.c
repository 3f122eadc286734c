#include "tests/generator/grow.h"

static void grow_kernel(Grower *g) {
    Program *program = g->program;
    g->is_ordinary = chance(g, 40);
    g->has_flat_phases = !g->is_ordinary && chance(g, 25);
    program->may_fault = chance(g, 8);
    grow_sizes_and_structure(g);
    if (!g->is_ordinary && chance(g, 33)) grow_grid(g);
    program->body = add_node(program, (Node){.kind = BLOCK});
    g->statements_left = between(g, 6, 30);
    g->scope = (Scope){.repeats = 1, .can_return = true};
    Scope outer = open_block(g, &program->body->body);
    if (g->is_ordinary) {
        grow_ordinary_loop(g);
        if (chance(g, 15)) grow_ordinary_loop(g);
    } else {
        grow_compound_statement(g);
        grow_statements(g, g->has_flat_phases ? 2 : 0, 6);
    }
    close_block(g, outer);
}

Program *program_from_seed(uint64_t seed) {
    for (;;) {
        Grower grower = {.program = new_program(), .seed = draw_bits(&seed)};
        grow_kernel(&grower);
        if (settle_program(grower.program)) return grower.program;
        free_program(grower.program);
    }
}
