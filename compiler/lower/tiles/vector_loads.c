#include "compiler/lower/elements.h"
#include "compiler/lower/tiles/packing.h"
#include "compiler/lower/tiles/vectors.h"

typedef LIST(Walk) Walks;

static void read_by_width(Lowering *l, const Stream *stream, Place place, uint32_t width, Values words) {
    read_words(l->b, place, width, cache_policy(l, stream->storage, true), words);
}

static Values new_words(Lowering *l, Scalar type, uint32_t count, const Tile *tile) {
    Values words = {0};
    for (uint32_t i = 0; i < count; i++)
        PUSH(l->unit, words,
             is_bounded(tile) ? build_variable(l->b, constant(type, 0))
                              : new_register(l->program, type, REGISTER_VARIABLE, NULL));
    return words;
}

/* ---- The ways to read a vector ---- */

typedef void Reader(Lowering *l, Walk *walk, uint32_t item, Value is_loaded);

static void read_aligned(Lowering *l, Walk *walk, uint32_t item, Value is_loaded) {
    Builder *b = l->b;
    const Stream *stream = walk->stream;
    Place place = vector_place(l, walk, item);
    WHEN (is_loaded)
        read_by_width(l, stream, place, tile_packing(stream, walk->tile).width,
                      words_of(stream, walk->tile, item));
}

/* Each item in pieces as wide as its alignment allows. A guarded load goes straight into a variable that was
 * set before, or the assembler would keep its register alive all round the loop. */
static void read_pieces(Lowering *l, Walk *walk, uint32_t item, Value is_loaded) {
    Builder *b = l->b;
    const Stream *stream = walk->stream;
    Values words = words_of(stream, walk->tile, item);
    Scalar word_type = words.at[0].type;
    bool *is_begun = NEW_ARRAY(l->unit, bool, words.count);
    uint32_t word_size = scalar_size(word_type), size = smaller(stream->element->alignment, word_size);
    for (uint32_t k = 0; k < walk->tile->vector; k++) {
        Place place = walk_to(l, walk, item + k);
        for (uint32_t at = 0; at < stream->element->size; at += size) {
            uint32_t offset = offset_in_vector(stream, walk->tile, k) + at;
            Leaf leaf = {size == 1 ? U8 : size == 2 ? U16 : word_type, at};
            Value word = words.at[offset / word_size], piece = size == word_size ? word : VARIABLE(i32(0));
            WHEN (is_loaded) SET(piece, read_leaf(l, stream->storage, place, leaf, true));
            if (size == word_size) continue;

            piece = SHL(AS(U32, piece), 8LL * (offset % word_size));
            SET(word, is_begun[offset / word_size] ? OR(word, piece) : piece);
            is_begun[offset / word_size] = true;
        }
    }
}

/* Narrow items are shifted out of the aligned words that cover them, unless they are a list's, whose arrays'
 * ends are not at hand. */
static bool needs_cover(const Stream *stream) {
    return stream->element->alignment < 4 && !stream->storage->table;
}

static void read_shifted(Lowering *l, Walk *walk, uint32_t item, Value is_loaded) {
    Builder *b = l->b;
    const Stream *stream = walk->stream;
    if (!needs_cover(stream)) {
        read_pieces(l, walk, item, is_loaded);
        return;
    }
    Values own = words_of(stream, walk->tile, item), words = new_words(l, U32, own.count + 1, walk->tile);
    Value address = place_address(b, vector_place(l, walk, item)), bits = SHL(AS(U32, address), 3);
    Place first = global_place(AND(address, -4));
    WHEN (is_loaded) read_by_width(l, stream, first, 4, words);
    for (uint32_t i = 0; i + 1 < words.count; i++)
        SET(own.at[i], funnel(b, words.at[i], words.at[i + 1], bits));
}

static void read_each(Lowering *l, Walks walks, Reader *read) {
    EACH (Walk, begun, walks) {
        Walk walk = *begun;
        Tile tile = *walk.tile;
        tile.has_whole_vectors |= read == read_aligned;
        walk.tile = &tile;
        for (uint32_t item = 0; item < tile.items; item += tile.vector)
            if (first_alike(walk.stream, &tile, item) == item)
                read(l, &walk, item, is_item_loaded(l->b, &tile, item));
    }
}

/* Whether some vector is cut by a jump, or its cover passes an end of the array. Comparing the addresses' low
 * halves errs only on the safe side. */
static Value needs_pieces(Lowering *l, Walk walk) {
    Builder *b = l->b;
    const Stream *stream = walk.stream;
    const Tile *tile = walk.tile;
    if (!needs_cover(stream)) return boolean(false);
    const int64_t mask = -4;
    bool is_in_order = !is_bounded(tile) && !stream->index.jumps.count;
    Value start = AS(U32, place_address(b, element_place(l, stream->storage, i64(0)))),
          end = AS(U32,
                   place_address(b, element_place(l, stream->storage, readable_count(b, stream->storage))));
    Value before = AND(SUB(start, 1), mask),
          last = SUB(AND(end, mask), (int64_t)tile->vector * stream->element->size),
          holds = may_be_cut(b, stream, tile);
    for (uint32_t item = 0; item < tile->items; item += tile->vector) {
        if (first_alike(stream, tile, item) < item ||
            (is_in_order && item && item + tile->vector < tile->items))
            continue;
        Value cover = AND(AS(U32, place_address(b, vector_place(l, &walk, item))), mask);
        holds = OR(OR(holds, EQ(cover, before)), EQ(cover, last));
    }
    return holds;
}

/* ---- A tile's streams ---- */

/* Such a stream is short as a rule, and aligned or not whatever the others are. */
static bool is_broadcast(const Stream *stream, const Tile *tile) {
    return tile->rows ? stream->row_step == ROW_STEP_NONE : stream->index.jumps.count > 0;
}

/* The streams take one branch together, so that all their loads are in flight at once. */
static void read_alike(Lowering *l, const Streams *streams, const Tile *tile, bool are_broadcast) {
    Builder *b = l->b;
    Walks walks = {0};
    Value misaligned = u32(0), in_pieces = boolean(false);
    EACH (Stream, stream, streams->all) {
        if (!stream->words.count || stream->is_held || is_broadcast(stream, tile) != are_broadcast) continue;
        PUSH(l->unit, walks, begin_walk(l, stream, tile));
        misaligned = OR(misaligned, misalignment(l, &walks.at[walks.count - 1]));
    }
    if (!walks.count) return;
    WHEN (EQ(misaligned, 0)) {
        read_each(l, walks, read_aligned);
        begin_else(b);
        EACH (Walk, walk, walks) in_pieces = OR(in_pieces, needs_pieces(l, *walk));
        WHEN (in_pieces) {
            if (!is_false(in_pieces)) read_each(l, walks, read_pieces);
            begin_else(b);
            read_each(l, walks, read_shifted);
        }
    }
}

static void new_tile_words(Lowering *l, Stream *stream, const Tile *tile) {
    Packing packing = tile_packing(stream, tile);
    stream->words = new_words(l, packing.word, packing.word_count * (tile->items / tile->vector), tile);
}

static void read_tile_words(Lowering *l, Streams *streams, const Tile *tile) {
    EACH (Stream, stream, streams->all) {
        if (!stream->items) continue;
        new_tile_words(l, stream, tile);
        if (!stream->words.count) read_singly(l, stream, tile);
    }
    read_alike(l, streams, tile, true);
    read_alike(l, streams, tile, false);
}

void load_vectors(Lowering *l, Streams *streams, const Tile *tile) {
    new_items(l, streams, tile);
    read_tile_words(l, streams, tile);
}

/* The tile of every `sharing`th run, if each thread goes on as far as that spares it. */
static Tile thinned(Builder *b, const Tile *tile, uint32_t sharing, Value member) {
    Tile thin = *tile;
    if (sharing == 1) return thin;
    thin.first = ADD(tile->first, AS(I64, MUL(member, (int64_t)(sharing - 1) * tile->vector)));
    thin.pitch = MUL(tile->pitch, sharing);
    thin.items /= sharing;
    return thin;
}

static Value is_inside(Lowering *l, Storage *array, Place place) {
    Builder *b = l->b;
    Value start = place_address(b, element_place(l, array, i64(0)));
    return build_is_below(b, SUB(place_address(b, place), start),
                          MUL_SATURATED(readable_count(b, array), array->element->size));
}

/* Asking for memory that is not mapped does no harm, but stalls the whole GPU while it finds that out. */
void prefetch_vectors(Lowering *l, const Streams *streams, const Tile *tile, Value member) {
    Builder *b = l->b;
    uint32_t runs = tile->items / tile->vector / tile->rows->count;
    EACH (Stream, stream, streams->all) {
        if (!stream->ahead.type || !stream->items) continue;
        uint32_t bytes = stream->element->size * tile->vector, sharing = 1;
        if (direction_of(stream) && !stream->index.jumps.count)
            sharing = smaller(floor_power_of_two(larger(SECTOR_BYTES / bytes, 1)), runs);
        Tile thin = thinned(b, tile, sharing, member);
        Walk walk = begin_walk(l, stream, &thin);
        for (uint32_t row = 0; row < JAMMED_ROWS && walk.at[row].address.type; row++)
            walk.at[row] = indexed_place(b, walk.at[row], stream->ahead, stream->storage->element->size);
        Value is_wanted = is_inside(l, stream->storage, walk.at[0]);
        for (uint32_t item = 0; item < thin.items; item += thin.vector) {
            Place place = walk_to(l, &walk, item);
            uint32_t run = item / thin.vector * sharing % runs;
            WHEN (AND(is_wanted, GT(thin.rows->runs[row_of(&thin, item)], run))) prefetch(b, "L2", place);
        }
    }
}

static void unpack_items(Builder *b, Stream *stream, const Tile *tile) {
    for (uint32_t k = 0; stream->words.count && k < tile->items; k++)
        for (uint32_t i = 0; i < stream->items[k].count; i++)
            SET(stream->items[k].at[i], unpack_leaf(b, stream, tile, k, i));
    stream->words = (Values){0};
}

void read_all_vectors(Lowering *l, Streams *streams, const Tile *tile) {
    read_tile_words(l, streams, tile);
    EACH (Stream, stream, streams->all) unpack_items(l->b, stream, tile);
}

/* ---- Aligned vectors that cover a range ---- */

static Value first_misalignment(Lowering *l, const Stream *stream, const Tile *tile) {
    Walk walk = begin_walk(l, stream, tile);
    return low_bits(l->b, place_address(l->b, vector_place(l, &walk, 0)),
                    stream->element->size * tile->vector);
}

Value items_past_boundary(Lowering *l, const Streams *streams, const Tile *tile) {
    Builder *b = l->b;
    return AS(I32, DIV(first_misalignment(l, streams->all.at, tile), streams->all.at->element->size));
}

Value are_vectors_inside(Lowering *l, const Streams *streams, const Tile *tile, uint32_t items) {
    Builder *b = l->b;
    Value holds = boolean(true);
    EACH (Stream, stream, streams->all) {
        const Type *element = stream->element;
        Value room = MAX(SUB(readable_count(b, stream->storage), items), 0);
        holds = AND(holds, build_is_below(b, stream_element(l, stream, tile->first), room));
        if (stream != streams->all.at || element->alignment < element->size)
            holds = AND(holds, EQ(first_misalignment(l, stream, tile), 0));
    }
    return holds;
}

static void read_covering(Lowering *l, Stream *stream, const Tile *tile) {
    Builder *b = l->b;
    Walk walk = begin_walk(l, stream, tile);
    new_tile_words(l, stream, tile);
    for (uint32_t k = 0; k < tile->items; k += tile->vector) read_aligned(l, &walk, k, GT(tile->high, k));
    unpack_items(b, stream, tile);
}

void load_covering(Lowering *l, Streams *streams, const Tile *tile, Value are_inside) {
    Builder *b = l->b;
    new_items(l, streams, tile);
    WHEN (are_inside) {
        EACH (Stream, stream, streams->all)
            if (stream->items) read_covering(l, stream, tile);
        begin_else(b);
        read_all_singly(l, streams, tile);
    }
}
