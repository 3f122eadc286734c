#include "compiler/ir/ir.h"

#include <string.h>

const OpInfo op_info[] = {
#define OP(id, name, class, plan_name) [OP_##id] = {name, CLASS_##class, plan_name},
#include "compiler/ir/ops.def"
#undef OP
};

void spend(Program *program, uint64_t steps, Span span) {
    program->steps += steps;
    if (program->steps > (uint64_t)MAX_OPERATIONS * OPERATION_STEPS)
        unit_fail(program->unit, span,
                  "the file is too large: compiling it passes the limit of %d operations", MAX_OPERATIONS);
}

Numbering swap_numbering(Program *program, Numbering next) {
    Numbering left = program->numbering;
    program->numbering = next;
    return left;
}

Value real(Scalar type, double number) {
    if (type == F32) {
        float narrow = (float)number;
        uint32_t bits;
        memcpy(&bits, &narrow, sizeof bits);
        return constant(F32, bits);
    }
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return constant(F64, bits);
}

int64_t integer_of(Value value) {
    return value.type == I32 ? (int32_t)value.bits : (int64_t)value.bits;
}

double real_of(Value value) {
    if (value.type == F32) {
        uint32_t bits = (uint32_t)value.bits;
        float narrow;
        memcpy(&narrow, &bits, sizeof narrow);
        return narrow;
    }
    double number;
    memcpy(&number, &value.bits, sizeof number);
    return number;
}

Values values_slice(Values values, uint32_t first, uint32_t count) {
    return (Values){count ? values.at + first : NULL, count, count};
}

Value new_register(Program *program, Scalar type, RegisterKind kind, const char *name) {
    Register *reg = NEW(program->unit, Register);
    reg->id = program->numbering.register_count++;
    reg->type = type;
    reg->kind = kind;
    reg->name = name;
    return register_value(reg);
}

Storage *new_storage(Program *program, StorageKind kind, const char *name, const Type *element) {
    Storage *storage = NEW(program->unit, Storage);
    *storage =
        (Storage){.id = program->numbering.storage_count++, .kind = kind, .name = name, .element = element};
    return storage;
}

Storage *copy_of_storage(Program *program, const Storage *original) {
    Storage *copy = NEW(program->unit, Storage);
    *copy = *original;
    copy->id = program->numbering.storage_count++;
    copy->binding = NULL;
    copy->accumulator = NULL;
    return copy;
}

void walk(Block block, void (*visit)(Stmt *stmt, void *context), void *context) {
    EACH_STMT (stmt, block) {
        visit(stmt, context);
        if (!has_children(stmt)) continue;
        walk(stmt->body, visit, context);
        walk(stmt->otherwise, visit, context);
    }
}

void walk_stmt(Stmt *stmt, void (*visit)(Stmt *stmt, void *context), void *context) {
    visit(stmt, context);
    walk(stmt->body, visit, context);
    walk(stmt->otherwise, visit, context);
}

bool any_stmt(Block block, bool (*test)(const Stmt *stmt, const void *context), const void *context) {
    EACH_STMT (stmt, block) {
        if (test(stmt, context)) return true;
        if (!has_children(stmt)) continue;
        if (any_stmt(stmt->body, test, context) || any_stmt(stmt->otherwise, test, context)) return true;
    }
    return false;
}

bool is_or_has(const Stmt *stmt, bool (*test)(const Stmt *stmt, const void *context), const void *context) {
    return test(stmt, context) || any_stmt(stmt->body, test, context) ||
           any_stmt(stmt->otherwise, test, context);
}

static void add_stmts(Unit *unit, Block block, bool (*test)(const Stmt *stmt, const void *context),
                      const void *context, Stmts *found) {
    EACH_STMT (stmt, block) {
        if (test(stmt, context)) PUSH(unit, *found, stmt);
        add_stmts(unit, stmt->body, test, context, found);
        add_stmts(unit, stmt->otherwise, test, context, found);
    }
}

Stmts stmts_where(Unit *unit, Block block, bool (*test)(const Stmt *stmt, const void *context),
                  const void *context) {
    Stmts found = {0};
    add_stmts(unit, block, test, context, &found);
    return found;
}

uint32_t count_stmts(Block block) {
    uint32_t count = 0;
    EACH_STMT (stmt, block)
        count += has_children(stmt) ? 1 + count_stmts(stmt->body) + count_stmts(stmt->otherwise) : 1;
    return count;
}

bool is_cheap_and_pure(const Stmt *stmt) {
    Op op = stmt->op;
    return op_info[op].class == CLASS_PURE && op != OP_DIV && op != OP_REM && op != OP_SQRT;
}

bool is_i64_division(const Stmt *stmt) {
    return (stmt->op == OP_DIV || stmt->op == OP_REM) && stmt->results.at[0].type == I64;
}

bool is_parallel_loop(const Stmt *stmt) {
    return stmt->op == OP_FORALL || stmt->op == OP_RUNS;
}

static bool is_op(const Stmt *stmt, const void *op) {
    return stmt->op == *(const Op *)op;
}
bool has_op(Block block, Op op) {
    return any_stmt(block, is_op, &op);
}
Stmts stmts_with_op(Unit *unit, Block block, Op op) {
    return stmts_where(unit, block, is_op, &op);
}
bool has_ragged_range(const Stmt *stmt, const void *context) {
    (void)context;
    return is_parallel_loop(stmt) && !has_planned_range(stmt);
}

bool has_parallel_loop(Block block) {
    return has_op(block, OP_FORALL) || has_op(block, OP_RUNS);
}

void block_extend(Block *block, Block more) {
    if (!more.first) return;
    *(block->last ? &block->last->next : &block->first) = more.first;
    block->last = more.last;
}

bool is_access(const Stmt *stmt) {
    Op op = stmt->op;
    return op == OP_LOAD || op == OP_STORE || op == OP_FEED || op == OP_ACCUMULATE || op == OP_GRID_REDUCE;
}

void forget_loop_variables(Stmt *stmt) {
    stmt->iteration =
        values_slice(stmt->iteration, stmt->variable_count, stmt->iteration.count - stmt->variable_count);
    stmt->variable_count = 0;
}

Value past_moves(Value value) {
    const Stmt *move;
    while ((move = definition_of(value)) && move->op == OP_MOVE && !is_variable(move->operands.at[0]))
        value = move->operands.at[0];
    return value;
}

const Stmt *origin_of(Value value) {
    return definition_of(past_moves(value));
}

bool is_steady_expression(const Stmt *stmt) {
    return is_steady_load(stmt) || op_info[stmt->op].class == CLASS_PURE;
}

bool is_same_operation(const Stmt *x, const Stmt *y) {
    return x->op == y->op && x->memory_type == y->memory_type && x->is_fast == y->is_fast &&
           x->storage == y->storage && x->first_leaf == y->first_leaf && x->neighbours == y->neighbours &&
           x->operands.count == y->operands.count;
}

bool has_stmt(Stmts stmts, const Stmt *stmt) {
    EACH (Stmt *, listed, stmts)
        if (*listed == stmt) return true;
    return false;
}

bool has_storage(Storages storages, const Storage *storage) {
    for (uint32_t i = 0; i < storages.count; i++)
        if (storages.at[i] == storage) return true;
    return false;
}

static void set_listed(Storages storages, bool is_listed) {
    for (uint32_t i = 0; i < storages.count; i++) storages.at[i]->is_listed = is_listed;
}

static void add_storages(Unit *unit, Block block, bool (*test)(const Stmt *stmt), Storages *found) {
    EACH_STMT (stmt, block) {
        if (stmt->storage && !stmt->storage->is_listed && test(stmt)) {
            stmt->storage->is_listed = true;
            PUSH(unit, *found, stmt->storage);
        }
        add_storages(unit, stmt->body, test, found);
        add_storages(unit, stmt->otherwise, test, found);
    }
}

Storages storages_where(Unit *unit, Block block, bool (*test)(const Stmt *stmt)) {
    Storages found = {0};
    add_storages(unit, block, test, &found);
    set_listed(found, false);
    return found;
}

Storages storages_without(Unit *unit, Storages storages, Storages unwanted) {
    Storages rest = {0};
    set_listed(unwanted, true);
    for (uint32_t i = 0; i < storages.count; i++)
        if (!storages.at[i]->is_listed) PUSH(unit, rest, storages.at[i]);
    set_listed(unwanted, false);
    return rest;
}

bool is_grid_scalar(const Storage *storage) {
    return storage->reducer && storage->rank == 0 && !storage->is_thread_own;
}

bool reduces_narrow_integers(const Storage *storage) {
    return is_integer(storage->written) && scalar_size(storage->written) < 4;
}

bool declares(const Stmt *stmt, const void *storage) {
    return stmt->op == OP_DECLARE && stmt->storage == storage;
}

bool feeds_exact_scalar(const Stmt *stmt, const void *unused) {
    (void)unused;
    return is_feed(stmt) && !stmt->storage->rank && stmt->storage->reducer->kind == REDUCER_EXACT_SUM;
}

bool feeds_bins(const Stmt *stmt) {
    return stmt->sink == SINK_BINS;
}

bool declares_distinct(const Stmt *stmt) {
    return stmt->op == OP_DECLARE && stmt->storage->firsts;
}

bool assigns(const Stmt *stmt, const void *variable) {
    return stmt->results.count && stmt->results.at[0].reg == variable;
}

bool names_storage(const Stmt *stmt, const void *storage) {
    return stmt->storage == storage;
}

bool feeds_storage(const Stmt *stmt, const void *storage) {
    return stmt->op == OP_FEED && stmt->storage == storage;
}

bool stores_to(const Stmt *stmt, const void *storage) {
    return stmt->op == OP_STORE && stmt->storage == storage;
}

bool is_feed(const Stmt *stmt) {
    return stmt->op == OP_FEED || stmt->op == OP_ACCUMULATE;
}

static bool is_running_read(const Stmt *stmt, const void *context) {
    (void)context;
    return stmt->is_running;
}

bool has_running_read(Block block) {
    return any_stmt(block, is_running_read, NULL);
}

bool is_flat(const Stmt *loop) {
    return loop->op == OP_FORALL && !has_parallel_loop(loop->body);
}

bool has_planned_range(const Stmt *loop) {
    return loop->op != OP_RUNS && is_planned(loop->operands.at[0]) && is_planned(loop->operands.at[1]);
}
