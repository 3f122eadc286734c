// Peers written directly in CUDA.
#include "tests/bench/peers/peers.h"

#include <cooperative_groups.h>
#include <cuda.h>

namespace {

// Thread 0 gets the block's sum. The block is whole warps.
__device__ float block_sum(float v) {
    __shared__ float warps[32];
    for (int step = 16; step > 0; step /= 2) v += __shfl_down_sync(~0u, v, step);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = v;
    __syncthreads();
    if (threadIdx.x >= 32) return 0;
    v = threadIdx.x < blockDim.x / 32 ? warps[threadIdx.x] : 0;
    for (int step = 16; step > 0; step /= 2) v += __shfl_down_sync(~0u, v, step);
    return v;
}

__global__ void sum_in_one_block(const float *x, int64_t size, float *total) {
    float v = 0;
    for (int64_t i = threadIdx.x; i < size; i += blockDim.x) v += x[i];
    v = block_sum(v);
    if (threadIdx.x == 0) *total = v;
}

// Of three slots, one is being added to, one may still be read, and one is free to be cleared.
__global__ void __launch_bounds__(1024) run_rounds(int rounds, float *slots, uint32_t *last) {
    bool is_first = blockIdx.x == 0 && threadIdx.x == 0;
    if (is_first) slots[0] = 0;
    cooperative_groups::this_grid().sync();
    uint32_t carry = 0;
    for (int round = 0, slot = 0; round < rounds; round++) {
        int next = slot == 2 ? 0 : slot + 1;
        float v = block_sum((threadIdx.x & 7) < carry >> 29 ? 2 : 1);
        if (threadIdx.x == 0) atomicAdd(&slots[slot], v);
        if (is_first) slots[next] = 0;
        cooperative_groups::this_grid().sync();
        carry = carry * 1664525 + uint32_t(slots[slot]) + 1013904223;
        slot = next;
    }
    if (is_first) *last = carry;
}

} // namespace

Call bare_launch(Array<float> x, Array<float> total) {
    void *entry;
    cudaFunction_t function;
    check(cudaGetDriverEntryPointByVersion("cuLaunchKernel", &entry, 12000, cudaEnableDefault, nullptr));
    check(cudaGetFuncBySymbol(&function, reinterpret_cast<const void *>(sum_in_one_block)));
    auto launch = reinterpret_cast<decltype(&cuLaunchKernel)>(entry);
    return [=](int set) {
        float *input = x.of(set), *output = total.of(set);
        int64_t size = x.size;
        void *parameters[] = {&input, &size, &output};
        if (launch(function, 1, 1, 1, 256, 1, 1, 0, device.stream, parameters, nullptr) != CUDA_SUCCESS)
            throw Failure("cuLaunchKernel failed");
    };
}

Call grid_sync_rounds(int grid, int block, int rounds, Array<uint32_t> last) {
    float *slots = make_array<float>(3).data;
    return [=](int set) mutable {
        uint32_t *output = last.of(set);
        void *parameters[] = {&rounds, &slots, &output};
        check(cudaLaunchCooperativeKernel(run_rounds, grid, block, parameters, 0, device.stream));
    };
}
