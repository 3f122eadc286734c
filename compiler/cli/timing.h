/* Times a kernel as a program that streams through memory would see it: launches take turns on several copies
 * of the arguments, so that none finds its data in the cache. */
#ifndef RDSL_CLI_TIMING_H
#define RDSL_CLI_TIMING_H

#include "compiler/cli/job.h"
#include "compiler/cli/progress.h"

/* In seconds for one call. */
typedef struct Timing {
    double median, least, most;
    size_t samples, calls; /* `calls` in each sample */
} Timing;

/* job_place, with as many copies as it takes to pass the device's cache. */
bool timing_place(Job *job);

/* False for arguments so small that even the most copies stay in the cache. */
bool timing_passes_cache(const Job *job);

/* The kernel has been launched once. Takes as many samples as --repeat asks, or else a few, and fewer if they
 * take longer than `seconds`. `bar` may be NULL. */
bool timing_measure(Job *job, rdsl_kernel *kernel, double seconds, ProgressBar *bar, Timing *timing);

/* Such as "12.3 us". */
const char *timing_text(double seconds, char text[static 32]);

#endif
