/* How nests index their arrays. An access starts with a subscript for each of some axes, and a few of those
 * are then bent, joined or moved. The array's shape follows from them, so an index is out of range only where
 * the program is to fault. */
#include "tests/generator/grow.h"

#include <string.h>

typedef enum Purpose { TO_READ, TO_STORE, TO_FEED } Purpose;

typedef struct Subscript {
    Node *index;
    Domain domain;
} Subscript;

typedef struct Access {
    Purpose purpose;
    int rank;
    Subscript at[MOST_AXES + 1];
    bool is_regular; /* of the kinds that make an array of accumulators an ordinary reduction */
    Node *guard;     /* NULL, or what must hold for it to be in range */
} Access;

Variable *index_of_domain(const Grower *g, Domain domain) {
    for (int i = g->scope.visible - 1; i >= 0; i--)
        if (g->locals[i]->indexes == domain) return g->locals[i];
    return NULL;
}

static Node *with_literal(Grower *g, Operator op, Node *left, int64_t right) {
    return operation_of(g, op, left, literal_of(g, I64, right));
}

static Domain with_constant(Grower *g, Operator op, Domain left, int64_t right) {
    return derived_domain(g->program, op, left, constant_domain(g->program, right));
}

/* Another access to the same array draws it again, which makes stencils and interleaved fields. */
static Node *any_literal_up_to(Grower *g, int most) {
    Node *literal = literal_of(g, I64, between(g, 0, most));
    literal->op = most;
    return literal;
}

/* ---- One subscript ---- */

static Subscript reversed(Grower *g, Subscript old) {
    Node *last = with_literal(g, MINUS, extent_of_domain(g, old.domain), 1);
    return (Subscript){operation_of(g, MINUS, last, old.index), old.domain};
}

static Subscript offset(Grower *g, Subscript old) {
    int margin = between(g, 1, 4);
    return (Subscript){operation_of(g, PLUS, old.index, any_literal_up_to(g, margin)),
                       with_constant(g, PLUS, old.domain, margin)};
}

static Subscript strided(Grower *g, Subscript old) {
    int stride = between(g, 2, 4);
    Node *start = with_literal(g, TIMES, old.index, stride);
    return (Subscript){operation_of(g, PLUS, start, any_literal_up_to(g, stride - 1)),
                       with_constant(g, TIMES, old.domain, stride)};
}

static Subscript divided(Grower *g, Subscript old) {
    Domain divisor = (Domain)(FIRST_AXIS + between(g, 0, g->nests.axis_count - 1));
    if (g->program->extents[divisor] == 0 || chance(g, 40))
        divisor = constant_domain(g->program, between(g, 2, 8));
    Domain whole = derived_domain(g->program, OVER, old.domain, divisor);
    return (Subscript){operation_of(g, OVER, old.index, extent_of_domain(g, divisor)),
                       with_constant(g, PLUS, whole, 1)};
}

static Subscript gathered(Grower *g, Subscript old) {
    Domain table =
        chance(g, 50) ? old.domain : with_constant(g, PLUS, with_constant(g, OVER, old.domain, 3), 2);
    Variable *indices = new_indices(g, old.domain, 0, (int)g->program->extents[table] - 1);
    if (g->program->may_fault && indices->length > 0 && chance(g, 30))
        set_whole(indices, between(g, 0, (int)indices->length - 1), g->program->extents[table]);
    return (Subscript){conversion_of(g, reading_of(g, indices, old.index), I64), table};
}

/* Out of range at one end, unless the loop's range or a condition keeps away from that. */
static Subscript displaced(Grower *g, Subscript old) {
    return (Subscript){with_literal(g, chance(g, 50) ? PLUS : MINUS, old.index, 1), old.domain};
}

/* Different indices of a store stay different. Gives whether a subscript has changed. */
static bool bend(Grower *g, Access *access) {
    static const struct {
        Feature feature;
        Subscript (*apply)(Grower *g, Subscript old);
        bool is_one_to_one, is_regular;
    } bends[] = {{GATHERED, gathered, false, false},
                 {DIVIDED, divided, false, true},
                 {STRIDED, strided, true, false},
                 {OFFSET, offset, true, true},
                 {REVERSED, reversed, true, true}};
    bool is_bent = g->program->may_fault && chance(g, 25);
    Subscript *at = &access->at[between(g, 0, access->rank - 1)];
    if (is_bent) *at = displaced(g, *at);
    for (int i = 0; i < COUNT_OF(bends); i++) {
        if ((access->purpose == TO_STORE && !bends[i].is_one_to_one) || !shows(g, bends[i].feature, 10))
            continue;
        bool gathers_rows = bends[i].feature == GATHERED && chance(g, 50);
        at = &access->at[gathers_rows ? 0 : between(g, 0, access->rank - 1)];
        *at = bends[i].apply(g, *at);
        access->is_regular &= bends[i].is_regular;
        is_bent = true;
    }
    return is_bent;
}

/* ---- Two subscripts in one ---- */

static Node *both(Grower *g, Node *first, Node *second) {
    return first ? operation_of(g, AND_THEN, first, second) : second;
}

/* x[i + k], in an array that is long enough, or else clamped or guarded. A loop over a window such as -1..2
 * gives k as it is. */
static Subscript windowed(Grower *g, Access *access, Subscript old, Variable *window) {
    int style = between(g, 0, 2), stride = chance(g, 35) ? 2 : 1;
    if (stride > 1)
        old = (Subscript){with_literal(g, TIMES, old.index, stride),
                          with_constant(g, TIMES, old.domain, stride)};
    Node *step = reading_of(g, window, NULL);
    if (style == 0)
        return (Subscript){operation_of(g, PLUS, old.index, step),
                           derived_domain(g->program, PLUS, old.domain, window->indexes)};
    bool is_centred = step->kind == OPERATE && step->op == PLUS;
    Node *index = operation_of(g, PLUS, old.index, is_centred ? step->operands[0] : step);
    if (!is_centred && chance(g, 50)) index = with_literal(g, MINUS, index, 1);
    Node *extent = extent_of_domain(g, old.domain);
    if (style == 1) {
        index = with_literal(g, GREATEST, index, 0);
        return (Subscript){operation_of(g, LEAST, index, with_literal(g, MINUS, extent, 1)), old.domain};
    }
    access->guard = both(g, access->guard, with_literal(g, AT_LEAST, copy_of(g, index), 0));
    access->guard = both(g, access->guard, operation_of(g, BELOW, copy_of(g, index), extent));
    return (Subscript){index, old.domain};
}

static void remove_subscript(Access *access, int d) {
    memmove(&access->at[d], &access->at[d + 1], (size_t)(--access->rank - d) * sizeof *access->at);
}

static void slide_windows(Grower *g, Access *access) {
    for (int d = 0; d < access->rank; d++) {
        Domain window = is_axis(access->at[d].domain) ? g->nests.windows[access->at[d].domain] : NO_DOMAIN;
        for (int later = d + 1; later < access->rank; later++) {
            if (access->at[later].domain != window || chance(g, 15)) continue;
            access->at[d] = windowed(g, access, access->at[d], index_of_domain(g, window));
            remove_subscript(access, later);
        }
    }
}

/* x[r * n + c], or the variable of a loop over both. */
static void flatten_at(Grower *g, Access *access, int d, bool are_plain) {
    Subscript outer = access->at[d], inner = access->at[d + 1];
    Domain domain = derived_domain(g->program, TIMES, outer.domain, inner.domain);
    Variable *flat = are_plain ? index_of_domain(g, domain) : NULL;
    Node *start = operation_of(g, TIMES, outer.index, extent_of_domain(g, inner.domain));
    access->at[d] =
        (Subscript){flat ? reading_of(g, flat, NULL) : operation_of(g, PLUS, start, inner.index), domain};
    remove_subscript(access, d + 1);
}

/* ---- Whole accesses ---- */

/* A store has every parallel axis, and so no race. Leaving one out of a read is a broadcast, and out of a
 * feed a reduction. */
static Access plain_access(Grower *g, Purpose purpose) {
    Access access = {purpose, .is_regular = true};
    int kept_percent = purpose == TO_STORE ? 70 : purpose == TO_READ && chance(g, 70) ? 100 : 50;
    for (Domain axis = FIRST_AXIS; axis <= LAST_AXIS; axis++) {
        Variable *index = index_of_domain(g, axis);
        if (!index) continue;
        bool is_needed =
            (purpose == TO_STORE && index->is_parallel) || (g->nests.is_batch && axis == FIRST_AXIS);
        if (!is_needed && !chance(g, kept_percent)) continue;
        access.at[access.rank++] = (Subscript){reading_of(g, index, NULL), axis};
        access.is_regular &= index->is_regular;
    }
    return access;
}

/* A row needs no segment beside it, and may stand for one of a table. */
static void index_rows_of_bag(Grower *g, Access *access) {
    if (access->rank > 1 && access->at[1].domain == BAG_ROWS) remove_subscript(access, 0);
    if (access->at[0].domain != BAG_ROWS || access->purpose == TO_STORE || chance(g, 40)) return;
    access->at[0] = gathered(g, access->at[0]);
    access->is_regular = false;
}

static void swap_two(Grower *g, Access *access) {
    Subscript *first = &access->at[between(g, 0, access->rank - 1)], was = *first;
    Subscript *second = &access->at[between(g, 0, access->rank - 1)];
    *first = *second;
    *second = was;
}

static Access random_access(Grower *g, Purpose purpose, bool needs_rank) {
    Access access = plain_access(g, purpose);
    if (purpose == TO_READ) slide_windows(g, &access);
    if (g->nests.has_bags) index_rows_of_bag(g, &access);
    if (access.rank > 1 && shows(g, PERMUTED, 15)) swap_two(g, &access);
    bool is_bent = access.rank > 0 && bend(g, &access);
    if ((access.rank == 0 && needs_rank) || shows(g, INTERLEAVED, 10)) {
        int fields = between(g, 1, 4);
        access.at[access.rank++] =
            (Subscript){any_literal_up_to(g, fields - 1), constant_domain(g->program, fields)};
    }
    while (access.rank > MOST_RANK || (access.rank > 1 && shows(g, FLATTENED_INDICES, 15)))
        flatten_at(g, &access, between(g, 0, access.rank - 2), !is_bent && !access.guard);
    return access;
}

static Variable shaped_for(const Access *access, Variable description) {
    for (int d = 0; d < access->rank; d++) description.dimensions[d] = access->at[d].domain;
    description.is_hidden = access->rank > 0;
    return description;
}

static Node *place_at(Grower *g, Variable *array, const Access *access) {
    Node *place = place_of(g, array);
    for (int d = 0; d < access->rank; d++) place->operands[d] = access->at[d].index;
    return place;
}

static void remember(Node **list, int *count, Node *place) {
    if (place->variable->rank > 0 && *count < MOST_ACCESSES) list[(*count)++] = place;
}

/* ---- The same array again ---- */

static bool is_visible(const Grower *g, const Variable *local) {
    for (int i = 0; i < g->scope.visible; i++)
        if (g->locals[i] == local) return true;
    return false;
}

static bool is_in_scope(const Grower *g, const Node *node) {
    const Variable *variable = node->variable;
    if (variable && variable->storage == CHANGEABLE && !is_visible(g, variable)) return false;
    if (variable && variable->storage == FIXED &&
        !(variable->indexes && index_of_domain(g, variable->indexes)))
        return false;
    for (int i = 0; i < MOST_OPERANDS && node->operands[i]; i++)
        if (!is_in_scope(g, node->operands[i])) return false;
    return true;
}

static Node *reindexed(Grower *g, const Node *node) {
    if (node->kind == LITERAL && node->op) return any_literal_up_to(g, node->op);
    if (node->variable && node->variable->storage == FIXED)
        return reading_of(g, index_of_domain(g, node->variable->indexes), NULL);
    Node *copy = add_node(g->program, *node);
    for (int i = 0; i < MOST_OPERANDS && copy->operands[i]; i++)
        copy->operands[i] = reindexed(g, copy->operands[i]);
    return copy;
}

Node *another_like(Grower *g, const Node *expression) {
    return is_in_scope(g, expression) ? reindexed(g, expression) : NULL;
}

static Node *known_input(Grower *g, Type type, bool tame_only) {
    const Node *found = NULL;
    for (int i = 0, count = 0; i < g->nests.readable_count; i++) {
        const Node *place = g->nests.readable[i];
        const Variable *array = place->variable;
        bool suits = is_record(type) ? array->type == type : !is_record(array->type);
        if (suits && (array->is_tame || !tame_only) && is_in_scope(g, place) && between(g, 0, count++) == 0)
            found = place;
    }
    if (!found) return NULL;
    Node *reading = reindexed(g, found);
    reading->kind = READ;
    return reading;
}

static void look_for_choice(const Node *node, void *found) {
    *(bool *)found |= node->kind == LITERAL && node->op;
}

static Node *maybe_with_neighbours(Grower *g, Node *reading) {
    bool has_neighbours = false;
    visit_tree(reading, look_for_choice, &has_neighbours);
    if (!has_neighbours || is_record(reading->type) || reading->type == BOOL || !is_in_scope(g, reading))
        return reading;
    Node *all = reading;
    for (int count = between(g, 0, 2); count > 0; count--) {
        Operator op = all == reading && chance(g, 40) ? TIMES : PLUS;
        all = operation_of(g, op, all, reindexed(g, reading));
    }
    return all;
}

/* ---- Reads, stores and feeds ---- */

static Node *guarded(Grower *g, Node *reading, Node *guard) {
    if (!g->nests.guard || chance(g, 40))
        return choice_of(g, guard, reading, literal_of(g, reading->type, 0));
    *g->nests.guard = both(g, *g->nests.guard, guard);
    return reading;
}

Node *nest_input(Grower *g, Type type, bool tame_only) {
    Node *reading = chance(g, 55) ? known_input(g, type, tame_only) : NULL;
    if (reading) return maybe_with_neighbours(g, reading);
    Access access = random_access(g, TO_READ, is_record(type));
    Variable description = {
        .storage = access.rank ? INPUT : BY_VALUE, .type = type, .is_tame = tame_only || chance(g, 15)};
    if (access.rank > 0 && !is_record(type) && (chance(g, 8) || shows(g, NARROW_INPUTS, 18)))
        description.type =
            (Type)(is_real(type) && chance(g, 70) ? between(g, F16, F8E5M2) : between(g, I8, U16));
    reading = place_at(g, new_parameter(g, shaped_for(&access, description)), &access);
    reading->kind = READ;
    if (access.guard) return guarded(g, reading, access.guard);
    remember(g->nests.readable, &g->nests.readable_count, reading);
    return maybe_with_neighbours(g, reading);
}

Node *nest_output(Grower *g, Type type) {
    Access access = random_access(g, TO_STORE, false);
    Node *place = place_at(g, new_output(g, shaped_for(&access, (Variable){.type = type})), &access);
    remember(g->nests.written, &g->nests.written_count, place);
    return place;
}

/* A global one shows only through the nests that read it. */
Node *nest_accumulator_array(Grower *g, Variable description) {
    Access access = random_access(g, TO_FEED, true);
    description = shaped_for(&access, description);
    description.is_fed_regularly = access.is_regular;
    Node *declarations = g->nests.declarations;
    Variable *array;
    if (declarations && !is_record(description.type) && chance(g, 50)) {
        description.storage = GLOBAL;
        array = add_variable(g->program, description);
        declarations->body =
            add_node(g->program, (Node){DECLARE, .variable = array, .next = declarations->body});
    } else {
        array = new_output(g, description);
    }
    Node *place = place_at(g, array, &access);
    remember(g->nests.written, &g->nests.written_count, place);
    return place;
}
