// Kernels that reduce, and then use the result everywhere.
#include "tests/bench/workloads/reductions.cuh"
#include "tests/bench/workloads/workloads.h"

namespace {

__global__ void divide(const float4 *x, int64_t count, const float *total, float4 *y) {
    // Backwards, since the sum left the array's end in the cache.
    int64_t i = int64_t{gridDim.x - 1 - blockIdx.x} * blockDim.x + threadIdx.x;
    if (i >= count) return;
    float4 v = x[i];
    float t = *total;
    y[i] = {v.x / t, v.y / t, v.z / t, v.w / t};
}

Call sum_then_divide(Array<float> x, Array<float> y, int sets) {
    auto total = make_array<float>(1, sets);
    Call sum = cub_sum(x, total);
    return [=](int set) {
        sum(set);
        int64_t count = x.size / 4;
        divide<<<unsigned((count + 255) / 256), 256, 0, device.stream>>>(
            reinterpret_cast<float4 *>(x.of(set)), count, total.of(set),
            reinterpret_cast<float4 *>(y.of(set)));
    };
}

Row normalize(int64_t size) {
    Row row(2.0 * size * sizeof(float));
    auto x = generate<float>(
        size, [] ANYWHERE(int64_t i) { return float(random_unit(i) + 0.5); }, row.sets);
    auto y = make_array<float>(size, row.sets);
    double total = fold_rows<Sum<float>>(x, size).fetch(0).sum;
    row.kernel = "normalize";
    row.arguments = {in(x), out(y)};
    row.check = [=](int set) {
        return compare(size,
                       [=] ANYWHERE(int64_t i) { return relatively(y.of(set)[i], x[i] / total, 2e-6); });
    };
    row.peers = {{"CUB", [=, sets = row.sets] { return sum_then_divide(x, y, sets); }}};
    return row;
}

// Every thread gives 1, and as many of each eight as the carry's top bits say give 1 more.
uint32_t expected_carry(uint32_t threads, int rounds) {
    uint32_t carry = 0;
    for (int round = 0; round < rounds; round++)
        carry = carry * 1664525 + threads + threads / 8 * (carry >> 29) + 1013904223;
    return carry;
}

Row rounds(int blocks_each, int block, const std::string &mode, int count) {
    int grid = device.is_gpu ? blocks_each * device.multiprocessors : blocks_each;
    Row row(0, 2);
    auto last = make_array<uint32_t>(1, row.sets);
    row.kernel = "rounds";
    row.rounds = count = device.is_gpu ? count : 8;
    row.settings = "grid_size=" + std::to_string(grid) + ",block_size=" + std::to_string(block) + mode;
    row.arguments = {value(count), out_scalar(last)};
    uint32_t expected = expected_carry(grid * block, count);
    row.check = [=](int set) {
        return compare(1, [=] ANYWHERE(int64_t) { return exactly(*last.of(set), expected); });
    };
    row.peers = {{"grid.sync", [=] { return grid_sync_rounds(grid, block, count, last); }}};
    return row;
}

} // namespace

void add_grid(Cases &cases) {
    for (int log : {16, 18, 20, 22, 24, 28})
        cases.push_back(
            {"normalize", size_name(1 << log), {log < 24 ? faster(1.05, "CUB") : at_most(1.05, "CUB")}, [=] {
                 return normalize(items(log));
             }});

    // A size is the blocks on each multiprocessor, and the threads in each block.
    for (std::pair<int, int> grid : {std::pair{1, 256}, {1, 1024}, {2, 512}, {4, 256}})
        cases.push_back({"round_cooperative",
                         std::to_string(grid.first) + "x" + std::to_string(grid.second),
                         {at_most(1.1, "grid.sync")},
                         [=] { return rounds(grid.first, grid.second, "", 400); }});
    cases.push_back(
        {"round_software", "1x256", {}, [] { return rounds(1, 256, ",use_cooperative=false", 400); }});
    cases.push_back({"round_launches", "1x256", {}, [] {
                         return rounds(1, 256, ",use_cooperative=false,use_software_barrier=false", 100);
                     }});
}
