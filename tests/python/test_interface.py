"""Compiling and loading, plain Python values, and mistakes."""

import copy
import re
import sys

import numpy as np
import pytest

import rdslc
from tests.support.programs import BUILD, DEVICE, ROOT, run

SOURCE = "kernel total(x: [n]f32, out t: sum<f32>) { forall i in 0..n { t <- x[i]; } }"


def test_the_manuals_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec(example, {})


def test_compile_error_has_the_command_lines_report(tmp_path):
    path = tmp_path / "wrong.rdsl"
    path.write_text("kernel k(out y: f32) {\n    y = missing;\n}\n")
    with pytest.raises(rdslc.CompileError) as caught:
        rdslc.load(path)
    assert str(caught.value) == run("sh", "-c", '! "$0" "$1" -o - 2>&1', BUILD / "rdslc", path).rstrip("\n")
    (diagnostic,) = caught.value.diagnostics
    assert (diagnostic.severity, diagnostic.line, diagnostic.column) == ("error", 2, 9)


@pytest.mark.parametrize(
    ("options", "kind", "text"),
    [
        ({"block_sise": 64}, rdslc.CompileError, "block_sise"),
        ({"block_size": 4096}, rdslc.CompileError, "block_size"),
        ({"defines": {"T": "f32\0"}}, ValueError, "NUL"),
        ({"device": "abacus"}, (ValueError, rdslc.Error), "abacus"),
        ({"comm": 4}, TypeError, "comm"),
    ],
)
def test_wrong_options_are_refused_at_once(options, kind, text):
    with pytest.raises(kind, match=text):
        rdslc.compile(SOURCE, **options)


def test_a_saved_module_loads(tmp_path):
    path = tmp_path / "total.ptx"
    text = rdslc.compile(SOURCE).ptx
    path.write_text(text)
    assert rdslc.load(path, device=DEVICE, grid_size=3).total([1, 2]) == 3
    with pytest.raises(ValueError, match="block_size"):
        rdslc.load(path, block_size=64)
    with pytest.raises(ValueError, match="defines"):
        rdslc.load(path, defines={"T": "f64"})
    path.write_text(text[:-20])
    with pytest.raises(ValueError, match="damaged"):
        rdslc.load(path)


def test_lists_and_numbers_give_numpy_results(kernels):
    total = kernels.total([1, 2.5])
    assert (type(total), total) == (np.float32, 3.5)
    assert kernels.row_sums([[1, 2], (3, 4)]).tolist() == [3, 7]
    assert kernels.row_sums([]).shape == (0,)
    assert kernels.scale(2, [1, 2]).tolist() == [2, 4]
    assert kernels.widen([(1, (2, 3), 4)], (1, 1)).span.hi.tolist() == [4]


def test_a_value_may_be_a_size(kernels):
    assert kernels.count_up(5, 3).tolist() == [5, 6, 7]
    assert kernels.count_up(5, np.int64(1)).tolist() == [5]
    assert kernels.count_up(-1, y=np.zeros(2, np.int32)).tolist() == [-1, 0]


def test_a_structured_array_is_an_array_of_structs(kernels):
    item = np.dtype([("weight", "f8"), ("tag", "u1"), ("span", [("lo", "f4"), ("hi", "f4")])])
    room = np.zeros(1, item)
    kernels.widen(np.array([(0.5, 9, (1, 2))], item), (1, 1), wider=room)
    assert room.tolist() == [(0.5, 9, (0, 3))]


def test_unaligned_and_reversed_numpy_arrays(kernels):
    unaligned = np.zeros(13, np.uint8)[1:].view(np.float32)
    unaligned[:] = [1, 2, 3]
    assert kernels.copy(unaligned).tolist() == [1, 2, 3]
    assert kernels.copy(unaligned[::-1]).tolist() == [3, 2, 1]


def test_a_list_is_rounded_to_bf16_once():
    kernels = rdslc.compile("kernel first(x: [n]bf16, out y: f32) { y = x[0]; }", device=DEVICE)
    tie = 1 + 2**-8
    assert [kernels.first([x]) for x in (tie, tie + 2**-40, -(2.0**-133))] == [1, 1 + 2**-7, -(2.0**-133)]


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda k: k.total(), TypeError, "needs an argument for 'x'"),
        (lambda k: k.total([1], [2]), TypeError, "outputs go by keyword"),
        (lambda k: k.total([1], z=1), TypeError, "'z'"),
        (lambda k: k.total([1], x=[1]), TypeError, "two arguments for 'x'"),
        (lambda k: k.total(None), TypeError, "'x'"),
        (lambda k: k.total("12"), TypeError, "'x'"),
        (lambda k: k.total(["1"]), TypeError, "'x'"),
        (lambda k: k.total([[1]]), ValueError, "'x'"),
        (lambda k: k.total([1e60]), ValueError, "'x'"),
        (lambda k: k.total([1], n=2), ValueError, r"\bn\b"),
        (lambda k: k.total(np.ones(1, ">f4")), TypeError, "'x'"),
        (lambda k: k.total(np.ma.masked_invalid(np.ones(1, "f4"))), TypeError, "mask"),
        (lambda k: k.row_sums([[1], [2, 3]]), ValueError, "rows of 'x'"),
        (lambda k: k.unique([1.5]), TypeError, "'key'"),
        (lambda k: k.unique([2**31]), ValueError, "'key'"),
        (lambda k: k.count_up(2**31, 1), ValueError, "'start'"),
        (lambda k: k.count_up(0, 1.0), TypeError, "'n'"),
        (lambda k: k.count_up(0, -1), ValueError, "negative"),
        (lambda k: k.group_by([], [], k=2**64), ValueError, "'k'"),
        (lambda k: k.copy([1], y=[0]), TypeError, "'y'"),
        (lambda k: k.scale(2, np.frombuffer(bytes(4), "f4")), ValueError, "'y'.*read-only"),
        (lambda k: k.widen([], (1, 2, 3)), TypeError, "'by'.*lo, hi"),
        (lambda k: k.widen(([1], ([1], [1, 2]), [1]), (1, 2)), ValueError, "'items'"),
        (lambda k: k.missing, AttributeError, "normalize"),
    ],
)
def test_wrong_calls_name_the_parameter(kernels, call, kind, text):
    with pytest.raises(kind, match=text):
        call(kernels)


def test_exhausted_memory_is_an_exception(kernels):
    with pytest.raises(MemoryError):
        kernels.count_up(0, 2**46)
    assert kernels.count_up(0, 1).tolist() == [0]


def test_names_that_python_uses_are_still_reachable():
    module = rdslc.compile(
        "kernel wait(self: i32, out lambda: i32, out b: bool) { lambda = self; b = true; }", device=DEVICE
    )
    assert list(module) == ["wait"]
    assert module["wait"](self=4) == (4, True)
    assert module.wait() is None


def test_a_deep_copy_outlives_the_original():
    holder = copy.deepcopy({"module": rdslc.compile(SOURCE, device=DEVICE)})
    assert holder["module"].total([4]) == 4


def test_the_interpreter_may_exit_while_a_thread_launches():
    program = f"""
import threading, rdslc
total = rdslc.compile({SOURCE!r}, device={DEVICE!r}).total
print(total([1]))
threading.Thread(target=lambda: all(total([1] * 99) for _ in iter(int, 1)), daemon=True).start()
"""
    assert run(sys.executable, "-c", program) == "1.0\n"


def test_dlpack_capsules_are_read_rightly():
    array = np.zeros((4, 6), np.int16)
    whole, part = (rdslc._dlpack.Borrowed(view.__dlpack__()) for view in (array[1:], array[:, :3]))
    assert (whole.address, whole.shape, whole.type_name, whole.dense) == (
        array.ctypes.data + 12,
        (3, 6),
        "i16",
        True,
    )
    assert not part.dense
