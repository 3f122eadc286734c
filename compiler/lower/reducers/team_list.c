#include "compiler/lower/reducers/team_list.h"

/* After the count come three words through which a block joins its warps' numbers. */
enum { COUNTERS_BYTES = 16, TOTALS = 3 };

/* ---- The team ---- */

void sync_team(Lowering *l, const TeamList *list) {
    if (list->is_block)
        sync_block(l->b);
    else
        sync_warp(l->b, warp_of_lanes(WARP_SIZE));
}

Value any_in_team(Lowering *l, const TeamList *list, Value condition) {
    return list->is_block ? uniform_any_in_block(l->b, l->block_size, condition)
                          : any_in_warp(l->b, warp_of_lanes(WARP_SIZE), condition);
}

/* Others may still be reading the count, and then may use it at once. */
static void set_count(Lowering *l, const TeamList *list, Value count) {
    Builder *b = l->b;
    sync_team(l, list);
    WHEN (EQ(list->member, 0)) write_memory(b, list->count, count);
    sync_team(l, list);
}

static Place total_word(Builder *b, const TeamList *list, Value turn) {
    return indexed_place(b, offset_place(list->count, 4), turn, 4);
}

/* OP_ADD or OP_MAX of a u32. A block uses its words in turn and clears the next, so one barrier will do. */
static Value team_total(Lowering *l, const TeamList *list, Op op, Value own) {
    Builder *b = l->b;
    bool has_whole_warps = list->width % WARP_SIZE == 0;
    if (has_whole_warps) own = warp_total(b, warp_of_lanes(WARP_SIZE), op, own);
    if (list->width == WARP_SIZE) return own;
    Place word = total_word(b, list, build_snapshot(b, list->turn));
    SET(list->turn, SELECT(EQ(list->turn, TOTALS - 1), u32(0), ADD(list->turn, 1)));
    WHEN (has_whole_warps ? EQ(lane_idx(b), 0) : boolean(true)) {
        /* The lane's 0 in the address keeps the assembler from gathering the warp's atomics into one. */
        atomic(b, op_info[op].name, has_whole_warps ? indexed_place(b, word, lane_idx(b), 4) : word, own,
               ORDER_RELAXED);
    }
    WHEN (EQ(list->member, 0)) write_memory(b, total_word(b, list, list->turn), u32(0));
    sync_team(l, list);
    return read_memory(b, word, U32);
}

/* ---- Entries ---- */

static void set_threshold(Builder *b, const TeamList *list, ListEntry entry) {
    set_entry(b, list->threshold, entry);
    SET(list->least, pair_of(b, list->selection, entry).value);
}

TeamList new_team_list(Lowering *l, const Reducer *selection, uint32_t width, uint32_t room) {
    Builder *b = l->b;
    uint32_t entries = room * (8 + scalar_size(selected_type(selection))),
             bytes = align_up(entries, 8) + COUNTERS_BYTES;
    TeamList list = {
        .selection = selection, .width = width, .room = room, .is_block = width == l->block_size};
    list.member = list.is_block ? thread_idx(b) : lane_idx(b);
    list.ties = loop_room_place(l, reserve_loop_room(l, l->block_size / width * bytes));
    if (!list.is_block)
        list.ties = indexed_place(b, list.ties, common_warp_idx(b, warp_of_lanes(WARP_SIZE)), bytes);
    list.ranks = offset_place(list.ties, 8 * room);
    list.count = offset_place(list.ties, entries);
    list.threshold = entry_variable(b, empty_entry(selection, false));
    list.least = VARIABLE(empty_pair(b, selection).value);
    list.turn = VARIABLE(u32(0));
    WHEN (EQ(list.member, 0)) write_memory(b, total_word(b, &list, list.turn), u32(0));
    return list;
}

void clear_list(Lowering *l, const TeamList *list) {
    set_threshold(l->b, list, empty_entry(list->selection, false));
    set_count(l, list, u32(0));
}

static Place rank_place(Builder *b, const TeamList *list, Value place) {
    return indexed_place(b, list->ranks, place, scalar_size(list->threshold.rank.type));
}

ListEntry entry_at(Lowering *l, const TeamList *list, Value place) {
    Builder *b = l->b;
    Value rank = read_memory(b, rank_place(b, list, place), list->threshold.rank.type);
    return (ListEntry){rank, read_memory(b, indexed_place(b, list->ties, place, 8), U64)};
}

static void put_entry(Builder *b, const TeamList *list, Value place, ListEntry entry) {
    write_memory(b, rank_place(b, list, place), entry.rank);
    write_memory(b, indexed_place(b, list->ties, place, 8), entry.tie);
}

static void fill_entries(Builder *b, const TeamList *list, Value begin, Value end, ListEntry entry) {
    COUNT (place, ADD(begin, list->member), end, list->width) put_entry(b, list, place, entry);
}

Value may_beat_threshold(Builder *b, const TeamList *list, Value value) {
    return NOT(list->selection->kind == REDUCER_TOPK ? LT(value, list->least) : GT(value, list->least));
}

Value try_append(Lowering *l, const TeamList *list, ListEntry entry) {
    Builder *b = l->b;
    Value place = atomic(b, "add", list->count, u32(1), ORDER_RELAXED), fits = LT(place, list->room);
    WHEN (fits) put_entry(b, list, place, entry);
    return fits;
}

/* ---- Thinning ---- */

/* Too many entries beat `low`, and too few beat `high`, if there is one yet. The search ends with a `high`
 * that leaves enough. */
typedef struct Bounds {
    ListEntry low, high;
    Value has_high;
} Bounds;

/* The upper 32 bits of a rank. */
static Value coarse_rank(Builder *b, const TeamList *list, Value place) {
    return read_memory(
        b, offset_place(rank_place(b, list, place), scalar_size(list->threshold.rank.type) - 4), U32);
}

/* The best entry that has a coarse rank. */
static ListEntry top_of(Builder *b, const TeamList *list, Value coarse) {
    Value rank = list->threshold.rank.type == U32 ? coarse : OR(SHL(AS(U64, coarse), 32), UINT32_MAX);
    return (ListEntry){rank, integer(U64, -1)};
}

/* A member's coarse ranks, with zeros beyond the count; none if they are too many for registers. */
static Values own_ranks(Lowering *l, const TeamList *list, Value count) {
    Builder *b = l->b;
    Values ranks = {0};
    for (uint32_t first = 0; list->room <= UNROLLED_ENTRIES * list->width && first < list->room;
         first += list->width) {
        Value rank = VARIABLE(u32(0)), place = ADD(list->member, first);
        WHEN (LT(place, count)) SET(rank, coarse_rank(b, list, place));
        PUSH(l->unit, ranks, rank);
    }
    return ranks;
}

/* Bisects the coarse ranks, which is cheap and leaves `search` unless there are too many ties. */
static void bisect(Lowering *l, const TeamList *list, Value count, Value most, const Bounds *bounds,
                   Stmt *search) {
    Builder *b = l->b;
    Values ranks = own_ranks(l, list, count);
    if (!ranks.count) return;
    Value greatest = u32(0), least = u32(UINT32_MAX);
    EACH (Value, rank, ranks) {
        greatest = MAX(greatest, *rank);
        least = MIN(least, SUB(*rank, 1));
    }
    Value low = VARIABLE(NOT(team_total(l, list, OP_MAX, NOT(least)))),
          high = VARIABLE(team_total(l, list, OP_MAX, greatest));
    LOOP (halves) {
        build_break_if(b, OR(GE(low, high), EQ(SUB(high, low), 1)), halves);
        Value middle = ADD(low, SHR(SUB(high, low), 1)), own = u32(0);
        EACH (Value, rank, ranks) own = ADD(own, AS(U32, GT(*rank, middle)));
        Value above = team_total(l, list, OP_ADD, own), is_many = GE(above, list->selection->places);
        set_entry(b, bounds->low, choose_entry(b, is_many, top_of(b, list, middle), bounds->low));
        SET(low, SELECT(is_many, middle, low));
        SET(high, SELECT(is_many, high, middle));
        WHEN (AND(is_many, LE(above, most))) {
            set_entry(b, bounds->high, bounds->low);
            build_break(b, search);
        }
    }
    /* Those with the rank `high` must still lie below the bound. */
    set_entry(b, bounds->high, (ListEntry){ADD(top_of(b, list, high).rank, 1), constant(U64, 0)});
    SET(bounds->has_high, NE(high, UINT32_MAX));
}

static Value lies_between(Builder *b, const Bounds *bounds, ListEntry entry) {
    return AND(is_better(b, entry, bounds->low),
               OR(NOT(bounds->has_high), is_better(b, bounds->high, entry)));
}

/* One more than the place of some entry between the bounds, or 0. The members probe all over the list, and
 * draw lots, so that no order of the entries gives poor pivots for long. */
static Value draw_pivot(Lowering *l, const TeamList *list, Value count, const Bounds *bounds, Value salt) {
    enum { PLACE_MASK = 0xffff, GOLDEN = 0x61c88647 };
    Builder *b = l->b;
    Value lot = VARIABLE(u32(0)), probe = VARIABLE(u32(0)), each = CEIL_DIV(count, list->width);
    LOOP (probes) {
        Value place = ADD(MUL(list->member, each), probe);
        WHEN (LT(place, count))
            WHEN (lies_between(b, bounds, entry_at(l, list, place))) {
                Value mixed = MUL(ADD(list->member, salt), GOLDEN);
                SET(lot, OR(AND(MUL(XOR(mixed, SHR(mixed, 15)), GOLDEN), ~PLACE_MASK), ADD(place, 1)));
            }
        SET(probe, ADD(probe, 1));
        build_break_if(b, OR(any_in_team(l, list, NE(lot, 0)), GE(probe, each)), probes);
    }
    return AND(team_total(l, list, OP_MAX, lot), PLACE_MASK);
}

static Value count_better(Lowering *l, const TeamList *list, Value count, ListEntry pivot) {
    Builder *b = l->b;
    Value own = VARIABLE(u32(0));
    COUNT (place, list->member, count, list->width)
        SET(own, ADD(own, AS(U32, is_better(b, entry_at(l, list, place), pivot))));
    allow_unrolling(b);
    return team_total(l, list, OP_ADD, own);
}

/* Quickselect: finds an entry that fewer than `most` beat, and that enough are as good as. If no entry lies
 * between the bounds, the upper one is such an entry, as the list then has it many times. */
static void try_pivots(Lowering *l, const TeamList *list, Value count, Value most, const Bounds *bounds) {
    Builder *b = l->b;
    Value salt = VARIABLE(u32(1));
    LOOP (pivots) {
        Value drawn = draw_pivot(l, list, count, bounds, salt);
        build_break_if(b, EQ(drawn, 0), pivots);
        ListEntry pivot = entry_at(l, list, SUB(drawn, 1));
        Value above = count_better(l, list, count, pivot);
        WHEN (GE(above, most)) {
            set_entry(b, bounds->low, pivot);
            begin_else(b);
            set_entry(b, bounds->high, pivot);
            SET(bounds->has_high, boolean(true));
            build_break_if(b, GE(above, list->selection->places - 1), pivots);
        }
        SET(salt, ADD(salt, list->width));
    }
}

/* Gives whether the list has the new threshold itself. */
static Value raise_threshold(Lowering *l, const TeamList *list, Value count, Value most) {
    Builder *b = l->b;
    ListEntry empty = empty_entry(list->selection, false);
    Bounds bounds = {entry_variable(b, empty), entry_variable(b, empty), VARIABLE(boolean(false))};
    Value is_listed = VARIABLE(boolean(false));
    SCOPE (search) {
        bisect(l, list, count, most, &bounds, search);
        try_pivots(l, list, count, most, &bounds);
        SET(is_listed, boolean(true));
    }
    set_threshold(b, list, bounds.high);
    return is_listed;
}

/* Leaves at most `most` entries. An entry moves only to a place that has been read. */
static void keep_best(Lowering *l, const TeamList *list, Value count, Value most) {
    Builder *b = l->b;
    Value is_listed = raise_threshold(l, list, count, most);
    set_count(l, list, u32(0));
    COUNT (first, u32(0), count, list->width) {
        Value place = ADD(first, list->member);
        ListEntry entry = entry_variable(b, list->threshold);
        WHEN (LT(place, count)) set_entry(b, entry, entry_at(l, list, place));
        sync_team(l, list);
        WHEN (is_better(b, entry, list->threshold))
            put_entry(b, list, atomic(b, "add", list->count, u32(1), ORDER_RELAXED), entry);
    }
    sync_team(l, list);
    Value better = read_memory(b, list->count, U32),
          kept = MAX(ADD(better, AS(U32, is_listed)), list->selection->places);
    fill_entries(b, list, better, kept, list->threshold);
    set_count(l, list, kept);
}

/* The more that may stay, the sooner a pivot will do, but the more items pass it. */
void thin_list(Lowering *l, const TeamList *list) {
    uint32_t places = list->selection->places;
    sync_team(l, list);
    keep_best(l, list, u32(list->room),
              u32(places + smaller((list->room - places) / 8, larger(places / 2, 8))));
}

/* ---- Sorting, by a bitonic network ---- */

static void order_pairs(Lowering *l, const TeamList *list, Value size, Value run, Value distance) {
    Builder *b = l->b;
    COUNT (pair, list->member, SHR(size, 1), list->width) {
        Value low = ADD(pair, AND(pair, SUB(u32(0), distance))), high = ADD(low, distance);
        ListEntry first = entry_at(l, list, low), second = entry_at(l, list, high);
        WHEN (XOR(is_better(b, second, first), NE(AND(low, run), 0))) {
            put_entry(b, list, low, second);
            put_entry(b, list, high, first);
        }
    }
    sync_team(l, list);
}

void finish_list(Lowering *l, const TeamList *list, Value sorts) {
    Builder *b = l->b;
    Value most = SELECT(sorts, u32(sorted_entries(list->selection)), u32(list->selection->places));
    sync_team(l, list);
    Value count = VARIABLE(read_memory(b, list->count, U32));
    WHEN (GT(count, most)) {
        keep_best(l, list, count, most);
        SET(count, read_memory(b, list->count, U32));
    }
    Value size = SELECT(sorts, SHL(u32(1), bit_length(b, SUB(MAX(count, 1), 1))), u32(1));
    fill_entries(b, list, count, MAX(size, list->selection->places), empty_entry(list->selection, false));
    sync_team(l, list);
    COUNT (run, u32(2), ADD(size, 1), run) {
        Value distance = VARIABLE(run);
        LOOP (steps) {
            SET(distance, SHR(distance, 1));
            order_pairs(l, list, size, run, distance);
            build_break_if(b, EQ(distance, 1), steps);
        }
    }
}
