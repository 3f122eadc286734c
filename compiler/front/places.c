/* Names, elements and fields, and the statements that write to them. */
#include "compiler/front/checker.h"

#include <string.h>

uint32_t rank_of_place(const Place *place) {
    if (is_whole_list(place)) return 2;
    return place->kind == PLACE_STORAGE ? place->storage->rank - place->indices.count : 0;
}

const char *name_of_place(const Place *place) {
    return place->root.name ? place->root.name->text : "this";
}

static const char *sample_indices(uint32_t rank) {
    static const char *const samples[MAX_RANK] = {"i", "r, c", "i, j, k", "i, j, k, l"};
    return samples[rank - 1];
}

static Place check_name(Checker *c, Word word) {
    const Local *local = find_local(c, word.name);
    if (local) return local->place;
    Symbol *symbol = find_symbol(c, word.name);
    if (!symbol || symbol->declaration.kind != DECLARATION_CONST) {
        report_unknown_value(c, word);
        return (Place){0};
    }
    Place place = fixed_place(use_const(c, symbol, word.span), "a const");
    place.root = symbol->declaration.word;
    return place;
}

static bool has_sound_indices(Checker *c, const Place *place, const Expr *expr) {
    uint32_t count = expr->operands.count - 1, rank = rank_of_place(place);
    for (const Type *type = rank ? NULL : place->type; type && type->element; type = type->element) rank++;
    const char *name = quote(c, place->span, name_of_place(place));
    if (!rank) {
        ERROR(c, place->span, "'%s' is not an array", name);
        return false;
    }
    if (!count || count > rank) {
        ERROR(c, expr->span, "'%s' has %u dimension%s, but is given %u indices", name, rank,
              rank == 1 ? "" : "s", count);
        if (rank <= MAX_RANK) HINT(c, "write '%s[%s]'", name, sample_indices(rank));
        return false;
    }
    for (uint32_t i = 1; i < count; i++) {
        if (expr->operands.at[i]->kind != EXPR_RANGE) continue;
        ERROR(c, expr->operands.at[i]->span, "only the last index can be a range");
        HINT(c, "a view cannot skip items: loop over this range, and take the rest in the loop");
        return false;
    }
    return true;
}

static Place check_element(Checker *c, const Expr *expr) {
    Place place = check_place(c, expr->operands.at[0]);
    bool is_valid = place.kind && has_sound_indices(c, &place, expr);
    for (uint32_t i = 1; i < expr->operands.count; i++) {
        const Expr *index = expr->operands.at[i];
        if (is_valid)
            is_valid = (rank_of_place(&place) ? take_axis : take_small_axis)(c, &place, index);
        else if (index->kind != EXPR_RANGE)
            as_index(c, check_value(c, index), "an index");
    }
    return is_valid ? place : (Place){0};
}

static Place check_field(Checker *c, const Expr *expr) {
    const Place *distinct = distinct_named(c, expr->operands.at[0]);
    if (distinct) return check_distinct_field(c, distinct, expr);
    Place place = check_place(c, expr->operands.at[0]);
    if (!place.kind) return place;
    for (uint32_t i = 0; place.type && !rank_of_place(&place) && i < place.type->field_count; i++) {
        const Field *field = &place.type->fields[i];
        if (strcmp(field->name, expr->word.name->text) != 0) continue;
        place.type = field->type;
        place.first_leaf += field->first_leaf;
        if (place.kind != PLACE_STORAGE)
            place.value = typed(loaded_type(field->type), place.value.leaves + field->first_leaf, expr->span);
        return place;
    }
    report_unknown_field(c, &place, expr->word);
    return (Place){0};
}

bool names_place(const Expr *expr) {
    return expr && (expr->kind == EXPR_NAME || expr->kind == EXPR_INDEX || expr->kind == EXPR_FIELD);
}

Place check_place(Checker *c, const Expr *expr) {
    if (distinct_named(c, expr)) return refuse_distinct(c, expr, NULL);
    descend(c, expr->span);
    Place place = expr->kind == EXPR_NAME    ? check_name(c, expr->word)
                  : expr->kind == EXPR_INDEX ? check_element(c, expr)
                  : expr->kind == EXPR_FIELD ? check_field(c, expr)
                                             : fixed_place(check_value(c, expr), NULL);
    ascend(c);
    place.span = place.value.span = expr->span;
    return place;
}

/* ---- Reading ---- */

Stmt *build_access(Checker *c, Op op, const Place *place, Span span) {
    Builder *b = at(c, span);
    Stmt *stmt = build_stmt(b, op);
    stmt->storage = place->storage;
    stmt->reducer = place->storage->reducer;
    add_operands(b, stmt, place->indices);
    return stmt;
}

Operand add_results(Checker *c, Stmt *stmt, const Type *type) {
    for (uint32_t i = 0; i < type->leaf_count; i++)
        add_result(at(c, stmt->span), stmt, loaded_scalar(type->leaves[i].scalar));
    return typed(loaded_type(type), stmt->results.at, stmt->span);
}

static bool require_element(Checker *c, const Place *place) {
    uint32_t rank = rank_of_place(place);
    if (!rank) return place->kind != PLACE_INVALID;
    const char *name = quote(c, place->span, name_of_place(place));
    ERROR(c, place->span, "'%s' is %s, where one element is needed", name,
          is_whole_array(place) ? "a whole array" : "a view of an array");
    uint32_t full_rank = rank_of_place(&find_local(c, place->root.name)->place);
    if (full_rank > rank)
        HINT(c, "give an index for each dimension: write '%s[%s]'", name_of_place(place),
             sample_indices(full_rank));
    else
        HINT(c, "nothing works on whole arrays: write a 'forall', and use '%s[%s]' in it", name,
             sample_indices(rank));
    return false;
}

Operand load_place(Checker *c, const Place *place) {
    if (!require_element(c, place)) return INVALID;
    if (is_of_selection(place)) return load_selected(c, place);
    if (place->pick) return load_picked(c, place);
    if (place->kind != PLACE_STORAGE) return place->value;
    Stmt *load = build_access(c, OP_LOAD, place, place->span);
    if (!load->reducer) {
        load->first_leaf = place->first_leaf;
        return add_results(c, load, place->type);
    }
    Operand whole = add_results(c, load, load->reducer->type);
    return typed(loaded_type(place->type), whole.leaves + place->first_leaf, place->span);
}

/* ---- Writing ---- */

static void report_read_only(Checker *c, const Place *place) {
    const char *name = name_of_place(place);
    if (place->kind == PLACE_STORAGE && place->storage->kind == STORAGE_GLOBAL) {
        ERROR(c, place->span, "'%s' is a 'distinct', which only feeds change", name);
    } else if (place->kind == PLACE_STORAGE) {
        const char *array = place->storage->name;
        ERROR(c, place->span, "'%s' is read-only", name);
        HINT(c, "declare %s 'out %s', or 'inout %s' to start from the caller's contents",
             strcmp(name, array) ? "its array" : "it", array, array);
    } else if (place->role) {
        ERROR(c, place->span, "'%s' cannot be changed, as it is %s", name, place->role);
        if (strstr(place->role, "let")) HINT(c, "declare it with 'var'");
        if (strstr(place->role, "parameter"))
            HINT(c,
                 c->frame->kernel ? "a result is declared 'out %s'; for a copy that changes, use a 'var'"
                                  : "copy it first: 'var %s = ...;'",
                 name);
    } else {
        ERROR(c, place->span, "only a variable, an element or a field can be assigned");
        return;
    }
    NOTE(c, place->root.span, "it is declared here");
}

static bool require_assignable(Checker *c, const Place *place, const Statement *statement) {
    if (!require_element(c, place)) return false;
    if (place->kind == PLACE_STORAGE && place->storage->reducer) {
        ERROR(c, place->span, "'%s' is an accumulator, which is fed and never assigned",
              name_of_place(place));
        HINT(c, "%swrite '%s <- %s;'", statement->op ? "" : "it starts afresh by itself; to feed it, ",
             quote(c, place->span, name_of_place(place)), quote(c, statement->value->span, "value"));
        return false;
    }
    if (!place->is_writable) report_read_only(c, place);
    return place->is_writable;
}

void narrow_leaves(Checker *c, Value *leaves, Operand value, const Type *type) {
    for (uint32_t i = 0; i < type->leaf_count; i++) leaves[i] = value.leaves[i];
    if (type != loaded_type(type)) leaves[0] = build_convert(at(c, value.span), type->scalar, leaves[0]);
}

void store_place(Checker *c, const Place *place, Operand value, bool is_update) {
    if (place->pick) {
        store_picked(c, place, value);
        return;
    }
    if (place->kind == PLACE_STORAGE) {
        Stmt *store = build_access(c, OP_STORE, place, place->span);
        store->first_leaf = place->first_leaf;
        store->is_update = is_update;
        add_leaves(c, &store->operands, value);
        return;
    }
    /* In `p = Point(p.y, p.x)` the first assignment must not change what the second reads. */
    Value *leaves = new_leaves(c, place->type);
    narrow_leaves(c, leaves, place->type->leaf_count > 1 ? snapshot(c, value) : value, place->type);
    for (uint32_t i = 0; i < place->type->leaf_count; i++)
        build_assign(at(c, place->span), place->value.leaves[i], leaves[i]);
}

static void hint_at_default_type(Checker *c, const Place *place, Operand given) {
    if (!place->has_default_type || !given.type || given.type->scalar <= BOOL) return;
    HINT(c, "'%s' is %s only by default; declare it as 'var %s: %s'", name_of_place(place), place->type->name,
         name_of_place(place), given.type->name);
}

void check_assignment(Checker *c, const Statement *statement) {
    Place place = check_place(c, statement->target);
    bool is_assignable = require_assignable(c, &place, statement);
    Operator op = statement->op;
    Operand old = op && is_assignable ? load_place(c, &place) : INVALID;
    const Type *type = op ? loaded_type(place.type) : place.type;
    const char *what = unit_format(c->unit, "a value for '%s'", quote(c, place.span, name_of_place(&place)));
    Operand given = is_assignable && !op && type->element ? check_value_as(c, statement->value, type, what)
                                                          : check_value(c, statement->value),
            value = given;
    if (!is_assignable || !given.kind || (op && !operator_accepts(c, op, old))) return;
    if (op != OPERATOR_SHIFT_LEFT && op != OPERATOR_SHIFT_RIGHT) value = coerce(c, given, type, what);
    if (!value.kind && !given.loss) hint_at_default_type(c, &place, given);
    if (op) value = apply_binary(c, op, old, value, statement->span);
    if (value.kind) store_place(c, &place, value, op != OPERATOR_NONE);
}

/* ---- Feeding ---- */

Place check_accumulator(Checker *c, const Expr *expr, const char *user, bool may_be_array) {
    if (distinct_named(c, expr)) return refuse_distinct(c, expr, user);
    Place place = check_place(c, expr);
    if (!place.kind) return place;
    const Reducer *reducer = place.kind == PLACE_STORAGE ? place.storage->reducer : NULL;
    if (reducer && strcmp(user, "<-") != 0 && refuse_selection(c, reducer, user, place.span))
        return (Place){0};
    if (reducer && place.type == reducer->type)
        return may_be_array || require_element(c, &place) ? place : (Place){0};
    ERROR(c, place.span, "'%s' needs an accumulator, and '%s' is not one", user,
          quote(c, place.span, name_of_place(&place)));
    if (reducer)
        HINT(c, strcmp(user, "so_far") == 0 ? "take the field of the result, as in 'so_far(a).field'"
                                            : "an accumulator is fed whole, not field by field");
    if (reducer || !place.root.name) return (Place){0};
    const Type *type = loaded_type(place.type);
    HINT(c, "give '%s' a reducer in its type, such as '%ssum<%s>'", name_of_place(&place),
         place.indices.count ? "[k]" : "", type && type->scalar > BOOL ? type->name : "f32");
    NOTE(c, place.root.span, "it is declared here");
    return (Place){0};
}

void check_feed(Checker *c, const Statement *statement) {
    const Place *distinct = distinct_named(c, statement->target);
    if (distinct) {
        check_key_feed(c, distinct, statement);
        return;
    }
    Place place = check_accumulator(c, statement->target, "<-", false);
    Operand value = check_value(c, statement->value);
    if (!place.kind) return;
    const Type *fed = is_of_selection(&place) ? place.storage->reducer->pair : place.type;
    value = coerce(c, value, fed, unit_format(c->unit, "a value for %s", place.storage->reducer->name));
    if (!value.kind) return;
    if (place.storage->rank) prepare_exact_sum(c, place.storage->reducer, place.span);
    Stmt *feed = build_access(c, OP_FEED, &place, place.span);
    feed->text = "<-";
    add_leaves(c, &feed->operands, value);
}
