/* The last block to arrive saves what is the same for all threads: by then every block has restored the
 * previous copy. Each thread saves what it has worked out from its position, and in a thread-level kernel all
 * its registers. Each block saves its shared arrays. */
#include "compiler/lower/grid/resume.h"

#include "compiler/ir/lifetimes.h"
#include "compiler/lower/faults.h"
#include "compiler/lower/memory.h"

/* Each loop brings a few variables that are set when the kernel starts. Saving them at all the points before
 * it makes code that grows as the square of their number, which begins to tell past this many. */
enum { FEW_POINTS = 8 };

#define NO_POINT u32(UINT32_MAX)

typedef struct Point {
    Stmt *suspend;
    uint32_t position;
    Values grid_registers, thread_registers;
} Point;

typedef struct Resumer {
    Lowering *l;
    const Lifetime *lifetimes; /* by register */
    bool *is_thread_own;       /* likewise */
    uint32_t position;
    LIST(Point) points;
    Stmts presets; /* declarations that a launch repeats, as their variables are not saved at some point */
    Value grid_room, thread_room, block_room, block_bytes; /* planned */
    Value wanted;      /* the number of the point that the launch is on its way to, or NO_POINT */
    uint32_t labelled; /* points so far */
} Resumer;

static bool depends_on_position(const Resumer *r, const Stmt *stmt) {
    if (stmt->op == OP_SPECIAL) return true;
    EACH (Value, operand, stmt->operands)
        if (operand->reg && r->is_thread_own[operand->reg->id]) return op_info[stmt->op].class == CLASS_PURE;
    return false;
}

static void note_stmt(Stmt *stmt, void *context) {
    Resumer *r = context;
    r->position++;
    EACH (Value, result, stmt->results)
        if (r->lifetimes[result->reg->id].declaration == stmt)
            r->is_thread_own[result->reg->id] = r->l->kernel->is_thread_level || depends_on_position(r, stmt);
    if (stmt->op == OP_SUSPEND)
        PUSH(r->l->unit, r->points, ((Point){.suspend = stmt, .position = r->position}));
}

/* The number of the first point after a position. */
static uint32_t point_after(const Resumer *r, uint32_t position) {
    uint32_t low = 0, high = r->points.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (r->points.at[middle].position > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void keep_register(Resumer *r, const Lifetime *life) {
    Unit *unit = r->l->unit;
    uint32_t first = point_after(r, life->first), end = point_after(r, life->last - 1);
    uint32_t first_saving =
        r->points.count > FEW_POINTS ? larger(point_after(r, life->changed), first) : first;
    if (first < smaller(first_saving, end)) PUSH(unit, r->presets, life->declaration);
    for (uint32_t i = first_saving; i < end; i++) {
        Point *point = &r->points.at[i];
        Values *kept = r->is_thread_own[life->reg->id] ? &point->thread_registers : &point->grid_registers;
        PUSH(unit, *kept, register_value(life->reg));
    }
}

static uint32_t array_bytes(Storages arrays) {
    uint32_t bytes = 0;
    EACH (Storage *, array, arrays) bytes += (*array)->bytes;
    return bytes;
}

/* The grid's room begins with the number of the point. Each register takes eight bytes. */
static void lay_out(Resumer *r, uint32_t register_count) {
    Lowering *l = r->l;
    Builder *b = l->b;
    uint32_t most_grid = 0, most_thread = 0;
    EACH (Value, value, l->kept.grid_registers) r->is_thread_own[value->reg->id] = false;
    for (const Lifetime *life = r->lifetimes; life < r->lifetimes + register_count; life++)
        if (life->last > life->first) keep_register(r, life);
    EACH (Point, point, r->points) {
        most_grid = larger(most_grid, point->grid_registers.count);
        most_thread = larger(most_thread, point->thread_registers.count);
    }
    Value blocks =
        SELECT(OR(l->is_sliced, NOT(plan_input(l->program, "@resident", BOOL))), grid_size(l), i64(0));
    r->grid_room = reserve_workspace(l, i64(8 + 8LL * most_grid + array_bytes(l->kept.grid_arrays)));
    r->thread_room = reserve_workspace(
        l, MUL_SATURATED(blocks, l->block_size * (8LL * most_thread + array_bytes(l->kept.thread_arrays))));
    r->block_bytes = ADD(l->memory.dynamic_bytes, array_bytes(l->kept.block_arrays));
    r->block_room = reserve_workspace(l, MUL_SATURATED(blocks, r->block_bytes));
}

static void move_word(Builder *b, bool is_saving, Place kept, Place live) {
    write_memory(b, is_saving ? kept : live, read_memory(b, is_saving ? live : kept, U64));
}

/* Word k of what is kept lies `k * stride` words after `first`. */
static void transfer(Lowering *l, bool is_saving, Place first, Value stride, Values registers,
                     Storages arrays) {
    Builder *b = l->b;
    uint32_t word = 0;
    EACH (Value, value, registers) {
        Place kept = indexed_place(b, first, MUL(stride, word++), 8);
        if (is_saving)
            write_memory(b, kept, *value);
        else
            SET(*value, read_memory(b, kept, value->type));
        value->reg->kind = REGISTER_VARIABLE;
    }
    EACH (Storage *, array, arrays) {
        COUNT (at, u32(0), u32((*array)->bytes / 8), 1)
            move_word(b, is_saving, indexed_place(b, first, MUL(stride, AS(I64, ADD(at, word))), 8),
                      indexed_place(b, place_of_storage(l, *array, 8), at, 8));
        word += (*array)->bytes / 8;
    }
}

static void transfer_shared_array(Lowering *l, bool is_saving, Place kept, Storage *array, Value bytes) {
    Builder *b = l->b;
    COUNT (at, MUL(thread_idx(b), 8), AS(U32, bytes), 8LL * l->block_size)
        move_word(b, is_saving, indexed_place(b, kept, at, 1),
                  indexed_place(b, place_of_symbol(b, SPACE_SHARED, array), at, 1));
}

static void transfer_own(const Resumer *r, const Point *point, bool is_saving) {
    Lowering *l = r->l;
    Builder *b = l->b;
    Value block = AS(I64, block_idx(b)), thread = ADD(MUL(block, l->block_size), AS(I64, thread_idx(b)));
    transfer(l, is_saving, indexed_place(b, workspace_place(l, r->thread_room), thread, 8),
             MUL(grid_size(l), l->block_size), point->thread_registers, l->kept.thread_arrays);
    if (same_value(r->block_bytes, i64(0))) return;
    Place kept = workspace_place(l, ADD(r->block_room, MUL(block, r->block_bytes)));
    EACH (Storage *, array, l->kept.block_arrays) {
        transfer_shared_array(l, is_saving, kept, *array, i64((*array)->bytes));
        kept = offset_place(kept, (*array)->bytes);
    }
    transfer_shared_array(l, is_saving, kept, l->memory.dynamic, l->memory.dynamic_bytes);
    sync_block(b);
}

static void transfer_common(const Resumer *r, const Point *point, bool is_saving) {
    Lowering *l = r->l;
    transfer(l, is_saving, offset_place(workspace_place(l, r->grid_room), 8), i64(1), point->grid_registers,
             l->kept.grid_arrays);
}

static void expand(const Resumer *r, const Point *point, uint32_t number) {
    Lowering *l = r->l;
    Builder *b = l->b;
    Stmt *stmt = point->suspend;
    Value is_last = stmt->operands.at[0], next = stmt->operands.at[1];
    stmt->op = OP_SCOPE;
    stmt->operands = (Values){0};
    begin_body(b, stmt);
    transfer_own(r, point, true);
    WHEN (AND(is_last, is_first_thread(l))) {
        transfer_common(r, point, true);
        write_memory(b, workspace_place(l, r->grid_room), u32(number));
        WHEN (EQ(l->launch->launches, 0))
            write_memory(b, offset_place(global_place(l->launch->status), STATUS_NEXT), next);
    }
    exit_if(b, GE(l->launch->step, 0)); /* always, as the assembler cannot know */
    build_stmt(b, OP_LABEL);
    rejoin_lanes(b);
    SET(r->wanted, NO_POINT);
    transfer_common(r, point, false);
    transfer_own(r, point, false);
    end_block(b);
}

/* A label that leads to the points before number `end` which no earlier one leads to. */
typedef struct Entrance {
    Stmt *label;
    uint32_t end;
} Entrance;
typedef LIST(Entrance) Entrances;

static void go_to_wanted(Builder *b, const Resumer *r, Entrances entrances) {
    EACH (Entrance, entrance, entrances)
        WHEN (entrance + 1 < entrances.at + entrances.count ? LT(r->wanted, entrance->end) : boolean(true))
            build_stmt(b, OP_GOTO)->target = entrance->label;
}

/* A launch enters each loop around its point at the top. In a loop with two ways in, the assembler may fail
 * to bring a warp's lanes together again after a branch. */
static void find_entrances(Resumer *r, Block *block, Entrances *entrances) {
    Builder outside = new_builder(r->l->program, block);
    EACH_TAKEN (stmt, block) {
        Entrances inner = {0}, *found = stmt->op == OP_LOOP ? &inner : entrances;
        if (stmt->op == OP_LABEL) PUSH(r->l->unit, *entrances, ((Entrance){stmt, ++r->labelled}));
        find_entrances(r, &stmt->body, found);
        find_entrances(r, &stmt->otherwise, found);
        if (inner.count) {
            Block body = {0};
            Builder top = new_builder(r->l->program, &body), *b = &top;
            WHEN (NE(r->wanted, NO_POINT)) go_to_wanted(b, r, inner);
            block_extend(&body, stmt->body);
            stmt->body = body;
            PUSH(r->l->unit, *entrances, ((Entrance){build_stmt(&outside, OP_LABEL), r->labelled}));
        }
        block_append(block, stmt);
    }
}

void add_resume_points(Lowering *l, Block *body) {
    Builder *b = l->b;
    uint32_t register_count = l->program->numbering.register_count;
    Resumer r = {.l = l,
                 .lifetimes = find_lifetimes(l->program, *body),
                 .is_thread_own = NEW_ARRAY(l->unit, bool, register_count)};
    Entrances entrances = {0};
    walk(*body, note_stmt, &r);
    lay_out(&r, register_count);
    r.wanted = VARIABLE(NO_POINT);
    for (uint32_t i = 0; i < r.points.count; i++) expand(&r, &r.points.at[i], i);
    find_entrances(&r, body, &entrances);

    WHEN (GT(l->launch->step, 0)) {
        if (l->faults.are_possible) exit_if(b, any_in_block(b, is_fault_reported(l)));
        EACH (Stmt *, preset, r.presets) SET((*preset)->results.at[0], (*preset)->operands.at[0]);
        SET(r.wanted, read_memory(b, workspace_place(l, r.grid_room), U32));
        go_to_wanted(b, &r, entrances);
    }
}
