/* A kernel handle, and the steps of a launch that each have a file of their own. */
#ifndef RDSL_RUNTIME_KERNEL_H
#define RDSL_RUNTIME_KERNEL_H

#include "runtime/module.h"
#include "runtime/options.h"

enum { WORKSPACE_ALIGNMENT = 256 };
enum { KNOWN_PAGES = 127 }; /* prime, as arrays often lie a power of two apart */

enum { KNOWN_CAPACITIES = 16 };

/* A size's value in the current call, and who gave it. */
enum { UNBOUND = -2, BOUND_BY_CALLER = -1 };
typedef struct SizeBinding {
    int64_t value;
    int source; /* the array whose shape gave it, or one of the above */
} SizeBinding;

typedef struct WorkspaceBlock {
    struct WorkspaceBlock *older;
    void *memory;
    size_t bytes, zeroed;
} WorkspaceBlock;

typedef struct KnownCapacity {
    CapacityQuery query; /* all zero in an unused row */
    int64_t blocks;
} KnownCapacity;

/* What a handle keeps for each variant. Graphs replay variants in an order that the host never sees,
 * so each has a workspace and a status record of its own. */
typedef struct VariantState {
    const KernelVariant *about;
    void *function; /* NULL until it is needed */
    uint64_t code_space;
    KnownCapacity capacities[KNOWN_CAPACITIES];
    int64_t refused_cooperative; /* the least grid that the driver would not launch so, or 0 */
    WorkspaceBlock *workspace;   /* the newest; older ones stay, since a graph may hold their addresses */
    StatusRecord *status;
} VariantState;

/* All that follows from the sizes and the partition. It is kept for as long as calls bring the same ones. */
typedef struct LaunchPlan {
    Partition partition;
    int device_cluster_limit; /* 0 until a variant with clusters is first chosen */
    int64_t *slots;

    bool has_shapes;    /* the common plan has been worked out */
    rdsl_shape *shapes; /* for each parameter */

    VariantState *variant; /* NULL until one has been chosen and planned; the rest is of it */
    rdsl_launch_info info; /* `launches` is 0 if the kernel says when it is done */
    size_t zeroed;
    uint32_t cluster_size;
    bool cooperative, starts_early;
} LaunchPlan;

typedef struct KernelWorkspace {
    bool dirty; /* the zeroed parts of the variants' blocks must be cleared before the next launch */
    void *lent;
    size_t lent_bytes;
} KernelWorkspace;

typedef struct ProcessGroup {
    int rank, count;
    rdsl_all_gather_fn *all_gather;
    void *user;
    struct ProcessReport *reports; /* room for one from each */
    char *buffer;                  /* this process's bytes, then everyone's */
    size_t buffer_bytes;
    bool all_know; /* of the current call's failure */
} ProcessGroup;

/* Where one of a list's arrays is, as the kernel reads it. */
typedef struct TableRow {
    int64_t first; /* its address, in items */
    int64_t length;
} TableRow;

/* The tables of a call's lists lie one after another, and have room for the longest. */
typedef struct ListTables {
    TableRow *rows; /* on the host, with room to spare for a last launch to read */
    void *memory;
    size_t row_count;
    VariantState carrier;
} ListTables;

struct rdsl_kernel {
    rdsl_module *module;
    Device *device;
    const KernelDescription *description;
    LaunchSettings settings;
    SizeBinding *bindings;
    LaunchPlan plan;
    KernelWorkspace workspace;
    ProcessGroup processes;
    ListTables tables;
    VariantState *variants;
    StatusRecord *statuses; /* the variants' own, in one allocation */

    /* The last call, as the device sees it. Questions about other calls leave these alone. */
    VariantState *running;
    Launch launch;
    Region *regions; /* the parameters', then the workspace, the status record and the lists' arrays */
    const Region **sorted_regions;
    int64_t step;
    char *arg_bytes;
    size_t *arg_sizes;
    void *memo;
    rdsl_launch_info last_launch;
    rdsl_counts counts;

    rdsl_kernel *folder; /* the same kernel on a CPU device, if the host has outputs to combine */
    bool fold_pending;
    uintptr_t known_pages[KNOWN_PAGES]; /* where the device has already accepted an address */
    rdsl_error held;                    /* what the CPU device found, until rdsl_wait */
};

static inline Region *workspace_region(const rdsl_kernel *kernel) {
    return &kernel->regions[kernel->description->signature.param_count];
}

#define SATURATED (INT64_C(1) << 56)

static inline int64_t saturating_product(int64_t a, int64_t b) {
    int64_t product;
    if (a <= 0 || b <= 0) return 0;
    return __builtin_mul_overflow(a, b, &product) || product > SATURATED ? SATURATED : product;
}

static inline int64_t wrapping_add(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}
static inline int64_t wrapping_sub(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

/* shapes.c: checks types and shapes, and brings the plan's shapes up to date. When only asking about a
 * call, outputs and values may be missing from it. */
rdsl_status rdsl_plan_call(rdsl_kernel *kernel, const rdsl_call *call, bool asking, rdsl_error *error);

/* plan.c: each works out only what is not known already. The shapes follow from the bound sizes, and
 * come first. Unless it is only `asking` for shapes, the caller has entered a stream and set its partition.
 */
void rdsl_forget_plan(LaunchPlan *plan);
void rdsl_set_partition(rdsl_kernel *kernel, Partition partition);
rdsl_status rdsl_plan_shapes(rdsl_kernel *kernel, bool asking, rdsl_error *error);
rdsl_status rdsl_plan_launch(rdsl_kernel *kernel, rdsl_error *error);

/* variants.c: these assemble the variant for the plan's partition, if need be. */
rdsl_status rdsl_ready_function(rdsl_kernel *kernel, VariantState *variant, rdsl_error *error);
/* Sets @capacity, for the shared memory and the clusters that have been planned so far. */
rdsl_status rdsl_plan_capacity(rdsl_kernel *kernel, VariantState *variant, rdsl_error *error);
/* Makes it the running variant, and points the launch at its function, parameters and status record. */
rdsl_status rdsl_run_variant(rdsl_kernel *kernel, VariantState *variant, rdsl_error *error);

/* arguments.c: checks the addresses, and sets the parameters' regions. */
rdsl_status rdsl_place_arguments(rdsl_kernel *kernel, const rdsl_call *call, rdsl_error *error);
rdsl_status rdsl_check_lent_region(rdsl_kernel *kernel, rdsl_error *error);
/* Tells the launch where each parameter of the running variant's entry is. */
void rdsl_point_at_arguments(rdsl_kernel *kernel);
/* Writes those that come from the call's values and from the plan. */
void rdsl_pack_values(rdsl_kernel *kernel, const rdsl_call *call);

/* Checks one array of a parameter, and fills in its region. */
rdsl_status rdsl_place_array(rdsl_kernel *kernel, const rdsl_param *param, const rdsl_arg *arg,
                             const rdsl_shape *shape, Region *region, rdsl_error *error);

/* lists.c */
rdsl_status rdsl_allocate_tables(rdsl_kernel *kernel, rdsl_error *error);
/* Checks the types and shapes of a list's arrays, and counts their items. */
rdsl_status rdsl_measure_list(const rdsl_param *param, const rdsl_arg *arg, int64_t count, int64_t *items,
                              rdsl_error *error);
/* Adds a list's arrays to the regions and the tables. */
rdsl_status rdsl_place_list(rdsl_kernel *kernel, size_t index, const rdsl_arg *arg, rdsl_error *error);
/* Enqueues the launches that carry the tables to the device. */
rdsl_status rdsl_carry_tables(rdsl_kernel *kernel, rdsl_stream stream, rdsl_error *error);

/* workspace.c */
size_t rdsl_bytes_to_lend(const LaunchPlan *plan);
/* Sets the workspace's region, fit for the plan. */
rdsl_status rdsl_ready_workspace(rdsl_kernel *kernel, rdsl_stream stream, rdsl_error *error);
rdsl_status rdsl_clean_workspace(rdsl_kernel *kernel, rdsl_stream stream, rdsl_error *error);
void rdsl_free_workspace(rdsl_kernel *kernel);

/* exchange.c: carries out the all_reduce that the status record asks for. */
rdsl_status rdsl_exchange(rdsl_kernel *kernel, rdsl_stream stream, rdsl_error *error);
/* Ends a call together with the other processes; `outcome` is this one's, and becomes everyone's. */
void rdsl_agree_on_outcome(rdsl_kernel *kernel, rdsl_error *outcome);

/* host_combine.c: finishes the last call's outputs, once its launches have ended. */
rdsl_status rdsl_combine_on_host(rdsl_kernel *kernel, rdsl_stream stream, rdsl_error *error);

#endif
