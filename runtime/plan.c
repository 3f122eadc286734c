/* Works out a module's expressions: shapes, the variant, shared memory, clusters, the grid, the barrier mode,
 * the workspace. */
#include <inttypes.h>

#include "runtime/kernel.h"

static const char *kernel_name(const rdsl_kernel *kernel) {
    return kernel->description->signature.name;
}

static rdsl_status plan_shared_memory(rdsl_kernel *kernel, VariantState *variant, int64_t bytes,
                                      rdsl_error *error) {
    LaunchPlan *plan = &kernel->plan;
    const rdsl_device_info *device = &kernel->device->info;
    if (bytes < 0 || bytes > device->shared_bytes) {
        rdsl_fail(error, RDSL_UNSUPPORTED, "kernel '%s' needs %" PRId64 " bytes of shared memory for a block",
                  kernel_name(kernel), bytes);
        if (kernel->settings.shared_mem_bytes)
            rdsl_explain(error, " with shared_mem_bytes=%" PRIu64, kernel->settings.shared_mem_bytes);
        rdsl_explain(error, ", but the limit of %s is %" PRId64, device->name, device->shared_bytes);
        return RDSL_UNSUPPORTED;
    }
    plan->info.shared_bytes = (size_t)bytes;
    return rdsl_plan_capacity(kernel, variant, error);
}

/* A grid that the caller chose need not be made of whole clusters. */
static int cluster_limit(const rdsl_kernel *kernel) {
    int device = kernel->plan.device_cluster_limit, own = kernel->plan.partition.cluster_limit;
    return kernel->settings.grid_size ? 1 : device && device < own ? device : own;
}

static rdsl_status plan_cluster(rdsl_kernel *kernel, VariantState *variant, int64_t blocks,
                                rdsl_error *error) {
    int64_t limit = kernel->plan.slots[SLOT_CLUSTER_LIMIT];
    if (blocks < 1 || blocks > limit)
        return rdsl_fail(error, RDSL_INVALID_MODULE,
                         "the module is damaged: kernel '%s' plans clusters of %" PRId64
                         " blocks, but here they can have 1 to %" PRId64,
                         kernel_name(kernel), blocks, limit);
    kernel->plan.cluster_size = (uint32_t)blocks;
    return rdsl_plan_capacity(kernel, variant, error);
}

/* The software barrier hangs if another program holds part of the GPU, so it is never a silent fallback. */
static bool allows_software_barrier(const LaunchSettings *settings) {
    return settings->use_software_barrier == NOT_SET ? !settings->use_cooperative
                                                     : settings->use_software_barrier;
}

static void choose_barrier_mode(rdsl_kernel *kernel, const VariantState *variant, int64_t grid) {
    LaunchPlan *plan = &kernel->plan;
    bool fits = grid <= plan->slots[SLOT_CAPACITY] &&
                (variant->refused_cooperative == 0 || grid < variant->refused_cooperative);
    plan->cooperative = false;
    plan->slots[SLOT_RESIDENT] = 1;
    if (!variant->about->has_barriers) {
        plan->info.barrier_mode = "none";
    } else if (fits && kernel->settings.use_cooperative && kernel->device->launches_cooperatively) {
        plan->info.barrier_mode = "cooperative";
        plan->cooperative = grid > 1;
    } else if (fits && allows_software_barrier(&kernel->settings)) {
        plan->info.barrier_mode = "software";
    } else {
        plan->info.barrier_mode = "launches";
        plan->slots[SLOT_RESIDENT] = 0;
    }
}

/* Blocks that start early pile up on whichever multiprocessors come free first. That is harmless only if
 * there are few blocks, or so many that they fill the device anyway. */
static bool gains_by_starting_early(const LaunchPlan *plan, int64_t grid) {
    return grid <= plan->partition.multiprocessors || 8 * grid >= 7 * plan->slots[SLOT_CAPACITY];
}

static rdsl_status plan_grid(rdsl_kernel *kernel, const VariantState *variant, int64_t wanted,
                             rdsl_error *error) {
    if (wanted < 1) wanted = kernel->plan.cluster_size;
    int64_t grid = kernel->settings.grid_size ? (int64_t)kernel->settings.grid_size : wanted;
    if (grid > INT32_MAX)
        return rdsl_fail(error, RDSL_UNSUPPORTED,
                         "kernel '%s' needs a grid of %" PRId64 " blocks, but the limit is %d",
                         kernel_name(kernel), grid, INT32_MAX);
    if (grid % kernel->plan.cluster_size)
        return rdsl_fail(error, RDSL_INVALID_MODULE,
                         "the module is damaged: kernel '%s' plans a grid of %" PRId64
                         " blocks, which is no multiple of its clusters of %" PRIu32,
                         kernel_name(kernel), grid, kernel->plan.cluster_size);
    kernel->plan.info.grid_size = kernel->plan.slots[SLOT_GRID] = grid;
    kernel->plan.starts_early =
        variant->about->may_start_early && gains_by_starting_early(&kernel->plan, grid);
    choose_barrier_mode(kernel, variant, grid);
    return RDSL_OK;
}

static rdsl_status refuse_requirement(const rdsl_kernel *kernel, const char *message, int64_t first,
                                      int64_t second, rdsl_error *error) {
    rdsl_fail(error, RDSL_UNSUPPORTED, "kernel '%s' cannot be launched: ", kernel_name(kernel));
    rdsl_explain_with_words(error, message, (int64_t[]){first, second}, 2);
    return RDSL_UNSUPPORTED;
}

/* A `let` or a `require`. */
static rdsl_status evaluate(rdsl_kernel *kernel, const PlanStep *step, rdsl_error *error) {
    int64_t *slots = kernel->plan.slots;
    int64_t a = slots[step->a], b = slots[step->b], c = slots[step->c];
    switch (step->kind) {
#define OPERATION(id, name, operands, value)                                                                 \
    case STEP_##id:                                                                                          \
        slots[step->result] = (value);                                                                       \
        return RDSL_OK;
#include "runtime/operations.def"
    default: return a ? RDSL_OK : refuse_requirement(kernel, step->message, b, c, error);
    }
}

static rdsl_status follow_step(rdsl_kernel *kernel, VariantState *variant, const PlanStep *step,
                               rdsl_error *error) {
    int64_t a = kernel->plan.slots[step->a];
    if (step->kind == STEP_SHARED) return plan_shared_memory(kernel, variant, a, error);
    if (step->kind == STEP_CLUSTER) return plan_cluster(kernel, variant, a, error);
    return step->kind == STEP_GRID ? plan_grid(kernel, variant, a, error) : evaluate(kernel, step, error);
}

static rdsl_status plan_shape(const int64_t *slots, const Parameter *param, rdsl_shape *shape,
                              rdsl_error *error) {
    int64_t bytes = (int64_t)param->about.layout->size;
    shape->rank = param->about.rank;
    for (int i = 0; i < shape->rank; i++) {
        int64_t length = wrapping_add(slots[param->dimensions[i].slot], param->dimensions[i].offset);
        if (length < 0)
            return rdsl_fail(error, RDSL_WRONG_SHAPE, "these sizes give '%s' a negative length, %" PRId64,
                             param->about.name, length);
        shape->lengths[i] = length;
        bytes = saturating_product(bytes, length);
    }
    if (bytes == SATURATED)
        return rdsl_fail(error, RDSL_WRONG_SHAPE, "these sizes make '%s' too large for any memory",
                         param->about.name);
    shape->bytes = (size_t)bytes;
    return RDSL_OK;
}

static rdsl_status plan_workspace(rdsl_kernel *kernel, const KernelVariant *variant, rdsl_error *error) {
    LaunchPlan *plan = &kernel->plan;
    int64_t zeroed = plan->slots[variant->zeroed], bytes = plan->slots[variant->workspace];
    if (bytes < 0 || bytes >= SATURATED)
        return rdsl_fail(error, RDSL_OUT_OF_MEMORY,
                         "these sizes make the workspace of kernel '%s' too large for any memory",
                         kernel_name(kernel));
    plan->info.launches = plan->slots[variant->launches];
    if (zeroed < 0 || zeroed > bytes || plan->info.launches < 0)
        return rdsl_fail(error, RDSL_INVALID_MODULE,
                         "the module is damaged: kernel '%s' has an impossible plan", kernel_name(kernel));
    plan->zeroed = (size_t)zeroed;
    plan->info.workspace_bytes = (size_t)bytes;
    return RDSL_OK;
}

static rdsl_status plan_variant(rdsl_kernel *kernel, size_t index, rdsl_error *error) {
    LaunchPlan *plan = &kernel->plan;
    VariantState *variant = &kernel->variants[index];
    plan->variant = NULL;
    plan->info = (rdsl_launch_info){.block_size = variant->about->block_size, .variant = (int64_t)index};
    plan->slots[SLOT_CAPACITY] = 0;
    plan->cluster_size = 1;
    for (size_t i = 0; i < variant->about->steps.count; i++)
        TRY(follow_step(kernel, variant, &variant->about->steps.items[i], error));
    TRY(plan_workspace(kernel, variant->about, error));
    plan->variant = variant;
    return RDSL_OK;
}

/* The driver must assemble a kernel to tell its limit on clusters, so it is asked only once they are wanted.
 */
static rdsl_status choose_variant(rdsl_kernel *kernel, rdsl_error *error) {
    const KernelDescription *description = kernel->description;
    LaunchPlan *plan = &kernel->plan;
    for (size_t i = 0; i < description->variant_count; i++) {
        const KernelVariant *variant = &description->variants[i];
        if (!plan->slots[variant->guard]) continue;
        if (!variant->has_clusters || plan->device_cluster_limit) return plan_variant(kernel, i, error);
        TRY(kernel->device->ops->cluster_limit(kernel->device, &plan->device_cluster_limit, error));
        rdsl_forget_plan(plan);
        return rdsl_plan_launch(kernel, error);
    }
    return rdsl_fail(error, RDSL_UNSUPPORTED, "kernel '%s' has no variant for these sizes and settings on %s",
                     kernel_name(kernel), kernel->device->info.name);
}

static rdsl_status plan_common(rdsl_kernel *kernel, rdsl_error *error) {
    const KernelDescription *description = kernel->description;
    LaunchPlan *plan = &kernel->plan;
    rdsl_forget_plan(plan);
    plan->slots[SLOT_MULTIPROCESSORS] = plan->partition.multiprocessors;
    plan->slots[SLOT_SHARED_LIMIT] = kernel->device->info.shared_bytes;
    plan->slots[SLOT_NUM_SLOTS] = (int64_t)kernel->settings.num_slots;
    plan->slots[SLOT_SHARED_MEM_BYTES] = (int64_t)kernel->settings.shared_mem_bytes;
    plan->slots[SLOT_HOST_COMBINE] = kernel->folder != NULL;
    plan->slots[SLOT_PROCESS_IDX] = kernel->processes.rank;
    plan->slots[SLOT_PROCESS_COUNT] = kernel->processes.count;
    plan->slots[SLOT_ARCHITECTURE] = kernel->device->info.architecture;
    plan->slots[SLOT_GRID_SIZE] = (int64_t)kernel->settings.grid_size;
    plan->slots[SLOT_CLUSTER_LIMIT] = cluster_limit(kernel);
    for (size_t i = 0; i < description->common.count; i++)
        TRY(evaluate(kernel, &description->common.items[i], error));
    /* Format 1 has all its steps in its one variant, those that give shapes too. */
    if (kernel->module->description.info.format == 1) TRY(choose_variant(kernel, error));
    for (size_t i = 0; i < description->signature.param_count; i++)
        TRY(plan_shape(plan->slots, parameter_at(description, i), &plan->shapes[i], error));
    plan->has_shapes = true;
    return RDSL_OK;
}

/* ---- What is kept between calls ---- */

void rdsl_forget_plan(LaunchPlan *plan) {
    plan->has_shapes = false;
    plan->variant = NULL;
}

void rdsl_set_partition(rdsl_kernel *kernel, Partition partition) {
    LaunchPlan *plan = &kernel->plan;
    if (partition.code_space == plan->partition.code_space &&
        partition.multiprocessors == plan->partition.multiprocessors &&
        partition.cluster_limit == plan->partition.cluster_limit)
        return;
    plan->partition = partition;
    rdsl_forget_plan(plan);
    for (size_t i = 0; i < kernel->description->variant_count; i++)
        kernel->variants[i].refused_cooperative = 0;
}

rdsl_status rdsl_plan_shapes(rdsl_kernel *kernel, bool asking, rdsl_error *error) {
    LaunchPlan *plan = &kernel->plan;
    for (size_t i = 0; i < kernel->description->size_count; i++) {
        const SizeName *size = &kernel->description->sizes[i];
        if (size->shapes_plan && plan->slots[size->slot] != kernel->bindings[i].value) rdsl_forget_plan(plan);
        plan->slots[size->slot] = kernel->bindings[i].value;
    }
    if (plan->has_shapes) return RDSL_OK;
    if (asking) rdsl_set_partition(kernel, whole_device(kernel->device));
    return plan_common(kernel, error);
}

rdsl_status rdsl_plan_launch(rdsl_kernel *kernel, rdsl_error *error) {
    if (!kernel->plan.has_shapes) TRY(plan_common(kernel, error));
    return kernel->plan.variant ? RDSL_OK : choose_variant(kernel, error);
}
