/* Hands out room in the workspace, in shared memory and in local memory. */
#ifndef RDSL_MEMORY_H
#define RDSL_MEMORY_H

#include "compiler/lower/lowering.h"

/* Words that many blocks hammer get a cache line each. */
enum { LINE_BYTES = 128 };

/* The start of the zeroed workspace. Both words count in their upper half; see grid/barriers.c. */
enum { BARRIER_WORD = 0, TICKET_WORD = LINE_BYTES, HEADER_BYTES = 2 * LINE_BYTES };
enum { FAULT_BIT = 1 };

void begin_memory(Lowering *l);
/* Fixes the layout, and states the sizes in the launch. */
void end_memory(Lowering *l);

/* Each gives a planned offset. The zeroed kind must be left as it was found, and its size is free of the
 * sizes. */
Value reserve_workspace(Lowering *l, Value bytes);
Value reserve_zeroed(Lowering *l, Value bytes);
/* Whether `reserve_zeroed` was called. */
bool has_zeroed_workspace(const Lowering *l);
Place workspace_place(Lowering *l, Value offset);

/* Room for a collective's steps. It may be written at once, so each use ends with a barrier. */
Place scratch_place(Lowering *l, uint32_t bytes);
/* Room for a result that the block reads after its last barrier. Each use has a barrier before it writes. */
Place mailbox_place(Lowering *l, uint32_t bytes);
/* A planned amount of shared memory. The variant is taken only on a device that has it. */
Place reserve_shared(Lowering *l, Value bytes);
/* Shared memory that all else leaves, which outermost loops use in turn. `bytes`, a planned value, is the
 * most that any has wanted, or less on a device that has less. */
Place spare_shared(Lowering *l, Value wanted, Value *bytes);
/* Shared memory until the outermost loop ends: an offset for `loop_room_place`. */
uint32_t reserve_loop_room(Lowering *l, uint32_t bytes);
Place loop_room_place(Lowering *l, uint32_t offset);
/* The address of this thread's among the first `copies` entries there, a planned power of two. All of the
 * block must call it. */
Value own_copy_address(Lowering *l, uint32_t offset, Value copies, uint32_t size);
void release_loop_room(Lowering *l);
/* What the loop's room can still grow by, on every GPU that runs the module. */
uint32_t shared_room(const Lowering *l);
/* The most that one optional use should take of shared memory. */
uint32_t shared_budget(const Lowering *l);

/* Where storage begins whose elements take `size` bytes. Room is found on first use. */
Place place_of_storage(Lowering *l, Storage *storage, uint32_t size);
void require(Lowering *l, Value condition, const char *message, Value first, Value second);

/* Up to `wanted` blocks, as far as their limbs keep the workspace in proportion to the arguments. */
Value affordable_blocks(Lowering *l, Value wanted);
/* A thread's array of i64s that lasts while the builder stays within `user`, or for good if that is NULL. */
Storage *borrow_limbs(Lowering *l, uint32_t count, const Block *user);

#endif
