/* Any text, as a kernel handle's settings and as a context's options. */
#include <stdlib.h>
#include <string.h>

#include "runtime/options.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = calloc(size + 1, 1);
    memcpy(text, data, size);
    rdsl_error error = {0};
    LaunchSettings settings = DEFAULT_LAUNCH_SETTINGS;
    bool accepted = rdsl_read_launch_settings(text, &settings, &error) == RDSL_OK;
    if (accepted ? settings.grid_size > INT32_MAX || settings.num_slots > 1024 : !error.message[0]) abort();
    (void)rdsl_read_cpu_options(text, &(CpuOptions){0}, &error);
    free(text);
    return 0;
}
