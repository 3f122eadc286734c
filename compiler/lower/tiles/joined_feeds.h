/* Feeds that are cheaper if several items are joined first, and the accumulator gets one value for all. */
#ifndef RDSL_LOWER_TILES_JOINED_FEEDS_H
#define RDSL_LOWER_TILES_JOINED_FEEDS_H

#include "compiler/lower/tiles/tiles.h"

/* The best that a row's items so far have given an argmin or argmax. */
typedef struct Leader {
    const RisingFeed *feed;
    uint32_t row;
    Value value, place; /* variables; the second is an i32 as from `place_in_row`, or -1 */
    bool is_fed;
} Leader;
typedef LIST(Leader) Leaders;

/* Before and after the row of a tile that begins at this item; adjacent rows begin together. */
Leaders begin_leaders(Lowering *l, const Streams *streams, const Tile *tile, uint32_t item);
void feed_leaders(Lowering *l, const Tile *tile, Leaders leaders);

/* Gives false if the feed is made for several items, elsewhere. Otherwise it may change the operand. */
bool join_items_first(Lowering *l, const Stmt *feed, Values operand);

#endif
