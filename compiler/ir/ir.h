/* The IR: one structured tree of three-address statements, from checking to emission. */
#ifndef RDSL_IR_H
#define RDSL_IR_H

#include "compiler/ir/types.h"
#include "compiler/settings.h"

enum { MAX_RANK = 4, MAX_ARRAY_BYTES = 256 << 10 }; /* the bytes of a `var` or `shared` array */

typedef enum Op {
#define OP(id, name, class, plan_name) OP_##id,
#include "compiler/ir/ops.def"
#undef OP
} Op;

typedef enum OpClass { CLASS_PURE, CLASS_READ, CLASS_EFFECT, CLASS_CONTROL, CLASS_COLLECTIVE } OpClass;

typedef struct OpInfo {
    const char *name;
    OpClass class;
    const char *plan_name;
} OpInfo;
extern const OpInfo op_info[];

/* Ordered, so that the greater of two is their join. */
typedef enum Uniformity { UNIFORM, UNIFORM_IN_BLOCK, VARYING } Uniformity;

typedef struct Stmt Stmt;
typedef struct Storage Storage;
typedef struct Function Function;

typedef enum RegisterKind {
    REGISTER_TEMPORARY, /* set by `definition` alone, or a parameter */
    REGISTER_VARIABLE,  /* set by any number of MOVEs; the first in the text is its declaration */
    REGISTER_PLANNED    /* an i64 or bool that the host works out: a size, or `definition` of such values */
} RegisterKind;

typedef struct Register {
    uint32_t id; /* dense in its kernel, so that a pass can index a table by it */
    Scalar type;
    RegisterKind kind;
    Uniformity uniformity; /* the join over all that is ever assigned to it */
    bool is_per_item;      /* a variable of one item's own: a copier's, or a hold */
    const char *name;      /* the user's, or NULL */
    Stmt *definition;
    const Stmt *changes_in;  /* see loops.h */
    struct Binding *binding; /* see copier.h */
} Register;

/* A register, or else a constant. 32-bit constants leave the upper bits zero. All zeros is no value. */
typedef struct Value {
    Register *reg;
    uint64_t bits;
    Scalar type;
} Value;
typedef LIST(Value) Values;

typedef struct Block {
    Stmt *first, *last;
} Block;

typedef enum ReducerKind {
    REDUCER_SUM,
    REDUCER_PRODUCT,
    REDUCER_MIN,
    REDUCER_MAX,
    REDUCER_AND,
    REDUCER_OR,
    REDUCER_XOR,
    REDUCER_ARGMIN,
    REDUCER_ARGMAX,
    REDUCER_EXACT_SUM,
    REDUCER_TOPK,
    REDUCER_BOTTOMK,
    REDUCER_USER,
    REDUCER_SORTED_LIST /* what a short topk or bottomk becomes: `combine` merges two, and zeros are empty */
} ReducerKind;

typedef struct Reducer {
    ReducerKind kind;
    const char *name; /* as the user writes it: "sum<f32>", "welford" */
    Span span;
    const Type *type; /* of what is fed and read; {value, index: i64} for argmin and argmax */
    bool is_commutative;
    const Function *combine;  /* a user's: the leaves of two operands give those of one */
    const Function *identity; /* a user's, without parameters; NULL if it has none */
    const Function *digits, *round_limbs, *add_to_odd; /* an exact sum's routines, from the prelude */
    const struct Reducer *exact;                       /* of a float sum, once an array of them is fed */
    /* For a min or max of a narrow integer: that type, whose far end it reads as while it is empty. */
    Scalar narrow;
    bool is_widened; /* its state is an i64, since a feed may equal the i32 that would mean "empty" */
    /* For topk and bottomk, whose `type` is two arrays of `places`. A LOAD gives the `pair` at the place that
     * its last operand names. */
    uint32_t places;
    const Type *pair;
    uint32_t best_leaf; /* of a sorted list: its ranks fall from here to the last leaf */
} Reducer;

typedef enum StorageKind {
    STORAGE_INPUT,
    STORAGE_OUTPUT,
    STORAGE_INOUT,
    STORAGE_GLOBAL,
    STORAGE_SHARED,
    STORAGE_LOCAL,      /* a `var` array or accumulator */
    STORAGE_PLACEHOLDER /* a function's parameter, replaced when it is inlined */
} StorageKind;

/* How a kernel uses an accumulator; see passes/frame.c. */
typedef struct Uses {
    uint32_t accesses;    /* statements that name it, before arrays are privatized */
    bool wants_same_bits; /* an ordinary reduction that has to take atomics */
    bool is_fetched, is_exchanged;
    bool may_pass_far_end; /* a narrow min or max, which may be fed what its type cannot hold */
    bool is_fed;           /* by anything but reduce_and_broadcast, which leaves no chain of feeds */
    bool has_other_uses;   /* than atomics that give nothing */
    Storage *host_fold;    /* the output, if its slots are folded last of all, or left to the host */
} Uses;

/* Local storage lies in the stack frame, or else in the workspace: for each thread, or just once. */
typedef enum Home { HOME_FRAME, HOME_EACH_THREAD, HOME_LONE_THREAD } Home;

/* A list's arrays are taken for parts of one that starts at address 0. An access has these three operands for
 * indices, of which the first two are the fields of an element of the list's table. */
enum { LIST_FIRST, LIST_LENGTH, LIST_INDEX, LIST_RANK };

/* An array, a scalar output (of rank 0), an accumulator or an array of accumulators. */
struct Storage {
    uint32_t id; /* dense in its kernel */
    StorageKind kind;
    const char *name;
    Span span;
    const Type *element;
    const Reducer *reducer; /* NULL unless it holds accumulators */
    Scalar written;         /* between a built-in reducer's `<>`, which may be a memory-only type */
    uint32_t rank;
    Value dimensions[MAX_RANK]; /* i64; once inlined into a kernel, constant or planned */
    Value strides[MAX_RANK];    /* planned, in elements, but for the last; no values if it is dense */
    Storage *table;             /* of a list: where each of its arrays is; see LIST_FIRST */
    bool may_be_dense;          /* its strides were asked for by an option, and not by the source */
    bool is_dynamic;            /* `shared s: []T`, whose length is `dynamic_length` */
    bool is_thread_own;         /* a `var` accumulator declared under control that is not uniform */
    bool has_many_writers;      /* a `var` array that a forall within its scope stores to */
    bool has_rows;              /* a `var` array, with a first dimension added for the iterations */
    bool is_partials;           /* a row for each share, whose threads keep to their own columns */
    bool is_selection;          /* cells of a topk or bottomk, whose result no order of the fetches changes */
    bool is_listed;             /* false, but while ir.c makes a list without repeats */
    const char *line_format;    /* if set, a store to it is a PRINT with this `text` */
    Storage *whole;             /* if set, this is that parameter's memory, taken as an array of numbers */
    Storage *count;             /* the output that says how many of these items are results */
    Storage *firsts;            /* of the keys of a `distinct`: where each first came */
    struct KeyTable *key_table; /* of its hash table; see keys.h */
    const Stmt *changes_in;     /* see loops.h */
    struct Binding *binding;
    Uses uses;

    /* The lowering's own. */
    Value address;  /* of a parameter or a `global`; of shared storage, its constant offset */
    uint32_t bytes; /* of shared and local storage */
    Home home;      /* of local storage */
    Values *items;  /* of local storage that is kept in registers: the leaves of each element */
    struct Accumulator *accumulator;
};
typedef LIST(Storage *) Storages;
typedef LIST(Stmt *) Stmts;

typedef enum Space { SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL, SPACE_CLUSTER } Space;
typedef enum Order { ORDER_PLAIN, ORDER_RELAXED, ORDER_ACQUIRE, ORDER_RELEASE, ORDER_BOTH } Order;

typedef enum Sink {
#define SINK(id, lower, is_unordered, words) SINK_##id,
#include "compiler/schedule/sinks.def"
#undef SINK
} Sink;

/* How a READ, WRITE or ATOMIC reaches memory. */
typedef struct Access {
    Space space;
    Order order;
    LoadModifier cache;
    int32_t offset;
} Access;

/* One of the loops that a fused FORALL stands for. Its variable counts from 0. */
typedef struct Axis {
    Value index, extent;
    const char *name; /* the user's, or NULL */
} Axis;
typedef LIST(Axis) Axes;

struct Stmt {
    Op op;
    uint32_t id; /* dense in its kernel */
    Span span;
    Stmt *next;
    Values results, operands;
    Block body, otherwise;
    Stmt *target;
    Storage *storage, *room;
    const Reducer *reducer;
    const Function *function;
    const char *text; /* a CHECK's message; otherwise the intrinsic or keyword that the user wrote, if any */
    const char *purpose; /* of a FORALL that a pass has added: all that `explain` says of it */
    uint32_t first_leaf;
    Scalar memory_type;
    bool is_fast;    /* user arithmetic under fast_math */
    bool is_update;  /* the STORE of a `+=` or its kin */
    bool is_of_view; /* a LOAD from a list's table, or a CHECK of a view's index or ends against its length */
    bool is_running; /* the LOAD of a so_far, which alone may stand in a forall that feeds its accumulator */
    bool joins_event;  /* an access of ranked counters that counts as one with the access before it */
    bool is_broadcast; /* the LOAD of a broadcast_read */
    bool is_once;      /* a STORE or FEED outside foralls, made once for the grid; if shared, for the block */
    Uniformity control; /* of the threads that reach it; inside a forall, VARYING */

    /* The back end's own. */
    uint8_t safe_indices; /* a bit for each index that needs no check where it stands */
    uint8_t row_indices;  /* of a feed: so many of its first indices number the outermost loop's iteration */
    uint8_t neighbours;   /* if not 0: the columns of a jammed LOAD or STORE; see lower/neighbours.h */
    bool is_proven;       /* an access that is in range in every iteration, whatever the control around it */
    bool is_linear;       /* an access whose indices have become one, whatever its rank */
    bool is_below_max;    /* a SUB of an item and a max that it was fed to */
    bool is_usual;        /* a SELECT of two equal values, but the cheaper first is wrong for huge sizes */
    bool is_steady;       /* a LOAD of an array that nothing in its nest writes */
    bool is_surely_written; /* a LOAD of an array that an earlier loop has stored to wholly */
    bool was_parallel;      /* a FOR that was written as `forall`; its `text` says why it is not */
    bool is_excused;        /* such a FOR that is short, or seldom runs, and so gets no warning */
    bool is_deep;           /* a loop whose body is too deep to be studied; see passes/depth.c */
    bool is_isolated;       /* a FORALL of one iteration, around a sequential loop */
    bool is_one_row;        /* a FORALL of one iteration, around a scan */
    bool is_minor;          /* a nest that a pass has made, with too little work to be worth several plans */
    bool has_long_rows;     /* a nest that runs only if an inner range is longer than CARRIED_ROW */
    bool is_exclusive;      /* a FEED of an element that nothing else feeds between the barriers around it */
    bool may_be_lapped;     /* a nest that one block may begin again while another is still in it */
    bool is_checked_ahead;  /* a parallel loop that a thread may run only if it has not faulted */
    bool is_lockstep;   /* a LOOP or FOR, outside any forall, that a block's threads all go round together */
    bool is_tally;      /* serves only --check, and so must not change how a loop is grouped */
    bool is_rolled;     /* a LOOP that the assembler should not unroll */
    uint8_t most_trips; /* of a FOR, or 0. Nested windows count all in the outermost, and 1 in the rest */
    uint8_t variable_count; /* see `iteration` */
    Sink sink;              /* of a feed */
    union {
        struct Settlement *settlement;     /* what a barrier folds */
        Axes *axes;                        /* of a fused FORALL, outermost first; otherwise NULL */
        const char *const *variable_names; /* of an access or a CHECK; see `iteration` */
        Storages *arrays;                  /* of a postponed call; see builder.h */
    };
    /* Under --check: the variables of the loops around it, for a fault to show; and then, for each forall
     * around an access, its execution and its index. */
    Values iteration;
    Access access;

    struct Binding *binding;
};

/* A checked `fn` or reducer, which is copied into its callers. */
struct Function {
    const char *name;
    Values parameters; /* temporaries: the leaves of value parameters in order, then the sizes */
    Storages placeholders;
    Values results; /* as they stand at the end of the body */
    Block body;
};

/* `type T = f32 | f16;` */
typedef struct TypeChoice {
    const char *name;
    LIST(const char *) options;
    uint32_t chosen;
} TypeChoice;

typedef struct Parameter {
    const char *name;
    Span span;
    Storage *storage; /* NULL for a value */
    const Type *type; /* a value's */
    Values leaves;    /* a value's registers, which hold it as loaded; an i64 parameter's is planned */
    Values defaults;  /* a constant for each of those, or none */
    Value is_written; /* planned: a launch that does not fault writes all of this output */
    bool has_leading_axes;
    const TypeChoice *choice; /* that is the type of its elements, or NULL */
} Parameter;

/* Each kernel or function numbers its own registers, storage and statements from 0, and each kernel has a
 * plan of its own, so that none costs more for the others in its file. */
typedef struct Numbering {
    uint32_t register_count, storage_count, statement_count;
    struct PlanTable *plan; /* makes equal planned expressions one register; NULL in a function */
} Numbering;

typedef struct Kernel {
    const char *name;
    Span span;
    Settings settings;
    LIST(Parameter) parameters;
    Values sizes;       /* the names in brackets that are no parameters: planned, and named */
    Value threads;      /* constant or planned; no value if it was not set */
    Block requirements; /* CHECKs of planned values, which the host makes before the launch */
    Block body;
    bool is_thread_level;
    bool has_scans;      /* it calls so_far */
    Numbering numbering; /* as the checker left it */
    struct Schedule *schedule;
} Kernel;

typedef struct Program {
    Unit *unit;
    LIST(Kernel *) kernels;
    LIST(TypeChoice *) choices;
    uint32_t arch; /* 90 for sm_90 */
    bool has_lists;
    bool has_f8;                /* the source names an 8-bit float */
    const char *const *strided; /* names of parameters to take as strided, where they can be */
    size_t strided_count;
    bool is_checked; /* compiled for --check */
    bool is_thrifty; /* each loop gets only its most general plan, and little is unrolled */
    uint64_t steps;  /* see `spend` */
    uint32_t copier_count;
    LIST(struct Monoid *) monoids; /* of the kernel that is being translated */
    struct Binding *bindings;      /* see copier.h */
    Numbering numbering;           /* of the kernel or function that is being built */
} Program;

/* A file may cost so much work and no more, which bounds the time until any refusal. A step is about one
 * comparison; what builds statements, or may take more than linear time, pays as it goes. */
enum { MAX_OPERATIONS = 2500000, OPERATION_STEPS = 256, FOLDED_STEPS = OPERATION_STEPS / 4 };
void spend(Program *program, uint64_t steps, Span span);

/* Turns to building another kernel or function, and gives the numbering of the one that is left. */
Numbering swap_numbering(Program *program, Numbering next);

/* ---- Values ---- */

static inline Value constant(Scalar type, uint64_t bits) {
    return (Value){.type = type, .bits = scalar_size(type) == 8 ? bits : (uint32_t)bits};
}
static inline Value integer(Scalar type, int64_t number) {
    return constant(type, (uint64_t)number);
}
static inline Value boolean(bool truth) {
    return constant(BOOL, truth);
}
static inline Value register_value(Register *reg) {
    return (Value){.reg = reg, .type = reg->type};
}
static inline bool is_constant(Value value) {
    return !value.reg && value.type != VOID;
}
static inline bool is_variable(Value value) {
    return value.reg && value.reg->kind == REGISTER_VARIABLE;
}
/* Whether the host knows it before the launch: a constant, or a planned register. */
static inline bool is_planned(Value value) {
    return value.reg ? value.reg->kind == REGISTER_PLANNED : value.type != VOID;
}
static inline bool same_value(Value a, Value b) {
    return a.reg == b.reg && a.bits == b.bits && a.type == b.type;
}

/* The statement that gives it its value; NULL for a constant, a variable or a parameter. */
static inline Stmt *definition_of(Value value) {
    return value.reg && !is_variable(value) ? value.reg->definition : NULL;
}
/* The value that a temporary is a plain copy of, or else itself. */
Value past_moves(Value value);
/* The definition of that value. */
const Stmt *origin_of(Value value);

Value real(Scalar type, double number);
int64_t integer_of(Value value);
double real_of(Value value);
Values values_slice(Values values, uint32_t first, uint32_t count);

Value new_register(Program *program, Scalar type, RegisterKind kind, const char *name);
Storage *copy_of_storage(Program *program, const Storage *original);
/* Whether it is one accumulator that all threads share. */
bool is_grid_scalar(const Storage *storage);
/* Whether its reducer was written with an integer of 8 or 16 bits, which it holds in 32. */
bool reduces_narrow_integers(const Storage *storage);
bool has_stmt(Stmts stmts, const Stmt *stmt);
bool has_storage(Storages storages, const Storage *storage);
Storage *new_storage(Program *program, StorageKind kind, const char *name, const Type *element);

/* ---- Statements ---- */

/* Statements lie in the arena much in their order, and a large kernel's do not fit the cache, so this also
 * asks for the memory that a walk will come to. */
static inline Stmt *next_stmt(const Stmt *stmt) {
    enum { AHEAD_BYTES = 4096, LINE_BYTES = 64, LINES_PER_STMT = 5 };
#pragma GCC unroll 8
    for (uintptr_t i = 0; i < LINES_PER_STMT; i++)
        __builtin_prefetch((const void *)((uintptr_t)stmt + AHEAD_BYTES + i * LINE_BYTES));
    return stmt->next;
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): `stmt` is declared here
#define EACH_STMT(stmt, block) for (Stmt *stmt = (block).first; stmt; stmt = next_stmt(stmt))

static inline void block_append(Block *block, Stmt *stmt) {
    stmt->next = NULL;
    *(block->last ? &block->last->next : &block->first) = stmt;
    block->last = stmt;
}
void block_extend(Block *block, Block more);
/* Empties a block and gives its first statement, so that a pass can append them again with its changes. */
static inline Stmt *block_take(Block *block) {
    Stmt *first = block->first;
    *block = (Block){0};
    return first;
}
#define EACH_TAKEN(stmt, block)                                                                              \
    for (Stmt *stmt = block_take(block), *following; stmt && (following = next_stmt(stmt), true);            \
         stmt = following)

/* Few statements have any, so a pass that asks first saves most of its calls. */
static inline bool has_children(const Stmt *stmt) {
    return stmt->body.first || stmt->otherwise.first;
}

/* Calls `visit` on each statement in the order of the text, a parent before its children. */
void walk(Block block, void (*visit)(Stmt *stmt, void *context), void *context);
/* The same for one statement and all within it. */
void walk_stmt(Stmt *stmt, void (*visit)(Stmt *stmt, void *context), void *context);
/* Whether `test` holds for some statement at any depth. */
bool any_stmt(Block block, bool (*test)(const Stmt *stmt, const void *context), const void *context);
/* Whether it holds for this statement, or for one within it. */
bool is_or_has(const Stmt *stmt, bool (*test)(const Stmt *stmt, const void *context), const void *context);
/* The block's statements for which it holds, in the order of the text. */
Stmts stmts_where(Unit *unit, Block block, bool (*test)(const Stmt *stmt, const void *context),
                  const void *context);
Stmts stmts_with_op(Unit *unit, Block block, Op op);
uint32_t count_stmts(Block block);
/* Whether it names an element of storage, by indices that lead its operands. */
bool is_access(const Stmt *stmt);
static inline uint32_t count_indices(const Stmt *access) {
    return access->is_linear ? 1 : access->storage->rank;
}
/* Whether it is a load that gives the same wherever in its nest it runs. */
static inline bool is_steady_load(const Stmt *stmt) {
    return stmt->op == OP_LOAD && (stmt->is_steady || stmt->storage->kind == STORAGE_INPUT);
}
/* Whether it gives the same for the same operands, wherever in its nest it stands. */
bool is_steady_expression(const Stmt *stmt);
/* Whether they differ at most in what their operands and results are. */
bool is_same_operation(const Stmt *x, const Stmt *y);
/* Once no fault can come of it. */
void forget_loop_variables(Stmt *stmt);
bool is_feed(const Stmt *stmt);
bool has_running_read(Block block);
bool declares_distinct(const Stmt *stmt);
/* Tests for `any_stmt` and its kin. */
bool assigns(const Stmt *stmt, const void *variable);
bool names_storage(const Stmt *stmt, const void *storage);
bool feeds_storage(const Stmt *stmt, const void *storage);
bool stores_to(const Stmt *stmt, const void *storage);
bool declares(const Stmt *stmt, const void *storage);
bool feeds_exact_scalar(const Stmt *stmt, const void *unused);
bool feeds_bins(const Stmt *stmt);
/* Whether it may as well run where its result is not wanted. */
bool is_cheap_and_pure(const Stmt *stmt);
bool is_i64_division(const Stmt *stmt); /* a quotient or a remainder */
bool is_parallel_loop(const Stmt *stmt);
/* Whether it is a forall with no parallel loop inside. */
bool is_flat(const Stmt *loop);
bool has_planned_range(const Stmt *loop);
bool has_ragged_range(const Stmt *stmt, const void *unused);
bool has_parallel_loop(Block block);
/* The storage of the statements for which `test` holds, at any depth: each once, in the text's order. */
Storages storages_where(Unit *unit, Block block, bool (*test)(const Stmt *stmt));
Storages storages_without(Unit *unit, Storages storages, Storages unwanted);
bool has_op(Block block, Op op);

void print_kernel_ir(const Program *program, const Kernel *kernel, Block body, Text *text);
/* A broken invariant is the compiler's own mistake: it is reported as such, with the pass, and unwinds. */
void verify_body(const Program *program, Block body, const char *pass);

#endif
