#include "tests/bench/harness/timing.h"
#include "tests/bench/harness/device.h"

#include <algorithm>
#include <chrono>
#include <vector>

namespace {

double median_of(int count, const std::function<double()> &sample) {
    std::vector<double> samples(count);
    std::generate(samples.begin(), samples.end(), sample);
    std::sort(samples.begin(), samples.end());
    return samples[count / 2];
}

cudaGraphExec_t capture(const Call &call, int calls) {
    bool enqueued = true;
    check(cudaStreamBeginCapture(device.stream, cudaStreamCaptureModeThreadLocal));
    try {
        for (int k = 0; k < calls; k++) call(k);
    } catch (const Failure &) {
        enqueued = false;
    }
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    if (cudaStreamEndCapture(device.stream, &graph) == cudaSuccess && enqueued)
        check(cudaGraphInstantiate(&executable, graph));
    if (graph) cudaGraphDestroy(graph);
    cudaGetLastError();
    return executable;
}

double time_by_clock(const Call &call, int calls, int replays, bool until_done) {
    return median_of(replays, [&] {
        check(cudaStreamSynchronize(device.stream));
        auto start = std::chrono::steady_clock::now();
        for (int k = 0; k < calls; k++) call(k);
        if (until_done) check(cudaStreamSynchronize(device.stream));
        return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() /
               calls;
    });
}

} // namespace

std::optional<double> time_in_graph(const Call &call, int calls, int replays) {
    cudaGraphExec_t graph = capture(call, calls);
    if (!graph) return std::nullopt;
    cudaEvent_t start, stop;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&stop));
    check(cudaGraphUpload(graph, device.stream));
    double time = median_of(replays, [&] {
        flush_cache(); // Also keeps the device busy while the host submits the graph.
        check(cudaEventRecord(start, device.stream));
        check(cudaGraphLaunch(graph, device.stream));
        check(cudaEventRecord(stop, device.stream));
        check(cudaEventSynchronize(stop));
        float milliseconds;
        check(cudaEventElapsedTime(&milliseconds, start, stop));
        return 1000.0 * milliseconds / calls;
    });
    cudaEventDestroy(start);
    cudaEventDestroy(stop);
    cudaGraphExecDestroy(graph);
    return time;
}

double time_on_stream(const Call &call, int calls, int replays) {
    return time_by_clock(call, calls, replays, true);
}

double time_on_host(const Call &call, int calls, int replays) {
    return time_by_clock(call, calls, replays, false);
}
