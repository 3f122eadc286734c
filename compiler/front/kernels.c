/* A kernel's settings and parameters, and the order of its checks. */
#include "compiler/front/checker.h"
#include "compiler/front/legality.h"
#include "compiler/ir/notation.h"
#include "compiler/ir/plan.h"

#include <string.h>

/* ---- @config ---- */

/* The value as the command line would spell it, or NULL if it is invalid. */
static const char *spell_value(Checker *c, const rdslc_setting *setting, const Expr *expr) {
    bool takes_words = setting->choices && strcmp(setting->choices[0], "false") != 0;
    if (expr->kind == EXPR_NAME && (takes_words || !find_symbol(c, expr->word.name)))
        return expr->word.name->text;
    Operand operand = settle(c, check_value(c, expr));
    if (!operand.kind) return NULL;
    Value value = operand.leaves[0];
    if (!is_constant(value) || !is_in_domain(DOMAIN_BITS, operand.type->scalar))
        return quote(c, expr->span, "...");
    if (value.type == BOOL) return value.bits ? "true" : "false";
    return unit_format(c->unit, "%lld", (long long)integer_of(value));
}

/* Gives the expression of `threads`, which must wait for the sizes. */
static const Expr *check_config(Checker *c, Kernel *kernel, Config config) {
    const Expr *threads = NULL;
    Choices choices = {0};
    Words keys = {0};
    for (uint32_t i = 0; i < config.count; i++) {
        ConfigEntry entry = config.at[i];
        const rdslc_setting *setting = require_setting(c->unit, entry.key.name->text, entry.key.span);
        if (!setting) continue;
        if (!add_new_word(c, &keys, entry.key)) {
            ERROR(c, entry.key.span, "%s is set twice", setting->key);
            continue;
        }
        if (setting->stage == RDSLC_STAGE_SOURCE) {
            threads = entry.value;
            continue;
        }
        const char *value = spell_value(c, setting, entry.value);
        if (value) add_choice(c->unit, &choices, setting, value, entry.value->span);
    }
    for (uint32_t i = 0; i < c->overrides.count; i++) PUSH(c->unit, choices, c->overrides.at[i]);
    kernel->settings = settle_choices(c->unit, choices);
    return threads;
}

/* ---- Parameters ---- */

static Place make_value_parameter(Checker *c, Parameter *parameter, const Type *type) {
    parameter->type = type;
    for (uint32_t i = 0; i < type->leaf_count; i++) {
        RegisterKind kind = type->scalar == I64 ? REGISTER_PLANNED : REGISTER_TEMPORARY;
        Value leaf = new_register(c->program, loaded_scalar(type->leaves[i].scalar), kind, parameter->name);
        PUSH(c->unit, parameter->leaves, leaf);
    }
    return fixed_place(typed(type, parameter->leaves.at, parameter->span), "a parameter");
}

/* It is worked out before any parameter is declared, so it can name only consts. */
static Values check_default(Checker *c, const Member *member) {
    const Expr *expr = member->default_value;
    Shape shape = resolve_element(c, member->type);
    if (member->direction != DIRECTION_IN || member->type->is_array || shape.reducer) {
        ERROR(c, expr->span, "only a value can have a default, not an array or an output");
        if (shape.reducer) HINT(c, "an 'inout' accumulator starts from the value that the caller gives");
        return (Values){0};
    }
    Block work = {0}, *before = divert(c, &work);
    Operand value = coerce(c, check_value(c, expr), loaded_type(shape.type), "the default");
    divert(c, before);
    Values leaves = {0};
    add_leaves(c, &leaves, value);
    if (is_folded(value) && !has_op(work, OP_CHECK)) return leaves;
    ERROR(c, expr->span, "a default must be a constant");
    HINT(c, "use only literals, consts, operators and simple functions such as 'sqrt'");
    return (Values){0};
}

/* A list's length is set later. Its last dimension is the caller's count of items, for the schedule. */
static void make_list(Checker *c, Storage *list) {
    Field fields[] = {[LIST_FIRST] = {.type = scalar_type(I64)}, [LIST_LENGTH] = {.type = scalar_type(I64)}};
    list->table = new_storage(c->program, STORAGE_INPUT, list->name,
                              struct_type(c->unit, "row", fields, COUNT_OF(fields)));
    list->table->rank = 1;
    list->rank = LIST_RANK;
    list->dimensions[LIST_FIRST] = list->dimensions[LIST_LENGTH] = i64(1);
    list->dimensions[LIST_INDEX] = plan_input(c->program, unit_format(c->unit, "%s.items", list->name), I64);
    c->program->has_lists = true;
}

static Place make_parameter(Checker *c, Parameter *parameter, const Member *member) {
    static const StorageKind kinds[] = {
        [DIRECTION_IN] = STORAGE_INPUT, [DIRECTION_OUT] = STORAGE_OUTPUT, [DIRECTION_INOUT] = STORAGE_INOUT};
    Shape shape = resolve_element(c, member->type);
    if (!shape.type) return (Place){0};
    if (member->direction == DIRECTION_IN && shape.reducer) {
        ERROR(c, parameter->span, "an accumulator must be declared 'out' or 'inout'");
        HINT(c, "write 'out %s: %s'", parameter->name, quote(c, member->type->span, "..."));
    } else if (member->direction == DIRECTION_IN && !member->type->is_array) {
        return make_value_parameter(c, parameter, loaded_type(shape.type));
    } else if (member->direction == DIRECTION_OUT && shape.reducer && !member->type->is_array &&
               !has_identity(shape.reducer)) {
        ERROR(c, parameter->span, "'%s' needs a start value, as its reducer has no identity",
              parameter->name);
        HINT(c, "declare it 'inout', so that the caller gives one; or give the reducer an 'identity'");
    }
    if (!shape.reducer) parameter->choice = shape.choice;
    parameter->storage = make_storage(c, kinds[member->direction], member->word, member->type);
    if (parameter->storage && member->type->is_list) make_list(c, parameter->storage);
    return storage_place(parameter->storage, member->direction != DIRECTION_IN);
}

static Storage *check_count(Checker *c, const Storage *counted, uint32_t axis, const Expr *name) {
    if (axis || counted->kind == STORAGE_INPUT) {
        ERROR(c, name->span, "only the first dimension of an output can have a count");
        return NULL;
    }
    const Local *local = name->kind == EXPR_NAME ? find_local(c, name->word.name) : NULL;
    if (local && !local->place.kind) return NULL;
    Storage *count = local ? local->place.storage : NULL;
    if (count && !count->rank && is_integer(count->element->scalar)) return count;
    ERROR(c, name->span, "a count must name an integer output of this kernel");
    HINT(c, "declare 'out %s: sum<i64>'", quote(c, name->span, "count"));
    return NULL;
}

static bool is_leading_size(Checker *c, const Expr *dimension, Words sizes) {
    if (!dimension->is_leading) return false;
    EACH (Word, size, sizes)
        if (dimension->kind == EXPR_NAME && dimension->word.name == size->name) return true;
    ERROR(c, dimension->span, "leading axes need a size's name, which stands for their product");
    HINT(c, "write '[m..., n]f32', where 'm' is no const or parameter");
    return false;
}

static bool is_strided(const Program *program, const Storage *storage, const TypeExpr *type) {
    bool is_asked = type->is_strided;
    for (size_t i = 0; i < program->strided_count; i++)
        is_asked |= !strcmp(program->strided[i], storage->name);
    return is_asked && storage->rank > 1 && !storage->reducer;
}

/* Each is the dense stride and a padding, so that polynomials order the axes as they do a dense array's. */
static void plan_strides(Checker *c, Storage *storage) {
    Builder *b = at(c, storage->span);
    Value dense = i64(1);
    for (uint32_t d = storage->rank - 1; d-- > 0;) {
        Value given = plan_input(c->program, unit_format(c->unit, "%s.stride%u", storage->name, d), I64);
        dense = MUL(dense, storage->dimensions[d + 1]);
        storage->strides[d] = ADD(dense, SELECT(LT(given, 0), i64(0), SUB(given, dense)));
    }
}

static void measure_parameter(Checker *c, Parameter *parameter, const TypeExpr *type, Words sizes) {
    Storage *storage = type->is_list ? parameter->storage->table : parameter->storage;
    Exprs dimensions = type->dimensions;
    parameter->has_leading_axes = storage->rank && is_leading_size(c, dimensions.at[0], sizes);
    for (uint32_t i = 0; i < storage->rank; i++) {
        const Expr *dimension = dimensions.at[i];
        if (is_counted(dimension)) {
            storage->count = check_count(c, storage, i, dimension->operands.at[0]);
            dimension = dimension->operands.at[1];
        }
        storage->dimensions[i] = check_size(c, dimension);
    }
    if (is_strided(c->program, storage, type)) plan_strides(c, storage);
    storage->may_be_dense = !type->is_strided;
}

static void check_parameters(Checker *c, Kernel *kernel, Members members) {
    EACH (Member, member, members) {
        Parameter parameter = {.name = member->word.name->text, .span = member->word.span};
        if (member->default_value) parameter.defaults = check_default(c, member);
        PUSH(c->unit, kernel->parameters, parameter);
    }
    for (uint32_t i = 0; i < members.count; i++)
        declare_local(c, members.at[i].word, make_parameter(c, &kernel->parameters.at[i], &members.at[i]));
    Words sizes = declare_sizes(c, members, REGISTER_PLANNED, &kernel->sizes);
    for (uint32_t i = 0; i < members.count; i++)
        if (kernel->parameters.at[i].storage)
            measure_parameter(c, &kernel->parameters.at[i], members.at[i].type, sizes);
}

/* Passes walk a statement again for each branch around it, and several times for each loop. They also walk a
 * parallel loop, of `nest_size` statements, for each one inside it. */
static uint64_t steps_for_nesting(Block block, uint64_t each, uint64_t nest_size) {
    enum { BRANCH_STEPS = 16, LOOP_STEPS = 64 };
    uint64_t steps = 0;
    EACH_STMT (stmt, block) {
        steps += each + (is_parallel_loop(stmt) ? LOOP_STEPS * nest_size : 0);
        uint64_t inner = each + (stmt->op == OP_IF ? BRANCH_STEPS : LOOP_STEPS);
        uint64_t size = !nest_size && is_parallel_loop(stmt) ? count_stmts(stmt->body) : nest_size;
        steps += steps_for_nesting(stmt->body, inner, size) + steps_for_nesting(stmt->otherwise, inner, size);
    }
    return steps;
}

void check_kernel(Checker *c, Symbol *symbol) {
    const Declaration *declaration = &symbol->declaration;
    Program *program = c->program;
    swap_numbering(program, (Numbering){.plan = new_plan(c->unit)});
    Kernel *kernel = NEW(c->unit, Kernel);
    *kernel = (Kernel){.name = declaration->word.name->text, .span = declaration->word.span};
    PUSH(c->unit, program->kernels, kernel);
    const Expr *threads = check_config(c, kernel, declaration->config);

    Frame frame;
    enter_frame(c, &frame, symbol, &kernel->body, kernel->settings.fast_math);
    frame.kernel = kernel;
    check_parameters(c, kernel, declaration->members);
    if (threads) kernel->threads = check_size(c, threads);
    check_body(c, declaration->body);
    leave_frame(c);
    if (declaration->is_broken) return; /* the rules below need the whole body */

    spend(program, steps_for_nesting(kernel->body, 0, 0), kernel->span);
    kernel->is_thread_level = find_thread_level(kernel->body);
    check_storage_sizes(c->unit, kernel->body, kernel->settings.block_size);
    check_parallel_loops(program, kernel, c->has_lost_call);
    check_distinct_rules(program, kernel);
    check_uniformity(program, kernel);
    if (!unit_has_errors(c->unit)) verify_body(program, kernel->body, "check");
    kernel->numbering = swap_numbering(program, (Numbering){0});
}
