/* The candidates of a topk or bottomk, which a warp or a block keeps in shared memory. They are in no order
 * until the end. An item joins them only if it beats a threshold, which rises when the list is thinned. */
#ifndef RDSL_LOWER_TEAM_LIST_H
#define RDSL_LOWER_TEAM_LIST_H

#include "compiler/ir/entries.h"
#include "compiler/lower/memory.h"

typedef struct TeamList {
    const Reducer *selection;
    uint32_t width, room;
    bool is_block;
    Value member; /* u32 */
    Place ties, ranks;
    Place count;         /* of the entries that asked for room, which may be more than found it */
    ListEntry threshold; /* variables: as many entries as there are places are at least this good */
    Value least;         /* its value */
    Value turn;          /* a variable: the word for the block's next total */
} TeamList;

/* All of the team must call each of these, but for `try_append` and `entry_at`. */
TeamList new_team_list(Lowering *l, const Reducer *selection, uint32_t width, uint32_t room);
void clear_list(Lowering *l, const TeamList *list);
void sync_team(Lowering *l, const TeamList *list);
Value any_in_team(Lowering *l, const TeamList *list, Value condition);

/* A first test, of one instruction, that most items fail. */
Value may_beat_threshold(Builder *b, const TeamList *list, Value value);
/* Gives false if the list is full. */
Value try_append(Lowering *l, const TeamList *list, ListEntry entry);
/* Makes room in a full list. */
void thin_list(Lowering *l, const TeamList *list);
/* Leaves the best in the first places, in order if `sorts` holds. Places that remain are empty. */
void finish_list(Lowering *l, const TeamList *list, Value sorts);
ListEntry entry_at(Lowering *l, const TeamList *list, Value place);

#endif
