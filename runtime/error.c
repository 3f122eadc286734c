#include "runtime/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

rdsl_status rdsl_fail(rdsl_error *error, rdsl_status status, const char *format, ...) {
    if (!error) return status;
    va_list values;
    va_start(values, format);
    error->status = status;
    (void)vsnprintf(error->message, sizeof error->message, format, values);
    va_end(values);
    return status;
}

void rdsl_explain(rdsl_error *error, const char *format, ...) {
    if (!error) return;
    size_t used = strlen(error->message);
    va_list values;
    va_start(values, format);
    (void)vsnprintf(error->message + used, sizeof error->message - used, format, values);
    va_end(values);
}

/* Shows the word that a placeholder at `text` names, and returns the placeholder's length or 0. */
static size_t explain_word(rdsl_error *error, const char *text, const int64_t *words, size_t count) {
    if (text[0] != '{') return 0;
    bool is_unsigned = text[1] == 'u';
    const char *digits = text + 1 + is_unsigned;
    if (*digits < '0' || *digits > '9') return 0;
    char *end;
    unsigned long index = strtoul(digits, &end, 10);
    if (*end != '}' || index >= count) return 0;
    if (is_unsigned)
        rdsl_explain(error, "%" PRIu64, (uint64_t)words[index]);
    else
        rdsl_explain(error, "%" PRId64, words[index]);
    return (size_t)(end + 1 - text);
}

void rdsl_explain_with_words(rdsl_error *error, const char *message, const int64_t *words, size_t count) {
    while (*message) {
        size_t length = explain_word(error, message, words, count);
        if (length == 0) rdsl_explain(error, "%c", *message++);
        message += length;
    }
}

const char *rdsl_status_name(rdsl_status status) {
#define NAME(enumerator)                                                                                     \
    case enumerator: return #enumerator
    switch (status) {
        NAME(RDSL_OK);
        NAME(RDSL_INVALID_ARGUMENT);
        NAME(RDSL_WRONG_TYPE);
        NAME(RDSL_WRONG_SHAPE);
        NAME(RDSL_INVALID_SETTING);
        NAME(RDSL_INVALID_MODULE);
        NAME(RDSL_NEWER_MODULE);
        NAME(RDSL_NOT_FOUND);
        NAME(RDSL_NO_DEVICE);
        NAME(RDSL_OUT_OF_MEMORY);
        NAME(RDSL_UNSUPPORTED);
        NAME(RDSL_NOT_CAPTURABLE);
        NAME(RDSL_DEVICE_ERROR);
        NAME(RDSL_FAULT);
        NAME(RDSL_CHECK_FAILED);
        NAME(RDSL_EXCHANGE_FAILED);
        NAME(RDSL_CANCELLED);
    }
#undef NAME
    return "an unknown status";
}
