"""A call is an operator to each of PyTorch's tracers."""

import re
import sys

import pytest

import rdslc
from tests.support.programs import DEVICE, ON_GPU, ROOT, needs_gpu, run

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx

TORCH_DEVICE = "cuda" if ON_GPU else "cpu"


def tensor(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device=TORCH_DEVICE)


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def exported(function, x, strict=False):
    shapes = [{0: torch.export.Dim.AUTO}]
    return torch.export.export(Wrapped(function), (x,), dynamic_shapes=shapes, strict=strict).module()


def compiled(function, _x=None, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, dynamic=True, backend=backend, **options)


TRACERS = {
    "compile": compiled,
    "export": exported,
    "strict export": lambda function, x: exported(function, x, strict=True),
    "make_fx": lambda function, x: make_fx(function)(x),
    "symbolic": lambda function, x: make_fx(function, tracing_mode="symbolic")(x),
    "pre_dispatch": lambda function, x: make_fx(function, pre_dispatch=True)(x),
}


@pytest.fixture(scope="module")
def every_form(kernels, typed):
    def function(x):
        kernels.scale(2, x)
        room = torch.ones_like(x)
        kernels.positives(x - 3, y=room)
        grouped = kernels.group_by((x > 5).int(), x, k=x.shape[0])
        spans = {"hi": x + 1, "lo": x * 1}
        kernels.stretch(spans)
        keys = kernels.unique((x / 4).int()).keys
        rows = typed.affine(torch.stack([x, x], 1)[None].double(), [0, 1], scale=0.5)
        typed.descend([room], [x], rate=-1)
        return room, grouped.totals, grouped.best.index, spans["hi"], keys * 2, *rows, typed.pair_sums(x).y

    return function


def check_every_form(traced, same_length=False):
    x = tensor([1, 4, 5, 2, 3] if same_length else [1, 4, 5, 2, 3, 0, 0])
    room, totals, index, hi, keys, y, sums, pairs = (result.tolist() for result in traced(x))
    assert x.tolist()[:5] == [2, 8, 10, 4, 6]
    assert (room[:5], totals[:3], index, hi[:2]) == ([3, 13, 17, 5, 9], [6, 24, 0], 2, [13, 19])
    assert (keys[:3], y[0][1], sums[0][:2]) == ([0, 4, 2], [4, 5], [4, 16])
    assert (len(totals), pairs) == (len(x), [10, 14, 0] if same_length else [10, 14, 6, 0])


@pytest.mark.parametrize("name", TRACERS)
def test_a_trace_serves_other_values_and_lengths(every_form, name):
    traced = TRACERS[name](every_form, tensor([7, 7, 7, 7, 7]))
    check_every_form(traced, same_length=name in ("make_fx", "pre_dispatch"))


def test_inductor_compiles_once_for_all_lengths(every_form):
    function = compiled(every_form, backend="inductor")
    check_every_form(function, same_length=True)
    with torch.compiler.set_stance("fail_on_recompile"):
        check_every_form(function)


def test_the_manuals_first_example():
    example = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[0]
    exec(example, names := {})
    (wanted,) = torch.autograd.grad(names["x"].square().sum(), names["x"])
    torch.testing.assert_close(names["x"].grad, wanted)


@needs_gpu
def test_inductor_puts_calls_in_cuda_graphs(kernels):
    function = compiled(lambda x: kernels.normalize(x + 1) * 2, backend="inductor", mode="reduce-overhead")
    torch._dynamo.utils.counters.clear()
    for value in range(5):
        assert function(tensor([value, 3 * value + 2])).tolist() == [0.5, 1.5]
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_the_operators_pass_opcheck(every_form):
    calls = []

    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, _types, args=(), kwargs=None):
            if operator.namespace == "rdslc":
                calls.append((operator, args))
            return operator(*args, **kwargs or {})

    with Recorder():
        every_form(tensor([1, 4, 5, 2, 3]))
    assert len(calls) == 8
    for operator, args in calls:
        torch.library.opcheck(operator, args)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.*deprecated")
def test_jit_trace(kernels):
    assert torch.jit.trace(lambda x: kernels.total(x[::2]) * 2, tensor([1, 2, 3]))(tensor([5, 6, 7])) == 24


def test_values_of_all_kinds_are_traced(kernels, typed):
    def function(x, first):
        items = (x.to(torch.uint8), (x, x), x.double())
        return (
            kernels.widen(items, (1, 2.5)).span.hi,
            kernels.pick(x, first),
            typed.pair_sums(x, 2**64 - 1).same,
        )

    hi, picked, same = compiled(function)(tensor([3, 4]), tensor(1, torch.int64))
    assert (hi.tolist(), picked.item(), same.item()) == ([5.5, 6.5], 4, 2**64 - 1)


def test_a_counted_output_that_is_given_is_cut(kernels):
    key, room = tensor([1, 1, 2], torch.int32), tensor([9, 9, 9], torch.int32)
    assert compiled(lambda: kernels.unique(key, keys=room).keys * 2)().tolist() == [2, 4]
    assert room.tolist() == [1, 2, 9]


def test_a_value_may_change_between_compiled_calls(kernels):
    function = compiled(lambda factor, x: kernels.scale(factor, x + 1))
    assert [function(factor, tensor([1])).item() for factor in (1.5, 2.5, 3, 4)] == [3, 5, 6, 8]


def test_fake_tensors_get_shapes_and_refusals(kernels, typed):
    with torch._subclasses.FakeTensorMode():
        x = torch.empty(2, 3, 4, dtype=torch.bfloat16, device=TORCH_DEVICE)
        with pytest.raises(ValueError, match=r"'shift' has the shape \(5,\), but must have \(4,\)"):
            typed.affine(x, x.new_empty(5))
        with pytest.raises(TypeError, match="'x' must hold f32"):
            kernels.row_sums(x[0])
        with pytest.raises(ValueError, match="'k' is missing"):
            kernels.group_by(x[0, 0].int(), x[0, 0].float())
    sums = typed.affine(x, x[0, 0]).sums
    assert (sums.shape, sums.dtype, sums.device) == ((2, 3), torch.bfloat16, x.device)


def test_a_compiled_write_is_seen_by_autograd(kernels):
    weights, data = tensor([1, 1]).requires_grad_(), tensor([3, 4])
    loss = (weights * data).sum()
    compiled(lambda x: kernels.scale(10, x))(data)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(RuntimeError, match="does not know the derivative"):
        compiled(lambda x: kernels.scale(10, x + 1) * 2)(weights).sum().backward()


def test_a_compiled_function_tells_kernels_apart(kernels):
    function = compiled(lambda kernel, x: kernel(x))
    x = tensor([1, 3])
    assert [function(kernel, x).tolist() for kernel in (kernels.copy, kernels.normalize)] == [
        [1, 3],
        [0.25, 0.75],
    ]


def test_a_call_that_cannot_be_recorded_breaks_the_graph(kernels):
    unique = torch.compile(lambda key: kernels.unique(key).keys * 2, backend="eager")
    assert unique(tensor([1, 1, 2], torch.int32)).tolist() == [2, 4]
    assert torch.compile(lambda x: x * float(kernels.total([1, 2])), backend="eager")(tensor(2)) == 6


def test_any_module_of_the_source_reports_an_operators_fault(load):
    for kernels in (load(), load()):
        with pytest.raises(rdslc.Fault, match="77"):
            compiled(kernels.pick)(tensor([1, 2]), 77)
            kernels.wait()


def test_an_exported_program_loads_where_its_module_is_made(kernels, tmp_path):
    torch.export.save(torch.export.export(Wrapped(kernels.total), (tensor([1, 2]),)), tmp_path / "total.pt2")
    program = """
import sys, torch, rdslc
kernels = rdslc.load(sys.argv[1], device=sys.argv[2])
print(torch.export.load(sys.argv[3]).module()(torch.tensor([3.0, 4.0], device=sys.argv[4])).item())
"""
    arguments = (ROOT / "tests/python/kernels.rdsl", DEVICE, tmp_path / "total.pt2", TORCH_DEVICE)
    assert run(sys.executable, "-c", program, *arguments) == "7.0\n"


def test_deterministic_mode_refuses_a_kernel_whose_bits_may_vary(kernels):
    group, x = tensor([0, 0], torch.int32), tensor([1, 2])
    kernels.group_by(group, x, k=1)
    try:
        torch.use_deterministic_algorithms(True)
        assert kernels.total(x) == 3
        for call in (kernels.group_by, compiled(kernels.group_by)):
            with pytest.raises(rdslc.Error, match=r"'group_by' may differ .*kernels\.rdsl:38: "):
                call(group, x, k=1)
        torch.use_deterministic_algorithms(True, warn_only=True)
        with pytest.warns(UserWarning, match="may differ"):
            assert kernels.group_by(group, x, k=1).totals == 3
    finally:
        torch.use_deterministic_algorithms(False)
