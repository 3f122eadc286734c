// What nvcc compiles in the row that rdslc's time is set beside.
#include <cub/cub.cuh>

cudaError_t sum(void *storage, size_t &bytes, const float *x, float *total, int count) {
    return cub::DeviceReduce::Sum(storage, bytes, x, total, count);
}
