"""Inner ranges that move with the loops around them, against NumPy: blocks, bands and triangles."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rdslc
from tests.support.programs import DEVICE

SOURCE = """
kernel below_block(x: [m, n]i32, size: i64, out y: [m, n]i32) {
    forall r in 0..m, block in 0..(n + size - 1) / size {
        var top: max<i32>;
        forall c in block * size..min(n, (block + 1) * size) { top <- x[r, c]; }
        forall c in block * size..min(n, (block + 1) * size) { y[r, c] = top - x[r, c]; }
    }
}
kernel below_band(x: [n, n]i32, reach: i64, out y: [n, n]i32) {
    forall r in 0..n {
        var top: max<i32>;
        forall c in max(r - reach, 0)..min(r + reach + 1, n) { top <- x[r, c]; }
        forall c in max(r - reach, 0)..min(r + reach + 1, n) { y[r, c] = top - x[r, c]; }
    }
}
kernel tiles(x: [m, n]i32, size: i64, out y: [(m + size - 1) / size, (n + size - 1) / size]sum<i32>) {
    forall a in 0..(m + size - 1) / size, b in 0..(n + size - 1) / size {
        forall r in a * size..min(m, a * size + size), c in b * size..min(n, b * size + size) {
            y[a, b] <- x[r, c];
        }
    }
}
kernel triangles(x: [m, n, n]i32, out lower: [m]sum<i32>, out upper: [m]sum<i32>) {
    forall s in 0..m, r in 0..n, c in 0..r + 1 { lower[s] <- x[s, r, c]; }
    forall s in 0..m, r in 0..n, c in r + 1..n { upper[s] <- x[s, r, c]; }
}
kernel pairs(x: [k, n]i32, out dot: [k, k]i32) {
    forall a in 0..k, b in a..k {
        var total: sum<i32>;
        forall i in 0..n { total <- x[a, i] * x[b, i]; }
        dot[a, b] = total;
    }
}
kernel best_earlier(x: [k, n]i32, out best: [k]i32) {
    forall a in 0..k {
        var top: max<i32> = -1;
        forall b in 0..a {
            var total: sum<i32>;
            forall i in 0..n { total <- x[a, i] * x[b, i]; }
            top <- total;
        }
        best[a] = top;
    }
}
kernel columns_above(x: [n, n]f32, skip: i64, out y: [n]sum<f32>) {
    forall r in 0..n, c in r + skip..n { y[c] <- x[r, c]; }
}
kernel channels(x: [n]f32, plane: i64, out y: [k]sum<f32>) {
    forall i in 0..n { y[i / plane % k] <- x[i]; }
}
"""


@pytest.fixture(scope="module", params=[{}, {"block_size": 64, "size_limit": 7}], ids=str)
def module(request):
    return rdslc.compile(SOURCE, device=DEVICE, **request.param)


def draw(*shape, dtype=np.int32):
    return np.random.default_rng(shape).integers(100, size=shape).astype(dtype)


@pytest.mark.parametrize("size", [1, 7, 32, 300, 5000])
def test_blocks_with_a_tail(module, size):
    x = draw(3, 1001)
    tops = np.maximum.reduceat(x, np.arange(0, 1001, size), axis=1)
    assert_array_equal(module.below_block(x, size), tops[:, np.arange(1001) // size] - x)


@pytest.mark.parametrize("reach", [-1, 0, 9, 400, 1 << 62])
def test_bands_of_any_reach(module, reach):
    x = draw(70, 70)
    inside = abs(np.subtract.outer(np.arange(70), np.arange(70))) <= reach
    tops = np.where(inside, x, 0).max(1, keepdims=True)
    assert_array_equal(module.below_band(x, reach), np.where(inside, tops - x, 0))


@pytest.mark.parametrize("size", [1, 5, 64, 1 << 40])
def test_tiles_with_tails(module, size):
    x = draw(67, 131)
    rows = np.add.reduceat(x, np.arange(0, 67, size), axis=0)
    assert_array_equal(module.tiles(x, size), np.add.reduceat(rows, np.arange(0, 131, size), axis=1))


@pytest.mark.parametrize("n", [0, 1, 2, 150])
def test_a_batch_of_triangles(module, n):
    x = draw(2, n, n)
    lower, upper = module.triangles(x)
    assert_array_equal([lower, upper], [np.tril(x).sum((1, 2)), np.triu(x, 1).sum((1, 2))])


@pytest.mark.parametrize("shape", [(0, 5), (1, 1), (3, 20001), (70, 128)], ids=str)
def test_a_loop_within_a_triangle_gets_threads(module, shape):
    x = draw(*shape)
    dots = x @ x.T
    assert_array_equal(module.pairs(x), np.triu(dots))
    assert_array_equal(
        module.best_earlier(x), dots.max(1, where=np.tri(len(x), k=-1, dtype=bool), initial=-1)
    )
    assert "in sequence" not in module.pairs.explain(x) + module.best_earlier.explain(x)


@pytest.mark.parametrize("skip", [0, 3, 90, 1 << 62])
def test_columns_of_a_triangle_take_no_atomics(module, skip):
    x = draw(90, 90, dtype=np.float32)
    assert_array_equal(module.columns_above(x, skip), np.triu(x, min(skip, 90)).sum(0))
    assert "same bits: yes" in module.columns_above.explain(x, skip)


@pytest.mark.parametrize(("n", "plane"), [(6000, 100), (6001, 7), (5, 9)])
def test_whole_channels_of_a_flattened_batch_take_no_atomics(module, n, plane):
    x = draw(n, dtype=np.float32)
    assert_array_equal(module.channels(x, plane, k=6), np.bincount(np.arange(n) // plane % 6, x, 6))
    assert n % plane or "same bits: yes" in module.channels.explain(x, plane, k=6)
