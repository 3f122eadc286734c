/* Turns each `distinct` into a hash table (ir/keys.h) and ordinary loops. The loop that feeds it leaves each
 * key's earliest position in the table. A bit is then set for each of those positions, and a key's number is
 * the count of the bits before its own.
 *
 * Clearing and reading a table costs time for all of its room. So the feeds get a loop of their own, which is
 * tried with a small table first, and run again with a larger one if the keys do not fit. */
#include "compiler/ir/keys.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/slices.h"
#include "compiler/schedule/tuning.h"

enum { WORD_LOG2 = 6, WORD_MASK = (1 << WORD_LOG2) - 1, SPARE_SLOTS = 16 };
/* More keys than any memory holds, and few enough that sizes cannot overflow. */
#define MOST_KEYS (INT64_C(1) << 44)

typedef struct Distinct {
    Program *program;
    Kernel *kernel;
    Storage *keys, *table;
    Stmt *loop;       /* that feeds it, or NULL */
    bool is_repeated; /* a sequential loop may run that one again, for more keys */
    bool has_finds, has_keys, has_firsts;
    Value room;         /* as it was declared */
    Value count, slots; /* variables */
    Slice feeds;        /* without members if they stay in their loop */
} Distinct;

/* ---- What the kernel does with it ---- */

static bool is_declaration(const Distinct *d, const Stmt *stmt) {
    return stmt->op == OP_DECLARE && stmt->storage == d->keys;
}

static void survey(Distinct *d, Block block, Stmt *loop, uint32_t depth, uint32_t *declared_depth,
                   Stmts *feeds) {
    EACH_STMT (stmt, block) {
        if (is_declaration(d, stmt)) *declared_depth = depth;
        if (is_parallel_loop(stmt)) loop = stmt;
        bool repeats = !loop && (stmt->op == OP_FOR || stmt->op == OP_LOOP);
        survey(d, stmt->body, loop, depth + repeats, declared_depth, feeds);
        survey(d, stmt->otherwise, loop, depth, declared_depth, feeds);
        if (loop == stmt) loop = NULL;
        d->has_firsts |= stmt->op == OP_LOAD && stmt->storage == d->keys->firsts;
        if (stmt->storage != d->keys) continue;
        d->has_finds |= stmt->op == OP_FIND;
        d->has_keys |= stmt->op == OP_FIND || stmt->op == OP_LOAD;
        if (stmt->op != OP_ADD_KEY) continue;
        PUSH(d->program->unit, *feeds, stmt);
        d->loop = loop;
        d->is_repeated = depth > *declared_depth;
    }
}

static void slice_feeds(Distinct *d, Stmts feeds) {
    if (!d->loop || d->is_repeated || d->kernel->is_thread_level || d->loop->op != OP_FORALL) return;
    d->feeds = (Slice){.program = d->program, .nest = d->loop, .is_cut = is_unrepeatable, .context = d->loop};
    add_to_slice(&d->feeds, feeds);
    if (d->feeds.cuts.count) d->feeds.members = NULL;
}

/* ---- Sizes ---- */

static Value loop_begin(const Stmt *loop) {
    return loop->op == OP_RUNS ? i64(0) : loop->operands.at[0];
}

static Value count_positions(Builder *b, const Stmt *loop) {
    return loop->op == OP_RUNS ? loop->storage->dimensions[0] : loop_length(b, loop);
}

static bool has_planned_positions(const Stmt *loop) {
    return loop->op == OP_RUNS || has_planned_range(loop);
}

/* The table gets what the arrays by number leave of four times the keys and their positions. */
static Value slots_for(Builder *b, const Distinct *d, Value keys) {
    uint32_t size = d->keys->element->size, slot = d->table->element->size;
    uint32_t arrays = d->table->key_table->has_order ? size * d->has_keys + 8 * d->has_firsts + 8 : 0;
    return ADD(DIV(MUL(keys, smaller(4 * (size + 8) - arrays, MOST_KEY_SLOTS * slot)), slot), SPARE_SLOTS);
}

static Storage *new_array(Builder *b, const Distinct *d, const Type *element, Value length) {
    Storage *array = new_workspace_array(b, d->keys->name, element, length);
    array->span = d->keys->span;
    return array;
}

static void plan_table(Distinct *d) {
    Unit *unit = d->program->unit;
    Builder host = new_builder(d->program, &d->kernel->requirements), *b = &host;
    b->span = d->keys->span;
    d->room = d->keys->dimensions[0];
    build_check(b, GE(d->room, 0), unit_format(unit, "'%s' would have the negative room {0}", d->keys->name),
                d->room, (Value){0});
    Value most = d->loop ? MIN(MAX(d->room, 0), MOST_KEYS) : i64(0);
    if (d->loop && !d->is_repeated && has_planned_positions(d->loop))
        most = MIN(most, count_positions(b, d->loop));
    d->keys->dimensions[0] = d->keys->firsts->dimensions[0] = most;

    bool has_order = d->has_keys || d->has_firsts;
    uint32_t words = count_key_words(d->keys->element) + has_order;
    Field *fields = NEW_ARRAY(unit, Field, words);
    for (uint32_t i = 0; i < words; i++) fields[i].type = scalar_type(U64);
    d->table = new_array(b, d, struct_type(unit, "slot", fields, words), most);
    d->table->key_table = NEW(unit, KeyTable);
    *d->table->key_table = (KeyTable){d->keys, most, has_order, d->feeds.members != NULL};
    d->table->dimensions[0] = ADD(slots_for(b, d, most), FIRST_SLOT);
}

/* ---- Loops over the table ---- */

static Stmt *access_element(Builder *b, Op op, Storage *array, Value index, uint32_t first_leaf) {
    Stmt *access = build_access_to(b, op, array);
    access->is_linear = true;
    access->first_leaf = first_leaf;
    add_operand(b, access, index);
    return access;
}

static Value load_word(Builder *b, Storage *array, Value index, uint32_t leaf) {
    return add_result(b, access_element(b, OP_LOAD, array, index, leaf), U64);
}

static void store_word(Builder *b, Storage *array, Value index, uint32_t leaf, Value word) {
    add_operand(b, access_element(b, OP_STORE, array, index, leaf), word);
}

static Value begin_step(Builder *b, const Distinct *d, Value count, const char *purpose) {
    Stmt *loop = begin_range(b, OP_FORALL, i64(0), count);
    loop->purpose = unit_format(b->program->unit, "%s %s", d->keys->name, purpose);
    return loop->results.at[0];
}

static void clear_elements(Builder *b, const Distinct *d, Storage *array, Value count, const char *purpose) {
    Stmt *store = access_element(b, OP_STORE, array, begin_step(b, d, count, purpose), 0);
    for (uint32_t i = 0; i < array->element->leaf_count; i++) add_operand(b, store, constant(U64, 0));
    end_block(b);
}

static void clear_table(Builder *b, const Distinct *d, Value keys, const char *purpose) {
    SET(d->slots, slots_for(b, d, keys));
    clear_elements(b, d, d->table, ADD(d->slots, FIRST_SLOT), purpose);
}

/* So many positions from `begin` on, which have a bit each. */
typedef struct Window {
    Value begin, length, words;
    Storage *bits;
    Storage *moved; /* each word that has bits, at the number of its first key; that number takes its place */
} Window;

/* The slot of an iteration, whose key has no number yet and first came within the window. */
typedef struct Newcomer {
    Value slot, tag, position;
    Values words;
} Newcomer;

/* Opens a loop and a condition. */
static Newcomer begin_newcomers(Builder *b, const Distinct *d, const Window *window, const char *purpose) {
    Newcomer n = {.slot = begin_step(b, d, ADD(d->slots, FIRST_SLOT), purpose)};
    Stmt *load = access_element(b, OP_LOAD, d->table, n.slot, 0);
    while (load->results.count < d->table->element->leaf_count) n.tag = add_result(b, load, U64);
    n.words = values_slice(load->results, 0, load->results.count - 1);
    n.position = SUB(position_in_tag(b, d->keys->element, n.tag), window->begin);
    begin_if(b, AND(GT(BITS_AS(I64, n.tag), 0), build_is_below(b, n.position, window->length)));
    return n;
}

static void mark_positions(Builder *b, const Distinct *d, const Window *window) {
    Newcomer n = begin_newcomers(b, d, window, "sets a bit for the position where each key first came");
    add_operand(b, build_access_to(b, OP_SET_BIT, window->bits), n.position);
    end_block(b);
    end_block(b);
}

static Value bits_in(Builder *b, Value word) {
    return AS(I64, build_unary(b, OP_POPCOUNT, word));
}

static void move_word(Builder *b, const Window *window, Value at, Value word, Value number) {
    WHEN (NE(word, 0)) {
        store_word(b, window->moved, number, 0, word);
        store_word(b, window->bits, at, 0, BITS_AS(U64, number));
    }
}

static void scan_bits(Builder *b, const Distinct *d, const Window *window) {
    Storage *count =
        new_accumulator(b, d->keys->name, simple_reducer(b->program->unit, REDUCER_SUM, I64), false);
    add_operand(b, b->block->last, d->count);
    Value at = begin_step(b, d, window->words, "counts the bits, by a scan");
    at.reg->definition->room = window->bits;
    Value word = load_at(b, window->bits, at).at[0], number = read_so_far(b, count).at[0],
          more = bits_in(b, word);
    add_operand(b, build_access_to(b, OP_FEED, count), more);
    move_word(b, window, at, word, number);
    end_block(b);
    SET(d->count, read_accumulator(b, count).at[0]);
    d->kernel->has_scans = true;
}

/* Opens a `for` over a part of the words. */
static Value begin_part(Builder *b, const Window *window, Value part, Value size) {
    Value first = MUL(part, size);
    return begin_range(b, OP_FOR, first, MIN(ADD(first, size), window->words))->results.at[0];
}

/* The thread level has no scans. There each thread counts a part of the words, and then adds up the parts
 * before its own, so there are as many parts as words in each. */
static void count_bits_in_parts(Builder *b, const Distinct *d, const Window *window) {
    Value words = MAX(window->bits->dimensions[0], 1), size = SHL(i64(1), DIV(build_ceil_log2(b, words), 2));
    Storage *totals = new_array(b, d, scalar_type(I64), CEIL_DIV(words, size));
    Value part = begin_step(b, d, totals->dimensions[0], "counts the bits of each part"),
          total = VARIABLE(i64(0));
    Value word = load_word(b, window->bits, begin_part(b, window, part, size), 0);
    SET(total, ADD(total, bits_in(b, word)));
    end_block(b);
    store_word(b, totals, part, 0, total);
    end_block(b);

    part = begin_step(b, d, totals->dimensions[0], "counts the bits before each word");
    Value number = VARIABLE(d->count), earlier = begin_range(b, OP_FOR, i64(0), part)->results.at[0];
    SET(number, ADD(number, load_at(b, totals, earlier).at[0]));
    end_block(b);
    Value at = begin_part(b, window, part, size);
    word = load_word(b, window->bits, at, 0);
    move_word(b, window, at, word, build_snapshot(b, number));
    SET(number, ADD(number, bits_in(b, word)));
    end_block(b);
    end_block(b);

    Value each = begin_range(b, OP_FOR, i64(0), totals->dimensions[0])->results.at[0];
    SET(d->count, ADD(d->count, load_at(b, totals, each).at[0]));
    end_block(b);
}

static void number_keys(Builder *b, const Distinct *d, const Window *window, Value origin) {
    Newcomer n = begin_newcomers(b, d, window, "numbers each key by the bits before its own");
    Value first = BITS_AS(I64, load_word(b, window->bits, SHR(n.position, WORD_LOG2), 0));
    Value below = SUB(SHL(constant(U64, 1), AND(n.position, WORD_MASK)), 1);
    Value number =
        ADD(first, AS(I64, build_unary(b, OP_POPCOUNT, AND(load_word(b, window->moved, first, 0), below))));
    if (d->has_finds || d->is_repeated)
        store_word(b, d->table, n.slot, n.words.count, OR(BITS_AS(U64, number), constant(U64, NUMBERED_TAG)));
    if (d->has_firsts) store_word(b, d->keys->firsts, number, 0, ADD(ADD(origin, window->begin), n.position));
    if (d->has_keys) {
        const Type *key = d->keys->element;
        Value only = SELECT(EQ(n.slot, APART_SLOT), constant(U64, 0), n.words.at[0]);
        Values leaves = unpack_key(b, key, n.words.count == 1 ? (Values){&only, 1, 1} : n.words, n.tag);
        add_operands(b, access_element(b, OP_STORE, d->keys, number, 0), leaves);
    }
    end_block(b);
    end_block(b);
}

/* A range that is data has no bound to size the bits by, so it is numbered a window at a time. */
static void number_positions(Builder *b, const Distinct *d, Value length, Value origin) {
    bool is_whole = has_planned_positions(d->loop);
    Value most = is_whole ? length : MAX(largest_array(b, d->kernel), KEY_WINDOW);
    Window window = {i64(0),
                     length,
                     {0},
                     new_array(b, d, scalar_type(U64), CEIL_DIV(most, WORD_MASK + 1)),
                     new_array(b, d, scalar_type(U64), d->table->key_table->room)};
    if (!is_whole) {
        window.begin = MUL(begin_range(b, OP_FOR, i64(0), CEIL_DIV(length, most))->results.at[0], most);
        window.length = MIN(SUB(length, window.begin), most);
    }
    window.words = CEIL_DIV(window.length, WORD_MASK + 1);
    clear_elements(b, d, window.bits, window.words, "clears a bit for each iteration");
    mark_positions(b, d, &window);
    (d->kernel->is_thread_level ? count_bits_in_parts : scan_bits)(b, d, &window);
    number_keys(b, d, &window, origin);
    if (!is_whole) end_block(b);
}

/* ---- The loop that feeds it ---- */

static void prepend_operands(Builder *b, const Distinct *d, Stmt *stmt, Value limit, Value position,
                             Values key) {
    stmt->storage = d->table;
    stmt->operands = (Values){0};
    add_operands(b, stmt, (Values){(Value[]){d->slots, limit, position}, KEY_LEAVES, KEY_LEAVES});
    add_operands(b, stmt, key);
}

typedef struct Feeding {
    Distinct *d;
    const Stmt *loop;
    Value limit;
    Polynomial origin; /* what the loop's variable has more than its index, as over a range of u64s */
} Feeding;

static void feed_table(Builder *b, Stmt *stmt, const Path *path, void *context) {
    Feeding *f = context;
    (void)path;
    if (stmt->op == OP_ADD_KEY && stmt->storage == f->d->keys) {
        Value index = f->loop->results.at[0];
        f->origin = difference_of(b->program->unit, stmt->operands.at[0], index);
        prepend_operands(b, f->d, stmt, f->limit, SUB(index, loop_begin(f->loop)),
                         values_slice(stmt->operands, 1, stmt->operands.count - 1));
    }
    block_append(b->block, stmt);
}

/* Gives how many keys there are, or else some number above the limit. */
static Value feed_and_count(Builder *b, Feeding *f, Stmt *loop) {
    f->loop = loop;
    edit_within(b->program, loop, NULL, feed_table, f);
    return BITS_AS(I64, load_word(b, f->d->table, i64(TALLY_SLOT), 0));
}

static bool skip_others(void *context, const Stmt *stmt) {
    return !is_in_slice(&((const Distinct *)context)->feeds, stmt);
}

static void drop_feed(Builder *b, Stmt *stmt, const Path *path, void *keys) {
    (void)path;
    if (stmt->op != OP_ADD_KEY || stmt->storage != keys) block_append(b->block, stmt);
}

static Value feed_growing_table(Builder *b, Feeding *f, Value length) {
    Distinct *d = f->d;
    Value most = d->table->key_table->room, tally = VARIABLE(i64(0));
    f->limit = VARIABLE(MIN(most, FEW_KEYS));
    LOOP (attempts) {
        clear_table(b, d, f->limit,
                    "clears a small hash table, and a larger one each time that the next loop overflows it");
        Copier copier = new_copier(b);
        copier.rewrite = skip_others;
        copier.context = d;
        copy_stmt(&copier, d->loop);
        SET(tally, feed_and_count(b, f, b->block->last));
        build_break_if(b, OR(LE(tally, f->limit), EQ(f->limit, most)), attempts);
        Value next = MAX(MUL(f->limit, KEYS_GROWTH), DIV(length, ITEMS_FOR_KEY));
        SET(f->limit, SELECT(GE(next, DIV(most, 2)), most, next));
        /* Without it, the first attempt too would wait for all to have read the tally. */
        build_stmt(b, OP_SYNC_GRID);
    }
    edit_within(b->program, d->loop, NULL, drop_feed, d->keys);
    return tally;
}

static void expand_loop(Builder *b, Distinct *d) {
    Unit *unit = b->program->unit;
    Feeding f = {.d = d, .limit = d->table->key_table->room};
    Value length = count_positions(b, d->loop), begin = loop_begin(d->loop);
    uint32_t bits = count_position_bits(d->keys->element);
    if (bits < 56)
        build_check(b, LE(length, INT64_C(1) << bits),
                    unit_format(unit,
                                "with keys of so many floats, '%s' can be fed by {1} iterations, not {0}",
                                d->keys->name),
                    length, i64(INT64_C(1) << bits));
    if (!d->feeds.members) block_append(b->block, d->loop);
    Value tally = d->feeds.members ? feed_growing_table(b, &f, length) : feed_and_count(b, &f, d->loop);
    build_check(b, LE(tally, d->table->key_table->room),
                unit_format(unit, "'%s' is fed more different keys than its room of {0}", d->keys->name),
                d->room, (Value){0});
    if (d->feeds.members) append_pruned(b, &d->feeds);
    if (d->table->key_table->has_order)
        number_positions(b, d, length, ADD(begin, build_polynomial(b, f.origin)));
    else
        SET(d->count, MIN(tally, d->table->key_table->room));
}

/* ---- The pass ---- */

static void set_control(Stmt *stmt, void *control) {
    stmt->control = *(const Uniformity *)control;
}

static void expand_declaration(Builder *b, Distinct *d, Stmt *declaration) {
    Block start = {0};
    Builder starter = new_builder(b->program, &start);
    starter.span = declaration->span;
    d->count = build_variable(&starter, i64(0));
    d->slots = build_variable(&starter, i64(0));
    walk(start, set_control, &declaration->control);
    block_extend(b->block, start);
    if (d->loop && !d->feeds.members)
        clear_table(b, d, d->table->key_table->room,
                    "clears a hash table for all of its room, as the loop that feeds it cannot be run again");
}

/* An array whose first index is what a find gave has no more groups in use than there are keys. */
static void note_found_index(const Distinct *d, Stmt *feed) {
    const Storage *array = feed->storage;
    const Register *index = array->rank && array->kind != STORAGE_LOCAL ? feed->operands.at[0].reg : NULL;
    if (index && index->kind == REGISTER_TEMPORARY && index->definition && index->definition->op == OP_FIND &&
        index->definition->storage == d->table)
        feed->room = d->table;
}

static void expand_block(Distinct *d, Block *block) {
    Builder builder = new_builder(d->program, block), *b = &builder;
    EACH_TAKEN (stmt, block) {
        b->span = stmt->span;
        expand_block(d, &stmt->body);
        expand_block(d, &stmt->otherwise);
        if (stmt->op == OP_FEED) note_found_index(d, stmt);
        if (stmt->op == OP_FIND && stmt->storage == d->keys)
            prepend_operands(b, d, stmt, d->count, i64(0), stmt->operands);
        if (stmt->op == OP_COUNT_KEYS && stmt->storage == d->keys) {
            stmt->op = OP_MOVE;
            stmt->storage = NULL;
            add_operand(b, stmt, d->count);
        }
        if (stmt == d->loop)
            expand_loop(b, d);
        else if (is_declaration(d, stmt))
            expand_declaration(b, d, stmt);
        else
            block_append(block, stmt);
    }
}

void expand_distinct(Program *program, Kernel *kernel) {
    Storages all = storages_where(program->unit, kernel->body, declares_distinct);
    EACH (Storage *, keys, all) {
        Distinct d = {.program = program, .kernel = kernel, .keys = *keys};
        Stmts feeds = {0};
        spend(program, (uint64_t)FOLDED_STEPS * program->numbering.statement_count, d.keys->span);
        survey(&d, kernel->body, NULL, 0, &(uint32_t){0}, &feeds);
        slice_feeds(&d, feeds);
        plan_table(&d);
        expand_block(&d, &kernel->body);
        d.keys->name = unit_format(program->unit, "%s.key", d.keys->name);
    }
}
