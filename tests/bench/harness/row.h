// What a workload tells the harness about one row of the benchmark.
#pragma once

#include "runtime/rdsl.h"
#include "tests/bench/harness/device.h"
#include "tests/bench/harness/timing.h"

#include <algorithm>
#include <string>
#include <vector>

struct __half;
struct __nv_bfloat16;

template <class T> constexpr rdsl_type type_of = RDSL_STRUCT;
template <> inline constexpr rdsl_type type_of<uint8_t> = RDSL_U8;
template <> inline constexpr rdsl_type type_of<int16_t> = RDSL_I16;
template <> inline constexpr rdsl_type type_of<int32_t> = RDSL_I32;
template <> inline constexpr rdsl_type type_of<uint32_t> = RDSL_U32;
template <> inline constexpr rdsl_type type_of<int64_t> = RDSL_I64;
template <> inline constexpr rdsl_type type_of<__half> = RDSL_F16;
template <> inline constexpr rdsl_type type_of<__nv_bfloat16> = RDSL_BF16;
template <> inline constexpr rdsl_type type_of<float> = RDSL_F32;
template <> inline constexpr rdsl_type type_of<double> = RDSL_F64;

// Sets one of a kernel's type aliases, as -D does.
template <class T> std::string define(const std::string &alias) {
    return alias + "=" + rdsl_type_layout(type_of<T>)->name;
}

// An array for a kernel, or an i64 value if `data` is null.
struct Argument {
    rdsl_type type;
    char *data;
    size_t item_bytes, bytes, stride_bytes;
    std::vector<int64_t> shape;
    bool is_output;
    int64_t value;
};

template <class T> Argument argument(Array<T> array, std::vector<int64_t> shape, bool is_output) {
    return {type_of<T>,
            reinterpret_cast<char *>(array.data),
            sizeof(T),
            array.size * sizeof(T),
            array.stride * sizeof(T),
            shape,
            is_output,
            0};
}

template <class T> Argument in(Array<T> array) {
    return argument(array, {array.size}, false);
}
template <class T> Argument out(Array<T> array) {
    return argument(array, {array.size}, true);
}
template <class T> Argument out_scalar(Array<T> array) {
    return argument(array, {}, true);
}
inline Argument value(int64_t value) {
    return {RDSL_I64, nullptr, 0, 0, 0, {}, false, value};
}

// Describes what is wrong with one set's outputs, or gives an empty text.
using Check = std::function<std::string(int set)>;

struct Peer {
    std::string name;
    std::function<Call()> prepare; // runs only if peers do
    Check check = nullptr;         // by default the row's
};

// Our time is at most `ratio` times that of a peer, or of the floor.
struct Target {
    std::string against;
    double ratio;
    std::string text;
};

inline const std::string FLOOR = "floor", BEST_PEER = "the best peer";

// Timed as peers are, but never the best one: a kernel tuned for the row, and a sum that is not exact.
inline const std::string BY_HAND = "by_hand", PLAIN_SUM = "plain_sum";

Target at_most(double ratio, const std::string &against);
Target faster(double factor, const std::string &against);

enum class Timing { graph, stream, host };

struct Row {
    double bytes; // that must move; 0 if the row has no floor
    int sets;
    std::string kernel;
    std::vector<std::string> defines;
    std::string settings; // what the workload itself is about, such as a grid; never tuning
    std::vector<Argument> arguments;
    Check check;
    std::vector<Peer> peers;
    Timing timing = Timing::graph;
    int rounds = 1; // the time is given for one round of a call
    bool needs_same_bits = false;
    int reruns = 0;             // more calls, after the timed ones, that must give the same bits too
    double workspace_limit = 0; // in bytes; adds a row

    explicit Row(double bytes, int most_sets = 128)
        : bytes(bytes), sets(int(std::clamp(0x1p29 / bytes, 2.0, device.is_gpu ? most_sets : 2.0))) {}
};

struct Case {
    std::string workload, size;
    std::vector<Target> targets; // none: reported only
    std::function<Row()> make;   // none: the geometric mean of the workload's earlier rows
};

using Cases = std::vector<Case>;

// 2^log items, but few on the CPU device, where only results are checked.
inline int64_t items(int log) {
    return int64_t{1} << (device.is_gpu ? log : std::min(log, 15));
}

// "2^20" for a large power of two, otherwise the digits.
std::string size_name(int64_t size);
