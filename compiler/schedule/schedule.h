/* The schedule: how each loop of a kernel reaches the threads. It emits no code, and the lowering carries it
 * out. What depends on the sizes is a planned value, which the host works out before each launch. */
#ifndef RDSL_SCHEDULE_SCHEDULE_H
#define RDSL_SCHEDULE_SCHEDULE_H

#include "compiler/schedule/holds.h"
#include "compiler/schedule/scans.h"

/* ---- A flat loop: threads take vectors of neighbouring iterations ---- */

typedef struct FlatPlan {
    Streams *streams;
    uint32_t items, run, vector; /* of a thread in a tile: in all, side by side, and in one load */
    uint32_t guarded_items;      /* in one copy of the body for a tile that is not whole */
    bool has_whole_vectors;      /* no quotient of the index changes within one */
    bool is_ordered;             /* a reducer needs each warp to take neighbouring tiles */
    bool is_reversed;            /* it starts with what the loop before it left in the cache */
    bool regroups;               /* the warp meets after each item, as retried atomics scatter its lanes */
    Streams prefetched;          /* arrays whose loads are not vectors, and so keep few bytes in flight */
    bool is_light;               /* it surely fits the registers of a full multiprocessor */
    LoadMethod method;
} FlatPlan;

/* ---- A nest whose inner ranges the host knows: a team of threads owns each outer iteration ---- */

/* Far more than any launch gets through, and few enough that counts of threads cannot overflow. */
#define MOST_DENSE_ROWS (INT64_C(1) << 50)

/* A thread's number in its block has five digits, so that neighbouring lanes take neighbouring bytes
 * whichever axes are kept. From the lowest, they count `columns` teams, `run` members, `neighbours` teams,
 * `runs` members, and teams again. Rows need only the last two. All are planned. */
typedef struct Layout {
    Value columns, run, neighbours, runs;
    Value width, slots;  /* the members of a team, and the teams of a block */
    Value is_contiguous; /* a team is 2^k neighbouring threads */
    Value folders_log2;  /* if not: the lanes that fold its states in shared memory */
    bool fits_warp;      /* it is contiguous and within a warp, whatever the sizes */
} Layout;

typedef struct DenseLoop {
    const Stmt *loop;
    Streams *streams;
    Storages targets;         /* the scalars that it feeds */
    Monoids monoids, carried; /* theirs, within a chunk and from one to the next */
    Value length;             /* planned: of its range, or of the row that a ragged one lies in */
    uint32_t items;           /* that a member takes of each row at once */
    uint32_t group;           /* if not 0: so many items of a tile run without branches between them */
    bool has_narrow_sum;
    /* If the body has loops of its own: a few neighbouring members are a team for each iteration. */
    const struct DensePlan *third;
    const ScanPlan *scan; /* or NULL */
} DenseLoop;

/* The inner ranges that a plan is for. A bounded one is one chunk, or a chunk for each block of a cluster; so
 * is an unrolled one, whose chunks fit registers. The last three group a range in the same way. */
typedef enum Length { LENGTH_TINY, LENGTH_SHORT, LENGTH_UNROLLED, LENGTH_BOUNDED, LENGTH_ANY } Length;

/* For a table of bins that serves one tile at a time. Both are planned, or no values. */
typedef struct Sliding {
    Value rows;    /* the iterations of a tile */
    Value entries; /* a power of two: the most that are worth emptying for each */
} Sliding;

typedef struct DensePlan {
    LIST(DenseLoop) loops;
    const Stmt *last_loop; /* after which one member goes on alone; NULL if that is in a sequential loop */
    Streams *streams;      /* of the plain statements */
    Length length;
    Layout layout;
    Holds holds;
    uint32_t unrolled_runs; /* if not 0, a member has no more of a chunk, and holds them in registers */
    uint32_t rows;          /* outer iterations of each team in a tile */
    uint32_t items;         /* the most of any inner loop */
    uint32_t vector; /* items in one load: neighbours in an inner loop, or in the outer one of columns */
    uint32_t resident_threads;
    uint32_t longest;   /* if not 0, no inner range is longer */
    bool is_column;     /* neighbouring outer iterations read neighbouring items */
    bool is_straight;   /* no control surrounds an inner loop */
    bool has_one_tile;  /* a team takes all of an inner range at once */
    bool has_remainder; /* an inner range may end with less than a vector */
    bool shifts_stores; /* and its vectors are stored, so lanes pass bytes to their neighbours */
    bool has_clusters;  /* of a block for each chunk */
    bool has_scans;
    bool looks_back;     /* its one loop scans, and each tile of that is a chunk for any block */
    uint32_t lane_loads; /* if so: the records that a lane reads at each level of the look-back's tree */
    bool is_third;       /* its teams are part of another plan's */
    bool orders_parts;   /* the team meets around each inner loop, as one part stores what another uses */

    /* The rest is planned. */
    Value reach; /* the longest inner range; an iteration with a team counts a run for each member */
    Value count; /* of outer iterations, if the host knows them */

    Value chunks, chunk_runs; /* of each inner range, and a member's loads in each; no runs if it is short */
    Value are_warps_apart;    /* no inner loop has a barrier, so warps leave sequential loops on their own */
    Sliding sliding;
    Value is_held; /* a chunk's holds are few enough for shared memory */
    /* Whether the nest is split: then each of its `tiles` takes `turns` for each loop. */
    Value is_split, tiles, turns;
    Value radix_log2; /* of the look-back's tree */
} DensePlan;

/* ---- A nest whose lanes own outer iterations, and hand their inner ranges to teams ---- */

/* How a long range is cut. As it grows its chunks grow in number up to `usual_count`, then in size up to
 * `usual`, then in number up to `most_count`, and then in size for good. All are powers of two. */
typedef struct Chunking {
    uint32_t least, usual, usual_count, most_count;
} Chunking;

typedef struct InnerPlan {
    const Stmt *loop;
    Streams *streams;
    Storages targets;          /* the scalars that it feeds */
    Monoids of_tile, of_range; /* theirs, for a lane's items of one tile and for partials */
    Values captures;           /* what the body uses of its outer iteration */
    Value length;              /* no value if it is data */
    const ScanPlan *scan;      /* or NULL */
    Chunking chunking;
    uint32_t alone_items, team_items, long_items; /* of a lane in one tile, for each kind of team */
    uint32_t seat_items;                          /* a short range's team has a lane for each so many */
    uint32_t alone_length;                        /* the longest range that its owner folds alone */
    uint32_t short_length;  /* the longest that the owner's warp folds in one pass, without help */
    uint32_t alone_vector;  /* items in one of the owner's loads */
    bool gathers;           /* it reaches arrays at places that are not streams */
    bool gathers_rows;      /* and does so for neighbouring columns */
    bool is_heavy;          /* its body is too long to run under a predicate */
    bool is_blocked;        /* a lane's items are neighbours, and lanes are joined in order after each tile */
    bool is_column;         /* neighbouring outer iterations read neighbouring items */
    bool is_scanned_column; /* the same, but it is planned as a row */
    bool may_be_long;
    LoadMethod method;
} InnerPlan;

typedef struct OwnersPlan {
    LIST(InnerPlan *) inners;
    Stmts early_loads; /* made first of all, so that they are in flight while the inner loops run */
    bool has_stores, is_ordered;
    bool is_uneven;       /* some range's length is data */
    bool sorts;           /* of batches: a turn's ranges are dealt to them by length */
    uint32_t dealt_warps; /* of an uneven nest: how many warps take neighbouring iterations */
    /* The rest is planned. */
    Value items;      /* a guess at the inner iterations in all */
    Value needs_help; /* whether idle blocks are to take over chunks of long ranges */
} OwnersPlan;

/* How `runs` compares its keys; its body is a nest of owners. */
typedef struct KeysPlan {
    uint32_t word_keys; /* of a lane in a tile, with a bit for each: 8, 16 or 32 */
    uint32_t items;     /* of those, at once */
    uint32_t vector; /* if above 1, a lane loads the aligned vectors of this many keys that cover its own */
    bool compares_anything; /* the comparison can do no harm on keys that do not exist */
    LoadMethod method;
} KeysPlan;

/* ---- A flat loop with a RANK: a block takes each stretch ---- */

typedef struct RanksPlan {
    Streams *streams;
    const Slice *slice;              /* that finds the key */
    Storage *counts;                 /* if not NULL, the loop only counts */
    Value counters, stretch, period; /* planned */
    uint32_t most_counters;
    uint32_t items; /* of a thread in a tile */
    bool sorts;     /* the body takes a tile's items key by key */
} RanksPlan;

/* ---- A nest that selects: a warp or a block owns each iteration, and keeps a list in shared memory ---- */

typedef struct OfferingLoop {
    const Stmt *loop;
    FlatPlan tile;
} OfferingLoop;

typedef struct ListsPlan {
    const Stmt *sort;
    LIST(OfferingLoop) loops;
    uint32_t width; /* the threads of a team */
    uint32_t room;  /* the entries of its list */
} ListsPlan;

/* The most entries that a team sorts in the end: a power of two. */
uint32_t sorted_entries(const Reducer *selection);

/* ---- A kernel ---- */

typedef enum Mapping {
    MAPPING_FLAT,
    MAPPING_DENSE,
    MAPPING_OWNERS,
    MAPPING_BATCHES,
    MAPPING_RUNS,
    MAPPING_RANKS,
    MAPPING_LISTS
} Mapping;

/* Of an outermost parallel loop. */
typedef struct LoopPlan {
    const Stmt *loop;
    Mapping mapping;
    Value guard; /* planned; of a loop's plans in one variant, exactly one holds when that is launched */
    FlatPlan flat;
    DensePlan dense;
    OwnersPlan owners;
    KeysPlan keys;
    RanksPlan ranks;
    ListsPlan lists;
} LoopPlan;
typedef LIST(LoopPlan *) LoopPlans;

/* Where a kernel has `is_usual` statements: whether their conditions hold. */
typedef enum Sizes { SIZES_ANY, SIZES_USUAL, SIZES_HUGE } Sizes;

/* One entry of the module. The first whose guard holds is launched. */
typedef struct Variant {
    Value guard;      /* planned */
    const Stmt *fork; /* if not NULL: an IF on a planned condition, */
    bool takes_body;  /* and the branch that this variant is for */
    Sizes sizes;
    LoopPlans loops;
    Value rounds;              /* planned: the most blocks for each that the device holds at once */
    Value cluster;             /* planned: the blocks of a cluster; no value if it has none */
    uint32_t resident_threads; /* that a multiprocessor should hold, which limits their registers */
    bool has_wide_bins;        /* see lower/atomics/wide_bins.h */
} Variant;

typedef struct Schedule {
    uint32_t block_size;
    bool has_barriers;
    uint32_t nest_count;
    LIST(Variant) variants;
} Schedule;

void schedule_kernel(Program *program, Kernel *kernel);

/* That a multiprocessor should hold, given the register pressure of the variant's lowered code. */
uint32_t count_resident_blocks(const Schedule *schedule, const Variant *variant, uint32_t pressure);

/* The local arrays of an inlined reducer that are kept in registers. */
Storages find_register_arrays(Builder *b, Block block);

/* The branch of its fork that a variant takes, if the statement is that fork; otherwise NULL. */
const Block *branch_taken(const Variant *variant, const Stmt *stmt);

/* The most shares that a loop is cut into. Like the bits, it depends only on the source and settings. */
uint32_t most_shares(Program *program, const Schedule *schedule, const Stmt *loop);

/* The lanes of a warp, and the warps, that work in a nest: whole warps, or 2^k lanes of a small block. */
uint32_t team_lanes(uint32_t block_size);
uint32_t team_warps(uint32_t block_size);

/* The logarithm of a chunk's items, for a range of this length. It is planned if the length is. */
Value chunk_shift(Builder *b, Chunking chunking, Value length);

/* How many outer iterations a warp owns at once, of `count` in all. */
Value count_owners(Builder *b, const Kernel *kernel, const LoopPlan *plan, Value count);
/* How many turns ahead it prefetches their ranges; 0 is not at all. */
Value count_turns_ahead(Builder *b, const Kernel *kernel, const LoopPlan *plan, Value count);

#endif
