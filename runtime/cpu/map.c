#include "runtime/cpu/map.h"

#include <stdlib.h>
#include <string.h>

typedef struct MapSlot {
    MapKey key;
    MapValue value;
    bool used;
} MapSlot;

uint64_t cpu_hash(uint64_t seed, const void *bytes, size_t count) {
    const uint8_t *at = bytes;
    uint64_t word = 0;
    for (; count >= sizeof word; count -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        seed = scramble(seed + word) + 1;
    }
    for (word = 0; count > 0; count--) word = word << 8 | *at++;
    return scramble(seed + word);
}

static bool same_key(MapKey a, MapKey b) {
    if (a.number != b.number) return false;
    return a.text && b.text ? memcmp(a.text, b.text, a.number) == 0 : a.text == b.text;
}

static MapSlot *slot_for(const Map *map, MapKey key) {
    uint64_t at = key.text ? cpu_hash(0, key.text, key.number) : scramble(key.number);
    for (;; at++) {
        MapSlot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->used || same_key(slot->key, key)) return slot;
    }
}

static bool grow(Map *map) {
    Map larger = {.capacity = map->capacity ? 2 * map->capacity : 64, .count = map->count};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots) return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].used) *slot_for(&larger, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = larger;
    return true;
}

MapValue *cpu_map_find(const Map *map, MapKey key) {
    if (map->count == 0) return NULL;
    MapSlot *slot = slot_for(map, key);
    return slot->used ? &slot->value : NULL;
}

MapValue *cpu_map_insert(Map *map, MapKey key) {
    if (2 * map->count >= map->capacity && !grow(map)) return NULL;
    MapSlot *slot = slot_for(map, key);
    if (!slot->used) {
        *slot = (MapSlot){.key = key, .used = true};
        map->count++;
    }
    return &slot->value;
}

void cpu_map_clear(Map *map) {
    free(map->slots);
    *map = (Map){0};
}
