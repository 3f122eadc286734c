#include "grammar/ast.h"

#include <string.h>

static Name **bucket_of(const Names *names, const char *text) {
    uint64_t hash = hash_of(text);
    return &names->buckets[(hash ^ hash >> 32) % names->bucket_count];
}

static void insert(Names *names, Name *name) {
    Name **bucket = bucket_of(names, name->text);
    name->next_in_bucket = *bucket;
    *bucket = name;
    names->count++;
}

static void grow(Unit *unit, Names *names) {
    Names grown = {.bucket_count = names->count ? 4 * names->count : 64};
    grown.buckets = NEW_ARRAY(unit, Name *, grown.bucket_count);
    for (uint32_t i = 0; i < names->bucket_count; i++) {
        for (Name *name = names->buckets[i], *next; name; name = next) {
            next = name->next_in_bucket;
            insert(&grown, name);
        }
    }
    *names = grown;
}

Name *intern(Unit *unit, Names *names, const char *text) {
    if (names->count == names->bucket_count) grow(unit, names);
    for (Name *name = *bucket_of(names, text); name; name = name->next_in_bucket)
        if (!strcmp(name->text, text)) return name;
    Name *name = NEW(unit, Name);
    name->text = unit_copy(unit, text, strlen(text));
    insert(names, name);
    return name;
}
