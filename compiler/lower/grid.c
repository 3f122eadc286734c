/* A header word counts arrivals in its upper half. Block 0 adds what makes a full round 2^31, so the top bit
 * flips when the last block arrives, and the word never needs resetting. Its lowest bit tells of a fault. */
#include "compiler/lower/grid.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/faults.h"
#include "compiler/lower/memory.h"

typedef struct Arrival {
    Value before, after; /* the word, as i64s */
} Arrival;

static Arrival arrive(Lowering *l, Place word) {
    Builder *b = l->b;
    Value amount =
        SELECT(EQ(block_idx(b), 0), SHL(SUB(i64((1LL << 31) + 1), grid_size(l)), 32), i64(1LL << 32));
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

/* Gives whether the block is to go on: all blocks have come, as far as it waits to learn, and none has
 * faulted. */
static Value meet(Lowering *l, uint32_t word_offset, Value waits, Storages slots, bool has_just_met) {
    Builder *b = l->b;
    report_faults(l);
    Value goes_on = VARIABLE(has_just_met && !l->faults.are_possible ? boolean(true)
                                                                     : NOT(any_in_block(b, has_faulted(l))));
    if (slots.count)
        WHEN (is_first_thread(l)) fold_slots_if_last(l, slots);
    WHEN (slots.count ? boolean(true) : NE(grid_size(l), 1)) {
        Value is_complete = VARIABLE(boolean(false));
        WHEN (is_first_thread(l)) {
            Place word = workspace_place(l, i64(word_offset));
            Arrival arrival = arrive(l, word);
            Value now = VARIABLE(arrival.after);
            WHEN (waits) {
                LOOP (polls) {
                    build_break_if(b, OR(has_flipped(b, arrival.before, now), tells_of_fault(b, now)), polls);
                    SET(now, read_ordered(b, word, I64, ORDER_ACQUIRE));
                }
            }
            SET(is_complete, AND(has_flipped(b, arrival.before, now), NOT(tells_of_fault(b, now))));
        }
        SET(goes_on, any_in_block(b, is_complete));
        begin_else(b);
        if (has_just_met) sync_block(b);
    }
    return goes_on;
}

Value arrives_last(Lowering *l, uint32_t word) {
    return meet(l, word, boolean(false), (Storages){0}, false);
}

void suspend(Lowering *l, Value is_last, uint32_t next) {
    Stmt *stmt = build_stmt(l->b, OP_SUSPEND);
    add_operand(l->b, stmt, is_last);
    add_operand(l->b, stmt, u32(next));
}

/* On a resident grid every block folds the partials. Otherwise the last to arrive does, for the next launch.
 */
void lower_barrier(Lowering *l, const Settlement *settlement, Site *replacing) {
    Builder *b = l->b;
    const Settlement *pending = settlement ? settlement : &(Settlement){0};
    Value is_resident = plan_input(l->program, "@resident", BOOL);
    l->barrier_count++;
    l->has_uncounted_barriers |= b->open != NULL;

    Value goes_on = meet(l, BARRIER_WORD, is_resident, pending->slots, replacing != NULL);
    WHEN (goes_on) {
        EACH (Stmt *, loop, pending->loops) settle_for_block(l, site_of(l, *loop), loop == pending->loops.at);
        EACH (Storage *, storage, pending->slots) {
            const Accumulator *accumulator = (*storage)->accumulator;
            States total = one_state(l, new_state(l, accumulator->value.monoid));
            load_states(l, workspace_place(l, accumulator->folded_slots), total);
            merge_state(l, accumulator->value, total.at[0]);
        }
        if (replacing) {
            clear_states(l, replacing->values);
            settle_for_block(l, replacing, !pending->loops.count);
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
    EACH (Storage *, storage, settlement->slots)
        drain_slots(l, *storage, lowered_accumulator(l, *storage)->value);
}
