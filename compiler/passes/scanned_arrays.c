/* Scans of an array of accumulators whose indices are loop variables. The loops that the indices keep go
 * outermost, and each of their iterations scans a single accumulator, which starts from its element. */
#include "compiler/ir/passes.h"
#include "compiler/ir/range.h"
#include "compiler/passes/elements.h"
#include "compiler/passes/scans.h"
#include "compiler/schedule/costs.h"

/* ---- Which elements ---- */

/* The accesses that go to the same one. */
typedef struct Group {
    Storage *array, *own;
    Element element;
    Stmts accesses;
} Group;
typedef LIST(Group) Groups;

/* Gives false unless each access has an element of its own for each iteration of the loops that it keeps. */
static bool add_groups(const Scan *s, Storage *array, Groups *groups) {
    Stmts accesses = stmts_where(s->unit, s->loop->body, reads_or_feeds, array);
    EACH (Stmt *, access, accesses) {
        Group found = {.array = array}, *group = NULL;
        spend(s->b->program, s->b->program->numbering.statement_count, (*access)->span);
        if (!describe_element(s->unit, s->loop, *access, &found.element)) return false;
        EACH (Group, known, *groups) {
            if (known->array != array) continue;
            if (is_same_element(array, &known->element, &found.element))
                group = known;
            else if (!are_elements_apart(s->unit, array, &known->element, &found.element))
                return false;
        }
        if (!group) PUSH(s->unit, *groups, found);
        PUSH(s->unit, (group ? group : &groups->at[groups->count - 1])->accesses, *access);
    }
    return true;
}

static Stmt *last_kept(const Group *group) {
    Stmts kept = group->element.kept;
    return kept.count ? kept.at[kept.count - 1] : NULL;
}

static bool is_outermost(const Scan *s, const Group *group) {
    return !last_kept(group) ||
           loops_around(s->unit, s->loop, last_kept(group)).count + 1 == group->element.kept.count;
}

/* ---- An accumulator for each element ---- */

typedef struct Redirection {
    const Kernel *kernel;
    const Group *group;
} Redirection;

static void redirect(Builder *b, Stmt *stmt, const Path *path, void *context) {
    const Redirection *r = context;
    (void)path;
    EACH (Stmt *, access, r->group->accesses) {
        if (*access != stmt) continue;
        uint32_t rank = stmt->storage->rank;
        build_checked_index(b, r->kernel, stmt);
        forget_loop_variables(stmt);
        stmt->operands = values_slice(stmt->operands, rank, stmt->operands.count - rank);
        stmt->storage = r->group->own;
    }
    block_append(b->block, stmt);
}

/* An element that is out of range is a fault only where the loop comes to it. */
static Value is_inside(Builder *b, const Storage *array, Values indices) {
    Value holds = boolean(true);
    for (uint32_t d = 0; d < array->rank; d++)
        if (!is_surely_natural(indices.at[d]) || !is_surely_less(indices.at[d], array->dimensions[d]))
            holds = AND(holds, build_is_below(b, indices.at[d], array->dimensions[d]));
    return holds;
}

static Stmt *build_cell_access(Builder *b, Op op, Storage *array, Values indices) {
    Block apart = {0};
    Builder builder = new_builder(b->program, &apart);
    builder.span = b->span;
    Stmt *access = build_access_to(&builder, op, array);
    add_operands(b, access, indices);
    return access;
}

static void append_if(Builder *b, Stmt *stmt, Value condition) {
    if (is_true(condition))
        block_append(b->block, stmt);
    else
        append_guarded(b, stmt, condition);
}

static void scan_own_element(const Scan *s, Group *group) {
    Builder *b = s->b;
    Stmt *last = last_kept(group), rest = {0};
    Storage *array = group->array;
    Copier same = new_copier(b);
    if (last) {
        block_append(b->block, s->loop);
        rest.body = last->body;
        last->body = (Block){0};
        begin_body(b, last);
    } else {
        block_append(&rest.body, s->loop);
    }
    Values indices = build_element_indices(&same, array, &group->element);
    Value exists = is_inside(b, array, indices);
    Stmt *load = build_cell_access(b, OP_LOAD, array, indices),
         *store = build_cell_access(b, OP_STORE, array, indices);
    for (uint32_t i = 0; i < array->element->leaf_count; i++)
        add_result(b, load, loaded_scalar(array->element->leaves[i].scalar));
    Values start = load->results;
    append_if(b, load, exists);
    group->own = new_accumulator(b, array->name, array->reducer, last != NULL);
    add_operands(b, b->block->last, start);
    edit_within(b->program, &rest, NULL, redirect, &(Redirection){s->kernel, group});
    block_extend(b->block, rest.body);
    add_operands(b, store, read_accumulator(b, group->own));
    store->is_once = !last;
    append_if(b, store, exists);
    if (last) end_block(b);
}

/* ---- Interchange ---- */

typedef struct Interchange {
    Stmts kept;
    Copier copier;
} Interchange;

static bool inline_kept(void *context, const Stmt *stmt) {
    Interchange *i = context;
    EACH (Stmt *, loop, i->kept) {
        if (*loop != stmt) continue;
        copy_block(&i->copier, stmt->body);
        return true;
    }
    return false;
}

static bool can_interchange(const Scan *s, const Stmt *last) {
    Stmt *loop = s->loop;
    while (loop && loop != last) loop = perfect_inner(loop);
    return loop && !keeps_order(fed_scalars(s->unit, s->loop));
}

static bool bounds_variable(const Stmt *stmt, const void *variable) {
    for (uint32_t d = 0; is_access(stmt) && d < stmt->storage->rank; d++)
        if (is_surely_less(*(const Value *)variable, stmt->storage->dimensions[d])) return true;
    return false;
}

/* A kept loop that no array bounds could run for hours around an empty one. */
static Value end_of_kept(const Scan *s, const Stmt *kept) {
    Builder *b = s->b;
    Value begin = kept->operands.at[0], end = kept->operands.at[1];
    if (any_stmt(kept->body, bounds_variable, kept->results.at)) return end;
    for (const Stmt *loop = s->loop; loop != kept; loop = perfect_inner(loop))
        if (has_planned_range(loop)) end = SELECT(LT(loop->operands.at[0], loop->operands.at[1]), end, begin);
    return end;
}

static void interchange(const Scan *s, Stmts kept) {
    Builder *b = s->b;
    Interchange i = {kept, new_copier(b)};
    EACH (Stmt *, loop, kept) {
        Value variable =
            begin_range(b, OP_FORALL, (*loop)->operands.at[0], end_of_kept(s, *loop))->results.at[0];
        variable.reg->name = (*loop)->results.at[0].reg->name;
        bind_value(&i.copier, (*loop)->results.at[0], variable);
    }
    i.copier.rewrite = inline_kept;
    i.copier.context = &i;
    copy_stmt(&i.copier, s->loop);
    for (uint32_t open = kept.count; open; open--) end_block(b);
}

static bool keep_the_same_loops(Groups groups) {
    Stmts first = groups.at->element.kept;
    EACH (Group, group, groups) {
        Stmts kept = group->element.kept;
        for (uint32_t i = 0; i < kept.count && kept.count == first.count; i++)
            if (kept.at[i] != first.at[i]) return false;
        if (kept.count != first.count) return false;
    }
    return true;
}

typedef struct Crossing {
    const Stmt *nest, *last;
} Crossing;

static bool reads_across(const Stmt *stmt, const void *context) {
    const Crossing *c = context;
    return reads_inner_result(stmt, c->nest) && !declares_storage(c->last->body, stmt->storage);
}

/* Whatever needs another order of the loops is worked out first, and passes through buffers. */
static bool reorder(const Scan *s, Groups groups, uint32_t scalars) {
    Storage *first = s->stages.at->accumulators.at[0];
    Stmt *last = last_kept(groups.at);
    if (scalars || !keep_the_same_loops(groups))
        return scanned_by(s->unit, s->loop).count > 1 &&
               lift_reads(s, stmts_where(s->unit, s->loop->body, reads_so_far, first), first);
    if (can_interchange(s, last)) {
        interchange(s, groups.at->element.kept);
        return true;
    }
    return lift_reads(s, stmts_where(s->unit, s->loop->body, reads_across, &(Crossing){s->loop, last}), NULL);
}

/* ---- Other indices ---- */

/* The conditions around an access do not count, so this is no slice. */
static bool is_indexed_by_data(const Scan *s, const Stmt *access) {
    Values sources = {0};
    for (uint32_t d = 0; d < access->storage->rank; d++) PUSH(s->unit, sources, access->operands.at[d]);
    for (uint32_t i = 0; i < sources.count; i++) {
        const Stmt *source = definition_of(sources.at[i]);
        spend(s->b->program, sources.count, access->span);
        if (!source || !is_within_stmt(source, s->loop)) continue;
        if (source->op == OP_LOAD) return true;
        EACH (Value, operand, source->operands) {
            bool is_known = false;
            EACH (Value, known, sources) is_known |= same_value(*known, *operand);
            if (!is_known) PUSH(s->unit, sources, *operand);
        }
    }
    return false;
}

static void refuse_if_data_indexes(const Scan *s, const Storage *array) {
    Stmts accesses = stmts_where(s->unit, s->loop->body, reads_or_feeds, array);
    EACH (Stmt *, access, accesses) {
        if (!is_indexed_by_data(s, *access)) continue;
        unit_error(s->unit, stmts_where(s->unit, s->loop->body, reads_so_far, array).at[0]->span,
                   "of an array whose index depends on data, 'so_far' takes only sums of integers, not %s",
                   array->reducer->name);
        unit_hint(s->unit,
                  "sort the items by their index, which 'so_far' of counters does, and scan each run");
        unit_note(s->unit, (*access)->span, "this index depends on data");
        unit_stop(s->unit);
    }
}

void rewrite_array_scan(const Scan *s) {
    Groups groups = {0};
    uint32_t scalars = 0;
    const char *obstacle = NULL;
    mark_changes(s->loop);
    EACH (Stage, stage, s->stages) {
        EACH (Storage *, at, stage->accumulators) {
            Storage *array = *at;
            scalars += !array->rank;
            if (array->is_thread_own && array->rank) {
                obstacle =
                    unit_format(s->unit, "it uses the array '%s', which one thread holds", array->name);
            } else if (array->rank && !add_groups(s, array, &groups)) {
                if (array->reducer->kind == REDUCER_SUM && is_integer(array->element->scalar)) {
                    rewrite_ranks(s, array);
                    return;
                }
                refuse_if_data_indexes(s, array);
                obstacle = unit_format(s->unit, "no order of its loops keeps the elements of '%s' apart",
                                       array->name);
                mark_changes(s->loop);
            } else if (array->rank && array->uses.may_pass_far_end) {
                obstacle = "it scans an array of narrow minima or maxima, with values that are wider";
            }
        }
    }
    bool are_outermost = true;
    EACH (Group, group, groups) are_outermost &= is_outermost(s, group);
    if (!obstacle && are_outermost && groups.count)
        scan_own_element(s, groups.at);
    else if (obstacle || !groups.count || !reorder(s, groups, scalars))
        run_in_sequence(s,
                        obstacle ? obstacle : "the loops that index what it scans cannot be made outermost");
}
