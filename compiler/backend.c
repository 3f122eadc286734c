#include "compiler/backend.h"

#include "compiler/ir/copier.h"
#include "compiler/ir/lifetimes.h"
#include "compiler/ir/passes.h"
#include "compiler/passes/passes.h"
#include "compiler/ptx/ptx.h"
#include "compiler/schedule/explain.h"

#include <string.h>

enum { MAX_MODULE_BYTES = 60 << 20 };

static void prune(Program *program, Kernel *kernel) {
    eliminate_dead_code(program, &kernel->body);
}

/* Checks look for invariants that have been hoisted, and make linear indices that hold new ones. */
static void add_bounds_checks(Program *program, Kernel *kernel) {
    prove_indices(program, kernel->body);
    hoist_invariants(program, &kernel->body);
    check_bounds(program, kernel, &kernel->body);
    order_indices(program, &kernel->body);
    hoist_invariants(program, &kernel->body);
}

static void schedule_and_warn(Program *program, Kernel *kernel) {
    schedule_kernel(program, kernel);
    warn_of_sequences(program, kernel);
}

static void polish(Program *program, Block *body) {
    reduce_strength(program, body);
    eliminate_dead_code(program, body);
    coalesce_moves(program, body);
}

/* The last two run once for each variant. */
static const struct {
    const char *name;
    void (*run)(Program *program, Kernel *kernel);
} pipeline[] = {
    {"check", NULL},
    {"running", check_running_values},
    {"branches", settle_branches},
    {"views", simplify_views},
    {"forward", forward_stores},
    {"distinct", expand_distinct},
    {"steady", mark_steady_loads},
    {"iterations", mark_iterations},
    {"depth", mark_deep_loops},
    {"runs", list_deep_runs},
    {"ranges", simplify_ranges},
    {"outputs", find_written_outputs},
    {"selections", rewrite_selections},
    {"shares", share_middle_loops},
    {"arrays", place_own_arrays},
    {"privatize", privatize_arrays},
    {"exact", sum_arrays_exactly},
    {"sliding", walk_small_windows},
    {"scans", rewrite_scans},
    {"long_scans", part_long_scans},
    {"distribute", distribute_nests},
    {"jam", jam_gathered_rows},
    {"fuse", fuse_nests},
    {"isolate", isolate_sequential_loops},
    {"classify", classify_loops},
    {"rows", nest_flat_scans},
    {"strides", settle_strides},
    {"frame", frame_accumulators},
    {"barriers", place_barriers},
    {"bounds", add_bounds_checks},
    {"windows", simplify_windows},
    {"prune", prune},
    {"schedule", schedule_and_warn},
    {"maxima", find_differences_from_maxima},
    {"lower", NULL},
    {"polish", NULL},
};
enum { POLISH = COUNT_OF(pipeline) - 1, LOWER = POLISH - 1, SCHEDULE = LOWER - 2, NO_DUMP = POLISH + 1 };

static size_t find_pass(Unit *unit, const char *name) {
    Text names = {0};
    for (size_t i = 0; i < COUNT_OF(pipeline); i++) {
        if (strcmp(pipeline[i].name, name) == 0) return i;
        text_append(unit, &names, "%s%s", i ? ", " : "", pipeline[i].name);
    }
    unit_fail(unit, (Span){0}, "there is no pass '%s'; the passes are %s", name, names.bytes);
}

/* A kernel's part of the module, or of a dump. */
typedef struct KernelText {
    Text description, code;
    Explanations explanations;
} KernelText;

static Entry translate_variant(Program *program, const Kernel *kernel, uint32_t number, size_t last_pass) {
    const Variant *variant = &kernel->schedule->variants.at[number];
    Launch *launch = lower_variant(program, kernel, variant);
    if (last_pass >= POLISH) polish(program, &launch->body);
    verify_body(program, launch->body, pipeline[last_pass >= POLISH ? POLISH : LOWER].name);
    launch->least_blocks =
        count_resident_blocks(kernel->schedule, variant, register_pressure(program, launch->body));
    return (Entry){entry_name(program->unit, kernel, number), launch->guard, launch,
                   find_arguments(program, kernel, launch)};
}

static KernelText translate_kernel(Program *program, Kernel *kernel, size_t last_pass) {
    Unit *unit = program->unit;
    KernelText text = {0};
    size_t last_shared = last_pass < LOWER ? last_pass : LOWER - 1;
    for (size_t i = 1; i <= last_shared; i++) pipeline[i].run(program, kernel);
    verify_body(program, kernel->body, pipeline[last_shared].name);
    if (last_pass < LOWER) print_kernel_ir(program, kernel, kernel->body, &text.code);
    if (last_pass >= SCHEDULE) text.explanations = explain_kernel(program, kernel);
    if (last_pass == SCHEDULE)
        EACH (Explanation, explanation, text.explanations)
            text_append(unit, &text.code, "\n%s", explanation->text);
    if (last_pass < LOWER) return text;
    Entries entries = {0};
    Texts parts = {0};
    for (uint32_t i = 0; i < kernel->schedule->variants.count; i++) {
        PUSH(unit, entries, translate_variant(program, kernel, i, last_pass));
        if (last_pass == NO_DUMP)
            print_entry(program, &entries.at[i], &parts);
        else
            print_kernel_ir(program, kernel, entries.at[i].launch->body, &text.code);
    }
    if (last_pass != NO_DUMP) return text;
    text.description = describe_kernel(program, kernel, entries);
    unit_use_scratch(unit, false);
    text.code = text_join(unit, parts.at, parts.count);
    unit_use_scratch(unit, true);
    return text;
}

/* Of all that the back end makes for a kernel, only the text is kept. */
static KernelText generate_kernel(Program *program, Kernel *kernel, size_t last_pass,
                                  Explanations *explanations) {
    Unit *unit = program->unit;
    swap_numbering(program, kernel->numbering);
    unit_use_scratch(unit, true);
    Arena start = unit_mark(unit);
    KernelText text = translate_kernel(program, kernel, last_pass);
    forget_bindings(program);
    memset(&program->monoids, 0, sizeof program->monoids);
    unit_use_scratch(unit, false);
    text.description = text_join(unit, &text.description, 1);
    if (last_pass != NO_DUMP) text.code = text_join(unit, &text.code, 1);
    EACH (Explanation, own, text.explanations)
        PUSH(unit, *explanations,
             ((Explanation){kernel->name, unit_format(unit, "%s", own->text),
                            unit_format(unit, "%s", own->json)}));
    unit_use_scratch(unit, true);
    unit_rewind(unit, start);
    unit_use_scratch(unit, false);
    return text;
}

const char *generate_module(Program *program, const char *dump_after, Explanations *explanations) {
    Unit *unit = program->unit;
    size_t last_pass = dump_after ? find_pass(unit, dump_after) : NO_DUMP;
    Text types = describe_types(program);
    Texts descriptions = {0}, entries = {0};
    PUSH(unit, descriptions, types);
    size_t length = 0;
    EACH (Kernel *, kernel, program->kernels) {
        KernelText text = generate_kernel(program, *kernel, last_pass, explanations);
        PUSH(unit, descriptions, text.description);
        PUSH(unit, entries, text.code);
        length += text.description.length + text.code.length;
        if (length > MAX_MODULE_BYTES)
            unit_fail(unit, (*kernel)->span,
                      "the file is too large: with this kernel its PTX passes the limit of %d MiB",
                      MAX_MODULE_BYTES >> 20);
    }
    return dump_after ? text_join(unit, entries.at, entries.count).bytes
                      : assemble_module(program, descriptions, entries);
}
