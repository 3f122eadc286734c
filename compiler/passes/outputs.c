/* Finds the outputs that a launch writes wholly before it reads them, so that no caller has to clear them.
 * Each store that is sure to run is a box of elements, which grows by the loops around it and by the boxes
 * beside it. */
#include "compiler/passes/nests.h"

enum { MAX_BOXES = 32 };

/* `count` places, `step` apart. */
typedef struct Stride {
    Polynomial step, count;
} Stride;

/* The indices `first + k + k1 * step1 + ...` of one axis, with k below `length`. */
typedef struct Side {
    Polynomial first, length;
    LIST(Stride) gaps;
} Side;

typedef struct Box {
    Side sides[MAX_RANK];
    uint64_t leaves; /* a bit for each that it has of an element; all bits if it has all */
    Value holds;     /* planned: without it, nothing is sure */
} Box;

typedef LIST(Box) Boxes;

/* A block that the walk is in, with what it has written so far. */
typedef struct Frame {
    Boxes boxes;
    const Stmt *loop; /* whose body it is, or NULL */
    const struct Frame *outer;
} Frame;

typedef struct Coverage {
    Builder *b;
    Unit *unit;
    const Kernel *kernel;
    const Storage *array;
    const Frame *frame;
    Value reads_own_stores; /* planned: nothing so far has read what the caller left in the array */
} Coverage;

static Value either(Builder *b, Value x, Value y) {
    return is_true(x) || is_true(y) ? boolean(true) : OR(x, y);
}

static Polynomial sum_of(const Coverage *c, Polynomial x, Polynomial y) {
    return add_polynomials(c->unit, x, y, 1);
}

/* ---- Boxes side by side ---- */

/* A stride whose step is the side's length only makes that longer. */
static void close_gaps(const Coverage *c, Side *side) {
    for (uint32_t i = 0; i < side->gaps.count; i++) {
        Polynomial length;
        if (!is_equal_polynomial(side->gaps.at[i].step, side->length) ||
            !multiply_polynomials(c->unit, side->length, side->gaps.at[i].count, &length))
            continue;
        Side closed = {side->first, length, {0}};
        EACH (Stride, gap, side->gaps)
            if (gap != &side->gaps.at[i]) PUSH(c->unit, closed.gaps, *gap);
        *side = closed;
        close_gaps(c, side);
        return;
    }
}

static bool have_same_gaps(const Side *x, const Side *y) {
    for (uint32_t i = 0; i < x->gaps.count && i < y->gaps.count; i++)
        if (!is_equal_polynomial(x->gaps.at[i].step, y->gaps.at[i].step) ||
            !is_equal_polynomial(x->gaps.at[i].count, y->gaps.at[i].count))
            return false;
    return x->gaps.count == y->gaps.count;
}

/* How many of their sides differ, and the last of those. */
static uint32_t count_differences(const Coverage *c, const Box *x, const Box *y, uint32_t *axis) {
    uint32_t count = 0;
    for (uint32_t d = 0; d < c->array->rank; d++) {
        const Side *p = &x->sides[d], *q = &y->sides[d];
        if (is_equal_polynomial(p->first, q->first) && is_equal_polynomial(p->length, q->length) &&
            have_same_gaps(p, q))
            continue;
        *axis = d;
        count++;
    }
    return count;
}

/* Makes `x` the union, if `y` has other leaves of the same elements, or begins where `x` ends. The ranges
 * a..b and b..c cover a..c in whatever order those three lie. */
static bool extend_box(const Coverage *c, Box *x, const Box *y) {
    uint32_t axis = 0, differences = count_differences(c, x, y, &axis),
             leaves = c->array->element->leaf_count;
    Side *side = &x->sides[axis];
    const Side *next = &y->sides[axis];
    if (!differences && x->leaves != y->leaves) {
        x->leaves |= y->leaves;
        if (leaves < 64 && x->leaves == (UINT64_C(1) << leaves) - 1) x->leaves = UINT64_MAX;
    } else if (differences == 1 && x->leaves == y->leaves && have_same_gaps(side, next) &&
               is_equal_polynomial(sum_of(c, side->first, side->length), next->first)) {
        side->length = sum_of(c, side->length, next->length);
        close_gaps(c, side);
    } else {
        return false;
    }
    x->holds = both(c->b, x->holds, y->holds);
    return true;
}

static void add_box(const Coverage *c, Boxes *boxes, Box box) {
    EACH (Box, other, *boxes) {
        Box joined = *other;
        if (!extend_box(c, &joined, &box) && (joined = box, !extend_box(c, &joined, other))) continue;
        *other = boxes->at[--boxes->count];
        add_box(c, boxes, joined);
        return;
    }
    if (boxes->count < MAX_BOXES) PUSH(c->unit, *boxes, box);
}

/* ---- A box in a loop ---- */

static bool is_set_once(const Register *factor, const void *context) {
    (void)context;
    return factor->kind != REGISTER_VARIABLE;
}

static bool is_steady_in(const Register *factor, const void *loop) {
    return is_set_once(factor, NULL) && is_fixed_in(factor, loop);
}

static bool is_side_fixed(const Side *side, const Stmt *loop) {
    EACH (Stride, gap, side->gaps)
        if (!all_factors(gap->step, is_steady_in, loop) || !all_factors(gap->count, is_steady_in, loop))
            return false;
    return all_factors(side->first, is_steady_in, loop) && all_factors(side->length, is_steady_in, loop);
}

/* Two negative counts would have a positive product. */
static bool require_natural(const Coverage *c, Box *box, const Stmt *loop, Polynomial count) {
    for (uint32_t d = 0; d < c->array->rank; d++)
        if (is_equal_polynomial(count, polynomial_of(c->unit, c->array->dimensions[d]))) return true;
    if (is_zero(loop->operands.at[0]) && is_natural(c->unit, c->kernel, loop->operands.at[1])) return true;
    if (!is_planned_polynomial(count)) return false;
    box->holds =
        both(c->b, box->holds, build_swapped_with_number(c->b, OP_LE, build_polynomial(c->b, count), 0));
    return true;
}

/* An empty range whose length has wrapped would pass for a long one. */
static bool require_no_wrap(const Coverage *c, Box *box, const Value *range) {
    Builder *b = c->b;
    for (const Value *end = range; end < range + 2 && !is_zero(range[0]); end++) {
        if (is_modest(c->unit, c->kernel, *end)) continue;
        if (!is_planned(*end)) return false;
        box->holds = both(b, box->holds, GE(*end, 0));
    }
    return true;
}

static bool sweep_side(const Coverage *c, Box *box, Side *side, const Stmt *loop) {
    Unit *unit = c->unit;
    const Value *range = loop->operands.at;
    Monomial variable = monomial_of(loop->results.at[0].reg);
    Polynomial step = coefficient_of(unit, side->first, &variable),
               count = difference_of(unit, range[1], range[0]);
    if (!step.count || !require_no_wrap(c, box, range)) return false;
    bool is_reversed = step.at[step.count - 1].coefficient < 0;
    Polynomial start = add_polynomials(unit, polynomial_of(unit, range[is_reversed]),
                                       polynomial_of(unit, i64(is_reversed)), -1);
    if (!multiply_polynomials(unit, step, start, &start)) return false;
    Side swept = {sum_of(c, remainder_of(unit, side->first, &variable), start), side->length, {0}};
    EACH (Stride, gap, side->gaps) PUSH(unit, swept.gaps, *gap);
    PUSH(unit, swept.gaps,
         ((Stride){add_polynomials(unit, (Polynomial){0}, step, is_reversed ? -1 : 1), count}));
    close_gaps(c, &swept);
    *side = swept;
    int64_t factor;
    bool is_plain = !swept.gaps.count && is_constant_polynomial(step, &factor);
    return is_plain || require_natural(c, box, loop, count);
}

/* The runs of an array lie end to end, and cover it. */
static bool sweep_runs(const Coverage *c, Side *side, const Stmt *loop) {
    Polynomial first = polynomial_of(c->unit, loop->results.at[1]);
    bool is_run =
        !side->gaps.count && is_equal_polynomial(side->first, first) &&
        is_equal_polynomial(side->length, difference_of(c->unit, loop->results.at[2], loop->results.at[1]));
    *side = (Side){.length = polynomial_of(c->unit, loop->storage->dimensions[0])};
    return is_run;
}

/* Gives the number of sides that move with the loop, or more than any has if that makes no box. Only with one
 * does the loop reach all of the new box. */
static uint32_t sweep_box(const Coverage *c, Box *box, const Stmt *loop) {
    uint32_t moving = 0;
    for (Side *side = box->sides; side < box->sides + c->array->rank; side++) {
        if (is_side_fixed(side, loop)) continue;
        bool is_swept = loop->op == OP_RUNS ? sweep_runs(c, side, loop) : sweep_side(c, box, side, loop);
        if (!is_swept || !is_side_fixed(side, loop)) return UINT32_MAX;
        moving++;
    }
    return moving;
}

/* ---- The whole array ---- */

static Value fills_array(const Coverage *c, const Box *box) {
    Builder *b = c->b;
    Value holds = both(b, box->holds, boolean(box->leaves == UINT64_MAX));
    for (uint32_t d = 0; d < c->array->rank; d++) {
        const Side *side = &box->sides[d];
        Value size = c->array->dimensions[d];
        if (side->first.count || side->gaps.count || !is_planned_polynomial(side->length))
            return boolean(false);
        if (!is_equal_polynomial(side->length, polynomial_of(c->unit, size)))
            holds = both(b, holds,
                         is_planned(size) ? EQ(build_polynomial(b, side->length), size) : boolean(false));
    }
    return holds;
}

/* A planned bool. */
static Value is_filled(const Coverage *c, Boxes boxes) {
    Builder *b = c->b;
    Value is_any = boolean(false);
    EACH (Box, box, boxes) is_any = either(b, is_any, fills_array(c, box));
    return is_any;
}

/* ---- Loads ---- */

static Box box_of_access(const Coverage *c, const Stmt *access, uint32_t leaves) {
    Box box = {.leaves = UINT64_MAX, .holds = boolean(true)};
    uint32_t all = c->array->element->leaf_count;
    if (leaves < all) box.leaves = all < 64 ? ((UINT64_C(1) << leaves) - 1) << access->first_leaf : 0;
    for (uint32_t d = 0; d < c->array->rank; d++)
        box.sides[d] =
            (Side){polynomial_of(c->unit, access->operands.at[d]), polynomial_of(c->unit, i64(1)), {0}};
    return box;
}

/* Planned: whether the blocks around it have written that element, or the row that its loops read, or all. */
static Value is_read_after_written(const Coverage *c, const Stmt *read) {
    Builder *b = c->b;
    bool is_known = read->op == OP_LOAD;
    Box wanted = is_known ? box_of_access(c, read, read->results.count) : (Box){0};
    Value is_written = boolean(false);
    uint32_t axis;
    for (uint32_t d = 0; d < c->array->rank; d++)
        is_known &= all_factors(wanted.sides[d].first, is_set_once, NULL);
    for (const Frame *frame = c->frame; frame; frame = frame->outer) {
        is_written = either(b, is_written, is_filled(c, frame->boxes));
        EACH (Box, box, frame->boxes)
            if (is_known && wanted.leaves && !(wanted.leaves & ~box->leaves) &&
                !count_differences(c, box, &wanted, &axis))
                is_written = either(b, is_written, both(b, box->holds, wanted.holds));
        if (is_true(is_written)) break;
        if (!is_known || !frame->loop) continue;
        spend(b->program, count_stmts(frame->loop->body), read->span);
        mark_changes(frame->loop);
        is_known = is_counted_loop(frame->loop) && sweep_box(c, &wanted, frame->loop) <= 1;
    }
    return is_written;
}

/* ---- Statements ---- */

static Boxes boxes_of(Coverage *c, Block block, const Stmt *loop);

/* The host knows which branch a planned condition takes. Otherwise both must have the box. */
static void add_branches(Coverage *c, Boxes *boxes, const Stmt *fork) {
    Builder *b = c->b;
    Value condition = fork->operands.at[0];
    Boxes taken = boxes_of(c, fork->body, NULL), others = boxes_of(c, fork->otherwise, NULL);
    uint32_t axis;
    EACH (Box, box, taken) {
        Value otherwise = boolean(false);
        EACH (Box, other, others)
            if (!count_differences(c, box, other, &axis) && box->leaves == other->leaves)
                otherwise = other->holds;
        if (!same_value(box->holds, otherwise))
            box->holds = is_planned(condition) ? SELECT(condition, box->holds, otherwise)
                                               : both(b, box->holds, otherwise);
        if (!is_false(box->holds)) add_box(c, boxes, *box);
    }
}

static void add_loop(Coverage *c, Boxes *boxes, const Stmt *loop) {
    Boxes inner = boxes_of(c, loop->body, loop);
    if (!inner.count || loop->op == OP_LOOP) return;
    EACH_STMT (stmt, loop->body)
        if (escapes(stmt)) return;
    mark_changes(loop);
    EACH (Box, box, inner)
        if (sweep_box(c, box, loop) == 1) add_box(c, boxes, *box);
}

static void add_stmt(Coverage *c, Boxes *boxes, const Stmt *stmt) {
    if (stmt->storage == c->array && stmt->op == OP_STORE)
        add_box(c, boxes, box_of_access(c, stmt, stmt->operands.count - c->array->rank));
    else if (stmt->storage == c->array && !is_false(c->reads_own_stores))
        c->reads_own_stores = both(c->b, c->reads_own_stores, is_read_after_written(c, stmt));
    if (stmt->op == OP_IF) add_branches(c, boxes, stmt);
    if (is_counted_loop(stmt) || stmt->op == OP_RUNS || stmt->op == OP_LOOP) add_loop(c, boxes, stmt);
    Boxes inner = stmt->op == OP_SCOPE ? boxes_of(c, stmt->body, NULL) : (Boxes){0};
    EACH (Box, box, inner) add_box(c, boxes, *box);
}

/* What follows a BREAK is sure only to the statements after it. */
static Boxes boxes_of(Coverage *c, Block block, const Stmt *loop) {
    Frame frame = {.loop = loop, .outer = c->frame};
    Boxes sure = {0};
    bool has_escaped = false;
    c->frame = &frame;
    EACH_STMT (stmt, block) {
        add_stmt(c, &frame.boxes, stmt);
        if (has_escaped || !escapes(stmt)) continue;
        EACH (Box, box, frame.boxes) PUSH(c->unit, sure, *box);
        has_escaped = true;
    }
    c->frame = frame.outer;
    return has_escaped ? sure : frame.boxes;
}

bool writes_every_element(Builder *b, const Kernel *kernel, Stmt *stmt, const Storage *array) {
    Coverage c = {b, b->program->unit, kernel, array, NULL, boolean(false)};
    Boxes boxes = {0};
    add_stmt(&c, &boxes, stmt);
    return is_true(is_filled(&c, boxes));
}

static bool has_padding(const Type *type) {
    uint32_t bytes = 0;
    for (uint32_t i = 0; i < type->leaf_count; i++) bytes += scalar_size(type->leaves[i].scalar);
    return bytes < type->size;
}

void find_written_outputs(Program *program, Kernel *kernel) {
    Block nowhere = {0};
    Builder planner = new_builder(program, &nowhere);
    EACH (Parameter, parameter, kernel->parameters) {
        const Storage *output = parameter->storage;
        parameter->is_written = boolean(false);
        if (!output || output->kind != STORAGE_OUTPUT || has_padding(output->element)) continue;
        spend(program, program->numbering.statement_count, output->span);
        Coverage c = {&planner, program->unit, kernel, output, NULL, boolean(true)};
        Value is_whole = output->reducer ? boolean(true) : is_filled(&c, boxes_of(&c, kernel->body, NULL));
        parameter->is_written = both(&planner, is_whole, c.reads_own_stores);
    }
}
