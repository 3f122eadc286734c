#include "compiler/lower/tiles/vector_feeds.h"

#include "compiler/lower/accumulators.h"
#include "compiler/lower/tiles/fold.h"
#include "compiler/lower/tiles/packing.h"

static bool pair_up_feed(Lowering *l, const Stmt *feed, Values operand) {
    Builder *b = l->b;
    const Item *item = l->item;
    if (l->program->arch < 80) return true;
    EACH (Stmt *, paired, item->streams->paired_feeds) {
        if (*paired != feed) continue;
        bool is_magnitude;
        const Stream *stream = stream_of_extreme(item->streams, feed->operands.at[1], &is_magnitude);
        if (!stream->words.count) continue;
        if (item->number % item->tile->vector) return false;
        bool is_min = feed->storage->reducer->kind == REDUCER_MIN;
        Scalar type = stream->element->leaves[0].scalar;
        Values words = words_of(stream, item->tile, item->number);
        Value pair = {0};
        EACH (Value, word, words) {
            Value own = is_magnitude ? AND(*word, 0x7fff7fff) : *word;
            pair = pair.type
                       ? build_pure(b, is_min ? OP_MIN_PAIR : OP_MAX_PAIR, U32, type, (Value[]){pair, own}, 2)
                       : own;
        }
        operand.at[0] = build_binary(b, is_min ? OP_MIN : OP_MAX, unpack_at(b, type, pair, 0),
                                     unpack_at(b, type, pair, 2));
    }
    return true;
}

/* A later item loses every tie, so no indices need comparing. */
static bool find_leader(Lowering *l, const Stmt *feed, Values operand) {
    Builder *b = l->b;
    const Item *item = l->item;
    uint32_t distance = item->number % item->tile->vector;
    bool is_last = distance + 1 == item->tile->vector;
    Value value = build_snapshot(b, operand.at[0]);
    if (!distance)
        PUSH(l->unit, *item->leaders, ((Leader){feed, value, build_snapshot(b, operand.at[1]), u32(0)}));
    EACH (Leader, leader, *item->leaders) {
        if (!distance || leader->feed != feed) continue;
        Value wins = beats(b, feed->storage->reducer->kind, value, leader->value);
        operand.at[0] = leader->value = SELECT(wins, value, leader->value);
        leader->distance = SELECT(wins, u32(distance), leader->distance);
        if (is_last) operand.at[1] = ADD(leader->first_index, AS(I64, leader->distance));
    }
    return is_last;
}

bool join_vector_first(Lowering *l, const Stmt *feed, Values operand) {
    const Item *item = l->item;
    if (!item || (item->tile->rows && item->tile->rows->are_adjacent)) return true;
    if (item->leaders && !item->tile->scanner)
        EACH (Stmt *, rising, item->streams->rising_feeds)
            if (*rising == feed) return find_leader(l, feed, operand);
    return pair_up_feed(l, feed, operand);
}
