/* Seeded random numbers (SplitMix64), the same on every machine. The state is the seed. */
#ifndef TESTS_SUPPORT_DRAW_H
#define TESTS_SUPPORT_DRAW_H

#include <stdbool.h>
#include <stdint.h>

static inline uint64_t draw_bits(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15u;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    return z ^ (z >> 31);
}

/* Both ends are included. */
static inline int draw_between(uint64_t *state, int least, int most) {
    return least + (int)(draw_bits(state) % (uint64_t)(most - least + 1));
}

static inline bool draw_chance(uint64_t *state, int percent) {
    return draw_between(state, 0, 99) < percent;
}

static inline double draw_real(uint64_t *state, double least, double most) {
    return least + (most - least) * 0x1p-53 * (double)(draw_bits(state) >> 11);
}

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
#define DRAW_FROM(state, array) ((array)[draw_between(state, 0, COUNT_OF(array) - 1)])

#endif
