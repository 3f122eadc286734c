"""Writes a run's figures into README.md and docs/performance.md, with docs/charts and docs/results.tsv."""

import argparse
import statistics
import sys
from pathlib import Path

import measured
import results
from measured import BY_HAND, SUITES, by_family, mean_ratio, rounded, suites_in, worst_of

ROOT = Path(__file__).parents[2]
BEGIN, END = "<!-- Written by tests/bench/report.py, from here -->", "<!-- to here -->"
OTHER_TSV = "other_gpu.tsv"
BEHIND, MOST_LOSSES = 1.05, 12

# The README's rows, by workload and size. They are fixed, whoever wins them.
EXAMPLES = {
    ("sum_f32", "2^28"): "Sum of 2^28 f32",
    ("exact_f32", "spread_40"): "The same, correctly rounded (the peer is only reproducible)",
    ("running_sum", "2^28"): "Running sum of 2^28 f32",
    ("segments", "power"): "2^26 f32 in segments of power-law lengths",
    ("by_key", "1"): "2^26 f32 by key, in runs of one item",
    ("groups", "256"): "2^26 f32 into 256 groups",
    ("top_1024", "random"): "The top 1,024 of 2^26 f32 (the peer does not sort them)",
    ("held_rows", "rms_norm_bf16_4096"): "RMSNorm of 2^27 bf16, in rows of 4,096",
    ("held_rows", "softmax_bf16_128256"): "Softmax of 2^27 bf16, in rows of 128,256",
    ("conjugate_gradients", "10^4"): "20 steps of conjugate gradients, 10^4 non-zeros",
    ("conjugate_gradients", "10^7"): "The same, 10^7 non-zeros",
    ("source_to_ptx", "sum"): "Compiling a sum to PTX, on a CPU (nvcc compiles CUB's)",
}
MORE_CHARTS = {
    "widths": "norms and softmax by width",
    "segments": "ragged segments",
    "by_key": "runs of keys",
    "groups": "groups",
    "rows": "sums of rows",
    "columns": "columns",
    "softmax": "f32 softmax",
}


def table(headings, alignment, lines):
    rules = ["--:" if side == "r" else "---" for side in alignment]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, rules, *lines])


def met_of(rows):
    targets = [row for row in rows if row.has_target]
    return f"{sum(not row.is_missed for row in targets)} of {len(targets)}"


def peer_cell(row):
    return f"{row.peer.replace('_', ' ')} {rounded(row.peer_time)}"


def measured_on(rows):
    devices = [row for row in rows if row.workload == results.DEVICE]
    if len(devices) != 1:
        sys.exit(f"the rows must name one device, as natural.py's do, but they name {len(devices)}")
    return devices[0]


def suite_line(suite, compared, rows, charts):
    worst = worst_of(compared)
    over_floor = [row.ours / row.floor for row in compared if row.floor > 0]
    return [
        f"[{SUITES[suite]}](charts/{suite}.svg)" if suite in charts else SUITES[suite],
        str(len(compared)),
        f"**{mean_ratio(compared):.2f}**",
        f"{worst.ratio:.2f}",
        f"{statistics.median(over_floor):.2f}" if over_floor else "-",
        met_of(row for row in rows if row.family == suite),
    ]


def suites_table(rows, charts):
    headings = ["Suite", "Cases", "Geometric mean", "Worst", "Median over the floor", "Targets met"]
    return table(headings, "lrrrrr", [suite_line(*suite, rows, charts) for suite in suites_in(rows).items()])


def summary(rows, charts):
    device = measured_on(rows)
    yield (
        f"Measured on one {device.size}, which reads {rounded(device.ours)} GB/s, with "
        f"{device.cells['note']}. The mean and the worst are of our time over the best peer's."
    )
    yield suites_table(rows, charts)
    if "suites" in charts:
        yield "![Each case's time over the best peer's, by suite](charts/suites.svg)"
    if links := [f"[{text}](charts/{name}.svg)" for name, text in MORE_CHARTS.items() if name in charts]:
        yield f"More charts: {', '.join(links)}."
    met = {kind: met_of(row for row in rows if row.kind == kind) for kind in ("speed", "memory", "growth")}
    yield (
        f"With the rows outside the suites, **{met['speed']} speed targets** are met; apart from those, "
        f"{met['memory']} for memory and {met['growth']} for growth. "
        "[results.tsv](results.tsv) has every row."
    )


def other_summary(rows):
    yield "## On another GPU"
    device = measured_on(rows)
    yield (
        f"The suites on one {device.size}, which reads {rounded(device.ours)} GB/s. "
        f"[{OTHER_TSV}]({OTHER_TSV}) has their rows."
    )
    yield suites_table(rows, charts=[])


def loss_line(rows):
    worst = worst_of(rows)
    by_hand = f" (by hand {rounded(worst.times[BY_HAND])})" if BY_HAND in worst.times else ""
    behind = f"{sum(row.ratio > BEHIND for row in rows)} of {len(rows)}"
    ours = rounded(worst.ours) + by_hand
    return [f"`{worst.family}`", behind, f"`{worst.name}`", ours, peer_cell(worst), f"{worst.ratio:.2f}"]


def losses(rows):
    yield "## Where we lose"
    if failed := [f"`{row.family}` `{row.name}`" for row in rows if row.has_failed]:
        yield f"**These failed, and have no time:** {', '.join(failed)}."
    families = by_family(row for row in rows if row.is_compared).values()
    behind = [family for family in families if worst_of(family).ratio > BEHIND]
    behind.sort(key=lambda family: -worst_of(family).ratio)
    if behind:
        yield f"Each family in which we take over {BEHIND} times a peer's time, with microseconds:"
        headings = ["Family", "Cases behind", "Worst case", "RDSL", "Best peer", "Ratio"]
        yield table(headings, "lrlrlr", map(loss_line, behind[:MOST_LOSSES]))
    else:
        yield f"No row takes over {BEHIND} times a peer's time."
    if rest := [worst_of(family) for family in behind[MOST_LOSSES:]]:
        yield f"By less: {', '.join(f'`{row.family}` {row.ratio:.2f}' for row in rest)}."
    if missed := by_family(row for row in rows if row.is_missed):
        counts = ", ".join(f"`{family}` {len(its_rows)}" for family, its_rows in missed.items())
        yield f"Missed targets, many of which are against the floor or a copy and not a peer: {counts}."


def readme(rows):
    suites, named = suites_in(rows), {(row.workload, row.size): row for row in rows if row.is_compared}
    leading = {"sweep": "random reductions", "kernelbench": "jobs of KernelBench"}
    yield "\n".join(
        f"On {len(suites[suite])} {text}, RDSL takes {mean_ratio(suites[suite]):.2f} times the time of the "
        f"best peer in the geometric mean, and {worst_of(suites[suite]).ratio:.2f} times at worst."
        for suite, text in leading.items()
        if suite in suites
    )
    shown = {text: named[key] for key, text in EXAMPLES.items() if key in named}
    worst = worst_of(named.values())
    shown[f"Our worst row of {len(named)}: `{worst.family}` `{worst.name}`"] = worst
    headings = [f"On one {measured_on(rows).size}, in microseconds", "RDSL", "Best peer"]
    yield table(headings, "lrl", [[text, rounded(row.ours), peer_cell(row)] for text, row in shown.items()])


def write_page(name, paragraphs, into):
    before, _, rest = (ROOT / name).read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        sys.exit(f"{name} lacks the lines {BEGIN} and {END}")
    (into / name).write_text(before + "\n\n".join([BEGIN, *filter(None, paragraphs), END]) + after)


def write_rows(rows, path):
    columns = [*results.COLUMNS, "over_peer"]
    lines = [columns, *(map(row.with_best_peer().get, columns) for row in rows)]
    path.write_text("".join("\t".join(line) + "\n" for line in lines))


def draw_charts(rows, folder):
    import charts  # only they need Matplotlib

    return charts.draw_all(rows, folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tsv", nargs="+", help="a later file's row replaces an earlier one of the same name")
    parser.add_argument("--into", type=Path, default=ROOT, help="write there, and leave the checkout alone")
    parser.add_argument("--no-charts", action="store_true", help="draw none, and link to none")
    parser.add_argument("--other", help="the TSV of the suites on a second GPU")
    options = parser.parse_args()
    rows, docs = measured.read(options.tsv), options.into / "docs"
    if not any(row.is_compared for row in rows):
        sys.exit("no row has both our time and a peer's")
    docs.mkdir(parents=True, exist_ok=True)
    write_page("README.md", readme(rows), options.into)
    charts = [] if options.no_charts else draw_charts(rows, docs / "charts")
    paragraphs = [*summary(rows, charts), *losses(rows)]
    if options.other:
        other = measured.read([options.other])
        paragraphs += other_summary(other)
        write_rows(other, docs / OTHER_TSV)
    write_page("docs/performance.md", paragraphs, options.into)
    write_rows(rows, docs / "results.tsv")


if __name__ == "__main__":
    main()
