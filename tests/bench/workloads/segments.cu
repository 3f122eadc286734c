// Ragged segments of 2^26 items.
#include "tests/bench/workloads/lengths.h"
#include "tests/bench/workloads/reductions.cuh"
#include "tests/bench/workloads/workloads.h"

#include <cuda_fp16.h>

namespace {

template <class R, class Offset> struct Segments {
    Row row;
    Array<typename R::Item> x;
    Array<Offset> offsets;
    Array<typename R::Result> y;
};

template <class R, class Offset = int32_t> Segments<R, Offset> make_segments(Lengths lengths, int skew = 0) {
    int64_t size = items(26);
    Array<int32_t> edges = make_offsets(lengths, size);
    int64_t count = edges.size - 1;
    double input_bytes = double(size * sizeof(typename R::Item) + edges.size * sizeof(Offset));
    Row row = reduction_row<R>("segment", input_bytes + count * sizeof(typename R::Result));
    auto x = make_items<R>(size, row.sets, skew);
    auto offsets = generate<Offset>(
        edges.size, [=] ANYWHERE(int64_t s) { return edges[s]; }, row.sets, skew);
    auto y = make_array<typename R::Result>(count, row.sets, skew);
    row.arguments = {in(x), in(offsets), out(y)};
    row.check = check_against<R>(y, fold_ragged<R>(x, edges));
    return {row, x, offsets, y};
}

// Each segment is a row of a matrix, which multiplies a vector of ones.
Call sum_as_product(Array<float> x, Array<int32_t> offsets, Array<float> y, int sets) {
    auto column = generate<int32_t>(
        x.size, [=] ANYWHERE(int64_t i) { return int32_t(i - offsets[segment_of(offsets, i)]); }, sets);
    auto ones = generate<float>(x.size, [] ANYWHERE(int64_t) { return 1.0f; });
    ones.stride = 0;
    return cusparse_multiply(Csr<float>{offsets, column, x}, ones, y, sets);
}

Row segment_sums(Lengths lengths) {
    auto made = make_segments<Sum<float>>(lengths);
    Row row = made.row;
    row.peers = {{"CUB", [=] { return cub_segment_sums(made.x, made.offsets, made.y); }},
                 {"cuSPARSE", [=] { return sum_as_product(made.x, made.offsets, made.y, made.row.sets); }},
                 {BY_HAND, [=] { return segment_sums_by_hand(made.x, made.offsets, made.y); }}};
    row.workspace_limit = shaped_workspace_limit(row.bytes - made.y.size * sizeof(float));
    return row;
}

template <class R, class ByHand> Row beside(ByHand by_hand, Lengths lengths) {
    auto made = make_segments<R>(lengths);
    Row row = made.row;
    row.peers = {{BY_HAND, [=] { return by_hand(made.x, made.offsets, made.y); }}};
    return row;
}

Call affine_by_hand(Array<uint32_t> x, Array<int32_t> offsets, Array<Affine::Result> y) {
    return segment_affine_by_hand(x, offsets, {reinterpret_cast<uint2 *>(y.data), y.size, y.stride});
}

template <class Total, class Offset> Row with_types(Row row) {
    row.defines.insert(row.defines.end(), {define<Total>("Total"), define<Offset>("Offset")});
    return row;
}

} // namespace

void add_segments(Cases &cases) {
    for (Lengths lengths : all_lengths()) {
        bool is_hard = lengths.kind != Lengths::uniform || lengths.mean == 1;
        std::vector<Target> targets{at_most(is_hard ? 1.8 : 1.5, FLOOR), at_most(1.05, BEST_PEER)};
        cases.push_back({"segments", lengths.name(), targets, [=] { return segment_sums(lengths); }});
    }

    std::vector<Target> other_reducers{at_most(2.2, FLOOR)};
    add_some_lengths(
        cases, "exact_segments",
        [](Lengths lengths) { return beside<ExactSum<float, 40>>(exact_segment_sums_by_hand, lengths); },
        {at_most(3, FLOOR)});
    add_some_lengths(cases, "cliff_segment_f64", [](Lengths lengths) {
        return with_types<double, int64_t>(make_segments<Sum<double>, int64_t>(lengths).row);
    });
    add_some_lengths(
        cases, "cliff_segment_f16",
        [](Lengths lengths) {
            return with_types<float, int32_t>(
                beside<Sum<__half, float>>(segment_sums_by_hand<__half>, lengths));
        },
        other_reducers);
    add_some_lengths(cases, "cliff_segment_skewed",
                     [](Lengths lengths) { return make_segments<Sum<float>>(lengths, 1).row; });
    add_some_lengths(
        cases, "cliff_segment_argmax",
        [](Lengths lengths) { return beside<ArgMax<float>>(segment_argmax_by_hand, lengths); },
        other_reducers);
    add_some_lengths(
        cases, "cliff_segment_ordered",
        [](Lengths lengths) { return beside<Affine>(affine_by_hand, lengths); }, other_reducers);
}
