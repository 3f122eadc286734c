#include "runtime/error.h"

#include <stdarg.h>
#include <stdio.h>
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
