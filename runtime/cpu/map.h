/* A hash map from pieces of text, or from numbers, to words. All zeros is an empty map. */
#ifndef RDSL_RUNTIME_CPU_MAP_H
#define RDSL_RUNTIME_CPU_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct MapKey {
    const char *text; /* borrowed; NULL if the key is a number */
    uint64_t number;  /* or the text's length */
} MapKey;

typedef union MapValue {
    uint64_t number;
    void *pointer;
} MapValue;

typedef struct Map {
    struct MapSlot *slots;
    size_t capacity, count;
} Map;

/* Both results last until the next insertion. NULL if the key is absent. */
MapValue *cpu_map_find(const Map *map, MapKey key);
/* A new key's value is zero. NULL if memory ran out. */
MapValue *cpu_map_insert(Map *map, MapKey key);
void cpu_map_clear(Map *map);

/* Spreads each bit over the whole word. */
static inline uint64_t scramble(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBu;
    return bits ^ (bits >> 31);
}

uint64_t cpu_hash(uint64_t seed, const void *bytes, size_t count);

#endif
