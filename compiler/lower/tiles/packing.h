/* A vector of a stream's items, as the machine words that one access moves. */
#ifndef RDSL_LOWER_TILES_PACKING_H
#define RDSL_LOWER_TILES_PACKING_H

#include "compiler/lower/tiles/tiles.h"

Packing tile_packing(const Stream *stream, const Tile *tile);

/* Of the k-th item of a vector. */
uint32_t offset_in_vector(const Stream *stream, const Tile *tile, uint32_t k);
/* The first byte of the vector that begins at this item. */
Place vector_place(Lowering *l, Walk *walk, uint32_t item);
/* A u32 that is zero if every vector of the tile lies in one piece, and is aligned. */
Value misalignment(Lowering *l, const Walk *walk);
/* A bool: whether a jump may fall within a vector. */
Value may_be_cut(Builder *b, const Stream *stream, const Tile *tile);
Value low_bits(Builder *b, Value address, uint32_t width);

/* Among the stream's `words`, those of the vector that has this item. */
Values words_of(const Stream *stream, const Tile *tile, uint32_t item);
Value unpack_leaf(Builder *b, const Stream *stream, const Tile *tile, uint32_t item, uint32_t leaf);
/* The words of the vector that begins at this item, from the stream's `items`. */
Values pack_vector(Lowering *l, const Stream *stream, const Tile *tile, uint32_t item);
Values pack_numbers(Lowering *l, Scalar type, Values numbers);

/* In accesses of `width` bytes. The first sets variables. */
void read_words(Builder *b, Place place, uint32_t width, LoadModifier cache, Values words);
void write_words(Builder *b, Place place, uint32_t width, Values words);

#endif
