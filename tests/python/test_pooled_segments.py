"""Segments that are reduced to a few numbers, and then again for each column, against NumPy."""

import warnings
from itertools import pairwise

import numpy as np
import pytest

import rdslc
from tests.support.programs import DEVICE

SOURCE = """
kernel pool(x: [n, d]f32, score: [n]f32, at: [m + 1]i32, out y: [m, d]f32) {
    forall s in 0..m {
        var top: max<f32>;
        forall i in at[s]..at[s + 1] { top <- score[i]; }
        var mass: sum<f32>;
        forall i in at[s]..at[s + 1] { mass <- exp(score[i] - top); }
        GUARD {
            forall c in 0..d {
                var mixed: sum<f32>;
                forall i in at[s]..at[s + 1] { mixed <- exp(score[i] - top) / mass * x[i, c]; }
                y[s, c] = mixed;
            }
        }
    }
}
"""


@pytest.fixture(scope="module", params=["", "if mass > 0"], ids=["plain", "guarded"])
def pool(request):
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # such as that a loop runs in sequence
        return rdslc.compile(SOURCE.replace("GUARD", request.param), device=DEVICE).pool


@pytest.mark.parametrize("width", [1, 13, 64])
def test_softmax_pooling(pool, width):
    rng = np.random.default_rng(width)
    at = np.cumsum([0, 0, *rng.integers(0, 20, 40), 3000, 1, 0], dtype=np.int32)
    x, score = rng.standard_normal((at[-1], width), np.float32), rng.standard_normal(at[-1], np.float32)
    weights = np.exp(score.astype(np.float64))
    expected = [weights[a:b] / weights[a:b].sum() @ x[a:b] for a, b in pairwise(at)]
    np.testing.assert_allclose(pool(x, score, at), expected, atol=1e-5)


def test_a_segment_past_the_end_is_a_fault(pool):
    with pytest.raises(rdslc.Fault, match="is out of range for"):
        pool(np.ones((5, 4), np.float32), np.ones(5, np.float32), np.array([0, 2, 6], np.int32))
