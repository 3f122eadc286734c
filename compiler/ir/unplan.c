/* Has the device work out planned values, where a launch's arguments have no room for them all. */
#include "compiler/ir/notation.h"
#include "compiler/ir/plan.h"

typedef struct Unplanner {
    Builder *b;
    Value *values; /* by register: what stands for it */
    uint32_t kept; /* how many more may stay planned */
} Unplanner;

/* The plan's operations are defined for all operands, which some of the device's are not. */
static Value build_as_planned(Builder *b, Op op, Scalar type, const Value *operands, uint32_t count) {
    Value x = operands[0], y = operands[1];
    if (op == OP_DIV || op == OP_REM) {
        Value is_usual = AND(NE(y, 0), NE(y, -1)), result = BINARY(op, x, SELECT(is_usual, y, i64(1)));
        return op == OP_DIV ? SELECT(is_usual, result, MUL(x, y)) : result;
    }
    if (op == OP_SHL || op == OP_SHR) {
        Value is_usual = LE(AS(U64, y), 63), result = BINARY(op, x, SELECT(is_usual, y, i64(63)));
        return op == OP_SHL ? SELECT(is_usual, result, i64(0)) : result;
    }
    if (op != OP_MUL_SATURATED) return build_pure(b, op, type, VOID, operands, count);
    x = AS(U64, MAX(x, 0));
    y = AS(U64, MAX(y, 0));
    Value most = AS(U64, MUL_SATURATED(i64(INT64_MAX), INT64_MAX));
    return AS(I64, SELECT(EQ(BINARY(OP_MUL_HIGH, x, y), 0), MIN(MUL(x, y), most), most));
}

static bool is_derived(Value value) {
    return value.reg && is_planned(value) && value.reg->definition;
}

static Value unplanned(Unplanner *u, Value value) {
    if (!is_derived(value)) return value;
    Value *known = &u->values[value.reg->id], operands[3] = {0};
    if (known->type) return *known;
    const Stmt *stmt = value.reg->definition;
    for (uint32_t i = 0; i < stmt->operands.count; i++) operands[i] = unplanned(u, stmt->operands.at[i]);
    return *known = build_as_planned(u->b, stmt->op, value.type, operands, stmt->operands.count);
}

static void unplan_operands(Stmt *stmt, void *context) {
    Unplanner *u = context;
    EACH (Value, operand, stmt->operands) {
        if (u->kept && is_derived(*operand) && !u->values[operand->reg->id].type) {
            u->values[operand->reg->id] = *operand;
            u->kept--;
        }
        *operand = unplanned(u, *operand);
    }
}

void unplan(Program *program, Block *body, uint32_t kept) {
    Block first = {0};
    Builder b = new_builder(program, &first);
    struct PlanTable *plan = program->numbering.plan;
    program->numbering.plan = NULL;
    walk(*body, unplan_operands,
         &(Unplanner){&b, NEW_ARRAY(program->unit, Value, program->numbering.register_count), kept});
    program->numbering.plan = plan;
    block_extend(&first, *body);
    *body = first;
}
