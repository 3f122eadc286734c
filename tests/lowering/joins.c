#include "tests/lowering/joins.h"

#define PAIR                                                                                                 \
    "struct Pair { a: u32, b: u32 }\n"                                                                       \
    "fn pair_of(v: u32) -> Pair { return Pair(v | 1, v >> 7); }\n"                                           \
    "reducer join(f: Pair, g: Pair) -> Pair "

/* A pair is the map x -> a * x + b. */
static Pair compose(Pair f, Pair g) {
    return (Pair){g.a * f.a, g.a * f.b + g.b};
}

static Pair multiply_and_add(Pair f, Pair g) {
    return (Pair){f.a * g.a, f.b + g.b};
}

/* Every `a` that is fed is odd, so the last divides by zero if it meets a value that nobody fed. */
const Join joins[JOIN_COUNT] = {
    [ORDERED] = {PAIR "identity Pair(1, 0) { return Pair(g.a * f.a, g.a * f.b + g.b); }\n", compose},
    [COMMUTATIVE] = {PAIR "identity Pair(1, 0) commutative { return Pair(f.a * g.a, f.b + g.b); }\n",
                     multiply_and_add},
    [WITHOUT_IDENTITY] = {PAIR "{ return Pair(g.a * f.a / (f.a & g.a & 1), g.a * f.b + g.b); }\n", compose},
};
