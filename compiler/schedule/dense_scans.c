/* Dense nests with a loop that scans. One team carries a range from tile to tile, unless that would leave the
 * GPU idle; then blocks share the tiles. The two group differently, so the batch has no say in which. */
#include "compiler/schedule/costs.h"
#include "compiler/schedule/dense.h"

/* Of the registers for one of a thread's loads. */
static uint32_t load_bytes(const DensePlan *plan, const DenseLoop *inner) {
    uint32_t bytes = plan->is_column ? 0 : inner->scan->round_bytes;
    EACH (Stream, stream, inner->streams->all) {
        if (stream->is_store || is_zero(stream->index.stride)) continue;
        bool is_packed = packing_of(stream, plan->vector, plan->is_column).word_count;
        bytes += plan->vector * (is_packed ? stream->element->size : larger(stream->element->size, 4));
    }
    return larger(bytes, 1);
}

/* A thread keeps states for each of its columns, and each column's tile costs a look back. */
static bool is_wide(const DensePlan *plan, const DenseLoop *inner) {
    return floor_power_of_two(SCAN_BYTES / load_bytes(plan, inner)) * plan->vector < SCAN_ITEMS ||
           (plan->is_column &&
            (plan->looks_back || plan->vector * inner->scan->round_bytes > 2 * VECTOR_BYTES));
}

bool has_wide_scan(const DensePlan *plan) {
    EACH (DenseLoop, inner, plan->loops)
        if (inner->scan && plan->length > LENGTH_SHORT && is_wide(plan, inner)) return true;
    return false;
}

/* A team that carries its totals has several tiles, so each can be smaller. */
uint32_t scanned_items(const Shape *shape, const DensePlan *plan, const DenseLoop *inner) {
    if (inner->loop->purpose) return larger(TABLE_ITEMS, plan->vector);
    uint32_t loads = (is_wide(plan, inner) ? WIDE_SCAN_BYTES : SCAN_BYTES) / load_bytes(plan, inner);
    bool is_single = plan->is_column && plan->vector == 1 && plan->looks_back;
    uint32_t items = smaller(loads, is_single ? DENSE_ITEMS : DENSE_ITEMS / 2) * plan->vector,
             wanted = shape->s->settings->items_per_thread;
    uint32_t cost = body_cost(inner->loop->body) * (inner->scan->passes.count - 1);
    if (!plan->looks_back && items >= 2 * SCAN_ITEMS) items /= 2;
    if (is_constant(inner->length) && inner->length.bits < NESTED_BLOCK * items && shape->loop->is_one_row)
        items = 2 * (uint32_t)inner->length.bits / NESTED_BLOCK;
    items = smaller(smaller(wanted ? wanted : items, HELD_DEPTH * DENSE_ITEMS), SCAN_COST / cost);
    return larger(floor_power_of_two(items), plan->vector);
}

/* Every digit is a power of two, so that the lanes of a team are evenly spaced in their warp. */
void choose_scan_layout(const Shape *shape, DensePlan *plan, Value members) {
    Builder *b = shape->s->b;
    uint32_t threads = shape->s->schedule->block_size;
    Value columns = plan->is_column ? build_power_of_two(b, CEIL_DIV(shape->runs.kept, plan->vector),
                                                         larger(SCANNED_COLUMNS / plan->vector, 1))
                                    : i64(1);
    Value width = DIV(i64(floor_power_of_two(threads)), columns);
    /* Where columns alone fill the GPU, a block takes more, and shares fewer sectors with others. */
    if (plan->is_column)
        members = MIN(members,
                      CEIL_DIV(i64((int64_t)SHARE_UNIT * ROOMY_THREADS * plan->vector), shape->runs.inside));
    if (plan->length == LENGTH_ANY) members = MAX(members, DIV(i64(WARP_SIZE), columns));
    if (!plan->looks_back) width = MIN(width, build_power_of_two(b, members, floor_power_of_two(threads)));
    plan->layout = (Layout){.columns = columns,
                            .run = i64(1),
                            .neighbours = i64(1),
                            .runs = width,
                            .width = width,
                            .slots = MUL(DIV(i64(threads), MUL(width, columns)), columns),
                            .is_contiguous = boolean(!plan->is_column)};
    choose_folders(shape, plan);
}

void choose_look_back(const Shape *shape, DensePlan *plan, Value guard) {
    Builder *b = shape->s->b;
    const Layout *layout = &plan->layout;
    uint32_t along = plan->is_column ? 1 : plan->vector;
    plan->chunks = plan->turns =
        MAX(CEIL_DIV(DIV(plan->reach, along), MUL(layout->width, plan->items / along)), 1);
    plan->tiles = CEIL_DIV(plan->count, MUL(layout->slots, plan->rows));
    plan->is_split = guard;
    plan->lane_loads = plan->is_column ? SIBLING_LOADS : 1;
    plan->radix_log2 =
        build_ceil_log2(b, DIV(i64((int64_t)WARP_SIZE * plan->lane_loads / plan->rows), layout->columns));
}

/* A block loads nothing while it looks back. So it has the L2 cache fetch the chunk of a later ticket,
 * unless that comes too late for the cache to keep. Columns lose by it. */
void choose_later_chunks(const Shape *shape, const DensePlan *plan) {
    Builder *b = shape->s->b;
    const DenseLoop *inner = plan->loops.at;
    uint32_t bytes = 0;
    if (plan->is_column) return;
    EACH (Stream, stream, inner->streams->all) bytes += stream->is_store ? 0 : stream->element->size;
    Value length = MUL(plan->layout.width, inner->items),
          round = MAX(MUL_SATURATED(MUL_SATURATED(plan->count, length), bytes), 1);
    Value chunks = DIV(i64(PREFETCHED_BYTES), round);
    EACH (Stream, stream, inner->streams->all)
        if (!stream->is_store && !stream->index.jumps.count && is_planned(stream->index.stride) &&
            !is_zero(stream->index.stride))
            stream->ahead = MUL(MUL(chunks, length), stream->index.stride);
}

static Value is_worth_carrying(const Shape *shape) {
    Builder *b = shape->s->b;
    Value reach = i64(0);
    EACH (DenseLoop, inner, shape->common.loops) reach = MAX(reach, inner->length);
    if (!shape->common.is_column && shape->can_look_back && shape->loop->has_long_rows) return boolean(false);
    if (!shape->common.is_column) return LE(reach, shape->can_look_back ? CARRIED_ROW : LONGEST_CARRIED_ROW);
    if (!shape->can_look_back) return boolean(true);
    Value items = MUL_SATURATED(reach, MIN(shape->runs.kept, SCANNED_COLUMNS));
    return OR(LE(items, CARRIED_ROW), GE(shape->runs.inside, CARRIED_COLUMNS));
}

void add_scan_plans(const Shape *shape, LoopPlans *plans, Wish wish) {
    Wish carried = wish;
    carried.guard = both(shape->s->b, wish.guard, is_worth_carrying(shape));
    if (!shape->loop->is_one_row) add_plan(shape, plans, carried, LENGTH_ANY);
    wish.looks_back = true;
    if (shape->can_look_back) add_plan(shape, plans, wish, LENGTH_ANY);
}
