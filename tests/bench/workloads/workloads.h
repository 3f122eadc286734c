// Each function adds a family of rows. Those named cliff_ look for slow cases beside the main ones.
#pragma once

#include "tests/bench/harness/row.h"

void add_flat(Cases &cases);
void add_grid(Cases &cases);
void add_segments(Cases &cases);
void add_matrices(Cases &cases);
void add_runs(Cases &cases);
void add_scans(Cases &cases);
void add_selection(Cases &cases);
void add_groups(Cases &cases);
void add_algorithms(Cases &cases);

constexpr double MEBIBYTE = 1 << 20;

// What segments, rows, columns, runs and groups may use.
inline double shaped_workspace_limit(double input_bytes) {
    return 8 * MEBIBYTE + 0.02 * input_bytes;
}
