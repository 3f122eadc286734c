/* What a handle asks the device about a variant, and remembers. */
#include <inttypes.h>
#include <string.h>

#include "runtime/kernel.h"

/* Whoever plans for another code space than the device's own has entered it already. */
static rdsl_status enter_code_space(const rdsl_kernel *kernel, bool *entered, rdsl_error *error) {
    *entered = false;
    return kernel->plan.partition.code_space ? RDSL_OK : enter_device(kernel->device, entered, error);
}

rdsl_status rdsl_ready_function(rdsl_kernel *kernel, VariantState *variant, rdsl_error *error) {
    uint64_t code_space = kernel->plan.partition.code_space;
    if (variant->function && variant->code_space == code_space) return RDSL_OK;
    void *function = NULL;
    bool entered;
    TRY(enter_code_space(kernel, &entered, error));
    TRY(leave_device(kernel->device, entered,
                     rdsl_find_function(kernel->module, variant->about, code_space, &function, error)));
    variant->function = function;
    variant->code_space = code_space;
    /* Asking again is also what opts this function in to its shared memory and clusters. */
    memset(variant->capacities, 0, sizeof variant->capacities);
    return RDSL_OK;
}

/* The answer goes in front of those that are known, and the oldest is dropped. */
static rdsl_status ask_capacity(rdsl_kernel *kernel, VariantState *variant, CapacityQuery query,
                                int64_t *blocks, rdsl_error *error) {
    Device *device = kernel->device;
    bool entered;
    TRY(enter_code_space(kernel, &entered, error));
    TRY(leave_device(device, entered,
                     device->ops->capacity(device, variant->function, query, blocks, error)));
    if (*blocks < 1) {
        rdsl_fail(
            error, RDSL_UNSUPPORTED,
            "%s cannot run kernel '%s' with block_size %" PRIu32 " and %" PRIu32 " bytes of shared memory",
            device->info.name, kernel->description->signature.name, query.block_size, query.shared_bytes);
        if (query.cluster_size > 1) rdsl_explain(error, " in clusters of %" PRIu32, query.cluster_size);
        return RDSL_UNSUPPORTED;
    }
    KnownCapacity *known = variant->capacities;
    memmove(known + 1, known, (KNOWN_CAPACITIES - 1) * sizeof *known);
    *known = (KnownCapacity){query, *blocks};
    return RDSL_OK;
}

rdsl_status rdsl_plan_capacity(rdsl_kernel *kernel, VariantState *variant, rdsl_error *error) {
    LaunchPlan *plan = &kernel->plan;
    CapacityQuery query = {(uint32_t)variant->about->block_size, plan->cluster_size,
                           (uint32_t)plan->info.shared_bytes, plan->partition.multiprocessors};
    TRY(rdsl_ready_function(kernel, variant, error));
    for (const KnownCapacity *known = variant->capacities; known < variant->capacities + KNOWN_CAPACITIES;
         known++) {
        if (memcmp(&known->query, &query, sizeof query) != 0) continue;
        plan->slots[SLOT_CAPACITY] = known->blocks;
        return RDSL_OK;
    }
    return ask_capacity(kernel, variant, query, &plan->slots[SLOT_CAPACITY], error);
}

rdsl_status rdsl_run_variant(rdsl_kernel *kernel, VariantState *variant, rdsl_error *error) {
    TRY(rdsl_ready_function(kernel, variant, error));
    kernel->launch.function = variant->function;
    if (kernel->running == variant) return RDSL_OK;
    kernel->running = variant;
    rdsl_point_at_arguments(kernel);
    kernel->launch.block_size = (uint32_t)variant->about->block_size;
    workspace_region(kernel)[1].start = variant->status;
    return RDSL_OK;
}
