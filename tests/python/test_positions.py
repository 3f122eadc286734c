"""A thread picks the best item of a tile before it compares indices. NumPy has our rules for ties and NaN."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rdslc
from tests.support.programs import DEVICE

SOURCE = """
kernel rows(x: [m, n]f32, out at: [m]i64) {
    forall r in 0..m {
        var best: argmax<f32>;
        forall c in 0..n { best <- (x[r, c], c); }
        at[r] = best.index;
    }
}
kernel columns(x: [m, n]f32, out at: [n]i64) {
    forall c in 0..n {
        var best: argmin<f32>;
        forall r in 0..m { best <- (x[r, c], r + 5); }
        at[c] = best.index;
    }
}
kernel segments(x: [n]f32, offsets: [m + 1]i32, out at: [m]i64) {
    forall s in 0..m {
        var best: argmax<f32>;
        forall i in offsets[s]..offsets[s + 1] { best <- (x[i], i); }
        at[s] = best.index;
    }
}
"""


@pytest.fixture(scope="module")
def module():
    return rdslc.compile(SOURCE, device=DEVICE)


def draw(*shape):
    """Few values, so that most ranges have ties. Some have only an infinity, and some a NaN."""
    values = np.float32([-np.inf, -1, 2, np.inf, np.nan])
    x = np.random.default_rng(shape).choice(values, shape, p=[0.6, 0.3, 0.09, 0.009, 0.001])
    x[:2] = -np.inf
    return x


@pytest.mark.parametrize("width", [1, 3, 4, 7, 16, 37, 64, 1001, 4096, 70001])
def test_rows_and_columns(module, width):
    x = draw(max(20000 // width, 3), width)
    assert_array_equal(module.rows(x), x.argmax(1))
    for matrix in -x, np.ascontiguousarray(-x.T):
        assert_array_equal(module.columns(matrix), matrix.argmin(0) + 5)


@pytest.mark.parametrize("longest", [2, 9, 40, 700, 20000])
def test_segments(module, longest):
    lengths = np.random.default_rng(longest).integers(longest + 1, size=60000 // longest)
    offsets = np.cumsum([1, *lengths], dtype=np.int32)
    x = draw(offsets[-1])
    expected = [begin + x[begin:end].argmax() if end > begin else -1 for begin, end in pairwise(offsets)]
    assert_array_equal(module.segments(x, offsets), expected)
