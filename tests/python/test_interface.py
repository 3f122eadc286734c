"""Compiling and loading, plain Python values, and mistakes."""

import array
import copy
import itertools
import pickle
import re
import sys
from collections import namedtuple

import numpy as np
import pytest

import rdslc
from tests.support.programs import BUILD, DEVICE, ROOT, run

SOURCE = "kernel total(x: [n]f32, out t: sum<f32>) { forall i in 0..n { t <- x[i]; } }"


def test_the_manuals_example_runs():
    _, example = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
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
        ({"device": 1.5}, TypeError, "device"),
        ({"comm": 4}, TypeError, "comm"),
    ],
)
def test_wrong_options_are_refused_at_once(options, kind, text):
    with pytest.raises(kind, match=text):
        rdslc.compile(SOURCE, **options)


def test_the_compilers_warnings_blame_the_caller():
    source = "kernel k(n: i64, out t: sum<i64>) { forall i in 0..n, j in 0..i, k in j..i { t <- 1; } }"
    with pytest.warns(rdslc.CompileWarning, match=r"slow\.rdsl:\d+:\d+: warning: .*sequence") as caught:
        rdslc.compile(source, path="slow.rdsl")
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("shape", [(4, 64), (3, 100_001)])
def test_explain_agrees_with_the_command_line(shape):
    path = ROOT / "tests/python/kernels.rdsl"
    kernel, x = rdslc.load(path, device="cpu").row_sums, np.zeros(shape, np.float32)
    command = [BUILD / "rdslc", "explain", path, "--kernel=row_sums", "--arch=sm_90"]
    assert kernel.explain() == run(*command).rstrip()
    *account, grid = kernel.explain(x).splitlines()
    *wanted, wanted_grid = run(*command, "x=random:{}x{}".format(*shape)).splitlines()
    assert account == wanted
    assert re.findall(r"\d+", grid)[:2] == re.findall(r"\d+", wanted_grid)[:2]


def test_a_cpu_device_gets_code_for_its_architecture():
    total = rdslc.compile(SOURCE, device="cpu,arch=60").total
    assert total([1, 2]) == 3
    assert "sm_60" in total.explain([1, 2])


def test_imports_are_read_once_and_named_in_errors(tmp_path):
    main, imported = tmp_path / "main.rdsl", tmp_path / "parts/gain.rdsl"
    main.write_text('import "parts/gain.rdsl"; kernel k(x: [n]T, out y: T) { y = GAIN * x[0]; }')
    imported.parent.mkdir()
    with pytest.raises(rdslc.CompileError, match=r"parts/gain\.rdsl.*No such file"):
        rdslc.load(main)
    imported.write_text("type T = f32 | f64;\nconst GAIN = missing;")
    with pytest.raises(rdslc.CompileError) as caught:
        rdslc.load(main)
    assert (caught.value.diagnostics[0].path, caught.value.diagnostics[0].line) == (str(imported), 2)
    imported.write_text("type T = f32 | f64; const GAIN = 3;")
    kernel = rdslc.load(main, device=DEVICE).k
    imported.unlink()
    assert kernel(np.ones(1)) == pickle.loads(pickle.dumps(kernel))([1]) == 3


def test_a_saved_module_loads(tmp_path):
    path = tmp_path / "total.ptx"
    text = rdslc.compile(SOURCE).ptx
    path.write_text(text)
    assert rdslc.load(path, device=DEVICE, grid_size=3).total([1, 2]) == 3
    with pytest.raises(ValueError, match="block_size"):
        rdslc.load(path, block_size=64)
    with pytest.raises(ValueError, match="defines"):
        rdslc.load(path, defines={"T": "f64"})
    with pytest.raises(ValueError, match="needs the source"):
        rdslc.load(path).total.explain()
    path.write_text(text[:-20])
    with pytest.raises(ValueError, match="damaged"):
        rdslc.load(path)


def test_only_outputs_that_the_module_calls_wholly_written_go_unzeroed(tmp_path, monkeypatch):
    body = """//! source "idle.rdsl"
//! kernel k 32
//! param whole out u8 3
//! param partial out u8 5
//! written whole 1
//! variant idle 32 1
//! grid 1
.version 6.3
.target sm_60
.address_size 64
.visible .entry idle()
{
ret;
}
"""
    checksum = 0xCBF29CE484222325  # FNV-1a
    for byte in body.encode():
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    (tmp_path / "idle.ptx").write_text(f"//! rdsl-module 2 {checksum:016x}\n{body}")
    kernel = rdslc.load(tmp_path / "idle.ptx", device="cpu").k
    monkeypatch.setattr(np, "empty", lambda shape, dtype: np.full(shape, 9, dtype))
    assert [output.tolist() for output in kernel()] == [[9] * 3, [0] * 5]


def test_an_output_is_zeroed_only_at_the_sizes_that_leave_a_part_of_it(monkeypatch):
    source = "kernel pairs(x: [n]u8, out y: [n]u8) { forall g in 0..n / 2, k in 0..2 { y[2 * g + k] = 1; } }"
    kernel, cleared, zeros = rdslc.compile(source, device="cpu").pairs, [], np.zeros
    monkeypatch.setattr(np, "empty", lambda shape, dtype: np.full(shape, 9, dtype))
    monkeypatch.setattr(np, "zeros", lambda shape, dtype: cleared.append(shape) or zeros(shape, dtype))
    for n in (4, 3, 6, 5):  # the later calls take a shortcut
        assert kernel(np.ones(n, np.uint8)).tolist() == [1] * (n - n % 2) + [0] * (n % 2)
    assert cleared == [(3,), (5,)]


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


def test_big_endian_arrays_are_read_and_written(kernels):
    y = np.array([1, 2], ">f4")
    assert kernels.scale(3, y) is y
    assert (y.tobytes(), kernels.total(y)) == (bytes.fromhex("40400000 40c00000"), 9)
    spans = np.array([(1, 2)], [("lo", ">f4"), ("hi", ">f4")])
    kernels.stretch(spans)
    assert spans.tolist() == [(0, 12)]


def test_buffers_are_arrays(kernels, load):
    y = array.array("f", [1, 2])
    assert kernels.scale(3, y) is y
    assert (y.tolist(), kernels.total(memoryview(y)), kernels.row_sums([y, y])[1]) == ([3, 6], 9, 9)
    assert load(defines={"T": "u8"}).copy(b"ab").tolist() == [97, 98]


def test_numpy_scalars_are_settings_and_defines():
    source = "const ON = false; const N = 1; kernel k(out y: i64) { if ON { y = N; } else { y = 0; } }"
    defines = {"ON": np.True_, "N": np.int8(7)}
    module = rdslc.compile(
        source, defines=defines, device=DEVICE, fast_math=np.True_, block_size=np.int64(64)
    )
    assert module.k() == 7


def test_a_named_tuple_goes_by_name_if_it_has_the_structs_names(kernels):
    swapped, unrelated = namedtuple("Span", "hi lo"), namedtuple("Pair", "first second")
    assert kernels.widen([(1, swapped(hi=5, lo=3), 0)], swapped(hi=20, lo=1)).span == ([2], [25])
    assert kernels.widen([(1, unrelated(3, 5), 0)], unrelated(1, 20)).span == ([2], [25])
    lo, hi = np.zeros(1, "f4"), np.zeros(1, "f4")
    kernels.stretch(swapped(hi=hi, lo=lo))
    assert (lo[0], hi[0]) == (-1, 10)


def test_a_struct_given_partly_as_lists_still_writes_its_arrays(kernels):
    hi = np.array([3, 4], "f4")
    spans = kernels.stretch(([1, 2], hi))
    assert (spans.lo.tolist(), spans.hi.tolist(), hi.tolist()) == ([0, 1], [13, 14], [13, 14])


def test_an_output_is_refused_just_when_its_own_items_overlap():
    module = rdslc.compile(
        "kernel bump(inout y: [m, n]i32) { forall r in 0..m { forall c in 0..n { y[r, c] += 1; } } }",
        device=DEVICE,
    )
    for down, across in itertools.product(range(-4, 5), repeat=2):
        memory = np.zeros(41, np.int32)
        view = np.lib.stride_tricks.as_strided(memory[20:], (3, 3), (4 * down, 4 * across))
        places = {20 + r * down + c * across for r in range(3) for c in range(3)}
        if len(places) == 9:
            module.bump(view)
            assert memory.tolist() == [int(at in places) for at in range(41)]
        else:
            with pytest.raises(ValueError, match="'y' overlap"):
                module.bump(view)
            assert not memory.any()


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
        (lambda k: k.total(np.ones(1, ">f8")), TypeError, "'x'"),
        (lambda k: k.total(array.array("d", [1])), TypeError, "'x'"),
        (lambda k: k.total([1j]), TypeError, "'x'"),
        (lambda k: k.total(list(np.array([1 + 2j], np.complex64))), TypeError, "'x'.*complex64"),
        (lambda k: k.row_sums([np.array([1 + 2j])]), TypeError, "'x'.*complex128"),
        (lambda k: k.scale(np.array(2j), [1]), TypeError, "'factor'"),
        (lambda k: k.scale(np.str_("2"), [1]), TypeError, "'factor'"),
        (lambda k: k.scale(2, memoryview(bytes(4)).cast("f")), ValueError, "'y'.*read-only"),
        (lambda k: k.either(np.array(1), 0, 0), TypeError, "'first'"),
        (lambda k: k.widen([], namedtuple("Pair", "hi low")(1, 2)), TypeError, "'by'.*hi, low"),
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


def test_modules_and_kernels_are_pickled_for_another_process(load, tmp_path):
    (tmp_path / "total.ptx").write_text(rdslc.compile(SOURCE).ptx)
    saved = rdslc.load(tmp_path / "total.ptx", device=DEVICE, grid_size=2)
    doubles = load(defines={"T": "f64"})
    things = (doubles.copy, doubles, saved.total, doubles.group_by([0, 0], [5, 6], k=1))
    (tmp_path / "pickle").write_bytes(pickle.dumps(things))
    (tmp_path / "total.ptx").unlink()
    program = """
import pickle, sys
copy, doubles, total, result = pickle.load(open(sys.argv[1], "rb"))
print(copy is doubles.copy, copy([0.1]).dtype, total([1, 2]), result.best.index)
"""
    assert run(sys.executable, "-c", program, tmp_path / "pickle") == "True float64 3.0 1\n"


def test_a_compile_error_is_pickled_whole():
    with pytest.raises(rdslc.CompileError) as caught:
        rdslc.compile("kernel k(out y: f32) { y = missing; }")
    again = pickle.loads(pickle.dumps(caught.value))
    assert (str(again), again.diagnostics[0].column) == (str(caught.value), 28)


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
