"""Kernels with more planned values than a launch has arguments, so that the device works some out."""

import numpy as np
import pytest

import rdslc
from tests.support.programs import DEVICE

SIDE = 15


@pytest.fixture(scope="module")
def stencil():
    taps = " + ".join(f"{i - j} * x[(r + {i}) * w + c + {j}]" for i, j in np.ndindex(SIDE, SIDE))
    return rdslc.compile(
        f"kernel f(x: [n]i32, w: i64, out y: [h, w - {SIDE - 1}]i32) {{"
        f" forall r in 0..h, c in 0..w - {SIDE - 1} {{ y[r, c] = {taps}; }} }}",
        device=DEVICE,
    ).f


def test_a_stencil_of_hundreds_of_taps(stencil):
    x = np.random.default_rng(0).integers(100, size=(30, 41), dtype=np.int32)
    windows = np.lib.stride_tricks.sliding_window_view(x, (SIDE, SIDE))
    weights = np.subtract.outer(range(SIDE), range(SIDE))
    np.testing.assert_array_equal(stencil(x.ravel(), 41, h=16), (windows * weights).sum((2, 3)))


def test_its_last_tap_is_still_checked(stencil):
    with pytest.raises(rdslc.Error, match=rf"index {30 * 41 - 1} .*'x'"):
        stencil(np.zeros(30 * 41 - 1, np.int32), 41, h=16)


@pytest.mark.parametrize("settings", [{}, {"use_cooperative": False}], ids=str)
def test_nests_with_sizes_of_their_own(settings):
    nests = range(40)
    parameters = ", ".join(f"x{k}: [m{k}, n{k}]i32, out y{k}: [n{k}]i32" for k in nests)
    nest = "forall c in 0..n# { var t: sum<i32>; forall r in 0..m# { t <- x#[r, c]; } y#[c] = t; }"
    source = f"kernel f({parameters}) {{ {''.join(nest.replace('#', str(k)) for k in nests)} }}"
    arrays = [np.arange(k % 7 * k, dtype=np.int32).reshape(k % 7, k) for k in nests]
    for x, y in zip(arrays, rdslc.compile(source, device=DEVICE, **settings).f(*arrays), strict=True):
        np.testing.assert_array_equal(y, x.sum(0))


@pytest.mark.parametrize("n", [-(2**63), -300, 0, 299, 2**63 - 1])
def test_quotients_and_shifts_keep_their_meaning(n):
    """The divisors include -1, and the counts pass 63."""
    divisors = [*range(-300, 0), *range(1, 20)]
    body = "".join(
        f"y[{k}, 0] = n / (m + {d}); y[{k}, 1] = n % (m + {d}); y[{k}, 2] = n >> (m + {k % 80});"
        for k, d in enumerate(divisors)
    )
    kernel = rdslc.compile(f"kernel f(n: i64, m: i64, out y: [319, 3]i64) {{ {body} }}", device=DEVICE).f
    for k, (d, (quotient, remainder, shifted)) in enumerate(
        zip(divisors, kernel(n, 0).tolist(), strict=True)
    ):
        exact = abs(n) // abs(d) * (1 if (n < 0) == (d < 0) else -1)
        assert (quotient % 2**64, remainder, shifted) == (exact % 2**64, n - exact * d, n >> k % 80)
