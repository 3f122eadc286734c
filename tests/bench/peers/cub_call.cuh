#pragma once

#include "tests/bench/peers/peers.h"

#include <cub/version.cuh>

static_assert(CUB_VERSION >= 300600, "CUB 3.6 or newer is needed: set CCCL to its include folder");

// Wraps one of CUB's two-step calls, given as step(storage, bytes, set).
template <class Step> Call cub_call(Step step) {
    size_t bytes = 0;
    check(step(nullptr, bytes, 0));
    void *storage = allocate(bytes);
    return [=](int set) mutable { check(step(storage, bytes, set)); };
}
