/* Spreads an outermost loop over the grid. Its range is cut into tiles, and the tiles are dealt to shares.
 * Where grouping matters, the shares depend on the range's length alone: blocks take them in any number and
 * order. */
#ifndef RDSL_LOWER_LOOPS_SWEEP_H
#define RDSL_LOWER_LOOPS_SWEEP_H

#include "compiler/lower/lowering.h"

typedef struct Sweep Sweep;
struct Sweep {
    const Stmt *loop;
    Value count; /* of items; positions below are counted from the first */

    uint32_t thread_items; /* of a flat loop's tile. If it is 0, whole warps take `owners` items each */
    Value owners;
    bool is_contiguous; /* each warp takes neighbouring tiles, in order; otherwise they are dealt in turn */
    bool is_lockstep;   /* `visit` has barriers, so each warp makes each call, even past the end */
    bool keeps_warps_whole; /* `visit` needs all lanes, even in a flat loop that is not contiguous */
    bool is_reversed;       /* each share takes its last tile first; only if tiles are dealt singly */
    bool is_uneven;         /* the items' work depends on the data */
    uint32_t dealt_parts;   /* if so: how many warps' parts of a tile a share may be dealt side by side */
    struct Board *board;    /* hands out the shares, if blocks without work are to help the others */

    /* Builds the work of one warp on the items from `start`, of which only those in `from..to` exist. */
    void (*visit)(Lowering *l, const Sweep *sweep, Value start);
    bool ends_own_tiles; /* `visit` calls `end_tile`, as it goes through several */
    /* If size_limit counts other things than items: how many there are, and what narrows `from..to` to a
     * range of them. */
    Value limited_count;
    void (*cut)(Lowering *l, Sweep *sweep, Value from, Value to);

    /* For tiles that several blocks work on. While `is_split`, a planned bool, holds, each tile is a share.
     * `next_share` gives a block's turns, as u32s. `ends_share` says which turn, or which block of a cluster,
     * ends the share. */
    Value is_split, ends_share;
    Value (*next_share)(Lowering *l, const Sweep *sweep, Value previous);
    uint32_t rows;   /* iterations that each item stands for, if more than one */
    Sliding sliding; /* if `visit` slides the bins */
    void *context;

    /* Set by `run_sweep`. */
    Value from, to, shares;
    const struct Collector *collector;
};

/* The warps that take part in a loop with inner loops: the whole ones, or the first 2^k lanes of a small
 * block. */
Warp team_warp(const Lowering *l);
uint32_t team_warp_count(const Lowering *l);
Value is_team_thread(Lowering *l);

/* Says that the kernel could use this many blocks, a planned number. */
void want_blocks(Lowering *l, Value blocks);
void run_sweep(Lowering *l, Sweep *sweep);

#endif
