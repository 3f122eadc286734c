/* Operands, and the conversions between their types. */
#include "compiler/front/checker.h"

Operand typed(const Type *type, const Value *leaves, Span span) {
    return (Operand){.kind = OPERAND_TYPED, .span = span, .type = type, .leaves = leaves};
}

Value *new_leaves(Checker *c, const Type *type) {
    return NEW_ARRAY(c->unit, Value, type->leaf_count);
}

Operand scalar_operand(Checker *c, Value value, Span span) {
    if (!value.type) return INVALID;
    Value *leaf = NEW(c->unit, Value);
    *leaf = value;
    return typed(scalar_type(value.type), leaf, span);
}

Operand zero_of(Checker *c, const Type *type, Span span) {
    if (!type) return INVALID;
    Value *leaves = new_leaves(c, type);
    for (uint32_t i = 0; i < type->leaf_count; i++)
        leaves[i] = constant(loaded_scalar(type->leaves[i].scalar), 0);
    return typed(type, leaves, span);
}

void add_leaves(Checker *c, Values *values, Operand operand) {
    for (uint32_t i = 0; operand.kind == OPERAND_TYPED && i < operand.type->leaf_count; i++)
        PUSH(c->unit, *values, operand.leaves[i]);
}

Operand snapshot(Checker *c, Operand operand) {
    if (operand.kind != OPERAND_TYPED) return operand;
    Value *leaves = new_leaves(c, operand.type);
    for (uint32_t i = 0; i < operand.type->leaf_count; i++)
        leaves[i] = build_snapshot(at(c, operand.span), operand.leaves[i]);
    return typed(operand.type, leaves, operand.span);
}

Scalar scalar_of(Operand operand) {
    if (operand.kind == OPERAND_UNTYPED) return operand.untyped->is_float ? F32 : I64;
    return operand.type ? operand.type->scalar : VOID;
}

const char *describe_operand(Operand operand) {
    if (operand.kind == OPERAND_UNTYPED)
        return operand.untyped->is_float ? "a float literal" : "an integer literal";
    return operand.type ? operand.type->name : "a pair";
}

static Operand give_type(Checker *c, Operand operand, Scalar type) {
    return scalar_operand(c, build_untyped(c, operand.untyped, type, operand.span), operand.span);
}

Operand settle(Checker *c, Operand operand) {
    if (operand.kind == OPERAND_UNTYPED) return give_type(c, operand, scalar_of(operand));
    if (operand.kind != OPERAND_PAIR) return operand;
    ERROR(c, operand.span, "a pair can only be given to 'argmin' or 'argmax', or to 'topk' or 'bottomk'");
    HINT(c, "to keep values together, declare a struct");
    return INVALID;
}

/* ---- Implicit conversion ---- */

static bool widens(Scalar from, Scalar to) {
    return (from == I32 && to == I64) || (from == U32 && (to == I64 || to == U64)) ||
           (from == F32 && to == F64);
}

static Operand widen(Checker *c, Operand operand, Scalar type) {
    const char *from = scalar_name(scalar_of(operand)), *to = scalar_name(type);
    if (operand.loss == LOSS_WRAPPED) {
        ERROR(c, operand.span, "this %s result may have wrapped before it is widened to %s", from, to);
        HINT(c,
             "widen an operand first, as in '%s(a) * b'; or write '%s(...)' around it if wrapping is meant",
             to, to);
    } else if (operand.loss == LOSS_DEFAULT_F32) {
        const char *name = quote(c, operand.span, "the variable");
        ERROR(c, operand.span, "'%s' is f32 only by default, so it is not widened to f64", name);
        HINT(c, "give its declaration a type: 'var %s: f64'", name);
    } else {
        return scalar_operand(c, build_convert(at(c, operand.span), type, operand.leaves[0]), operand.span);
    }
    return INVALID;
}

static void hint_at_conversion(Checker *c, Operand operand, Scalar to) {
    const char *text = quote(c, operand.span, "...");
    if (!to || !scalar_of(operand)) return;
    const Register *reg = operand.kind == OPERAND_TYPED ? operand.leaves[0].reg : NULL;
    if (is_float(to) && is_integer(scalar_of(operand)) && reg && reg->definition &&
        reg->definition->op == OP_DIV)
        HINT(c, "a quotient of integers is truncated; to keep its fraction, write '%s(a) / %s(b)'",
             scalar_name(to), scalar_name(to));
    else if (to == BOOL)
        HINT(c, "nothing converts to bool; compare it, as in '%s != 0'", text);
    else
        HINT(c, "convert it with '%s(%s)'", scalar_name(to), text);
}

static Operand coerce_pair(Checker *c, Operand operand, const Type *type) {
    Span span = operand.span;
    Operand parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] =
            operand.kind == OPERAND_PAIR ? operand.pair[i] : scalar_operand(c, operand.leaves[i], span);
    Operand value = coerce(c, parts[0], type->fields[0].type, "the pair's value");
    Value index = as_index(c, parts[1], "the pair's index");
    if (!value.kind || !index.type) return INVALID;
    if (is_constant(index) && integer_of(index) < 0) {
        ERROR(c, parts[1].span, "the pair's index cannot be negative");
        HINT(c, "with nothing fed, the index is -1 already");
        return INVALID;
    }
    Value *leaves = new_leaves(c, type);
    leaves[0] = value.leaves[0];
    leaves[1] = index;
    return typed(type, leaves, span);
}

Operand coerce(Checker *c, Operand operand, const Type *stored, const char *what) {
    const Type *type = loaded_type(stored);
    if (!operand.kind || !type) return INVALID;
    if (operand.kind == OPERAND_TYPED && operand.type == type) return operand;
    if (is_pair_type(type) && (operand.kind == OPERAND_PAIR || (operand.type && is_pair_type(operand.type))))
        return coerce_pair(c, operand, type);
    if (operand.kind == OPERAND_PAIR) return settle(c, operand);
    Scalar from = scalar_of(operand), to = type->scalar;
    if (operand.kind == OPERAND_UNTYPED && (is_float(to) || (is_integer(to) && is_integer(from))))
        return give_type(c, aim_untyped(c, operand, stored->scalar), to);
    if (widens(from, to)) return widen(c, operand, to);
    ERROR(c, operand.span, "%s must be %s, but this is %s", what, is_pair_type(type) ? "a pair" : type->name,
          describe_operand(operand));
    hint_at_conversion(c, operand, stored->scalar);
    if (is_pair_type(type)) HINT(c, "give the value with its index: '(%s, i)'", quote(c, operand.span, "v"));
    return INVALID;
}

static bool meets(Operand operand, Scalar type, bool widens_floats) {
    Scalar own = scalar_of(operand);
    if (operand.kind == OPERAND_UNTYPED) return is_float(type) || (is_integer(type) && is_integer(own));
    return own == type || (widens(own, type) && (widens_floats || !is_float(own)));
}

static void report_mismatch(Checker *c, Operand a, Operand b, Span span, const char *what) {
    ERROR(c, span, "%s needs one type, but has %s and %s", what, describe_operand(a), describe_operand(b));
    Scalar first = scalar_of(a), second = scalar_of(b);
    if (!first || !second) return;
    if (widens(first, I64) && widens(second, I64)) {
        hint_at_conversion(c, a, I64);
        return;
    }
    bool keeps_first = second == BOOL || (is_float(first) ? first == F64 || !is_float(second)
                                                          : first == U64 && !is_float(second));
    hint_at_conversion(c, keeps_first ? b : a, keeps_first ? first : second);
}

bool unify(Checker *c, Operand *operands, uint32_t count, bool widens_floats, Span span, const char *what) {
    const Operand *widest = NULL;
    for (uint32_t i = 0; i < count; i++) {
        if (operands[i].kind == OPERAND_PAIR) operands[i] = settle(c, operands[i]);
        if (!operands[i].kind) return false;
        if (operands[i].kind == OPERAND_TYPED &&
            (!widest || widens(widest->type->scalar, operands[i].type->scalar)))
            widest = &operands[i];
    }
    for (uint32_t i = 0; widest && i < count; i++) {
        Operand *operand = &operands[i];
        if (operand->type == widest->type) continue;
        if (!widest->type->scalar || !meets(*operand, widest->type->scalar, widens_floats)) {
            report_mismatch(c, operand < widest ? *operand : *widest, operand < widest ? *widest : *operand,
                            span, what);
            return false;
        }
        *operand = coerce(c, *operand, widest->type, what);
        if (!operand->kind) return false;
    }
    return true;
}

bool require_domain(Checker *c, Operand operand, Domain domain, Span span, const char *what) {
    if (!operand.kind) return false;
    Scalar scalar = scalar_of(operand);
    bool adapts = operand.kind == OPERAND_UNTYPED && is_integer(scalar) && (domain & DOMAIN_NUMBERS);
    if (operand.kind != OPERAND_PAIR && (adapts || is_in_domain(domain, scalar))) return true;
    ERROR(c, span, "%s takes %s, but this is %s", what, domain_text(domain), describe_operand(operand));
    if (domain == DOMAIN_BOOL || domain == DOMAIN_FLOATS || scalar == BOOL)
        hint_at_conversion(c, operand, domain == DOMAIN_BOOL ? BOOL : domain == DOMAIN_FLOATS ? F32 : I32);
    return false;
}

Value as_index(Checker *c, Operand operand, const char *what) {
    if (operand.kind && !is_integer(scalar_of(operand))) {
        ERROR(c, operand.span, "%s must be an integer, but this is %s", what, describe_operand(operand));
        hint_at_conversion(c, operand, I64);
        return (Value){0};
    }
    operand = settle(c, operand);
    if (!operand.kind) return (Value){0};
    Value index = operand.leaves[0];
    if (index.type == I64) return index;
    return (index.type == U64 ? build_bitcast : build_convert)(at(c, operand.span), I64, index);
}

/* ---- Written conversion ---- */

/* A literal is converted from the type that holds it best, so `u32(-1)` wraps and `i64(1e10)` is exact. */
static Scalar source_type(const Untyped *untyped, Scalar to) {
    if (is_float(to)) return loaded_scalar(to);
    if (untyped->is_float) return F64;
    return untyped->kind == UNTYPED_NUMBER ? (untyped->integer > INT64_MAX ? U64 : I64)
           : to == U64                     ? U64
                                           : I64;
}

Operand convert_explicitly(Checker *c, Operand operand, Scalar type, Span span) {
    if (!operand.kind) return INVALID;
    Scalar from = scalar_of(operand);
    if (!from || (type == BOOL && from != BOOL)) {
        ERROR(c, span, "%s does not convert to %s", describe_operand(operand), scalar_name(type));
        hint_at_conversion(c, operand, type);
        return INVALID;
    }
    if (operand.kind == OPERAND_UNTYPED)
        operand = give_type(c, aim_untyped(c, operand, type), source_type(operand.untyped, type));
    return operand.kind ? scalar_operand(c, build_convert(at(c, span), type, operand.leaves[0]), span)
                        : INVALID;
}
