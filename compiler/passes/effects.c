#include "compiler/passes/effects.h"

enum { READS = READ_IN_LOOP | READ_BY_THREADS, FETCHES = FETCH_IN_LOOP | FETCH_BY_THREADS };
enum { COMPARISON_STEPS = 3 };

/* What must wait for each kind. The user puts the barriers between accesses of single threads. */
static const struct {
    unsigned earlier, later;
} conflicts[] = {
    {READ_IN_LOOP, WRITE_IN_LOOP | WRITE_ONCE | WRITE_BY_THREADS | ATOMIC_EFFECTS},
    {WRITE_IN_LOOP, READS | WRITE_IN_LOOP | WRITE_ONCE | WRITE_BY_THREADS | ATOMIC_EFFECTS},
    {READ_BY_THREADS, WRITE_IN_LOOP | WRITE_ONCE | ATOMIC_EFFECTS},
    {WRITE_BY_THREADS, READ_IN_LOOP | WRITE_IN_LOOP | WRITE_ONCE},
    {WRITE_ONCE, READS | WRITE_IN_LOOP | WRITE_BY_THREADS | ATOMIC_EFFECTS},
    {ATOMIC_EFFECTS, READS | WRITE_IN_LOOP | WRITE_ONCE | FETCH_IN_LOOP | USE_VALUE},
    {FEED_IN_LOOP, FETCHES},
    {FETCH_IN_LOOP, ATOMIC_EFFECTS},
    {FETCH_BY_THREADS, FEED_IN_LOOP},
    {LEAVE_PARTIALS, USE_VALUE},
};

static bool add_effect(Program *program, Effects *effects, Effect effect) {
    spend(program, (uint64_t)COMPARISON_STEPS * effects->count, (Span){0});
    EACH (Effect, known, *effects) {
        if (known->storage != effect.storage || known->loop != effect.loop) continue;
        unsigned before = known->kinds;
        known->kinds |= effect.kinds;
        return known->kinds != before;
    }
    PUSH(program->unit, *effects, effect);
    return true;
}

bool join_effects(Program *program, Effects *effects, Effects more) {
    bool has_grown = false;
    EACH (Effect, effect, more) has_grown |= add_effect(program, effects, *effect);
    return has_grown;
}

static unsigned kind_of_atomic(const Stmt *stmt, bool is_in_loop) {
    if (stmt->results.count) return is_in_loop ? FETCH_IN_LOOP : FETCH_BY_THREADS;
    return is_in_loop || stmt->is_once ? FEED_IN_LOOP : FEED_BY_THREADS;
}

static unsigned kind_for_scalar(const Stmt *stmt, bool is_in_loop) {
    const Storage *storage = stmt->storage;
    if (storage->uses.host_fold || stmt->op == OP_REDUCE_AND_BROADCAST) return 0;
    if (stmt->op == OP_ACCUMULATE || stmt->op == OP_GRID_REDUCE) return kind_of_atomic(stmt, is_in_loop);
    if (stmt->op != OP_FEED) return USE_VALUE;
    if (is_in_loop) return LEAVE_PARTIALS;
    return storage->reducer->is_commutative && !storage->uses.is_fetched ? 0 : USE_VALUE;
}

static unsigned kind_of(const Stmt *stmt, bool is_in_loop) {
    StorageKind kind = stmt->storage->kind;
    if (is_grid_scalar(stmt->storage)) return kind_for_scalar(stmt, is_in_loop);
    if (kind == STORAGE_INPUT || kind == STORAGE_LOCAL || kind == STORAGE_SHARED || stmt->op == OP_DECLARE)
        return 0;
    switch (stmt->op) {
    case OP_RUNS: return READ_IN_LOOP;
    case OP_ADD_KEY:
    case OP_SET_BIT: return WRITE_IN_LOOP;
    case OP_ALL_REDUCE:
    case OP_FIND:
    case OP_LOAD: return is_in_loop ? READ_IN_LOOP : READ_BY_THREADS;
    case OP_GATHER: return 0; /* a launch ends before it, and a barrier follows */
    case OP_STORE: return is_in_loop ? WRITE_IN_LOOP : stmt->is_once ? WRITE_ONCE : WRITE_BY_THREADS;
    default:
        return !stmt->is_exclusive ? kind_of_atomic(stmt, is_in_loop)
               : is_in_loop        ? WRITE_IN_LOOP
                                   : WRITE_ONCE;
    }
}

static void collect(Program *program, Effects *effects, Stmt *stmt, Stmt *loop) {
    unsigned kind = stmt->storage ? kind_of(stmt, loop != NULL) : 0;
    if (kind)
        add_effect(program, effects, (Effect){stmt->storage, kind == LEAVE_PARTIALS ? loop : NULL, kind});
    if (is_parallel_loop(stmt) && !loop) loop = stmt;
    if (stmt->op == OP_RUNS || (is_parallel_loop(stmt) && stmt != loop))
        add_effect(program, effects, (Effect){NULL, loop, LEAVE_PARTIALS});
    EACH_STMT (child, stmt->body) collect(program, effects, child, loop);
    EACH_STMT (child, stmt->otherwise) collect(program, effects, child, loop);
}

void add_effects_of(Program *program, Effects *effects, Stmt *stmt) {
    collect(program, effects, stmt, NULL);
}

static bool conflict(const Effect *earlier, const Effect *later) {
    if (earlier->loop && earlier->loop == later->loop) return true;
    if (!earlier->storage || earlier->storage != later->storage) return false;
    /* Partials are folded in the order of the text, which a loop around two feeding loops would upset. */
    if (earlier->loop && later->loop)
        return earlier->loop->id > later->loop->id && !earlier->storage->reducer->is_commutative;
    for (size_t i = 0; i < COUNT_OF(conflicts); i++)
        if ((earlier->kinds & conflicts[i].earlier) && (later->kinds & conflicts[i].later)) return true;
    return false;
}

bool effects_conflict(Program *program, Effects earlier, Effects later) {
    spend(program, (uint64_t)COMPARISON_STEPS * earlier.count * later.count, (Span){0});
    EACH (Effect, second, later)
        EACH (Effect, first, earlier)
            if (conflict(first, second)) return true;
    return false;
}

bool stores_once_in_both(Effects earlier, Effects later) {
    EACH (Effect, second, later)
        EACH (Effect, first, earlier)
            if (first->storage == second->storage && (first->kinds & second->kinds & WRITE_ONCE)) return true;
    return false;
}
