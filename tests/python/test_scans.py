"""Running values at every level, against NumPy and plain loops."""

import functools
from itertools import accumulate, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rdslc
from tests.support.programs import DEVICE, ROOT

SETTINGS = [
    {},
    {"grid_size": 3, "use_cooperative": False, "use_software_barrier": False},
    {"size_limit": 5000, "block_size": 96},
    {"block_size": 33},
    {"block_size": 32, "items_per_thread": 1},
    {"device": "cpu,check=true"},
]
LENGTHS = [3, 0, 40, 1, 30000, 700, 2, 5000, 9, 17, 130, 600] + [2] * 70


@functools.cache
def load(**options):
    return rdslc.load(ROOT / "tests/python/scans.rdsl", **{"device": DEVICE} | options)


@pytest.fixture(params=SETTINGS, ids=str)
def module(request):
    return load(**request.param)


def draw(shape, high=100, dtype=np.int32):
    return np.random.default_rng(np.prod(shape)).integers(high, size=shape).astype(dtype)


def hashes(values, start=0):
    return list(accumulate(values.tolist(), lambda h, v: (31 * h + v) % 2**32, initial=int(start)))


def offsets(lengths):
    return np.cumsum([0, *lengths])


@pytest.mark.parametrize("n", [0, 1, 7, 1000, 40003])
def test_several_scans_and_totals_in_one_loop(module, n):
    x = draw(n) + np.arange(n, dtype=np.int32) // 50
    sums = np.cumsum([100, *x])
    result = module.flat(x)
    assert_array_equal(result.before, sums[:-1])
    assert_array_equal(result.peak, np.maximum.accumulate(x))
    assert (result.total, result.odd, result.hash.shift) == (sums[-1], (sums[1:] & 1).sum(), hashes(x)[-1])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64])
def test_other_widths(dtype):
    x = draw((2, 37, 520), dtype=dtype)
    assert_array_equal(load().flat(x.ravel()[3:]).peak, np.maximum.accumulate(x.ravel()[3:]))
    assert_array_equal(load().columns(x).y, x.cumsum(1))
    for rows in (x[0], x.reshape(-1, 8), x.reshape(-1, 37)):
        assert_array_equal(
            load().rows(rows, np.zeros(len(rows), np.uint32)).y, [hashes(row)[1:] for row in rows]
        )


def test_a_scan_feeds_another_backwards_and_in_place(module):
    x = draw(20001)
    part = x[-6::-1].copy()
    filled = module.chained(x, 5).filled
    assert_array_equal(x[-6::-1], part.cumsum().cumsum().astype(np.int32))
    assert filled[-6::-1].tolist() == list(accumulate(part, lambda a, b: a if b % 7 else b, initial=-1))[1:]


@pytest.mark.parametrize("limit", [0, 3, 60])
def test_a_partition_and_a_scan_of_what_it_kept(module, limit):
    x = draw(19000)
    low, high = x[x < limit], x[x >= limit]
    result = module.partition(x, limit)
    assert_array_equal(result.low, low)
    assert_array_equal(result.high[: len(high)], high)
    assert_array_equal(result.sums, low.cumsum())
    assert result.exact == low.sum()


@pytest.mark.parametrize(
    "shape", [(0, 5), (4, 0), (301, 3), (90, 12), (50, 61), (7, 1001), (2, 6000), (3, 17001)]
)
def test_rows(module, shape):
    x, state = draw(shape), draw(shape[0], dtype=np.uint32)
    expected = np.array([hashes(row, start) for row, start in zip(x, state, strict=True)]).reshape(
        -1, shape[1] + 1
    )
    assert_array_equal(module.rows(x, state).y, expected[:, 1:])
    assert_array_equal(state, expected[:, -1])
    is_taken = x.sum(1, keepdims=True) % 3 != 0
    result = module.remaining(x)
    assert_array_equal(result.y, (x.sum(1, keepdims=True) - x.cumsum(1)) * is_taken)
    assert result.all == is_taken.sum() * shape[1]


@pytest.mark.parametrize("shape", [(40, 9), (3, 5000), (2, 16385)])
def test_a_scan_of_what_other_loops_have_reduced(module, shape):
    x = draw(shape) + 5
    parts = (x - x.min(1, keepdims=True)).cumsum(1)
    y, middle = module.shares_left(x)
    assert_array_equal(y, parts[:, -1:] - parts)
    assert_array_equal(middle, (2 * parts < parts[:, -1:]).sum(1))


@pytest.mark.parametrize(
    "shape", [(2, 3, 70), (3, 30, 8), (1, 300, 33), (2, 700, 36), (1, 9000, 3), (3, 5, 1), (1, 0, 4)]
)
def test_columns(module, shape):
    x, total = draw(shape), draw(shape[2])
    y, last = module.columns(x)
    assert_array_equal(y, x.cumsum(1))
    assert_array_equal(last, x.sum(1))
    expected = np.vstack([total, x[0]]).cumsum(0)
    assert_array_equal(module.column_array(x[0], total).y, expected[:-1])
    assert_array_equal(total, expected[-1])


@pytest.mark.parametrize("shape", [(1, 1), (70, 130), (2000, 5)])
def test_scans_over_whole_nests(module, shape):
    x = draw(shape)
    for integral in module.integral(x):
        assert_array_equal(integral, x.cumsum(0).cumsum(1))
    by_rows, by_columns = module.whole_nest(x)
    assert by_rows.ravel().tolist() == hashes(x.ravel())[1:]
    assert by_columns.T.ravel().tolist() == hashes(x.T.ravel())[1:]


@pytest.mark.parametrize("shape", [(3, 40, 50), (300, 2, 9), (1, 1, 0)])
def test_scans_over_outer_iterations(module, shape):
    x = draw(shape)
    within, overall = module.row_offsets(x)
    assert_array_equal(within, x.sum(2).cumsum(1) - x.sum(2))
    assert_array_equal(overall, x.sum((1, 2)).cumsum())


def test_segments(module):
    at = offsets(LENGTHS)
    x = draw(at[-1])
    y, z, ends, tops = module.segments(x, at)
    for s, (begin, end) in enumerate(pairwise(at)):
        expected = hashes(x[begin:end], s)
        assert y[begin:end].tolist() == expected[1:]
        assert_array_equal(z[begin:end], np.cumsum(np.array(expected[1:], int) & 1))
        assert (ends[s], tops[s]) == (expected[-1], x[begin:end].max(initial=-1))
    kept, starts, _ = module.compact(x, at)
    assert_array_equal(kept, x[x % 2 == 0])
    assert_array_equal(starts, offsets(x % 2 == 0)[at[:-1]])


def test_segments_of_rows(module):
    at = offsets([3, 0, 150, 1, 40])
    x = draw((at[-1], 37))
    assert_array_equal(module.segment_columns(x, at), np.vstack([x[a:b].cumsum(0) for a, b in pairwise(at)]))


def test_an_iteration_may_feed_any_number_of_times(module):
    x = draw(9000)
    assert_array_equal(module.repeat(x, 3 * len(x)).y, np.repeat(x, x % 4))


def test_runs(module):
    lengths = np.array([length for length in LENGTHS if length])
    key = np.repeat(np.arange(len(lengths), dtype=np.int32) % 5, lengths)
    x = draw(len(key))
    y, long, _ = module.in_runs(key, x)
    assert_array_equal(y, np.concatenate([x[a:b].cumsum() for a, b in pairwise(offsets(lengths))]))
    assert_array_equal(long, np.flatnonzero(lengths > 2))


@pytest.mark.parametrize(("n", "k"), [(0, 3), (9000, 1), (13000, 256), (9000, 1024), (5000, 1025)])
def test_ranks(module, n, k):
    key, seen = draw(n, k + 1) - 1, draw(k, dtype=np.int64)
    counters, expected = seen.tolist(), [0] * n
    for i in np.flatnonzero(key >= 0):
        expected[i] = counters[key[i]]
        counters[key[i]] += 1
    _, rank, total = module.ranks(key, seen)
    assert (rank.tolist(), seen.tolist(), total) == (expected, counters, (key >= 0).sum())


def earlier_alike(keys):
    order = np.argsort(keys, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks


@pytest.mark.parametrize(
    ("rows", "n", "k"), [(2, 4500, 30), (3, 300, 7), (4, 9, 5), (37, 70, 30), (1, 500, 1100), (2, 0, 3)]
)
def test_each_row_is_ranked_in_counters_of_its_own(module, rows, n, k):
    key, seen = draw((2, rows, n), k), draw((2, rows, k))
    start = seen.copy()
    _, rank, own = module.row_ranks(key, seen)
    for at in np.ndindex(2, rows):
        assert_array_equal(rank[at], start[at][key[at]] + earlier_alike(key[at]))
        assert_array_equal(seen[at], start[at] + np.bincount(key[at], minlength=k))
        assert_array_equal(own[at], earlier_alike(key[at] % 20) + 1)


@pytest.mark.parametrize("k", [4, 400])
@pytest.mark.parametrize("first", [[0, 7, 7, 1500], [0, 0, 3, 10]], ids=["apart", "overlapping"])
def test_each_segment_is_ranked_in_counters_of_its_own(module, first, k):
    end = [7, 7, 1500, 2000]
    key, seen = draw(2000, k), np.zeros((4, k), np.int32)
    rank = module.segment_ranks(key, first, end, seen).rank
    for s, (a, b) in enumerate(zip(first, end, strict=True)):
        assert_array_equal(rank[s, a:b], earlier_alike(key[a:b]))
        assert_array_equal(seen[s], np.bincount(key[a:b], minlength=k))


def test_a_scan_beside_rows_of_bins(module):
    key = draw((3000, 1), 9)
    counts, place = module.tallies(key)
    assert_array_equal(counts, np.eye(9)[key[:, 0]])
    assert_array_equal(place.ravel(), key.cumsum())


@pytest.mark.parametrize("k", [1, 5, 70000])
def test_counters_with_several_feeds_of_any_amount(module, k):
    source, target, amount = draw(2001, k)[:2000], draw(2000, k), draw(2000)
    balance, left = [0] * k, []
    for a, b, moved in zip(source, target, amount, strict=True):
        balance[a] -= moved
        balance[b] += moved
        left.append(balance[a])
    result = module.transfers(source, target, amount, k=k)
    assert (result.left.tolist(), result.balance.tolist()) == (left, balance)


@pytest.mark.parametrize("k", [1, 700, 1100])
def test_ranks_with_several_events_in_an_iteration(module, k):
    ends, degree = draw((2500, 2), k), draw(k)
    counters, expected = degree.tolist(), np.zeros_like(ends)
    for edge, (a, b) in enumerate(ends):
        expected[edge, 0] = counters[a]
        counters[a] += 1
        if a != b:
            counters[b] += 1
            expected[edge, 1] = counters[b]
    assert_array_equal(module.adjacency(ends, degree).place, expected)
    assert degree.tolist() == counters


def test_a_filter_on_ranks(module):
    expert = draw((1500, 3), 20)
    places = [np.flatnonzero(expert.ravel() == e)[:200] for e in range(20)]
    assert_array_equal(module.dispatch(expert, 20, 200).kept, np.sort(np.concatenate(places)))


def test_a_scan_in_each_phase(module):
    x = draw(17000, 3)
    expected = x.cumsum().cumsum().cumsum().astype(np.int32)
    module.in_phases(x, 3)
    assert_array_equal(x, expected)


def test_a_fault_names_the_index_and_leaves_the_module_usable(module):
    for k in (9, 1300):
        key = draw(9000, k)
        key[8000] = k
        with pytest.raises(rdslc.Error, match=f"index {k} is out of range for 'seen'"):
            module.ranks(key, np.zeros(k, np.int64))
            module.wait()
    with pytest.raises(rdslc.Error, match="out of range for 'y'"):
        module.repeat(draw(20000), 50)
        module.wait()
    assert module.repeat(np.array([6, 1], np.int32), 3).y.tolist() == [6, 6, 1]


GRIDS = [{}, {"grid_size": 1}, {"grid_size": 7}, {"device": "cpu,check=true"}]


@pytest.mark.parametrize(
    ("kernel", "shape"),
    [("float_rows", (3, n)) for n in (3, 40, 1001, 20000)]
    + [("float_columns", (2, m, 12)) for m in (9, 200, 3000)],
)
def test_floats_have_the_same_bits_on_any_grid_and_in_any_batch(kernel, shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    first = load()[kernel](x)
    assert_allclose(first, x.cumsum(1, np.float64), 1e-6)
    for options in GRIDS:
        assert_array_equal(load(**options)[kernel](x[1:]), first[1:])


def test_float_segments_have_the_same_bits_with_and_without_help():
    at = offsets([*LENGTHS[:12], 150000])
    x = np.random.default_rng(0).random(at[-1], np.float32)
    first = load().float_segments(x, at)
    assert_allclose(first, np.concatenate([x[a:b].cumsum(dtype=np.float64) for a, b in pairwise(at)]), 1e-6)
    for options in GRIDS[1:3]:
        assert_array_equal(load(**options).float_segments(x[43:], at[3:] - 43), first[43:])


def test_a_long_float_scan_neither_drifts_nor_depends_on_the_grid():
    x = np.full(140000, 0.1, np.float32)
    small = {"block_size": 32, "items_per_thread": 4}  # so that the tree of tiles has three levels
    first = load(**small).float_flat(x)
    assert_allclose(first, x.cumsum(dtype=np.float64), 3e-7)
    for options in ({"grid_size": 1}, {"grid_size": 50}, {"size_limit": 9000}):
        assert_array_equal(load(**small, **options).float_flat(x), first)


@pytest.mark.parametrize(("n", "k"), [(9, 1), (4097, 31), (20001, 256), (20001, 1024)])
def test_scattered_items_with_and_without_a_key(module, n, k):
    key = np.random.default_rng(k).integers(-3, k, n, np.int32)
    (kept,) = np.nonzero(key >= 0)
    sizes = np.bincount(key[kept], minlength=k).astype(np.int32)
    places = sizes.cumsum(dtype=np.int32) - sizes
    result = module.order_some(key, places)
    assert_array_equal(result.order[: len(kept)], kept[np.argsort(key[kept], kind="stable")])
    assert_array_equal(np.nonzero(result.skipped)[0], np.unique(key[key < 0]) + n)
    assert_array_equal(places, sizes.cumsum())
