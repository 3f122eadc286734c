#include "tests/support/fixture.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/rdslc.h"
#include "tests/support/suite.h"

enum { MOST_OPTIONS = 32 };

static rdsl_error failure;

static void must(rdsl_status status) {
    if (status != RDSL_OK) ck_abort_msg("%s", failure.message);
}

static rdslc_result *compile_with(const char *source, const char *option_list) {
    const char *defines[MOST_OPTIONS], *settings[MOST_OPTIONS];
    rdslc_options options = {.size = sizeof options, .defines = defines, .settings = settings};
    char *words = strdup(option_list ? option_list : ""), *rest;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        ck_assert_uint_lt(options.define_count + options.setting_count, MOST_OPTIONS);
        if (strncmp(word, "-D", 2) == 0)
            defines[options.define_count++] = word + 2;
        else
            settings[options.setting_count++] = word;
    }
    rdslc_result *result;
    rdslc_status status = rdslc_compile(source, strlen(source), &options, &result);
    free(words);
    if (status != RDSLC_OK)
        ck_abort_msg("%.2000s", result ? rdslc_result_report(result, 0) : rdslc_status_string(status));
    return result;
}

Fixture fixture_open(const char *source, const char *options) {
    Fixture fixture = {0};
    rdsl_module *module;
    rdslc_result *result = compile_with(source, options);
    must(rdsl_context_create(test_device(), &fixture.context, &failure));
    must(rdsl_module_load(fixture.context, rdslc_result_output(result), &module, &failure));
    must(rdsl_kernel_create(module, NULL, NULL, &fixture.kernel, &failure));
    rdsl_module_free(module);
    rdslc_result_free(result);
    return fixture;
}

void fixture_close(Fixture *fixture) {
    rdsl_kernel_free(fixture->kernel);
    rdsl_context_free(fixture->context);
}

static void describe_call(Fixture *fixture, const int64_t *values, void *const *data, rdsl_arg *args,
                          rdsl_size *sizes) {
    const rdsl_signature *signature = rdsl_kernel_signature(fixture->kernel);
    ck_assert(signature->param_count <= FIXTURE_MOST_ARGS && signature->size_count <= FIXTURE_MOST_ARGS);
    for (size_t i = 0; i < signature->size_count; i++) sizes[i] = (rdsl_size){signature->sizes[i], values[i]};
    for (size_t i = 0; i < signature->param_count; i++) {
        const rdsl_param *param = signature->params[i];
        args[i] = (rdsl_arg){param->layout->type, param->rank, data[i], .struct_size = param->layout->size};
    }
}

rdsl_status fixture_try(Fixture *fixture, const int64_t *size_values, void *const *data, rdsl_error *error) {
    const rdsl_signature *signature = rdsl_kernel_signature(fixture->kernel);
    rdsl_arg args[FIXTURE_MOST_ARGS];
    rdsl_size sizes[FIXTURE_MOST_ARGS];
    void *memory[FIXTURE_MOST_ARGS] = {0};
    rdsl_call call = {args, signature->param_count, sizes, signature->size_count};
    describe_call(fixture, size_values, data, args, sizes);
    must(rdsl_kernel_shapes(fixture->kernel, &call, fixture->shapes, &failure));

    for (size_t i = 0; i < call.arg_count; i++) {
        const rdsl_param *param = signature->params[i];
        size_t bytes = fixture->shapes[i].bytes, skipped = fixture->misalignment * param->layout->size;
        if (param->access == RDSL_VALUE || bytes == 0) continue;
        must(rdsl_alloc(fixture->context, skipped + bytes, &memory[i], &failure));
        void *start = (char *)memory[i] + skipped;
        args[i].data = start;
        if (param->access != RDSL_OUT)
            must(rdsl_copy_to_device(fixture->context, NULL, start, data[i], bytes, &failure));
    }
    rdsl_status status = rdsl_launch(fixture->kernel, NULL, &call, error);
    if (status == RDSL_OK) status = rdsl_wait(fixture->kernel, NULL, error);
    for (size_t i = 0; i < call.arg_count; i++) {
        size_t bytes = fixture->shapes[i].bytes;
        if (status == RDSL_OK && memory[i] && signature->params[i]->access != RDSL_IN)
            must(rdsl_copy_to_host(fixture->context, NULL, data[i], args[i].data, bytes, &failure));
        rdsl_free(fixture->context, memory[i]);
    }
    return status;
}

void fixture_run(Fixture *fixture, const int64_t *size_values, void *const *data) {
    must(fixture_try(fixture, size_values, data, &failure));
}
