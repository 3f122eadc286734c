#include "tests/bench/harness/options.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fnmatch.h>
#include <getopt.h>

static const char USAGE[] =
    "usage: bench [OPTION]... [PATTERN]...\n"
    "Runs the rows whose WORKLOAD or WORKLOAD/SIZE matches a shell pattern; by default, all.\n"
    "  --list             name the rows and stop\n"
    "  --tsv FILE         also write the results there\n"
    "  --variant LIST     run each row again with these settings, as in block_size=256,grid_size=132\n"
    "  --kernels DIR      take the .rdsl files from there\n"
    "  --no-peers         run our kernels only\n"
    "  --peer-times FILE  the times that torch_peers.py wrote\n"
    "  --check-on-cpu     check our results on the CPU device at small sizes, and time nothing\n"
    "The exit status is 1 if a result was wrong or a row could not run; a missed target is not an error.\n";

Options parse_options(int argc, char **argv) {
    static const option known[] = {
        {"list", no_argument, nullptr, 'l'},
        {"tsv", required_argument, nullptr, 't'},
        {"variant", required_argument, nullptr, 'v'},
        {"kernels", required_argument, nullptr, 'k'},
        {"no-peers", no_argument, nullptr, 'n'},
        {"peer-times", required_argument, nullptr, 'p'},
        {"check-on-cpu", no_argument, nullptr, 'c'},
        {"help", no_argument, nullptr, 'h'},
        {},
    };
    Options options;
    for (int found; (found = getopt_long(argc, argv, "", known, nullptr)) != -1;) {
        switch (found) {
        case 'l': options.list = true; break;
        case 't': options.tsv = optarg; break;
        case 'v': options.variants.push_back(optarg); break;
        case 'k': options.kernels = optarg; break;
        case 'n': options.peers = false; break;
        case 'p': options.peer_times = optarg; break;
        case 'c': options.on_cpu = true; break;
        case 'h': std::fputs(USAGE, stdout); std::exit(0);
        default: std::fputs(USAGE, stderr); std::exit(2);
        }
    }
    options.peers &= !options.on_cpu;
    options.filters.assign(argv + optind, argv + argc);
    return options;
}

bool is_selected(const Options &options, const std::string &workload, const std::string &size) {
    auto matches = [&](const std::string &pattern) {
        return fnmatch(pattern.c_str(), workload.c_str(), 0) == 0 ||
               fnmatch(pattern.c_str(), (workload + "/" + size).c_str(), 0) == 0;
    };
    return options.filters.empty() || std::any_of(options.filters.begin(), options.filters.end(), matches);
}
