"""The lines of format 2 that a case's runs cannot reach."""

import numpy as np
import pytest

import rdslc
from tests.support.programs import DEVICE, ROOT

RELEASE = ROOT / "tests/frozen/1.1.0"


def test_a_strided_view():
    x = np.arange(24, dtype=np.float16).reshape(4, 6)[::2, 1:4]
    y, _ = rdslc.load(RELEASE / "parameters.ptx", device=DEVICE).scaled(x)
    assert np.array_equal(y, 2 * x)


def test_a_fault_names_the_import_and_its_caller():
    halve = rdslc.load(RELEASE / "parameters.ptx", device=DEVICE).halve
    with pytest.raises(rdslc.Fault, match=r"(?s)imports/checked\.rdsl:2:.*parameters\.rdsl:19:"):
        halve([np.array([2, 3], np.int32)])


def test_rows_that_a_cluster_holds():
    """Always on the CPU device, as the GPU at hand may be older than the module."""
    x = np.random.default_rng(1).integers(-1000, 1000, (2, 65536), dtype=np.int32)
    y = rdslc.load(RELEASE / "sm_90/clusters.ptx", device="cpu,arch=90").below_top(x)
    assert np.array_equal(y, x.max(axis=1, keepdims=True) - x)
