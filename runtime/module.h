/* A module is a description and the code that a device made of the same text. */
#ifndef RDSL_RUNTIME_MODULE_H
#define RDSL_RUNTIME_MODULE_H

#include "runtime/context.h"
#include "runtime/description.h"

struct rdsl_module {
    rdsl_context *context; /* NULL if it is only described */
    atomic_size_t references;
    Description description;
    char *ptx; /* kept for combine=host */
    void *code;
    void **functions; /* for each kernel */
};

#endif
