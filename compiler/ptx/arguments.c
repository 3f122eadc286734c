#include "compiler/ir/plan.h"
#include "compiler/ptx/ptx.h"

typedef struct Collector {
    Unit *unit;
    const Kernel *kernel;
    bool *is_seen; /* by register */
    Arguments arguments;
} Collector;

static const Parameter *parameter_of(const Kernel *kernel, Value value) {
    EACH (Parameter, parameter, kernel->parameters) {
        const Storage *storage = parameter->storage;
        if (storage && same_value((storage->table ? storage->table : storage)->address, value))
            return parameter;
        EACH (Value, leaf, parameter->leaves)
            if (same_value(*leaf, value)) return parameter;
    }
    return NULL;
}

static void collect(Stmt *stmt, void *context) {
    Collector *c = context;
    EACH (Value, operand, stmt->operands) {
        const Register *reg = operand->reg;
        bool is_given =
            reg && (reg->kind == REGISTER_PLANNED || (reg->kind == REGISTER_TEMPORARY && !reg->definition));
        if (!is_given || c->is_seen[reg->id]) continue;
        const Parameter *parameter = reg->definition ? NULL : parameter_of(c->kernel, *operand);
        c->is_seen[reg->id] = true;
        if (parameter)
            EACH (Value, leaf, parameter->leaves) c->is_seen[leaf->reg->id] = true;
        PUSH(c->unit, c->arguments, ((Argument){parameter, *operand}));
    }
}

static Arguments collect_all(const Program *program, const Kernel *kernel, const Launch *launch) {
    Collector c = {
        program->unit, kernel, NEW_ARRAY(program->unit, bool, program->numbering.register_count), {0}};
    walk(launch->body, collect, &c);
    return c.arguments;
}

static uint64_t count_bytes(Arguments arguments) {
    uint64_t bytes = 0;
    EACH (Argument, argument, arguments)
        bytes += argument->parameter && !argument->parameter->storage
                     ? align_up(argument->parameter->type->size, 8)
                     : 8;
    return bytes;
}

Arguments find_arguments(Program *program, const Kernel *kernel, Launch *launch) {
    enum { MAX_BYTES = 4096 };
    static const uint32_t kept[] = {MAX_BYTES / 8 / 2, 0};
    Arguments arguments = collect_all(program, kernel, launch);
    for (size_t i = 0; i < COUNT_OF(kept) && count_bytes(arguments) > MAX_BYTES; i++) {
        unplan(program, &launch->body, kept[i]);
        arguments = collect_all(program, kernel, launch);
    }
    if (count_bytes(arguments) > MAX_BYTES)
        unit_error(program->unit, kernel->span, "the parameters and sizes of '%s' pass the limit of %d bytes",
                   kernel->name, MAX_BYTES);
    return arguments;
}
