"""Exact sums of f64s by group, against math.fsum, for numbers in and around the window that a bin keeps."""

import math

import numpy as np
import pytest

import rdslc
from tests.support.programs import DEVICE

SOURCE = """
kernel sums(group: [n]i32, x: [n]f64, out total: [k]exact_sum<f64>, out count: [k]sum<i32>) {
    forall i in 0..n { total[group[i]] <- x[i]; count[group[i]] <- 1; }
}
"""
ITEMS = 40_000
EXPONENTS = {
    "close": (-3, 3),
    "a window's width": (-90, 90),
    "all": (-1074, 1000),
    "subnormal": (-1074, -1000),
    "huge": (940, 1008),
}


@pytest.fixture(scope="module")
def sums():
    return rdslc.compile(SOURCE, device=DEVICE).sums


def check(sums, group, x, groups):
    total, count = sums(group, x, k=groups)
    np.testing.assert_array_equal(total, [math.fsum(x[group == g]) for g in range(groups)])
    np.testing.assert_array_equal(count, np.bincount(group, minlength=groups))


@pytest.mark.parametrize("groups", [1, 8, 100, 1200, 3000])
@pytest.mark.parametrize("exponents", EXPONENTS.values(), ids=EXPONENTS)
def test_numbers_of_any_size_and_sign(sums, groups, exponents):
    rng = np.random.default_rng(groups)
    x = np.ldexp(rng.uniform(-1, 1, ITEMS), rng.integers(*exponents, ITEMS))
    x[rng.random(ITEMS) < 0.1] = 0
    check(sums, rng.integers(groups, size=ITEMS, dtype=np.int32), x, groups)


@pytest.mark.parametrize("sign", [1, -1])
def test_full_digits_carry_at_each_alignment(sums, sign):
    group = np.arange(ITEMS, dtype=np.int32) % 40
    check(sums, group, np.ldexp(sign * (2.0**53 - 1), group), 40)


def test_infinities_and_nans_pass_the_window(sums):
    group, x = np.arange(ITEMS, dtype=np.int32) % 20, np.full(ITEMS, 1e303)
    x[[0, 1, ITEMS - 18, ITEMS - 17]] = np.inf, np.nan, -np.inf, np.nan
    check(sums, group, x, 20)
