/* A header word counts arrivals in its upper half. Block 0 adds what makes a full round 2^31, so the top bit
 * flips when the last block arrives, and the word never needs resetting. Its lowest bit tells of a fault. */
#include "compiler/lower/grid/barriers.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/faults.h"
#include "compiler/lower/memory.h"

typedef struct Arrival {
    Value before, after; /* the word, as i64s */
} Arrival;

static Arrival arrive(Lowering *l, Place word) {
    Builder *b = l->b;
    Value amount = SELECT(EQ(block_idx(b), 0), SHL(SUB(i64((INT64_C(1) << 31) + 1), grid_size(l)), 32),
                          i64(INT64_C(1) << 32));
    Value before = atomic(b, "add", word, amount, ORDER_BOTH);
    return (Arrival){before, ADD(before, amount)};
}

static Value has_flipped(Builder *b, Value before, Value now) {
    return LT(XOR(before, now), 0);
}
static Value tells_of_fault(Builder *b, Value word) {
    return NE(AND(word, FAULT_BIT), 0);
}

/* The last block to take a ticket empties the slots, and leaves their total for all to read after the
 * barrier. */
static void fold_slots_if_last(Lowering *l, Storages slots) {
    Builder *b = l->b;
    Arrival ticket = arrive(l, workspace_place(l, i64(TICKET_WORD)));
    WHEN (has_flipped(b, ticket.before, ticket.after)) {
        l->lone_block = b->block;
        EACH (Storage *, storage, slots) {
            Accumulator *accumulator = lowered_accumulator(l, *storage);
            State total = new_state(l, accumulator->value.monoid);
            if (accumulator->folded_slots.type == VOID)
                accumulator->folded_slots = reserve_workspace(l, i64(total.monoid->size));
            drain_slots(l, *storage, total);
            store_states(l, workspace_place(l, accumulator->folded_slots), one_state(l, total));
        }
    }
}

typedef struct Meeting {
    uint32_t word;
    Value waits;       /* planned: for the other blocks */
    Storages slots;    /* to be folded on the way */
    const Site *first; /* if set, its records are in the mailbox afterwards */
    bool has_just_met; /* the block has, and only its first thread has written since */
} Meeting;

/* The first thread's part. Gives whether all blocks have come, as far as it waits to learn, and none has
 * faulted. */
static Value meet_other_blocks(Lowering *l, const Meeting *meeting) {
    Builder *b = l->b;
    if (meeting->slots.count) fold_slots_if_last(l, meeting->slots);
    Place word = workspace_place(l, i64(meeting->word));
    Arrival arrival = arrive(l, word);
    Value now = VARIABLE(arrival.after);
    WHEN (meeting->waits) {
        LOOP (polls) {
            build_break_if(b, OR(has_flipped(b, arrival.before, now), tells_of_fault(b, now)), polls);
            SET(now, read_ordered(b, word, I64, ORDER_ACQUIRE));
        }
    }
    return AND(has_flipped(b, arrival.before, now), NOT(tells_of_fault(b, now)));
}

/* Gives whether the block is to go on. */
static Value meet(Lowering *l, const Meeting *meeting) {
    Builder *b = l->b;
    report_faults(l);
    Value is_sound = meeting->has_just_met && !l->faults.are_possible ? boolean(true)
                                                                      : NOT(any_in_block(b, has_faulted(l)));
    Value is_alone = meeting->slots.count ? boolean(false) : EQ(grid_size(l), 1),
          goes_on = VARIABLE(AND(is_alone, is_sound));
    WHEN (AND(NOT(is_alone), is_first_thread(l))) SET(goes_on, meet_other_blocks(l, meeting));
    if (meeting->first) fold_into_mailbox(l, meeting->first, goes_on);
    return uniform_any_in_block(b, l->block_size, goes_on);
}

Value arrives_last(Lowering *l, uint32_t word) {
    return meet(l, &(Meeting){.word = word, .waits = boolean(false)});
}

Value raises_to(Lowering *l, Place counter, Value count) {
    Builder *b = l->b;
    Value is_last = VARIABLE(boolean(false));
    sync_block(b);
    WHEN (is_first_thread(l)) SET(is_last, EQ(ADD(atomic(b, "add", counter, u32(1), ORDER_BOTH), 1), count));
    return uniform_any_in_block(b, l->block_size, is_last);
}

void signal_done(Lowering *l, Place counter) {
    Builder *b = l->b;
    sync_block(b);
    WHEN (is_first_thread(l)) atomic(b, "add", counter, u32(1), ORDER_RELEASE);
    rejoin_lanes(b);
}

void suspend(Lowering *l, Value is_last, uint32_t next) {
    Stmt *stmt = build_stmt(l->b, OP_SUSPEND);
    add_operand(l->b, stmt, is_last);
    add_operand(l->b, stmt, u32(next));
}

/* On a resident grid every block folds the partials; otherwise the last to arrive, for the next launch. */
void lower_barrier(Lowering *l, const Settlement *settlement, Site *replacing) {
    Builder *b = l->b;
    const Settlement *pending = settlement ? settlement : &(Settlement){0};
    Value is_resident = plan_input(l->program, "@resident", BOOL);
    l->barrier_count++;
    l->has_uncounted_barriers |= b->open != NULL;

    const Site *first = pending->loops.count ? site_of(l, pending->loops.at[0]) : replacing;
    if (first && !is_folded_by_warp(first)) first = NULL;
    Value goes_on = meet(l, &(Meeting){BARRIER_WORD, is_resident, pending->slots, first, replacing != NULL});
    WHEN (goes_on) {
        EACH (Stmt *, loop, pending->loops)
            settle_for_block(l, site_of(l, *loop), site_of(l, *loop) == first);
        EACH (Storage *, storage, pending->slots) {
            const Accumulator *accumulator = (*storage)->accumulator;
            States total = one_state(l, new_state(l, accumulator->value.monoid));
            load_states(l, workspace_place(l, accumulator->folded_slots), total);
            merge_state(l, accumulator->value, total.at[0]);
        }
        if (replacing) {
            clear_states(l, replacing->values);
            settle_for_block(l, replacing, replacing == first);
        }
    }
    WHEN (is_resident) {
        exit_if(b, NOT(goes_on));
        begin_else(b);
        suspend(l, goes_on, NEXT_LAUNCH);
    }
}

void lower_finish(Lowering *l, const Settlement *settlement) {
    Builder *b = l->b;
    WHEN (NOT(l->is_alone)) {
        exit_if(b, l->posting_loop ? NE(block_idx(b), AS(U32, SUB(grid_size(l), 1)))
                                   : NOT(arrives_last(l, BARRIER_WORD)));
        EACH (Stmt *, loop, settlement->loops) settle_for_first_thread(l, site_of(l, *loop));
        exit_if(b, NOT(is_first_thread(l)));
    }
    SET(l->is_alone, boolean(true));
    l->lone_block = b->block;
    EACH (Storage *, storage, settlement->slots)
        drain_slots(l, *storage, lowered_accumulator(l, *storage)->value);
}
