// The device that the benchmark runs on, and arrays in its memory.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <stdexcept>

#define ANYWHERE __host__ __device__

// Ends one contestant's turn, or one row, but not the run.
struct Failure : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Device {
    bool is_gpu;
    cudaStream_t stream;
    int multiprocessors;
};

// On the CPU, memory is the host's and nothing calls CUDA.
extern Device device;

void open_device(bool is_gpu);
void check(cudaError_t status);

// Poisoned memory that lasts until release_memory, which follows each row.
void *allocate(size_t bytes);
void release_memory();

void poison(void *memory, size_t bytes);
void copy_bytes(void *to, const void *from, size_t bytes);
bool same_bytes(const void *a, const void *b, size_t bytes);

// In bytes a microsecond: the best of several plain kernels that read a gibibyte.
double measure_read_bandwidth();
void flush_cache();

// An array may have several sets of the same items, so that calls in turn find none of them in the cache.
// Indexing reads the first set.
template <class T> struct Array {
    T *data;
    int64_t size;
    int64_t stride;

    ANYWHERE T &operator[](int64_t i) const { return data[i]; }
    ANYWHERE T *of(int set) const { return data + set * stride; }
    T fetch(int64_t i) const {
        T item;
        copy_bytes(&item, data + i, sizeof item);
        return item;
    }
};

// Each set starts `skew` items past a 256-byte boundary.
template <class T> Array<T> make_array(int64_t size, int sets = 1, int skew = 0) {
    int64_t stride = (size + skew + 255) / 256 * 256;
    return {static_cast<T *>(allocate(stride * sets * sizeof(T))) + skew, size, stride};
}
