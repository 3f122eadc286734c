// Results, as a table on standard output and as lines of a TSV.
#pragma once

#include "tests/bench/harness/row.h"

#include <cmath>
#include <map>

using PeerTimes = std::map<std::string, double>;

// A figure that was not measured is NaN.
struct Result {
    std::string workload, size, variant;
    std::vector<Target> targets;
    double ours = NAN, floor = NAN;
    PeerTimes peers;
    std::string problem; // why our kernel has no time
    std::string remark;
    int64_t grid = 0, block = 0, launches = 0;
    double workspace = NAN, workspace_limit = 0;

    Result(const Case &row, const std::string &variant)
        : workload(row.workload), size(row.size), variant(variant), targets(row.targets) {}
};

// The fastest that ran, or "-".
std::string best_peer(const Result &result);

// Of a peer, the best peer or the floor.
double time_of(const Result &result, const std::string &who);

// An empty path writes no TSV.
void start_report(const std::string &tsv);
void report(const Result &result, const std::string &tsv);

// The lines of `path` (workload, size, peer, microseconds) that belong to one row.
PeerTimes read_peer_times(const std::string &path, const Case &row);
