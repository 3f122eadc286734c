#include "compiler/passes/nests.h"

#include "compiler/ir/copier.h"
#include "compiler/ir/range.h"

/* ---- Walking ---- */

static bool uses_own_thread(const Stmt *stmt, const void *nest) {
    EACH (Value, operand, stmt->operands)
        if (operand->reg && operand->reg->uniformity != UNIFORM && is_invariant(*operand, nest)) return true;
    const Storage *storage = stmt->storage;
    bool is_private = storage && (storage->kind == STORAGE_LOCAL || storage->kind == STORAGE_SHARED) &&
                      !is_grid_scalar(storage);
    return is_private && !declares_storage(((const Stmt *)nest)->body, storage);
}

/* At the thread level, a flat loop may update the variables of the thread that runs it. */
static bool can_rearrange(const Kernel *kernel, const Stmt *nest) {
    if (!kernel->is_thread_level) return true;
    mark_changes(nest);
    return !is_flat(nest) && !any_stmt(nest->body, uses_own_thread, nest);
}

static void edit_nests_in(Program *program, Kernel *kernel, Block *block, NestEditor *edit) {
    Builder b = new_builder(program, block);
    EACH_TAKEN (stmt, block) {
        b.span = stmt->span;
        if (is_parallel_loop(stmt) && can_rearrange(kernel, stmt)) {
            edit(&b, kernel, stmt);
            continue;
        }
        block_append(block, stmt);
        if (is_parallel_loop(stmt)) continue;
        edit_nests_in(program, kernel, &stmt->body, edit);
        edit_nests_in(program, kernel, &stmt->otherwise, edit);
    }
}

void edit_nests(Program *program, Kernel *kernel, NestEditor *edit) {
    edit_nests_in(program, kernel, &kernel->body, edit);
}

void edit_within(Program *program, Stmt *stmt, const Path *outer, StmtEditor *edit, void *context) {
    Path path = {stmt, outer};
    Block *blocks[] = {&stmt->body, &stmt->otherwise};
    for (int i = 0; i < 2; i++) {
        Builder b = new_builder(program, blocks[i]);
        EACH_TAKEN (child, blocks[i]) {
            if (has_children(child)) edit_within(program, child, &path, edit, context);
            b.span = child->span;
            edit(&b, child, &path, context);
        }
    }
}

Stmt *copy_apart(Program *program, const Stmt *stmt) {
    Block apart = {0};
    Builder b = new_builder(program, &apart);
    Copier copier = new_copier(&b);
    copy_stmt(&copier, stmt);
    return apart.first;
}

Value begin_shifted_loop(Builder *b, const Stmt *loop, Value begin, Value length) {
    Value shifted = begin_range(b, OP_FORALL, i64(0), length)->results.at[0], index = loop->results.at[0];
    Stmt *sum = build_stmt(b, OP_ADD);
    add_operands(b, sum, (Values){(Value[]){begin, shifted}, 2, 2});
    sum->results = loop->results;
    shifted.reg->name = index.reg->name;
    index.reg->definition = sum;
    return shifted;
}

bool is_counted_loop(const Stmt *stmt) {
    return stmt->op == OP_FOR || stmt->op == OP_FORALL;
}

void list_own_stmts(Unit *unit, Block block, Stmts *own) {
    EACH_STMT (stmt, block) {
        PUSH(unit, *own, stmt);
        if (stmt->op != OP_IF && stmt->op != OP_SCOPE) continue;
        list_own_stmts(unit, stmt->body, own);
        list_own_stmts(unit, stmt->otherwise, own);
    }
}

static bool is_same_stmt(const Stmt *stmt, const void *other) {
    return stmt == other;
}

bool is_within_stmt(const Stmt *stmt, const Stmt *outer) {
    return any_stmt(outer->body, is_same_stmt, stmt) || any_stmt(outer->otherwise, is_same_stmt, stmt);
}

bool declares_storage(Block block, const Storage *storage) {
    return any_stmt(block, declares, storage);
}

bool has_outside_effect(const Stmt *stmt, const void *within) {
    if (stmt->op == OP_OFFER || stmt->op == OP_SORT) return true;
    if (stmt->op != OP_STORE && stmt->op != OP_ADD_KEY && !is_feed(stmt)) return false;
    return stmt->storage->kind != STORAGE_LOCAL ||
           !declares_storage(((const Stmt *)within)->body, stmt->storage);
}

/* ---- What is known of an integer ---- */

enum { MODEST_COEFFICIENT = 1 << 24, MODEST_DEPTH = 6 };

typedef struct Question {
    Unit *unit;
    const Kernel *kernel;
    bool is_natural;
    int depth;
} Question;

static bool holds_for(Question q, Value value);

/* No loop comes near 2^62 from a modest start. */
static bool holds_for_factor(const Register *factor, const void *context) {
    const Question *q = context;
    const Stmt *stmt = factor->kind == REGISTER_VARIABLE ? NULL : factor->definition;
    EACH (Value, size, q->kernel->sizes)
        if (size->reg == factor) return true;
    if (!stmt) return false;
    if (stmt->op == OP_RUNS || stmt->op == OP_AXIS) return true;
    if (is_counted_loop(stmt) || stmt->op == OP_REM) return holds_for(*q, stmt->operands.at[0]);
    if (stmt->op == OP_DIV || stmt->op == OP_QUOTIENT)
        return holds_for(*q, stmt->operands.at[0]) && (!q->is_natural || holds_for(*q, stmt->operands.at[1]));
    return false;
}

static bool holds_for(Question q, Value value) {
    if (q.depth++ == MODEST_DEPTH) return false;
    Polynomial p = polynomial_of(q.unit, value);
    EACH (Monomial, term, p) {
        if (term->coefficient > MODEST_COEFFICIENT && term->degree) return false;
        if (term->coefficient > INT64_C(1) << 56 ||
            term->coefficient < (q.is_natural ? 0 : -MODEST_COEFFICIENT))
            return false;
        Scalar narrow = term->degree == 1 ? before_widening(register_value(term->factors[0])).type : VOID;
        if (narrow == U32 || (narrow == I32 && !q.is_natural)) continue;
        if (!all_factors((Polynomial){term, 1, 1}, holds_for_factor, &q)) return false;
    }
    return true;
}

bool is_modest(Unit *unit, const Kernel *kernel, Value value) {
    return holds_for((Question){unit, kernel, false, 0}, value);
}

bool is_natural(Unit *unit, const Kernel *kernel, Value value) {
    return holds_for((Question){unit, kernel, true, 0}, value);
}

Storage *array_along(Unit *unit, const Stmt *loop, uint32_t least_rank) {
    Monomial variable = monomial_of(loop->results.at[0].reg);
    Stmts certain = certain_stmts(unit, loop);
    mark_changes(loop);
    EACH (Stmt *, at, certain) {
        Storage *array = (*at)->storage;
        if (!is_access(*at) || array->rank < least_rank || array->table || (*at)->is_linear ||
            (*at)->is_tally || !is_planned(array->dimensions[array->rank - 1]))
            continue;
        Polynomial last = polynomial_of(unit, (*at)->operands.at[array->rank - 1]);
        if (magnitude_of(coefficient_of(unit, last, &variable)) == 1 &&
            all_factors(remainder_of(unit, last, &variable), is_fixed_in, loop))
            return array;
    }
    return NULL;
}

/* ---- Perfect nests ---- */

typedef struct Search {
    const Stmt *loop;
    Stmt *inner;
    bool is_perfect;
} Search;

static void find_inner(Search *search, Block block, bool is_repeated) {
    EACH_STMT (stmt, block) {
        if (is_parallel_loop(stmt)) {
            search->is_perfect &= !search->inner && !is_repeated;
            search->inner = stmt;
            continue;
        }
        search->is_perfect = search->is_perfect && !has_outside_effect(stmt, search->loop);
        find_inner(search, stmt->body, is_repeated || stmt->op == OP_FOR || stmt->op == OP_LOOP);
        find_inner(search, stmt->otherwise, is_repeated);
    }
}

static bool changes(const Stmt *stmt, const void *storage) {
    return stmt->storage == storage && stmt->op != OP_LOAD;
}

static bool meets_inner(Block block, const Stmt *inner) {
    EACH_STMT (stmt, block) {
        if (stmt == inner) continue;
        if (stmt->storage && any_stmt(inner->body, changes, stmt->storage)) return true;
        if (meets_inner(stmt->body, inner) || meets_inner(stmt->otherwise, inner)) return true;
    }
    return false;
}

Stmt *perfect_inner(const Stmt *loop) {
    Search search = {loop, NULL, loop->op == OP_FORALL};
    find_inner(&search, loop->body, false);
    bool is_perfect = search.is_perfect && search.inner && has_planned_range(search.inner);
    return is_perfect && !meets_inner(loop->body, search.inner) ? search.inner : NULL;
}

Stmt *last_of_perfect(Stmt *loop) {
    for (Stmt *inner = loop; inner; inner = perfect_inner(inner)) loop = inner;
    return loop;
}

/* ---- Digits ---- */

typedef struct Digit {
    Polynomial weight, base;
    Value end; /* if it counts from 0 */
} Digit;

static Polynomial weight_times_base(Unit *unit, const Digit *digit) {
    Polynomial product;
    return multiply_polynomials(unit, digit->weight, digit->base, &product) ? product : (Polynomial){0};
}

/* `step` is positive wherever the loops run, and a padded axis adds some of those. */
static bool is_at_least(Unit *unit, Polynomial x, Polynomial y, Polynomial step) {
    Polynomial excess = add_polynomials(unit, x, y, -1);
    int64_t constant;
    if (!y.count) return false;
    if (is_constant_polynomial(excess, &constant)) return constant >= 0;
    return step.count == 1 && !remainder_of(unit, excess, step.at).count &&
           is_constant_polynomial(coefficient_of(unit, excess, step.at), &constant) && constant >= 0;
}

/* A range that a divisor has cut stops at the divisor or sooner, so its base is a minimum. */
static bool stays_below(Unit *unit, Digit digit, Polynomial weight) {
    const Stmt *cut = definition_of(digit.end);
    for (uint32_t i = 0; cut && cut->op == OP_MIN && i < 2; i++) {
        digit.base = polynomial_of(unit, cut->operands.at[i]);
        if (is_at_least(unit, weight, weight_times_base(unit, &digit), digit.weight)) return true;
    }
    return false;
}

bool are_digits_of(Unit *unit, Stmts loops, Polynomial index, Polynomial *span) {
    LIST(Digit) digits = {0};
    Polynomial next = polynomial_of(unit, i64(1)), least = index;
    Digit below = {.weight = next};
    EACH (Stmt *, loop, loops) {
        const Value *range = (*loop)->operands.at;
        Monomial variable = monomial_of((*loop)->results.at[0].reg);
        Polynomial weight = coefficient_of(unit, index, &variable), first;
        if (!weight.count) continue;
        if (!is_planned_polynomial(weight)) return false;
        bool is_reversed = weight.at[weight.count - 1].coefficient < 0;
        Polynomial start = add_polynomials(unit, polynomial_of(unit, range[is_reversed]),
                                           polynomial_of(unit, i64(is_reversed)), -1);
        if (!multiply_polynomials(unit, weight, start, &first)) return false;
        least = add_polynomials(unit, remainder_of(unit, least, &variable), first, 1);
        PUSH(unit, digits,
             ((Digit){add_polynomials(unit, (Polynomial){0}, weight, is_reversed ? -1 : 1),
                      difference_of(unit, range[1], range[0]), is_zero(range[0]) ? range[1] : (Value){0}}));
    }
    bool is_gapless = !least.count;
    while (digits.count) {
        Digit *lowest = digits.at;
        EACH (Digit, digit, digits)
            if (magnitude_of(digit->weight) < magnitude_of(lowest->weight)) lowest = digit;
        if (!(is_at_least(unit, lowest->weight, next, below.weight) ||
              stays_below(unit, below, lowest->weight)) ||
            (digits.count > 1 && !is_planned_polynomial(lowest->base)))
            return false;
        is_gapless &= is_equal_polynomial(lowest->weight, next);
        next = weight_times_base(unit, lowest);
        below = *lowest;
        *lowest = digits.at[--digits.count];
    }
    if (span) *span = is_gapless ? next : (Polynomial){0};
    return true;
}

bool covers_array(Unit *unit, const Kernel *kernel, Stmts loops, const Storage *array,
                  const Polynomial *indices) {
    EACH (Stmt *, loop, loops) {
        uint32_t uses = 0;
        for (uint32_t d = 0; d < array->rank; d++) uses += mentions(indices[d], (*loop)->results.at[0].reg);
        const Value *range = (*loop)->operands.at;
        /* Two negative extents would have a positive product. */
        bool is_whole =
            is_zero(range[0]) && (loops.count == array->rank || is_natural(unit, kernel, range[1]));
        if (uses != 1 || !is_whole || !has_planned_range(*loop)) return false;
    }
    for (uint32_t d = 0; d < array->rank; d++) {
        Polynomial span;
        if (!are_digits_of(unit, loops, indices[d], &span) || !span.count ||
            !is_equal_polynomial(span, polynomial_of(unit, array->dimensions[d])))
            return false;
    }
    return true;
}
