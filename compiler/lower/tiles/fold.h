/* Runs a loop's body for the items of a tile that its streams hold. */
#ifndef RDSL_LOWER_TILES_FOLD_H
#define RDSL_LOWER_TILES_FOLD_H

#include "compiler/lower/tiles/joined_feeds.h"
#include "compiler/lower/tiles/vectors.h"

/* The iteration whose body is being built. */
typedef struct Item {
    const Stmt *loop;
    const Streams *streams;
    const Tile *tile;
    uint32_t number;
    Leaders leaders; /* of its tile */
} Item;

/* Builds the body for each item that exists, and writes the stores that were collected. */
void fold_tile(Lowering *l, const Stmt *loop, const Streams *streams, const Tile *tile);

/* Builds it for one item, whether or not that exists. */
void lower_item(Lowering *l, const Item *item);

/* Each gives false if the statement has nothing to do with the current item's tile. */
bool take_from_stream(Lowering *l, const Stmt *load);
bool give_to_stream(Lowering *l, const Stmt *store);

void lower_quotient(Lowering *l, const Stmt *stmt);

/* Gives false unless it is an IF around a few loads, in a parallel loop. */
bool lower_guarded_loads(Lowering *l, const Stmt *stmt);

#endif
