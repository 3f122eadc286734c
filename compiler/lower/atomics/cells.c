#include "compiler/lower/atomics/cells.h"

#include "compiler/lower/reducers/exact.h"

typedef enum CellKind {
    CELL_NATIVE,  /* one word, and an atomic instruction that joins it */
    CELL_SWAPPED, /* all fields in one word, joined in a loop of compare-and-swap */
    CELL_PARTS,   /* a native cell for each field, the wide ones first, then a word of marks */
    CELL_LOCKED,  /* a word for each field, then a lock */
    CELL_LIMBS
} CellKind;

static const char *native_atomic(const Reducer *reducer) {
    switch (reducer->kind) {
    case REDUCER_SUM: return "add";
    case REDUCER_MIN:
    case REDUCER_MAX: return "max";
    case REDUCER_AND:
    case REDUCER_OR: return "or";
    default: return "xor";
    }
}

static CellKind kind_of(const Monoid *monoid) {
    if (monoid->limb_count) return CELL_LIMBS;
    if (has_native_atomic(monoid->reducer)) return CELL_NATIVE;
    if (monoid->parts.count) return CELL_PARTS;
    return monoid->layout->size <= 8 ? CELL_SWAPPED : CELL_LOCKED;
}

static uint32_t word_size(Leaf leaf) {
    return larger(scalar_size(leaf.scalar), 4);
}

/* In a locked cell. The lock comes after the last field. */
static uint32_t word_offset(const Monoid *monoid, uint32_t field) {
    const Type *layout = monoid->layout;
    uint32_t offset = 0;
    for (uint32_t i = 0; i < field; i++)
        offset = align_up(offset, word_size(layout->leaves[i])) + word_size(layout->leaves[i]);
    return field < layout->leaf_count ? align_up(offset, word_size(layout->leaves[field])) : offset;
}

static uint32_t lock_offset(const Monoid *monoid) {
    return word_offset(monoid, monoid->layout->leaf_count);
}

static uint32_t native_size(const Monoid *monoid) {
    return monoid->layout->size <= 4 ? 4 : 8;
}

/* The marks come after the last part. */
static uint32_t part_offset(const Monoid *monoid, uint32_t part) {
    uint32_t offset = 0, size = part < monoid->parts.count ? native_size(monoid->parts.at[part]) : 0;
    for (uint32_t i = 0; i < monoid->parts.count; i++) {
        uint32_t other = native_size(monoid->parts.at[i]);
        if (other > size || (other == size && i < part)) offset += other;
    }
    return offset;
}

uint32_t cell_size(const Monoid *monoid) {
    switch (kind_of(monoid)) {
    case CELL_PARTS: return align_up(part_offset(monoid, monoid->parts.count) + 4, 8);
    case CELL_LIMBS: return 8 * monoid->limb_count;
    case CELL_LOCKED: return align_up(lock_offset(monoid) + 4, 8);
    default: return native_size(monoid);
    }
}

static Scalar word_type(uint32_t size) {
    return size % 8 ? U32 : U64;
}

bool retries_in_shared(const Monoid *monoid) {
    Scalar type = monoid->empty.at[0].type;
    EACH (const Monoid *, part, monoid->parts)
        if (retries_in_shared(*part)) return true;
    if (kind_of(monoid) != CELL_NATIVE) return needs_retries(monoid);
    return monoid->reducer->kind == REDUCER_SUM ? is_float(type) : scalar_size(type) == 8;
}

/* ---- Fields as bits ---- */

static Value bits_of(Builder *b, Value field) {
    return field.type == BOOL ? AS(U32, field) : BITS_AS(word_type(scalar_size(field.type)), field);
}

static bool has_float_key(const Monoid *monoid) {
    ReducerKind kind = monoid->reducer->kind;
    return (kind == REDUCER_MIN || kind == REDUCER_MAX) && is_float(monoid->empty.at[0].type);
}

/* Makes floats order as signed integers do. It is its own inverse. */
static Value flip_negatives(Builder *b, Value bits) {
    Value sign = SHR(BITS_AS(bits.type == U32 ? I32 : I64, bits), 63);
    return XOR(bits, SHR(BITS_AS(bits.type, sign), 1));
}

/* A float minimum or maximum is kept as its distance from the identity, which puts every NaN beyond all
 * numbers. Any other field is kept as the bits in which it differs from an empty one; so `min` becomes an
 * unsigned maximum, and `and` an `or`. */
static Value encode_field(Builder *b, const Monoid *monoid, uint32_t field, Value value) {
    Value bits = bits_of(b, value), empty = bits_of(b, monoid->empty.at[field]);
    if (monoid->reducer->kind == REDUCER_SUM) return bits;
    if (!has_float_key(monoid)) return XOR(bits, empty);
    Value distance = SUB(flip_negatives(b, bits), flip_negatives(b, empty));
    return monoid->reducer->kind == REDUCER_MAX ? distance : build_unary(b, OP_NEG, distance);
}

static Value decode_field(Builder *b, const Monoid *monoid, uint32_t field, Value bits) {
    Scalar type = monoid->empty.at[field].type;
    Value empty = bits_of(b, monoid->empty.at[field]);
    if (has_float_key(monoid))
        bits = flip_negatives(b, build_binary(b, monoid->reducer->kind == REDUCER_MAX ? OP_ADD : OP_SUB,
                                              flip_negatives(b, empty), bits));
    else if (monoid->reducer->kind != REDUCER_SUM)
        bits = XOR(bits, empty);
    return type == BOOL ? NE(AND(bits, 1), 0) : BITS_AS(type, bits);
}

static Value pack(Builder *b, State state) {
    const Monoid *monoid = state.monoid;
    Value word = constant(word_type(cell_size(monoid)), 0);
    for (uint32_t i = 0; i < state.fields.count; i++)
        word = OR(word, SHL(AS(word.type, encode_field(b, monoid, i, state.fields.at[i])),
                            8LL * monoid->layout->leaves[i].offset));
    return word;
}

static State unpack(Lowering *l, const Monoid *monoid, Value word) {
    Builder *b = l->b;
    State state = new_state(l, monoid);
    for (uint32_t i = 0; i < state.fields.count; i++) {
        Leaf leaf = monoid->layout->leaves[i];
        Value bits = AS(word_type(scalar_size(leaf.scalar)), SHR(word, 8LL * leaf.offset));
        SET(state.fields.at[i], decode_field(b, monoid, i, bits));
    }
    return state;
}

static Value read_field(Builder *b, const Monoid *monoid, Place cell, uint32_t field, Order order) {
    Scalar type = word_type(word_size(monoid->layout->leaves[field]));
    return decode_field(b, monoid, field,
                        read_ordered(b, offset_place(cell, word_offset(monoid, field)), type, order));
}

static void read_fields(Builder *b, Place cell, State into, Order order) {
    for (uint32_t i = 0; i < into.fields.count; i++)
        SET(into.fields.at[i], read_field(b, into.monoid, cell, i, order));
}

/* compute-sanitizer knows no locks, and takes any store to shared memory under one for a race. */
static void write_under_lock(Builder *b, Place word, Value bits, Order order) {
    if (word.space == SPACE_SHARED)
        atomic(b, "exch", word, bits, order);
    else
        write_ordered(b, word, bits, order);
}

static void write_fields(Builder *b, Place cell, State state, Order order) {
    for (uint32_t i = 0; i < state.fields.count; i++)
        write_under_lock(b, offset_place(cell, word_offset(state.monoid, i)),
                         encode_field(b, state.monoid, i, state.fields.at[i]), order);
}

/* ---- Cells of parts ---- */

static Place part_place(const Monoid *monoid, Place cell, uint32_t part) {
    return offset_place(cell, part_offset(monoid, part));
}

static State part_of(Lowering *l, State state, uint32_t part) {
    return state_of(l, state.monoid->parts.at[part], values_slice(state.fields, part, 1));
}

static bool adds_floats(const Monoid *part) {
    return part->reducer->kind == REDUCER_SUM && is_float(part->empty.at[0].type);
}

/* The lowest says that the cell was fed. A sum's cell starts from +0, so it has a mark for "not only -0". */
static Value marks_of(Builder *b, State state) {
    Value marks = u32(1);
    for (uint32_t i = 0; i < state.monoid->parts.count; i++) {
        if (!adds_floats(state.monoid->parts.at[i])) continue;
        Value field = state.fields.at[i],
              is_other = NE(bits_of(b, field), bits_of(b, real(field.type, -0.0)));
        marks = OR(marks, SELECT(is_other, u32(2U << i), u32(0)));
    }
    return marks;
}

static State load_parts(Lowering *l, const Monoid *monoid, Place cell) {
    Builder *b = l->b;
    uint32_t count = monoid->parts.count;
    State state = new_state(l, monoid);
    Value marks = read_memory(b, part_place(monoid, cell, count), U32);
    for (uint32_t i = 0; i < count; i++) {
        const Monoid *part = monoid->parts.at[i];
        Value word = read_memory(b, part_place(monoid, cell, i), word_type(native_size(part)));
        Value field = AS(state.fields.at[i].type, unpack(l, part, word).fields.at[0]);
        if (adds_floats(part)) field = SELECT(EQ(AND(marks, 2U << i), 0), real(field.type, -0.0), field);
        SET(state.fields.at[i], field);
    }
    SET(state.fields.at[count], NE(marks, 0));
    return state;
}

static void write_parts(Lowering *l, Place cell, State state) {
    Builder *b = l->b;
    uint32_t count = state.monoid->parts.count;
    WHEN (state.fields.at[count]) {
        for (uint32_t i = 0; i < count; i++)
            write_memory(b, part_place(state.monoid, cell, i), pack(b, part_of(l, state, i)));
        write_memory(b, part_place(state.monoid, cell, count), marks_of(b, state));
    }
}

static void feed_parts(Lowering *l, Place cell, State state) {
    Builder *b = l->b;
    uint32_t count = state.monoid->parts.count;
    WHEN (state.fields.at[count]) {
        for (uint32_t i = 0; i < count; i++)
            feed_cell_if_changed(l, part_place(state.monoid, cell, i), part_of(l, state, i));
        atomic(b, "or", part_place(state.monoid, cell, count), marks_of(b, state), ORDER_RELAXED);
    }
}

/* ---- Cells at rest ---- */

enum { MAX_UNROLLED_WORDS = 8 };

void clear_cell(Lowering *l, const Monoid *monoid, Place cell) {
    Builder *b = l->b;
    Value zero = constant(word_type(cell_size(monoid)), 0);
    uint32_t size = scalar_size(zero.type), words = cell_size(monoid) / size;
    if (words > MAX_UNROLLED_WORDS)
        COUNT (at, u32(0), u32(words), 1) write_memory(b, indexed_place(b, cell, at, size), zero);
    else
        for (uint32_t at = 0; at < words; at++) write_memory(b, offset_place(cell, at * size), zero);
}

Value is_cell_used(Lowering *l, const Monoid *monoid, Place cell) {
    Builder *b = l->b;
    Scalar type = word_type(cell_size(monoid));
    uint32_t size = scalar_size(type), words = cell_size(monoid) / size;
    Value ones = VARIABLE(read_memory(b, cell, type));
    if (words > 1)
        COUNT (at, u32(1), u32(words), 1)
            SET(ones, OR(ones, read_memory(b, indexed_place(b, cell, at, size), type)));
    return NE(ones, 0);
}

State load_cell(Lowering *l, const Monoid *monoid, Place cell) {
    Builder *b = l->b;
    CellKind kind = kind_of(monoid);
    if (kind == CELL_NATIVE || kind == CELL_SWAPPED)
        return unpack(l, monoid, read_memory(b, cell, word_type(cell_size(monoid))));
    if (kind == CELL_PARTS) return load_parts(l, monoid, cell);
    State state = new_state(l, monoid);
    if (kind == CELL_LOCKED) {
        read_fields(b, cell, state, ORDER_PLAIN);
    } else {
        copy_limbs(l, monoid, own_limbs(l, state), (Limbs){cell, 8, false});
        SET(has_spilled(state), boolean(true));
    }
    return state;
}

/* ---- Feeding ---- */

static State exchange_natively(Lowering *l, Place cell, State state) {
    Builder *b = l->b;
    bool is_sum = state.monoid->reducer->kind == REDUCER_SUM;
    Value old = atomic(b, native_atomic(state.monoid->reducer), cell,
                       is_sum ? state.fields.at[0] : pack(b, state), ORDER_RELAXED);
    return unpack(l, state.monoid, bits_of(b, old));
}

static State exchange_by_swapping(Lowering *l, Place cell, State state) {
    Builder *b = l->b;
    Value seen = VARIABLE(read_ordered(b, cell, word_type(cell_size(state.monoid)), ORDER_RELAXED));
    LOOP (tries) {
        State joined = unpack(l, state.monoid, seen);
        merge_state(l, joined, state);
        Value wanted = pack(b, joined);
        build_break_if(b, EQ(wanted, seen), tries);
        Value found = compare_and_swap(b, cell, seen, wanted, ORDER_RELAXED);
        build_break_if(b, EQ(found, seen), tries);
        SET(seen, found);
    }
    return unpack(l, state.monoid, seen);
}

/* A best value, or a list's worst rank, only gets better, so what loses to it now needs no lock. */
static Value loses_to_cell(Builder *b, Place cell, State state) {
    const Monoid *monoid = state.monoid;
    const Reducer *reducer = monoid->reducer;
    if (reducer->kind == REDUCER_USER) return boolean(false);
    if (reducer->kind != REDUCER_SORTED_LIST)
        return beats(b, reducer->kind, read_field(b, monoid, cell, 0, ORDER_RELAXED), state.fields.at[0]);
    Value worst = read_field(b, monoid, cell, state.fields.count - 1, ORDER_RELAXED);
    return LT(state.fields.at[reducer->best_leaf], worst);
}

/* The lock is taken and given back within one branch, as lanes that run in step need. */
static State exchange_under_lock(Lowering *l, Place cell, State state, bool may_skip) {
    Builder *b = l->b;
    const Monoid *monoid = state.monoid;
    Place lock = offset_place(cell, lock_offset(monoid));
    State old = new_state(l, monoid);
    Value is_done = VARIABLE(boolean(false));
    LOOP (tries) {
        if (may_skip) build_break_if(b, loses_to_cell(b, cell, state), tries);
        WHEN (EQ(compare_and_swap(b, lock, u32(0), u32(1), ORDER_ACQUIRE), 0)) {
            State joined = new_state(l, monoid);
            read_fields(b, cell, old, ORDER_RELAXED);
            for (uint32_t i = 0; i < old.fields.count; i++) SET(joined.fields.at[i], old.fields.at[i]);
            merge_state(l, joined, state);
            write_fields(b, cell, joined, ORDER_RELAXED);
            write_under_lock(b, lock, u32(0), ORDER_RELEASE);
            SET(is_done, boolean(true));
        }
        build_break_if(b, is_done, tries);
    }
    return old;
}

State exchange_cell(Lowering *l, Place cell, State state) {
    switch (kind_of(state.monoid)) {
    case CELL_NATIVE: return exchange_natively(l, cell, state);
    case CELL_SWAPPED: return exchange_by_swapping(l, cell, state);
    default: return exchange_under_lock(l, cell, state, false);
    }
}

void feed_cell(Lowering *l, Place cell, State state) {
    Builder *b = l->b;
    Value first = state.fields.at[0];
    bool is_wide_count =
        state.monoid->reducer->kind == REDUCER_SUM && (first.type == I64 || first.type == U64);
    if (kind_of(state.monoid) == CELL_LIMBS)
        feed_limbs(l, (Limbs){cell, 8, true}, state);
    else if (kind_of(state.monoid) == CELL_PARTS)
        feed_parts(l, cell, state);
    else if (kind_of(state.monoid) == CELL_LOCKED)
        exchange_under_lock(l, cell, state, true);
    else if (is_wide_count && cell.space == SPACE_SHARED)
        add_by_halves(b, cell, AS(I64, first));
    else
        exchange_cell(l, cell, state);
}

void feed_cell_if_changed(Lowering *l, Place cell, State state) {
    Builder *b = l->b;
    ReducerKind kind = state.monoid->reducer->kind;
    bool looks = (kind == REDUCER_MIN || kind == REDUCER_MAX) && cell.space == SPACE_SHARED &&
                 retries_in_shared(state.monoid);
    WHEN (looks ? GT(pack(b, state), read_ordered(b, cell, U64, ORDER_RELAXED)) : boolean(true))
        feed_cell(l, cell, state);
}

void feed_cell_alone(Lowering *l, Place cell, State state) {
    CellKind kind = kind_of(state.monoid);
    if (kind == CELL_LIMBS) {
        feed_limbs(l, (Limbs){cell, 8, false}, state);
        return;
    }
    State joined = load_cell(l, state.monoid, cell);
    merge_state(l, joined, state);
    if (kind == CELL_LOCKED)
        write_fields(l->b, cell, joined, ORDER_PLAIN);
    else if (kind == CELL_PARTS)
        write_parts(l, cell, joined);
    else
        write_memory(l->b, cell, pack(l->b, joined));
}
