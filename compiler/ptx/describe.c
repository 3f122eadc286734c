/* The comment lines from which the runtime launches a kernel; see rdsl-module(5). */
#include "compiler/ir/fold.h"
#include "compiler/ir/notation.h"
#include "compiler/ptx/ptx.h"
#include "grammar/ast.h"

#include <inttypes.h>
#include <string.h>

typedef struct Describer {
    Unit *unit;
    Text *text;
    uint32_t block_size;
    const char **words; /* by register: the operand of a planned value that has been defined */
    uint32_t let_count;
} Describer;

#define LINE(d, format, ...) text_append((d)->unit, (d)->text, "//! " format "\n", __VA_ARGS__)

/* NULL if it still needs a `let`. */
static const char *known_word(const Describer *d, Value value) {
    if (!value.reg) return unit_format(d->unit, "%" PRId64, integer_of(value));
    if (value.reg->definition) return d->words[value.reg->id];
    return strcmp(value.reg->name, BLOCK_SIZE_INPUT) ? value.reg->name
                                                     : unit_format(d->unit, "%u", d->block_size);
}

/* Gives the value as an operand, after writing the `let` lines that it needs. Chains of them can be long. */
static const char *word(Describer *d, Value value) {
    Values wanted = {0};
    PUSH(d->unit, wanted, value);
    while (!known_word(d, value)) {
        const Register *reg = wanted.at[wanted.count - 1].reg;
        uint32_t count = wanted.count;
        Text operands = {0};
        EACH (Value, operand, reg->definition->operands) {
            const char *known = known_word(d, *operand);
            if (known)
                text_append(d->unit, &operands, " %s", known);
            else if (wanted.count == count)
                PUSH(d->unit, wanted, *operand);
        }
        if (wanted.count > count) continue;
        d->words[reg->id] = unit_format(d->unit, "$%u", d->let_count++);
        LINE(d, "let %s %s%s", d->words[reg->id], op_info[reg->definition->op].plan_name, operands.bytes);
        wanted.count--;
    }
    return known_word(d, value);
}

/* `n + 1` is written so that the runtime can learn n from an array's shape. */
static const char *dimension_word(Describer *d, Value value) {
    const Stmt *sum = value.reg ? value.reg->definition : NULL;
    if (!sum || (sum->op != OP_ADD && sum->op != OP_SUB)) return word(d, value);
    bool is_swapped = sum->op == OP_ADD && is_constant(sum->operands.at[0]);
    Value size = sum->operands.at[is_swapped], amount = sum->operands.at[!is_swapped];
    if (!size.reg || size.reg->definition || !is_constant(amount) || integer_of(amount) == INT64_MIN)
        return word(d, value);
    return unit_format(d->unit, "%s%+" PRId64, size.reg->name,
                       sum->op == OP_ADD ? integer_of(amount) : -integer_of(amount));
}

static void describe_parameter(Describer *d, const Parameter *parameter) {
    const Storage *storage = parameter->storage;
    if (!storage) {
        LINE(d, "param %s value %s", parameter->name, parameter->type->name);
        return;
    }
    Text shape = {0};
    text_append(d->unit, &shape, "%s", storage->element->name);
    const Storage *shaped = storage->table ? storage->table : storage;
    for (uint32_t i = 0; i < shaped->rank; i++)
        text_append(d->unit, &shape, " %s", dimension_word(d, shaped->dimensions[i]));
    const char *direction = storage->kind == STORAGE_INPUT    ? "in"
                            : storage->kind == STORAGE_OUTPUT ? "out"
                                                              : "inout";
    LINE(d, "param %s %s %s", parameter->name, direction, shape.bytes);
}

/* The value's bytes as they lie in memory, in hexadecimal. */
static const char *default_bytes(Unit *unit, const Parameter *parameter) {
    const Type *type = parameter->type;
    uint8_t *bytes = NEW_ARRAY(unit, uint8_t, type->size);
    for (uint32_t i = 0; i < type->leaf_count; i++) {
        Leaf leaf = type->leaves[i];
        Value value = parameter->defaults.at[i];
        if (leaf.scalar != value.type) value = fold(OP_ENCODE, U32, leaf.scalar, &value, 1);
        memcpy(bytes + leaf.offset, &value.bits, scalar_size(leaf.scalar));
    }
    Text digits = {0};
    for (uint32_t at = 0; at < type->size; at++) text_append(unit, &digits, "%02x", bytes[at]);
    return digits.bytes;
}

/* The lines that say more of a parameter than its type. */
static void describe_options(Describer *d, const Parameter *parameter) {
    const char *name = parameter->name;
    if (parameter->defaults.count) LINE(d, "default %s %s", name, default_bytes(d->unit, parameter));
    if (parameter->has_leading_axes) LINE(d, "leading %s", name);
    if (parameter->storage && parameter->storage->strides[0].type) LINE(d, "strided %s", name);
    if (parameter->storage && parameter->storage->table) LINE(d, "list %s", name);
    if (parameter->choice) LINE(d, "typed %s %s", name, parameter->choice->name);
}

static void describe_requirement(Describer *d, const Stmt *check) {
    Text numbers = {0};
    text_append(d->unit, &numbers, "%s", quoted(d->unit, check->text));
    for (uint32_t i = 1; i < check->operands.count; i++)
        text_append(d->unit, &numbers, " %s", word(d, check->operands.at[i]));
    LINE(d, "require %s %s", word(d, check->operands.at[0]), numbers.bytes);
}

static void describe_argument(Describer *d, const Argument *argument) {
    if (argument->parameter)
        LINE(d, "arg param %s", argument->parameter->name);
    else if (is_planned(argument->value))
        LINE(d, "arg plan %s", word(d, argument->value));
    else
        LINE(d, "arg %s", argument->value.reg->name);
}

/* A file's number ends the line, unless it is 0. */
static const char *place_and(const Describer *d, Span span, const char *text) {
    Position at = unit_locate(d->unit, span);
    return unit_format(d->unit, at.file ? "%u %u %s %u" : "%u %u %s", at.line, at.column,
                       quoted(d->unit, text), at.file);
}

static void describe_fault(const Describer *d, uint32_t number, const FaultSite *site) {
    LINE(d, "fault %u %s", number, place_and(d, site->span, site->message));
    for (uint32_t i = 0; i < site->calls.count; i++)
        LINE(d, "called %s", place_and(d, site->calls.at[i]->call, site->calls.at[i]->function));
}

/* The variant's plan goes on from the common one, in a table of its own. */
static void describe_variant(Describer common, const Program *program, const Entry *entry) {
    const Launch *launch = entry->launch;
    Unit *unit = common.unit;
    size_t count = program->numbering.register_count;
    Describer *d = &common;
    d->words = memcpy(NEW_ARRAY(unit, const char *, count), d->words, count * sizeof *d->words);
    LINE(d, "variant %s %u %s", entry->name, launch->block_size, word(d, entry->guard));
    LINE(d, "shared %s", word(d, launch->shared_bytes));
    if (launch->cluster.type) LINE(d, "cluster %s", word(d, launch->cluster));
    EACH_STMT (check, launch->requirements) describe_requirement(d, check);
    LINE(d, "grid %s", word(d, launch->grid));
    if (launch->has_barriers) LINE(d, "%s", "barriers");
    if (launch->may_start_early) LINE(d, "%s", "early");
    LINE(d, "zeroed %s", word(d, launch->zeroed_bytes));
    LINE(d, "workspace %s", word(d, launch->workspace_bytes));
    LINE(d, "launches %s", word(d, launch->launches));
    EACH (Storage *, output, launch->host_folds) LINE(d, "fold %s", (*output)->name);
    EACH (Argument, argument, entry->arguments) describe_argument(d, argument);
    for (uint32_t i = 0; i < launch->faults.count; i++) describe_fault(d, i + 1, &launch->faults.at[i]);
}

Text describe_kernel(const Program *program, const Kernel *kernel, Entries entries) {
    Unit *unit = program->unit;
    Text text = {0};
    Describer *d = &(Describer){unit, &text, kernel->schedule->block_size,
                                NEW_ARRAY(unit, const char *, program->numbering.register_count), 0};
    LINE(d, "kernel %s %u", kernel->name, d->block_size);
    if (kernel->settings.launch_defaults)
        LINE(d, "defaults %s", quoted(unit, kernel->settings.launch_defaults));
    EACH (Value, size, kernel->sizes) LINE(d, "size %s", size->reg->name);
    EACH (Parameter, parameter, kernel->parameters) describe_parameter(d, parameter);
    EACH (Parameter, parameter, kernel->parameters) describe_options(d, parameter);
    EACH (Parameter, parameter, kernel->parameters)
        if (parameter->storage && parameter->storage->count)
            LINE(d, "counted %s %s", parameter->name, parameter->storage->count->name);
    EACH (Parameter, parameter, kernel->parameters)
        if (!is_false(parameter->is_written))
            LINE(d, "written %s %s", parameter->name, word(d, parameter->is_written));
    EACH_STMT (check, kernel->requirements) describe_requirement(d, check);
    EACH (Entry, entry, entries) word(d, entry->guard);
    EACH (Entry, entry, entries) describe_variant(*d, program, entry);
    return text;
}

static void describe_field(Describer *d, const Field *field) {
    const Type *type = field->type;
    Text lengths = {0};
    for (; type->element; type = type->element) text_append(d->unit, &lengths, " %u", type->length);
    LINE(d, "field %s %s %u%s", field->name, type->name, field->offset, lengths.length ? lengths.bytes : "");
}

static void describe_struct(Describer *d, const Type *type, Names *described) {
    while (type->element) type = type->element;
    if (type->scalar != VOID) return;
    uint32_t known_count = described->count;
    intern(d->unit, described, type->name);
    if (described->count == known_count) return;
    for (uint32_t i = 0; i < type->field_count; i++) describe_struct(d, type->fields[i].type, described);
    LINE(d, "struct %s %u %u", type->name, type->size, type->alignment);
    for (const Field *field = type->fields; field < type->fields + type->field_count; field++)
        describe_field(d, field);
}

static void describe_choice(Describer *d, const TypeChoice *choice) {
    Text options = {0};
    EACH (const char *, option, choice->options) text_append(d->unit, &options, " %s", *option);
    LINE(d, "choice %s %u%s", choice->name, choice->chosen, options.bytes);
}

Text describe_types(const Program *program) {
    Text text = {0};
    Describer d = {.unit = program->unit, .text = &text};
    Names described = {0};
    EACH (Kernel *, kernel, program->kernels)
        EACH (Parameter, parameter, (*kernel)->parameters)
            describe_struct(&d, parameter->storage ? parameter->storage->element : parameter->type,
                            &described);
    EACH (TypeChoice *, choice, program->choices) describe_choice(&d, *choice);
    return text;
}
