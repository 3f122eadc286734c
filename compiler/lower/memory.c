#include "compiler/lower/memory.h"

enum { SHARED_ALIGNMENT = 16, MAX_STATIC_BYTES = 1 << 24 };
enum { MAX_SCRATCH_BYTES = 20 << 10, MAX_MAILBOX_BYTES = 2 << 10 };
/* The driver keeps a stack of 1 KiB for every thread that the GPU can hold. A larger frame makes it grow them
 * all, by hundreds of MiB, for as long as the context lives. */
enum { MAX_LOCAL_LIMB_BYTES = 800 };
/* The workspace that limbs may take however small the arguments are. */
enum { USUAL_LIMB_ROOM = 24 << 20 };

static Storage *new_region(Lowering *l, const char *name) {
    Storage *region = new_storage(l->program, STORAGE_SHARED, name, scalar_type(U8));
    PUSH(l->unit, l->memory.shared, region);
    return region;
}

static void add_shared_bytes(Stmt *stmt, void *total) {
    const Storage *storage = stmt->storage;
    if (stmt->op != OP_DECLARE || storage->kind != STORAGE_SHARED) return;
    double bytes = storage->element->size;
    for (uint32_t d = 0; d < storage->rank; d++)
        bytes *= storage->is_dynamic ? 1024 : (double)storage->dimensions[d].bits;
    *(double *)total += bytes;
}

void begin_memory(Lowering *l) {
    Memory *memory = &l->memory;
    memory->zeroed_bytes = i64(HEADER_BYTES);
    memory->plain_bytes = memory->dynamic_bytes = i64(0);
    memory->plain_start = new_register(l->program, I64, REGISTER_PLANNED, NULL);
    memory->mailbox = new_region(l, "mailbox");
    memory->scratch = new_region(l, "scratch");
    memory->loop_room = new_region(l, "loop room");
    memory->dynamic = new_storage(l->program, STORAGE_SHARED, "dynamic", scalar_type(U8));
    walk(l->kernel->body, add_shared_bytes, &memory->declared_shared_bytes);
}

/* For a planned value that others were built on before it was known. */
static void define_late(Lowering *l, Value planned, Value value) {
    Block nowhere = {0};
    Builder planner = new_builder(l->program, &nowhere);
    Stmt *definition = planned.reg->definition = build_stmt(&planner, OP_ADD);
    add_operand(l->b, definition, value);
    add_operand(l->b, definition, i64(0));
}

static void add_spare_shared(Lowering *l) {
    Builder *b = l->b;
    const Memory *memory = &l->memory;
    Value left = SUB(plan_input(l->program, "@shared_limit", I64), l->launch->shared_bytes);
    define_late(l, memory->spare_start, memory->dynamic_bytes);
    define_late(l, memory->spare_bytes, MAX(MIN(memory->spare_wanted, left), 0));
    l->launch->shared_bytes = ADD(l->launch->shared_bytes, memory->spare_bytes);
}

void end_memory(Lowering *l) {
    Builder *b = l->b;
    Memory *memory = &l->memory;
    uint32_t offset = 0;
    EACH (Storage *, region, memory->shared) {
        (*region)->address = u32(offset);
        offset += align_up((*region)->bytes, SHARED_ALIGNMENT);
        if (offset > MAX_STATIC_BYTES)
            unit_fail(l->unit, l->kernel->span, "the kernel's shared arrays are too large for any GPU");
    }
    memory->dynamic->address = u32(offset);
    l->launch->shared_bytes = ADD(memory->dynamic_bytes, offset);
    if (memory->spare_wanted.type) add_spare_shared(l);
    l->launch->guard = l->variant->guard;
    if (memory->may_not_fit)
        l->launch->guard =
            AND(l->launch->guard, LE(l->launch->shared_bytes, plan_input(l->program, "@shared_limit", I64)));
    l->launch->zeroed_bytes = memory->zeroed_bytes;
    l->launch->workspace_bytes = ADD(memory->zeroed_bytes, memory->plain_bytes);

    define_late(l, memory->plain_start, memory->zeroed_bytes);
}

static Value rounded_up(Builder *b, Value bytes, int64_t alignment) {
    return AND(ADD(bytes, alignment - 1), -alignment);
}

static Value take(Builder *b, Value *used, Value bytes, int64_t alignment) {
    Value offset = *used;
    *used = MUL_SATURATED(ADD(offset, rounded_up(b, bytes, alignment)), 1);
    return offset;
}

Value reserve_workspace(Lowering *l, Value bytes) {
    Builder *b = l->b;
    return ADD(l->memory.plain_start, take(b, &l->memory.plain_bytes, bytes, LINE_BYTES));
}

Value reserve_zeroed(Lowering *l, Value bytes) {
    return take(l->b, &l->memory.zeroed_bytes, bytes, LINE_BYTES);
}

bool has_zeroed_workspace(const Lowering *l) {
    return !same_value(l->memory.zeroed_bytes, i64(HEADER_BYTES));
}

Place workspace_place(Lowering *l, Value offset) {
    return indexed_place(l->b, global_place(l->launch->workspace), offset, 1);
}

static Place region_place(Lowering *l, Storage *region, uint32_t bytes) {
    region->bytes = larger(region->bytes, bytes);
    return place_of_symbol(l->b, SPACE_SHARED, region);
}

static Place overflow_place(Lowering *l, const Storage *region, uint32_t bytes) {
    Builder *b = l->b;
    Overflow wanted = {region, align_up(bytes, LINE_BYTES), {0}};
    EACH (Overflow, known, l->memory.overflows)
        if (known->region == region && known->bytes == wanted.bytes) wanted = *known;
    if (wanted.offset.type == VOID) {
        wanted.offset = reserve_workspace(l, MUL_SATURATED(grid_size(l), wanted.bytes));
        PUSH(l->unit, l->memory.overflows, wanted);
    }
    return indexed_place(b, workspace_place(l, wanted.offset), block_idx(b), wanted.bytes);
}

Place scratch_place(Lowering *l, uint32_t bytes) {
    return bytes > MAX_SCRATCH_BYTES ? overflow_place(l, l->memory.scratch, bytes)
                                     : region_place(l, l->memory.scratch, bytes);
}

Place mailbox_place(Lowering *l, uint32_t bytes) {
    return bytes > MAX_MAILBOX_BYTES ? overflow_place(l, l->memory.mailbox, bytes)
                                     : region_place(l, l->memory.mailbox, bytes);
}

Place reserve_shared(Lowering *l, Value bytes) {
    Builder *b = l->b;
    l->memory.may_not_fit = true;
    return indexed_place(b, place_of_symbol(b, SPACE_SHARED, l->memory.dynamic),
                         take(b, &l->memory.dynamic_bytes, bytes, SHARED_ALIGNMENT), 1);
}

Place spare_shared(Lowering *l, Value wanted, Value *bytes) {
    Builder *b = l->b;
    Memory *memory = &l->memory;
    if (!memory->spare_wanted.type) {
        memory->spare_start = new_register(l->program, I64, REGISTER_PLANNED, NULL);
        memory->spare_bytes = new_register(l->program, I64, REGISTER_PLANNED, NULL);
        memory->spare_wanted = wanted;
    }
    memory->spare_wanted = MAX(memory->spare_wanted, wanted);
    *bytes = memory->spare_bytes;
    return indexed_place(b, place_of_symbol(b, SPACE_SHARED, memory->dynamic), memory->spare_start, 1);
}

uint32_t reserve_loop_room(Lowering *l, uint32_t bytes) {
    uint32_t offset = l->memory.loop_room_used;
    l->memory.loop_room_used += align_up(bytes, SHARED_ALIGNMENT);
    l->memory.loop_room->bytes = larger(l->memory.loop_room->bytes, l->memory.loop_room_used);
    return offset;
}

Place loop_room_place(Lowering *l, uint32_t offset) {
    return offset_place(region_place(l, l->memory.loop_room, 0), offset);
}

Value own_copy_address(Lowering *l, uint32_t offset, Value copies, uint32_t size) {
    Builder *b = l->b;
    Value copy = AND(thread_idx(b), AS(U32, SUB(copies, 1)));
    Place place = indexed_place(b, loop_room_place(l, offset), copy, size);
    return hidden_from_assembler(b, l->block_size, place_address(b, place));
}

void release_loop_room(Lowering *l) {
    if (l->memory.loop_room_used) sync_block(l->b);
    l->memory.loop_room_used = 0;
}

static uint32_t left_of(const Lowering *l, uint32_t bytes) {
    double used = l->memory.declared_shared_bytes + l->memory.loop_room_used;
    return used < bytes ? (uint32_t)(bytes - used) : 0;
}

/* A module runs on later GPUs too, and those with the least shared memory for a block are sm_75 and sm_86. */
uint32_t shared_room(const Lowering *l) {
    uint32_t arch = l->program->arch, limit = arch < 70 ? 48 << 10 : arch < 80 ? 64 << 10 : 99 << 10;
    return left_of(l, limit - MAX_SCRATCH_BYTES - MAX_MAILBOX_BYTES - (1 << 10));
}

uint32_t shared_budget(const Lowering *l) {
    return smaller(left_of(l, l->program->arch >= 80 ? 65 << 10 : 33 << 10), shared_room(l));
}

void require(Lowering *l, Value condition, const char *message, Value first, Value second) {
    Builder host = new_builder(l->program, &l->launch->requirements);
    build_check(&host, condition, message, first, second);
}

static void place_global(Lowering *l, Storage *storage, Value bytes) {
    Builder *b = l->b;
    const char *message = unit_format(l->unit, "'%s' would have the negative length {0}", storage->name);
    for (uint32_t d = 0; d < storage->rank; d++)
        require(l, GE(storage->dimensions[d], 0), message, storage->dimensions[d], (Value){0});
    storage->address = reserve_workspace(l, bytes);
}

static void place_fixed(Lowering *l, Storage *storage, Value bytes) {
    if (bytes.bits > MAX_STATIC_BYTES)
        unit_fail(l->unit, storage->span, "'%s' is too large for any GPU", storage->name);
    storage->bytes = align_up(larger((uint32_t)bytes.bits, 1), SHARED_ALIGNMENT);
    storage->address = u32(0);
    if (storage->kind == STORAGE_LOCAL) {
        PUSH(l->unit, l->launch->locals, storage);
        if (!l->outermost_loop && !l->is_in_reducer)
            PUSH(l->unit, *(l->kernel->is_thread_level ? &l->kept.thread_arrays : &l->kept.grid_arrays),
                 storage);
    } else {
        PUSH(l->unit, l->memory.shared, storage);
        PUSH(l->unit, l->kept.block_arrays, storage);
    }
}

static Place outside_place(Lowering *l, const Storage *storage) {
    Builder *b = l->b;
    Place first = workspace_place(l, storage->address);
    if (storage->home == HOME_LONE_THREAD) return first;
    return indexed_place(b, first, ADD(MUL(AS(I64, block_idx(b)), l->block_size), AS(I64, thread_idx(b))),
                         storage->bytes);
}

Place place_of_storage(Lowering *l, Storage *storage, uint32_t size) {
    Builder *b = l->b;
    if (storage->whole) storage = storage->whole;
    if (storage->address.type == VOID) {
        Value bytes = MUL_SATURATED(element_count(b, storage), size);
        if (is_constant(element_count(b, storage)) && storage->kind != STORAGE_GLOBAL)
            place_fixed(l, storage, bytes);
        else if (storage->is_dynamic)
            storage->address = take(b, &l->memory.dynamic_bytes, bytes, SHARED_ALIGNMENT);
        else
            place_global(l, storage, bytes);
    }
    if (storage->kind == STORAGE_GLOBAL) return workspace_place(l, storage->address);
    if (storage->home != HOME_FRAME) return outside_place(l, storage);
    if (storage->kind == STORAGE_LOCAL) return place_of_symbol(b, SPACE_LOCAL, storage);
    if (storage->kind != STORAGE_SHARED) return global_place(storage->address);
    if (!storage->is_dynamic) return place_of_symbol(b, SPACE_SHARED, storage);
    return indexed_place(b, place_of_symbol(b, SPACE_SHARED, l->memory.dynamic), storage->address, 1);
}

static void place_limbs(Lowering *l, Storage *limbs, bool is_lone) {
    Builder *b = l->b;
    Memory *memory = &l->memory;
    if (memory->local_limb_bytes + limbs->bytes <= MAX_LOCAL_LIMB_BYTES) {
        memory->local_limb_bytes += limbs->bytes;
        limbs->address = u32(0);
        PUSH(l->unit, l->launch->locals, limbs);
    } else if (is_lone) {
        /* A fold on the host sees only the zeroed part of the workspace. */
        limbs->home = HOME_LONE_THREAD;
        limbs->address = reserve_zeroed(l, i64(limbs->bytes));
    } else {
        limbs->home = HOME_EACH_THREAD;
        limbs->address =
            reserve_workspace(l, MUL_SATURATED(grid_size(l), (int64_t)l->block_size * limbs->bytes));
        memory->outside_limb_bytes += limbs->bytes;
    }
}

Storage *borrow_limbs(Lowering *l, uint32_t count, const Block *user) {
    bool is_lone = user && l->lone_block && is_within(l->b, l->lone_block);
    EACH (LimbArray, array, l->memory.limb_arrays) {
        bool suits = array->storage->home != (is_lone ? HOME_EACH_THREAD : HOME_LONE_THREAD);
        if (!user || array->storage->bytes != 8 * count || !suits || is_within(l->b, array->user)) continue;
        array->user = user;
        return array->storage;
    }
    Storage *storage = new_storage(l->program, STORAGE_LOCAL, "limbs", scalar_type(I64));
    storage->rank = 1;
    storage->dimensions[0] = i64(count);
    storage->bytes = 8 * count;
    place_limbs(l, storage, is_lone);
    if (user) PUSH(l->unit, l->memory.limb_arrays, ((LimbArray){storage, user}));
    return storage;
}

Value affordable_blocks(Lowering *l, Value wanted) {
    Builder *b = l->b;
    if (!l->memory.outside_limb_bytes) return wanted;
    Value room = MAX(MUL_SATURATED(largest_array(b, l->kernel), 16), USUAL_LIMB_ROOM);
    return MIN(wanted, MAX(DIV(room, (int64_t)l->block_size * l->memory.outside_limb_bytes), 1));
}
