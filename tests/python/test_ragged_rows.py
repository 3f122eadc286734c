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
kernel segments(x: [n]i32, offsets: [m + 1]i32, out y: [m]i32) {
    forall s in 0..m {
        var total: sum<i32>;
        forall i in offsets[s]..offsets[s + 1] { total <- x[i]; }
        y[s] = total;
    }
}"""


def some_lengths(draw, kind, count=1_100_003):
    skewed = np.minimum(draw.random(count) ** -0.8, 9999).astype(int) - draw.integers(0, 2, count)
    return {"tiny": draw.integers(0, 3, count), "even": np.full(count, 5), "skewed": skewed, "sorted": np.sort(skewed)}[kind]


@pytest.mark.parametrize("kind", ["tiny", "even", "skewed", "sorted"])
def test_a_million_short_segments_and_a_few_long_ones(kind):
    module, draw = rdslc.compile(SHORT, device=DEVICE), np.random.default_rng(0)
    lengths = some_lengths(draw, kind)
    lengths[[5, 900_000, -1]] = 40, 70_000, 600
    offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    x = draw.integers(-99, 99, offsets[-1], np.int32)
    assert "several batches" in module.segments.explain(x, offsets)
    np.testing.assert_array_equal(module.segments(x, offsets), np.diff(np.append(0, x.cumsum())[offsets]))
    for wrong in (-(2**31), 2**31 - 1):
        offsets[1_000_032] = wrong
        with pytest.raises(rdslc.Fault, match="out of range for 'x'"):
            module.segments(x, offsets)


@pytest.mark.parametrize("length", [3, 40, 600])
def test_a_turn_of_ranges_that_are_all_alike(length):
    """Ranges may overlap, so the array need not be long. Each is counted once, whatever its place in its turn."""
    source = """kernel widest(x: [n]i32, first: [m]i32, length: [m]i32, inout y: [m]i64) {
        forall s in 0..m {
            var best: argmax<i32>;
            forall i in first[s]..first[s] + length[s] { best <- (x[i], i); }
            y[s] += best.index + 2;
        }
    }"""
    count, x = 1_081_600, np.arange(4_000_000, dtype=np.int32)
    first = np.arange(count, dtype=np.int32)
    lengths, y = np.where(first % (count // 8) < 64, length, 0).astype(np.int32), np.zeros(count, np.int64)
    rdslc.compile(source, device=DEVICE).widest(x, first, lengths, y)
    np.testing.assert_array_equal(y, np.where(lengths, first + length + 1, 1))
