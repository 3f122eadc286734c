"""Runs the suites of natural programs small, for their results, where PyTorch is installed."""

import csv
import json
import re
import sys
from pathlib import Path

import pytest

from tests.support.programs import run

pytest.importorskip("torch")


def natural(*words):
    script = Path(__file__).parent / "natural.py"
    return run(sys.executable, script, *words, "--no-compile", "--jobs=1", CUDA_VISIBLE_DEVICES="")


def test_every_case_agrees_with_pytorch():
    printed = natural("all", "--seed=1", "--seed=2")
    assert "FAILED" not in printed
    right = sum(line.endswith(" right") for line in printed.splitlines())
    assert right == 2 * (60 + 44) + 34 + 21 + 10 + 128 + 10 + 20 + 15


def test_saved_times_of_peers_are_used_again(tmp_path):
    path = tmp_path / "peers.json"
    natural("kernelbench", "matvec", "--peer-times", path)
    (device,) = json.loads(path.read_text())
    path.write_text(json.dumps({device: {"kernelbench/4_matvec": {"PyTorch": 123456.5}}}))
    assert " 123456.5 " in natural("kernelbench", "matvec", "--peer-times", path)


def test_rows_can_be_timed_beside_the_copy_alone(tmp_path):
    path = tmp_path / "rows.tsv"
    natural("rows", "rms_norm*bf16_768", "--no-peers", "--tsv", path)
    with path.open() as file:
        _device, forward, backward = csv.DictReader(file, delimiter="\t")
    assert re.fullmatch(r"copy=[\d.]+", forward["other_peers"]) and forward["peer_time"] == "-"
    assert forward["target"] == "at most 1.05 x a copy"
    assert (backward["target"], backward["verdict"]) == (
        "at most 1.2 x a copy and 1 x the best peer",
        "missed",
    )


def test_targets_name_what_they_hold_us_to(tmp_path):
    path = tmp_path / "rows.tsv"
    natural("keys,selection", "group_by_65536_random", "top_16_of", "--tsv", path)
    with path.open() as file:
        targets = {row["size"]: row["target"] for row in csv.DictReader(file, delimiter="\t")}
    limits = "0.5 x PyTorch and 1.5 x plain CUDA and 1.5 x the best peer"
    assert targets["group_by_65536_random"] == f"at most {limits}"
    assert targets["top_16_of_262144x256_random"] == "reported only"


def test_the_operators_benchmark_runs():
    script = Path(__file__).parent / "operators.py"
    printed = run(sys.executable, script, "--no-compile", "bfloat16,both", CUDA_VISIBLE_DEVICES="")
    assert sum(line.startswith("ops.") for line in printed.splitlines()) == 10
