"""Draws the benchmark's charts."""

import math
import re

import matplotlib.pyplot as plt
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from measured import COPY, SUITES, by_family, mean_ratio, rounded, suites_in, worst_of

SHAPES = {
    "segments": ("Sums of ragged segments, 2^26 f32", "mean segment length"),
    "by_key": ("Sums by key, 2^26 i32 keys and f32 values", "mean run length"),
    "rows": ("Sums of equal rows, 2^26 f32", "row length"),
    "columns": ("Column sums, 2^26 f32", "row length"),
    "softmax": ("Row softmax, 2^26 f32", "row length"),
    "groups": ("Sums by index, 2^26 f32", "groups"),
}
HELD_ROWS = {
    "rms_norm": "RMSNorm",
    "layer_norm": "LayerNorm",
    "softmax": "Softmax",
    "fast_softmax": "Softmax with fast_math",
    "rms_norm_backward": "RMSNorm's backward",
    "layer_norm_backward": "LayerNorm's backward",
}
TYPES = ["bf16", "f32"]
POWER_LAWS = {"power": "power\nlaw", "power_up": "sorted\nup", "power_down": "sorted\ndown"}


def label_plainly(axis):
    """Numbers in place of a logarithmic axis's powers of ten."""
    low, high = axis.get_view_interval()
    steps = (1, 1.5, 2, 3, 5, 7) if high < 12 * low else (1, 2, 5) if high < 2000 * low else (1,)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def colour_of(row):
    return "tab:red" if row.is_missed else "tab:blue"


def label_ratios(axes):
    axes.axvline(1, color="grey", linewidth=1)
    axes.set(xscale="log", xlabel="time over the best peer's (lower is better; red misses its target)")
    axes.grid(axis="x", alpha=0.3)


def draw_suites(suites):
    figure, axes = plt.subplots(figsize=(9, 1.2 + 0.36 * len(suites)), layout="constrained")
    for line, rows in enumerate(suites.values()):
        heights = [line + (at % 7 - 3) / 14 for at in range(len(rows))]  # apart, so that each one shows
        axes.scatter([row.ratio for row in rows], heights, 12, list(map(colour_of, rows)), alpha=0.7, lw=0)
        axes.vlines(mean_ratio(rows), line - 0.4, line + 0.4, color="black", linewidth=2)
    axes.set_yticks(range(len(suites)), [SUITES[suite] for suite in suites], fontsize=8)
    axes.invert_yaxis()
    axes.set_title("A dot for each case, and a line at the geometric mean", fontsize=10)
    label_ratios(axes)
    label_plainly(axes.xaxis)
    return figure


def draw_ratios(rows, title):
    """A bar for each case, from level with its peer."""
    rows = sorted(rows, key=lambda row: row.ratio)
    mean, worst = mean_ratio(rows), worst_of(rows).ratio
    figure, axes = plt.subplots(figsize=(9, 1.5 + 0.15 * len(rows)), layout="constrained")
    names = [f"{row.name} ({row.peer})" for row in rows]
    axes.barh(names, [row.ratio - 1 for row in rows], left=1, color=list(map(colour_of, rows)))
    floors = [row.floor / row.peer_time for row in rows]
    if not all(map(math.isnan, floors)):
        axes.plot(floors, names, "k|", label="the floor")
    axes.axvline(mean, color="black", linestyle="--", linewidth=1, label="geometric mean")
    label_ratios(axes)
    axes.set_title(f"{title}\ngeometric mean {rounded(mean)}, worst {rounded(worst)}")
    axes.set(xlim=(min(0.5, rows[0].ratio) / 2, max(2, worst) * 1.1), ylim=(-1, len(rows)))
    axes.tick_params(axis="y", labelsize=7)
    label_plainly(axes.xaxis)
    figure.legend(loc="outside lower right", ncols=2, frameon=False, fontsize=8)
    return figure


def draw_shape(rows, title, axis):
    figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    ordered = sum(row.size not in POWER_LAWS for row in rows)
    times = [{"RDSL": row.ours} | row.times for row in rows]
    for name in dict.fromkeys(name for timed in times for name in timed):
        ratios = [timed.get(name, math.nan) / row.floor for row, timed in zip(rows, times, strict=True)]
        (line,) = axes.plot(ratios[:ordered], "o-", label=name, linewidth=3 if name == "RDSL" else 1.5)
        axes.plot(range(ordered, len(rows)), ratios[ordered:], "o", color=line.get_color())
    axes.axhline(1, color="grey", linestyle="--", linewidth=1, label="floor")
    axes.set(title=title, xlabel=axis, ylabel="time over floor (lower is better)", yscale="log")
    axes.set_xticks(range(len(rows)), [POWER_LAWS.get(row.size, row.size) for row in rows])
    label_plainly(axes.yaxis)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def draw_widths(axes, by_width):
    """Gives each width the same room, since several are close together."""
    widths = sorted(by_width)
    rows = [by_width[width] for width in widths]
    best = [row.peer_time / row.times[COPY] for row in rows]
    axes.plot([row.ours / row.times[COPY] for row in rows], "o-", linewidth=3, label="RDSL")
    axes.plot(best, "o-", label="the best peer")
    axes.axhline(1, color="grey", linestyle="--", linewidth=1, label="a copy")
    for at, row in enumerate(rows):
        style = {"textcoords": "offset points", "ha": "center", "fontsize": 6, "color": "tab:orange"}
        axes.annotate((row.peer or "").removeprefix("torch."), (at, best[at]), (0, 6), **style)
    axes.set_xticks(range(len(widths)), [f"{width:,}" for width in widths], rotation=45, fontsize=8)
    axes.margins(y=0.15)
    axes.grid(axis="y", alpha=0.3)


def width_panels(rows):
    """By operator, type and width."""
    panels = {}
    for row in rows:
        found = re.fullmatch(r"(\w+)_(\w+)_(\d+)", row.size)
        if found and found[1] in HELD_ROWS and COPY in row.times:
            panels.setdefault(found[1], {}).setdefault(found[2], {})[int(found[3])] = row
    return panels


def draw_width_panels(panels):
    figure = plt.figure(figsize=(11, 0.8 + 2.3 * len(panels)), layout="constrained")
    for line, (operator, by_type) in enumerate(panels.items()):
        for type_name, by_width in by_type.items():
            axes = figure.add_subplot(len(panels), len(TYPES), line * len(TYPES) + TYPES.index(type_name) + 1)
            axes.set_title(f"{HELD_ROWS[operator]}, {type_name}")
            draw_widths(axes, by_width)
    figure.supxlabel("row length")
    figure.supylabel("time over a copy's (lower is better)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure


def figures(rows):
    families, suites = by_family(rows), suites_in(rows)
    if suites:
        yield "suites", draw_suites(suites)
    for suite, its_rows in suites.items():
        yield suite, draw_ratios(its_rows, SUITES[suite])
    if panels := width_panels(families.get("held_rows", [])):
        yield "widths", draw_width_panels(panels)
    for shape, labels in SHAPES.items():
        if shown := [row for row in families.get(shape, []) if row.floor > 0]:
            yield shape, draw_shape(shown, *labels)


def draw_all(rows, folder):
    """Gives the names of the charts for which there are rows."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rdsl"})  # small, and the same each time
    folder.mkdir(parents=True, exist_ok=True)
    names = []
    for name, figure in figures(rows):
        figure.savefig(folder / f"{name}.svg", metadata={"Date": None})
        plt.close(figure)
        names.append(name)
    return names
