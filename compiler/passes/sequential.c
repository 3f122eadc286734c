/* Outside a forall every thread runs each statement, so a loop that reads what it stores would need two
 * barriers in each iteration. Such a loop becomes the one iteration of a forall, which leaves its variables
 * for all to read. */
#include "compiler/passes/effects.h"
#include "compiler/passes/slices.h"

typedef struct Isolator {
    Program *program;
    bool *is_declared; /* by register: a variable that the statements before the loop have set */
    Values exported;
} Isolator;

/* Each thread has its own copy of a `var` array, and each block of a `shared` one. An accumulator that a
 * forall feeds cannot be read in it. */
static bool needs_all_threads(const Stmt *stmt, const void *context) {
    const Stmt *loop = context;
    const Storage *storage = stmt->storage;
    if (!storage) return false;
    if (storage->kind == STORAGE_SHARED ||
        (stmt->op == OP_DECLARE && (storage->reducer || storage->kind != STORAGE_LOCAL)))
        return true;
    if (storage->reducer) return stmt->op == OP_LOAD && storage->changes_in == loop;
    return storage->kind == STORAGE_LOCAL && has_outside_effect(stmt, loop);
}

static bool should_isolate(Program *program, Stmt *loop) {
    if ((loop->op != OP_FOR && loop->op != OP_LOOP) || loop->is_deep || !is_scalar(loop) || escapes(loop))
        return false;
    Effects effects = {0};
    mark_changes(loop);
    if (any_stmt(loop->body, needs_all_threads, loop)) return false;
    add_effects_of(program, &effects, loop);
    return effects_conflict(program, effects, effects);
}

static void move_into_forall(Stmt *stmt, void *context) {
    Isolator *isolator = context;
    stmt->is_exclusive = stmt->op == OP_FEED && stmt->storage->rank;
    stmt->is_once = false;
    if (stmt->op != OP_MOVE || !is_variable(stmt->results.at[0]) ||
        !isolator->is_declared[stmt->results.at[0].reg->id])
        return;
    EACH (Value, known, isolator->exported)
        if (same_value(*known, stmt->results.at[0])) return;
    PUSH(isolator->program->unit, isolator->exported, stmt->results.at[0]);
}

static void isolate(Builder *b, Isolator *isolator, Stmt *loop) {
    Storages exports = {0};
    isolator->exported = (Values){0};
    walk(loop->body, move_into_forall, isolator);
    begin_range(b, OP_FORALL, i64(0), i64(1))->is_isolated = true;
    block_append(b->block, loop);
    EACH (Value, variable, isolator->exported) {
        PUSH(b->program->unit, exports,
             new_storage(b->program, STORAGE_GLOBAL, "variable", scalar_type(variable->type)));
        add_operand(b, access_at(b, OP_STORE, exports.at[exports.count - 1], i64(0)), *variable);
    }
    end_block(b);
    for (uint32_t i = 0; i < exports.count; i++)
        SET(isolator->exported.at[i],
            add_result(b, access_at(b, OP_LOAD, exports.at[i], i64(0)), isolator->exported.at[i].type));
}

/* One thread runs the kernel's scalar tail as it is. */
static void isolate_in(Isolator *isolator, Block *block, const Stmt *tail) {
    Builder b = new_builder(isolator->program, block);
    bool is_in_tail = false;
    EACH_TAKEN (stmt, block) {
        is_in_tail |= stmt == tail;
        b.span = stmt->span;
        if (!is_in_tail && should_isolate(isolator->program, stmt)) {
            isolate(&b, isolator, stmt);
            continue;
        }
        if (stmt->op == OP_MOVE && is_variable(stmt->results.at[0]))
            isolator->is_declared[stmt->results.at[0].reg->id] = true;
        block_append(block, stmt);
        if (is_in_tail || is_parallel_loop(stmt)) continue;
        isolate_in(isolator, &stmt->body, NULL);
        isolate_in(isolator, &stmt->otherwise, NULL);
    }
}

void isolate_sequential_loops(Program *program, Kernel *kernel) {
    Isolator isolator = {.program = program,
                         .is_declared = NEW_ARRAY(program->unit, bool, program->numbering.register_count)};
    isolate_in(&isolator, &kernel->body, start_of_scalar_end(kernel->body));
}
