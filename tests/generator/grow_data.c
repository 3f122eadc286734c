/* Sizes and inputs. */
#include "tests/generator/grow.h"
#include "tests/generator/thresholds.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

Type any_number_type(Grower *g) {
    return (Type)between(g, I32, F64);
}
Type any_memory_type(Grower *g) {
    return chance(g, 60) ? any_number_type(g) : (Type)between(g, BOOL, F8E5M2);
}

static void set_item(Variable *variable, int64_t index, Value value) {
    encode_value(variable->type, value,
                 (char *)variable->initial + (size_t)index * bytes_of_type(variable->type));
}

void set_whole(Variable *variable, int64_t index, int64_t value) {
    set_item(variable, index, (Value){.part = {converted((Scalar){.i = value}, I64, variable->type)}});
}

static Scalar random_scalar(Grower *g, Type type, bool is_tame, int special_percent) {
    static const double special_reals[] = {NAN,   INFINITY, -INFINITY, -0.0,   0,
                                           1e-40, -1e-310,  3e38,      -1e300, 0x1p31};
    static const int64_t special_wholes[] = {0, -1, INT32_MIN, INT32_MAX, INT64_MIN, INT64_MAX};
    if (type == BOOL) return (Scalar){chance(g, 50)};
    bool special = !is_tame && chance(g, special_percent);
    if (is_real(type)) {
        double value = special   ? DRAW_FROM(&g->seed, special_reals)
                       : is_tame ? between(g, -32, 32) / 4.0
                                 : draw_real(&g->seed, -100, 200);
        return converted((Scalar){.f = value}, F64, type);
    }
    int64_t value = special   ? DRAW_FROM(&g->seed, special_wholes)
                    : is_tame ? between(g, 0, 20)
                              : (int64_t)draw_bits(&g->seed);
    return converted((Scalar){.i = value}, I64, type);
}

/* For finding long chains of f32 additions. Numbers of one binade with one fraction all round the same way,
 * and a chain that has met the rare large one loses each of them. */
static Scalar biased_real(Grower *g, Type type, double fraction) {
    bool is_large = type != F16 && between(g, 0, 5000) == 0;
    return converted((Scalar){.f = is_large ? 0x1p31 : between(g, 64, 127) + fraction}, F64, type);
}

/* Outputs get random contents too, so that a stray or missing store shows. */
Variable *new_parameter(Grower *g, Variable description) {
    Variable *variable = add_variable(g->program, description);
    if (variable->is_list) grow_member_lengths(g, variable);
    int special_percent = chance(g, 15) ? 3 : 0;
    bool is_biased =
        is_real(variable->type) && !variable->is_tame && chance(g, variable->length > 5000 ? 60 : 20);
    double fraction = draw_real(&g->seed, 0, 1);
    for (int64_t i = 0; i < variable->length; i++) {
        Value value = {0};
        for (int part = 0; part < part_count(variable->type); part++)
            value.part[part] = is_biased ? biased_real(g, variable->type, fraction)
                                         : random_scalar(g, part_type(variable->type, part),
                                                         variable->is_tame, special_percent);
        if (variable->type == AFFINE || variable->type == TRAIL)
            value.part[0].u |= 1; /* lest a chain die out */
        set_item(variable, i, value);
    }
    return variable;
}

Node *new_whole_parameter(Grower *g, Type type, int64_t value) {
    Variable *parameter = add_variable(g->program, (Variable){.storage = BY_VALUE, .type = type});
    set_whole(parameter, 0, value);
    return reading_of(g, parameter, NULL);
}

void maybe_raise_rank(Grower *g, Variable *description) {
    enum { MOST_ITEMS = 10000 }; /* before a dimension is added */
    Domain *dimensions = description->dimensions;
    if (dimensions[0] == NO_DOMAIN || !chance(g, g->is_ordinary ? 5 : 25)) return;
    while (dimensions[MOST_RANK - 1] == NO_DOMAIN && item_count(g->program, dimensions) <= MOST_ITEMS) {
        int at = between(g, description->count != NULL, MOST_RANK - 1);
        while (at > 0 && dimensions[at - 1] == NO_DOMAIN) at--;
        memmove(dimensions + at + 1, dimensions + at, (size_t)(MOST_RANK - 1 - at) * sizeof *dimensions);
        dimensions[at] = chance(g, 70) ? LAYERS : FOUR;
        if (chance(g, 25)) break;
    }
}

/* Each number of digits is about as likely as another. */
int any_magnitude(Grower *g, int most) {
    return (int)exp(draw_real(&g->seed, 0, log(most + 2))) - 1;
}

/* Long inputs go mostly to ordinary programs, which are cheap to run. */
static int random_length(Grower *g) {
    if (g->scan_percent && g->is_ordinary && chance(g, 25)) return length_for_scan(g, 70000);
    if (chance(g, 15)) return length_near_threshold(&g->seed, g->is_ordinary ? 50000 : 5000);
    if (chance(g, g->is_ordinary ? 30 : 8)) return between(g, 8200, 50000);
    if (chance(g, 8)) return between(g, 0, 3);
    if (chance(g, 40)) return between(g, 4, g->is_ordinary ? 5000 : 700);
    int edge = 1 << between(g, 5, g->is_ordinary ? 13 : 12);
    return edge + between(g, -1, 1);
}

typedef enum Pattern { EQUAL_PIECES, EVEN_PIECES, MIXED_PIECES, STRETCHES_OF_PIECES } Pattern;

/* `mean` may change, for the pieces that follow. */
static int next_piece(Grower *g, Pattern pattern, int *mean) {
    switch (pattern) {
    case EQUAL_PIECES: return *mean;
    case MIXED_PIECES: return between(g, 0, 1 << between(g, 0, chance(g, 90) ? 5 : 13));
    case STRETCHES_OF_PIECES:
        if (between(g, 0, 1000) < *mean + 10) *mean = 1 << between(g, 0, 11);
        return between(g, 0, 2 * *mean);
    default: return between(g, 0, 2 * *mean);
    }
}

/* Cuts 0..total into pieces. Returns their count; bounds has room for 2 * total + 4 items. */
static int cut_into_pieces(Grower *g, int total, int least, int *bounds) {
    static const int means[] = {1, 2, 4, 8, 16, 32, 33, 130, 600, 5000};
    static const Pattern patterns[] = {EQUAL_PIECES, EVEN_PIECES,  EVEN_PIECES,
                                       MIXED_PIECES, MIXED_PIECES, STRETCHES_OF_PIECES};
    Pattern pattern = DRAW_FROM(&g->seed, patterns);
    int mean = DRAW_FROM(&g->seed, means), count = 0;
    int long_piece_at = chance(g, total > 16000 ? 35 : 15) ? between(g, 0, total / 50) : total;
    if (total > 5000 && mean < 4 && !g->is_ordinary) mean = 4;
    for (bounds[0] = 0; bounds[count] < total || (count <= total && least == 0 && chance(g, 30)); count++) {
        int length = next_piece(g, pattern, &mean), left = total - bounds[count];
        if (length == 0) length = count < total ? least : 1;
        if (bounds[count] >= long_piece_at && left > 0) {
            length = left - between(g, 0, left / 50);
            long_piece_at = total;
        }
        bounds[count + 1] = bounds[count] + (length < left ? length : left);
    }
    return count;
}

static Variable *new_structure(Grower *g, const char *name, Type type, Domain domain) {
    Variable description = {
        .storage = INPUT, .type = type, .dimensions = {domain}, .is_hidden = domain != ITEMS};
    snprintf(description.name, sizeof description.name, "%s", name);
    return add_variable(g->program, description);
}

static Domain one_more(Grower *g, Domain domain) {
    return derived_domain(g->program, PLUS, domain, constant_domain(g->program, 1));
}

/* `offsets` cuts the items up; `begins` and `ends` may overlap, leave gaps and run backwards. */
static void grow_segments(Grower *g, const int *bounds) {
    static const Type types[] = {I32, I32, I64, U32};
    int count = (int)g->program->extents[SEGMENTS], total = (int)g->program->extents[ITEMS];
    Type type = DRAW_FROM(&g->seed, types);
    g->offsets = new_structure(g, "offsets", type, one_more(g, SEGMENTS));
    g->begins = new_structure(g, "begins", type, SEGMENTS);
    g->ends = new_structure(g, "ends", type, SEGMENTS);
    for (int s = 0; s <= count; s++) set_whole(g->offsets, s, bounds[s]);
    for (int s = 0; s < count; s++) {
        int begin = abs(bounds[s] + between(g, -3, 3)), end = abs(bounds[s + 1] + between(g, -3, 3));
        set_whole(g->begins, count - 1 - s, begin);
        set_whole(g->ends, count - 1 - s, end < total ? end : total);
    }
}

static void grow_keys(Grower *g, int *bounds) {
    static const Type types[] = {I32, I32, I64, U8, F32, F64, I16};
    int total = (int)g->program->extents[ITEMS], count = cut_into_pieces(g, total, 1, bounds);
    g->key = new_structure(g, "key", DRAW_FROM(&g->seed, types), ITEMS);
    for (int run = 0; run < count; run++)
        for (int i = bounds[run]; i < bounds[run + 1]; i++) set_whole(g->key, i, run % 5);
    for (int i = 0; i < total && is_real(g->key->type); i++)
        if (between(g, 0, 999) == 0) set_item(g->key, i, (Value){.part = {{.f = NAN}}});
}

/* Scattered, crowded on one index, or in stretches of one. */
static void grow_links(Grower *g, const char *name, Domain domain) {
    static const Type types[] = {I32, I32, I32, I64, U32};
    int last = (int)g->program->extents[domain] - 1, index = 0;
    int crowded_percent = chance(g, 25) ? 90 : 0, repeated_percent = chance(g, 25) ? 95 : 0;
    Variable *links = g->links[domain] = new_structure(g, name, DRAW_FROM(&g->seed, types), ITEMS);
    for (int i = 0; i < links->length; i++) {
        if (!chance(g, repeated_percent)) index = chance(g, crowded_percent) ? last / 2 : between(g, 0, last);
        set_whole(links, i, index);
    }
}

/* Those from `first` to `last` are in use, and in some programs most of them are constants. */
static void declare_sizes(Grower *g, Domain first, Domain last) {
    static const char *const names[LAST_SIZE] = {"n",  "m",  "rows", "columns", "k", "layers",
                                                 "n0", "n1", "n2",   "n3",      "n4"};
    int constant_percent = chance(g, 30) ? 65 : 0;
    for (Domain domain = ITEMS; is_size(domain); domain++) {
        bool is_used = domain >= first && domain <= last;
        Variable size = {.storage = SIZE, .type = I64, .is_hidden = domain != first};
        size.is_constant = is_used && g->program->extents[domain] >= 0 && chance(g, constant_percent);
        snprintf(size.name, sizeof size.name, "%s", names[domain - ITEMS]);
        set_whole(add_variable(g->program, size), 0, g->program->extents[domain]);
    }
}

void grow_sizes_and_structure(Grower *g) {
    static const int sides[] = {1, 2, 3, 4, 7, 8, 16, 31, 32, 33, 64, 128, 130, 512, 1000},
                     bins[] = {1, 2, 7, 7, 16, 33, 256, 300, 1024, 5000, 9000};
    int64_t *extents = g->program->extents;
    int total = random_length(g), side = DRAW_FROM(&g->seed, sides);
    if (total > g->most_items) total = any_magnitude(g, g->most_items);
    int *bounds = zeroed(2 * total + 4, sizeof *bounds);
    bool is_tall = chance(g, 50);
    extents[ITEMS] = total;
    extents[SEGMENTS] = cut_into_pieces(g, total, 0, bounds);
    extents[is_tall ? COLUMNS : ROWS] = side;
    extents[is_tall ? ROWS : COLUMNS] = (total + side - 1) / side;
    extents[BINS] = DRAW_FROM(&g->seed, bins);
    extents[LAYERS] = between(g, 1, 3);
    declare_sizes(g, ITEMS, LAYERS);
    grow_segments(g, bounds);
    grow_keys(g, bounds);
    grow_links(g, "groups", BINS);
    grow_links(g, "col", ITEMS);
    grow_links(g, "targets", SEGMENTS);
    free(bounds);
}

/* ---- Nests ---- */

static int items_of_nests(Grower *g) {
    int roll = between(g, 0, 99);
    int items = roll < 30 ? 2500 : roll < 62 ? 12000 : roll < 95 ? 70000 : 400000;
    return items < g->most_items ? items : g->most_items;
}

static int long_extent(Grower *g, int most) {
    if (g->scan_percent && chance(g, 35)) return length_for_scan(g, most);
    int roll = between(g, 0, 99);
    if (roll < 50) return length_near_threshold(&g->seed, most);
    if (roll < 60) return any_magnitude(g, most);
    int extent = between(g, most / 4, most);
    return roll < 85 && extent > 16 ? extent - extent % (4 << between(g, 0, 2)) : extent;
}

/* One axis is long, or else two are, and the others are short. The last is the long one more often than its
 * share. */
static void choose_lopsided_extents(Grower *g, int64_t *extents, int count, int room) {
    int longest = chance(g, 25) ? count - 1 : between(g, 0, count - 1);
    int second = chance(g, 50) ? between(g, 0, count - 1) : longest;
    for (int axis = 0; axis < count; axis++) {
        if (axis == longest) continue;
        extents[axis] = axis == second ? long_extent(g, 2 * (int)sqrt(room)) : between(g, 1, 5);
        if (extents[axis] > 1) room /= (int)extents[axis];
    }
    extents[longest] = long_extent(g, room + 8);
}

/* As in a batch of images. */
static void choose_even_extents(Grower *g, int64_t *extents, int count, int room) {
    for (int axis = 0; axis < count; axis++) {
        double extent = pow(room + 1, 1.0 / (count - axis)) * draw_real(&g->seed, 0.5, 1.5);
        extents[axis] = chance(g, 50) ? 1 << (int)log2(extent + 1) : (int)extent + 1;
        room /= (int)extents[axis];
    }
}

static void choose_features(Grower *g) {
    int *weights = g->nests.weights;
    bool has_all = chance(g, 25);
    for (Feature feature = 0; feature < FEATURE_COUNT; feature++) weights[feature] = has_all;
    for (int count = between(g, 0, 4); count > 0; count--) weights[between(g, 0, FEATURE_COUNT - 1)] = 5;
}

void grow_axes(Grower *g) {
    static const int counts[] = {1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 5};
    int count = g->nests.axis_count = DRAW_FROM(&g->seed, counts), room = items_of_nests(g);
    if (g->scan_percent && chance(g, 35)) count = g->nests.axis_count = between(g, 1 + g->nests.is_batch, 2);
    int64_t *extents = g->program->extents + FIRST_AXIS;
    choose_features(g);
    (chance(g, 25) ? choose_even_extents : choose_lopsided_extents)(g, extents, count, room);
    if (shows(g, EMPTY_RANGES, 6)) extents[between(g, 0, count - 1)] = 0;
    for (int axis = 0, window = count - 1; axis < window; axis++)
        if (extents[window] <= 8 && shows(g, WINDOWS, 30))
            g->nests.windows[FIRST_AXIS + axis] = (Domain)(FIRST_AXIS + window--);
    declare_sizes(g, FIRST_AXIS, (Domain)(FIRST_AXIS + count - 1));
}

/* Most rows are whole vectors. The features are those that a body can have and still take several columns. */
void grow_axes_of_bags(Grower *g) {
    static const Feature usual[] = {CONDITIONS, IMPERFECTIONS, NARROW_INPUTS};
    int64_t *extents = g->program->extents;
    int width = (1 + any_magnitude(g, 16)) * (chance(g, 25) ? 1 : chance(g, 35) ? 4 : 8);
    int rows = long_extent(g, items_of_nests(g) / (4 * width) + 8);
    extents[BAG_SEGMENTS] = 1 + any_magnitude(g, rows);
    extents[BAG_ROWS] = rows;
    extents[BAG_COLUMNS] = width;
    g->nests.axis_count = 3;
    g->nests.has_bags = true;
    if (chance(g, 25)) choose_features(g);
    for (int i = 0; i < COUNT_OF(usual); i++) g->nests.weights[usual[i]] = chance(g, 50) ? 4 : 0;
    g->nests.weights[SHIFTED_RANGES] = 0; /* all segments would have the same rows, and their updates race */
    declare_sizes(g, BAG_SEGMENTS, BAG_COLUMNS);
}

static Variable *new_integers(Grower *g, Domain domain) {
    Type type = chance(g, 65) ? I32 : I64;
    return add_variable(
        g->program, (Variable){.storage = INPUT, .type = type, .dimensions = {domain}, .is_hidden = true});
}

Variable *new_indices(Grower *g, Domain domain, int least, int most) {
    Variable *indices = new_integers(g, domain);
    for (int64_t i = 0; i < indices->length; i++)
        set_whole(indices, i, least < most && chance(g, 85) ? between(g, least, most) : most);
    return indices;
}

/* Pieces of a few times the mean at most, and now and then one with most of what is left. */
Variable *new_offsets(Grower *g, Domain pieces, Domain cut) {
    Variable *offsets = new_integers(g, one_more(g, pieces));
    int total = (int)g->program->extents[cut];
    for (int i = 1, at = 0; i < offsets->length; i++) {
        int left = total - at, mean = left / (int)(offsets->length - i);
        int length = between(g, 0, between(g, 0, (int)offsets->length) == 0 ? left : 2 * mean + 1);
        at += length < left ? length : left;
        set_whole(offsets, i, at);
    }
    return offsets;
}
