"""Nests whose middle loop reduces a row in each iteration, against NumPy."""

import numpy as np
import pytest

import rdslc
from tests.support.programs import DEVICE

BATCH, HEADS, PAGE, PAGES = 4, 2, 4, 18
LENGTHS = [PAGE * PAGES, 1, 0, 37]

# Each spelling of the loops over a sequence: their heads, and its length.
TOKENS = {
    "ragged": ("forall t in 0..length[s] { {", LENGTHS),
    "by pages": (
        "forall j in 0..(length[s] + 3) / 4, k in 0..4 { let t = 4 * j + k; if t < length[s] {",
        LENGTHS,
    ),
    "planned": ("forall t in 0..4 * most { { ", [PAGE * PAGES] * BATCH),
}

SOURCE = """
fn score(q: [d]f32, key: [d]f32) -> f32 {
    var dot: sum<f32>;
    forall i in 0..d { dot <- q[i] * key[i]; }
    return dot;
}
kernel attend(q: [b, h, e]f32, keys: [p, h, 4, e]f32, values: [p, h, 4, D]f32, table: [b, most]i32,
              length: [b]i32, out y: [b, h, D]f32, out peaks: [b, h, D]f32, out seen: sum<i64>) {
    forall s in 0..b, head in 0..h {
        var top: max<f32>;
        TOKENS top <- score(q[s, head], keys[table[s, PAGE_OF], head, t % 4]); } }
        var total: sum<f32> = 1;
        var mixed: [D]sum<f32>;
        var peak: [D]max<f32>;
        TOKENS
            let page = table[s, PAGE_OF];
            let weight = exp(score(q[s, head], keys[page, head, t % 4]) - top);
            total <- weight;
            seen <- 1;
            forall i in 0..D { mixed[i] <- weight * values[page, head, t % 4, i]; }
            forall i in 0..D { peak[i] <- values[page, head, t % 4, i]; }
        } }
        forall i in 0..D { y[s, head, i] = mixed[i] / total; peaks[s, head, i] = peak[i]; }
    }
}
"""


def attention(spelling, key_width, width, device=DEVICE, **settings):
    """Keys that are narrower than the values have a width that only the launch knows."""
    source = SOURCE.replace("TOKENS", TOKENS[spelling][0])
    source = source.replace("PAGE_OF", "j" if spelling == "by pages" else "t / 4")
    constants = f"const D = {width};" + f"const e = {key_width};" * (key_width >= width)
    return rdslc.compile(constants + source, device=device, **settings).attend


def draw_inputs(key_width, width, lengths):
    draw = np.random.default_rng(width)
    cache = (BATCH * PAGES, HEADS, PAGE)
    shapes = [(BATCH, HEADS, key_width), (*cache, key_width), (*cache, width)]
    table = draw.permutation(BATCH * PAGES).astype(np.int32).reshape(BATCH, PAGES)
    return [*(draw.random(shape, np.float32) - 0.5 for shape in shapes), table, np.array(lengths, np.int32)]


SETTINGS = [{}, {"block_size": 33}, {"use_cooperative": False}, {"device": "cpu,check=true"}]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("spelling", TOKENS)
@pytest.mark.parametrize(("key_width", "width"), [(128, 128), (200, 35), (192, 64), (3, 64)])
def test_attention_agrees_with_numpy(key_width, width, spelling, settings):
    lengths = TOKENS[spelling][1]
    q, keys, values, table, _ = inputs = draw_inputs(key_width, width, lengths)
    y, peaks, seen = attention(spelling, key_width, width, **settings)(*inputs)
    assert seen == HEADS * sum(lengths)
    for s, head in np.ndindex(BATCH, HEADS):
        key, value = (np.vstack(x[table[s], head])[: lengths[s]].astype(float) for x in (keys, values))
        scores = key @ q[s, head]
        weights = np.exp(scores - scores.max(initial=-np.inf))
        np.testing.assert_allclose(y[s, head], weights @ value / (1 + weights.sum()), atol=1e-5)
        np.testing.assert_array_equal(peaks[s, head], value.max(0, initial=-np.inf))


@pytest.mark.parametrize("spelling", TOKENS)
def test_no_loop_is_left_to_one_thread(spelling):
    text = attention(spelling, 128, 128).explain(*draw_inputs(128, 128, LENGTHS))
    assert "in sequence" not in text and "mixed is reduced in the same pass" in text


def test_the_bits_do_not_depend_on_the_batch():
    q, keys, values, table, length = draw_inputs(128, 128, LENGTHS)
    attend = attention("ragged", 128, 128)
    alone = attend(q[:1], keys, values, table[:1], length[:1]).y
    assert alone.tobytes() == attend(q, keys, values, table, length).y[:1].tobytes()


def test_a_range_past_its_room_is_a_fault():
    with pytest.raises(rdslc.Error, match=rf"index {PAGES} .*'table'"):
        attention("ragged", 64, 64)(*draw_inputs(64, 64, [1, 2, PAGE * PAGES + 1, -5]))


TWICE = """
kernel twice(x: [b, n, d]f32, other: [b, n, d]f32, short: [m]f32, length: [b]i32, out y: [b, d]f32) {
    forall s in 0..b {
        var top: max<f32>;
        forall t in 0..length[s] {
            var first: sum<f32>;
            forall i in 0..d { first <- x[s, t, i]; }
            top <- first;
        }
        var mixed: [d]sum<f32>;
        forall t in 0..length[s] {
            var again: REDUCER<f32>;
            forall i in ROW { ITEM; }
            forall i in 0..d { mixed[i] <- (again - top) * other[s, t, i]; }
        }
        forall i in 0..d { y[s, i] = mixed[i]; }
    }
}
"""


def twice(reducer="sum", row="0..d", item="again <- x[s, t, i]"):
    source = TWICE.replace("REDUCER", reducer).replace("ROW", row).replace("ITEM", item)
    x, other = np.random.default_rng(1).integers(-3, 4, (2, 3, 50, 64)).astype(np.float32)
    lengths = np.array([50, 1, 23], np.int32)
    return rdslc.compile("const d = 64;" + source, device=DEVICE).twice, (x, other, x[0, 0, :63], lengths)


@pytest.mark.parametrize(
    ("change", "reduced"),
    [
        ({}, lambda x, _: x.sum(1)),
        ({"reducer": "max"}, lambda x, _: x.max(1)),
        ({"row": "0..d - 1"}, lambda x, _: x[:, :-1].sum(1)),
        ({"item": "again <- other[s, t, i]"}, lambda _, other: other.sum(1)),
        ({"item": "again <- 2 * x[s, t, i]"}, lambda x, _: 2 * x.sum(1)),
        ({"item": "again <- x[s, 0, i]"}, lambda x, _: x[:1].sum(1)),
        ({"item": "again <- x[s, t, i] + top"}, lambda x, _: x.sum(1) + 64 * x.sum(1).max()),
    ],
    ids=["same", "reducer", "range", "array", "factor", "index", "earlier result"],
)
def test_a_row_is_kept_only_if_the_second_loop_repeats_it(change, reduced):
    kernel, inputs = twice(**change)
    assert ("first is written" in kernel.explain(*inputs)) == (not change)
    for x, other, length, y in zip(*inputs[:2], inputs[3], kernel(*inputs), strict=True):
        weights = reduced(x[:length], other[:length]) - x[:length].sum(1).max()
        np.testing.assert_array_equal(y, (weights[:, None] * other[:length]).sum(0))


def test_a_repeated_row_keeps_its_own_faults():
    kernel, inputs = twice(item="again <- x[s, t, i]; let unused = short[i]")
    with pytest.raises(rdslc.Error, match=r"index 63 .*'short'"):
        kernel(*inputs)
