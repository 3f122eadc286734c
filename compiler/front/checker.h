/* The checker walks each body once, and builds its IR as it goes. What is wrong is reported and becomes an
 * invalid operand, place or shape, which all that uses it passes on in silence. */
#ifndef RDSL_CHECKER_H
#define RDSL_CHECKER_H

#include "compiler/front/front.h"
#include "compiler/ir/builder.h"
#include "compiler/support/spelling.h"
#include "intrinsics/table.h"

enum { MAX_MEMBERS = 256, MAX_NUMBERS = 1024, MAX_LEAVES = 4096, MAX_CHECKER_DEPTH = 2 * MAX_NESTING };

/* ---- What expressions stand for ---- */

typedef enum UntypedKind { UNTYPED_NUMBER, UNTYPED_OPERATOR, UNTYPED_CHOICE, UNTYPED_CALL } UntypedKind;

/* An expression of literals, which is built only when its use has given it a type. */
typedef struct Untyped {
    UntypedKind kind;
    bool is_float;
    bool has_remainder; /* an integer `/` in it may have dropped one, so it cannot become a float */
    bool is_complement; /* made by `~`, so it fits an unsigned type though it is negative */
    bool vanishes_as_f32;
    uint32_t size;
    Wide integer;
    float as_f32;
    double as_f64;
    Operator op;
    const Intrinsic *intrinsic;
    const struct Untyped *operands[3];
    Value captured; /* a choice's condition, or a shift's count */
} Untyped;

typedef enum OperandKind {
    OPERAND_INVALID,
    OPERAND_NOTHING, /* what a call without a result gives */
    OPERAND_TYPED,
    OPERAND_UNTYPED,
    OPERAND_PAIR
} OperandKind;

/* Why an operand may not be widened: it may have lost what the wider type would have kept. */
typedef enum Loss { LOSS_NONE, LOSS_WRAPPED, LOSS_DEFAULT_F32 } Loss;

typedef struct Operand {
    OperandKind kind;
    Loss loss;
    Span span;
    const Type *type;
    union {
        const Value *leaves;
        const Untyped *untyped;
        const struct Operand *pair;
    };
} Operand;
#define INVALID ((Operand){0})

typedef enum PlaceKind { PLACE_INVALID, PLACE_FIXED, PLACE_VARIABLE, PLACE_STORAGE } PlaceKind;

/* An index into a small array that is no constant. */
typedef struct Pick {
    Value index;
    uint32_t length, stride; /* the second in leaves */
    const struct Pick *earlier;
} Pick;

/* A name with the indices and fields that follow it, before anything is loaded. */
typedef struct Place {
    PlaceKind kind;
    bool is_writable;
    bool has_default_type; /* a `var` that took its type from a literal */
    Span span;
    Word root;        /* where the name was declared */
    const char *role; /* what a fixed name is, for messages: "a size" */
    const Type *type; /* as it lies in memory; of an array, its elements' */
    Operand value;    /* unless it is storage */
    Storage *storage;
    Values indices;       /* fewer than the rank for an array, of which it is then a view */
    uint32_t known_count; /* of those, the leading ones that need no check when the view is taken */
    Value first, length;  /* of a slice: which part of the next axis it is; otherwise no values */
    uint32_t first_leaf;
    const Pick *pick; /* the last; the rest of the place is as if each were 0 */
} Place;

/* What a type expression says, but for its dimensions. */
typedef struct Shape {
    const Type *type; /* NULL if invalid */
    const Reducer *reducer;
    struct Symbol *user_reducer;
    Scalar written;           /* between a built-in reducer's `<>` */
    const TypeChoice *choice; /* that it comes from, or NULL */
} Shape;

/* ---- Names ---- */

/* A parameter of a fn. */
typedef struct Formal {
    Shape shape;
    bool is_storage;
} Formal;

/* The dimension of an argument that gives one of a fn's sizes. */
typedef struct SizeSource {
    uint32_t size, parameter, axis;
} SizeSource;

/* How an argument lies in its array: all zeros for the whole of it. */
typedef struct Part {
    uint8_t index_count;
    bool is_slice;
} Part;

/* A body is checked once for each way in which it is used. */
typedef struct Instance {
    bool is_fast;
    const Part *parts; /* for each parameter; NULL if no argument is an element or a view */
    const Formal *formals;
    Words sizes;
    LIST(SizeSource) sources;
    const Type *result;
    const Function *function;
    const Reducer *reducer;
    uint32_t call_height; /* the longest chain of calls in its body */
    bool is_valid;
    struct Instance *next;
} Instance;

typedef struct Symbol {
    Declaration declaration;
    const Source *source; /* NULL in the prelude */
    bool is_being_checked, is_checked;
    const char *define;      /* the text from the command line that replaced its value */
    Operand value;           /* a const's */
    const Function *routine; /* works out a const that did not fold */
    Shape shape;
    uint32_t height; /* how deeply a struct nests */
    Instance *instances;
    Numbering interrupted; /* while it is being checked, that of its user */
} Symbol;

typedef struct Local {
    Place place;
    uint32_t frame, scope;
    struct Local *hidden, *previous;
} Local;

typedef struct Meaning {
    Local *local, *expired;
    Symbol *symbol, *standard_symbol, *prelude_symbol, *kernel;
    Text prelude_text;        /* the prelude's declaration, until it is parsed */
    const Symbol *unknown_in; /* so that a missing name is reported once in a body */
} Meaning;

/* ---- The checker's state ---- */

/* A stretch of statements that `continue` or `return` may leave. It becomes a SCOPE only if one does. */
typedef struct Region {
    Block *outer, inner;
    Stmt *scope;
} Region;

typedef struct Loop {
    Stmt *stmt;
    Region iteration;
    Value variable; /* its first */
    bool is_left;
    bool picks; /* its variable is in an index of a small array */
    struct Loop *outer;
} Loop;

/* The declaration that is being checked. */
typedef struct Frame {
    Symbol *symbol;
    uint32_t serial, scope, call_height;
    Builder builder;
    Local *first_outside;
    Kernel *kernel;
    bool may_postpone_calls; /* it builds the body of a fn, which is only ever copied */
    Loop *loop;
    Region body;
    const Statement *last_statement;
    const Type *result;
    Values results;
    struct Frame *outer;
} Frame;

typedef struct Checker {
    Program *program;
    Unit *unit;
    Names *names;
    LIST(Symbol *) symbols;
    Choices overrides;
    Frame *frame;
    Local *locals; /* the latest that is in scope */
    uint32_t frame_count, depth;
    uint32_t height; /* of the deepest struct named since it was reset */
    LIST(const Type *) array_types;
    uint32_t picking_count; /* of the statements that picks have taken */
    bool has_prelude, has_lost_call;
    LIST(const Reducer *) selections;
    Reducer *reducers[REDUCER_USER][F64 + 1];
} Checker;

#define ERROR(c, span, ...) unit_error((c)->unit, span, __VA_ARGS__)
#define HINT(c, ...) unit_hint((c)->unit, __VA_ARGS__)
#define NOTE(c, span, ...) unit_note((c)->unit, span, __VA_ARGS__)

/* ---- scopes.c ---- */

void enter_frame(Checker *c, Frame *frame, Symbol *symbol, Block *block, bool is_fast);
void leave_frame(Checker *c);
Local *open_scope(Checker *c);
void close_scope(Checker *c, Local *mark);
/* Each level of recursion is counted, so that no chain of declarations can overflow the stack. */
void descend(Checker *c, Span span);
void ascend(Checker *c);
/* Refuses what would go too deep if it nested this many levels more. */
void require_depth(Checker *c, uint32_t levels, Span span);
/* The frame's builder, set to give its statements this span. */
Builder *at(Checker *c, Span span);
/* Sends statements to another block, and gives the one that they went to before. */
Block *divert(Checker *c, Block *block);
bool is_fast(const Checker *c);

Meaning *meaning_of(Checker *c, Name *name);
void declare_local(Checker *c, Word word, Place place);
const Local *find_local(Checker *c, Name *name);
/* Among the declarations that the current one's file can see. */
Symbol *find_symbol(Checker *c, Name *name);
Symbol *add_symbol(Checker *c, const Declaration *declaration, const Source *source);
/* Adds the word, unless its name is among them already. */
bool add_new_word(Checker *c, Words *words, Word word);
/* The text of the source, if it is short enough to quote in a hint; otherwise `fallback`. */
const char *quote(Checker *c, Span span, const char *fallback);

/* ---- unknown.c ---- */

void report_unknown_value(Checker *c, Word word);
void report_unknown_call(Checker *c, const Expr *call);
void report_unknown_type(Checker *c, Word word);
void hint_at_accumulator(Checker *c, const char *reducer);
void report_method(Checker *c, const Expr *call);
void report_unknown_field(Checker *c, const Place *place, Word field);

/* ---- declarations.c ---- */

/* False, with an error, if the symbol is already being checked. */
bool begin_symbol(Checker *c, Symbol *symbol, Span use);
void end_symbol(Checker *c, Symbol *symbol);
/* Whether all its leaves are constants. */
bool is_folded(Operand value);
Operand use_const(Checker *c, Symbol *symbol, Span use);

/* ---- prelude.c ---- */

Symbol *find_prelude_symbol(Checker *c, Name *name);
const Function *find_in_prelude(Checker *c, const char *name);

/* ---- shapes.c ---- */

Scalar find_scalar(const char *name);
/* A struct, an alias or a reducer; otherwise NULL. */
Symbol *find_type_symbol(Checker *c, Name *name);
Shape resolve_word(Checker *c, Word word, Word argument);
Shape resolve_element(Checker *c, const TypeExpr *type);
/* The type of a value, for which a memory-only type stands for what it loads as. NULL if invalid. */
const Type *resolve_value_type(Checker *c, const TypeExpr *type, const char *what);
Shape resolve_declared_type(Checker *c, Symbol *symbol, Span use);
const Type *loaded_type(const Type *type);
bool is_pair_type(const Type *type);
const Reducer *builtin_reducer(Checker *c, const BuiltinReducer *builtin, const Type *type, Span span);
/* For a feed of an array, which passes/privatize.c may have to sum exactly. */
void prepare_exact_sum(Checker *c, const Reducer *reducer, Span span);
bool has_identity(const Reducer *reducer);

/* ---- storage.c ---- */

/* NULL if it is invalid. Its dimensions are left for the caller. */
Storage *make_storage(Checker *c, StorageKind kind, Word word, const TypeExpr *type);
Value check_size(Checker *c, const Expr *expr);
/* Declares the names in the parameters' brackets that mean nothing yet, and gives them. */
Words declare_sizes(Checker *c, Members parameters, RegisterKind kind, Values *sizes);
bool is_counted(const Expr *dimension);
Place storage_place(Storage *storage, bool is_writable);
Place fixed_place(Operand value, const char *role);
void check_storage_declaration(Checker *c, const Statement *statement);

/* ---- operands.c ---- */

Operand typed(const Type *type, const Value *leaves, Span span);
Operand scalar_operand(Checker *c, Value value, Span span);
Value *new_leaves(Checker *c, const Type *type);
Operand zero_of(Checker *c, const Type *type, Span span);
void add_leaves(Checker *c, Values *values, Operand operand);
Operand snapshot(Checker *c, Operand operand);
/* The type that it has, or takes with nothing to go by; VOID for what is no scalar. */
Scalar scalar_of(Operand operand);
const char *describe_operand(Operand operand);
/* Each of these gives a typed operand, or an invalid one. `what` names the use: "the condition". */
Operand settle(Checker *c, Operand operand);
Operand coerce(Checker *c, Operand operand, const Type *stored, const char *what);
Operand convert_explicitly(Checker *c, Operand operand, Scalar type, Span span);
/* An integer of any type as an i64; no value if it is invalid. */
Value as_index(Checker *c, Operand operand, const char *what);
/* Gives the operands one type, unless all are untyped. False if it cannot. */
bool unify(Checker *c, Operand *operands, uint32_t count, bool widens_floats, Span span, const char *what);
bool require_domain(Checker *c, Operand operand, Domain domain, Span span, const char *what);

/* ---- untyped.c ---- */

Operand untyped_integer(Checker *c, Wide value, Span span);
Operand untyped_number(Checker *c, const Number *number, Span span);
bool is_integer_literal(Operand operand);
/* Folds the node if it can. Its operands are untyped. */
Operand untyped_node(Checker *c, Untyped node, const Operand *operands, uint32_t count, Span span);
/* Prepares literals for the type that they are stored as, so that they are rounded to it only once. */
Operand aim_untyped(Checker *c, Operand operand, Scalar stored);
/* No value if it does not fit. */
Value build_untyped(Checker *c, const Untyped *untyped, Scalar type, Span span);
/* Makes an operand that was checked into `arm` usable after the branch that will hold it. */
Operand export_untyped(Checker *c, Operand operand, Block *arm);

/* ---- operators.c, conditionals.c ---- */

Operand check_unary(Checker *c, const Expr *expr);
Operand check_binary(Checker *c, const Expr *expr);
Operand check_short_circuit(Checker *c, const Expr *expr);
bool operator_accepts(Checker *c, Operator op, Operand operand);
void assign_in_arm(Checker *c, Block *arm, Value variable, Value value);
Operand check_conditional(Checker *c, const Expr *expr);
Operand apply_binary(Checker *c, Operator op, Operand left, Operand right, Span op_span);
/* `right` is no value for a unary operator. */
Value build_operator(Builder *b, Operator op, Value left, Value right);
Value build_equality(Builder *b, const Value *left, const Value *right, uint32_t count);

/* ---- expressions.c ---- */

/* May give nothing, as a call can. */
Operand check_effect(Checker *c, const Expr *expr);
Operand check_value(Checker *c, const Expr *expr);
/* An invalid condition reads as true. */
Value check_condition(Checker *c, const Expr *expr);

/* ---- places.c ---- */

bool names_place(const Expr *expr);
Place check_place(Checker *c, const Expr *expr);
/* How many indices it still needs. */
uint32_t rank_of_place(const Place *place);
const char *name_of_place(const Place *place);
Operand load_place(Checker *c, const Place *place);
/* One accumulator, or with `may_be_array` a whole array of them; otherwise an invalid place. */
Place check_accumulator(Checker *c, const Expr *expr, const char *user, bool may_be_array);
/* A statement on the place's storage, with its indices as the first operands. */
Stmt *build_access(Checker *c, Op op, const Place *place, Span span);
Operand add_results(Checker *c, Stmt *stmt, const Type *type);
/* Rounds or wraps the leaves of a value that a struct will hold as `type`. */
void narrow_leaves(Checker *c, Value *leaves, Operand value, const Type *type);
void store_place(Checker *c, const Place *place, Operand value, bool is_update);
void check_assignment(Checker *c, const Statement *statement);
void check_feed(Checker *c, const Statement *statement);

/* ---- views.c ---- */

/* The length of one of the axes that it still has; no value while a kernel's sizes are being declared. */
Value length_of_place(const Place *place, uint32_t axis);
bool is_whole_array(const Place *place);
bool is_whole_list(const Place *place);
/* Takes the next axis of an array by an index or a range. False if that is invalid. */
bool take_axis(Checker *c, Place *place, const Expr *index);
/* `length` and `index` are i64s, and `array` describes the array. */
void check_index_of(Checker *c, const char *array, Value index, Value length, Span span);
/* Fixes an array's indices as they are now, and checks them, so that the view can outlast the expression. */
void take_view(Checker *c, Place *place);

/* ---- distinct.c ---- */

bool names_distinct(Checker *c, const TypeExpr *type);
void check_distinct(Checker *c, const Statement *statement);
/* NULL unless the expression is the name of one. */
const Place *distinct_named(Checker *c, const Expr *expr);
/* For a use that it does not have. `user` is the function that was given it, or NULL. */
Place refuse_distinct(Checker *c, const Expr *expr, const char *user);
Place check_distinct_field(Checker *c, const Place *distinct, const Expr *expr);
void check_key_feed(Checker *c, const Place *distinct, const Statement *statement);
Operand check_find(Checker *c, const Expr *call);

/* ---- small_arrays.c ---- */

/* NULL if it is invalid. */
const Type *small_array_of(Checker *c, const Type *element, int64_t length, Span span);
const Type *resolve_small_array(Checker *c, const TypeExpr *type, const Type *element);
/* With the type that its elements have in common. */
Operand check_array_literal(Checker *c, const Expr *expr);
Operand check_literal_of(Checker *c, const Expr *expr, const Type *element);
/* As `coerce`, but a small array may also come from a literal of other numbers, or from memory. */
Operand check_value_as(Checker *c, const Expr *expr, const Type *stored, const char *what);
/* For a size that must be a constant, so that what works it out is not kept. No value if it is invalid. */
Value check_size_aside(Checker *c, const Expr *expr);
bool take_small_axis(Checker *c, Place *place, const Expr *index);
Operand load_picked(Checker *c, const Place *place);
void store_picked(Checker *c, const Place *place, Operand value);
/* Gives an array in memory the value that `expr` has. */
void initialize_array(Checker *c, const Place *array, const Expr *expr);
/* A read-only copy of a small array in memory, with so many dimensions, for a fn to take. */
Place copy_to_memory(Checker *c, const Place *place, uint32_t rank);

/* ---- selections.c ---- */

/* The topk or bottomk of the size that `type` gives. `unsized` is its reducer for the same numbers. */
const Reducer *sized_selection(Checker *c, const Reducer *unsized, const TypeExpr *type);
/* True, with an error, if the reducer is one of those two, which `user` cannot take. */
bool refuse_selection(Checker *c, const Reducer *reducer, const char *user, Span span);
/* Whether it is such an accumulator, or a part of one. */
bool is_of_selection(const Place *place);
Operand load_selected(Checker *c, const Place *place);

/* ---- functions.c, calls.c ---- */

/* NULL, with an error, if it is recursive. */
const Instance *instantiate(Checker *c, Symbol *symbol, const Part *parts, bool is_fast, Span use);
Operand check_call(Checker *c, const Expr *call);
/* The function that tells whether two neighbours of this type are in one run; `same` may be NULL. */
const Function *check_equality(Checker *c, const Type *key, const Expr *same);

/* ---- builtins.c, collectives.c, debugging.c ---- */

Operand check_intrinsic(Checker *c, const Intrinsic *intrinsic, const Expr *call);
Value build_maths(Checker *c, const Intrinsic *intrinsic, const Value *operands, uint32_t count, Span span);
Operand check_collective(Checker *c, const Intrinsic *intrinsic, const Expr *call);
Operand check_assertion(Checker *c, const Expr *call);
Operand check_print(Checker *c, const Expr *call);

/* ---- statements.c, loops.c ---- */

/* These give whether control can reach their end. */
bool check_statements(Checker *c, Statements statements);
bool check_body(Checker *c, Statements statements);
bool check_loop(Checker *c, const Statement *statement);
void check_jump(Checker *c, const Statement *statement);
void begin_region(Checker *c, Region *region);
void leave_region(Checker *c, Region *region, const Statement *jump);
void end_region(Checker *c, Region *region);

/* ---- kernels.c ---- */

void check_kernel(Checker *c, Symbol *symbol);

#endif
