/* Any bytes compile, or give errors that are the user's and not the compiler's own. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/rdslc.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void compile(const char *source, size_t length, rdslc_emit emit) {
    rdslc_options options = {.size = sizeof options, .emit = emit, .for_checking = length % 4 == 0};
    rdslc_result *result = NULL;
    rdslc_status status = rdslc_compile(source, length, &options, &result);
    if (!result || (status == RDSLC_OK) != (rdslc_result_output(result) != NULL)) abort();
    for (size_t i = 0; i < rdslc_result_diagnostic_count(result); i++)
        if (!strncmp(rdslc_result_diagnostic(result, i)->message, "internal error", strlen("internal error")))
            abort();
    rdslc_result_free(result);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    compile((const char *)data, size, RDSLC_EMIT_PTX);
    if (size % 8 < 2) compile((const char *)data, size, size % 8 ? RDSLC_EMIT_IR : RDSLC_EMIT_AST);
    return 0;
}
