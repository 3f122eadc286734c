#include "compiler/ir/range.h"

enum { MAX_STEPS = 10 };

/* Small enough that a few of them, added to a length, cannot wrap. */
#define MAX_OFFSET (INT64_C(1) << 40)

/* base + offset, where `base` is a planned register or NULL. */
typedef struct Bound {
    bool is_known;
    const Register *base;
    int64_t offset;
} Bound;

typedef struct Range {
    Bound least, greatest;
} Range;

static Range between(int64_t least, int64_t greatest) {
    return (Range){{true, NULL, least}, {true, NULL, greatest}};
}
static bool is_number(Bound bound) {
    return bound.is_known && !bound.base;
}
static bool is_natural(Range range) {
    return is_number(range.least) && range.least.offset >= 0 && range.greatest.is_known;
}

static bool is_small(Value value) {
    bool is_whole =
        is_constant(value) && !is_float(value.type) && (value.type != U64 || integer_of(value) >= 0);
    return is_whole && integer_of(value) > -MAX_OFFSET && integer_of(value) < MAX_OFFSET;
}

static Range shifted(Range range, int64_t amount) {
    range.least.offset += amount;
    range.greatest.offset += amount;
    return range;
}

static Range range_in_memory(Scalar type) {
    if (!is_integer(type) || scalar_size(type) > 2) return (Range){0};
    int64_t limit = INT64_C(1) << (8 * scalar_size(type) - is_signed(type));
    return between(is_signed(type) ? -limit : 0, limit - 1);
}

static Range range_of(Value value, int steps);

static Range range_of_conversion(Value source, Scalar type, int steps) {
    if (source.type == BOOL) return between(0, 1);
    if (!is_integer(source.type) || !is_integer(type)) return (Range){0};
    Range range = range_of(source, steps);
    bool fits = is_number(range.least) && is_number(range.greatest) && range.greatest.offset <= INT32_MAX &&
                range.least.offset >= (is_signed(type) ? INT32_MIN : 0);
    return fits ? range : (Range){0};
}

static Range range_of_result(const Stmt *stmt, Value value, int steps) {
    const Value *in = stmt->operands.at;
    uint32_t position = 0;
    while (stmt->results.at[position].reg != value.reg) position++;
    switch (stmt->op) {
    case OP_FOR:
    case OP_FORALL:
        return (Range){range_of(in[0], steps).least, shifted(range_of(in[1], steps), -1).greatest};
    case OP_MOVE: return range_of(in[0], steps);
    case OP_AXIS: return (Range){{true, NULL, 0}, shifted(range_of(in[2], steps), -1).greatest};
    case OP_RUNS: {
        Bound length = range_of(stmt->storage->dimensions[0], steps).greatest;
        return shifted((Range){{true, NULL, 1}, length}, position == 2 ? 0 : -1);
    }
    case OP_ADD:
    case OP_SUB:
        if (value.type != I64) break;
        if (is_small(in[1]))
            return shifted(range_of(in[0], steps),
                           stmt->op == OP_ADD ? integer_of(in[1]) : -integer_of(in[1]));
        if (is_small(in[0]) && stmt->op == OP_ADD) return shifted(range_of(in[1], steps), integer_of(in[0]));
        break;
    case OP_AND:
        if (is_small(in[1]) && integer_of(in[1]) >= 0) return between(0, integer_of(in[1]));
        break;
    case OP_REM:
        if (is_small(in[1]) && integer_of(in[1]) > 0 &&
            (!is_signed(value.type) || is_natural(range_of(in[0], steps))))
            return between(0, integer_of(in[1]) - 1);
        break;
    case OP_SELECT:
        if (is_small(in[1]) && is_small(in[2])) {
            int64_t x = integer_of(in[1]), y = integer_of(in[2]);
            return x < y ? between(x, y) : between(y, x);
        }
        break;
    case OP_BITCAST:
    case OP_CONVERT: return range_of_conversion(in[0], value.type, steps);
    case OP_LOAD:
        if (stmt->neighbours) break; /* its results are words, which may hold several items */
        return range_in_memory(stmt->storage->element->leaves[stmt->first_leaf + position].scalar);
    default: break;
    }
    return (Range){0};
}

static Range range_of(Value value, int steps) {
    if (is_small(value)) return between(integer_of(value), integer_of(value));
    if (!value.reg || is_variable(value) || steps == 0) return (Range){0};
    const Stmt *stmt = value.reg->definition;
    Range range = stmt ? range_of_result(stmt, value, steps - 1) : (Range){0};
    bool is_exact = range.greatest.is_known && stmt && (stmt->op == OP_ADD || stmt->op == OP_SUB) &&
                    range.least.base == range.greatest.base && range.least.offset == range.greatest.offset;
    return is_planned(value) && !is_exact ? (Range){{true, value.reg, 0}, {true, value.reg, 0}} : range;
}

bool is_surely_natural(Value index) {
    return is_natural(range_of(index, MAX_STEPS));
}

bool is_surely_less(Value index, Value length) {
    Range range = range_of(index, MAX_STEPS);
    Bound limit = range_of(length, MAX_STEPS).least;
    return is_number(range.least) && range.greatest.is_known && limit.is_known &&
           range.greatest.base == limit.base && range.greatest.offset < limit.offset;
}

bool is_surely_between(Value value, int64_t least, int64_t greatest) {
    Range range = range_of(value, MAX_STEPS);
    return is_number(range.least) && is_number(range.greatest) && range.least.offset >= least &&
           range.greatest.offset <= greatest;
}

Value before_widening(Value wide) {
    const Stmt *conversion = wide.reg && wide.reg->kind == REGISTER_TEMPORARY ? wide.reg->definition : NULL;
    if (!conversion || conversion->op != OP_CONVERT || !is_integer(wide.type) || scalar_size(wide.type) != 8)
        return (Value){0};
    Value narrow = conversion->operands.at[0];
    return (narrow.type == I32 || narrow.type == U32) && !is_variable(narrow) ? narrow : (Value){0};
}
