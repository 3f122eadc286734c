/* Finds each `x - top` in which `top` is a max that an earlier loop fed with that very x, as in a softmax.
 * The difference is never positive, which ir/signs.h makes use of. */
#include "compiler/ir/expressions.h"
#include "compiler/ir/signs.h"
#include "compiler/passes/nests.h"

enum { MAX_LOOPS = 4, MAX_STEPS = 64, MAX_FEEDS = 8 };

/* A feed that each iteration of these nested loops has made. */
typedef struct Fed {
    const Stmt *feed, *loops[MAX_LOOPS];
    uint32_t loop_count, number;
    const struct Fed *earlier;
} Fed;

typedef struct Finder {
    Builder *b;
    const Fed **before; /* by statement: what was fed before a load of an accumulator */
} Finder;

/* ---- The same item ---- */

typedef struct Match {
    const Fed *fed;
    const Stmt *loops[MAX_LOOPS]; /* whose variables stand for those of the feed's */
    int steps;
} Match;

static bool is_same_item(Match *m, Value fed, Value other);

static bool have_same_operands(Match *m, const Stmt *x, const Stmt *y) {
    for (uint32_t i = 0; i < x->operands.count; i++)
        if (!is_same_item(m, x->operands.at[i], y->operands.at[i])) return false;
    return true;
}

static bool is_same_item(Match *m, Value fed, Value other) {
    const Stmt *x = origin_of(fed), *y = origin_of(other);
    if (!x || !y || is_planned(fed)) return !is_variable(fed) && same_value(fed, other);
    if (--m->steps < 0) return false;
    for (uint32_t i = 0; i < m->fed->loop_count; i++) {
        if (x != m->fed->loops[i]) continue;
        if (!m->loops[i] && is_counted_loop(y) && have_same_operands(m, x, y)) m->loops[i] = y;
        return m->loops[i] == y;
    }
    if (x == y && x->results.count == 1) return true;
    bool is_fixed = x->op == OP_LOAD ? x->storage->kind == STORAGE_INPUT : op_info[x->op].class == CLASS_PURE;
    return is_fixed && is_same_operation(x, y) && x->results.count == 1 && y->results.count == 1 &&
           fed.type == other.type && have_same_operands(m, x, y);
}

/* A loop whose variable the item does not use might have been empty. */
static bool was_fed(const Fed *fed, Value item) {
    Match match = {.fed = fed, .steps = MAX_STEPS};
    bool holds = is_same_item(&match, fed->feed->operands.at[count_indices(fed->feed)], item);
    for (uint32_t i = 0; i < fed->loop_count; i++) holds &= match.loops[i] != NULL;
    return holds;
}

static bool is_below_max(const Finder *f, const Stmt *difference) {
    const Stmt *load = origin_of(difference->operands.at[1]);
    if (!load || load->op != OP_LOAD) return false;
    for (const Fed *fed = f->before[load->id]; fed; fed = fed->earlier)
        if (fed->feed->storage == load->storage && was_fed(fed, difference->operands.at[0])) return true;
    return false;
}

/* ---- The pass ---- */

static bool feeds_max(const Stmt *stmt) {
    if (stmt->op != OP_FEED || stmt->storage->rank || stmt->storage->written != F32) return false;
    return stmt->storage->reducer->kind == REDUCER_MAX || stmt->storage->reducer->kind == REDUCER_ARGMAX;
}

/* Adds to `known` the feeds of this loop, which lies within those of `way`. */
static const Fed *add_feeds(Unit *unit, const Stmt *loop, Fed way, const Fed *known) {
    way.loops[way.loop_count++] = loop;
    Stmts certain = certain_stmts(unit, loop);
    EACH (Stmt *, stmt, certain) {
        if (is_counted_loop(*stmt) && way.loop_count < MAX_LOOPS) known = add_feeds(unit, *stmt, way, known);
        if (!feeds_max(*stmt)) continue;
        Fed *fed = NEW(unit, Fed);
        *fed = way;
        fed->feed = *stmt;
        fed->earlier = known && known->number < MAX_FEEDS ? known : NULL;
        fed->number = fed->earlier ? known->number + 1 : 1;
        known = fed;
    }
    return known;
}

static void follow_feeds(const Finder *f, Block block, const Fed *known) {
    EACH_STMT (stmt, block) {
        if (stmt->op == OP_LOAD && !stmt->is_running) f->before[stmt->id] = known;
        if (stmt->op == OP_SUB) stmt->is_below_max = is_below_max(f, stmt);
        if (is_never_positive(stmt->op, stmt->operands.at)) become_move(f->b, stmt, boolean(false));
        follow_feeds(f, stmt->body, known);
        follow_feeds(f, stmt->otherwise, known);
        if (is_counted_loop(stmt)) known = add_feeds(f->b->program->unit, stmt, (Fed){0}, known);
    }
}

void find_differences_from_maxima(Program *program, Kernel *kernel) {
    if (kernel->is_thread_level) return;
    Builder builder = new_builder(program, &(Block){0});
    follow_feeds(
        &(Finder){&builder, NEW_ARRAY(program->unit, const Fed *, program->numbering.statement_count)},
        kernel->body, NULL);
}
