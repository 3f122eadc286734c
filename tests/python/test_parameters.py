"""Choices of types, defaults, leading axes, views and lists. A repeated call takes a shortcut."""

import inspect
import pickle
import sys

import numpy as np
import pytest

import rdslc
from rdslc._launcher import Launcher
from rdslc._operands import Operand
from tests.support.programs import DEVICE, ON_GPU, ROOT

PATH = ROOT / "tests/python/typed.rdsl"


def test_a_choice_follows_the_arrays(typed, arrays):
    for dtype in (np.float64, np.float32, np.float16) * 2:
        y = arrays.to_numpy(typed.affine(arrays([[1, 2]], dtype), [0, 0]).y)
        assert (y.dtype, y.tolist()) == (dtype, np.array([[0.1, 0.2]], dtype).tolist())


def test_wrong_choices_are_refused(typed, arrays, tmp_path):
    half, single = arrays([1], np.float16), arrays([1])
    with pytest.raises(TypeError, match="'x' must hold f32 or f16 or bf16 or f64, not i32"):
        typed.affine(arrays([1], np.int32), single)
    with pytest.raises(TypeError, match="'x' and 'shift' are both of type T, but hold f16 and f32"):
        typed.affine(half, single)
    (tmp_path / "typed.ptx").write_text(typed.ptx)
    for settled in (rdslc.load(PATH, defines={"T": "f32"}), rdslc.load(tmp_path / "typed.ptx")):
        with pytest.raises(TypeError, match="'x' must hold f32, not"):
            settled.affine(half, half)


def test_a_pickled_kernel_still_chooses(typed):
    assert pickle.loads(pickle.dumps(typed.affine))(np.ones(1), [0]).y.dtype == np.float64


def test_leading_axes_pass_to_the_outputs(typed, arrays):
    for shape in [(2, 3, 4), (4,), (5, 4), (1, 2, 1, 2, 3, 4), (2, 0, 4), (3, 2, 4)]:
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        y, sums = typed.affine(arrays(x), arrays([0, 1, 2, 3]), 2)
        assert (tuple(y.shape), tuple(sums.shape)) == (shape, shape[:-1])
        assert (arrays.read(y), arrays.read(sums)) == ((2 * x + np.arange(4)).tolist(), x.sum(-1).tolist())
    assert typed.weigh([[[1, 2]], [[3, 4]]], [[10], [100]]).tolist() == [[[10, 20]], [[300, 400]]]
    assert typed.weigh([1, 2], 3).tolist() == [3, 6]


def test_leading_axes_must_agree(typed, arrays):
    x = arrays(np.ones((2, 3, 4)))
    typed.weigh(x, arrays(np.ones((2, 3))))
    for shape in [(3, 2), (6,), (2, 3, 1)]:
        with pytest.raises(ValueError, match=r"leading axes of 'x' are \(2, 3\), but those of 'weight'"):
            typed.weigh(x, arrays(np.ones(shape)))
    with pytest.raises(ValueError, match=r"'x' has the shape \(\)"):
        typed.weigh(arrays(1), arrays(1))


def test_a_default_gives_way_to_a_value_and_to_a_shape(typed, arrays):
    assert typed.ramp(lambda_=1).tolist() == typed.ramp(None, None, 1, y=None).tolist() == [5, 6]
    assert (
        typed.ramp(0, 3, 2).tolist() == typed.ramp(**{"from": 0, "n": 3, "lambda": 2}).tolist() == [0, 2, 4]
    )
    for length in (3, 1):
        assert arrays.read(typed.ramp(lambda_=1, y=arrays([0] * length, np.int32))) == [5, 6, 7][:length]


def test_a_kernel_has_a_signature_and_a_docstring(typed):
    assert str(inspect.signature(typed.affine)) == (
        "(x: '[m..., n]T', shift: '[n]T', scale: 'f32' = 0.1, *, "
        "y: '[m..., n]T' = None, sums: '[m...]T' = None, m: 'i64' = None, n: 'i64' = None)"
    )
    assert inspect.signature(typed.ramp).bind(1, 2, 3).arguments == {"from_": 1, "n": 2, "lambda_": 3}
    assert inspect.getdoc(typed.affine).split("\n\n") == [
        "type T = f32 | f16 | bf16 | f64;\nkernel affine(x: [m..., n]T, shift: [n]T, scale: f32 = 0.1, "
        "out y: [m..., n]T, out sums: [m...]T)",
        "Each row, scaled and shifted, and its sum.\nThe shift is the same for all rows.",
        "Returns a named tuple of y, sums.",
    ]


@pytest.fixture
def copies(arrays, monkeypatch):
    """The names of the arrays that have been copied."""
    if ON_GPU and arrays([]).__dlpack_device__()[0] == 1:
        pytest.skip("host arrays are copied to the GPU")
    names, copy = [], Operand.copy
    monkeypatch.setattr(Operand, "copy", lambda operand: (names.append(operand.param.name), copy(operand)))
    return names


@pytest.mark.parametrize(
    ("part", "copied"),
    [
        (np.s_[:, :, 1:4], False),
        (np.s_[:, 1, :1], False),
        (np.s_[1, ::2], False),
        (np.s_[:, 1:2, 2:], False),
        (np.s_[:, ::2, 1:], False),
        (np.s_[:, 1:], True),
        (np.s_[:, :, ::2], True),
    ],
)
def test_a_view_with_a_dense_last_axis_is_not_copied(typed, arrays, copies, part, copied):
    numbers = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    x, y, wanted = arrays(numbers), arrays(numbers), numbers.copy()
    for _ in range(2):
        typed.add_rows(x[part], y[part])
        wanted[part] += numbers[part]
        assert arrays.read(y) == wanted.tolist()
    assert copies == ["x", "y"] * 2 * copied


def test_a_view_is_copied_if_it_interleaves_or_there_is_no_source(typed, arrays, copies, tmp_path):
    matrix, other = arrays([[1, 2, 3, 4], [5, 6, 7, 8]]), arrays(np.zeros((2, 4)))
    typed.add_rows(matrix[:, :2], other[:, :2])
    typed.add_rows(matrix[:, :2], matrix[:, 2:])
    assert (arrays.read(matrix), copies) == ([[1, 2, 4, 6], [5, 6, 12, 14]], ["x", "y"])
    (tmp_path / "typed.ptx").write_text(typed.ptx)
    rdslc.load(tmp_path / "typed.ptx", device=DEVICE).add_rows(matrix[:, :2], other[:, :2])
    assert (arrays.read(other), copies[2:]) == ([[2, 4, 0, 0], [10, 12, 0, 0]], ["y"])


def test_broadcast_and_reversed_rows(typed):
    row, y = np.float32([1, 2]), np.zeros((3, 2), np.float32)
    for x in (np.broadcast_to(row, (3, 2)), np.float32([[0, 0], [0, 0], [10, 20]])[::-1]) * 2:
        typed.add_rows(x, y)
    assert y.tolist() == [[22, 44], [2, 4], [2, 4]]
    with pytest.raises(ValueError, match="'y' overlap"):
        typed.add_rows(y, np.lib.stride_tricks.as_strided(row, (3, 2), (0, 4)))


def test_a_list_holds_arrays_of_any_shapes(typed, arrays):
    for dtype, count in ((np.float32, 3), (np.float64, 3), (np.float32, 300), (np.float32, 2)):
        shapes = [(2, 3), (0,), (), *[(1, 1, 1, 1, 2)] * 297][:count]
        weights = [arrays(np.full(shape, 7), dtype) for shape in shapes]
        result = typed.descend(weights, tuple(arrays(np.full(shape, 2), dtype) for shape in shapes), 2)
        assert result.weights is weights and arrays.read(result.counts) == [np.prod(s) for s in shapes]
        assert [arrays.read(each) for each in weights] == [np.full(shape, 3).tolist() for shape in shapes]


def test_a_list_may_hold_views_and_numbers(typed, arrays):
    matrix = arrays([[1, 2], [3, 4]])
    first, second = typed.descend([matrix[:, 0], [5, 6]], [[1, 1], arrays([2, 2])]).weights
    assert (arrays.read(matrix), arrays.read(first), second.tolist()) == ([[0, 2], [2, 4]], [0, 2], [3, 4])
    assert typed.descend([], []).counts.tolist() == []


def test_wrong_lists_are_refused(typed, arrays):
    x, y = arrays([1, 2]), arrays([1, 2])
    typed.descend([x], [y])
    for weights, grads, kind, text in [
        (x, [y], TypeError, "'weights' must be a list of arrays"),
        ([x], [y, y], ValueError, "shapes disagree"),
        ([x, arrays([1], np.float64)], [y, y], TypeError, r"'weights\[0\]' and 'weights\[1\]' are both"),
        ([x, x], [y, y], ValueError, "overlap"),
        ([x], [x], ValueError, "overlap"),
        ([x], [y] * 4097, ValueError, "limit is 4096"),
    ]:
        with pytest.raises(kind, match=text):
            typed.descend(weights, grads)


@pytest.fixture
def shortcuts_only(copies, monkeypatch):
    """Calling it closes the general path."""
    return lambda: monkeypatch.delattr(Launcher, "run")


def test_a_shortcut_leaves_shapes_and_values_free(load, typed, arrays, shortcuts_only):
    kernels = load()

    def check(n, factor):
        x, group = arrays(range(n)), arrays([1] * n, np.int32)
        totals, best = kernels.group_by(group, x=x, k=n)
        assert (arrays.read(totals), arrays.read(best.index)) == ([0, sum(range(n)), 0, 0][:n], n - 1)
        assert arrays.read(kernels.unique(group).keys) == [1]
        assert kernels.scale(np.float32(factor), x) is x
        assert arrays.read(kernels.pick(x, n - 1)) == factor * (n - 1)
        assert arrays.read(kernels.row_sums(arrays(np.ones((n, 9)))[:, :n])) == [n] * n
        assert arrays.read(typed.descend([x], [arrays([0] * n)]).counts) == [n]

    check(2, 3)
    shortcuts_only()
    check(4, 0.5)


def test_a_shortcut_refuses_what_the_general_path_does(load, arrays):
    kernels, x = load(), arrays([1, 2, 3])
    kernels.scale(2.0, x)
    kernels.copy(x, y=arrays([0, 0, 0]))
    with pytest.raises(ValueError, match="'factor' is f32, which cannot hold"):
        kernels.scale(1e60, x)
    with pytest.raises(TypeError, match="'y' must hold f32"):
        kernels.scale(2.0, arrays([1], np.int32))
    with pytest.raises(ValueError, match="'y' has the shape"):
        kernels.scale(2.0, x[None])
    with pytest.raises(ValueError, match="shapes disagree"):
        kernels.copy(x, y=arrays([0]))
    with pytest.raises(ValueError, match="overlap"):
        kernels.copy(x, y=x)
    kernels.scale(10.0, x[::2])
    assert arrays.read(x) == [20, 4, 60]


def test_a_shortcut_keeps_no_reference(typed, arrays):
    x, shift, scale = arrays([[1, 2]]), arrays([0, 0]), float("1.5")
    before = [sys.getrefcount(each) for each in (x, shift, scale)]
    counts = {sys.getrefcount(typed.affine(x, shift, scale).y) for _ in range(3)}
    assert len(counts) == 1 and [sys.getrefcount(each) for each in (x, shift, scale)] == before


def test_a_view_whose_last_index_is_fused_gives_its_copys_bits():
    source = """
        kernel spread(x: [m, n]f64, out y: [m, a, n, b]f64, out totals: [m]f32) {
            forall r in 0..m {
                var total: sum<f32>;
                forall c in 0..n, i in 0..a, k in 0..b { total <- f32(x[r, c] * x[r, c]); y[r, i, c, k] = 0; }
                totals[r] = total;
            }
        }"""
    spread = rdslc.compile(source, device=DEVICE).spread
    view = np.random.default_rng(0).standard_normal((20, 9))[:, :4]
    assert spread(view, a=5, b=40)[1].tobytes() == spread(view.copy(), a=5, b=40)[1].tobytes()
