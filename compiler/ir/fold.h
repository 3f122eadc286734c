/* Works out pure operations while compiling. */
#ifndef RDSL_FOLD_H
#define RDSL_FOLD_H

#include "compiler/ir/ir.h"

/* The result as a constant or as one of the operands; no value if it takes an instruction. */
Value fold(Op op, Scalar type, Scalar memory_type, const Value *operands, uint32_t count);

#endif
