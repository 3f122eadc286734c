#include "tests/bench/harness/row.h"

#include <sstream>

namespace {

std::string number(double value) {
    std::ostringstream text;
    text << value;
    return text.str();
}

} // namespace

Target at_most(double ratio, const std::string &against) {
    return {against, ratio, "at most " + number(ratio) + " x " + against};
}

Target faster(double factor, const std::string &against) {
    return {against, 1 / factor, number(factor) + " x faster than " + against};
}

std::string size_name(int64_t size) {
    bool is_large_power = size > 4096 && (size & (size - 1)) == 0;
    return is_large_power ? "2^" + std::to_string(__builtin_ctzll(size)) : std::to_string(size);
}
