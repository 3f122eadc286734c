#include "compiler/lower/neighbours.h"

#include "compiler/lower/elements.h"
#include "compiler/lower/tiles/packing.h"

static uint32_t width_of(const Stmt *access) {
    return smaller(access->neighbours * access->storage->element->size, VECTOR_BYTES);
}

/* A dense array's rows are whole vectors. */
static Value is_aligned(Lowering *l, const Stmt *access) {
    Builder *b = l->b;
    Storage *array = access->storage;
    if (l->program->is_checked) return boolean(false);
    if (l->are_neighbours_aligned.type) return l->are_neighbours_aligned;
    Value strides = i64(0);
    for (uint32_t d = 0; array->strides[0].type && d + 1 < array->rank; d++)
        strides = OR(strides, array->strides[d]);
    Value bits = OR(place_address(b, element_place(l, array, i64(0))), MUL(strides, array->element->size));
    return EQ(low_bits(b, bits, width_of(access)), 0);
}

static bool has_neighbours(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->neighbours;
}

Value are_neighbours_aligned(Lowering *l, Block block) {
    Stmts accesses = stmts_where(l->unit, block, has_neighbours, NULL);
    Value holds = accesses.count ? boolean(true) : (Value){0};
    EACH (Stmt *, access, accesses) holds = both(l->b, holds, is_aligned(l, *access));
    return holds;
}

static void read_apart(Lowering *l, const Stmt *load, Place first, Values words) {
    Builder *b = l->b;
    uint32_t size = load->storage->element->size, word_size = larger(size, 4),
             bytes = load->neighbours * size;
    Scalar type = size == 1 ? U8 : size == 2 ? U16 : size == 4 ? U32 : U64;
    for (uint32_t i = 0; i < words.count; i++) {
        Value word = words.at[i];
        for (uint32_t at = i * word_size; at < smaller((i + 1) * word_size, bytes); at += size) {
            mark_iteration(l, load, at / size);
            Value item = read_leaf(l, load->storage, first, (Leaf){type, at}, false);
            item = SHL(AS(word.type, item), 8LL * (at % word_size));
            SET(word, at % word_size ? OR(word, item) : item);
        }
    }
}

void load_neighbours(Lowering *l, const Stmt *load, Place first) {
    Builder *b = l->b;
    Values words = {0};
    EACH (Value, result, load->results)
        PUSH(l->unit, words, new_register(l->program, result->type, REGISTER_VARIABLE, NULL));
    Value is_vector = is_aligned(l, load);
    if (!is_constant(is_vector)) begin_if(b, is_vector);
    if (!is_false(is_vector))
        read_words(b, first, width_of(load), cache_policy(l, load->storage, false), words);
    if (!is_constant(is_vector)) begin_else(b);
    if (!is_true(is_vector)) read_apart(l, load, first, words);
    if (!is_constant(is_vector)) end_block(b);
    for (uint32_t i = 0; i < words.count; i++)
        bind_value(&l->copier, load->results.at[i], build_snapshot(b, words.at[i]));
}

void store_neighbours(Lowering *l, const Stmt *store, Place first) {
    Builder *b = l->b;
    const Type *element = store->storage->element;
    Values items = lowered_operands(l, store, 1);
    WHEN (is_aligned(l, store)) {
        write_words(b, first, width_of(store), pack_numbers(l, element->leaves[0].scalar, items));
        begin_else(b);
        for (uint32_t k = 0; k < items.count; k++) {
            mark_iteration(l, store, k);
            write_leaf(l, offset_place(first, k * element->size), element->leaves[0], items.at[k]);
        }
    }
}
