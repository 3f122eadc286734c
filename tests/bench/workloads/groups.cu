// 2^26 items reduced into groups by index.
#include "tests/bench/workloads/reductions.cuh"
#include "tests/bench/workloads/workloads.h"

namespace {

// Shuffles 0..size, a power of two: each step is one to one.
ANYWHERE inline int64_t shuffled(int64_t i, int64_t size) {
    uint64_t z = i;
    for (int round = 0; round < 3; round++) {
        z = (z * 0x9e3779b97f4a7c15 + 12345) & (size - 1);
        z ^= z >> 11;
    }
    return z;
}

// The first `used` of `count` groups get equal shares of the items, scattered over the array.
template <class R> Row groups(int64_t count, int64_t used) {
    using State = typename R::State;
    int64_t size = items(26), share = std::max<int64_t>(size / used, 1);
    double input_bytes = double(size * (sizeof(int32_t) + sizeof(typename R::Item)));
    Row row = reduction_row<R>("group", input_bytes + count * sizeof(typename R::Result));
    auto scattered = make_array<int32_t>(size);
    for_each(size,
             [=] ANYWHERE(int64_t place) { scattered[shuffled(place, size)] = int32_t(place / share); });
    auto group = replicate(scattered, row.sets);
    auto x = make_items<R>(size, row.sets);
    auto y = make_array<typename R::Result>(count, row.sets);
    auto expected = fold_segments<State>(
        size, count, [=] ANYWHERE(int64_t g) { return g * share < size ? g * share : size; },
        [=] ANYWHERE(int64_t place) { return R::lift(x[shuffled(place, size)], shuffled(place, size)); });
    row.arguments = {in(group), in(x), out(y)};
    row.check = check_against<R>(y, expected);
    if constexpr (std::is_same_v<R, Sum<float>>) {
        if (count <= 4096) row.peers = {{"plain_CUDA", [=] { return plain_group_sums(group, x, y); }}};
        row.workspace_limit = shaped_workspace_limit(input_bytes);
    }
    if constexpr (std::is_same_v<R, ExactSum<float, 40>>)
        row.peers = {{BY_HAND, [=] { return exact_group_sums_by_hand(group, x, y); }}};
    return row;
}

template <class R>
void add(Cases &cases, const char *workload, std::vector<Target> targets, std::vector<int> logs) {
    for (int log : logs)
        cases.push_back(
            {workload, size_name(1 << log), targets, [=] { return groups<R>(items(log), items(log)); }});
}

} // namespace

void add_groups(Cases &cases) {
    std::vector<Target> near_floor{at_most(1.4, FLOOR), at_most(1.3, "plain_CUDA")};
    add<Sum<float>>(cases, "groups", near_floor, {2, 4, 8, 10, 12});
    add<Sum<float>>(cases, "groups", {at_most(1, BEST_PEER)}, {16});
    cases.push_back({"groups_one_used", "256", near_floor, [] { return groups<Sum<float>>(256, 1); }});
    cases.push_back({"groups_one_used", "2^16", {}, [] { return groups<Sum<float>>(1 << 16, 1); }});
    add<ExactSum<float, 40>>(cases, "exact_groups", {at_most(3, FLOOR)}, {2, 8, 12});
    add<Sum<double>>(cases, "cliff_group_f64", {}, {4, 12});
    add<ExactSum<double, 40>>(cases, "cliff_group_exact_f64", {}, {2, 8, 12});
    add<IntegerSum<int32_t>>(cases, "cliff_group_i32", {}, {4, 12});
    add<Max<float>>(cases, "cliff_group_max", {}, {4, 12});
    add<ArgMax<float>>(cases, "cliff_group_argmax", {}, {4, 12, 16});
}
