#pragma once

#include <string>
#include <vector>

struct Options {
    std::vector<std::string> filters;
    std::vector<std::string> variants{""}; // the first is always the default settings
    std::string kernels = "tests/bench/kernels";
    std::string tsv, peer_times;
    bool peers = true, on_cpu = false, list = false;
};

// Ends the process on wrong usage.
Options parse_options(int argc, char **argv);
bool is_selected(const Options &options, const std::string &workload, const std::string &size);
