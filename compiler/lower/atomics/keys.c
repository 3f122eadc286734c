#include "compiler/lower/atomics/keys.h"

#include "compiler/lower/atomics/key_slots.h"
#include "compiler/lower/elements.h"
#include "compiler/lower/memory.h"
#include "compiler/schedule/tuning.h"

typedef struct KeyCache {
    const Stmt *user; /* the loop's first ADD_KEY or FIND for the table */
    Slots slots;
    Value is_used;

    /* Where the loop adds keys. */
    Value probes;       /* that a key gets before it goes to the global table */
    uint32_t new_keys;  /* in the loop's room: a count that the block has yet to add to the tally */
    Value has_missed;   /* a variable: the thread has gone to the global table in this tile */
    Value is_abandoned; /* a variable: the thread knows that the keys are too many */
} KeyCache;

static Slots global_slots(Lowering *l, const Stmt *user) {
    return (Slots){user->storage, element_place(l, user->storage, i64(FIRST_SLOT)),
                   lowered(l, user->operands.at[KEY_SLOTS])};
}

static Value key_limit(const Lowering *l, const Stmt *user) {
    return lowered(l, user->operands.at[KEY_LIMIT]);
}

static const KeyCache *cache_for(const Lowering *l, const Stmt *stmt) {
    EACH (KeyCache *, cache, l->key_caches)
        if ((*cache)->user->storage == stmt->storage) return *cache;
    return NULL;
}

static Key key_of(Builder *b, const Storage *table, Values leaves) {
    return hash_key(b, table, pack_key(b, table->key_table->keys->element, leaves));
}

/* ---- Adding ---- */

/* Adds the block's new keys to the tally, and `more`. So the thread learns whether they are too many. */
static void update_tally(Lowering *l, const KeyCache *cache, Value more) {
    Builder *b = l->b;
    Value count =
        ADD(AS(I64, atomic(b, "exch", loop_room_place(l, cache->new_keys), u32(0), ORDER_RELAXED)), more);
    Value before =
        atomic(b, "add", element_place(l, cache->user->storage, i64(TALLY_SLOT)), count, ORDER_RELAXED);
    SET(cache->is_abandoned, GT(ADD(before, count), key_limit(l, cache->user)));
}

/* Only too many keys can fill the table, and a long search looks out for that. One that has gone all round it
 * waits for no other block to own up. */
static void add_to_table(Lowering *l, const KeyCache *cache, Key key, Value tag) {
    Builder *b = l->b;
    Slots slots = global_slots(l, cache->user);
    Search search = begin_search(b, &slots, key);
    Value tried = VARIABLE(i64(0));
    search.new_keys = loop_room_place(l, cache->new_keys);
    LOOP (rounds) {
        build_break_if(b, cache->is_abandoned, rounds);
        put_key(b, &search, tag, u32(PROBES_BETWEEN_POLLS), rounds);
        SET(tried, ADD(tried, PROBES_BETWEEN_POLLS));
        update_tally(l, cache, SELECT(GT(tried, slots.count), slots.count, i64(0)));
    }
}

void lower_add_key(Lowering *l, const Stmt *stmt) {
    Builder *b = l->b;
    const KeyCache *cache = cache_for(l, stmt);
    Values leaves = lowered_operands(l, stmt, KEY_LEAVES);
    Key key = key_of(b, stmt->storage, leaves);
    Value tag = build_tag(b, leaves, lowered(l, stmt->operands.at[KEY_POSITION]));
    SCOPE (added) {
        WHEN (AND(cache->is_used, NOT(key.is_apart))) {
            Search search = begin_search(b, &cache->slots, key);
            put_key(b, &search, tag, cache->probes, added);
        }
        SET(cache->has_missed, boolean(true));
        add_to_table(l, cache, key, tag);
    }
}

Value has_outgrown_table(Lowering *l, Warp warp) {
    Builder *b = l->b;
    EACH (KeyCache *, at, l->key_caches) {
        const KeyCache *cache = *at;
        const KeyTable *table = cache->user->storage->key_table;
        if (cache->user->op != OP_ADD_KEY || !table->grows) continue;
        WHEN (any_in_warp(b, warp, cache->has_missed)) {
            WHEN (AND(EQ(lane_idx(b), 0), LT(key_limit(l, cache->user), table->room)))
                update_tally(l, cache, i64(0));
            SET(cache->has_missed, boolean(false));
        }
        return cache->is_abandoned;
    }
    return boolean(false);
}

static void pass_keys_on(Lowering *l, const KeyCache *cache) {
    Builder *b = l->b;
    WHEN (NOT(uniform_any_in_block(b, l->block_size, cache->is_abandoned))) {
        COUNT (slot, thread_idx(b), cache->slots.count, l->block_size) {
            Contents own = read_slot(b, &cache->slots, slot, ORDER_PLAIN);
            WHEN (NE(own.words.at[0], 0))
                add_to_table(l, cache, hash_key(b, cache->slots.table, own.words), own.tag);
        }
    }
    sync_block(b);
    WHEN (is_first_thread(l)) update_tally(l, cache, i64(0));
}

/* ---- Finding ---- */

void lower_find(Lowering *l, const Stmt *stmt) {
    Builder *b = l->b;
    const KeyCache *cache = cache_for(l, stmt);
    Slots slots = global_slots(l, stmt);
    Key key = key_of(b, stmt->storage, lowered_operands(l, stmt, KEY_LEAVES));
    Value number = VARIABLE(i64(-1));
    WHEN (cache ? AND(cache->is_used, NOT(key.is_apart)) : boolean(false)) {
        if (cache) SET(number, find_number(b, &cache->slots, key));
        begin_else(b);
        WHEN (GT(key_limit(l, stmt), 0)) SET(number, find_number(b, &slots, key));
    }
    bind_value(&l->copier, stmt->results.at[0], build_snapshot(b, number));
}

static void copy_keys(Lowering *l, const KeyCache *cache) {
    Builder *b = l->b;
    Storage *keys = cache->user->storage->key_table->keys;
    Value count = SELECT(cache->is_used, AS(U32, key_limit(l, cache->user)), u32(0));
    COUNT (number, thread_idx(b), count, l->block_size) {
        Place element = element_place(l, keys, AS(I64, number));
        Values leaves = {0};
        for (uint32_t i = 0; i < keys->element->leaf_count; i++)
            PUSH(l->unit, leaves, read_leaf(l, keys, element, keys->element->leaves[i], false));
        Key key = key_of(b, cache->user->storage, leaves);
        Search search = begin_search(b, &cache->slots, key);
        SCOPE (copied) {
            build_break_if(b, key.is_apart, copied);
            put_key(b, &search, OR(AS(U64, number), constant(U64, NUMBERED_TAG)), cache->slots.count, copied);
        }
    }
}

/* ---- The caches of a loop ---- */

static void note_user(Stmt *stmt, void *context) {
    Lowering *l = context;
    if ((stmt->op != OP_ADD_KEY && stmt->op != OP_FIND) || cache_for(l, stmt)) return;
    KeyCache *cache = NEW(l->unit, KeyCache);
    cache->user = stmt;
    PUSH(l->unit, l->key_caches, cache);
}

static Value spread_slots(Builder *b, Value keys) {
    return build_power_of_two(b, MUL(MIN(keys, FEW_KEYS), CACHE_SPREAD), FEW_KEYS * CACHE_SPREAD);
}

/* Each table gets an equal part of the shared memory that is to spare. Finds use it if half of it holds all
 * keys. */
static void begin_cache(Lowering *l, KeyCache *cache, uint32_t number) {
    Builder *b = l->b;
    const Storage *table = cache->user->storage;
    uint32_t size = table->element->size, parts = l->key_caches.count;
    uint32_t most = floor_power_of_two(CACHE_BYTES * l->block_size / (size * parts));
    Value wanted = MUL(MIN(spread_slots(b, table->key_table->room), most), size), bytes;
    Place spare = spare_shared(l, MUL(AND(ADD(wanted, 15), -16), parts), &bytes);
    Value part = AND(DIV(bytes, parts), -16), limit = key_limit(l, cache->user);
    Value slots = MIN(build_power_of_two(b, ADD(DIV(part, 2LL * size), 1), most), spread_slots(b, limit));
    cache->is_used = GE(part, size);
    if (cache->user->op == OP_FIND) cache->is_used = AND(cache->is_used, LE(MUL(limit, 2), slots));
    cache->slots =
        (Slots){table, indexed_place(b, spare, part, number), AS(U32, SELECT(cache->is_used, slots, i64(0)))};
    COUNT (word, thread_idx(b), MUL(cache->slots.count, size / 8), l->block_size)
        write_memory(b, indexed_place(b, cache->slots.first, word, 8), constant(U64, 0));
}

static void begin_adding(Lowering *l, KeyCache *cache) {
    Builder *b = l->b;
    cache->probes =
        SELECT(LE(key_limit(l, cache->user), FEW_KEYS), u32(FEW_KEYS_PROBES), u32(MANY_KEYS_PROBES));
    cache->new_keys = reserve_loop_room(l, 4);
    cache->has_missed = VARIABLE(boolean(false));
    cache->is_abandoned = VARIABLE(boolean(false));
    WHEN (is_first_thread(l)) write_memory(b, loop_room_place(l, cache->new_keys), u32(0));
}

void begin_key_caches(Lowering *l, const Stmt *loop) {
    walk(loop->body, note_user, l);
    if (!l->key_caches.count) return;
    for (uint32_t i = 0; i < l->key_caches.count; i++) begin_cache(l, l->key_caches.at[i], i);
    sync_block(l->b);
    EACH (KeyCache *, cache, l->key_caches) {
        if ((*cache)->user->op == OP_FIND)
            copy_keys(l, *cache);
        else
            begin_adding(l, *cache);
    }
    sync_block(l->b);
}

void end_key_caches(Lowering *l) {
    EACH (KeyCache *, cache, l->key_caches)
        if ((*cache)->user->op == OP_ADD_KEY) pass_keys_on(l, *cache);
    if (l->key_caches.count) sync_block(l->b);
    l->key_caches.count = 0;
}

/* ---- The rest ---- */

void lower_set_bit(Lowering *l, const Stmt *stmt) {
    Builder *b = l->b;
    Value position = lowered(l, stmt->operands.at[0]);
    atomic(b, "or", element_place(l, stmt->storage, SHR(position, 6)),
           SHL(constant(U64, 1), AND(position, 63)), ORDER_RELAXED);
}

typedef struct Groups {
    const Storage *array, *table;
} Groups;

static bool feeds_other_groups(const Stmt *stmt, const void *context) {
    const Groups *groups = context;
    return stmt->storage == groups->array && stmt->room != groups->table;
}

Value count_fed_groups(Lowering *l, const Stmt *loop, const Storage *array) {
    Builder *b = l->b;
    EACH (KeyCache *, cache, l->key_caches) {
        const Stmt *user = (*cache)->user;
        if (user->op != OP_FIND || any_stmt(loop->body, feeds_other_groups, &(Groups){array, user->storage}))
            continue;
        Value row = i64(1);
        for (uint32_t d = 1; d < array->rank; d++) row = MUL_SATURATED(row, array->dimensions[d]);
        return MUL(MIN(key_limit(l, user), array->dimensions[0]), row);
    }
    return element_count(b, array);
}
