// The peers' calls. Each function allocates its temporary storage, which is not timed.
#pragma once

#include "tests/bench/harness/device.h"
#include "tests/bench/harness/timing.h"

template <class T> struct Best {
    T value;
    int64_t index;
};

struct Stats {
    float least, most, total, squares;
};

constexpr uint8_t NEWLINE = 10;

// cub::DeviceReduce
template <class Item, class Total> Call cub_sum(Array<Item> x, Array<Total> total);
template <class T> Call cub_reproducible_sum(Array<T> x, Array<T> total);
template <class T> Call cub_dot(Array<T> x, Array<T> y, Array<T> total);
Call cub_max(Array<float> x, Array<float> best);
Call cub_argmax(Array<float> x, Array<Best<float>> best);
Call cub_count_newlines(Array<uint8_t> text, Array<int64_t> count);
Call cub_stats(Array<float> x, Array<Stats> stats);
Call cub_sum_where_zero(Array<int32_t> selector, Array<double> x, Array<double> total);
Call cub_sum_by_key(Array<int32_t> key, Array<float> x, Array<int32_t> keys, Array<float> sums,
                    Array<int64_t> count);

// cub::DeviceSegmentedReduce
Call cub_segment_sums(Array<float> x, Array<int32_t> offsets, Array<float> sums);
Call cub_row_sums(Array<float> x, int width, Array<float> sums);

// cub::DeviceScan and cub::DeviceSelect
Call cub_running_sum(Array<float> x, Array<float> y);
Call cub_keep_below(Array<float> x, float limit, Array<float> kept, Array<int64_t> count);

// cub::DeviceTopK, whose results are not sorted and whose ties fall any way.
Call cub_top(Array<float> x, Array<float> values, Array<int64_t> indices);

// A histogram in shared memory, of up to 8,192 groups.
Call plain_group_sums(Array<int32_t> group, Array<float> x, Array<float> sums);

// Kernels tuned for one row, which show what its target may ask. They take aligned arrays of whole tiles and
// finite items, and check no bounds.
Call sum_by_key_by_hand(Array<int32_t> key, Array<float> x, Array<int32_t> keys, Array<float> sums,
                        Array<int64_t> count);
Call exact_group_sums_by_hand(Array<int32_t> group, Array<float> x, Array<float> sums);

// Likewise, for segments that cover the array and of which none is empty. A map is a scale and a shift.
template <class Item> Call segment_sums_by_hand(Array<Item> x, Array<int32_t> offsets, Array<float> sums);
Call exact_segment_sums_by_hand(Array<float> x, Array<int32_t> offsets, Array<float> sums);
Call segment_argmax_by_hand(Array<float> x, Array<int32_t> offsets, Array<Best<float>> best);
Call segment_affine_by_hand(Array<uint32_t> x, Array<int32_t> offsets, Array<uint2> maps);

template <class T> struct Csr {
    Array<int32_t> offsets, column;
    Array<T> value;
};

// y = matrix x, for each of `sets`. An array whose stride is 0 serves them all.
template <class T> Call cusparse_multiply(Csr<T> matrix, Array<T> x, Array<T> y, int sets);

// One launch through the Driver API, of a one-block sum.
Call bare_launch(Array<float> x, Array<float> total);

// The rounds of rounds.rdsl, each an atomic add for a block, grid.sync and a read.
Call grid_sync_rounds(int grid, int block, int rounds, Array<uint32_t> last);
