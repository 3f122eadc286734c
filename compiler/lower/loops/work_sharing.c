/* Whole warps poll. After a wait by one lane, the assembler no longer trusts the warp to be together: it adds
 * a second, slow copy of every shuffle and vote. */
#include "compiler/lower/loops/work_sharing.h"

#include "compiler/lower/grid/barriers.h"
#include "compiler/lower/loops/sweep.h"
#include "compiler/lower/memory.h"

enum { MAX_POSTERS = 4096, JOB_UNIT = 16, POOL_BASE_BYTES = 4 << 20 };

/* The zeroed part. CLAIMS counts tickets in its lower half and finished shares in its upper. Each warp that
 * has ever posted owns a word from OFFERS on, with its job in the lower half and its unclaimed tasks in the
 * upper. */
enum { CLAIMS = 0, LEAVERS = 8, POSTERS = LINE_BYTES, POOL_USED = LINE_BYTES + 8, OFFERS = 2 * LINE_BYTES };

/* What each warp keeps in shared memory, so that its next job can reuse the last one's room. */
enum { OWN_OFFER = 0, OWN_JOB = 4, OWN_UNITS = 8, OWN_BYTES = 16 };

typedef struct JobKind {
    TaskBuilder *build;
    void *context;
} JobKind;

struct Board {
    Value is_needed, zeroed, pool, pool_units; /* planned */
    Value shares;
    uint32_t room;
    LIST(JobKind) kinds;
};

Board *new_board(Lowering *l, Value is_needed, uint32_t bytes_per_thousand_items) {
    Builder *b = l->b;
    Board *board = NEW(l->unit, Board);
    Value items = largest_array(b, l->kernel);
    Value base = MIN(ADD(MUL_SATURATED(items, 8), POOL_BASE_BYTES / 8),
                     POOL_BASE_BYTES / l->kernel->schedule->nest_count);
    Value bytes = ADD(base, MUL_SATURATED(DIV(items, 1000), bytes_per_thousand_items));
    board->is_needed = AND(is_needed, GT(grid_size(l), 1));
    board->pool_units = SELECT(board->is_needed, MIN(DIV(bytes, JOB_UNIT), INT32_MAX), i64(0));
    board->pool = reserve_workspace(l, MUL(ADD(board->pool_units, 1), JOB_UNIT));
    board->zeroed = reserve_zeroed(l, i64(OFFERS + 8 * MAX_POSTERS));
    board->room = reserve_loop_room(l, OWN_BYTES * team_warp_count(l));
    return board;
}

uint32_t add_job_kind(Lowering *l, Board *board, TaskBuilder *build, void *context) {
    PUSH(l->unit, board->kinds, ((JobKind){build, context}));
    return board->kinds.count - 1;
}

static Place word_place(Lowering *l, const Board *board, uint32_t word) {
    return offset_place(workspace_place(l, board->zeroed), word);
}
static Place offer_place(Lowering *l, const Board *board, Value offer) {
    return indexed_place(l->b, word_place(l, board, OFFERS), offer, 8);
}
static Value upper_half(Builder *b, Value word) {
    return AS(I32, SHR(word, 32));
}

static Place own_place(Lowering *l, const Board *board, Value warp, uint32_t field) {
    return indexed_place(l->b, loop_room_place(l, board->room + field), warp, OWN_BYTES);
}

Place place_of_job(Lowering *l, const Board *board, Value job) {
    return indexed_place(l->b, workspace_place(l, board->pool), job, JOB_UNIT);
}

/* ---- Shares ---- */

static Value claim_share(Lowering *l, const Board *board, bool has_finished_one, Value otherwise) {
    Builder *b = l->b;
    Value share = VARIABLE(otherwise);
    WHEN (board->is_needed) {
        Place mailbox = mailbox_place(l, 4);
        sync_block(b);
        WHEN (is_first_thread(l)) {
            Value amount = i64(has_finished_one ? (INT64_C(1) << 32) + 1 : 1);
            write_memory(b, mailbox,
                         AS(U32, atomic(b, "add", word_place(l, board, CLAIMS), amount, ORDER_RELAXED)));
        }
        sync_block(b);
        SET(share, read_memory(b, mailbox, U32));
    }
    return share;
}

Value first_share(Lowering *l, Board *board, Value shares) {
    Builder *b = l->b;
    board->shares = shares;
    WHEN (LT(thread_idx(b), team_warp_count(l)))
        for (uint32_t field = OWN_OFFER; field <= OWN_UNITS; field += 4)
            write_memory(b, own_place(l, board, thread_idx(b), field), u32(0));
    return claim_share(l, board, false, block_idx(b));
}

Value next_share(Lowering *l, const Board *board, Value share) {
    Builder *b = l->b;
    return claim_share(l, board, true, ADD(share, AS(U32, grid_size(l))));
}

/* ---- Posting ---- */

/* If most blocks are bound to find no share, it is worth waiting a moment for them to say so. */
static Value are_helpers_idle(Lowering *l, const Board *board) {
    Builder *b = l->b;
    Value shares = board->shares, are_idle = VARIABLE(boolean(false));
    Value polls = SELECT(LE(shares, AS(U32, DIV(grid_size(l), 2))), u32(PATIENT_POLLS), u32(1));
    COUNT (poll, u32(0), polls, 1) {
        Value claims = read_ordered(b, word_place(l, board, CLAIMS), I64, ORDER_RELAXED);
        Value tickets = AS(U32, claims), busy = SUB(shares, AS(U32, upper_half(b, claims)));
        SET(are_idle,
            any_in_warp(b, team_warp(l), GE(tickets, ADD(shares, CEIL_DIV(busy, POSTERS_FOR_HELPER)))));
        SET(poll, SELECT(are_idle, polls, poll));
    }
    return are_idle;
}

/* Gives the warp's room, grown to `units` if the pool allows. Job 0 is never handed out. */
static Value find_room(Lowering *l, const Board *board, Value units) {
    Builder *b = l->b;
    Place own = own_place(l, board, warp_idx(b), 0);
    Value had = AS(I64, read_memory(b, offset_place(own, OWN_UNITS), U32)), wanted = MAX(units, MUL(had, 2));
    Value lacks_offer = EQ(read_memory(b, offset_place(own, OWN_OFFER), U32), 0);
    /* Both atomics are sent before either is waited for. */
    Value offer = VARIABLE(u32(0)), start = VARIABLE(board->pool_units);
    WHEN (lacks_offer) SET(offer, atomic(b, "add", word_place(l, board, POSTERS), u32(1), ORDER_RELAXED));
    WHEN (LT(had, units))
        SET(start, atomic(b, "add", word_place(l, board, POOL_USED), wanted, ORDER_RELAXED));
    WHEN (lacks_offer) write_memory(b, offset_place(own, OWN_OFFER), ADD(offer, 1));
    WHEN (LE(ADD(start, wanted), board->pool_units)) {
        write_memory(b, offset_place(own, OWN_JOB), ADD(AS(U32, start), 1));
        write_memory(b, offset_place(own, OWN_UNITS), AS(U32, wanted));
    }
    Value has_offer = LE(read_memory(b, offset_place(own, OWN_OFFER), U32), MAX_POSTERS);
    Value fits = LE(units, AS(I64, read_memory(b, offset_place(own, OWN_UNITS), U32)));
    return SELECT(AND(has_offer, fits), read_memory(b, offset_place(own, OWN_JOB), U32), u32(0));
}

Value open_job(Lowering *l, const Board *board, Value bytes) {
    Builder *b = l->b;
    Value job = VARIABLE(u32(0));
    WHEN (board->is_needed)
        WHEN (AND(are_helpers_idle(l, board), EQ(lane_idx(b), 0)))
            SET(job, find_room(l, board, CEIL_DIV(bytes, JOB_UNIT)));
    sync_warp(b, team_warp(l));
    return value_in_lane(b, team_warp(l), job, u32(0));
}

void run_job(Lowering *l, const Board *board, Value job, uint32_t kind, Value tasks, Value bytes) {
    Builder *b = l->b;
    Place header = place_of_job(l, board, job), done = offset_place(header, JOB_DONE);
    sync_warp(b, team_warp(l));
    WHEN (EQ(lane_idx(b), 0)) {
        Value offer = SUB(read_memory(b, own_place(l, board, warp_idx(b), OWN_OFFER), U32), 1);
        write_memory(b, offset_place(header, JOB_KIND), u32(kind));
        write_ordered(b, done, u32(0), ORDER_RELAXED);
        write_ordered(b, offer_place(l, board, offer), OR(SHL(AS(I64, tasks), 32), AS(I64, job)),
                      ORDER_RELEASE);
    }
    sync_warp(b, team_warp(l));
    /* An acquiring load empties the L1 cache under the neighbours, so the polls are relaxed. */
    LOOP (polls) {
        build_break_if(b, any_in_warp(b, team_warp(l), EQ(read_ordered(b, done, U32, ORDER_RELAXED), tasks)),
                       polls);
        sleep_briefly(b);
    }
    WHEN (EQ(lane_idx(b), 0)) read_ordered(b, done, U32, ORDER_ACQUIRE);
    sync_warp(b, team_warp(l));
    /* The owner merges the partials a few at a time, and would wait for each few. */
    COUNT (line, lane_idx(b), AS(U32, CEIL_DIV(bytes, LINE_BYTES)), team_warp(l).most)
        prefetch(b, "L1", indexed_place(b, header, line, LINE_BYTES));
}

/* ---- Helping ---- */

/* The first warp looks at as many offers as it has lanes, and moves `offer` to an open one. It looks at
 * random, or the helpers would all end up in one crowd behind the same offer. */
static Value look_for_offer(Lowering *l, const Board *board, Value posters, Value offer, Value seed) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    SET(seed, ADD(MUL(seed, 1664525), 1013904223));
    Value candidate = REM(ADD(SHR(seed, 8), lane_idx(b)), MAX(posters, 1));
    Value open = ballot(
        b, warp, GT(upper_half(b, read_ordered(b, offer_place(l, board, candidate), I64, ORDER_RELAXED)), 0));
    SET(offer, value_in_lane(b, warp, candidate, AND(lowest_one(b, open), warp.most - 1)));
    return NE(open, 0);
}

/* Gives the offer's word as it was when a task was taken from it, or 0 when all shares are finished. */
static Value claim_task(Lowering *l, const Board *board, Value offer, Value may_be_open, Value seed) {
    Builder *b = l->b;
    Warp warp = team_warp(l);
    Value claim = VARIABLE(i64(0));
    LOOP (search) {
        WHEN (may_be_open) {
            WHEN (EQ(lane_idx(b), 0))
                SET(claim,
                    atomic(b, "add", offer_place(l, board, offer), i64(-(INT64_C(1) << 32)), ORDER_ACQUIRE));
            SET(claim, value_in_lane(b, warp, claim, u32(0)));
            build_break_if(b, GT(upper_half(b, claim), 0), search);
        }
        /* Read here, the two words share one wait. */
        Value posters = read_ordered(b, word_place(l, board, POSTERS), U32, ORDER_RELAXED);
        Value finished = upper_half(b, read_ordered(b, word_place(l, board, CLAIMS), I64, ORDER_RELAXED));
        SET(claim, i64(0));
        build_break_if(b, any_in_warp(b, warp, EQ(AS(U32, finished), board->shares)), search);
        SET(may_be_open, look_for_offer(l, board, MIN(posters, MAX_POSTERS), offer, seed));
        WHEN (NOT(may_be_open)) sleep_briefly(b);
    }
    return claim;
}

static void leave(Lowering *l, const Board *board) {
    Builder *b = l->b;
    WHEN (EQ(atomic(b, "add", word_place(l, board, LEAVERS), u32(1), ORDER_BOTH),
             AS(U32, SUB(grid_size(l), 1)))) {
        write_ordered(b, word_place(l, board, CLAIMS), i64(0), ORDER_RELAXED);
        write_ordered(b, word_place(l, board, LEAVERS), u32(0), ORDER_RELAXED);
        write_ordered(b, word_place(l, board, POSTERS), u32(0), ORDER_RELAXED);
        write_ordered(b, word_place(l, board, POOL_USED), i64(0), ORDER_RELAXED);
    }
}

void serve_jobs(Lowering *l, const Board *board) {
    Builder *b = l->b;
    WHEN (board->is_needed) {
        Value seed = VARIABLE(MUL(block_idx(b), 0x9e3779b1)), offer = VARIABLE(u32(0)),
              may_be_open = VARIABLE(boolean(false));
        Place mailbox = mailbox_place(l, 8);
        sync_block(b);
        LOOP (tasks) {
            WHEN (AND(EQ(common_warp_idx(b, own_warp(b, l->block_size)), 0), is_team_thread(l))) {
                Value claim = claim_task(l, board, offer, may_be_open, seed);
                WHEN (is_first_thread(l)) write_memory(b, mailbox, claim);
            }
            sync_block(b);
            Value claim = read_memory(b, mailbox, I64), task = AS(U32, SUB(upper_half(b, claim), 1));
            build_break_if(b, EQ(claim, 0), tasks);
            Place job = place_of_job(l, board, AS(U32, claim));
            Value kind = board->kinds.count > 1 ? read_memory(b, offset_place(job, JOB_KIND), U32) : u32(0);
            for (uint32_t k = 0; k < board->kinds.count; k++)
                WHEN (EQ(kind, k)) board->kinds.at[k].build(l, job, task, board->kinds.at[k].context);
            signal_done(l, offset_place(job, JOB_DONE));
        }
        WHEN (is_first_thread(l)) leave(l, board);
    }
}
