/* Store-to-load forwarding within an iteration. A loop that reads back what it has just stored, as a norm of
 * a residual does, can then load ahead and store behind like any other. */
#include "compiler/passes/slices.h"

enum { MAX_STORES = 8 };

/* The latest stores that are sure to have run, and that nothing has overwritten. */
typedef struct Stores {
    const Stmt *at[MAX_STORES];
    uint32_t count;
} Stores;

static bool is_plain_access(const Stmt *stmt, Op op) {
    if (stmt->op != op || stmt->storage->reducer || stmt->storage->kind == STORAGE_LOCAL ||
        stmt->storage->kind == STORAGE_SHARED || !stmt->storage->rank)
        return false;
    EACH (Value, operand, stmt->operands)
        if (is_variable(*operand)) return false;
    return true;
}

static bool covers(Unit *unit, const Stmt *store, const Stmt *load) {
    uint32_t rank = load->operands.count;
    if (store->storage != load->storage || store->first_leaf > load->first_leaf ||
        store->first_leaf + store->operands.count - rank < load->first_leaf + load->results.count)
        return false;
    for (uint32_t d = 0; d < rank; d++)
        if (difference_of(unit, store->operands.at[d], load->operands.at[d]).count) return false;
    return true;
}

static void take_stored(Builder *b, const Stmt *store, const Stmt *load) {
    b->span = load->span;
    for (uint32_t i = 0; i < load->results.count; i++) {
        uint32_t leaf = load->first_leaf + i;
        Value stored = build_convert(b, load->storage->element->leaves[leaf].scalar,
                                     store->operands.at[load->operands.count + leaf - store->first_leaf]);
        give_value(b, load->results.at[i], stored);
    }
}

static void forget_changed(Stmt *stmt, void *context) {
    Stores *stores = context;
    for (uint32_t i = 0; stmt->op != OP_LOAD && i < stores->count; i++)
        if (stores->at[i]->storage == stmt->storage) stores->at[i--] = stores->at[--stores->count];
}

static void forward_in(Program *program, Block *block, Stores stores, bool is_in_forall) {
    Builder b = new_builder(program, block);
    EACH_TAKEN (stmt, block) {
        const Stmt *source = NULL;
        for (uint32_t i = 0; i < stores.count && is_plain_access(stmt, OP_LOAD); i++)
            if (covers(program->unit, stores.at[i], stmt)) source = stores.at[i];
        if (source) {
            take_stored(&b, source, stmt);
            continue;
        }
        Stores inherited = stmt->op == OP_IF || stmt->op == OP_SCOPE ? stores : (Stores){0};
        forward_in(program, &stmt->body, inherited, is_in_forall || is_parallel_loop(stmt));
        forward_in(program, &stmt->otherwise, inherited, is_in_forall);
        if (stores.count) walk_stmt(stmt, forget_changed, &stores);
        if (is_in_forall && is_plain_access(stmt, OP_STORE) && stores.count < MAX_STORES)
            stores.at[stores.count++] = stmt;
        block_append(block, stmt);
    }
}

void forward_stores(Program *program, Kernel *kernel) {
    if (!kernel->is_thread_level) forward_in(program, &kernel->body, (Stores){0}, false);
}
