/* Works out a module's expressions: shapes, shared memory, the grid, the barrier mode, the workspace. */
#include <inttypes.h>

#include "runtime/kernel.h"

#define SATURATED (INT64_C(1) << 56)

static int64_t saturating_product(int64_t a, int64_t b) {
    int64_t product;
    if (a <= 0 || b <= 0) return 0;
    return __builtin_mul_overflow(a, b, &product) || product > SATURATED ? SATURATED : product;
}

static const char *kernel_name(const rdsl_kernel *kernel) {
    return kernel->description->signature.name;
}

static rdsl_status ask_capacity(rdsl_kernel *kernel, uint32_t shared_bytes, rdsl_error *error) {
    Device *device = kernel->device;
    int64_t blocks = 0;
    bool entered;
    TRY(enter_device(device, &entered, error));
    TRY(leave_device(device, entered,
                     device->ops->capacity(device, kernel->launch.function, kernel->launch.block_size,
                                           shared_bytes, &blocks, error)));
    if (blocks < 1)
        return rdsl_fail(error, RDSL_UNSUPPORTED,
                         "%s cannot run kernel '%s' with block_size %" PRIu32 " and %" PRIu32
                         " bytes of shared memory",
                         device->info.name, kernel_name(kernel), kernel->launch.block_size, shared_bytes);
    kernel->plan.capacity = blocks;
    kernel->plan.info.shared_bytes = shared_bytes;
    return RDSL_OK;
}

static rdsl_status plan_shared_memory(rdsl_kernel *kernel, int64_t bytes, rdsl_error *error) {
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
    if (plan->capacity == 0 || plan->info.shared_bytes != (size_t)bytes)
        TRY(ask_capacity(kernel, (uint32_t)bytes, error));
    plan->slots[SLOT_CAPACITY] = plan->capacity;
    return RDSL_OK;
}

static void choose_barrier_mode(rdsl_kernel *kernel, int64_t grid) {
    LaunchPlan *plan = &kernel->plan;
    bool fits =
        grid <= plan->capacity && (plan->refused_cooperative == 0 || grid < plan->refused_cooperative);
    plan->cooperative = false;
    plan->slots[SLOT_RESIDENT] = 1;
    if (!kernel->description->has_barriers) {
        plan->info.barrier_mode = "none";
    } else if (fits && kernel->settings.use_cooperative && kernel->device->launches_cooperatively) {
        plan->info.barrier_mode = "cooperative";
        plan->cooperative = grid > 1;
    } else if (fits && kernel->settings.use_software_barrier) {
        plan->info.barrier_mode = "software";
    } else {
        plan->info.barrier_mode = "launches";
        plan->slots[SLOT_RESIDENT] = 0;
    }
}

/* Blocks that start early pile up on whichever multiprocessors come free first. That is harmless only if
 * there are few blocks, or so many that they fill the device anyway. */
static bool gains_by_starting_early(const rdsl_kernel *kernel, int64_t grid) {
    return grid <= kernel->device->info.multiprocessors || 8 * grid >= 7 * kernel->plan.capacity;
}

static rdsl_status plan_grid(rdsl_kernel *kernel, int64_t wanted, rdsl_error *error) {
    int64_t grid = kernel->settings.grid_size ? (int64_t)kernel->settings.grid_size : wanted < 1 ? 1 : wanted;
    if (grid > INT32_MAX)
        return rdsl_fail(error, RDSL_UNSUPPORTED,
                         "kernel '%s' needs a grid of %" PRId64 " blocks, but the limit is %d",
                         kernel_name(kernel), grid, INT32_MAX);
    kernel->plan.info.grid_size = kernel->plan.slots[SLOT_GRID] = grid;
    kernel->plan.starts_early = kernel->description->may_start_early && gains_by_starting_early(kernel, grid);
    choose_barrier_mode(kernel, grid);
    return RDSL_OK;
}

static rdsl_status refuse_requirement(const rdsl_kernel *kernel, const char *message, int64_t first,
                                      int64_t second, rdsl_error *error) {
    rdsl_fail(error, RDSL_UNSUPPORTED, "kernel '%s' cannot be launched: ", kernel_name(kernel));
    rdsl_explain_with_words(error, message, (int64_t[]){first, second}, 2);
    return RDSL_UNSUPPORTED;
}

static rdsl_status run_steps(rdsl_kernel *kernel, rdsl_error *error) {
    const KernelDescription *description = kernel->description;
    int64_t *slots = kernel->plan.slots;
    for (size_t i = 0; i < description->step_count; i++) {
        const PlanStep *step = &description->steps[i];
        int64_t a = slots[step->a], b = slots[step->b], c = slots[step->c];
        switch (step->kind) {
#define OPERATION(id, name, operands, value)                                                                 \
    case STEP_##id:                                                                                          \
        slots[step->result] = (value);                                                                       \
        break;
#include "runtime/operations.def"
        case STEP_SHARED: TRY(plan_shared_memory(kernel, a, error)); break;
        case STEP_GRID: TRY(plan_grid(kernel, a, error)); break;
        case STEP_REQUIRE:
            if (!a) return refuse_requirement(kernel, step->message, b, c, error);
            break;
        }
    }
    return RDSL_OK;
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

static rdsl_status plan_workspace(rdsl_kernel *kernel, rdsl_error *error) {
    const KernelDescription *description = kernel->description;
    LaunchPlan *plan = &kernel->plan;
    int64_t zeroed = plan->slots[description->zeroed], bytes = plan->slots[description->workspace];
    if (bytes < 0 || bytes >= SATURATED)
        return rdsl_fail(error, RDSL_OUT_OF_MEMORY,
                         "these sizes make the workspace of kernel '%s' too large for any memory",
                         kernel_name(kernel));
    plan->info.launches = plan->slots[description->launches];
    if (zeroed < 0 || zeroed > bytes || plan->info.launches < 0)
        return rdsl_fail(error, RDSL_INVALID_MODULE,
                         "the module is damaged: kernel '%s' has an impossible plan", kernel_name(kernel));
    plan->zeroed = (size_t)zeroed;
    plan->info.workspace_bytes = (size_t)bytes;
    return RDSL_OK;
}

static rdsl_status make_plan(rdsl_kernel *kernel, rdsl_error *error) {
    const KernelDescription *description = kernel->description;
    LaunchPlan *plan = &kernel->plan;
    plan->slots[SLOT_MULTIPROCESSORS] = kernel->device->info.multiprocessors;
    plan->slots[SLOT_SHARED_LIMIT] = kernel->device->info.shared_bytes;
    plan->slots[SLOT_NUM_SLOTS] = (int64_t)kernel->settings.num_slots;
    plan->slots[SLOT_SHARED_MEM_BYTES] = (int64_t)kernel->settings.shared_mem_bytes;
    plan->slots[SLOT_HOST_COMBINE] = kernel->folder != NULL;
    plan->slots[SLOT_PROCESS_IDX] = kernel->processes.rank;
    plan->slots[SLOT_PROCESS_COUNT] = kernel->processes.count;
    plan->info.block_size = description->signature.block_size;
    TRY(run_steps(kernel, error));
    for (size_t i = 0; i < description->signature.param_count; i++)
        TRY(plan_shape(plan->slots, parameter_at(description, i), &plan->shapes[i], error));
    TRY(plan_workspace(kernel, error));
    plan->valid = true;
    return RDSL_OK;
}

rdsl_status rdsl_update_plan(rdsl_kernel *kernel, rdsl_error *error) {
    LaunchPlan *plan = &kernel->plan;
    for (size_t i = 0; i < kernel->description->size_count; i++) {
        const SizeName *size = &kernel->description->sizes[i];
        if (size->shapes_plan && plan->slots[size->slot] != kernel->bindings[i].value) plan->valid = false;
        plan->slots[size->slot] = kernel->bindings[i].value;
    }
    return plan->valid ? RDSL_OK : make_plan(kernel, error);
}
