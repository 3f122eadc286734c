/* Scans a tile whose items are loaded. A round is one load of each lane, and lanes and rounds go through the
 * range in order. Each pass but the last runs the feeds alone, into a state for each round; the lanes scan
 * those, and later passes start each round from what came before it. */
#ifndef RDSL_LOWER_TILES_SCAN_H
#define RDSL_LOWER_TILES_SCAN_H

#include "compiler/lower/reducers/state.h"
#include "compiler/lower/tiles/tiles.h"
#include "compiler/schedule/scans.h"

/* The lanes of a warp that share a range. All are u32s. */
typedef struct Lanes {
    Warp warp;
    Value stride;        /* from one to the next */
    Value member, count; /* this one's place among them, and their number */
    Value most;          /* the greatest count in the warp */
} Lanes;

/* Is given the lanes' total of a pass, with the states of each row in turn. Gives the states before the
 * lanes' first item, as the pass's `running`; or none, for the last pass. */
typedef States TileJoiner(Lowering *l, void *context, const ScanPass *pass, States total);

typedef struct Scanner {
    const ScanPlan *plan;
    Lanes lanes;
    bool has_one_round; /* a lane's items are all neighbours */
    Value last_pass;    /* if set: a u32, after which pass to stop */
    TileJoiner *join;
    void *context;
    /* The rest is for scan.c. */
    const ScanPass *pass;
    struct PassStates *states;
    struct Packer *packer;
} Scanner;

/* All of the lanes must call these, and whoever the joiner needs. */
void scan_tile(Lowering *l, Scanner scanner, const Stmt *loop, Streams *streams, Tile tile);
/* Each lane's states become the join of those of the lanes before it. Gives the join of all. */
States scan_lanes(Lowering *l, Lanes lanes, States states);

/* New states for a pass, for each of so many rows. */
States new_pass_states(Lowering *l, Monoids monoids, uint32_t rows);
void prepend_states(Lowering *l, States into, States earlier);

/* Of a target that a later pass reads: the item's row before the tile, and in it before the round. */
State state_before_tile(const Tile *tile, uint32_t target, uint32_t item);
State state_before_round(const Tile *tile, uint32_t target, uint32_t item);

/* For fold.c. The first is built outside the guard of the vector that begins at this item. */
void approach_round(Lowering *l, const Tile *tile, uint32_t item);
void enter_round(Lowering *l, const Tile *tile, uint32_t item);

#endif
