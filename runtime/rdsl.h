/* rdsl.h: loads the modules that rdslc writes, and launches their kernels on a GPU or on the CPU.
 *
 * A call that can fail returns a status, and on failure fills in *error, which may be NULL. A
 * failed call sets the handle that it would have made to NULL, and leaves the others usable.
 * Handles may be freed in any order, as each keeps alive what it was made from; freeing NULL does
 * nothing. Threads may share contexts and modules. The library never prints or ends the process,
 * and leaves the thread's current CUDA context as it found it. See rdsl(3). */
#ifndef RDSL_H
#define RDSL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define RDSL_API __attribute__((visibility("default")))
#else
#define RDSL_API
#endif

#define RDSL_VERSION "1.1.0"
#define RDSL_MODULE_FORMAT 2 /* the newest format that this release loads */
#define RDSL_MAX_RANK 4
#define RDSL_MAX_LIST 4096 /* arrays in a list */

/* The version of the library that is running, which may be later than RDSL_VERSION. */
RDSL_API const char *rdsl_version(void);

/* ---- Errors ---- */

/* Later releases may add to this and to every other enumeration, at its end. */
typedef enum rdsl_status {
    RDSL_OK = 0,
    RDSL_INVALID_ARGUMENT, /* null, misaligned, overlapping, strided, or not the device's memory */
    RDSL_WRONG_TYPE,       /* an argument's type is not its parameter's */
    RDSL_WRONG_SHAPE,      /* shapes or sizes disagree, or a size is missing */
    RDSL_INVALID_SETTING,  /* an unknown key or an impossible value */
    RDSL_INVALID_MODULE,   /* damaged, or not written by rdslc */
    RDSL_NEWER_MODULE,     /* needs a later librdsl */
    RDSL_NOT_FOUND,        /* no kernel of that name */
    RDSL_NO_DEVICE,        /* no such GPU, or no driver that works */
    RDSL_OUT_OF_MEMORY,    /* of the host or of the device */
    RDSL_UNSUPPORTED,      /* beyond the device's limits, or the kernel's with these settings */
    RDSL_NOT_CAPTURABLE,   /* the call must wait, and its stream is being captured */
    RDSL_DEVICE_ERROR,     /* the driver or the CPU device failed */
    RDSL_FAULT,            /* the kernel faulted, as on an index out of range */
    RDSL_CHECK_FAILED,     /* the CPU device found a race, an unwritten read or a deadlock */
    RDSL_EXCHANGE_FAILED,  /* processes disagree, or another one or the all-gather failed */
    RDSL_CANCELLED         /* the progress function asked to stop */
} rdsl_status;

/* The caller's own, so that threads share nothing. Written only by a call that fails. */
typedef struct rdsl_error {
    rdsl_status status;
    char message[2044]; /* NUL-terminated; may have several lines, and has no final newline */
} rdsl_error;

/* The enumerator's own name, such as "RDSL_FAULT". */
RDSL_API const char *rdsl_status_name(rdsl_status status);

/* ---- Devices ---- */

typedef struct rdsl_context rdsl_context;

/* A CUstream or cudaStream_t; NULL is the legacy default stream. The CPU device ignores it, and
 * has done its work when a call returns. */
typedef void *rdsl_stream;

typedef enum rdsl_device_kind { RDSL_DEVICE_CPU, RDSL_DEVICE_CUDA } rdsl_device_kind;

/* Like every structure that the library hands out by pointer, this one may grow at its end. Those
 * for which the caller makes the room never change. */
typedef struct rdsl_device_info {
    rdsl_device_kind kind;
    int ordinal;                 /* the N of "cuda:N"; 0 for the CPU device */
    const char *name;            /* such as "NVIDIA H100 80GB HBM3" */
    const char *fallback_reason; /* why "auto" took the CPU device; otherwise NULL */
    int architecture;            /* 90 for sm_90 */
    int multiprocessors;
    int64_t shared_bytes;  /* the most shared memory that a block can have */
    int64_t cache_bytes;   /* of the last-level cache; 0 if unknown */
    int64_t memory_bytes;  /* 0 if unknown */
    double peak_bandwidth; /* of its memory, in bytes a second; 0 if unknown */
} rdsl_device_info;

/* Opens "cpu", "cuda", "cuda:N", or "auto" (also NULL): the first GPU, or else the CPU device.
 * Options for the CPU device may follow, as in "cpu,seed=7,check=true": `seed` picks the schedule,
 * `check` looks for races and unwritten reads, which rdsl_wait reports, and `arch` and
 * `multiprocessors` give it a GPU's limits and size. A GPU ignores `seed` and refuses the others,
 * with which "auto" is the CPU device. */
RDSL_API rdsl_status rdsl_context_create(const char *device, rdsl_context **context, rdsl_error *error);
RDSL_API void rdsl_context_free(rdsl_context *context);

/* Valid as long as the context is. */
RDSL_API const rdsl_device_info *rdsl_context_device(const rdsl_context *context);

/* Told now and then, on the launching thread, how many of a launch's blocks have finished.
 * Returns 0 to go on; anything else abandons the launch with RDSL_CANCELLED. */
typedef int rdsl_progress_fn(void *user, int64_t done, int64_t total);

/* Follows long launches on the CPU device; a GPU reports nothing. NULL turns it off. Call it
 * while no other thread uses the context. */
RDSL_API void rdsl_context_set_progress(rdsl_context *context, rdsl_progress_fn *progress, void *user);

/* Given each line that a kernel prints, without a newline, on the launching thread. */
typedef void rdsl_print_fn(void *user, const char *line);

/* Only a module compiled for checking prints, and only on the CPU device. NULL drops the lines, as at
 * first. Call it while no other thread uses the context. */
RDSL_API void rdsl_context_set_print(rdsl_context *context, rdsl_print_fn *print, void *user);

/* A key for whatever must not be shared between streams, such as kernel handles. No other stream of
 * the process ever has the number, even one at the same address: the per-thread default stream has
 * one for each thread, and the legacy one for each CUDA context. It is 0 on the CPU device, and
 * RDSL_UNSUPPORTED before CUDA 12.0. The driver cannot be asked about a stream while it is being
 * captured, so that has another number, which has the top bit set and is made from its address. */
RDSL_API rdsl_status rdsl_stream_id(rdsl_context *context, rdsl_stream stream, uint64_t *id,
                                    rdsl_error *error);

/* ---- Memory ----
 * Kernels take any device pointer, whoever allocated it, and on the CPU device any host pointer.
 * These calls let one program run on either. */

/* The memory is aligned to 256 bytes, and is yours until rdsl_free, which must come before the
 * context is freed. Asking for no bytes gives NULL. */
RDSL_API rdsl_status rdsl_alloc(rdsl_context *context, size_t bytes, void **memory, rdsl_error *error);
RDSL_API void rdsl_free(rdsl_context *context, void *memory);

/* Each copy follows the stream's earlier work. The first two wait until they are done. */
RDSL_API rdsl_status rdsl_copy_to_device(rdsl_context *context, rdsl_stream stream, void *to,
                                         const void *from, size_t bytes, rdsl_error *error);
RDSL_API rdsl_status rdsl_copy_to_host(rdsl_context *context, rdsl_stream stream, void *to, const void *from,
                                       size_t bytes, rdsl_error *error);
RDSL_API rdsl_status rdsl_copy_on_device(rdsl_context *context, rdsl_stream stream, void *to,
                                         const void *from, size_t bytes, rdsl_error *error);

/* ---- Modules, and what they say of themselves ---- */

typedef struct rdsl_module rdsl_module;

typedef enum rdsl_type {
    RDSL_BOOL,
    RDSL_I8,
    RDSL_U8,
    RDSL_I16,
    RDSL_U16,
    RDSL_I32,
    RDSL_U32,
    RDSL_I64,
    RDSL_U64,
    RDSL_F16,
    RDSL_BF16,
    RDSL_F32,
    RDSL_F64,
    RDSL_STRUCT,
    RDSL_F8E4M3,
    RDSL_F8E5M2,
    RDSL_ARRAY /* only in a struct */
} rdsl_type;

typedef struct rdsl_layout rdsl_layout;

typedef struct rdsl_field {
    const char *name;
    const rdsl_layout *layout;
    size_t offset;
} rdsl_field;

/* How one item lies in memory: a number, a bool, or a struct or an array in C's layout. */
struct rdsl_layout {
    const char *name; /* "f32", "Box" or "argmax<f32>" */
    rdsl_type type;
    size_t size;
    size_t alignment;
    size_t field_count; /* 0 but for RDSL_STRUCT */
    const rdsl_field *const *fields;
    const rdsl_layout *element; /* NULL but for RDSL_ARRAY; a further dimension is an array in turn */
    size_t length;
};

typedef enum rdsl_access {
    RDSL_VALUE, /* passed by value, from host memory */
    RDSL_IN,
    RDSL_OUT,
    RDSL_INOUT
} rdsl_access;

/* `type T = f32 | f16;`. Compiling the source with the define "T=f16" picks another option. */
typedef struct rdsl_type_choice {
    const char *name;
    size_t option_count;
    const char *const *options; /* as a define spells them */
    size_t chosen;              /* the index of this module's */
} rdsl_type_choice;

typedef struct rdsl_param {
    const char *name;
    rdsl_access access;
    const rdsl_layout *layout;             /* of the value, or of one item */
    int rank;                              /* 0 for a value, or a scalar in device memory */
    const char *dimensions[RDSL_MAX_RANK]; /* "n", "m+1", "3", or "?" for a longer expression */
    int counted_by;            /* the parameter that says how much of dimension 0 is results, or -1 */
    int wholly_written;        /* an `out` of which a call that does not fault writes every byte */
    const void *default_value; /* of a value, as `layout` has it; NULL if there is none */
    int has_leading_axes;      /* dimension 0 is written `m...` */
    const rdsl_type_choice *type_choice; /* that gives `layout`, or NULL */
    int is_strided;                      /* any axis but the last may have a stride of its own */
    int is_list; /* of arrays of any lengths; `rank` is 1, and dimension 0 counts them */
} rdsl_param;

typedef struct rdsl_signature {
    const char *name;
    int block_size; /* that the source sees; a variant whose code cannot tell may have another */
    size_t param_count;
    const rdsl_param *const *params;
    size_t size_count;
    const char *const *sizes; /* the names in brackets, but for those that are parameters */
} rdsl_signature;

typedef struct rdsl_module_info {
    int format;
    const char *source; /* the path that it was compiled from */
    size_t kernel_count;
    const rdsl_signature *const *kernels;
    size_t struct_count;
    const rdsl_layout *const *structs; /* each comes after those that it holds */
    size_t type_choice_count;
    const rdsl_type_choice *const *type_choices;
} rdsl_module_info;

/* Loads a module's NUL-terminated text, which may be freed on return. With a NULL context the
 * module can be described but not launched, and no device is touched. */
RDSL_API rdsl_status rdsl_module_load(rdsl_context *context, const char *text, rdsl_module **module,
                                      rdsl_error *error);
RDSL_API void rdsl_module_free(rdsl_module *module);

/* Valid, with all that it points to, as long as the module is. */
RDSL_API const rdsl_module_info *rdsl_module_describe(const rdsl_module *module);

/* The layout of any type but RDSL_STRUCT and RDSL_ARRAY, for which it is NULL. */
RDSL_API const rdsl_layout *rdsl_type_layout(rdsl_type type);

/* ---- Kernels ---- */

/* A kernel with its settings and workspace. It serves one thread and one stream at a time. */
typedef struct rdsl_kernel rdsl_kernel;

/* `name` may be NULL if the module has one kernel. `settings` is NULL or a list such as
 * "grid_size=64,combine=host"; keys that act when compiling are refused. Every variant of the kernel
 * is assembled now, unless "lazy=true" leaves each to the first call that needs it. */
RDSL_API rdsl_status rdsl_kernel_create(rdsl_module *module, const char *name, const char *settings,
                                        rdsl_kernel **kernel, rdsl_error *error);

/* Waits for launches that are still running. Graphs that captured the kernel die with it. */
RDSL_API void rdsl_kernel_free(rdsl_kernel *kernel);

/* Valid as long as the kernel is. */
RDSL_API const rdsl_signature *rdsl_kernel_signature(const rdsl_kernel *kernel);

/* The argument for one parameter. */
typedef struct rdsl_arg {
    rdsl_type type;
    int rank;
    /* The device address of an array or an output, or the host address of a value. It may be NULL
     * for an empty array, and for an i64 value that a shape or an rdsl_size gives. For a list it is
     * a host array with an rdsl_arg for each of its arrays, which must have a shape, of any rank. */
    const void *data;
    const int64_t *shape;   /* `rank` lengths; NULL vouches for the shape that the sizes imply */
    const int64_t *strides; /* in items; NULL means dense and row-major, as all but strided arrays are */
    size_t struct_size;     /* for RDSL_STRUCT, the bytes of one item; otherwise unused */
} rdsl_arg;

/* A size by name. It is needed where no shape gives it, and checked where one does. */
typedef struct rdsl_size {
    const char *name;
    int64_t value;
} rdsl_size;

/* One call of a kernel. Nothing in it is used after the function that takes it returns. */
typedef struct rdsl_call {
    const rdsl_arg *args; /* one for each parameter, in the signature's order */
    size_t arg_count;
    const rdsl_size *sizes;
    size_t size_count;
} rdsl_call;

typedef struct rdsl_shape {
    int rank;
    int64_t lengths[RDSL_MAX_RANK];
    size_t bytes; /* that it would take if it were dense; of a list, those of all its arrays */
} rdsl_shape;

/* Fills in shapes[i] for each parameter i. No array's address is looked at, and an `out` argument
 * with no shape is ignored altogether, so outputs can be allocated from the answer. */
RDSL_API rdsl_status rdsl_kernel_shapes(rdsl_kernel *kernel, const rdsl_call *call, rdsl_shape *shapes,
                                        rdsl_error *error);

/* Sets written[i] to whether this call, unless it faults, writes every byte of the `out` parameter i before
 * it reads it, so that it need not be cleared. That may hold at some sizes without `wholly_written`. The call
 * is read as above. */
RDSL_API rdsl_status rdsl_kernel_written(rdsl_kernel *kernel, const rdsl_call *call, int *written,
                                         rdsl_error *error);

/* Checks the call against the signature, enqueues it, and returns. Once the workspace has grown
 * this neither allocates nor waits, and a CUDA graph can capture it. If an earlier launch is seen
 * to have faulted, it refuses with that fault until rdsl_wait has cleared it. */
RDSL_API rdsl_status rdsl_launch(rdsl_kernel *kernel, rdsl_stream stream, const rdsl_call *call,
                                 rdsl_error *error);

/* Waits for the stream, finishes what combine=host left undone, and reports and clears a fault,
 * whose message begins "path:line:column: ". After a fault the outputs are unspecified. */
RDSL_API rdsl_status rdsl_wait(rdsl_kernel *kernel, rdsl_stream stream, rdsl_error *error);

/* The caller of rdsl_kernel_plan makes the room for this, so it grows no further. */
typedef struct rdsl_launch_info {
    int64_t grid_size;
    int64_t block_size;       /* of the variant */
    int64_t launches;         /* on the device, for the one call */
    const char *barrier_mode; /* "none", "cooperative", "software" or "launches" */
    size_t shared_bytes;
    size_t workspace_bytes;
    int64_t variant; /* which of the kernel's runs, from 0 */
} rdsl_launch_info;

/* The last call that rdsl_launch enqueued; before the first, `launches` is 0. */
RDSL_API const rdsl_launch_info *rdsl_kernel_last_launch(const rdsl_kernel *kernel);

/* The work of a call, summed over its launches. Instructions are those of the PTX, and count once for
 * a warp. Spinning while a warp waits for another is left out. */
typedef struct rdsl_counts {
    int64_t sectors;          /* of 32 bytes of global memory, that instructions ask for */
    int64_t loads, stores;    /* instructions, on global memory */
    int64_t atomics;          /* on global memory, one for each thread */
    int64_t shared_atomics;   /* likewise on shared memory */
    int64_t f64_instructions; /* arithmetic, comparisons and conversions */
    int64_t barriers;         /* arrivals of warps at their block's or cluster's */
    int64_t instructions;
    int64_t busiest_warp; /* the most instructions that one warp ran in each launch */
    int64_t warps;        /* in the grid, however many launches there were */
} rdsl_counts;

/* Of the last call. NULL unless the handle has the setting "count=true", which needs the CPU device. */
RDSL_API const rdsl_counts *rdsl_kernel_counts(const rdsl_kernel *kernel);

/* What this call would launch in the current CUDA context. It is read as rdsl_kernel_shapes reads it.
 * `launches` is 0 if the kernel decides that as it runs. */
RDSL_API rdsl_status rdsl_kernel_plan(rdsl_kernel *kernel, const rdsl_call *call, rdsl_launch_info *info,
                                      rdsl_error *error);

/* How many bytes must be lent for this call, which is read as rdsl_kernel_plan reads it. */
RDSL_API rdsl_status rdsl_kernel_workspace_size(rdsl_kernel *kernel, const rdsl_call *call, size_t *bytes,
                                                rdsl_error *error);

/* Later launches work in this device memory and allocate nothing; NULL ends the loan. It may have
 * any alignment and contents, and is the caller's again whenever no launch is unfinished. */
RDSL_API void rdsl_kernel_lend_workspace(rdsl_kernel *kernel, void *memory, size_t bytes);

/* ---- Several processes ---- */

/* Blocks until `receive` holds every process's `bytes` bytes of `send`, in rank order. Both are
 * host memory, and `bytes` is the same everywhere and never 0. Returns 0 if it worked. */
typedef int rdsl_all_gather_fn(void *user, const void *send, void *receive, size_t bytes);

/* Makes this handle number `rank` of `count` that all_reduce joins; rdsl_mpi.h does it for an MPI
 * communicator. With more than one, all must make the same launches. A launch then waits, cannot
 * be captured, and itself reports and clears a fault; if it fails in one process it fails in all. */
RDSL_API rdsl_status rdsl_kernel_set_processes(rdsl_kernel *kernel, int rank, int count,
                                               rdsl_all_gather_fn *all_gather, void *user, rdsl_error *error);

/* ---- Timing ---- */

/* Enqueues launches and rdsl_copy_on_device calls on `stream`, and returns the first failure. */
typedef rdsl_status rdsl_work_fn(void *user, rdsl_stream stream, rdsl_error *error);

/* Runs the work once, after that of the default stream, waits, and gives the device's time for
 * it. A GPU replays it from a graph, so that the host's cost is left out. If that fails with
 * RDSL_NOT_CAPTURABLE, `work` is called again and timed as it runs. Warm the kernels up first,
 * and call rdsl_wait afterwards to learn of faults. */
RDSL_API rdsl_status rdsl_time(rdsl_context *context, rdsl_work_fn *work, void *user, double *seconds,
                               rdsl_error *error);

#ifdef __cplusplus
}
#endif

#endif
