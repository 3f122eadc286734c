/* Gives the loops of a nest the ranges that they really have: a range of fixed length that starts anywhere
 * counts from 0, a loop that was flattened by hand gets its axes back, and a short window is unrolled. */
#include "compiler/ir/copier.h"
#include "compiler/passes/short_loops.h"
#include "compiler/passes/sliding.h"
#include "compiler/schedule/costs.h"

/* ---- Ranges of fixed length ---- */

static void shift_range(Builder *b, const Kernel *kernel, Stmt *loop) {
    Unit *unit = b->program->unit;
    Value *range = loop->operands.at, begin = range[0];
    Polynomial length = difference_of(unit, range[1], begin);
    if (has_planned_range(loop) || !is_planned_polynomial(length)) {
        block_append(b->block, loop);
        return;
    }
    /* An end that has wrapped makes the range empty. */
    bool may_wrap = !is_modest(unit, kernel, begin) || !is_modest(unit, kernel, range[1]);
    if (may_wrap) begin_if(b, LT(begin, range[1]));
    begin_shifted_loop(b, loop, begin, build_polynomial(b, length));
    block_extend(b->block, loop->body);
    end_block(b);
    if (may_wrap) end_block(b);
}

/* ---- Loops that were flattened by hand ---- */

typedef struct Split {
    Unit *unit;
    const Kernel *kernel;
    const Stmt *loop;
    Value divisor;
    bool is_exact;       /* the divisor divides the range */
    bool spares_atomics; /* its quotient or remainder leads to accumulators */
    bool has_order;
    Copier *copier;
    Value high, low;
} Split;

static bool is_division(const Stmt *stmt) {
    return is_i64_division(stmt) && is_planned(stmt->operands.at[1]);
}

static bool is_product(const Split *s, Value value, Monomial *product) {
    Polynomial p = polynomial_of(s->unit, value);
    if (p.count == 1) *product = p.at[0];
    return p.count == 1 && is_planned(value) && is_natural(s->unit, s->kernel, value);
}

static bool divides(const Split *s, Value divisor, Value dividend) {
    Monomial part, whole;
    return is_product(s, divisor, &part) && is_product(s, dividend, &whole) &&
           !remainder_of(s->unit, (Polynomial){&whole, 1, 1}, &part).count;
}

static bool divides_range(const Split *s, Value divisor) {
    return divides(s, divisor, s->loop->operands.at[1]);
}

typedef struct Quotient {
    const Split *s;
    Value value;
} Quotient;

/* As the first quotient of `i / plane % channels` does. */
static bool leads_to_accumulators(const Stmt *stmt, const void *context) {
    const Quotient *q = context;
    if (!is_division(stmt) || !same_value(stmt->operands.at[0], q->value)) return false;
    Block body = q->s->loop->body;
    return indexes_accumulators(q->s->unit, body, stmt->results.at[0]) ||
           any_stmt(body, leads_to_accumulators, &(Quotient){q->s, stmt->results.at[0]});
}

/* The greatest comes first, since the others divide what it leaves. But one that spares atomics must not
 * follow one that it does not divide. */
static bool comes_first(const Split *s, Value divisor, bool spares_atomics) {
    if (!s->divisor.type) return true;
    if (spares_atomics && !s->spares_atomics && !divides(s, divisor, s->divisor)) return true;
    if (!spares_atomics && s->spares_atomics && !divides(s, s->divisor, divisor)) return false;
    return magnitude_of(polynomial_of(s->unit, divisor)) > magnitude_of(polynomial_of(s->unit, s->divisor));
}

/* A divisor that leaves a remainder costs a guard, which is worth it only to spare atomics. */
static void note_divisor(Stmt *stmt, void *context) {
    Split *s = context;
    if (!is_division(stmt) || difference_of(s->unit, stmt->operands.at[0], s->loop->results.at[0]).count)
        return;
    Value divisor = stmt->operands.at[1];
    bool is_exact = divides_range(s, divisor);
    bool spares_atomics = (is_exact || !s->has_order || is_natural(s->unit, s->kernel, divisor)) &&
                          leads_to_accumulators(stmt, &(Quotient){s, stmt->operands.at[0]});
    if (!((is_exact && s->loop->op == OP_FORALL) || spares_atomics) ||
        !comes_first(s, divisor, spares_atomics))
        return;
    s->divisor = divisor;
    s->is_exact = is_exact;
    s->spares_atomics = spares_atomics;
}

/* Whether it checks a divisor that cannot be zero while the loop runs. */
static bool is_needless_check(const Split *s, const Stmt *stmt) {
    const Stmt *test =
        stmt->op == OP_CHECK && is_planned(stmt->operands.at[0]) ? definition_of(stmt->operands.at[0]) : NULL;
    return test && test->op == OP_NE && is_zero(test->operands.at[1]) &&
           divides_range(s, test->operands.at[0]);
}

/* (a * d + r) / d is a + r / d, and (a * d + r) % d is r % d, while nothing is negative. */
static bool divide_terms(const Split *s, const Stmt *stmt, Value dividend, Value *result) {
    Builder *b = s->copier->b;
    Value divisor = stmt->operands.at[1];
    Polynomial p = polynomial_of(s->unit, dividend);
    Monomial product;
    if (!is_product(s, divisor, &product) || !is_natural(s->unit, s->kernel, dividend)) return false;
    Polynomial whole = coefficient_of(s->unit, p, &product), rest = remainder_of(s->unit, p, &product);
    if (!whole.count) return false;
    *result = rest.count ? build_binary(b, stmt->op, build_polynomial(b, rest), divisor) : i64(0);
    if (stmt->op == OP_DIV) *result = ADD(build_polynomial(b, whole), *result);
    return true;
}

static bool rewrite_division(void *context, const Stmt *stmt) {
    const Split *s = context;
    if (!is_division(stmt)) return is_needless_check(s, stmt);
    Value result = stmt->op == OP_DIV ? s->high : s->low;
    bool is_the_split = !difference_of(s->unit, stmt->operands.at[0], s->loop->results.at[0]).count &&
                        !difference_of(s->unit, stmt->operands.at[1], s->divisor).count;
    if (!is_the_split && !divide_terms(s, stmt, copied_value(s->copier, stmt->operands.at[0]), &result))
        return false;
    bind_value(s->copier, stmt->results.at[0], result);
    return true;
}

static void require_no_overflow(Builder *b, Kernel *kernel, const Monomial *length) {
    Value product = i64(length->coefficient);
    for (uint32_t i = 0; i < length->degree; i++)
        product = MUL_SATURATED(product, register_value(length->factors[i]));
    Builder host = new_builder(b->program, &kernel->requirements);
    const char *message =
        unit_format(b->program->unit, "the range on line %u is too long: its length passes 2^56",
                    unit_own_line(b->program->unit, b->span));
    build_check(&host, LT(product, INT64_C(1) << 56), message, (Value){0}, (Value){0});
}

/* A negative divisor's quotients run up to 0, so its iterations come in another order. Opens a guard too. */
static Value begin_guarded_axes(Builder *b, Split *s, Value length) {
    bool is_positive = is_natural(s->unit, s->kernel, s->divisor);
    Value size = MAX(is_positive ? s->divisor : MAX(s->divisor, SUB(i64(0), MAX(s->divisor, -INT64_MAX))), 1),
          height = CEIL_DIV(range_length(b, i64(0), length), MIN(size, INT64_C(1) << 61)),
          is_negative = is_positive ? boolean(false) : LT(s->divisor, 0),
          first = SELECT(is_negative, SUB(i64(1), height), i64(0));
    s->high = begin_range(b, s->loop->op, first, ADD(first, height))->results.at[0];
    s->low = begin_range(b, s->loop->op, i64(0), MIN(size, length))->results.at[0];
    Value index = ADD(MUL(s->high, SELECT(is_negative, s->divisor, size)), s->low);
    begin_if(b, LT(index, length));
    return index;
}

/* With `assumed`, no guard is built: it gathers the planned conditions under which none is needed. */
static bool split_range(Builder *b, Kernel *kernel, const Stmt *loop, Value *assumed) {
    Copier copier = new_copier(b);
    Split *s = &(Split){.unit = b->program->unit, .kernel = kernel, .loop = loop, .copier = &copier};
    if (!is_zero(loop->operands.at[0]) || !has_planned_range(loop)) return false;
    s->has_order =
        loop->op == OP_FOR || keeps_order(fed_scalars(s->unit, loop)) || has_running_read(loop->body);
    walk(loop->body, note_divisor, s);
    if (!s->divisor.type) return false;
    Value length = loop->operands.at[1], width = s->is_exact ? s->divisor : MAX(s->divisor, 1), height = {0},
          index;
    if (s->is_exact) {
        Polynomial whole = polynomial_of(s->unit, length);
        require_no_overflow(b, kernel, whole.at);
        height = build_polynomial(b, coefficient_of(s->unit, whole, polynomial_of(s->unit, width).at));
    } else if (assumed) {
        height = DIV(length, width);
        *assumed = AND(*assumed, AND(GT(s->divisor, 0), EQ(MUL(height, width), length)));
    }
    if (height.type) {
        s->high = begin_range(b, loop->op, i64(0), height)->results.at[0];
        s->low = begin_range(b, loop->op, i64(0), width)->results.at[0];
        index = ADD(MUL(s->high, width), s->low);
    } else {
        index = begin_guarded_axes(b, s, length);
    }
    bind_target(&copier, loop, s->high.reg->definition);
    copier.rewrite = rewrite_division;
    copier.context = s;
    keep_variables(&copier, loop->body);
    bind_value(&copier, loop->results.at[0], index);
    copy_block(&copier, loop->body);
    for (int open = height.type ? 2 : 3; open; open--) end_block(b);
    return true;
}

/* ---- Quotients of an index that does not start from 0 ---- */

/* The loop's variable plus `offset` is divided by `divisor`. */
typedef struct Alignment {
    Unit *unit;
    const Kernel *kernel;
    const Stmt *loop;
    Value dividend, divisor;
    Polynomial offset;
    Copier *copier;
    Value index, skipped; /* from 0, and the whole divisors before that */
} Alignment;

/* One that is aligned already goes first, or two would take turns for ever. */
static void note_offset_division(Stmt *stmt, void *context) {
    Alignment *a = context;
    if (!is_division(stmt)) return;
    Polynomial offset = difference_of(a->unit, stmt->operands.at[0], a->loop->results.at[0]);
    if (!is_planned_polynomial(offset) || (a->divisor.type && offset.count) ||
        !indexes_accumulators(a->unit, a->loop->body, stmt->results.at[0]))
        return;
    a->dividend = stmt->operands.at[0];
    a->divisor = stmt->operands.at[1];
    a->offset = offset;
}

static bool divide_aligned(void *context, const Stmt *stmt) {
    const Alignment *a = context;
    Builder *b = a->copier->b;
    if (!is_division(stmt) || difference_of(a->unit, stmt->operands.at[0], a->dividend).count ||
        difference_of(a->unit, stmt->operands.at[1], a->divisor).count)
        return false;
    Value result = build_binary(b, stmt->op, a->index, a->divisor);
    bind_value(a->copier, stmt->results.at[0], stmt->op == OP_DIV ? ADD(result, a->skipped) : result);
    return true;
}

/* Starts the range where the dividend is a multiple of the divisor, so that it can be split. */
static bool align_range(Builder *b, const Kernel *kernel, const Stmt *loop) {
    Copier copier = new_copier(b);
    Alignment *a = &(Alignment){.unit = b->program->unit, .kernel = kernel, .loop = loop, .copier = &copier};
    const Value *range = loop->operands.at;
    if (!has_planned_range(loop)) return false;
    walk(loop->body, note_offset_division, a);
    if (!a->divisor.type || (!a->offset.count && is_zero(range[0])) || !is_modest(a->unit, kernel, range[0]))
        return false;
    Value first =
        build_polynomial(b, add_polynomials(a->unit, polynomial_of(a->unit, range[0]), a->offset, 1));
    if (!is_natural(a->unit, kernel, first) || !is_modest(a->unit, kernel, first)) return false;
    Value divisor = SELECT(EQ(a->divisor, 0), i64(1), a->divisor);
    a->skipped = is_zero(first) ? first : DIV(first, divisor);
    Value lead = is_zero(first) ? first : SUB(first, MUL(a->skipped, divisor));
    Value length = is_modest(a->unit, kernel, range[1])
                       ? build_polynomial(b, difference_of(a->unit, range[1], range[0]))
                       : MIN(range_length(b, range[0], range[1]), INT64_C(1) << 61);
    Value end = ADD(length, lead);
    /* The lead alone would run through the inner ranges, which may be vast if this one is empty. */
    if (!is_zero(lead) && has_parallel_loop(loop->body)) end = SELECT(GT(length, 0), end, i64(0));
    a->index = begin_range(b, loop->op, i64(0), end)->results.at[0];
    if (!is_zero(lead)) begin_if(b, GE(a->index, lead));
    bind_target(&copier, loop, a->index.reg->definition);
    copier.rewrite = divide_aligned;
    copier.context = a;
    keep_variables(&copier, loop->body);
    bind_value(&copier, loop->results.at[0], ADD(a->index, SUB(range[0], lead)));
    copy_block(&copier, loop->body);
    if (!is_zero(lead)) end_block(b);
    end_block(b);
    return true;
}

/* ---- The pass ---- */

static void shift_stmt(Builder *b, Stmt *stmt, const Path *path, void *kernel) {
    (void)path;
    if (stmt->op == OP_FORALL) {
        if (!unclamp_window(b, kernel, stmt)) shift_range(b, kernel, stmt);
    } else if (stmt->op == OP_SCOPE && !is_left_by_break(stmt)) {
        block_extend(b->block, stmt->body);
    } else {
        block_append(b->block, stmt);
    }
}

static void split_ranges(Program *program, Kernel *kernel, Block *block, Value *assumed) {
    EACH_TAKEN (stmt, block) {
        Block split = {0};
        Builder b = new_builder(program, &split);
        b.span = stmt->span;
        if (is_counted_loop(stmt) && !stmt->is_deep &&
            (split_range(&b, kernel, stmt, assumed) || align_range(&b, kernel, stmt))) {
            split_ranges(program, kernel, &split, assumed);
            block_extend(block, split);
            continue;
        }
        split_ranges(program, kernel, &stmt->body, assumed);
        split_ranges(program, kernel, &stmt->otherwise, assumed);
        block_append(block, stmt);
    }
}

static Block split_and_unroll(Program *program, Kernel *kernel, Stmt *nest, Value *assumed) {
    Block simplified = {0};
    block_append(&simplified, nest);
    split_ranges(program, kernel, &simplified, assumed);
    unroll_short_loops(program, simplified.first);
    return simplified;
}

static bool may_split(const Stmt *stmt, const void *context) {
    (void)context;
    return is_division(stmt);
}

/* A guard keeps a loop from loading vectors, so ranges that their divisors happen to divide get a nest of
 * their own. */
static void simplify_nest(Builder *b, Kernel *kernel, Stmt *nest) {
    edit_within(b->program, nest, NULL, shift_stmt, kernel);
    Stmt *spare = any_stmt(nest->body, may_split, NULL) ? copy_apart(b->program, nest) : NULL;
    Value assumed = boolean(true);
    Block even = split_and_unroll(b->program, kernel, nest, &assumed);
    if (is_true(assumed)) {
        block_extend(b->block, even);
        return;
    }
    Block uneven = split_and_unroll(b->program, kernel, spare, NULL);
    if (is_false(assumed)) {
        block_extend(b->block, uneven);
        return;
    }
    Stmt *fork = begin_if(b, assumed);
    end_block(b);
    fork->body = even;
    fork->otherwise = uneven;
}

void simplify_ranges(Program *program, Kernel *kernel) {
    edit_nests(program, kernel, simplify_nest);
}
