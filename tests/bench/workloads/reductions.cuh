// The reductions that rows measure, each with its data and its reference.
//   name      the end of its kernels' names, as in flat_sum.rdsl and group_sum.rdsl
//   item      makes item i of n
//   lift      turns an item into a State, which folds as fold_segments asks
//   compare   judges a kernel's Result by the folded State
#pragma once

#include "tests/bench/harness/parallel.cuh"
#include "tests/bench/harness/row.h"
#include "tests/bench/peers/peers.h"

#include <type_traits>

using Defines = std::vector<std::string>;

template <class T> struct Reduction {
    using Item = T;
    static Defines defines() { return {}; }
    ANYWHERE static T item(int64_t i, int64_t) {
        if constexpr (std::is_integral_v<T>)
            return T(int32_t(random_bits(i)));
        else
            return T(2 * random_unit(i) - 1);
    }
};

template <class T> struct GenericReduction : Reduction<T> {
    static Defines defines() { return {define<T>("T")}; }
};

// A sum of doubles, with the scale of the rounding errors that summing them in any order makes.
struct Total {
    double sum = 0, squares = 0;

    ANYWHERE static Total of(double v) { return {v, v * v}; }
    ANYWHERE Total operator+(Total other) const { return {sum + other.sum, squares + other.squares}; }
    // Over 2^28 items of mean 0, this still notices the loss of one typical item.
    template <class T> ANYWHERE Comparison compare(T got) const {
        return {got, sum, (sizeof(T) == sizeof(float) ? 1e-5 : 1e-12) * (3 * sqrt(squares) + fabs(sum))};
    }
};

struct Range {
    double least = INFINITY, most = -INFINITY;

    ANYWHERE Range operator+(Range other) const { return {fmin(least, other.least), fmax(most, other.most)}; }
};

template <class T, class Loaded = T> struct Sum : GenericReduction<T> {
    static constexpr const char *name = "sum";
    using Result = Loaded;
    using State = Total;
    ANYWHERE static State lift(T v, int64_t) { return Total::of(Loaded(v)); }
    ANYWHERE static Comparison compare(Result got, State state) { return state.compare(got); }
};

template <class T, class Loaded = T> struct IntegerSum : GenericReduction<T> {
    static constexpr const char *name = "sum";
    using Result = Loaded;
    using State = int64_t;
    ANYWHERE static State lift(T v, int64_t) { return v; }
    ANYWHERE static Comparison compare(Result got, State state) { return exactly(got, Result(state)); }
};

struct CountNewlines : Reduction<uint8_t> {
    static constexpr const char *name = "count";
    using Result = int64_t;
    using State = int64_t;
    ANYWHERE static State lift(Item v, int64_t) { return v == NEWLINE; }
    ANYWHERE static Comparison compare(Result got, State state) { return exactly(got, state); }
};

struct Xor : Reduction<uint32_t> {
    static constexpr const char *name = "xor";
    using Result = uint32_t;
    struct State {
        uint32_t bits = 0;
        ANYWHERE State operator+(State other) const { return {bits ^ other.bits}; }
    };
    ANYWHERE static State lift(Item v, int64_t) { return {v}; }
    ANYWHERE static Comparison compare(Result got, State state) { return exactly(got, state.bits); }
};

// Its tails are long, so that extremes are seldom tied and a lost item can show.
template <class T> struct Extreme : GenericReduction<T> {
    ANYWHERE static T item(int64_t i, int64_t) { return T((random_unit(i, 1) - 0.5) / (1 - random_unit(i))); }
};

template <class T> struct Max : Extreme<T> {
    static constexpr const char *name = "max";
    using Result = T;
    using State = Range;
    ANYWHERE static State lift(T v, int64_t) { return {v, v}; }
    ANYWHERE static Comparison compare(Result got, State state) { return exactly(got, state.most); }
};

template <class T> struct ArgMax : Extreme<T> {
    static constexpr const char *name = "argmax";
    using Result = Best<T>;
    struct State {
        T value = -INFINITY;
        int64_t index = -1;
        ANYWHERE State operator+(State other) const {
            return other.value > value || (other.value == value && other.index < index) ? other : *this;
        }
    };
    ANYWHERE static State lift(T v, int64_t i) { return {v, i}; }
    ANYWHERE static Comparison compare(Result got, State state) {
        return exactly(got.index, state.index) & exactly(got.value, state.value);
    }
};

struct Box : Extreme<float> {
    static constexpr const char *name = "box";
    static Defines defines() { return {}; }
    struct Result {
        float lo, hi;
    };
    using State = Range;
    ANYWHERE static State lift(Item v, int64_t) { return {v, v}; }
    ANYWHERE static Comparison compare(Result got, State state) {
        return exactly(got.lo, state.least) & exactly(got.hi, state.most);
    }
};

struct Summary : Reduction<float> {
    static constexpr const char *name = "stats";
    using Result = Stats;
    struct State {
        Range range;
        Total total;
        double count = 0;
        ANYWHERE State operator+(State other) const {
            return {range + other.range, total + other.total, count + other.count};
        }
    };
    ANYWHERE static State lift(Item v, int64_t) { return {{v, v}, Total::of(v), 1}; }
    ANYWHERE static Comparison compare(Result got, State state) {
        return exactly(got.least, state.range.least) & exactly(got.most, state.range.most) &
               state.total.compare(got.total) & relatively(got.squares, state.total.squares, 1e-5);
    }
};

struct Variance : Summary {
    static constexpr const char *name = "variance";
    using Result = float;
    ANYWHERE static Comparison compare(Result got, State state) {
        double mean = state.total.sum / state.count;
        return relatively(got, state.total.squares / state.count - mean * mean, 1e-4);
    }
};

// Composes the maps t -> scale t + shift, which does not commute.
struct Affine : Reduction<uint32_t> {
    static constexpr const char *name = "affine";
    struct State {
        uint32_t scale = 1, shift = 0;
        ANYWHERE State operator+(State g) const { return {g.scale * scale, g.scale * shift + g.shift}; }
    };
    using Result = State;
    ANYWHERE static State lift(Item v, int64_t) { return {v | 1, v >> 7}; }
    ANYWHERE static Comparison compare(Result got, State state) {
        return exactly(got.scale, state.scale) & exactly(got.shift, state.shift);
    }
};

constexpr int ALL_EXPONENTS = 0;

// Magnitudes from 1 to 2^SPREAD, SPREAD at most 40, which 128-bit integers sum exactly in units of 2^-52.
// With ALL_EXPONENTS, 63 items in 64 are instead any normal number, and each cancels its mirror image in the
// array; the reference leaves out those that it cannot hold, so it serves whole arrays only.
template <class T, int SPREAD> struct ExactSum : GenericReduction<T> {
    static constexpr const char *name = "exact";
    using Result = T;
    using State = __int128;

    ANYWHERE static T draw(int64_t i, int least, int exponents) {
        constexpr double ulp = sizeof(T) == sizeof(float) ? 0x1p-23 : 0x1p-52;
        uint64_t bits = random_bits(i, 1);
        double magnitude =
            ldexp(1 + floor(random_unit(i) / ulp) * ulp, least + int(uint32_t(bits) % exponents));
        return T(bits >> 63 ? -magnitude : magnitude);
    }
    ANYWHERE static T item(int64_t i, int64_t n) {
        constexpr int bias = sizeof(T) == sizeof(float) ? 127 : 1023;
        int64_t pair = i < n / 2 ? i : n - 1 - i;
        if (SPREAD != ALL_EXPONENTS) return draw(i, 0, SPREAD);
        if (pair % 64 == 0) return draw(i, 0, 40);
        return draw(pair, 1 - bias, 2 * bias) * (i == pair ? 1 : -1);
    }
    ANYWHERE static State lift(double v, int64_t) {
        if (fabs(v) < 1 || fabs(v) >= 0x1p40) return 0;
        return State(int64_t(v)) * (int64_t{1} << 52) + int64_t((v - trunc(v)) * 0x1p52);
    }
    // Keeping the lost bits in the lowest makes the one conversion round as the whole number would.
    ANYWHERE static T rounded(State state) {
        unsigned __int128 magnitude = state < 0 ? -state : state;
        int exponent = -52;
        for (; magnitude >> 64; exponent++) magnitude = magnitude >> 1 | (magnitude & 1);
        return T(ldexp(double(T(uint64_t(magnitude))), exponent) * (state < 0 ? -1 : 1));
    }
    ANYWHERE static Comparison compare(Result got, State state) { return exactly(got, rounded(state)); }
};

// Private to each file, for the reason in parallel.cuh.
namespace {

template <class R> Array<typename R::Item> make_items(int64_t size, int sets, int skew = 0) {
    return generate<typename R::Item>(
        size, [=] ANYWHERE(int64_t i) { return R::item(i, size); }, sets, skew);
}

// Checks y's first results, as many as there are in `expected`.
template <class R> Check check_against(Array<typename R::Result> y, Array<typename R::State> expected) {
    return [=](int set) {
        return compare(expected.size,
                       [=] ANYWHERE(int64_t s) { return R::compare(y.of(set)[s], expected[s]); });
    };
}

template <class R, class Offset>
Array<typename R::State> fold_ragged(Array<typename R::Item> x, Array<Offset> offsets) {
    return fold_segments<typename R::State>(
        x.size, offsets.size - 1, [=] ANYWHERE(int64_t s) { return int64_t{offsets[s]}; },
        [=] ANYWHERE(int64_t i) { return R::lift(x[i], i); });
}

template <class R> Array<typename R::State> fold_rows(Array<typename R::Item> x, int64_t width) {
    return fold_evenly<typename R::State>(x.size / width, width,
                                          [=] ANYWHERE(int64_t i) { return R::lift(x[i], i); });
}

// A row whose kernel is SHAPE_NAME.rdsl.
template <class R> Row reduction_row(const std::string &shape, double bytes) {
    Row row(bytes);
    row.kernel = shape + "_" + R::name;
    row.defines = R::defines();
    return row;
}

} // namespace
