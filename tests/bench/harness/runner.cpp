#include "tests/bench/harness/runner.h"
#include "tests/bench/harness/ours.h"
#include "tests/bench/harness/report.h"

#include <cstdio>
#include <unistd.h>

namespace {

constexpr unsigned SETUP_SECONDS = 40, KERNEL_SECONDS = 5;
constexpr double SLOW_CALL = 5e3, TIMING_BUDGET = 50e3; // microseconds
constexpr int GRAPH_REPLAYS = 9, HOST_REPLAYS = 101;      // the host's clock varies more

void poison_outputs(const Row &row) {
    for (const Argument &argument : row.arguments)
        if (argument.is_output)
            poison(argument.data, (row.sets - 1) * argument.stride_bytes + argument.bytes);
}

void require_right(const Check &check, int set) {
    std::string wrong = check(set);
    if (!wrong.empty()) throw Failure("WRONG: " + wrong);
}

void require_same_bits(const Row &row) {
    for (const Argument &argument : row.arguments)
        if (argument.is_output &&
            !same_bytes(argument.data, argument.data + argument.stride_bytes, argument.bytes))
            throw Failure("WRONG: two calls gave different bits");
}

// The first set keeps the bits that each rerun, on the second, must give.
void rerun(const Row &row, OurKernel &kernel) {
    for (int run = 0; run < row.reruns; run++) {
        if (device.is_gpu) alarm(KERNEL_SECONDS);
        for (const Argument &argument : row.arguments)
            if (argument.is_output) poison(argument.data + argument.stride_bytes, argument.bytes);
        kernel.launch(1);
        kernel.wait();
        require_same_bits(row);
    }
}

double time_all_sets(const Row &row, const Call &call, double estimate, std::string &remark) {
    Call rotating = [&](int k) { call(k % row.sets); };
    if (row.timing == Timing::host) return time_on_host(rotating, 256, HOST_REPLAYS);
    int calls = row.sets < 4 ? 2 * row.sets : row.sets;
    double most = row.timing == Timing::graph ? GRAPH_REPLAYS : HOST_REPLAYS;
    int replays = int(std::clamp(TIMING_BUDGET / (estimate * calls), 1.0, most)) | 1;
    if (row.timing == Timing::graph) {
        if (std::optional<double> time = time_in_graph(rotating, calls, replays)) return *time;
        remark = "not in a graph";
    }
    return time_on_stream(rotating, calls, replays);
}

// Checks a first call and a timed one. Every contestant goes through here.
double measure(const Row &row, const Call &call, const std::function<void()> &wait, const Check &check,
               std::string &remark) {
    poison_outputs(row);
    call(0);
    wait();
    require_right(check, 0);

    double time = NAN;
    if (device.is_gpu) time = time_on_stream([&](int) { call(1); }, 1, 1);
    if (!device.is_gpu) call(1);
    wait();
    require_right(check, 1);
    if (time < SLOW_CALL) {
        poison_outputs(row);
        time = time_all_sets(row, call, time, remark);
        wait();
        require_right(check, row.sets - 1);
    }
    return time / row.rounds;
}

// Most errors pass, but some stay with the process, and only a new one can go on.
void require_usable_device(const Failure &failure) {
    if (!device.is_gpu) return;
    if (cudaDeviceSynchronize() != cudaSuccess) throw std::runtime_error(failure.what());
    cudaGetLastError();
}

class Runner {
  public:
    Runner(const Options &options, const Deaths &deaths, Progress &progress)
        : options(options), deaths(deaths), progress(progress) {
        open_device(!options.on_cpu);
        rdsl_error error;
        if (rdsl_context_create(options.on_cpu ? "cpu" : "cuda", &context, &error))
            throw Failure(error.message);
        if (device.is_gpu && progress.bandwidth == 0) {
            progress.bandwidth = measure_read_bandwidth();
            std::printf("# %s reads %.0f GB/s\n", rdsl_context_device(context)->name,
                        progress.bandwidth / 1e3);
            std::fflush(stdout);
        }
        progress.is_started = true;
    }

    void run(const Case &entry) {
        alarm(SETUP_SECONDS);
        try {
            entry.make ? run_row(entry) : run_mean(entry);
        } catch (const Failure &failure) {
            require_usable_device(failure);
            Result result(entry, "");
            result.problem = std::string("setting up: ") + failure.what();
            finish(result);
        }
        release_memory();
    }

  private:
    const Options &options;
    const Deaths &deaths;
    Progress &progress;
    rdsl_context *context;
    std::vector<Result> results;

    void finish(const Result &result) {
        progress.failures += !result.problem.empty();
        results.push_back(result);
        report(result, options.tsv);
    }

    void run_row(const Case &entry) {
        Row row = entry.make();
        Result common(entry, "");
        if (row.bytes > 0) common.floor = row.bytes / progress.bandwidth;
        common.workspace_limit = row.workspace_limit;
        common.peers = read_peer_times(options.peer_times, entry);
        if (options.peers)
            for (const Peer &peer : row.peers) run_peer(row, peer, common);
        for (; progress.variant < options.variants.size(); progress.variant++) {
            Result result = common;
            result.variant = options.variants[progress.variant];
            progress.in_our_kernel = true;
            run_ours(row, result);
            progress.in_our_kernel = false;
            finish(result);
        }
    }

    void run_peer(const Row &row, const Peer &peer, Result &result) {
        std::string remark;
        std::snprintf(progress.in_peer, sizeof progress.in_peer, "%s", peer.name.c_str());
        try {
            auto death = deaths.peers.find({result.workload, peer.name});
            if (death != deaths.peers.end()) throw Failure("skipped after " + death->second);
            alarm(peer.name == BY_HAND ? KERNEL_SECONDS : SETUP_SECONDS); // libraries take time to load
            auto wait = [] { check(cudaStreamSynchronize(device.stream)); };
            double time = measure(row, peer.prepare(), wait, peer.check ? peer.check : row.check, remark);
            result.peers[peer.name] = time;
        } catch (const Failure &failure) {
            require_usable_device(failure);
            remark = failure.what();
        }
        progress.in_peer[0] = '\0';
        if (!remark.empty()) result.remark += "(" + peer.name + ": " + remark + ")";
    }

    void run_ours(const Row &row, Result &result) {
        try {
            if (deaths.hung.count({result.workload, progress.variant}))
                throw Failure("skipped, as an earlier size hung");
            alarm(SETUP_SECONDS);
            OurKernel kernel(context, options.kernels, row, result.variant);
            if (device.is_gpu) alarm(KERNEL_SECONDS);
            double time = measure(
                row, [&](int set) { kernel.launch(set); }, [&] { kernel.wait(); }, row.check, result.remark);
            if (row.needs_same_bits) require_same_bits(row);
            rerun(row, kernel);
            const rdsl_launch_info &launch = kernel.last_launch();
            result.ours = time;
            result.grid = launch.grid_size;
            result.block = launch.block_size;
            result.launches = launch.launches;
            result.workspace = double(launch.workspace_bytes);
        } catch (const Failure &failure) {
            require_usable_device(failure);
            result.problem = failure.what();
        }
    }

    void run_mean(const Case &entry) {
        if (!device.is_gpu) return;
        const std::string &peer = entry.targets.front().against;
        for (const std::string &variant : options.variants) {
            double ours = 0, theirs = 0, count = 0;
            for (const Result &row : results) {
                if (row.workload != entry.workload || row.variant != variant) continue;
                ours += std::log(row.ours);
                theirs += std::log(time_of(row, peer));
                count++;
            }
            Result mean(entry, variant);
            mean.ours = std::exp(ours / count);
            mean.peers[peer] = std::exp(theirs / count);
            mean.remark = "of " + std::to_string(int(count)) + " rows";
            finish(mean);
        }
    }
};

} // namespace

void run_cases(const Cases &cases, const Options &options, const Deaths &deaths, Progress &progress) {
    alarm(SETUP_SECONDS);
    Runner runner(options, deaths, progress);
    for (; progress.row < cases.size(); progress.row++) {
        runner.run(cases[progress.row]);
        progress.variant = 0;
    }
}
