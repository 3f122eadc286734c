/* Grows random programs. They obey the static rules by construction, and lean towards having no race;
 * settle_program() removes what races are left. Draws never share an argument list, whose order C leaves
 * open. */
#ifndef TESTS_GENERATOR_GROW_H
#define TESTS_GENERATOR_GROW_H

#include "tests/generator/program.h"
#include "tests/support/draw.h"

/* What holds where the next statement goes. An inner block works on a copy. */
typedef struct Scope {
    int visible;                /* how many of the grower's locals */
    int frozen;                 /* how many of them a function has been given by value */
    int depth;                  /* of foralls; a thread's section counts as one */
    int loops[MOST_AXES];       /* their numbers */
    int nesting;                /* of all blocks */
    double repeats;             /* about how often the statement runs */
    Variable *owner[MOST_RANK]; /* indexes that no other iteration has; none outside a forall */
    Variable *run;              /* the first variable of the runs loop around */
    Variable *count;            /* the output that counts those runs, if one does */
    Variable *list;             /* whose array the loop over columns runs along, if any */
    Variable *keys;             /* the latest distinct that has been fed, if any */
    bool can_break, can_continue, can_return, in_function;
    bool in_blocks;  /* control is uniform only in a block */
    bool in_threads; /* the statement is one that each thread runs for itself */
    bool never_runs; /* a loop around is empty */
    bool unordered;  /* no barrier keeps it apart from other statements' reads and writes */
    Node **tail;
} Scope;

enum { MOST_ACCESSES = 64 };

/* What a plain nest lacks. Any of these may take a nest off the compiler's fastest paths and so hide the
 * faults that another has there, so most programs have only a few (swarm testing). */
// clang-format off
typedef enum Feature {
    PARTIAL_RANGES, TRIANGULAR_RANGES, RAGGED_RANGES, EMPTY_RANGES, SHIFTED_RANGES, FLATTENED_LOOPS, FOR_LOOPS,
    PERMUTED, REVERSED, OFFSET, STRIDED, DIVIDED, GATHERED, WINDOWS, INTERLEAVED, FLATTENED_INDICES,
    CONDITIONS, IMPERFECTIONS, NARROW_INPUTS,
    FEATURE_COUNT
} Feature;
// clang-format on

/* The axes of bags: each segment has a range of the rows, and reduces it column by column. */
#define BAG_SEGMENTS FIRST_AXIS
#define BAG_ROWS ((Domain)(FIRST_AXIS + 1))
#define BAG_COLUMNS ((Domain)(FIRST_AXIS + 2))

/* What is known of a program of nests, whose loops run over its axes. */
typedef struct Nests {
    int axis_count; /* 0 in other programs */
    int weights[FEATURE_COUNT];
    bool is_batch; /* the first axis is the outermost loop, and indexes every array */
    bool has_bags;
    Domain windows[LAST_AXIS + 1]; /* for some axes, a short one that slides along it */
    /* Places that later expressions may read, and those that they may once this nest has ended. */
    Node *readable[MOST_ACCESSES], *written[MOST_ACCESSES];
    int readable_count, written_count;
    Node *costly;       /* NULL, or a value that later loops over the same row may work out again */
    Node **guard;       /* NULL, or where to put a condition that keeps the statement's indices in range */
    Node *declarations; /* NULL, or the block before this nest, for global arrays */
} Nests;

typedef struct Grower {
    Program *program;
    uint64_t seed;
    int most_items, statements_left, loop_count;
    bool needs_tame_inputs;
    bool selects;      /* most accumulators take pairs, and become selections */
    int scan_percent;  /* of the feeds, that get a so_far; 0 in most programs */
    int chained_scans; /* that lead to the feed being grown */
    Nests nests;
    bool has_flat_phases; /* many short loops over the items, in place of a few deep ones */
    bool is_ordinary;     /* small loops of the shapes that people write, which have paths of their own */
    Variable *locals[MOST_VARIABLES];
    Variable *offsets, *begins, *ends, *key;
    Variable *links[MOST_DOMAINS]; /* for some domains, an input with an index into it for each item */
    Scope scope;
} Grower;

static inline bool chance(Grower *g, int percent) {
    return draw_chance(&g->seed, percent);
}
static inline int between(Grower *g, int least, int most) {
    return draw_between(&g->seed, least, most);
}

/* `percent` is the chance in a program that has every feature. */
static inline bool shows(Grower *g, Feature feature, int percent) {
    return chance(g, percent * g->nests.weights[feature]);
}

/* grow_data.c */
void grow_sizes_and_structure(Grower *g);
void grow_axes(Grower *g);
void grow_axes_of_bags(Grower *g);
int any_magnitude(Grower *g, int most);

/* Inputs of integers: some from `least` to `most`, and offsets that cut `cut` into a piece for each of
 * `pieces`. */
Variable *new_indices(Grower *g, Domain domain, int least, int most);
Variable *new_offsets(Grower *g, Domain pieces, Domain cut);
Variable *new_parameter(Grower *g, Variable description);
Node *new_whole_parameter(Grower *g, Type type, int64_t value);
void set_whole(Variable *variable, int64_t index, int64_t value);
Type any_number_type(Grower *g);
Type any_memory_type(Grower *g);

/* Now and then adds short dimensions to an array, which any statement can index. */
void maybe_raise_rank(Grower *g, Variable *description);
static inline bool is_short_domain(Domain domain) {
    return domain == LAYERS || domain == FOUR;
}

/* grow_expressions.c */
Node *literal_of(Grower *g, Type type, int64_t value);
Node *operation_of(Grower *g, Operator op, Node *a, Node *b);
Node *conversion_of(Grower *g, Node *value, Type type);
Node *reading_of(Grower *g, Variable *variable, Node *index);
Node *choice_of(Grower *g, Node *condition, Node *a, Node *b);
Node *extent_of_domain(Grower *g, Domain domain);
Node *copy_of(Grower *g, const Node *expression);
Node *place_of(Grower *g, Variable *variable);
Node *random_index(Grower *g, Domain domain);
Node *random_place(Grower *g, Variable *variable, Kind kind);
Node *reading_of_part(Grower *g, Variable *variable, int part);

/* Makes a place of a struct type name one of its fields, at any depth. Gives the field's type in memory. */
Type narrow_to_field(Grower *g, Node *place);

Node *random_expression(Grower *g, Type type, int depth);

/* NULL, or a call of an inexact function, which only a plain store to this place can be checked for. */
Node *maybe_inexact_value(Grower *g, const Node *place);
Node *random_operand(Grower *g, const Reducer *reducer, Type type);

/* A visible variable that passes the test, more likely a recent one; or NULL. */
Variable *pick_variable(Grower *g, bool (*suits)(Grower *g, const Variable *variable, int detail),
                        int detail);
Variable *pick_index(Grower *g, Domain domain);

/* A forall may feed an accumulator from outside it, or read it, but not both. */
bool may_use_accumulator(const Grower *g, const Variable *accumulator, bool to_feed);
void claim_accumulator(Grower *g, Variable *accumulator, bool to_feed);

/* grow_statements.c */
Node *add_statement(Grower *g, Node statement);
Variable *add_local(Grower *g, Variable description);
Variable random_accumulator(Grower *g, bool commutative, bool with_identity);
Variable *declare(Grower *g, Variable description, Node *start);
Variable *new_output(Grower *g, Variable description);
Variable *declare_accumulator(Grower *g, Variable description);
Variable *grow_accumulator(Grower *g);
Variable *new_output_accumulator(Grower *g, bool is_array);
void grow_feed_of(Grower *g, Variable *accumulator);
void grow_all_reduce(Grower *g);
void grow_store(Grower *g);
void grow_stores_to_outputs(Grower *g, bool of_literals);
/* A place in a new output that no other iteration has; NULL if the loops around leave none. */
Node *maybe_own_output(Grower *g, Type type);
void grow_use_of(Grower *g, Node *value);
void grow_use_of_fields(Grower *g, Variable *variable);
void grow_compound_statement(Grower *g);
void grow_statements(Grower *g, int least, int most);

/* Statements between these two go into a list of their own. The first gives the scope to go back to. */
Scope open_block(Grower *g, Node **list);
void close_block(Grower *g, Scope outer);

/* grow_loops.c */
Scope open_loop_over(Grower *g, Kind kind, Domain domain);
Scope open_for(Grower *g, Node *begin, Node *end, int usual_length);
Scope open_bare_loop(Grower *g, Kind kind, Node *begin, Node *end, Domain domain);
Node *huge_u64(Grower *g);
Scope open_runs(Grower *g);
Scope open_inner_loop(Grower *g);
Scope open_row_loop(Grower *g); /* along an array of a new list, if there can be one */
bool may_grow_forall(const Grower *g);
void grow_loop(Grower *g, Kind kind);
void grow_reduction(Grower *g);
void grow_while(Grower *g);

/* grow_own_arrays.c */
Variable *declare_own_accumulators(Grower *g, Variable description);
void grow_shared_row(Grower *g);
/* Opens a loop for each dimension, and makes their variables the place's indices. */
Scope open_elements(Grower *g, Node *place);

/* grow_lists.c: lists of arrays, which loops over rows and columns index. */
Variable *maybe_new_list(Grower *g);
bool maybe_make_list(Grower *g, Variable *description);
void grow_loop_over_list(Grower *g);
void grow_member_lengths(Grower *g, Variable *list);

/* grow_keys.c. A function cannot be given a distinct, so neither is for use in one. */
void grow_distinct(Grower *g);
Node *random_key_reading(Grower *g);

/* grow_scans.c */
bool may_scan_at(const Grower *g, int depth); /* an accumulator that is declared inside so many foralls */
Node *running_value(Grower *g, const Node *place); /* of a struct, one number */
Node *maybe_running_leaf(Grower *g);
bool maybe_chain(Grower *g, Variable *earlier, Variable *later); /* feeds the second from the first */
void use_running_value(Grower *g, const Node *place);
void add_feed_or_scan(Grower *g, Node *guard, Node feed); /* `guard` may be NULL */
int length_for_scan(Grower *g, int most);

/* grow_filters.c */
void grow_filter(Grower *g, Node *condition);
void grow_ranks(Grower *g, Node *key); /* `key` may be NULL */
void grow_placement(Grower *g);        /* a filter, or ranks */
void grow_ordinary_scan(Grower *g);

/* grow_selections.c: once the program has grown. */
void grow_selections(Grower *g);

/* grow_ordinary.c */
void grow_ordinary_loop(Grower *g);

/* grow_nests.c */
void grow_nests(Grower *g);

/* grow_accesses.c: places in arrays, old or new, that the axes of the loops around index. */
static inline bool is_axis(Domain domain) {
    return domain >= FIRST_AXIS && domain <= LAST_AXIS;
}
Variable *index_of_domain(const Grower *g, Domain domain);
Node *nest_input(Grower *g, Type type, bool tame_only);
Node *nest_output(Grower *g, Type type);
Node *nest_accumulator_array(Grower *g, Variable description);

/* An earlier expression, with the indices that the loops around now have for its axes; NULL if they lack one.
 */
Node *another_like(Grower *g, const Node *expression);

/* grow_threads.c */
void grow_grid(Grower *g);
void grow_thread_level(Grower *g);
void grow_tickets(Grower *g);

#endif
