/* Marks the loads of arrays that their nest only reads. Barriers keep all writes apart from that nest, so an
 * array that an earlier loop wrote is as good as an input there. */
#include "compiler/passes/nests.h"

static void mark_load(Stmt *stmt, void *nest) {
    if (stmt->op != OP_LOAD) return;
    const Storage *array = stmt->storage;
    stmt->is_steady = array->rank && !array->reducer && array->kind != STORAGE_LOCAL &&
                      array->kind != STORAGE_SHARED && array->changes_in != nest;
}

static void mark_nest(Builder *b, Kernel *kernel, Stmt *nest) {
    (void)kernel;
    mark_changes(nest);
    walk(nest->body, mark_load, nest);
    block_append(b->block, nest);
}

static bool stores_to_array(const Stmt *stmt) {
    return stmt->op == OP_STORE && stmt->storage->rank &&
           (stmt->storage->kind == STORAGE_OUTPUT || stmt->storage->kind == STORAGE_GLOBAL);
}

static void mark_if_written(Stmt *stmt, void *written) {
    if (stmt->op == OP_LOAD) stmt->is_surely_written = has_storage(*(Storages *)written, stmt->storage);
}

/* `written` are the arrays that have been stored to wholly. */
static void follow_stores(Program *program, const Kernel *kernel, Block block, Storages written) {
    Unit *unit = program->unit;
    Builder planner = new_builder(program, &(Block){0});
    written.capacity = written.count; /* what it adds holds only here */
    EACH_STMT (stmt, block) {
        if (!is_parallel_loop(stmt)) {
            follow_stores(program, kernel, stmt->body, written);
            follow_stores(program, kernel, stmt->otherwise, written);
            continue;
        }
        walk(stmt->body, mark_if_written, &written);
        Storages stored = storages_without(unit, storages_where(unit, stmt->body, stores_to_array), written);
        spend(program, (uint64_t)(stored.count + written.count) * count_stmts(stmt->body), stmt->span);
        EACH (Storage *, array, stored)
            if (writes_every_element(&planner, kernel, stmt, *array)) PUSH(unit, written, *array);
    }
}

void mark_steady_loads(Program *program, Kernel *kernel) {
    if (kernel->is_thread_level) return;
    edit_nests(program, kernel, mark_nest);
    follow_stores(program, kernel, kernel->body, (Storages){0});
}
