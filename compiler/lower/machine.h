/* Builds the machine's instructions: positions, memory, and what threads do together. */
#ifndef RDSL_MACHINE_H
#define RDSL_MACHINE_H

#include "compiler/ir/notation.h"

/* Each call reads the register anew, so that no position has to outlive a launch. All are u32. */
Value thread_idx(Builder *b);
Value block_idx(Builder *b);
Value cluster_idx(Builder *b);
Value rank_in_cluster(Builder *b);
Value lane_idx(Builder *b);
Value warp_idx(Builder *b);

typedef struct Place {
    Space space;
    Value address; /* an i64 in global memory, otherwise a u32 */
    int32_t offset;
} Place;

Place global_place(Value address);
Place place_of_symbol(Builder *b, Space space, Storage *storage);
Place offset_place(Place place, uint32_t bytes);
/* `index * size` bytes further. The index has any integer type. */
Place indexed_place(Builder *b, Place place, Value index, uint32_t size);
Value place_address(Builder *b, Place place);

/* The statement, for the caller to add one result or several. */
Stmt *build_read(Builder *b, Place place, Scalar memory_type);
Stmt *build_write(Builder *b, Place place, Scalar memory_type);
Value read_memory(Builder *b, Place place, Scalar memory_type);
void write_memory(Builder *b, Place place, Value value);
Value read_ordered(Builder *b, Place place, Scalar type, Order order);
void write_ordered(Builder *b, Place place, Value value, Order order);
/* `operation` is add, min, max, and, or, xor or exch. Gives the old value. */
Value atomic(Builder *b, const char *operation, Place place, Value value, Order order);
Value compare_and_swap(Builder *b, Place place, Value expected, Value wanted, Order order);
/* Shared memory has no 64-bit add but a hidden loop, so this adds an i64's halves apart. It gives the
 * multiple of 2^64 that wrapping around lost. */
Value add_by_halves(Builder *b, Place place, Value amount);
void fence(Builder *b, const char *scope);
/* Into "L1" or "L2". No address makes it fault. */
void prefetch(Builder *b, const char *cache, Place place);

void sync_block(Builder *b);
/* A barrier that only the assembler needs. If a loop's trip ends with a branch of one thread, or has a
 * shuffle of only some lanes, it doubts from then on that a warp's lanes are together. If the loop polls
 * too, it may then fail to bring them together after an inner loop, as under `exit_if`. */
void rejoin_lanes(Builder *b);
/* With ORDER_RELAXED it orders no memory. */
void sync_cluster(Builder *b, Order order);
/* A place in shared memory, as another block of the cluster has it. */
Place place_in_block(Builder *b, Place place, Value rank);
Value any_in_block(Builder *b, Value condition);
/* The same, for a branch that more code follows. The assembler cannot see that a barrier's result is the same
 * in all lanes, and would give each later shuffle a slow path; a vote shows it. */
Value uniform_any_in_block(Builder *b, uint32_t block_size, Value condition);
void sleep_briefly(Builder *b);
/* The only way to leave the kernel from within a loop; its condition must be one that the assembler cannot
 * work out. If a block that does more ends with the exit, and a thread has polled before it, ptxas 13.0 may
 * leave a warp's lanes apart after a later loop, and still vote and shuffle as if they were together. */
void exit_if(Builder *b, Value condition);

/* The lanes of a warp that work together: the first `count`. */
typedef struct Warp {
    Value mask, count; /* u32; constant unless the block's warps differ */
    uint32_t most;
} Warp;

Warp warp_of_lanes(uint32_t count);
/* The lanes that happen to be here together. Only their `mask` tells which they are. */
Warp active_lanes(Builder *b);
/* The running thread's warp in a block of this size. */
Warp own_warp(Builder *b, uint32_t block_size);

/* `warp_idx`, which the assembler can see is the same in all lanes. All of the warp must call it. */
Value common_warp_idx(Builder *b, Warp warp);
/* The value, through a shuffle, so that the assembler keeps it and does not work it out again at each use.
 * All of the warp must call it. */
Value hidden_from_assembler(Builder *b, uint32_t block_size, Value value);
void sync_warp(Builder *b, Warp warp);
Value any_in_warp(Builder *b, Warp warp, Value condition);
Value ballot(Builder *b, Warp warp, Value condition);
/* `mode` is idx, up, down or bfly. The value has any type. */
Value shuffle(Builder *b, Warp warp, const char *mode, Value value, Value lane);
Value value_in_lane(Builder *b, Warp warp, Value value, Value lane);
Value value_in_last_lane(Builder *b, Warp warp, Value value);
/* The sum over this lane and those before it. */
Value warp_prefix_sum(Builder *b, Warp warp, Value value);
/* The first of 2^k lanes whose u32 is above this lane's `wanted`, or else the last. The u32s are sorted. */
Value first_lane_above(Builder *b, Warp warp, Value rising, Value wanted);
/* OP_ADD or OP_MAX of a u32, in every lane of a warp of 2^k lanes. */
Value warp_total(Builder *b, Warp warp, Op op, Value value);

/* The u32 that starts at bit `bits % 32` of the pair. */
Value funnel(Builder *b, Value low, Value high, Value bits);
Value count_ones(Builder *b, Value mask);
Value lowest_one(Builder *b, Value mask);
/* The u32 position of the highest one, plus 1; 0 for 0. */
Value bit_length(Builder *b, Value x);

#endif
