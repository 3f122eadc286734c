/* An index is proved to be in range, or checked once for a whole loop, or else checked where it is used. */
#include "compiler/ir/loops.h"
#include "compiler/ir/notation.h"
#include "compiler/ir/passes.h"
#include "compiler/ir/polynomial.h"
#include "compiler/ir/range.h"

typedef struct Bounds {
    Program *program;
    const Kernel *kernel;
} Bounds;

static bool is_unchecked(const Stmt *stmt) {
    return is_access(stmt) && !stmt->is_linear;
}
static bool is_safe(const Stmt *stmt, uint32_t dimension) {
    return (stmt->safe_indices >> dimension & 1) || (stmt->storage->table && dimension != LIST_INDEX);
}
static void mark_safe(Stmt *stmt, uint32_t dimension) {
    stmt->safe_indices |= (uint8_t)(1U << dimension);
}

/* The front end turns a u64 index, and no other, into an i64 by a BITCAST. */
static bool was_unsigned(Value index) {
    const Stmt *cast = definition_of(index);
    return cast && cast->op == OP_BITCAST && cast->operands.at[0].type == U64;
}

/* An index that must lie from 0 up to a length: that of an access's dimension, or of a view's CHECK. */
typedef struct Limit {
    const Stmt *stmt;
    uint32_t dimension;
    Value index, length;
} Limit;

static Limit limit_of(const Stmt *stmt, uint32_t dimension) {
    const Value *in = stmt->operands.at;
    if (stmt->op == OP_CHECK) return (Limit){stmt, 0, in[1], in[2]};
    return (Limit){stmt, dimension, in[dimension],
                   stmt->storage->table ? in[LIST_LENGTH] : stmt->storage->dimensions[dimension]};
}

static const char *message_for(Unit *unit, Limit limit) {
    const Storage *storage = limit.stmt->storage;
    if (!storage) return limit.stmt->text;
    uint32_t hidden = storage->has_rows;
    const char *place = storage->table ? "an array of the list "
                        : storage->rank > 1 + hidden
                            ? unit_format(unit, "dimension %u of ", limit.dimension + 1 - hidden)
                            : "";
    return unit_format(unit, "index {%s0} is out of range for %s'%s', whose length is {1}",
                       was_unsigned(limit.index) ? "u" : "", place, storage->name);
}

/* Gives the check that was built last the variables of the loops around `original`, short of `left`, if that
 * is not NULL. */
static void keep_loop_variables(const Builder *b, const Stmt *original, const Stmt *left) {
    Stmt *check = b->block->last;
    while (check->variable_count < original->variable_count &&
           (!left || is_invariant(original->iteration.at[check->variable_count], left)))
        check->variable_count++;
    check->iteration = values_slice(original->iteration, 0, check->variable_count);
    check->variable_names = original->variable_names;
}

static void build_index_check(Builder *b, Limit limit, Value holds, Value index, const Stmt *left) {
    if (is_true(holds)) return;
    b->span = limit.stmt->span;
    build_check(b, holds, message_for(b->program->unit, limit), index, limit.length);
    keep_loop_variables(b, limit.stmt, left);
}

/* An index that was an i32 is compared in 32 bits, where a negative one is at least 2^31. */
static Value is_index_below(Builder *b, Value index, Value length) {
    Value narrow = before_widening(index);
    if (narrow.type != I32 || !is_planned(length) || is_planned(index))
        return build_is_below(b, index, length);
    return LT(BITS_AS(U32, narrow), AS(U32, MIN(length, INT64_C(1) << 31)));
}

static Value is_end_within(Builder *b, Value end, Value length) {
    Value narrow = before_widening(end);
    if (narrow.type != I32 || !is_planned(length) || is_planned(end)) return LE(end, length);
    return LE(narrow, AS(I32, MIN(length, INT32_MAX)));
}

/* ---- One check for a whole loop ---- */

/* The iterations of a loop, and of the inner ones that are on the way to an access. */
typedef struct Box {
    const Stmt *loop;
    const struct Box *outer;
} Box;

typedef struct Checked {
    Polynomial index;
    Value length;
    const Stmt *loop;
} Checked;

typedef struct Hoister {
    Unit *unit;
    Builder *b;
    Stmt *loop;
    bool needs_plan; /* threads that share the loop must agree on its range, even after a fault */
    LIST(Checked) checked;
} Hoister;

/* An index over a box: its value in the first iteration, and the steps that each axis takes from there. */
typedef struct Stride {
    Value step, begin, extent;
} Stride;

typedef struct Reach {
    Polynomial rest;
    Value length;
    LIST(Stride) strides;
} Reach;

static bool add_stride(const Hoister *h, Reach *reach, Value index, Value begin, Value extent) {
    Monomial axis = monomial_of(index.reg);
    Polynomial step = coefficient_of(h->unit, reach->rest, &axis);
    int64_t constant;
    bool is_unit = is_constant_polynomial(step, &constant) && (constant == 1 || constant == -1);
    if (!step.count) return true;
    if (!is_planned_polynomial(step) || (!is_unit && !(is_planned(extent) && is_planned(reach->length))))
        return false;
    PUSH(h->unit, reach->strides, ((Stride){build_polynomial(h->b, step), begin, extent}));
    reach->rest = remainder_of(h->unit, reach->rest, &axis);
    return true;
}

static bool is_invariant_factor(const Register *factor, const void *loop) {
    return is_invariant(register_value((Register *)factor), loop);
}

static bool find_reach(const Hoister *h, const Box *box, Reach *reach) {
    Builder *b = h->b;
    for (; box; box = box->outer) {
        const Stmt *loop = box->loop;
        const Value *range = loop->operands.at;
        if (!loop->axes && !add_stride(h, reach, loop->results.at[0], range[0], SUB(range[1], range[0])))
            return false;
        if (loop->axes)
            EACH (Axis, axis, *loop->axes)
                if (!add_stride(h, reach, axis->index, i64(0), axis->extent)) return false;
    }
    if (h->loop->op == OP_FOR && !reach->strides.count) return false;
    return h->needs_plan ? is_planned_polynomial(reach->rest)
                         : all_factors(reach->rest, is_invariant_factor, h->loop);
}

static Value is_box_empty(Builder *b, const Box *box) {
    Value is_empty = LE(box->loop->operands.at[1], box->loop->operands.at[0]);
    return box->outer ? OR(is_empty, is_box_empty(b, box->outer)) : is_empty;
}

/* A sequential loop that would fault gets an empty range, and a parallel one is left to the lowering. */
static void stop_unless(const Hoister *h, Value holds) {
    Builder *b = h->b;
    Value *range = h->loop->operands.at;
    if (h->loop->op == OP_FOR) range[1] = SELECT(holds, range[1], range[0]);
    h->loop->is_checked_ahead |= !is_true(holds);
}

/* How far an axis takes an index in one direction. More steps than the length are sure to leave the array, so
 * these are not counted, and nothing overflows. */
static Value distance(Builder *b, const Stride *stride, int64_t direction, Value length) {
    const int64_t longest = INT64_C(1) << 56;
    Value size = MAX(MUL(MAX(stride->step, -longest), direction), 0), steps = SUB(stride->extent, 1);
    if (is_zero(size)) return size;
    steps = is_planned(steps) && is_planned(length)
                ? SELECT(LT(steps, 0), length, MIN(steps, length))
                : BITS_AS(I64, MIN(BITS_AS(U64, steps), BITS_AS(U64, length)));
    return is_planned(steps) ? MUL_SATURATED(size, steps) : steps;
}

/* The fault names an index that the loop would have come to: with steps of one, the first that is out of
 * range. */
static void check_before_loop(const Hoister *h, const Box *box, Limit limit, Reach reach) {
    Builder *b = h->b;
    Value length = limit.length, first = build_polynomial(b, reach.rest), up = i64(0), down = i64(0);
    EACH (Stride, stride, reach.strides) {
        first = ADD(first, MUL(stride->begin, stride->step));
        up = ADD(up, distance(b, stride, 1, length));
        down = ADD(down, distance(b, stride, -1, length));
    }
    bool is_gapless = reach.strides.count == 1 && (same_value(reach.strides.at->step, i64(1)) ||
                                                   same_value(reach.strides.at->step, i64(-1)));
    Value starts_inside = is_index_below(b, first, length);
    Value stays_below = is_zero(up) ? boolean(true) : LT(up, SUB(length, first));
    /* A segment's own end is quicker to compare. */
    if (reach.strides.count == 1 && !box->outer && !box->loop->axes && !reach.rest.count &&
        same_value(reach.strides.at->step, i64(1)) && !is_planned(up))
        stays_below = is_end_within(b, box->loop->operands.at[1], length);
    Value stays_natural = is_zero(down) ? boolean(true) : LE(down, first);
    Value holds = OR(is_box_empty(b, box), AND(starts_inside, AND(stays_below, stays_natural)));
    Value beyond = is_gapless ? is_zero(down) ? length : SELECT(stays_below, i64(-1), length)
                              : SELECT(stays_below, SUB(first, down), ADD(first, up));
    build_index_check(b, limit, holds, SELECT(starts_inside, beyond, first), h->loop);
    stop_unless(h, holds);
}

/* Only the latest are searched, since a check that is made twice does no harm. */
static bool is_checked_already(const Hoister *h, const Checked *wanted) {
    enum { MAX_SEARCHED = 64 };
    for (uint32_t i = h->checked.count - smaller(h->checked.count, MAX_SEARCHED); i < h->checked.count; i++) {
        const Checked *known = &h->checked.at[i];
        if (known->loop == wanted->loop && same_value(known->length, wanted->length) &&
            is_equal_polynomial(known->index, wanted->index))
            return true;
    }
    return false;
}

static bool hoist_limit(Hoister *h, const Box *box, Limit limit) {
    if (!is_planned(limit.length) && (h->needs_plan || !is_invariant(limit.length, h->loop))) return false;
    Checked wanted = {polynomial_of(h->unit, limit.index), limit.length, box->loop};
    Reach reach = {.rest = wanted.index, .length = limit.length};
    if (!find_reach(h, box, &reach)) return false;
    if (is_checked_already(h, &wanted)) return true;
    check_before_loop(h, box, limit, reach);
    PUSH(h->unit, h->checked, wanted);
    return true;
}

static void hoist_index_checks(Hoister *h, const Box *box, Stmt *access) {
    for (uint32_t d = 0; d < access->storage->rank; d++)
        if (!is_safe(access, d) && hoist_limit(h, box, limit_of(access, d))) mark_safe(access, d);
}

/* Such as that of a divisor. */
static bool hoist_planned_check(const Hoister *h, const Box *box, const Stmt *check) {
    Builder *b = h->b;
    EACH (Value, operand, check->operands)
        if (!is_planned(*operand) || h->loop->op == OP_FOR) return false;
    Value holds = OR(is_box_empty(b, box), check->operands.at[0]);
    if (is_true(holds)) return true;
    b->span = check->span;
    Stmt *hoisted = build_stmt(b, OP_CHECK);
    hoisted->text = check->text;
    add_operands(b, hoisted, check->operands);
    hoisted->operands.at[0] = holds;
    keep_loop_variables(b, check, h->loop);
    stop_unless(h, holds);
    return true;
}

/* What is left of it in the loop always holds, and is dropped. */
static void hoist_check(Hoister *h, const Box *box, Stmt *check) {
    bool is_of_index = check->is_of_view && check->operands.count == 3;
    if (is_true(check->operands.at[0])) return;
    if (hoist_planned_check(h, box, check) || (is_of_index && hoist_limit(h, box, limit_of(check, 0))))
        check->operands.at[0] = boolean(true);
}

static void hoist_checks(Hoister *h, const Box *box) {
    Stmts certain = certain_stmts(h->unit, box->loop);
    EACH (Stmt *, at, certain) {
        Stmt *stmt = *at;
        if (is_unchecked(stmt)) hoist_index_checks(h, box, stmt);
        if (stmt->op == OP_CHECK) hoist_check(h, box, stmt);
        if (stmt->op == OP_FORALL && h->loop->op == OP_FORALL && has_planned_range(stmt))
            hoist_checks(h, &(Box){stmt, box});
    }
}

/* ---- Checks in place ---- */

static Value linear_index(Builder *b, const Storage *storage, const Value *indices) {
    if (storage->table) return ADD(indices[LIST_FIRST], indices[LIST_INDEX]);
    Value linear = i64(0);
    for (uint32_t d = 0; d < storage->rank; d++) {
        if (!storage->strides[0].type)
            linear = d ? ADD(MUL(linear, storage->dimensions[d]), indices[d]) : indices[d];
        else
            linear = ADD(linear, d + 1 < storage->rank ? MUL(indices[d], storage->strides[d]) : indices[d]);
    }
    return linear;
}

Value build_checked_index(Builder *b, const Kernel *kernel, const Stmt *access) {
    for (uint32_t d = 0; d < access->storage->rank && kernel->settings.bounds_checks; d++) {
        Limit limit = limit_of(access, d);
        if (is_surely_natural(limit.index) && is_surely_less(limit.index, limit.length)) continue;
        build_index_check(b, limit, is_index_below(b, limit.index, limit.length), limit.index, NULL);
    }
    return linear_index(b, access->storage, access->operands.at);
}

/* The latest indices that a block has checked. */
enum { RECENT_CHECKS = 8 };
typedef struct Recent {
    Value index[RECENT_CHECKS], length[RECENT_CHECKS], holds[RECENT_CHECKS];
    uint32_t count;
} Recent;

static Value check_once(Builder *b, Recent *recent, Limit limit) {
    for (uint32_t i = 0; i < smaller(recent->count, RECENT_CHECKS); i++)
        if (same_value(recent->index[i], limit.index) && same_value(recent->length[i], limit.length) &&
            !is_variable(limit.index))
            return recent->holds[i];
    uint32_t at = recent->count++ % RECENT_CHECKS;
    recent->index[at] = limit.index;
    recent->length[at] = limit.length;
    recent->holds[at] = is_index_below(b, limit.index, limit.length);
    build_index_check(b, limit, recent->holds[at], limit.index, NULL);
    return recent->holds[at];
}

static void append_checked(const Bounds *bounds, Builder *b, Recent *recent, Stmt *stmt) {
    const Storage *storage = stmt->storage;
    Values operands = stmt->operands;
    Value linear = linear_index(b, storage, operands.at), is_inside = boolean(true);
    for (uint32_t d = 0; d < storage->rank; d++) {
        Limit limit = limit_of(stmt, d);
        if (is_safe(stmt, d) || !bounds->kernel->settings.bounds_checks) continue;
        is_inside = AND(is_inside, check_once(b, recent, limit));
    }
    /* A collective must run even so; it skips a negative index. */
    if (stmt->op == OP_GRID_REDUCE) linear = SELECT(is_inside, linear, i64(-1));
    stmt->is_linear = true;
    forget_loop_variables(stmt);
    stmt->operands = (Values){0};
    add_operand(b, stmt, linear);
    add_operands(b, stmt, values_slice(operands, storage->rank, operands.count - storage->rank));
    if (is_true(is_inside) || stmt->op == OP_GRID_REDUCE)
        block_append(b->block, stmt);
    else
        append_guarded(b, stmt, is_inside);
}

/* A check that empties such a loop would make its feeds depend on the running values that the check reads. */
static bool may_feed_scan(const Kernel *kernel, const Stmt *loop) {
    return kernel->has_scans && loop->op == OP_FOR && has_op(loop->body, OP_FEED);
}

static void check_block(const Bounds *bounds, Block *block, bool is_in_parallel_loop) {
    Builder builder = new_builder(bounds->program, block), *b = &builder;
    Recent recent = {0};
    EACH_TAKEN (stmt, block) {
        b->span = stmt->span;
        if ((stmt->op == OP_FOR || stmt->op == OP_FORALL) && bounds->kernel->settings.bounds_checks &&
            !stmt->is_deep && !may_feed_scan(bounds->kernel, stmt)) {
            bool is_shared = stmt->op == OP_FOR ? stmt->is_lockstep : !is_in_parallel_loop;
            mark_changes(stmt);
            hoist_checks(
                &(Hoister){bounds->program->unit, b, stmt, is_shared && bounds->kernel->is_thread_level, {0}},
                &(Box){stmt, NULL});
        }
        check_block(bounds, &stmt->body, is_in_parallel_loop || is_parallel_loop(stmt));
        check_block(bounds, &stmt->otherwise, is_in_parallel_loop);
        if (is_unchecked(stmt))
            append_checked(bounds, b, &recent, stmt);
        else if (stmt->op != OP_CHECK || !is_true(stmt->operands.at[0]))
            block_append(block, stmt);
    }
}

void check_bounds(Program *program, const Kernel *kernel, Block *block) {
    check_block(&(Bounds){program, kernel}, block, false);
}
