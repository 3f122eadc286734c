/* Nests in which a team keeps a list for each iteration. If the rest of the iteration is little, the team
 * does that too. Otherwise the feeds go into a nest of their own, which writes the lists to the workspace. A
 * few long ranges are cut into chunks for that, and further nests merge the chunks' lists. */
#include "compiler/ir/loops.h"
#include "compiler/ir/passes.h"
#include "compiler/passes/selections.h"
#include "compiler/schedule/tuning.h"

typedef struct Team {
    Unit *unit;
    Kernel *kernel;
    Stmt *nest;
    Storage *selection;
    const Stmt *declaration; /* NULL unless it is an iteration's own */
    Stmts outers;            /* the loops around that */
    Stmts feeds;
    Slice slice;
    bool repeats_results; /* those of inner loops are worked out again, by each thread that needs one */
    Buffers buffers;
    Lists lists;
    Value rows;
    /* Of the nest that is being built. */
    Copier copier;
    Storage *list; /* stands for the team's */
    Value chunks, iteration, row, chunk, suits_warps;
} Team;

/* ---- What the feeds depend on ---- */

static bool is_cut(const Stmt *stmt, const void *context) {
    const Team *t = context;
    return is_unrepeatable(stmt, t->nest) || (!t->repeats_results && reads_inner_result(stmt, t->nest));
}

static Team new_team(Builder *b, Kernel *kernel, Stmt *nest, Storage *selection) {
    Team t = {.unit = b->program->unit, .kernel = kernel, .nest = nest, .selection = selection};
    Stmts declarations = stmts_where(t.unit, nest->body, declares, selection);
    t.declaration = declarations.count ? declarations.at[0] : NULL;
    if (t.declaration) t.outers = loops_around(t.unit, nest, t.declaration);
    t.feeds = stmts_where(t.unit, nest->body, feeds_storage, selection);
    return t;
}

/* Gives false if it may be fed after it is read. */
static bool take_slice(Builder *b, Team *t, bool repeats_results) {
    t->repeats_results = repeats_results;
    t->slice = (Slice){.program = b->program, .nest = t->nest, .is_cut = is_cut, .context = t};
    if (!find_reader(t->nest->body, t->selection, &t->slice.end)) return false;
    add_to_slice(&t->slice, t->feeds);
    return true;
}

static bool plan_buffers(Builder *b, Team *t) {
    t->buffers.count = 0;
    EACH (Stmt *, cut, t->slice.cuts) {
        Buffer buffer;
        if (!plan_buffer(b, t->nest, *cut, &buffer)) return false;
        PUSH(t->unit, t->buffers, buffer);
    }
    return true;
}

static bool copy_member(void *context, const Stmt *stmt) {
    Team *t = context;
    if (!is_in_slice(&t->slice, stmt)) return true;
    if (stmt->storage == t->selection) return stmt->op == OP_DECLARE;
    if (buffer_of(t->buffers, stmt)) {
        bind_values(&t->copier, stmt->results, load_from_buffer(&t->copier, buffer_of(t->buffers, stmt)));
        return true;
    }
    EACH (Stmt *, outer, t->outers) {
        if (*outer != stmt) continue;
        copy_block(&t->copier, stmt->body);
        return true;
    }
    return false;
}

/* ---- Which loops the team shares ---- */

static bool stores_to_memory(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->op == OP_STORE && stmt->storage->kind != STORAGE_LOCAL;
}

typedef struct Carrying {
    const Stmt *loop;
    const Storage *selection;
} Carrying;

/* Whether a statement in a loop leaves something for a later trip, or for what follows the loop. The loop is
 * a fresh copy, so what it declares has later ids. */
static bool carries_over(const Stmt *stmt, const void *context) {
    const Carrying *carrying = context;
    const Stmt *loop = carrying->loop;
    if (stmt->op == OP_BREAK) return stmt->target->id <= loop->id;
    if (stmt->op == OP_MOVE) return stmt->results.at[0].reg->id < loop->results.at[0].reg->id;
    return has_outside_effect(stmt, loop) && !stores_to_memory(stmt, NULL) &&
           !feeds_storage(stmt, carrying->selection);
}

/* A forall stays one if it carries nothing over, and feeds or stores. An outermost `for` that only feeds
 * becomes one. */
static void choose_foralls(const Team *t, Block block, bool is_in_forall) {
    EACH_STMT (stmt, block) {
        stmt->is_running = false;
        if (stmt->op == OP_FORALL || (stmt->op == OP_FOR && !is_in_forall)) {
            bool feeds = is_fed_in(stmt, t->selection), stores = any_stmt(stmt->body, stores_to_memory, NULL);
            bool has_work = feeds ? !stores : stores && stmt->op == OP_FORALL && !is_in_forall;
            stmt->op = has_work && !any_stmt(stmt->body, carries_over, &(Carrying){stmt, t->selection})
                           ? OP_FORALL
                           : OP_FOR;
        }
        choose_foralls(t, stmt->body, is_in_forall || stmt->op == OP_FORALL);
        choose_foralls(t, stmt->otherwise, is_in_forall);
    }
}

static bool is_feeding_forall(const Stmt *stmt, const void *selection) {
    return stmt->op == OP_FORALL && is_fed_in(stmt, selection);
}

/* Narrows a range to the current chunk. */
static void cut_range(Builder *b, const Team *t, Value *range, int64_t alignment) {
    if (same_value(t->chunks, i64(1))) return;
    Value length = range_length(b, range[0], range[1]);
    Value each = is_planned(length) ? CEIL_DIV(length, t->chunks)
                                    : ADD(build_binary(b, OP_QUOTIENT, MAX(SUB(length, 1), 0), t->chunks), 1);
    each = AND(ADD(each, alignment - 1), -alignment);
    Value first = MIN(MUL(t->chunk, each), length);
    range[1] = ADD(range[0], MIN(ADD(first, each), length));
    range[0] = ADD(range[0], first);
}

static void build_offer(Builder *b, const Team *t, Pair pair) {
    add_operands(b, build_access_to(b, OP_OFFER, t->list), (Values){(Value[]){pair.value, pair.index}, 2, 2});
}

/* The outermost forall around a feed is cut into chunks, and the team shares the innermost. */
static void share_loops(Builder *outer, const Team *t, Block *block, bool is_in_chunk) {
    Builder builder = new_builder(outer->program, block), *b = &builder;
    EACH_TAKEN (stmt, block) {
        b->span = stmt->span;
        if (feeds_storage(stmt, t->selection)) {
            WHEN (is_in_chunk ? boolean(true) : EQ(t->chunk, 0)) build_offer(b, t, fed_pair(stmt));
            continue;
        }
        bool feeds = is_feeding_forall(stmt, t->selection),
             is_shared = feeds && !any_stmt(stmt->body, is_feeding_forall, t->selection);
        if (feeds && !is_in_chunk) cut_range(b, t, stmt->operands.at, is_shared ? LIST_CHUNK / 4 : 1);
        if (feeds && !is_shared) stmt->op = OP_FOR;
        if (stmt->op == OP_FOR) stmt->axes = NULL;
        if (stmt->op == OP_DECLARE) stmt->storage->has_many_writers = false;
        share_loops(b, t, &stmt->body, is_in_chunk || feeds);
        share_loops(b, t, &stmt->otherwise, is_in_chunk);
        block_append(block, stmt);
    }
}

static void give_to_team(Builder *b, const Team *t, Block *copy) {
    choose_foralls(t, *copy, false);
    fuse_feeding_loops(b->program, copy, t->selection);
    share_loops(b, t, copy, false);
}

/* ---- The nests ---- */

static void begin_lists(Builder *b, Team *t, Value chunks, Value suits_warps) {
    b->span = t->nest->span;
    t->suits_warps = suits_warps;
    t->list = new_storage(b->program, STORAGE_LOCAL, t->selection->name, t->selection->reducer->pair);
    t->chunks = chunks;
    t->iteration = begin_range(b, OP_FORALL, i64(0), MUL_SATURATED(t->rows, chunks))->results.at[0];
    t->row = build_binary(b, OP_QUOTIENT, t->iteration, chunks);
    t->chunk = SUB(t->iteration, MUL(t->row, chunks));
}

static void build_sort(Builder *b, const Team *t, const char *what, Value weight) {
    Value hints[] = {t->suits_warps, MAX(weight, 1), EQ(t->chunks, 1)};
    Stmt *sort = build_access_to(b, OP_SORT, t->list);
    sort->reducer = t->selection->reducer;
    sort->text = what;
    add_operands(b, sort, (Values){hints, COUNT_OF(hints), COUNT_OF(hints)});
}

static Pair build_ranked(Builder *b, const Team *t, Value place) {
    Stmt *ranked = build_access_to(b, OP_RANKED, t->list);
    add_operand(b, ranked, place);
    Value value = add_result(b, ranked, selected_type(t->selection->reducer));
    return (Pair){value, add_result(b, ranked, I64)};
}

/* The lists are the results if the rows are whole, and otherwise they go from the number `first` on. */
static void end_lists(Builder *b, const Team *t, Value first, const char *what, Value weight) {
    const Reducer *selection = t->selection->reducer;
    b->span = t->nest->span;
    build_sort(b, t, what, weight);
    first = SELECT(GT(t->chunks, 1), first, i64(0));
    grow_lists(b, &t->lists, ADD(first, MUL_SATURATED(t->rows, t->chunks)));
    /* A shorter loop would be left to one thread. */
    Value place = begin_range(b, OP_FORALL, i64(0), i64(larger(selection->places, WARP_SIZE)))->results.at[0];
    WHEN (LT(place, selection->places))
        write_pair(b, &t->lists, ADD(first, t->iteration), place, build_ranked(b, t, place));
    end_block(b);
    end_block(b);
}

static void offer_lists(Builder *b, const Team *t, Value first, Value begin, Value end) {
    Value place = begin_range(b, OP_FORALL, begin, end)->results.at[0];
    build_offer(b, t, read_pair(b, &t->lists, first, place));
    end_block(b);
}

/* Each row has `count` lists, from the number `first` on. */
static void merge_lists(Builder *b, Team *t, Value first, Value count, Value chunks) {
    Value range[] = {i64(0), MUL(count, t->selection->reducer->places)};
    begin_lists(b, t, chunks, boolean(false));
    cut_range(b, t, range, LIST_CHUNK / 4);
    offer_lists(b, t, ADD(first, MUL(t->row, count)), range[0], range[1]);
    end_lists(b, t, ADD(first, MUL(t->rows, count)), "group of lists to merge", i64(1));
}

static void merge_chunks(Builder *b, Team *t, Value chunks, int64_t most_chunks) {
    enum { MOST_MERGES = 256 };
    int64_t places = t->selection->reducer->places;
    Value merges = most_chunks * places < 2 * (int64_t)MERGED_ITEMS
                       ? i64(1)
                       : MIN(MAX(DIV(MUL(chunks, places), MERGED_ITEMS), 1), MOST_MERGES);
    if (same_value(chunks, i64(1))) return;
    WHEN (GT(chunks, 1)) {
        merge_lists(b, t, t->rows, chunks, merges);
        if (same_value(merges, i64(1))) continue;
        WHEN (GT(merges, 1)) merge_lists(b, t, MUL(t->rows, ADD(chunks, 1)), merges, i64(1));
    }
}

/* A guess at the feeds of one list. */
static Value guess_length(Builder *b, const Team *t) {
    Value longest = i64(1);
    EACH (Stmt *, feed, t->feeds) {
        Stmts around = loops_around(t->unit, t->nest, *feed);
        uint32_t depth = around.count - t->outers.count;
        Value length =
            depth ? count_iterations(b, (Stmts){around.at + t->outers.count, depth, depth}) : i64(1);
        longest = MAX(longest, length.type ? length : DIV(largest_array(b, t->kernel), MAX(t->rows, 1)));
    }
    return longest;
}

static void bind_outers(Builder *b, Team *t) {
    Value rest = t->row;
    for (uint32_t i = t->outers.count; i-- > 0;) {
        const Stmt *loop = t->outers.at[i];
        Value extent = SUB(loop->operands.at[1], loop->operands.at[0]),
              above = i ? build_binary(b, OP_QUOTIENT, rest, extent) : i64(0);
        Value axis = build_pure(b, OP_AXIS, I64, VOID, (Value[]){rest, above, extent}, 3);
        bind_value(&t->copier, loop->results.at[0], ADD(axis, loop->operands.at[0]));
        rest = above;
    }
}

static void copy_feeds(Builder *b, Team *t) {
    Block copy = {0}, *own = b->block;
    t->copier = new_copier(b);
    t->copier.rewrite = copy_member;
    t->copier.context = t;
    t->copier.drops_marks = true;
    bind_outers(b, t);
    b->block = &copy;
    copy_stmt(&t->copier, t->nest);
    b->block = own;
    give_to_team(b, t, &copy);
    block_extend(own, copy);
}

static Value count_chunks(Builder *b, const Team *t) {
    uint32_t least = larger(LIST_CHUNK, CHUNK_FOR_PLACE * t->selection->reducer->places);
    int64_t blocks = t->selection->reducer->places > MANY_PLACES ? LIST_BLOCKS / 2 : LIST_BLOCKS;
    return MAX(MIN(DIV(i64(blocks), MAX(t->rows, 1)), DIV(guess_length(b, t), least)), 1);
}

static Value is_for_warps(Builder *b, const Team *t) {
    return t->outers.count ? AND(GE(t->rows, WARP_LISTS), LE(guess_length(b, t), WARP_LIST_LENGTH))
                           : boolean(false);
}

static void build_nests(Builder *b, Team *t, bool has_earlier_list, Value suits_warps) {
    int64_t places = t->selection->reducer->places, limit = (int64_t)t->kernel->settings.size_limit;
    Value length = guess_length(b, t), chunks = count_chunks(b, t);
    /* Each launch should fill the GPU. */
    bool is_sliced = limit && !t->outers.count;
    if (is_sliced)
        chunks =
            MAX(chunks, MIN(MUL_SATURATED(CEIL_DIV(length, limit), LIST_BLOCKS), DIV(length, SLICED_CHUNK)));
    prove_indices(b->program, t->nest->body);
    begin_lists(b, t, chunks, suits_warps);
    if (has_earlier_list)
        WHEN (EQ(t->chunk, 0)) offer_lists(b, t, i64(0), i64(0), i64(places));
    copy_feeds(b, t);
    end_lists(b, t, t->rows, t->outers.count ? "iteration, or a chunk of a long one" : "chunk of the range",
              is_sliced ? CEIL_DIV(length, chunks) : i64(1));
    merge_chunks(b, t, chunks, is_sliced ? INT32_MAX : LIST_BLOCKS);
}

/* ---- An iteration's own selection ---- */

bool can_select_ahead(Builder *b, Stmt *nest, Storage *selection) {
    Team t = new_team(b, NULL, nest, selection);
    EACH (Stmt *, outer, t.outers)
        if ((*outer)->op != OP_FORALL || !has_planned_range(*outer)) return false;
    return t.feeds.count && !selection->rank && take_slice(b, &t, true) && !t.slice.cuts.count;
}

static void read_lists(Builder *b, Stmt *use, void *context) {
    const Team *t = context;
    Copier same = new_copier(b);
    if (use->op == OP_LOAD)
        answer_from_lists(b, t->kernel, use, &t->lists, number_of_iteration(&same, t->outers));
}

static void append_rest(Builder *b, Team *t, Block *into) {
    Builder pruner = new_builder(b->program, into);
    replace_uses(b->program, &t->nest->body, t->selection, read_lists, t);
    append_pruned(&pruner, &t->slice);
}

static void build_ahead(Builder *b, Kernel *kernel, Stmt *nest, Storage *selection, bool has_few_rows) {
    Team t = new_team(b, kernel, nest, selection);
    take_slice(b, &t, false);
    if (t.slice.cuts.count && plan_buffers(b, &t)) buffer_results(b, nest, nest, t.slice.cuts);
    t = new_team(b, kernel, nest, selection);
    if (!t.declaration) return; /* buffering has pruned a selection that no effect depends on */
    take_slice(b, &t, true);
    t.rows = count_iterations(b, t.outers);
    t.lists = new_lists(b, selection, t.rows);
    build_nests(b, &t, false, has_few_rows ? boolean(false) : is_for_warps(b, &t));
    append_rest(b, &t, &(Block){0});
}

void select_ahead(Builder *b, Kernel *kernel, Stmt *nest, Storage *selection) {
    build_ahead(b, kernel, nest, selection, false);
}

/* ---- An iteration's own, in its place ---- */

/* Whether a team would have to do it in sequence for long, or would need more than stores. */
static bool is_beyond_list(const Stmt *stmt, const void *context) {
    const Team *t = context;
    if (stmt->op == OP_DECLARE)
        return stmt->storage != t->selection && (stmt->storage->rank || stmt->storage->reducer->places);
    if (is_feed(stmt)) return has_outside_effect(stmt, t->nest);
    if (stmt->op != OP_FORALL || declares_storage(stmt->body, t->selection))
        return is_unrepeatable(stmt, t->nest);
    Stmts effects = stmts_where(t->unit, stmt->body, has_outside_effect, stmt);
    bool feeds = is_fed_in(stmt, t->selection), only_stores = true;
    EACH (Stmt *, effect, effects) {
        if (feeds && (*effect)->storage != t->selection) return true;
        only_stores &= stores_to_memory(*effect, NULL);
    }
    return !feeds &&
           !is_shorter_than(stmt, 1 + (only_stores ? larger(t->selection->reducer->places, REPEATED_TRIPS)
                                                   : REPEATED_TRIPS));
}

bool can_select_in_place(Builder *b, Stmt *nest, Storage *selection) {
    Team t = new_team(b, NULL, nest, selection);
    const Stmt *reader = NULL, *next = t.declaration;
    if (!t.outers.count || selection->rank || last_of_perfect(nest) != t.outers.at[t.outers.count - 1] ||
        !find_reader(nest->body, selection, &reader))
        return false;
    EACH (Stmt *, outer, t.outers)
        if (!is_parallel_loop(*outer)) return false;
    while (next && next != reader) next = next->next;
    return next && any_stmt(t.outers.at[t.outers.count - 1]->body, is_feeding_forall, selection) &&
           !any_stmt(nest->body, is_beyond_list, &t);
}

static void read_team_list(Builder *b, Stmt *use, void *context) {
    const Team *t = context;
    if (use->op != OP_LOAD) return;
    Value is_inside;
    number_accessed(b, t->kernel, use, &is_inside);
    answer_read(b, use, build_ranked(b, t, SELECT(is_inside, place_read(use), i64(0))));
}

/* `t->slice.end` is the first reader. */
static void sort_before_reader(Builder *b, Stmt *stmt, const Path *path, void *context) {
    const Team *t = context;
    (void)path;
    if (stmt == t->slice.end) build_sort(b, t, "iteration", i64(1));
    block_append(b->block, stmt);
}

static void build_in_place(Builder *b, Kernel *kernel, const Stmt *original, const Storage *selection) {
    Copier copier = new_copier(b);
    copy_stmt(&copier, original);
    Stmt *nest = b->block->last;
    Team t = new_team(b, kernel, nest, copied_storage(&copier, (Storage *)selection));
    t.list = new_storage(b->program, STORAGE_LOCAL, selection->name, selection->reducer->pair);
    t.rows = count_iterations(b, t.outers);
    /* A range that is data most likely has many iterations. */
    t.suits_warps = t.rows.type ? is_for_warps(b, &t) : boolean(true);
    t.chunks = i64(1);
    t.chunk = i64(0);
    find_reader(nest->body, t.selection, &t.slice.end);
    edit_within(b->program, nest, NULL, sort_before_reader, &t);
    give_to_team(b, &t, &t.outers.at[t.outers.count - 1]->body);
    replace_uses(b->program, &nest->body, t.selection, read_team_list, &t);
}

void select_in_place(Builder *b, Kernel *kernel, Stmt *nest, Storage *selection) {
    Team t = new_team(b, kernel, nest, selection);
    t.rows = count_iterations(b, t.outers);
    Value is_whole = t.rows.type ? EQ(count_chunks(b, &t), 1) : boolean(true);
    if (!is_constant(is_whole)) begin_if(b, is_whole);
    if (!is_false(is_whole)) build_in_place(b, kernel, nest, selection);
    if (!is_constant(is_whole)) begin_else(b);
    if (!is_true(is_whole)) {
        build_ahead(b, kernel, nest, selection, true);
        if (nest->body.first) block_append(b->block, nest);
    }
    if (!is_constant(is_whole)) end_block(b);
}

/* ---- The grid's selection ---- */

/* The nest runs first, and leaves what cannot be worked out again in buffers. */
static bool plan_slice(Builder *b, Team *t) {
    return t->nest->op == OP_FORALL && ((take_slice(b, t, false) && plan_buffers(b, t)) ||
                                        (take_slice(b, t, true) && plan_buffers(b, t)));
}

bool can_select_after(Builder *b, Stmt *nest, Storage *selection) {
    Team t = new_team(b, NULL, nest, selection);
    return plan_slice(b, &t);
}

static void fill_buffer(Builder *b, Stmt *stmt, const Path *path, void *context) {
    Copier same = new_copier(b);
    (void)path;
    block_append(b->block, stmt);
    const Buffer *buffer = buffer_of(((const Team *)context)->buffers, stmt);
    if (buffer) store_in_buffer(&same, buffer);
}

void select_after(Builder *b, Kernel *kernel, Stmt *nest, Storage *selection, const Lists *lists,
                  bool is_empty) {
    Team t = new_team(b, kernel, nest, selection);
    Block later = {0};
    Builder selector = new_builder(b->program, &later);
    plan_slice(b, &t);
    t.rows = i64(1);
    t.lists = *lists;
    build_nests(&selector, &t, !is_empty, boolean(false));
    edit_within(b->program, nest, NULL, fill_buffer, &t);
    append_rest(b, &t, b->block);
    block_extend(b->block, later);
}
