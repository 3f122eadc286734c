/* Value numbering across the inner loops of a nest. Loops with the same range have the same number for their
 * index, a variable's number is a selection by the path on which it was set, and a load's has the version of
 * its storage. */
#include "compiler/schedule/holds.h"

#include "compiler/ir/expressions.h"
#include "compiler/schedule/costs.h"
#include "compiler/schedule/schedule.h"

enum { MAX_HOLDS = 8, MAX_LOOPS = 32 };

/* A statement that has a number's value wherever `path` holds. */
typedef struct Occurrence {
    const Stmt *stmt;
    Stream *stream;
    uint32_t leaf, loop;
    Value number, path;
} Occurrence;

/* A path is an IF of the path around it and a condition. */
typedef struct Number {
    Stmt expression;
    Register reg;
    Value operands[3], result;
    bool varies_along, varies_across; /* with an inner index, and with the outer one */
    Occurrence giver, own;            /* in an earlier loop, and in the current one */
    uint32_t blocked_in, needed_in, costed_in;
} Number;

typedef struct Finder {
    Unit *unit;
    const DensePlan *plan;
    Holds holds;
    Expressions table;
    LIST(Number *) numbers;
    uint32_t first_id, costings;
    Value *of_register, *declared_on, *versions;
    Value path, loop_path;

    /* Of the current inner loop, whose number counts from 1. */
    uint32_t loop;
    const Streams *streams;
    LIST(Occurrence) occurrences;
    Values roots;
} Finder;

/* ---- Numbers ---- */

static Number *number_in(const Finder *f, Value value) {
    return value.reg && value.reg->id >= f->first_id ? f->numbers.at[value.reg->id - f->first_id] : NULL;
}

static Value number_of(const Finder *f, Value value) {
    return value.reg && f->of_register[value.reg->id].type ? f->of_register[value.reg->id] : value;
}

static Number *new_number(Finder *f, Scalar type) {
    Number *number = NEW(f->unit, Number);
    number->reg = (Register){.id = f->first_id + f->numbers.count, .type = type};
    number->result = register_value(&number->reg);
    number->expression.results = (Values){&number->result, 1, 1};
    number->expression.operands = (Values){number->operands, 0, 3};
    PUSH(f->unit, f->numbers, number);
    return number;
}

static Value unknown(Finder *f, Scalar type) {
    Number *number = new_number(f, type);
    number->varies_along = f->streams != NULL;
    number->varies_across = true;
    return number->result;
}

static Value known(Finder *f, const Stmt *like, Scalar type, Value x, Value y, Value z) {
    Number *number = new_number(f, type);
    Stmt *expression = &number->expression;
    expression->op = like->op;
    expression->memory_type = like->memory_type;
    expression->is_fast = like->is_fast;
    for (const Value *in = (Value[]){x, y, z, {0}}; in->type; in++) {
        const Number *operand = number_in(f, *in);
        number->operands[expression->operands.count++] = *in;
        number->varies_along |= operand && operand->varies_along;
        number->varies_across |= operand && operand->varies_across;
    }
    const Stmt *earlier = find_expression(&f->table, expression, type);
    if (!earlier) add_expression(f->unit, &f->table, expression);
    return earlier ? earlier->results.at[0] : number->result;
}

static Value logical(Finder *f, Op op, Value x, Value y) {
    return known(f, &(Stmt){.op = op}, BOOL, x, y, (Value){0});
}

static bool implies(const Finder *f, Value path, Value wider) {
    while (!same_value(path, wider) && number_in(f, path)) path = number_in(f, path)->operands[0];
    return same_value(path, wider);
}

/* ---- Statements ---- */

static void forget(Stmt *stmt, void *context) {
    Finder *f = context;
    EACH (Value, result, stmt->results) f->of_register[result->reg->id] = unknown(f, result->type);
    if (stmt->storage && stmt->op != OP_LOAD && !stmt->is_tally)
        f->versions[stmt->storage->id] = unknown(f, U32);
}

/* A stream needs no index. */
static void note_roots(Stmt *stmt, void *context) {
    Finder *f = context;
    if (!f->streams || stmt->is_tally) return;
    for (uint32_t i = stream_of(f->streams, stmt, NULL) != NULL; i < stmt->operands.count; i++)
        PUSH(f->unit, f->roots, number_of(f, stmt->operands.at[i]));
    PUSH(f->unit, f->roots, f->path);
}

/* A stream is loaded whatever path its accesses are on. */
static void note_occurrence(Finder *f, const Stmt *stmt, Value number, uint32_t leaf) {
    uint32_t first_leaf = 0;
    if (!f->streams || stmt->is_tally || !number_in(f, number) ||
        (stmt->storage && stmt->storage->is_partials))
        return;
    Stream *stream = stream_of(f->streams, stmt, &first_leaf);
    bool is_packed = stream && packing_of(stream, f->plan->vector, f->plan->is_column).word_count;
    if (stmt->op == OP_STORE && (!is_packed || stream->is_conditional)) return;
    PUSH(
        f->unit, f->occurrences,
        ((Occurrence){stmt, stream, first_leaf + leaf, f->loop, number, is_packed ? f->loop_path : f->path}));
}

static void number_leaves(Finder *f, const Stmt *access, Values leaves) {
    Value version = f->versions[access->storage->id], index = number_of(f, access->operands.at[0]);
    for (uint32_t i = 0; i < leaves.count; i++) {
        Value number =
            known(f, &(Stmt){.op = OP_LOAD}, leaves.at[i].type,
                  version.type ? version : u32(access->storage->id), index, u32(access->first_leaf + i));
        if (access->op == OP_LOAD) f->of_register[leaves.at[i].reg->id] = number;
        note_occurrence(f, access, number, i);
    }
}

static void number_pure(Finder *f, const Stmt *stmt) {
    Value in[3] = {0}, result = stmt->results.at[0];
    for (uint32_t i = 0; i < stmt->operands.count; i++) in[i] = number_of(f, stmt->operands.at[i]);
    Value *number = &f->of_register[result.reg->id], *declared_on = &f->declared_on[result.reg->id];
    if (!is_variable(result)) {
        *number = stmt->op == OP_MOVE ? in[0] : known(f, stmt, result.type, in[0], in[1], in[2]);
        note_occurrence(f, stmt, *number, 0);
    } else if (!number->type || same_value(*declared_on, f->path)) {
        *declared_on = f->path;
        *number = in[0];
    } else {
        *number = known(f, &(Stmt){.op = OP_SELECT}, result.type, f->path, in[0], *number);
    }
}

static void number_block(Finder *f, Block block);
static void number_inner_loop(Finder *f, const Stmt *loop);

static Value number_on_path(Finder *f, Block block, Value outer, Value condition) {
    f->path = logical(f, OP_IF, outer, condition);
    number_block(f, block);
    return f->path;
}

static void number_control(Finder *f, Stmt *stmt) {
    Value outer = f->path, goes_on = unknown(f, BOOL);
    if (stmt->op == OP_IF) {
        Value condition = number_of(f, stmt->operands.at[0]);
        goes_on = number_on_path(f, stmt->body, outer, condition);
        goes_on =
            logical(f, OP_OR, goes_on,
                    number_on_path(f, stmt->otherwise, outer, logical(f, OP_NOT, condition, (Value){0})));
    } else if (stmt->op == OP_SCOPE) {
        number_block(f, stmt->body);
    } else if (stmt->op == OP_BREAK) {
        goes_on = boolean(false);
    } else if (stmt->op == OP_FORALL && !f->streams) {
        number_inner_loop(f, stmt);
    } else {
        note_roots(stmt, f);
        walk(stmt->body, note_roots, f);
        forget(stmt, f);
        walk(stmt->body, forget, f);
        if (!f->streams) number_on_path(f, stmt->body, outer, unknown(f, BOOL));
        walk(stmt->body, forget, f);
    }
    f->path = escapes(stmt) ? logical(f, OP_IF, outer, goes_on) : outer;
}

static void number_block(Finder *f, Block block) {
    EACH_STMT (stmt, block) {
        OpClass class = op_info[stmt->op].class;
        if (class == CLASS_PURE) {
            number_pure(f, stmt);
        } else if (class == CLASS_CONTROL) {
            number_control(f, stmt);
        } else if (stmt->op == OP_LOAD && !stmt->neighbours) {
            number_leaves(f, stmt, stmt->results);
        } else {
            note_roots(stmt, f);
            forget(stmt, f);
            if (stmt->op == OP_STORE && !stmt->neighbours)
                number_leaves(f, stmt, values_slice(stmt->operands, 1, stmt->operands.count - 1));
        }
    }
}

/* ---- What an inner loop takes ---- */

static uint32_t cost_again(Finder *f, Number *number) {
    if (!number || !number->varies_along || number->costed_in == f->costings) return 0;
    const Stmt *expression = &number->expression;
    if (expression->op == OP_LOAD || expression->op == OP_FORALL) return 0;
    number->costed_in = f->costings;
    uint32_t cost = expression->op == OP_IF ? 0 : stmt_cost(expression);
    EACH (Value, operand, expression->operands) cost += cost_again(f, number_in(f, *operand));
    return cost;
}

/* What all rows share, or a vector's items share, stays in the L1 cache. */
static bool is_worth_holding(Finder *f, Number *number) {
    const Stream *stream = number->own.stream;
    f->costings++;
    if (number->expression.op != OP_LOAD) return cost_again(f, number) >= HELD_COST;
    return number->varies_across && !(stream && is_zero(stream->index.stride));
}

static bool plan_hold(const Finder *f, const Number *number, Hold *hold) {
    const Occurrence *giver = &number->giver, *own = &number->own;
    uint32_t vector = f->plan->vector, size = larger(scalar_size(number->result.type), 4);
    Packing packing = giver->stream ? packing_of(giver->stream, vector, f->plan->is_column) : (Packing){0};
    bool is_packed = packing.word_count;
    *hold = (Hold){.giver = giver->stmt, .giving_loops = 1U << (giver->loop - 1)};
    if (is_packed && own->stream && own->stream->fields == giver->stream->fields &&
        own->leaf == giver->leaf && own->stream->row_step == giver->stream->row_step &&
        direction_of(own->stream) == direction_of(giver->stream))
        hold->stream = giver->stream;
    else
        packing = (Packing){size == 8 ? U64 : U32, vector, smaller(size * vector, VECTOR_BYTES), false};
    hold->word = packing.word;
    hold->word_count = packing.word_count;
    hold->width = packing.width;
    /* A value is given where its statement stands, and a packed stream's may not be on the taker's path. */
    return hold->stream || (giver->stmt->results.count == 1 && !is_packed);
}

static bool take(Finder *f, const Number *number) {
    Hold wanted, *hold = NULL;
    if (!plan_hold(f, number, &wanted)) return false;
    EACH (Hold, made, f->holds.all)
        if (made->stream == wanted.stream && (wanted.stream || made->giver == wanted.giver)) hold = made;
    if (!hold && f->holds.all.count == MAX_HOLDS) return false;
    if (!hold) {
        PUSH(f->unit, f->holds.all, wanted);
        hold = &f->holds.all.at[f->holds.all.count - 1];
    }
    hold->taking_loops |= 1U << (f->loop - 1);
    EACH (Occurrence, occurrence, f->occurrences) {
        bool is_taker = hold->stream ? occurrence->stream == number->own.stream
                                     : same_value(occurrence->number, number->result) &&
                                           occurrence->stmt->results.count == 1;
        if (is_taker) PUSH(f->unit, hold->takers, (Stmt *)occurrence->stmt);
    }
    if (hold->stream) number->own.stream->is_held = true;
    return true;
}

static void need(Finder *f, Number *number) {
    if (!number || !number->varies_along || number->needed_in == f->loop) return;
    number->needed_in = f->loop;
    bool is_here = number->own.loop == f->loop,
         is_given = number->giver.stmt && number->blocked_in != f->loop;
    if (is_here && is_given && is_worth_holding(f, number) && take(f, number)) return;
    if (is_here && number->own.stream) return;
    EACH (Value, operand, number->expression.operands) need(f, number_in(f, *operand));
}

static void number_inner_loop(Finder *f, const Stmt *loop) {
    Value index = known(f, loop, I64, number_of(f, loop->operands.at[0]), number_of(f, loop->operands.at[1]),
                        (Value){0});
    number_in(f, index)->varies_along = true;
    f->of_register[loop->results.at[0].reg->id] = index;
    f->streams = f->plan->loops.at[f->loop++].streams;
    f->occurrences.count = f->roots.count = 0;
    f->loop_path = logical(f, OP_IF, f->path, index);
    /* The members of a third level's team do not each have items of their own. */
    if (f->plan->loops.at[f->loop - 1].third)
        walk(loop->body, forget, f);
    else
        number_on_path(f, loop->body, f->path, index);
    EACH (Occurrence, occurrence, f->occurrences) {
        Number *number = number_in(f, occurrence->number);
        if (number->own.loop != f->loop) number->own = *occurrence;
        if (number->giver.stmt && !implies(f, occurrence->path, number->giver.path))
            number->blocked_in = f->loop;
    }
    EACH (Value, root, f->roots) need(f, number_in(f, *root));
    EACH (Occurrence, occurrence, f->occurrences) {
        Number *number = number_in(f, occurrence->number);
        if (occurrence->stmt->op == OP_LOAD && number->varies_along && number->needed_in != f->loop)
            PUSH(f->unit, f->holds.spared, (Stmt *)occurrence->stmt);
        /* A store may have overtaken some of a stream's words. */
        bool is_stale = occurrence->stream && any_stmt(loop->body, stores_to, occurrence->stmt->storage);
        bool is_had = occurrence->stmt->op == OP_STORE || (number->needed_in == f->loop && !is_stale);
        bool is_first = occurrence->stmt == number->own.stmt;
        if (is_had && is_first && (!number->giver.stmt || number->blocked_in == f->loop))
            number->giver = *occurrence;
    }
    f->streams = NULL;
}

/* ---- Column partials ---- */

static void hold_partial(Stmt *stmt, void *context) {
    Finder *f = context;
    const Storage *storage = stmt->storage;
    if (!storage || !storage->is_partials) return;
    Hold *hold = NULL;
    EACH (Hold, made, f->holds.all)
        if (made->partials == storage) hold = made;
    if (!hold) {
        uint32_t size = storage->element->size, vector = f->plan->vector;
        PUSH(f->unit, f->holds.all,
             ((Hold){.partials = storage,
                     .word = size == 8 ? U64 : U32,
                     .word_count = vector,
                     .width = smaller(larger(size, 4) * vector, VECTOR_BYTES)}));
        hold = &f->holds.all.at[f->holds.all.count - 1];
    }
    if (stmt->op == OP_STORE && f->loop + 1 == f->plan->loops.count) return;
    *(stmt->op == OP_STORE ? &hold->giving_loops : &hold->taking_loops) |= 1U << f->loop;
    PUSH(f->unit, hold->takers, stmt);
    Stream *stream = stream_of(f->plan->loops.at[f->loop].streams, stmt, NULL);
    if (stream) stream->is_held = true;
}

/* ---- Room ---- */

static uint32_t bytes_of(const Hold *hold) {
    return hold->word_count * scalar_size(hold->word);
}

/* A loop takes a vector's holds before it gives any, so it may reuse the room of one that ends with it. */
static bool collide(const Finder *f, const Hold *x, const Hold *y) {
    bool are_in_turn = floor_log2(x->taking_loops) <= floor_log2(y->giving_loops) ||
                       floor_log2(y->taking_loops) <= floor_log2(x->giving_loops);
    return !(f->plan->is_straight && are_in_turn) && x->offset < y->offset + bytes_of(y) &&
           y->offset < x->offset + bytes_of(x);
}

static void lay_out(Finder *f) {
    Holds *holds = &f->holds;
    EACH (Hold, hold, holds->all) {
        for (const Hold *other = holds->all.at; other < hold;) {
            bool moves = collide(f, hold, other);
            hold->offset += moves ? hold->width : 0;
            other = moves ? holds->all.at : other + 1;
        }
        holds->unit = larger(holds->unit, hold->width);
        holds->record = align_up(larger(holds->record, hold->offset + bytes_of(hold)), holds->unit);
    }
}

Holds find_holds(Program *program, const Stmt *nest, const DensePlan *plan) {
    Unit *unit = program->unit;
    if (plan->loops.count < 2 || plan->loops.count > MAX_LOOPS || body_cost(nest->body) > VARIED_COST)
        return (Holds){0};
    Numbering counts = program->numbering;
    Finder *f = &(Finder){.unit = unit,
                          .plan = plan,
                          .first_id = counts.register_count,
                          .of_register = NEW_ARRAY(unit, Value, counts.register_count),
                          .declared_on = NEW_ARRAY(unit, Value, counts.register_count),
                          .versions = NEW_ARRAY(unit, Value, counts.storage_count),
                          .path = boolean(true)};
    forget((Stmt *)nest, f);
    number_block(f, nest->body);
    for (f->loop = 0; f->loop < plan->loops.count; f->loop++)
        walk(plan->loops.at[f->loop].loop->body, hold_partial, f);
    lay_out(f);
    return f->holds;
}

const Hold *hold_for(const Holds *holds, const Stmt *taker) {
    EACH (Hold, hold, holds->all)
        EACH (Stmt *, known_taker, hold->takers)
            if (*known_taker == taker) return hold;
    return NULL;
}

bool is_needed(const Holds *holds, const Stmt *access) {
    EACH (Stmt *, spared, holds->spared)
        if (*spared == access) return false;
    return !hold_for(holds, access);
}
