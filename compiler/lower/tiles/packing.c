#include "compiler/lower/tiles/packing.h"

#include "compiler/ptx/ptx.h"

/* ---- Addresses ---- */

static bool crosses_rows(const Tile *tile) {
    return tile->rows && tile->rows->are_adjacent;
}

Packing tile_packing(const Stream *stream, const Tile *tile) {
    return packing_of(stream, tile->vector, crosses_rows(tile));
}

uint32_t offset_in_vector(const Stream *stream, const Tile *tile, uint32_t k) {
    return (tile_packing(stream, tile).is_reversed ? tile->vector - 1 - k : k) * stream->element->size;
}

Place vector_place(Lowering *l, Walk *walk, uint32_t item) {
    return offset_place(walk_to(l, walk, item), -offset_in_vector(walk->stream, walk->tile, 0));
}

Value low_bits(Builder *b, Value address, uint32_t width) {
    return AND(AS(U32, address), width - 1);
}

Value may_be_cut(Builder *b, const Stream *stream, const Tile *tile) {
    Value cuts = i64(0);
    EACH (Jump, jump, stream->index.jumps)
        if (!tile->has_whole_vectors)
            cuts = OR(OR(cuts, REM(jump->divisor, tile->vector)), REM(tile->first, tile->vector));
    return NE(AS(U32, cuts), 0);
}

Value misalignment(Lowering *l, const Walk *walk) {
    Builder *b = l->b;
    const Stream *stream = walk->stream;
    const Tile *tile = walk->tile;
    uint32_t width = tile_packing(stream, tile).width, size = stream->storage->element->size;
    Value bits = AS(U32, may_be_cut(b, stream, tile));
    for (uint32_t row = 0; row < JAMMED_ROWS && walk->at[row].address.type; row++)
        bits = OR(bits, low_bits(b, SUB(place_address(b, walk->at[row]), offset_in_vector(stream, tile, 0)),
                                 width));
    if (crosses_rows(tile)) bits = OR(bits, low_bits(b, MUL(lowered(l, stream->index.stride), size), width));
    EACH (Jump, jump, stream->index.jumps)
        bits = OR(bits, low_bits(b, MUL(lowered(l, jump->amount), size), width));
    return bits;
}

/* ---- Items ---- */

Values words_of(const Stream *stream, const Tile *tile, uint32_t item) {
    uint32_t count = tile_packing(stream, tile).word_count;
    return values_slice(stream->words, first_alike(stream, tile, item) / tile->vector * count, count);
}

Value unpack_leaf(Builder *b, const Stream *stream, const Tile *tile, uint32_t item, uint32_t leaf) {
    Values words = words_of(stream, tile, item);
    Scalar type = stream->element->leaves[leaf].scalar;
    uint32_t word_size = scalar_size(words.at[0].type),
             offset =
                 offset_in_vector(stream, tile, item % tile->vector) + stream->element->leaves[leaf].offset;
    const Value *word = &words.at[offset / word_size];
    if (scalar_size(type) == word_size) return build_snapshot(b, BITS_AS(type, *word));
    if (scalar_size(type) == 8) return BITS_AS(type, OR(AS(U64, word[0]), SHL(AS(U64, word[1]), 32)));
    return unpack_at(b, type, *word, offset % 4);
}

/* A leaf, at the byte of its vector where it begins. */
typedef struct Packed {
    Scalar type;
    Value value;
} Packed;

static Value pack_word(Builder *b, Scalar word, const Packed *bytes) {
    Scalar type = bytes->type;
    if (scalar_size(type) == scalar_size(word)) return BITS_AS(word, bytes->value);
    /* A single conversion runs at a quarter of the rate of one that makes a pair. */
    if ((type == F16 || type == BF16) && bytes[2].type == type && b->program->arch >= 80)
        return build_pure(b, OP_ENCODE_PAIR, U32, type, (Value[]){bytes[0].value, bytes[2].value}, 2);
    Value bits = u32(0);
    for (uint32_t at = 0; at < 4; at++) {
        Packed leaf = bytes[at];
        if (leaf.type == VOID) continue;
        if ((leaf.type == F8E4M3 || leaf.type == F8E5M2) && at < 3 && bytes[at + 1].type == leaf.type &&
            b->program->arch >= F8_ARCH) {
            Value pair[] = {leaf.value, bytes[at + 1].value};
            bits = OR(bits, SHL(build_pure(b, OP_ENCODE_PAIR, U32, leaf.type, pair, 2), 8LL * at));
            at++;
            continue;
        }
        Value own = leaf.type == BOOL
                        ? AS(U32, leaf.value)
                        : AND(build_encode(b, leaf.type, leaf.value), (1 << 8 * scalar_size(leaf.type)) - 1);
        bits = OR(bits, SHL(own, 8LL * at));
    }
    return bits;
}

Values pack_vector(Lowering *l, const Stream *stream, const Tile *tile, uint32_t item) {
    Builder *b = l->b;
    const Type *element = stream->element;
    Packing packing = tile_packing(stream, tile);
    uint32_t size = scalar_size(packing.word);
    Packed *bytes = NEW_ARRAY(l->unit, Packed, (size_t)packing.word_count * size);
    for (uint32_t k = 0; k < tile->vector; k++) {
        for (uint32_t i = 0; i < element->leaf_count; i++) {
            Packed *at = &bytes[offset_in_vector(stream, tile, k) + element->leaves[i].offset];
            *at = (Packed){element->leaves[i].scalar, stream->items[item + k].at[i]};
            if (scalar_size(at->type) <= size) continue;
            Value bits = BITS_AS(U64, at->value);
            at[0] = (Packed){U32, AS(U32, bits)};
            at[4] = (Packed){U32, AS(U32, SHR(bits, 32))};
        }
    }
    Values words = {0};
    for (size_t i = 0; i < packing.word_count; i++)
        PUSH(l->unit, words, pack_word(b, packing.word, &bytes[i * size]));
    return words;
}

Values pack_numbers(Lowering *l, Scalar type, Values numbers) {
    uint32_t size = scalar_size(type);
    Scalar word = size == 8 ? U64 : U32;
    Packed *bytes = NEW_ARRAY(l->unit, Packed, (size_t)numbers.count * size);
    Values words = {0};
    for (size_t k = 0; k < numbers.count; k++) bytes[k * size] = (Packed){type, numbers.at[k]};
    for (uint32_t at = 0; at < numbers.count * size; at += scalar_size(word))
        PUSH(l->unit, words, pack_word(l->b, word, &bytes[at]));
    return words;
}

/* ---- Words ---- */

void read_words(Builder *b, Place place, uint32_t width, LoadModifier cache, Values words) {
    uint32_t size = scalar_size(words.at[0].type);
    for (uint32_t at = 0; at < words.count; at += width / size) {
        Stmt *read = build_read(b, offset_place(place, at * size), words.at[0].type);
        read->access.cache = cache;
        for (uint32_t i = at; i < at + width / size; i++)
            SET(words.at[i], add_result(b, read, words.at[i].type));
    }
}

void write_words(Builder *b, Place place, uint32_t width, Values words) {
    uint32_t size = scalar_size(words.at[0].type);
    for (uint32_t at = 0; at < words.count; at += width / size)
        add_operands(b, build_write(b, offset_place(place, at * size), words.at[0].type),
                     values_slice(words, at, width / size));
}
