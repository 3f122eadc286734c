"""Nests of more levels than the passes study."""

import numpy as np
import pytest

import rdslc
from tests.support.programs import DEVICE

LEVELS, LONG_EVERY = 150, 50


def deep_source(keywords):
    """Each level adds its own item to the total of the levels within it."""
    heads = tails = ""
    for level in range(LEVELS):
        end = "one" if level % LONG_EVERY else "n"
        heads += f"var s{level}: sum<i64>; {keywords[level % 2]} i{level} in 0..{end} {{\n"
        heads += f"s{level} <- x[i{level} + shift];\n"
        tails = f"}} {f's{level - 1}' if level else 'total'} <- s{level};\n{tails}"
    return f"kernel deep(x: [n]i32, one: i64, shift: i64, out total: sum<i64>) {{\n{heads}{tails}}}"


@pytest.mark.filterwarnings("ignore:(?s).*runs in sequence")
@pytest.mark.parametrize("keywords", [("forall", "forall"), ("forall", "for"), ("for", "for")], ids="-".join)
def test_a_deep_nest_gives_its_sum_and_checks_its_indices(keywords):
    deep = rdslc.compile(deep_source(keywords), device=DEVICE).deep
    x = [3, -7, 11]
    expected = 0
    for level in reversed(range(LEVELS)):
        expected = sum(item + expected for item in (x[:1] if level % LONG_EVERY else x))
    assert deep(np.array(x, np.int32), 1, 0) == expected
    with pytest.raises(rdslc.Fault, match="index 3 "):
        deep(np.array(x, np.int32), 1, 1)
