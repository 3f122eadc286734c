#include "tests/generator/trial.h"

#include "tests/support/suite.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static FILE *create_in(const char *folder, const char *name, const char *suffix) {
    char path[4200];
    snprintf(path, sizeof path, "%s/%s%s", folder, name, suffix);
    FILE *file = fopen(path, "wb");
    ck_assert_msg(file, "cannot create %s", path);
    return file;
}

static Value initial_item(const Variable *variable, int64_t index) {
    return decode_value(variable->type,
                        (const char *)variable->initial + (size_t)index * bytes_of_type(variable->type));
}

/* NumPy has no bf16, and f32 holds it. */
static void save_array(const Program *program, const Variable *array, const char *folder) {
    Type type = array->type == BF16 ? F32 : array->type;
    char header[118];
    int used = snprintf(header, sizeof header, "{'descr': '<%c%d', 'fortran_order': False, 'shape': (",
                        type_table[type].kind, type_table[type].bytes);
    for (int d = 0; d < array->rank; d++)
        used += snprintf(header + used, sizeof header - (size_t)used, "%" PRId64 ",",
                         program->extents[array->dimensions[d]]);
    snprintf(header + used, sizeof header - (size_t)used, ")}");
    FILE *file = create_in(folder, array->name, ".npy");
    fprintf(file, "\x93NUMPY%c%c%c%c%-117s\n", 1, 0, (int)sizeof header, 0, header);
    for (int64_t i = 0; i < array->length; i++) {
        char bytes[8];
        encode_value(type, initial_item(array, i), bytes);
        fwrite(bytes, bytes_of_type(type), 1, file);
    }
    ck_assert_int_eq(fclose(file), 0);
}

static void print_argument(const Program *program, const Variable *parameter, const char *folder,
                           FILE *report) {
    if (parameter->storage == OUTPUT || parameter->storage == SIZE) return;
    fprintf(report, " %s=", parameter->name);
    if (parameter->rank > 0) {
        save_array(program, parameter, folder);
        fprintf(report, "%s.npy", parameter->name);
    } else {
        fputs(shown_scalar(parameter->type, initial_item(parameter, 0).part[0]).text, report);
    }
}

static void print_settings(const char *settings, FILE *report) {
    for (const char *at = settings; *at; at++) fprintf(report, *at == ',' ? " --set " : "%c", *at);
}

void save_program(Program *program, const Variant *variant, FILE *report) {
    const char *temporary = getenv("TMPDIR");
    char folder[4096], *source = source_of(program);
    snprintf(folder, sizeof folder, "%s/rdsl-program-XXXXXX", temporary ? temporary : "/tmp");
    ck_assert_msg(mkdtemp(folder), "cannot create %s", folder);
    FILE *file = create_in(folder, "program", ".rdsl");
    fputs(source, file);
    ck_assert_int_eq(fclose(file), 0);
    fprintf(report, "%scd %s && rdslc run program.rdsl --device %s --arch %s --seed %d --repeat %d%s", source,
            folder, test_device(), variant->arch, variant->schedule, variant->launches,
            variant->is_checked ? " --check" : "");
    print_settings(variant->compiling, report);
    print_settings(variant->launching, report);
    for (Domain domain = ITEMS; domain <= BINS; domain++)
        fprintf(report, " %s=%" PRId64, size_of_domain(program, domain)->name, program->extents[domain]);
    VariableList parameters;
    find_parameters(program, &parameters);
    for (int i = 0; i < parameters.count; i++) print_argument(program, parameters.at[i], folder, report);
    fputs(variant->misalignment + variant->stagger
              ? "\n(The arrays were misaligned, which that command does not repeat.)\n"
              : "\n",
          report);
    free(source);
}
