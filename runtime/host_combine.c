/* combine=host: the kernel's own code folds its slots, on a CPU device and on copies of the memory. */
#include <string.h>

#include "runtime/kernel.h"

enum { FOLDING_STEP = -1 };

/* How much of a region the folding step may touch; the last is the workspace. */
static size_t folded_bytes(const rdsl_kernel *kernel, size_t index) {
    const Region *region = &kernel->regions[index];
    if (region == workspace_region(kernel)) return region->defined;
    const KernelVariant *variant = kernel->running->about;
    for (size_t i = 0; i < variant->fold_count; i++)
        if ((size_t)variant->folds[i] == index) return region->bytes;
    return 0;
}

static rdsl_status copy_out(rdsl_kernel *kernel, rdsl_stream stream, size_t index, rdsl_error *error) {
    Region *copy = &kernel->folder->regions[index];
    size_t bytes = folded_bytes(kernel, index);
    TRY(rdsl_alloc(kernel->folder->module->context, bytes, &copy->start, error));
    copy->bytes = copy->defined = bytes;
    return rdsl_copy_and_wait(kernel->device, stream, COPY_TO_HOST, copy->start, kernel->regions[index].start,
                              bytes, error);
}

static rdsl_status fold_copies(rdsl_kernel *kernel, rdsl_stream stream, size_t region_count,
                               rdsl_error *error) {
    rdsl_kernel *folder = kernel->folder;
    TRY(rdsl_run_variant(folder, &folder->variants[kernel->running - kernel->variants], error));
    for (size_t i = 0; i < region_count; i++) TRY(copy_out(kernel, stream, i, error));
    memcpy(folder->arg_bytes, kernel->arg_bytes, kernel->running->about->arg_bytes);
    folder->step = FOLDING_STEP;
    folder->launch.grid_size = 1;
    folder->launch.shared_bytes = kernel->launch.shared_bytes;
    folder->launch.begins_call = true;
    TRY(folder->device->ops->launch(folder->device, &folder->launch, error));
    TRY(rdsl_wait(folder, NULL, error));
    for (size_t i = 0; i < region_count; i++)
        TRY(rdsl_copy_and_wait(kernel->device, stream, COPY_TO_DEVICE, kernel->regions[i].start,
                               folder->regions[i].start, folder->regions[i].bytes, error));
    return RDSL_OK;
}

rdsl_status rdsl_combine_on_host(rdsl_kernel *kernel, rdsl_stream stream, rdsl_error *error) {
    size_t region_count = kernel->description->signature.param_count + 1;
    rdsl_status status = fold_copies(kernel, stream, region_count, error);
    for (size_t i = 0; i < region_count; i++) {
        rdsl_free(kernel->folder->module->context, kernel->folder->regions[i].start);
        kernel->folder->regions[i].start = NULL;
    }
    kernel->fold_pending = false;
    kernel->workspace.dirty |= status != RDSL_OK;
    return status;
}
