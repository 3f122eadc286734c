#include "compiler/schedule/explain.h"

#include "compiler/schedule/costs.h"
#include "compiler/schedule/schedule.h"
#include "compiler/support/report.h"

#include <string.h>

typedef struct Remark {
    uint32_t line;
    const char *topic, *text;
    bool is_detail;
} Remark;

typedef struct Explainer {
    Program *program;
    Unit *unit;
    const Kernel *kernel;
    const Variant *variant;
    LIST(Remark) remarks;
    uint32_t first_of_loop; /* remarks from here on are not repeated */
    bool is_in_loop;
    const ScanPlan *scan; /* of the inner loop that is being explained, or NULL */
    uint32_t varying_line;
    const char *varying_reason; /* why the bits may vary, or NULL */
} Explainer;

static const struct {
    bool is_unordered;
    const char *words;
} sinks[] = {
#define SINK(id, lower, is_unordered, words) [SINK_##id] = {is_unordered, words},
#include "compiler/schedule/sinks.def"
#undef SINK
};

#define FORMAT(...) unit_format(e->unit, __VA_ARGS__)

static void remark(Explainer *e, Span span, const char *topic, const char *text) {
    enum { MAX_REMARKS = 200 };
    if (e->remarks.count == MAX_REMARKS) return;
    Remark added = {unit_own_line(e->unit, span), topic, text, e->is_in_loop};
    for (uint32_t i = e->first_of_loop; i < e->remarks.count; i++)
        if (e->remarks.at[i].line == added.line && strcmp(e->remarks.at[i].text, text) == 0) return;
    PUSH(e->unit, e->remarks, added);
}

/* ---- Accesses and feeds ---- */

/* How a loop's body is unrolled over its tiles. */
typedef struct Loading {
    const Streams *streams;
    uint32_t vector;
    bool is_across;
    const DensePlan *dense; /* or NULL */
} Loading;

static const char *place_of_holds(const DensePlan *plan) {
    return plan->unrolled_runs ? "registers" : "shared memory";
}

static void explain_access(Explainer *e, const Stmt *stmt, const Loading *loading) {
    const Stream *stream = loading->streams ? stream_of(loading->streams, stmt, NULL) : NULL;
    const char *name = stmt->storage->name, *verb = stmt->op == OP_LOAD ? "read" : "written", *held = "";
    Packing packing = stream ? packing_of(stream, loading->vector, loading->is_across) : (Packing){0};
    if (stmt->neighbours)
        packing = (Packing){.word_count = 1,
                            .width = smaller(stmt->neighbours * stmt->storage->element->size, VECTOR_BYTES)};
    if (loading->dense && !is_needed(&loading->dense->holds, stmt)) return;
    for (uint32_t i = 0; loading->dense && i < loading->dense->holds.all.count; i++) {
        const Hold *hold = &loading->dense->holds.all.at[i];
        if (hold->giver == stmt || (stream && hold->stream == stream))
            held = FORMAT(", and held in %s for later loops", place_of_holds(loading->dense));
    }
    if (e->scan && loading->vector > 1 && !loading->is_across && is_deferred(e->scan, stmt)) {
        remark(e, stmt->span, "store",
               FORMAT("%s is written side by side, once shared memory has packed the kept items", name));
        return;
    }
    remark(e, stmt->span, stmt->op == OP_LOAD ? "load" : "store",
           FORMAT("%s is %s %s%s", name, verb,
                  packing.word_count ? FORMAT("in vectors of %u bytes", packing.width) : "an item at a time",
                  held));
}

static void explain_taker(Explainer *e, const Stmt *stmt, const DensePlan *plan) {
    const Hold *hold = hold_for(&plan->holds, stmt);
    if (!hold) return;
    if (hold->partials) {
        remark(e, stmt->span, "held",
               FORMAT("%s is reduced in the same pass: a share of the rows keeps each column's partial in %s",
                      stmt->storage->name, place_of_holds(plan)));
        return;
    }
    const char *what = stmt->storage
                           ? stmt->storage->name
                           : FORMAT("what line %u worked out", unit_own_line(e->unit, hold->giver->span));
    remark(e, stmt->span, "held", FORMAT("%s comes from %s", what, place_of_holds(plan)));
}

static void note_varying(Explainer *e, const Stmt *stmt, const char *reason) {
    if (e->varying_reason) return;
    e->varying_line = unit_own_line(e->unit, stmt->span);
    e->varying_reason = reason;
}

static void explain_feed(Explainer *e, const Stmt *stmt, Sink sink) {
    const Storage *storage = stmt->storage;
    const Reducer *reducer = storage->reducer;
    const char *lock = "";
    if (sinks[sink].is_unordered && needs_retries(monoid_of(e->program, reducer)))
        lock = monoid_of(e->program, reducer)->layout->size > 8 ? ", under a lock"
                                                                : ", in a loop of compare-and-swap";
    if (e->scan && has_storage((Storages){e->scan->targets.at, e->scan->read_count, 0}, storage)) {
        remark(e, stmt->span, "scan", FORMAT("%s is scanned in registers", storage->name));
        return;
    }
    remark(e, stmt->span, sinks[sink].is_unordered ? "atomic" : "feed",
           FORMAT("%s %s%s", storage->name, sinks[sink].words, lock));
    if (sink == SINK_FETCH && !storage->is_selection)
        note_varying(e, stmt, FORMAT("the fetches from %s come in any order", storage->name));
    if (sinks[sink].is_unordered && !stmt->is_once && may_round(reducer))
        note_varying(e, stmt, FORMAT("atomics feed %s in any order, and its reducer rounds", storage->name));
}

static void explain_keys(Explainer *e, const Stmt *stmt, bool is_in_loop) {
    const char *name = stmt->storage->name;
    if (stmt->op == OP_ADD_KEY)
        remark(e, stmt->span, "atomic",
               FORMAT("%s is a hash table: atomics add new keys, through a table in shared memory", name));
    else
        remark(e, stmt->span, "keys",
               FORMAT("%s is searched in %s", name,
                      is_in_loop ? "shared memory if its keys fit there, and else in global memory"
                                 : "global memory"));
}

static void explain_inner(Explainer *e, const Stmt *loop, const LoopPlan *plan);
static void explain_loop(Explainer *e, const Stmt *loop);

static void explain_block(Explainer *e, Block block, const LoopPlan *plan, const Loading *loading) {
    EACH_STMT (stmt, block) {
        Op op = stmt->op;
        if (branch_taken(e->variant, stmt)) {
            explain_block(e, *branch_taken(e->variant, stmt), plan, loading);
            continue;
        }
        if (is_parallel_loop(stmt)) {
            if (plan) explain_inner(e, stmt, plan);
            if (!plan) explain_loop(e, stmt);
            continue;
        }
        bool is_array = (op == OP_LOAD || op == OP_STORE) && stmt->storage->kind != STORAGE_LOCAL &&
                        !stmt->storage->reducer;
        if (loading->dense) explain_taker(e, stmt, loading->dense);
        if (plan && is_array && !stmt->is_tally) explain_access(e, stmt, loading);
        if (op == OP_STORE && plan && stmt->storage->reducer)
            remark(e, stmt->span, "store", FORMAT("the accumulators of %s are set", stmt->storage->name));
        if (op != OP_STORE && is_feed(stmt) && (plan || stmt->sink > SINK_PARTIAL))
            explain_feed(e, stmt, stmt->sink);
        if (op == OP_ADD_KEY || op == OP_FIND) explain_keys(e, stmt, plan != NULL);
        if (op == OP_GRID_REDUCE) explain_feed(e, stmt, SINK_CELL);
        if (stmt->was_parallel)
            remark(e, stmt->span, "sequential", FORMAT("runs in sequence: %s", stmt->text));
        Span next = stmt->next && !stmt->span.end ? stmt->next->span : stmt->span;
        if (op == OP_BARRIER || op == OP_SYNC_GRID || op == OP_REDUCE_AND_BROADCAST)
            remark(e, next, "barrier", "barrier: every block waits for all the others");
        if (op == OP_FINISH) remark(e, next, "tail", "the last block to finish does the rest, on one thread");
        explain_block(e, stmt->body, plan, loading);
        explain_block(e, stmt->otherwise, plan, loading);
    }
}

/* ---- Loops ---- */

static void explain_fusion(Explainer *e, const Stmt *loop) {
    if (!loop->axes) return;
    Text lines = {0};
    EACH (Axis, axis, *loop->axes)
        text_append(e->unit, &lines, "%s%s", lines.length ? ", " : "",
                    axis->name ? axis->name : "part of an index");
    remark(
        e, loop->span, "fusion",
        FORMAT("%u ranges are one loop, with the last as the fastest: %s", loop->axes->count, lines.bytes));
}

static void explain_dense_inner(Explainer *e, const Stmt *loop, const DensePlan *plan, Loading *loading) {
    EACH (DenseLoop, inner, plan->loops) {
        if (inner->third) explain_dense_inner(e, loop, inner->third, loading);
        if (inner->loop != loop) continue;
        e->scan = inner->scan;
        *loading = (Loading){inner->streams, inner->third ? 1 : plan->vector, plan->is_column, plan};
        const char *items = FORMAT("%u item%s for each thread", inner->items, inner->items == 1 ? "" : "s");
        remark(e, loop->span, "inner",
               inner->third
                   ? "the team shares this loop, with a smaller team of up to a warp for each iteration"
               : plan->looks_back ? FORMAT("a tile has %s", items)
                                  : FORMAT("the %steam shares this loop, %s at a time",
                                           plan->is_third ? "smaller " : "", items));
    }
}

static const char *range_words(const Explainer *e, const InnerPlan *inner) {
    if (inner->is_column)
        return FORMAT("each thread folds its own range, beside its neighbours'%s",
                      inner->may_be_long ? "; idle blocks take over parts of long ones" : "");
    const char *seated = inner->short_length > inner->alone_length
                             ? FORMAT(" one of up to %u items goes to part of a warp,", inner->short_length)
                             : "";
    return FORMAT(
        "a range no longer than %u stays with its thread,%s and a longer one is cut into chunks, which "
        "idle blocks take over",
        inner->alone_length, seated);
}

static void explain_inner(Explainer *e, const Stmt *loop, const LoopPlan *plan) {
    Loading loading = {0};
    explain_dense_inner(e, loop, &plan->dense, &loading);
    EACH (OfferingLoop, inner, plan->lists.loops)
        if (inner->loop == loop)
            loading = (Loading){.streams = inner->tile.streams, .vector = inner->tile.vector};
    EACH (InnerPlan *, at, plan->owners.inners) {
        const InnerPlan *inner = *at;
        if (inner->loop != loop) continue;
        e->scan = inner->scan;
        loading = (Loading){.streams = inner->streams, .vector = 1};
        remark(e, loop->span, "inner", range_words(e, inner));
    }
    explain_fusion(e, loop);
    explain_block(e, loop->body, plan, &loading);
    e->scan = NULL;
}

static const char *dense_words(const Explainer *e, const DensePlan *plan) {
    const char *kind =
        plan->is_column
            ? "columns: neighbouring threads take neighbouring iterations, and a team of them shares each"
            : "rows: a team of up to a block's threads shares each iteration, and grows with its inner range";
    const char *rows = plan->rows > 1 ? FORMAT("; a team works on %u iterations at once", plan->rows) : "";
    return FORMAT("%s%s%s", kind, rows,
                  plan->has_clusters ? FORMAT("; a cluster of up to %d blocks shares a long one", MAX_CLUSTER)
                  : is_false(plan->is_split) ? ""
                                             : "; long ranges are cut into chunks for the whole grid");
}

static const char *look_back_words(const LoopPlan *plan) {
    if (plan->loop->is_one_row)
        return "scan: blocks take tiles in order, and each looks back at the totals of those before it";
    return plan->dense.is_column
               ? "columns: blocks take tiles of neighbouring iterations' inner ranges in order, and each "
                 "looks back at the totals of those before it"
               : "rows: blocks take tiles of each inner range in order, and each looks back at the "
                 "totals of those before it";
}

static const char *words_for(const Explainer *e, const LoopPlan *plan) {
    const FlatPlan *flat = &plan->flat;
    switch (plan->mapping) {
    case MAPPING_FLAT:
        if (plan->loop->is_isolated) return "sequential: one thread runs this loop, with no barrier inside";
        return FORMAT("flat: each thread takes %u iteration%s at a time%s", flat->items,
                      flat->items == 1 ? "" : "s", flat->is_ordered ? ", in order" : "");
    case MAPPING_DENSE: return plan->dense.looks_back ? look_back_words(plan) : dense_words(e, &plan->dense);
    case MAPPING_RANKS:
        return FORMAT("ranks: a block takes each stretch of the range, and %s in shared memory",
                      plan->ranks.counts  ? "counts its keys"
                      : plan->ranks.sorts ? "ranks its items, and sorts them by key,"
                                          : "ranks its items");
    case MAPPING_LISTS:
        return FORMAT("selection: a %s takes each %s, and keeps the candidates for %s in shared memory",
                      plan->lists.width < e->kernel->schedule->block_size ? "warp" : "block",
                      plan->lists.sort->text, plan->lists.sort->storage->name);
    case MAPPING_BATCHES:
        return FORMAT("segments: a warp %s several batches of iterations%s; a thread owns each, and its "
                      "length decides who helps",
                      plan->owners.sorts ? "sorts" : "takes",
                      plan->owners.sorts ? " by length" : " at a time");
    case MAPPING_OWNERS:
        return "segments: a thread owns each iteration, and the length of an inner range decides who helps";
    default: return "runs: one pass marks the ends of the runs; after a barrier, a thread owns each run";
    }
}

/* What its guard asks, or NULL if it is always taken. */
static const char *condition_of(const Explainer *e, const LoopPlan *plan) {
    const DensePlan *dense = &plan->dense;
    const char *whole = NULL, *length = NULL;
    if (plan->flat.has_whole_vectors)
        whole = FORMAT("the innermost range is a multiple of %u", plan->flat.vector);
    if (dense->vector > 1 && !dense->has_remainder)
        whole =
            FORMAT("the %s is a multiple of %u",
                   dense->is_column ? "number of neighbouring columns" : "length of a row", dense->vector);
    if (plan->mapping == MAPPING_BATCHES ||
        (plan->lists.sort && plan->lists.width < e->kernel->schedule->block_size))
        length = "the ranges are short and many";
    if (dense->unrolled_runs) length = "a team's registers hold the inner range";
    if (dense->length == LENGTH_BOUNDED)
        length = dense->holds.record ? "the inner range fits this device's shared memory"
                                     : "the inner range is one chunk";
    if (dense->has_scans && dense->length == LENGTH_ANY && !dense->looks_back)
        length = "one team can scan the inner range";
    if (dense->longest) length = FORMAT("no inner range is longer than %u", dense->longest);
    return whole && length ? FORMAT("%s, and %s", whole, length) : whole ? whole : length;
}

static void explain_loop(Explainer *e, const Stmt *loop) {
    static const char *const topics[] = {"flat", "rows",  "segments", "segments",
                                         "runs", "ranks", "selection"};
    if (loop->purpose) {
        e->first_of_loop = e->remarks.count;
        remark(e, loop->span, "keys", loop->purpose);
        return;
    }
    EACH (LoopPlan *, at, e->variant->loops) {
        const LoopPlan *plan = *at;
        if (plan->loop != loop) continue;
        const char *condition = condition_of(e, plan), *words = words_for(e, plan);
        if (!is_true(plan->guard))
            words = condition ? FORMAT("if %s, %s", condition, words) : FORMAT("otherwise, %s", words);
        e->first_of_loop = e->remarks.count;
        remark(e, loop->span,
               loop->is_one_row        ? "scan"
               : plan->dense.is_column ? "columns"
                                       : topics[plan->mapping],
               words);
        e->is_in_loop = true;
        explain_fusion(e, loop);
        Loading loading = {plan->flat.streams, plan->flat.vector, false, NULL};
        if (plan->mapping == MAPPING_DENSE)
            loading =
                (Loading){plan->dense.streams, plan->dense.is_column ? plan->dense.vector : 1, false, NULL};
        explain_block(e, loop->body, plan, &loading);
        e->is_in_loop = false;
    }
}

/* ---- Text and JSON ---- */

static const char *variant_condition(const Explainer *e) {
    if (e->kernel->schedule->variants.count == 1) return "always";
    if (e->variant->has_wide_bins) return "if the bins need most of shared memory, and have many items each";
    EACH (LoopPlan *, plan, e->variant->loops)
        if (!is_true(e->variant->guard) && condition_of(e, *plan))
            return FORMAT("if %s", condition_of(e, *plan));
    if (e->variant->fork && e->variant->takes_body)
        return FORMAT("if the sizes allow the faster form of line %u",
                      unit_own_line(e->unit, e->variant->fork->span));
    return e->variant->sizes == SIZES_USUAL
               ? "if no earlier variant is, and the windows' positions fit 32 bits"
               : "if no earlier variant is";
}

static const char *as_text(const Explainer *e) {
    Text text = {0};
    const char *path = printable(e->unit, unit_path(e->unit, 0), strlen(unit_path(e->unit, 0)));
    text_append(e->unit, &text, "taken %s; blocks of %u threads\n", variant_condition(e),
                e->kernel->schedule->block_size);
    EACH (Remark, r, e->remarks) {
        if (r->line) text_append(e->unit, &text, "%s:%u:", path, r->line);
        text_append(e->unit, &text, "%s%s\n", r->is_detail ? "   " : r->line ? " " : "", r->text);
    }
    if (e->varying_reason)
        text_append(e->unit, &text, "same bits: no, because of line %u: %s\n", e->varying_line,
                    e->varying_reason);
    else
        text_append(e->unit, &text, "same bits: yes%s\n",
                    e->kernel->settings.fast_math ? ", on one model of GPU, as fast_math is set"
                    : e->kernel->is_thread_level  ? ", on the same grid"
                                                  : "");
    return text.bytes;
}

/* The words hold only names, which are ASCII letters, digits and underscores, so nothing needs an escape. */
static const char *as_json(const Explainer *e) {
    Text text = {0};
    text_append(e->unit, &text, "{\"taken\": \"%s\", \"block_size\": %u, \"remarks\": [",
                variant_condition(e), e->kernel->schedule->block_size);
    EACH (Remark, r, e->remarks)
        text_append(e->unit, &text, "%s{\"line\": %u, \"topic\": \"%s\", \"text\": \"%s\"}",
                    r == e->remarks.at ? "" : ", ", r->line, r->topic, r->text);
    text_append(e->unit, &text, "], \"same_bits\": %s", e->varying_reason ? "false" : "true");
    if (e->varying_reason)
        text_append(e->unit, &text, ", \"cause\": {\"line\": %u, \"text\": \"%s\"}", e->varying_line,
                    e->varying_reason);
    text_add(e->unit, &text, "}");
    return text.bytes;
}

Explanations explain_kernel(Program *program, const Kernel *kernel) {
    Explanations all = {0};
    EACH (Variant, variant, kernel->schedule->variants) {
        Explainer *e =
            &(Explainer){.program = program, .unit = program->unit, .kernel = kernel, .variant = variant};
        explain_block(e, kernel->body, NULL, &(Loading){0});
        PUSH(e->unit, all, ((Explanation){kernel->name, as_text(e), as_json(e)}));
    }
    return all;
}
