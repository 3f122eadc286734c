"""Groups that data picks: users' reducers, field by field and under locks, and exact sums."""

import numpy as np
import pytest

import rdslc
from tests.support.programs import DEVICE

SOURCE = """
struct Summary { items: i32, total: f32, low: f64, bits: u64, all: bool }
reducer summary(a: Summary, b: Summary) -> Summary commutative identity Summary(-7, 9, 5, 3, false) {
    var both = a;
    both.items += b.items;
    return Summary(both.items, b.total + a.total, min(a.low, b.low), a.bits | b.bits, a.all && b.all);
}
struct Peak { height: i32, items: i32, total: i64 }
reducer peak(a: Peak, b: Peak) -> Peak commutative identity Peak(-1, 0, 0) {
    if a.height != b.height { return a.height > b.height ? a : b; }
    return Peak(a.height, a.items + b.items, a.total + b.total);
}

kernel summaries(key: [n]i32, x: [n]f32, k: i64, out y: [k]summary) {
    forall i in 0..n { y[key[i]] <- Summary(1, x[i], f64(x[i]), u64(1) << u64(i % 64), x[i] > 2); }
}
kernel peaks(key: [n]i32, height: [n]i32, k: i64, rounds: i64, out y: [k]peak, out again: [k]peak) {
    forall i in 0..n { y[key[i]] <- Peak(height[i], 1, i); }
    for round in 0..rounds {
        forall i in 0..n { again[key[i]] <- Peak(height[i], 1, i); }
    }
}
"""

SETTINGS = [
    {},
    {"device": "cpu,arch=90"},
    {"grid_size": 37, "block_size": 64},
    {"size_limit": 30000},
]
GROUPS = [1, 7, 1000, 3000, 40000]


@pytest.fixture(scope="module", params=SETTINGS, ids=str)
def module(request):
    return rdslc.compile(SOURCE, **{"device": DEVICE} | request.param)


def keys(k, count=100003):
    return np.random.default_rng(k).integers(k, size=count, dtype=np.int32)


@pytest.mark.parametrize("k", GROUPS)
def test_fields_are_joined_one_by_one_and_an_unfed_group_is_the_identity(module, k):
    key = keys(k)
    x = np.random.default_rng(1).integers(100, size=len(key)).astype(np.float32)
    y = module.summaries(key, x, k + 1)
    counts = np.bincount(key, minlength=k + 1)
    low, bits = np.full(k + 1, np.inf), np.zeros(k + 1, np.uint64)
    np.minimum.at(low, key, x)
    np.bitwise_or.at(bits, key, np.uint64(1) << (np.arange(len(key), dtype=np.uint64) % np.uint64(64)))
    assert y.items.tolist() == np.where(counts, counts, -7).tolist()
    assert y.total.tolist() == np.where(counts, np.bincount(key, x, k + 1), 9).tolist()
    assert y.low.tolist() == np.where(counts, low, 5).tolist()
    assert y.bits.tolist() == np.where(counts, bits, np.uint64(3)).tolist()
    assert y.all.tolist() == ((counts > 0) & (low > 2)).tolist()


def test_a_field_that_is_added_keeps_the_sign_of_zero_and_tiny_numbers(module):
    tiny = np.float32(1e-45)
    x = np.array([-0.0, -0.0, -0.0, 0.0, 1, -1, tiny, tiny], np.float32)
    total = module.summaries(np.arange(8, dtype=np.int32) // 2, x, 4).total
    assert total.tobytes() == np.array([-0.0, 0.0, 0.0, tiny + tiny], np.float32).tobytes()


@pytest.mark.parametrize("k", GROUPS)
def test_fields_that_depend_on_each_other_are_joined_together(module, k):
    key = keys(k)
    height = np.random.default_rng(2).integers(3, size=len(key), dtype=np.int32)
    top = np.full(k + 1, -1)
    np.maximum.at(top, key, height)
    (at,) = np.nonzero(height == top[key])
    for y, times in zip(module.peaks(key, height, k + 1, 2), (1, 2), strict=True):
        assert y.height.tolist() == top.tolist()
        assert y.items.tolist() == (times * np.bincount(key[at], minlength=k + 1)).tolist()
        assert y.total.tolist() == (times * np.bincount(key[at], at, k + 1)).tolist()


def test_blocks_join_their_tables_without_a_race():
    checked = rdslc.compile(SOURCE, device="cpu,check=true", block_size=64, grid_size=37)
    key = keys(50, 20000)
    y, again = checked.peaks(key, np.zeros_like(key), 50, 3)
    assert y.items.tolist() == np.bincount(key).tolist()
    assert again.items.tolist() == (3 * np.bincount(key)).tolist()


@pytest.mark.parametrize("k", [5, 600, 4096])
def test_exact_sums_in_groups_cancel_to_the_last_bit(k):
    source = """kernel cancel(key: [2, n]i32, x: [2, n]f32, rest: [k]f32, out y: [k]exact_sum<f32>) {
        forall i in 0..n { y[key[0, i]] <- x[0, i]; }
        forall i in 0..n { y[key[1, i]] <- x[1, i]; }
        forall g in 0..k { y[g] <- rest[g]; }
    }"""
    draw, count = np.random.default_rng(k), 600000
    key = np.where(draw.random(count) < 0.5, 1, keys(k, count))
    exponents = draw.choice([0, -14, -100, 90], count, p=[0.8, 0.198, 0.0019, 0.0001])
    x = np.ldexp(1 + draw.random(count), exponents).astype(np.float32)
    order, rest = draw.permutation(count), np.ldexp(draw.random(k), -120).astype(np.float32)
    cancel = rdslc.compile(source, device=DEVICE, grid_size=2).cancel
    y = cancel(np.stack([key, key[order]]), np.stack([x, -x[order]]), rest)
    assert y.tobytes() == rest.tobytes()


def test_exact_sums_in_many_groups_carry_past_the_largest_float_and_keep_infinities():
    source = """kernel sums(key: [n]i32, x: [n]f32, k: i64, out y: [k]exact_sum<f32>) {
        forall i in 0..n { y[key[i]] <- x[i]; }
    }"""
    largest, least = np.finfo(np.float32).max, np.finfo(np.float32).smallest_subnormal
    groups = [
        ([largest] * 20000 + [least] + [-largest] * 20000, least),
        ([-largest] * 3, -np.inf),
        ([1, np.inf, -largest], np.inf),
        ([np.inf, 2, -np.inf], np.nan),
        ([-1.5, least, 1], -0.5),
    ]
    key = np.repeat(np.arange(len(groups), dtype=np.int32), [len(items) for items, _ in groups])
    x = np.concatenate([np.float32(items) for items, _ in groups])
    y = rdslc.compile(source, device=DEVICE).sums(key, x, 1000)
    np.testing.assert_array_equal(y, np.float32([total for _, total in groups] + [0] * 995))
