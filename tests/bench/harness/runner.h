// Runs rows in a worker process, which main.cpp replaces if it dies.
#pragma once

#include "tests/bench/harness/options.h"
#include "tests/bench/harness/row.h"

#include <map>
#include <set>

// In memory that outlives the worker.
struct Progress {
    size_t row, variant;
    bool is_started; // the device is open
    bool in_our_kernel;
    char in_peer[32]; // its name
    int failures;
    double bandwidth; // in bytes a microsecond
    char last_error[256];
};

// What ended a worker once, and is not given the time to do so again.
struct Deaths {
    std::set<std::pair<std::string, size_t>> hung;                    // by workload and variant
    std::map<std::pair<std::string, std::string>, std::string> peers; // by workload and name, the cause
};

// Goes on from `progress`. Throws if the device can no longer be used.
void run_cases(const Cases &cases, const Options &options, const Deaths &deaths, Progress &progress);
