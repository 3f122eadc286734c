/* A program of the first release, which must build and pass on every later one.
 *
 *     client DEVICE */
#include "client.h"

#include <rdslc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define MUST(call) EXPECT((call) == RDSL_OK)

static rdsl_error error;
static rdsl_context *context;
static rdsl_module *module;

static const float numbers[4] = {1, 1, 2, 4};
static const int64_t four[1] = {4};

static void expect(bool holds, const char *text, int line) {
    if (holds) return;
    fprintf(stderr, "client.c:%d: expected %s\nthe last error: %s\n", line, text, error.message);
    exit(EXIT_FAILURE);
}

static bool same(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

/* ---- Device memory ---- */

static void *allocations[32];
static size_t allocation_count;

static void *room_for(size_t bytes) {
    MUST(rdsl_alloc(context, bytes, &allocations[allocation_count], &error));
    return allocations[allocation_count++];
}

static void *upload(const void *from, size_t bytes) {
    void *memory = room_for(bytes);
    MUST(rdsl_copy_to_device(context, NULL, memory, from, bytes, &error));
    return memory;
}

static bool holds(const void *memory, const void *expected, size_t bytes) {
    char got[64];
    MUST(rdsl_copy_to_host(context, NULL, got, memory, bytes, &error));
    return memcmp(got, expected, bytes) == 0;
}

static rdsl_kernel *kernel_named(const char *name, const char *settings) {
    rdsl_kernel *kernel;
    MUST(rdsl_kernel_create(module, name, settings, &kernel, &error));
    return kernel;
}

/* ---- librdsl ---- */

static void describe_the_device(const char *name) {
    const rdsl_device_info *device = rdsl_context_device(context);
    EXPECT(device->kind == (same(name, "cpu") ? RDSL_DEVICE_CPU : RDSL_DEVICE_CUDA));
    EXPECT(device->name[0] && !device->fallback_reason && device->ordinal >= 0);
    EXPECT(device->architecture >= 60 && device->multiprocessors > 0 && device->shared_bytes >= 48 << 10);
    EXPECT(device->cache_bytes >= 0 && device->memory_bytes > 1 << 20 && device->peak_bandwidth >= 0);
}

static void describe_the_module(void) {
    const rdsl_module_info *info = rdsl_module_describe(module);
    EXPECT(info->format >= 1 && info->format <= RDSL_MODULE_FORMAT);
    EXPECT(strstr(info->source, "client.rdsl") != NULL);
    EXPECT(info->kernel_count == 4 && info->struct_count == 3 && info->structs[0]->type == RDSL_STRUCT);

    const rdsl_signature *survey = info->kernels[1];
    EXPECT(same(survey->name, "survey") && survey->block_size > 0 && survey->param_count == 6);
    EXPECT(survey->size_count == 2 && same(survey->sizes[0], "n") && same(survey->sizes[1], "k"));
    const rdsl_param *const *params = survey->params;
    EXPECT(same(params[0]->name, "samples") && params[0]->rank == 1 && same(params[0]->dimensions[0], "n"));
    EXPECT(params[0]->access == RDSL_IN && params[1]->access == RDSL_VALUE);
    EXPECT(params[2]->access == RDSL_OUT && params[5]->access == RDSL_INOUT);
    EXPECT(params[4]->counted_by == -1 && info->kernels[2]->params[1]->counted_by == 2);

    const rdsl_layout *sample = params[0]->layout;
    EXPECT(same(sample->name, "Sample") && sample->size == sizeof(client_Sample) && sample->alignment == 8);
    const rdsl_field *weight = sample->fields[sample->field_count - 1];
    EXPECT(same(weight->name, "weight") && weight->offset == offsetof(client_Sample, weight));
    EXPECT(weight->layout->type == RDSL_F64);
}

static void name_the_enumerators(void) {
#define NAMED(status)                                                                                        \
    { status, #status }
    static const struct {
        rdsl_status status;
        const char *name;
    } statuses[] = {
        NAMED(RDSL_OK),
        NAMED(RDSL_INVALID_ARGUMENT),
        NAMED(RDSL_WRONG_TYPE),
        NAMED(RDSL_WRONG_SHAPE),
        NAMED(RDSL_INVALID_SETTING),
        NAMED(RDSL_INVALID_MODULE),
        NAMED(RDSL_NEWER_MODULE),
        NAMED(RDSL_NOT_FOUND),
        NAMED(RDSL_NO_DEVICE),
        NAMED(RDSL_OUT_OF_MEMORY),
        NAMED(RDSL_UNSUPPORTED),
        NAMED(RDSL_NOT_CAPTURABLE),
        NAMED(RDSL_DEVICE_ERROR),
        NAMED(RDSL_FAULT),
        NAMED(RDSL_CHECK_FAILED),
        NAMED(RDSL_EXCHANGE_FAILED),
        NAMED(RDSL_CANCELLED),
    };
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        EXPECT(same(rdsl_status_name(statuses[i].status), statuses[i].name));
    static const struct {
        rdsl_type type;
        const char *name;
    } types[] = {
        {RDSL_BOOL, "bool"}, {RDSL_I8, "i8"},   {RDSL_U8, "u8"},   {RDSL_I16, "i16"}, {RDSL_U16, "u16"},
        {RDSL_I32, "i32"},   {RDSL_U32, "u32"}, {RDSL_I64, "i64"}, {RDSL_U64, "u64"}, {RDSL_F16, "f16"},
        {RDSL_BF16, "bf16"}, {RDSL_F32, "f32"}, {RDSL_F64, "f64"},
    };
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        EXPECT(same(rdsl_type_layout(types[i].type)->name, types[i].name));
    EXPECT(!rdsl_type_layout(RDSL_STRUCT));
}

static void pass_structs(const char *settings) {
    const client_Sample samples[3] = {{2, {0, 1}, 0.5}, {0, {-3, 2}, 7}, {2, {4, 9}, 7}};
    const client_Box margin = {1, 2}, extent = {-4, 11};
    const client_argmax_f64 heaviest = {.value = 7, .index = 1};
    const int64_t tags[3] = {1, 0, 2}, seen_before = 10, seen = 13;
    void *got[] = {room_for(sizeof extent), room_for(sizeof heaviest), room_for(sizeof tags),
                   upload(&seen_before, sizeof seen)};
    rdsl_kernel *kernel = kernel_named("survey", settings);
    MUST(client_survey(kernel, NULL, 3, 3, upload(samples, sizeof samples), margin, got[0], got[1], got[2],
                       got[3], &error));
    MUST(rdsl_wait(kernel, NULL, &error));
    EXPECT(holds(got[0], &extent, sizeof extent) && holds(got[1], &heaviest, sizeof heaviest));
    EXPECT(holds(got[2], tags, sizeof tags) && holds(got[3], &seen, sizeof seen));
    rdsl_kernel_free(kernel);
}

static void launch_in_a_lent_workspace(void) {
    rdsl_kernel *kernel =
        kernel_named("normalize", "grid_size=3,use_cooperative=false,use_software_barrier=false");
    EXPECT(same(rdsl_kernel_signature(kernel)->name, "normalize"));
    const int64_t dense[1] = {1};
    rdsl_arg args[2] = {{RDSL_F32, 1, upload(numbers, sizeof numbers), four, dense, 0}, {.type = RDSL_F32}};
    const rdsl_size size = {.name = "n", .value = 4};
    const rdsl_call call = {.args = args, .arg_count = 2, .sizes = &size, .size_count = 1};
    rdsl_shape shapes[2];
    MUST(rdsl_kernel_shapes(kernel, &call, shapes, &error));
    EXPECT(shapes[1].rank == 1 && shapes[1].lengths[0] == 4 && shapes[1].bytes == sizeof numbers);
    args[1] = (rdsl_arg){.type = RDSL_F32, .rank = 1, .data = room_for(shapes[1].bytes), .shape = four};

    size_t bytes;
    MUST(rdsl_kernel_workspace_size(kernel, &call, &bytes, &error));
    rdsl_kernel_lend_workspace(kernel, room_for(bytes), bytes);
    MUST(rdsl_launch(kernel, NULL, &call, &error));
    MUST(rdsl_wait(kernel, NULL, &error));
    EXPECT(holds(args[1].data, (float[]){0.125F, 0.125F, 0.25F, 0.5F}, sizeof numbers));

    const rdsl_launch_info *launch = rdsl_kernel_last_launch(kernel);
    EXPECT(launch->grid_size == 3 && launch->block_size == rdsl_kernel_signature(kernel)->block_size);
    EXPECT(launch->launches > 1 && same(launch->barrier_mode, "launches"));
    EXPECT(launch->workspace_bytes > 0 && launch->workspace_bytes <= bytes && launch->shared_bytes < 1 << 20);

    args[0].type = RDSL_F64;
    EXPECT(rdsl_launch(kernel, NULL, &call, &error) == RDSL_WRONG_TYPE && strstr(error.message, "'x'"));
    args[0] = args[1];
    EXPECT(rdsl_launch(kernel, NULL, &call, NULL) == RDSL_INVALID_ARGUMENT);
    args[0].shape = dense;
    EXPECT(rdsl_launch(kernel, NULL, &call, &error) == RDSL_WRONG_SHAPE && error.status == RDSL_WRONG_SHAPE);
    rdsl_kernel_free(kernel);
}

static void recover_from_a_fault(void) {
    rdsl_kernel *kernel = kernel_named("pick", NULL);
    float *x = upload(numbers, sizeof numbers), *y = room_for(sizeof numbers);
    MUST(client_pick(kernel, NULL, 2, 2, x, 2, y, &error));
    EXPECT(rdsl_wait(kernel, NULL, &error) == RDSL_FAULT && strstr(error.message, "client.rdsl:37:"));
    MUST(client_pick(kernel, NULL, 2, 2, x, 1, y, &error));
    MUST(rdsl_wait(kernel, NULL, &error));
    EXPECT(holds(y, numbers + 2, 2 * sizeof(float)));
    rdsl_kernel_free(kernel);
}

/* As if the other process had the same data. */
static int gather_with_a_twin(void *user, const void *send, void *receive, size_t bytes) {
    ++*(int *)user;
    memcpy(receive, send, bytes);
    memcpy((char *)receive + bytes, send, bytes);
    return 0;
}

static void join_processes(void) {
    rdsl_kernel *kernel = kernel_named("normalize", NULL);
    rdsl_all_gather_fn *gather = gather_with_a_twin;
    int gathers = 0;
    float *y = room_for(sizeof numbers);
    MUST(rdsl_kernel_set_processes(kernel, 1, 2, gather, &gathers, &error));
    MUST(client_normalize(kernel, NULL, 4, upload(numbers, sizeof numbers), y, &error));
    EXPECT(gathers > 0 && holds(y, (float[]){0.0625F, 0.0625F, 0.125F, 0.25F}, sizeof numbers));
    rdsl_kernel_free(kernel);
}

static rdsl_status copy_first_half_up(void *user, rdsl_stream stream, rdsl_error *failure) {
    float *x = user;
    return rdsl_copy_on_device(context, stream, x + 2, x, 2 * sizeof *x, failure);
}

static void time_some_work(void) {
    rdsl_work_fn *work = copy_first_half_up;
    float *x = upload(numbers, sizeof numbers);
    double seconds = -1;
    MUST(rdsl_time(context, work, x, &seconds, &error));
    EXPECT(seconds >= 0 && holds(x, (float[]){1, 1, 1, 1}, sizeof numbers));
}

static void be_refused(void) {
    rdsl_kernel *kernel;
    rdsl_module *other;
    EXPECT(rdsl_kernel_create(module, "absent", NULL, &kernel, &error) == RDSL_NOT_FOUND && !kernel);
    EXPECT(rdsl_kernel_create(module, "pick", "block_size=64", &kernel, &error) == RDSL_INVALID_SETTING);
    EXPECT(rdsl_module_load(NULL, "text", &other, &error) == RDSL_INVALID_MODULE && !other);
    EXPECT(rdsl_module_load(NULL, "//! rdsl-module 9999", &other, &error) == RDSL_NEWER_MODULE);
}

/* ---- librdslc ---- */

static void *allocate_counted(void *blocks, size_t bytes) {
    ++*(int *)blocks;
    return malloc(bytes);
}

static void release_counted(void *blocks, void *memory) {
    --*(int *)blocks;
    free(memory);
}

static int cancel(void *user, int64_t done, int64_t total) {
    (void)user;
    return done < total;
}

/* On the CPU device, which takes host memory. */
static void check_and_cancel(const char *text) {
    rdsl_context *checker;
    rdsl_module *compiled;
    rdsl_kernel *kernel;
    MUST(rdsl_context_create("cpu,seed=7,check=true", &checker, &error));
    MUST(rdsl_module_load(checker, text, &compiled, &error));
    MUST(rdsl_kernel_create(compiled, NULL, NULL, &kernel, &error));
    rdsl_module_free(compiled);
    EXPECT(rdsl_kernel_signature(kernel)->block_size == 64);

    int64_t rounds = 1, last = -1;
    const rdsl_arg args[2] = {{.type = RDSL_I64, .data = &rounds}, {.type = RDSL_I64, .data = &last}};
    const rdsl_call call = {args, 2, NULL, 0};
    MUST(rdsl_launch(kernel, NULL, &call, &error));
    MUST(rdsl_wait(kernel, NULL, &error));
    EXPECT(last == 5);
    rounds = 2;
    MUST(rdsl_launch(kernel, NULL, &call, &error));
    EXPECT(rdsl_wait(kernel, NULL, &error) == RDSL_CHECK_FAILED && strstr(error.message, "inline.rdsl:2:"));

    rdsl_progress_fn *progress = cancel;
    rdsl_context_set_progress(checker, progress, NULL);
    rounds = -1;
    EXPECT(rdsl_launch(kernel, NULL, &call, &error) == RDSL_CANCELLED);
    rdsl_context_free(checker);
    rdsl_kernel_free(kernel);
}

static void compile_source(void) {
    const char *source = "const FIRST = 0; kernel k(rounds: i64, out last: i64) {\n"
                         "    forall i in 0..rounds { last = FIRST + i; }\n"
                         "    if rounds < 0 { last = 0; while last < 1 << 40 { last += 1; } }\n"
                         "}\n";
    const char *define = "FIRST=5", *setting = "block_size=64";
    int blocks = 0;
    const rdslc_allocator allocator = {
        .allocate = allocate_counted, .release = release_counted, .context = &blocks};
    rdslc_options options = {.size = sizeof options,
                             .path = "inline.rdsl",
                             .arch = rdslc_arch_for(80),
                             .defines = &define,
                             .define_count = 1,
                             .settings = &setting,
                             .setting_count = 1,
                             .emit = RDSLC_EMIT_PTX,
                             .for_checking = 1,
                             .pass = NULL,
                             .allocator = &allocator};
    rdslc_result *result;
    EXPECT(rdslc_compile(source, strlen(source), &options, &result) == RDSLC_OK && blocks > 0);
    EXPECT(strstr(rdslc_result_output(result), ".target sm_80") != NULL);
    check_and_cancel(rdslc_result_output(result));
    rdslc_result_free(result);
    EXPECT(blocks == 0);

    for (int i = 0; i < 2; i++) {
        options.emit = i ? RDSLC_EMIT_IR : RDSLC_EMIT_AST;
        EXPECT(rdslc_compile(source, strlen(source), &options, &result) == RDSLC_OK);
        EXPECT(!strstr(rdslc_result_output(result), ".target"));
        rdslc_result_free(result);
    }
}

static void read_diagnostics(void) {
    const char *source = "kernel k(out total: f32) {\n    totl = 1;\n}\n";
    rdslc_result *result;
    EXPECT(rdslc_compile(source, strlen(source), NULL, &result) == RDSLC_INVALID_SOURCE);
    EXPECT(!rdslc_result_output(result) && strstr(rdslc_result_report(result, 0), ":2:5: error: "));
    EXPECT(!rdslc_result_diagnostic(result, rdslc_result_diagnostic_count(result)));
    const rdslc_diagnostic *first = rdslc_result_diagnostic(result, 0);
    EXPECT(first->severity == RDSLC_SEVERITY_ERROR && first->line == 2 && first->column == 5);
    EXPECT(first->end_line == 2 && first->end_column == 9);
    EXPECT(strstr(first->message, "totl") && strstr(first->hint, "total"));
    rdslc_result_free(result);
    EXPECT(rdslc_compile(source, 1, NULL, NULL) == RDSLC_INVALID_ARGUMENT);
    EXPECT(strstr(rdslc_status_string(RDSLC_OUT_OF_MEMORY), "memory") != NULL);
}

static void list_the_settings(void) {
    const rdslc_setting *block_size = rdslc_setting_find("block_size"),
                        *combine = rdslc_setting_find("combine");
    EXPECT(block_size->stage == RDSLC_STAGE_COMPILING && block_size->least == 1 && block_size->most >= 1024);
    EXPECT(combine->stage == RDSLC_STAGE_LAUNCHING && same(combine->choices[1], "host") &&
           combine->summary[0]);
    EXPECT(rdslc_setting_find("threads")->stage == RDSLC_STAGE_SOURCE);
    size_t count = 0;
    for (const rdslc_setting *setting; (setting = rdslc_setting_at(count)); count++)
        EXPECT(rdslc_setting_find(setting->key) == setting);
    EXPECT(count >= 19);
}

int main(int argc, char **argv) {
    EXPECT(argc == 2 && same(rdsl_version(), rdslc_version()));
    MUST(rdsl_context_create(argv[1], &context, &error));
    MUST(rdsl_module_load(context, client_module, &module, &error));
    describe_the_device(argv[1]);
    describe_the_module();
    name_the_enumerators();
    pass_structs(NULL);
    pass_structs("combine=host,num_slots=4");
    launch_in_a_lent_workspace();
    recover_from_a_fault();
    join_processes();
    time_some_work();
    be_refused();
    compile_source();
    read_diagnostics();
    list_the_settings();
    while (allocation_count > 0) rdsl_free(context, allocations[--allocation_count]);
    rdsl_module_free(module);
    rdsl_context_free(context);
    printf("passed with the headers of %s\n", RDSL_VERSION);
    return EXIT_SUCCESS;
}
