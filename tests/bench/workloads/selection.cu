// The 1,024 greatest of 2^26 items, with their indices.
#include "tests/bench/harness/parallel.cuh"
#include "tests/bench/peers/peers.h"
#include "tests/bench/workloads/workloads.h"

namespace {

constexpr int PLACES = 1024;

enum class Order { random, ascending, equal };

// With `is_stable`, the lower index wins a tie.
ANYWHERE inline bool beats(Best<float> a, Best<float> b, bool is_stable) {
    return a.value > b.value || (is_stable && a.value == b.value && a.index < b.index);
}

// The places hold different items, and no item that beats the worst of them is left out.
Check check_top(Array<float> x, Array<float> values, Array<int64_t> indices, bool is_sorted_and_stable) {
    return [=](int set) {
        auto place = [=] ANYWHERE(int64_t j) { return Best<float>{values.of(set)[j], indices.of(set)[j]}; };
        std::string wrong = compare(PLACES, [=] ANYWHERE(int64_t j) {
            Best<float> own = place(j);
            int alike = 0, better = 0;
            for (int k = 0; k < PLACES; k++)
                alike += place(k).index == own.index, better += beats(place(k), own, true);
            bool is_inside = own.index >= 0 && own.index < x.size;
            return exactly(own.value, is_inside ? x[own.index] : NAN) & exactly(alike, 1) &
                   exactly(is_sorted_and_stable ? better : j, j);
        });
        if (!wrong.empty()) return "the value, the repeats or the rank of " + wrong;

        auto worst = generate<Best<float>>(1, [=] ANYWHERE(int64_t) {
            Best<float> found = place(0);
            for (int k = 1; k < PLACES; k++)
                if (beats(found, place(k), true)) found = place(k);
            return found;
        });
        auto left_out = fold_evenly<int64_t>(1, x.size, [=] ANYWHERE(int64_t i) {
            int64_t taken = i < PLACES && beats(place(i), worst[0], is_sorted_and_stable);
            return beats({x[i], i}, worst[0], is_sorted_and_stable) - taken;
        });
        return left_out.fetch(0) ? std::to_string(left_out.fetch(0)) + " better items are left out" : "";
    };
}

Row top(int64_t size, Order order) {
    Row row(double(size) * sizeof(float));
    auto x = generate<float>(
        size,
        [=] ANYWHERE(int64_t i) {
            double unit = order == Order::random ? random_unit(i) : double(i) / size;
            return order == Order::equal ? 1 : float(2 * unit - 1);
        },
        row.sets);
    auto values = make_array<float>(PLACES, row.sets);
    auto indices = make_array<int64_t>(PLACES, row.sets);
    row.kernel = "flat_top";
    row.arguments = {in(x), out(values), out(indices)};
    row.check = check_top(x, values, indices, true);
    row.peers = {{"CUB", [=] { return cub_top(x, values, indices); }, check_top(x, values, indices, false)}};
    return row;
}

} // namespace

void add_selection(Cases &cases) {
    for (auto entry :
         {std::pair{"random", Order::random}, {"ascending", Order::ascending}, {"equal", Order::equal}})
        cases.push_back(
            {"top_1024", entry.first, {at_most(1.2, "CUB")}, [=] { return top(items(26), entry.second); }});
}
