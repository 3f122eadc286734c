"""The figures that report.py makes of a TSV, against ones worked out by hand."""

import sys
from pathlib import Path

import pytest

from tests.support.programs import run

ROWS = """\
workload|size|ours|peer|peer_time|floor|target|unit|other_peers|settings|note|verdict
device|Some GPU|3000|-|-|-|reported only|GB/s|-|-|PyTorch 2|met
sweep|ahead|10|PyTorch|80|5|at most 1.5 x the best peer|us|copy=6|-|-|met
sweep|behind|40|PyTorch|50|10|at most 1.5 x the best peer|us|Triton=20|-|-|missed
sweep|wrong|-|-|-|-|a right result|us|-|-|-|missed
by_key|1|300|CUB|200|100|at most 1 x CUB|us|by_hand=150|-|-|missed
by_key|1|900|CUB|200|100|at most 1 x CUB|us|-|block_size=32|-|missed
workspace_by_key|1|5|-|-|-|under 9 KiB|KiB|-|-|-|met
ten_times_source_time|loops|13|-|-|-|at most 12 x|x|-|-|-|missed
"""


def report(tsv, into, *flags):
    run(sys.executable, Path(__file__).parent / "report.py", tsv, "--into", into, "--no-charts", *flags)
    return [(into / name).read_text() for name in ("README.md", "docs/performance.md", "docs/results.tsv")]


@pytest.fixture
def pages(tmp_path):
    (tmp_path / "rows.tsv").write_text(ROWS.replace("|", "\t"))
    return report(tmp_path / "rows.tsv", tmp_path)


def test_rows_are_held_to_the_best_peer(pages):
    readme, performance, _ = pages
    assert "takes 0.50 times the time of the best peer in the geometric mean, and 2.00 times" in readme
    assert "in runs of one item | 300 | CUB 200 |" in readme
    assert "| 2 | **0.50** | 2.00 | 3.00 | 1 of 3 |" in performance


def test_speed_is_counted_apart(pages):
    assert "**1 of 4 speed targets** are met; apart from those, 1 of 1 for memory and 0 of 1" in pages[1]


def test_losses_come_worst_first(pages):
    assert "have no time:** `sweep` `wrong`." in pages[1]
    assert "`behind` | 40 | Triton 20 | 2.00 |\n| `by_key` | 1 of 1 | `1` | 300 (by hand 150) |" in pages[1]


def test_the_kept_rows_give_the_same_pages(pages, tmp_path):
    assert report(tmp_path / "docs/results.tsv", tmp_path / "again") == pages


def test_a_second_gpu_gets_a_table_of_its_own(pages, tmp_path):
    (tmp_path / "other.tsv").write_text(ROWS.replace("ahead|10", "ahead|40").replace("|", "\t"))
    performance = report(tmp_path / "rows.tsv", tmp_path, "--other", tmp_path / "other.tsv")[1]
    first, second = performance.split("## On another GPU")
    assert "| 2 | **0.50** |" in first
    assert "| 2 | **1.00** | 2.00 |" in second
    assert "ahead\t40" in (tmp_path / "docs/other_gpu.tsv").read_text()
