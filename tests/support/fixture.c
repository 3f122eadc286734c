#include "tests/support/fixture.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/rdslc.h"
#include "tests/support/suite.h"

enum { MOST_OPTIONS = 32 };

static rdsl_error failure;

static void must(rdsl_status status) {
    if (status != RDSL_OK) ck_abort_msg("%s", failure.message);
}

static const char *after(const char *prefix, const char *word) {
    return strncmp(word, prefix, strlen(prefix)) == 0 ? word + strlen(prefix) : NULL;
}

static const char *arch_for(const rdsl_context *context) {
    const rdsl_device_info *info = rdsl_context_device(context);
    return info->kind == RDSL_DEVICE_CUDA ? rdslc_arch_for(info->architecture) : NULL;
}

/* Also opens the device, if `context` is not NULL. */
static rdslc_result *compile_with(const char *source, char *words, rdsl_context **context) {
    const char *device = test_device();
    const char *defines[MOST_OPTIONS], *settings[MOST_OPTIONS], *strided[MOST_OPTIONS];
    rdslc_options options = {
        .size = sizeof options, .defines = defines, .settings = settings, .strided = strided};
    char *rest;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        ck_assert_uint_lt(options.define_count + options.setting_count + options.strided_count, MOST_OPTIONS);
        if (after("-D", word))
            defines[options.define_count++] = after("-D", word);
        else if (after("--arch=", word))
            options.arch = after("--arch=", word);
        else if (after("--device=", word))
            device = after("--device=", word);
        else if (after("--strided=", word))
            strided[options.strided_count++] = after("--strided=", word);
        else if (after("--check", word))
            options.for_checking = 1;
        else
            settings[options.setting_count++] = word;
    }
    if (context) must(rdsl_context_create(device, context, &failure));
    if (context && !options.arch) options.arch = arch_for(*context);
    rdslc_result *result;
    rdslc_status status = rdslc_compile(source, strlen(source), &options, &result);
    if (!result) ck_abort_msg("%s", rdslc_status_string(status));
    return result;
}

rdsl_status fixture_try_open(Fixture *fixture, const char *source, const char *options, rdsl_error *error) {
    char *words = strdup(options ? options : "");
    *fixture = (Fixture){0};
    rdslc_result *result = compile_with(source, words, &fixture->context);
    rdsl_status status;
    if (rdslc_result_output(result)) {
        status = rdsl_module_load(fixture->context, rdslc_result_output(result), &fixture->module, error);
    } else {
        status = error->status = RDSL_INVALID_MODULE;
        snprintf(error->message, sizeof error->message, "%s", rdslc_result_report(result, 0));
    }
    if (status == RDSL_OK) status = rdsl_kernel_create(fixture->module, NULL, NULL, &fixture->kernel, error);
    rdslc_result_free(result);
    free(words);
    return status;
}

Fixture fixture_open(const char *source, const char *options) {
    Fixture fixture;
    must(fixture_try_open(&fixture, source, options, &failure));
    return fixture;
}

char *fixture_compile(const char *source, const char *options) {
    char *words = strdup(options ? options : "");
    rdslc_result *result = compile_with(source, words, NULL);
    free(words);
    if (!rdslc_result_output(result)) ck_abort_msg("%s", rdslc_result_report(result, 0));
    char *text = strdup(rdslc_result_output(result));
    rdslc_result_free(result);
    return text;
}

void fixture_configure(Fixture *fixture, const char *settings) {
    rdsl_kernel_free(fixture->kernel);
    must(rdsl_kernel_create(fixture->module, NULL, settings, &fixture->kernel, &failure));
}

void fixture_close(Fixture *fixture) {
    rdsl_kernel_free(fixture->kernel);
    rdsl_module_free(fixture->module);
    rdsl_context_free(fixture->context);
}

static void point_members(const FixtureList *list, rdsl_arg *members, const rdsl_param *param,
                          const char *start) {
    for (int64_t i = 0; i < list->count; i++) {
        const char *data = list->lengths[i] ? start + (size_t)(i * list->pitch) * param->layout->size : NULL;
        members[i] = (rdsl_arg){param->layout->type, 1, data, .shape = &list->lengths[i]};
    }
}

static void describe_call(Fixture *fixture, const int64_t *values, void *const *data, rdsl_arg *args,
                          rdsl_size *sizes, rdsl_arg **members) {
    const rdsl_signature *signature = rdsl_kernel_signature(fixture->kernel);
    ck_assert(signature->param_count <= FIXTURE_MOST_ARGS && signature->size_count <= FIXTURE_MOST_ARGS);
    for (size_t i = 0; i < signature->size_count; i++) sizes[i] = (rdsl_size){signature->sizes[i], values[i]};
    for (size_t i = 0; i < signature->param_count; i++) {
        const rdsl_param *param = signature->params[i];
        args[i] = (rdsl_arg){param->layout->type, param->rank, data[i], .struct_size = param->layout->size};
        if (!param->is_list) continue;
        args[i].data = members[i] = calloc((size_t)fixture->lists[i].count + 1, sizeof(rdsl_arg));
        if (!members[i]) abort();
        args[i].shape = &fixture->lists[i].count;
        point_members(&fixture->lists[i], members[i], param, data[i]);
    }
}

/* How an array lies on the device: a strided one has `misalignment` items more in each row. */
typedef struct Rows {
    size_t count, bytes, pitch;
    int64_t strides[RDSL_MAX_RANK];
} Rows;

static Rows rows_of(const Fixture *fixture, const rdsl_param *param, size_t index) {
    const rdsl_shape *shape = &fixture->shapes[index];
    if (param->is_list) {
        size_t bytes = (size_t)fixture->lists[index].pitch * param->layout->size;
        return (Rows){(size_t)fixture->lists[index].count, bytes, bytes, {0}};
    }
    if (!param->is_strided || !shape->bytes) return (Rows){1, shape->bytes, shape->bytes, {0}};
    int last = shape->rank - 1;
    Rows rows = {.bytes = (size_t)shape->lengths[last] * param->layout->size};
    rows.count = shape->bytes / rows.bytes;
    rows.pitch = rows.bytes + fixture->misalignment * param->layout->size;
    rows.strides[last] = 1;
    rows.strides[last - 1] = (int64_t)(rows.pitch / param->layout->size);
    for (int d = last - 1; d-- > 0;) rows.strides[d] = rows.strides[d + 1] * shape->lengths[d + 1];
    return rows;
}

static void copy_rows(const Fixture *fixture, const Rows *rows, char *host, char *device, bool is_to_host) {
    size_t bytes = rows->count * rows->pitch;
    char *padded = rows->pitch == rows->bytes ? host : calloc(bytes, 1);
    if (!padded) abort();
    if (is_to_host) must(rdsl_copy_to_host(fixture->context, NULL, padded, device, bytes, &failure));
    for (size_t r = 0; padded != host && r < rows->count; r++) {
        char *own = host + r * rows->bytes, *spread = padded + r * rows->pitch;
        memcpy(is_to_host ? own : spread, is_to_host ? spread : own, rows->bytes);
    }
    if (!is_to_host) must(rdsl_copy_to_device(fixture->context, NULL, device, padded, bytes, &failure));
    if (padded != host) free(padded);
}

rdsl_status fixture_try(Fixture *fixture, const int64_t *size_values, void *const *data, rdsl_error *error) {
    const rdsl_signature *signature = rdsl_kernel_signature(fixture->kernel);
    rdsl_arg args[FIXTURE_MOST_ARGS], *members[FIXTURE_MOST_ARGS] = {0};
    rdsl_size sizes[FIXTURE_MOST_ARGS];
    void *memory[FIXTURE_MOST_ARGS] = {0};
    char *starts[FIXTURE_MOST_ARGS] = {0};
    Rows rows[FIXTURE_MOST_ARGS];
    rdsl_call call = {args, signature->param_count, sizes, signature->size_count};
    describe_call(fixture, size_values, data, args, sizes, members);
    must(rdsl_kernel_shapes(fixture->kernel, &call, fixture->shapes, &failure));
    must(rdsl_kernel_written(fixture->kernel, &call, fixture->written, &failure));

    for (size_t i = 0; i < call.arg_count; i++) {
        const rdsl_param *param = signature->params[i];
        rows[i] = rows_of(fixture, param, i);
        size_t bytes = rows[i].count * rows[i].pitch;
        size_t skipped = (fixture->misalignment + i * fixture->stagger) * param->layout->size;
        if (param->access == RDSL_VALUE || bytes == 0) continue;
        must(rdsl_alloc(fixture->context, skipped + bytes, &memory[i], &failure));
        starts[i] = (char *)memory[i] + skipped;
        if (members[i])
            point_members(&fixture->lists[i], members[i], param, starts[i]);
        else
            args[i].data = starts[i];
        if (param->is_strided) args[i].strides = rows[i].strides;
        if (fixture->spoils_written && fixture->written[i]) memset(data[i], 0xa5, fixture->shapes[i].bytes);
        /* Outputs too, so that a missing store does not find an earlier run's result. */
        copy_rows(fixture, &rows[i], data[i], starts[i], false);
    }
    rdsl_status status = rdsl_launch(fixture->kernel, NULL, &call, error);
    if (status == RDSL_OK) status = rdsl_wait(fixture->kernel, NULL, error);
    for (size_t i = 0; i < call.arg_count; i++) {
        if ((status == RDSL_OK || status == RDSL_FAULT) && memory[i] &&
            signature->params[i]->access != RDSL_IN)
            copy_rows(fixture, &rows[i], data[i], starts[i], true);
        rdsl_free(fixture->context, memory[i]);
        free(members[i]);
    }
    return status;
}

void fixture_run(Fixture *fixture, const int64_t *size_values, void *const *data) {
    must(fixture_try(fixture, size_values, data, &failure));
}
