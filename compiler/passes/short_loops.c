#include "compiler/passes/short_loops.h"

#include "compiler/ir/copier.h"
#include "compiler/ir/loops.h"
#include "compiler/ir/range.h"
#include "compiler/schedule/costs.h"

typedef struct Use {
    Unit *unit;
    const Register *reg;
} Use;

static bool feeds_at(const Stmt *stmt, const void *context) {
    const Use *use = context;
    for (uint32_t d = 0; stmt->op == OP_FEED && d < stmt->storage->rank; d++)
        if (mentions(polynomial_of(use->unit, stmt->operands.at[d]), use->reg)) return true;
    return false;
}

bool indexes_accumulators(Unit *unit, Block block, Value value) {
    return any_stmt(block, feeds_at, &(Use){unit, value.reg});
}

/* UINT32_MAX unless it is a small constant. */
static uint64_t count_trips(const Stmt *loop) {
    Value begin = loop->operands.at[0], end = loop->operands.at[1];
    if (!is_constant(begin) || !is_constant(end)) return UINT32_MAX;
    return integer_of(end) <= integer_of(begin)  ? 0
           : end.bits - begin.bits > WINDOW_COST ? UINT32_MAX
                                                 : end.bits - begin.bits;
}

/* With its parallel loops unrolled: the cost of a block, or else its innermost iterations. */
static uint64_t unrolled_size(Block block, bool is_cost) {
    uint64_t size = 0;
    EACH_STMT (stmt, block) {
        uint64_t inner = unrolled_size(stmt->body, is_cost) + unrolled_size(stmt->otherwise, is_cost);
        size += stmt->op == OP_FORALL ? count_trips(stmt) * (inner ? inner : 1)
                                      : inner + (is_cost ? stmt_cost(stmt) : 0);
        if (size >= INT32_MAX) return INT32_MAX;
    }
    return size;
}

/* Whether a dimension of the access slides with the loop and with something else, such that neighbouring
 * windows overlap; or in any way, if it is short and has a guard, as at a padded edge. */
static bool slides(Unit *unit, const Stmt *access, const Stmt *loop, bool is_guarded) {
    Monomial variable = monomial_of(loop->results.at[0].reg);
    for (uint32_t d = 0; d < access->storage->rank; d++) {
        Polynomial index = polynomial_of(unit, access->operands.at[d]),
                   rest = remainder_of(unit, index, &variable);
        double width = magnitude_of(coefficient_of(unit, index, &variable)) * (double)count_trips(loop);
        EACH (Monomial, term, rest) {
            if (term->degree != 1 || term->factors[0]->kind == REGISTER_PLANNED || width == 0) continue;
            if ((is_guarded && width <= UNROLLED_TRIPS) ||
                magnitude_of((Polynomial){&(Monomial){.coefficient = term->coefficient}, 1, 1}) < width)
                return true;
        }
    }
    return false;
}

static bool has_window(Unit *unit, Block block, const Stmt *loop, bool is_guarded) {
    EACH_STMT (stmt, block) {
        if (stmt->op == OP_LOAD && slides(unit, stmt, loop, is_guarded)) return true;
        if (has_window(unit, stmt->body, loop, is_guarded || stmt->op == OP_IF) ||
            has_window(unit, stmt->otherwise, loop, true))
            return true;
        is_guarded |= escapes(stmt);
    }
    return false;
}

static bool breaks_from(const Stmt *stmt, const void *loop) {
    return stmt->op == OP_BREAK && stmt->target == loop;
}

bool is_left_by_break(const Stmt *stmt) {
    return any_stmt(stmt->body, breaks_from, stmt);
}

/* With constant indices, the fields of a record come in one load. */
static bool indexes_fields(const Stmt *stmt, const void *context) {
    const Use *use = context;
    uint32_t rank = stmt->op == OP_LOAD || stmt->op == OP_STORE ? stmt->storage->rank : 0;
    return rank && !stmt->is_linear &&
           mentions(polynomial_of(use->unit, stmt->operands.at[rank - 1]), use->reg);
}

/* As `count_trips`, but it may end earlier, as `0..min(n, 8)` does. */
static uint64_t trip_limit(const Stmt *loop) {
    Value end = loop->operands.at[1], narrow = before_widening(end);
    const Stmt *clamp = definition_of(narrow.type ? narrow : end);
    if (!clamp || clamp->op != OP_MIN || is_planned(end) || !is_zero(loop->operands.at[0]))
        return count_trips(loop);
    EACH (Value, limit, clamp->operands)
        if (is_constant(*limit) && limit->bits <= UNROLLED_TRIPS) return limit->bits;
    return count_trips(loop);
}

/* A longer loop over accumulators becomes the outer one of a reduction. One whose trips depend on each other
 * cannot, and would need atomics. */
static bool is_short(Unit *unit, const Stmt *loop) {
    uint64_t trips = trip_limit(loop);
    if (trips > UNROLLED_COPIES) return false;
    uint64_t cost = trips * body_cost(loop->body);
    return (trips <= UNROLLED_TRIPS && cost <= WINDOW_COST) ||
           (cost <= UNROLLED_COST && (is_left_by_break(loop) || is_recurrence(unit, loop)));
}

/* With the loops in it that index accumulators unrolled too. */
static uint64_t count_copies(Unit *unit, Block block) {
    uint64_t most = 1;
    EACH_STMT (stmt, block) {
        bool is_unrolled = is_counted_loop(stmt) && is_short(unit, stmt) &&
                           indexes_accumulators(unit, stmt->body, stmt->results.at[0]);
        uint64_t body = count_copies(unit, stmt->body) * (is_unrolled ? trip_limit(stmt) : 1),
                 otherwise = count_copies(unit, stmt->otherwise);
        most = body > most ? body : most;
        most = otherwise > most ? otherwise : most;
    }
    return most < INT32_MAX ? most : INT32_MAX;
}

static bool feeds_selection(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->op == OP_FEED && stmt->storage->reducer->places;
}

static bool is_worth_unrolling(const Program *program, const Stmt *loop, bool can_be_fused) {
    Unit *unit = program->unit;
    /* Such a feed will become hundreds of statements, which no cost shows yet. */
    if (program->is_thrifty && any_stmt(loop->body, feeds_selection, NULL)) return false;
    uint64_t trips = count_trips(loop), inner = unrolled_size(loop->body, false);
    Use use = {unit, loop->results.at[0].reg};
    bool is_over_fields = loop->op == OP_FOR && trips <= SHORT_TRIPS && !has_parallel_loop(loop->body) &&
                          !is_left_by_break(loop) && !program->is_thrifty;
    /* Each copy of a scan's loop brings nests of its own. */
    uint64_t most_copies =
        has_running_read(loop->body) && has_parallel_loop(loop->body) ? SHORT_TRIPS : UNROLLED_COPIES;
    if (is_short(unit, loop) && trip_limit(loop) * count_copies(unit, loop->body) <= most_copies &&
        (any_stmt(loop->body, feeds_at, &use) ||
         (is_over_fields && any_stmt(loop->body, indexes_fields, &use))))
        return true;
    if (loop->op != OP_FORALL || trips * unrolled_size(loop->body, true) > WINDOW_COST || trips == UINT32_MAX)
        return false;
    return has_window(unit, loop->body, loop, false) ||
           (trips * (inner ? inner : 1) <= SHORT_TRIPS && !can_be_fused);
}

static void unroll(Builder *b, const Stmt *loop) {
    Value end = loop->operands.at[1];
    Stmt *all = is_left_by_break(loop) || !is_constant(end) ? begin_scope(b) : NULL;
    for (uint64_t trip = 0, trips = trip_limit(loop); trip < trips; trip++) {
        Copier copier = new_copier(b);
        Value index = ADD(loop->operands.at[0], (int64_t)trip);
        if (!is_constant(end)) build_break_if(b, GE(index, end), all);
        if (all) bind_target(&copier, loop, all);
        keep_variables(&copier, loop->body);
        bind_value(&copier, loop->results.at[0], index);
        copy_block(&copier, loop->body);
    }
    if (all) end_block(b);
}

/* `perfect` is the loop, if any, that can be fused with the parallel loop around the block. */
static void unroll_loops(Program *program, Block *block, const Stmt *perfect) {
    EACH_TAKEN (stmt, block) {
        if (is_counted_loop(stmt) && !stmt->is_deep && is_worth_unrolling(program, stmt, stmt == perfect)) {
            Block trips = {0};
            Builder b = new_builder(program, &trips);
            unroll(&b, stmt);
            unroll_loops(program, &trips, NULL);
            block_extend(block, trips);
            continue;
        }
        unroll_loops(program, &stmt->body, stmt->op == OP_FORALL ? perfect_inner(stmt) : perfect);
        unroll_loops(program, &stmt->otherwise, perfect);
        block_append(block, stmt);
    }
}

void unroll_short_loops(Program *program, Stmt *nest) {
    unroll_loops(program, &nest->body, perfect_inner(nest));
}
