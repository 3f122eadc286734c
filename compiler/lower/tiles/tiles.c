#include "compiler/lower/tiles/tiles.h"

#include "compiler/lower/elements.h"
#include "compiler/lower/tiles/vectors.h"

/* ---- Items ---- */

bool is_bounded(const Tile *tile) {
    return tile->rows || tile->high.type != VOID;
}

uint32_t count_rows(const Tile *tile) {
    return tile->rows ? tile->rows->count : 1;
}

uint32_t row_of(const Tile *tile, uint32_t item) {
    const TileRows *rows = tile->rows;
    return !rows ? 0 : rows->are_adjacent ? item % rows->count : item / (tile->items / rows->count);
}

uint32_t place_in_row(const Tile *tile, uint32_t item) {
    const TileRows *rows = tile->rows;
    return !rows ? item : rows->are_adjacent ? item - item % rows->count : item % (tile->items / rows->count);
}

Value offset_of_place(Builder *b, const Tile *tile, Value place) {
    uint32_t run = larger(tile->run, 1);
    Value runs = DIV(place, run);
    if (is_zero(runs) || place_in_row(tile, tile->items - 1) < run) return AS(I32, place);
    return ADD(MUL(tile->pitch, AS(I32, runs)), AS(I32, REM(place, run)));
}

Value item_offset(Builder *b, const Tile *tile, uint32_t item) {
    return offset_of_place(b, tile, u32(place_in_row(tile, item)));
}

static Value vector_offset(Builder *b, const Tile *tile, uint32_t item) {
    return item_offset(b, tile, tile->has_whole_vectors ? item - item % tile->vector : item);
}

Value item_index(Builder *b, const Tile *tile, uint32_t item) {
    return ADD(tile->first, AS(I64, item_offset(b, tile, item)));
}

Value is_between(Builder *b, Value offset, Value low, Value high) {
    return AND(low.type == VOID ? boolean(true) : GE(offset, low),
               high.type == VOID ? boolean(true) : LT(offset, high));
}

Value is_item_loaded(Builder *b, const Tile *tile, uint32_t item) {
    if (tile->last.type != VOID) return boolean(true);
    if (tile->rows) return GT(tile->rows->runs[row_of(tile, item)], place_in_row(tile, item) / tile->run);
    return is_between(b, vector_offset(b, tile, item), tile->low, tile->high);
}

/* The same test in other words. If the assembler saw that, it would keep each load's predicate for the body,
 * and as it has only seven, wait for the first loads before it made the last. */
Value item_exists(Builder *b, const Tile *tile, uint32_t item) {
    if (tile->rows)
        return GT(AS(U32, tile->rows->runs[row_of(tile, item)]), place_in_row(tile, item) / tile->run);
    if (tile->high.type == VOID) return boolean(true);
    Value offset = vector_offset(b, tile, item),
          low = tile->starts_in_vector && item + 1 >= tile->vector ? (Value){0} : tile->low;
    Value is_late_enough = is_between(b, offset, low, (Value){0});
    return AND(is_late_enough, LT(AS(U32, offset), AS(U32, MAX(tile->high, 0))));
}

/* ---- Quotients ---- */

/* The host's reciprocal has 63 bits, so the first guess is at most one too small. */
Value build_quotient(Builder *b, Value x, Value divisor) {
    if (is_constant(divisor))
        return BITS_AS(I64, DIV(BITS_AS(U64, x), constant(U64, divisor.bits ? divisor.bits : 1)));
    Value reciprocal = BITS_AS(U64, DIV(i64(INT64_MAX), MAX(divisor, 1)));
    Value guess = BITS_AS(I64, build_binary(b, OP_MUL_HIGH, BITS_AS(U64, ADD(x, x)), reciprocal));
    return ADD(guess, AS(I64, GE(SUB(x, MUL(guess, divisor)), divisor)));
}

/* A tile spans fewer than SPAN items. A greater divisor is passed at most once, so it may as well be SPAN,
 * with the first index as far from its next multiple. Then all is below 2^16, and a reciprocal of 31 bits is
 * exact. */
void divide_tile(Lowering *l, const Streams *streams, Tile *tile) {
    enum { SPAN = 1 << 15 };
    Builder *b = l->b;
    tile->divisions.count = tile->divisions.capacity = 0;
    EACH (Value, divisor, streams->divisors) {
        Value quotient = build_quotient(b, tile->first, *divisor), small = MIN(MAX(*divisor, 1), SPAN);
        Value rest = MAX(SUB(SUB(tile->first, MUL(quotient, *divisor)), SUB(*divisor, small)), 0);
        PUSH(l->unit, tile->divisions,
             ((Division){*divisor, quotient, SHL(AS(U32, rest), 1),
                         AS(U32, CEIL_DIV(i64(INT64_C(1) << 31), small))}));
    }
}

static const Division *division_by(const Tile *tile, Value divisor) {
    EACH (Division, division, tile->divisions)
        if (same_value(division->divisor, divisor)) return division;
    return NULL;
}

/* An i64: by how much an item's quotient is greater than the first's. */
static Value carry_of(Builder *b, const Tile *tile, uint32_t item, const Division *division) {
    Value offset = vector_offset(b, tile, item);
    if (is_zero(offset)) return i64(0);
    return AS(I64, build_binary(b, OP_MUL_HIGH, ADD(division->twice_rest, SHL(AS(U32, offset), 1)),
                                division->reciprocal));
}

Value item_quotient(Builder *b, const Tile *tile, uint32_t item, Value divisor) {
    const Division *division = division_by(tile, divisor);
    return division ? ADD(division->quotient, carry_of(b, tile, item, division))
                    : build_quotient(b, item_index(b, tile, item), divisor);
}

/* ---- Addresses ---- */

Value affine_at(Lowering *l, const Affine *affine, Value index, const Tile *tile) {
    Builder *b = l->b;
    Value element = is_zero(affine->stride) ? i64(0) : MUL(index, lowered(l, affine->stride));
    EACH (Jump, jump, affine->jumps)
        element = ADD(element, MUL(tile ? item_quotient(b, tile, 0, jump->divisor)
                                        : build_quotient(b, index, jump->divisor),
                                   lowered(l, jump->amount)));
    EACH (Term, term, affine->offset)
        element = build_binary(b, term->is_negated ? OP_SUB : OP_ADD, element, lowered(l, term->value));
    return ADD(element, affine->constant);
}

Value stream_element(Lowering *l, const Stream *stream, Value index) {
    return affine_at(l, &stream->index, index, NULL);
}

Place stream_place(Lowering *l, const Stream *stream, Value index) {
    return element_place(l, stream->storage, stream_element(l, stream, index));
}

Walk begin_walk(Lowering *l, const Stream *stream, const Tile *tile) {
    Walk walk = {.stream = stream, .tile = tile};
    const TileRows *rows = tile->rows;
    for (uint32_t row = 0; row < (rows && stream->row_step == ROW_STEP_ANY ? rows->count : 1); row++) {
        if (rows) rows->enter(l, rows->context, row);
        walk.at[row] = element_place(l, stream->storage, affine_at(l, &stream->index, tile->first, tile));
    }
    return walk;
}

static Place step_by(Lowering *l, const Stream *stream, Place place, Value items, Value stride) {
    Builder *b = l->b;
    if (is_zero(items) || is_zero(stride)) return place;
    if (is_constant(items) && is_constant(stride))
        return indexed_place(b, place, MUL(AS(I64, items), stride), stream->storage->element->size);
    return indexed_place(b, place,
                         MUL(AS(I64, items), MUL(lowered(l, stride), stream->storage->element->size)), 1);
}

/* One addition for each run. The assembler would hoist a product, and hold two registers for it. */
static Place walk_along_row(Lowering *l, Walk *walk, uint32_t item) {
    const Stream *stream = walk->stream;
    const Tile *tile = walk->tile;
    uint32_t row = row_of(tile, item), own = stream->row_step == ROW_STEP_ANY ? row : 0,
             place = place_in_row(tile, item);
    if (stream->row_step == ROW_STEP_ANY) tile->rows->enter(l, tile->rows->context, row);
    for (; walk->run[own] < place / tile->run; walk->run[own]++)
        walk->at[own] = step_by(l, stream, walk->at[own], tile->pitch, stream->index.stride);
    if (stream->row_step == ROW_STEP_NEXT) return offset_place(walk->at[0], row * stream->element->size);
    return step_by(l, stream, walk->at[own], i32(place % tile->run), stream->index.stride);
}

Place walk_to(Lowering *l, Walk *walk, uint32_t item) {
    Builder *b = l->b;
    const Stream *stream = walk->stream;
    const Tile *tile = walk->tile;
    Value offset = tile->rows ? (Value){0} : item_offset(b, tile, item);
    if (tile->last.type != VOID && !stream->is_store) offset = MIN(offset, tile->last);
    if (stream->index.jumps.count && !tile->divisions.count)
        return stream_place(l, stream, ADD(tile->first, AS(I64, offset)));
    Place place = tile->rows ? walk_along_row(l, walk, item)
                             : step_by(l, stream, walk->at[0], offset, stream->index.stride);
    EACH (Jump, jump, stream->index.jumps)
        place = step_by(l, stream, place, carry_of(b, tile, item, division_by(tile, jump->divisor)),
                        jump->amount);
    return place;
}

uint32_t first_alike(const Stream *stream, const Tile *tile, uint32_t item) {
    if (tile->rows && stream->row_step == ROW_STEP_NONE) item = place_in_row(tile, item);
    bool runs_along = !tile->rows || !tile->rows->are_adjacent;
    return runs_along && tile->has_whole_vectors && is_zero(stream->index.stride) ? item - item % tile->vector
                                                                                  : item;
}

/* ---- Loads ---- */

/* Under --check the body makes the user's accesses itself, each with its line and iteration. */
static bool is_loaded_ahead(const Lowering *l, const Stream *stream) {
    return !stream->is_store && !(l->program->is_checked && stream->accesses.count);
}

void new_items(Lowering *l, Streams *streams, const Tile *tile) {
    EACH (Stream, stream, streams->all) {
        stream->items = is_loaded_ahead(l, stream) ? NEW_ARRAY(l->unit, Values, tile->items) : NULL;
        stream->words = (Values){0};
        for (uint32_t k = 0; stream->items && k < tile->items; k++) {
            uint32_t alike = first_alike(stream, tile, k);
            stream->items[k] = alike < k ? stream->items[alike] : zeroed_leaves(l, stream->element);
        }
    }
}

/* A group of loads that has no item is skipped by a branch. Narrow items stay raw until all have been asked
 * for, or each group would wait for its own. */
void read_singly(Lowering *l, const Stream *stream, const Tile *tile) {
    Builder *b = l->b;
    Walk walk = begin_walk(l, stream, tile);
    const Leaf *leaves = stream->element->leaves;
    uint32_t count = stream->element->leaf_count, groups = 0;
    Value *raw = NEW_ARRAY(l->unit, Value, (size_t)tile->items * count);
    for (uint32_t at = 0; tile->load_group && at < tile->items * count; at++)
        if (is_float(leaves[at % count].scalar) && is_encoded(leaves[at % count].scalar))
            raw[at] = VARIABLE(i32(0));
    for (uint32_t k = 0; k < tile->items; k++) {
        if (first_alike(stream, tile, k) < k) continue;
        Value is_loaded = is_item_loaded(b, tile, k);
        if (k && tile->load_group && k % tile->load_group == 0) {
            begin_if(b, is_loaded);
            groups++;
        }
        Place place = walk_to(l, &walk, k);
        for (uint32_t i = 0; i < count; i++) {
            Leaf where = leaves[i];
            Value into = raw[k * count + i].type ? raw[k * count + i] : stream->items[k].at[i];
            if (raw[k * count + i].type) where.scalar = scalar_size(where.scalar) == 1 ? U8 : U16;
            /* Next to its zero, a read that is decoded need not keep the guard until the data has come. */
            if (is_encoded(where.scalar)) SET(into, constant(into.type, 0));
            WHEN (is_loaded) SET(into, read_leaf(l, stream->storage, place, where, true));
        }
    }
    for (; groups; groups--) end_block(b);
    for (uint32_t at = 0; at < tile->items * count; at++)
        if (raw[at].type && first_alike(stream, tile, at / count) == at / count)
            SET(stream->items[at / count].at[at % count],
                build_decode(b, leaves[at % count].scalar, AS(U32, raw[at])));
}

void read_all_singly(Lowering *l, const Streams *streams, const Tile *tile) {
    EACH (Stream, stream, streams->all)
        if (stream->items) read_singly(l, stream, tile);
}

void load_singly(Lowering *l, Streams *streams, const Tile *tile) {
    new_items(l, streams, tile);
    read_all_singly(l, streams, tile);
}

void load_by_method(Lowering *l, Streams *streams, const Tile *tile, LoadMethod method,
                    const Exchange *exchange) {
    Builder *b = l->b;
    new_items(l, streams, tile);
    if (transposes(method)) {
        read_all_transposed(l, streams, tile, exchange);
        return;
    }
    Tile whole = *tile;
    whole.low = whole.high = (Value){0};
    Value is_whole = AND(item_exists(b, tile, 0), item_exists(b, tile, tile->items - 1));
    WHEN (both(b, boolean(method == METHOD_VECTORIZE), is_whole)) {
        if (method == METHOD_VECTORIZE) read_all_vectors(l, streams, &whole);
        begin_else(b);
        read_all_singly(l, streams, tile);
    }
}
