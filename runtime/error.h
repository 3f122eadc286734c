/* Filling in the caller's rdsl_error, which may be NULL. */
#ifndef RDSL_RUNTIME_ERROR_H
#define RDSL_RUNTIME_ERROR_H

#include "runtime/rdsl.h"

/* Starts a message and returns `status`. */
__attribute__((cold, format(printf, 3, 4))) rdsl_status rdsl_fail(rdsl_error *error, rdsl_status status,
                                                                  const char *format, ...);

/* Adds to the message that rdsl_fail started; what does not fit is cut off. */
__attribute__((cold, format(printf, 2, 3))) void rdsl_explain(rdsl_error *error, const char *format, ...);

/* Adds a module's message, in which {K} stands for words[K] and {uK} for it unsigned. */
void rdsl_explain_with_words(rdsl_error *error, const char *message, const int64_t *words, size_t count);

static inline rdsl_status fail_out_of_memory(rdsl_error *error) {
    (void)rdsl_fail(error, RDSL_OUT_OF_MEMORY, "the host is out of memory");
    return RDSL_OUT_OF_MEMORY;
}

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        rdsl_status tried = (call);                                                                          \
        if (tried != RDSL_OK) return tried;                                                                  \
    } while (0)

/* Refuses a public function's null argument by its name. */
#define REQUIRE_POINTER(pointer)                                                                             \
    do {                                                                                                     \
        if (pointer) break;                                                                                  \
        rdsl_fail(error, RDSL_INVALID_ARGUMENT, "the argument `%s` is NULL", #pointer);                      \
        return RDSL_INVALID_ARGUMENT;                                                                        \
    } while (0)

#endif
