/* Users' reducers on one struct, in RDSL and in C. Each result shows an item that was lost or fed twice, and
 * the ordered ones show two that changed places. */
#ifndef TESTS_LOWERING_JOINS_H
#define TESTS_LOWERING_JOINS_H

#include <stdint.h>

typedef struct Pair {
    uint32_t a, b;
} Pair;

typedef struct Join {
    const char *source; /* declares Pair, pair_of and the reducer `join` */
    Pair (*apply)(Pair, Pair);
} Join;

enum { ORDERED, COMMUTATIVE, WITHOUT_IDENTITY, JOIN_COUNT };
extern const Join joins[JOIN_COUNT];

static inline Pair pair_of(uint32_t v) {
    return (Pair){v | 1, v >> 7};
}

#endif
