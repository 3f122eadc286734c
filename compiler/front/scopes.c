/* Frames, scopes and declarations. Each name points at what it means now, so no lookup searches. */
#include "compiler/front/checker.h"

enum { MAX_QUOTED_LENGTH = 40 };

void enter_frame(Checker *c, Frame *frame, Symbol *symbol, Block *block, bool is_fast) {
    *frame = (Frame){.symbol = symbol,
                     .serial = ++c->frame_count,
                     .builder = new_builder(c->program, block),
                     .first_outside = c->locals,
                     .outer = c->frame};
    frame->builder.is_fast = is_fast;
    c->frame = frame;
}

void leave_frame(Checker *c) {
    close_scope(c, c->frame->first_outside);
    c->frame = c->frame->outer;
}

Local *open_scope(Checker *c) {
    c->frame->scope++;
    return c->locals;
}

void close_scope(Checker *c, Local *mark) {
    for (; c->locals != mark; c->locals = c->locals->previous) {
        Meaning *meaning = c->locals->place.root.name->meaning;
        meaning->expired = c->locals;
        meaning->local = c->locals->hidden;
    }
    c->frame->scope--;
}

void require_depth(Checker *c, uint32_t levels, Span span) {
    if (c->depth + levels > MAX_CHECKER_DEPTH)
        unit_fail(c->unit, span,
                  "with the declarations that it uses, this nests deeper than the limit of %d levels",
                  MAX_CHECKER_DEPTH);
}

void descend(Checker *c, Span span) {
    require_depth(c, 1, span);
    c->depth++;
}

void ascend(Checker *c) {
    c->depth--;
}

Builder *at(Checker *c, Span span) {
    c->frame->builder.span = span;
    return &c->frame->builder;
}

Block *divert(Checker *c, Block *block) {
    Block *before = c->frame->builder.block;
    c->frame->builder.block = block;
    return before;
}

bool is_fast(const Checker *c) {
    return c->frame->builder.is_fast;
}

Meaning *meaning_of(Checker *c, Name *name) {
    if (!name->meaning) name->meaning = NEW(c->unit, Meaning);
    return name->meaning;
}

static void report_repeat(Checker *c, Word word, Span first) {
    ERROR(c, word.span, "'%s' is already declared", word.name->text);
    NOTE(c, first, "it was first declared here");
}

void declare_local(Checker *c, Word word, Place place) {
    const Local *other = find_local(c, word.name);
    if (other && other->scope == c->frame->scope) report_repeat(c, word, other->place.root.span);
    Meaning *meaning = meaning_of(c, word.name);
    Local *local = NEW(c->unit, Local);
    *local = (Local){place, c->frame->serial, c->frame->scope, meaning->local, c->locals};
    local->place.root = word;
    meaning->local = c->locals = local;
}

const Local *find_local(Checker *c, Name *name) {
    const Local *local = meaning_of(c, name)->local;
    return local && local->frame == c->frame->serial ? local : NULL;
}

Symbol *find_symbol(Checker *c, Name *name) {
    const Source *source = c->frame->symbol->source;
    if (!source) return find_prelude_symbol(c, name);
    const Meaning *meaning = meaning_of(c, name);
    Symbol *found[] = {meaning->symbol, meaning->standard_symbol};
    for (size_t i = 0; i < COUNT_OF(found); i++)
        if (found[i] && source->sees[found[i]->source->number]) return found[i];
    return NULL;
}

/* Nothing refers to a kernel, so its name hides nothing: a kernel `max` may use `max<f32>`. */
Symbol *add_symbol(Checker *c, const Declaration *declaration, const Source *source) {
    Meaning *meaning = meaning_of(c, declaration->word.name);
    Symbol **slot = !source                                   ? &meaning->prelude_symbol
                    : source->is_standard                     ? &meaning->standard_symbol
                    : declaration->kind == DECLARATION_KERNEL ? &meaning->kernel
                                                              : &meaning->symbol;
    Symbol *symbol = NEW(c->unit, Symbol);
    *symbol = (Symbol){.declaration = *declaration, .source = source};
    if (*slot)
        report_repeat(c, declaration->word, (*slot)->declaration.word.span);
    else
        *slot = symbol;
    if (declaration->members.count > MAX_MEMBERS)
        unit_fail(c->unit, declaration->word.span, "'%s' passes the limit of %d parameters or fields",
                  declaration->word.name->text, MAX_MEMBERS);
    EACH (Member, member, declaration->members) {
        if (!member->default_value || declaration->kind == DECLARATION_KERNEL) continue;
        ERROR(c, member->default_value->span, "only a kernel's parameter can have a default");
        HINT(c, "name the value with a 'const', and give it each time");
    }
    return symbol;
}

bool add_new_word(Checker *c, Words *words, Word word) {
    for (uint32_t i = 0; i < words->count; i++)
        if (words->at[i].name == word.name) return false;
    PUSH(c->unit, *words, word);
    return true;
}

const char *quote(Checker *c, Span span, const char *fallback) {
    uint32_t length = span.end - span.begin;
    if (!span.end || length > MAX_QUOTED_LENGTH) return fallback;
    const char *text = unit_copy(c->unit, unit_source(c->unit).bytes + span.begin, length);
    for (const char *byte = text; *byte; byte++)
        if (*byte < ' ' || *byte > '~') return fallback;
    return text;
}
