"""Rows that are gathered or lie in a ragged range, and ranges so short that a warp takes several batches."""

import numpy as np
import pytest

import rdslc
from tests.support.programs import DEVICE

ROWS = """
type T = u8 | i16 | f16 | f32 | i64 | f64;
kernel bags(offsets: [m + 1]i32, index: [n]i32, table: [rows, d]T strided, bias: [d]T, out y: [m, d]T) {
    forall s in 0..m, c in 0..d {
        var total: sum<f64>;
        forall i in offsets[s]..offsets[s + 1] {
            if index[i] >= 0 { total <- f64(table[index[i], c]); }
            if c % 3 == 0 { total <- 1; }
        }
        y[s, c] = offsets[s] < offsets[s + 1] ? T(total) : bias[c];
    }
}
kernel subtract_least(offsets: [m + 1]i32, inout x: [n, d]T) {
    forall s in 0..m, c in 0..d {
        var least: min<f64>;
        forall i in offsets[s]..offsets[s + 1] { least <- f64(x[i, c]); }
        forall i in offsets[s]..offsets[s + 1] { x[i, c] = T(f64(x[i, c]) - least); }
    }
}"""
TYPES = [np.uint8, np.int16, np.float16, np.float32, np.int64, np.float64]
OFFSETS = np.int32([0, 0, 1, 4, 12, 21, 21, 120, 123])


def shifted(array, by):
    """The same items, so many past an aligned address."""
    room = np.zeros(array.size + by, array.dtype)
    room[by:] = array.ravel()
    return room[by:].reshape(array.shape)


@pytest.mark.parametrize("device", [DEVICE, "cpu,check=true"])
@pytest.mark.parametrize("dtype", TYPES)
def test_bags_of_any_width_and_alignment(dtype, device):
    module, draw = rdslc.compile(ROWS, device=device), np.random.default_rng(0)
    index = draw.integers(-1, 9, OFFSETS[-1], np.int32)
    for width, by, pitch in [(8, 0, 8), (72, 0, 80), (72, 1, 72), (72, 0, 73), (70, 0, 70), (264, 0, 264)]:
        table = shifted(draw.integers(0, 2, (9, pitch)).astype(dtype), by)[:, :width]
        bias = shifted(draw.integers(0, 99, width).astype(dtype), by)
        rows = np.where(index[:, None] >= 0, table[index], 0) + (np.arange(width) % 3 == 0)
        expected = [bag.sum(0) if len(bag) else bias for bag in np.split(rows, OFFSETS[1:-1])]
        np.testing.assert_array_equal(module.bags(OFFSETS, index, table, bias), expected)


@pytest.mark.parametrize("device", [DEVICE, "cpu,check=true"])
@pytest.mark.parametrize("dtype", TYPES)
def test_segments_of_rows_in_place(dtype, device):
    module, draw = rdslc.compile(ROWS, device=device), np.random.default_rng(0)
    for width, by in [(40, 0), (40, 1), (13, 0)]:
        x = shifted(draw.integers(0, 99, (OFFSETS[-1], width)).astype(dtype), by)
        expected = np.concatenate([rows - rows.min(0) for rows in np.split(x, OFFSETS[1:-1]) if len(rows)])
        module.subtract_least(OFFSETS, x)
        np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("by", [0, 1])
def test_a_gathered_row_beside_stores_along_a_third_axis(by):
    source = """
        kernel scaled(index: [m]i32, table: [rows, d]f32, x: [m, d, 16]f32, out y: [m, d, 16]f32,
                      out totals: [m, d]f32) {
            forall r in 0..m, c in 0..d {
                forall k in 0..16 { y[r, c, k] = table[index[r], c] + f32(k); }
                var total: sum<f32>;
                forall k in 0..16 { total <- x[r, c, k]; }
                totals[r, c] = total;
            }
        }"""
    index, table = np.int32([2, 0, 2, 1] * 13), np.arange(24, dtype=np.float32).reshape(3, 8)
    y, _ = rdslc.compile(source, device=DEVICE).scaled(
        index, shifted(table, by), np.ones((52, 8, 16), np.float32)
    )
    np.testing.assert_array_equal(y, table[index][:, :, None] + np.arange(16))


def test_a_row_out_of_range_is_a_fault():
    module, table = rdslc.compile(ROWS, device=DEVICE), np.ones((9, 16), np.float32)
    with pytest.raises(rdslc.Fault, match="index 9 is out of range for dimension 1 of 'table'"):
        module.bags(np.int32([0, 3]), np.int32([8, 9, 0]), table, table[0])


def test_whole_vectors_are_read_at_once():
    bags, offsets = rdslc.compile(ROWS, device=DEVICE).bags, np.int32([0, 1])
    for width, words in [(16, "in vectors of 16 bytes"), (15, "an item at a time")]:
        table = np.ones((2, width), np.float16)
        assert f"table is read {words}" in str(bags.explain(offsets, offsets, table, table[0]))


SHORT = """
type Total = sum<f32>;
kernel segments(x: [n]f32, offsets: [m + 1]i32, inout y: [m]f32) {
    forall s in 0..m {
        var total: Total;
        forall i in offsets[s]..offsets[s + 1] { total <- x[i]; }
        y[s] += total + 1;
    }
}"""
COUNT = 1_100_003


def some_lengths(draw, kind):
    skewed = np.minimum(draw.random(COUNT) ** -0.5, 9999).astype(int) - draw.integers(0, 2, COUNT)
    return {
        "tiny": draw.integers(0, 3, COUNT),
        "even": np.full(COUNT, 2),
        "skewed": skewed,
        "sorted": np.sort(skewed),
    }[kind]


@pytest.mark.parametrize("kind", ["tiny", "even", "skewed", "sorted"])
@pytest.mark.parametrize(
    ("total", "words"), [("sum<f32>", "takes several batches"), ("exact_sum<f32>", "sorts several")]
)
def test_each_of_a_million_short_segments_is_taken_once(total, words, kind):
    kernel, draw = (
        rdslc.compile(SHORT, defines={"Total": total}, device=DEVICE).segments,
        np.random.default_rng(0),
    )
    lengths = some_lengths(draw, kind)
    lengths[[5, 900_000, -1]] = 40, 70_000, 600
    offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    x, y = draw.integers(-99, 99, offsets[-1]), np.zeros(COUNT, np.float32)
    assert words in kernel.explain(np.float32(x), offsets, y)
    kernel(np.float32(x), offsets, y)
    np.testing.assert_array_equal(y, np.diff(np.append(0, x.cumsum())[offsets]) + 1)
    offsets[1_000_032] = 2**31 - 1 if kind == "tiny" else -(2**31)
    with pytest.raises(rdslc.Fault, match="out of range for 'x'"):
        kernel(np.float32(x), offsets, y)
