#include "compiler/backend.h"

#include "compiler/ir/notation.h"
#include "compiler/ir/passes.h"
#include "compiler/lower/passes.h"
#include "compiler/ptx/ptx.h"

#include <string.h>

static void simplify(Program *program, Kernel *kernel) {
    eliminate_dead_code(program, &kernel->body);
}

static void polish(Program *program, Kernel *kernel) {
    reduce_strength(program, &kernel->body);
    eliminate_dead_code(program, &kernel->body);
    coalesce_moves(program, &kernel->body);
}

/* Checks look for invariants that have been hoisted, and make linear indices that hold new ones. */
static void add_bounds_checks(Program *program, Kernel *kernel) {
    hoist_invariants(program, &kernel->body);
    check_bounds(program, kernel, &kernel->body);
    hoist_invariants(program, &kernel->body);
}

static const struct {
    const char *name;
    void (*run)(Program *program, Kernel *kernel);
} pipeline[] = {
    {"check", NULL},
    {"classify", classify_loops},
    {"frame", frame_accumulators},
    {"barriers", place_barriers},
    {"bounds", add_bounds_checks},
    {"prune", simplify},
    {"iterations", mark_iterations},
    {"lower", lower_kernel},
    {"polish", polish},
};

static size_t count_passes(Unit *unit, const char *last) {
    Text names = {0};
    for (size_t i = 0; i < COUNT_OF(pipeline); i++) {
        if (strcmp(pipeline[i].name, last) == 0) return i + 1;
        text_append(unit, &names, "%s%s", i ? ", " : "", pipeline[i].name);
    }
    unit_fail(unit, (Span){0}, "there is no pass '%s'; the passes are %s", last, names.bytes);
}

const char *generate_module(Program *program, const char *dump_after) {
    Unit *unit = program->unit;
    size_t pass_count = dump_after ? count_passes(unit, dump_after) : COUNT_OF(pipeline);
    Text description = {0}, code = {0};
    text_add(unit, &description, "");
    text_add(unit, &code, "");
    describe_structs(program, &description);
    EACH (Kernel *, each, program->kernels) {
        Kernel *kernel = *each;
        for (size_t i = 0; i < pass_count; i++) {
            if (pipeline[i].run) pipeline[i].run(program, kernel);
            verify_kernel(program, kernel, pipeline[i].name);
        }
        if (dump_after) {
            print_kernel_ir(program, kernel, &code);
            continue;
        }
        Arguments arguments = find_arguments(program, kernel);
        describe_kernel(program, kernel, kernel->launch, arguments, &description);
        print_entry(program, kernel, kernel->launch, arguments, &code);
    }
    return dump_after ? code.bytes : assemble_module(program, description.bytes, code.bytes);
}
