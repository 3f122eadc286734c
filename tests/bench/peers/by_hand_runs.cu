// Sums by key in one pass. Each warp packs its results in shared memory, from where it stores them coalesced.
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
    __shared__ Stretch before_tile;
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, start = blockIdx.x * TILE_ITEMS;
    bool is_last_warp = blockIdx.x == gridDim.x - 1 && warp == WARPS - 1;
    unsigned ends = 0;
    Stretch own{};
    if (warp < WARPS) {
        start_copy(key_tile, key + start);
        start_copy(x_tile, x + start);
        int key_after_warp = is_last_warp ? 0 : key[start + (warp + 1) * WARP_ITEMS];
        finish_copies();
        ends = own_ends(key_tile, key_after_warp, is_last_warp);
        own = own_stretch(x_tile, ends);
    }
    TileScan scan = scan_tile<WARPS + 1>(own);

    int *packed_keys = reinterpret_cast<int *>(key_tile) + warp * WARP_ITEMS;
    float *packed_sums = reinterpret_cast<float *>(x_tile) + warp * WARP_ITEMS;
    if (warp == WARPS) {
        if (lane == 0) publish(states, ALONE, scan.tile);
        Stretch before = look_back(states);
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
    Stretch before = before_tile.then(scan.before_warp);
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
    return over_tiles(x.size, TILE_ITEMS, [=](unsigned tiles, TileState *states, int set) {
        sum_by_key<<<tiles, THREADS, 0, device.stream>>>(key.of(set), x.of(set), states, keys.of(set),
                                                         sums.of(set), count.of(set));
    });
}
