/* The real driver, for tests that play a CUDA program's part beside the runtime. */
#ifndef TESTS_RUNTIME_REAL_DRIVER_H
#define TESTS_RUNTIME_REAL_DRIVER_H

#include "runtime/cuda/driver.h"
#include "tests/runtime/fixtures.h"

extern CudaDriver cuda;
extern int cuda_device;

#define CUDA(call) ck_assert_uint_eq(cuda.call, CUDA_OK)
#define NEED_GPU()                                                                                           \
    if (!testing_on_gpu()) SKIP("needs a GPU (RDSL_DEVICE=cuda)")

/* A fixture that makes the primary context of the GPU under test current, if there is one. */
void enter_gpu(void);
void leave_gpu(void);

#endif
