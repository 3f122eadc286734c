#include "compiler/lower/loops/masks.h"

#include "compiler/lower/faults.h"
#include "compiler/lower/loops/sweep.h"

enum { RUNNING = 0, NEVER_OWNED = 1 };

typedef struct Label {
    const Stmt *stmt;
    uint32_t number;
    const struct Label *outer;
} Label;

static Value is_running(Builder *b, const Masks *masks) {
    return EQ(masks->parked, RUNNING);
}
static uint32_t new_label(Masks *masks) {
    return NEVER_OWNED + ++masks->label_count;
}

static void park_if(Builder *b, const Masks *masks, Value condition, uint32_t label) {
    SET(masks->parked, SELECT(AND(is_running(b, masks), condition), u32(label), masks->parked));
}

static void wake(Builder *b, const Masks *masks, uint32_t label) {
    SET(masks->parked, SELECT(EQ(masks->parked, label), u32(RUNNING), masks->parked));
}

void retire_if(Builder *b, const Masks *masks, Value condition) {
    SET(masks->parked, SELECT(condition, u32(NEVER_OWNED), masks->parked));
}

bool lower_masked_break(Lowering *l, const Stmt *stmt) {
    const Label *label = l->masks ? l->masks->labels : NULL;
    while (label && label->stmt != stmt->target) label = label->outer;
    if (!label) return false;
    build_assign(l->b, l->masks->parked, u32(label->number));
    build_break(l->b, l->masks->run);
    return true;
}

static void lower_masked_block(Lowering *l, Block block);

static void lower_masked_if(Lowering *l, const Stmt *stmt, uint32_t end) {
    Builder *b = l->b;
    Masks *masks = l->masks;
    uint32_t otherwise = stmt->otherwise.first ? new_label(masks) : end;
    park_if(b, masks, NOT(lowered(l, stmt->operands.at[0])), otherwise);
    lower_masked_block(l, stmt->body);
    if (otherwise == end) return;
    park_if(b, masks, boolean(true), end);
    wake(b, masks, otherwise);
    lower_masked_block(l, stmt->otherwise);
}

static Value is_any_running(Lowering *l) {
    Builder *b = l->b;
    Value is_by_warp = l->masks->is_for_block ? l->masks->are_warps_apart : boolean(true),
          runs = is_running(b, l->masks);
    if (is_constant(is_by_warp))
        return is_true(is_by_warp) ? any_in_warp(b, team_warp(l), runs)
                                   : uniform_any_in_block(b, l->block_size, runs);
    Value any = VARIABLE(any_in_warp(b, team_warp(l), runs));
    WHEN (NOT(is_by_warp)) SET(any, uniform_any_in_block(b, l->block_size, runs));
    return any;
}

static void lower_masked_loop(Lowering *l, const Stmt *stmt, uint32_t end) {
    Builder *b = l->b;
    const Masks *masks = l->masks;
    bool is_counted = stmt->op == OP_FOR;
    Value index = VARIABLE(is_counted ? lowered(l, stmt->operands.at[0]) : i64(0));
    Value limit = is_counted ? build_snapshot(b, lowered(l, stmt->operands.at[1])) : (Value){0};
    LOOP (trips) {
        park_if(b, masks, OR(is_counted ? GE(index, limit) : boolean(false), has_faulted(l)), end);
        build_break_if(b, NOT(is_any_running(l)), trips);
        if (is_counted) bind_value(&l->copier, stmt->results.at[0], build_snapshot(b, index));
        SET(index, ADD(index, 1));
        lower_masked_block(l, stmt->body);
    }
}

static void lower_masked_control(Lowering *l, const Stmt *stmt) {
    Masks *masks = l->masks;
    Label end = {stmt, new_label(masks), masks->labels};
    masks->labels = &end;
    if (stmt->op == OP_IF)
        lower_masked_if(l, stmt, end.number);
    else if (stmt->op == OP_SCOPE)
        lower_masked_block(l, stmt->body);
    else
        lower_masked_loop(l, stmt, end.number);
    masks->labels = end.outer;
    wake(l->b, masks, end.number);
}

static bool is_plain(const Stmt *stmt) {
    return stmt->op != OP_FORALL && !has_parallel_loop(stmt->body) && !has_parallel_loop(stmt->otherwise);
}

static void lower_inner_loop(Lowering *l, const Stmt *loop) {
    Builder *b = l->b;
    Masks *masks = l->masks;
    l->masks = NULL;
    masks->lower_inner(l, loop, AND(is_running(b, masks), NOT(has_faulted(l))), masks);
    l->masks = masks;
}

/* A register that is set under a mask seems alive all round the loop, so what can do no harm needs none. */
static bool needs_no_mask(const Masks *masks, const Stmt *stmt) {
    if (stmt->op == OP_DECLARE) return masks->is_for_block && !stmt->storage->rank;
    return masks->is_for_block && is_cheap_and_pure(stmt) && !is_variable(stmt->results.at[0]);
}

static void lower_masked_block(Lowering *l, Block block) {
    Builder *b = l->b;
    Masks *masks = l->masks;
    for (const Stmt *stmt = block.first; stmt;) {
        if (needs_no_mask(masks, stmt)) {
            copy_stmt(&l->copier, stmt);
            stmt = stmt->next;
            continue;
        }
        if (is_plain(stmt)) {
            WHEN (is_running(b, masks))
                SCOPE (run)
                    for (masks->run = run; stmt && is_plain(stmt); stmt = stmt->next)
                        if (!has_stmt(masks->early_loads, stmt)) copy_stmt(&l->copier, stmt);
            continue;
        }
        if (stmt->op == OP_FORALL)
            lower_inner_loop(l, stmt);
        else
            lower_masked_control(l, stmt);
        stmt = stmt->next;
    }
}

void lower_masked_body(Lowering *l, Masks masks, Block body, Value is_owner) {
    Builder *b = l->b;
    masks.parked = VARIABLE(SELECT(is_owner, u32(RUNNING), u32(NEVER_OWNED)));
    l->masks = &masks;
    WHEN (is_owner)
        EACH (Stmt *, load, masks.early_loads) copy_stmt(&l->copier, *load);
    lower_masked_block(l, body);
    l->masks = NULL;
}
