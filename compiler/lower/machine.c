#include "compiler/lower/machine.h"

#include <stdlib.h>

static Stmt *build_named(Builder *b, Op op, const char *text) {
    Stmt *stmt = build_stmt(b, op);
    stmt->text = text;
    return stmt;
}

Value thread_idx(Builder *b) {
    return add_result(b, build_named(b, OP_SPECIAL, "%tid.x"), U32);
}
Value block_idx(Builder *b) {
    return add_result(b, build_named(b, OP_SPECIAL, "%ctaid.x"), U32);
}
Value cluster_idx(Builder *b) {
    return add_result(b, build_named(b, OP_SPECIAL, "%clusterid.x"), U32);
}
Value rank_in_cluster(Builder *b) {
    return add_result(b, build_named(b, OP_SPECIAL, "%cluster_ctarank"), U32);
}
Value lane_idx(Builder *b) {
    return AND(thread_idx(b), WARP_SIZE - 1);
}
Value warp_idx(Builder *b) {
    return SHR(thread_idx(b), floor_log2(WARP_SIZE));
}

Place global_place(Value address) {
    return (Place){SPACE_GLOBAL, address, 0};
}

Place place_of_symbol(Builder *b, Space space, Storage *storage) {
    Stmt *stmt = build_stmt(b, OP_ADDRESS);
    stmt->storage = storage;
    return (Place){space, add_result(b, stmt, U32), 0};
}

Place offset_place(Place place, uint32_t bytes) {
    place.offset += (int32_t)bytes;
    return place;
}

Place indexed_place(Builder *b, Place place, Value index, uint32_t size) {
    enum { MAX_IMMEDIATE = 1 << 22 };
    if (is_constant(index) && integer_of(index) > -MAX_IMMEDIATE && integer_of(index) < MAX_IMMEDIATE &&
        llabs(integer_of(index) * size + place.offset) < MAX_IMMEDIATE)
        return offset_place(place, (uint32_t)index.bits * size);
    place.address = ADD(place.address, MUL(AS(place.address.type, index), size));
    return place;
}

Value place_address(Builder *b, Place place) {
    return ADD(place.address, place.offset);
}

static Stmt *build_access(Builder *b, Op op, Place place, Scalar memory_type, Order order) {
    Stmt *stmt = build_stmt(b, op);
    stmt->access = (Access){.space = place.space, .order = order, .offset = place.offset};
    stmt->memory_type = memory_type;
    add_operand(b, stmt, place.address);
    return stmt;
}

Stmt *build_read(Builder *b, Place place, Scalar memory_type) {
    return build_access(b, OP_READ, place, memory_type, ORDER_PLAIN);
}
Stmt *build_write(Builder *b, Place place, Scalar memory_type) {
    return build_access(b, OP_WRITE, place, memory_type, ORDER_PLAIN);
}
Value read_memory(Builder *b, Place place, Scalar memory_type) {
    return read_ordered(b, place, memory_type, ORDER_PLAIN);
}
void write_memory(Builder *b, Place place, Value value) {
    write_ordered(b, place, value, ORDER_PLAIN);
}

Value read_ordered(Builder *b, Place place, Scalar type, Order order) {
    return add_result(b, build_access(b, OP_READ, place, type, order), loaded_scalar(type));
}

void write_ordered(Builder *b, Place place, Value value, Order order) {
    add_operand(b, build_access(b, OP_WRITE, place, value.type, order), value);
}

Value atomic(Builder *b, const char *operation, Place place, Value value, Order order) {
    Stmt *stmt = build_access(b, OP_ATOMIC, place, value.type, order);
    stmt->text = operation;
    add_operand(b, stmt, value);
    return add_result(b, stmt, value.type);
}

Value compare_and_swap(Builder *b, Place place, Value expected, Value wanted, Order order) {
    Value old = atomic(b, "cas", place, expected, order);
    add_operand(b, old.reg->definition, wanted);
    return old;
}

Value add_by_halves(Builder *b, Place place, Value amount) {
    Value low = AS(U32, amount);
    Value carry = LT(ADD(atomic(b, "add", place, low, ORDER_RELAXED), low), low);
    Value high = ADD(SHR(amount, 32), AS(I64, carry)), old = VARIABLE(i32(0));
    WHEN (NE(high, 0)) SET(old, atomic(b, "add", offset_place(place, 4), AS(I32, high), ORDER_RELAXED));
    return SHR(ADD(ADD(AS(I64, old), high), INT64_C(1) << 31), 32);
}

void fence(Builder *b, const char *scope) {
    build_named(b, OP_FENCE, scope);
}
void prefetch(Builder *b, const char *cache, Place place) {
    build_access(b, OP_PREFETCH, place, VOID, ORDER_PLAIN)->text = cache;
}
void sync_block(Builder *b) {
    build_stmt(b, OP_BLOCK_BARRIER);
}

void rejoin_lanes(Builder *b) {
    sync_block(b);
}

void sync_cluster(Builder *b, Order order) {
    build_stmt(b, OP_CLUSTER_BARRIER)->access.order = order;
}

Place place_in_block(Builder *b, Place place, Value rank) {
    Stmt *stmt = build_stmt(b, OP_IN_BLOCK);
    add_operands(b, stmt, (Values){(Value[]){place.address, rank}, 2, 2});
    return (Place){SPACE_CLUSTER, add_result(b, stmt, U32), place.offset};
}

Value any_in_block(Builder *b, Value condition) {
    Stmt *stmt = build_stmt(b, OP_BLOCK_BARRIER);
    if (is_constant(condition)) return condition;
    add_operand(b, stmt, condition);
    return add_result(b, stmt, BOOL);
}

void sleep_briefly(Builder *b) {
    add_operand(b, build_stmt(b, OP_SLEEP), u32(100));
}

void exit_if(Builder *b, Value condition) {
    WHEN (condition) build_stmt(b, OP_EXIT);
}

Warp warp_of_lanes(uint32_t count) {
    return (Warp){u32((INT64_C(1) << count) - 1), u32(count), count};
}

Warp active_lanes(Builder *b) {
    return (Warp){add_result(b, build_stmt(b, OP_ACTIVE_LANES), U32), u32(WARP_SIZE), WARP_SIZE};
}

Warp own_warp(Builder *b, uint32_t block_size) {
    Warp whole = warp_of_lanes(smaller(block_size, WARP_SIZE)), last = warp_of_lanes(block_size % WARP_SIZE);
    if (block_size < WARP_SIZE || last.most == 0) return whole;
    Value is_whole = LT(thread_idx(b), block_size - last.most);
    return (Warp){SELECT(is_whole, whole.mask, last.mask), SELECT(is_whole, whole.count, last.count),
                  WARP_SIZE};
}

void sync_warp(Builder *b, Warp warp) {
    if (warp.most > 1) add_operand(b, build_stmt(b, OP_WARP_BARRIER), warp.mask);
}

static Value vote(Builder *b, Warp warp, Value condition, Scalar type) {
    if (warp.most == 1) return AS(type, condition);
    Stmt *stmt = build_stmt(b, OP_VOTE);
    add_operand(b, stmt, condition);
    add_operand(b, stmt, warp.mask);
    return add_result(b, stmt, type);
}

Value any_in_warp(Builder *b, Warp warp, Value condition) {
    return is_planned(condition) ? condition : vote(b, warp, condition, BOOL);
}

Value uniform_any_in_block(Builder *b, uint32_t block_size, Value condition) {
    return any_in_warp(b, own_warp(b, block_size), any_in_block(b, condition));
}

Value ballot(Builder *b, Warp warp, Value condition) {
    return vote(b, warp, condition, U32);
}

Value shuffle(Builder *b, Warp warp, const char *mode, Value value, Value lane) {
    if (is_planned(value) || warp.most == 1) return build_snapshot(b, value);
    if (value.type == BOOL) return NE(shuffle(b, warp, mode, AS(U32, value), lane), 0);
    if (scalar_size(value.type) == 8) {
        Value bits = BITS_AS(U64, value);
        Value low = shuffle(b, warp, mode, AS(U32, bits), lane);
        Value high = shuffle(b, warp, mode, AS(U32, SHR(bits, 32)), lane);
        return BITS_AS(value.type, OR(AS(U64, low), SHL(AS(U64, high), 32)));
    }
    Stmt *stmt = build_named(b, OP_SHUFFLE, mode);
    add_operands(b, stmt, (Values){(Value[]){value, lane, warp.mask}, 3, 3});
    return add_result(b, stmt, value.type);
}

Value value_in_lane(Builder *b, Warp warp, Value value, Value lane) {
    return shuffle(b, warp, "idx", value, lane);
}

Value value_in_last_lane(Builder *b, Warp warp, Value value) {
    return value_in_lane(b, warp, value, u32(warp.most - 1));
}

/* Before sm_90 the assembler believes that only of a vote's result. */
Value common_warp_idx(Builder *b, Warp warp) {
    if (b->program->arch < 90 && same_value(warp.count, u32(WARP_SIZE)))
        return count_ones(b, ballot(b, warp, LT(lane_idx(b), warp_idx(b))));
    return value_in_lane(b, warp, warp_idx(b), u32(0));
}

Value hidden_from_assembler(Builder *b, uint32_t block_size, Value value) {
    return value_in_lane(b, own_warp(b, block_size), value, lane_idx(b));
}

Value warp_prefix_sum(Builder *b, Warp warp, Value value) {
    for (uint32_t distance = 1; distance < warp.most; distance *= 2) {
        Value before = shuffle(b, warp, "up", value, u32(distance));
        value = ADD(value, SELECT(GE(lane_idx(b), distance), before, constant(value.type, 0)));
    }
    return value;
}

Value first_lane_above(Builder *b, Warp warp, Value rising, Value wanted) {
    Value lane = u32(0);
    for (uint32_t step = warp.most / 2; step; step /= 2)
        lane = SELECT(LE(value_in_lane(b, warp, rising, ADD(lane, step - 1)), wanted), ADD(lane, step), lane);
    return lane;
}

Value warp_total(Builder *b, Warp warp, Op op, Value value) {
    if (b->program->arch >= 80 && warp.most > 1) {
        Stmt *stmt = build_named(b, OP_WARP_TOTAL, op_info[op].name);
        add_operands(b, stmt, (Values){(Value[]){value, warp.mask}, 2, 2});
        return add_result(b, stmt, U32);
    }
    for (uint32_t distance = 1; distance < warp.most; distance *= 2)
        value = build_binary(b, op, value, shuffle(b, warp, "bfly", value, u32(distance)));
    return value;
}

Value funnel(Builder *b, Value low, Value high, Value bits) {
    return build_pure(b, OP_FUNNEL, U32, VOID, (Value[]){low, high, bits}, 3);
}

Value count_ones(Builder *b, Value mask) {
    return AS(U32, build_unary(b, OP_POPCOUNT, mask));
}
Value lowest_one(Builder *b, Value mask) {
    return count_ones(b, AND(SUB(mask, 1), NOT(mask)));
}

Value bit_length(Builder *b, Value x) {
    return AS(U32, SUB(i32(8LL * scalar_size(x.type)), build_unary(b, OP_CLZ, x)));
}
