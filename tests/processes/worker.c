/* What each MPI process checks, as `worker DEVICE`. test_processes.py builds it against an installed copy. */
#include <rdsl_mpi.h>
#include <stdlib.h>

#include "joined.h"

enum { VALUES = 9, BINS = 5 };

static rdsl_context *context;
static rdsl_module *module;
static rdsl_error error;
static int rank, count;
static void *input, *output;

#define EXPECT(condition) expect(condition, #condition)

static void expect(bool holds, const char *condition) {
    if (holds) return;
    fprintf(stderr, "process %d: %s is false; the last error was: %s\n", rank, condition, error.message);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static rdsl_kernel *join(const char *name) {
    rdsl_kernel *kernel;
    EXPECT(rdsl_kernel_create(module, name, NULL, &kernel, &error) == RDSL_OK);
    EXPECT(rdsl_kernel_set_mpi(kernel, MPI_COMM_WORLD, &error) == RDSL_OK);
    return kernel;
}

/* Uploads this process's share of 8-byte values: `each` of them, and for the last process all that remain. */
static int64_t take_share(const void *values, int each) {
    size_t first = (size_t)rank * (size_t)each, length = rank == count - 1 ? VALUES - first : (size_t)each;
    EXPECT(rdsl_copy_to_device(context, NULL, input, (const char *)values + 8 * first, 8 * length, &error) ==
           RDSL_OK);
    return (int64_t)length;
}

static rdsl_status finish(rdsl_kernel *kernel, rdsl_status launched, void *result, size_t bytes) {
    rdsl_status status = launched == RDSL_OK ? rdsl_wait(kernel, NULL, &error) : launched;
    return status == RDSL_OK ? rdsl_copy_to_host(context, NULL, result, output, bytes, &error) : status;
}

/* Rounding any process's share would lose the small values. */
static void check_exact_sum(int each) {
    static const double values[VALUES] = {1e300, 1, 1e100, 0x1p-52, -1e300, 0x1p-900, -1e100, 1, 0};
    rdsl_kernel *kernel = join("exact_total");
    double total = 0;
    rdsl_status status = joined_exact_total(kernel, NULL, take_share(values, each), input, output, &error);
    EXPECT(finish(kernel, status, &total, sizeof total) == RDSL_OK);
    EXPECT(total == 2 + 0x1p-51); /* 2 + 2^-52 is a tie, which 2^-900 breaks upwards */
    rdsl_kernel_free(kernel);
}

static void check_rank_order(int each) {
    static const int64_t digits[VALUES] = {3, 1, 4, 1, 5, 9, 2, 6, 5};
    rdsl_kernel *kernel = join("join_digits");
    int64_t number = 0;
    rdsl_status status = joined_join_digits(kernel, NULL, take_share(digits, each), input, output, &error);
    EXPECT(finish(kernel, status, &number, sizeof number) == RDSL_OK);
    EXPECT(number == 314159265);
    rdsl_kernel_free(kernel);
}

static rdsl_status take_census(rdsl_kernel *kernel, int bins, int64_t *present) {
    return finish(kernel, joined_census(kernel, NULL, bins, output, &error), present, BINS * sizeof *present);
}

static void check_failures_reach_all(void) {
    rdsl_kernel *kernel = join("census");
    int64_t present[BINS] = {0};
    EXPECT(take_census(kernel, count - 1, present) == RDSL_FAULT);
    if (count > 1) EXPECT(take_census(kernel, count + (rank == 1), present) == RDSL_EXCHANGE_FAILED);
    EXPECT(take_census(kernel, BINS, present) == RDSL_OK);
    for (int bin = 0; bin < BINS; bin++) EXPECT(present[bin] == (bin < count ? count : 0));
    rdsl_kernel_free(kernel);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    EXPECT(rdsl_context_create(argv[1], &context, &error) == RDSL_OK);
    EXPECT(rdsl_module_load(context, joined_module, &module, &error) == RDSL_OK);
    EXPECT(rdsl_alloc(context, VALUES * sizeof(double), &input, &error) == RDSL_OK);
    EXPECT(rdsl_alloc(context, BINS * sizeof(int64_t), &output, &error) == RDSL_OK);
    for (int each = 0; each * count <= VALUES; each++) {
        check_exact_sum(each);
        check_rank_order(each);
    }
    check_failures_reach_all();
    if (rank == 0) printf("%d agree\n", count);
    rdsl_free(context, output);
    rdsl_free(context, input);
    rdsl_module_free(module);
    rdsl_context_free(context);
    return MPI_Finalize();
}
