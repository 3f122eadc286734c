/* The rows of intrinsics.def, and the text of the prelude and of the files under std/. */
#ifndef RDSL_INTRINSICS_TABLE_H
#define RDSL_INTRINSICS_TABLE_H

#include "compiler/ir/ir.h"

/* A set of scalar types. */
typedef enum Domain {
    DOMAIN_BOOL = 1 << BOOL,
    DOMAIN_SINGLE = 1 << F32,
    DOMAIN_FLOATS = DOMAIN_SINGLE | 1 << F64,
    DOMAIN_UNSIGNED = 1 << U32 | 1 << U64,
    DOMAIN_INTEGERS = DOMAIN_UNSIGNED | 1 << I32 | 1 << I64,
    DOMAIN_NUMBERS = DOMAIN_FLOATS | DOMAIN_INTEGERS,
    DOMAIN_BITS = DOMAIN_INTEGERS | DOMAIN_BOOL,
    DOMAIN_ANY = DOMAIN_NUMBERS | DOMAIN_BOOL | 1 << VOID
} Domain;
bool is_in_domain(Domain domain, Scalar scalar);
const char *domain_text(Domain domain);

typedef enum Form {
    /* Operands of one type give that type. */
    FORM_OPERATION,
    FORM_LIBRARY, /* the prelude's NAME_f32 or NAME_f64; under fast_math, fast_NAME_f32 if it exists */
    FORM_CLAMP,
    /* One operand gives another type. */
    FORM_IS_NAN,
    FORM_IS_INF,
    FORM_COUNT,
    FORM_CTZ,
    FORM_TO_BITS,
    FORM_FROM_BITS,
    FORM_LENGTH,
    FORM_SO_FAR,
    FORM_FIND,
    /* Positions. */
    FORM_POSITION,
    FORM_GLOBAL_IDX,
    FORM_GRID_THREADS,
    FORM_LANE_IDX,
    /* Threads and accumulators. */
    FORM_REDUCE,
    FORM_REDUCE_BY,
    FORM_REDUCE_INTO,
    FORM_ACCUMULATE,
    FORM_FETCH,
    FORM_BROADCAST,
    FORM_SYNC,
    FORM_ALL_REDUCE,
    /* For finding mistakes. */
    FORM_ASSERT,
    FORM_PRINT
} Form;

typedef enum Reach { REACH_ANYWHERE, REACH_THREADS, REACH_PRELUDE } Reach;

typedef struct Intrinsic {
    const char *name, *parameters;
    Form form;
    Domain domain;
    Op op;
    ReducerKind reducer;
    Reach reach;
} Intrinsic;
/* Each table ends in a row without a name. */
extern const Intrinsic intrinsics[];
const Intrinsic *find_intrinsic(const char *name);
bool takes_argument_count(const Intrinsic *intrinsic, uint32_t count);

typedef struct BuiltinReducer {
    const char *name;
    ReducerKind kind;
    Domain domain;
} BuiltinReducer;
extern const BuiltinReducer builtin_reducers[];
const BuiltinReducer *find_builtin_reducer(const char *name);
const BuiltinReducer *builtin_reducer_of(ReducerKind kind);

typedef struct EmbeddedFile {
    const char *name, *text;
} EmbeddedFile;
extern const EmbeddedFile prelude_files[], standard_files[];

#endif
