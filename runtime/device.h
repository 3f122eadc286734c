/* The table behind which the CUDA device and the CPU device look alike.
 *
 * A device's own structure begins with a Device. Threads may call one device at once, and launch
 * one function at once, though never with the same workspace. Every `error` may be NULL. */
#ifndef RDSL_RUNTIME_DEVICE_H
#define RDSL_RUNTIME_DEVICE_H

#include <stdbool.h>

#include "runtime/rdsl.h"

typedef struct Device Device;

/* In blocks. Only some GPUs have clusters above the portable size. */
enum { PORTABLE_CLUSTER_SIZE = 8, MAX_CLUSTER_SIZE = 16 };
enum { CLUSTER_ARCHITECTURE = 90 }; /* the first that has clusters */

/* Memory that a kernel may touch. On the CPU device its addresses are the host's own. */
typedef struct Region {
    const char *name; /* a parameter's, "workspace" or "status" */
    void *start;
    size_t bytes;   /* may be 0 */
    size_t defined; /* the leading bytes that hold values when the call begins */
    bool writable;  /* regions overlap only if neither is */
} Region;

typedef struct Launch {
    void *function;
    uint32_t grid_size;
    uint32_t block_size;
    uint32_t shared_bytes;
    uint32_t cluster_size; /* in blocks, and a factor of the grid's size; 0 is as 1 */
    bool cooperative;      /* the grid is within the function's capacity, and must be resident at once */
    bool may_start_early;  /* the kernel waits by itself for the one before it in the stream */
    rdsl_stream stream;
    void **arguments; /* the address of each of the entry's parameters */

    /* A GPU needs none of the rest. */
    const size_t *argument_sizes;
    size_t argument_count;
    const Region *regions; /* the same for all the launches of a call */
    size_t region_count;
    bool begins_call;
    const char *source;         /* the path to name in findings */
    const char *const *imports; /* likewise, for the PTX's files from the second on */
    size_t import_count;
    rdsl_counts *counts; /* where to count the call's work; may be NULL */
    /* The device's to keep across the launches of one kernel handle; NULL at first. */
    void **memo;
} Launch;

/* The part of a device on which a stream's work runs. */
typedef struct Partition {
    uint64_t code_space; /* code must be loaded once for each; 0 is the one that `enter` enters */
    int multiprocessors;
    int cluster_limit; /* its own, which holds beside the device's */
} Partition;

/* All that settles how many blocks of a function run at once. */
typedef struct CapacityQuery {
    uint32_t block_size, cluster_size, shared_bytes;
    int multiprocessors; /* of the partition */
} CapacityQuery;

typedef enum CopyKind { COPY_TO_DEVICE, COPY_TO_HOST, COPY_ON_DEVICE } CopyKind;

typedef struct DeviceOps {
    void (*close)(Device *device);

    /* Aligned to 256 bytes; `bytes` is not 0. Releasing waits for the work that may use it. */
    rdsl_status (*allocate)(Device *device, size_t bytes, void **memory, rdsl_error *error);
    void (*release)(Device *device, void *memory);
    /* Enqueued: host memory must stay until the stream has been waited for. */
    rdsl_status (*copy)(Device *device, rdsl_stream stream, CopyKind kind, void *to, const void *from,
                        size_t bytes, rdsl_error *error);
    rdsl_status (*zero)(Device *device, rdsl_stream stream, void *memory, size_t bytes, rdsl_error *error);

    /* `text` is PTX, and may be freed on return. */
    rdsl_status (*load)(Device *device, const char *text, void **code, rdsl_error *error);
    void (*unload)(Device *device, void *code);
    /* The function lives as long as the code does. */
    rdsl_status (*find)(Device *device, void *code, const char *entry, void **function, rdsl_error *error);
    /* How many such blocks run at once, in whole clusters. It also opts the function in to its shared memory
     * and its cluster size, so it comes before a launch that needs either. */
    rdsl_status (*capacity)(Device *device, void *function, CapacityQuery query, int64_t *blocks,
                            rdsl_error *error);
    /* The most blocks in a cluster on the whole device, even if each fills a multiprocessor. It enters the
     * device itself. */
    rdsl_status (*cluster_limit)(Device *device, int *blocks, rdsl_error *error);

    /* RDSL_UNSUPPORTED says that a cooperative launch was too large, and nothing ran. The CPU
     * device runs the kernel here and returns what it met: RDSL_CHECK_FAILED for findings and
     * deadlock, RDSL_DEVICE_ERROR for what would kill a GPU's context. The runtime holds those two
     * back for rdsl_wait. */
    rdsl_status (*launch)(Device *device, const Launch *launch, rdsl_error *error);

    /* The rest may be NULL. */

    /* Frees a launch's memo that is not NULL. */
    void (*forget)(Device *device, void *memo);
    /* Tells a checking device that the host wrote to a region between the launches of a call. */
    void (*host_wrote)(Device *device, void *memo, const void *start, size_t bytes);

    /* Bracket every other call but `close`. They nest; `leave` is due only if *entered is set. */
    rdsl_status (*enter)(Device *device, bool *entered, rdsl_error *error);
    void (*leave)(Device *device);
    /* In place of `enter`, for calls that take the stream. It corrects what differs in *partition. */
    rdsl_status (*enter_stream)(Device *device, rdsl_stream stream, Partition *partition, bool *entered,
                                rdsl_error *error);
    /* Unlike the others, it enters the stream itself, if it has to. */
    rdsl_status (*stream_id)(Device *device, rdsl_stream stream, uint64_t *id, rdsl_error *error);
    rdsl_status (*wait)(Device *device, rdsl_stream stream, rdsl_error *error);
    rdsl_status (*is_capturing)(Device *device, rdsl_stream stream, bool *capturing, rdsl_error *error);
    /* Host memory that the device can write at the same address. Without these, it is `allocate`. */
    rdsl_status (*allocate_mapped)(Device *device, size_t bytes, void **memory, rdsl_error *error);
    void (*release_mapped)(Device *device, void *memory);
    /* As `zero`, but done on return, apart from any stream's work or capture. */
    rdsl_status (*zero_now)(Device *device, void *memory, size_t bytes, rdsl_error *error);
    /* Refuses an address that kernels cannot use, in the name of the parameter. */
    rdsl_status (*check_address)(Device *device, const void *address, const char *name, rdsl_error *error);
    /* As rdsl_time. Without it, the host's clock is used. */
    rdsl_status (*time)(Device *device, rdsl_work_fn *work, void *user, double *seconds, rdsl_error *error);
} DeviceOps;

struct Device {
    const DeviceOps *ops;
    rdsl_device_info info; /* the device fills in all but fallback_reason */
    int newest_target;     /* of the modules that it runs */
    bool launches_cooperatively;
    rdsl_progress_fn *progress; /* set by the runtime; may be NULL */
    void *progress_user;
    rdsl_print_fn *print; /* likewise */
    void *print_user;
};

typedef struct CpuOptions {
    uint64_t seed;
    bool check;
    uint64_t arch, multiprocessors; /* 0 for the default */
} CpuOptions;

rdsl_status rdsl_cpu_open(CpuOptions options, Device **device, rdsl_error *error);
rdsl_status rdsl_cuda_open(int ordinal, Device **device, rdsl_error *error);

#endif
