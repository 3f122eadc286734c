// Runs of equal keys among 2^26 items.
#include "tests/bench/workloads/lengths.h"
#include "tests/bench/workloads/reductions.cuh"
#include "tests/bench/workloads/workloads.h"

namespace {

ANYWHERE inline int32_t key_of(int64_t run) {
    return int32_t(3 * run + 1);
}

template <class R, class Key = int32_t> Row by_key(Lengths lengths, int skew = 0) {
    using Result = typename R::Result;
    int64_t size = items(26);
    Array<int32_t> offsets = make_offsets(lengths, size);
    int64_t runs = offsets.size - 1;
    double input_bytes = double(size * (sizeof(Key) + sizeof(typename R::Item)));
    Row row = reduction_row<R>("runs", input_bytes + runs * (sizeof(Key) + sizeof(Result)));
    auto key = generate<Key>(
        size, [=] ANYWHERE(int64_t i) { return key_of(segment_of(offsets, i)); }, row.sets, skew);
    auto x = make_items<R>(size, row.sets, skew);
    auto keys = make_array<Key>(size, row.sets);
    auto y = make_array<Result>(size, row.sets);
    auto count = make_array<int64_t>(1, row.sets);

    Check check_values = check_against<R>(y, fold_ragged<R>(x, offsets));
    row.check = [=](int set) {
        std::string wrong = compare(runs, [=] ANYWHERE(int64_t r) {
            return exactly(*count.of(set), runs) & exactly(keys.of(set)[r], key_of(r));
        });
        return wrong.empty() ? check_values(set) : "the count, or the key of " + wrong;
    };
    row.arguments = {in(key), in(x), out(keys), out(y), out_scalar(count)};
    row.needs_same_bits = true;
    if constexpr (std::is_same_v<R, Sum<float>>) {
        row.peers = {{"CUB", [=] { return cub_sum_by_key(key, x, keys, y, count); }}};
        if (!skew) row.peers.push_back({BY_HAND, [=] { return sum_by_key_by_hand(key, x, keys, y, count); }});
        row.workspace_limit = shaped_workspace_limit(input_bytes);
    }
    if (!std::is_same_v<Key, int32_t>) row.defines.push_back(define<Key>("Key"));
    return row;
}

} // namespace

void add_runs(Cases &cases) {
    // The power laws' mean length is about 11.
    for (Lengths lengths : all_lengths()) {
        Target target =
            lengths.mean < 16 ? at_most(1, "CUB") : faster(lengths.mean <= 256 ? 1.1 : 1.2, "CUB");
        cases.push_back({"by_key", lengths.name(), {target}, [=] { return by_key<Sum<float>>(lengths); }});
    }

    add_some_lengths(cases, "cliff_by_key_f64",
                     [](Lengths lengths) { return by_key<Sum<double>, int64_t>(lengths); });
    add_some_lengths(cases, "cliff_by_key_skewed",
                     [](Lengths lengths) { return by_key<Sum<float>>(lengths, 1); });
    add_some_lengths(cases, "cliff_by_key_ordered", [](Lengths lengths) { return by_key<Affine>(lengths); });
}
