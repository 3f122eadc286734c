/* Makes one loop of each perfect nest. Its axes are ordered by the strides that the arrays' declared shapes
 * give them, the shortest last, and their variables are the digits of the one index. */
#include "compiler/ir/copier.h"
#include "compiler/ir/passes.h"
#include "compiler/passes/stages.h"
#include "compiler/schedule/costs.h"

/* ---- Which loops ---- */

typedef struct Prefix {
    Unit *unit;
    const Stmt *outer, *inner;
} Prefix;

static bool is_not_loaded_by_outer(const Register *factor, const void *context) {
    const Prefix *prefix = context;
    Value value = register_value((Register *)factor);
    return is_planned(value) || !factor->definition || is_counted_loop(factor->definition) ||
           !is_invariant(value, prefix->inner) || !is_within_stmt(factor->definition, prefix->outer);
}

static bool is_not_loaded_by_inner(const Register *factor, const void *inner) {
    return !factor->definition || is_counted_loop(factor->definition) ||
           is_invariant(register_value((Register *)factor), inner);
}

/* A feed that the item's own data scatters has no row to keep together. */
static bool gathers_row(const Stmt *stmt, const void *context) {
    const Prefix *prefix = context;
    if (stmt->op == OP_FEED && stmt->storage->rank &&
        !all_factors(polynomial_of(prefix->unit, stmt->operands.at[count_indices(stmt) - 1]),
                     is_not_loaded_by_inner, prefix->inner))
        return false;
    for (uint32_t d = 0; is_access(stmt) && d < count_indices(stmt); d++)
        if (!all_factors(polynomial_of(prefix->unit, stmt->operands.at[d]), is_not_loaded_by_outer, prefix))
            return true;
    return false;
}

/* Taking in the innermost loop gives a flat one, which repeats the outer statements for each item. */
static bool is_better_flat(Unit *unit, Stmts outers, const Stmt *inner) {
    uint32_t cost = 0;
    if (scanned_by(unit, outers.at[0]).count) return true;
    EACH (Stmt *, outer, outers) {
        EACH_STMT (stmt, (*outer)->body) {
            if (stmt->op == OP_FORALL || stmt->is_tally) continue;
            bool is_plain_load = stmt->op == OP_LOAD && (stmt->is_proven || stmt->storage->reducer);
            if (op_info[stmt->op].class != CLASS_PURE && !is_plain_load) return false;
            cost += stmt_cost(stmt);
        }
    }
    mark_changes(inner);
    return cost <= SUNK_COST * outers.count &&
           !any_stmt(inner->body, gathers_row, &(Prefix){unit, outers.at[0], inner});
}

static Stmts find_chain(Unit *unit, Stmt *loop, bool is_outermost) {
    Stmts chain = {0};
    while (loop) {
        Stmt *inner = perfect_inner(loop);
        PUSH(unit, chain, loop);
        loop = inner && is_outermost && is_flat(inner) && !is_better_flat(unit, chain, inner) ? NULL : inner;
    }
    return chain;
}

/* ---- Their order ---- */

typedef struct Vote {
    Unit *unit;
    const Stmt *first, *second;
    double lead; /* of the order in which the second is outermost */
} Vote;

static double stride_along(Unit *unit, const Stmt *access, const Stmt *loop) {
    Monomial variable = monomial_of(loop->results.at[0].reg);
    double stride = 0;
    for (uint32_t d = 0; d < count_indices(access); d++)
        stride = stride * magnitude_of(polynomial_of(unit, access->storage->dimensions[d])) +
                 magnitude_of(coefficient_of(unit, polynomial_of(unit, access->operands.at[d]), &variable));
    return stride;
}

/* An access moves more bytes for each further thing that its index varies with. */
static double weight_of(Unit *unit, const Stmt *access) {
    double weight = access->storage->element->size + (access->op == OP_LOAD ? 0 : 0.5);
    for (uint32_t d = 0; d < count_indices(access); d++) {
        Polynomial index = polynomial_of(unit, access->operands.at[d]);
        EACH (Monomial, term, index) weight *= is_planned_polynomial((Polynomial){term, 1, 1}) ? 1 : 16;
    }
    return weight;
}

static void cast_vote(Stmt *stmt, void *context) {
    Vote *vote = context;
    if (!is_access(stmt) || stmt->is_tally || stmt->storage->kind == STORAGE_LOCAL) return;
    double first = stride_along(vote->unit, stmt, vote->first),
           second = stride_along(vote->unit, stmt, vote->second);
    if (first > 0 && second > 0 && first != second)
        vote->lead += (second > first ? 1 : -1) * weight_of(vote->unit, stmt);
}

/* A first loop whose range is data stays first. */
static Stmts order_by_stride(Program *program, Stmts chain) {
    Unit *unit = program->unit;
    const Stmt *head = chain.at[0];
    bool is_free = !keeps_order(fed_scalars(unit, head)) && !scanned_by(unit, head).count;
    Stmts order = {NEW_ARRAY(unit, Stmt *, chain.count), 0, chain.count};
    EACH (Stmt *, loop, chain) {
        order.at[order.count++] = *loop;
        for (uint32_t at = order.count - 1; is_free && at > 0 && has_planned_range(order.at[at - 1]); at--) {
            Vote vote = {unit, order.at[at - 1], *loop, 0};
            Arena mark = unit_mark(unit);
            spend(program, count_stmts(head->body), head->span);
            walk(head->body, cast_vote, &vote);
            unit_rewind(unit, mark);
            if (vote.lead <= 0) break;
            order.at[at] = order.at[at - 1];
            order.at[at - 1] = *loop;
        }
    }
    return order;
}

/* ---- Rows of bins ---- */

static bool scatters(const Stmt *stmt) {
    return stmt->op == OP_FEED && stmt->storage->rank > 1 && !stmt->is_exclusive && !stmt->is_linear;
}

typedef struct Keeping {
    Unit *unit;
    const Stmt *loop;
} Keeping;

static bool has_row_of_bins(const Stmt *stmt, const void *context) {
    const Keeping *k = context;
    for (uint32_t d = 0; scatters(stmt) && d + 1 < stmt->storage->rank; d++)
        if (mentions(polynomial_of(k->unit, stmt->operands.at[d]), k->loop->results.at[0].reg)) return true;
    return false;
}

/* Outer loops whose iterations each feed bins of their own stay apart from the inner ones, so that a block
 * needs only a few rows of bins at a time. Gives how many there are. */
static uint32_t count_rows_of_bins(Program *program, Stmts chain) {
    uint32_t kept = 0;
    while (kept < chain.count &&
           any_stmt(chain.at[0]->body, has_row_of_bins, &(Keeping){program->unit, chain.at[kept]}))
        kept++;
    if (!kept || kept == chain.count) return 0;
    Stmts order = order_by_stride(program, chain);
    for (uint32_t i = 0; i < kept; i++)
        if (order.at[i] != chain.at[i]) return 0;
    return kept;
}

static void count_row_indices(Stmt *stmt, void *context) {
    const Keeping *k = context;
    Polynomial number = {0}, earlier;
    for (uint32_t d = 0; scatters(stmt) && d + 1 < stmt->storage->rank; d++) {
        if (!multiply_polynomials(k->unit, number, polynomial_of(k->unit, stmt->storage->dimensions[d]),
                                  &earlier))
            return;
        number = add_polynomials(k->unit, earlier, fused_polynomial_of(k->unit, stmt->operands.at[d]), 1);
        if (is_equal_polynomial(number, polynomial_of(k->unit, k->loop->results.at[0])))
            stmt->row_indices = (uint8_t)(d + 1);
    }
}

/* ---- One loop ---- */

typedef struct Fusion {
    Stmts chain;
    Copier copier;
} Fusion;

static bool inline_chained(void *context, const Stmt *stmt) {
    Fusion *f = context;
    EACH (Stmt *, loop, f->chain) {
        if (*loop != stmt) continue;
        copy_block(&f->copier, stmt->body);
        return true;
    }
    return false;
}

/* Counts stop at 2^56, which no launch reaches. */
static Stmt *begin_fused(Builder *b, Copier *copier, Stmts order) {
    Unit *unit = b->program->unit;
    Value *weights = NEW_ARRAY(unit, Value, order.count), outer = i64(0);
    weights[order.count - 1] = i64(1);
    for (uint32_t i = order.count - 1; i > 0; i--)
        weights[i - 1] = MUL_SATURATED(weights[i], loop_length(b, order.at[i]));
    Value first = loop_length(b, order.at[0]);
    Value count = is_planned(first)
                      ? MUL_SATURATED(first, weights[0])
                      : MUL(MIN(first, DIV(i64(INT64_C(1) << 56), MAX(weights[0], 1))), weights[0]);
    Values extents = {0};
    EACH (Stmt *, loop, order) PUSH(unit, extents, SUB((*loop)->operands.at[1], (*loop)->operands.at[0]));
    Stmt *fused = begin_range(b, OP_FORALL, i64(0), count);
    fused->axes = NEW(unit, Axes);
    for (uint32_t i = 0; i < order.count; i++) {
        const Stmt *loop = order.at[i];
        Value quotient = build_binary(b, OP_QUOTIENT, fused->results.at[0], weights[i]);
        Value axis = build_pure(b, OP_AXIS, I64, VOID, (Value[]){quotient, outer, extents.at[i]}, 3);
        PUSH(unit, *fused->axes, ((Axis){axis, extents.at[i], loop->results.at[0].reg->name}));
        bind_value(copier, loop->results.at[0], ADD(axis, loop->operands.at[0]));
        outer = quotient;
    }
    return fused;
}

static void fuse_block(Program *program, Block *block);

void fuse_loop(Builder *b, Stmt *loop, bool is_outermost) {
    Fusion f = {find_chain(b->program->unit, loop, is_outermost), new_copier(b)};
    uint32_t kept = is_outermost && !scanned_by(b->program->unit, loop).count
                        ? count_rows_of_bins(b->program, f.chain)
                        : 0;
    if (kept) f.chain.count = kept;
    if (f.chain.count <= 1) {
        block_append(b->block, loop);
    } else {
        f.copier.rewrite = inline_chained;
        f.copier.context = &f;
        keep_variables(&f.copier, loop->body);
        Stmt *fused = begin_fused(b, &f.copier, order_by_stride(b->program, f.chain));
        fused->has_long_rows = loop->has_long_rows;
        copy_block(&f.copier, loop->body);
        end_block(b);
        loop = fused;
    }
    fuse_block(b->program, &loop->body);
}

static void fuse_block(Program *program, Block *block) {
    Builder b = new_builder(program, block);
    EACH_TAKEN (stmt, block) {
        b.span = stmt->span;
        if (stmt->op == OP_FORALL) {
            fuse_loop(&b, stmt, false);
            continue;
        }
        fuse_block(program, &stmt->body);
        fuse_block(program, &stmt->otherwise);
        block_append(block, stmt);
    }
}

/* ---- Divisions that remain ---- */

/* The host plans a reciprocal for a QUOTIENT, where the GPU would divide in 64 bits. */
static void divide_by_reciprocal(Builder *b, Stmt *stmt, const Path *path, void *kernel) {
    Unit *unit = b->program->unit;
    Value *in = stmt->operands.at;
    (void)path;
    if (is_i64_division(stmt) && is_planned(in[1]) && !is_zero(in[1]) && is_natural(unit, kernel, in[0])) {
        bool is_positive = is_natural(unit, kernel, in[1]);
        Value size = is_positive ? in[1] : MAX(in[1], SUB(i64(0), MAX(in[1], -INT64_MAX)));
        Value quotient = build_binary(b, OP_QUOTIENT, in[0], size);
        if (stmt->op == OP_DIV)
            in[0] = is_positive ? quotient : MUL(quotient, SELECT(LT(in[1], 0), i64(-1), i64(1)));
        else if (is_constant(size))
            in[0] = build_pure(b, OP_AXIS, I64, VOID, (Value[]){in[0], quotient, size}, 3);
        else
            in[0] = SUB(in[0], MUL(quotient, size));
        stmt->op = OP_MOVE;
        stmt->operands.count = 1;
    }
    block_append(b->block, stmt);
}

static void fuse_nest(Builder *b, Kernel *kernel, Stmt *nest) {
    if (!is_flat(nest)) {
        prove_indices(b->program, nest->body);
        hoist_invariants(b->program, &nest->body);
    }
    fuse_loop(b, nest, true);
    edit_within(b->program, b->block->last, NULL, divide_by_reciprocal, kernel);
    if (b->block->last->op == OP_FORALL)
        walk(b->block->last->body, count_row_indices, &(Keeping){b->program->unit, b->block->last});
}

void fuse_nests(Program *program, Kernel *kernel) {
    edit_nests(program, kernel, fuse_nest);
}
