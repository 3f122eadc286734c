#include "tests/bench/peers/cub_call.cuh"

#include <cub/device/device_reduce.cuh>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <thrust/iterator/counting_iterator.h>

using cub::DeviceReduce;

namespace {

const thrust::counting_iterator<int> positions(0);

template <class Total> struct Widen {
    template <class Item> __device__ Total operator()(Item item) const { return Total(item); }
};

template <class T> struct Product {
    const T *x, *y;
    __device__ T operator()(int i) const { return x[i] * y[i]; }
};

struct WhereZero {
    const int32_t *selector;
    const double *x;
    __device__ double operator()(int i) const { return selector[i] == 0 ? x[i] : 0; }
};

struct IsNewline {
    __device__ int operator()(uint8_t byte) const { return byte == NEWLINE; }
};

struct Summarize {
    __device__ Stats operator()(float v) const { return {v, v, v, v * v}; }
    __device__ Stats operator()(Stats a, Stats b) const {
        return {fminf(a.least, b.least), fmaxf(a.most, b.most), a.total + b.total, a.squares + b.squares};
    }
};

template <class Input, class Total, class Lift>
cudaError_t sum_of(void *storage, size_t &bytes, Input input, int64_t size, Lift lift, Total *total) {
    using Partial = cuda::std::invoke_result_t<Lift, cuda::std::iter_value_t<Input>>;
    return DeviceReduce::TransformReduce(storage, bytes, input, total, int(size), cuda::std::plus<>{}, lift,
                                         Partial{}, device.stream);
}

// The reproducible sum asks a memory resource for its storage. This one keeps allocation out of the time.
struct ReadyStorage {
    static constexpr size_t BYTES = 16 << 20;
    void *memory;

    void *allocate_sync(size_t bytes, size_t = 0) {
        if (bytes > BYTES) throw Failure("CUB wants more storage than is ready");
        return memory;
    }
    void *allocate(cuda::stream_ref, size_t bytes, size_t = 0) { return allocate_sync(bytes); }
    void deallocate_sync(void *, size_t, size_t = 0) noexcept {}
    void deallocate(cuda::stream_ref, void *, size_t, size_t = 0) noexcept {}
    bool operator==(const ReadyStorage &other) const { return memory == other.memory; }
    bool operator!=(const ReadyStorage &other) const { return memory != other.memory; }
};

} // namespace

template <class Item, class Total> Call cub_sum(Array<Item> x, Array<Total> total) {
    return cub_call([=](void *storage, size_t &bytes, int set) {
        if constexpr (std::is_same_v<Item, Total>) {
            return DeviceReduce::Sum(storage, bytes, x.of(set), total.of(set), int(x.size), device.stream);
        } else {
            return sum_of(storage, bytes, x.of(set), x.size, Widen<Total>{}, total.of(set));
        }
    });
}

template <class T> Call cub_reproducible_sum(Array<T> x, Array<T> total) {
    ReadyStorage storage{allocate(ReadyStorage::BYTES)};
    return [=](int set) {
        cuda::std::execution::env environment{
            cuda::execution::require(cuda::execution::determinism::gpu_to_gpu),
            cuda::stream_ref{device.stream},
            cuda::std::execution::prop{cuda::mr::get_memory_resource, storage}};
        check(DeviceReduce::Sum(x.of(set), total.of(set), int(x.size), environment));
    };
}

template <class T> Call cub_dot(Array<T> x, Array<T> y, Array<T> total) {
    return cub_call([=](void *storage, size_t &bytes, int set) {
        return sum_of(storage, bytes, positions, x.size, Product<T>{x.of(set), y.of(set)}, total.of(set));
    });
}

Call cub_sum_where_zero(Array<int32_t> selector, Array<double> x, Array<double> total) {
    return cub_call([=](void *storage, size_t &bytes, int set) {
        return sum_of(storage, bytes, positions, x.size, WhereZero{selector.of(set), x.of(set)},
                      total.of(set));
    });
}

Call cub_count_newlines(Array<uint8_t> text, Array<int64_t> count) {
    return cub_call([=](void *storage, size_t &bytes, int set) {
        return sum_of(storage, bytes, text.of(set), text.size, IsNewline{}, count.of(set));
    });
}

Call cub_max(Array<float> x, Array<float> best) {
    return cub_call([=](void *storage, size_t &bytes, int set) {
        return DeviceReduce::Max(storage, bytes, x.of(set), best.of(set), int(x.size), device.stream);
    });
}

Call cub_argmax(Array<float> x, Array<Best<float>> best) {
    return cub_call([=](void *storage, size_t &bytes, int set) {
        return DeviceReduce::ArgMax(storage, bytes, x.of(set), &best.of(set)->value, &best.of(set)->index,
                                    x.size, device.stream);
    });
}

Call cub_stats(Array<float> x, Array<Stats> stats) {
    return cub_call([=](void *storage, size_t &bytes, int set) {
        return DeviceReduce::TransformReduce(storage, bytes, x.of(set), stats.of(set), int(x.size),
                                             Summarize{}, Summarize{}, Stats{INFINITY, -INFINITY, 0, 0},
                                             device.stream);
    });
}

template Call cub_sum(Array<float>, Array<float>);
template Call cub_sum(Array<double>, Array<double>);
template Call cub_sum(Array<int32_t>, Array<int32_t>);
template Call cub_sum(Array<int64_t>, Array<int64_t>);
template Call cub_sum(Array<__half>, Array<float>);
template Call cub_sum(Array<__nv_bfloat16>, Array<float>);
template Call cub_sum(Array<int16_t>, Array<int32_t>);
template Call cub_sum(Array<uint8_t>, Array<int32_t>);
template Call cub_reproducible_sum(Array<float>, Array<float>);
template Call cub_reproducible_sum(Array<double>, Array<double>);
template Call cub_dot(Array<float>, Array<float>, Array<float>);
template Call cub_dot(Array<double>, Array<double>, Array<double>);
