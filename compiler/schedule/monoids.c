#include "compiler/schedule/monoids.h"

#include "compiler/schedule/costs.h"

#include <math.h>

static Scalar operand_scalar(const Reducer *reducer) {
    return loaded_scalar(reducer->type->leaves[0].scalar);
}

Value extreme(Scalar type, bool is_greatest) {
    if (is_float(type)) return real(type, is_greatest ? INFINITY : -INFINITY);
    uint64_t top_bit = is_signed(type) ? UINT64_C(1) << (8 * scalar_size(type) - 1) : 0;
    return constant(type, is_greatest ? ~top_bit : top_bit);
}

/* Adding -0 changes no float, so a sum does not depend on how many empty states it meets. */
static Value empty_scalar(ReducerKind kind, Scalar type) {
    switch (kind) {
    case REDUCER_SUM: return is_float(type) ? real(type, -0.0) : integer(type, 0);
    case REDUCER_PRODUCT: return is_float(type) ? real(type, 1) : integer(type, 1);
    case REDUCER_MIN:
    case REDUCER_ARGMIN: return extreme(type, true);
    case REDUCER_MAX:
    case REDUCER_ARGMAX: return extreme(type, false);
    case REDUCER_AND: return type == BOOL ? boolean(true) : integer(type, -1);
    default: return constant(type, 0);
    }
}

static Values empty_fields(Unit *unit, const Reducer *reducer, Scalar first) {
    Values empty = {0};
    PUSH(unit, empty, empty_scalar(reducer->kind, first));
    if (reducer->kind == REDUCER_ARGMIN || reducer->kind == REDUCER_ARGMAX) PUSH(unit, empty, i64(-1));
    if (reducer->kind == REDUCER_EXACT_SUM) PUSH(unit, empty, real(F64, 0));
    for (uint32_t i = 1; reducer->combine && i < reducer->type->leaf_count; i++)
        PUSH(unit, empty, constant(loaded_scalar(reducer->type->leaves[i].scalar), 0));
    if (reducer->kind == REDUCER_EXACT_SUM || reducer->kind == REDUCER_USER)
        PUSH(unit, empty, boolean(false));
    return empty;
}

/* The type's range, and room for the carries of 2^56 feeds. */
static uint32_t exact_limb_count(Scalar type) {
    return (type == F32 ? 12 : 67) + INFINITY_LIMBS;
}

/* The built-in reducer that makes `result` of these two, or REDUCER_USER. */
static ReducerKind kind_of_join(Value result, Value left, Value right) {
    const Stmt *join = definition_of(result);
    if (!join || join->operands.count != 2) return REDUCER_USER;
    const Value *in = join->operands.at;
    if (!(same_value(in[0], left) && same_value(in[1], right)) &&
        !(same_value(in[0], right) && same_value(in[1], left)))
        return REDUCER_USER;
    switch (join->op) {
    case OP_ADD: return REDUCER_SUM;
    case OP_MIN: return REDUCER_MIN;
    case OP_MAX: return REDUCER_MAX;
    case OP_AND: return REDUCER_AND;
    case OP_OR: return REDUCER_OR;
    case OP_XOR: return REDUCER_XOR;
    default: return REDUCER_USER;
    }
}

static bool is_impure(const Stmt *stmt, const void *context) {
    (void)context;
    return op_info[stmt->op].class != CLASS_PURE;
}

static Monoids find_parts(Program *program, const Reducer *reducer) {
    Unit *unit = program->unit;
    uint32_t count = reducer->type->leaf_count;
    Monoids parts = {0};
    if (reducer->kind != REDUCER_USER || count > MAX_PARTS) return parts;
    Values operands = {0};
    EACH (Value, parameter, reducer->combine->parameters)
        PUSH(unit, operands, new_register(program, parameter->type, REGISTER_TEMPORARY, NULL));
    Block body = {0};
    Builder b = new_builder(program, &body);
    Values results = build_call(&b, reducer->combine, operands, (Storages){0});
    if (any_stmt(body, is_impure, NULL)) return parts;
    for (uint32_t i = 0; i < count && count + i < operands.count; i++) {
        Reducer *part = NEW(unit, Reducer);
        *part = (Reducer){.kind = kind_of_join(results.at[i], operands.at[i], operands.at[count + i]),
                          .name = reducer->name,
                          .type = scalar_type(results.at[i].type),
                          .is_commutative = true};
        if (part->kind == REDUCER_USER) return (Monoids){0};
        PUSH(unit, parts, monoid_of(program, part));
    }
    return parts;
}

static const Monoid *find_monoid(Program *program, const Reducer *reducer, Scalar first) {
    EACH (Monoid *, known, program->monoids)
        if ((*known)->reducer == reducer && (*known)->empty.at[0].type == first) return *known;
    Monoid *monoid = NEW(program->unit, Monoid);
    *monoid = (Monoid){.reducer = reducer,
                       .empty = empty_fields(program->unit, reducer, first),
                       .cost = reducer_cost(reducer),
                       .parts = find_parts(program, reducer)};
    Field *fields = NEW_ARRAY(program->unit, Field, monoid->empty.count);
    for (uint32_t i = 0; i < monoid->empty.count; i++) fields[i].type = scalar_type(monoid->empty.at[i].type);
    monoid->layout = struct_type(program->unit, reducer->name, fields, monoid->empty.count);
    if (reducer->kind == REDUCER_EXACT_SUM) monoid->limb_count = exact_limb_count(operand_scalar(reducer));
    monoid->size = align_up(monoid->layout->size, 8) + 8 * monoid->limb_count;
    PUSH(program->unit, program->monoids, monoid);
    return monoid;
}

const Monoid *monoid_of(Program *program, const Reducer *reducer) {
    Scalar scalar = operand_scalar(reducer);
    bool is_float_sum =
        is_float(scalar) && (reducer->kind == REDUCER_SUM || reducer->kind == REDUCER_EXACT_SUM);
    return find_monoid(program, reducer, is_float_sum ? F64 : reducer->is_widened ? I64 : scalar);
}

const Monoid *narrow_sum(Program *program, const Reducer *reducer) {
    return find_monoid(program, reducer, is_float(operand_scalar(reducer)) ? F32 : I32);
}

const Monoid *tree_monoid(Program *program, const Reducer *reducer) {
    return reducer->kind == REDUCER_SUM && operand_scalar(reducer) == F32 ? narrow_sum(program, reducer)
                                                                          : monoid_of(program, reducer);
}

const Monoid *chain_monoid(Program *program, const Reducer *reducer, uint64_t feeds) {
    return (feeds <= MAX_F32_CHAIN ? tree_monoid : monoid_of)(program, reducer);
}

bool needs_retries(const Monoid *monoid) {
    return !has_native_atomic(monoid->reducer) && !monoid->limb_count && !monoid->parts.count;
}

bool can_be_fixed(const Reducer *reducer) {
    return reducer->kind == REDUCER_SUM && operand_scalar(reducer) == F32;
}

bool has_limb_window(const Reducer *reducer) {
    return reducer->kind == REDUCER_EXACT_SUM && operand_scalar(reducer) == F64;
}

uint32_t short_limbs_size(const Reducer *exact_sum) {
    return has_limb_window(exact_sum) ? WINDOW_BYTES : F32_LIMBS_BYTES;
}

uint32_t packed_size(const Monoid *monoid) {
    return align_up(monoid->layout->size, 4);
}

uint32_t packed_bytes(Monoids monoids) {
    uint32_t bytes = 0;
    EACH (const Monoid *, monoid, monoids) bytes += packed_size(*monoid);
    return bytes;
}
