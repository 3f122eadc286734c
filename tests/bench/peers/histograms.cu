// Sums by index, with each block's bins in shared memory.
#include "tests/bench/peers/peers.h"

namespace {

constexpr int THREADS = 1024;

// Calls add(group, item) for this thread's share, with the next loads in flight. The size is a multiple of 4.
template <class Add> __device__ void each_item(const int *group, const float *x, int size, Add add) {
    constexpr int AHEAD = 2;
    int vectors = size / 4, stride = gridDim.x * THREADS, first = blockIdx.x * THREADS + threadIdx.x;
    int4 groups[AHEAD];
    float4 items[AHEAD];
    auto load = [&](int slot, int at) {
        groups[slot] = __ldg(reinterpret_cast<const int4 *>(group) + min(at, vectors - 1));
        items[slot] = __ldg(reinterpret_cast<const float4 *>(x) + min(at, vectors - 1));
    };
#pragma unroll
    for (int slot = 0; slot < AHEAD; slot++) load(slot, first + slot * stride);
    for (int at = first; at < vectors;) {
#pragma unroll
        for (int slot = 0; slot < AHEAD; slot++, at += stride) {
            int4 g = groups[slot];
            float4 v = items[slot];
            load(slot, at + AHEAD * stride);
            if (at < vectors) add(g.x, v.x), add(g.y, v.y), add(g.z, v.z), add(g.w, v.w);
        }
    }
}

constexpr int BINS = 8192;

// Few groups get several copies of each bin, so that threads seldom meet.
__global__ void __launch_bounds__(THREADS, 2)
    group_sums(const int *group, const float *x, int size, int count, int copies, float *sums) {
    __shared__ float bins[BINS];
    for (int bin = threadIdx.x; bin < BINS; bin += THREADS) bins[bin] = 0;
    __syncthreads();
    float *own = bins + threadIdx.x % copies;
    each_item(group, x, size, [&](int g, float item) { atomicAdd(own + g * copies, item); });
    for (int half = copies / 2; half > 0; half /= 2) {
        __syncthreads();
        for (int bin = threadIdx.x; bin < BINS; bin += THREADS)
            if ((bin & (copies - 1)) < half) bins[bin] += bins[bin + half];
    }
    __syncthreads();
    for (int g = threadIdx.x; g < count; g += THREADS) atomicAdd(sums + g, bins[g * copies]);
}

// An exact sum is a fixed-point number in units of 2^-149, whose limbs are signed and 32 bits apart.
constexpr int LIMBS = 10, EXACT_GROUPS = 4096;
constexpr size_t EXACT_BYTES = LIMBS * EXACT_GROUPS * sizeof(int);

// Shared memory adds only 32 bits natively. What a limb cannot keep goes to the next, which mostly ends it.
__device__ void add_exactly(int *bin, float item) {
    int bits = __float_as_int(item), exponent = bits >> 23 & 255, shift = max(exponent - 1, 0);
    int significand = (bits & 0x7fffff) | (exponent ? 0x800000 : 0);
    int64_t rest = int64_t(uint64_t(int64_t(bits < 0 ? -significand : significand)) << shift % 32);
    for (int *limb = bin + shift / 32 * EXACT_GROUPS; rest; limb += EXACT_GROUPS) {
        int64_t sum = rest + atomicAdd(limb, int(rest));
        rest = (sum + 0x80000000ll) >> 32;
    }
}

__global__ void __launch_bounds__(THREADS)
    exact_group_sums(const int *group, const float *x, int size, unsigned long long *totals) {
    extern __shared__ int limbs[];
    for (int at = threadIdx.x; at < LIMBS * EXACT_GROUPS; at += THREADS) limbs[at] = 0;
    __syncthreads();
    each_item(group, x, size, [&](int g, float item) { add_exactly(limbs + g, item); });
    __syncthreads();
    for (int at = threadIdx.x; at < LIMBS * EXACT_GROUPS; at += THREADS)
        if (limbs[at]) atomicAdd(totals + at, static_cast<unsigned long long>(limbs[at]));
}

// The top two words of the magnitude, with the lost bits kept in the lowest, round as the whole would.
__global__ void round_sums(const unsigned long long *totals, int count, float *sums) {
    int g = blockIdx.x * blockDim.x + threadIdx.x;
    if (g >= count) return;
    int64_t limbs[LIMBS + 1] = {}, carry = 0;
    for (int k = 0; k < LIMBS; k++) limbs[k] = int64_t(totals[k * EXACT_GROUPS + g]);
    for (int64_t limb : limbs) carry = (carry + limb) >> 32;
    int sign = carry < 0 ? -1 : 1, top = 1;
    uint32_t words[LIMBS + 1];
    carry = 0;
    for (int k = 0; k <= LIMBS; k++) {
        carry += sign * limbs[k];
        words[k] = uint32_t(carry);
        carry >>= 32;
        if (words[k]) top = max(top, k);
    }
    uint64_t leading = uint64_t{words[top]} << 32 | words[top - 1];
    for (int k = 0; k < top - 1; k++) leading |= words[k] != 0;
    sums[g] = sign * ldexpf(float(leading), 32 * (top - 1) - 149);
}

} // namespace

Call plain_group_sums(Array<int32_t> group, Array<float> x, Array<float> sums) {
    if (sums.size > BINS) throw Failure("too many groups");
    int copies = THREADS;
    while (copies * sums.size > BINS) copies /= 2;
    return [=](int set) {
        check(cudaMemsetAsync(sums.of(set), 0, sums.size * sizeof(float), device.stream));
        group_sums<<<2 * device.multiprocessors, THREADS, 0, device.stream>>>(
            group.of(set), x.of(set), int(x.size), int(sums.size), copies, sums.of(set));
        check(cudaGetLastError());
    };
}

Call exact_group_sums_by_hand(Array<int32_t> group, Array<float> x, Array<float> sums) {
    if (sums.size > EXACT_GROUPS) throw Failure("too many groups");
    check(cudaFuncSetAttribute(exact_group_sums, cudaFuncAttributeMaxDynamicSharedMemorySize, EXACT_BYTES));
    auto totals = make_array<unsigned long long>(LIMBS * EXACT_GROUPS);
    return [=](int set) {
        check(cudaMemsetAsync(totals.data, 0, totals.size * sizeof *totals.data, device.stream));
        exact_group_sums<<<device.multiprocessors, THREADS, EXACT_BYTES, device.stream>>>(
            group.of(set), x.of(set), int(x.size), totals.data);
        round_sums<<<EXACT_GROUPS / 64, 64, 0, device.stream>>>(totals.data, int(sums.size), sums.of(set));
        check(cudaGetLastError());
    };
}
