#include "tests/runtime/heap.h"

#include <errno.h>
#include <stddef.h>

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t bytes);
void *__real_aligned_alloc(size_t alignment, size_t bytes);
int __real_posix_memalign(void **memory, size_t alignment, size_t bytes);
void __real_free(void *memory);

static _Thread_local HeapWatch *current;

void watch_heap(HeapWatch *watch) {
    current = watch;
}
void unwatch_heap(void) {
    current = NULL;
}

static bool grants(bool new_block) {
    if (!current) return true;
    bool fails = ++current->allocations == current->fail_at || (current->did_fail && current->keeps_failing);
    current->did_fail |= fails;
    current->live += new_block && !fails;
    return !fails;
}

void *__wrap_malloc(size_t bytes) {
    return grants(true) ? __real_malloc(bytes) : NULL;
}
void *__wrap_calloc(size_t count, size_t size) {
    return grants(true) ? __real_calloc(count, size) : NULL;
}
void *__wrap_realloc(void *memory, size_t bytes) {
    return grants(!memory) ? __real_realloc(memory, bytes) : NULL;
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes) {
    return grants(true) ? __real_aligned_alloc(alignment, bytes) : NULL;
}

int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
    return grants(true) ? __real_posix_memalign(memory, alignment, bytes) : ENOMEM;
}

void __wrap_free(void *memory) {
    if (current && memory) current->live--;
    __real_free(memory);
}
