/* A stream is an array that a loop reads or writes at an affine function of its index. A thread loads all its
 * items of a tile before it runs the body for any, so that the loads are in flight together. */
#ifndef RDSL_SCHEDULE_AFFINE_ACCESS_H
#define RDSL_SCHEDULE_AFFINE_ACCESS_H

#include "compiler/ir/loops.h"
#include "compiler/ir/polynomial.h"

typedef struct StreamAccess {
    const Stmt *stmt;
    uint32_t first_leaf; /* within the stream's element */
} StreamAccess;

/* Where a stream lies for the next iteration of the loop around its own. */
typedef enum RowStep { ROW_STEP_ANY, ROW_STEP_NONE, ROW_STEP_NEXT } RowStep;

typedef struct Stream {
    Storage *storage;
    Affine index;
    const Type *element; /* the storage's, or a record of `fields` of them that the body takes together */
    uint32_t fields;
    bool is_store;
    bool is_conditional; /* an iteration may store it any number of times */
    RowStep row_step;
    LIST(StreamAccess) accesses;

    Value ahead;  /* planned, if set: the elements from its items to those that it should prefetch */
    bool is_held; /* its vectors come from an earlier loop, and not from the array */

    /* The lowering's own, for the current tile. */
    Values *items;    /* the leaves of each item; NULL while the body is to reach memory itself */
    Values words;     /* if the items are left packed: those of each vector */
    Value *is_stored; /* of a store: for each item */
    Value is_misaligned;
    struct Walk *walk;
} Stream;

/* A feed of an argmin or argmax, whose index is natural and rises by 1. */
typedef struct RisingFeed {
    const Stmt *stmt;
    Affine index;
} RisingFeed;

typedef struct Streams {
    LIST(Stream) all;
    Stmts paired_feeds; /* which may take the extreme of a packed vector in place of its items */
    LIST(RisingFeed) rising_feeds;
    Value float_divisor; /* an invariant f32 by which each iteration divides, or no value */
    Values divisors;     /* by which the body divides the index */
} Streams;

/* Leaves out what inner parallel loops access. */
Streams *find_streams(Unit *unit, const Stmt *loop);

/* The stream of a whole array. */
Streams *stream_over(Unit *unit, Storage *array);

/* NULL if the access belongs to none. `first_leaf` may be NULL. */
Stream *stream_of(const Streams *streams, const Stmt *access, uint32_t *first_leaf);

/* The stream whose item is fed, as it is or as its magnitude; or NULL. */
const Stream *stream_of_extreme(const Streams *streams, Value fed, bool *is_magnitude);

/* 1 or -1 if neighbouring items lie side by side between its jumps, so that they can share one access; else
 * 0. */
int direction_of(const Stream *stream);

/* A vector of a stream's items, as machine words. */
typedef struct Packing {
    Scalar word;
    uint32_t word_count; /* 0 if its items go singly */
    uint32_t width;      /* bytes of one access, to which the vector must be aligned */
    bool is_reversed;    /* its last item lies first */
} Packing;

/* With `crosses_rows`, the items are those of neighbouring iterations of the loop around the stream's. */
Packing packing_of(const Stream *stream, uint32_t vector, bool crosses_rows);

/* Whether its items are the elements of its array, in order. */
bool is_plain_stream(const Stream *stream);

Polynomial offset_of(Unit *unit, const Stream *stream);

/* A planned bool: whether vectors of so many iterations, from `begin` on, each lie within one quotient. */
Value divides_into_vectors(Builder *b, const Streams *streams, Value begin, uint32_t vector);

#endif
