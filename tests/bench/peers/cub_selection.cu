#include "tests/bench/peers/cub_call.cuh"

#include <cub/device/device_topk.cuh>
#include <thrust/iterator/counting_iterator.h>

Call cub_top(Array<float> x, Array<float> values, Array<int64_t> indices) {
    namespace execution = cuda::execution;
    return cub_call([=](void *storage, size_t &bytes, int set) {
        cuda::std::execution::env environment{
            cuda::stream_ref{device.stream},
            execution::require(execution::determinism::not_guaranteed, execution::output_ordering::unsorted)};
        return cub::DeviceTopK::MaxPairs(storage, bytes, x.of(set), values.of(set),
                                         thrust::counting_iterator<int>(0), indices.of(set), int(x.size),
                                         int(values.size), environment);
    });
}
