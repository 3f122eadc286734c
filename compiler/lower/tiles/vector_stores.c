#include "compiler/lower/elements.h"
#include "compiler/lower/faults.h"
#include "compiler/lower/tiles/packing.h"
#include "compiler/lower/tiles/vectors.h"

/* ---- Collecting ---- */

void collect_stores(Lowering *l, Streams *streams, const Tile *tile) {
    EACH (Stream, stream, streams->all) {
        bool is_packed = tile_packing(stream, tile).word_count;
        if (!stream->is_store || stream->is_held || l->program->is_checked ||
            (!is_packed && (!tile->rows || stream->is_conditional)))
            continue;
        stream->items = NEW_ARRAY(l->unit, Values, tile->items);
        stream->is_stored = NEW_ARRAY(l->unit, Value, tile->items);
        stream->walk = NEW(l->unit, Walk);
        *stream->walk = begin_walk(l, stream, tile);
        stream->is_misaligned =
            is_packed ? build_binary(l->b, OP_NE, misalignment(l, stream->walk), u32(0)) : boolean(true);
    }
}

void approach_vector(Lowering *l, const Streams *streams, const Tile *tile, uint32_t item) {
    EACH (Stream, stream, streams->all) {
        for (uint32_t k = item; stream->is_store && stream->items && k < item + tile->vector; k++) {
            uint32_t count = stream->element->leaf_count;
            if (tile->rows && (k == item || (tile->rows->are_adjacent && stream->row_step == ROW_STEP_ANY)))
                walk_to(l, stream->walk, k);
            stream->items[k] = stream->is_conditional
                                   ? zeroed_leaves(l, stream->element)
                                   : (Values){NEW_ARRAY(l->unit, Value, count), count, count};
            stream->is_stored[k] =
                stream->is_conditional ? build_variable(l->b, boolean(false)) : boolean(true);
        }
    }
}

/* ---- A misaligned vector ---- */

/* The bytes that are still to be written, and where. */
typedef struct Cursor {
    Value address;
    Values words;
} Cursor;

/* Where the condition holds, moves the words' bytes down by a power of two. Words that it cannot fill are
 * dropped. */
static void shift_words(Builder *b, Values *words, Value condition, uint32_t bytes) {
    uint32_t whole = bytes / 4;
    Value bits = whole ? (Value){0} : SELECT(condition, u32(8LL * bytes), u32(0));
    Values shifted = {0};
    for (const Value *word = words->at, *end = word + words->count; word + whole < end; word++)
        PUSH(b->program->unit, shifted,
             whole ? SELECT(condition, word[whole], *word) : funnel(b, *word, word[word + 1 < end], bits));
    *words = shifted;
}

/* Where `count` has the bit `bytes`, passes so many, and writes them if `is_mine`. */
static void write_piece(Builder *b, Cursor *cursor, Value count, uint32_t bytes, Value is_mine) {
    Value has_piece = NE(AND(count, bytes), 0);
    Place place = global_place(cursor->address);
    WHEN (AND(has_piece, is_mine)) {
        if (bytes < 4 && cursor->words.count)
            add_operand(b, build_write(b, place, bytes == 1 ? U8 : U16), AS(I32, cursor->words.at[0]));
        else
            write_words(b, place, bytes, values_slice(cursor->words, 0, bytes / 4));
    }
    cursor->address = ADD(cursor->address, AS(I64, AND(count, bytes)));
    shift_words(b, &cursor->words, has_piece, bytes);
}

/* Narrow stores would each write a part of every sector. So a lane whose neighbour has the next vector takes
 * that one's first bytes, and writes from boundary to boundary. Only such a chain's ends go in pieces. */
static void write_shifted(Lowering *l, Place place, Packing packing, uint32_t alignment, Values words) {
    Builder *b = l->b;
    Warp warp = active_lanes(b);
    uint32_t width = packing.width, bytes = 4 * words.count;
    Cursor cursor = {place_address(b, place), {0}};
    Value lane = lane_idx(b), head = low_bits(b, SUB(i64(0), cursor.address), width);
    Value has_next = AND(NE(AND(SHR(SHR(warp.mask, 1), lane), 1), 0),
                         EQ(shuffle(b, warp, "down", cursor.address, u32(1)), ADD(cursor.address, bytes)));
    Value is_first = EQ(AND(SHR(SHL(ballot(b, warp, has_next), 1), lane), 1), 0);
    EACH (Value, word, words) PUSH(l->unit, cursor.words, *word);
    for (uint32_t i = 0; i < width / 4; i++)
        PUSH(l->unit, cursor.words, shuffle(b, warp, "down", words.at[i], u32(1)));
    for (uint32_t piece = alignment; piece < width; piece *= 2)
        write_piece(b, &cursor, head, piece, is_first);
    Values last = values_slice(cursor.words, words.count - width / 4, width / 4);
    if (bytes > width)
        write_words(b, global_place(cursor.address), width,
                    values_slice(cursor.words, 0, words.count - last.count));
    cursor = (Cursor){ADD(cursor.address, bytes - width), last};
    WHEN (OR(has_next, EQ(head, 0))) {
        write_words(b, global_place(cursor.address), width, last);
        begin_else(b);
        for (uint32_t piece = width / 2; piece >= alignment; piece /= 2)
            write_piece(b, &cursor, SUB(u32(width), head), piece, boolean(true));
    }
}

/* ---- Writing ---- */

static void write_singly(Lowering *l, const Stream *stream, const Tile *tile, uint32_t item,
                         Value may_store) {
    Builder *b = l->b;
    for (uint32_t k = item; k < item + tile->vector; k++) {
        Place place = walk_to(l, stream->walk, k);
        WHEN (AND(may_store, stream->is_stored[k]))
            for (uint32_t i = 0; i < stream->element->leaf_count; i++)
                write_leaf(l, place, stream->element->leaves[i], stream->items[k].at[i]);
    }
}

static void write_vector(Lowering *l, const Stream *stream, const Tile *tile, uint32_t item, bool may_shift) {
    Builder *b = l->b;
    Packing packing = tile_packing(stream, tile);
    Values words = pack_vector(l, stream, tile, item);
    Place place = vector_place(l, stream->walk, item);
    WHEN (may_shift ? stream->is_misaligned : boolean(false)) {
        if (may_shift) write_shifted(l, place, packing, stream->element->alignment, words);
        begin_else(b);
        write_words(b, place, packing.width, words);
    }
}

void store_vector(Lowering *l, const Streams *streams, const Tile *tile, uint32_t item) {
    Builder *b = l->b;
    EACH (Stream, stream, streams->all) {
        if (!stream->is_store || !stream->items) continue;
        Value may_store = AND(l->may_store, may_change(l, stream->storage));
        if (is_true(stream->is_misaligned)) {
            write_singly(l, stream, tile, item, may_store);
            continue;
        }
        bool may_shift = tile->shifts_stores && stream->element->alignment < 8;
        Value is_vector = may_shift ? NOT(may_be_cut(b, stream, tile)) : NOT(stream->is_misaligned);
        for (uint32_t k = item; k < item + tile->vector; k++)
            is_vector = AND(is_vector, stream->is_stored[k]);
        WHEN (AND(may_store, is_vector)) {
            write_vector(l, stream, tile, item, may_shift);
            begin_else(b);
            if (!is_true(is_vector)) write_singly(l, stream, tile, item, may_store);
        }
    }
}
