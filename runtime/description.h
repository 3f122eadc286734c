/* What a module says of itself, in the form that launches use. rdsl-module(5) has the text. */
#ifndef RDSL_RUNTIME_DESCRIPTION_H
#define RDSL_RUNTIME_DESCRIPTION_H

#include <stdbool.h>

#include "runtime/rdsl.h"

/* Every operand is an index into a kernel's table of i64 values, which begins with these. */
typedef uint32_t Slot;
enum {
    SLOT_ZERO,
    SLOT_MULTIPROCESSORS,
    SLOT_SHARED_LIMIT,
    SLOT_NUM_SLOTS,
    SLOT_SHARED_MEM_BYTES,
    SLOT_HOST_COMBINE,
    SLOT_PROCESS_IDX,
    SLOT_PROCESS_COUNT,
    SLOT_ARCHITECTURE,
    SLOT_GRID_SIZE,
    SLOT_CLUSTER_LIMIT,
    SLOT_CAPACITY,
    SLOT_GRID,
    SLOT_RESIDENT,
    FIXED_SLOTS
};

typedef enum StepKind {
#define OPERATION(id, name, operands, result) STEP_##id,
#include "runtime/operations.def"
    STEP_REQUIRE,
    STEP_SHARED,
    STEP_CLUSTER,
    STEP_GRID
} StepKind;

/* A line of the launch plan. */
typedef struct PlanStep {
    StepKind kind;
    Slot result, a, b, c;
    const char *message; /* of STEP_REQUIRE */
} PlanStep;

typedef struct PlanSteps {
    PlanStep *items;
    size_t count;
} PlanSteps;

/* A size, or an i64 value parameter: what a call settles before its plan is made. */
typedef struct SizeName {
    const char *name;
    Slot slot;
    int param; /* -1 for a size */
    bool declared;
    bool is_hidden;   /* a stride or a list's items, which only an argument gives */
    bool shapes_plan; /* some line has it as an operand */
} SizeName;

/* Its length is the slot's value plus the offset. */
typedef struct ArrayDimension {
    Slot slot;
    int64_t offset;
    int size; /* the SizeName that a length would give, or -1 */
} ArrayDimension;

typedef struct Parameter {
    rdsl_param about; /* first, so that a signature's pointers lead to the whole */
    ArrayDimension dimensions[RDSL_MAX_RANK];
    int size;                  /* an i64 value's SizeName, or -1 */
    int hidden[RDSL_MAX_RANK]; /* the SizeNames of its strides, or of a list's items */
    Slot is_written;           /* not zero if a call writes all of this output */
    const char *count_name;    /* of the output that counts it, or NULL */
} Parameter;

typedef enum EntryArgKind {
    ARG_ADDRESS,
    ARG_PLAN,
    ARG_WORKSPACE,
    ARG_STATUS,
    ARG_STEP,
    ARG_VALUE
} EntryArgKind;

/* A parameter of the PTX entry. */
typedef struct EntryArg {
    EntryArgKind kind;
    uint32_t index; /* of a parameter, or a slot */
    size_t size;
    size_t offset; /* in a buffer of them all */
} EntryArg;

/* A fault's message, or the name of a function that is called. */
typedef struct SourcePlace {
    const char *path, *text;
    int64_t line, column;
} SourcePlace;

typedef struct FaultSite {
    int64_t number;
    SourcePlace place, *calls; /* innermost first */
    size_t call_count;
} FaultSite;

/* One way to run a kernel: an entry and its plan. A kernel of format 1 has one. */
typedef struct KernelVariant {
    const char *entry;
    size_t unit; /* the CodeUnit that holds the entry */
    int block_size;
    Slot guard;
    PlanSteps steps;
    EntryArg *args;
    FaultSite *faults;
    int *folds; /* the parameters that combine=host leaves to the host */
    size_t arg_count, fault_count, fold_count;
    size_t arg_bytes;
    Slot zeroed, workspace, launches;
    bool has_barriers, has_clusters, may_start_early;
} KernelVariant;

typedef struct KernelDescription {
    rdsl_signature signature; /* first, as in Parameter */
    const char *defaults;
    SizeName *sizes;
    int64_t *initial_slots; /* of the common plan and of every variant */
    PlanSteps common;
    KernelVariant *variants;
    size_t size_count, slot_count, variant_count;
    size_t most_arg_bytes; /* of any variant */
    KernelVariant carrier; /* of the tables, if it has lists: only the entry and its unit */
    size_t list_count;
    bool has_folds, has_hidden_sizes;
} KernelDescription;

/* What a device assembles at one time, after the preamble: an entry, or all that format 1 has. */
typedef struct CodeUnit {
    size_t start, end; /* in the text */
    size_t line;       /* how many come before it */
} CodeUnit;

typedef struct Description {
    rdsl_module_info info;
    const char *ptx; /* the caller's text, past any byte-order mark */
    int target;      /* 90 for sm_90 */
    const char **imports;
    size_t import_count;
    CodeUnit preamble, *units;
    size_t unit_count;
    struct Piece *pieces; /* all the memory that it owns */
} Description;

/* `description` must be zeroed, and is to be freed whether or not this works. */
rdsl_status rdsl_read_description(const char *text, Description *description, rdsl_error *error);
void rdsl_free_description(Description *description);

/* FNV-1a, without carriage returns. */
uint64_t rdsl_checksum(const char *text);

static inline const KernelDescription *kernel_at(const Description *description, size_t index) {
    return (const KernelDescription *)description->info.kernels[index];
}

static inline const Parameter *parameter_at(const KernelDescription *kernel, size_t index) {
    return (const Parameter *)kernel->signature.params[index];
}

/* The memory through which a kernel speaks to the host. */
enum { NEXT_DONE, NEXT_LAUNCH, NEXT_EXCHANGE };
enum { FAULT_WORDS = 24 };
typedef struct StatusRecord {
    _Atomic uint32_t fault;
    uint32_t next;
    int64_t exchange, send, bytes, receive, shape;
    int64_t reserved[2];
    int64_t words[FAULT_WORDS];
} StatusRecord;
_Static_assert(sizeof(StatusRecord) == 256, "the module format fixes the status record");

#endif
