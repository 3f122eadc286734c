// Sums by key in one pass. Each warp packs its results in shared memory, from where it stores them coalesced.
// Like CUB's, the decoupled look-back relies on blocks starting in order, and sums differ from run to run.
#include "tests/bench/peers/tiles.cuh"

namespace {

// One more warp has no items, and looks back while the others pack.
constexpr int WARPS = 4, THREADS = 32 * (WARPS + 1), TILE_ITEMS = WARPS * WARP_ITEMS;

// Swizzled, for threads whose results lie 32 apart.
__device__ int place_of_result(int result) {
    return result ^ (result >> 5);
}

__device__ unsigned own_ends(int4 *tile, int key_after_warp, bool is_last_warp) {
    int lane = threadIdx.x % 32;
    int next = __shfl_sync(~0u, own_vector(tile, 0).x, (lane + 1) & 31);
    if (lane == 31) next = key_after_warp;
    unsigned ends = unsigned(lane == 31 && is_last_warp) << 31;
#pragma unroll
    for (int v = VECTORS - 1; v >= 0; v--) {
        int4 key = own_vector(tile, v);
        unsigned four =
            (key.x != key.y) | (key.y != key.z) << 1 | (key.z != key.w) << 2 | (key.w != next) << 3;
        ends |= four << 4 * v;
        next = key.x;
    }
    return ends;
}

// Bit i of `ends` says that the thread's item i ends a segment.
__device__ Stretch<float> own_stretch(float4 *tile, unsigned ends) {
    float open = 0;
#pragma unroll
    for (int v = 0; v < VECTORS; v++) {
        float4 four = own_vector(tile, v);
        float items[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int i = 0; i < 4; i++) open = ends >> (4 * v + i) & 1 ? 0 : open + items[i];
    }
    return {__popc(ends), open};
}

// A tile's state is one word, so it needs no fence: the kind, 30 bits of ends, and the open sum.
using TileState = volatile unsigned long long;
enum Kind : unsigned long long { NOT_YET, ALONE, WITH_ALL_BEFORE };

__device__ void publish(TileState *states, Kind kind, Stretch<float> stretch) {
    states[blockIdx.x] = kind << 62 | uint64_t(stretch.ends) << 32 | __float_as_uint(stretch.open);
}

// All that lies before this block's tile. A whole warp calls it, and lane 31 looks at the nearest tile.
__device__ Stretch<float> look_back(TileState *states) {
    int lane = threadIdx.x % 32;
    Stretch<float> before{};
    for (int tile = int(blockIdx.x) - 32 + lane;;) {
        unsigned long long word = tile < 0 ? WITH_ALL_BEFORE << 62 : states[tile];
        unsigned complete = __ballot_sync(~0u, word >> 62 == WITH_ALL_BEFORE);
        bool is_needed = lane >= 31 - __clz(complete);
        if (__ballot_sync(~0u, is_needed && word >> 62 == NOT_YET)) {
            __nanosleep(100);
            continue;
        }
        Stretch<float> found{int(word >> 32 & 0x3fffffff), __uint_as_float(unsigned(word))};
        before = scan_warp(is_needed ? found : Stretch<float>{}).of_lane(31).then(before);
        if (complete) return before;
        tile -= 32;
    }
}

// Overwrites the warp's items with result(item, is_end) of those that end a run.
template <class T, class Vector, class Result>
__device__ void pack(Vector *tile, unsigned ends, T *packed, int at, Result result) {
    Vector own[VECTORS];
#pragma unroll
    for (int v = 0; v < VECTORS; v++) own[v] = own_vector(tile, v);
    __syncwarp();
#pragma unroll
    for (int v = 0; v < VECTORS; v++) {
        T items[] = {own[v].x, own[v].y, own[v].z, own[v].w};
#pragma unroll
        for (int i = 0; i < 4; i++) {
            bool is_end = ends >> (4 * v + i) & 1;
            T value = result(items[i], is_end);
            if (is_end) packed[place_of_result(at++)] = value;
        }
    }
}

__global__ void __launch_bounds__(THREADS, 6)
    sum_by_key(const int *key, const float *x, TileState *states, int *keys, float *sums, int64_t *count) {
    __shared__ int4 key_tile[TILE_ITEMS / 4];
    __shared__ float4 x_tile[TILE_ITEMS / 4];
    __shared__ Stretch<float> before_tile;
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, start = blockIdx.x * TILE_ITEMS;
    bool is_last_warp = blockIdx.x == gridDim.x - 1 && warp == WARPS - 1;
    unsigned ends = 0;
    Stretch<float> own{};
    if (warp < WARPS) {
        start_copy(key_tile, key + start);
        start_copy(x_tile, x + start);
        int key_after_warp = is_last_warp ? 0 : key[start + (warp + 1) * WARP_ITEMS];
        finish_copies();
        ends = own_ends(key_tile, key_after_warp, is_last_warp);
        own = own_stretch(x_tile, ends);
    }
    TileScan<float> scan = scan_tile<WARPS + 1>(own);

    int *packed_keys = reinterpret_cast<int *>(key_tile) + warp * WARP_ITEMS;
    float *packed_sums = reinterpret_cast<float *>(x_tile) + warp * WARP_ITEMS;
    if (warp == WARPS) {
        if (lane == 0) publish(states, ALONE, scan.tile);
        Stretch<float> before = look_back(states);
        if (lane == 0) publish(states, WITH_ALL_BEFORE, before.then(scan.tile));
        if (lane == 0) before_tile = before;
    } else if (scan.warp.ends) {
        int at = scan.in_warp_before_thread.ends;
        float open = scan.in_warp_before_thread.open;
        pack(key_tile, ends, packed_keys, at, [](int item, bool) { return item; });
        pack(x_tile, ends, packed_sums, at, [&](float item, bool is_end) {
            float sum = open + item;
            open = is_end ? 0 : sum;
            return sum;
        });
    }
    __syncthreads();

    // Starting on a line of the outputs keeps each store within one.
    Stretch<float> before = before_tile.then(scan.before_warp);
#pragma unroll 4
    for (int r = lane - before.ends % 32; r < scan.warp.ends; r += 32) {
        if (r < 0) continue;
        keys[before.ends + r] = packed_keys[place_of_result(r)];
        sums[before.ends + r] = packed_sums[place_of_result(r)] + (r ? 0 : before.open);
    }
    if (is_last_warp && lane == 0) *count = before.ends + scan.warp.ends;
}

} // namespace

Call sum_by_key_by_hand(Array<int32_t> key, Array<float> x, Array<int32_t> keys, Array<float> sums,
                        Array<int64_t> count) {
    int tiles = count_tiles(x.size, TILE_ITEMS);
    auto states = make_array<unsigned long long>(tiles);
    return [=](int set) {
        check(cudaMemsetAsync(states.data, 0, tiles * sizeof *states.data, device.stream));
        sum_by_key<<<tiles, THREADS, 0, device.stream>>>(key.of(set), x.of(set), states.data, keys.of(set),
                                                         sums.of(set), count.of(set));
        check(cudaGetLastError());
    };
}
