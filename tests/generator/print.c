/* A program's tree as RDSL source. */
#include "tests/generator/program.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

typedef struct Printer {
    Program *program;
    FILE *out;
    int indent;
    const Node *viewed; /* a place whose row a `let` has named */
} Printer;

static void print_expression(Printer *p, const Node *node);
static void print_index(Printer *p, const Node *node);
static void print_statements(Printer *p, const Node *first);

static void print_domain(Printer *p, Domain domain, bool is_operand) {
    Formula formula = p->program->formulas[domain];
    if (is_size(domain)) {
        fputs(size_of_domain(p->program, domain)->name, p->out);
    } else if (!formula.op) {
        fprintf(p->out, "%d", (int)p->program->extents[domain]);
    } else {
        if (is_operand) fputc('(', p->out);
        print_domain(p, formula.left, true);
        fprintf(p->out, " %s ", operator_table[formula.op].text);
        print_domain(p, formula.right, true);
        if (is_operand) fputc(')', p->out);
    }
}

/* The forms of parameters that mean nothing to a caller in C go to some, by their numbers. */
static bool is_every(const Printer *p, const Variable *variable, int period) {
    return variable->storage >= BY_VALUE && variable->storage <= INOUT && !variable->reducer &&
           (variable - p->program->variables) % period == 0;
}

static bool has_leading_axes(const Printer *p, const Variable *variable) {
    return is_every(p, variable, 5) && variable->storage == INPUT && !variable->is_list &&
           is_size(variable->dimensions[0]) &&
           !size_of_domain(p->program, variable->dimensions[0])->is_constant;
}

static void print_variable_type(Printer *p, const Variable *variable, bool in_function) {
    for (int d = 0; d < variable->rank; d++) {
        if (d == 1 && variable->is_list) {
            fputs("][", p->out);
            continue;
        }
        fputs(d ? ", " : "[", p->out);
        if (in_function) {
            fprintf(p->out, "%s_length%d", variable->name, d);
            continue;
        }
        if (d == 0 && variable->count) fprintf(p->out, "%s <= ", variable->count->name);
        print_domain(p, variable->dimensions[d], false);
        if (d == 0 && has_leading_axes(p, variable)) fputs("...", p->out);
    }
    if (variable->rank) fputc(']', p->out);
    Type reduced = variable->narrow == BOOL ? part_type(variable->type, 0) : variable->narrow;
    if (variable->type == F32 && is_every(p, variable, 7))
        fputs("Chosen", p->out);
    else if (!variable->reducer)
        fputs(type_table[variable->type].name, p->out);
    else if (variable->places)
        fprintf(p->out, "%s<%s, %d>", variable->reducer->op == LEAST ? "bottomk" : "topk",
                type_table[reduced].name, variable->places);
    else if (variable->reducer->source)
        fputs(variable->reducer->name, p->out);
    else
        fprintf(p->out, "%s<%s>", variable->reducer->name, type_table[reduced].name);
}

static void print_set_name(Printer *p, const Variable *keys) {
    fprintf(p->out, "%.*s", (int)strcspn(keys->name, "."), keys->name);
}

/* Like printf, with @s for text, @d an int, @e an expression, @i an index, @v a variable's name, @t its type,
 * @k a distinct's name, @b a list of statements in braces, and @n a new line. */
static void say(Printer *p, const char *format, ...) {
    va_list items;
    va_start(items, format);
    for (const char *at = format; *at; at++) {
        if (*at != '@') {
            fputc(*at, p->out);
            continue;
        }
        switch (*++at) {
        case 's': fputs(va_arg(items, const char *), p->out); break;
        case 'd': fprintf(p->out, "%d", va_arg(items, int)); break;
        case 'e': print_expression(p, va_arg(items, const Node *)); break;
        case 'i': print_index(p, va_arg(items, const Node *)); break;
        case 'v': fputs(va_arg(items, const Variable *)->name, p->out); break;
        case 'k': print_set_name(p, va_arg(items, const Variable *)); break;
        case 't': print_variable_type(p, va_arg(items, const Variable *), false); break;
        case 'n': fprintf(p->out, "\n%*s", 4 * p->indent, ""); break;
        default:
            fputc('{', p->out);
            p->indent++;
            print_statements(p, va_arg(items, const Node *));
            p->indent--;
            say(p, "@n}");
        }
    }
    va_end(items);
}

static int number_of(const Printer *p, const Node *node) {
    return (int)(node - p->program->nodes);
}

/* ---- Expressions ---- */

static void print_bare_literal(Printer *p, Type type, Scalar value) {
    if (is_real(type))
        fprintf(p->out, fmod(value.f, 0.25) == 0 ? "%.2f" : "%.16e", value.f);
    else
        fputs(shown_scalar(type, value).text, p->out);
}

static void print_literal(Printer *p, Type type, Scalar value) {
    if (type != BOOL) say(p, type == TRIPLE ? "@s([" : "@s(", type_table[type].name);
    if (!is_record(type)) print_bare_literal(p, type, value);
    for (int i = 0; i < type_table[type].field_count; i++) {
        if (i) say(p, ", ");
        print_literal(p, loads_as(type_table[type].fields[i].type), value);
    }
    if (type != BOOL) say(p, type == TRIPLE ? "])" : ")");
}

/* Where an integer is an i64 without being told. */
static void print_index(Printer *p, const Node *node) {
    if (node->kind == LITERAL && node->type == I64)
        print_bare_literal(p, I64, node->literal);
    else
        print_expression(p, node);
}

static void print_operands(Printer *p, const Node *node, const char *open, const char *close) {
    for (int i = 0; i < MOST_OPERANDS && node->operands[i]; i++)
        say(p, "@s@e", i ? ", " : open, node->operands[i]);
    if (node->operands[0]) say(p, close);
}

static void print_operation(Printer *p, const Node *node) {
    const OperatorInfo *info = &operator_table[node->op];
    const Node *left = node->operands[0], *right = node->operands[1];
    if (node->op == TABLE_ITEM) {
        say(p, "TABLE[@e & @d]", left, TABLE_LENGTH - 1);
    } else if (isalpha((unsigned char)info->text[0])) {
        say(p, "@s", info->text);
        print_operands(p, node, "(", ")");
    } else if (!right) {
        say(p, "(@s@e)", info->text, left);
    } else {
        say(p, "(@e @s ", left, info->text);
        if (right->kind == LITERAL && right->type == left->type)
            print_bare_literal(p, right->type, right->literal);
        else
            print_expression(p, right);
        say(p, ")");
    }
}

/* Some places and arguments go through views, which must change nothing but the names in a fault. */
static bool is_sliced(const Printer *p, const Node *node, const Variable *array) {
    return array->rank && !array->is_list && !p->program->may_fault && number_of(p, node) % 7 == 0;
}

static void print_place(Printer *p, const Node *node) {
    const Variable *array = node->variable;
    int first = node == p->viewed;
    if (node->is_running) say(p, "so_far(");
    if (first)
        say(p, "view_@d", number_of(p, node));
    else
        say(p, node->operands[0] && is_sliced(p, node, array) ? "@v[0..len(@v)]" : "@v", array, array);
    for (int d = first; d < MOST_RANK && node->operands[d]; d++)
        say(p, "@s@i", d == first ? "[" : (number_of(p, node) + d) % 5 ? ", " : "][", node->operands[d]);
    if (node->operands[0]) say(p, "]");
    if (node->is_running) say(p, ")");
    int part = node->part;
    for (Type type = node->variable->type; is_record(type) && type != node->type;) {
        const Field *field = field_holding(type, &part);
        int element = (int)(field - type_table[type].fields);
        if (type == TRIPLE && number_of(p, node) % 2)
            say(p, ".at[min(@d + process_idx(), @d)]", element, element); /* which does not fold */
        else
            say(p, ".@s", field->name);
        type = field->type;
    }
    if (array->places && node->kind == READ)
        say(p, number_of(p, node) % 2 ? "[@d]" : "[min(@d + process_idx(), @d)]", node->op, node->op);
}

static void print_in_place(Printer *p, const Node *node) {
    static const char *const positions[POSITION_COUNT] = {
        "thread_idx", "block_idx", "global_idx", "lane_idx", "block_size", "grid_size", "grid_threads"};
    Node *const *operands = node->operands;
    switch (node->kind) {
    case LITERAL: print_literal(p, node->type, node->literal); break;
    case OPERATE: print_operation(p, node); break;
    case CONVERT: say(p, "@s(@e)", type_table[node->op].name, operands[0]); break;
    case CHOOSE: say(p, "(@e ? @e : @e)", operands[0], operands[1], operands[2]); break;
    case POSITION: say(p, "@s()", positions[node->op]); break;
    case KEY_COUNT: say(p, "@k.count", node->variable); break;
    case FIND: say(p, "find(@k, @e)", node->variable, operands[0]); break;
    case LENGTH: say(p, "len(@v[@i])", node->variable, operands[0]); break;
    case TICKET: say(p, "atomic_accumulate_fetch(@e, 1)", operands[0]); break;
    case BUILD:
        say(p, "@s", type_table[node->type].name);
        print_operands(p, node, node->type == TRIPLE ? "([" : "(", node->type == TRIPLE ? "])" : ")");
        break;
    default: print_place(p, node);
    }
}

static void look_for_whole_use(const Node *node, void *found) {
    *(bool *)found |= node->kind == RUNS || node->kind == ALL_REDUCE;
}

static void print_call(Printer *p, const Node *node) {
    VariableList captured;
    find_free_variables(p->program, node, &captured);
    say(p, "f_@d(", number_of(p, node));
    bool needs_whole = false;
    visit_tree(node, look_for_whole_use, &needs_whole);
    for (int i = 0; i < captured.count; i++) {
        const Variable *given = captured.at[i];
        say(p, !needs_whole && is_sliced(p, node, given) ? "@s@v[0..len(@v)]" : "@s@v", i ? ", " : "", given,
            given);
    }
    say(p, ")");
}

static void print_expression(Printer *p, const Node *node) {
    if (node->is_outlined)
        print_call(p, node);
    else
        print_in_place(p, node);
}

/* ---- Statements ---- */

static void print_declaration(Printer *p, const Node *node) {
    const Variable *variable = node->variable;
    if (variable->key_set) {
        say(p, "@nglobal @k: distinct<@s, ", variable, type_table[variable->key_set->written].name);
        print_domain(p, variable->dimensions[0], true);
        say(p, ">;");
        return;
    }
    const char *word = variable->storage == GLOBAL ? "global" : variable->storage == FIXED ? "let" : "var";
    say(p, "@n@s @v: @t", word, variable, variable);
    say(p, node->operands[0] ? " = @e;" : ";", node->operands[0]);
}

static void print_store(Printer *p, const Node *node) {
    const Node *place = node->operands[0];
    if (place->variable->rank > 1 && !p->program->may_fault && number_of(p, node) % 6 == 0) {
        say(p, "@nlet view_@d = @v[@i];", number_of(p, place), place->variable, place->operands[0]);
        p->viewed = place;
    }
    say(p, "@n@e @s= @e;", place, operator_table[node->op].text, node->operands[1]);
    p->viewed = NULL;
}

static void print_value_and_room(Printer *p, const Node *value, const Node *room) {
    say(p, room ? "(@e, @e" : "(@e", value, room);
}

static void print_feed(Printer *p, const Node *node) {
    const Node *place = node->operands[0], *value = node->operands[1];
    if (node->op != GRID_REDUCE_FEED) {
        say(p, node->op == ATOMIC_FEED ? "@natomic_accumulate(@e, @e);" : "@n@e <- @e;", place, value);
        return;
    }
    say(p, "@ngrid_reduce_@s", place->variable->reducer->name);
    print_value_and_room(p, value, node->operands[2]);
    say(p, ", @e);", place);
}

static void print_collective(Printer *p, const Node *node) {
    const Node *value = node->operands[0], *room = node->operands[2];
    if (node->op >= PASS_ALONG)
        say(p, "@n@e[(thread_idx() + 1) % block_size()] = @e;@nsync_@s();", room, value,
            node->op == PASS_ALONG ? "block" : "grid");
    say(p, "@nlet @v = ", node->variable);
    switch (node->op) {
    case BLOCK_REDUCE: say(p, "block_reduce(@s, @e);", node->reducer->name, value); break;
    case WARP_REDUCE: say(p, "warp_reduce(@s, @e);", node->reducer->name, value); break;
    case NAMED_BLOCK_REDUCE:
        say(p, "block_reduce_@s", node->reducer->name);
        print_value_and_room(p, value, room);
        say(p, ");");
        break;
    case REDUCE_AND_BROADCAST:
        say(p, "reduce_and_broadcast");
        print_value_and_room(p, value, room);
        say(p, ", @e);", node->operands[1]);
        break;
    default: say(p, "@e[thread_idx()];@nsync_block();", room);
    }
}

static void print_while(Printer *p, const Node *node) {
    const Variable *round = node->variable;
    say(p, "@nvar @v: i64;@nwhile @v < @d && @e {", round, round, node->op, node->operands[0]);
    p->indent++;
    say(p, "@n@v += 1;", round);
    print_statements(p, node->body);
    p->indent--;
    say(p, "@n}");
}

static void print_loop(Printer *p, const Node *loop) {
    say(p, loop->kind == FOR ? "@nfor " : "@nforall ");
    for (;; loop = loop->body) {
        const Node *inner = loop->body;
        say(p, "@v in @i..@i", loop->variable, loop->operands[0], loop->operands[1]);
        if (loop->kind == FOR || !loop->op || !inner || inner->kind != FORALL || inner->next) break;
        say(p, ", ");
    }
    say(p, " @b", loop->body);
}

static void print_statement(Printer *p, const Node *node) {
    const Variable *variable = node->variable;
    Node *const *operands = node->operands;
    switch (node->kind) {
    case DECLARE: print_declaration(p, node); break;
    case FEED: print_feed(p, node); break;
    case ADD_KEY: say(p, "@n@k <- @e;", operands[0]->variable, operands[1]); break;
    case COLLECTIVE: print_collective(p, node); break;
    case WHILE: print_while(p, node); break;
    case STORE: print_store(p, node); break;
    case IF:
        say(p, node->otherwise ? "@nif @e @b else @b" : "@nif @e @b", operands[0], node->body,
            node->otherwise);
        break;
    case FOR:
    case FORALL: print_loop(p, node); break;
    case ALL_REDUCE:
        if (operands[1]) say(p, "@n@e <- @e;", operands[0], operands[1]);
        say(p, "@nall_reduce(@e);", operands[0]);
        break;
    case RUNS:
        say(p, "@nforall @v, @v, @v in runs(@e@s) @b", variable, variable + 1, variable + 2, operands[0],
            node->op ? ", same_half" : "", node->body);
        break;
    case BREAK: say(p, "@nbreak;"); break;
    case CONTINUE: say(p, "@ncontinue;"); break;
    case RETURN: say(p, "@nreturn;"); break;
    case CALL:
        say(p, "@n");
        print_call(p, node);
        say(p, ";");
        break;
    default: {
        const char *barrier = node->kind == THREADS && node->op ? "@nsync_grid();" : "";
        say(p, barrier);
        print_statements(p, node->body);
        say(p, barrier);
    }
    }
}

static void print_statements(Printer *p, const Node *first) {
    for (const Node *node = first; node; node = node->next) {
        print_statement(p, node);
        /* Neither of these folds, and neither may change a result. */
        if (node->kind == STORE && number_of(p, node) % 23 == 0)
            say(p, "@nassert(process_idx() < process_count());");
        if (node->kind == FEED && number_of(p, node) % 11 == 0)
            say(p, "@nif process_count() == 0 { print(\"process\", process_idx()); }");
    }
}

/* ---- Declarations ---- */

typedef struct StoreSearch {
    const Variable *variable;
    bool found;
} StoreSearch;

static void look_for_store(const Node *node, void *context) {
    StoreSearch *search = context;
    search->found |= node->kind == STORE && node->operands[0]->variable == search->variable;
}

static void print_function_head(Printer *p, const Node *node) {
    VariableList captured;
    find_free_variables(p->program, node, &captured);
    say(p, "fn f_@d(", number_of(p, node));
    for (int i = 0; i < captured.count; i++) {
        StoreSearch search = {captured.at[i], false};
        visit_tree(node, look_for_store, &search);
        say(p, "@s@s@v: ", i ? ", " : "", search.found ? "inout " : "", captured.at[i]);
        print_variable_type(p, captured.at[i], true);
    }
    say(p, ") ");
}

static void print_function(const Node *node, void *context) {
    Printer *p = context;
    Node *const *operands = node->operands;
    if (node->kind != CALL && !node->is_outlined) return;
    print_function_head(p, node);
    if (node->kind == CALL) {
        say(p, "@b\n", node->body);
        return;
    }
    say(p, "-> @s {\n    ", type_table[node->type].name);
    if (node->kind == CHOOSE) {
        say(p, "if @e { return @e; }\n    return @e", operands[0], operands[1], operands[2]);
    } else {
        say(p, "return ");
        print_in_place(p, node);
    }
    say(p, ";\n}\n");
}

static void print_constants(Printer *p) {
    for (Domain domain = ITEMS; is_size(domain); domain++) {
        const Variable *size = size_of_domain(p->program, domain);
        if (size->is_constant) say(p, "const @v: i64 = @d;\n", size, (int)p->program->extents[domain]);
    }
}

static void print_kernel(Printer *p) {
    VariableList list;
    find_parameters(p->program, &list);
    if (p->program->threads)
        say(p, "@sconfig(block_size = @d, threads = @e)\n", "@", p->program->block_size, p->program->threads);
    say(p, "kernel generated(");
    for (int i = 0; i < list.count; i++) {
        Storage storage = list.at[i]->storage;
        say(p, "@s@s@v: @t", i ? ", " : "",
            storage == OUTPUT  ? "out "
            : storage == INOUT ? "inout "
                               : "",
            list.at[i], list.at[i]);
        if (list.at[i]->rank > 1 && !list.at[i]->is_list && is_every(p, list.at[i], 6)) say(p, " strided");
        if (storage == BY_VALUE && is_every(p, list.at[i], 3)) {
            say(p, " = ");
            print_literal(p, list.at[i]->type, (Scalar){0});
        }
    }
    say(p, ") {");
    p->indent++;
    find_free_variables(p->program, p->program->body, &list);
    for (int i = 0; i < list.count; i++)
        if (list.at[i]->storage == SHARED)
            say(p, "@nshared @v: [@d]@t;", list.at[i], p->program->block_size, list.at[i]);
    print_statements(p, p->program->body);
    p->indent--;
    say(p, "\n}\n");
}

static bool mentions(Printer *p, char *const *text, const char *name) {
    fflush(p->out);
    return strstr(*text, name) != NULL;
}

/* Adds the declarations that the text so far refers to. A struct holds only those listed before it. */
static void print_library(Printer *p, char *const *text) {
    for (const Reducer *reducer = reducer_table + BUILT_IN_REDUCERS; reducer < reducer_table + REDUCER_COUNT;
         reducer++) {
        const char *type = type_table[reducer->type].name;
        if (!mentions(p, text, reducer->name)) continue;
        if (!reducer->source[0])
            say(p, "import \"std/stats\";\n");
        else
            say(p, "reducer @s(a: @s, b: @s) -> @s @s\n", reducer->name, type, type, type, reducer->source);
    }
    for (const TypeInfo *info = type_table + LAST_STRUCT; info >= type_table + AFFINE; info--) {
        if (!mentions(p, text, info->name)) continue;
        say(p, "struct @s {", info->name);
        if (info == type_table + TRIPLE) say(p, " at: [3]i16");
        for (int i = 0; info != type_table + TRIPLE && i < info->field_count; i++)
            say(p, " @s: @s,", info->fields[i].name, type_table[info->fields[i].type].name);
        say(p, " }\n");
    }
    if (mentions(p, text, "uniform(") || mentions(p, text, "normal(")) say(p, "import \"std/random\";\n");
    if (mentions(p, text, "Chosen")) say(p, "type Chosen = f32 | f16 | bf16;\n");
    if (mentions(p, text, "TABLE")) {
        say(p, "const TABLE: [@d]i32 = ", TABLE_LENGTH);
        for (int i = 0; i < TABLE_LENGTH; i++) say(p, "@s@d", i ? ", " : "[", constant_table[i]);
        say(p, "];\n");
    }
    if (mentions(p, text, "same_half"))
        say(p, "fn same_half(a: i32, b: i32) -> bool { return a >> 1 == b >> 1; }\n");
}

char *source_of(Program *program) {
    char *text;
    size_t length;
    Printer printer = {program, open_memstream(&text, &length), 0, NULL};
    if (!printer.out) abort();
    print_constants(&printer);
    print_kernel(&printer);
    visit_tree(program->body, print_function, &printer);
    print_library(&printer, &text);
    fclose(printer.out);
    return text;
}
