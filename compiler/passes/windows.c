/* Makes the taps of an unrolled window cheap, where each tests the edges of its array. */
#include "compiler/ir/expressions.h"
#include "compiler/passes/nests.h"

#include <math.h>

/* ---- Edges ---- */

enum { MAX_EDGES = 16, MAX_GAP = 1 << 20 };

typedef struct Edge {
    Polynomial distance;
    uint32_t tests;
    Value clamped;
} Edge;

typedef struct Edges {
    Unit *unit;
    const Kernel *kernel;
    LIST(Edge) all;
} Edges;

/* The statement holds if the edge's distance is greater than `gap`. */
static Edge *edge_of(Edges *edges, const Stmt *stmt, int64_t *gap) {
    const Value *in = stmt->operands.at;
    if ((stmt->op != OP_LT && stmt->op != OP_LE) || in[0].type != I64 || stmt->is_tally ||
        is_variable(in[0]) || is_variable(in[1]) || !is_modest(edges->unit, edges->kernel, in[0]) ||
        !is_modest(edges->unit, edges->kernel, in[1]))
        return NULL;
    Polynomial distance = difference_of(edges->unit, in[1], in[0]);
    bool has_constant = distance.count && !distance.at->degree;
    *gap = -(has_constant ? distance.at->coefficient : 0) - (stmt->op == OP_LE);
    distance = (Polynomial){distance.at + has_constant, distance.count - has_constant, 0};
    if (*gap <= -MAX_GAP || *gap >= MAX_GAP || is_planned_polynomial(distance)) return NULL;
    EACH (Edge, edge, edges->all)
        if (is_equal_polynomial(edge->distance, distance)) return edge;
    if (edges->all.count == MAX_EDGES) return NULL;
    PUSH(edges->unit, edges->all, ((Edge){.distance = distance}));
    return &edges->all.at[edges->all.count - 1];
}

/* What a number from 0 up stays below, or else the number itself. */
static Value limit_of(Register *factor) {
    const Stmt *stmt = factor->definition;
    if (stmt && stmt->op == OP_AXIS) return stmt->operands.at[2];
    return stmt && is_counted_loop(stmt) && is_zero(stmt->operands.at[0]) ? stmt->operands.at[1]
                                                                          : register_value(factor);
}

/* Planned: no less than its magnitude. No value unless it is made of sizes and loop variables. */
static Value bound_of(Builder *b, Polynomial distance) {
    Value bound = i64(0);
    EACH (Monomial, term, distance) {
        Value product = i64(term->coefficient < 0 ? -term->coefficient : term->coefficient);
        for (uint32_t i = 0; i < term->degree; i++) {
            Value most = limit_of(term->factors[i]);
            if (!is_planned(most)) return (Value){0};
            product = MUL_SATURATED(product, MAX(most, SUB(i64(0), MAX(most, -INT64_MAX))));
        }
        bound = ADD(bound, product);
    }
    return bound;
}

/* Only huge sizes need the clamp, and the 64 bits before it. */
static Value narrow_distance(Builder *b, Polynomial distance) {
    Value wide = build_polynomial(b, distance), bound = bound_of(b, distance);
    Value clamped = AS(I32, MIN(MAX(wide, -MAX_GAP), MAX_GAP));
    if (!bound.type) return clamped;
    Value fits = LE(bound, INT32_MAX), narrow = SELECT(fits, AS(I32, wide), clamped);
    if (!is_constant(fits)) narrow.reg->definition->is_usual = true;
    return narrow;
}

/* Tests that differ only by a constant share one distance to the edge, clamped to 32 bits. Gives whether any
 * did. */
static bool share_edges(Program *program, const Kernel *kernel, Block *block) {
    bool has_window = false;
    Builder builder = new_builder(program, block), *b = &builder;
    Edges edges = {program->unit, kernel, {0}};
    int64_t gap;
    EACH_STMT (stmt, *block) {
        Edge *edge = edge_of(&edges, stmt, &gap);
        if (edge) edge->tests++;
    }
    EACH_TAKEN (stmt, block) {
        Edge *edge = edge_of(&edges, stmt, &gap);
        b->span = stmt->span;
        if (edge && edge->tests > 2) {
            if (!edge->clamped.type) edge->clamped = narrow_distance(b, edge->distance);
            has_window = true;
            stmt->op = OP_LT;
            stmt->operands.at[0] = i32(gap);
            stmt->operands.at[1] = edge->clamped;
        }
        has_window |= share_edges(program, kernel, &stmt->body);
        has_window |= share_edges(program, kernel, &stmt->otherwise);
        block_append(block, stmt);
    }
    return has_window;
}

/* ---- Taps ---- */

/* The feed of `if inside { total <- x[i]; }`, if feeding the identity would change nothing. */
static Stmt *guarded_feed(const Stmt *stmt) {
    Stmt *feed = stmt->op == OP_IF && !stmt->otherwise.first ? stmt->body.last : NULL;
    if (!feed || feed->op != OP_FEED || feed->storage->rank ||
        !is_float(feed->storage->reducer->type->scalar) || feed->storage->reducer->kind > REDUCER_MAX)
        return NULL;
    const Stmt *load = stmt->body.first;
    while (op_info[load->op].class == CLASS_PURE && !is_variable(load->results.at[0])) load = load->next;
    return load->op == OP_LOAD && load->next == feed && same_value(load->results.at[0], feed->operands.at[1])
               ? feed
               : NULL;
}

/* A tap outside the array loads the identity, so that only its load is guarded. The feeds then follow all the
 * loads, which are in flight together. */
static void load_taps_first(Program *program, Block *block) {
    Builder builder = new_builder(program, block), *b = &builder;
    Expressions known = {0};
    Block feeds = {0};
    EACH_TAKEN (stmt, block) {
        Stmt *feed = guarded_feed(stmt);
        b->span = stmt->span;
        if (!feed) {
            if (op_info[stmt->op].class != CLASS_PURE)
                EACH_TAKEN (due, &feeds) block_append(block, due);
            append_shared(b, &known, stmt);
            load_taps_first(program, &stmt->body);
            load_taps_first(program, &stmt->otherwise);
            continue;
        }
        static const double identities[] = {
            [REDUCER_SUM] = -0.0, [REDUCER_PRODUCT] = 1, [REDUCER_MIN] = INFINITY, [REDUCER_MAX] = -INFINITY};
        Value tap = VARIABLE(real(feed->operands.at[1].type, identities[feed->storage->reducer->kind]));
        Stmt *load = NULL;
        EACH_TAKEN (inner, &stmt->body) {
            if (inner->op == OP_LOAD) load = inner;
            if (inner != load && inner != feed) append_shared(b, &known, inner);
        }
        WHEN (stmt->operands.at[0]) {
            append_shared(b, &(Expressions){0}, load);
            SET(tap, feed->operands.at[1]);
        }
        feed->operands.at[1] = tap;
        block_append(&feeds, feed);
    }
    block_extend(block, feeds);
}

static void simplify_nest(Builder *b, Kernel *kernel, Stmt *nest) {
    if (share_edges(b->program, kernel, &nest->body)) load_taps_first(b->program, &nest->body);
    block_append(b->block, nest);
}

void simplify_windows(Program *program, Kernel *kernel) {
    edit_nests(program, kernel, simplify_nest);
}
