// The applications as a practised CUDA programmer writes them without tuning: coalesced, tiled where data is
// used again, and with one atomic for each block. Outputs that are added to start as zeros.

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

// One pass over a table of 2^bits slots, which start as zeros. No key is 0, and the groups get no order.
extern "C" __global__ void group_by(const unsigned long long *key, const double *x, int n, int bits,
                                    unsigned long long *keys, double *sums) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        unsigned long long own = key[i], slot = (own ^ own >> 32) * 0x9e3779b97f4a7c15 >> (64 - bits);
        for (;; slot = (slot + 1) & ((1ull << bits) - 1)) {
            unsigned long long held = __ldcg(keys + slot);
            if (held == 0) held = atomicCAS(keys + slot, 0, own);
            if (held == 0 || held == own) break;
        }
        atomicAdd(sums + slot, x[i]);
    }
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
