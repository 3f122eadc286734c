#include "compiler/ir/copier.h"

/* Kept with the original, so that a copy costs nothing in proportion to the rest of the program. */
typedef struct Binding {
    uint32_t serial;
    struct Binding **owner, *previous;
    union {
        Value value;
        Storage *storage;
        Stmt *target;
    };
} Binding;

Copier new_copier(Builder *b) {
    return (Copier){.b = b, .serial = ++b->program->copier_count};
}

static Binding *bind(const Copier *copier, Binding **binding) {
    if (!*binding) {
        Program *program = copier->b->program;
        *binding = NEW(program->unit, Binding);
        **binding = (Binding){.owner = binding, .previous = program->bindings};
        program->bindings = *binding;
    }
    (*binding)->serial = copier->serial;
    return *binding;
}

void forget_bindings(Program *program) {
    for (; program->bindings; program->bindings = program->bindings->previous)
        *program->bindings->owner = NULL;
}

static bool is_bound(const Copier *copier, const Binding *binding) {
    return binding && binding->serial == copier->serial;
}

void bind_value(Copier *copier, Value original, Value copy) {
    bind(copier, &original.reg->binding)->value = copy;
}

void bind_values(Copier *copier, Values originals, Values copies) {
    for (uint32_t i = 0; i < originals.count; i++) bind_value(copier, originals.at[i], copies.at[i]);
}

void bind_storage(Copier *copier, Storage *original, Storage *copy) {
    bind(copier, &original->binding)->storage = copy;
}

void bind_target(Copier *copier, const Stmt *original, Stmt *copy) {
    bind(copier, &((Stmt *)original)->binding)->target = copy;
}

Value copied_value(const Copier *copier, Value original) {
    return original.reg && is_bound(copier, original.reg->binding) ? original.reg->binding->value : original;
}

Values copied_values(const Copier *copier, Values originals) {
    Values copies = {NEW_ARRAY(copier->b->program->unit, Value, originals.count), originals.count,
                     originals.count};
    for (uint32_t i = 0; i < originals.count; i++) copies.at[i] = copied_value(copier, originals.at[i]);
    return copies;
}

Storage *copied_storage(const Copier *copier, Storage *original) {
    return original && is_bound(copier, original->binding) ? original->binding->storage : original;
}

static void copy_declared_storage(Copier *copier, Storage *original) {
    Storage *copy = copy_of_storage(copier->b->program, original);
    copy->firsts = copied_storage(copier, copy->firsts);
    if (copy->is_dynamic) bind_value(copier, copy->dimensions[0], dynamic_length(copier->b, copy->element));
    for (uint32_t i = 0; i < copy->rank; i++) copy->dimensions[i] = copied_value(copier, copy->dimensions[i]);
    bind_storage(copier, original, copy);
}

static void copy_assignment(Copier *copier, Value original, Value value) {
    if (!is_bound(copier, original.reg->binding)) {
        Value copy = new_register(copier->b->program, original.type, REGISTER_VARIABLE, original.reg->name);
        copy.reg->is_per_item = true;
        bind_value(copier, original, copy);
    }
    build_assign(copier->b, copied_value(copier, original), value);
}

static void copy_pure(Copier *copier, const Stmt *stmt) {
    Value operands[3] = {0}, result = stmt->results.at[0];
    for (uint32_t i = 0; i < stmt->operands.count; i++)
        operands[i] = copied_value(copier, stmt->operands.at[i]);
    if (is_variable(result))
        copy_assignment(copier, result, operands[0]);
    else
        bind_value(
            copier, result,
            build_pure(copier->b, stmt->op, result.type, stmt->memory_type, operands, stmt->operands.count));
}

static void copy_effect(Copier *copier, const Stmt *stmt) {
    Builder *b = copier->b;
    Values operands = copied_values(copier, stmt->operands);
    if (stmt->op == OP_CHECK && same_value(operands.at[0], boolean(true))) return;
    if (stmt->op == OP_DECLARE) copy_declared_storage(copier, stmt->storage);
    Stmt *copy = build_stmt(b, stmt->op);
    uint32_t id = copy->id;
    *copy = *stmt;
    copy->id = id;
    copy->span = b->span;
    copy->next = NULL;
    copy->binding = NULL;
    copy->body = copy->otherwise = (Block){0};
    copy->operands = operands;
    if (stmt->iteration.count)
        copy->iteration = copier->drops_marks ? (Values){0} : copied_values(copier, stmt->iteration);
    if (copier->drops_marks) copy->variable_count = 0;
    copy->results = (Values){0};
    copy->storage = copied_storage(copier, stmt->storage);
    copy->room = copied_storage(copier, stmt->room);
    if (stmt->target && is_bound(copier, stmt->target->binding)) copy->target = stmt->target->binding->target;
    for (uint32_t i = 0; i < stmt->results.count; i++) {
        Value result = add_result(b, copy, stmt->results.at[i].type);
        result.reg->name = stmt->results.at[i].reg->name;
        bind_value(copier, stmt->results.at[i], result);
    }
    if (op_info[stmt->op].class != CLASS_CONTROL || stmt->op == OP_BREAK) return;
    bind_target(copier, stmt, copy);
    begin_body(b, copy);
    copy_block(copier, stmt->body);
    begin_else(b);
    copy_block(copier, stmt->otherwise);
    end_block(b);
}

static void copy_postponed_call(Copier *copier, const Stmt *call) {
    Builder *b = copier->b;
    uint32_t count = call->arrays->count;
    Storages arrays = {NEW_ARRAY(b->program->unit, Storage *, count), count, count};
    for (uint32_t i = 0; i < count; i++) arrays.at[i] = copied_storage(copier, call->arrays->at[i]);
    Values results = build_call(b, call->function, copied_values(copier, call->operands), arrays);
    for (uint32_t i = 0; i < results.count; i++)
        bind_value(copier, call->results.at[i], build_snapshot(b, results.at[i]));
}

/* Only for statements that a fault or an error may name, as it takes memory. */
static Span copied_span(Copier *copier, Span span) {
    if (!copier->call.call.end) return span;
    if (!copier->latest || copier->latest->inner != span.inlining) {
        Inlining *inlining = NEW(copier->b->program->unit, Inlining);
        *inlining = copier->call;
        inlining->inner = span.inlining;
        copier->latest = inlining;
    }
    span.inlining = copier->latest;
    return span;
}

void copy_stmt(Copier *copier, const Stmt *stmt) {
    Builder *b = copier->b;
    Span span = b->span;
    bool is_fast = b->is_fast, is_tally = b->is_tally, is_pure = op_info[stmt->op].class == CLASS_PURE;
    uint64_t steps = b->program->steps;
    if (stmt->span.end) b->span = is_pure ? stmt->span : copied_span(copier, stmt->span);
    b->is_fast = is_pure && stmt->is_fast;
    b->is_tally = stmt->is_tally;
    if (stmt->op == OP_SCOPE && stmt->function)
        copy_postponed_call(copier, stmt);
    else if (!copier->rewrite || !copier->rewrite(copier->context, stmt))
        (is_pure ? copy_pure : copy_effect)(copier, stmt);
    if (b->program->steps == steps) spend(b->program, FOLDED_STEPS, b->span);
    b->span = span;
    b->is_fast = is_fast;
    b->is_tally = is_tally;
}

static void keep_variable(Stmt *stmt, void *copier) {
    if (stmt->op == OP_MOVE && is_variable(stmt->results.at[0]))
        bind_value(copier, stmt->results.at[0], stmt->results.at[0]);
}

void keep_variables(Copier *copier, Block block) {
    walk(block, keep_variable, copier);
}

void copy_block(Copier *copier, Block block) {
    EACH_STMT (stmt, block) copy_stmt(copier, stmt);
}

Values build_call(Builder *b, const Function *function, Values arguments, Storages arrays) {
    Copier copier = new_copier(b);
    copier.call = (Inlining){function->name, b->span, NULL};
    for (uint32_t i = 0; i < function->parameters.count; i++)
        bind_value(&copier, function->parameters.at[i], build_snapshot(b, arguments.at[i]));
    for (uint32_t i = 0; i < function->placeholders.count; i++)
        bind_storage(&copier, function->placeholders.at[i], arrays.at[i]);
    copy_block(&copier, function->body);
    return copied_values(&copier, function->results);
}

Values postpone_call(Builder *b, const Function *function, Values arguments, Storages arrays) {
    Stmt *call = build_stmt(b, OP_SCOPE);
    call->function = function;
    call->arrays = NEW(b->program->unit, Storages);
    *call->arrays = arrays;
    add_operands(b, call, arguments);
    for (uint32_t i = 0; i < function->results.count; i++) add_result(b, call, function->results.at[i].type);
    return call->results;
}
