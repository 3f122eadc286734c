/* Brings the slow statements of several items together, where the assembler would finish one item before it
 * began the next. */
#ifndef RDSL_LOWER_TILES_REORDER_H
#define RDSL_LOWER_TILES_REORDER_H

#include "compiler/lower/lowering.h"

/* Takes out of a lowered block, and gives, all that has to wait for a slow statement. So does each write, and
 * all of a block with other effects. */
Block take_waiting(Unit *unit, Block *block, bool (*is_slow)(const Stmt *stmt, const void *context),
                   const void *context);

#endif
