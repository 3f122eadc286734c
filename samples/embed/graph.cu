// An RDSL kernel after a CUDA C++ kernel, on the program's own memory and stream, and both in one CUDA graph.
//
//     rdslc stats.rdsl --emit header -o stats.h
//     nvcc graph.cu $(pkg-config --cflags --libs rdsl) -o graph
#include "stats.h"

#include <cstdio>
#include <cstdlib>

static rdsl_error error;

static void fail(const char *message) {
    std::fprintf(stderr, "graph: %s\n", message);
    std::exit(EXIT_FAILURE);
}

static void check(rdsl_status status) {
    if (status != RDSL_OK) fail(error.message);
}

static void check(cudaError_t status) {
    if (status != cudaSuccess) fail(cudaGetErrorString(status));
}

__global__ void add_one(float *x) {
    x[blockIdx.x * blockDim.x + threadIdx.x] += 1;
}

int main() {
    constexpr int count = 1 << 16, block = 256;
    cudaStream_t stream;
    float *x, *y, *total;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaMalloc(&x, count * sizeof *x));
    check(cudaMalloc(&y, count * sizeof *y));
    check(cudaMalloc(&total, sizeof *total));
    check(cudaMemsetAsync(x, 0, count * sizeof *x, stream));

    rdsl_context *context;
    rdsl_module *module;
    rdsl_kernel *kernel;
    check(rdsl_context_create("cuda", &context, &error));
    check(rdsl_module_load(context, stats_module, &module, &error));
    check(rdsl_kernel_create(module, "normalize", nullptr, &kernel, &error));

    auto step = [&] {
        add_one<<<count / block, block, 0, stream>>>(x);
        check(cudaGetLastError());
        check(stats_normalize(kernel, stream, count, x, y, total, &error));
    };
    step(); // the first launch allocates the workspace, which a capture could not

    cudaGraph_t graph;
    cudaGraphExec_t replay;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    step();
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiateWithFlags(&replay, graph, 0));

    for (int round = 0; round < 3; round++) {
        float sum, share;
        check(cudaGraphLaunch(replay, stream));
        check(rdsl_wait(kernel, stream, &error));
        check(cudaMemcpy(&sum, total, sizeof sum, cudaMemcpyDeviceToHost));
        check(cudaMemcpy(&share, y + count - 1, sizeof share, cudaMemcpyDeviceToHost));
        std::printf("total %g, each share 1/%g\n", sum, 1 / share);
    }

    check(cudaGraphExecDestroy(replay));
    check(cudaGraphDestroy(graph));
    rdsl_kernel_free(kernel);
    rdsl_module_free(module);
    rdsl_context_free(context);
    check(cudaFree(total));
    check(cudaFree(y));
    check(cudaFree(x));
    check(cudaStreamDestroy(stream));
}
