// Whole arrays reduced to one value.
#include "tests/bench/workloads/reductions.cuh"
#include "tests/bench/workloads/workloads.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace {

template <class R> using PeerCall = Call (*)(Array<typename R::Item>, Array<typename R::Result>);

template <class R>
Row flat(int64_t size, PeerCall<R> peer = nullptr, int skew = 0, const std::string &peer_name = "CUB") {
    Row row = reduction_row<R>("flat", double(size) * sizeof(typename R::Item));
    auto x = make_items<R>(size, row.sets, skew);
    auto y = make_array<typename R::Result>(1, row.sets);
    row.arguments = {in(x), out_scalar(y)};
    row.check = check_against<R>(y, fold_rows<R>(x, size));
    if (peer) row.peers = {{peer_name, [=] { return peer(x, y); }}};
    if (row.bytes >= 256 * MEBIBYTE) row.workspace_limit = MEBIBYTE;
    return row;
}

Row sum_f32(int64_t size, Timing timing = Timing::graph, int skew = 0) {
    Row row = flat<Sum<float>>(size, cub_sum, skew);
    row.timing = timing;
    return row;
}

Row launch_cost() {
    Row row = flat<Sum<float>>(1024, bare_launch, 0, "cuLaunchKernel");
    row.timing = Timing::host;
    row.bytes = 0;
    return row;
}

Row dot(int64_t size, int skew) {
    Row row(2.0 * size * sizeof(float));
    auto x = make_items<Sum<float>>(size, row.sets);
    auto y = generate<float>(
        size, [] ANYWHERE(int64_t i) { return float(random_unit(i, 1)); }, row.sets, skew);
    auto total = make_array<float>(1, row.sets);
    auto expected =
        fold_evenly<Total>(1, size, [=] ANYWHERE(int64_t i) { return Total::of(double(x[i]) * y[i]); });
    row.kernel = "flat_dot";
    row.arguments = {in(x), in(y), out_scalar(total)};
    row.check = check_against<Sum<float>>(total, expected);
    row.peers = {{"CUB", [=] { return cub_dot(x, y, total); }}};
    return row;
}

// The peers are not exact, so they are checked as plain sums. Over all exponents they would overflow, so
// there they get other data.
template <class T, int SPREAD> Row exact(int64_t size) {
    Row row = flat<ExactSum<T, SPREAD>>(size);
    auto x = make_items<ExactSum<T, SPREAD == ALL_EXPONENTS ? 40 : SPREAD>>(size, row.sets);
    auto total = make_array<T>(1, row.sets), reproducible = make_array<T>(1, row.sets);
    auto expected = fold_rows<Sum<T>>(x, size);
    row.workspace_limit = 0;
    row.peers = {{PLAIN_SUM, [=] { return cub_sum(x, total); }, check_against<Sum<T>>(total, expected)}};
    if (SPREAD != ALL_EXPONENTS)
        row.peers.push_back({"CUB_gpu_to_gpu", [=] { return cub_reproducible_sum(x, reproducible); },
                             check_against<Sum<T>>(reproducible, expected)});
    return row;
}

void add_plain(Cases &cases) {
    Target level = at_most(1.01, BEST_PEER);
    cases.insert(
        cases.end(),
        {
            {"sum_f32", "2^28", {level}, [] { return sum_f32(items(28)); }},
            {"dot", "2^28", {level}, [] { return dot(items(28), 0); }},
            {"argmax", "2^28", {level}, [] { return flat<ArgMax<float>>(items(28), cub_argmax); }},
            {"stats", "2^26", {at_most(1.1, FLOOR)}, [] { return flat<Summary>(items(26), cub_stats); }},
            {"sum_f16",
             "2^29",
             {faster(1.08, "CUB"), level},
             [] { return flat<Sum<__half, float>>(items(29), cub_sum); }},
            {"count_bytes",
             "2^30",
             {at_most(1, "CUB")},
             [] { return flat<CountNewlines>(items(30), cub_count_newlines); }},
        });
    for (int log = 10; log <= 22; log += 2)
        cases.push_back(
            {"sum_small", size_name(1 << log), {at_most(1, "CUB")}, [=] { return sum_f32(items(log)); }});
    for (int log = 14; log <= 20; log += 2)
        cases.push_back({"sum_on_stream", size_name(1 << log), {faster(2, "CUB")}, [=] {
                             return sum_f32(items(log), Timing::stream);
                         }});
    cases.push_back({"launch_from_c", "1024", {at_most(1.2, "cuLaunchKernel")}, launch_cost});
}

// The plain sum is CUB's, as it runs at the memory's speed.
void add_exact(Cases &cases) {
    std::vector<Target> single{at_most(1.1, PLAIN_SUM)},
        narrow{at_most(1, "CUB_gpu_to_gpu"), at_most(4, PLAIN_SUM)};
    cases.insert(
        cases.end(),
        {
            {"exact_f32", "spread_1", single, [] { return exact<float, 1>(items(28)); }},
            {"exact_f32", "spread_40", single, [] { return exact<float, 40>(items(28)); }},
            {"exact_f32", "spread_all", single, [] { return exact<float, ALL_EXPONENTS>(items(28)); }},
            {"exact_f64", "spread_1", narrow, [] { return exact<double, 1>(items(28)); }},
            {"exact_f64", "spread_40", narrow, [] { return exact<double, 40>(items(28)); }},
            {"exact_f64",
             "spread_all",
             {at_most(4, PLAIN_SUM)},
             [] { return exact<double, ALL_EXPONENTS>(items(28)); }},
        });
}

// Each reads 512 MiB.
void add_cliffs(Cases &cases) {
    auto add = [&](const char *name, Row (*make)()) {
        cases.push_back({"cliff_flat", name, {}, [=] {
                             Row row = make();
                             row.workspace_limit = 0;
                             return row;
                         }});
    };
    add("f64", [] { return flat<Sum<double>>(items(26), cub_sum); });
    add("bf16", [] { return flat<Sum<__nv_bfloat16, float>>(items(28), cub_sum); });
    add("i64", [] { return flat<IntegerSum<int64_t>>(items(26), cub_sum); });
    add("i32", [] { return flat<IntegerSum<int32_t>>(items(27), cub_sum); });
    add("i16", [] { return flat<IntegerSum<int16_t, int32_t>>(items(28), cub_sum); });
    add("u8", [] { return flat<IntegerSum<uint8_t, int32_t>>(items(29), cub_sum); });
    add("max", [] { return flat<Max<float>>(items(27), cub_max); });
    add("max_f64", [] { return flat<Max<double>>(items(26)); });
    add("argmax_f64", [] { return flat<ArgMax<double>>(items(26)); });
    add("xor", [] { return flat<Xor>(items(27)); });
    add("struct", [] { return flat<Box>(items(27)); });
    add("welford", [] { return flat<Variance>(items(27)); });
    add("ordered", [] { return flat<Affine>(items(27)); });
    add("odd", [] { return sum_f32(items(27) - 1237); });
    add("skewed", [] { return sum_f32(items(27), Timing::graph, 1); });
    add("skewed_dot", [] { return dot(items(26) - 3, 3); });
    add("skewed_f16", [] { return flat<Sum<__half, float>>(items(28) - 3, cub_sum, 1); });
    add("skewed_bytes", [] { return flat<CountNewlines>(items(29) - 3, cub_count_newlines, 5); });
}

} // namespace

void add_flat(Cases &cases) {
    add_plain(cases);
    add_exact(cases);
    add_cliffs(cases);
    for (int size : {1000, 100003, 5000011})
        cases.push_back({"cliff_small", size_name(size), {}, [=] {
                             return sum_f32(std::min<int64_t>(size, items(30)));
                         }});
}
