/* A view is an array with its leading indices given, and perhaps a range of the next axis. It lives only in
 * the checker: each use becomes an access to the array itself, which later passes treat like any other. */
#include "compiler/front/checker.h"
#include "compiler/ir/polynomial.h"

Value length_of_place(const Place *place, uint32_t axis) {
    if (is_whole_list(place)) return place->storage->table->dimensions[0];
    return !axis && place->length.type ? place->length
                                       : place->storage->dimensions[place->indices.count + axis];
}

bool is_whole_array(const Place *place) {
    return !place->indices.count && !place->first.type;
}

bool is_whole_list(const Place *place) {
    return place->kind == PLACE_STORAGE && place->storage->table && !place->indices.count;
}

/* The numbers are an index, or the ends of a range, and then the length; passes/views.c tries to prove it. */
static void build_view_check(Builder *b, Value holds, const char *message, const Value *numbers,
                             uint32_t count) {
    if (is_true(holds)) return;
    Stmt *check = build_stmt(b, OP_CHECK);
    check->text = message;
    check->is_of_view = true;
    add_operand(b, check, holds);
    for (uint32_t i = 0; i < count; i++) add_operand(b, check, numbers[i]);
}

void check_index_of(Checker *c, const char *array, Value index, Value length, Span span) {
    Builder *b = at(c, span);
    build_view_check(b, build_is_below(b, index, length),
                     unit_format(c->unit, "index {0} is out of range for %s, whose length is {1}", array),
                     (Value[]){index, length}, 2);
}

static const char *describe_array(Checker *c, const Place *place) {
    return unit_format(c->unit, "'%s'", quote(c, place->span, name_of_place(place)));
}

static bool has_length(Checker *c, const Place *place, Value length) {
    if (!length.type) ERROR(c, place->span, "the length of '%s' is not known yet", name_of_place(place));
    return length.type != VOID;
}

/* A u64 constant past the last i64 is not folded, so that its fault shows the number as written. */
static Value check_index(Checker *c, const Expr *expr) {
    Operand operand = check_value(c, expr);
    if (scalar_of(operand) == U64 && is_constant(operand.leaves[0]) && integer_of(operand.leaves[0]) < 0)
        operand = scalar_operand(c, build_variable(at(c, expr->span), operand.leaves[0]), expr->span);
    return as_index(c, operand, "an index");
}

static Value check_end(Checker *c, const Expr *expr) {
    Value end = as_index(c, check_value(c, expr), "the end of a range");
    return build_snapshot(at(c, expr->span), end);
}

/* The length is a difference of polynomials, so that `x[i..i + n]` has the very length `n`. */
static bool take_range(Checker *c, Place *place, const Expr *range) {
    Value begin = check_end(c, range->operands.at[0]), end = check_end(c, range->operands.at[1]);
    Value length = length_of_place(place, 0);
    if (!begin.type || !end.type || !has_length(c, place, length)) return false;
    const char *message = unit_format(
        c->unit, "the slice {0}..{1} is out of range for %s, whose length is {2}", describe_array(c, place));
    Builder *b = at(c, range->span);
    build_view_check(b, AND(AND(GE(begin, 0), LE(begin, end)), LE(end, length)), message,
                     (Value[]){begin, end, length}, 3);
    Polynomial difference = difference_of(c->unit, end, begin);
    place->length = difference.count > 1 && !is_planned_polynomial(difference)
                        ? SUB(end, begin)
                        : build_polynomial(b, difference);
    place->first = place->first.type ? ADD(place->first, begin) : begin;
    return true;
}

static void append_index(Checker *c, Place *place, Value index) {
    place->indices.capacity = place->indices.count; /* other places may share the list */
    PUSH(c->unit, place->indices, index);
}

/* Each field has a load of its own, for passes/views.c to share. */
static bool take_from_list(Checker *c, Place *place, const Expr *expr) {
    if (expr->kind == EXPR_RANGE) {
        ERROR(c, expr->span, "a list cannot be sliced");
        HINT(c, "loop over this range, and take '%s[t]' in the loop", name_of_place(place));
        return false;
    }
    Place row = storage_place(place->storage->table, false);
    if (!take_axis(c, &row, expr)) return false;
    for (uint32_t field = LIST_FIRST; field <= LIST_LENGTH; field++) {
        Stmt *load = build_access(c, OP_LOAD, &row, place->span);
        load->first_leaf = field;
        load->is_of_view = true;
        append_index(c, place, add_result(at(c, place->span), load, I64));
    }
    place->known_count = place->indices.count;
    place->length = place->indices.at[LIST_LENGTH];
    return true;
}

bool take_axis(Checker *c, Place *place, const Expr *expr) {
    if (is_whole_list(place)) return take_from_list(c, place, expr);
    if (expr->kind == EXPR_RANGE) return take_range(c, place, expr);
    Value index = check_index(c, expr);
    if (!index.type) return false;
    if (place->first.type) {
        check_index_of(c, describe_array(c, place), index, place->length, place->span);
        index = build_binary(at(c, expr->span), OP_ADD, place->first, index);
        place->known_count += place->known_count == place->indices.count;
    }
    append_index(c, place, index);
    place->first = place->length = (Value){0};
    return true;
}

void take_view(Checker *c, Place *place) {
    Values given = place->indices;
    place->indices = (Values){0};
    for (uint32_t d = 0; d < given.count; d++) {
        Value length = place->storage->dimensions[d];
        append_index(c, place, build_snapshot(at(c, place->span), given.at[d]));
        if (d < place->known_count || !has_length(c, place, length)) continue;
        check_index_of(c, unit_format(c->unit, "dimension %u of '%s'", d + 1, place->storage->name),
                       place->indices.at[d], length, place->span);
    }
    place->known_count = given.count;
}
