// What the hand-written segmented sums share: tiles in shared memory, and a scan with decoupled look-back.
// Like CUB's, the scan relies on blocks starting in order, and its float sums differ from run to run.
#pragma once

#include "tests/bench/peers/peers.h"

#include <cuda_pipeline_primitives.h>

namespace {

// A thread owns 32 neighbouring items, in eight vectors of four.
constexpr int THREAD_ITEMS = 32, VECTORS = THREAD_ITEMS / 4, WARP_ITEMS = 32 * THREAD_ITEMS;

// Swizzled, so that neither a copy nor the owners' reads have bank conflicts.
__device__ int place_of_vector(int vector) {
    return vector ^ (vector / VECTORS % VECTORS);
}

template <class Vector> __device__ Vector &own_vector(Vector *tile, int v) {
    return tile[place_of_vector(threadIdx.x * VECTORS + v)];
}

// Each warp copies the items that its threads own.
template <class Vector> __device__ void start_copy(Vector *tile, const void *from) {
#pragma unroll
    for (int v = 0; v < VECTORS; v++) {
        int vector = (threadIdx.x / 32 * VECTORS + v) * 32 + threadIdx.x % 32;
        __pipeline_memcpy_async(tile + place_of_vector(vector), static_cast<const Vector *>(from) + vector,
                                16);
    }
    __pipeline_commit();
}

__device__ void finish_copies() {
    __pipeline_wait_prior(0);
    __syncwarp();
}

// Of a stretch of items: how many segments end in it, and the sum of the items after the last of those.
struct Stretch {
    int ends;
    float open;

    __device__ Stretch then(Stretch next) const {
        return {ends + next.ends, next.ends ? next.open : open + next.open};
    }
    __device__ Stretch of_lane(int lane) const {
        return {__shfl_sync(~0u, ends, lane), __shfl_sync(~0u, open, lane)};
    }
};

// Bit i of `ends` says that the thread's item i ends a segment.
__device__ Stretch own_stretch(float4 *tile, unsigned ends) {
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

__device__ Stretch scan_warp(Stretch own) {
    int lane = threadIdx.x % 32;
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
        Stretch earlier = own.of_lane((lane - step) & 31);
        if (lane >= step) own = earlier.then(own);
    }
    return own;
}

struct TileScan {
    Stretch before_warp, in_warp_before_thread, warp, tile;
};

template <int WARPS> __device__ TileScan scan_tile(Stretch own) {
    __shared__ Stretch warps[WARPS];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    Stretch through = scan_warp(own), previous = through.of_lane((lane - 1) & 31);
    if (lane == 31) warps[warp] = through;
    __syncthreads();
    TileScan scan{{}, lane ? previous : Stretch{}, warps[warp], {}};
#pragma unroll
    for (int w = 0; w < WARPS; w++) {
        if (w == warp) scan.before_warp = scan.tile;
        scan.tile = scan.tile.then(warps[w]);
    }
    return scan;
}

// A tile's state is one word, so it needs no fence: the kind, 30 bits of ends, and the open sum.
using TileState = volatile unsigned long long;
enum Kind : unsigned long long { NOT_YET, ALONE, WITH_ALL_BEFORE };

__device__ void publish(TileState *states, Kind kind, Stretch stretch) {
    states[blockIdx.x] = kind << 62 | uint64_t(stretch.ends) << 32 | __float_as_uint(stretch.open);
}

// All that lies before this block's tile. A whole warp calls it, and lane 31 looks at the nearest tile.
__device__ Stretch look_back(TileState *states) {
    int lane = threadIdx.x % 32;
    Stretch before{};
    for (int tile = int(blockIdx.x) - 32 + lane;;) {
        unsigned long long word = tile < 0 ? WITH_ALL_BEFORE << 62 : states[tile];
        unsigned complete = __ballot_sync(~0u, word >> 62 == WITH_ALL_BEFORE);
        bool is_needed = lane >= 31 - __clz(complete);
        if (__ballot_sync(~0u, is_needed && word >> 62 == NOT_YET)) {
            __nanosleep(100);
            continue;
        }
        Stretch found{int(word >> 32 & 0x3fffffff), __uint_as_float(unsigned(word))};
        before = scan_warp(is_needed ? found : Stretch{}).of_lane(31).then(before);
        if (complete) return before;
        tile -= 32;
    }
}

// Wraps launch(tiles, states, set), for which it clears the states.
template <class Launch> Call over_tiles(int64_t size, int tile_items, Launch launch) {
    if (size % tile_items) throw Failure("the items must fill whole tiles");
    auto states = make_array<unsigned long long>(size / tile_items);
    return [=](int set) {
        check(cudaMemsetAsync(states.data, 0, states.size * sizeof *states.data, device.stream));
        launch(unsigned(states.size), states.data, set);
        check(cudaGetLastError());
    };
}

} // namespace
