/* Times work between two events. Inside a graph they follow each other with no host in between. */
#include "runtime/cuda/driver.h"
#include "runtime/error.h"

typedef struct Stopwatch {
    const CudaDriver *driver;
    rdsl_work_fn *work;
    void *user;
    CudaStream stream;
    CudaEvent start, end;
    CudaGraph graph;
    CudaReplay replay;
} Stopwatch;

static rdsl_status timed(const Stopwatch *watch, CudaResult result, rdsl_error *error) {
    return cuda_check(watch->driver, result, "time the work", error);
}

static rdsl_status enqueue_between_events(const Stopwatch *watch, unsigned flags, rdsl_error *error) {
    TRY(timed(watch, watch->driver->event_record(watch->start, watch->stream, flags), error));
    TRY(watch->work(watch->user, watch->stream, error));
    return timed(watch, watch->driver->event_record(watch->end, watch->stream, flags), error);
}

static rdsl_status capture_work(Stopwatch *watch, rdsl_error *error) {
    TRY(timed(watch, watch->driver->capture_begin(watch->stream, CUDA_CAPTURE_RELAXED), error));
    rdsl_status status = enqueue_between_events(watch, CUDA_EVENT_IN_GRAPH, error);
    CudaResult ended = watch->driver->capture_end(watch->stream, &watch->graph);
    return status == RDSL_OK ? timed(watch, ended, error) : status;
}

static rdsl_status enqueue_work(Stopwatch *watch, rdsl_error *error) {
    const CudaDriver *driver = watch->driver;
    rdsl_status status = capture_work(watch, error);
    if (status == RDSL_NOT_CAPTURABLE) return enqueue_between_events(watch, 0, error);
    TRY(status);
    TRY(timed(watch, driver->graph_instantiate(&watch->replay, watch->graph, 0), error));
    TRY(timed(watch, driver->replay_upload(watch->replay, watch->stream), error));
    return timed(watch, driver->replay_launch(watch->replay, watch->stream), error);
}

static rdsl_status measure(Stopwatch *watch, double *seconds, rdsl_error *error) {
    const CudaDriver *driver = watch->driver;
    TRY(timed(watch, driver->stream_wait(NULL), error));
    TRY(timed(watch, driver->stream_create(&watch->stream, CUDA_STREAM_NON_BLOCKING), error));
    TRY(timed(watch, driver->event_create(&watch->start, 0), error));
    TRY(timed(watch, driver->event_create(&watch->end, 0), error));
    /* Even after a failure: what was enqueued must not run on beside the caller's next launch. */
    rdsl_status status = enqueue_work(watch, error);
    CudaResult waited = driver->stream_wait(watch->stream);
    TRY(status);
    TRY(timed(watch, waited, error));
    float milliseconds = 0;
    TRY(timed(watch, driver->event_elapsed(&milliseconds, watch->start, watch->end), error));
    *seconds = 1e-3 * milliseconds;
    return RDSL_OK;
}

rdsl_status rdsl_cuda_time(Device *device, rdsl_work_fn *work, void *user, double *seconds,
                           rdsl_error *error) {
    const CudaDriver *driver = &((CudaDevice *)device)->driver;
    Stopwatch watch = {.driver = driver, .work = work, .user = user};
    rdsl_status status = measure(&watch, seconds, error);
    if (watch.replay) (void)driver->replay_destroy(watch.replay);
    if (watch.graph) (void)driver->graph_destroy(watch.graph);
    if (watch.start) (void)driver->event_destroy(watch.start);
    if (watch.end) (void)driver->event_destroy(watch.end);
    if (watch.stream) (void)driver->stream_destroy(watch.stream);
    return status;
}
