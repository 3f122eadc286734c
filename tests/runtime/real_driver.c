#include "tests/runtime/real_driver.h"

#include <stdlib.h>

CudaDriver cuda;
int cuda_device;

void enter_gpu(void) {
    if (!testing_on_gpu()) return;
    const char *colon = strchr(test_device(), ':');
    CudaContext primary;
    ASSERT_OK(rdsl_cuda_load_driver("libcuda.so.1", &cuda, &last_error));
    CUDA(init(0));
    CUDA(device_get(&cuda_device, colon ? (int)strtol(colon + 1, NULL, 10) : 0));
    CUDA(context_retain(&primary, cuda_device));
    CUDA(context_push(primary));
}

void leave_gpu(void) {
    if (!testing_on_gpu()) return;
    CudaContext primary;
    CUDA(context_pop(&primary));
    CUDA(context_release(cuda_device));
}
