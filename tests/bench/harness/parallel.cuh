// Makes data and reference results where the data live, with loops too plain to share a fault with RDSL.
#pragma once

#include "tests/bench/harness/device.h"

#include <cmath>
#include <cstdio>
#include <string>

// SplitMix64's output function.
ANYWHERE inline uint64_t random_bits(int64_t i, uint64_t seed = 0) {
    uint64_t z = (uint64_t(i) + (seed << 40) + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

// From 0 up to 1.
ANYWHERE inline double random_unit(int64_t i, uint64_t seed = 0) {
    return double(random_bits(i, seed) >> 11) * 0x1p-53;
}

struct Comparison {
    double got, expected, tolerance;

    ANYWHERE bool holds() const { return fabs(got - expected) <= tolerance; }
    // The one that fails, if either does.
    ANYWHERE Comparison operator&(Comparison other) const { return holds() ? other : *this; }
};

ANYWHERE inline Comparison exactly(double got, double expected) {
    return {got, expected, 0};
}

ANYWHERE inline Comparison relatively(double got, double expected, double share) {
    return {got, expected, share * fabs(expected)};
}

// nvcc keeps the host's half of an ANYWHERE lambda for each file. If the linker merged two files' copies of a
// function that holds one, the halves would not match, and the program would crash.
namespace {

template <class Body> __global__ void run_each(int64_t count, Body body) {
    int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (i < count) body(i);
}

template <class Body> void for_each(int64_t count, Body body) {
    if (!device.is_gpu) {
        for (int64_t i = 0; i < count; i++) body(i);
    } else if (count > 0) {
        run_each<<<unsigned((count + 255) / 256), 256, 0, device.stream>>>(count, body);
        check(cudaGetLastError());
    }
}

template <class T, class Item> Array<T> generate(int64_t size, Item item, int sets = 1, int skew = 0) {
    Array<T> array = make_array<T>(size, sets, skew);
    for_each(size, [=] ANYWHERE(int64_t i) {
        T value = item(i);
        for (int set = 0; set < sets; set++) array.of(set)[i] = value;
    });
    return array;
}

template <class T> Array<T> replicate(Array<T> array, int sets) {
    return generate<T>(
        array.size, [=] ANYWHERE(int64_t i) { return array[i]; }, sets);
}

// Folds item(i) from edge(s) up to edge(s + 1), in order, for each of `count` segments of 0..size.
// State{} is the identity and + combines. Chunks are folded first, so that no thread has far to walk.
template <class State, class Edge, class Item>
Array<State> fold_segments(int64_t size, int64_t count, Edge edge, Item item) {
    const int64_t chunk = int64_t(std::sqrt(double(size))) / 2 + 1;
    Array<State> chunks = generate<State>(size / chunk, [=] ANYWHERE(int64_t c) {
        State state{};
        for (int64_t i = c * chunk; i < (c + 1) * chunk; i++) state = state + item(i);
        return state;
    });
    return generate<State>(count, [=] ANYWHERE(int64_t s) {
        State state{};
        int64_t i = edge(s), end = edge(s + 1);
        int64_t c = (i + chunk - 1) / chunk;
        for (; i < end && i < c * chunk; i++) state = state + item(i);
        for (; i + chunk <= end; i += chunk) state = state + chunks[c++];
        for (; i < end; i++) state = state + item(i);
        return state;
    });
}

template <class State, class Item> Array<State> fold_evenly(int64_t count, int64_t length, Item item) {
    return fold_segments<State>(
        count * length, count, [=] ANYWHERE(int64_t s) { return s * length; }, item);
}

// Describes one of the results that are wrong; the text is empty if none is.
template <class Compare> std::string compare(int64_t count, Compare result) {
    Array<int64_t> wrong = generate<int64_t>(1, [] ANYWHERE(int64_t) { return int64_t{-1}; });
    for_each(count, [=] ANYWHERE(int64_t i) {
        if (!result(i).holds()) wrong[0] = i;
    });
    int64_t at = wrong.fetch(0);
    if (at < 0) return "";
    Comparison found = generate<Comparison>(1, [=] ANYWHERE(int64_t) { return result(at); }).fetch(0);
    char text[128];
    std::snprintf(text, sizeof text, "result %ld of %ld is %.17g, not %.17g", at, count, found.got,
                  found.expected);
    return text;
}

} // namespace
