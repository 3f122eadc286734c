// The benchmark. Rows run in a worker process, so that a crash, a hang or a dead CUDA context costs one cell.
#include "tests/bench/harness/report.h"
#include "tests/bench/harness/runner.h"
#include "tests/bench/workloads/workloads.h"

#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

Cases selected_cases(const Options &options) {
    Cases all, selected;
    for (auto add : {add_flat, add_grid, add_segments, add_matrices, add_runs, add_scans, add_selection,
                     add_groups, add_algorithms})
        add(all);
    std::copy_if(all.begin(), all.end(), std::back_inserter(selected),
                 [&](const Case &entry) { return is_selected(options, entry.workload, entry.size); });
    return selected;
}

// Gives the worker's wait status.
int run_worker(const Cases &cases, const Options &options, const Deaths &deaths, Progress &progress) {
    progress.is_started = progress.in_our_kernel = false;
    progress.last_error[0] = progress.in_peer[0] = '\0';
    pid_t worker = fork();
    if (worker == 0) {
        try {
            run_cases(cases, options, deaths, progress);
        } catch (const std::exception &error) {
            std::snprintf(progress.last_error, sizeof progress.last_error, "%s", error.what());
            _exit(1);
        }
        _exit(0);
    }
    int status;
    if (worker < 0 || waitpid(worker, &status, 0) < 0) throw std::runtime_error(std::strerror(errno));
    return status;
}

void report_death(int status, const Case &entry, const Options &options, Deaths &deaths, Progress &progress) {
    bool has_hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
    std::string cause = has_hung              ? "HUNG"
                        : WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                              : progress.last_error;
    // The row runs again without the peer. If that was tried, the fault is the row's own.
    if (progress.in_peer[0] &&
        deaths.peers.insert({{entry.workload, progress.in_peer}, cause + " at " + entry.size}).second)
        return;
    Result result(entry, options.variants[progress.variant]);
    result.problem = (progress.in_our_kernel ? "" : "setting up: ") + cause;
    report(result, options.tsv);
    progress.failures++;
    if (has_hung) deaths.hung.insert({entry.workload, progress.variant});
    if (!progress.in_our_kernel || ++progress.variant == options.variants.size()) {
        progress.row++;
        progress.variant = 0;
    }
}

int supervise(const Cases &cases, const Options &options) {
    void *shared = mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) throw std::runtime_error(std::strerror(errno));
    Progress &progress = *new (shared) Progress{};
    Deaths deaths;
    std::time_t start = std::time(nullptr);
    device.is_gpu = !options.on_cpu;
    start_report(options.tsv);
    while (progress.row < cases.size()) {
        int status = run_worker(cases, options, deaths, progress);
        if (!progress.is_started) throw std::runtime_error(std::string("no device: ") + progress.last_error);
        if (progress.row < cases.size()) report_death(status, cases[progress.row], options, deaths, progress);
    }
    std::printf("# %zu rows in %.0f s; %d failed\n", cases.size(), std::difftime(std::time(nullptr), start),
                progress.failures);
    return progress.failures > 0;
}

} // namespace

int main(int argc, char **argv) try {
    Options options = parse_options(argc, argv);
    Cases cases = selected_cases(options);
    if (cases.empty()) throw std::runtime_error("no row matches; see --list");
    if (!options.list) return supervise(cases, options);
    for (const Case &entry : cases) std::printf("%s/%s\n", entry.workload.c_str(), entry.size.c_str());
} catch (const std::exception &error) {
    std::fprintf(stderr, "bench: %s\n", error.what());
    return 1;
}
