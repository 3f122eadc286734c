/* The launch plan: integer expressions of the sizes, device and settings, which the host works out. */
#ifndef RDSL_PLAN_H
#define RDSL_PLAN_H

#include "compiler/ir/ir.h"

struct PlanTable *new_plan(Unit *unit);
/* The one planned register for this operation, or no value if the host cannot do it. */
Value plan_operation(Program *program, Op op, Scalar type, const Value *operands, uint32_t count);
/* Starts a lowered body with the code for its planned values, but for the first `kept` and the inputs. */
void unplan(Program *program, Block *body, uint32_t kept);

#endif
