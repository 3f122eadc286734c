/* topk and bottomk become other things, by their size and by how they are fed. selections.c chooses. */
#ifndef RDSL_PASSES_SELECTIONS_H
#define RDSL_PASSES_SELECTIONS_H

#include "compiler/ir/entries.h"
#include "compiler/passes/slices.h"

/* ---- pair_lists.c: what the ways share ---- */

/* Lists of pairs in memory, by number. */
typedef struct Lists {
    Storage *values, *indices;
    int64_t value_pitch, index_pitch, index_offset;
} Lists;

Lists new_lists(Builder *b, const Storage *selection, Value count);
void grow_lists(Builder *b, const Lists *lists, Value count);
/* The structs of a parameter, whose storage is `whole`. */
Lists lists_of_parameter(Builder *b, Storage *whole, const Reducer *selection);
Pair read_pair(Builder *b, const Lists *lists, Value list, Value place);
void write_pair(Builder *b, const Lists *lists, Value list, Value place, Pair pair);

bool is_fed_in(const Stmt *stmt, const Storage *selection);
Pair fed_pair(const Stmt *feed);
Value place_read(const Stmt *load);
/* `indices` may be NULL for a single accumulator. */
Stmt *build_selection_feed(Builder *b, Storage *selection, const Value *indices, Pair pair);
Pair build_selection_read(Builder *b, Storage *selection, const Value *indices, Value place);

/* The number of the accumulator that an access names. It builds the checks, and sets whether they and that of
 * a read's place hold. */
Value number_accessed(Builder *b, const Kernel *kernel, const Stmt *access, Value *is_inside);
/* Gives the results of a read, which is then dropped. */
void answer_read(Builder *b, const Stmt *load, Pair pair);
void answer_from_lists(Builder *b, const Kernel *kernel, const Stmt *load, const Lists *lists, Value list);

/* Has `edit` build what replaces each statement that names the accumulator. */
typedef void UseEditor(Builder *b, Stmt *use, void *context);
void replace_uses(Program *program, Block *block, const Storage *selection, UseEditor *edit, void *context);
/* Makes one loop of each perfect nest in the block that feeds it and does not declare it. */
void fuse_feeding_loops(Program *program, Block *block, const Storage *selection);

/* ---- sorted_lists.c: a few places, as an ordinary reducer ---- */

/* Planned: the longest row that feeds an iteration's selection; no value unless only rows do. */
Value longest_row(Builder *b, const Stmt *nest, const Storage *selection);
/* Planned: the longest axis whose segments feed it their positions; no value unless only those do. */
Value longest_axis(Builder *b, const Stmt *nest, const Storage *selection);
/* Which of those two is known to be short, so that an entry fits one word. */
typedef enum Shortness { NOTHING_SHORT, ROWS_SHORT, AXES_SHORT } Shortness;
void keep_sorted(Program *program, const Kernel *kernel, Block *block, Storage *selection,
                 Shortness shortness);

/* ---- team_lists.c: nests of their own, in which teams select ---- */

/* For an iteration's own. The second builds nests that go before this one, which then reads their lists. */
bool can_select_ahead(Builder *b, Stmt *nest, Storage *selection);
void select_ahead(Builder *b, Kernel *kernel, Stmt *nest, Storage *selection);
/* For an iteration's only selection, in no loop over runs. The second appends what replaces the nest. */
bool can_select_in_place(Builder *b, Stmt *nest, Storage *selection);
void select_in_place(Builder *b, Kernel *kernel, Stmt *nest, Storage *selection);
/* For the grid's. The second appends the nest without its feeds, and others that add those to the first of
 * `lists`. */
bool can_select_after(Builder *b, Stmt *nest, Storage *selection);
void select_after(Builder *b, Kernel *kernel, Stmt *nest, Storage *selection, const Lists *lists,
                  bool is_empty);

/* ---- inserted_lists.c: slow, for whatever feeds those cannot take ---- */

void insert_each_feed(Program *program, const Kernel *kernel, Block *block, Storage *selection);

#endif
