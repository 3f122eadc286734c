"""The PTX has no loop with two ways in, as the assembler may leave a warp's lanes apart in one."""

import re

import pytest


def loops_and_jumps(ptx):
    """Each as a pair of lines, from and to."""
    lines = ptx.splitlines()
    labels = {line[:-1]: at for at, line in enumerate(lines) if line.endswith(":")}
    branches = ((at, re.search(r"\bbra\S* (\w+);", line)) for at, line in enumerate(lines))
    jumps = [(at, labels[branch[1]]) for at, branch in branches if branch]
    return [(at, to) for at, to in jumps if to < at], jumps


@pytest.mark.parametrize("sample", ["conjugate_gradients", "pagerank_threads", "radix_sort"])
@pytest.mark.parametrize("settings", [[], ["--set", "size_limit=1000"]], ids=["whole", "sliced"])
def test_a_resumed_launch_enters_loops_at_their_tops(rdslc, sample, settings):
    loops, jumps = loops_and_jumps(rdslc(f"samples/{sample}.rdsl", *settings, "-o", "-").stdout)
    assert loops
    for end, top in loops:
        assert not [(at, to) for at, to in jumps if top < to <= end and not top <= at <= end]
