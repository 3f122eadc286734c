/* Turns feeds of an array of accumulators whose indices are loop variables and constants into an ordinary
 * reduction: the loops that the indices keep go outermost, each of their iterations reduces into an
 * accumulator of its own, and that is then stored, or fed to an element that nothing else feeds meanwhile. */
#include "compiler/ir/passes.h"
#include "compiler/ir/range.h"
#include "compiler/passes/bounded_ranges.h"
#include "compiler/passes/column_partials.h"
#include "compiler/passes/elements.h"
#include "compiler/passes/short_loops.h"
#include "compiler/passes/stages.h"
#include "compiler/schedule/tuning.h"

enum { MAX_GROUPS = 2 * UNROLLED_COPIES };

/* The feeds of a nest that go to the same element. */
typedef struct Group {
    Storage *array;
    const Reducer *reducer; /* which the array loses if the group covers it */
    Element element;
    Stmts feeds;
    bool covers_array; /* it is all that happens to an output, and gives each of its elements */
    Storage *total, *was_fed;
} Group;
typedef LIST(Group) Groups;
typedef LIST(Group *) GroupList;

typedef struct Privatizer {
    Builder *b;
    Unit *unit;
    Kernel *kernel;
    Stmt *nest;
    Groups groups;
    GroupList apart;   /* those whose kept loops are not outermost */
    Storages refused;  /* arrays that are left to atomics */
    Storages promised; /* those of them for which the language promises the same bits */
} Privatizer;

/* ---- Which feeds qualify ---- */

static bool describe_feed(const Privatizer *p, const Stmt *feed, Group *group) {
    *group = (Group){.array = feed->storage, .reducer = feed->storage->reducer};
    return feed->op == OP_FEED && describe_element(p->unit, p->nest, feed, &group->element);
}

static void note_feed(Stmt *stmt, void *context) {
    Privatizer *p = context;
    Group found, *group = NULL;
    if (!is_feed(stmt) || !stmt->storage->rank || stmt->storage->is_thread_own ||
        has_storage(p->refused, stmt->storage))
        return;
    spend(p->b->program, p->b->program->numbering.statement_count, stmt->span);
    bool qualifies = describe_feed(p, stmt, &found);
    EACH (Group, known, p->groups)
        if (qualifies && known->array == found.array &&
            is_same_element(found.array, &known->element, &found.element))
            group = known;
    if (!qualifies || (!group && p->groups.count == MAX_GROUPS)) {
        if (qualifies) PUSH(p->unit, p->promised, stmt->storage);
        PUSH(p->unit, p->refused, stmt->storage);
        return;
    }
    if (!group) PUSH(p->unit, p->groups, found);
    PUSH(p->unit, (group ? group : &p->groups.at[p->groups.count - 1])->feeds, stmt);
}

/* Whether the statements that are built now run in every launch that does not fault. */
static bool is_always_reached(const Privatizer *p) {
    EACH_STMT (stmt, p->kernel->body)
        if (escapes(stmt)) return false;
    return p->b->block == &p->kernel->body;
}

/* ---- An accumulator for each element ---- */

/* An element that was fed nothing must be left alone if its index may be out of range, or if feeding it an
 * empty result could show. */
static void begin_element(Builder *b, Group *group, Values indices) {
    const Storage *array = group->array;
    bool may_show = group->reducer->kind == REDUCER_USER || reduces_narrow_integers(array);
    for (uint32_t d = 0; d < indices.count; d++)
        may_show |= !is_surely_natural(indices.at[d]) || !is_surely_less(indices.at[d], array->dimensions[d]);
    group->total = new_accumulator(b, array->name, group->reducer, group->element.kept.count);
    group->total->written = group->covers_array ? array->written : VOID;
    if (group->covers_array || !may_show) return;
    const Reducer *any = simple_reducer(b->program->unit, REDUCER_OR, BOOL);
    group->was_fed = new_accumulator(b, array->name, any, group->element.kept.count);
}

/* The operands may begin with a feed's indices. */
static void feed_element(Builder *b, const Group *group, Values operands) {
    uint32_t count = group->reducer->type->leaf_count;
    add_operands(b, build_access_to(b, OP_FEED, group->total),
                 values_slice(operands, operands.count - count, count));
    if (group->was_fed) add_operand(b, build_access_to(b, OP_FEED, group->was_fed), boolean(true));
}

static void end_element(Builder *b, const Group *group, Values indices) {
    Values total = read_accumulator(b, group->total);
    if (group->was_fed) begin_if(b, read_accumulator(b, group->was_fed).at[0]);
    if (group->covers_array) group->array->reducer = NULL;
    Stmt *stmt = build_access_to(b, group->covers_array ? OP_STORE : OP_FEED, group->array);
    stmt->span = group->feeds.at[0]->span;
    stmt->is_once = !group->element.kept.count;
    stmt->is_exclusive = !group->covers_array;
    add_operands(b, stmt, indices);
    add_operands(b, stmt, total);
    if (group->was_fed) end_block(b);
}

/* ---- Where the kept loops are outermost already ---- */

static bool can_stay(const Privatizer *p, const Group *group) {
    if (!group->element.kept.count) return true;
    const Stmt *last = group->element.kept.at[group->element.kept.count - 1];
    EACH (Group, other, p->groups)
        if (other < group && other->array == group->array && other->element.kept.count &&
            !are_elements_apart(p->unit, group->array, &other->element, &group->element))
            return false;
    EACH_STMT (stmt, last->body)
        if (escapes(stmt)) return false;
    return loops_around(p->unit, p->nest, last).count + 1 == group->element.kept.count;
}

static void redirect_feed(Builder *b, Stmt *stmt, const Path *path, void *group) {
    (void)path;
    if (has_stmt(((const Group *)group)->feeds, stmt))
        feed_element(b, group, stmt->operands);
    else
        block_append(b->block, stmt);
}

/* With no kept loop, the accumulator is the grid's, and what follows the nest goes to `after`. */
static void privatize_in_place(const Privatizer *p, Group *group, Block *after) {
    Stmt *last = group->element.kept.count ? group->element.kept.at[group->element.kept.count - 1] : NULL;
    Block body = {0};
    Builder builder = new_builder(p->b->program, last ? &body : p->b->block), *b = &builder;
    Copier same = new_copier(b);
    b->span = group->feeds.at[0]->span;
    Values indices = build_element_indices(&same, group->array, &group->element);
    begin_element(b, group, indices);
    edit_within(b->program, p->nest, NULL, redirect_feed, group);
    if (last) block_extend(&body, last->body);
    if (!last) b->block = after;
    end_element(b, group, indices);
    if (last) last->body = body;
}

/* ---- A nest of its own, after the one that had the feeds ---- */

typedef struct Fission {
    Slice slice;
    GroupList groups; /* which keep the same loops */
    Stmts kept;
    Buffers buffers;
    Values ranges;   /* the begin and the end of each kept loop, wide enough for all of its executions */
    bool is_bounded; /* all have such a range */
    Values variables;
    Copier copier;
} Fission;

static bool is_cut(const Stmt *stmt, const void *context) {
    const Fission *f = context;
    const Stmt *nest = f->slice.nest, *last = f->kept.at[f->kept.count - 1];
    return is_unrepeatable(stmt, nest) ||
           (reads_inner_result(stmt, nest) && !declares_storage(last->body, stmt->storage));
}

typedef struct Crossing {
    const Slice *slice;
    const Stmt *loop;
} Crossing;

static bool is_set_before(Block block, const Stmt *loop, const Register *variable, bool *has_met_loop) {
    EACH_STMT (stmt, block) {
        *has_met_loop |= stmt == loop;
        if (*has_met_loop) return false;
        if (assigns(stmt, variable) || is_set_before(stmt->body, loop, variable, has_met_loop) ||
            is_set_before(stmt->otherwise, loop, variable, has_met_loop))
            return true;
    }
    return false;
}

/* Whether it lets one iteration of a kept loop affect another, or the code after it. */
static bool crosses_iterations(const Stmt *stmt, const void *context) {
    const Crossing *c = context;
    bool has_met_loop = c->loop == c->slice->nest;
    if (!is_in_slice(c->slice, stmt)) return false;
    if (stmt->op == OP_BREAK) return !is_within_stmt(stmt->target, c->loop);
    if (stmt->op == OP_MOVE && is_variable(stmt->results.at[0]))
        return is_set_before(c->slice->nest->body, c->loop, stmt->results.at[0].reg, &has_met_loop);
    return stmt->storage && stmt->storage->kind == STORAGE_LOCAL && has_outside_effect(stmt, c->loop);
}

static bool plan_fission(const Privatizer *p, GroupList groups, Fission *f) {
    *f = (Fission){.slice = {.program = p->b->program, .nest = p->nest, .is_cut = is_cut, .context = f},
                   .groups = groups,
                   .kept = groups.at[0]->element.kept};
    hoist_invariants(p->b->program, &p->nest->body);
    EACH (Stmt *, loop, f->kept) {
        /* Each element would go through all the places of a window, most of which miss it. */
        WholeRange whole;
        if (find_moving_range(p->unit, *loop, &whole)) return false;
        for (int end = 0; end < 2; end++) {
            PUSH(p->unit, f->ranges, extreme_bound(p->b, p->kernel, *loop, end));
            if (!f->ranges.at[f->ranges.count - 1].type) return false;
        }
    }
    f->is_bounded = true;
    if (p->nest->op == OP_RUNS) return false;
    Stmts feeds = {0};
    EACH (Group *, group, groups)
        EACH (Stmt *, feed, (*group)->feeds) PUSH(p->unit, feeds, *feed);
    add_to_slice(&f->slice, feeds);
    EACH (Stmt *, loop, f->kept)
        if (any_stmt((*loop)->body, crosses_iterations, &(Crossing){&f->slice, *loop})) return false;
    EACH (Stmt *, cut, f->slice.cuts) {
        Buffer buffer;
        if (!plan_buffer(p->b, p->nest, *cut, &buffer)) return false;
        PUSH(p->unit, f->buffers, buffer);
    }
    return true;
}

static void copy_kept_iteration(Fission *f, const Stmt *loop, Value variable) {
    Builder *b = f->copier.b;
    Values range = copied_values(&f->copier, loop->operands);
    if (!has_planned_range(loop)) begin_if(b, AND(LE(range.at[0], variable), LT(variable, range.at[1])));
    copy_block(&f->copier, loop->body);
    if (!has_planned_range(loop)) end_block(b);
}

static const Group *group_of(const Fission *f, const Stmt *stmt) {
    EACH (Group *, group, f->groups)
        if (has_stmt((*group)->feeds, stmt)) return *group;
    return NULL;
}

static bool copy_member(void *context, const Stmt *stmt) {
    Fission *f = context;
    if (!is_in_slice(&f->slice, stmt)) return true;
    for (uint32_t i = 0; i < f->kept.count; i++) {
        if (f->kept.at[i] != stmt) continue;
        copy_kept_iteration(f, stmt, f->variables.at[i]);
        return true;
    }
    const Buffer *buffer = buffer_of(f->buffers, stmt);
    if (buffer) {
        bind_values(&f->copier, stmt->results, load_from_buffer(&f->copier, buffer));
        return true;
    }
    const Group *group = group_of(f, stmt);
    if (group) feed_element(f->copier.b, group, copied_values(&f->copier, stmt->operands));
    return group != NULL;
}

static void hand_over(Builder *b, Stmt *stmt, const Path *path, void *context) {
    (void)path;
    const Fission *f = context;
    Copier same = new_copier(b);
    if (!group_of(f, stmt)) block_append(b->block, stmt);
    const Buffer *buffer = buffer_of(f->buffers, stmt);
    if (buffer) store_in_buffer(&same, buffer);
}

/* Whether the first kept range is no longer than some array. */
static bool fits_array(const Fission *f) {
    Value index = f->kept.at[0]->results.at[0];
    EACH (Group *, group, f->groups) {
        const Stmt *feed = (*group)->feeds.at[0];
        for (uint32_t d = 0; d < feed->storage->rank; d++)
            if ((*group)->covers_array ||
                (f->kept.count == 1 && same_value(feed->operands.at[d], index) && is_surely_natural(index) &&
                 is_surely_less(index, feed->storage->dimensions[d])))
                return true;
    }
    return false;
}

/* A kept range may be vast where an empty loop around it kept it from running. */
static Value is_reached(Builder *b, const Fission *f) {
    Value holds = boolean(true);
    Stmts loops = loops_around(b->program->unit, f->slice.nest, f->kept.at[f->kept.count - 1]);
    EACH (Stmt *, loop, loops)
        if (is_counted_loop(*loop) && has_planned_range(*loop))
            holds = AND(holds, LT((*loop)->operands.at[0], (*loop)->operands.at[1]));
    return holds;
}

static void privatize_apart(const Privatizer *p, Fission *f, Block *after) {
    Builder builder = new_builder(p->b->program, after), *b = &builder;
    f->copier = new_copier(b);
    f->copier.rewrite = copy_member;
    f->copier.context = f;
    f->copier.drops_marks = true;
    if (!fits_array(f)) f->ranges.at[1] = SELECT(is_reached(b, f), f->ranges.at[1], f->ranges.at[0]);
    for (uint32_t i = 0; i < f->kept.count; i++) {
        b->span = f->kept.at[i]->span;
        PUSH(p->unit, f->variables,
             begin_range(b, OP_FORALL, f->ranges.at[2 * (size_t)i], f->ranges.at[2 * (size_t)i + 1])
                 ->results.at[0]);
        f->variables.at[i].reg->name = f->kept.at[i]->results.at[0].reg->name;
        bind_value(&f->copier, f->kept.at[i]->results.at[0], f->variables.at[i]);
    }
    Values *indices = NEW_ARRAY(p->unit, Values, f->groups.count);
    for (uint32_t i = 0; i < f->groups.count; i++) {
        indices[i] = build_element_indices(&f->copier, f->groups.at[i]->array, &f->groups.at[i]->element);
        begin_element(b, f->groups.at[i], indices[i]);
    }
    copy_stmt(&f->copier, p->nest);
    for (uint32_t i = 0; i < f->groups.count; i++) end_element(b, f->groups.at[i], indices[i]);
    for (uint32_t i = 0; i < f->kept.count; i++) end_block(b);
    Block nowhere = {0};
    Builder pruner = new_builder(b->program, &nowhere);
    edit_within(b->program, p->nest, NULL, hand_over, f);
    append_pruned(&pruner, &f->slice);
}

/* No two iterations of one nest may feed the same element. */
static bool can_share_nest(const Privatizer *p, GroupList groups, const Group *group) {
    const Stmts *kept = &groups.at[0]->element.kept;
    if (kept->count != group->element.kept.count || groups.count == NEST_GROUPS) return false;
    for (uint32_t i = 0; i < kept->count; i++)
        if (kept->at[i] != group->element.kept.at[i]) return false;
    EACH (Group *, other, groups)
        if ((*other)->array == group->array &&
            !are_elements_apart(p->unit, group->array, &(*other)->element, &group->element))
            return false;
    return true;
}

/* Groups that keep the same loops get one nest, which reads the items once for all. */
static void take_apart(const Privatizer *p) {
    Block after = {0};
    LIST(GroupList) nests = {0};
    EACH (Group *, group, p->apart) {
        uint32_t at = 0;
        while (at < nests.count && !can_share_nest(p, nests.at[at], *group)) at++;
        if (at == nests.count) PUSH(p->unit, nests, (GroupList){0});
        PUSH(p->unit, nests.at[at], *group);
    }
    EACH (GroupList, groups, nests) {
        Fission fission;
        if (plan_fission(p, *groups, &fission)) privatize_apart(p, &fission, &after);
    }
    if (p->nest->body.first) block_append(p->b->block, p->nest);
    block_extend(p->b->block, after);
}

/* ---- Or in the same pass, and a short nest that folds the shares ---- */

static bool needs_nest(const Stmt *stmt, const void *context) {
    const Privatizer *p = context;
    EACH (Group *, group, p->apart)
        if (has_stmt((*group)->feeds, stmt)) return false;
    return has_outside_effect(stmt, p->nest) || reads_inner_result(stmt, p->nest);
}

static bool plan_columns(const Privatizer *p, OnePass *pass) {
    *pass = (OnePass){.nest = p->nest};
    EACH (Group *, group, p->apart) {
        if ((*group)->element.kept.count != 1) return false;
        PUSH(p->unit, pass->arrays,
             ((ColumnFeeds){(*group)->reducer, (*group)->array->name, (*group)->feeds,
                            (*group)->element.kept.at[0], NULL}));
    }
    return p->apart.count && !p->b->program->is_thrifty && !p->kernel->is_thread_level &&
           !has_running_read(p->nest->body) && any_stmt(p->nest->body, needs_nest, p) &&
           plan_one_pass(p->b, pass);
}

static void fold_shares(const Privatizer *p, const OnePass *pass) {
    Builder *b = p->b;
    const Stmt *model = pass->arrays.at->loop;
    Values *indices = NEW_ARRAY(p->unit, Values, p->apart.count);
    Copier copier = new_copier(b);
    b->span = model->span;
    Value column = begin_range(b, OP_FORALL, model->operands.at[0], model->operands.at[1])->results.at[0];
    for (uint32_t i = 0; i < p->apart.count; i++) {
        bind_value(&copier, pass->arrays.at[i].loop->results.at[0], column);
        indices[i] = build_element_indices(&copier, p->apart.at[i]->array, &p->apart.at[i]->element);
        begin_element(b, p->apart.at[i], indices[i]);
    }
    Value share = begin_range(b, OP_FORALL, i64(0), pass->all_shares)->results.at[0];
    for (uint32_t i = 0; i < p->apart.count; i++) {
        Value partial = load_partial(b, pass, &pass->arrays.at[i], share, column);
        feed_element(b, p->apart.at[i], (Values){&partial, 1, 1});
    }
    end_block(b);
    for (uint32_t i = 0; i < p->apart.count; i++) end_element(b, p->apart.at[i], indices[i]);
    end_block(b);
}

/* ---- The pass ---- */

static bool is_only_use(const Privatizer *p, const Storage *array, uint32_t feeds) {
    return array->kind == STORAGE_OUTPUT && !array->count && array->uses.accesses == feeds &&
           is_always_reached(p);
}

/* Whether each element has a group of its own, as after unrolling. */
static bool is_covered_by_constants(const Privatizer *p, const Storage *array) {
    uint32_t elements = 0, feeds = 0;
    EACH (Group, group, p->groups) {
        if (group->array != array) continue;
        for (uint32_t d = 0; d < array->rank; d++) {
            int64_t index;
            if (!is_constant_polynomial(group->element.indices[d], &index) ||
                !is_constant(array->dimensions[d]) || index < 0 || index >= integer_of(array->dimensions[d]))
                return false;
        }
        elements++;
        feeds += group->feeds.count;
    }
    return array->reducer->kind != REDUCER_EXACT_SUM && is_only_use(p, array, feeds) &&
           same_value(element_count(p->b, array), i64(elements));
}

/* An array is privatized wholly or not at all, as an element that is fed without atomics must be fed by
 * nothing else. Reading an exact sum rounds it, so that is right only at the very end. */
static void refuse_the_rest(Privatizer *p) {
    EACH (Group, group, p->groups) {
        Fission trial = {0};
        group->covers_array =
            is_only_use(p, group->array, group->feeds.count) &&
            covers_array(p->unit, p->kernel, group->element.kept, group->array, group->element.indices);
        group->covers_array |= is_covered_by_constants(p, group->array);
        bool stays = can_stay(p, group);
        for (uint32_t i = 1; stays && i < group->element.kept.count; i++)
            group->covers_array &=
                has_stmt(certain_stmts(p->unit, group->element.kept.at[i - 1]), group->element.kept.at[i]);
        bool rounds = group->array->reducer->kind == REDUCER_EXACT_SUM && !group->covers_array;
        if (!rounds && (stays || plan_fission(p, (GroupList){&group, 1, 1}, &trial))) continue;
        if (trial.is_bounded && !has_storage(p->refused, group->array))
            PUSH(p->unit, p->promised, group->array);
        PUSH(p->unit, p->refused, group->array);
    }
}

static bool divides_invariant(const Stmt *stmt, const void *context) {
    const Privatizer *p = context;
    return is_i64_division(stmt) &&
           all_factors(polynomial_of(p->unit, stmt->operands.at[0]), is_fixed_in, p->nest) &&
           indexes_accumulators(p->unit, p->nest->body, stmt->results.at[0]);
}

/* The quotient of a `for` variable from around the nest names one element for all of it. */
static void hoist_quotients(const Privatizer *p) {
    mark_changes(p->nest);
    if (!any_stmt(p->nest->body, divides_invariant, p)) return;
    Block own = {0};
    block_append(&own, p->nest);
    hoist_invariants(p->b->program, &own);
    EACH_TAKEN (stmt, &own) {
        stmt->control = p->nest->control;
        if (stmt != p->nest) block_append(p->b->block, stmt);
    }
}

static void privatize_nest(Builder *b, Kernel *kernel, Stmt *nest) {
    Privatizer *p = &(Privatizer){.b = b, .unit = b->program->unit, .kernel = kernel, .nest = nest};
    Block after = {0};
    hoist_quotients(p);
    p->refused = scanned_by(p->unit, nest);
    mark_changes(nest);
    walk(nest->body, note_feed, p);
    refuse_the_rest(p);
    EACH (Storage *, array, p->promised) (*array)->uses.wants_same_bits = true;
    EACH (Group, group, p->groups) {
        if (has_storage(p->refused, group->array)) continue;
        if (can_stay(p, group))
            privatize_in_place(p, group, &after);
        else
            PUSH(p->unit, p->apart, group);
    }
    OnePass pass;
    bool has_one_pass = plan_columns(p, &pass), is_forked = has_one_pass && !is_true(pass.is_worthwhile);
    if (is_forked) begin_if(b, pass.is_worthwhile);
    if (has_one_pass) {
        build_shares(b, &pass);
        fold_shares(p, &pass);
    }
    if (is_forked) begin_else(b);
    if (is_forked || !has_one_pass) take_apart(p);
    if (is_forked) end_block(b);
    block_extend(b->block, after);
}

bool can_privatize(Builder *b, Kernel *kernel, Stmt *nest, const Storage *array) {
    Privatizer *p = &(Privatizer){.b = b, .unit = b->program->unit, .kernel = kernel, .nest = nest};
    p->refused = scanned_by(p->unit, nest);
    mark_changes(nest);
    walk(nest->body, note_feed, p);
    refuse_the_rest(p);
    return !has_storage(p->refused, array);
}

static void count_access(Stmt *stmt, void *context) {
    (void)context;
    if (stmt->storage) stmt->storage->uses.accesses++;
}

void privatize_arrays(Program *program, Kernel *kernel) {
    walk(kernel->body, count_access, NULL);
    edit_nests(program, kernel, privatize_nest);
}
