/* Chooses what each topk and bottomk becomes. The order of its entries is total, so every way gives the same
 * result. A few places for each of many short ranges are best in registers; teams do the rest, if the feeds
 * can be taken out of their nest. */
#include "compiler/passes/selections.h"

#include "compiler/ir/loops.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/run_lists.h"
#include "compiler/schedule/costs.h"
#include "compiler/schedule/tuning.h"

static bool names_selection(const Stmt *stmt) {
    return stmt->storage && stmt->storage->reducer && stmt->storage->reducer->places;
}

static bool has_few_places(const Storage *selection) {
    return selection->reducer->places <= SORTED_PLACES;
}

static void keep_without_teams(Program *program, const Kernel *kernel, Block *block, Storage *selection,
                               Shortness shortness) {
    if (has_few_places(selection))
        keep_sorted(program, kernel, block, selection, shortness);
    else
        insert_each_feed(program, kernel, block, selection);
}

/* ---- Parameters ---- */

typedef struct Copying {
    Storage *selection;
    const Lists *lists;
    bool is_outward;
} Copying;

/* Between the accumulators at these indices, or the single one, and the list of that number. */
static void copy_list(Builder *b, Copying copying, const Value *indices, Value number) {
    Value place = begin_range(b, OP_FORALL, i64(0), i64(copying.selection->reducer->places))->results.at[0];
    if (copying.is_outward)
        write_pair(b, copying.lists, number, place,
                   build_selection_read(b, copying.selection, indices, place));
    else
        build_selection_feed(b, copying.selection, indices, read_pair(b, copying.lists, number, place));
    end_block(b);
}

static void copy_lists(Builder *b, Copying copying) {
    const Storage *selection = copying.selection;
    Value indices[MAX_RANK], number = i64(0);
    b->span = selection->span;
    for (uint32_t d = 0; d < selection->rank; d++) {
        indices[d] = begin_range(b, OP_FORALL, i64(0), selection->dimensions[d])->results.at[0];
        number = ADD(MUL(number, selection->dimensions[d]), indices[d]);
    }
    copy_list(b, copying, indices, number);
    for (uint32_t d = 0; d < selection->rank; d++) end_block(b);
}

/* ---- An array with a selection for each iteration of a nest ---- */

typedef struct Rows {
    const Kernel *kernel;
    Storage *array, *own;
    Stmts loops;
    Lists lists;
} Rows;

static bool feeds_other_row(const Stmt *stmt, const void *context) {
    const Rows *rows = context;
    for (uint32_t d = 0; feeds_storage(stmt, rows->array) && d < rows->loops.count; d++)
        if (!same_value(stmt->operands.at[d], rows->loops.at[d]->results.at[0])) return true;
    return false;
}

/* `first` is the statement after the declaration. Gives false unless its first use is a nest that goes once
 * through its elements, and has all of its feeds. */
static bool find_rows(Unit *unit, Rows *rows, Stmt *first) {
    while (first && !is_or_has(first, names_storage, rows->array) && !escapes(first)) first = first->next;
    if (!first || any_stmt((Block){first->next, NULL}, feeds_storage, rows->array)) return false;
    for (Stmt *loop = first; rows->loops.count < rows->array->rank; loop = loop->body.first) {
        bool is_alone = loop && (loop == first || !loop->next);
        if (!is_alone || loop->op != OP_FORALL || !is_zero(loop->operands.at[0]) ||
            !same_value(loop->operands.at[1], rows->array->dimensions[rows->loops.count]))
            return false;
        PUSH(unit, rows->loops, loop);
    }
    return is_fed_in(first, rows->array) && !any_stmt(first->body, feeds_other_row, rows);
}

static void use_row(Builder *b, Stmt *use, void *context) {
    const Rows *rows = context;
    if (use->op == OP_FEED) build_selection_feed(b, rows->own, NULL, fed_pair(use));
    if (use->op == OP_LOAD) answer_from_lists(b, rows->kernel, use, &rows->lists, i64(0));
}

static void give_rows_their_own(Program *program, Kernel *kernel, Rows *rows) {
    Block *body = &rows->loops.at[rows->loops.count - 1]->body, old = *body;
    Builder b = new_builder(program, body);
    Copier same = new_copier(&b);
    b.span = rows->array->span;
    *body = (Block){0};
    rows->own = new_accumulator(&b, rows->array->name, rows->array->reducer, true);
    rows->own->span = rows->array->span;
    rows->own->written = rows->array->written;
    block_extend(body, old);
    copy_list(&b, (Copying){rows->own, &rows->lists, true}, NULL, number_of_iteration(&same, rows->loops));
    replace_uses(program, &kernel->body, rows->array, use_row, rows);
}

static void find_arrays_of_rows(Program *program, Kernel *kernel, Block block) {
    EACH_STMT (stmt, block) {
        Rows rows = {.kernel = kernel, .array = stmt->storage};
        Builder b = new_builder(program, &(Block){0});
        if (stmt->op != OP_DECLARE || !names_selection(stmt) || !rows.array->rank ||
            !find_rows(program->unit, &rows, stmt->next))
            continue;
        rows.lists = new_lists(&b, rows.array, element_count(&b, rows.array));
        give_rows_their_own(program, kernel, &rows);
    }
}

/* The accumulator becomes the kernel's own, and the parameter a plain one. */
static void frame_parameter(Program *program, Kernel *kernel, Parameter *parameter) {
    Storage *selection = parameter->storage,
            *whole = parameter->storage = copy_of_storage(program, selection);
    Block body = {0};
    Builder b = new_builder(program, &body);
    Rows rows = {
        .kernel = kernel, .array = selection, .lists = lists_of_parameter(&b, whole, selection->reducer)};
    whole->reducer = NULL;
    if (whole->kind == STORAGE_OUTPUT && whole->rank && find_rows(program->unit, &rows, kernel->body.first)) {
        give_rows_their_own(program, kernel, &rows);
        return;
    }
    selection->kind = selection->rank ? STORAGE_GLOBAL : STORAGE_LOCAL;
    b.span = selection->span;
    build_access_to(&b, OP_DECLARE, selection);
    if (whole->kind == STORAGE_INOUT) copy_lists(&b, (Copying){selection, &rows.lists, false});
    block_extend(&body, kernel->body);
    copy_lists(&b, (Copying){selection, &rows.lists, true});
    kernel->body = body;
}

/* ---- Runs, which teams cannot take as they are ---- */

typedef struct RunPairs {
    Lists pairs;
    Value run;
} RunPairs;

static void store_for_run(Builder *b, Stmt *feed, void *context) {
    const RunPairs *kept = context;
    write_pair(b, &kept->pairs, i64(0), kept->run, fed_pair(feed));
}

/* Each run leaves its one pair for the grid's selection, or an empty one, which a flat loop then feeds. */
static void feed_after_runs(Builder *b, Stmt *runs, Storage *selection) {
    Value keys = runs->storage->dimensions[0];
    RunPairs kept = {new_lists(b, selection, CEIL_DIV(keys, selection->reducer->places)),
                     runs->results.at[0]};
    Block body = runs->body;
    replace_uses(b->program, &body, selection, store_for_run, &kept);
    Storage *count = begin_counted_runs(b, runs);
    write_pair(b, &kept.pairs, i64(0), kept.run, empty_pair(b, selection->reducer));
    block_extend(b->block, body);
    end_block(b);
    Value run = begin_range(b, OP_FORALL, i64(0), read_accumulator(b, count).at[0])->results.at[0];
    build_selection_feed(b, selection, NULL, read_pair(b, &kept.pairs, i64(0), run));
    end_block(b);
}

/* ---- An iteration's own ---- */

static bool reads_own_selection(const Stmt *stmt) {
    return stmt->op == OP_LOAD && names_selection(stmt) && stmt->storage->is_thread_own;
}

static bool names_own_selection(const Stmt *stmt) {
    return names_selection(stmt) && stmt->storage->is_thread_own;
}

/* No value unless it has few places, and could be left to teams. */
static Value row_length(Builder *b, Stmt *nest, Storage *selection) {
    return has_few_places(selection) && can_select_ahead(b, nest, selection) ? longest_row(b, nest, selection)
                                                                             : (Value){0};
}

/* No value unless it has few places. */
static Value axis_length(Builder *b, const Stmt *nest, const Storage *selection) {
    return has_few_places(selection) ? longest_axis(b, nest, selection) : (Value){0};
}

/* One that another's feeds depend on is read first, and so is rewritten first. */
static void rewrite_own(Builder *b, Kernel *kernel, Stmt *nest, bool is_short) {
    Storages all = storages_where(b->program->unit, nest->body, reads_own_selection);
    Shortness *tested = NEW_ARRAY(b->program->unit, Shortness, all.count);
    for (uint32_t i = 0; i < all.count; i++)
        tested[i] = row_length(b, nest, all.at[i]).type    ? ROWS_SHORT
                    : axis_length(b, nest, all.at[i]).type ? AXES_SHORT
                                                           : NOTHING_SHORT;
    for (uint32_t i = 0; i < all.count; i++) {
        Storage *selection = all.at[i];
        spend(b->program, (uint64_t)FOLDED_STEPS * count_stmts(nest->body), selection->span);
        bool wants_teams = !has_few_places(selection) || (tested[i] == ROWS_SHORT && !is_short);
        if (wants_teams && can_select_in_place(b, nest, selection)) {
            select_in_place(b, kernel, nest->op == OP_RUNS ? list_runs(b, nest) : nest, selection);
            return;
        }
        if (wants_teams && can_select_ahead(b, nest, selection))
            select_ahead(b, kernel, nest, selection);
        else
            keep_without_teams(b->program, kernel, &(Block){nest, nest}, selection,
                               is_short ? tested[i] : NOTHING_SHORT);
    }
    if (nest->body.first) block_append(b->block, nest);
}

static void rewrite_nest(Builder *b, Kernel *kernel, Stmt *nest) {
    Storages all = storages_where(b->program->unit, nest->body, reads_own_selection);
    Value is_short = boolean(true);
    nest->next = NULL;
    EACH (Storage *, selection, all) {
        Value length = row_length(b, nest, *selection);
        Value axis = length.type ? (Value){0} : axis_length(b, nest, *selection);
        if (length.type) is_short = AND(is_short, LE(length, SORTED_LENGTH));
        if (axis.type) is_short = AND(is_short, LE(axis, MOST_PACKED_INDEX));
    }
    if (is_constant(is_short)) {
        rewrite_own(b, kernel, nest, is_true(is_short));
        return;
    }
    Stmt *copy = copy_apart(b->program, nest);
    WHEN (is_short) {
        rewrite_own(b, kernel, copy, true);
        begin_else(b);
        rewrite_own(b, kernel, nest, false);
    }
}

/* ---- The grid's ---- */

typedef struct Grid {
    Kernel *kernel;
    Storage *selection;
    Lists lists;
} Grid;

/* Gives a feed a forall of its own: outside any loop, and in a run where registers will not do. */
static void enclose_feeds(Program *program, Block *block, Storage *selection) {
    Builder builder = new_builder(program, block), *b = &builder;
    EACH_TAKEN (stmt, block) {
        b->span = stmt->span;
        if (feeds_storage(stmt, selection)) {
            begin_range(b, OP_FORALL, i64(0), i64(1));
            stmt->is_once = false;
            stmt->control = VARYING;
            block_append(b->block, stmt);
            end_block(b);
            continue;
        }
        if (stmt->op == OP_RUNS && !selection->rank && !has_few_places(selection) &&
            count_feeds(stmt->body, selection, false) == 1) {
            feed_after_runs(b, stmt, selection);
            continue;
        }
        block_append(block, stmt);
        if (is_parallel_loop(stmt)) continue;
        enclose_feeds(program, &stmt->body, selection);
        enclose_feeds(program, &stmt->otherwise, selection);
    }
}

/* The first nest whose feeds teams cannot take, or NULL. */
static const Stmt *find_obstacle(Builder *b, Block block, Storage *selection) {
    EACH_STMT (stmt, block) {
        if (!is_fed_in(stmt, selection)) continue;
        const Stmt *found = is_parallel_loop(stmt) ? (can_select_after(b, stmt, selection) ? NULL : stmt)
                                                   : find_obstacle(b, stmt->body, selection);
        if (!found && !is_parallel_loop(stmt)) found = find_obstacle(b, stmt->otherwise, selection);
        if (found) return found;
    }
    return NULL;
}

static void empty_list(Builder *b, const Grid *grid) {
    const Reducer *selection = grid->selection->reducer;
    Value place = begin_range(b, OP_FORALL, i64(0), i64(selection->places))->results.at[0];
    write_pair(b, &grid->lists, i64(0), place, empty_pair(b, selection));
    end_block(b);
}

/* The list is emptied only when something other than a feeding nest comes to it first. */
static void feed_by_teams(Program *program, Block *block, const Grid *grid) {
    Builder builder = new_builder(program, block), *b = &builder;
    bool is_unset = false;
    EACH_TAKEN (stmt, block) {
        b->span = stmt->span;
        if (stmt->op == OP_DECLARE && stmt->storage == grid->selection) {
            is_unset = true;
        } else if (is_parallel_loop(stmt) && is_fed_in(stmt, grid->selection)) {
            select_after(b, grid->kernel, stmt, grid->selection, &grid->lists, is_unset);
            is_unset = false;
        } else {
            if (is_unset && is_or_has(stmt, names_storage, grid->selection)) {
                empty_list(b, grid);
                is_unset = false;
            }
            block_append(block, stmt);
            feed_by_teams(program, &stmt->body, grid);
            feed_by_teams(program, &stmt->otherwise, grid);
        }
    }
}

static void read_list(Builder *b, Stmt *load, void *context) {
    const Grid *grid = context;
    answer_from_lists(b, grid->kernel, load, &grid->lists, i64(0));
}

static void rewrite_shared(Program *program, Kernel *kernel, Storage *selection) {
    Builder b = new_builder(program, &(Block){0});
    spend(program, (uint64_t)FOLDED_STEPS * count_stmts(kernel->body), selection->span);
    enclose_feeds(program, &kernel->body, selection);
    bool may_have_teams = !selection->rank && !kernel->is_thread_level;
    const Stmt *obstacle = may_have_teams ? find_obstacle(&b, kernel->body, selection) : NULL;
    if (may_have_teams && !obstacle) {
        Grid grid = {kernel, selection, new_lists(&b, selection, i64(1))};
        feed_by_teams(program, &kernel->body, &grid);
        replace_uses(program, &kernel->body, selection, read_list, &grid);
        return;
    }
    if (obstacle && !has_few_places(selection))
        unit_warn(program->unit, obstacle->span,
                  "this loop feeds '%s' under locks, which is slow: store the values, and select among them "
                  "in another forall",
                  selection->name);
    keep_without_teams(program, kernel, &kernel->body, selection, NOTHING_SHORT);
}

/* ---- The pass ---- */

void rewrite_selections(Program *program, Kernel *kernel) {
    Unit *unit = program->unit;
    EACH (Parameter, parameter, kernel->parameters)
        if (parameter->storage && parameter->storage->reducer && parameter->storage->reducer->places)
            frame_parameter(program, kernel, parameter);
    if (!storages_where(unit, kernel->body, names_selection).count) return;
    find_arrays_of_rows(program, kernel, kernel->body);
    if (!kernel->is_thread_level) edit_nests(program, kernel, rewrite_nest);
    Storages left = storages_where(unit, kernel->body, names_own_selection);
    EACH (Storage *, selection, left)
        keep_without_teams(program, kernel, &kernel->body, *selection, NOTHING_SHORT);
    left = storages_where(unit, kernel->body, names_selection);
    EACH (Storage *, selection, left) rewrite_shared(program, kernel, *selection);
}
