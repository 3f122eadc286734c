/* A kernel of flat loops whose bins may be too many for the usual table gets a second variant, which gives
 * them most of a multiprocessor's shared memory. */
#include "compiler/schedule/costs.h"
#include "compiler/schedule/mappings.h"

/* Every block clears and empties its bins, which only many items for each are worth. */
void add_wide_variant(const Scheduler *s) {
    Builder *b = s->b;
    Schedule *schedule = s->schedule;
    Block body = s->kernel->body;
    if (schedule->variants.count > 1 || schedule->nest_count || s->kernel->is_thread_level ||
        s->program->is_thrifty || has_op(body, OP_ADD_KEY) || body_cost(body) > VARIED_COST)
        return;
    Storages arrays = storages_where(s->unit, body, feeds_bins);
    uint32_t size = 0, least_size = 0;
    EACH (Storage *, array, arrays) {
        const Monoid *monoid = monoid_of(s->program, (*array)->reducer);
        if (needs_retries(monoid) && monoid->reducer->kind != REDUCER_USER) return;
        size += has_limb_window(monoid->reducer) ? WINDOW_BYTES
                : monoid->limb_count             ? 8 * monoid->limb_count
                                                 : monoid->size;
        least_size += can_be_fixed(monoid->reducer) ? FIXED_ENTRY_BYTES
                      : monoid->limb_count          ? short_limbs_size(monoid->reducer)
                                                    : monoid->size;
    }
    if (!size) return;
    Variant usual = schedule->variants.at[0], wide = usual;
    wide.has_wide_bins = true;
    wide.guard = boolean(true);
    Value items = largest_array(b, s->kernel);
    EACH (LoopPlan *, plan, usual.loops)
        if (has_planned_range((*plan)->loop)) items = MAX(items, loop_length(b, (*plan)->loop));
    EACH (Storage *, array, arrays) {
        Value groups = element_count(b, *array);
        int64_t most = (int64_t)WIDE_BINS_EXCESS * WIDE_BINS_BYTES * schedule->block_size / least_size;
        wide.guard = both(b, wide.guard, both(b, GT(groups, USUAL_BINS_BYTES / size), LE(groups, most)));
        wide.guard = both(b, wide.guard, GE(DIV(items, ITEMS_FOR_BIN), groups));
    }
    if (is_false(wide.guard)) return;
    schedule->variants.at[0] = wide;
    if (!is_true(wide.guard)) PUSH(s->unit, schedule->variants, usual);
}
