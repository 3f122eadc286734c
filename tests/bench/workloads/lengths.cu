#include "tests/bench/harness/parallel.cuh"
#include "tests/bench/workloads/lengths.h"

#include <utility>

namespace {

constexpr int64_t CHUNK = 1024;

template <class T> std::vector<T> download(Array<T> array) {
    std::vector<T> items(array.size);
    copy_bytes(items.data(), array.data, items.size() * sizeof(T));
    return items;
}

template <class T> Array<T> upload(const std::vector<T> &items) {
    Array<T> array = make_array<T>(items.size());
    copy_bytes(array.data, items.data(), items.size() * sizeof(T));
    return array;
}

// Adds up length(0), length(1), ..., each at least 1, until they reach `size`.
template <class Length> Array<int32_t> accumulate(int64_t size, Length length) {
    std::vector<int64_t> starts = download(fold_evenly<int64_t>((size + CHUNK - 1) / CHUNK, CHUNK, length));
    int64_t total = 0;
    for (int64_t &start : starts) total += std::exchange(start, total);
    Array<int64_t> chunk_starts = upload(starts), count = make_array<int64_t>(1);
    Array<int32_t> offsets = make_array<int32_t>(size + 1);
    for_each(chunk_starts.size, [=] ANYWHERE(int64_t chunk) {
        int64_t at = chunk_starts[chunk];
        for (int64_t s = chunk * CHUNK; s < (chunk + 1) * CHUNK && at < size; s++) {
            offsets[s] = int32_t(at);
            at += length(s);
            if (at < size) continue;
            offsets[s + 1] = int32_t(size);
            count[0] = s + 1;
        }
    });
    offsets.size = count.fetch(0) + 1;
    return offsets;
}

Array<int32_t> sorted(Array<int32_t> offsets, int64_t size, bool is_descending) {
    int64_t count = offsets.size - 1;
    std::vector<int32_t> lengths =
        download(generate<int32_t>(count, [=] ANYWHERE(int64_t s) { return offsets[s + 1] - offsets[s]; }));
    std::sort(lengths.begin(), lengths.end());
    Array<int32_t> ordered = upload(lengths);
    return accumulate(size, [=] ANYWHERE(int64_t s) -> int64_t {
        return s < count ? ordered[is_descending ? count - 1 - s : s] : 1;
    });
}

} // namespace

std::string Lengths::name() const {
    const char *names[] = {"", "power", "power_up", "power_down"};
    return kind == uniform ? size_name(mean) : names[kind];
}

std::vector<Lengths> all_lengths() {
    std::vector<Lengths> all;
    for (int log : {0, 2, 4, 6, 8, 12, 16, 22, 26}) all.push_back({Lengths::uniform, 1 << log});
    for (auto kind : {Lengths::power_law, Lengths::ascending, Lengths::descending}) all.push_back({kind, 0});
    return all;
}

void add_some_lengths(Cases &cases, const std::string &workload, Row (*make)(Lengths),
                      std::vector<Target> targets) {
    for (Lengths lengths : {Lengths{Lengths::uniform, 16}, {Lengths::uniform, 4096}, {Lengths::power_law, 0}})
        cases.push_back({workload, lengths.name(), targets, [=] { return make(lengths); }});
}

Array<int32_t> make_offsets(Lengths lengths, int64_t size) {
    int64_t mean = lengths.mean;
    if (lengths.kind == Lengths::uniform)
        return accumulate(size, [=] ANYWHERE(int64_t s) -> int64_t {
            return mean >= size ? size : 1 + int64_t(random_unit(s, 2) * (2 * mean - 1));
        });
    double longest = std::min(8e6, size / 8.0);
    Array<int32_t> offsets = accumulate(size, [=] ANYWHERE(int64_t s) {
        return int64_t(fmin(pow(1 - random_unit(s, 2), -1 / 1.05), longest));
    });
    return lengths.kind == Lengths::power_law ? offsets
                                              : sorted(offsets, size, lengths.kind == Lengths::descending);
}
