#include "compiler/lower/grid/postbox.h"

static uint32_t word_count(Value field) {
    return scalar_size(field.type) == 8 ? 2 : 1;
}

uint32_t posted_size(States states) {
    uint32_t size = 0;
    EACH (State, state, states)
        EACH (Value, empty, state->monoid->empty) size += 8 * word_count(*empty);
    return size;
}

void post_states(Lowering *l, Place record, States states) {
    Builder *b = l->b;
    EACH (State, state, states) {
        EACH (Value, field, state->fields) {
            Value bits =
                AS(U64, field->type == BOOL ? *field : BITS_AS(word_count(*field) == 2 ? U64 : U32, *field));
            for (uint32_t half = 0; half < word_count(*field); half++, record = offset_place(record, 8))
                write_ordered(b, record, OR(AS(U64, AS(U32, SHR(bits, 32 * half))), INT64_C(1) << 32),
                              ORDER_RELAXED);
        }
    }
}

/* Clears `is_complete` if a word has not come yet. */
static void poll_record(Builder *b, Place record, States into, Value is_complete) {
    EACH (State, state, into) {
        EACH (Value, field, state->fields) {
            Value bits = constant(U64, 0);
            for (uint32_t half = 0; half < word_count(*field); half++, record = offset_place(record, 8)) {
                Value word = read_ordered(b, record, U64, ORDER_RELAXED);
                SET(is_complete, AND(is_complete, NE(word, 0)));
                bits = OR(bits, SHL(AS(U64, AS(U32, word)), 32 * half));
            }
            SET(*field, field->type == BOOL
                            ? NE(bits, 0)
                            : BITS_AS(field->type, word_count(*field) == 2 ? bits : AS(U32, bits)));
        }
    }
}

static void merge_posted(Lowering *l, States into, Place records, Value pitch, Value begin, Value end,
                         uint32_t most, bool zeroes) {
    Builder *b = l->b;
    uint32_t size = posted_size(into), room = zeroes ? POLLED_BYTES : LOOK_BACK_BYTES,
             batch = larger(smaller(smaller(most, POLLED_RECORDS), room / larger(size, 1)), 1);
    COUNT (at, begin, end, batch) {
        /* Past the end it polls the last record again, so that all loads go out together. */
        Place places[POLLED_RECORDS];
        States posted[POLLED_RECORDS];
        for (uint32_t k = 0; k < batch; k++) {
            Value number = k ? MIN(ADD(at, k), SUB(end, 1)) : at;
            places[k] = indexed_place(b, records, MUL(AS(I64, number), pitch), 1);
            posted[k] = new_states_like(l, into);
        }
        LOOP (polls) {
            Value is_complete = VARIABLE(boolean(true));
            for (uint32_t k = 0; k < batch; k++) poll_record(b, places[k], posted[k], is_complete);
            build_break_if(b, is_complete, polls);
        }
        for (uint32_t k = 0; k < batch; k++) {
            WHEN (k ? LT(ADD(at, k), end) : boolean(true)) merge_states(l, into, posted[k]);
            for (uint32_t word = 0; zeroes && word < size; word += 8)
                write_ordered(b, offset_place(places[k], word), constant(U64, 0), ORDER_RELAXED);
        }
    }
}

void await_posted(Lowering *l, States into, Place records, Value pitch, Value begin, Value end,
                  uint32_t most) {
    merge_posted(l, into, records, pitch, begin, end, most, false);
}

void collect_posted(Lowering *l, States into, Place records, Value begin, Value end, uint32_t most) {
    merge_posted(l, into, records, i64(posted_size(into)), begin, end, most, true);
}
