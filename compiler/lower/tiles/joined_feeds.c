#include "compiler/lower/tiles/joined_feeds.h"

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

Leaders begin_leaders(Lowering *l, const Streams *streams, const Tile *tile, uint32_t item) {
    Builder *b = l->b;
    Leaders leaders = {0};
    uint32_t first = row_of(tile, item),
             rows = tile->rows && tile->rows->are_adjacent ? tile->rows->count : 1;
    if (tile->scanner || tile->items == count_rows(tile)) return leaders;
    EACH (RisingFeed, feed, streams->rising_feeds) {
        Value zero = constant(feed->stmt->operands.at[1].type, 0);
        for (uint32_t row = first; row < first + rows; row++)
            PUSH(l->unit, leaders, ((Leader){feed, row, VARIABLE(zero), VARIABLE(i32(-1)), false}));
    }
    return leaders;
}

/* A later item loses every tie, so no indices need comparing. */
static void challenge(Builder *b, const Item *item, Leader *leader, Value value) {
    uint32_t place = place_in_row(item->tile, item->number);
    Value wins =
        place ? beats(b, leader->feed->stmt->storage->reducer->kind, value, leader->value) : boolean(true);
    if (place && item->tile->low.type) wins = OR(wins, LT(leader->place, 0));
    SET(leader->value, SELECT(wins, value, leader->value));
    SET(leader->place, SELECT(wins, i32(place), leader->place));
    leader->is_fed = true;
}

void feed_leaders(Lowering *l, const Tile *tile, Leaders leaders) {
    Builder *b = l->b;
    EACH (Leader, leader, leaders) {
        if (!leader->is_fed) continue;
        if (tile->rows) tile->rows->enter(l, tile->rows->context, leader->row);
        WHEN (GE(leader->place, 0)) {
            Value index = ADD(tile->first, AS(I64, offset_of_place(b, tile, AS(U32, leader->place))));
            Value operand[] = {leader->value, affine_at(l, &leader->feed->index, index, NULL)};
            send_to_sink(l, leader->feed->stmt, (Values){operand, 2, 2});
        }
    }
}

bool join_items_first(Lowering *l, const Stmt *feed, Values operand) {
    const Item *item = l->item;
    if (!item) return true;
    EACH (Leader, leader, item->leaders) {
        if (leader->feed->stmt != feed || leader->row != row_of(item->tile, item->number)) continue;
        challenge(l->b, item, leader, operand.at[0]);
        return false;
    }
    return (item->tile->rows && item->tile->rows->are_adjacent) || pair_up_feed(l, feed, operand);
}
