"""What ptxas keeps in local memory."""

import re
import subprocess

import pytest

from tests.support.programs import BUILD, ROOT, need_program, run

DEFAULT_STACK_BYTES = 1024


def local_bytes(folder, source, arch):
    """Gives each entry's stack frame, and what it spills."""
    need_program("ptxas")
    module = folder / "module.ptx"
    run(BUILD / "rdslc", ROOT / source, "--arch", arch, "-o", module)
    words = ["ptxas", "-v", "-arch", arch, "-o", folder / "module.cubin", module]
    report = subprocess.run(words, check=True, capture_output=True, text=True).stderr
    found = re.findall(r"Function properties for (\S+)\s+(\d+) bytes stack frame, (\d+) bytes spill", report)
    assert found
    return [(entry, int(frame), int(spilled)) for entry, frame, spilled in found]


@pytest.mark.parametrize("source", ["tests/runtime/crowded.rdsl", "samples/exact_groups.rdsl"])
def test_exact_sums_fit_the_default_stack(tmp_path, source):
    """A larger frame makes the driver take hundreds of MiB for as long as the context lives."""
    entries = local_bytes(tmp_path, source, "sm_90")
    assert [entry for entry, frame, _ in entries if frame > DEFAULT_STACK_BYTES] == []


def test_a_reducers_array_needs_no_frame(tmp_path):
    assert local_bytes(tmp_path, "tests/cases/flat/matrix_product.rdsl", "sm_90") == [("rdsl_chain", 0, 0)]


@pytest.mark.parametrize(
    ("source", "arch", "allowed"),
    [
        ("samples/softmax.rdsl", "sm_75", 0),  # a hold takes the register of its item
        ("samples/spmv.rdsl", "sm_86", 0),
        ("samples/tpch_q3.rdsl", "sm_90", 0),  # guarded loads of several fields
        ("samples/least_squares.rdsl", "sm_90", 0),
        ("samples/window_functions.rdsl", "sm_90", 64),
        ("tests/cases/flat/many_sums.rdsl", "sm_90", 512),  # one copy of the sums, as the block joins them
    ],
)
def test_kernels_get_the_registers_that_they_need(tmp_path, source, arch, allowed):
    entries = local_bytes(tmp_path, source, arch)
    assert [(entry, spilled) for entry, _, spilled in entries if spilled > allowed] == []
