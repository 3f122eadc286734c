#include "tests/generator/trial.h"

#include "tests/generator/processes.h"
#include "tests/support/fixture.h"
#include "tests/support/suite.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static Failure mismatch(const char *kind, const Variable *output, int64_t index, int part, Scalar got,
                        Scalar want) {
    Failure failure = {0};
    Type type = part_type(output->type, part);
    snprintf(failure.kind, sizeof failure.kind, "%s", kind);
    snprintf(failure.message, sizeof failure.message, "item %" PRId64 " (field %d) of %s is %s, not %s",
             index, part, output->name, shown_scalar(type, got).text, shown_scalar(type, want).text);
    return failure;
}

static bool is_near(Scalar got, Value want) {
    return want.slack > 0 && (isinf(want.slack) || fabs(got.f - want.part[0].f) <= want.slack);
}

static Failure compare_output(Variable *output, const char *bytes, bool is_first_run) {
    for (int64_t i = 0; i < output->length; i++) {
        Cell *cell = &output->cells[i];
        Value got = decode_value(output->type, bytes + (size_t)i * bytes_of_type(output->type)),
              want = cell->value;
        for (int part = 0; part < part_count(output->type); part++)
            if (!same_scalar(part_type(output->type, part), got.part[part], want.part[part]) &&
                !(part == 0 && is_near(got.part[0], want)))
                return mismatch("wrong result", output, i, part, got.part[part], want.part[part]);
        if (is_first_run) cell->first_seen = got.part[0];
        if (want.slack > 0 && !want.varies && !same_scalar(F64, got.part[0], cell->first_seen))
            return mismatch("other bits than in the first variant", output, i, 0, got.part[0],
                            cell->first_seen);
    }
    return (Failure){0};
}

/* A diagnostic's first words tell it from those that shrinking may bring about. */
static Failure failure_from(const rdsl_error *error) {
    Failure failure = {0};
    const char *words = strstr(error->message, "error: ");
    snprintf(failure.kind, sizeof failure.kind, "%s %.24s", rdsl_status_name(error->status),
             words ? words : "");
    snprintf(failure.message, sizeof failure.message, "%s", error->message);
    return failure;
}

static void set_sizes(Program *program, Process *process) {
    const rdsl_signature *signature = rdsl_kernel_signature(process->fixture.kernel);
    for (size_t i = 0; i < signature->size_count; i++)
        for (Domain domain = ITEMS; is_size(domain); domain++)
            if (strcmp(signature->sizes[i], size_of_domain(program, domain)->name) == 0)
                process->sizes[i] = program->extents[domain];
}

/* The caller frees its lengths. */
static FixtureList list_for_fixture(const Program *program, const Variable *list) {
    int64_t count = program->extents[list->dimensions[0]], *lengths = zeroed(count, sizeof *lengths);
    for (int64_t i = 0; i < count; i++) lengths[i] = member_length(program, list, i);
    return (FixtureList){count, program->extents[list->dimensions[1]], lengths};
}

static void set_arguments(Program *program, const VariableList *parameters, Process *process, int64_t rank) {
    ck_assert_int_le(parameters->count, FIXTURE_MOST_ARGS);
    for (int i = 0; i < parameters->count; i++) {
        const Variable *parameter = parameters->at[i];
        size_t size = bytes_of_type(parameter->type);
        process->args[i] =
            memcpy(zeroed(parameter->length, size), parameter == program->rank ? &rank : parameter->initial,
                   (size_t)parameter->length * size);
        if (parameter->is_list) process->fixture.lists[i] = list_for_fixture(program, parameter);
    }
    set_sizes(program, process);
}

/* Of several faults, the device may meet any first. */
static bool names_a_true_fault(const Program *program, const char *message) {
    for (const BadIndex *bad = program->bad_indices; bad < program->bad_indices + program->bad_index_count;
         bad++) {
        char index[48], name[48];
        if (!bad->array) return true;
        snprintf(index, sizeof index, "index %" PRId64 " is", bad->index);
        snprintf(name, sizeof name, "'%s'", bad->array->name);
        if (strstr(message, index) && strstr(message, name)) return true;
    }
    return program->bad_index_count == MOST_BAD_INDICES;
}

static Failure judge(const Program *program, const VariableList *parameters, const Process *process,
                     bool is_first_run) {
    if (process->status == RDSL_OK && program->faults)
        return (Failure){"no fault", .message = "an index or a divisor is bad"};
    if (process->status != (program->faults ? RDSL_FAULT : RDSL_OK)) return failure_from(&process->error);
    Failure failure = {0};
    if (program->faults && !names_a_true_fault(program, process->error.message)) {
        failure = failure_from(&process->error);
        strcpy(failure.kind, "a fault that the program does not have");
    }
    for (int i = 0; i < parameters->count && !program->faults && !failure.kind[0]; i++)
        if (parameters->at[i]->storage >= OUTPUT)
            failure = compare_output(parameters->at[i], process->args[i], is_first_run);
    return failure;
}

static Failure try_launch(Program *program, Group *group, bool is_first_run) {
    VariableList parameters;
    find_parameters(program, &parameters);
    for (int rank = 0; rank < group->count; rank++)
        set_arguments(program, &parameters, &group->at[rank], rank);
    run_group(group);
    Failure failure = {0};
    for (int rank = 0; rank < group->count; rank++) {
        if (!failure.kind[0])
            failure = judge(program, &parameters, &group->at[rank], is_first_run && rank == 0);
        for (int i = 0; i < parameters.count; i++) {
            free(group->at[rank].args[i]);
            free(group->at[rank].fixture.lists[i].lengths);
        }
    }
    return failure;
}

static rdsl_status open_module(Fixture *fixture, const Program *program, const char *source,
                               const Variant *variant, rdsl_error *error) {
    char options[1024];
    int used = snprintf(options, sizeof options, "--arch=%s --device=%s,seed=%d%s", variant->arch,
                        test_device(), variant->schedule, variant->is_checked ? ",check=true --check" : "");
    for (const char *at = variant->compiling; *at; at++) options[used++] = *at == ',' ? ' ' : *at;
    options[used] = 0;
    for (int i = 0, left = variant->asks_for_strides ? 16 : 0; left && i < program->variable_count; i++) {
        const Variable *array = &program->variables[i];
        if (array->rank < 2 || array->is_list || array->storage > INOUT) continue;
        used += snprintf(options + used, sizeof options - (size_t)used, " --strided=%s", array->name);
        left--;
    }
    fixture_close(fixture);
    return fixture_try_open(fixture, source, options, error);
}

static Failure try_variant(Program *program, Fixture *fixture, const Variant *variant, bool is_first) {
    rdsl_error error;
    const char *settings = variant->launching[0] ? variant->launching + 1 : NULL;
    fixture->misalignment = variant->misalignment;
    fixture->spoils_written = true;
    fixture->stagger = variant->stagger;
    Group group;
    Failure failure = {0};
    if (open_group(&group, program->processes, fixture, settings, &error) != RDSL_OK)
        failure = failure_from(&error);
    for (int launch = 0; launch < variant->launches && !failure.kind[0]; launch++)
        failure = try_launch(program, &group, is_first && launch == 0);
    close_group(&group);
    return failure;
}

Failure try_program(Program *program, const Variant *variants, int count) {
    char *source = source_of(program);
    Fixture fixture = {0};
    Failure failure = {0};
    for (int i = 0; i < count && !failure.kind[0]; i++) {
        rdsl_error error;
        /* A print that is kept may change a loop's grouping. */
        bool regroups =
            i > 0 && variants[i].is_checked != variants[i - 1].is_checked && strstr(source, "print(");
        /* So may size_limit that of a scan, whose rows then do not look back, and that of a nest, whose rows
         * are then not cut for a cluster. */
        regroups |= i > 0 && strcmp(variants[i].compiling, variants[i - 1].compiling) != 0 &&
                    (program->has_nests || strstr(source, "so_far("));
        bool is_open = (i > 0 && testing_on_gpu()) ||
                       open_module(&fixture, program, source, &variants[i], &error) == RDSL_OK;
        failure =
            is_open ? try_variant(program, &fixture, &variants[i], i == 0 || regroups) : failure_from(&error);
        failure.variant = i;
        if (!is_open && program->keeps_circles && strstr(error.message, "depend on its own 'so_far'")) {
            failure = (Failure){0};
            break;
        }
    }
    fixture_close(&fixture);
    free(source);
    return failure;
}
