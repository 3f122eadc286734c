/* The state that all parts of the lowering share. The lowering is one copy of the kernel's body, in which
 * each construct is replaced by the machine's instructions. */
#ifndef RDSL_LOWERING_H
#define RDSL_LOWERING_H

#include "compiler/ir/copier.h"
#include "compiler/lower/launch.h"
#include "compiler/lower/machine.h"
#include "compiler/schedule/costs.h"
#include "compiler/schedule/schedule.h"

typedef struct LimbArray {
    Storage *storage;
    const Block *user; /* it is free again outside this block */
} LimbArray;

/* A use of the scratch or the mailbox that is too large for shared memory, and lies in the workspace. */
typedef struct Overflow {
    const Storage *region;
    uint32_t bytes;
    Value offset; /* planned: of the first block's */
} Overflow;

typedef struct Memory {
    Value zeroed_bytes, plain_bytes; /* of the workspace, so far */
    Value plain_start;
    Storages shared;
    Storage *mailbox, *scratch, *loop_room, *dynamic;
    double declared_shared_bytes; /* of the kernel's own arrays, which may be vast */
    uint32_t loop_room_used;
    Value dynamic_bytes;
    Value spare_start, spare_bytes, spare_wanted; /* planned; see `spare_shared` */
    bool may_not_fit;                             /* another variant then takes over */
    LIST(Overflow) overflows;
    LIST(LimbArray) limb_arrays;
    uint32_t local_limb_bytes, outside_limb_bytes; /* of each thread: in local memory, and in the workspace */
} Memory;

enum { MAX_FAULT_NUMBERS = 8 };

/* Those of a message's numbers that are planned. */
typedef struct KnownNumbers {
    Value at[MAX_FAULT_NUMBERS];
} KnownNumbers;

typedef struct Faults {
    bool are_possible;
    Value site; /* the thread's first fault; 0 is none, and its upper bits pick from `known` */
    Value details[MAX_FAULT_NUMBERS]; /* its other numbers; each is made when a message first needs it */
    uint32_t number_count;            /* the most that a message has */
    LIST(KnownNumbers) known;
    Stmts reports; /* IFs whose bodies wait until all sites are known */
} Faults;

/* What a suspended kernel must find again, besides its live registers. */
typedef struct Kept {
    Values grid_registers; /* right only in the last block to arrive */
    Storages grid_arrays, thread_arrays, block_arrays;
} Kept;

typedef struct Lowering {
    Program *program;
    Unit *unit;
    const Kernel *kernel;
    const Settings *settings;
    const Variant *variant;
    Launch *launch;
    uint32_t block_size;

    Builder *b;
    Copier copier;
    Block entry; /* sets up the grid's variables; goes before all else */

    Memory memory;
    Faults faults;
    Kept kept;
    LIST(struct Site *) sites;
    const Stmt *posting_loop; /* the loop, if any, whose partials reach the tail by postbox.h */
    Storages slot_outputs;    /* accumulators with a `host_fold` */

    Value wanted_blocks; /* planned: the most that any loop can use; clusters, if there are any */
    Value is_sliced;     /* planned: whether the kernel may end a launch even on a resident grid */
    Value is_alone;      /* a variable: whether only the thread that runs the tail is left */
    uint32_t barrier_count, exchange_count;
    bool has_uncounted_barriers;

    /* Where the copy stands. */
    const Stmt *outermost_loop;
    const struct Item *item;
    struct Masks *masks;
    const Slice *slice; /* if not NULL, all that this pass over a tile builds of the body */
    LIST(struct KeyCache *) key_caches;
    const Block *lone_block; /* only one thread of the grid runs what is built within this */
    bool is_in_reducer;
    bool bins_fit;                /* no table of bins is hashed */
    Value are_neighbours_aligned; /* a constant, or no value if each access has to ask */
    Value may_store; /* of a team, whose members all run an iteration, only one makes its stores */
} Lowering;

Value grid_size(Lowering *l);
Value cluster_size(const Lowering *l);
Value is_first_thread(Lowering *l);
/* The one thread that does what happens once for the grid. */
Value is_leader(Lowering *l);
/* A variable that is the same in all threads, and is set when the kernel starts. */
Value new_grid_variable(Lowering *l, Value initial);

/* The copier's `rewrite`; the context is the Lowering. */
bool lower_stmt(void *context, const Stmt *stmt);
void lower_block(Lowering *l, Block block);
Value lowered(const Lowering *l, Value value);
Values lowered_operands(const Lowering *l, const Stmt *stmt, uint32_t first);
/* Inlines and lowers a user's reducer, or a function of the prelude. */
Values lower_call(Lowering *l, const Function *function, Values arguments, Storages arrays);
Values call_on_pair(Lowering *l, const Function *function, Values left, Values right);

#endif
