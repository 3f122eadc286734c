/* Works out how values and control differ between threads. It follows the flow of the body, keeping the
 * uniformity of each variable and array at each point, and goes round until no loop's entry changes. */
#include "compiler/front/uniformity.h"

#include <string.h>

enum { SLOTS_PER_WORD = 32, WORD_STEPS = 2, STMT_STEPS = 16 };

/* Two bits for each slot, 0, 1 or 3, so that `|` joins. Where control cannot reach, all are 0. */
typedef uint64_t *State;

/* What a SCOPE, LOOP or FOR keeps from one round to the next. */
typedef struct Target {
    uint32_t depth;
    State entry, exit;
    Control carried; /* from the breaks of earlier iterations */
} Target;

/* For each uniformity, the break of that control that goes furthest out of the statement just followed. */
typedef struct Escapes {
    struct {
        Control control;
        uint32_t depth;
    } of[VARYING + 1];
} Escapes;

typedef struct Flow {
    Program *program;
    const Kernel *kernel;
    uint32_t *register_slots, *storage_slots; /* 0 for what has none */
    uint32_t slot_count, word_count, depth;
    Target **targets;
    State state;
    LIST(State) spare;
    bool has_changed, is_final;
} Flow;

static Uniformity join(Uniformity a, Uniformity b) {
    return a > b ? a : b;
}

static Control join_control(Control a, Control b) {
    return b.level > a.level ? b : a;
}

/* ---- States ---- */

static void add_slots(Stmt *stmt, void *context) {
    Flow *f = context;
    if (stmt->op == OP_DECLARE && stmt->storage->kind != STORAGE_GLOBAL)
        f->storage_slots[stmt->storage->id] = f->slot_count++;
    if (stmt->op != OP_MOVE || !is_variable(stmt->results.at[0])) return;
    uint32_t *slot = &f->register_slots[stmt->results.at[0].reg->id];
    if (!*slot) *slot = f->slot_count++;
}

static Uniformity get(const Flow *f, uint32_t slot) {
    uint64_t bits = f->state[slot / SLOTS_PER_WORD] >> 2 * (slot % SLOTS_PER_WORD) & 3;
    return bits == 3 ? VARYING : (Uniformity)bits;
}

static void set(Flow *f, uint32_t slot, Uniformity level) {
    if (!slot) return;
    uint64_t *word = &f->state[slot / SLOTS_PER_WORD], bits = level == VARYING ? 3 : level;
    uint32_t shift = 2 * (slot % SLOTS_PER_WORD);
    *word = (*word & ~((uint64_t)3 << shift)) | bits << shift;
}

/* Gives whether `into` grew. */
static bool merge(Flow *f, State into, const uint64_t *from) {
    uint64_t added = 0;
    for (uint32_t i = 0; i < f->word_count; i++) {
        added |= from[i] & ~into[i];
        into[i] |= from[i];
    }
    spend(f->program, (uint64_t)WORD_STEPS * f->word_count, f->kernel->span);
    return added != 0;
}

static void clear(const Flow *f, State state) {
    memset(state, 0, f->word_count * sizeof *state);
}

static State new_state(Flow *f) {
    if (!f->spare.count) return NEW_ARRAY(f->program->unit, uint64_t, f->word_count);
    State state = f->spare.at[--f->spare.count];
    clear(f, state);
    return state;
}

/* Joins a state into the current one, and is done with it. */
static void absorb(Flow *f, State other) {
    merge(f, f->state, other);
    PUSH(f->program->unit, f->spare, other);
}

/* ---- Single statements ---- */

static uint32_t slot_of_storage(const Flow *f, const Storage *storage) {
    return f->storage_slots[storage->id];
}

static Uniformity level_of(const Flow *f, const Value *values, uint32_t count) {
    Uniformity level = UNIFORM;
    for (uint32_t i = 0; i < count; i++) {
        const Register *reg = values[i].reg;
        if (reg)
            level =
                join(level, is_variable(values[i]) ? get(f, f->register_slots[reg->id]) : reg->uniformity);
    }
    return level;
}

static void define(Flow *f, const Stmt *stmt, Uniformity level) {
    for (uint32_t i = 0; i < stmt->results.count; i++) {
        Register *reg = stmt->results.at[i].reg;
        reg->uniformity = join(reg->uniformity, level);
        if (reg->kind == REGISTER_VARIABLE) set(f, f->register_slots[reg->id], level);
    }
}

/* All the threads of a block see one shared array, and all those of the grid one accumulator that is not
 * their own. */
static void note_write(Flow *f, const Storage *storage, Uniformity level) {
    if (storage->reducer && !storage->is_thread_own) return;
    if (storage->kind == STORAGE_SHARED && level == VARYING) level = UNIFORM_IN_BLOCK;
    uint32_t slot = slot_of_storage(f, storage);
    set(f, slot, join(get(f, slot), level));
}

static Uniformity level_of_result(const Flow *f, const Stmt *stmt, Uniformity operands) {
    switch (stmt->op) {
    case OP_THREAD_IDX:
    case OP_WARP_REDUCE:
    case OP_ACCUMULATE: return VARYING;
    case OP_BLOCK_IDX:
    case OP_BLOCK_REDUCE: return UNIFORM_IN_BLOCK;
    case OP_REDUCE_AND_BROADCAST: return UNIFORM;
    case OP_LOAD: return join(operands, get(f, slot_of_storage(f, stmt->storage)));
    default: return operands;
    }
}

static void follow_effect(Flow *f, Stmt *stmt, Uniformity control) {
    Uniformity operands = level_of(f, stmt->operands.at, stmt->operands.count);
    Storage *storage = stmt->storage;
    define(f, stmt, join(control, level_of_result(f, stmt, operands)));
    if (stmt->op == OP_DECLARE) {
        storage->is_thread_own = storage->reducer && storage->kind == STORAGE_LOCAL && control != UNIFORM;
        set(f, slot_of_storage(f, storage), UNIFORM);
    }
    if (stmt->op == OP_DECLARE && storage->kind == STORAGE_SHARED) return;
    if (stmt->op == OP_DECLARE || stmt->op == OP_STORE || stmt->op == OP_FEED || stmt->op == OP_ACCUMULATE)
        note_write(f, storage, join(control, operands));
    if (stmt->room) note_write(f, stmt->room, VARYING);
}

/* A forall needs no rounds: all that it sets differs between threads. */
static void follow_inside_forall(Stmt *stmt, void *context) {
    stmt->control = VARYING;
    if (op_info[stmt->op].class == CLASS_CONTROL)
        define(context, stmt, VARYING);
    else
        follow_effect(context, stmt, VARYING);
}

/* ---- Control ---- */

static Escapes follow_block(Flow *f, Block block, Control control);

static void add_escapes(Escapes *escapes, const Escapes *more) {
    for (Uniformity level = UNIFORM_IN_BLOCK; level <= VARYING; level++)
        if (more->of[level].control.level &&
            (!escapes->of[level].control.level || more->of[level].depth < escapes->of[level].depth))
            escapes->of[level] = more->of[level];
}

static Control after_escapes(Control control, const Escapes *escapes) {
    return join_control(join_control(control, escapes->of[VARYING].control),
                        escapes->of[UNIFORM_IN_BLOCK].control);
}

static Control under_operands(const Flow *f, const Stmt *stmt, Control control) {
    return join_control(control, (Control){level_of(f, stmt->operands.at, stmt->operands.count), stmt, NULL});
}

static Escapes follow_if(Flow *f, const Stmt *stmt, Control control) {
    Control inner = under_operands(f, stmt, control);
    State other = new_state(f);
    merge(f, other, f->state);
    Escapes escapes = follow_block(f, stmt->body, inner);
    State after_body = f->state;
    f->state = other;
    Escapes more = follow_block(f, stmt->otherwise, inner);
    absorb(f, after_body);
    add_escapes(&escapes, &more);
    return escapes;
}

static Escapes follow_break(Flow *f, const Stmt *stmt, Control control) {
    const Target *target = f->targets[stmt->target->id];
    merge(f, target->exit, f->state);
    clear(f, f->state);
    Escapes escapes = {0};
    escapes.of[control.level].control =
        (Control){control.level, control.condition, control.jump ? control.jump : stmt};
    escapes.of[control.level].depth = target->depth;
    return escapes;
}

static Escapes follow_iterations(Flow *f, const Stmt *stmt, Target *target, Control control) {
    control = join_control(under_operands(f, stmt, control), target->carried);
    if (!target->entry) target->entry = new_state(f);
    merge(f, target->entry, f->state);
    merge(f, f->state, target->entry);
    if (stmt->op == OP_FOR) merge(f, target->exit, f->state);
    define(f, stmt, control.level);
    Escapes escapes = follow_block(f, stmt->body, control);
    target->carried = after_escapes(target->carried, &escapes);
    f->has_changed |= merge(f, target->entry, f->state) || target->carried.level > control.level;
    if (stmt->op == OP_LOOP) clear(f, f->state);
    return escapes;
}

static Escapes follow_target(Flow *f, const Stmt *stmt, Control control) {
    Target **known = &f->targets[stmt->id];
    Target *target = *known = *known ? *known : NEW(f->program->unit, Target);
    target->depth = f->depth++;
    target->exit = new_state(f);
    Escapes escapes = stmt->op == OP_SCOPE ? follow_block(f, stmt->body, control)
                                           : follow_iterations(f, stmt, target, control);
    absorb(f, target->exit);
    f->depth--;
    for (Uniformity level = UNIFORM_IN_BLOCK; level <= VARYING; level++)
        if (escapes.of[level].depth >= target->depth) escapes.of[level].control = (Control){0};
    return escapes;
}

static Escapes follow_stmt(Flow *f, Stmt *stmt, Control control) {
    spend(f->program, STMT_STEPS, f->kernel->span);
    stmt->control = control.level;
    if (stmt->op == OP_IF) return follow_if(f, stmt, control);
    if (stmt->op == OP_BREAK) return follow_break(f, stmt, control);
    if (stmt->op == OP_SCOPE || stmt->op == OP_LOOP || stmt->op == OP_FOR)
        return follow_target(f, stmt, control);
    if (f->is_final) {
        uint32_t index_count =
            stmt->storage && stmt->op != OP_DECLARE && stmt->operands.count ? stmt->storage->rank : 0;
        Circumstances found = {control, level_of(f, stmt->operands.at, index_count),
                               level_of(f, stmt->operands.at, stmt->operands.count)};
        judge_statement(f->program->unit, stmt, found);
    }
    if (is_parallel_loop(stmt)) {
        define(f, stmt, VARYING);
        walk(stmt->body, follow_inside_forall, f);
        if (!f->is_final) spend(f->program, (uint64_t)STMT_STEPS * count_stmts(stmt->body), f->kernel->span);
    } else {
        follow_effect(f, stmt, control.level);
    }
    return (Escapes){0};
}

static Escapes follow_block(Flow *f, Block block, Control control) {
    Escapes escapes = {0};
    EACH_STMT (stmt, block) {
        Escapes more = follow_stmt(f, stmt, control);
        add_escapes(&escapes, &more);
        control = after_escapes(control, &more);
    }
    return escapes;
}

/* Without the thread level, all that stands outside a forall is uniform, and no slot is needed to know it. */
void check_uniformity(Program *program, Kernel *kernel) {
    Unit *unit = program->unit;
    Flow f = {.program = program,
              .kernel = kernel,
              .slot_count = 1,
              .register_slots = NEW_ARRAY(unit, uint32_t, program->numbering.register_count),
              .storage_slots = NEW_ARRAY(unit, uint32_t, program->numbering.storage_count),
              .targets = NEW_ARRAY(unit, Target *, program->numbering.statement_count)};
    if (kernel->is_thread_level) walk(kernel->body, add_slots, &f);
    f.word_count = f.slot_count / SLOTS_PER_WORD + 1;
    f.state = new_state(&f);
    for (f.has_changed = kernel->is_thread_level; !f.is_final;) {
        f.is_final = !f.has_changed;
        f.has_changed = false;
        clear(&f, f.state);
        follow_block(&f, kernel->body, (Control){0});
    }
    rewrite_own_atomics(program, &kernel->body);
}
