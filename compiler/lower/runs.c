/* `runs` is a nested loop over the runs' numbers. Each warp takes neighbouring runs, and reads their ends off
 * the bits with a cursor, into a ring in shared memory. Its first runs, and long ones, it searches for. */
#include "compiler/lower/loops.h"
#include "compiler/lower/memory.h"
#include "compiler/lower/nest.h"
#include "compiler/lower/run_ends.h"

/* Room for a warp's runs, the end before them, and all that one more word can add. */
enum { RING_SLOTS = 64 };
enum { LONG_RUN = 256 };

/* A run costs about as much as this many keys. */
enum { KEYS_PER_RUN = 12 };

typedef struct Cursor {
    Value known;       /* the ends of the runs below this have been passed */
    Value stretch_end; /* the same number at the end of the cursor's stretch */
    Value word_at;     /* the lanes hold the words from here on */
    Value word_limit;
    Value word, unread; /* this lane's word, and the lanes whose words are still to be read */
} Cursor;

typedef struct Runs {
    RunEnds ends;
    Nest *nest;
    Cursor cursor;
    Value are_long; /* whether the warp's last runs were, so that searching beats reading every bit */
    uint32_t room;
} Runs;

/* Slot r holds the first position of run r, which is the end of run r - 1. */
static Place ring_place(Lowering *l, const Runs *runs, Value run) {
    Builder *b = l->b;
    Value slot = ADD(MUL(warp_idx(b), RING_SLOTS), AND(AS(U32, run), RING_SLOTS - 1));
    return indexed_place(b, loop_room_place(l, runs->room), slot, 8);
}

/* The stretch that holds the end of this run. The lanes probe evenly spaced ones at each step. */
static Value find_stretch(Lowering *l, const RunEnds *ends, Value run) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Value first = VARIABLE(u32(0)), count = VARIABLE(AS(U32, ends->stretch_count));
    LOOP (steps) {
        build_break_if(b, LE(count, 1), steps);
        Value step = CEIL_DIV(count, warp.most + 1), probe = MIN(MUL(ADD(lane_idx(b), 1), step), count);
        Value is_passed = AND(LT(probe, count), LE(runs_before_stretch(l, ends, ADD(first, probe)), run));
        Value skipped = MUL(count_ones(b, ballot(b, warp, is_passed)), step);
        SET(first, ADD(first, skipped));
        SET(count, MIN(step, SUB(count, skipped)));
    }
    return first;
}

static void read_next_words(Lowering *l, const Runs *runs, Value wanted) {
    Builder *b = l->b;
    const Cursor *c = &runs->cursor;
    const RunEnds *ends = &runs->ends;
    Warp warp = team_warp(l);
    Value next = MAX(c->known, wanted), stretch_words = DIV(ends->stretch_keys, KEYS_PER_WORD);
    SET(c->word_at, ADD(c->word_at, warp.most));
    WHEN (GE(next, c->stretch_end)) {
        Value stretch = find_stretch(l, ends, next);
        SET(c->known, runs_before_stretch(l, ends, stretch));
        SET(c->stretch_end, runs_before_stretch(l, ends, ADD(stretch, 1)));
        SET(c->word_at, MUL(AS(I64, stretch), stretch_words));
        SET(c->word_limit, MIN(ADD(c->word_at, stretch_words), CEIL_DIV(ends->key_count, KEYS_PER_WORD)));
    }
    Value own = ADD(c->word_at, AS(I64, lane_idx(b)));
    SET(c->word, u32(0));
    WHEN (LT(own, c->word_limit)) SET(c->word, word_of_ends(l, ends, own));
    SET(c->unread, ballot(b, warp, NE(c->word, 0)));
    WHEN (LT(c->known, wanted)) {
        Value beyond = ADD(c->known, AS(I64, warp_total(b, warp, OP_ADD, count_ones(b, c->word))));
        WHEN (LE(beyond, wanted)) {
            SET(c->known, beyond);
            SET(c->unread, u32(0));
        }
    }
}

static void read_one_word(Lowering *l, const Runs *runs, Value wanted) {
    Builder *b = l->b;
    const Cursor *c = &runs->cursor;
    Warp warp = team_warp(l);
    Value holder = lowest_one(b, c->unread), word = value_in_lane(b, warp, c->word, holder);
    Value first_key = MUL(ADD(c->word_at, AS(I64, holder)), KEYS_PER_WORD);
    Value bit = warp.most == KEYS_PER_WORD ? lane_idx(b) : begin_count(b, lane_idx(b), u32(KEYS_PER_WORD));
    Value run = ADD(c->known, AS(I64, count_ones(b, AND(word, SUB(SHL(u32(1), bit), 1)))));
    WHEN (AND(NE(AND(SHR(word, bit), 1), 0), GE(run, wanted)))
        write_memory(b, ring_place(l, runs, ADD(run, 1)), ADD(first_key, AS(I64, ADD(bit, 1))));
    if (warp.most != KEYS_PER_WORD) {
        SET(bit, ADD(bit, warp.most));
        end_block(b);
    }
    SET(c->known, ADD(c->known, AS(I64, count_ones(b, word))));
    SET(c->unread, AND(c->unread, SUB(c->unread, 1)));
}

static Value weight_before(Lowering *l, const RunEnds *ends, Value stretch) {
    Builder *b = l->b;
    return ADD(MUL(runs_before_stretch(l, ends, stretch), KEYS_PER_RUN), MUL(stretch, ends->stretch_keys));
}

/* The run at which the work reaches this weight, if each stretch's runs are spread evenly over it. */
static Value run_at_weight(Lowering *l, const RunEnds *ends, Value weight) {
    Builder *b = l->b;
    Value stretch = VARIABLE(i64(0)), left = VARIABLE(ends->stretch_count);
    LOOP (halvings) {
        build_break_if(b, LE(left, 1), halvings);
        Value middle = ADD(stretch, SHR(left, 1));
        SET(stretch, SELECT(LE(weight_before(l, ends, middle), weight), middle, stretch));
        SET(left, SUB(left, SHR(left, 1)));
    }
    Value first = runs_before_stretch(l, ends, stretch),
          count = SUB(runs_before_stretch(l, ends, ADD(stretch, 1)), first);
    Value whole = ADD(MUL(count, KEYS_PER_RUN), ends->stretch_keys);
    return ADD(first, DIV(MUL(count, MIN(SUB(weight, weight_before(l, ends, stretch)), whole)), whole));
}

/* With many runs, warps take equal work and not equal numbers. With few, it is better that blocks are left to
 * help. */
static void share_by_weight(Lowering *l, const Sweep *sweep, Value part, Value begin, Value end) {
    Builder *b = l->b;
    const RunEnds *ends = &((const Runs *)sweep->context)->ends;
    Warp warp = team_warp(l);
    WHEN (GT(SUB(end, begin), sweep->owners)) {
        Value quota =
            CEIL_DIV(weight_before(l, ends, ends->stretch_count), MUL(sweep->shares, team_warp_count(l)));
        COUNT (side, i64(0), i64(2), warp.most) {
            Value run =
                run_at_weight(l, ends, MUL(ADD(ADD(part, side), AS(I64, AND(lane_idx(b), 1))), quota));
            SET(begin, SELECT(EQ(side, 0), value_in_lane(b, warp, run, u32(0)), begin));
            SET(end, value_in_lane(b, warp, run, u32(1)));
        }
    }
}

static void start_runs(Lowering *l, const Sweep *sweep, Value part, Value begin, Value end) {
    Builder *b = l->b;
    Runs *runs = sweep->context;
    runs->cursor = (Cursor){VARIABLE(i64(0)), VARIABLE(i64(0)), VARIABLE(i64(0)),
                            VARIABLE(i64(0)), VARIABLE(u32(0)), VARIABLE(u32(0))};
    runs->are_long = VARIABLE(boolean(true));
    share_by_weight(l, sweep, part, begin, end);
}

static void locate_by_cursor(Lowering *l, const Sweep *sweep, Value start, Value is_owner,
                             const Value *bounds) {
    Builder *b = l->b;
    const Runs *runs = sweep->context;
    Value wanted = SUB(start, 1), end = MIN(ADD(start, sweep->owners), sweep->to);
    LOOP (reading) {
        build_break_if(b, GE(runs->cursor.known, end), reading);
        WHEN (EQ(runs->cursor.unread, 0)) {
            read_next_words(l, runs, wanted);
            begin_else(b);
            read_one_word(l, runs, wanted);
        }
    }
    sync_warp(b, team_warp(l));
    WHEN (is_owner)
        for (int i = 0; i < 2; i++)
            SET(bounds[i],
                read_memory(b, ring_place(l, runs, ADD(ADD(start, AS(I64, lane_idx(b))), i)), I64));
    sync_warp(b, team_warp(l));
}

/* Each lane finds its run's start, which is the end of its neighbour's. A full warp needs a second go for the
 * last. */
static void locate_by_search(Lowering *l, const Sweep *sweep, Value run, const Value *bounds) {
    Builder *b = l->b;
    const Runs *runs = sweep->context;
    Warp warp = team_warp(l);
    Value lane = AS(I64, lane_idx(b)), is_last_lane = EQ(lane, warp.most - 1), found = VARIABLE(i64(0));
    COUNT (go, i64(0), SELECT(EQ(sweep->owners, warp.most), i64(2), i64(1)), 1) {
        Value is_wanted =
            AND(SELECT(EQ(go, 0), LE(lane, sweep->owners), is_last_lane), LE(ADD(run, go), sweep->count));
        WHEN (is_wanted) SET(found, end_of_run(l, &runs->ends, ADD(SUB(run, 1), go)));
        SET(bounds[0], SELECT(EQ(go, 0), found, bounds[0]));
    }
    SET(bounds[1], SELECT(is_last_lane, found, shuffle(b, warp, "down", bounds[0], u32(1))));
    SET(runs->cursor.known, i64(0));
    SET(runs->cursor.stretch_end, i64(0));
    SET(runs->cursor.unread, u32(0));
}

static void visit_runs(Lowering *l, const Sweep *sweep, Value start) {
    Builder *b = l->b;
    const Runs *runs = sweep->context;
    Value run = ADD(start, AS(I64, lane_idx(b))), is_owner = owns_iteration(l, sweep, start);
    Value bounds[] = {VARIABLE(i64(0)), VARIABLE(i64(0))};
    WHEN (runs->are_long) {
        locate_by_search(l, sweep, run, bounds);
        begin_else(b);
        locate_by_cursor(l, sweep, start, is_owner, bounds);
    }
    SET(runs->are_long, any_in_warp(b, team_warp(l), AND(is_owner, GT(SUB(bounds[1], bounds[0]), LONG_RUN))));
    bind_value(&l->copier, sweep->loop->results.at[0], run);
    for (int i = 0; i < 2; i++)
        bind_value(&l->copier, sweep->loop->results.at[1 + i], build_snapshot(b, bounds[i]));
    lower_masked_body(l, runs->nest, is_owner);
}

/* The number of runs whose first key comes before this one: one, and one more for each end before the last
 * key. */
static Value runs_before_key(Lowering *l, const Sweep *sweep, Value key) {
    Builder *b = l->b;
    const RunEnds *ends = &((const Runs *)sweep->context)->ends;
    Value count = VARIABLE(i64(0));
    WHEN (GT(key, 0)) {
        Value last = SUB(key, 1), stretch = DIV(last, ends->stretch_keys);
        SET(count, ADD(runs_before_stretch(l, ends, stretch), 1));
        COUNT (at, MUL(stretch, ends->stretch_keys), last, KEYS_PER_WORD) {
            Value before_last = SUB(SHL(u32(1), SUB(last, at)), 1);
            SET(count,
                ADD(count,
                    AS(I64, count_ones(b, AND(word_of_ends(l, ends, DIV(at, KEYS_PER_WORD)), before_last)))));
        }
    }
    return count;
}

void lower_runs(Lowering *l, const Stmt *loop) {
    Runs runs = {.ends = find_run_ends(l, loop)};
    Sweep sweep = {.loop = loop,
                   .count = runs_before_stretch(l, &runs.ends, runs.ends.stretch_count),
                   .is_contiguous = true,
                   .begin_tiles = start_runs,
                   .visit = visit_runs,
                   .limited_count = runs.ends.key_count,
                   .item_at = runs_before_key,
                   .context = &runs};
    runs.room = reserve_loop_room(l, 8 * RING_SLOTS * team_warp_count(l));
    runs.nest = plan_nest(l, &sweep, boolean(true));
    run_sweep(l, &sweep);
}
