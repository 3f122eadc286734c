/* Calls of users' functions, constructors and conversions. */
#include "compiler/front/checker.h"

typedef struct Call {
    Symbol *symbol;
    const Expr *expr;
    const Instance *instance;
    Place *arguments;
    Values values;
} Call;

static const char *name_of_argument(Checker *c, const char *member, const char *owner) {
    return unit_format(c->unit, "'%s' of '%s'", member, owner);
}

static bool has_count(Checker *c, const Expr *call, uint32_t wanted) {
    if (call->operands.count == wanted) return true;
    ERROR(c, call->span, "'%s' takes %u argument%s, but is given %u", call->word.name->text, wanted,
          wanted == 1 ? "" : "s", call->operands.count);
    const Symbol *symbol = find_symbol(c, call->word.name);
    if (symbol) NOTE(c, symbol->declaration.word.span, "it is declared here");
    return false;
}

static Operand check_construction(Checker *c, const Type *type, const Expr *call) {
    if (!type || !has_count(c, call, type->scalar ? 1 : type->field_count)) return INVALID;
    if (type->scalar)
        return convert_explicitly(c, check_value(c, call->operands.at[0]), type->scalar, call->span);
    Value *leaves = new_leaves(c, type);
    bool is_valid = true;
    for (uint32_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        Operand value = check_value_as(c, call->operands.at[i], field->type,
                                       name_of_argument(c, field->name, type->name));
        if (value.kind) narrow_leaves(c, leaves + field->first_leaf, value, field->type);
        is_valid &= value.kind != OPERAND_INVALID;
    }
    return is_valid ? typed(type, leaves, call->span) : INVALID;
}

/* ---- Arguments ---- */

static const char *describe_storage(Checker *c, uint32_t rank, const Type *element, const Reducer *reducer) {
    const char *name = reducer ? reducer->name : element->name;
    if (rank)
        return unit_format(c->unit, "an array of %s with %u dimension%s", name, rank, rank == 1 ? "" : "s");
    return unit_format(c->unit, "%s %s", reducer ? "an accumulator" : "an output or an element of type",
                       name);
}

static bool is_passable(Checker *c, const Place *place, const Member *member, Shape shape, const char *what) {
    uint32_t rank = member->type->dimensions.count;
    if (is_whole_list(place)) {
        ERROR(c, place->span, "a list cannot be given to a fn");
        HINT(c, "give it one of the arrays: '%s[t]'", name_of_place(place));
        return false;
    }
    bool is_whole = place->kind == PLACE_STORAGE && place->type && place->type == place->storage->element;
    if (!is_whole || rank_of_place(place) != rank || place->type != shape.type ||
        place->storage->reducer != shape.reducer) {
        ERROR(c, place->span, "%s must be %s, but this is %s", what,
              describe_storage(c, rank, shape.type, shape.reducer),
              is_whole ? describe_storage(c, rank_of_place(place), place->type, place->storage->reducer)
                       : "a value");
        if (place->kind == PLACE_VARIABLE && !rank && !shape.reducer)
            HINT(c, "to change a 'var', return the new value");
        return false;
    }
    if (place->is_writable || member->direction == DIRECTION_IN || shape.reducer) return true;
    ERROR(c, place->span, "%s is written to, but '%s' is read-only", what, name_of_place(place));
    HINT(c, "declare it 'out' or 'inout'");
    NOTE(c, place->root.span, "it is declared here");
    return false;
}

static Place check_argument(Checker *c, const Call *call, uint32_t index) {
    const Member *member = &call->symbol->declaration.members.at[index];
    Formal formal = call->instance->formals[index];
    const Expr *expr = call->expr->operands.at[index];
    const char *what = name_of_argument(c, member->word.name->text, call->expr->word.name->text);
    if (!formal.is_storage)
        return fixed_place(coerce(c, check_value(c, expr), loaded_type(formal.shape.type), what),
                           "a parameter");
    bool is_literal =
        expr->kind == EXPR_ARRAY && member->type->dimensions.count == 1 && !formal.shape.reducer;
    Place place =
        is_literal ? fixed_place(check_literal_of(c, expr, formal.shape.type), NULL) : check_place(c, expr);
    bool is_small = place.type && place.type->element && !rank_of_place(&place) && member->type->is_array;
    if (is_small && member->direction != DIRECTION_IN) {
        ERROR(c, place.span, "%s is written to, but a small array is given as a copy", what);
        HINT(c, "have the fn return it: '-> %s'", place.type->name);
        return (Place){0};
    }
    if (is_small) place = copy_to_memory(c, &place, member->type->dimensions.count);
    if (rank_of_place(&place)) take_view(c, &place);
    return place.kind && is_passable(c, &place, member, formal.shape, what) ? place : (Place){0};
}

/* ---- Sizes ---- */

/* Undoes an addition where it can, so that the `m` of `[m + 1]` is the caller's own `m`. */
static Value undo_offset(Builder *b, Operator op, Value length, Value offset) {
    const Stmt *source = definition_of(length);
    Op done = op == OPERATOR_ADD ? OP_ADD : OP_SUB;
    if (source && source->op == done && same_value(source->operands.at[1], offset) &&
        !is_variable(source->operands.at[0]))
        return source->operands.at[0];
    return build_binary(b, op == OPERATOR_ADD ? OP_SUB : OP_ADD, length, offset);
}

static const Expr *written_dimension(const Call *call, uint32_t parameter, uint32_t axis) {
    return call->symbol->declaration.members.at[parameter].type->dimensions.at[axis];
}

static void infer_size(Checker *c, Call *call, SizeSource source, Value *sizes) {
    const Expr *dimension = written_dimension(call, source.parameter, source.axis);
    const Place *argument = &call->arguments[source.parameter];
    Value size = length_of_place(argument, source.axis);
    if (dimension->op) {
        Value offset = as_index(c, check_value(c, dimension->operands.at[1]), "a size");
        if (offset.type) size = undo_offset(at(c, argument->span), dimension->op, size, offset);
    }
    sizes[source.size] = size;
    Word word = call->instance->sizes.at[source.size];
    declare_local(c, word, fixed_place(scalar_operand(c, size, word.span), "a size"));
}

static bool is_source(const Instance *instance, uint32_t parameter, uint32_t axis) {
    for (uint32_t i = 0; i < instance->sources.count; i++)
        if (instance->sources.at[i].parameter == parameter && instance->sources.at[i].axis == axis)
            return true;
    return false;
}

static void check_dimension(Checker *c, const Call *call, uint32_t parameter, uint32_t axis) {
    const Place *argument = &call->arguments[parameter];
    Value wanted = as_index(c, check_value(c, written_dimension(call, parameter, axis)), "a size");
    Value given = length_of_place(argument, axis);
    if (!wanted.type || same_value(wanted, given)) return;
    const char *what = name_of_argument(c, call->symbol->declaration.members.at[parameter].word.name->text,
                                        call->expr->word.name->text);
    Builder *b = at(c, argument->span);
    if (is_constant(wanted) && is_constant(given))
        ERROR(c, argument->span, "%s must have a dimension of %lld, but this has %lld", what,
              (long long)integer_of(wanted), (long long)integer_of(given));
    else
        build_check(b, build_binary(b, OP_EQ, wanted, given),
                    unit_format(c->unit, "%s must have a dimension of {0}, but has {1}", what), wanted,
                    given);
}

/* The parameters' dimensions are checked again, in the callee's scope and with the arguments' values. */
static void bind_sizes(Checker *c, Call *call) {
    Members members = call->symbol->declaration.members;
    const Instance *instance = call->instance;
    Frame frame, *caller = c->frame;
    enter_frame(c, &frame, call->symbol, NULL, false);
    frame.builder = caller->builder;
    for (uint32_t i = 0; i < members.count; i++) declare_local(c, members.at[i].word, call->arguments[i]);
    Value *sizes = NEW_ARRAY(c->unit, Value, instance->sizes.count);
    for (uint32_t i = 0; i < instance->sources.count; i++)
        infer_size(c, call, instance->sources.at[i], sizes);
    for (uint32_t i = 0; i < instance->sizes.count; i++) PUSH(c->unit, call->values, sizes[i]);
    for (uint32_t i = 0; i < members.count; i++)
        for (uint32_t axis = 0; axis < members.at[i].type->dimensions.count; axis++)
            if (!is_source(instance, i, axis)) check_dimension(c, call, i, axis);
    leave_frame(c);
}

/* ---- Calls ---- */

/* A short chain is inlined at once, so that what it folds to is known while the caller is checked. */
static Values build_or_postpone(Checker *c, const Instance *instance, const Call *call, Storages arrays) {
    enum { SHORT_CHAIN = 8 };
    Frame *frame = c->frame;
    require_depth(c, instance->call_height, call->expr->span);
    if (frame->call_height <= instance->call_height) frame->call_height = instance->call_height + 1;
    bool is_postponed = frame->may_postpone_calls && instance->call_height >= SHORT_CHAIN;
    return (is_postponed ? postpone_call : build_call)(at(c, call->expr->span), instance->function,
                                                       call->values, arrays);
}

static Operand inline_call(Checker *c, Call *call) {
    uint32_t count = call->expr->operands.count;
    Part *parts = NEW_ARRAY(c->unit, Part, count);
    Storages arrays = {0};
    for (uint32_t i = 0; i < count; i++) add_leaves(c, &call->values, call->arguments[i].value);
    if (call->instance->function->placeholders.count) bind_sizes(c, call);
    uint32_t count_without_indices = call->values.count;
    for (uint32_t i = 0; i < count; i++) {
        const Place *argument = &call->arguments[i];
        if (argument->storage) PUSH(c->unit, arrays, argument->storage);
        parts[i] = (Part){(uint8_t)argument->indices.count, argument->first.type != VOID};
        EACH (Value, index, argument->indices) PUSH(c->unit, call->values, *index);
        if (!parts[i].is_slice) continue;
        PUSH(c->unit, call->values, argument->first);
        PUSH(c->unit, call->values, argument->length);
    }
    const Instance *instance = call->instance;
    if (call->values.count > count_without_indices)
        instance = instantiate(c, call->symbol, parts, instance->is_fast, call->expr->span);
    if (!instance) return INVALID;
    Values results = build_or_postpone(c, instance, call, arrays);
    return instance->result ? typed(instance->result, results.at, call->expr->span)
                            : (Operand){.kind = OPERAND_NOTHING};
}

static Operand check_function_call(Checker *c, Symbol *symbol, const Expr *expr) {
    uint32_t count = expr->operands.count;
    Call call = {symbol,
                 expr,
                 instantiate(c, symbol, NULL, is_fast(c), expr->word.span),
                 NEW_ARRAY(c->unit, Place, count),
                 {0}};
    if (!call.instance || !call.instance->is_valid || !has_count(c, expr, symbol->declaration.members.count))
        return INVALID;
    bool is_valid = true;
    for (uint32_t i = 0; i < count; i++) {
        call.arguments[i] = check_argument(c, &call, i);
        is_valid &= call.arguments[i].kind != PLACE_INVALID;
    }
    return is_valid ? inline_call(c, &call) : INVALID;
}

static Operand check_type_call(Checker *c, const Expr *call) {
    Shape shape = resolve_word(c, call->word, (Word){0});
    if (shape.user_reducer) return check_function_call(c, shape.user_reducer, call);
    if (!shape.reducer) return check_construction(c, shape.type, call);
    ERROR(c, call->word.span, "'%s' is a reducer, not a function", call->word.name->text);
    return INVALID;
}

Operand check_call(Checker *c, const Expr *call) {
    const char *name = call->word.name->text;
    Symbol *symbol = find_symbol(c, call->word.name);
    if (symbol && symbol->declaration.kind == DECLARATION_CONST) symbol = NULL;
    if (symbol ? symbol->declaration.kind != DECLARATION_FN : find_scalar(name) != VOID)
        return check_type_call(c, call);
    const Intrinsic *intrinsic = find_intrinsic(name);
    if (intrinsic && intrinsic->reach == REACH_PRELUDE && c->frame->symbol->source) intrinsic = NULL;
    Operand result = INVALID;
    if (symbol)
        result = check_function_call(c, symbol, call);
    else if (intrinsic)
        result = check_intrinsic(c, intrinsic, call);
    else
        report_unknown_call(c, call);
    c->has_lost_call |= !result.kind && (symbol || !intrinsic ||
                                         (intrinsic->form >= FORM_POSITION && intrinsic->form < FORM_ASSERT));
    return result;
}
