/* The rules that look at one statement at a time. */
#include "compiler/front/legality.h"

bool is_thread_level_call(const Stmt *stmt) {
    bool is_position = stmt->op >= OP_THREAD_IDX && stmt->op <= OP_GRID_SIZE;
    return is_position || stmt->is_broadcast ||
           (op_info[stmt->op].class == CLASS_COLLECTIVE && stmt->op != OP_ALL_REDUCE);
}

bool find_thread_level(Block body) {
    EACH_STMT (stmt, body) {
        if (is_parallel_loop(stmt)) continue;
        if (is_thread_level_call(stmt) || stmt->op == OP_ACCUMULATE) return true;
        if (find_thread_level(stmt->body) || find_thread_level(stmt->otherwise)) return true;
    }
    return false;
}

/* ---- Sizes ---- */

typedef struct SizeCheck {
    Unit *unit;
    uint32_t block_size;
} SizeCheck;

static void check_declared_size(Unit *unit, const Stmt *stmt) {
    const Storage *storage = stmt->storage;
    bool needs_constant = storage->kind != STORAGE_GLOBAL && !storage->is_dynamic;
    double bytes = storage->element->size;
    for (uint32_t i = 0; i < storage->rank; i++) {
        Value size = storage->dimensions[i];
        if (needs_constant ? !is_constant(size) || integer_of(size) < 0 : !is_planned(size)) {
            unit_error(unit, stmt->span, "the size of '%s' must be %s", storage->name,
                       needs_constant ? "a constant" : "known before the launch");
            if (needs_constant)
                unit_hint(unit, "an array whose size depends on the inputs is 'global', and stands before "
                                "the loops, with a row for each iteration that needs one");
            return;
        }
        if (needs_constant) bytes *= (double)integer_of(size);
    }
    if (bytes <= MAX_ARRAY_BYTES) return;
    unit_error(unit, stmt->span, "'%s' is too large: the limit for a '%s' array is %d KiB", storage->name,
               stmt->text, MAX_ARRAY_BYTES >> 10);
    unit_hint(unit, "declare it 'global'");
}

static void check_room(const SizeCheck *check, const Stmt *stmt) {
    const Storage *room = stmt->room;
    uint32_t warps = (check->block_size + WARP_SIZE - 1) / WARP_SIZE;
    if (room->kind != STORAGE_SHARED) {
        unit_error(check->unit, stmt->span, "the room for '%s' must be a 'shared' array", stmt->text);
    } else if (is_constant(room->dimensions[0]) && integer_of(room->dimensions[0]) < warps) {
        unit_error(check->unit, stmt->span,
                   "'%s' is too small: with block_size %u, '%s' needs %u elements, one for each warp",
                   room->name, check->block_size, stmt->text, warps);
        unit_hint(check->unit,
                  "32 elements serve any block; or leave it out, and the compiler finds the room");
    } else {
        return;
    }
    unit_note(check->unit, room->span, "'%s' is declared here", room->name);
}

static void check_size_of(Stmt *stmt, void *context) {
    const SizeCheck *check = context;
    if (stmt->op == OP_DECLARE) check_declared_size(check->unit, stmt);
    if (stmt->room) check_room(check, stmt);
}

void check_storage_sizes(Unit *unit, Block body, uint32_t block_size) {
    walk(body, check_size_of, &(SizeCheck){unit, block_size ? block_size : THREAD_LEVEL_BLOCK_SIZE});
}

/* ---- What one thread runs alone ---- */

static void find_parallel_part(Stmt *stmt, void *context) {
    const Stmt **found = context;
    bool is_common = stmt->op == OP_DECLARE && stmt->storage->kind != STORAGE_LOCAL;
    bool joins_threads = is_thread_level_call(stmt) || stmt->op == OP_ACCUMULATE || stmt->op == OP_ALL_REDUCE;
    bool selects = stmt->op == OP_DECLARE && stmt->reducer && stmt->reducer->places;
    if (!*found && (is_common || selects || joins_threads || is_parallel_loop(stmt))) *found = stmt;
    if (stmt->op == OP_DECLARE) stmt->storage->is_thread_own = stmt->storage->reducer != NULL;
}

bool check_sequential(Unit *unit, Block body, const char *what, Span use) {
    const Stmt *found = NULL;
    walk(body, find_parallel_part, (void *)&found);
    if (!found) {
        check_storage_sizes(unit, body, 0);
        return true;
    }
    unit_error(unit, found->span, "'%s' cannot be used in %s",
               found->reducer && found->reducer->places ? found->reducer->name : found->text, what);
    if (found->span.begin < use.begin || found->span.begin > use.end)
        unit_note(unit, use, "one thread works this out alone");
    return false;
}
