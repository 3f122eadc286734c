/* Scales some numbers so that they add up to 1, on a GPU if there is one.
 *
 *     rdslc stats.rdsl --emit header -o stats.h
 *     cc normalize.c $(pkg-config --cflags --libs rdsl) -o normalize
 *     ./normalize [DEVICE]
 */
#include "stats.h"

#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 4 };

static rdsl_error error;

static void check(rdsl_status status) {
    if (status == RDSL_OK) return;
    fprintf(stderr, "normalize: %s\n", error.message);
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
    rdsl_context *context;
    rdsl_module *module;
    rdsl_kernel *kernel;
    check(rdsl_context_create(argc > 1 ? argv[1] : "auto", &context, &error));
    check(rdsl_module_load(context, stats_module, &module, &error));
    check(rdsl_kernel_create(module, "normalize", NULL, &kernel, &error));

    float numbers[COUNT] = {1, 2, 5, 8}, sum;
    void *x, *y, *total;
    check(rdsl_alloc(context, sizeof numbers, &x, &error));
    check(rdsl_alloc(context, sizeof numbers, &y, &error));
    check(rdsl_alloc(context, sizeof sum, &total, &error));
    check(rdsl_copy_to_device(context, NULL, x, numbers, sizeof numbers, &error));

    check(stats_normalize(kernel, NULL, COUNT, x, y, total, &error));
    check(rdsl_wait(kernel, NULL, &error));

    check(rdsl_copy_to_host(context, NULL, numbers, y, sizeof numbers, &error));
    check(rdsl_copy_to_host(context, NULL, &sum, total, sizeof sum, &error));
    printf("total %g, shares %g %g %g %g\n", sum, numbers[0], numbers[1], numbers[2], numbers[3]);

    rdsl_free(context, total);
    rdsl_free(context, y);
    rdsl_free(context, x);
    rdsl_kernel_free(kernel);
    rdsl_module_free(module);
    rdsl_context_free(context);
    return EXIT_SUCCESS;
}
