// Sums of ragged segments that cover the array, in one pass. While its tile of items arrives, a block finds
// the segments that end there and marks their ends. It then scans the tile, and reads each sum off at its
// end.
#include "tests/bench/peers/tiles.cuh"

namespace {

constexpr int WARPS = 8, THREADS = 32 * WARPS, TILE_ITEMS = WARPS * WARP_ITEMS;
constexpr int BATCH = 8;         // offsets that a thread loads at once
constexpr int LONGEST_LOOK = 16; // within a long segment, one in so many tiles sums up those before it

// A search in which the warp's lanes cut the range in 32.
__device__ int segments_ending_by(const int *offsets, int segments, int item) {
    int low = 0, high = segments, lane = threadIdx.x % 32;
    while (low < high) {
        int step = (high - low + 31) / 32, probe = low + (lane + 1) * step - 1;
        low += step * __popc(__ballot_sync(~0u, probe < high && offsets[probe + 1] <= item));
        high = min(high, low + step - 1);
    }
    return low;
}

// Calls visit(segment, begin, end) for this thread's share.
template <class Visit> __device__ void each_segment(const int *offsets, int first, int stop, Visit visit) {
    for (int base = first + threadIdx.x; base < stop; base += BATCH * THREADS) {
        int begins[BATCH], ends[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            int s = min(base + k * THREADS, stop - 1);
            begins[k] = __ldg(offsets + s), ends[k] = __ldg(offsets + s + 1);
        }
#pragma unroll
        for (int k = 0; k < BATCH; k++)
            if (base + k * THREADS < stop) visit(base + k * THREADS, begins[k], ends[k]);
    }
}

// The product gathers the low bits of four bytes.
__device__ unsigned as_bits(uint4 marks) {
    auto four = [](unsigned bytes) { return bytes * 0x10204080 >> 28; };
    return four(marks.x) | four(marks.y) << 4 | four(marks.z) << 8 | four(marks.w) << 12;
}

__device__ void scan_in_place(float4 *tile, unsigned ends, float open) {
#pragma unroll
    for (int v = 0; v < VECTORS; v++) {
        float4 four = own_vector(tile, v);
        float items[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int i = 0; i < 4; i++) {
            items[i] += open;
            open = ends >> (4 * v + i) & 1 ? 0 : items[i];
        }
        own_vector(tile, v) = {items[0], items[1], items[2], items[3]};
    }
}

__global__ void __launch_bounds__(THREADS, 5)
    segment_sums(const float *x, const int *offsets, int segments, TileState *states, float *sums) {
    __shared__ float4 tile[TILE_ITEMS / 4];
    __shared__ uint4 marks[TILE_ITEMS / 16]; // a byte for each item, as bits would need atomics
    __shared__ int bounds[2];
    int warp = threadIdx.x / 32, start = blockIdx.x * TILE_ITEMS;
    start_copy(tile, x + start);
    marks[threadIdx.x] = marks[THREADS + threadIdx.x] = {};
    if (warp < 2) {
        int edge = start + warp * TILE_ITEMS, found = edge ? segments_ending_by(offsets, segments, edge) : 0;
        if (threadIdx.x % 32 == 0) bounds[warp] = found;
    }
    __syncthreads();
    int first = bounds[0], stop = bounds[1];
    each_segment(offsets, first, stop, [&](int, int, int end) {
        if (end > start) reinterpret_cast<uint8_t *>(marks)[end - 1 - start] = 1;
    });
    finish_copies();
    __syncthreads();

    // Only the open sum goes from tile to tile, so a tile with an end has all that later ones need.
    unsigned ends = as_bits(marks[2 * threadIdx.x]) | as_bits(marks[2 * threadIdx.x + 1]) << 16;
    TileScan scan = scan_tile<WARPS>(own_stretch(tile, ends));
    if (threadIdx.x == 0) publish(states, scan.tile.ends ? WITH_ALL_BEFORE : ALONE, scan.tile);
    if (first == stop) {
        if (warp > 0 || blockIdx.x % LONGEST_LOOK) return;
        Stretch before = look_back(states);
        if (threadIdx.x == 0) publish(states, WITH_ALL_BEFORE, before.then(scan.tile));
        return;
    }
    scan_in_place(tile, ends, scan.before_warp.then(scan.in_warp_before_thread).open);
    __syncthreads();

    float first_sum = 0;
    each_segment(offsets, first, stop, [&](int s, int begin, int end) {
        int last = end - 1 - start;
        float sum =
            begin < end ? reinterpret_cast<float *>(tile)[place_of_vector(last >> 2) * 4 + (last & 3)] : 0;
        if (s == first) first_sum = sum;
        if (s != first) sums[s] = sum;
    });
    if (warp > 0) return;
    Stretch before = look_back(states);
    if (threadIdx.x == 0) sums[first] = before.open + first_sum;
}

} // namespace

Call segment_sums_by_hand(Array<float> x, Array<int32_t> offsets, Array<float> sums) {
    return over_tiles(x.size, TILE_ITEMS, [=](unsigned tiles, TileState *states, int set) {
        segment_sums<<<tiles, THREADS, 0, device.stream>>>(x.of(set), offsets.of(set), int(sums.size), states,
                                                           sums.of(set));
    });
}
