/* Ranks on chip: one loop counts each stretch, a nest scans those counts, and a second loop ranks within each
 * stretch. */
#include "compiler/passes/ranks/ranking.h"

/* Of a range without rows: more items than any launch gets through. */
#define LONGEST_PERIOD (INT64_C(1) << 56)

static Stmt *build_rank(Builder *b, const Ranking *r, Value key) {
    Stmt *rank = build_stmt(b, OP_RANK);
    add_operands(b, rank,
                 (Values){(Value[]){key, r->counters, r->stretch, i64(r->most_on_chip), r->period}, 5, 5});
    return rank;
}

static Value count_item(Builder *b, const Ranking *r, Value key, Value amount) {
    WHEN (build_is_below(b, key, r->counters)) build_rank(b, r, key)->storage = r->counts;
    return amount;
}

static Value rank_item(Builder *b, const Ranking *r, Value key, Value amount) {
    Value before = VARIABLE(i64(0));
    (void)amount;
    WHEN (build_is_below(b, key, r->counters)) {
        Value earlier = add_result(b, build_rank(b, r, key), I64);
        SET(before,
            ADD(earlier, load_at(b, r->starts, ADD(MUL(r->number_of_stretch, r->counters), key)).at[0]));
    }
    return before;
}

/* `stretches` are those of one period. The ones beyond a range that is data have no counts. */
static void scan_stretches(const Ranking *r, Value periods, Value stretches, Value used) {
    Builder *b = r->s->b;
    Stmt *outer = r->rows.indices ? begin_range(b, OP_FORALL, i64(0), periods) : NULL;
    Stmt *loop = begin_range(b, OP_FORALL, i64(0), MIN(r->counters, r->most_on_chip));
    Value period = outer ? outer->results.at[0] : i64(0), key = loop->results.at[0];
    Value counter = ADD(MUL(period, r->counters), key);
    (outer ? outer : loop)->is_minor = true;
    if (outer) begin_if(b, LT(counter, element_count(b, r->array)));
    Value start = AS(I64, load_at(b, r->array, counter).at[0]);
    Storage *total = new_accumulator(b, r->array->name, simple_reducer(r->s->unit, REDUCER_SUM, I64), true);
    add_operand(b, b->block->last, start);
    Value stretch = begin_range(b, OP_FORALL, i64(0), stretches)->results.at[0],
          place = ADD(MUL(ADD(MUL(period, stretches), stretch), r->counters), key);
    store_at(b, r->starts, place, read_so_far(b, total));
    if (!is_planned(used)) begin_if(b, LT(stretch, used));
    Stmt *load = load_at(b, r->counts, place).at[0].reg->definition;
    load->is_proven = is_planned(used);
    Value count = AS(I64, load->results.at[0]);
    add_operand(b, build_access_to(b, OP_FEED, total), count);
    if (!is_planned(used)) end_block(b);
    end_block(b);
    Value end = AS(r->array->element->scalar, read_accumulator(b, total).at[0]);
    store_at(b, r->array, counter, (Values){&end, 1, 1});
    for (int open = outer ? 3 : 1; open; open--) end_block(b);
}

static void rank_in_loop(Ranking *r, Stmt *loop, Value stretches) {
    Builder *b = r->s->b;
    Block body = loop->body;
    loop->body = (Block){0};
    begin_body(b, loop);
    Value item = SUB(loop->results.at[0], loop->operands.at[0]);
    Value period = r->rows.indices ? build_binary(b, OP_QUOTIENT, item, r->period) : i64(0);
    r->first_counter = MUL(period, r->counters);
    r->number_of_stretch = ADD(MUL(period, stretches),
                               build_binary(b, OP_QUOTIENT, SUB(item, MUL(period, r->period)), r->stretch));
    replace_events(r, &body);
    block_extend(b->block, body);
    end_block(b);
}

void rank_by_stretches(Ranking r, const Slice *slice, Value is_taken) {
    Builder *b = r.s->b;
    Stmt *loop = r.s->loop;
    Value most = most_trips(b, loop);
    r.stretch = MUL(
        MAX(MIN(CEIL_DIV(most, (int64_t)RANKED_STRETCHES * RANKED_STRETCH), INT32_MAX / RANKED_STRETCH), 1),
        RANKED_STRETCH);
    Value items = r.rows.indices ? MUL(r.rows.length, r.period_rows) : most;
    r.period = r.rows.indices ? MAX(items, 1) : i64(LONGEST_PERIOD);
    Value periods = r.rows.indices ? CEIL_DIV(r.rows.count, r.period_rows) : i64(1);
    Value stretches = SELECT(is_taken, CEIL_DIV(items, r.stretch), i64(0));
    Value places = MUL_SATURATED(MUL_SATURATED(periods, stretches), r.counters);
    r.counts = new_workspace_array(b, r.array->name, scalar_type(I32), places);
    r.starts = new_workspace_array(b, r.array->name, scalar_type(I64), places);
    r.take = count_item;
    Stmt *counting = clone_slice(r.s, slice);
    rank_in_loop(&r, counting, stretches);
    scan_stretches(&r, periods, stretches, CEIL_DIV(loop_length(b, counting), r.stretch));
    block_append(b->block, loop);
    r.take = rank_item;
    rank_in_loop(&r, loop, stretches);
}

bool suits_stretches(const Scan *s, Stmts events) {
    return events.count == 1 && is_flat(s->loop) && loops_around(s->unit, s->loop, events.at[0]).count == 1 &&
           scanned_by(s->unit, s->loop).count == 1 && !has_op(s->loop->body, OP_RANK) &&
           !keeps_order(fed_scalars(s->unit, s->loop)) && !any_stmt(s->loop->body, feeds_exact_scalar, NULL);
}
