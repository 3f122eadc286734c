/* The device table on the CUDA Driver API. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/context.h"
#include "runtime/cuda/driver.h"

static const CudaDriver *driver_of(const Device *device) {
    return &((const CudaDevice *)device)->driver;
}
static CudaAddress address_of(const void *memory) {
    return (CudaAddress)(uintptr_t)memory;
}

/* While any thread captures a graph, the driver by default forbids calls that a graph could not
 * replay, and ruins the capture. Ours need no replay, so they stand between these two. */
static CudaCaptureMode allow_during_capture(const CudaDriver *driver) {
    CudaCaptureMode mode = CUDA_CAPTURE_RELAXED;
    (void)driver->capture_swap_mode(&mode);
    return mode;
}

static CudaResult restore_capture_mode(const CudaDriver *driver, CudaCaptureMode mode, CudaResult result) {
    if (mode != CUDA_CAPTURE_RELAXED) (void)driver->capture_swap_mode(&mode);
    return result;
}

/* ---- Memory ---- */

static rdsl_status cuda_allocate(Device *device, size_t bytes, void **memory, rdsl_error *error) {
    const CudaDriver *driver = driver_of(device);
    CudaAddress address = 0;
    CudaCaptureMode mode = allow_during_capture(driver);
    CudaResult result = restore_capture_mode(driver, mode, driver->mem_alloc(&address, bytes));
    if (result == CUDA_OUT_OF_MEMORY)
        return rdsl_fail(error, RDSL_OUT_OF_MEMORY, "%s is out of memory: cannot allocate %zu bytes",
                         device->info.name, bytes);
    TRY(cuda_check(driver, result, "allocate device memory", error));
    *memory = (void *)(uintptr_t)address;
    return RDSL_OK;
}

static void cuda_release(Device *device, void *memory) {
    const CudaDriver *driver = driver_of(device);
    CudaCaptureMode mode = allow_during_capture(driver);
    restore_capture_mode(driver, mode, driver->mem_free(address_of(memory)));
}

/* With unified addressing, which every 64-bit process has, the GPU uses the host's address. */
static rdsl_status cuda_allocate_mapped(Device *device, size_t bytes, void **memory, rdsl_error *error) {
    const CudaDriver *driver = driver_of(device);
    CudaCaptureMode mode = allow_during_capture(driver);
    CudaResult result =
        restore_capture_mode(driver, mode, driver->host_alloc(memory, bytes, CUDA_HOST_MAPPED));
    return cuda_check(driver, result, "allocate pinned host memory", error);
}

static void cuda_release_mapped(Device *device, void *memory) {
    const CudaDriver *driver = driver_of(device);
    CudaCaptureMode mode = allow_during_capture(driver);
    restore_capture_mode(driver, mode, driver->host_free(memory));
}

static rdsl_status cuda_copy(Device *device, rdsl_stream stream, CopyKind kind, void *to, const void *from,
                             size_t bytes, rdsl_error *error) {
    const CudaDriver *driver = driver_of(device);
    if (kind == COPY_TO_DEVICE)
        return cuda_check(driver, driver->copy_to_device(address_of(to), from, bytes, stream),
                          "copy to the GPU", error);
    if (kind == COPY_TO_HOST)
        return cuda_check(driver, driver->copy_to_host(to, address_of(from), bytes, stream),
                          "copy from the GPU", error);
    return cuda_check(driver, driver->copy_on_device(address_of(to), address_of(from), bytes, stream),
                      "copy on the GPU", error);
}

static rdsl_status cuda_zero(Device *device, rdsl_stream stream, void *memory, size_t bytes,
                             rdsl_error *error) {
    const CudaDriver *driver = driver_of(device);
    return cuda_check(driver, driver->fill(address_of(memory), 0, bytes, stream), "clear device memory",
                      error);
}

static CudaResult zero_on_own_stream(const CudaDriver *driver, void *memory, size_t bytes) {
    CudaStream stream;
    CudaResult result = driver->stream_create(&stream, CUDA_STREAM_NON_BLOCKING);
    if (result != CUDA_OK) return result;
    result = driver->fill(address_of(memory), 0, bytes, stream);
    if (result == CUDA_OK) result = driver->stream_wait(stream);
    (void)driver->stream_destroy(stream);
    return result;
}

static rdsl_status cuda_zero_now(Device *device, void *memory, size_t bytes, rdsl_error *error) {
    const CudaDriver *driver = driver_of(device);
    CudaCaptureMode mode = allow_during_capture(driver);
    CudaResult result = restore_capture_mode(driver, mode, zero_on_own_stream(driver, memory, bytes));
    return cuda_check(driver, result, "clear device memory", error);
}

/* The call for several attributes is used because it takes a stranger's address without an error. */
static rdsl_status cuda_check_address(Device *device, const void *address, const char *name,
                                      rdsl_error *error) {
    const CudaDriver *driver = driver_of(device);
    CudaPointerAttribute attribute = CUDA_DEVICE_POINTER;
    CudaAddress on_device = 0;
    void *answer = &on_device;
    CudaResult result = driver->pointer_attributes(1, &attribute, &answer, address_of(address));
    if (result != CUDA_INVALID_VALUE) TRY(cuda_check(driver, result, "look up an address", error));
    if (on_device) return RDSL_OK;
    return rdsl_fail(
        error, RDSL_INVALID_ARGUMENT,
        "'%s' is at %p, which cuda:%d cannot reach: it is a host pointer, freed, or another GPU's", name,
        address, device->info.ordinal);
}

/* ---- Code ---- */

static rdsl_status cuda_load(Device *device, const char *text, void **code, rdsl_error *error) {
    const CudaDriver *driver = driver_of(device);
    char log[1536] = "";
    CudaJitOption options[] = {CUDA_JIT_LOG, CUDA_JIT_LOG_BYTES, CUDA_JIT_LINES};
    void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1), (void *)1};
    CudaModule module = NULL;
    CudaCaptureMode mode = allow_during_capture(driver);
    CudaResult result =
        restore_capture_mode(driver, mode, driver->module_load(&module, text, 3, options, values));
    *code = module;
    if (result == CUDA_OK) return RDSL_OK;
    rdsl_status status = rdsl_cuda_fail(driver, result, "load the module", error);
    if (result == CUDA_PTX_TOO_NEW)
        rdsl_explain(
            error,
            "\nthe CUDA driver is too old for it: update the driver, or compile for an earlier --arch");
    size_t length = strlen(log);
    while (length > 0 && log[length - 1] == '\n') length--;
    if (length > 0) rdsl_explain(error, "\n%.*s", (int)length, log);
    return status;
}

static void cuda_unload(Device *device, void *code) {
    const CudaDriver *driver = driver_of(device);
    CudaCaptureMode mode = allow_during_capture(driver);
    restore_capture_mode(driver, mode, driver->module_unload(code));
}

static rdsl_status cuda_find(Device *device, void *code, const char *entry, void **function,
                             rdsl_error *error) {
    const CudaDriver *driver = driver_of(device);
    CudaFunction found = NULL;
    CudaCaptureMode mode = allow_during_capture(driver); /* a driver that loads lazily does it here */
    CudaResult result = restore_capture_mode(driver, mode, driver->function_find(&found, code, entry));
    *function = found;
    return cuda_check(driver, result, "find a kernel's entry in the module", error);
}

/* Handles with different settings share the function, so it is opted in to all that there is. */
static CudaResult opt_in_to_shared_memory(const Device *device, CudaFunction function) {
    const CudaDriver *driver = driver_of(device);
    int taken = 0;
    CudaResult result = driver->function_get(&taken, CUDA_STATIC_SHARED, function);
    if (result != CUDA_OK) return result;
    return driver->function_set(function, CUDA_MOST_DYNAMIC_SHARED, (int)device->info.shared_bytes - taken);
}

static CudaLaunchAttribute cluster_shape(uint32_t blocks) {
    return (CudaLaunchAttribute){CUDA_CLUSTER_SHAPE, {(int)blocks, 1, 1}};
}

/* A cluster's blocks must lie in one group of multiprocessors, which leaves some of them idle. */
static CudaResult limit_to_clusters(const CudaDriver *driver, CudaFunction function, CapacityQuery query,
                                    int64_t *blocks) {
    CudaLaunchAttribute shape = cluster_shape(query.cluster_size);
    CudaLaunchConfig config = {
        {query.cluster_size, 1, 1}, {query.block_size, 1, 1}, query.shared_bytes, NULL, &shape, 1};
    int clusters = 0;
    CudaResult result = query.cluster_size > PORTABLE_CLUSTER_SIZE
                            ? driver->function_set(function, CUDA_LARGE_CLUSTERS, 1)
                            : CUDA_OK;
    if (result == CUDA_OK)
        result = driver->cluster_occupancy(&clusters, function, (const struct CUlaunchConfig_st *)&config);
    int64_t room = *blocks / query.cluster_size;
    *blocks = (clusters < room ? clusters : room) * query.cluster_size;
    return result;
}

static rdsl_status cuda_capacity(Device *device, void *function, CapacityQuery query, int64_t *blocks,
                                 rdsl_error *error) {
    const CudaDriver *driver = driver_of(device);
    int on_each = 0;
    CudaCaptureMode mode = allow_during_capture(driver);
    CudaResult result =
        query.shared_bytes > CUDA_DEFAULT_SHARED_BYTES ? opt_in_to_shared_memory(device, function) : CUDA_OK;
    if (result == CUDA_OK)
        result = driver->occupancy(&on_each, function, (int)query.block_size, query.shared_bytes);
    *blocks = (int64_t)on_each * query.multiprocessors;
    if (result == CUDA_OK && query.cluster_size > 1)
        result = limit_to_clusters(driver, function, query, blocks);
    restore_capture_mode(driver, mode, result);
    return cuda_check(driver, result, "find how many blocks the GPU holds", error);
}

/* The driver tells the largest cluster only for a function, and none of a module's need be assembled yet. */
static const char EMPTY_KERNEL[] =
    ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty()\n{\nret;\n}\n";

/* With all the shared memory, each block takes a whole multiprocessor. */
static CudaResult ask_largest_cluster(const Device *device, CudaModule module, int *blocks) {
    const CudaDriver *driver = driver_of(device);
    CudaLaunchConfig config = {
        {MAX_CLUSTER_SIZE, 1, 1}, {1024, 1, 1}, .shared_bytes = (unsigned)device->info.shared_bytes};
    CudaFunction function = NULL;
    CudaResult result = driver->function_find(&function, module, "empty");
    if (result == CUDA_OK) result = opt_in_to_shared_memory(device, function);
    if (result == CUDA_OK) result = driver->function_set(function, CUDA_LARGE_CLUSTERS, 1);
    return result == CUDA_OK
               ? driver->largest_cluster(blocks, function, (const struct CUlaunchConfig_st *)&config)
               : result;
}

static rdsl_status find_cluster_limit(CudaDevice *gpu, rdsl_error *error) {
    Device *device = &gpu->base;
    int blocks = 0;
    if (gpu->cluster_limit) return RDSL_OK; /* another thread was first */
    if (!gpu->empty_kernel) TRY(cuda_load(device, EMPTY_KERNEL, &gpu->empty_kernel, error));
    CudaCaptureMode mode = allow_during_capture(&gpu->driver);
    CudaResult result =
        restore_capture_mode(&gpu->driver, mode, ask_largest_cluster(device, gpu->empty_kernel, &blocks));
    if (result != CUDA_NOT_SUPPORTED)
        TRY(cuda_check(&gpu->driver, result, "find how large a cluster can be", error));
    if (blocks > device->info.multiprocessors) blocks = device->info.multiprocessors;
    gpu->cluster_limit = blocks < 1 ? 1 : blocks;
    return RDSL_OK;
}

static rdsl_status cuda_cluster_limit(Device *device, int *blocks, rdsl_error *error) {
    CudaDevice *gpu = (CudaDevice *)device;
    if (!gpu->cluster_limit) {
        bool entered;
        TRY(enter_device(device, &entered, error));
        pthread_mutex_lock(&gpu->asking);
        rdsl_status status = find_cluster_limit(gpu, error);
        pthread_mutex_unlock(&gpu->asking);
        TRY(leave_device(device, entered, status));
    }
    *blocks = gpu->cluster_limit;
    return RDSL_OK;
}

/* ---- Streams ---- */

static CudaResult launch_with_attributes(const CudaDriver *driver, const Launch *launch, bool early) {
    CudaLaunchAttribute attributes[2];
    unsigned count = 0;
    if (early) attributes[count++] = (CudaLaunchAttribute){CUDA_MAY_START_EARLY, {1}};
    if (launch->cluster_size > 1) attributes[count++] = cluster_shape(launch->cluster_size);
    CudaLaunchConfig config = {{launch->grid_size, 1, 1},
                               {launch->block_size, 1, 1},
                               launch->shared_bytes,
                               launch->stream,
                               attributes,
                               count};
    return driver->launch_configured((const struct CUlaunchConfig_st *)&config, launch->function,
                                     launch->arguments, NULL);
}

static CudaResult enqueue(const CudaDevice *gpu, const Launch *launch) {
    const CudaDriver *driver = &gpu->driver;
    if (launch->cooperative)
        return driver->launch_cooperative(launch->function, launch->grid_size, 1, 1, launch->block_size, 1, 1,
                                          launch->shared_bytes, launch->stream, launch->arguments);
    bool early = launch->may_start_early && gpu->can_start_early;
    if (early || launch->cluster_size > 1) return launch_with_attributes(driver, launch, early);
    return driver->launch(launch->function, launch->grid_size, 1, 1, launch->block_size, 1, 1,
                          launch->shared_bytes, launch->stream, launch->arguments, NULL);
}

static rdsl_status cuda_launch(Device *device, const Launch *launch, rdsl_error *error) {
    return cuda_check(driver_of(device), enqueue((const CudaDevice *)device, launch), "launch the kernel",
                      error);
}

static rdsl_status cuda_wait(Device *device, rdsl_stream stream, rdsl_error *error) {
    const CudaDriver *driver = driver_of(device);
    CudaCaptureMode mode = allow_during_capture(driver);
    CudaResult result = restore_capture_mode(driver, mode, driver->stream_wait(stream));
    return cuda_check(driver, result, "finish the stream's work", error);
}

static rdsl_status cuda_is_capturing(Device *device, rdsl_stream stream, bool *capturing, rdsl_error *error) {
    const CudaDriver *driver = driver_of(device);
    CudaCaptureStatus status = CUDA_NOT_CAPTURING;
    TRY(cuda_check(driver, driver->capture_status(stream, &status), "use the stream", error));
    *capturing = status != CUDA_NOT_CAPTURING;
    return RDSL_OK;
}

/* cuStreamGetId would ruin a capture. Nothing runs on a captured stream, so its address will do. */
static rdsl_status ask_stream_id(Device *device, rdsl_stream stream, uint64_t *id, rdsl_error *error) {
    const CudaDriver *driver = driver_of(device);
    bool capturing;
    TRY(cuda_is_capturing(device, stream, &capturing, error));
    if (capturing) {
        *id = UINT64_C(1) << 63 |
              (stream == CUDA_STREAM_PER_THREAD ? (uintptr_t)pthread_self() : (uintptr_t)stream);
        return RDSL_OK;
    }
    unsigned long long number = 0;
    CudaCaptureMode mode = allow_during_capture(driver);
    CudaResult result = restore_capture_mode(driver, mode, driver->stream_id(stream, &number));
    *id = number;
    return cuda_check(driver, result, "identify the stream", error);
}

/* Most calls from Python come on the primary context's legacy stream, which lasts and cannot be captured. */
static rdsl_status cuda_stream_id(Device *device, rdsl_stream stream, uint64_t *id, rdsl_error *error) {
    CudaDevice *gpu = (CudaDevice *)device;
    if (!gpu->driver.stream_id)
        return rdsl_fail(error, RDSL_UNSUPPORTED, "the CUDA driver numbers streams only from CUDA 12.0 on");
    CudaContext current = NULL;
    if (!stream)
        TRY(cuda_check(&gpu->driver, gpu->driver.context_current(&current), "read the current CUDA context",
                       error));
    bool is_legacy = !stream && (!current || current == gpu->context);
    if (is_legacy && gpu->legacy_stream) {
        *id = gpu->legacy_stream - 1;
        return RDSL_OK;
    }
    Partition partition;
    bool entered;
    TRY(enter_stream(device, stream, &partition, &entered, error));
    TRY(leave_device(device, entered, ask_stream_id(device, stream, id, error)));
    if (is_legacy) gpu->legacy_stream = *id + 1;
    return RDSL_OK;
}

static void cuda_close(Device *device) {
    CudaDevice *gpu = (CudaDevice *)device;
    if (gpu->empty_kernel) {
        bool entered;
        rdsl_status status = enter_device(device, &entered, NULL);
        cuda_unload(device, gpu->empty_kernel);
        leave_device(device, entered, status);
    }
    (void)gpu->driver.context_release(gpu->handle);
    pthread_mutex_destroy(&gpu->asking);
    free(gpu);
}

const DeviceOps rdsl_cuda_ops = {
    .close = cuda_close,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .copy = cuda_copy,
    .zero = cuda_zero,
    .load = cuda_load,
    .unload = cuda_unload,
    .find = cuda_find,
    .capacity = cuda_capacity,
    .cluster_limit = cuda_cluster_limit,
    .launch = cuda_launch,
    .enter = rdsl_cuda_enter,
    .leave = rdsl_cuda_leave,
    .enter_stream = rdsl_cuda_enter_stream,
    .stream_id = cuda_stream_id,
    .wait = cuda_wait,
    .is_capturing = cuda_is_capturing,
    .allocate_mapped = cuda_allocate_mapped,
    .release_mapped = cuda_release_mapped,
    .zero_now = cuda_zero_now,
    .check_address = cuda_check_address,
    .time = rdsl_cuda_time,
};
