/* A kernel's entry: its parameters, registers and control. */
#include "compiler/ptx/printer.h"

#include <inttypes.h>
#include <string.h>

/* An IF with no more statements than this, all simple, is predicated and needs no branch. */
enum { MAX_PREDICATED = 8 };
enum { NAME_BYTES = 16, USUAL_LINE_BYTES = 32, MAX_LINE_BYTES = 512 };

static const struct {
    const char *type, *prefix;
} classes[] = {{"pred", "%p"}, {"b16", "%h"}, {"b32", "%r"}, {"b64", "%rd"}, {"f32", "%f"}, {"f64", "%fd"}};

void emit(Printer *p, const char *format, ...) {
    char *line = text_reserve(p->unit, &p->code, MAX_LINE_BYTES), *end = stpcpy(line, "    ");
    if (*p->guard) end = stpcpy(end, p->guard);
    va_list arguments;
    va_start(arguments, format);
    end += format_quickly(end, MAX_LINE_BYTES / 2, format, arguments);
    va_end(arguments);
    p->code.length += (size_t)(stpcpy(end, ";\n") - line);
}

static const char *numbered(Printer *p, const char *prefix, uint32_t number) {
    char *name = NEW_ARRAY(p->unit, char, NAME_BYTES) + NAME_BYTES - 1;
    for (; number || !*name; number /= 10) *--name = (char)('0' + number % 10);
    for (size_t at = strlen(prefix); at-- > 0;) *--name = prefix[at];
    return name;
}

static const char *new_name(Printer *p, Scalar type) {
    static const RegisterClass class_of[] = {
        [VOID] = CLASS_B16, [BOOL] = CLASS_PRED, [I32] = CLASS_B32, [U32] = CLASS_B32,
        [I64] = CLASS_B64,  [U64] = CLASS_B64,   [F32] = CLASS_F32, [F64] = CLASS_F64};
    RegisterClass class = class_of[type];
    return numbered(p, classes[class].prefix, p->counts[class]++);
}

/* A new register. Under a guard it is set beforehand, or the assembler would keep its old value alive all
 * round the loop. */
const char *scratch(Printer *p, Scalar type) {
    const char *name = new_name(p, type);
    if (*p->guard)
        text_append(p->unit, &p->code, "    mov.%s %s, 0;\n",
                    type == VOID   ? "b16"
                    : type == BOOL ? "pred"
                                   : ptx_bits(type),
                    name);
    return name;
}

const char *operand(Printer *p, Value value) {
    if (value.reg) {
        const char **name = &p->names[value.reg->id];
        return *name ? *name : (*name = scratch(p, value.type));
    }
    if (value.type == BOOL) {
        const char *truth = scratch(p, BOOL);
        emit(p, "mov.pred %s, %d", truth, (int)value.bits);
        return truth;
    }
    if (value.type == F32) return unit_format(p->unit, "0f%08" PRIX64, value.bits);
    if (value.type == F64) return unit_format(p->unit, "0d%016" PRIX64, value.bits);
    if (value.bits <= INT32_MAX) return numbered(p, "", (uint32_t)value.bits);
    if (value.bits >> 32 && integer_of(value) != (int32_t)value.bits)
        return unit_format(p->unit, "0x%" PRIx64, value.bits);
    return unit_format(p->unit, "%" PRId64, integer_of(value));
}

const char *ptx_type(Scalar type) {
    static const char *const names[] = {
#define SCALAR(id, name, bytes, loaded, kind, ptx) [id] = (ptx),
#include "compiler/ir/types.def"
#undef SCALAR
    };
    return names[type];
}

const char *ptx_bits(Scalar type) {
    return type == BOOL ? "pred" : scalar_size(type) == 8 ? "b64" : "b32";
}

/* ---- Control ---- */

static void print_label(Printer *p, char kind, const Stmt *stmt) {
    text_append(p->unit, &p->code, "%c%u:\n", kind, stmt->id);
}

static bool can_predicate(const Stmt *stmt) {
    uint32_t count = 0;
    EACH_STMT (inner, stmt->body) {
        Op op = inner->op;
        bool is_simple = op == OP_READ || op == OP_WRITE || op == OP_BREAK || op == OP_EXIT ||
                         op == OP_GOTO || op == OP_PREFETCH || is_cheap_and_pure(inner);
        if (!is_simple || ++count > MAX_PREDICATED) return false;
        if (inner->results.count && same_value(inner->results.at[0], stmt->operands.at[0])) return false;
    }
    return !stmt->otherwise.first;
}

static void print_stmt(Printer *p, const Stmt *stmt);

static void print_block(Printer *p, Block block) {
    EACH_STMT (stmt, block) print_stmt(p, stmt);
}

static void print_if(Printer *p, const Stmt *stmt) {
    const char *condition = operand(p, stmt->operands.at[0]);
    if (can_predicate(stmt)) {
        const char *guard = unit_format(p->unit, "@%s ", condition);
        EACH_STMT (inner, stmt->body) {
            /* A pure result may as well be computed: a guarded one would seem to keep its old value alive. */
            p->guard =
                op_info[inner->op].class == CLASS_PURE && !is_variable(inner->results.at[0]) ? "" : guard;
            print_stmt(p, inner);
        }
        p->guard = "";
        return;
    }
    emit(p, "@!%s bra %c%u", condition, stmt->otherwise.first ? 'O' : 'E', stmt->id);
    print_block(p, stmt->body);
    if (stmt->otherwise.first) {
        emit(p, "bra E%u", stmt->id);
        print_label(p, 'O', stmt);
        print_block(p, stmt->otherwise);
    }
    print_label(p, 'E', stmt);
}

static void print_place(Printer *p, Span span) {
    if (span.begin == p->span.begin) return;
    Position at = unit_locate(p->unit, span);
    text_append(p->unit, &p->code, "    .loc %u %u %u\n", at.file + 1, at.line, at.column);
    p->span = span;
}

static void print_stmt(Printer *p, const Stmt *stmt) {
    print_place(p, stmt->span);
    switch (stmt->op) {
    case OP_IF: print_if(p, stmt); break;
    case OP_SCOPE:
        print_block(p, stmt->body);
        print_label(p, 'E', stmt);
        break;
    case OP_LOOP:
        print_label(p, 'L', stmt);
        if (stmt->is_rolled) emit(p, ".pragma \"nounroll\"");
        print_block(p, stmt->body);
        emit(p, "bra L%u", stmt->id);
        print_label(p, 'E', stmt);
        break;
    case OP_BREAK: emit(p, "bra E%u", stmt->target->id); break;
    case OP_LABEL: print_label(p, 'L', stmt); break;
    case OP_GOTO: emit(p, "bra.uni L%u", stmt->target->id); break;
    case OP_EXIT: emit(p, "ret"); break;
    default: (op_info[stmt->op].class == CLASS_PURE ? print_arithmetic : print_machine_op)(p, stmt);
    }
}

/* ---- The entry ---- */

static void load_argument(Printer *p, const Argument *argument, uint32_t number, Text *signature) {
    const Parameter *parameter = argument->parameter;
    text_append(p->unit, signature, "%s\n    .param ", number ? "," : "");
    if (!parameter || parameter->storage) {
        text_append(p->unit, signature, ".u64 p%u", number);
        print_load(p, ".param", argument->value.type, argument->value, unit_format(p->unit, "[p%u]", number));
        return;
    }
    const Type *type = parameter->type;
    text_append(p->unit, signature, ".align %u .b8 p%u[%u]", type->alignment, number, type->size);
    for (uint32_t i = 0; i < type->leaf_count; i++)
        print_load(p, ".param", type->leaves[i].scalar, parameter->leaves.at[i],
                   unit_format(p->unit, "[p%u+%u]", number, type->leaves[i].offset));
}

const char *entry_name(Unit *unit, const Kernel *kernel, uint32_t variant) {
    return variant ? unit_format(unit, "rdsl%u_%s", variant, kernel->name)
                   : unit_format(unit, "rdsl_%s", kernel->name);
}

void print_entry(const Program *program, const Entry *entry, Texts *texts) {
    Unit *unit = program->unit;
    const Launch *launch = entry->launch;
    Arguments arguments = entry->arguments;
    Text *head = &(Text){0};
    Printer p = {.unit = unit,
                 .arch = program->arch,
                 .names = NEW_ARRAY(unit, const char *, program->numbering.register_count),
                 .guard = ""};
    text_reserve(unit, &p.code, (size_t)USUAL_LINE_BYTES * count_stmts(launch->body));
    text_append(unit, head, "\n.visible .entry %s(", entry->name);
    for (uint32_t i = 0; i < arguments.count; i++) load_argument(&p, &arguments.at[i], i, head);
    print_block(&p, launch->body);
    emit(&p, "ret");

    text_append(unit, head, ")\n.maxntid %u, 1, 1\n.minnctapersm %u\n{\n", launch->block_size,
                launch->least_blocks);
    for (int class = 0; class < CLASS_COUNT; class ++)
        if (p.counts[class])
            text_append(unit, head, "    .reg .%s %s<%u>;\n", classes[class].type, classes[class].prefix,
                        p.counts[class]);
    EACH (Storage *, local, launch->locals)
        text_append(unit, head, "    .local .align 16 .b8 local%u[%u];\n", (*local)->id, (*local)->bytes);
    text_add(unit, &p.code, "}\n");
    PUSH(unit, *texts, *head);
    PUSH(unit, *texts, p.code);
}
