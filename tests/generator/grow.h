/* Grows random programs. They obey the static rules by construction, and lean towards having no race;
 * settle_program() removes what races are left. Draws never share an argument list, whose order C leaves
 * open. */
#ifndef TESTS_GENERATOR_GROW_H
#define TESTS_GENERATOR_GROW_H

#include "tests/generator/program.h"
#include "tests/support/draw.h"

enum { DEEPEST_FORALL = 3 };

/* What holds where the next statement goes. An inner block works on a copy. */
typedef struct Scope {
    int visible;                   /* how many of the grower's locals */
    int frozen;                    /* how many of them a function has been given by value */
    int depth;                     /* of foralls; a thread's section counts as one */
    int loops[DEEPEST_FORALL + 1]; /* their numbers */
    int nesting;                   /* of all blocks */
    double repeats;                /* about how often the statement runs */
    Variable *owner[MOST_RANK];    /* indexes that no other iteration has; none outside a forall */
    Variable *run;                 /* the first variable of the runs loop around */
    Variable *count;               /* the output that counts those runs, if one does */
    bool can_break, can_continue, can_return, in_function;
    bool in_blocks;  /* control is uniform only in a block */
    bool in_threads; /* the statement is one that each thread runs for itself */
    bool unordered;  /* no barrier keeps it apart from other statements' reads and writes */
    Node **tail;
} Scope;

typedef struct Grower {
    Program *program;
    uint64_t seed;
    int statements_left, loop_count;
    bool has_flat_phases; /* many short loops over the items, in place of a few deep ones */
    bool is_ordinary;     /* small loops of the shapes that people write, which have paths of their own */
    Variable *locals[MOST_VARIABLES];
    Variable *offsets, *begins, *ends, *key;
    Variable *links[DOMAIN_COUNT]; /* for some domains, an input with an index into it for each item */
    Scope scope;
} Grower;

static inline bool chance(Grower *g, int percent) {
    return draw_chance(&g->seed, percent);
}
static inline int between(Grower *g, int least, int most) {
    return draw_between(&g->seed, least, most);
}

/* grow_data.c */
void grow_sizes_and_structure(Grower *g);
Variable *new_parameter(Grower *g, Variable description);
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
Node *place_of(Grower *g, Variable *variable);
Node *random_index(Grower *g, Domain domain);
Node *random_place(Grower *g, Variable *variable, Kind kind);
Node *reading_of_part(Grower *g, Variable *variable, int part);

/* Makes a place of a struct type name one of its fields, at any depth. Gives the field's type in memory. */
Type narrow_to_field(Grower *g, Node *place);

Node *random_expression(Grower *g, Type type, int depth);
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
Variable *grow_accumulator(Grower *g);
Variable *new_output_accumulator(Grower *g, bool is_array);
void grow_feed_of(Grower *g, Variable *accumulator);
void grow_store(Grower *g);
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
Scope open_runs(Grower *g);
Scope open_inner_loop(Grower *g);
bool may_grow_forall(const Grower *g);
void grow_loop(Grower *g, Kind kind);
void grow_reduction(Grower *g);
void grow_while(Grower *g);

/* grow_ordinary.c */
void grow_ordinary_loop(Grower *g);

/* grow_threads.c */
void grow_grid(Grower *g);
void grow_thread_level(Grower *g);
void grow_tickets(Grower *g);

#endif
