/* Where a compilation gets its memory when the caller gives no allocator. */
#ifndef RDSL_HEAP_H
#define RDSL_HEAP_H

#include "grammar/unit.h"

Heap default_heap(void);

#endif
