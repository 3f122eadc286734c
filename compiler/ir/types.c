#include "compiler/ir/types.h"

#define SCALAR(id, spelling, bytes)                                                                          \
    [id] = {.name = (spelling),                                                                              \
            .scalar = (id),                                                                                  \
            .size = (bytes),                                                                                 \
            .alignment = (bytes),                                                                            \
            .leaf_count = 1,                                                                                 \
            .leaves = (const Leaf[]){{id, 0}}}

static const Type scalar_types[] = {
    [VOID] = {.name = "nothing", .alignment = 1},
    SCALAR(BOOL, "bool", 1),
    SCALAR(I32, "i32", 4),
    SCALAR(U32, "u32", 4),
    SCALAR(I64, "i64", 8),
    SCALAR(U64, "u64", 8),
    SCALAR(F32, "f32", 4),
    SCALAR(F64, "f64", 8),
    SCALAR(I8, "i8", 1),
    SCALAR(U8, "u8", 1),
    SCALAR(I16, "i16", 2),
    SCALAR(U16, "u16", 2),
    SCALAR(F16, "f16", 2),
    SCALAR(BF16, "bf16", 2),
};

const Type *scalar_type(Scalar scalar) {
    return &scalar_types[scalar];
}
const char *scalar_name(Scalar scalar) {
    return scalar_types[scalar].name;
}
uint32_t scalar_size(Scalar scalar) {
    return scalar_types[scalar].size;
}

Scalar loaded_scalar(Scalar scalar) {
    if (scalar < I8) return scalar;
    return is_float(scalar) ? F32 : I32;
}

bool is_encoded(Scalar scalar) {
    return scalar == BOOL || scalar == F16 || scalar == BF16;
}
bool is_float(Scalar scalar) {
    return scalar == F32 || scalar == F64 || scalar == F16 || scalar == BF16;
}
bool is_integer(Scalar scalar) {
    return scalar > BOOL && !is_float(scalar);
}
bool is_signed(Scalar scalar) {
    return scalar == I8 || scalar == I16 || scalar == I32 || scalar == I64;
}

uint32_t align_up(uint32_t size, uint32_t alignment) {
    return (size + alignment - 1) / alignment * alignment;
}

const Type *struct_type(Unit *unit, const char *name, const Field *fields, uint32_t field_count) {
    Type *type = NEW(unit, Type);
    Field *placed = NEW_ARRAY(unit, Field, field_count);
    LIST(Leaf) leaves = {0};
    *type = (Type){.name = name, .alignment = 1, .field_count = field_count, .fields = placed};
    for (uint32_t i = 0; i < field_count; i++) {
        const Type *member = fields[i].type;
        uint32_t offset = align_up(type->size, member->alignment);
        placed[i] = (Field){fields[i].name, member, offset, leaves.count};
        for (uint32_t j = 0; j < member->leaf_count; j++)
            PUSH(unit, leaves, ((Leaf){member->leaves[j].scalar, offset + member->leaves[j].offset}));
        type->size = offset + member->size;
        if (member->alignment > type->alignment) type->alignment = member->alignment;
    }
    type->size = align_up(type->size, type->alignment);
    type->leaves = leaves.at;
    type->leaf_count = leaves.count;
    return type;
}
