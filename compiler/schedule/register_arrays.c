/* The small arrays of a reducer's code whose indices are constants. The assembler gives registers to only a
 * few arrays of a kernel, and each copy of that code has its own. */
#include "compiler/schedule/mappings.h"

typedef struct Extent {
    const Storage *array;
    uint64_t count;
} Extent;

static bool needs_address(const Stmt *stmt, const void *context) {
    const Extent *extent = context;
    return stmt->storage == extent->array && stmt->op != OP_DECLARE &&
           (!is_constant(stmt->operands.at[0]) || stmt->operands.at[0].bits >= extent->count);
}

static bool fits_registers(const Storage *array, Value count) {
    const Type *element = array->element;
    for (uint32_t i = 0; i < element->leaf_count; i++)
        if (is_encoded(element->leaves[i].scalar)) return false;
    return array->kind == STORAGE_LOCAL && !array->reducer && is_constant(count) &&
           count.bits * element->leaf_count <= SINGLE_LEAVES;
}

Storages find_register_arrays(Builder *b, Block block) {
    Storages arrays = {0};
    Stmts declarations = stmts_with_op(b->program->unit, block, OP_DECLARE);
    EACH (Stmt *, declaration, declarations) {
        Storage *array = (*declaration)->storage;
        Value count = element_count(b, array);
        spend(b->program, count_stmts(block), array->span);
        if (fits_registers(array, count) && !any_stmt(block, needs_address, &(Extent){array, count.bits}))
            PUSH(b->program->unit, arrays, array);
    }
    return arrays;
}
