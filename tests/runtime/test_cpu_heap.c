/* The CPU device survives the failure of each allocation in turn, from opening to a checked launch. */
#include "runtime/device.h"
#include "tests/runtime/heap.h"
#include "tests/support/suite.h"

static const char text[] = ".version 7.0 .target sm_80 .address_size 64 .extern .shared .b8 s[];"
                           ".entry k(.param .u64 p) { .reg .b32 %r<2>; .reg .b64 %d; ld.param.u64 %d, [p];\n"
                           "//! iteration 1, 2\n st.shared.u32 [s], 1; bar.sync 0; bra on;"
                           "on: ld.shared.u8 %r0, [s]; atom.acq_rel.gpu.global.add.u32 %r1, [%d], %r0; }";

enum { BLOCKS = 12, THREADS = 40 };

/* A launch that ran out of memory must leave its memo fit for another. */
static rdsl_status launch_twice(Device *device, void *function, uint32_t *count) {
    void *memo = NULL;
    Launch launch = {function,
                     BLOCKS,
                     THREADS,
                     4,
                     .arguments = (void *[]){&count},
                     .argument_sizes = &(size_t){sizeof count},
                     .argument_count = 1,
                     .regions = &(Region){"count", count, 4, 4, true},
                     .region_count = 1,
                     .begins_call = true,
                     .memo = &memo};
    *count = 0;
    rdsl_status first = device->ops->launch(device, &launch, NULL);
    *count = 0;
    rdsl_status second = first == RDSL_OK ? RDSL_OK : device->ops->launch(device, &launch, NULL);
    if (memo) device->ops->forget(device, memo);
    return first == RDSL_OK || (second == RDSL_OK && *count == BLOCKS * THREADS) ? first : RDSL_DEVICE_ERROR;
}

static rdsl_status use_device(void) {
    Device *device;
    void *code = NULL, *function = NULL, *memory = NULL;
    rdsl_status status = rdsl_cpu_open((CpuOptions){.check = true}, &device, NULL);
    if (status != RDSL_OK) return status;
    status = device->ops->load(device, text, &code, NULL);
    if (status == RDSL_OK) status = device->ops->find(device, code, "k", &function, NULL);
    if (status == RDSL_OK) status = device->ops->allocate(device, 4, &memory, NULL);
    if (status == RDSL_OK) status = launch_twice(device, function, memory);
    device->ops->release(device, memory);
    device->ops->unload(device, code);
    device->ops->close(device);
    return status;
}

START_TEST(survives_each_failed_allocation) {
    HeapWatch watch = {.did_fail = true};
    for (long nth = 1; watch.did_fail; nth++) {
        watch = (HeapWatch){.fail_at = nth};
        watch_heap(&watch);
        rdsl_status status = use_device();
        unwatch_heap();
        ck_assert_int_eq(watch.live, 0);
        ck_assert_int_eq(status, watch.did_fail ? RDSL_OUT_OF_MEMORY : RDSL_OK);
    }
    ck_assert_int_gt(watch.allocations, 10);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("CPU device: exhaustion");
    tcase_add_test(add_case(suite, "heap"), survives_each_failed_allocation);
    return run_suite(suite);
}
