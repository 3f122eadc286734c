/* `assert` and `print`. */
#include "compiler/front/checker.h"
#include "compiler/support/report.h"

#include <string.h>

/* Of the values and the pieces of text in one line. */
enum { MAX_PRINTED = 250 };

Operand check_assertion(Checker *c, const Expr *call) {
    const Expr *condition = call->operands.at[0];
    Value holds = check_condition(c, condition);
    const char *text = quote(c, condition->span, "");
    build_check(at(c, call->span), holds,
                *text && !strchr(text, '{') ? unit_format(c->unit, "assertion failed: %s", text)
                                            : "assertion failed",
                (Value){0}, (Value){0});
    return (Operand){.kind = OPERAND_NOTHING};
}

/* The operands of a PRINT, and the text that has yet to become some. */
typedef struct Line {
    Checker *c;
    Values operands;
    Text format, pending;
} Line;

static void add_item(Line *line, Value value, const char *letter) {
    PUSH(line->c->unit, line->operands, value);
    text_add(line->c->unit, &line->format, letter);
}

static void flush_text(Line *line) {
    for (size_t at = 0; at < line->pending.length; at += sizeof(uint64_t)) {
        uint64_t bytes = 0;
        for (size_t i = 0; i < sizeof bytes && at + i < line->pending.length; i++)
            bytes |= (uint64_t)(unsigned char)line->pending.bytes[at + i] << 8 * i;
        add_item(line, constant(U64, bytes), "t");
    }
    line->pending = (Text){0};
}

/* As the command line prints a result. */
static void add_value(Line *line, const Type *type, const Value *leaves) {
    Unit *unit = line->c->unit;
    if (type->scalar) {
        flush_text(line);
        add_item(line, leaves[0], "v");
        return;
    }
    for (uint32_t i = 0; i < type->length; i++) {
        text_add(unit, &line->pending, i ? ", " : "[");
        add_value(line, type->element, leaves + (size_t)i * type->element->leaf_count);
    }
    for (const Field *field = type->fields; field && field < type->fields + type->field_count; field++) {
        text_append(unit, &line->pending, "%s%s: ", field == type->fields ? "{" : ", ", field->name);
        add_value(line, field->type, leaves + field->first_leaf);
    }
    text_add(unit, &line->pending, type->element ? "]" : "}");
}

/* The arguments are checked whether or not they will be worked out; see passes/branches.c. */
Operand check_print(Checker *c, const Expr *call) {
    Line line = {.c = c};
    begin_if(at(c, call->span), boolean(c->program->is_checked))->text = "print";
    EACH (Expr *, argument, call->operands) {
        if (argument > call->operands.at) text_add(c->unit, &line.pending, " ");
        if ((*argument)->kind == EXPR_STRING) {
            text_add(c->unit, &line.pending,
                     printable(c->unit, (*argument)->text, strlen((*argument)->text)));
            continue;
        }
        Operand value = snapshot(c, settle(c, check_value(c, *argument)));
        if (value.kind) add_value(&line, value.type, value.leaves);
    }
    flush_text(&line);
    if (line.operands.count > MAX_PRINTED) {
        ERROR(c, call->span, "this is too much for one line");
        HINT(c, "print it in several");
    } else if (line.operands.count) {
        Stmt *print = build_stmt(at(c, call->span), OP_PRINT);
        print->text = line.format.bytes;
        print->operands = line.operands;
    }
    end_block(&c->frame->builder);
    return (Operand){.kind = OPERAND_NOTHING};
}
