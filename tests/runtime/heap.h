/* Counts and fails the calling thread's allocations, between watch_heap and unwatch_heap. */
#ifndef TESTS_RUNTIME_HEAP_H
#define TESTS_RUNTIME_HEAP_H

#include <stdbool.h>

typedef struct HeapWatch {
    long fail_at; /* the allocation to fail, from 1; 0 for none */
    bool keeps_failing;
    long allocations, live;
    bool did_fail;
} HeapWatch;

/* Check's assertions allocate, so none may stand between the two. */
void watch_heap(HeapWatch *watch);
void unwatch_heap(void);

#endif
