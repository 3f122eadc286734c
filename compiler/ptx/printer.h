/* What the parts of the PTX printer share. */
#ifndef RDSL_PRINTER_H
#define RDSL_PRINTER_H

#include "compiler/ptx/ptx.h"

typedef enum RegisterClass {
    CLASS_PRED,
    CLASS_B16,
    CLASS_B32,
    CLASS_B64,
    CLASS_F32,
    CLASS_F64,
    CLASS_COUNT
} RegisterClass;

typedef struct Printer {
    Unit *unit;
    uint32_t arch;
    Text code;
    const char **names; /* by register */
    uint32_t counts[CLASS_COUNT];
    const char *guard;     /* put before each instruction: empty, or a predicate and a space */
    const char *iteration; /* for --check, of the access that comes next; or NULL */
    Span span;             /* of the last `.loc` */
} Printer;

/* Appends an instruction. Its parts are names and numbers of ours, so it is always short. */
PRINTF_LIKE(2) void emit(Printer *p, const char *format, ...);
const char *operand(Printer *p, Value value);
/* A register for use within one statement. VOID gives a 16-bit one. */
const char *scratch(Printer *p, Scalar type);
/* "s32", "u64", "f32", "pred". */
const char *ptx_type(Scalar type);
/* "b32", "b64", "pred". */
const char *ptx_bits(Scalar type);

void print_arithmetic(Printer *p, const Stmt *stmt);
void print_decode(Printer *p, Scalar memory_type, const char *result, const char *bits);
void print_encode(Printer *p, Scalar memory_type, const char *result, const char *value);

void print_machine_op(Printer *p, const Stmt *stmt);
/* `qualifiers` are those between `ld` and the type. */
void print_load(Printer *p, const char *qualifiers, Scalar memory_type, Value result, const char *address);

#endif
