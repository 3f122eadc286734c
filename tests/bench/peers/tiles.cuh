// What the hand-written segmented reductions share: tiles in shared memory, and a segmented scan of a block.
#pragma once

#include "tests/bench/peers/peers.h"

#include <cuda_pipeline_primitives.h>

namespace {

// A thread owns 32 neighbouring items, which fill eight vectors if they have 4 bytes each.
constexpr int THREAD_ITEMS = 32, VECTORS = THREAD_ITEMS / 4, WARP_ITEMS = 32 * THREAD_ITEMS;

// Swizzled, so that neither a copy nor the owners' reads have bank conflicts.
__device__ int place_of_vector(int vector) {
    return vector ^ (vector / VECTORS % VECTORS);
}

template <int OWN = VECTORS, class Vector> __device__ Vector &own_vector(Vector *tile, int v) {
    return tile[place_of_vector(threadIdx.x * OWN + v)];
}

// Each warp copies the items that its threads own.
template <int OWN = VECTORS, class Vector> __device__ void start_copy(Vector *tile, const void *from) {
#pragma unroll
    for (int v = 0; v < OWN; v++) {
        int vector = (threadIdx.x / 32 * OWN + v) * 32 + threadIdx.x % 32;
        __pipeline_memcpy_async(tile + place_of_vector(vector), static_cast<const Vector *>(from) + vector,
                                16);
    }
    __pipeline_commit();
}

__device__ void finish_copies() {
    __pipeline_wait_prior(0);
    __syncwarp();
}

// Of a stretch of items: how many segments end in it, and the State of the items after the last of those.
// State{} is the identity, and + joins an earlier State with a later one.
template <class State> struct Stretch {
    int ends;
    State open;

    __device__ Stretch then(Stretch next) const {
        return {ends + next.ends, next.ends ? next.open : open + next.open};
    }
    __device__ Stretch of_lane(int lane) const {
        int words[sizeof(State) / sizeof(int)];
        memcpy(words, &open, sizeof words);
#pragma unroll
        for (int &word : words) word = __shfl_sync(~0u, word, lane);
        Stretch theirs{__shfl_sync(~0u, ends, lane), {}};
        memcpy(&theirs.open, words, sizeof words);
        return theirs;
    }
};

template <class State> __device__ Stretch<State> scan_warp(Stretch<State> own) {
    int lane = threadIdx.x % 32;
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
        Stretch<State> earlier = own.of_lane((lane - step) & 31);
        if (lane >= step) own = earlier.then(own);
    }
    return own;
}

template <class State> struct TileScan {
    Stretch<State> before_warp, in_warp_before_thread, warp, tile;

    __device__ Stretch<State> before_thread() const { return before_warp.then(in_warp_before_thread); }
};

// A second call needs a barrier before it.
template <int WARPS, class State> __device__ TileScan<State> scan_tile(Stretch<State> own) {
    __shared__ uint4 space[(WARPS * sizeof own + 15) / 16]; // untyped, as a State may have a constructor
    auto *warps = reinterpret_cast<Stretch<State> *>(space);
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    Stretch<State> through = scan_warp(own), previous = through.of_lane((lane - 1) & 31);
    if (lane == 31) warps[warp] = through;
    __syncthreads();
    TileScan<State> scan{{}, lane ? previous : Stretch<State>{}, warps[warp], {}};
#pragma unroll
    for (int w = 0; w < WARPS; w++) {
        if (w == warp) scan.before_warp = scan.tile;
        scan.tile = scan.tile.then(warps[w]);
    }
    return scan;
}

int count_tiles(int64_t size, int tile_items) {
    if (size % tile_items) throw Failure("the items must fill whole tiles");
    return int(size / tile_items);
}

} // namespace
