#include "tests/bench/peers/cub_call.cuh"

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>

Call cub_segment_sums(Array<float> x, Array<int32_t> offsets, Array<float> sums) {
    return cub_call([=](void *storage, size_t &bytes, int set) {
        return cub::DeviceSegmentedReduce::Sum(storage, bytes, x.of(set), sums.of(set), sums.size,
                                               offsets.of(set), offsets.of(set) + 1, device.stream);
    });
}

Call cub_row_sums(Array<float> x, int width, Array<float> sums) {
    return cub_call([=](void *storage, size_t &bytes, int set) {
        return cub::DeviceSegmentedReduce::Sum(storage, bytes, x.of(set), sums.of(set), sums.size, width,
                                               device.stream);
    });
}

Call cub_sum_by_key(Array<int32_t> key, Array<float> x, Array<int32_t> keys, Array<float> sums,
                    Array<int64_t> count) {
    return cub_call([=](void *storage, size_t &bytes, int set) {
        return cub::DeviceReduce::ReduceByKey(storage, bytes, key.of(set), keys.of(set), x.of(set),
                                              sums.of(set), count.of(set), cuda::std::plus<>{}, int(x.size),
                                              device.stream);
    });
}
