/* The types and reads of topk and bottomk. One may have 2,048 leaves, so it is read a place at a time. */
#include "compiler/front/checker.h"
#include "compiler/ir/notation.h"

enum { MAX_PLACES = 1024 };

/* 0 if it is invalid. */
static uint32_t check_places(Checker *c, const TypeExpr *type) {
    const char *name = type->word.name->text, *of = type->argument.name->text;
    if (!type->size) {
        ERROR(c, type->span, "'%s' needs the number of items that it keeps", name);
        HINT(c, "write '%s<%s, 8>'", name, of);
        return 0;
    }
    Value places = check_size_aside(c, type->size);
    if (!places.type) return 0;
    if (!is_constant(places)) {
        ERROR(c, type->size->span, "the number of items that '%s' keeps must be a constant", name);
        HINT(c, "declare 'const K = 8;', which '-D K=50' can change; or keep the most that you need, and "
                "read the first few");
        return 0;
    }
    if (integer_of(places) >= 1 && integer_of(places) <= MAX_PLACES) return (uint32_t)places.bits;
    ERROR(c, type->size->span, "'%s' keeps from 1 to %d items, not %lld", name, MAX_PLACES,
          (long long)integer_of(places));
    if (integer_of(places) > 0)
        HINT(c, "for more, select again among the items that come after the last one kept");
    return 0;
}

const Reducer *sized_selection(Checker *c, const Reducer *unsized, const TypeExpr *type) {
    uint32_t places = check_places(c, type);
    if (!places) return NULL;
    spend(c->program, c->selections.count, type->span);
    EACH (const Reducer *, known, c->selections)
        if ((*known)->pair == unsized->pair && (*known)->places == places) return *known;
    const Type *value = unsized->pair->fields[0].type;
    Field fields[] = {{.name = "value", .type = small_array_of(c, value, places, type->span)},
                      {.name = "index", .type = small_array_of(c, scalar_type(I64), places, type->span)}};
    Reducer *reducer = NEW(c->unit, Reducer);
    *reducer = *unsized;
    reducer->name =
        unit_format(c->unit, "%s<%s,%u>", builtin_reducer_of(unsized->kind)->name, value->name, places);
    reducer->type = struct_type(c->unit, reducer->name, fields, COUNT_OF(fields));
    reducer->places = places;
    PUSH(c->unit, c->selections, reducer);
    return reducer;
}

bool refuse_selection(Checker *c, const Reducer *reducer, const char *user, Span span) {
    if (!reducer->pair) return false;
    ERROR(c, span, "'%s' does not take a '%s'", user, builtin_reducer_of(reducer->kind)->name);
    HINT(
        c,
        "it is fed with '<-', usually in a forall, and read after that loop, as '.value[j]' and '.index[j]'");
    return true;
}

bool is_of_selection(const Place *place) {
    return place->kind == PLACE_STORAGE && place->storage->reducer && place->storage->reducer->places;
}

Operand load_selected(Checker *c, const Place *place) {
    const Reducer *reducer = place->storage->reducer;
    Builder *b = at(c, place->span);
    Value *leaves = new_leaves(c, place->type);
    for (uint32_t i = 0; i < place->type->leaf_count; i++) {
        uint32_t leaf = place->first_leaf + i;
        Stmt *load = build_access(c, OP_LOAD, place, place->span);
        add_operand(b, load, place->pick ? place->pick->index : i64(leaf % reducer->places));
        leaves[i] = add_results(c, load, reducer->pair).leaves[leaf / reducer->places];
    }
    return typed(place->type, leaves, place->span);
}
