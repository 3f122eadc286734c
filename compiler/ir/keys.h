/* The hash table of a `distinct`. A slot is the words of a key and then a tag, all u64s, and is empty while
 * they are zero. No word of a key is zero, so threads claim a slot by a compare-and-swap for each word, with
 * no lock: whoever loses one goes on to the next slot, and some thread that has matched so far always sets
 * the next. */
#ifndef RDSL_IR_KEYS_H
#define RDSL_IR_KEYS_H

#include "compiler/ir/notation.h"

enum { MAX_KEY_BYTES = 32 };

/* The first word of the table counts the keys. A key of 64 bits has no bit to spare, so the one whose word
 * would be zero has a slot apart. */
enum { TALLY_SLOT, APART_SLOT, FIRST_SLOT };

/* The operands of an ADD_KEY and of a FIND once they name a table, before the key's leaves. A find's limit is
 * the number of keys, and it has no position. */
enum { KEY_SLOTS, KEY_LIMIT, KEY_POSITION, KEY_LEAVES };

/* A tag only rises. It is positive for the earliest position so far, then this bit and the key's number. */
#define NUMBERED_TAG (UINT64_C(1) << 63)

typedef struct KeyTable {
    Storage *keys;  /* by number */
    Value room;     /* planned: the most keys */
    bool has_order; /* something asks for more than their count; otherwise a slot has no tag */
    bool grows; /* the loop that feeds it does nothing else, and is run again if the keys pass its limit */
} KeyTable;

uint32_t count_key_words(const Type *key);
/* Keys that are equal have the same words. */
Values pack_key(Builder *b, const Type *key, Values leaves);
/* False for all but the words that are kept apart. */
Value is_key_apart(Builder *b, const Type *key, Values words);
/* The leaves again, with the zeros' signs that the tag has kept. */
Values unpack_key(Builder *b, const Type *key, Values words, Value tag);

/* How many of a tag's bits tell of a position, an i64 that counts from 0. */
uint32_t count_position_bits(const Type *key);
Value build_tag(Builder *b, Values leaves, Value position);
Value position_in_tag(Builder *b, const Type *key, Value tag);

#endif
