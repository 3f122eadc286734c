"""The shortcuts for a shared divisor and for an item less its maximum must not change a bit."""

import numpy as np
import pytest

import rdslc
from tests.support.programs import DEVICE

DIVISIONS = """
kernel by_total(x: [m, n]f32, d: [m]f32, out y: [m, n]f32) {
    forall r in 0..m {
        var same: max<f32>;
        forall c in 0..n { same <- d[r]; }
        forall c in 0..n { y[r, c] = x[r, c] / same; }
    }
}
kernel strided(x: [n]f32, d: f32, out y: [n / 3]f32) { forall i in 0..n / 3 { y[i] = x[3 * i] / d; } }
kernel by_constants(x: [n]f32, out y: [n]f32, out z: [n]f32) {
    forall i in 0..n { y[i] = x[i] / -8; z[i] = x[i] / 0.0009765625; }
}
kernel twice(x: [n]f32, d: f32, out y: [n]f32) { forall i in 0..n { y[i] = x[i] / d / d; } }
"""
EDGES = np.float32(
    [0, 2**-149, 2**-127, 2**-126, 2**-103, 2**-99, 1, 3, 2**125, 2**127, 3.4e38, np.inf, np.nan]
)


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))


def any_floats(draw, shape):
    return draw.integers(0, 2**32, shape, np.uint32).view(np.float32)


def near_midpoints(draw, rows):
    """Quotients of 24-bit integers that are as close as can be to the middle of two floats."""
    divisors = [int(d) | 1 for d in draw.integers(2**23, 2**24, rows)]
    dividends = [
        [round((pow(d, -1, 2**25) * k % 2**25 | 2**24) * d / 2**25) for k in range(-15, 16, 2)]
        for d in divisors
    ]
    return np.float32(dividends), np.float32(divisors)


def test_a_shared_divisor_rounds_correctly():
    divide, draw = rdslc.compile(DIVISIONS, device=DEVICE).by_total, np.random.default_rng(0)
    edges = np.concatenate([EDGES, -EDGES])
    hard, hard_divisors = near_midpoints(draw, 2000)
    scales = np.exp2(draw.integers(-150, -100, (2000, 1))).astype(np.float32)
    for x, d in [
        (np.tile(np.repeat(edges, 4), (len(edges), 1)), edges),
        (np.tile(edges, (len(edges), 40)), edges),
        (any_floats(draw, (500, 256)), any_floats(draw, 500)),
        (draw.standard_normal((20, 4100), np.float32).clip(0), draw.standard_normal(20, np.float32)),
        (hard, hard_divisors),
        (hard * scales, hard_divisors * np.float32(2**-40)),
    ]:
        with np.errstate(all="ignore"):
            assert_same(divide(x, d), x / d[:, None])


@pytest.mark.parametrize("d", [3, -0.1, 1e-20, 0])
def test_flat_loops_divide_correctly(d):
    module, d = rdslc.compile(DIVISIONS, device=DEVICE), np.float32(d)
    x = any_floats(np.random.default_rng(0), 60003)
    with np.errstate(all="ignore"):
        assert_same(module.twice(x, d), x / d / d)
        assert_same(module.strided(x, d), x[::3] / d)
        assert_same(np.array(module.by_constants(x)), x / np.float32([[-8], [2**-10]]))


# Each leaves `top` after feeding it some of the row. Only the first two feed it every item that is used.
MAXIMA = {
    "every item": ("forall c in 0..n { top <- x[r, c]; } let t = top;", lambda x: x.max(1)),
    "a sequential loop": ("for c in 0..n { top <- x[r, c]; } let t = top;", lambda x: x.max(1)),
    "a shorter range": ("forall c in 0..n - 1 { top <- x[r, c]; } let t = top;", lambda x: x[:, :-1].max(1)),
    "a later start": ("forall c in 1..n { top <- x[r, c]; } let t = top;", lambda x: x[:, 1:].max(1)),
    "a condition": (
        "forall c in 0..n { if c % 2 == 0 { top <- x[r, c]; } } let t = top;",
        lambda x: x[:, ::2].max(1),
    ),
    "a break": (
        "for c in 0..n { top <- x[r, c]; if c == 1 { break; } } let t = top;",
        lambda x: x[:, :2].max(1),
    ),
    "another row": ("forall c in 0..n { top <- x[0, c]; } let t = top;", lambda x: x[[0] * len(x)].max(1)),
    "another value": ("forall c in 0..n { top <- -x[r, c]; } let t = top;", lambda x: (-x).max(1)),
    "an earlier read": ("top <- 0; let t = top; forall c in 0..n { top <- x[r, c]; }", lambda x: 0 * x[:, 0]),
    "an empty loop": (
        "top <- 0; forall k in 0..m - 300 { forall c in 0..n { top <- x[r, c]; } } let t = top;",
        lambda x: 0 * x[:, 0],
    ),
}


@pytest.mark.parametrize("name", MAXIMA)
def test_exp_of_an_item_less_a_maximum(name):
    statements, maximum = MAXIMA[name]
    source = f"""
        kernel shifted(x: [m, n]f32, out y: [m, n]f32) {{
            forall r in 0..m {{
                var top: max<f32>; {statements}
                forall c in 0..n {{ y[r, c] = exp(x[r, c] - t); }}
            }}
        }}
        kernel plain(x: [m, n]f32, out y: [m, n]f32) {{
            forall r in 0..m, c in 0..n {{ y[r, c] = exp(x[r, c]); }}
        }}"""
    module = rdslc.compile(source, device=DEVICE)
    x = np.random.default_rng(0).uniform(-60, 100, (300, 12)).astype(np.float32)
    x[1, 3], x[2, 4], x[3, 5] = -np.inf, np.inf, np.nan
    with np.errstate(all="ignore"):
        below = x - maximum(x)[:, None]
        got, expected = module.shifted(x), np.exp(below.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(got, expected, rtol=3e-7, atol=2**-148)
    assert_same(got, module.plain(below))
