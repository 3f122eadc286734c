/* Any text as a module, as it is and with a true checksum in each format. What loads is planned and launched,
 * on a device that runs nothing and reports a fault. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/context.h"
#include "runtime/description.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters): the device table fixes the signatures */

static void ignore_device(Device *device) {}
static void ignore_code(Device *device, void *code) {}
static void release(Device *device, void *memory) {
    free(memory);
}

static rdsl_status allocate(Device *device, size_t bytes, void **memory, rdsl_error *error) {
    *memory = bytes <= 1 << 20 ? malloc(bytes) : NULL;
    return *memory ? RDSL_OK : fail_out_of_memory(error);
}

static rdsl_status zero(Device *device, rdsl_stream stream, void *memory, size_t bytes, rdsl_error *error) {
    memset(memory, 0, bytes);
    return RDSL_OK;
}

static rdsl_status load(Device *device, const char *text, void **code, rdsl_error *error) {
    *code = device;
    return RDSL_OK;
}

static rdsl_status find(Device *device, void *code, const char *entry, void **function, rdsl_error *error) {
    *function = code;
    return RDSL_OK;
}

static rdsl_status capacity(Device *device, void *function, CapacityQuery query, int64_t *blocks,
                            rdsl_error *error) {
    *blocks = (int64_t)2 * query.cluster_size * query.multiprocessors;
    return RDSL_OK;
}

static rdsl_status cluster_limit(Device *device, int *blocks, rdsl_error *error) {
    *blocks = PORTABLE_CLUSTER_SIZE;
    return RDSL_OK;
}

/* Failing also ends a call that asks for any number of launches. */
static rdsl_status launch(Device *device, const Launch *launch, rdsl_error *error) {
    ((StatusRecord *)launch->regions[launch->region_count - 1].start)->fault = 1;
    return rdsl_fail(error, RDSL_CANCELLED, "nothing runs here");
}

/* NOLINTEND(misc-unused-parameters) */

static const DeviceOps idle_ops = {ignore_device,
                                   allocate,
                                   release,
                                   .zero = zero,
                                   .load = load,
                                   .unload = ignore_code,
                                   .find = find,
                                   .capacity = capacity,
                                   .cluster_limit = cluster_limit,
                                   .launch = launch};

enum { MOST = 16 };

/* The arrays of a list that is parameter `index`, however many the module asks for. */
static const rdsl_arg *list_members(size_t index, rdsl_type type, const int64_t *length) {
    static rdsl_arg members[MOST][RDSL_MAX_LIST];
    for (size_t i = 0; i < RDSL_MAX_LIST; i++)
        members[index][i] = (rdsl_arg){type, 1, (void *)(((index + 1) << 40) + (i << 16)), length};
    return members[index];
}

static void try_call(rdsl_kernel *kernel, int64_t size) {
    static int64_t value[1 << 13];
    const rdsl_signature *signature = rdsl_kernel_signature(kernel);
    if (signature->param_count > MOST || signature->size_count > MOST) return;
    rdsl_arg args[MOST];
    rdsl_size sizes[MOST];
    rdsl_error error;
    value[0] = size;
    for (size_t i = 0; i < signature->size_count; i++) sizes[i] = (rdsl_size){signature->sizes[i], size};
    for (size_t i = 0; i < signature->param_count; i++) {
        const rdsl_param *param = signature->params[i];
        args[i] = (rdsl_arg){param->layout->type, param->rank,
                             param->access == RDSL_VALUE ? value : (void *)((i + 1) << 40),
                             .struct_size = param->layout->size};
        if (param->is_list) args[i].data = list_members(i, param->layout->type, value);
        if (size == 4)
            args[i].shape = args[i].strides = memcpy(value + 1, (int64_t[]){4, 4, 1, 1}, 4 * sizeof *value);
    }
    rdsl_call call = {args, signature->param_count, sizes, signature->size_count};
    (void)rdsl_kernel_workspace_size(kernel, &call, &(size_t){0}, &error);
    (void)rdsl_kernel_plan(kernel, &call, &(rdsl_launch_info){0}, &error);
    (void)rdsl_launch(kernel, NULL, &call, &error);
    (void)rdsl_wait(kernel, NULL, &error);
}

static void try_module(rdsl_context *context, const char *text) {
    rdsl_error error;
    rdsl_module *module;
    rdsl_kernel *kernel;
    if (rdsl_module_load(context, text, &module, &error) != RDSL_OK) return;
    const rdsl_module_info *info = rdsl_module_describe(module);
    for (size_t i = 0; i < info->kernel_count; i++) {
        if (rdsl_kernel_create(module, info->kernels[i]->name, "combine=device", &kernel, &error) != RDSL_OK)
            continue;
        const int64_t sizes[] = {0, 4, 1000, INT64_MAX};
        for (size_t j = 0; j < sizeof sizes / sizeof *sizes; j++) try_call(kernel, sizes[j]);
        rdsl_kernel_free(kernel);
    }
    rdsl_module_free(module);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { FIRST_LINE = sizeof "//! rdsl-module 1 0123456789abcdef" };
    Device device = {&idle_ops,
                     {.name = "idle", .multiprocessors = 4, .shared_bytes = 1 << 16},
                     .newest_target = 90,
                     .launches_cooperatively = true};
    rdsl_context *context;
    if (rdsl_context_adopt(&device, &context, NULL) != RDSL_OK) abort();
    char *text = calloc(FIRST_LINE + size + 1, 1), *body = memcpy(text + FIRST_LINE, data, size);
    try_module(context, body);
    for (int format = 1; format <= RDSL_MODULE_FORMAT; format++) {
        snprintf(text, FIRST_LINE, "//! rdsl-module %c %016" PRIx64, '0' + format, rdsl_checksum(body));
        body[-1] = '\n';
        try_module(context, text);
    }
    free(text);
    rdsl_context_free(context);
    return 0;
}
