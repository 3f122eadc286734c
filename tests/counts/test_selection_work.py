"""Holds topk to the work that its design needs, on the CPU device, so that a cliff fails without a GPU."""

import json
from itertools import pairwise

import numpy as np
import pytest

import rdslc
from tests.support.programs import BUILD, run

SOURCE = """
const K = 1;
kernel k(x: [m, n]f32, batch: i64, out at: [m, K]i64) {
    forall r in 0..batch {
        if r >= m { continue; }
        var best: topk<f32, K>;
        forall c in 0..n { best <- (x[r, c], c); }
        forall j in 0..K { at[r, j] = best.index[j]; }
    }
}
"""
ORDERS = {
    "random": lambda x: x,
    "ascending": np.sort,
    "descending": lambda x: -np.sort(-x),
    "equal": np.ones_like,
    "nans": lambda x: np.where(x < 0, np.nan, x),
    "few values": np.round,
}


def measure(folder, source, multiprocessors, *flags, **arguments):
    (folder / "k.rdsl").write_text(source)
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            arguments[name] = folder / f"{name}.npy"
            np.save(arguments[name], value)
    device = f"--device=cpu,arch=90,multiprocessors={multiprocessors}"
    words = [f"{name}={value}" for name, value in arguments.items()]
    return json.loads(run(BUILD / "rdslc", "bench", device, "--json", folder / "k.rdsl", *flags, *words))


@pytest.fixture
def bench(tmp_path):
    return lambda places, x, batch, multiprocessors=1: measure(
        tmp_path, SOURCE, multiprocessors, f"-DK={places}", x=x, batch=batch
    )


def draw(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def instructions(bench, places, x, batch):
    """Of threads. The batch's other rows are skipped: they only make the compiler plan for so many."""
    return 32 * bench(places, x, batch)["counts"]["instructions"]


# An H100 issues 35 instructions for each f32 that it reads. These count the moves that the assembler drops.
@pytest.mark.parametrize(
    ("places", "length", "bound"), [(8, 64, 60), (8, 512, 65), (8, 2048, 70), (16, 512, 85)]
)
def test_short_rows(bench, places, length, bound):
    x = draw(65536 // length, length)
    assert instructions(bench, places, x, len(x)) <= bound * x.size


@pytest.mark.parametrize(
    ("places", "length", "batch", "bound", "adverse_bound"),
    [
        (8, 4096, 1056, 40, 90),
        (17, 4096, 1056, 45, 90),
        (50, 128256, 528, 20, 60),
        (1024, 127000, 528, 50, 100),
    ],
)
def test_long_rows_in_any_order(bench, places, length, batch, bound, adverse_bound):
    x = draw(max(1, 16384 // length), length)
    idle = instructions(bench, places, x[:0], batch)
    for order, arrange in ORDERS.items():
        work = (instructions(bench, places, arrange(x), batch) - idle) / x.size
        assert work <= (bound if order == "random" else adverse_bound), order


@pytest.mark.parametrize("places", [4, 1024])
def test_one_long_row_is_shared_out(bench, places):
    """No warp does much more for a row that is four times as long."""
    short, long = (bench(places, draw(1, length), 1, 32)["counts"] for length in (1 << 15, 1 << 17))
    assert long["busiest_warp"] <= 2 * short["busiest_warp"]
    assert long["atomics"] <= long["warps"]


GROUPED = """
kernel k(group: [n]i32, x: [n]f32, out best: [groups]topk<f32, 4>) {
    forall i in 0..n { best[group[i]] <- (x[i], i); }
}
"""


def test_an_item_that_loses_to_its_groups_list_takes_no_lock(tmp_path):
    """A lock and the stores under it are ten atomics, and few items enter a private list."""
    items, groups = 1 << 18, 512
    group = np.random.default_rng(2).integers(groups, size=items, dtype=np.int32)
    counts = measure(tmp_path, GROUPED, 1, group=group, x=draw(items), groups=groups)["counts"]
    assert counts["shared_atomics"] + counts["atomics"] < 3 * items


BEAMS = """
kernel k(x: [b, m, n]f32, out best: [b]topk<f32, 8>) {
    forall s in 0..b {
        forall j in 0..MIDDLE {
            var top: max<f32>;
            forall t in 0..INNER { top <- x[s, AT]; }
            forall t in 0..INNER { best[s] <- (x[s, AT] - top, j * INNER + t); }
        }
    }
}
"""


@pytest.mark.parametrize("shape", [(1, 4, 30000), (3, 300, 100)], ids=str)
@pytest.mark.parametrize("by_columns", [False, True])
def test_rows_that_feed_one_list_are_shared_out(tmp_path, shape, by_columns):
    words = ("n", "m", "t, j") if by_columns else ("m", "n", "j, t")
    source = BEAMS.replace("MIDDLE", words[0]).replace("INNER", words[1]).replace("AT", words[2])
    x = draw(*shape)
    counts = measure(tmp_path, source, 8, x=x)["counts"]
    assert counts["busiest_warp"] < counts["instructions"] / 50
    rows = x.transpose(0, 2, 1) if by_columns else x
    fed = (rows - rows.max(2, keepdims=True)).reshape(len(x), -1)
    best = rdslc.compile(source, device="cpu").k(x)
    np.testing.assert_array_equal(best.index, np.argsort(-fed, 1, kind="stable")[:, :8])


SEGMENTS = """
kernel k(x: [n]f32, at: [m + 1]i32, out best: [m]topk<f32, 10>) {
    forall s in 0..m {
        forall i in at[s]..at[s + 1] { best[s] <- (x[i], INDEX); }
    }
}
"""
INDICES = {"i": (0, 0), "i - at[s]": (1, 0), "i + (1 << 40)": (0, 1 << 40)}


@pytest.mark.parametrize("index", INDICES)
def test_a_segments_batches_get_a_lane_each(tmp_path, index):
    """Alone, a lane would take over a thousand instructions for each batch of 16."""
    lengths = np.random.default_rng(3).integers(200, 400, 100)
    at = np.cumsum([0, *lengths], dtype=np.int32)
    x, source = draw(at[-1]), SEGMENTS.replace("INDEX", index)
    assert measure(tmp_path, source, 8, x=x, at=at)["counts"]["instructions"] < 30 * len(x)
    is_relative, shift = INDICES[index]
    expected = [np.argsort(-x[a:b])[:10] + (0 if is_relative else a) + shift for a, b in pairwise(at)]
    np.testing.assert_array_equal(rdslc.compile(source, device="cpu").k(x, at).index, expected)
