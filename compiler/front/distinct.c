/* `distinct` and `find`. The name stands for the array of its keys, which only what is here may reach. */
#include "compiler/front/checker.h"
#include "compiler/front/legality.h"
#include "compiler/ir/keys.h"

#include <string.h>

/* ---- The declaration ---- */

bool names_distinct(Checker *c, const TypeExpr *type) {
    return type && !strcmp(type->word.name->text, "distinct") && !find_type_symbol(c, type->word.name);
}

static const Type *check_key_type(Checker *c, const TypeExpr *type) {
    if (!type->argument.name || !type->size) {
        ERROR(c, type->span, "'distinct' needs the type of its keys, and how many there may be");
        HINT(c, "write 'distinct<%s, room>'; room that is not needed costs memory, but no time",
             type->argument.name ? type->argument.name->text : "i64");
        return NULL;
    }
    Shape key = resolve_word(c, type->argument, (Word){0});
    if (key.reducer) {
        ERROR(c, type->argument.span, "'%s' is a reducer, not a type", type->argument.name->text);
    } else if (key.type && key.type->size > MAX_KEY_BYTES) {
        ERROR(c, type->argument.span, "a key has at most %d bytes, and %s has %u", MAX_KEY_BYTES,
              key.type->name, key.type->size);
        HINT(c,
             "narrow its fields; or number some of them with a 'distinct' of their own, and use that number");
    } else {
        return loaded_type(key.type);
    }
    return NULL;
}

static Storage *declare_array(Checker *c, Word word, const char *field, const Type *element, Value room) {
    Storage *array = new_storage(c->program, STORAGE_GLOBAL,
                                 unit_format(c->unit, "%s%s", word.name->text, field), element);
    array->span = word.span;
    array->rank = 1;
    array->dimensions[0] = room;
    Stmt *stmt = build_stmt(at(c, word.span), OP_DECLARE);
    stmt->storage = array;
    stmt->text = "global";
    return array;
}

void check_distinct(Checker *c, const Statement *statement) {
    const TypeExpr *type = statement->type;
    Word word = statement->names.at[0];
    const Type *key = check_key_type(c, type);
    Storage *keys = NULL;
    if (type->is_array) {
        ERROR(c, type->span, "there are no arrays of 'distinct'");
        HINT(c, "use one, whose key is a struct of the index and your key");
    } else if (statement->value) {
        ERROR(c, statement->value->span, "'%s' cannot be given a value where it is declared",
              word.name->text);
        HINT(c, "it starts with no keys");
    } else if (key) {
        Value room = check_size(c, type->size);
        Storage *firsts = declare_array(c, word, ".first", scalar_type(I64), room);
        keys = declare_array(c, word, "", key, room);
        keys->firsts = firsts;
    }
    declare_local(c, word, storage_place(keys, false));
}

/* ---- Uses ---- */

const Place *distinct_named(Checker *c, const Expr *expr) {
    const Local *local = expr->kind == EXPR_NAME ? find_local(c, expr->word.name) : NULL;
    const Place *place = local ? &local->place : NULL;
    return place && place->storage && place->storage->firsts && is_whole_array(place) ? place : NULL;
}

Place refuse_distinct(Checker *c, const Expr *expr, const char *user) {
    const char *name = expr->word.name->text;
    if (user)
        ERROR(c, expr->span, "'%s' cannot take a 'distinct'", user);
    else
        ERROR(c, expr->span, "'%s' is a 'distinct', which is neither a value nor an array", name);
    HINT(c, "feed it with '<-'; after that loop it has '.count', '.key[g]', '.first[g]' and 'find(%s, key)'",
         name);
    return (Place){0};
}

Place check_distinct_field(Checker *c, const Place *distinct, const Expr *expr) {
    const char *field = expr->word.name->text;
    bool is_key = !strcmp(field, "key"), is_first = !strcmp(field, "first");
    if (!is_key && !is_first && strcmp(field, "count") != 0) {
        ERROR(c, expr->word.span, "a 'distinct' has no field '%s'", field);
        HINT(c, "its fields are count, key, first");
        return (Place){0};
    }
    Stmt *stmt = build_access(c, OP_COUNT_KEYS, distinct, expr->span);
    Operand count = add_results(c, stmt, scalar_type(I64));
    Place place = fixed_place(count, "counted from the feeds");
    if (is_key || is_first) {
        place = storage_place(is_key ? distinct->storage : distinct->storage->firsts, false);
        place.first = i64(0);
        place.length = count.leaves[0];
    }
    place.root = distinct->root;
    return place;
}

static Operand check_key(Checker *c, const Place *distinct, const Expr *expr) {
    return coerce(c, check_value(c, expr), distinct->type,
                  unit_format(c->unit, "a key for '%s'", name_of_place(distinct)));
}

void check_key_feed(Checker *c, const Place *distinct, const Statement *statement) {
    Operand key = check_key(c, distinct, statement->value);
    const Loop *loop = c->frame->loop;
    while (loop && !is_parallel_loop(loop->stmt)) loop = loop->outer;
    if (!loop) {
        ERROR(c, statement->target->span, "'%s' can be fed only in a forall", name_of_place(distinct));
        HINT(c, "that loop's variable orders the keys, just as that of a 'for' would");
    }
    if (!key.kind || !loop || !loop->variable.type) return;
    Stmt *feed = build_access(c, OP_ADD_KEY, distinct, statement->target->span);
    add_operand(&c->frame->builder, feed, loop->variable);
    add_leaves(c, &feed->operands, key);
}

Operand check_find(Checker *c, const Expr *call) {
    const Expr *first = call->operands.at[0];
    const Place *distinct = distinct_named(c, first);
    if (!distinct) {
        if (!distinct_named(c, call->operands.at[1]) && !check_place(c, first).kind) return INVALID;
        ERROR(c, first->span, "the first argument of 'find' must be a 'distinct'");
        HINT(c,
             "declare 'global seen: distinct<i64, room>;', feed it in a forall, and call 'find(seen, key)'");
        return INVALID;
    }
    Operand key = check_key(c, distinct, call->operands.at[1]);
    if (!key.kind) return INVALID;
    Stmt *find = build_access(c, OP_FIND, distinct, call->span);
    add_leaves(c, &find->operands, key);
    return add_results(c, find, scalar_type(I64));
}

/* ---- The rules for the loop that feeds it ---- */

typedef struct Rules {
    Unit *unit;
    const Storage *keys;
    const Stmt *feed;     /* the first in the text */
    const Stmt **leaving; /* by SCOPE, LOOP or FOR: a feed that a BREAK out of it may follow */
    bool is_broken;
} Rules;

static bool breaks_rule(Rules *r, const Stmt *stmt, const char *problem, const char *hint) {
    if (r->is_broken) return false;
    unit_error(r->unit, stmt->span, "'%s' %s", r->keys->name, problem);
    unit_hint(r->unit, "%s", hint);
    return r->is_broken = true;
}

/* Gives a feed that the iteration may have made by the end of the block; `fed` is one before it. */
static const Stmt *follow_feeds(Rules *r, Block block, const Stmt *fed) {
    EACH_STMT (stmt, block) {
        bool is_own = stmt->op == OP_ADD_KEY && stmt->storage == r->keys;
        if (is_own && fed &&
            breaks_rule(r, stmt, "may be fed twice in one iteration",
                        "give each key an iteration of its own: loop over '0..2 * n', and pick by 'i % 2'"))
            unit_note(r->unit, fed->span, "it may have been fed here");
        if (is_own) fed = stmt;
        if (stmt->op == OP_BREAK) {
            if (fed) r->leaving[stmt->target->id] = fed;
            return NULL;
        }
        if (!has_children(stmt)) continue;
        const Stmt *after = follow_feeds(r, stmt->body, fed);
        if (after && !fed && (stmt->op == OP_FOR || stmt->op == OP_LOOP))
            breaks_rule(
                r, after, "may be fed twice in one iteration, by this inner loop",
                "give each key an iteration of its own: loop over '0..m * n', and use 'i / n' and 'i % n'");
        if (!after && stmt->op != OP_SCOPE)
            after = follow_feeds(r, stmt->otherwise, fed);
        else
            follow_feeds(r, stmt->otherwise, fed);
        fed = after ? after : r->leaving[stmt->id];
    }
    return fed;
}

static const Stmt *find_use(Block block, const Storage *keys, bool is_feed) {
    const Stmt *found = NULL;
    for (const Stmt *stmt = block.first; stmt && !found; stmt = stmt->next) {
        bool is_use = stmt->op != OP_DECLARE && (stmt->storage == keys || stmt->storage == keys->firsts);
        if (is_use && (stmt->op == OP_ADD_KEY) == is_feed) return stmt;
        found = find_use(stmt->body, keys, is_feed);
        if (!found) found = find_use(stmt->otherwise, keys, is_feed);
    }
    return found;
}

static void check_feeding_loop(Rules *r, const Stmt *loop) {
    const Stmt *feed = find_use(loop->body, r->keys, true), *read = find_use(loop->body, r->keys, false);
    if (!feed) return;
    if (r->feed && breaks_rule(r, feed, "is fed by a second forall",
                               "join the loops: go over '0..m + n', and pick the key by 'i < m'"))
        unit_note(r->unit, r->feed->span, "the first feeds it here");
    r->feed = feed;
    if (has_parallel_loop(loop->body))
        breaks_rule(
            r, feed, "must be fed by a forall with no other around or inside it",
            "one variable must order the keys: loop over '0..m * n', and use 'i / n' and 'i % n'; or store "
            "the keys in an array first");
    if (read &&
        breaks_rule(r, read, "cannot be read inside the forall that feeds it",
                    "its keys are numbered only after the loop: read it there, or in a second forall"))
        unit_note(r->unit, feed->span, "it is fed here");
    follow_feeds(r, loop->body, NULL);
}

static void check_feeding_loops(Rules *r, Block block) {
    EACH_STMT (stmt, block) {
        if (is_parallel_loop(stmt)) {
            check_feeding_loop(r, stmt);
            continue;
        }
        check_feeding_loops(r, stmt->body);
        check_feeding_loops(r, stmt->otherwise);
    }
}

void check_distinct_rules(Program *program, const Kernel *kernel) {
    Unit *unit = program->unit;
    uint32_t size = program->numbering.statement_count;
    Storages all = storages_where(unit, kernel->body, declares_distinct);
    EACH (Storage *, keys, all) {
        spend(program, (uint64_t)FOLDED_STEPS * size, (*keys)->span);
        check_feeding_loops(
            &(Rules){.unit = unit, .keys = *keys, .leaving = NEW_ARRAY(unit, const Stmt *, size)},
            kernel->body);
    }
}
