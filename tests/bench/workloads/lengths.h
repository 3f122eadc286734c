// Distributions of the lengths of segments and runs.
#pragma once

#include "tests/bench/harness/row.h"

struct Lengths {
    enum Kind { uniform, power_law, ascending, descending } kind;
    int64_t mean; // uniform lengths are from 1 to twice this less 1, or one segment if it covers all

    std::string name() const;
};

// Those of the main rows.
std::vector<Lengths> all_lengths();

// Adds rows for short, long and mixed lengths.
void add_some_lengths(Cases &cases, const std::string &workload, Row (*make)(Lengths),
                      std::vector<Target> targets = {});

// Cuts 0..size into segments, of which the last may be cut short.
Array<int32_t> make_offsets(Lengths lengths, int64_t size);

ANYWHERE inline int32_t segment_of(Array<int32_t> offsets, int64_t i) {
    int64_t low = 0, high = offsets.size - 1;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        (offsets[middle] <= i ? low : high) = middle;
    }
    return int32_t(low);
}
