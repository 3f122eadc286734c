/* Checks where a call's arrays lie, and writes the parameters of the PTX entry. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/kernel.h"

enum { DEVICE_PAGE_BITS = 21 };

/* Asking the driver takes longer than all the other checks, so each page is asked about once. */
static rdsl_status check_reachable(rdsl_kernel *kernel, const Region *region, rdsl_error *error) {
    Device *device = kernel->device;
    if (!device->ops->check_address) return RDSL_OK;
    uintptr_t page = ((uintptr_t)region->start >> DEVICE_PAGE_BITS) + 1; /* never 0, which is "none" */
    uintptr_t *known = &kernel->known_pages[page % KNOWN_PAGES];
    if (*known == page) return RDSL_OK;
    TRY(device->ops->check_address(device, region->start, region->name, error));
    *known = page;
    return RDSL_OK;
}

static bool overlap(const Region *a, const Region *b) {
    uintptr_t distance = (uintptr_t)a->start - (uintptr_t)b->start;
    return a->bytes && b->bytes && (distance < b->bytes || -distance < a->bytes);
}

static rdsl_status check_apart(const Region *first, const Region *second, rdsl_error *error) {
    if (!(first->writable || second->writable) || !overlap(first, second)) return RDSL_OK;
    if (first->name == second->name)
        return rdsl_fail(error, RDSL_INVALID_ARGUMENT,
                         "two arrays of the list '%s' overlap in memory, and the kernel writes them",
                         first->name);
    return rdsl_fail(error, RDSL_INVALID_ARGUMENT,
                     "'%s' and '%s' overlap in memory, and the kernel writes '%s'", first->name, second->name,
                     second->writable ? second->name : first->name);
}

static int compare_starts(const void *first, const void *second) {
    uintptr_t x = (uintptr_t)(*(const Region *const *)first)->start,
              y = (uintptr_t)(*(const Region *const *)second)->start;
    return (x > y) - (x < y);
}

static uintptr_t end_of(const Region *region) {
    return (uintptr_t)region->start + region->bytes;
}

/* Lists have too many arrays to try each pair. In the order of their addresses, a region need only be apart
 * from the one that reaches furthest so far, and from the writable one that does. */
static rdsl_status check_all_apart(rdsl_kernel *kernel, rdsl_error *error) {
    const Region **sorted = kernel->sorted_regions, *furthest[2] = {NULL, NULL},
                 *own = workspace_region(kernel);
    size_t count = 0;
    for (const Region *region = kernel->regions; region < kernel->regions + kernel->launch.region_count;
         region++)
        if (region->bytes && region != own && region != own + 1) sorted[count++] = region;
    qsort((void *)sorted, count, sizeof *sorted, compare_starts); // NOLINT(bugprone-sizeof-expression)
    for (size_t i = 0; i < count; i++) {
        for (int k = 0; k < 2; k++)
            if (furthest[k]) TRY(check_apart(furthest[k], sorted[i], error));
        const Region **kept = &furthest[sorted[i]->writable];
        if (!*kept || end_of(sorted[i]) > end_of(*kept)) *kept = sorted[i];
    }
    return RDSL_OK;
}

static rdsl_status check_dense(const rdsl_param *param, const rdsl_shape *shape, const int64_t *strides,
                               rdsl_error *error) {
    int64_t dense = 1;
    for (int i = shape->rank; i-- > (param->is_strided ? shape->rank - 1 : 0); dense *= shape->lengths[i])
        if (shape->lengths[i] > 1 && strides[i] != dense)
            return rdsl_fail(error, RDSL_INVALID_ARGUMENT,
                             "'%s' must be dense %s, but dimension %d has stride %" PRId64 ", not %" PRId64,
                             param->name, param->is_strided ? "in its last axis" : "and row-major", i,
                             strides[i], dense);
    return RDSL_OK;
}

/* Whether an axis steps past all that those with smaller strides reach. */
static bool is_clear_of_others(const rdsl_shape *shape, const int64_t *strides, int axis) {
    int64_t reach = 0;
    for (int i = 0; i < shape->rank; i++)
        if (i != axis && shape->lengths[i] > 1 && strides[i] <= strides[axis])
            reach += (shape->lengths[i] - 1) * strides[i];
    return strides[axis] > reach;
}

static rdsl_status measure_strided(const rdsl_param *param, const rdsl_shape *shape, const int64_t *strides,
                                   size_t *bytes, rdsl_error *error) {
    int64_t items = 1;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->lengths[i] > 1 && strides[i] < 0)
            return rdsl_fail(error, RDSL_INVALID_ARGUMENT,
                             "dimension %d of '%s' has a negative stride, %" PRId64, i, param->name,
                             strides[i]);
        items += saturating_product(shape->lengths[i] - 1, strides[i]);
    }
    *bytes = (size_t)saturating_product(items, (int64_t)param->layout->size);
    if (*bytes == SATURATED)
        return rdsl_fail(error, RDSL_INVALID_ARGUMENT, "the strides of '%s' are too large for any memory",
                         param->name);
    for (int i = 0; param->access != RDSL_IN && i < shape->rank; i++)
        if (shape->lengths[i] > 1 && !is_clear_of_others(shape, strides, i))
            return rdsl_fail(error, RDSL_INVALID_ARGUMENT,
                             "the kernel writes '%s', but with stride %" PRId64
                             " in dimension %d its items may overlap",
                             param->name, strides[i], i);
    return RDSL_OK;
}

rdsl_status rdsl_place_array(rdsl_kernel *kernel, const rdsl_param *param, const rdsl_arg *arg,
                             const rdsl_shape *shape, Region *region, rdsl_error *error) {
    region->start = (void *)arg->data;
    region->bytes = shape->bytes;
    region->defined = 0;
    if (shape->bytes == 0) return RDSL_OK;
    if (!arg->data)
        return rdsl_fail(error, RDSL_INVALID_ARGUMENT, "'%s' is NULL, but must hold %zu bytes", param->name,
                         shape->bytes);
    if ((uintptr_t)arg->data & (param->layout->alignment - 1))
        return rdsl_fail(error, RDSL_INVALID_ARGUMENT,
                         "'%s' is misaligned: it is at %p, and %s needs a multiple of %zu", param->name,
                         arg->data, param->layout->name, param->layout->alignment);
    if (arg->strides) TRY(check_dense(param, shape, arg->strides, error));
    if (arg->strides && param->is_strided)
        TRY(measure_strided(param, shape, arg->strides, &region->bytes, error));
    if (param->access != RDSL_OUT) region->defined = region->bytes;
    return check_reachable(kernel, region, error);
}

rdsl_status rdsl_place_arguments(rdsl_kernel *kernel, const rdsl_call *call, rdsl_error *error) {
    kernel->launch.region_count = call->arg_count + 2;
    kernel->tables.row_count = 0;
    for (size_t i = 0; i < call->arg_count; i++) {
        const rdsl_param *param = kernel->description->signature.params[i];
        Region *region = &kernel->regions[i];
        if (param->access == RDSL_VALUE) continue;
        TRY(param->is_list
                ? rdsl_place_list(kernel, i, &call->args[i], error)
                : rdsl_place_array(kernel, param, &call->args[i], &kernel->plan.shapes[i], region, error));
        for (const Region *other = kernel->regions; other < region; other++)
            TRY(check_apart(other, region, error));
    }
    return kernel->tables.row_count ? check_all_apart(kernel, error) : RDSL_OK;
}

rdsl_status rdsl_check_lent_region(rdsl_kernel *kernel, rdsl_error *error) {
    const Region *lent = workspace_region(kernel);
    for (const Region *other = kernel->regions; other < kernel->regions + kernel->launch.region_count;
         other++)
        if (other != lent && other != lent + 1) TRY(check_apart(other, lent, error));
    return check_reachable(kernel, lent, error);
}

/* Addresses and the step are read where they are kept. The rest is copied, as the plan and the caller's
 * values may have changed by the time that the host combines. */
static void *home_of(rdsl_kernel *kernel, const EntryArg *arg) {
    if (arg->kind == ARG_STEP) return &kernel->step;
    if (arg->kind == ARG_STATUS) return (void *)&kernel->running->status;
    if (arg->kind == ARG_WORKSPACE) return (void *)&workspace_region(kernel)->start;
    if (arg->kind == ARG_ADDRESS) return (void *)&kernel->regions[arg->index].start;
    return kernel->arg_bytes + arg->offset;
}

void rdsl_point_at_arguments(rdsl_kernel *kernel) {
    const KernelVariant *variant = kernel->running->about;
    for (size_t i = 0; i < variant->arg_count; i++) {
        kernel->launch.arguments[i] = home_of(kernel, &variant->args[i]);
        kernel->arg_sizes[i] = variant->args[i].size;
    }
    kernel->launch.argument_count = variant->arg_count;
}

void rdsl_pack_values(rdsl_kernel *kernel, const rdsl_call *call) {
    const KernelVariant *variant = kernel->running->about;
    char *bytes = kernel->arg_bytes;
    for (size_t i = 0, count = variant->arg_count; i < count; i++) {
        const EntryArg *arg = &variant->args[i];
        if (arg->kind == ARG_PLAN)
            memcpy(bytes + arg->offset, &kernel->plan.slots[arg->index], sizeof(int64_t));
        else if (arg->kind == ARG_VALUE)
            memcpy(bytes + arg->offset, call->args[arg->index].data, arg->size);
    }
}
