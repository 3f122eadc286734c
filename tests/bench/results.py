"""The benchmark's TSV, as the C++ program writes it. A cell with nothing to say holds a dash."""

import csv
import statistics
import time
from pathlib import Path

KERNELS = Path(__file__).parent / "kernels"
COLUMNS = ["workload", "size", "ours", "peer", "peer_time", "floor"]
COLUMNS += ["target", "unit", "other_peers", "settings", "note", "verdict"]
REPORTED_ONLY = "reported only"
DEVICE = "device"  # the workload of a row that names it, and gives its read bandwidth


def read(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def add_row(path, met, **cells):
    """Adds a row to the TSV at `path`, if there is one, and gives its cells."""
    cells["verdict"] = "met" if met else "missed"
    values = [cells.get(column, "-") for column in COLUMNS]
    texts = [f"{value:.3f}" if isinstance(value, float) else str(value) for value in values]
    if path:
        with open(path, "a") as file:
            if file.tell() == 0:
                print(*COLUMNS, sep="\t", file=file)
            print(*texts, sep="\t", file=file)
    return texts


def record(path, met, **cells):
    """Also prints the row."""
    print("  ".join(text for text in add_row(path, met, **cells) if text != "-"), flush=True)


def microseconds(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e6


def median_microseconds(work, repeats):
    return statistics.median(microseconds(work) for _ in range(repeats))


def require_close(got, expected, tolerance):
    if not abs(got - expected) <= tolerance:
        raise ValueError(f"wrong result: {got}, not {expected}")


def describe(error):
    """Not every exception can be pickled, so workers give text."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:300]
