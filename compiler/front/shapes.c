/* Resolves the names of types and reducers. */
#include "compiler/front/checker.h"

#include <string.h>

enum { MAX_STRUCT_NESTING = 64 };

Scalar find_scalar(const char *name) {
    for (Scalar scalar = BOOL; scalar < SCALAR_COUNT; scalar++)
        if (!strcmp(scalar_name(scalar), name)) return scalar;
    return VOID;
}

const Type *loaded_type(const Type *type) {
    return type && type->scalar ? scalar_type(loaded_scalar(type->scalar)) : type;
}

/* No struct of the user's can have such a name. */
bool is_pair_type(const Type *type) {
    return strchr(type->name, '<') != NULL && type->field_count && type->leaf_count == 2 &&
           !type->fields[0].type->element;
}

bool has_identity(const Reducer *reducer) {
    return reducer->kind != REDUCER_USER || reducer->identity;
}

const Reducer *builtin_reducer(Checker *c, const BuiltinReducer *builtin, const Type *type, Span span) {
    type = loaded_type(type);
    if (!is_in_domain(builtin->domain, type->scalar)) {
        ERROR(c, span, "'%s' reduces %s, not %s", builtin->name, domain_text(builtin->domain), type->name);
        if (type->scalar == BOOL)
            HINT(c, "to count, feed 'i32(condition)' to a 'sum<i64>'; or use 'and' or 'or'");
        if (type->scalar == VOID) HINT(c, "a struct needs a 'reducer' of your own");
        if (is_integer(type->scalar)) HINT(c, "'sum' of integers is exact already");
        return NULL;
    }
    Reducer **known = &c->reducers[builtin->kind][type->scalar];
    if (*known) return *known;
    Reducer *reducer = NEW(c->unit, Reducer);
    const char *name = unit_format(c->unit, "%s<%s>", builtin->name, type->name);
    bool selects = builtin->kind == REDUCER_TOPK || builtin->kind == REDUCER_BOTTOMK;
    if (builtin->kind == REDUCER_ARGMIN || builtin->kind == REDUCER_ARGMAX || selects) {
        Field fields[] = {{.name = "value", .type = type}, {.name = "index", .type = scalar_type(I64)}};
        type = struct_type(c->unit, name, fields, COUNT_OF(fields));
    }
    *reducer = (Reducer){.kind = builtin->kind, .name = name, .type = type, .is_commutative = true};
    if (selects) reducer->pair = type;
    if (builtin->kind == REDUCER_EXACT_SUM) {
        reducer->digits = find_in_prelude(c, "exact_digits");
        reducer->round_limbs = find_in_prelude(c, "exact_round_limbs");
        if (type->scalar == F32) reducer->add_to_odd = find_in_prelude(c, "exact_add_to_odd");
    }
    return *known = reducer;
}

void prepare_exact_sum(Checker *c, const Reducer *reducer, Span span) {
    Scalar type = reducer->type->scalar;
    if (reducer->kind == REDUCER_SUM && is_float(type))
        c->reducers[REDUCER_SUM][type]->exact =
            builtin_reducer(c, find_builtin_reducer("exact_sum"), reducer->type, span);
}

static Shape reducer_shape(const Reducer *reducer, Symbol *user_reducer) {
    return reducer ? (Shape){.type = reducer->type, .reducer = reducer, .user_reducer = user_reducer}
                   : (Shape){0};
}

static Shape resolve_user_reducer(Checker *c, Symbol *symbol, Span use) {
    const Instance *instance = instantiate(c, symbol, NULL, is_fast(c), use);
    return reducer_shape(instance ? instance->reducer : NULL, symbol);
}

static const Type *resolve_plain_type(Checker *c, const TypeExpr *type, const char *what) {
    Shape shape = resolve_element(c, type);
    if (!shape.type) return NULL;
    if (!shape.reducer) return type->is_array ? resolve_small_array(c, type, shape.type) : shape.type;
    ERROR(c, type->span, "%s cannot be an accumulator", what);
    return NULL;
}

const Type *resolve_value_type(Checker *c, const TypeExpr *type, const char *what) {
    return loaded_type(resolve_plain_type(c, type, what));
}

/* An array counts as one. */
static uint32_t count_numbers(const Type *type) {
    uint32_t count = !type->field_count;
    for (uint32_t i = 0; i < type->field_count; i++) count += count_numbers(type->fields[i].type);
    return count;
}

static const Type *check_struct(Checker *c, const Declaration *declaration) {
    Members members = declaration->members;
    Field *fields = NEW_ARRAY(c->unit, Field, members.count);
    Words names = {0};
    uint32_t leaf_count = 0, number_count = 0;
    bool is_valid = true;
    for (uint32_t i = 0; i < members.count; i++) {
        const Type *type = resolve_plain_type(c, members.at[i].type, "a field");
        fields[i] = (Field){.name = members.at[i].word.name->text, .type = type};
        bool is_new = add_new_word(c, &names, members.at[i].word);
        if (!is_new) ERROR(c, members.at[i].word.span, "there is already a field '%s'", fields[i].name);
        is_valid &= is_new && type;
        leaf_count += type ? type->leaf_count : 0;
        number_count += type ? count_numbers(type) : 0;
    }
    if (number_count > MAX_NUMBERS || leaf_count > MAX_LEAVES || ++c->height > MAX_STRUCT_NESTING)
        unit_fail(
            c->unit, declaration->word.span,
            "'%s' is too large: the limit is %d numbers, nested %d deep, and %d with those in its arrays",
            declaration->word.name->text, MAX_NUMBERS, MAX_STRUCT_NESTING, MAX_LEAVES);
    /* A module tells structs apart by name, and a user's may hide a built-in one. */
    const char *name = declaration->word.name->text;
    bool is_hidden = c->frame->symbol->source && c->frame->symbol->source->is_standard &&
                     meaning_of(c, declaration->word.name)->symbol;
    if (is_hidden) name = unit_format(c->unit, "std_%s", name);
    return is_valid ? struct_type(c->unit, name, fields, members.count) : NULL;
}

static Shape check_alias(Checker *c, const TypeExpr *type) {
    if (!type->is_array) return resolve_element(c, type);
    ERROR(c, type->span, "an alias cannot be an array");
    HINT(c, "name the type of the elements, and write '[n]T' where it is used");
    return (Shape){0};
}

static bool is_same_shape(Shape a, Shape b) {
    return a.type == b.type && a.reducer == b.reducer && a.written == b.written;
}

static const char *name_of_shape(Checker *c, Shape shape) {
    if (!shape.reducer) return shape.type->name;
    if (!shape.written) return shape.reducer->name;
    const char *size = shape.reducer->places ? unit_format(c->unit, ",%u", shape.reducer->places) : "";
    return unit_format(c->unit, "%s<%s%s>", builtin_reducer_of(shape.reducer->kind)->name,
                       scalar_name(shape.written), size);
}

/* The declaration's `type` is its first choice, unless a define has replaced it. */
static Shape check_choice(Checker *c, const Declaration *declaration) {
    TypeExprs written = declaration->choices;
    if (written.count > MAX_MEMBERS)
        unit_fail(c->unit, declaration->word.span, "this passes the limit of %d choices", MAX_MEMBERS);
    Shape chosen = check_alias(c, declaration->type), *shapes = NEW_ARRAY(c->unit, Shape, written.count);
    if (!chosen.type) return (Shape){0};
    TypeChoice *choice = NEW(c->unit, TypeChoice);
    *choice = (TypeChoice){.name = declaration->word.name->text, .chosen = written.count};
    Text all = {0};
    for (uint32_t i = 0; i < written.count; i++) {
        shapes[i] = check_alias(c, written.at[i]);
        if (!shapes[i].type) return (Shape){0};
        PUSH(c->unit, choice->options, name_of_shape(c, shapes[i]));
        text_append(c->unit, &all, "%s%s", i ? " | " : "", choice->options.at[i]);
        if (is_same_shape(shapes[i], chosen)) choice->chosen = i;
        for (uint32_t k = 0; k < i; k++)
            if (is_same_shape(shapes[k], shapes[i]))
                ERROR(c, written.at[i]->span, "%s is among the choices already", choice->options.at[i]);
    }
    if (choice->chosen == written.count) {
        ERROR(c, declaration->word.span, "%s is not one of the choices for '%s'", name_of_shape(c, chosen),
              choice->name);
        HINT(c, "they are %s", all.bytes);
        return (Shape){0};
    }
    PUSH(c->unit, c->program->choices, choice);
    chosen.choice = choice;
    return chosen;
}

static void check_declared_type(Checker *c, Symbol *symbol) {
    const Declaration *declaration = &symbol->declaration;
    uint32_t outer_height = c->height;
    Frame frame;
    enter_frame(c, &frame, symbol, NULL, false);
    c->height = 0;
    symbol->shape = declaration->kind == DECLARATION_STRUCT ? (Shape){.type = check_struct(c, declaration)}
                    : declaration->choices.count > 1        ? check_choice(c, declaration)
                                                            : check_alias(c, declaration->type);
    symbol->height = c->height;
    c->height = outer_height;
    leave_frame(c);
}

Shape resolve_declared_type(Checker *c, Symbol *symbol, Span use) {
    if (!symbol->is_checked) {
        if (!begin_symbol(c, symbol, use)) return (Shape){0};
        check_declared_type(c, symbol);
        end_symbol(c, symbol);
    }
    if (symbol->height > c->height) c->height = symbol->height;
    return symbol->shape.user_reducer ? resolve_user_reducer(c, symbol->shape.user_reducer, use)
                                      : symbol->shape;
}

static Shape resolve_builtin_reducer(Checker *c, const BuiltinReducer *builtin, Word word, Word argument) {
    if (!argument.name) {
        ERROR(c, word.span, "'%s' needs the type that it reduces", builtin->name);
        HINT(c, "write '%s<%s%s>'", builtin->name, builtin->domain == DOMAIN_BITS ? "u32" : "f32",
             builtin->kind >= REDUCER_TOPK ? ", 8" : "");
        return (Shape){0};
    }
    Shape operand = resolve_word(c, argument, (Word){0});
    if (operand.reducer) ERROR(c, argument.span, "'%s' is a reducer, not a type", argument.name->text);
    if (!operand.type || operand.reducer) return (Shape){0};
    Shape shape = reducer_shape(builtin_reducer(c, builtin, operand.type, argument.span), NULL);
    shape.written = operand.type->scalar;
    return shape;
}

Symbol *find_type_symbol(Checker *c, Name *name) {
    Symbol *symbol = find_symbol(c, name);
    if (!symbol) return NULL;
    return symbol->declaration.kind == DECLARATION_CONST || symbol->declaration.kind == DECLARATION_FN
               ? NULL
               : symbol;
}

Shape resolve_word(Checker *c, Word word, Word argument) {
    Symbol *symbol = find_type_symbol(c, word.name);
    const BuiltinReducer *builtin = symbol ? NULL : find_builtin_reducer(word.name->text);
    if (builtin) return resolve_builtin_reducer(c, builtin, word, argument);
    Scalar scalar = find_scalar(word.name->text);
    if (!symbol && !scalar) {
        report_unknown_type(c, word);
        return (Shape){0};
    }
    if (argument.name) {
        ERROR(c, argument.span, "'%s' is written without '<>'", word.name->text);
        if (symbol) NOTE(c, symbol->declaration.word.span, "it is declared here");
    }
    c->program->has_f8 |= scalar == F8E4M3 || scalar == F8E5M2;
    if (!symbol) return (Shape){.type = scalar_type(scalar)};
    if (symbol->declaration.kind == DECLARATION_REDUCER) return resolve_user_reducer(c, symbol, word.span);
    return resolve_declared_type(c, symbol, word.span);
}

Shape resolve_element(Checker *c, const TypeExpr *type) {
    Shape shape = resolve_word(c, type->word, type->argument);
    if (shape.reducer && shape.reducer->pair && !shape.reducer->places) {
        Shape sized = reducer_shape(sized_selection(c, shape.reducer, type), NULL);
        sized.written = shape.written;
        return sized;
    }
    if (!shape.type || !type->size) return shape;
    ERROR(c, type->size->span, "'%s' takes no size", type->word.name->text);
    if (shape.written && type->argument.name)
        HINT(c, "for several accumulators, write '[%s]%s<%s>'", quote(c, type->size->span, "k"),
             type->word.name->text, type->argument.name->text);
    return shape;
}
