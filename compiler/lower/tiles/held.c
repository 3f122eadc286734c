#include "compiler/lower/tiles/held.h"

#include "compiler/lower/tiles/fold.h"
#include "compiler/lower/tiles/packing.h"

static Holder *holder_of(const Tile *tile) {
    return tile->rows ? tile->rows->holder : NULL;
}

static bool is_taken(const Holder *holder, const Hold *hold) {
    return hold->taking_loops >> holder->loop & 1;
}

static bool is_given(const Holder *holder, const Hold *hold) {
    return hold->giving_loops >> holder->loop & 1;
}

static Values words_in(const Holder *holder, const Hold *hold, const Tile *tile, uint32_t item) {
    return values_slice(holder->words[hold - holder->holds->all.at],
                        (holder->first_vector + item / tile->vector) * hold->word_count, hold->word_count);
}

/* Registers of the tile that its items read, one for each of a new hold's words; or none. */
static Values spent_words(Lowering *l, const Tile *tile, const Hold *hold, uint32_t count) {
    const Holder *holder = holder_of(tile);
    for (const Hold *old = holder->holds->all.at; old < hold && !holder->records.address.type; old++)
        if (old->taking_loops >> holder->loop == 1 && old->word == hold->word &&
            old->word_count == hold->word_count)
            return values_slice(holder->words[old - holder->holds->all.at],
                                holder->first_vector * hold->word_count, count);
    EACH (Stream, stream, holder->streams->all) {
        if (stream->is_store || !stream->items || stream->row_step == ROW_STEP_NONE) continue;
        Values words = stream->words;
        for (uint32_t k = 0; !stream->words.count && k < tile->items; k++)
            PUSH(l->unit, words, stream->items[k].at[0]);
        if (words.count == count && scalar_size(words.at[0].type) == scalar_size(hold->word)) return words;
    }
    return (Values){0};
}

/* A word that is set under a guard is alive from where it is declared. Starting it as a copy of what its item
 * reads lets the two share a register. */
void begin_holding(Lowering *l, const Tile *tile) {
    Builder *b = l->b;
    const Holder *holder = holder_of(tile);
    if (!holder) return;
    EACH (Hold, hold, holder->holds->all) {
        Values *words = &holder->words[hold - holder->holds->all.at];
        uint32_t count = tile->items / tile->vector * hold->word_count;
        bool is_loaded = is_given(holder, hold) && hold->stream && !hold->stream->is_store;
        bool is_new = holder->records.address.type ? is_given(holder, hold) || is_taken(holder, hold)
                                                   : is_given(holder, hold) && !is_taken(holder, hold);
        if (is_new && !holder->first_vector) *words = (Values){0};
        Values spent =
            is_new && !is_loaded && !is_taken(holder, hold) ? spent_words(l, tile, hold, count) : (Values){0};
        for (uint32_t i = 0; is_new && i < count; i++) {
            Value word = is_loaded ? hold->stream->words.at[i]
                                   : VARIABLE(spent.count ? BITS_AS(hold->word, spent.at[i])
                                                          : constant(hold->word, 0));
            word.reg->is_per_item |= !is_loaded;
            PUSH(l->unit, *words, word);
        }
        EACH (Stmt *, taker, hold->takers) {
            Stream *stream = hold->stream ? stream_of(holder->streams, *taker, NULL) : NULL;
            if (stream) stream->words = values_slice(*words, holder->first_vector * hold->word_count, count);
        }
    }
}

static void move_words(Lowering *l, const Tile *tile, uint32_t item, const Hold *hold, bool is_write) {
    const Holder *holder = holder_of(tile);
    Values words = words_in(holder, hold, tile, item);
    uint32_t size = scalar_size(hold->word), unit = holder->holds->unit;
    for (uint32_t at = 0; holder->records.address.type && at < words.count; at += hold->width / size) {
        uint32_t offset = item / tile->vector * holder->holds->record + hold->offset + at * size;
        Place place = offset_place(holder->records, offset / unit * unit * l->block_size + offset % unit);
        Values some = values_slice(words, at, hold->width / size);
        if (is_write)
            write_words(l->b, place, hold->width, some);
        else
            read_words(l->b, place, hold->width, LOAD_DEFAULT, some);
    }
}

void take_held(Lowering *l, const Tile *tile, uint32_t item) {
    const Holder *holder = holder_of(tile);
    if (!holder) return;
    EACH (Hold, hold, holder->holds->all)
        if (is_taken(holder, hold)) move_words(l, tile, item, hold, false);
}

void give_held(Lowering *l, const Tile *tile, uint32_t item) {
    Builder *b = l->b;
    const Holder *holder = holder_of(tile);
    if (!holder) return;
    EACH (Hold, hold, holder->holds->all) {
        if (!is_given(holder, hold)) continue;
        Values stored =
            hold->stream && hold->stream->is_store ? pack_vector(l, hold->stream, tile, item) : (Values){0};
        for (uint32_t i = 0; i < stored.count; i++)
            SET(words_in(holder, hold, tile, item).at[i], stored.at[i]);
        move_words(l, tile, item, hold, true);
    }
}

static void set_word(Builder *b, Value word, Value value) {
    SET(word, value.type == BOOL ? AS(U32, value) : BITS_AS(word.type, value));
}

bool lower_held(Lowering *l, const Stmt *stmt) {
    Builder *b = l->b;
    const Item *item = l->item;
    Holder *holder = item ? holder_of(item->tile) : NULL;
    if (!holder || stmt == holder->giver) return false;
    const Hold *hold = hold_for(holder->holds, stmt);
    EACH (Hold, given, holder->holds->all)
        if (given->giver == stmt && !given->stream) hold = given;
    if (!hold || hold->stream) return false;
    Value word = words_in(holder, hold, item->tile, item->number).at[item->number % item->tile->vector];
    if (stmt->op == OP_STORE) {
        set_word(b, word, lowered(l, stmt->operands.at[1]));
    } else if (stmt == hold->giver) {
        holder->giver = stmt;
        copy_stmt(&l->copier, stmt);
        holder->giver = NULL;
        set_word(b, word, lowered(l, stmt->results.at[0]));
    } else {
        Scalar type = stmt->results.at[0].type;
        bind_value(&l->copier, stmt->results.at[0],
                   type == BOOL ? NE(word, 0) : build_snapshot(b, BITS_AS(type, word)));
    }
    return true;
}
