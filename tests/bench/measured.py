"""The rows of the benchmark's TSVs, each held to the best peer that does the same job."""

import math
import statistics

import results

# Timed beside a row, but not as rivals: yardsticks, a kernel tuned for the row, and a sum that is not exact.
COPY, BY_HAND = "copy", "by_hand"
NOT_PEERS = {COPY, "dense", BY_HAND, "plain_sum"}
# Where this one ran, the others are not reproducible, as we are.
DETERMINISTIC = "deterministic_PyTorch"
# These compare a fallback with the real thing: a launch for each barrier, and the CPU device with C.
UNLIKE = {"round_launches", "cpu_device_sum"}

# By the workload in the TSV.
SUITES = {
    "sweep": "Random jobs, types, shapes and loop orders",
    "kernelbench": "The jobs of KernelBench level 1 that reduce",
    "axes": "Sums over each set of three axes",
    "held_rows": "Norms, softmax and losses, on rows of every width",
    "scans": "Scans, recurrences, filters and ranks",
    "keys": "Group-by on sparse and dense keys",
    "selection": "Top-k of rows and of a long array",
    "values": "Strides, fp8, lists of arrays and paged attention",
    "applications": "Jobs from applications",
    "operators": "PyTorch operators in rdslc.ops",
}


def number(cell):
    return math.nan if cell == "-" else float(cell)


def rounded(value):
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class Row:
    """What was not measured is NaN."""

    def __init__(self, cells):
        self.cells = cells
        self.workload, self.size = cells["workload"], cells["size"]
        self.ours, self.floor = number(cells["ours"]), number(cells["floor"])
        others = dict(pair.split("=") for pair in cells["other_peers"].split(";") if pair != "-")
        timed = {cells["peer"]: cells["peer_time"], **others}
        self.times = {name: float(time) for name, time in timed.items() if time != "-"}
        rivals = [name for name in self.times if name not in NOT_PEERS and self.workload not in UNLIKE]
        self.peer = (
            DETERMINISTIC if DETERMINISTIC in rivals else min(rivals, key=self.times.get, default=None)
        )
        self.peer_time = self.times.get(self.peer, math.nan)
        self.ratio = self.ours / self.peer_time
        self.is_compared = not math.isnan(self.ratio)
        self.has_failed = math.isnan(self.ours)
        self.has_target = cells["target"] != results.REPORTED_ONLY
        self.is_missed = self.has_target and cells["verdict"] == "missed"

    @property
    def family(self):
        return "operators" if self.workload.startswith("ops.") else self.workload.removesuffix("_ratio")

    @property
    def name(self):
        """Within its family."""
        return f"{self.workload[4:]} {self.size}" if self.family == "operators" else self.size

    @property
    def kind(self):
        if self.workload.startswith("ten_times"):
            return "growth"
        return "memory" if self.cells["unit"] == "KiB" else "speed"

    def with_best_peer(self):
        """The cells, as the TSV that is kept has them."""
        others = ";".join(f"{name}={time:.3f}" for name, time in self.times.items() if name != self.peer)
        cells = {"peer": self.peer or "-", "peer_time": f"{self.peer_time:.3f}" if self.peer else "-"}
        cells |= {"other_peers": others or "-", "over_peer": f"{self.ratio:.3f}" if self.is_compared else "-"}
        return self.cells | cells


def read(paths):
    """Those with default settings. A later row replaces an earlier one of the same name."""
    rows = [Row(cells) for path in paths for cells in results.read(path) if cells["settings"] == "-"]
    return list({(row.workload, row.size): row for row in rows}.values())


def by_family(rows):
    families = {}
    for row in rows:
        families.setdefault(row.family, []).append(row)
    return families


def suites_in(rows):
    """The rows of each suite that have a peer's time."""
    families = by_family(row for row in rows if row.is_compared)
    return {suite: families[suite] for suite in SUITES if suite in families}


def mean_ratio(rows):
    return statistics.geometric_mean(row.ratio for row in rows)


def worst_of(rows):
    return max(rows, key=lambda row: row.ratio)
