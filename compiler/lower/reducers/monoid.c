#include "compiler/lower/reducers/monoid.h"

#include "compiler/lower/reducers/laws.h"

Values lift(Lowering *l, const Monoid *monoid, Values operand) {
    Builder *b = l->b;
    Values fields = {0};
    for (uint32_t i = 0; i < monoid->empty.count; i++) {
        Value rest = monoid->reducer->kind == REDUCER_USER ? boolean(true) : monoid->empty.at[i];
        PUSH(l->unit, fields, i < operand.count ? AS(monoid->empty.at[i].type, operand.at[i]) : rest);
    }
    return fields;
}

Value beats(Builder *b, ReducerKind kind, Value x, Value y) {
    if (!is_float(x.type)) return kind == REDUCER_ARGMIN ? LT(x, y) : GT(x, y);
    return AND(NOT(kind == REDUCER_ARGMIN ? GE(x, y) : LE(x, y)), EQ(y, y));
}

/* Indices compare as unsigned, so that the -1 of an empty state loses every tie. */
static void join_positions(Builder *b, ReducerKind kind, Values into, Values later) {
    Value is_earlier = LT(BITS_AS(U64, later.at[1]), BITS_AS(U64, into.at[1]));
    Value wins_tie = AND(is_earlier, NOT(beats(b, kind, into.at[0], later.at[0])));
    Value wins = OR(beats(b, kind, later.at[0], into.at[0]), wins_tie);
    for (int i = 0; i < 2; i++) SET(into.at[i], SELECT(wins, later.at[i], into.at[i]));
}

static void assign_all(Builder *b, Values variables, Values values) {
    for (uint32_t i = 0; i < values.count; i++) SET(variables.at[i], values.at[i]);
}

/* The user's code never sees an empty state, so it needs no identity, and an inexact one changes no bits. */
static void join_by_user(Lowering *l, const Reducer *reducer, Values into, Values later) {
    Builder *b = l->b;
    uint32_t count = reducer->type->leaf_count;
    WHEN (later.at[count]) {
        WHEN (into.at[count]) {
            Values left = values_slice(into, 0, count), right = values_slice(later, 0, count);
            if (l->program->is_checked) check_laws(l, reducer, left, right);
            assign_all(b, into, call_on_pair(l, reducer->combine, left, right));
            begin_else(b);
            assign_all(b, into, later);
        }
    }
}

void join_fields(Lowering *l, const Monoid *monoid, Values into, Values later) {
    static const Op ops[] = {
        [REDUCER_SUM] = OP_ADD, [REDUCER_PRODUCT] = OP_MUL, [REDUCER_MIN] = OP_MIN, [REDUCER_MAX] = OP_MAX,
        [REDUCER_AND] = OP_AND, [REDUCER_OR] = OP_OR,       [REDUCER_XOR] = OP_XOR};
    Builder *b = l->b;
    ReducerKind kind = monoid->reducer->kind;
    if (kind == REDUCER_USER)
        join_by_user(l, monoid->reducer, into, later);
    else if (kind == REDUCER_SORTED_LIST)
        assign_all(b, into, call_on_pair(l, monoid->reducer->combine, into, later));
    else if (kind == REDUCER_ARGMIN || kind == REDUCER_ARGMAX)
        join_positions(b, kind, into, later);
    else
        SET(into.at[0], build_binary(b, ops[kind], into.at[0], AS(into.at[0].type, later.at[0])));
}

static Value far_end_if_empty(Builder *b, const Monoid *monoid, Values fields, Value leaf) {
    Value is_empty = boolean(true);
    for (uint32_t i = 0; i < fields.count; i++)
        is_empty = AND(is_empty, EQ(fields.at[i], monoid->empty.at[i]));
    Value far_end = extreme(monoid->reducer->narrow, integer_of(monoid->empty.at[0]) > 0);
    return SELECT(is_empty, build_decode(b, monoid->reducer->narrow, constant(U32, far_end.bits)), leaf);
}

Values finish_fields(Lowering *l, const Monoid *monoid, Values fields) {
    Builder *b = l->b;
    const Reducer *reducer = monoid->reducer;
    uint32_t count = reducer->type->leaf_count;
    Values identity =
        reducer->identity ? lower_call(l, reducer->identity, (Values){0}, (Storages){0}) : (Values){0};
    Values result = {0};
    for (uint32_t i = 0; i < count; i++) {
        Value leaf = AS(loaded_scalar(reducer->type->leaves[i].scalar), fields.at[i]);
        if (reducer->kind == REDUCER_SUM) leaf = ADD(leaf, 0); /* makes -0 into +0 */
        if (reducer->narrow && i == 0) leaf = far_end_if_empty(b, monoid, fields, leaf);
        PUSH(l->unit, result, identity.count ? SELECT(fields.at[count], leaf, identity.at[i]) : leaf);
    }
    return result;
}
