/* Walks the kernel with the effects that no barrier has followed yet, and puts one before whatever conflicts
 * with them. Loops feed their ends back to their heads, so the walk repeats until nothing changes. */
#include "compiler/passes/effects.h"
#include "compiler/passes/passes.h"

typedef struct Flow {
    Effects pending;
    bool is_reached;
    bool is_alone; /* every path here has passed a FINISH */
} Flow;

/* What comes after a block. */
typedef struct Sequel {
    bool is_scalar;    /* one thread could run all of it, to the kernel's end */
    Effects divergent; /* of the code just after, where not all threads go and no barrier can stand */
} Sequel;

typedef struct Target {
    const Stmt *stmt;
    Sequel sequel;
    Flow exits;
    struct Target *outer;
} Target;

typedef struct Placer {
    Program *program;
    Unit *unit;
    Target *targets;
    Effects *back_edges; /* by loop: what is pending at the end of its body */
    bool has_changed;
} Placer;

static void join_flow(Program *program, Flow *into, Flow other) {
    if (!other.is_reached) return;
    into->is_alone = other.is_alone && (into->is_alone || !into->is_reached);
    into->is_reached = true;
    join_effects(program, &into->pending, other.pending);
}

static bool has_slots(const Effect *effect) {
    return effect->storage && is_grid_scalar(effect->storage) && (effect->kinds & ATOMIC_EFFECTS);
}

static void add_loop_in_order(Unit *unit, Stmts *loops, Stmt *loop) {
    EACH (Stmt *, known, *loops)
        if (*known == loop) return;
    PUSH(unit, *loops, loop);
    for (uint32_t at = loops->count - 1; at > 0 && loops->at[at - 1]->id > loop->id; at--) {
        loops->at[at] = loops->at[at - 1];
        loops->at[at - 1] = loop;
    }
}

static void settle(const Placer *p, Stmt *barrier, Flow *flow) {
    if (!barrier->settlement) barrier->settlement = NEW(p->unit, Settlement);
    Settlement *settlement = barrier->settlement;
    EACH (Effect, effect, flow->pending) {
        if (effect->loop && effect->storage) add_loop_in_order(p->unit, &settlement->loops, effect->loop);
        if (has_slots(effect) && !has_storage(settlement->slots, effect->storage))
            PUSH(p->unit, settlement->slots, effect->storage);
    }
    flow->pending = (Effects){0};
    flow->is_alone = barrier->op == OP_FINISH;
}

static void add_barrier(Placer *p, Block *block, Op op, Flow *flow) {
    Builder b = new_builder(p->program, block);
    settle(p, build_stmt(&b, op), flow);
    p->has_changed = true;
}

static void guard(Placer *p, Block *block, Flow *flow, Effects coming) {
    if (effects_conflict(p->program, flow->pending, coming)) add_barrier(p, block, OP_BARRIER, flow);
}

static bool is_barrier(const Stmt *stmt) {
    return stmt->op == OP_BARRIER || stmt->op == OP_FINISH || stmt->op == OP_SYNC_GRID ||
           stmt->op == OP_REDUCE_AND_BROADCAST;
}

static bool needs_threads(const Stmt *stmt, const void *context) {
    (void)context;
    if (is_parallel_loop(stmt) || op_info[stmt->op].class == CLASS_COLLECTIVE || stmt->op == OP_ACCUMULATE)
        return true;
    EACH (Value, result, stmt->results)
        if (result->reg->uniformity != UNIFORM) return true;
    return stmt->control != UNIFORM ||
           (stmt->op == OP_STORE && !stmt->is_once && stmt->storage->kind != STORAGE_LOCAL);
}

bool is_scalar(const Stmt *stmt) {
    return !needs_threads(stmt, NULL) && !any_stmt(stmt->body, needs_threads, NULL) &&
           !any_stmt(stmt->otherwise, needs_threads, NULL);
}

Stmt *start_of_scalar_end(Block block) {
    Stmt *start = NULL;
    EACH_STMT (stmt, block) start = !is_scalar(stmt) ? NULL : start ? start : stmt;
    return start;
}

static Target *find_target(const Placer *p, const Stmt *stmt) {
    Target *target = p->targets;
    while (target && target->stmt != stmt) target = target->outer;
    return target;
}

typedef struct Leaving {
    const Placer *placer;
    const Flow *flow;
} Leaving;

static void note_break(Stmt *stmt, void *context) {
    const Leaving *leaving = context;
    Target *target = stmt->op == OP_BREAK ? find_target(leaving->placer, stmt->target) : NULL;
    if (target) join_flow(leaving->placer->program, &target->exits, *leaving->flow);
}

/* Takes a statement as a whole, with no barrier inside. */
static void pass_over(const Placer *p, Stmt *stmt, Flow *flow) {
    Leaving leaving = {p, flow};
    if (!flow->is_alone) add_effects_of(p->program, &flow->pending, stmt);
    walk_stmt(stmt, note_break, &leaving);
    if (stmt->op == OP_BREAK && stmt->control == UNIFORM) *flow = (Flow){0};
}

static void place_in_block(Placer *p, Block *block, Flow *flow, Sequel sequel);

static void place_within(Placer *p, Stmt *stmt, Flow *flow, Sequel sequel) {
    Target target = {.stmt = stmt, .sequel = sequel, .outer = p->targets};
    p->targets = &target;
    if (stmt->op == OP_LOOP || stmt->op == OP_FOR) {
        join_effects(p->program, &flow->pending, p->back_edges[stmt->id]);
        if (stmt->op == OP_FOR) join_flow(p->program, &target.exits, *flow);
        place_in_block(p, &stmt->body, flow, (Sequel){0});
        p->has_changed |= join_effects(p->program, &p->back_edges[stmt->id], flow->pending);
    } else {
        Flow other = {0};
        if (stmt->op == OP_IF) join_flow(p->program, &other, *flow);
        place_in_block(p, &stmt->body, flow, sequel);
        place_in_block(p, &stmt->otherwise, &other, sequel);
        join_flow(p->program, &target.exits, *flow);
        join_flow(p->program, &target.exits, other);
    }
    p->targets = target.outer;
    *flow = target.exits;
}

static bool can_hold_barriers(const Stmt *stmt) {
    const Stmt *first = stmt->body.first ? stmt->body.first : stmt->otherwise.first;
    return first && first->control == UNIFORM && !is_parallel_loop(stmt);
}

static Effects divergent_after(const Placer *p, Stmt *next, Sequel sequel) {
    Effects effects = {0};
    for (; next && next->control != UNIFORM; next = next->next) add_effects_of(p->program, &effects, next);
    if (!next) join_effects(p->program, &effects, sequel.divergent);
    return effects;
}

static void place_at(Placer *p, Block *block, Stmt *stmt, Flow *flow, Sequel sequel) {
    Effects coming = {0};
    join_effects(p->program, &coming,
                 stmt->op == OP_BREAK ? find_target(p, stmt->target)->sequel.divergent : sequel.divergent);
    if (can_hold_barriers(stmt)) {
        guard(p, block, flow, coming);
        place_within(p, stmt, flow, sequel);
    } else if (is_barrier(stmt)) {
        settle(p, stmt, flow);
    } else {
        add_effects_of(p->program, &coming, stmt);
        guard(p, block, flow, coming);
        pass_over(p, stmt, flow);
    }
}

/* The last block to arrive runs the scalar end of a kernel, if it has to wait for anything at all. */
static void place_before_tail(Placer *p, Block *block, Stmt *tail, Flow *flow) {
    Effects effects = {0};
    for (Stmt *stmt = tail; stmt; stmt = stmt->next) add_effects_of(p->program, &effects, stmt);
    if (flow->is_alone || !(effects_conflict(p->program, flow->pending, effects) ||
                            effects_conflict(p->program, effects, effects)))
        return;
    Effects others = {0};
    EACH (Effect, effect, flow->pending)
        if (!effect->loop) PUSH(p->unit, others, *effect);
    add_barrier(p, block, OP_FINISH, flow);
    block->last->settlement->needs_only_partials =
        !effects_conflict(p->program, others, effects) && !stores_once_in_both(others, effects);
}

static void place_in_block(Placer *p, Block *block, Flow *flow, Sequel sequel) {
    Stmt *tail = sequel.is_scalar ? start_of_scalar_end(*block) : NULL;
    bool is_in_tail = false;
    EACH_TAKEN (stmt, block) {
        if (stmt == tail) place_before_tail(p, block, tail, flow);
        is_in_tail |= stmt == tail;
        if (is_in_tail || stmt->control != UNIFORM) {
            pass_over(p, stmt, flow);
        } else {
            bool ends_in_tail = sequel.is_scalar && (stmt->next == tail || stmt->next->op == OP_FINISH);
            place_at(p, block, stmt, flow, (Sequel){ends_in_tail, divergent_after(p, stmt->next, sequel)});
        }
        block_append(block, stmt);
    }
    if (block->last && block->last->control == UNIFORM) guard(p, block, flow, sequel.divergent);
}

static void mark_lapped_nests(Block block, bool may_recur) {
    EACH_STMT (stmt, block) {
        may_recur &= !is_barrier(stmt);
        if (is_parallel_loop(stmt)) {
            stmt->may_be_lapped = may_recur;
            continue;
        }
        mark_lapped_nests(stmt->body, may_recur || stmt->op == OP_LOOP || stmt->op == OP_FOR);
        mark_lapped_nests(stmt->otherwise, may_recur);
    }
}

void place_barriers(Program *program, Kernel *kernel) {
    Placer p = {.program = program,
                .unit = program->unit,
                .back_edges = NEW_ARRAY(program->unit, Effects, program->numbering.statement_count)};
    Flow flow;
    do {
        p.has_changed = false;
        flow = (Flow){.is_reached = true};
        place_in_block(&p, &kernel->body, &flow, (Sequel){.is_scalar = true});
    } while (p.has_changed);
    mark_lapped_nests(kernel->body, false);

    /* Slots must be left empty, even if nothing reads them. */
    bool has_full_slots = false;
    EACH (Effect, effect, flow.pending) has_full_slots |= has_slots(effect);
    if (has_full_slots) add_barrier(&p, &kernel->body, OP_FINISH, &flow);
}
