/* The launch protocol: enqueueing a call's launches, waiting for them, and reporting a fault. */
#include <inttypes.h>

#include "runtime/kernel.h"

static uint32_t fault_number(const StatusRecord *status) {
    return atomic_load_explicit(&status->fault, memory_order_acquire);
}

/* Any variant's, since earlier launches and the replays of graphs may have run others than the last. */
static const VariantState *faulted_variant(const rdsl_kernel *kernel) {
    for (size_t i = 0; i < kernel->description->variant_count; i++)
        if (fault_number(&kernel->statuses[i])) return &kernel->variants[i];
    return NULL;
}

static bool has_trouble(const rdsl_kernel *kernel) {
    return faulted_variant(kernel) || kernel->held.status != RDSL_OK;
}

static void describe_fault(const rdsl_kernel *kernel, const VariantState *variant, rdsl_error *error) {
    uint32_t number = fault_number(variant->status);
    for (size_t i = 0; i < variant->about->fault_count; i++) {
        const FaultSite *site = &variant->about->faults[i];
        if (site->number != number) continue;
        rdsl_fail(error, RDSL_FAULT, "%s:%" PRId64 ":%" PRId64 ": ", site->place.path, site->place.line,
                  site->place.column);
        rdsl_explain_with_words(error, site->place.text, variant->status->words, FAULT_WORDS);
        for (size_t k = 0; k < site->call_count; k++)
            rdsl_explain(error, "\n  in '%s', called at %s:%" PRId64 ":%" PRId64, site->calls[k].text,
                         site->calls[k].path, site->calls[k].line, site->calls[k].column);
        return;
    }
    rdsl_fail(error, RDSL_FAULT,
              "%s: kernel '%s' reported fault %" PRIu32 ", which its module does not describe",
              kernel->launch.source, kernel->description->signature.name, number);
}

static rdsl_status report_trouble(const rdsl_kernel *kernel, rdsl_error *error) {
    const VariantState *faulted = faulted_variant(kernel);
    if (!faulted) return rdsl_fail(error, kernel->held.status, "%s", kernel->held.message);
    describe_fault(kernel, faulted, error);
    if (kernel->held.status != RDSL_OK) rdsl_explain(error, "\n%s", kernel->held.message);
    return RDSL_FAULT;
}

/* The stream must be idle. If cleaning fails now, the next launch tries again. */
static rdsl_status report_and_clear_trouble(rdsl_kernel *kernel, rdsl_stream stream, rdsl_error *error) {
    rdsl_status status = report_trouble(kernel, error);
    kernel->workspace.dirty = true;
    (void)rdsl_clean_workspace(kernel, stream, NULL);
    for (size_t i = 0; i < kernel->description->variant_count; i++)
        atomic_store(&kernel->statuses[i].fault, 0);
    kernel->held.status = RDSL_OK;
    kernel->fold_pending = false;
    return status;
}

static rdsl_status finish(rdsl_kernel *kernel, rdsl_stream stream, rdsl_error *error) {
    TRY(wait_for_stream(kernel->device, stream, error));
    if (has_trouble(kernel)) return report_and_clear_trouble(kernel, stream, error);
    if (kernel->fold_pending) return rdsl_combine_on_host(kernel, stream, error);
    return kernel->workspace.dirty ? rdsl_clean_workspace(kernel, stream, error) : RDSL_OK;
}

/* What the CPU device meets while running is held back, as a GPU's would come only on waiting. */
static rdsl_status launch_step(rdsl_kernel *kernel, int64_t step, rdsl_error *error) {
    Device *device = kernel->device;
    kernel->step = step;
    kernel->launch.begins_call = step == 0;
    kernel->last_launch.launches = step + 1;
    if (device->info.kind != RDSL_DEVICE_CPU) return device->ops->launch(device, &kernel->launch, error);
    rdsl_status status = device->ops->launch(device, &kernel->launch, &kernel->held);
    if (status == RDSL_CHECK_FAILED || status == RDSL_DEVICE_ERROR) return RDSL_OK;
    kernel->held.status = RDSL_OK;
    return status == RDSL_OK ? RDSL_OK : rdsl_fail(error, status, "%s", kernel->held.message);
}

static rdsl_status enqueue_steps(rdsl_kernel *kernel, rdsl_error *error) {
    for (int64_t step = 0; step < kernel->plan.info.launches && kernel->held.status == RDSL_OK; step++)
        TRY(launch_step(kernel, step, error));
    return RDSL_OK;
}

static rdsl_status run_until_done(rdsl_kernel *kernel, rdsl_stream stream, rdsl_error *error) {
    StatusRecord *status = kernel->running->status;
    for (int64_t step = 0;; step++) {
        status->next = NEXT_DONE;
        TRY(launch_step(kernel, step, error));
        TRY(wait_for_stream(kernel->device, stream, error));
        if (has_trouble(kernel) || status->next == NEXT_DONE) return RDSL_OK;
        if (status->next == NEXT_EXCHANGE) TRY(rdsl_exchange(kernel, stream, error));
    }
}

/* What it is about this launch that needs the host, or NULL. */
static const char *reason_to_wait(const rdsl_kernel *kernel) {
    if (kernel->processes.count > 1) return "a launch that joins several processes";
    if (kernel->folder) return "a launch with combine=host";
    if (kernel->plan.info.launches > 0) return NULL;
    return "a kernel that decides how many launches it takes (from size_limit, or barriers with no resident "
           "grid)";
}

static rdsl_status run_plan(rdsl_kernel *kernel, rdsl_stream stream, const rdsl_call *call,
                            rdsl_error *error) {
    LaunchPlan *plan = &kernel->plan;
    TRY(rdsl_plan_launch(kernel, error));
    const char *reason = reason_to_wait(kernel);
    if (reason) TRY(rdsl_refuse_capture(kernel->device, stream, reason, error));
    TRY(rdsl_run_variant(kernel, plan->variant, error));
    TRY(rdsl_ready_workspace(kernel, stream, error));
    if (kernel->tables.row_count) TRY(rdsl_carry_tables(kernel, stream, error));
    rdsl_pack_values(kernel, call);
    kernel->launch.grid_size = (uint32_t)plan->info.grid_size;
    kernel->launch.cluster_size = plan->cluster_size;
    kernel->launch.shared_bytes = (uint32_t)plan->info.shared_bytes;
    kernel->launch.cooperative = plan->cooperative;
    kernel->launch.may_start_early = plan->starts_early;
    kernel->launch.stream = stream;
    kernel->last_launch = plan->info;
    rdsl_status status =
        plan->info.launches > 0 ? enqueue_steps(kernel, error) : run_until_done(kernel, stream, error);
    kernel->fold_pending = status == RDSL_OK && kernel->folder && kernel->running->about->fold_count;
    if (status == RDSL_OK) return RDSL_OK;

    if (status == RDSL_UNSUPPORTED && plan->cooperative && kernel->last_launch.launches == 1) {
        kernel->running->refused_cooperative = plan->info.grid_size;
        rdsl_forget_plan(plan);
        return run_plan(kernel, stream, call, error);
    }
    kernel->workspace.dirty = true;
    return status;
}

static rdsl_status start_call(rdsl_kernel *kernel, rdsl_stream stream, Partition partition,
                              const rdsl_call *call, rdsl_error *error) {
    if (kernel->fold_pending) {
        TRY(rdsl_refuse_capture(kernel->device, stream, reason_to_wait(kernel), error));
        TRY(wait_for_stream(kernel->device, stream, error));
    }
    if (has_trouble(kernel)) {
        rdsl_status status = report_trouble(kernel, error);
        rdsl_explain(error, " (in an earlier launch; the kernel runs again once it has been waited for)");
        return status;
    }
    if (kernel->fold_pending) TRY(rdsl_combine_on_host(kernel, stream, error));
    rdsl_set_partition(kernel, partition);
    TRY(rdsl_plan_call(kernel, call, false, error));
    TRY(rdsl_place_arguments(kernel, call, error));
    return run_plan(kernel, stream, call, error);
}

/* Whatever goes wrong here, the others must hear of it, or they would wait for ever. */
static rdsl_status launch_together(rdsl_kernel *kernel, rdsl_stream stream, const rdsl_call *call,
                                   rdsl_error *error) {
    rdsl_error outcome;
    Partition partition;
    bool entered;
    kernel->processes.all_know = false;
    rdsl_status status = enter_stream(kernel->device, stream, &partition, &entered, &outcome);
    if (status == RDSL_OK) status = start_call(kernel, stream, partition, call, &outcome);
    if (status == RDSL_OK) status = finish(kernel, stream, &outcome);
    outcome.status = leave_device(kernel->device, entered, status);
    rdsl_agree_on_outcome(kernel, &outcome);
    return outcome.status == RDSL_OK ? RDSL_OK : rdsl_fail(error, outcome.status, "%s", outcome.message);
}

rdsl_status rdsl_launch(rdsl_kernel *kernel, rdsl_stream stream, const rdsl_call *call, rdsl_error *error) {
    REQUIRE_POINTER(kernel);
    if (kernel->processes.count > 1) return launch_together(kernel, stream, call, error);
    Partition partition;
    bool entered;
    TRY(enter_stream(kernel->device, stream, &partition, &entered, error));
    return leave_device(kernel->device, entered, start_call(kernel, stream, partition, call, error));
}

rdsl_status rdsl_wait(rdsl_kernel *kernel, rdsl_stream stream, rdsl_error *error) {
    REQUIRE_POINTER(kernel);
    Partition partition;
    bool entered;
    TRY(enter_stream(kernel->device, stream, &partition, &entered, error));
    rdsl_status status = rdsl_refuse_capture(kernel->device, stream, "rdsl_wait", error);
    return leave_device(kernel->device, entered, status == RDSL_OK ? finish(kernel, stream, error) : status);
}
