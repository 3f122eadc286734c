/* A tile is the iterations of a loop that one thread takes at a time. This says which they are, where they
 * lie in each stream, and how they get from there to the body and back. Every way of loading gives a thread
 * the same items, so neither that nor the alignment of an array changes a result. */
#ifndef RDSL_LOWER_TILES_TILES_H
#define RDSL_LOWER_TILES_TILES_H

#include "compiler/lower/lowering.h"
#include "compiler/lower/machine.h"

/* The iterations of an outer loop whose inner ranges share a tile. */
typedef struct TileRows {
    uint32_t count;
    bool are_adjacent;       /* a run of the tile crosses the rows; otherwise they come one after another */
    Value runs[JAMMED_ROWS]; /* i32: how many exist in each row, in place of the tile's bounds */
    void (*enter)(Lowering *l, void *context, uint32_t row); /* binds that iteration's values */
    void *context;
    struct Holder *holder;
} TileRows;

/* The tile's first index over a divisor, and what gives any item's quotient from that in 32 bits. */
typedef struct Division {
    Value divisor, quotient, twice_rest, reciprocal;
} Division;

/* Runs of `run` neighbours, `pitch` apart. */
typedef struct Tile {
    Value first;     /* the loop's index at the first item */
    Value pitch;     /* i32 */
    Value low, high; /* i32: only items this far from the first exist. No value is no bound */
    Value last;      /* i32: if set, the distance to the last item. Loads stop there, and need no guard */
    uint32_t items, run;
    uint32_t vector;        /* items in one access; divides `run` */
    uint32_t group;         /* if not 0: items of a row under one branch, with only their effects guarded */
    uint32_t load_group;    /* if not 0: single items of one row whose loads are under one branch */
    bool has_whole_vectors; /* each exists wholly or not at all, and lies within one quotient */
    bool starts_in_vector;  /* `low` is less than `vector` */
    bool regroups;          /* the warp meets after each item */
    bool gathers_first;     /* its registers have room for all its gathers */
    bool shifts_stores;     /* its stores are often misaligned, which is worth the code that realigns them */
    const TileRows *rows;   /* or NULL */
    const struct Scanner *scanner; /* or NULL */
    const struct Ranker *ranker;   /* or NULL */
    LIST(Division) divisions;
} Tile;

/* ---- Items ---- */

/* Whether some items may not exist. */
bool is_bounded(const Tile *tile);

uint32_t count_rows(const Tile *tile);
uint32_t row_of(const Tile *tile, uint32_t item);
/* An item's place among those of its row. */
uint32_t place_in_row(const Tile *tile, uint32_t item);
/* An i32 from the first index, for a place that is a u32. */
Value offset_of_place(Builder *b, const Tile *tile, Value place);
Value item_offset(Builder *b, const Tile *tile, uint32_t item);
Value item_index(Builder *b, const Tile *tile, uint32_t item);
Value item_exists(Builder *b, const Tile *tile, uint32_t item);
/* The same, as the guard of a load. */
Value is_item_loaded(Builder *b, const Tile *tile, uint32_t item);
Value is_between(Builder *b, Value offset, Value low, Value high);

/* A QUOTIENT. */
Value build_quotient(Builder *b, Value x, Value divisor);
/* Lets the items share the work of the loop's quotients. The first index must not be negative. */
void divide_tile(Lowering *l, const Streams *streams, Tile *tile);
Value item_quotient(Builder *b, const Tile *tile, uint32_t item, Value divisor);

/* ---- Addresses ---- */

/* `tile` is NULL, or one that starts at the index. */
Value affine_at(Lowering *l, const Affine *affine, Value index, const Tile *tile);
Value stream_element(Lowering *l, const Stream *stream, Value index);
Place stream_place(Lowering *l, const Stream *stream, Value index);

/* Goes through a stream's items in order. In a tile with rows each step builds on the last, so it must not be
 * taken under a guard that ends before the walk does. */
typedef struct Walk {
    const Stream *stream;
    const Tile *tile;
    Place at[JAMMED_ROWS];
    uint32_t run[JAMMED_ROWS];
} Walk;

Walk begin_walk(Lowering *l, const Stream *stream, const Tile *tile);
Place walk_to(Lowering *l, Walk *walk, uint32_t item);

/* An earlier item that lies in the same place, or else this one. */
uint32_t first_alike(const Stream *stream, const Tile *tile, uint32_t item);

/* ---- Loads ---- */

/* Gives the streams variables for a tile's items, which one of the `read_` functions then fills. */
void new_items(Lowering *l, Streams *streams, const Tile *tile);
void read_singly(Lowering *l, const Stream *stream, const Tile *tile);
void read_all_singly(Lowering *l, const Streams *streams, const Tile *tile);

/* One load for each leaf of each item that exists. */
void load_singly(Lowering *l, Streams *streams, const Tile *tile);

/* The threads that exchange a transposed tile's items: `width` neighbours in a warp, or the block. */
typedef struct Exchange {
    bool is_block;
    Warp warp;
    Value member, width; /* u32: this thread's place among them, and their number */
    uint32_t room;       /* from `reserve_exchange` */
} Exchange;

/* Gives false if shared memory has no room. */
bool reserve_exchange(Lowering *l, const Streams *streams, uint32_t items, Exchange *exchange);
void read_all_transposed(Lowering *l, const Streams *streams, const Tile *tile, const Exchange *exchange);

/* For a tile that is one run. All of the warp, or the block, must take part in a transposing method. */
void load_by_method(Lowering *l, Streams *streams, const Tile *tile, LoadMethod method,
                    const Exchange *exchange);

static inline bool transposes(LoadMethod method) {
    return method == METHOD_TRANSPOSE || method == METHOD_WARP_TRANSPOSE;
}

#endif
