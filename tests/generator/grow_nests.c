/* Deep and imperfect nests, as people write reductions over any axes of an array. */
#include "tests/generator/grow.h"

#include <math.h>
#include <string.h>

enum { MOST_FED = 6, MOST_PHASES = 6 };

/* The axes that have no loop yet, from the outermost. */
typedef struct Axes {
    int count;
    Domain at[MOST_AXES];
} Axes;

/* What the innermost iteration is to do. */
typedef struct Work {
    int fed_count;
    Variable *fed[MOST_FED];
    int arrays; /* of accumulators, that it feeds */
    bool stores;
    bool places;      /* by a filter, or ranks */
    Variable *result; /* of an earlier loop, which its values may use */
} Work;

static void grow_iteration(Grower *g, Axes axes, Work work);

static bool is_idle(const Work *work) {
    return work->fed_count == 0 && work->arrays == 0 && !work->stores && !work->places;
}

static Axes without(Axes axes, int at) {
    memmove(axes.at + at, axes.at + at + 1, (size_t)(--axes.count - at) * sizeof *axes.at);
    return axes;
}

static Axes shuffled(Grower *g, Axes axes) {
    Axes result = {0};
    while (axes.count > 0) {
        int at = between(g, 0, axes.count - 1);
        result.at[result.count++] = axes.at[at];
        axes = without(axes, at);
    }
    return result;
}

/* ---- Ranges ---- */

typedef struct Range {
    Node *begin, *end;
    bool is_regular, is_empty;
} Range;

static Variable *any_outer_index(Grower *g) {
    Variable *found = NULL;
    for (int i = 0; i < g->scope.visible; i++)
        if (is_axis(g->locals[i]->indexes) && (!found || chance(g, 60))) found = g->locals[i];
    return found;
}

static Node *after(Grower *g, Variable *index) {
    Node *reading = reading_of(g, index, NULL);
    return operation_of(g, PLUS, reading, literal_of(g, I64, 1));
}

static Range whole_axis(Grower *g, Domain axis) {
    Node *begin = literal_of(g, I64, 0);
    return (Range){begin, extent_of_domain(g, axis), .is_regular = true};
}

static Range ragged_range(Grower *g, Domain axis, Variable *outer) {
    int extent = (int)g->program->extents[axis];
    if (chance(g, g->nests.has_bags ? 85 : 50)) {
        Variable *offsets = new_offsets(g, outer->indexes, axis);
        Node *begin = reading_of(g, offsets, reading_of(g, outer, NULL));
        return (Range){begin, reading_of(g, offsets, after(g, outer)), .is_regular = false};
    }
    Variable *lengths = new_indices(g, outer->indexes, -1, g->nests.has_bags && extent > 9 ? 9 : extent);
    Node *end = reading_of(g, lengths, reading_of(g, outer, NULL));
    return (Range){literal_of(g, I64, 0), end, .is_regular = false};
}

static Range partial_range(Grower *g, Domain axis) {
    Range range = {.begin = literal_of(g, I64, between(g, 0, 3)), .is_regular = true};
    if (chance(g, 30)) {
        int extent = (int)g->program->extents[axis];
        range.end = new_whole_parameter(g, I64, between(g, extent / 2, extent));
    } else {
        Node *extent = extent_of_domain(g, axis);
        range.end = operation_of(g, MINUS, extent, literal_of(g, I64, between(g, 0, 3)));
    }
    return range;
}

static Range triangular_range(Grower *g, Range range, Variable *outer) {
    range.is_regular = outer->is_regular;
    if (chance(g, 50))
        range.begin = chance(g, 50) ? after(g, outer) : reading_of(g, outer, NULL);
    else
        range.end = operation_of(g, LEAST, after(g, outer), range.end);
    return range;
}

/* A window around an outer index, which stops at the edges. */
static Range clamped_range(Grower *g, Range range, Variable *outer) {
    int reach = between(g, 0, 9) ? between(g, 0, 3) : 600;
    Node *radius = chance(g, 50) ? literal_of(g, I64, reach) : new_whole_parameter(g, I64, reach);
    Node *begin = operation_of(g, MINUS, reading_of(g, outer, NULL), radius);
    Node *end = after(g, outer);
    if (chance(g, 70)) end = operation_of(g, PLUS, end, copy_of(g, radius));
    return (Range){operation_of(g, GREATEST, begin, range.begin), operation_of(g, LEAST, end, range.end),
                   .is_regular = false};
}

/* Inside an empty loop, a range may be any. Fused with it, two negative extents have a positive product, and
 * vast ones overflow. A scan has its workspace set aside even if it never runs. */
static Range empty_or_vast_range(Grower *g) {
    static const int64_t ends[] = {0,         -1,        -2,        -7,        -300,
                                   INT32_MIN, INT64_MIN, INT32_MAX, 1ll << 32, 1ll << 62};
    int64_t end;
    do end = DRAW_FROM(&g->seed, ends);
    while (end > (!g->scope.never_runs ? 0 : g->scan_percent ? 1ll << 32 : INT64_MAX));
    Node *begin = literal_of(g, I64, between(g, 0, 1));
    return (Range){begin, new_whole_parameter(g, I64, end), .is_regular = true, .is_empty = end <= 0};
}

static Range range_within(Grower *g, Domain axis) {
    if (g->nests.has_bags && axis == BAG_ROWS) return ragged_range(g, axis, index_of_domain(g, BAG_SEGMENTS));
    Variable *outer = any_outer_index(g);
    if (g->scope.never_runs ? chance(g, 70) : shows(g, EMPTY_RANGES, 3)) return empty_or_vast_range(g);
    if (shows(g, PARTIAL_RANGES, 8)) return partial_range(g, axis);
    if (outer && shows(g, RAGGED_RANGES, 10)) return ragged_range(g, axis, outer);
    Range whole = whole_axis(g, axis);
    if (outer && shows(g, WINDOWS, 8)) return clamped_range(g, whole, outer);
    return outer && shows(g, TRIANGULAR_RANGES, 7) ? triangular_range(g, whole, outer) : whole;
}

/* ---- Loops ---- */

static Variable *last_local(const Grower *g) {
    return g->locals[g->scope.visible - 1];
}

/* An index that is worked out from a loop's variable: a let, or written out wherever it is used. */
static Variable *add_index(Grower *g, const Variable *loop, Domain axis, Node *value) {
    Variable description = {.storage = FIXED, .type = I64, .indexes = axis, .is_parallel = loop->is_parallel};
    if (chance(g, 60)) return declare(g, description, value);
    description.meaning = value;
    description.is_hidden = true;
    return add_local(g, description);
}

static Scope open_range(Grower *g, Kind kind, Domain domain, Range range) {
    Scope outer = open_bare_loop(g, kind, range.begin, range.end, domain);
    last_local(g)->is_regular = range.is_regular;
    last_local(g)->is_parallel = kind == FORALL;
    g->scope.never_runs |= range.is_empty;
    return outer;
}

/* forall q in 0..m * n { let r = q / n; let c = q % n; } */
static Scope open_flattened(Grower *g, Kind kind, const Domain *axes, int count) {
    Domain products[MOST_AXES] = {axes[0]};
    for (int i = 1; i < count; i++) products[i] = derived_domain(g->program, TIMES, products[i - 1], axes[i]);
    Range range = {.begin = literal_of(g, I64, 0), .is_regular = true};
    range.end = extent_of_domain(g, products[count - 1]);
    Scope outer = open_range(g, kind, products[count - 1], range);
    Variable *flat = last_local(g);
    Node *rest = reading_of(g, flat, NULL);
    for (int i = count - 1; i > 0; i--) {
        Node *extent = extent_of_domain(g, axes[i]);
        add_index(g, flat, axes[i], operation_of(g, MODULO, copy_of(g, rest), extent));
        rest = operation_of(g, OVER, rest, copy_of(g, extent));
    }
    add_index(g, flat, axes[0], rest)->is_regular = count == 2;
    return outer;
}

/* A window such as -1..2, or a range of u64 that is no range of i64. */
static Scope open_shifted(Grower *g, Kind kind, Domain axis, bool is_huge) {
    int reach = between(g, 1, 2);
    Node *begin = is_huge ? huge_u64(g) : literal_of(g, I64, -reach);
    Node *length = conversion_of(g, extent_of_domain(g, axis), begin->type);
    Node *end = operation_of(g, PLUS, length, copy_of(g, begin));
    Scope outer = open_range(g, kind, NO_DOMAIN, (Range){begin, end, .is_regular = true});
    Variable *shifted = last_local(g);
    Node *index = conversion_of(g, reading_of(g, shifted, NULL), begin->type);
    index = is_huge ? conversion_of(g, operation_of(g, MINUS, index, copy_of(g, begin)), I64)
                    : operation_of(g, PLUS, index, literal_of(g, I64, reach));
    add_index(g, shifted, axis, index)->is_regular = !is_huge;
    return outer;
}

static bool is_window(const Grower *g, Domain axis) {
    for (Domain along = FIRST_AXIS; along < axis; along++)
        if (g->nests.windows[along] == axis) return true;
    return false;
}

/* A sequential loop around parallel ones may cost barriers in each iteration, so it is a short one. */
static Kind kind_of_loop(Grower *g, Axes axes, int count) {
    double length = g->scope.repeats;
    for (int i = 0; i < count; i++) length *= (double)g->program->extents[axes.at[i]];
    return (g->scope.depth > 0 || length <= MOST_PHASES) && shows(g, FOR_LOOPS, 10) ? FOR : FORALL;
}

/* Opens a loop over the first of the axes, or the first few, and takes those away. */
static Scope open_level(Grower *g, Axes *axes) {
    int count = axes->count > 1 && shows(g, FLATTENED_LOOPS, 13) ? between(g, 2, axes->count > 2 ? 3 : 2) : 1;
    for (int i = 1; i < count; i++)
        if (g->program->extents[axes->at[i]] == 0 && size_of_domain(g->program, axes->at[i])->is_constant)
            count = 1;
    Kind kind = kind_of_loop(g, *axes, count);
    Domain axis = axes->at[0];
    bool is_huge = shows(g, SHIFTED_RANGES, 3);
    bool is_shifted = is_huge || (is_window(g, axis) ? chance(g, 50) : shows(g, SHIFTED_RANGES, 4));
    Scope outer = count > 1    ? open_flattened(g, kind, axes->at, count)
                  : is_shifted ? open_shifted(g, kind, axis, is_huge)
                               : open_range(g, kind, axis, range_within(g, axis));
    for (; count > 0; count--) {
        g->scope.repeats *= (double)g->program->extents[axes->at[0]];
        *axes = without(*axes, 0);
    }
    return outer;
}

static void grow_level(Grower *g, Axes axes, Work work) {
    Scope outer = open_level(g, &axes);
    for (int i = 0; i < work.fed_count; i++) claim_accumulator(g, work.fed[i], true);
    grow_iteration(g, axes, work);
    close_block(g, outer);
}

/* ---- Statements without loops ---- */

static Node *with_result(Grower *g, Node *value, Variable *result, bool may_divide) {
    if (!result || is_record(value->type) || value->type == BOOL || chance(g, 15)) return value;
    Operator op = may_divide && is_real(value->type) && chance(g, 40) ? OVER : chance(g, 70) ? MINUS : TIMES;
    return operation_of(g, op, value, conversion_of(g, reading_of_part(g, result, 0), value->type));
}

/* Now and then divides by what no loop changes. Its reciprocal, or a quotient, may be too large or too small.
 */
static Node *maybe_divided(Grower *g, Node *value) {
    if (value->type != F32 || !chance(g, 25)) return value;
    bool is_power = chance(g, 35);
    int exponent = chance(g, 50) ? between(g, -6, 6) : between(g, 95, 126) * (chance(g, 50) ? 1 : -1);
    Scalar size = {.f = ldexp(is_power ? 1 : draw_real(&g->seed, 0.1, 1), exponent + chance(g, 50))};
    if (chance(g, 25)) size.f = -size.f;
    Node *divisor = add_node(g->program, (Node){LITERAL, F32, .literal = converted(size, F64, F32)});
    if (!is_power && chance(g, 80)) {
        Variable *parameter = add_variable(g->program, (Variable){.storage = BY_VALUE, .type = F32});
        encode_value(F32, (Value){.part = {divisor->literal}}, parameter->initial);
        divisor = reading_of(g, parameter, NULL);
    }
    return operation_of(g, OVER, value, divisor);
}

static void add_if(Grower *g, Node *condition, Node statement) {
    if (condition) statement = (Node){IF, .operands = {condition}, .body = add_node(g->program, statement)};
    add_statement(g, statement);
}

/* It stands for the exp(x - top) of a softmax, and its sums are exact. */
static Node *made_costly(Grower *g, Node *value) {
    Node *whole = conversion_of(g, value, I32);
    Node *exponent = operation_of(g, BIT_AND, whole, literal_of(g, I32, 3));
    return g->nests.costly = operation_of(g, POWER_OF_TWO, conversion_of(g, exponent, value->type), NULL);
}

static Node *maybe_costly_again(Grower *g, Type type, int percent) {
    Node *value =
        g->nests.costly && !is_record(type) && chance(g, percent) ? another_like(g, g->nests.costly) : NULL;
    return value ? conversion_of(g, value, type) : NULL;
}

/* Only a sum that rounds can show other bits in another variant. */
static Node *random_item(Grower *g, const Variable *accumulator) {
    Type type = accumulator->type;
    if (accumulator->reducer->op == PLUS && is_real(type) && !accumulator->is_read_later && chance(g, 50))
        return conversion_of(g, nest_input(g, type, false), type);
    return random_operand(g, accumulator->reducer, type);
}

static void grow_feed_at(Grower *g, Node *place, Variable *result) {
    const Variable *accumulator = place->variable;
    Node *guard = shows(g, CONDITIONS, 8) ? random_expression(g, BOOL, 1) : NULL;
    g->nests.guard = &guard;
    g->needs_tame_inputs = accumulator->is_read_later;
    bool is_product = accumulator->reducer->op == TIMES;
    Node *value = is_product ? NULL : maybe_costly_again(g, accumulator->type, 30);
    if (!value) value = random_item(g, accumulator);
    g->needs_tame_inputs = false;
    g->nests.guard = NULL;
    if (!is_product) value = with_result(g, value, result, false);
    if (!is_product && !accumulator->is_read_later) value = maybe_divided(g, value);
    if (accumulator->is_read_later && accumulator->rank == 0 && is_real(value->type) && !is_product &&
        !guard && chance(g, 35))
        value = made_costly(g, value);
    add_feed_or_scan(g, guard, (Node){FEED, .operands = {place, value}});
}

/* Float sums are where a grouping shows. One that is read later must have one right value. */
static Variable describe_accumulator(Grower *g, bool is_array, bool is_read_later) {
    Variable description = {
        .storage = CHANGEABLE, .type = chance(g, 80) ? F32 : F64, .reducer = &reducer_table[SUM]};
    if (chance(g, 60)) {
        do description = random_accumulator(g, is_array, is_array);
        while (is_read_later && description.reducer->source && !description.reducer->combine);
    }
    description.is_read_later = is_read_later;
    return description;
}

/* A `for` that carries a variable, and feeds an element at each step. The lengths lie on either side of what
 * is unrolled. */
static void grow_recurrence(Grower *g, Variable *result) {
    enum { MOST_STEPS = 200000 };
    static const int lengths[] = {1, 3, 8, 16, 17, 40, 64, 65, 100};
    int length = DRAW_FROM(&g->seed, lengths);
    if (g->scope.repeats * length > MOST_STEPS) length = 2;
    Variable description = describe_accumulator(g, true, false);
    Domain steps = description.dimensions[0] = constant_domain(g->program, length);
    bool is_clamped = chance(g, 15);
    description.is_fed_regularly = description.reducer == &reducer_table[SUM] && !is_clamped;
    description.is_hidden = true;
    Node *place = place_of(g, new_output(g, description));
    Variable *state = declare(g, (Variable){.storage = CHANGEABLE, .type = I32, .is_hidden = true},
                              random_expression(g, I32, 1));
    Range range = whole_axis(g, steps);
    if (chance(g, 15)) range.begin = literal_of(g, I64, 1);
    if (is_clamped) range.end = operation_of(g, LEAST, random_expression(g, I64, 1), range.end);
    range.is_regular = !is_clamped;
    Scope outer = open_range(g, FOR, steps, range);
    g->scope.repeats *= length;
    place->operands[0] = reading_of(g, last_local(g), NULL);
    add_statement(g, (Node){STORE, .op = PLUS, .operands = {place_of(g, state), literal_of(g, I32, 1)}});
    if (chance(g, 15)) add_if(g, random_expression(g, BOOL, 1), (Node){.kind = BREAK});
    Node *low_bits = operation_of(g, BIT_AND, reading_of(g, state, NULL), literal_of(g, I32, 3));
    Node *condition = operation_of(g, ABOVE, low_bits, literal_of(g, I32, 0));
    Scope loop = open_block(g, &add_statement(g, (Node){IF, .operands = {condition}})->body);
    grow_feed_at(g, place, result);
    close_block(g, loop);
    close_block(g, outer);
}

static void grow_array_feed(Grower *g, Variable *result) {
    if (!g->nests.is_batch && !g->scan_percent && chance(g, 12)) {
        grow_recurrence(g, result);
        return;
    }
    Node *place = nest_accumulator_array(g, describe_accumulator(g, true, g->nests.declarations != NULL));
    grow_feed_at(g, place, result);
    if (chance(g, 15)) grow_feed_at(g, copy_of(g, place), result);
}

static Node store_to(Grower *g, Node *place, Variable *result) {
    bool updates =
        place->variable->storage == INOUT && !is_record(place->type) && place->type != BOOL && chance(g, 50);
    Node *value = updates ? NULL : maybe_inexact_value(g, place);
    if (value) return (Node){STORE, .operands = {place, value}};
    value = maybe_costly_again(g, place->type, 80);
    value = with_result(g, value ? value : random_expression(g, place->type, 2), result, true);
    return (Node){STORE, .op = updates ? PLUS : NO_OPERATOR, .operands = {place, maybe_divided(g, value)}};
}

/* Always, under an if, or in both of its arms. */
static void grow_nest_store(Grower *g, Variable *result) {
    Node *place = nest_output(g, chance(g, 35) ? F32 : chance(g, 92) ? any_memory_type(g) : BOX);
    Node *condition = chance(g, 12) || shows(g, CONDITIONS, 20) ? random_expression(g, BOOL, 1) : NULL;
    Node **added = g->scope.tail;
    add_if(g, condition, store_to(g, place, result));
    if (condition && chance(g, 50))
        (*added)->otherwise = add_node(g->program, store_to(g, copy_of(g, place), result));
}

static void grow_own_feed(Grower *g, Variable *accumulator, Variable *result) {
    Node *place = random_place(g, accumulator, PLACE);
    if (!accumulator->is_fed_regularly) {
        grow_feed_at(g, place, result);
        return;
    }
    Scope outer = open_elements(g, place);
    claim_accumulator(g, accumulator, true);
    grow_feed_at(g, place, result);
    close_block(g, outer);
}

static void do_work(Grower *g, const Work *work) {
    for (int i = 0; i < work->fed_count; i++)
        if (i == 0 || !g->scan_percent || chance(g, 50) || !maybe_chain(g, work->fed[i - 1], work->fed[i]))
            grow_own_feed(g, work->fed[i], work->result);
    for (int i = 0; i < work->arrays; i++) grow_array_feed(g, work->result);
    if (work->stores) grow_nest_store(g, work->result);
    if (work->places && g->scope.depth > 0) grow_placement(g);
}

/* A loop that stores, on one thread. */
static void grow_sequential_stores(Grower *g, Variable *result) {
    Domain steps = constant_domain(g->program, between(g, 2, g->scope.depth == 0 ? 12 : 3));
    Node *place = g->scope.depth == 0 ? NULL : nest_output(g, F32);
    Node *begin = literal_of(g, I64, 0);
    Scope outer = open_range(g, FOR, steps, (Range){begin, extent_of_domain(g, steps), .is_regular = true});
    if (!place) {
        Variable *step = last_local(g);
        place = place_of(g, new_output(g, (Variable){.type = any_number_type(g), .dimensions = {steps}}));
        place->operands[0] = reading_of(g, step, NULL);
    }
    add_statement(g, store_to(g, place, result));
    close_block(g, outer);
}

/* A let, or a var that a condition changes. */
static void grow_nest_local(Grower *g) {
    Variable description = {.storage = chance(g, 50) ? FIXED : CHANGEABLE};
    description.type = any_number_type(g);
    Variable *local = declare(g, description, random_expression(g, description.type, 1));
    if (local->storage == FIXED) return;
    Node *condition = random_expression(g, BOOL, 1);
    add_if(g, condition, store_to(g, place_of(g, local), NULL));
}

/* What makes a nest imperfect. */
static void grow_aside(Grower *g, Variable *result) {
    int roll = between(g, 0, 99);
    if (roll < 10 && g->scope.depth > 0) {
        grow_shared_row(g);
    } else if (roll < 40) {
        grow_nest_local(g);
    } else if (roll < 60 && g->scope.can_continue) {
        add_if(g, random_expression(g, BOOL, 1), (Node){.kind = CONTINUE});
    } else if (roll < 75) {
        grow_nest_store(g, result);
    } else if (roll < 88) {
        grow_array_feed(g, result);
    } else {
        grow_sequential_stores(g, result);
    }
}

/* ---- Iterations ---- */

static Variable *new_accumulator(Grower *g, bool is_read_later) {
    if (!g->nests.is_batch && chance(g, 12))
        return declare_own_accumulators(g, describe_accumulator(g, true, is_read_later));
    Variable description = describe_accumulator(g, false, is_read_later);
    bool is_output = g->scope.nesting == 1 && !description.reducer->lacks_identity && chance(g, 50);
    return is_output ? new_output(g, description) : declare_accumulator(g, description);
}

/* Several loops in one iteration need not have the same axes, or the same order. */
static Axes axes_of_pass(Grower *g, Axes axes) {
    if (axes.count > 1 && chance(g, 15)) axes = without(axes, between(g, 0, axes.count - 1));
    return chance(g, 15) ? shuffled(g, axes) : axes;
}

/* One reduction or, as in a norm or a softmax, several that each use the one before, and then a loop that
 * stores. The work of the loops around is done in the first of them, or with their result. */
static void grow_reductions(Grower *g, Axes axes, Work around) {
    bool has_room = g->statements_left > 0;
    int passes = has_room && chance(g, 30) ? 2 + chance(g, 15) : 1;
    bool stores = has_room && chance(g, passes > 1 ? 60 : 20);
    bool joins = around.fed_count + 2 <= MOST_FED && chance(g, 25);
    for (int pass = 0; pass < passes; pass++) {
        Work work = pass == 0 && joins ? around : (Work){.result = around.result};
        bool is_read_later = pass + 1 < passes || stores || (!is_idle(&around) && !joins);
        if (chance(g, g->scan_percent ? 25 : 15)) work.fed[work.fed_count++] = new_accumulator(g, false);
        Variable *result = work.fed[work.fed_count++] = new_accumulator(g, is_read_later);
        work.arrays += chance(g, 8);
        work.stores |= chance(g, 6);
        work.places |= g->scan_percent && !g->nests.is_batch && chance(g, 6);
        grow_level(g, axes_of_pass(g, axes), work);
        if (g->scope.depth == 0 && chance(g, g->program->processes > 1 ? 80 : 3)) grow_all_reduce(g);
        around.result = is_read_later ? result : NULL;
        if (shows(g, IMPERFECTIONS, 10)) grow_aside(g, around.result);
    }
    if (stores) grow_level(g, axes_of_pass(g, axes), (Work){.stores = true, .result = around.result});
    if (!joins) do_work(g, &around);
    g->nests.costly = NULL;
    if (around.result && chance(g, 60)) around.result->is_hidden = true;
}

static Scope open_plain_level(Grower *g, Axes *axes) {
    Domain axis = axes->at[0];
    Scope outer = open_range(g, FORALL, axis, chance(g, 8) ? partial_range(g, axis) : whole_axis(g, axis));
    g->scope.repeats *= (double)g->program->extents[axis];
    *axes = without(*axes, 0);
    return outer;
}

/* A loop for each axis. Unless they are to be plain, they have the program's features. */
static Scope open_levels(Grower *g, Axes axes, bool are_plain) {
    Scope outer = g->scope;
    for (int level = 0; axes.count > 0; level++) {
        Scope around = are_plain ? open_plain_level(g, &axes) : open_level(g, &axes);
        if (level == 0) outer = around;
    }
    return outer;
}

/* exp(item - top), or the sign of that difference. It is positive only if the loop that fed `top` left the
 * item out: by a condition, by its range, or for another item. */
static void grow_softmax(Grower *g, Axes axes) {
    bool takes_pairs = chance(g, 30);
    Variable *top = declare_accumulator(g, (Variable){.storage = CHANGEABLE,
                                                      .type = takes_pairs ? PAIR_F32 : F32,
                                                      .reducer = &reducer_table[takes_pairs ? ARGMAX : MAX]});
    bool are_plain = chance(g, 65);
    Scope outer = open_levels(g, axes, are_plain);
    claim_accumulator(g, top, true);
    Node *item = conversion_of(g, nest_input(g, F32, false), F32), *fed = item;
    if (takes_pairs)
        fed = add_node(g->program,
                       (Node){BUILD, PAIR_F32, .operands = {item, reading_of(g, last_local(g), NULL)}});
    Node *condition = chance(g, 15) ? random_expression(g, BOOL, 1) : NULL;
    add_if(g, condition, (Node){FEED, .operands = {place_of(g, top), fed}});
    close_block(g, outer);

    outer = open_levels(g, axes, are_plain);
    item = chance(g, 90) ? another_like(g, item) : NULL;
    if (!item) item = random_expression(g, F32, 1);
    Node *difference = operation_of(g, MINUS, item, reading_of_part(g, top, 0));
    grow_use_of(g, chance(g, 60) ? operation_of(g, EXP, difference, NULL)
                                 : operation_of(g, ABOVE, difference, literal_of(g, F32, 0)));
    close_block(g, outer);
}

static void grow_iteration(Grower *g, Axes axes, Work work) {
    if (g->statements_left > 0 && shows(g, IMPERFECTIONS, 10)) grow_aside(g, work.result);
    bool is_conditional = g->scope.nesting > 1 && shows(g, CONDITIONS, 5);
    Scope outer = g->scope;
    if (is_conditional)
        outer =
            open_block(g, &add_statement(g, (Node){IF, .operands = {random_expression(g, BOOL, 1)}})->body);
    int reducing_percent = !is_idle(&work)         ? 12
                           : axes.count <= 1       ? 100
                           : g->scope.nesting == 1 ? 20
                                                   : 100 / axes.count;
    if (axes.count == 0) {
        work.stores |= is_idle(&work);
        do_work(g, &work);
    } else if (chance(g, reducing_percent)) {
        if (chance(g, 18)) grow_softmax(g, axes);
        grow_reductions(g, axes, work);
    } else {
        grow_level(g, axes, work);
    }
    if (is_conditional) close_block(g, outer);
}

static Axes all_axes(const Grower *g) {
    Axes axes = {g->nests.axis_count, {0}};
    for (int i = 0; i < axes.count; i++) axes.at[i] = (Domain)(FIRST_AXIS + i);
    return axes;
}

/* ---- Attention ---- */

static Variable describe_simple_accumulator(Grower *g) {
    static const int reducers[] = {SUM, SUM, SUM, MIN, MAX};
    const Reducer *reducer = &reducer_table[DRAW_FROM(&g->seed, reducers)];
    return (Variable){
        .storage = CHANGEABLE, .type = chance(g, 50) ? F32 : any_number_type(g), .reducer = reducer};
}

/* A place at the variables of the loops around, in a new array. */
static Node *place_in_new(Grower *g, Variable description, Kind kind) {
    description.is_hidden = true;
    Node *place = place_of(g, new_parameter(g, description));
    place->kind = kind;
    for (int d = 0; d < place->variable->rank; d++)
        place->operands[d] = reading_of(g, index_of_domain(g, description.dimensions[d]), NULL);
    return place;
}

static void grow_weighted_feed(Grower *g, Variable *array, Axes axes, Variable *score) {
    Node *place = place_of(g, array);
    Scope outer = open_elements(g, place);
    claim_accumulator(g, array, true);
    Variable values = {
        .storage = INPUT, .type = array->type, .dimensions = {axes.at[0], axes.at[1], array->dimensions[0]}};
    add_statement(
        g, (Node){FEED, .operands = {place, with_result(g, place_in_new(g, values, READ), score, false)}});
    close_block(g, outer);
}

static void grow_copy_of_elements(Grower *g, Variable *array, Domain axis) {
    Node *reading = reading_of(g, array, NULL);
    Scope outer = open_elements(g, reading);
    Variable output = {.storage = OUTPUT, .type = array->type, .dimensions = {axis, array->dimensions[0]}};
    add_statement(g, (Node){STORE, .operands = {place_in_new(g, output, PLACE), reading}});
    close_block(g, outer);
}

/* For each query, a loop over keys reduces a row to a score, which goes into a total and weighs a row of
 * values. Chance seldom brings all of that together. A width of 0 leaves the values out. */
static void grow_attention(Grower *g, Axes axes, int width) {
    Scope queries = open_range(g, FORALL, axes.at[0], whole_axis(g, axes.at[0]));
    g->scope.repeats *= (double)g->program->extents[axes.at[0]];
    Range range =
        width && chance(g, 50) ? whole_axis(g, axes.at[1]) : ragged_range(g, axes.at[1], last_local(g));
    Variable *total = declare_accumulator(g, describe_simple_accumulator(g)), *array = NULL;
    if (width) {
        Variable description = describe_simple_accumulator(g);
        description.dimensions[0] = constant_domain(g->program, width);
        description.is_hidden = description.is_fed_regularly = true;
        array = declare(g, description, NULL);
    }
    Scope keys = open_range(g, FORALL, axes.at[1], range);
    g->scope.repeats *= (double)g->program->extents[axes.at[1]];
    claim_accumulator(g, total, true);
    Variable description = describe_simple_accumulator(g);
    description.is_read_later = true;
    Variable *score = declare_accumulator(g, description);
    grow_level(g, without(without(axes, 0), 0), (Work){1, .fed = {score}});
    grow_own_feed(g, total, score);
    if (array) grow_weighted_feed(g, array, axes, score);
    score->is_hidden = true;
    g->nests.costly = NULL;
    close_block(g, keys);
    if (array) grow_copy_of_elements(g, array, axes.at[0]);
    close_block(g, queries);
}

static bool maybe_grow_attention(Grower *g, Axes axes) {
    enum { MOST_VALUES = 100000 };
    static const int widths[] = {0, 17, 32, 33, 64, 128};
    if (axes.count < 3 || !chance(g, axes.count == 3 ? 20 : 5)) return false;
    int width = DRAW_FROM(&g->seed, widths);
    const int64_t *extents = g->program->extents;
    grow_attention(g, axes, extents[axes.at[0]] * extents[axes.at[1]] * width > MOST_VALUES ? 0 : width);
    return true;
}

/* ---- Whole nests ---- */

/* As in an embedding bag. Each column of a segment has accumulators of its own for the segment's rows. In
 * softmax pooling, the segment first reduces those rows to a result that its columns use. */
static void grow_bag(Grower *g, Work work) {
    bool is_pooled = chance(g, 35), is_plain = chance(g, 65);
    Scope outer = open_levels(g, (Axes){is_pooled ? 1 : 2, {BAG_SEGMENTS, BAG_COLUMNS}}, is_plain);
    if (is_pooled) {
        work.result = new_accumulator(g, true);
        grow_level(g, (Axes){1, {BAG_ROWS}}, (Work){.fed_count = 1, .fed = {work.result}});
        open_levels(g, (Axes){1, {BAG_COLUMNS}}, is_plain);
    }
    if (shows(g, IMPERFECTIONS, 10)) grow_nest_local(g);
    grow_reductions(g, (Axes){1, {BAG_ROWS}}, work);
    close_block(g, outer);
}

static void grow_nest(Grower *g) {
    Axes axes = all_axes(g);
    int roll = between(g, 0, 99);
    Work work = {.arrays = roll < 25 ? between(g, 1, 3) : 0, .stores = roll >= 22 && roll < 32};
    work.places = g->scan_percent && roll >= 80;
    if (g->nests.has_bags)
        grow_bag(g, work);
    else if (!maybe_grow_attention(g, axes))
        grow_iteration(g, chance(g, 55) ? shuffled(g, axes) : axes, work);
    if (g->program->processes > 1) grow_all_reduce(g);
}

/* A later nest may read what an earlier one wrote, in place of its inputs. */
void grow_nests(Grower *g) {
    Nests *nests = &g->nests;
    if (nests->is_batch) {
        grow_level(g, all_axes(g), (Work){.arrays = chance(g, 15)});
        return;
    }
    if (chance(g, 20)) {
        nests->declarations = add_statement(g, (Node){.kind = BLOCK});
        grow_nest(g);
        nests->declarations = NULL;
        if (chance(g, 30)) grow_sequential_stores(g, NULL);
        memcpy(nests->readable, nests->written, sizeof nests->readable);
        nests->readable_count = nests->written_count;
        nests->written_count = 0;
    }
    grow_nest(g);
}
