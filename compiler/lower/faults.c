#include "compiler/lower/faults.h"

#include "compiler/lower/memory.h"

#include <string.h>

/* A kernel has fewer sites than statements. Past FEW_KNOWN sets, first numbers travel as details. */
enum { SITE_BITS = 19, FEW_KNOWN = 16, SCANS_FOR_STEP = 64 };
_Static_assert(MAX_STATEMENTS < 1 << SITE_BITS, "sites must fit");

void begin_faults(Lowering *l) {
    l->faults.are_possible = may_fault_in(l->program, l->kernel->body);
    l->faults.site = new_grid_variable(l, u32(0));
}

static bool is_same_site(const FaultSite *x, const FaultSite *y) {
    if (x->span.begin != y->span.begin || x->calls.count != y->calls.count) return false;
    for (uint32_t i = 0; i < x->calls.count; i++)
        if (x->calls.at[i]->call.begin != y->calls.at[i]->call.begin) return false;
    return strcmp(x->message, y->message) == 0;
}

static uint32_t number_of_site(Lowering *l, Span span, const char *message) {
    FaultSite wanted = {span, message, trace_of(span)};
    spend(l->program, l->launch->faults.count / SCANS_FOR_STEP, span);
    for (uint32_t at = l->launch->faults.count; at > 0; at--)
        if (is_same_site(&l->launch->faults.at[at - 1], &wanted)) return at;
    PUSH(l->unit, l->launch->faults, wanted);
    return l->launch->faults.count;
}

/* Counts from 1. Sites share these, so that a report does not grow with their number. */
static uint32_t number_of_known(Lowering *l, KnownNumbers wanted) {
    for (uint32_t at = l->faults.known.count; at > 0; at--) {
        uint32_t same = 0;
        while (same < MAX_FAULT_NUMBERS && same_value(l->faults.known.at[at - 1].at[same], wanted.at[same]))
            same++;
        if (same == MAX_FAULT_NUMBERS) return at;
    }
    if (l->faults.known.count == UINT32_MAX >> SITE_BITS)
        unit_fail(l->unit, l->b->span, "the kernel checks indices against too many different lengths");
    PUSH(l->unit, l->faults.known, wanted);
    return l->faults.known.count;
}

/* Adds them to the numbers, and gives the message that shows them. */
static const char *with_loop_variables(Lowering *l, const Stmt *check, Values *numbers) {
    Text message = {0};
    if (!check->variable_count || l->slice) return check->text;
    for (uint32_t i = 0; i < check->variable_count; i++) {
        text_append(l->unit, &message, "%s%s%s = {%u}", i ? "" : check->text, i ? ", " : ", with ",
                    check->variable_names[i], numbers->count);
        PUSH(l->unit, *numbers, lowered(l, check->iteration.at[i]));
    }
    return message.bytes;
}

void lower_check(Lowering *l, const Stmt *check) {
    Builder *b = l->b;
    Values operands = lowered_operands(l, check, 0);
    if (is_true(operands.at[0])) return;
    Values numbers = values_slice(operands, 1, operands.count - 1);
    const char *message = with_loop_variables(l, check, &numbers);
    KnownNumbers known = {0};
    for (uint32_t i = 0; i < numbers.count; i++)
        if (is_planned(numbers.at[i]) && (i || l->faults.known.count < FEW_KNOWN))
            known.at[i] = numbers.at[i];
    uint32_t site = number_of_site(l, b->span, message) | number_of_known(l, known) << SITE_BITS;
    Value is_first = AND(NOT(operands.at[0]), EQ(l->faults.site, 0));
    SET(l->faults.site, SELECT(is_first, u32(site), l->faults.site));
    l->faults.number_count = larger(l->faults.number_count, numbers.count);
    for (uint32_t i = 0; i < numbers.count; i++) {
        Value *detail = &l->faults.details[i];
        if (known.at[i].type) continue;
        if (!detail->type) *detail = new_grid_variable(l, i64(0));
        SET(*detail, SELECT(is_first, numbers.at[i], *detail));
    }
}

/* The first thread of the grid to set the fault bit fills in the status record. */
static void write_report(Lowering *l, Value site, Values words) {
    Builder *b = l->b;
    Place status = global_place(l->launch->status);
    Value old =
        atomic(b, "or", workspace_place(l, i64(BARRIER_WORD)), constant(U64, FAULT_BIT), ORDER_RELAXED);
    WHEN (EQ(AND(old, FAULT_BIT), 0)) {
        for (uint32_t i = 0; i < words.count; i++)
            write_memory(b, offset_place(status, STATUS_WORDS + 8 * i), words.at[i]);
        fence(b, "sys");
        write_ordered(b, offset_place(status, STATUS_FAULT), site, ORDER_RELAXED);
    }
}

void raise_fault(Lowering *l, Span span, const char *message, Values words) {
    Builder *b = l->b;
    WHEN (NOT(has_faulted(l))) {
        SET(l->faults.site, u32(number_of_site(l, span, message)));
        write_report(l, l->faults.site, words);
    }
}

Value has_faulted(Lowering *l) {
    Builder *b = l->b;
    return l->faults.are_possible ? NE(l->faults.site, 0) : boolean(false);
}

Value may_change(Lowering *l, const Storage *storage) {
    Builder *b = l->b;
    bool is_callers = storage->kind == STORAGE_OUTPUT || storage->kind == STORAGE_INOUT;
    return is_callers && l->faults.are_possible ? EQ(l->faults.site, 0) : boolean(true);
}

void report_faults(Lowering *l) {
    if (!l->faults.are_possible) return;
    Stmt *report = begin_if(l->b, has_faulted(l));
    end_block(l->b);
    PUSH(l->unit, l->faults.reports, report);
}

void stop_block_if(Lowering *l, Value condition) {
    Builder *b = l->b;
    Value stops = any_in_block(b, condition);
    report_faults(l);
    exit_if(b, stops);
}

Value is_fault_reported(Lowering *l) {
    Builder *b = l->b;
    return NE(AND(read_ordered(b, workspace_place(l, i64(BARRIER_WORD)), U64, ORDER_RELAXED), FAULT_BIT), 0);
}

void end_faults(Lowering *l) {
    Builder *b = l->b;
    EACH (Stmt *, report, l->faults.reports) {
        begin_body(b, *report);
        uint32_t count = l->faults.number_count;
        Value words[MAX_FAULT_NUMBERS];
        for (uint32_t i = 0; i < count; i++)
            words[i] = l->faults.details[i].type ? l->faults.details[i] : i64(0);
        Value which = SHR(l->faults.site, SITE_BITS);
        for (uint32_t at = 0; at < l->faults.known.count; at++) {
            const Value *known = l->faults.known.at[at].at;
            Value is_this = EQ(which, at + 1);
            for (uint32_t i = 0; i < count; i++)
                if (known[i].type != VOID) words[i] = SELECT(is_this, known[i], words[i]);
        }
        write_report(l, AND(l->faults.site, (1 << SITE_BITS) - 1), (Values){words, count, count});
        end_block(b);
    }
}
