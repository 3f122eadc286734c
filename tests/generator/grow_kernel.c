#include "tests/generator/grow.h"

static void grow_kernel(Grower *g) {
    static const int block_sizes[] = {1, 2, 7, 31, 32, 33, 64, 96, 100, 128, 256, 333, 1024};
    Program *program = g->program;
    if (chance(g, 20)) {
        program->block_size = DRAW_FROM(&g->seed, block_sizes);
        program->grid_size = between(g, 1, chance(g, 20) ? 20 : 4);
    }
    g->has_flat_phases = chance(g, 30);
    program->may_fault = chance(g, 8);
    grow_sizes_and_structure(g);
    program->body = add_node(program, (Node){.kind = BLOCK});
    g->statements_left = between(g, 6, 30);
    g->scope = (Scope){.repeats = 1, .can_return = true};
    Scope outer = open_block(g, &program->body->body);
    grow_compound_statement(g);
    grow_statements(g, g->has_flat_phases ? 2 : 0, 6);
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
