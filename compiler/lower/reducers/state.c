#include "compiler/lower/reducers/state.h"

#include "compiler/lower/memory.h"
#include "compiler/lower/reducers/exact.h"

static State declare_state(Lowering *l, const Monoid *monoid, const Block *user) {
    Builder *b = l->b;
    State state = {.monoid = monoid};
    EACH (Value, empty, monoid->empty) PUSH(l->unit, state.fields, VARIABLE(*empty));
    if (monoid->limb_count) state.limbs = borrow_limbs(l, monoid->limb_count, user);
    return state;
}

State new_state(Lowering *l, const Monoid *monoid) {
    return declare_state(l, monoid, l->b->block);
}
State new_lasting_state(Lowering *l, const Monoid *monoid) {
    return declare_state(l, monoid, NULL);
}

State new_grid_state(Lowering *l, const Monoid *monoid) {
    State state = {.monoid = monoid};
    EACH (Value, empty, monoid->empty) PUSH(l->unit, state.fields, new_grid_variable(l, *empty));
    if (!monoid->limb_count) return state;
    state.limbs = borrow_limbs(l, monoid->limb_count, NULL);
    PUSH(l->unit, l->kept.grid_arrays, state.limbs);
    return state;
}

State state_of(Lowering *l, const Monoid *monoid, Values operand) {
    return (State){monoid, lift(l, monoid, operand), NULL};
}

void clear_state(Lowering *l, State state) {
    for (uint32_t i = 0; i < state.fields.count; i++)
        build_assign(l->b, state.fields.at[i], state.monoid->empty.at[i]);
}

void merge_state(Lowering *l, State into, State later) {
    if (into.monoid->limb_count)
        merge_exact(l, into, later);
    else
        join_fields(l, into.monoid, into.fields, later.fields);
}

void feed_state(Lowering *l, State into, Values operand) {
    merge_state(l, into, state_of(l, into.monoid, operand));
}

Values read_state(Lowering *l, State state) {
    return state.monoid->limb_count ? round_exact(l, state) : finish_fields(l, state.monoid, state.fields);
}

States one_state(Lowering *l, State state) {
    States states = {0};
    PUSH(l->unit, states, state);
    return states;
}

States new_states_like(Lowering *l, States models) {
    States states = {0};
    EACH (State, model, models) PUSH(l->unit, states, new_state(l, model->monoid));
    return states;
}

States models_of(Lowering *l, Monoids monoids) {
    States models = {0};
    EACH (const Monoid *, monoid, monoids) PUSH(l->unit, models, ((State){.monoid = *monoid}));
    return models;
}

States full_models(Lowering *l, States models) {
    States full = {0};
    EACH (State, model, models)
        PUSH(l->unit, full, ((State){.monoid = monoid_of(l->program, model->monoid->reducer)}));
    return full;
}

States states_like(Lowering *l, States states, States models) {
    States like = {0};
    for (uint32_t i = 0; i < states.count; i++) {
        const Monoid *monoid = models.at[i].monoid;
        PUSH(l->unit, like, states.at[i].monoid == monoid ? states.at[i] : new_state(l, monoid));
    }
    return like;
}

void merge_unless_same(Lowering *l, States into, States later) {
    for (uint32_t i = 0; i < into.count; i++)
        if (into.at[i].fields.at != later.at[i].fields.at) merge_state(l, into.at[i], later.at[i]);
}

void clear_states(Lowering *l, States states) {
    EACH (State, state, states) clear_state(l, *state);
}

void copy_states(Lowering *l, States into, States from) {
    for (uint32_t i = 0; i < into.count; i++)
        for (uint32_t j = 0; j < into.at[i].fields.count; j++)
            build_assign(l->b, into.at[i].fields.at[j], from.at[i].fields.at[j]);
}

void merge_states(Lowering *l, States into, States later) {
    for (uint32_t i = 0; i < into.count && i < later.count; i++) merge_state(l, into.at[i], later.at[i]);
}

uint32_t record_size(States states) {
    uint32_t size = 0;
    EACH (State, state, states) size += state->monoid->size;
    return size;
}

uint32_t merge_cost(States states) {
    uint32_t cost = 0;
    EACH (State, state, states) cost += state->monoid->cost;
    return cost;
}

static Limbs limbs_in_record(Place record, const Monoid *monoid) {
    return (Limbs){offset_place(record, align_up(monoid->layout->size, 8)), 8, false};
}

void store_states(Lowering *l, Place record, States states) {
    Builder *b = l->b;
    EACH (State, state, states) {
        const Monoid *monoid = state->monoid;
        for (uint32_t i = 0; i < state->fields.count; i++)
            write_memory(b, offset_place(record, monoid->layout->leaves[i].offset), state->fields.at[i]);
        if (state->limbs)
            WHEN (has_spilled(*state))
                copy_limbs(l, monoid, limbs_in_record(record, monoid), own_limbs(l, *state));
        record = offset_place(record, monoid->size);
    }
}

void load_states(Lowering *l, Place record, States into) {
    Builder *b = l->b;
    EACH (State, state, into) {
        const Monoid *monoid = state->monoid;
        for (uint32_t i = 0; i < state->fields.count; i++) {
            Leaf leaf = monoid->layout->leaves[i];
            SET(state->fields.at[i], read_memory(b, offset_place(record, leaf.offset), leaf.scalar));
        }
        if (state->limbs)
            WHEN (has_spilled(*state))
                copy_limbs(l, monoid, own_limbs(l, *state), limbs_in_record(record, monoid));
        record = offset_place(record, monoid->size);
    }
}

void merge_records(Lowering *l, States into, Place records, uint32_t stride, Value begin, Value end,
                   uint32_t usual_count) {
    Builder *b = l->b;
    uint32_t bytes = 0;
    EACH (State, state, into) bytes += state->limbs ? state->monoid->size : state->monoid->layout->size;
    uint32_t affordable = smaller(MERGED_BYTES / larger(bytes, 1), MERGED_COST / larger(merge_cost(into), 1));
    uint32_t batch = larger(1, smaller(smaller(usual_count, MERGED_RECORDS), affordable));
    COUNT (at, begin, end, batch) {
        Place first = indexed_place(b, records, at, stride);
        States loaded[MERGED_RECORDS];
        for (uint32_t k = 0; k < batch; k++) {
            loaded[k] = new_states_like(l, into);
            WHEN (k ? LT(ADD(at, k), end) : boolean(true))
                load_states(l, offset_place(first, k * stride), loaded[k]);
        }
        for (uint32_t k = 0; k < batch; k++) merge_states(l, into, loaded[k]);
    }
}

States shuffle_states(Lowering *l, Warp warp, const char *mode, States states, Value lane) {
    States copies = {0};
    EACH (State, state, states) {
        State copy = {.monoid = state->monoid};
        EACH (Value, field, state->fields)
            PUSH(l->unit, copy.fields, shuffle(l->b, warp, mode, *field, lane));
        /* Rounding an exact sum changes its fields. */
        if (state->limbs)
            EACH (Value, field, copy.fields) *field = build_variable(l->b, *field);
        if (state->limbs) {
            copy.limbs = borrow_limbs(l, copy.monoid->limb_count, l->b->block);
            shuffle_limbs(l, warp, mode, lane, copy, *state);
        }
        PUSH(l->unit, copies, copy);
    }
    return copies;
}
