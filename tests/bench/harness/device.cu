#include "tests/bench/harness/device.h"
#include "tests/bench/harness/parallel.cuh"
#include "tests/bench/harness/timing.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

Device device;

namespace {

constexpr size_t PROBE_BYTES = size_t{1} << 30;
constexpr size_t FLUSH_BYTES = size_t{1} << 28;
constexpr int POISON = 0x7f; // huge in every type, and finite, in case a peer multiplies its output by 0

std::vector<void *> allocations;
uint4 *probe_data;

// The count is a multiple of the tile, and the store, which keeps the loads alive, never happens.
template <int LOADS> __global__ void read_all(uint4 *data, size_t count, unsigned unseen) {
    size_t tile = size_t{blockDim.x} * LOADS;
    unsigned seen = 0;
    for (size_t at = blockIdx.x * tile + threadIdx.x; at < count; at += gridDim.x * tile) {
        uint4 items[LOADS];
        for (int k = 0; k < LOADS; k++) items[k] = __ldg(&data[at + k * blockDim.x]);
        for (uint4 item : items) seen |= item.x | item.y | item.z | item.w;
    }
    if (seen == unseen) data->x = seen;
}

template <int LOADS> void read_probe(size_t bytes, int block_size, int threads_each) {
    int grid = device.multiprocessors * threads_each / block_size;
    read_all<LOADS><<<grid, block_size, 0, device.stream>>>(probe_data, bytes / sizeof(uint4), 0);
}

} // namespace

void check(cudaError_t status) {
    if (status != cudaSuccess) throw Failure(std::string("CUDA: ") + cudaGetErrorString(status));
}

void open_device(bool is_gpu) {
    device = {is_gpu, nullptr, 4};
    if (!is_gpu) return;
    check(cudaStreamCreate(&device.stream));
    check(cudaDeviceGetAttribute(&device.multiprocessors, cudaDevAttrMultiProcessorCount, 0));

    // The pool keeps what a row frees, as mapping gibibytes again takes longer than most rows.
    cudaMemPool_t pool;
    uint64_t keep = UINT64_MAX;
    check(cudaDeviceGetDefaultMemPool(&pool, 0));
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));

    check(cudaMalloc(&probe_data, PROBE_BYTES));
    auto *words = reinterpret_cast<uint64_t *>(probe_data);
    for_each(PROBE_BYTES / sizeof *words, [=] ANYWHERE(int64_t i) { words[i] = random_bits(i) | 1; });
}

void *allocate(size_t bytes) {
    void *memory = nullptr;
    bytes = (bytes / 256 + 1) * 256;
    if (device.is_gpu) check(cudaMallocAsync(&memory, bytes, device.stream));
    if (!device.is_gpu) memory = std::aligned_alloc(256, bytes);
    if (!memory) throw Failure("out of memory");
    allocations.push_back(memory);
    poison(memory, bytes);
    return memory;
}

void release_memory() {
    for (void *memory : allocations) {
        if (device.is_gpu) cudaFreeAsync(memory, device.stream);
        if (!device.is_gpu) std::free(memory);
    }
    allocations.clear();
}

void poison(void *memory, size_t bytes) {
    if (device.is_gpu) check(cudaMemsetAsync(memory, POISON, bytes, device.stream));
    if (!device.is_gpu) std::memset(memory, POISON, bytes);
}

void copy_bytes(void *to, const void *from, size_t bytes) {
    if (!device.is_gpu) return (void)std::memcpy(to, from, bytes);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, device.stream));
    check(cudaStreamSynchronize(device.stream));
}

bool same_bytes(const void *a, const void *b, size_t bytes) {
    auto *left = static_cast<const uint8_t *>(a), *right = static_cast<const uint8_t *>(b);
    return compare(bytes, [=] ANYWHERE(int64_t i) { return exactly(left[i], right[i]); }).empty();
}

double measure_read_bandwidth() {
    double best = INFINITY;
    for (int block_size : {256, 512, 1024}) {
        for (int threads_each : {1024, 2048, 8192}) {
            for (auto probe : {read_probe<2>, read_probe<4>}) {
                auto call = [=](int) { probe(PROBE_BYTES, block_size, threads_each); };
                best = std::min(best, time_in_graph(call, 4, 3).value());
            }
        }
    }
    return PROBE_BYTES / best;
}

void flush_cache() {
    read_probe<4>(FLUSH_BYTES, 512, 2048);
}
