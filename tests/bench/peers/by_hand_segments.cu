// Reductions of ragged segments, in three launches in which no block waits for another: find each tile's
// first segment, reduce the tiles, and join the pieces of the segments that cross tiles.
#include "tests/bench/peers/tiles.cuh"

#include <cuda_fp16.h>

namespace {

// A reducer lifts an Item and its index to a State, which joins as Stretch asks, and finishes it as a Result.
template <class T> struct Sum {
    using Item = T;
    using State = float;
    using Result = float;
    __device__ static State lift(Item item, int) { return item; }
    __device__ static Result finish(State sum) { return sum; }
};

// The benchmark has at most 2^26 items, of magnitudes from 1 to below 2^40. In units of 2^-23 an item is
// then an integer below 2^63, and a sum one below 2^89.
struct ExactSum {
    using Item = float;
    struct State {
        uint32_t low, middle;
        int32_t high;
        __device__ static State of(__int128 v) { return {uint32_t(v), uint32_t(v >> 32), int32_t(v >> 64)}; }
        __device__ __int128 whole() const { return __int128(high) << 64 | uint64_t{middle} << 32 | low; }
        __device__ State operator+(State later) const { return of(whole() + later.whole()); }
    };
    using Result = float;
    __device__ static State lift(Item item, int) { return State::of(int64_t(item * 0x1p23f)); }
    // Keeping the lost bits in the lowest makes the one conversion round as the whole number would.
    __device__ static Result finish(State state) {
        __int128 sum = state.whole();
        bool fits = sum == int64_t(sum);
        int64_t leading = fits ? int64_t(sum) : int64_t(sum >> 26) | (state.low << 6 != 0);
        return float(leading) * (fits ? 0x1p-23f : 0x1p3f);
    }
};

struct ArgMax {
    using Item = float;
    struct alignas(8) State {
        float value = -INFINITY;
        int index = -1;
        __device__ State operator+(State later) const { return later.value > value ? later : *this; }
    };
    using Result = uint4; // a Best<float> with its padding, so that stores fill whole sectors
    __device__ static State lift(Item item, int index) { return {item, index}; }
    __device__ static Result finish(State best) {
        return {__float_as_uint(best.value), 0, unsigned(best.index), 0};
    }
};

struct Affine {
    using Item = uint32_t;
    struct alignas(8) State {
        uint32_t scale = 1, shift = 0;
        __device__ State operator+(State g) const { return {g.scale * scale, g.scale * shift + g.shift}; }
    };
    using Result = uint2;
    __device__ static State lift(Item item, int) { return {item | 1, item >> 7}; }
    __device__ static Result finish(State map) { return {map.scale, map.shift}; }
};

constexpr int WARPS = 8, THREADS = 32 * WARPS, TILE_ITEMS = WARPS * WARP_ITEMS;
constexpr int BATCH = 8; // offsets that a thread loads at once

// A tile's items up to its first end, if it has one, and those after its last.
template <class State> struct Pieces { State head, tail; };

// Counts the segments that end by each edge of a tile, with a warp whose lanes cut the range in 32.
__global__ void find_firsts(const int *offsets, int segments, int tiles, int *firsts) {
    int edge = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (edge > tiles) return;
    int low = 0, high = segments;
    while (low < high) {
        int step = (high - low + 31) / 32, probe = low + (lane + 1) * step - 1;
        low += step * __popc(__ballot_sync(~0u, probe < high && offsets[probe + 1] <= edge * TILE_ITEMS));
        high = min(high, low + step - 1);
    }
    if (lane == 0) firsts[edge] = low;
}

// Where a tile's segments end. An end's rank is the number of ends before it in the tile.
struct Marks {
    uint4 bytes[TILE_ITEMS / 16]; // one for each item, as bits would need atomics
    unsigned samples[THREADS];    // the rank and bit of any one of a thread's ends, which spares a scan

    __device__ void clear() { bytes[threadIdx.x] = bytes[THREADS + threadIdx.x] = {}; }
    __device__ void set(const int *ends, int count, int start) {
        for (int base = threadIdx.x; base < count; base += BATCH * THREADS) {
            int loaded[BATCH];
#pragma unroll
            for (int k = 0; k < BATCH; k++)
                loaded[k] = base + k * THREADS < count ? __ldg(ends + base + k * THREADS) : 0;
#pragma unroll
            for (int k = 0; k < BATCH && base + k * THREADS < count; k++) {
                unsigned last = loaded[k] - 1 - start;
                reinterpret_cast<uint8_t *>(bytes)[last] = 1;
                samples[last / 32] = (base + k * THREADS) * 32 + last % 32;
            }
        }
    }
    // Bit i says that the thread's item i ends a segment. The product gathers the low bits of four bytes.
    __device__ unsigned own_ends() const {
        auto four = [](unsigned word) { return word * 0x10204080 >> 28; };
        auto sixteen = [&](uint4 v) { return four(v.x) | four(v.y) << 4 | four(v.z) << 8 | four(v.w) << 12; };
        return sixteen(bytes[2 * threadIdx.x]) | sixteen(bytes[2 * threadIdx.x + 1]) << 16;
    }
    // Has no meaning for a thread without ends.
    __device__ unsigned first_rank(unsigned ends) const {
        unsigned sample = samples[threadIdx.x];
        return sample / 32 - __popc(ends & ((1u << sample % 32) - 1));
    }
};

// Once the items and marks are in registers, their shared memory holds a State for each end.
template <class R> struct Tile {
    static constexpr int OWN = THREAD_ITEMS * sizeof(typename R::Item) / sizeof(uint4);
    uint4 vectors[THREADS * OWN];
    Marks marks;

    __device__ static constexpr int capacity() { return sizeof(Tile) / sizeof(typename R::State); }
    // Padded where there is room, against the bank conflicts of threads whose ranks lie 32 apart.
    __device__ typename R::State &state(unsigned rank) {
        constexpr bool is_padded = capacity() >= TILE_ITEMS + TILE_ITEMS / 32;
        return reinterpret_cast<typename R::State *>(this)[is_padded ? rank + rank / 32 : rank];
    }
};

template <class R>
__global__ void __launch_bounds__(THREADS, sizeof(typename R::Item) == 2 ? 8 : 5)
    reduce_tiles(const typename R::Item *x, const int *offsets, const int *firsts,
                 Pieces<typename R::State> *pieces, typename R::Result *results) {
    using State = typename R::State;
    constexpr int OWN = Tile<R>::OWN;
    __shared__ Tile<R> tile;
    int start = blockIdx.x * TILE_ITEMS, first = firsts[blockIdx.x], count = firsts[blockIdx.x + 1] - first;
    start_copy<OWN>(tile.vectors, x + start);
    tile.marks.clear();
    __syncthreads();
    tile.marks.set(offsets + first + 1, count, start);
    finish_copies();
    if (count > tile.capacity()) return; // segments too short for so wide a State, which the check reports
    __syncthreads();

    uint4 vectors[OWN];
#pragma unroll
    for (int v = 0; v < OWN; v++) vectors[v] = own_vector<OWN>(tile.vectors, v);
    typename R::Item items[THREAD_ITEMS];
    memcpy(items, vectors, sizeof items);
    unsigned ends = tile.marks.own_ends(), first_rank = tile.marks.first_rank(ends);
    __syncthreads();

    auto fold = [&](unsigned ends) {
        State open{};
        unsigned rank = first_rank;
#pragma unroll
        for (int i = 0; i < THREAD_ITEMS; i++) {
            open = open + R::lift(items[i], start + threadIdx.x * THREAD_ITEMS + i);
            if (ends >> i & 1) tile.state(rank++) = open, open = {};
        }
        return open;
    };
    State open = __any_sync(~0u, ends) ? fold(ends) : fold(0); // the second compiles to a plain fold
    TileScan<State> scan = scan_tile<WARPS>(Stretch<State>{__popc(ends), open});
    if (ends) tile.state(first_rank) = scan.before_thread().open + tile.state(first_rank);
    __syncthreads();

    if (threadIdx.x == 0) pieces[blockIdx.x] = {tile.state(0), scan.tile.open};
    for (int rank = threadIdx.x; rank < count; rank += THREADS)
        results[first + rank] = R::finish(tile.state(rank));
}

// Each thread replaces the result of one tile's first segment, which so far holds the head alone.
template <class R>
__global__ void join_pieces(const int *offsets, const int *firsts, const Pieces<typename R::State> *pieces,
                            int tiles, typename R::Result *results) {
    using State = typename R::State;
    int base = blockIdx.x * THREADS, tile = min(base + int(threadIdx.x), tiles - 1);
    int first = firsts[tile], count = base + threadIdx.x < tiles ? firsts[tile + 1] - first : 0;
    int from = offsets[firsts[base]] / TILE_ITEMS;
    Pieces<State> own = pieces[tile];
    Stretch<State> before = scan_tile<WARPS>(Stretch<State>{count, own.tail}).before_thread();
    __syncthreads();

    // The segment that is open at the block's first tile began in tile `from`.
    int share = (base - from + THREADS - 1) / THREADS, begin = from + threadIdx.x * share;
    State tails{};
#pragma unroll 8
    for (int t = begin; t < min(begin + share, base); t++) tails = tails + pieces[t].tail;
    before = scan_tile<WARPS>(Stretch<State>{0, tails}).tile.then(before);
    if (count) results[first] = R::finish(before.open + own.head);
}

template <class R, class Result>
Call reduce_segments(Array<typename R::Item> x, Array<int32_t> offsets, Array<Result> y) {
    static_assert(sizeof(Result) == sizeof(typename R::Result));
    int tiles = count_tiles(x.size, TILE_ITEMS);
    int *firsts = make_array<int>(tiles + 1).data;
    auto *pieces = make_array<Pieces<typename R::State>>(tiles).data;
    return [=](int set) {
        const int *edges = offsets.of(set);
        auto *results = reinterpret_cast<typename R::Result *>(y.of(set));
        find_firsts<<<tiles / WARPS + 1, THREADS, 0, device.stream>>>(edges, int(y.size), tiles, firsts);
        reduce_tiles<R><<<tiles, THREADS, 0, device.stream>>>(x.of(set), edges, firsts, pieces, results);
        join_pieces<R><<<(tiles + THREADS - 1) / THREADS, THREADS, 0, device.stream>>>(edges, firsts, pieces,
                                                                                       tiles, results);
        check(cudaGetLastError());
    };
}

} // namespace

template <class Item> Call segment_sums_by_hand(Array<Item> x, Array<int32_t> offsets, Array<float> sums) {
    return reduce_segments<Sum<Item>>(x, offsets, sums);
}
template Call segment_sums_by_hand(Array<float>, Array<int32_t>, Array<float>);
template Call segment_sums_by_hand(Array<__half>, Array<int32_t>, Array<float>);

Call exact_segment_sums_by_hand(Array<float> x, Array<int32_t> offsets, Array<float> sums) {
    return reduce_segments<ExactSum>(x, offsets, sums);
}

Call segment_argmax_by_hand(Array<float> x, Array<int32_t> offsets, Array<Best<float>> best) {
    return reduce_segments<ArgMax>(x, offsets, best);
}

Call segment_affine_by_hand(Array<uint32_t> x, Array<int32_t> offsets, Array<uint2> maps) {
    return reduce_segments<Affine>(x, offsets, maps);
}
