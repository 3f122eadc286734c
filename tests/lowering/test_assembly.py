"""What ptxas makes of a module: its local memory, and the length of its code."""

import re
import subprocess

import pytest

from tests.support.programs import BUILD, ROOT, need_program, run

DEFAULT_STACK_BYTES = 1024
INSTRUCTION_BYTES = 16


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
        ("samples/window_functions.rdsl", "sm_75", 0),
        ("samples/linear_recurrence.rdsl", "sm_86", 0),  # a look-back beside a whole tile
        ("samples/cross_entropy_gradient.rdsl", "sm_90", 0),
        ("samples/tpch_q1.rdsl", "sm_120", 0),
        ("tests/cases/flat/many_sums.rdsl", "sm_90", 512),  # one copy of the sums, as the block joins them
    ],
)
def test_kernels_get_the_registers_that_they_need(tmp_path, source, arch, allowed):
    entries = local_bytes(tmp_path, source, arch)
    assert [(entry, spilled) for entry, _, spilled in entries if spilled > allowed] == []


@pytest.mark.parametrize("sample", ["layer_norm", "softmax", "cross_entropy"])
def test_entries_are_short_enough_to_assemble_quickly(tmp_path, sample):
    """They grow by a fifth if ptxas doubts that a warp's lanes are together."""
    entries = local_bytes(tmp_path, f"samples/{sample}.rdsl", "sm_90")
    sections = subprocess.check_output(["readelf", "-SW", tmp_path / "module.cubin"], text=True)
    sizes = re.findall(r"\.text\.\S+\s+PROGBITS\s+\w+ \w+ (\w+)", sections)
    assert len(sizes) == len(entries)
    assert max(int(size, 16) for size in sizes) // INSTRUCTION_BYTES <= 2500


@pytest.mark.parametrize("sample", ["radix_sort", "kmeans", "cross_entropy"])
def test_every_early_exit_is_conditional(sample):
    """With any other in a loop, ptxas can leave out the instruction that brings a warp's lanes together."""
    module = subprocess.check_output([BUILD / "rdslc", ROOT / f"samples/{sample}.rdsl", "-o", "-"], text=True)
    assert re.search(r"@%p\d+ ret;", module)
    assert len(re.findall(r"^\s*ret;", module, re.MULTILINE)) == module.count(".entry ")
