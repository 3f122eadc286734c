#include "compiler/lower/reducers/exact.h"

#include "compiler/lower/memory.h"

enum { HIGH, LOW, SPILLED };

static Scalar result_type(const Monoid *monoid) {
    return loaded_scalar(monoid->reducer->type->scalar);
}
static int32_t least_exponent(Scalar type) {
    return type == F32 ? -149 : -1074;
}

Value has_spilled(State state) {
    return state.fields.at[SPILLED];
}
Limbs own_limbs(Lowering *l, State state) {
    return (Limbs){place_of_storage(l, state.limbs, 8), 8, false};
}
static Place limb_place(Builder *b, Limbs limbs, Value at) {
    return indexed_place(b, limbs.first, at, limbs.stride);
}

static void clear_limbs(Lowering *l, const Monoid *monoid, Limbs limbs) {
    Builder *b = l->b;
    COUNT (at, u32(0), u32(monoid->limb_count), 1) write_memory(b, limb_place(b, limbs, at), i64(0));
}

void copy_limbs(Lowering *l, const Monoid *monoid, Limbs into, Limbs from) {
    Builder *b = l->b;
    COUNT (at, u32(0), u32(monoid->limb_count), 1)
        write_memory(b, limb_place(b, into, at), read_memory(b, limb_place(b, from, at), I64));
    allow_unrolling(b);
}

void shuffle_limbs(Lowering *l, Warp warp, const char *mode, Value lane, State into, State from) {
    Builder *b = l->b;
    WHEN (any_in_warp(b, warp, has_spilled(from))) {
        COUNT (at, u32(0), u32(from.monoid->limb_count), 1) {
            Value limb = VARIABLE(i64(0));
            WHEN (has_spilled(from)) SET(limb, read_memory(b, limb_place(b, own_limbs(l, from), at), I64));
            write_memory(b, limb_place(b, own_limbs(l, into), at), shuffle(b, warp, mode, limb, lane));
        }
    }
}

/* Adds to an i64, and gives the multiple of 2^64 that wrapping around lost: -1, 0 or 1. */
static Value add_and_wrap(Builder *b, Place place, Value amount, bool is_contended) {
    if (is_contended && place.space == SPACE_SHARED) return add_by_halves(b, place, amount);
    Value old = is_contended ? atomic(b, "add", place, amount, ORDER_RELAXED) : read_memory(b, place, I64);
    Value sum = ADD(old, amount);
    if (!is_contended) write_memory(b, place, sum);
    return SELECT(LT(AND(XOR(old, sum), XOR(amount, sum)), 0), OR(SHR(amount, 63), 1), i64(0));
}

/* A limb that wraps hands the loss to the next, so no count of feeds is too great. */
void add_to_limb(Builder *b, Limbs limbs, Value position, Value addend) {
    Value at = VARIABLE(position), amount = VARIABLE(addend);
    LOOP (carrying) {
        build_break_if(b, EQ(amount, 0), carrying);
        SET(amount, SHL(add_and_wrap(b, limb_place(b, limbs, at), amount, limbs.is_contended), 32));
        SET(at, ADD(at, 1));
    }
}

Digits digits_of(Lowering *l, const Monoid *monoid, Value addend) {
    Value arguments[] = {addend, i32(least_exponent(result_type(monoid))),
                         u32(monoid->limb_count - INFINITY_LIMBS)};
    const Value *leaves = lower_call(l, monoid->reducer->digits, (Values){arguments, 3, 3}, (Storages){0}).at;
    return (Digits){leaves[0], leaves[1], leaves[2], leaves[3]};
}

static void spill(Lowering *l, const Monoid *monoid, Limbs into, Value addend) {
    Builder *b = l->b;
    Digits digits = digits_of(l, monoid, addend);
    Value first = digits.first, sign = digits.sign, low = VARIABLE(digits.low), high = VARIABLE(digits.high);
    COUNT (at, first, ADD(first, 3), 1) {
        add_to_limb(b, into, at, SUB(XOR(AS(I64, AS(U32, low)), sign), sign));
        SET(low, OR(SHR(low, 32), SHL(high, 32)));
        SET(high, constant(U64, 0));
    }
}

static void add_limbs(Lowering *l, const Monoid *monoid, Limbs into, Limbs from) {
    Builder *b = l->b;
    COUNT (at, u32(0), u32(monoid->limb_count), 1)
        add_to_limb(b, into, at, read_memory(b, limb_place(b, from, at), I64));
}

/* Adds to a variable, and gives exactly what rounding took from the sum. */
static Value add_keeping_error(Builder *b, Value total, Value addend) {
    Value sum = ADD(total, addend), added = SUB(sum, total);
    Value error = ADD(SUB(total, SUB(sum, added)), SUB(addend, added));
    SET(total, sum);
    return error;
}

Value absorb(Lowering *l, State state, Value addend) {
    Builder *b = l->b;
    /* Huge values go straight to the limbs, so that the two can never overflow. */
    Value is_tame = LT(build_unary(b, OP_ABS, addend), real(F64, 0x1p960));
    Value error = add_keeping_error(b, state.fields.at[HIGH], SELECT(is_tame, addend, real(F64, 0)));
    return SELECT(is_tame, add_keeping_error(b, state.fields.at[LOW], error), addend);
}

static Limbs opened_limbs(Lowering *l, State state) {
    Builder *b = l->b;
    Limbs limbs = own_limbs(l, state);
    WHEN (NOT(has_spilled(state))) clear_limbs(l, state.monoid, limbs);
    SET(has_spilled(state), boolean(true));
    return limbs;
}

/* Spills both f64s of a pair through one copy of the code. */
static void spill_pair(Lowering *l, const Monoid *monoid, Limbs into, Value first, Value second) {
    Builder *b = l->b;
    if (is_zero(second))
        spill(l, monoid, into, first);
    else
        COUNT (at, u32(0), u32(2), 1) spill(l, monoid, into, SELECT(EQ(at, 0), first, second));
}

static void spill_state(Lowering *l, Limbs into, State state) {
    Builder *b = l->b;
    spill_pair(l, state.monoid, into, state.fields.at[HIGH], state.fields.at[LOW]);
    if (state.limbs)
        WHEN (has_spilled(state)) add_limbs(l, state.monoid, into, own_limbs(l, state));
}

/* The assembler would carry out both conversions, which are slow. */
static Value as_f32_again(Builder *b, Value wide) {
    const Stmt *made = definition_of(wide);
    Value narrow = made && made->op == OP_CONVERT ? made->operands.at[0] : (Value){0};
    return narrow.type == F32 && !is_variable(narrow) ? narrow : AS(F32, wide);
}

ShiftedF32 shift_f32(Builder *b, State fed) {
    Value value = as_f32_again(b, fed.fields.at[HIGH]);
    Value bits = BITS_AS(I32, value), field = AND(SHR(bits, F32_MANTISSA_BITS), F32_EXPONENT_MASK);
    Value position = AS(U32, SUB(MAX(field, 1), 1)), sign = SHR(bits, 31);
    Value significand = OR(AND(bits, (1 << F32_MANTISSA_BITS) - 1), SHL(MIN(field, 1), F32_MANTISSA_BITS));
    return (ShiftedF32){NE(field, F32_EXPONENT_MASK), SHR(position, 5),
                        SHL(AS(I64, SUB(XOR(significand, sign), sign)), AND(position, 31))};
}

/* An f32 fits one limb whole, as the limb has room to spare. Infinities and NaN take the general way. */
void feed_limbs(Lowering *l, Limbs into, State state) {
    Builder *b = l->b;
    bool is_one_f32 = result_type(state.monoid) == F32 && !state.limbs && is_zero(state.fields.at[LOW]);
    if (!is_one_f32) {
        spill_state(l, into, state);
        return;
    }
    ShiftedF32 item = shift_f32(b, state);
    WHEN (item.is_finite) {
        add_to_limb(b, into, item.limb, item.amount);
        begin_else(b);
        spill_state(l, into, state);
    }
}

void merge_exact(Lowering *l, State into, State later) {
    Builder *b = l->b;
    State rest = later;
    rest.fields = (Values){
        (Value[]){absorb(l, into, later.fields.at[HIGH]), later.fields.at[LOW], has_spilled(later)}, 3, 3};
    if (!is_zero(later.fields.at[LOW])) rest.fields.at[LOW] = absorb(l, into, later.fields.at[LOW]);
    Value is_left = OR(NE(rest.fields.at[HIGH], 0), NE(rest.fields.at[LOW], 0));
    WHEN (OR(is_left, has_spilled(later))) spill_state(l, opened_limbs(l, into), rest);
}

Values round_exact(Lowering *l, State state) {
    Builder *b = l->b;
    Scalar type = result_type(state.monoid);
    Value high = state.fields.at[HIGH], low = state.fields.at[LOW], result = VARIABLE(real(type, 0));
    WHEN (has_spilled(state)) {
        spill_pair(l, state.monoid, own_limbs(l, state), high, low);
        SET(high, real(F64, 0));
        SET(low, real(F64, 0));
        Value arguments[] = {i32(least_exponent(type)), boolean(type == F32), state.limbs->dimensions[0]};
        const Function *round = state.monoid->reducer->round_limbs;
        SET(result,
            AS(type, lower_call(l, round, (Values){arguments, 3, 3}, (Storages){&state.limbs, 1, 1}).at[0]));
        begin_else(b);
        const Function *add_to_odd = state.monoid->reducer->add_to_odd;
        Value sum = add_to_odd
                        ? lower_call(l, add_to_odd, values_slice(state.fields, 0, 2), (Storages){0}).at[0]
                        : ADD(high, low);
        SET(result, AS(type, sum));
    }
    Values results = {0};
    PUSH(l->unit, results, build_snapshot(b, result));
    return results;
}
