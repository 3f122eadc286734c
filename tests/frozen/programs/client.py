"""A program of the first release, which must pass on every later one.

python client.py CLIENT.ptx DEVICE
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import rdslc

SOURCE = Path(__file__).parent.parent / "client.rdsl"


def raised(kind, function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except kind as error:
        return error
    raise AssertionError(f"expected {kind.__name__}")


def call_with_arrays(module):
    assert isinstance(module, rdslc.Module) and isinstance(module.normalize, rdslc.Kernel)
    assert list(module) == ["normalize", "survey", "unique", "pick"]
    x, shares = np.array([1, 1, 2, 4], np.float32), [0.125, 0.125, 0.25, 0.5]
    y = module.normalize(x)
    assert y.dtype == np.float32 and y.tolist() == shares
    assert module["normalize"](x=[1, 1, 2, 4]).tolist() == shares
    room = np.zeros(8, np.float32)
    module.normalize(x[::-1], y=room[::2])
    assert room.tolist() == [0.5, 0, 0.25, 0, 0.125, 0, 0.125, 0]
    assert module.pick(x.reshape(2, 2), row=1).tolist() == [2, 4]
    keys, count = module.unique([7, 7, 3, 7])
    assert (keys.tolist(), count) == ([7, 3, 7], 3)


def call_with_structs(module):
    rows = [(2, (0, 1), 0.5), (0, (-3, 2), 7), (2, (4, 9), 7)]
    record = np.dtype([("tag", "u1"), ("box", [("lo", "f4"), ("hi", "f4")]), ("weight", "f8")])
    columns = {"tag": [2, 0, 2], "box": ([0, -3, 4], [1, 2, 9]), "weight": [0.5, 7, 7]}
    for samples, margin in [(rows, (1, 2)), (np.array(rows, record), {"lo": 1, "hi": 2}), (columns, (1, 2))]:
        seen = np.array(10, np.int64)
        result = module.survey(samples, margin, seen, k=3)
        assert result._fields == ("extent", "heaviest", "tags", "seen")
        assert (result.extent.lo, result.extent.hi) == (-4, 11)
        assert (result.heaviest.value, result.heaviest.index) == (7, 1)
        assert result.tags.tolist() == [1, 0, 2] and result.seen == seen == 13


def make_mistakes(module):
    assert "'x'" in str(raised(TypeError, module.normalize, np.ones(2, np.float64)))
    assert "'x'" in str(raised(ValueError, module.normalize, np.ones((2, 2), np.float32)))
    fault = raised(rdslc.Fault, module.pick, [[1, 2]], 1)
    assert isinstance(fault, rdslc.Error) and "client.rdsl:37:" in str(fault)
    module.wait()
    assert module.pick([[1, 2]], 0).tolist() == [1, 2]


def compile_source(device):
    module = rdslc.compile(
        SOURCE.read_text(), defines={"T": "f64", "SCALE": 100}, device=device, comm=None, block_size=33
    )
    y = module.normalize([1, 3])
    assert y.dtype == np.float64 and y.tolist() == [25, 75]
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "saved.ptx")
        saved.write_text(module.ptx)
        assert rdslc.load(saved, device=device).normalize([1, 4]).tolist() == [20, 80]

    wrong = "kernel k(out total: f32) {\n    totl = 1;\n}\n"
    error = raised(rdslc.CompileError, rdslc.compile, wrong, path="inline.rdsl")
    assert isinstance(error, rdslc.Error) and str(error).startswith("inline.rdsl:2:5: error: ")
    first = error.diagnostics[0]
    assert isinstance(first, rdslc.Diagnostic) and (first.severity, first.line, first.column) == (
        "error",
        2,
        5,
    )
    assert "totl" in first.message and "total" in first.hint


def main(compiled, device):
    for module in [
        rdslc.load(compiled, device=device),
        rdslc.load(compiled, device=device, grid_size=3, use_cooperative=False, combine="host"),
        rdslc.load(SOURCE, device=device),
    ]:
        call_with_arrays(module)
        call_with_structs(module)
        make_mistakes(module)
    compile_source(device)
    print(f"passed on {rdslc.__version__}")


if __name__ == "__main__":
    main(*sys.argv[1:])
