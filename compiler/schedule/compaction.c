/* Finds the part of a filter that can run on the kept items alone: what uses the running count, in the branch
 * that feeds it. */
#include "compiler/schedule/scans.h"

#include "compiler/schedule/affine_access.h"
#include "compiler/schedule/costs.h"
#include "compiler/schedule/tuning.h"

typedef struct Search {
    Unit *unit;
    const Stmt *loop;
    const Streams *streams; /* whose stores go out with their vectors, and so cannot wait */
    Compaction *found;
    uint32_t bytes; /* of the captures, but for those of --check */
    bool is_refused;
} Search;

static bool is_within_any(Stmts stmts, const Stmt *stmt) {
    EACH (Stmt *, known, stmts)
        if (*known == stmt || is_within_stmt(stmt, *known)) return true;
    return false;
}

static bool uses_deferred(const Stmt *stmt, const void *context) {
    const Compaction *c = context;
    EACH (Value, operand, stmt->operands)
        if (operand->reg && operand->reg->definition && is_within_any(c->stmts, operand->reg->definition))
            return true;
    return stmt->storage == c->counter;
}

static void capture(Search *s, Value value, bool is_mark) {
    if (is_planned(value) || is_invariant(value, s->loop)) return;
    if (!is_variable(value) && is_within_any(s->found->stmts, value.reg->definition)) return;
    EACH (Value, known, s->found->captures)
        if (same_value(*known, value)) return;
    s->is_refused |= is_variable(value) && !is_mark;
    s->bytes += is_mark ? 0 : larger(scalar_size(value.type), 4);
    PUSH(s->unit, s->found->captures, value);
}

static void note_deferred(Stmt *stmt, void *context) {
    Search *s = context;
    bool is_pure = op_info[stmt->op].class == CLASS_PURE && !is_variable(stmt->results.at[0]);
    bool stores = stmt->op == OP_STORE && stmt->storage->kind != STORAGE_LOCAL &&
                  !stmt->storage->line_format && !stream_of(s->streams, stmt, NULL);
    s->is_refused |= !is_pure && !stores && stmt->op != OP_IF && stmt->op != OP_CHECK &&
                     stmt->storage != s->found->counter;
    EACH (Value, operand, stmt->operands) capture(s, *operand, stmt->is_tally);
}

static void note_marks(Stmt *stmt, void *search) {
    EACH (Value, value, stmt->iteration) capture(search, *value, true);
}

static void visit_deferred(Search *s, void (*visit)(Stmt *stmt, void *context)) {
    EACH (Stmt *, stmt, s->found->stmts) walk_stmt(*stmt, visit, s);
}

static bool is_unit_feed(const Stmt *stmt, const Storage *counter) {
    return stmt->op == OP_FEED && stmt->storage == counter && is_constant(stmt->operands.at[1]) &&
           stmt->operands.at[1].bits == 1;
}

static const Stmt *find_branch(Block block, const Storage *counter) {
    const Stmt *found = NULL;
    for (const Stmt *stmt = block.first; stmt && !found; stmt = stmt->next) {
        if (is_unit_feed(stmt, counter)) return block.first;
        if (stmt->op == OP_IF || stmt->op == OP_SCOPE) found = find_branch(stmt->body, counter);
        if (!found) found = find_branch(stmt->otherwise, counter);
    }
    return found;
}

static bool is_left_behind(const Stmt *stmt, const void *context) {
    const Compaction *c = context;
    return uses_deferred(stmt, c) && !is_within_any(c->stmts, stmt);
}

static bool find_compaction(Unit *unit, const Stmt *loop, Storage *counter, Compaction *found) {
    Search s = {unit, loop, NULL, found, 0, false};
    bool has_escaped = false;
    *found = (Compaction){.counter = counter};
    if (counter->reducer->kind != REDUCER_SUM || !is_integer(counter->element->scalar) ||
        count_feeds(loop->body, counter, false) != 1)
        return false;
    for (const Stmt *stmt = find_branch(loop->body, counter); stmt; stmt = stmt->next) {
        if (is_or_has(stmt, uses_deferred, found)) {
            s.is_refused |= has_escaped;
            PUSH(unit, found->stmts, (Stmt *)stmt);
        }
        has_escaped |= found->stmts.count && escapes(stmt);
    }
    s.streams = find_streams(unit, loop);
    mark_changes(loop);
    visit_deferred(&s, note_deferred);
    visit_deferred(&s, note_marks);
    return found->stmts.count && !s.is_refused && s.bytes <= COMPACTED_BYTES &&
           !any_stmt(loop->body, is_left_behind, found);
}

bool is_deferred(const ScanPlan *plan, const Stmt *stmt) {
    EACH (Compaction, compaction, plan->compactions)
        if (is_within_any(compaction->stmts, stmt)) return true;
    return false;
}

typedef struct Meeting {
    const ScanPlan *plan;
    const Stmt *loop;
    const Storage *array;
} Meeting;

static bool stays_with_array(const Stmt *stmt, const void *context) {
    const Meeting *m = context;
    return stmt->storage == m->array && !is_deferred(m->plan, stmt);
}

/* A store must not be deferred past another access of its array. */
static bool passes_access(const Stmt *stmt, const void *context) {
    const Meeting *m = context;
    return stmt->op == OP_STORE && is_deferred(m->plan, stmt) &&
           any_stmt(m->loop->body, stays_with_array, &(Meeting){m->plan, m->loop, stmt->storage});
}

typedef struct Pair {
    Unit *unit;
    const Compaction *earlier, *later;
    Storages stored; /* so far in the text, by the later one */
    bool clashes;
} Pair;

static void note_clash(Stmt *stmt, void *context) {
    Pair *p = context;
    bool is_earlier = is_within_any(p->earlier->stmts, stmt), is_later = is_within_any(p->later->stmts, stmt);
    if (is_later && stmt->op == OP_STORE) PUSH(p->unit, p->stored, stmt->storage);
    p->clashes |= is_earlier && (is_later || (stmt->op == OP_STORE && has_storage(p->stored, stmt->storage)));
}

/* Compactions run one after another, so two may not share a statement, or swap their stores to an array. */
static bool may_follow(Unit *unit, const Stmt *loop, const ScanPlan *plan, const Compaction *later) {
    EACH (Compaction, earlier, plan->compactions) {
        Pair pair = {.unit = unit, .earlier = earlier, .later = later};
        walk(loop->body, note_clash, &pair);
        if (pair.clashes) return false;
    }
    return true;
}

void find_compactions(Program *program, const Stmt *loop, ScanPlan *plan) {
    if (body_cost(loop->body) > COMPACTED_COST) return;
    for (uint32_t i = 0; i < plan->read_count; i++) {
        Compaction found;
        if (!find_compaction(program->unit, loop, plan->targets.at[i], &found) ||
            !may_follow(program->unit, loop, plan, &found))
            continue;
        found.target = i;
        PUSH(program->unit, plan->compactions, found);
    }
    if (any_stmt(loop->body, passes_access, &(Meeting){plan, loop, NULL})) plan->compactions.count = 0;
}
