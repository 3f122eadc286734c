/* Making, questioning and freeing a kernel handle. */
#include "runtime/kernel.h"

#include <stdlib.h>
#include <string.h>

static rdsl_status find_kernel(const rdsl_module_info *info, const char *name, size_t *index,
                               rdsl_error *error) {
    for (*index = 0; *index < info->kernel_count; ++*index)
        if (name ? strcmp(name, info->kernels[*index]->name) == 0 : info->kernel_count == 1) return RDSL_OK;
    if (name)
        rdsl_fail(error, RDSL_NOT_FOUND, "there is no kernel '%.200s'", name);
    else
        rdsl_fail(error, RDSL_NOT_FOUND, "a kernel must be named");
    rdsl_explain(error, "; the module has%s", info->kernel_count ? "" : " none");
    for (size_t i = 0; i < info->kernel_count; i++)
        rdsl_explain(error, "%s %s", i ? "," : "", info->kernels[i]->name);
    return RDSL_NOT_FOUND;
}

static void *zeroed_array(size_t count, size_t item_size, bool *failed) {
    void *items = calloc(count + 1, item_size);
    *failed |= !items;
    return items;
}

/* A launch allocates none of these, so they are all made here. */
static rdsl_status allocate_tables(rdsl_kernel *kernel, rdsl_error *error) {
    const KernelDescription *description = kernel->description;
    size_t params = description->signature.param_count;
    size_t most_args = description->most_arg_bytes / sizeof(int64_t);
    bool failed = false;
    kernel->variants = zeroed_array(description->variant_count, sizeof(VariantState), &failed);
    kernel->bindings = zeroed_array(description->size_count, sizeof(SizeBinding), &failed);
    kernel->plan.slots = zeroed_array(description->slot_count, sizeof(int64_t), &failed);
    kernel->plan.shapes = zeroed_array(params, sizeof(rdsl_shape), &failed);
    size_t regions = params + 2 + description->list_count * RDSL_MAX_LIST;
    kernel->regions = zeroed_array(regions, sizeof(Region), &failed);
    kernel->sorted_regions = (const Region **)zeroed_array(regions, sizeof(Region *), &failed);
    kernel->arg_bytes = zeroed_array(description->most_arg_bytes, 1, &failed);
    kernel->arg_sizes = zeroed_array(most_args, sizeof(size_t), &failed);
    kernel->launch.arguments = zeroed_array(most_args, sizeof(void *), &failed);
    return failed ? fail_out_of_memory(error) : RDSL_OK;
}

static rdsl_status allocate_on_device(rdsl_kernel *kernel, rdsl_error *error) {
    const DeviceOps *ops = kernel->device->ops;
    size_t bytes = kernel->description->variant_count * sizeof(StatusRecord);
    void *memory;
    TRY((ops->allocate_mapped ? ops->allocate_mapped : ops->allocate)(kernel->device, bytes, &memory, error));
    kernel->statuses = memset(memory, 0, bytes);
    return rdsl_allocate_tables(kernel, error);
}

/* Fills in what every launch of the handle has in common. */
static void prepare_launch(rdsl_kernel *kernel) {
    const KernelDescription *description = kernel->description;
    size_t params = description->signature.param_count;
    memcpy(kernel->plan.slots, description->initial_slots, description->slot_count * sizeof(int64_t));
    for (size_t i = 0; i < params; i++) {
        const rdsl_param *param = description->signature.params[i];
        kernel->regions[i] = (Region){.name = param->name, .writable = param->access >= RDSL_OUT};
    }
    kernel->regions[params] = (Region){.name = "workspace", .writable = true};
    kernel->regions[params + 1] = (Region){"status", NULL, sizeof(StatusRecord), sizeof(StatusRecord), true};
    for (size_t i = 0; i < description->variant_count; i++)
        kernel->variants[i] =
            (VariantState){.about = &description->variants[i], .status = &kernel->statuses[i]};
    kernel->launch.argument_sizes = kernel->arg_sizes;
    kernel->launch.regions = kernel->regions;
    kernel->launch.region_count = params + 2;
    kernel->launch.source = kernel->module->description.info.source;
    kernel->launch.imports = kernel->module->description.imports;
    kernel->launch.import_count = kernel->module->description.import_count;
    kernel->launch.memo = &kernel->memo;
    kernel->launch.counts = kernel->settings.count ? &kernel->counts : NULL;
    kernel->last_launch.barrier_mode = "none";
}

static rdsl_status create_folder(rdsl_kernel *kernel, rdsl_error *error) {
    rdsl_context *context;
    rdsl_module *module;
    TRY(rdsl_context_create("cpu", &context, error));
    rdsl_status status = rdsl_module_load(context, kernel->module->ptx, &module, error);
    if (status == RDSL_OK)
        status = rdsl_kernel_create(module, kernel->description->signature.name,
                                    kernel->settings.lazy ? "combine=device,lazy=true" : "combine=device",
                                    &kernel->folder, error);
    rdsl_module_free(module);
    rdsl_context_free(context);
    return status;
}

static rdsl_status fill_kernel(rdsl_kernel *kernel, const char *settings, rdsl_error *error) {
    TRY(rdsl_read_launch_settings(kernel->description->defaults, &kernel->settings, error));
    TRY(rdsl_read_launch_settings(settings, &kernel->settings, error));
    if (kernel->settings.count && kernel->device->info.kind != RDSL_DEVICE_CPU)
        return rdsl_fail(error, RDSL_INVALID_SETTING, "count=true needs the CPU device");
    TRY(allocate_tables(kernel, error));
    bool entered;
    TRY(enter_device(kernel->device, &entered, error));
    TRY(leave_device(kernel->device, entered, allocate_on_device(kernel, error)));
    prepare_launch(kernel);
    for (size_t i = 0; !kernel->settings.lazy && i < kernel->description->variant_count; i++)
        TRY(rdsl_ready_function(kernel, &kernel->variants[i], error));
    return kernel->settings.host_combine && kernel->description->has_folds ? create_folder(kernel, error)
                                                                           : RDSL_OK;
}

rdsl_status rdsl_kernel_create(rdsl_module *module, const char *name, const char *settings,
                               rdsl_kernel **kernel, rdsl_error *error) {
    REQUIRE_POINTER(kernel);
    *kernel = NULL;
    REQUIRE_POINTER(module);
    if (!module->context)
        return rdsl_fail(error, RDSL_INVALID_ARGUMENT,
                         "the module was loaded without a context, so it can only be described");
    size_t index;
    TRY(find_kernel(&module->description.info, name, &index, error));
    rdsl_kernel *made = calloc(1, sizeof *made);
    if (!made) return fail_out_of_memory(error);
    atomic_fetch_add(&module->references, 1);
    made->module = module;
    made->device = module->context->device;
    made->description = kernel_at(&module->description, index);
    made->plan.partition = whole_device(made->device);
    made->settings = DEFAULT_LAUNCH_SETTINGS;
    made->processes.count = 1;
    rdsl_status status = fill_kernel(made, settings, error);
    if (status == RDSL_OK)
        *kernel = made;
    else
        rdsl_kernel_free(made);
    return status;
}

static void release_device_memory(rdsl_kernel *kernel) {
    Device *device = kernel->device;
    const DeviceOps *ops = device->ops;
    bool entered;
    rdsl_status status = enter_device(device, &entered, NULL);
    rdsl_free_workspace(kernel);
    if (kernel->statuses)
        (ops->release_mapped ? ops->release_mapped : ops->release)(device, kernel->statuses);
    if (kernel->tables.memory) ops->release(device, kernel->tables.memory);
    if (kernel->memo) ops->forget(device, kernel->memo);
    leave_device(device, entered, status);
}

void rdsl_kernel_free(rdsl_kernel *kernel) {
    if (!kernel) return;
    release_device_memory(kernel);
    rdsl_kernel_free(kernel->folder);
    rdsl_module_free(kernel->module);
    free(kernel->processes.reports);
    free(kernel->processes.buffer);
    free(kernel->bindings);
    free(kernel->plan.slots);
    free(kernel->plan.shapes);
    free(kernel->variants);
    free(kernel->regions);
    free((void *)kernel->sorted_regions);
    free(kernel->tables.rows);
    free(kernel->arg_bytes);
    free(kernel->arg_sizes);
    free(kernel->launch.arguments);
    free(kernel);
}

const rdsl_signature *rdsl_kernel_signature(const rdsl_kernel *kernel) {
    return kernel ? &kernel->description->signature : NULL;
}

const rdsl_launch_info *rdsl_kernel_last_launch(const rdsl_kernel *kernel) {
    return kernel ? &kernel->last_launch : NULL;
}

const rdsl_counts *rdsl_kernel_counts(const rdsl_kernel *kernel) {
    return kernel ? kernel->launch.counts : NULL;
}

static rdsl_status ask_about_call(rdsl_kernel *kernel, const rdsl_call *call, rdsl_error *error) {
    REQUIRE_POINTER(kernel);
    return rdsl_plan_call(kernel, call, true, error);
}

rdsl_status rdsl_kernel_shapes(rdsl_kernel *kernel, const rdsl_call *call, rdsl_shape *shapes,
                               rdsl_error *error) {
    TRY(ask_about_call(kernel, call, error));
    if (call->arg_count == 0) return RDSL_OK;
    REQUIRE_POINTER(shapes);
    for (size_t i = 0; i < call->arg_count; i++) {
        const Parameter *param = parameter_at(kernel->description, i);
        shapes[i] = kernel->plan.shapes[i];
        if (param->about.is_list)
            shapes[i].bytes = (size_t)kernel->bindings[param->hidden[0]].value * param->about.layout->size;
    }
    return RDSL_OK;
}

rdsl_status rdsl_kernel_written(rdsl_kernel *kernel, const rdsl_call *call, int *written, rdsl_error *error) {
    TRY(ask_about_call(kernel, call, error));
    if (call->arg_count == 0) return RDSL_OK;
    REQUIRE_POINTER(written);
    for (size_t i = 0; i < call->arg_count; i++)
        written[i] = kernel->plan.slots[parameter_at(kernel->description, i)->is_written] != 0;
    return RDSL_OK;
}

/* As for a launch on the calling thread's default stream. */
static rdsl_status plan_without_launching(rdsl_kernel *kernel, const rdsl_call *call, rdsl_error *error) {
    TRY(ask_about_call(kernel, call, error));
    Partition partition;
    bool entered;
    TRY(enter_stream(kernel->device, NULL, &partition, &entered, error));
    rdsl_set_partition(kernel, partition);
    return leave_device(kernel->device, entered, rdsl_plan_launch(kernel, error));
}

rdsl_status rdsl_kernel_plan(rdsl_kernel *kernel, const rdsl_call *call, rdsl_launch_info *info,
                             rdsl_error *error) {
    REQUIRE_POINTER(info);
    TRY(plan_without_launching(kernel, call, error));
    *info = kernel->plan.info;
    return RDSL_OK;
}

rdsl_status rdsl_kernel_workspace_size(rdsl_kernel *kernel, const rdsl_call *call, size_t *bytes,
                                       rdsl_error *error) {
    REQUIRE_POINTER(bytes);
    TRY(plan_without_launching(kernel, call, error));
    *bytes = rdsl_bytes_to_lend(&kernel->plan);
    return RDSL_OK;
}
