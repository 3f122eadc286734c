/* A reducer as the back end sees it: a state of scalar fields, and the state of nothing. */
#ifndef RDSL_SCHEDULE_MONOIDS_H
#define RDSL_SCHEDULE_MONOIDS_H

#include "compiler/ir/notation.h"

/* The last limbs of an exact sum, which count the infinities of each sign. */
enum { INFINITY_LIMBS = 2 };
/* A cell of parts has a word with a bit for each, and one more. */
enum { MAX_PARTS = 31 };

typedef LIST(const struct Monoid *) Monoids;

typedef struct Monoid {
    const Reducer *reducer;
    const Type *layout;  /* of the fields; a user's reducer ends with a bool, "was anything fed" */
    Values empty;        /* constants */
    uint32_t limb_count; /* an exact sum's, which follow the fields in memory */
    uint32_t size;       /* in memory, a multiple of 8 */
    uint32_t cost;       /* about the instructions of one feed, to decide on unrolling */
    Monoids parts;       /* if a user's reducer joins each field alone, as one with an atomic does: those */
} Monoid;

/* The monoid for any number of feeds. */
const Monoid *monoid_of(Program *program, const Reducer *reducer);
/* The same sum in 32 bits, for a bounded number of feeds. */
const Monoid *narrow_sum(Program *program, const Reducer *reducer);
/* The monoid for a tree of partials, which cannot stall: an f32 sum stays f32. */
const Monoid *tree_monoid(Program *program, const Reducer *reducer);
/* The cheapest for so many feeds, one after another. */
const Monoid *chain_monoid(Program *program, const Reducer *reducer, uint64_t feeds);

/* Whether no atomic instructions join it, so that threads must take turns at a cell. */
bool needs_retries(const Monoid *monoid);

/* Whether bins can add its items as integers of so many bytes; see lower/atomics/fixed_bins.h. */
enum { FIXED_ENTRY_BYTES = 8 };
bool can_be_fixed(const Reducer *reducer);
/* The same for an exact sum in wide bins; see lower/atomics/short_limbs.h. */
enum { F32_LIMBS_BYTES = 40, WINDOW_BYTES = 36 };
bool has_limb_window(const Reducer *reducer);
uint32_t short_limbs_size(const Reducer *exact_sum);

/* The bytes of its fields alone, and those of one state of each. Not for exact sums. */
uint32_t packed_size(const Monoid *monoid);
uint32_t packed_bytes(Monoids monoids);

/* The greatest or least value of a type. */
Value extreme(Scalar type, bool is_greatest);

#endif
