#include "runtime/directives.h"

#include <stdlib.h>
#include <string.h>

/* Far above what a compiler writes; they bound the time that looking up names can take. */
enum { MOST_NAMES = 4096, MOST_STRUCTS = 16384 };
enum { MOST_ARG_BYTES = 1 << 16, MOST_ALIGNMENT = 256, MOST_BLOCK_SIZE = 1024 };

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Name, how often it may stand, where, and the first format that has it. */
/* clang-format off */
#define DIRECTIVES(X)                                                                                        \
    X(import, MANY, MODULE, 2) X(called, MANY, VARIANT, 2) X(strided, MANY, SIGNATURE, 2)                    \
    X(list, MANY, SIGNATURE, 2)                                                                              \
    X(source, MANY, MODULE, 1) X(struct, MANY, MODULE, 1) X(field, MANY, MODULE, 1) X(kernel, MANY, MODULE, 1) \
    X(defaults, ONCE, SIGNATURE, 1) X(size, MANY, SIGNATURE, 1) X(param, MANY, SIGNATURE, 1)                 \
    X(counted, MANY, SIGNATURE, 1) X(written, MANY, SIGNATURE, 2) X(choice, MANY, MODULE, 2)                 \
    X(default, MANY, SIGNATURE, 2) X(leading, MANY, SIGNATURE, 2) X(typed, MANY, SIGNATURE, 2)               \
    X(let, MANY, KERNEL, 1) X(require, MANY, KERNEL, 1) X(variant, MANY, KERNEL, 2)                          \
    X(shared, ONCE, VARIANT, 1) X(grid, ONCE, VARIANT, 1) X(barriers, ONCE, VARIANT, 1)                      \
    X(zeroed, ONCE, VARIANT, 1) X(workspace, ONCE, VARIANT, 1) X(launches, ONCE, VARIANT, 1)                 \
    X(fold, MANY, VARIANT, 1) X(arg, MANY, VARIANT, 1) X(fault, MANY, VARIANT, 1) X(early, ONCE, VARIANT, 1) \
    X(cluster, ONCE, VARIANT, 2)
/* clang-format on */

#define DIRECTIVE_ID(name, times, scope, format) DIRECTIVE_##name,
enum { DIRECTIVES(DIRECTIVE_ID) };

static int format_of(const DirectiveReader *reader) {
    return reader->line.description->info.format;
}

static bool has_seen(const DirectiveReader *reader, unsigned directive) {
    return reader->seen >> directive & 1;
}

static _Noreturn void refuse(DirectiveReader *reader, const char *problem, const char *word) {
    rdsl_reader_refuse(&reader->line, problem, word);
}

/* Reads a word that must be one of `words`, and returns its position there. */
static unsigned read_keyword(DirectiveReader *reader, const char *const *words, size_t count) {
    const char *word = rdsl_reader_word(&reader->line);
    for (unsigned i = 0; i < count; i++)
        if (strcmp(word, words[i]) == 0) return i;
    refuse(reader, "unknown word", word);
}

/* ---- Types ---- */

static const rdsl_layout *read_type(DirectiveReader *reader) {
    const char *name = rdsl_reader_word(&reader->line);
    const rdsl_module_info *info = &reader->line.description->info;
    for (rdsl_type type = RDSL_BOOL; type <= RDSL_F8E5M2; type++)
        if (type != RDSL_STRUCT && strcmp(name, rdsl_type_layout(type)->name) == 0)
            return rdsl_type_layout(type);
    for (size_t i = info->struct_count; i-- > 0;)
        if (info->structs[i] != reader->open_struct && strcmp(name, info->structs[i]->name) == 0)
            return info->structs[i];
    refuse(reader, "unknown type", name);
}

static void read_source(DirectiveReader *reader) {
    reader->line.description->info.source = rdsl_reader_string(&reader->line);
}

static void read_import(DirectiveReader *reader) {
    Description *description = reader->line.description;
    const char *path = rdsl_reader_string(&reader->line);
    *APPEND(&reader->line, const char *, description->imports, description->import_count) = path;
}

static void read_struct(DirectiveReader *reader) {
    LineReader *line = &reader->line;
    rdsl_module_info *info = &line->description->info;
    rdsl_layout *layout = rdsl_reader_alloc(line, sizeof *layout);
    layout->name = rdsl_reader_name(line, "<,>");
    layout->type = RDSL_STRUCT;
    layout->size = (size_t)rdsl_reader_number(line, 1, INT32_MAX);
    layout->alignment = (size_t)rdsl_reader_number(line, 1, MOST_ALIGNMENT);
    if ((layout->alignment & (layout->alignment - 1)) || layout->size % layout->alignment)
        refuse(reader, "impossible alignment for", layout->name);
    if (info->struct_count == MOST_STRUCTS) refuse(reader, "too many structs", NULL);
    *APPEND(line, const rdsl_layout *, info->structs, info->struct_count) = reader->open_struct = layout;
}

/* Reads the rest of the line as the lengths of an array, if there are any. */
static const rdsl_layout *read_lengths(DirectiveReader *reader, const rdsl_layout *element, int rank) {
    LineReader *line = &reader->line;
    if (!*line->rest || rank == RDSL_MAX_RANK || format_of(reader) == 1) return element;
    const char *word = rdsl_reader_word(line);
    element = read_lengths(reader, element, rank + 1);
    size_t length = (size_t)rdsl_reader_number_in(line, word, 1, INT32_MAX / (int64_t)element->size);
    char *name = rdsl_reader_alloc(line, strlen(word) + strlen(element->name) + sizeof "[]");
    stpcpy(stpcpy(stpcpy(stpcpy(name, "["), word), element->element ? ", " : "]"),
           element->name + (element->element != NULL));
    rdsl_layout *array = rdsl_reader_alloc(line, sizeof *array);
    *array = (rdsl_layout){
        name, RDSL_ARRAY, length * element->size, element->alignment, .element = element, .length = length};
    return array;
}

static void read_field(DirectiveReader *reader) {
    LineReader *line = &reader->line;
    rdsl_layout *owner = reader->open_struct;
    if (!owner) refuse(reader, "a field outside any struct", NULL);
    const rdsl_field *last = owner->field_count ? owner->fields[owner->field_count - 1] : NULL;
    rdsl_field *field = rdsl_reader_alloc(line, sizeof *field);
    field->name = rdsl_reader_name(line, "");
    field->layout = read_type(reader);
    const char *offset = rdsl_reader_word(line);
    field->layout = read_lengths(reader, field->layout, 0);
    field->offset =
        (size_t)rdsl_reader_number_in(line, offset, last ? (int64_t)(last->offset + last->layout->size) : 0,
                                      (int64_t)owner->size - (int64_t)field->layout->size);
    if (field->offset % field->layout->alignment) refuse(reader, "misaligned field", field->name);
    *APPEND(line, const rdsl_field *, owner->fields, owner->field_count) = field;
}

static void read_choice(DirectiveReader *reader) {
    LineReader *line = &reader->line;
    rdsl_module_info *info = &line->description->info;
    rdsl_type_choice *choice = rdsl_reader_alloc(line, sizeof *choice);
    choice->name = rdsl_reader_name(line, "");
    const char *chosen = rdsl_reader_word(line);
    while (*line->rest) {
        const char *option = rdsl_reader_name(line, "<,>");
        *APPEND(line, const char *, choice->options, choice->option_count) = option;
    }
    choice->chosen = (size_t)rdsl_reader_number_in(line, chosen, 0, (int64_t)choice->option_count - 1);
    if (info->type_choice_count == MOST_STRUCTS) refuse(reader, "too many choices", NULL);
    *APPEND(line, const rdsl_type_choice *, info->type_choices, info->type_choice_count) = choice;
}

/* ---- Operands ---- */

static Slot new_slot(DirectiveReader *reader, int64_t value) {
    KernelDescription *kernel = reader->kernel;
    *APPEND(&reader->line, int64_t, kernel->initial_slots, kernel->slot_count) = value;
    return (Slot)(kernel->slot_count - 1);
}

/* A name may be used before its own line, so the first mention makes it. */
static SizeName *size_named(DirectiveReader *reader, const char *name) {
    KernelDescription *kernel = reader->kernel;
    for (size_t i = 0; i < kernel->size_count; i++)
        if (strcmp(name, kernel->sizes[i].name) == 0) return &kernel->sizes[i];
    if (kernel->size_count == MOST_NAMES) refuse(reader, "too many sizes", NULL);
    SizeName *size = APPEND(&reader->line, SizeName, kernel->sizes, kernel->size_count);
    *size = (SizeName){.name = name, .slot = new_slot(reader, 0), .param = -1};
    return size;
}

static SizeName *declare_size(DirectiveReader *reader, const char *name) {
    SizeName *size = size_named(reader, name);
    if (size->declared) refuse(reader, "two sizes are named", name);
    size->declared = true;
    return size;
}

static SizeName *use_size(DirectiveReader *reader, const char *name) {
    SizeName *size = size_named(reader, name);
    size->shapes_plan = true;
    return size;
}

static Slot input_named(DirectiveReader *reader, const char *word) {
    static const char *const names[FIXED_SLOTS] = {
        [SLOT_MULTIPROCESSORS] = "@multiprocessors",
        [SLOT_SHARED_LIMIT] = "@shared_limit",
        [SLOT_NUM_SLOTS] = "@num_slots",
        [SLOT_SHARED_MEM_BYTES] = "@shared_mem_bytes",
        [SLOT_HOST_COMBINE] = "@host_combine",
        [SLOT_PROCESS_IDX] = "@process_idx",
        [SLOT_PROCESS_COUNT] = "@process_count",
        [SLOT_ARCHITECTURE] = "@architecture",
        [SLOT_GRID_SIZE] = "@grid_size",
        [SLOT_CLUSTER_LIMIT] = "@cluster_limit",
        [SLOT_CAPACITY] = "@capacity",
        [SLOT_GRID] = "@grid",
        [SLOT_RESIDENT] = "@resident",
    };
    for (Slot slot = SLOT_ZERO + 1; slot < FIXED_SLOTS; slot++) {
        if (strcmp(word, names[slot]) != 0) continue;
        if (slot >= SLOT_ARCHITECTURE && slot <= SLOT_CLUSTER_LIMIT && format_of(reader) == 1) break;
        if (slot >= SLOT_CAPACITY &&
            !has_seen(reader, slot == SLOT_CAPACITY ? DIRECTIVE_shared : DIRECTIVE_grid))
            refuse(reader, "too early for", word);
        return slot;
    }
    refuse(reader, "unknown input", word);
}

static bool is_literal(const char *word) {
    return word[0] == '-' || (word[0] >= '0' && word[0] <= '9');
}
static bool is_size(const char *word) {
    return !is_literal(word) && word[0] != '$' && word[0] != '@';
}

static Slot operand_from(DirectiveReader *reader, const char *word) {
    if (is_size(word)) return use_size(reader, word)->slot;
    if (is_literal(word))
        return new_slot(reader, rdsl_reader_number_in(&reader->line, word, INT64_MIN, INT64_MAX));
    if (word[0] == '@') return input_named(reader, word);
    return reader->lets[rdsl_reader_number_in(&reader->line, word + 1, 0, (int64_t)reader->let_count - 1)];
}

static Slot read_operand(DirectiveReader *reader) {
    return operand_from(reader, rdsl_reader_word(&reader->line));
}

/* ---- A kernel's signature ---- */

static int param_named(DirectiveReader *reader, const char *name) {
    const rdsl_signature *signature = &reader->kernel->signature;
    for (size_t i = 0; i < signature->param_count; i++)
        if (strcmp(name, signature->params[i]->name) == 0) return (int)i;
    refuse(reader, "unknown parameter", name);
}

static Parameter *read_known_param(DirectiveReader *reader) {
    int index = param_named(reader, rdsl_reader_word(&reader->line));
    return (Parameter *)parameter_at(reader->kernel, (size_t)index);
}

static Parameter *read_output(DirectiveReader *reader) {
    Parameter *param = read_known_param(reader);
    if (param->about.access < RDSL_OUT) refuse(reader, "expected an output, but found", param->about.name);
    return param;
}

static void resolve_count(DirectiveReader *reader, Parameter *param) {
    param->about.counted_by = param_named(reader, param->count_name);
    const rdsl_param *count = reader->kernel->signature.params[param->about.counted_by];
    bool is_integer = count->layout->type >= RDSL_I8 && count->layout->type <= RDSL_U64;
    if (!is_integer || count->rank != 0 || count->access < RDSL_OUT || param->about.rank == 0)
        refuse(reader, "an impossible count for", param->about.name);
}

static void finish_variant(DirectiveReader *reader) {
    if (!has_seen(reader, DIRECTIVE_grid))
        refuse(reader, "no grid was given for", reader->kernel->signature.name);
    if (has_seen(reader, DIRECTIVE_cluster) && has_seen(reader, DIRECTIVE_barriers))
        refuse(reader, "both clusters and grid barriers were given for", reader->variant->entry);
}

static void begin_variant(DirectiveReader *reader, const char *entry, int block_size, Slot guard) {
    KernelDescription *kernel = reader->kernel;
    if (kernel->variant_count == MOST_NAMES) refuse(reader, "too many variants", NULL);
    reader->variant = APPEND(&reader->line, KernelVariant, kernel->variants, kernel->variant_count);
    *reader->variant = (KernelVariant){
        .entry = entry, .block_size = block_size, .guard = guard, .launches = new_slot(reader, 1)};
}

void rdsl_finish_kernel(DirectiveReader *reader) {
    const KernelDescription *kernel = reader->kernel;
    if (!kernel) return;
    if (!reader->variant) refuse(reader, "no variant was given for", kernel->signature.name);
    finish_variant(reader);
    for (size_t i = 0; i < kernel->size_count; i++)
        if (!kernel->sizes[i].declared)
            refuse(reader, "the kernel above never declared", kernel->sizes[i].name);
    for (size_t i = 0; i < kernel->signature.param_count; i++)
        if (parameter_at(kernel, i)->count_name) resolve_count(reader, (Parameter *)parameter_at(kernel, i));
}

static void read_kernel(DirectiveReader *reader) {
    LineReader *line = &reader->line;
    rdsl_module_info *info = &line->description->info;
    rdsl_finish_kernel(reader);
    KernelDescription *kernel = reader->kernel = rdsl_reader_alloc(line, sizeof *kernel);
    reader->variant = NULL;
    reader->let_count = 0;
    reader->seen = 0;
    kernel->signature.name = rdsl_reader_name(line, "");
    const char *entry = format_of(reader) == 1 ? rdsl_reader_name(line, "$%") : NULL;
    kernel->signature.block_size = (int)rdsl_reader_number(line, 1, MOST_BLOCK_SIZE);
    while (kernel->slot_count < FIXED_SLOTS) new_slot(reader, 0);
    if (entry) begin_variant(reader, entry, kernel->signature.block_size, new_slot(reader, 1));
    *APPEND(line, const rdsl_signature *, info->kernels, info->kernel_count) = &kernel->signature;
}

static void read_defaults(DirectiveReader *reader) {
    reader->kernel->defaults = rdsl_reader_string(&reader->line);
}

static void read_size(DirectiveReader *reader) {
    rdsl_signature *signature = &reader->kernel->signature;
    const char *name = declare_size(reader, rdsl_reader_name(&reader->line, ""))->name;
    *APPEND(&reader->line, const char *, signature->sizes, signature->size_count) = name;
}

static void read_dimension(DirectiveReader *reader, Parameter *param) {
    const char *word = rdsl_reader_word(&reader->line);
    if (param->about.rank == RDSL_MAX_RANK) refuse(reader, "too many dimensions for", param->about.name);
    ArrayDimension *dimension = &param->dimensions[param->about.rank];
    param->about.dimensions[param->about.rank++] = is_size(word) || is_literal(word) ? word : "?";
    if (!is_size(word)) {
        *dimension = (ArrayDimension){.slot = operand_from(reader, word), .size = -1};
        return;
    }
    size_t length = strcspn(word, "+-");
    const SizeName *size =
        use_size(reader, memcpy(rdsl_reader_alloc(&reader->line, length + 1), word, length));
    *dimension = (ArrayDimension){.slot = size->slot, .size = (int)(size - reader->kernel->sizes)};
    if (word[length])
        dimension->offset = rdsl_reader_number_in(&reader->line, word + length, -INT64_MAX, INT64_MAX);
}

static void read_param(DirectiveReader *reader) {
    static const char *const accesses[] = {
        [RDSL_VALUE] = "value", [RDSL_IN] = "in", [RDSL_OUT] = "out", [RDSL_INOUT] = "inout"};
    LineReader *line = &reader->line;
    rdsl_signature *signature = &reader->kernel->signature;
    if (signature->param_count == MOST_NAMES) refuse(reader, "too many parameters", NULL);
    Parameter *param = rdsl_reader_alloc(line, sizeof *param);
    param->size = param->about.counted_by = -1;
    param->about.name = rdsl_reader_name(line, "");
    param->about.access = (rdsl_access)read_keyword(reader, accesses, COUNT_OF(accesses));
    param->about.layout = read_type(reader);
    while (param->about.access != RDSL_VALUE && *line->rest) read_dimension(reader, param);
    if (param->about.access == RDSL_VALUE && param->about.layout->type == RDSL_I64) {
        SizeName *size = declare_size(reader, param->about.name);
        size->param = (int)signature->param_count;
        param->size = (int)(size - reader->kernel->sizes);
    }
    *APPEND(line, const rdsl_param *, signature->params, signature->param_count) = &param->about;
}

static void read_counted(DirectiveReader *reader) {
    Parameter *param = read_output(reader);
    param->count_name = rdsl_reader_word(&reader->line);
}

static void read_written(DirectiveReader *reader) {
    Parameter *param = read_output(reader);
    if (param->about.access != RDSL_OUT)
        refuse(reader, "expected an out parameter, but found", param->about.name);
    const char *condition = rdsl_reader_word(&reader->line);
    param->is_written = operand_from(reader, condition);
    param->about.wholly_written = strcmp(condition, "1") == 0;
}

static void read_default(DirectiveReader *reader) {
    rdsl_param *param = &read_known_param(reader)->about;
    const char *digits = rdsl_reader_word(&reader->line);
    size_t size = param->layout->size;
    if (param->access != RDSL_VALUE || strspn(digits, "0123456789abcdef") != 2 * size || digits[2 * size])
        refuse(reader, "an impossible default for", param->name);
    unsigned char *bytes = rdsl_reader_alloc(&reader->line, size);
    for (size_t at = 0; at < size; at++)
        bytes[at] = (unsigned char)strtol((char[]){digits[2 * at], digits[2 * at + 1], '\0'}, NULL, 16);
    param->default_value = bytes;
}

static void read_leading(DirectiveReader *reader) {
    Parameter *param = read_known_param(reader);
    if (!param->about.rank || param->dimensions[0].size < 0 || param->dimensions[0].offset)
        refuse(reader, "impossible leading axes for", param->about.name);
    param->about.has_leading_axes = 1;
}

static int declare_hidden(DirectiveReader *reader, const Parameter *param, const char *suffix) {
    char *name = rdsl_reader_alloc(&reader->line, strlen(param->about.name) + strlen(suffix) + 1);
    stpcpy(stpcpy(name, param->about.name), suffix);
    SizeName *size = declare_size(reader, name);
    size->is_hidden = reader->kernel->has_hidden_sizes = true;
    return (int)(size - reader->kernel->sizes);
}

static void read_strided(DirectiveReader *reader) {
    char suffix[] = ".stride0";
    Parameter *param = read_known_param(reader);
    if (param->about.rank < 2) refuse(reader, "impossible strides for", param->about.name);
    for (int i = 0; i < param->about.rank - 1; i++, suffix[strlen(".stride")]++)
        param->hidden[i] = declare_hidden(reader, param, suffix);
    param->about.is_strided = 1;
}

static void read_list(DirectiveReader *reader) {
    Parameter *param = read_known_param(reader);
    const rdsl_param *about = &param->about;
    if (about->rank != 1 || about->access == RDSL_OUT || about->layout->type == RDSL_STRUCT ||
        param->dimensions[0].offset || (param->dimensions[0].size < 0 && !is_literal(about->dimensions[0])))
        refuse(reader, "an impossible list for", about->name);
    param->hidden[0] = declare_hidden(reader, param, ".items");
    param->about.is_list = 1;
    reader->kernel->list_count++;
    reader->kernel->carrier.entry = "rdsl0_carry";
}

static void read_typed(DirectiveReader *reader) {
    const rdsl_module_info *info = &reader->line.description->info;
    rdsl_param *param = &read_known_param(reader)->about;
    const char *name = rdsl_reader_word(&reader->line);
    for (size_t i = 0; i < info->type_choice_count; i++)
        if (strcmp(name, info->type_choices[i]->name) == 0) param->type_choice = info->type_choices[i];
    if (!param->type_choice) refuse(reader, "unknown choice", name);
}

/* ---- A kernel's plan ---- */

static void read_variant(DirectiveReader *reader) {
    if (reader->variant)
        finish_variant(reader);
    else
        reader->common_let_count = reader->let_count;
    reader->let_count = reader->common_let_count;
    reader->seen = 0;
    const char *entry = rdsl_reader_name(&reader->line, "$%");
    int block_size = (int)rdsl_reader_number(&reader->line, 1, MOST_BLOCK_SIZE);
    begin_variant(reader, entry, block_size, read_operand(reader));
}

static void add_step(DirectiveReader *reader, PlanStep step) {
    PlanSteps *steps = reader->variant ? &reader->variant->steps : &reader->kernel->common;
    *APPEND(&reader->line, PlanStep, steps->items, steps->count) = step;
}

static void read_let(DirectiveReader *reader) {
    static const char *const names[] = {
#define OPERATION(id, name, operands, result) name,
#include "runtime/operations.def"
    };
    static const unsigned char operand_counts[] = {
#define OPERATION(id, name, operands, result) operands,
#include "runtime/operations.def"
    };
    const char *name = rdsl_reader_word(&reader->line);
    if (name[0] != '$') refuse(reader, "expected a $number, but found", name);
    rdsl_reader_number_in(&reader->line, name + 1, (int64_t)reader->let_count, (int64_t)reader->let_count);
    PlanStep step = {.kind = (StepKind)read_keyword(reader, names, COUNT_OF(names))};
    step.a = read_operand(reader);
    step.b = read_operand(reader);
    if (operand_counts[step.kind] == 3) step.c = read_operand(reader);
    step.result = new_slot(reader, 0);
    *APPEND(&reader->line, Slot, reader->lets, reader->let_count) = step.result;
    add_step(reader, step);
}

static void read_require(DirectiveReader *reader) {
    PlanStep step = {.kind = STEP_REQUIRE, .a = read_operand(reader)};
    step.message = rdsl_reader_string(&reader->line);
    if (*reader->line.rest) step.b = read_operand(reader);
    if (*reader->line.rest) step.c = read_operand(reader);
    add_step(reader, step);
}

static void read_shared(DirectiveReader *reader) {
    add_step(reader, (PlanStep){.kind = STEP_SHARED, .a = read_operand(reader)});
}

static void read_cluster(DirectiveReader *reader) {
    if (has_seen(reader, DIRECTIVE_grid)) refuse(reader, "a grid comes before", "cluster");
    reader->variant->has_clusters = true;
    add_step(reader, (PlanStep){.kind = STEP_CLUSTER, .a = read_operand(reader)});
}

static void read_grid(DirectiveReader *reader) {
    add_step(reader, (PlanStep){.kind = STEP_GRID, .a = read_operand(reader)});
}

static void read_barriers(DirectiveReader *reader) {
    /* Without a capacity, nothing could say whether the grid fits at once. */
    if (!has_seen(reader, DIRECTIVE_shared) || !has_seen(reader, DIRECTIVE_grid))
        refuse(reader, "too early for", "barriers");
    reader->variant->has_barriers = true;
}

static void read_early(DirectiveReader *reader) {
    reader->variant->may_start_early = true;
}
static void read_zeroed(DirectiveReader *reader) {
    reader->variant->zeroed = read_operand(reader);
}
static void read_workspace(DirectiveReader *reader) {
    reader->variant->workspace = read_operand(reader);
}
static void read_launches(DirectiveReader *reader) {
    reader->variant->launches = read_operand(reader);
}
static void read_fold(DirectiveReader *reader) {
    int index = param_named(reader, read_output(reader)->about.name);
    *APPEND(&reader->line, int, reader->variant->folds, reader->variant->fold_count) = index;
    reader->kernel->has_folds = true;
}

/* An i64 value may come from a shape and not from the call, so it is taken from the plan. */
static void read_param_arg(DirectiveReader *reader, EntryArg *arg) {
    arg->index = (uint32_t)param_named(reader, rdsl_reader_word(&reader->line));
    const Parameter *param = parameter_at(reader->kernel, arg->index);
    if (param->size >= 0) {
        arg->kind = ARG_PLAN;
        arg->index = reader->kernel->sizes[param->size].slot;
    } else if (param->about.access == RDSL_VALUE) {
        arg->kind = ARG_VALUE;
        arg->size = param->about.layout->size;
    }
}

static void read_arg(DirectiveReader *reader) {
    static const char *const kinds[] = {[ARG_ADDRESS] = "param",
                                        [ARG_PLAN] = "plan",
                                        [ARG_WORKSPACE] = "workspace",
                                        [ARG_STATUS] = "status",
                                        [ARG_STEP] = "step"};
    KernelDescription *kernel = reader->kernel;
    KernelVariant *variant = reader->variant;
    EntryArg arg = {.size = sizeof(int64_t), .offset = variant->arg_bytes};
    arg.kind = (EntryArgKind)read_keyword(reader, kinds, COUNT_OF(kinds));
    if (arg.kind == ARG_PLAN) arg.index = read_operand(reader);
    if (arg.kind == ARG_ADDRESS) read_param_arg(reader, &arg);
    variant->arg_bytes += (arg.size + sizeof(int64_t) - 1) / sizeof(int64_t) * sizeof(int64_t);
    if (variant->arg_bytes > MOST_ARG_BYTES) refuse(reader, "the entry's parameters are too large", NULL);
    if (variant->arg_bytes > kernel->most_arg_bytes) kernel->most_arg_bytes = variant->arg_bytes;
    *APPEND(&reader->line, EntryArg, variant->args, variant->arg_count) = arg;
}

static SourcePlace read_place(LineReader *line) {
    const Description *description = line->description;
    SourcePlace place = {.path = description->info.source};
    place.line = rdsl_reader_number(line, 0, UINT32_MAX);
    place.column = rdsl_reader_number(line, 0, UINT32_MAX);
    place.text = rdsl_reader_string(line);
    if (*line->rest && description->import_count)
        place.path =
            description->imports[rdsl_reader_number(line, 1, (int64_t)description->import_count) - 1];
    return place;
}

static void read_fault(DirectiveReader *reader) {
    LineReader *line = &reader->line;
    FaultSite *site = APPEND(line, FaultSite, reader->variant->faults, reader->variant->fault_count);
    *site = (FaultSite){.number = rdsl_reader_number(line, 1, UINT32_MAX)};
    site->place = read_place(line);
}

static void read_called(DirectiveReader *reader) {
    const KernelVariant *variant = reader->variant;
    if (!variant->fault_count) refuse(reader, "too early for", "called");
    FaultSite *site = &variant->faults[variant->fault_count - 1];
    SourcePlace call = read_place(&reader->line);
    *APPEND(&reader->line, SourcePlace, site->calls, site->call_count) = call;
}

/* ---- Lines ---- */

typedef struct Directive {
    void (*read)(DirectiveReader *reader);
    enum { ONCE, MANY } times;
    enum { MODULE, SIGNATURE, KERNEL, VARIANT } scope;
    int format;
} Directive;

void rdsl_read_directive(DirectiveReader *reader) {
#define DIRECTIVE_NAME(name, times, scope, format) #name,
#define DIRECTIVE_ROW(name, times, scope, format) {read_##name, times, scope, format},
    static const char *const names[] = {DIRECTIVES(DIRECTIVE_NAME)};
    static const Directive directives[] = {DIRECTIVES(DIRECTIVE_ROW)};
    unsigned id = read_keyword(reader, names, COUNT_OF(names));
    if (directives[id].format > format_of(reader)) refuse(reader, "unknown word", names[id]);
    if (directives[id].scope != MODULE && !reader->kernel)
        refuse(reader, "no kernel comes before", names[id]);
    if (directives[id].scope == VARIANT && !reader->variant)
        refuse(reader, "no variant comes before", names[id]);
    if (directives[id].scope == SIGNATURE && has_seen(reader, DIRECTIVE_variant))
        refuse(reader, "a variant comes before", names[id]);
    if (directives[id].times == ONCE && has_seen(reader, id)) refuse(reader, "a second", names[id]);
    if (id != DIRECTIVE_field) reader->open_struct = NULL;
    directives[id].read(reader);
    if (*reader->line.rest) refuse(reader, "unexpected", reader->line.rest);
    reader->seen |= UINT64_C(1) << id;
}
