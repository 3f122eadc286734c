#include "compiler/ir/lifetimes.h"

#include "compiler/ir/notation.h"

typedef struct LoopExtent {
    uint32_t first, outermost_first;
    uint32_t end; /* the position after it; 0 while it is open */
    const struct LoopExtent *outer;
} LoopExtent;

typedef struct Finder {
    Unit *unit;
    Lifetime *lifetimes;
    uint32_t position;
} Finder;

/* A value that a loop uses but was set before it lives through the whole loop. */
static void note_use(const Finder *f, Value value, const LoopExtent *loop) {
    Lifetime *lifetime = value.reg ? &f->lifetimes[value.reg->id] : NULL;
    if (!lifetime || !lifetime->reg) return;
    lifetime->last = f->position;
    if (lifetime->through && !lifetime->through->end) return;
    for (; loop && loop->first > lifetime->first; loop = loop->outer) lifetime->through = loop;
}

static void note_assignment(const Finder *f, Stmt *stmt, Register *reg, const LoopExtent *loop) {
    Lifetime *lifetime = &f->lifetimes[reg->id];
    if (lifetime->reg) {
        lifetime->changed = smaller(lifetime->changed, loop ? loop->outermost_first : f->position);
        return;
    }
    bool is_preset =
        !loop && stmt->op == OP_MOVE && reg->kind == REGISTER_VARIABLE && is_constant(stmt->operands.at[0]);
    *lifetime = (Lifetime){reg, stmt, f->position, 0, is_preset ? UINT32_MAX : f->position, NULL};
}

static void note_block(Finder *f, Block block, const LoopExtent *loop) {
    EACH_STMT (stmt, block) {
        f->position++;
        EACH (Value, operand, stmt->operands) note_use(f, *operand, loop);
        EACH (Value, result, stmt->results) note_assignment(f, stmt, result->reg, loop);
        if (stmt->op == OP_LOOP) {
            LoopExtent *inner = NEW(f->unit, LoopExtent);
            *inner = (LoopExtent){f->position, loop ? loop->outermost_first : f->position, 0, loop};
            note_block(f, stmt->body, inner);
            inner->end = f->position + 1;
        } else if (has_children(stmt)) {
            note_block(f, stmt->body, loop);
            note_block(f, stmt->otherwise, loop);
        }
    }
}

Lifetime *find_lifetimes(Program *program, Block body) {
    uint32_t count = program->numbering.register_count;
    Finder f = {program->unit, NEW_ARRAY(program->unit, Lifetime, count), 0};
    note_block(&f, body, NULL);
    for (Lifetime *life = f.lifetimes; life < f.lifetimes + count; life++)
        if (life->through) life->last = larger(life->last, life->through->end);
    return f.lifetimes;
}

/* ---- Register pressure ---- */

/* The assembler expands a 64-bit division or square root into a routine with registers of its own. */
enum { ROUTINE_REGISTERS = 16 };

typedef struct Gauge {
    Lifetime *lifetimes;
    Lifetime **homes; /* by register: the lifetime of the machine register that holds it, or NULL */
    uint32_t *freed;  /* by position */
    uint32_t position, alive, most;
} Gauge;

static uint32_t width_of(const Lifetime *life) {
    return scalar_size(life->reg->type) / 4;
}

/* What follows from the arguments alone stays in constant memory, and a copy shares its source's register. */
static Lifetime *find_home(const Gauge *g, Lifetime *life) {
    const Stmt *stmt = life->declaration;
    Lifetime *source = NULL;
    EACH (Value, operand, stmt->operands)
        if (operand->reg && g->homes[operand->reg->id]) source = g->homes[operand->reg->id];
    if (source) return stmt->op == OP_MOVE || stmt->op == OP_BITCAST ? source : life;
    return life->reg->kind == REGISTER_VARIABLE || op_info[stmt->op].class != CLASS_PURE ? life : NULL;
}

static void gauge_stmt(Stmt *stmt, void *context) {
    Gauge *g = context;
    g->position++;
    EACH (Value, result, stmt->results) {
        Lifetime *life = &g->lifetimes[result->reg->id];
        if (life->declaration != stmt || !life->last) continue;
        Lifetime *home = g->homes[result->reg->id] = find_home(g, life);
        if (!home) continue;
        if (home == life)
            g->alive += width_of(home);
        else
            g->freed[home->last] -= width_of(home);
        home->last = larger(home->last, life->last);
        g->freed[home->last] += width_of(home);
    }
    g->alive -= g->freed[g->position];
    bool calls_routine = (stmt->op == OP_DIV || stmt->op == OP_REM || stmt->op == OP_SQRT) &&
                         scalar_size(stmt->results.at[0].type) == 8;
    g->most = larger(g->most, g->alive + (calls_routine ? ROUTINE_REGISTERS : 0));
}

uint32_t register_pressure(Program *program, Block body) {
    Unit *unit = program->unit;
    Arena mark = unit_mark(unit);
    Gauge g = {.lifetimes = find_lifetimes(program, body),
               .homes = NEW_ARRAY(unit, Lifetime *, program->numbering.register_count),
               .freed = NEW_ARRAY(unit, uint32_t, program->numbering.statement_count + 2)};
    walk(body, gauge_stmt, &g);
    unit_rewind(unit, mark);
    return g.most;
}
