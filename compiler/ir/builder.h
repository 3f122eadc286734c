/* Appends statements to a block. Pure operations fold when their operands are constant, and move to the
 * launch plan when the host can work them out; neither changes what a value depends on. */
#ifndef RDSL_BUILDER_H
#define RDSL_BUILDER_H

#include "compiler/ir/ir.h"

/* Past this many statements in a kernel or a function, `build_stmt` refuses it as too large. */
enum { MAX_STATEMENTS = 400000 };

typedef struct Builder {
    Program *program;
    Block *block;
    Span span;              /* given to each new statement */
    bool is_fast, is_tally; /* likewise */
    struct OpenBlock *open;
} Builder;

Builder new_builder(Program *program, Block *block);

/* Appends a bare statement, for the caller to fill in. */
Stmt *build_stmt(Builder *b, Op op);
void add_operand(Builder *b, Stmt *stmt, Value value);
void add_operands(Builder *b, Stmt *stmt, Values values);
Value add_result(Builder *b, Stmt *stmt, Scalar type);

/* ---- Pure operations; the result's type follows from the operands ---- */

Value build_position(Builder *b, Op op);
Value build_unary(Builder *b, Op op, Value a);
Value build_binary(Builder *b, Op op, Value left, Value right);
Value build_select(Builder *b, Value condition, Value chosen, Value otherwise);
/* To a memory-only type, it narrows and gives what that loads as. */
Value build_convert(Builder *b, Scalar type, Value value);
Value build_bitcast(Builder *b, Scalar type, Value value);
Value build_encode(Builder *b, Scalar memory_type, Value value);
Value build_decode(Builder *b, Scalar memory_type, Value bits);

/* Any pure operation, with the type of its result given. */
Value build_pure(Builder *b, Op op, Scalar type, Scalar memory_type, const Value *operands, uint32_t count);

/* A planned value that the runtime supplies, by its name in a module: "@grid". */
Value plan_input(Program *program, const char *name, Scalar type);
/* Stands for the block size in sizes, which are built before it is chosen. */
#define BLOCK_SIZE_INPUT "@block_size"
/* The length of a `shared s: []T`. In a function it is a stand-in, until the declaration is copied. */
Value dynamic_length(Builder *b, const Type *element);

/* ---- Variables ---- */

Value build_variable(Builder *b, Value initial);
void build_assign(Builder *b, Value variable, Value value);
/* The value as it is now: a variable is copied, and anything else is returned. */
Value build_snapshot(Builder *b, Value value);

/* ---- Control. Each `begin_` is closed by one `end_block` ---- */

Stmt *begin_if(Builder *b, Value condition);
void begin_else(Builder *b);
Stmt *begin_scope(Builder *b);
Stmt *begin_loop(Builder *b);
/* OP_FOR or OP_FORALL; the index is the statement's result. */
Stmt *begin_range(Builder *b, Op op, Value begin, Value end);
/* Continues in the body of a statement that the caller built. */
void begin_body(Builder *b, Stmt *stmt);
void end_block(Builder *b);
/* Whether statements that are built now lie within `block`. */
bool is_within(const Builder *b, const Block *block);
void build_break(Builder *b, Stmt *target);
void build_break_if(Builder *b, Value condition, Stmt *target);

/* `first` and `second` are i64s for the message, or no value. A check that is known to hold is dropped. */
void build_check(Builder *b, Value condition, const char *message, Value first, Value second);

/* Copies the function's body in, with `arrays` for its placeholders and new storage for what it declares.
 * Statements without a span of their own, as the prelude's are, take the builder's. */
Values build_call(Builder *b, const Function *function, Values arguments, Storages arrays);
/* Only for the body of another function: a SCOPE with a `function`, which becomes the call when it is copied.
 * So a long chain of functions is inlined once, and not once for each of its links. */
Values postpone_call(Builder *b, const Function *function, Values arguments, Storages arrays);

#endif
