// Runs rows in a worker process, which main.cpp replaces if it dies.
#pragma once

#include "tests/bench/harness/options.h"
#include "tests/bench/harness/row.h"

#include <set>

// In memory that outlives the worker.
struct Progress {
    size_t row, variant;
    bool is_started; // the device is open
    bool in_our_kernel;
    int failures;
    double bandwidth; // in bytes a microsecond
    char last_error[256];
};

// Workloads and variants that hung once, and are not given the time to do so again.
using Hung = std::set<std::pair<std::string, size_t>>;

// Goes on from `progress`. Throws if the device can no longer be used.
void run_cases(const Cases &cases, const Options &options, const Hung &hung, Progress &progress);
