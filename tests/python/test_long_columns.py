"""Columns that are long enough to go in wide strips, whole sectors or not, against NumPy."""

import numpy as np
import pytest

import rdslc
from tests.support.programs import DEVICE

SOURCE = """
type T = i16 | i32 | i64;
kernel centred(x: [b, m, n]T, out y: [b, m, n]T) {
    forall s in 0..b, c in 0..n {
        var least: min<T>;
        forall r in 0..m { least <- x[s, r, c]; }
        forall r in 0..m { y[s, r, c] = T(x[s, r, c] - least); }
    }
}
kernel totals(x: [b, m, n]T, weight: [m]T, out y: [b, n]i64) {
    forall s in 0..b, c in 0..n {
        var total: sum<i64>;
        forall r in 0..m { total <- i64(x[s, r, c]) * i64(weight[r]); }
        y[s, c] = total;
    }
}"""


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
@pytest.mark.parametrize("shape", [(2, 2049, 19), (1, 2100, 265), (1, 2049, 34), (1, 8193, 80)])
def test_every_column_of_every_strip(shape, dtype):
    module, draw = rdslc.compile(SOURCE, device=DEVICE), np.random.default_rng(0)
    x, weight = (draw.integers(-9999, 9999, size, dtype) for size in (shape, shape[1]))
    np.testing.assert_array_equal(module.centred(x), x - x.min(1, keepdims=True))
    np.testing.assert_array_equal(module.totals(x, weight), np.einsum("smn,m->sn", x, weight, dtype=np.int64))
