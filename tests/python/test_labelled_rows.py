"""Long rows that read a label, skip some rows or update in place are still shared among blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rdslc
from tests.support.programs import DEVICE

SOURCE = """
kernel in_place(inout x: [m, n]f32, label: [m]i32, out loss: [m]f32) {
    forall r in 0..m {
        if label[r] < 0 {
            loss[r] = 0;
            forall c in 0..n { x[r, c] = 0; }
            continue;
        }
        var top: max<f32>;
        forall c in 0..n { top <- x[r, c]; }
        var mass: sum<f32>;
        forall c in 0..n { mass <- exp(x[r, c] - top); }
        loss[r] = top + log(mass) - x[r, label[r]];
        forall c in 0..n { x[r, c] = exp(x[r, c] - top) / mass - f32(c == label[r]); }
    }
}
kernel skipping(x: [m, n]f32, label: [m]i32, out loss: [m]f32) {
    forall r in 0..m {
        loss[r] = 0;
        if label[r] < 0 { continue; }
        var top: max<f32>;
        forall c in 0..n { top <- x[r, c]; }
        var mass: sum<f32>;
        forall c in 0..n { mass <- exp(x[r, c] - top); }
        loss[r] = top + log(mass) - x[r, label[r]];
    }
}
"""


@pytest.fixture(scope="module")
def modules():
    """The second has no clusters."""
    return [rdslc.compile(SOURCE, device=device) for device in (DEVICE, "cpu,arch=75")]


@pytest.mark.parametrize("width", [5, 1001, 32000, 50257, 300000])
def test_cross_entropy(modules, width):
    x = np.random.default_rng(width).normal(size=(3, width)).astype(np.float32)
    label = np.int32([width - 1, -100, 2])
    kept = label >= 0
    mass = np.exp(x, dtype=float).sum(1)
    loss = kept * (np.log(mass) - x[range(3), label % width])
    gradient = kept[:, None] * (np.exp(x, dtype=float) / mass[:, None] - (np.arange(width) == label[:, None]))
    results = [(*module.in_place(x.copy(), label), module.skipping(x, label)) for module in modules]
    for got, other, expected in zip(*results, (gradient, loss, loss), strict=True):
        assert_allclose(got, expected, rtol=1e-5)
        assert_array_equal(got, other)


def test_clusters_hold_them():
    module = rdslc.compile(SOURCE, device="cpu,arch=90")
    for kernel in module.in_place, module.skipping:
        assert "a cluster" in kernel.explain(np.zeros((2, 65536), np.float32), np.int32([0, 1]))
