/* The CUDA driver as a table of functions, declared here so that building needs no toolkit. */
#ifndef RDSL_RUNTIME_CUDA_DRIVER_H
#define RDSL_RUNTIME_CUDA_DRIVER_H

#include <pthread.h>

#include "runtime/device.h"

/* These agree with cuda.h, whose enumerations are unsigned ints; a test compares the two. */
typedef unsigned CudaResult, CudaDeviceAttribute, CudaFunctionAttribute, CudaPointerAttribute, CudaJitOption,
    CudaCaptureStatus, CudaCaptureMode, CudaResourceType;
typedef unsigned long long CudaAddress;
typedef struct CUctx_st *CudaContext;
typedef struct CUgreenCtx_st *CudaGreenContext;
typedef struct CUmod_st *CudaModule;
typedef struct CUfunc_st *CudaFunction;
typedef struct CUstream_st *CudaStream;
typedef struct CUevent_st *CudaEvent;
typedef struct CUgraph_st *CudaGraph;
typedef struct CUgraphExec_st *CudaReplay;

typedef struct CudaLaunchAttribute {
    unsigned id;
    _Alignas(8) int value[16];
} CudaLaunchAttribute;

/* The layout of a CUlaunchConfig_st. */
struct CUlaunchConfig_st;
typedef struct CudaLaunchConfig {
    unsigned grid[3], block[3], shared_bytes;
    CudaStream stream;
    CudaLaunchAttribute *attributes;
    unsigned attribute_count;
} CudaLaunchConfig;

/* The layout of a CUdevResource_st that describes multiprocessors. */
struct CUdevResource_st;
typedef struct CudaResource {
    _Alignas(8) unsigned char header[96];
    unsigned multiprocessors, least_partition;
    unsigned coscheduled; /* how many multiprocessors surely lie together; from CUDA 13.0 on */
    unsigned rest[9];
} CudaResource;

/* The highest of the handles that name a default stream of the current context. */
#define CUDA_STREAM_PER_THREAD ((CudaStream)2)

enum {
#define CUDA_CONSTANT(name, theirs, value) name = (value),
#include "runtime/cuda/constants.def"
};

/* The dynamic shared memory that a kernel may have without opting in. */
enum { CUDA_DEFAULT_SHARED_BYTES = 48 * 1024 };

typedef struct CudaDriver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): they are a declarator and a parameter list */
#define DRIVER_CALL(field, symbol, parameters) CudaResult(*field) parameters;
#include "runtime/cuda/driver.def"
} CudaDriver;

typedef struct CudaDevice {
    Device base;
    CudaDriver driver;
    int handle;
    CudaContext context; /* the primary one */
    bool can_start_early, tells_coscheduling;
    _Atomic uint64_t
        legacy_stream;         /* 1 more than its number in that context, or 0 until the driver is asked */
    _Atomic int cluster_limit; /* 0 until the driver has been asked */
    pthread_mutex_t asking;    /* for that limit */
    void *empty_kernel;        /* the code that it was asked about, kept as unloading waits for the GPU */
    char name[128];
} CudaDevice;

/* Fills in the table from a library, which then stays loaded: the driver has threads of its own. */
rdsl_status rdsl_cuda_load_driver(const char *library, CudaDriver *driver, rdsl_error *error);

rdsl_status rdsl_cuda_open_with(const CudaDriver *driver, int ordinal, Device **device, rdsl_error *error);

/* Turns a result that is not CUDA_OK into a status, and a message that it "cannot `action`". */
__attribute__((cold)) rdsl_status rdsl_cuda_fail(const CudaDriver *driver, CudaResult result,
                                                 const char *action, rdsl_error *error);

static inline rdsl_status cuda_check(const CudaDriver *driver, CudaResult result, const char *action,
                                     rdsl_error *error) {
    return result == CUDA_OK ? RDSL_OK : rdsl_cuda_fail(driver, result, action, error);
}

/* contexts.c and timing.c have these rows of the device table. */
rdsl_status rdsl_cuda_enter(Device *device, bool *entered, rdsl_error *error);
rdsl_status rdsl_cuda_enter_stream(Device *device, rdsl_stream stream, Partition *partition, bool *entered,
                                   rdsl_error *error);
void rdsl_cuda_leave(Device *device);
rdsl_status rdsl_cuda_time(Device *device, rdsl_work_fn *work, void *user, double *seconds,
                           rdsl_error *error);

extern const DeviceOps rdsl_cuda_ops;

#endif
