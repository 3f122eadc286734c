/* A generated kernel, as a tree, with its inputs and, once evaluated, its results. */
#ifndef TESTS_GENERATOR_PROGRAM_H
#define TESTS_GENERATOR_PROGRAM_H

#include "tests/generator/reducers.h"

#include <stdio.h>

/* What an array's dimension or an index ranges over. */
// clang-format off
typedef enum Domain {
    NO_DOMAIN,
    ITEMS, SEGMENTS, ROWS, COLUMNS, BINS, LAYERS, /* the kernel's sizes */
    BOUNDS, FOUR, DOMAIN_COUNT
} Domain;

enum { LAST_SIZE = LAYERS, MOST_RANK = 4, MOST_OPERANDS = 4 };

typedef enum Storage {
    SIZE, BY_VALUE, INPUT, OUTPUT, INOUT, SHARED, /* declared at the kernel's head */
    GLOBAL, PER_THREAD, CHANGEABLE, FIXED
} Storage;
// clang-format on

typedef struct Cell {
    Value value;
    bool is_set;
    int64_t read_at, written_at; /* for finding races */
    Scalar first_seen;           /* on the device, where the value has slack */
} Cell;

typedef struct Variable {
    char name[16];
    Storage storage;
    Type type;
    const Reducer *reducer; /* if it is an accumulator */
    int rank;
    Domain dimensions[MOST_RANK];
    struct Variable *count; /* the output that counts its first dimension, if one does */
    int64_t length;
    void *initial; /* a parameter's bytes before the launch */
    Cell *cells;
    Accumulator *accumulators;

    /* Known while the program grows. */
    int depth;        /* of the foralls around its declaration */
    Domain indexes;   /* the domain that its value lies in */
    bool is_tame;     /* an input of small numbers, whose sums are exact */
    bool is_hidden;   /* from the statements that are grown later */
    bool is_result;   /* of a collective, and so not to be assigned */
    bool is_of_block; /* a result that is uniform in a block */
    int claimed_loop; /* the forall that feeds or reads this accumulator, and which it does */
    bool claimed_to_feed;
} Variable;

static inline bool is_writable_memory(const Variable *variable) {
    return variable->storage == OUTPUT || variable->storage == INOUT || variable->storage == GLOBAL;
}

typedef enum Kind {
    /* Statements. */
    NOTHING,
    BLOCK,   /* body, without a scope of its own */
    CALL,    /* body, printed as a function */
    DECLARE, /* variable [= operands[0]] */
    STORE,   /* operands[0] [op]= operands[1] */
    FEED,    /* operands[0] <- operands[1], in the manner `op`, with the room operands[2] */
    IF,      /* operands[0], body, otherwise */
    FOR,     /* variable in operands[0]..operands[1] */
    FORALL,  /* likewise */
    RUNS,    /* of the key operands[0]; variable and the two after it; `op` if it has its own equality */
    WHILE,   /* operands[0], for at most `op` rounds, which variable counts */
    BREAK,
    CONTINUE,
    RETURN,
    BLOCKS,     /* body, once for each block; its control is uniform in a block */
    THREADS,    /* body, once for each thread; between grid barriers if `op` */
    COLLECTIVE, /* variable = op(operands[0]), with the accumulator operands[1] and the room operands[2] */
    /* Names variable[operands], or a field of it, without reading it. */
    PLACE,
    /* Expressions. */
    LITERAL, /* a struct's is zero */
    READ,    /* like PLACE */
    BUILD,
    CONVERT, /* to the type `op` */
    OPERATE,
    CHOOSE,
    POSITION,
    TICKET /* a fetch of 1 from the accumulator operands[0] */
} Kind;

enum { PLAIN_FEED, ATOMIC_FEED, GRID_REDUCE_FEED };
enum { BLOCK_REDUCE, NAMED_BLOCK_REDUCE, WARP_REDUCE, REDUCE_AND_BROADCAST, PASS_ALONG, PASS_ACROSS_BARRIER };
enum { THREAD_IDX, BLOCK_IDX, GLOBAL_IDX, LANE_IDX, BLOCK_SIZE, GRID_SIZE, GRID_THREADS, POSITION_COUNT };

typedef struct Node {
    Kind kind;
    Type type;
    int op;
    int part;         /* the first of the field that it names; `type` tells how deep that field lies */
    bool is_outlined; /* an expression that is printed as a function */
    bool offends;     /* it raced, or read what has no one right value */
    Scalar literal;
    Variable *variable;
    const Reducer *reducer;
    struct Node *operands[MOST_OPERANDS], *body, *otherwise, *next;
} Node;

static inline bool names_field(const Node *place) {
    return is_record(place->variable->type) && place->type != place->variable->type;
}

enum { MOST_NODES = 8192, MOST_VARIABLES = 1024 };

typedef struct Program {
    int64_t extents[DOMAIN_COUNT];
    int block_size, grid_size; /* 0 unless the kernel is of the thread level */
    Node *threads;             /* if @config gives the grid */
    bool may_fault, faults;
    Node *body;
    int node_count, variable_count;
    Node nodes[MOST_NODES];
    Variable variables[MOST_VARIABLES]; /* the first are the sizes, in the order of their domains */
} Program;

/* program.c */
Program *new_program(void);
void free_program(Program *program);
void *zeroed(int64_t count, size_t size);
Node *add_node(Program *program, Node node);
Variable *add_variable(Program *program, Variable variable);
static inline Variable *size_of_domain(Program *program, Domain domain) {
    return &program->variables[domain - ITEMS];
}

/* How many items an array of these dimensions has. */
int64_t item_count(const Program *program, const Domain dimensions[MOST_RANK]);

/* Makes a statement do nothing, or an expression zero. */
void neutralise(Node *node);

/* Visits a node and all below it, but not those that follow it. */
void visit_tree(const Node *node, void (*visit)(const Node *node, void *context), void *context);

typedef struct VariableList {
    int count;
    Variable *at[MOST_VARIABLES];
} VariableList;

/* Those that a tree uses and does not declare. */
void find_free_variables(Program *program, const Node *tree, VariableList *found);

/* The kernel's parameters, in order. Those of storage SIZE are sizes that no array's shape gives. */
void find_parameters(Program *program, VariableList *found);

/* grow_kernel.c: a program that has been settled. */
Program *program_from_seed(uint64_t seed);

/* evaluate.c: runs the tree as a sequential program, and neutralises the nodes that offend until none
 * does. The cells then hold the results. False if that takes too long. */
bool settle_program(Program *program);

/* print.c: the source, for the caller to free. */
char *source_of(Program *program);

#endif
