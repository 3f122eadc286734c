#include "compiler/lower/tiles.h"

#include "compiler/lower/elements.h"
#include "compiler/lower/memory.h"

static Value item_offset(Builder *b, const Tile *tile, uint32_t item) {
    return item < tile->run ? i32(item) : ADD(MUL(tile->pitch, item / tile->run), item % tile->run);
}

Value item_index(Builder *b, const Tile *tile, uint32_t item) {
    return ADD(tile->first, AS(I64, item_offset(b, tile, item)));
}

static Value is_between(Builder *b, Value offset, Value low, Value high) {
    return AND(low.type == VOID ? boolean(true) : GE(offset, low),
               high.type == VOID ? boolean(true) : LT(offset, high));
}

static Value is_item_loaded(Builder *b, const Tile *tile, uint32_t item) {
    return is_between(b, item_offset(b, tile, item), tile->low, tile->high);
}

/* The same test in other words. If the assembler saw that, it would keep each load's predicate for the body,
 * and as it has only seven, wait for the first loads before it made the last. */
Value item_exists(Builder *b, const Tile *tile, uint32_t item) {
    Value offset = item_offset(b, tile, item);
    if (tile->high.type == VOID) return boolean(true);
    return AND(is_between(b, offset, tile->low, (Value){0}),
               LT(AS(U32, offset), AS(U32, MAX(tile->high, 0))));
}

static Place item_place(Lowering *l, const Stream *stream, Place first, const Tile *tile, uint32_t item) {
    Builder *b = l->b;
    Value offset = item_offset(b, tile, item);
    if (tile->spare.type != VOID && !stream->is_store)
        offset = SELECT(is_item_loaded(b, tile, item), offset, tile->spare);
    Value elements = MUL(AS(I64, offset), lowered(l, stream->index.stride));
    return indexed_place(b, first, elements, stream->storage->element->size);
}

/* Under --check the body makes the user's accesses itself, each with its line and iteration. */
static bool is_loaded_ahead(const Lowering *l, const Stream *stream) {
    return !stream->is_store && !(l->program->is_checked && stream->accesses.count);
}

static Values new_leaves(Lowering *l, const Type *element) {
    Values leaves = {0};
    for (uint32_t i = 0; i < element->leaf_count; i++)
        PUSH(l->unit, leaves, build_variable(l->b, constant(loaded_scalar(element->leaves[i].scalar), 0)));
    return leaves;
}

static void new_items(Lowering *l, Streams *streams, const Tile *tile) {
    EACH (Stream, stream, streams->all) {
        stream->items = is_loaded_ahead(l, stream) ? NEW_ARRAY(l->unit, Values, tile->items) : NULL;
        for (uint32_t k = 0; stream->items && k < tile->items; k++)
            stream->items[k] = new_leaves(l, stream->storage->element);
    }
}

static void read_singly(Lowering *l, const Stream *stream, const Tile *tile, bool is_vector_tile) {
    Builder *b = l->b;
    Place first = stream_place(l, stream, tile->first);
    for (uint32_t k = 0; k < tile->items; k++) {
        Place place = item_place(l, stream, first, tile, k);
        WHEN (is_vector_tile ? boolean(true) : is_item_loaded(b, tile, k))
            for (uint32_t i = 0; i < stream->items[k].count; i++)
                SET(stream->items[k].at[i], read_leaf(l, stream->storage, place, i, true));
    }
}

static void read_all_singly(Lowering *l, const Streams *streams, const Tile *tile) {
    EACH (Stream, stream, streams->all)
        if (stream->items) read_singly(l, stream, tile, false);
}

void load_singly(Lowering *l, Streams *streams, const Tile *tile) {
    new_items(l, streams, tile);
    read_all_singly(l, streams, tile);
}

/* ---- Vectors ---- */

/* A vector of items as machine words. */
typedef struct Packing {
    Scalar word;
    uint32_t word_count; /* in a vector; 0 if its items go singly */
    uint32_t width;      /* bytes of one access, to which the vector must be aligned */
} Packing;

static Packing packing_of(const Stream *stream, const Tile *tile) {
    const Type *element = stream->storage->element;
    uint32_t bytes = element->size * tile->vector, width = smaller(bytes & -bytes, 16);
    bool is_all_wide = element->size == 8 * element->leaf_count && element->alignment == 8;
    for (uint32_t i = 0; i < element->leaf_count; i++)
        is_all_wide &= scalar_size(element->leaves[i].scalar) == 8;
    Scalar word = is_all_wide ? U64 : U32;
    if (!is_packable(stream) || width < 4 || width <= element->alignment) return (Packing){0};
    return (Packing){word, bytes / scalar_size(word), width};
}

static Value misalignment(Lowering *l, const Stream *stream, const Tile *tile, uint32_t width) {
    Builder *b = l->b;
    return AND(AS(U32, place_address(b, stream_place(l, stream, tile->first))), width - 1);
}

Value can_load_vectors(Lowering *l, const Streams *streams, const Tile *tile, Value is_interior) {
    Builder *b = l->b;
    Value splits_words = boolean(false);
    EACH (Stream, stream, streams->all)
        if (is_loaded_ahead(l, stream) && packing_of(stream, tile).word_count &&
            stream->storage->element->alignment < 4)
            splits_words = OR(splits_words, NE(misalignment(l, stream, tile, 4), 0));
    return is_false(splits_words) ? boolean(true) : OR(NOT(splits_words), is_interior);
}

static void read_words(Lowering *l, const Stream *stream, Place place, Values words) {
    Stmt *read = build_read(l->b, place, words.at[0].type);
    read->access.cache = cache_policy(l, stream->storage, true);
    EACH (Value, word, words) build_assign(l->b, *word, add_result(l->b, read, word->type));
}

static void read_aligned(Lowering *l, const Stream *stream, Place place, Packing packing, Values words) {
    uint32_t size = scalar_size(packing.word), at_once = packing.width / size;
    for (uint32_t at = 0; at < words.count; at += at_once)
        read_words(l, stream, offset_place(place, at * size), values_slice(words, at, at_once));
}

/* Reads whole words around a vector of narrow items, and shifts the vector out of them. */
static void read_misaligned(Lowering *l, const Stream *stream, Place place, Packing packing, Values words) {
    Builder *b = l->b;
    packing.width = scalar_size(packing.word);
    if (stream->storage->element->alignment >= 4) {
        read_aligned(l, stream, place, packing, words);
        return;
    }
    Value address = place_address(b, place), shift = SHL(AND(AS(U32, address), 3), 3),
          beyond = VARIABLE(u32(0));
    Place start = global_place(AND(address, -4));
    read_aligned(l, stream, start, packing, words);
    WHEN (NE(shift, 0)) read_words(l, stream, offset_place(start, 4 * words.count), (Values){&beyond, 1, 1});
    for (uint32_t at = 0; at < words.count; at++) {
        Value pair[] = {words.at[at], at + 1 < words.count ? words.at[at + 1] : beyond, shift};
        SET(words.at[at], build_pure(b, OP_FUNNEL, U32, VOID, pair, 3));
    }
}

static Value unpack_leaf(Builder *b, Values words, uint32_t offset, Scalar type) {
    uint32_t word_size = scalar_size(words.at[0].type);
    const Value *word = &words.at[offset / word_size];
    if (scalar_size(type) == word_size) return BITS_AS(type, *word);
    if (scalar_size(type) == 8) return BITS_AS(type, OR(AS(U64, word[0]), SHL(AS(U64, word[1]), 32)));
    Value bits = SHR(*word, 8LL * (offset % 4));
    return type == BOOL ? NE(AND(bits, 0xff), 0) : build_decode(b, type, bits);
}

static void pack_leaf(Builder *b, Values words, uint32_t offset, Scalar type, Value leaf) {
    uint32_t word_size = scalar_size(words.at[0].type), size = scalar_size(type);
    Value *word = &words.at[offset / word_size];
    if (size == word_size) {
        *word = BITS_AS(word->type, leaf);
    } else if (size == 8) {
        word[0] = AS(U32, BITS_AS(U64, leaf));
        word[1] = AS(U32, SHR(BITS_AS(U64, leaf), 32));
    } else {
        Value bits = type == BOOL ? AS(U32, leaf) : AND(build_encode(b, type, leaf), (1 << 8 * size) - 1);
        *word = OR(*word, SHL(bits, 8LL * (offset % 4)));
    }
}

typedef void VectorReader(Lowering *l, const Stream *stream, Place place, Packing packing, Values words);

static void read_vectors(Lowering *l, const Streams *streams, const Tile *tile, const Values *words,
                         VectorReader *read) {
    for (uint32_t s = 0; s < streams->all.count; s++) {
        const Stream *stream = &streams->all.at[s];
        if (!words[s].count) continue;
        Packing packing = packing_of(stream, tile);
        Place first = stream_place(l, stream, tile->first);
        for (uint32_t v = 0; v < tile->items / tile->vector; v++)
            read(l, stream, item_place(l, stream, first, tile, v * tile->vector), packing,
                 values_slice(words[s], v * packing.word_count, packing.word_count));
    }
}

static void unpack_items(Builder *b, const Stream *stream, const Tile *tile, Values words) {
    const Type *element = stream->storage->element;
    for (uint32_t k = 0; k < tile->items; k++)
        for (uint32_t i = 0; i < element->leaf_count; i++)
            SET(stream->items[k].at[i], unpack_leaf(b, words, k * element->size + element->leaves[i].offset,
                                                    element->leaves[i].scalar));
}

static void read_all_vectors(Lowering *l, const Streams *streams, const Tile *tile) {
    Builder *b = l->b;
    Values *words = NEW_ARRAY(l->unit, Values, streams->all.count);
    Value misaligned = u32(0);
    for (uint32_t s = 0; s < streams->all.count; s++) {
        const Stream *stream = &streams->all.at[s];
        Packing packing = packing_of(stream, tile);
        if (!stream->items) continue;
        if (packing.word_count)
            misaligned = OR(misaligned, misalignment(l, stream, tile, packing.width));
        else
            read_singly(l, stream, tile, true);
        for (uint32_t i = 0; i < packing.word_count * (tile->items / tile->vector); i++)
            PUSH(l->unit, words[s], new_register(l->program, packing.word, REGISTER_VARIABLE, NULL));
    }
    WHEN (EQ(misaligned, 0)) {
        read_vectors(l, streams, tile, words, read_aligned);
        begin_else(b);
        read_vectors(l, streams, tile, words, read_misaligned);
    }
    for (uint32_t s = 0; s < streams->all.count; s++)
        if (words[s].count) unpack_items(b, &streams->all.at[s], tile, words[s]);
}

void load_vectors(Lowering *l, Streams *streams, const Tile *tile) {
    new_items(l, streams, tile);
    read_all_vectors(l, streams, tile);
}

void load_clamped(Lowering *l, Streams *streams, const Tile *tile) {
    Builder *b = l->b;
    new_items(l, streams, tile);
    WHEN (can_load_vectors(l, streams, tile, boolean(false))) {
        read_all_vectors(l, streams, tile);
        begin_else(b);
        read_all_singly(l, streams, tile);
    }
}

void collect_stores(Lowering *l, Streams *streams, const Tile *tile) {
    EACH (Stream, stream, streams->all)
        if (stream->is_store && packing_of(stream, tile).word_count && !l->program->is_checked)
            stream->items = NEW_ARRAY(l->unit, Values, tile->items);
}

static void write_aligned(Lowering *l, const Stream *stream, Place place, const Tile *tile,
                          const Values *items) {
    Builder *b = l->b;
    const Type *element = stream->storage->element;
    Packing packing = packing_of(stream, tile);
    Values words = {0};
    for (uint32_t i = 0; i < packing.word_count; i++) PUSH(l->unit, words, constant(packing.word, 0));
    for (uint32_t k = 0; k < tile->vector; k++)
        for (uint32_t i = 0; i < element->leaf_count; i++)
            pack_leaf(b, words, k * element->size + element->leaves[i].offset, element->leaves[i].scalar,
                      items[k].at[i]);
    uint32_t size = scalar_size(packing.word), at_once = packing.width / size;
    for (uint32_t at = 0; at < words.count; at += at_once)
        add_operands(b, build_write(b, offset_place(place, at * size), packing.word),
                     values_slice(words, at, at_once));
}

void store_vector(Lowering *l, const Streams *streams, const Tile *tile, uint32_t item) {
    Builder *b = l->b;
    EACH (Stream, stream, streams->all) {
        if (!stream->is_store || !stream->items) continue;
        const Values *items = &stream->items[item];
        Place place = item_place(l, stream, stream_place(l, stream, tile->first), tile, item);
        WHEN (EQ(misalignment(l, stream, tile, packing_of(stream, tile).width), 0)) {
            write_aligned(l, stream, place, tile, items);
            begin_else(b);
            for (uint32_t k = 0; k < tile->vector; k++)
                for (uint32_t i = 0; i < items[k].count; i++)
                    write_leaf(l, stream->storage, offset_place(place, k * stream->storage->element->size), i,
                               items[k].at[i]);
        }
    }
}

/* ---- Transposing ---- */

/* Each thread first posts where its items are: the first index, then the two bounds. */
enum { POST_BYTES = 16 };

static uint32_t widest_leaf(const Streams *streams) {
    uint32_t widest = 4;
    EACH (Stream, stream, streams->all) widest = larger(widest, stream->storage->element->alignment);
    return widest;
}

bool reserve_exchange(Lowering *l, const Streams *streams, uint32_t items, Exchange *exchange) {
    uint32_t slots = l->block_size * items,
             bytes = l->block_size * POST_BYTES + (slots + slots / WARP_SIZE + 1) * widest_leaf(streams);
    if (bytes > shared_budget(l) + (12 << 10)) return false;
    exchange->room = reserve_loop_room(l, bytes);
    return true;
}

static void meet_for_exchange(Builder *b, const Exchange *exchange) {
    if (exchange->is_block)
        sync_block(b);
    else
        sync_warp(b, exchange->warp);
}

/* Skips a slot after each 32, so that threads that read their own runs hit different banks. */
static Place slot_place(Lowering *l, const Exchange *exchange, Value slot, uint32_t size) {
    Builder *b = l->b;
    Place slots = loop_room_place(l, exchange->room + l->block_size * POST_BYTES);
    return indexed_place(b, slots, ADD(slot, DIV(slot, WARP_SIZE)), size);
}

static void transpose_leaf(Lowering *l, const Stream *stream, uint32_t leaf, const Tile *tile,
                           const Exchange *exchange, uint32_t size) {
    Builder *b = l->b;
    Value thread = thread_idx(b),
          start = ADD(MUL(SUB(thread, exchange->member), tile->items), exchange->member);
    Value *fetched = NEW_ARRAY(l->unit, Value, tile->items);
    Scalar type = stream->items[0].at[leaf].type;
    for (uint32_t k = 0; k < tile->items; k++) {
        Value slot = ADD(start, MUL(exchange->width, k)), offset = AS(I32, REM(slot, tile->items));
        Place post = indexed_place(b, loop_room_place(l, exchange->room), DIV(slot, tile->items), POST_BYTES);
        Place element = stream_place(l, stream, ADD(read_memory(b, post, I64), AS(I64, offset)));
        fetched[k] = VARIABLE(constant(type, 0));
        WHEN (is_between(b, offset, read_memory(b, offset_place(post, 8), I32),
                         read_memory(b, offset_place(post, 12), I32)))
            SET(fetched[k], read_leaf(l, stream->storage, element, leaf, true));
    }
    for (uint32_t k = 0; k < tile->items; k++)
        write_memory(b, slot_place(l, exchange, ADD(start, MUL(exchange->width, k)), size), fetched[k]);
    meet_for_exchange(b, exchange);
    for (uint32_t k = 0; k < tile->items; k++)
        SET(stream->items[k].at[leaf],
            read_memory(b, slot_place(l, exchange, ADD(MUL(thread, tile->items), k), size), type));
    meet_for_exchange(b, exchange);
}

static void read_all_transposed(Lowering *l, const Streams *streams, const Tile *tile,
                                const Exchange *exchange) {
    Builder *b = l->b;
    Place post = indexed_place(b, loop_room_place(l, exchange->room), thread_idx(b), POST_BYTES);
    write_memory(b, post, tile->first);
    write_memory(b, offset_place(post, 8), tile->low.type == VOID ? i32(0) : tile->low);
    write_memory(b, offset_place(post, 12), tile->high);
    meet_for_exchange(b, exchange);
    EACH (Stream, stream, streams->all) {
        /* A thread loads for others, so the stream must start at the same place for them all. */
        bool is_common = !l->kernel->is_thread_level || has_planned_offset(&stream->index);
        if (!stream->items) continue;
        if (!has_unit_stride(&stream->index) || !is_common)
            read_singly(l, stream, tile, false);
        else
            for (uint32_t i = 0; i < stream->items[0].count; i++)
                transpose_leaf(l, stream, i, tile, exchange, widest_leaf(streams));
    }
}

void load_by_method(Lowering *l, Streams *streams, const Tile *tile, LoadMethod method,
                    const Exchange *exchange) {
    Builder *b = l->b;
    new_items(l, streams, tile);
    if (transposes(method)) {
        read_all_transposed(l, streams, tile, exchange);
        return;
    }
    Value is_whole = AND(item_exists(b, tile, 0), item_exists(b, tile, tile->items - 1));
    WHEN (method == METHOD_VECTORIZE ? AND(is_whole, can_load_vectors(l, streams, tile, boolean(false)))
                                     : boolean(false)) {
        if (method == METHOD_VECTORIZE) read_all_vectors(l, streams, tile);
        begin_else(b);
        read_all_singly(l, streams, tile);
    }
}
