/* Choosing a device, and its memory and clock. */
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "runtime/options.h"

typedef struct DeviceChoice {
    enum { CHOOSE_AUTO, CHOOSE_CPU, CHOOSE_CUDA } kind;
    int ordinal;
    CpuOptions options;
} DeviceChoice;

const char *rdsl_version(void) {
    return RDSL_VERSION;
}

static rdsl_status read_choice(const char *text, DeviceChoice *choice, rdsl_error *error) {
    enum { MOST_DIGITS = 6 };
    static const char *const kinds[] = {[CHOOSE_AUTO] = "auto", [CHOOSE_CPU] = "cpu", [CHOOSE_CUDA] = "cuda"};
    for (choice->kind = CHOOSE_AUTO; choice->kind <= CHOOSE_CUDA; choice->kind++) {
        size_t length = strlen(kinds[choice->kind]);
        if (strncmp(text, kinds[choice->kind], length) != 0) continue;
        const char *rest = text + length;
        size_t digits = choice->kind == CHOOSE_CUDA && *rest == ':' ? strspn(rest + 1, "0123456789") : 0;
        if (digits > 0 && digits <= MOST_DIGITS) {
            choice->ordinal = (int)strtol(rest + 1, NULL, 10);
            rest += 1 + digits;
        }
        if (*rest == '\0' || *rest == ',') return rdsl_read_cpu_options(rest, &choice->options, error);
    }
    return rdsl_fail(error, RDSL_INVALID_ARGUMENT,
                     "unknown device '%.80s'; the choices are auto, cpu, cuda and cuda:N", text);
}

static const char *option_needing_cpu(const CpuOptions *options) {
    if (options->check) return "check=true";
    if (options->arch) return "the option arch";
    return options->multiprocessors ? "the option multiprocessors" : NULL;
}

rdsl_status rdsl_context_adopt(Device *device, rdsl_context **context, rdsl_error *error) {
    *context = calloc(1, sizeof **context);
    if (!*context) {
        device->ops->close(device);
        return fail_out_of_memory(error);
    }
    (*context)->device = device;
    atomic_init(&(*context)->references, 1);
    return RDSL_OK;
}

rdsl_status rdsl_context_create(const char *name, rdsl_context **context, rdsl_error *error) {
    REQUIRE_POINTER(context);
    *context = NULL;
    DeviceChoice choice = {0};
    TRY(read_choice(name ? name : "auto", &choice, error));
    const char *needs_cpu = option_needing_cpu(&choice.options);
    if (choice.kind == CHOOSE_CUDA && needs_cpu)
        return rdsl_fail(error, RDSL_INVALID_SETTING, "%s needs the CPU device", needs_cpu);

    Device *device = NULL;
    rdsl_error fallback = {0};
    if (choice.kind == CHOOSE_CUDA)
        TRY(rdsl_cuda_open(choice.ordinal, &device, error));
    else if (choice.kind == CHOOSE_CPU || needs_cpu || rdsl_cuda_open(0, &device, &fallback) != RDSL_OK)
        TRY(rdsl_cpu_open(choice.options, &device, error));
    TRY(rdsl_context_adopt(device, context, error));
    (*context)->fallback = fallback;
    device->info.fallback_reason = fallback.status == RDSL_OK ? NULL : (*context)->fallback.message;
    return RDSL_OK;
}

void rdsl_context_free(rdsl_context *context) {
    if (!context || atomic_fetch_sub(&context->references, 1) > 1) return;
    context->device->ops->close(context->device);
    free(context);
}

const rdsl_device_info *rdsl_context_device(const rdsl_context *context) {
    return context ? &context->device->info : NULL;
}

void rdsl_context_set_progress(rdsl_context *context, rdsl_progress_fn *progress, void *user) {
    if (!context) return;
    context->device->progress = progress;
    context->device->progress_user = user;
}

void rdsl_context_set_print(rdsl_context *context, rdsl_print_fn *print, void *user) {
    if (!context) return;
    context->device->print = print;
    context->device->print_user = user;
}

rdsl_status rdsl_stream_id(rdsl_context *context, rdsl_stream stream, uint64_t *id, rdsl_error *error) {
    REQUIRE_POINTER(id);
    *id = 0;
    REQUIRE_POINTER(context);
    Device *device = context->device;
    return device->ops->stream_id ? device->ops->stream_id(device, stream, id, error) : RDSL_OK;
}

rdsl_status rdsl_alloc(rdsl_context *context, size_t bytes, void **memory, rdsl_error *error) {
    REQUIRE_POINTER(memory);
    *memory = NULL;
    REQUIRE_POINTER(context);
    if (bytes == 0) return RDSL_OK;
    Device *device = context->device;
    bool entered;
    TRY(enter_device(device, &entered, error));
    return leave_device(device, entered, device->ops->allocate(device, bytes, memory, error));
}

void rdsl_free(rdsl_context *context, void *memory) {
    if (!context || !memory) return;
    bool entered;
    rdsl_status status = enter_device(context->device, &entered, NULL);
    context->device->ops->release(context->device, memory);
    leave_device(context->device, entered, status);
}

rdsl_status rdsl_refuse_capture(Device *device, rdsl_stream stream, const char *what, rdsl_error *error) {
    bool capturing = false;
    if (device->ops->is_capturing) TRY(device->ops->is_capturing(device, stream, &capturing, error));
    if (!capturing) return RDSL_OK;
    return rdsl_fail(error, RDSL_NOT_CAPTURABLE,
                     "%s must wait for the device, so it cannot be captured in a graph", what);
}

rdsl_status rdsl_copy_and_wait(Device *device, rdsl_stream stream, CopyKind kind, void *to, const void *from,
                               size_t bytes, rdsl_error *error) {
    if (bytes == 0) return RDSL_OK;
    TRY(rdsl_refuse_capture(device, stream, "a copy to or from the host", error));
    TRY(device->ops->copy(device, stream, kind, to, from, bytes, error));
    return wait_for_stream(device, stream, error);
}

static rdsl_status copy(rdsl_context *context, rdsl_stream stream, CopyKind kind, void *to, const void *from,
                        size_t bytes, rdsl_error *error) {
    REQUIRE_POINTER(context);
    if (bytes == 0) return RDSL_OK;
    REQUIRE_POINTER(to);
    REQUIRE_POINTER(from);
    Device *device = context->device;
    Partition partition;
    bool entered;
    TRY(enter_stream(device, stream, &partition, &entered, error));
    return leave_device(device, entered,
                        kind == COPY_ON_DEVICE
                            ? device->ops->copy(device, stream, kind, to, from, bytes, error)
                            : rdsl_copy_and_wait(device, stream, kind, to, from, bytes, error));
}

rdsl_status rdsl_copy_to_device(rdsl_context *context, rdsl_stream stream, void *to, const void *from,
                                size_t bytes, rdsl_error *error) {
    return copy(context, stream, COPY_TO_DEVICE, to, from, bytes, error);
}

rdsl_status rdsl_copy_to_host(rdsl_context *context, rdsl_stream stream, void *to, const void *from,
                              size_t bytes, rdsl_error *error) {
    return copy(context, stream, COPY_TO_HOST, to, from, bytes, error);
}

rdsl_status rdsl_copy_on_device(rdsl_context *context, rdsl_stream stream, void *to, const void *from,
                                size_t bytes, rdsl_error *error) {
    return copy(context, stream, COPY_ON_DEVICE, to, from, bytes, error);
}

static rdsl_status time_on_host(rdsl_work_fn *work, void *user, double *seconds, rdsl_error *error) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    TRY(work(user, NULL, error));
    clock_gettime(CLOCK_MONOTONIC, &end);
    *seconds = (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
    return RDSL_OK;
}

rdsl_status rdsl_time(rdsl_context *context, rdsl_work_fn *work, void *user, double *seconds,
                      rdsl_error *error) {
    REQUIRE_POINTER(context);
    REQUIRE_POINTER(work);
    REQUIRE_POINTER(seconds);
    Device *device = context->device;
    if (!device->ops->time) return time_on_host(work, user, seconds, error);
    Partition partition;
    bool entered;
    TRY(enter_stream(device, NULL, &partition, &entered, error));
    return leave_device(device, entered, device->ops->time(device, work, user, seconds, error));
}
