// The applications as a practised CUDA programmer writes them without tuning: coalesced, tiled where data is
// used again, and with one atomic for each block. Outputs that are added to start as zeros.
// The kernels at the end are tuned: they stand beside a row as `by_hand`, and are not its peers.

struct Add {
    template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};

struct Max {
    template <class T> __device__ T operator()(T a, T b) const { return a > b ? a : b; }
};

template <class T, class Reducer> __device__ T warp_reduce(T value, Reducer reduce) {
    for (int step = 16; step; step /= 2) value = reduce(value, __shfl_xor_sync(~0u, value, step));
    return value;
}

// The result is in thread 0. Zero must be the reducer's identity.
template <class T, class Reducer> __device__ T block_reduce(T value, Reducer reduce) {
    __shared__ T partials[32];
    value = warp_reduce(value, reduce);
    __syncthreads();
    if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = value;
    __syncthreads();
    return warp_reduce(threadIdx.x < blockDim.x / 32 ? partials[threadIdx.x] : T(0), reduce);
}

extern "C" __global__ void stencil_residual(const float *u, const float *f, int side, float *squares) {
    int inner = side - 2, plane = side * side;
    float total = 0;
    for (int line = blockIdx.x; line < inner * inner; line += gridDim.x) {
        int start = (line / inner + 1) * plane + (line % inner + 1) * side;
        for (int at = start + 1 + threadIdx.x; at <= start + inner; at += blockDim.x) {
            float around =
                u[at - plane] + u[at + plane] + u[at - side] + u[at + side] + u[at - 1] + u[at + 1];
            float residual = f[at] - (6 * u[at] - around);
            total += residual * residual;
        }
    }
    total = block_reduce(total, Add());
    if (threadIdx.x == 0) atomicAdd(squares, total);
}

// The width and the pitch are multiples of 4. `found` gets 255 less the darkest pixel, the brightest, the
// total and the total of squares.
extern "C" __global__ void image_statistics(const unsigned *image, int height, int width, int pitch,
                                            unsigned long long *found) {
    unsigned darkest = 255, brightest = 0;
    unsigned long long total = 0, squares = 0;
    for (int row = blockIdx.x; row < height; row += gridDim.x) {
        unsigned row_total = 0, row_squares = 0;
        for (int word = threadIdx.x; word < width / 4; word += blockDim.x) {
            unsigned pixels = image[row * (pitch / 4) + word];
            for (int shift = 0; shift < 32; shift += 8) {
                unsigned pixel = pixels >> shift & 255;
                darkest = min(darkest, pixel);
                brightest = max(brightest, pixel);
                row_total += pixel;
                row_squares += pixel * pixel;
            }
        }
        total += row_total;
        squares += row_squares;
    }
    unsigned long long darkness = block_reduce(255 - darkest, Max()), light = block_reduce(brightest, Max());
    total = block_reduce(total, Add());
    squares = block_reduce(squares, Add());
    if (threadIdx.x == 0) {
        atomicMax(found, darkness);
        atomicMax(found + 1, light);
        atomicAdd(found + 2, total);
        atomicAdd(found + 3, squares);
    }
}

// A warp for each atom.
extern "C" __global__ void neighbour_forces(const float3 *position, const int *neighbour, int n, int k,
                                            float3 *force, float *virial) {
    int lane = threadIdx.x % 32, warps = gridDim.x * blockDim.x / 32;
    float work = 0;
    for (int i = (blockIdx.x * blockDim.x + threadIdx.x) / 32; i < n; i += warps) {
        float3 own = position[i], f = {0, 0, 0};
        for (int slot = lane; slot < k; slot += 32) {
            float3 other = position[neighbour[i * k + slot]];
            float dx = own.x - other.x, dy = own.y - other.y, dz = own.z - other.z;
            float r2 = dx * dx + dy * dy + dz * dz;
            if (r2 < 6.25f) {
                float inverse = 1 / r2, r6 = inverse * inverse * inverse;
                float push = 24 * r6 * (2 * r6 - 1) * inverse;
                f.x += push * dx, f.y += push * dy, f.z += push * dz;
                work += 0.5f * push * r2;
            }
        }
        f = make_float3(warp_reduce(f.x, Add()), warp_reduce(f.y, Add()), warp_reduce(f.z, Add()));
        if (lane == 0) force[i] = f;
    }
    work = block_reduce(work, Add());
    if (threadIdx.x == 0) atomicAdd(virial, work);
}

// A thread for each body, in whole blocks of 256.
extern "C" __global__ void n_body(const float4 *body, int n, float3 *acceleration) {
    __shared__ float4 tile[256];
    int i = blockIdx.x * 256 + threadIdx.x;
    float4 own = body[i];
    float3 a = {0, 0, 0};
    for (int start = 0; start < n; start += 256) {
        __syncthreads();
        tile[threadIdx.x] = body[start + threadIdx.x];
        __syncthreads();
#pragma unroll 16
        for (int j = 0; j < 256; j++) {
            float dx = tile[j].x - own.x, dy = tile[j].y - own.y, dz = tile[j].z - own.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
            float pull = tile[j].w * inverse * inverse * inverse;
            a.x += pull * dx, a.y += pull * dy, a.z += pull * dz;
        }
    }
    acceleration[i] = a;
}

// A thread for each point, in whole blocks of 128, which then takes a dimension of the block's points.
extern "C" __global__ void kmeans_step(const float *x, const float *centre, float *totals, float *members) {
    const int POINTS = 128, DIMENSIONS = 128, CENTRES = 64, SLICE = 32;
    __shared__ float points[POINTS][SLICE + 1], centres[CENTRES][SLICE];
    __shared__ int nearest[POINTS];
    int t = threadIdx.x;
    x += blockIdx.x * POINTS * DIMENSIONS;
    float distance[CENTRES] = {};
    for (int start = 0; start < DIMENSIONS; start += SLICE) {
        __syncthreads();
        for (int r = t / SLICE, c = t % SLICE; r < POINTS; r += POINTS / SLICE) {
            points[r][c] = x[r * DIMENSIONS + start + c];
            if (r < CENTRES) centres[r][c] = centre[r * DIMENSIONS + start + c];
        }
        __syncthreads();
#pragma unroll 4
        for (int c = 0; c < SLICE; c++) {
#pragma unroll
            for (int j = 0; j < CENTRES; j++) {
                float apart = points[t][c] - centres[j][c];
                distance[j] += apart * apart;
            }
        }
    }
    int best = 0;
    float least = distance[0];
#pragma unroll
    for (int j = 1; j < CENTRES; j++)
        if (distance[j] < least) least = distance[j], best = j;
    nearest[t] = best;
    atomicAdd(members + best, 1.0f);
    __syncthreads();
    for (int r = 0; r < POINTS; r++) atomicAdd(totals + nearest[r] * DIMENSIONS + t, x[r * DIMENSIONS + t]);
}

// Each of a block's 256 threads has 4 x 4 of the products. The rows come in whole tiles.
extern "C" __global__ void covariance(const float *x, const float *mean, int n, float *products) {
    const int COLUMNS = 64, ROWS = 32;
    __shared__ float tile[ROWS][COLUMNS];
    int t = threadIdx.x, top = t / 16 * 4, left = t % 16 * 4;
    float total[4][4] = {};
    for (int start = blockIdx.x * ROWS; start < n; start += gridDim.x * ROWS) {
        __syncthreads();
        for (int r = t / COLUMNS, c = t % COLUMNS; r < ROWS; r += 256 / COLUMNS)
            tile[r][c] = x[(start + r) * COLUMNS + c] - mean[c];
        __syncthreads();
        for (int r = 0; r < ROWS; r++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++) total[i][j] += tile[r][top + i] * tile[r][left + j];
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) atomicAdd(products + (top + i) * COLUMNS + left + j, total[i][j]);
}

__device__ unsigned long long hash_of(unsigned long long key) {
    return (key ^ key >> 32) * 0x9e3779b97f4a7c15;
}

// The key's slot among 2^bits, which start as zeros. No key is 0. A full table gives a wrong slot.
__device__ unsigned global_slot(unsigned long long own, int bits, unsigned long long *keys) {
    unsigned slot = hash_of(own) >> (64 - bits), last = (1u << bits) - 1;
    for (unsigned probe = 0; probe <= last; probe++, slot = (slot + 1) & last) {
        unsigned long long held = __ldcg(keys + slot);
        if (held == 0) held = atomicCAS(keys + slot, 0, own);
        if (held == 0 || held == own) break;
    }
    return slot;
}

// One pass over a hash table. The groups get no order.
extern "C" __global__ void group_by(const unsigned long long *key, const double *x, int n, int bits,
                                    unsigned long long *keys, double *sums) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(sums + global_slot(key[i], bits, keys), x[i]);
}

// A histogram in shared memory. No x is negative, so floats compare as their bits do.
extern "C" __global__ void group_summaries(const int *group, const float *x, int n, int k, int *items,
                                           float *total, int *peak) {
    const int MOST_GROUPS = 1024;
    __shared__ int own_items[MOST_GROUPS], own_peak[MOST_GROUPS];
    __shared__ float own_total[MOST_GROUPS];
    for (int g = threadIdx.x; g < k; g += blockDim.x) own_items[g] = own_peak[g] = 0, own_total[g] = 0;
    __syncthreads();
#pragma unroll 4
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        atomicAdd(own_items + group[i], 1);
        atomicAdd(own_total + group[i], x[i]);
        atomicMax(own_peak + group[i], __float_as_int(x[i]));
    }
    __syncthreads();
    for (int g = threadIdx.x; g < k; g += blockDim.x) {
        atomicAdd(items + g, own_items[g]);
        atomicAdd(total + g, own_total[g]);
        atomicMax(peak + g, own_peak[g]);
    }
}

// A thread for each string.
extern "C" __global__ void pattern_in_strings(const unsigned char *text, const int *offsets, int m,
                                              const unsigned char *pattern, int p, bool *matches) {
    for (int s = blockIdx.x * blockDim.x + threadIdx.x; s < m; s += gridDim.x * blockDim.x) {
        bool found = false;
        for (int i = offsets[s], end = offsets[s + 1] - p; i <= end; i++) {
            int j = 0;
            while (j < p && text[i + j] == pattern[j]) j++;
            found |= j == p;
        }
        matches[s] = found;
    }
}

__device__ void feed(float *bin, float item) {
    atomicAdd(bin, item);
}

__device__ void feed(int *bin, int item) {
    atomicMax(bin, item);
}

// A histogram in dynamic shared memory: sums of floats, or maxima of integers that are not negative.
template <class Bin, class Four>
__device__ void dense_groups(const int4 *__restrict__ group, const Four *__restrict__ x, int n, int k,
                             Bin *y) {
    extern __shared__ int memory[];
    Bin *bins = reinterpret_cast<Bin *>(memory);
    for (int g = threadIdx.x; g < k; g += blockDim.x) bins[g] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n / 4; i += gridDim.x * blockDim.x) {
        int4 g = group[i];
        Four v = x[i];
        feed(bins + g.x, v.x), feed(bins + g.y, v.y), feed(bins + g.z, v.z), feed(bins + g.w, v.w);
    }
    __syncthreads();
    for (int g = threadIdx.x; g < k; g += blockDim.x) feed(y + g, bins[g]);
}

extern "C" __global__ void dense_sum_f32(const int4 *group, const float4 *x, int n, int k, float *y) {
    dense_groups(group, x, n, k, y);
}

extern "C" __global__ void dense_max_i32(const int4 *group, const int4 *x, int n, int k, int *y) {
    dense_groups(group, x, n, k, y);
}

extern "C" __global__ void dense_max_u8(const int4 *group, const uchar4 *x, int n, int k, int *y) {
    dense_groups(group, x, n, k, y);
}

// Calls use(a[i], b[i]) across the grid, with the loads of the thread's next BATCH items in flight.
template <int BATCH, class A, class B, class Use>
__device__ void for_each_prefetched(const A *a, const B *b, int n, Use use) {
    int first = blockIdx.x * blockDim.x + threadIdx.x, stride = gridDim.x * blockDim.x;
    A next_a[BATCH] = {}, own_a[BATCH];
    B next_b[BATCH] = {}, own_b[BATCH];
    for (int i = first - BATCH * stride; i < n; i += BATCH * stride) {
#pragma unroll
        for (int j = 0; j < BATCH; j++) {
            int next = i + (BATCH + j) * stride;
            own_a[j] = next_a[j], own_b[j] = next_b[j];
            if (next < n) next_a[j] = __ldcs(a + next), next_b[j] = __ldcs(b + next);
        }
#pragma unroll
        for (int j = 0; j < BATCH; j++)
            if (i >= 0 && i + j * stride < n) use(own_a[j], own_b[j]);
    }
}

// As global_slot, in shared memory and for any number of slots.
__device__ int shared_slot(unsigned long long own, int slots, unsigned long long *keys) {
    int slot = __umulhi(unsigned(hash_of(own) >> 32), unsigned(slots));
#pragma unroll 1
    for (int probe = 0; probe < slots; probe++) {
        unsigned long long held = *static_cast<volatile unsigned long long *>(keys + slot);
        if (held == 0) held = atomicCAS(keys + slot, 0, own);
        if (held == 0 || held == own) break;
        if (++slot == slots) slot = 0;
    }
    return slot;
}

// A hash table in each block's shared memory, merged into that of group_by. A slot has `copies` sums, a power
// of two, so that threads with the same key seldom contend. n is a multiple of 64, for whole warps.
extern "C" __global__ void __launch_bounds__(1024)
    group_by_tuned(const ulonglong2 *key, const double2 *x, int n, int slots, int copies, int bits,
                   unsigned long long *keys, double *sums) {
    extern __shared__ unsigned long long own_keys[];
    double *own_sums = reinterpret_cast<double *>(own_keys + slots);
    for (int at = threadIdx.x; at < slots; at += blockDim.x) own_keys[at] = 0;
    for (int at = threadIdx.x; at < slots * copies; at += blockDim.x) own_sums[at] = 0;
    __syncthreads();
    double *copy = own_sums + threadIdx.x % copies;
    for_each_prefetched<2>(key, x, n / 2, [&](ulonglong2 pair, double2 v) {
        int first = shared_slot(pair.x, slots, own_keys);
        __syncwarp();
        int second = shared_slot(pair.y, slots, own_keys);
        __syncwarp();
        atomicAdd(copy + first * copies, v.x);
        atomicAdd(copy + second * copies, v.y);
    });
    __syncthreads();
    for (int half = copies / 2; half; half /= 2) {
        for (int pair = threadIdx.x; pair < slots * half; pair += blockDim.x) {
            int at = pair / half * copies + pair % half;
            own_sums[at] += own_sums[at + half];
        }
        __syncthreads();
    }
    for (int slot = threadIdx.x; slot < slots; slot += blockDim.x)
        if (own_keys[slot])
            atomicAdd(sums + global_slot(own_keys[slot], bits, keys), own_sums[slot * copies]);
}

struct Moments {
    float weight, mean, squares;
};

// The reducer of group_variances.rdsl. The identity is skipped, as two of them would give 0 / 0.
__device__ Moments welford(Moments a, Moments b) {
    if (b.weight == 0) return a;
    float weight = a.weight + b.weight, step = (b.mean - a.mean) * (b.weight / weight);
    return {weight, a.mean + step, a.squares + b.squares + step * (b.mean - a.mean) * a.weight};
}

// Joins four items from each lane to bins that only this warp uses. In each round, one item for each bin
// claims it by swapping its weight for -1, and the others try again: so no lane ever waits for another warp.
__device__ void feed_moments(float *weights, float2 *rests, int4 groups, float4 values) {
    const int group[4] = {groups.x, groups.y, groups.z, groups.w};
    const float x[4] = {values.x, values.y, values.z, values.w};
    unsigned pending = 15;
    for (int round = 0; round < 4 * 32 && __any_sync(~0u, pending); round++) {
        float weight[4];
        float2 rest[4] = {};
#pragma unroll
        for (int j = 0; j < 4; j++) {
            weight[j] = -1;
            if (pending >> j & 1)
                weight[j] = atomicExch(weights + group[j], -1.0f), rest[j] = rests[group[j]];
        }
        __syncwarp();
#pragma unroll
        for (int j = 0; j < 4; j++) {
            if (weight[j] < 0) continue;
            Moments joined = welford({weight[j], rest[j].x, rest[j].y}, {1, x[j], 0});
            weights[group[j]] = joined.weight;
            rests[group[j]] = make_float2(joined.mean, joined.squares);
            pending &= ~(1u << j);
        }
        __syncwarp();
    }
}

// Each warp has k bins of 12 bytes in shared memory, and each block gives k partials. n is a multiple of 128.
extern "C" __global__ void __launch_bounds__(512)
    group_moments_tuned(const int4 *group, const float4 *x, int n, int k, Moments *partials) {
    extern __shared__ float2 rests[]; // a bin's mean and squares
    int bins = blockDim.x / 32 * k, own = threadIdx.x / 32 * k;
    float *weights = reinterpret_cast<float *>(rests + bins);
    for (int at = threadIdx.x; at < bins; at += blockDim.x) weights[at] = 0, rests[at] = make_float2(0, 0);
    __syncthreads();
    for_each_prefetched<3>(group, x, n / 4,
                           [&](int4 g, float4 v) { feed_moments(weights + own, rests + own, g, v); });
    __syncthreads();
    for (int g = threadIdx.x; g < k; g += blockDim.x) {
        Moments total = {};
        for (int at = g; at < bins; at += k) total = welford(total, {weights[at], rests[at].x, rests[at].y});
        partials[blockIdx.x * k + g] = total;
    }
}

// A block of one warp for each group.
extern "C" __global__ void variances_of_moments(const Moments *partials, int blocks, int k, float *variance) {
    Moments total = {};
    for (int block = threadIdx.x; block < blocks; block += 32)
        total = welford(total, partials[block * k + blockIdx.x]);
    for (int step = 16; step; step /= 2)
        total =
            welford(total, {__shfl_xor_sync(~0u, total.weight, step), __shfl_xor_sync(~0u, total.mean, step),
                            __shfl_xor_sync(~0u, total.squares, step)});
    if (threadIdx.x == 0) variance[blockIdx.x] = total.squares / total.weight;
}
