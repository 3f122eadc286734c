"""with_backward, in PyTorch."""

import warnings

import pytest

import rdslc
from tests.support.programs import DEVICE, ON_GPU, ROOT

torch = pytest.importorskip("torch")

TORCH_DEVICE = "cuda" if ON_GPU else "cpu"


def leaf(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(TORCH_DEVICE, dtype).requires_grad_()


class Loss(torch.nn.Module):
    def __init__(self, square):
        super().__init__()
        self.square = square

    def forward(self, x, gain):
        y, total, _ = self.square(x + 1, gain, torch.ones_like(gain), scale=0.5)
        return y.sin().sum() + total


def plain_square(x, gain, shift, scale):
    y = scale * gain * x * x + shift
    return y, y.sum(), None


def test_gradients_agree_with_differences(square):
    def function(x, gain):
        y, total, top = square(x, gain, [1, 2, 3])
        assert not top.value.requires_grad
        return y, total

    assert torch.autograd.gradcheck(function, (leaf(2, 1, 3), leaf(3)), nondet_tol=1e-12)


TRACERS = {
    "eager": lambda module, _inputs: module,
    "compile": lambda module, _inputs: torch.compile(
        module, fullgraph=True, dynamic=True, backend="aot_eager"
    ),
    "export": lambda module, inputs: torch.export.export(
        module, inputs, dynamic_shapes=[{0: torch.export.Dim.AUTO}, None]
    ).module(),
}


@pytest.mark.parametrize("name", TRACERS)
def test_a_trace_is_differentiable(square, name):
    traced = TRACERS[name](Loss(square), (leaf(4, 3).detach(), leaf(3).detach()))
    for rows in (2, 5):
        inputs = (leaf(rows, 3), leaf(3))
        ours, theirs = traced(*inputs), Loss(plain_square)(*inputs)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(torch.autograd.grad(ours, inputs), torch.autograd.grad(theirs, inputs))


@pytest.mark.parametrize("compiles", [False, True])
def test_a_gradient_gets_its_inputs_shape_and_type(total, compiles):
    function = (
        torch.compile(lambda *args: total(*args), fullgraph=True, backend="aot_eager") if compiles else total
    )
    x, calls = leaf(2, 1, 3), torch.zeros((), dtype=torch.int32, device=TORCH_DEVICE)
    (function(x, calls).y * 0.1).backward()
    assert (x.grad.tolist(), calls.item()) == ([[[0.1] * 3]] * 2, 1)


def test_a_saved_tensor_must_not_change(square):
    x = leaf(2, 3) + 1
    y = square(x, leaf(3), [0, 0, 0]).y
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_second_derivatives_and_given_outputs_are_refused(square):
    x = leaf(2, 3)
    (gradient,) = torch.autograd.grad(square(x, leaf(3), [0, 0, 0]).total, x, create_graph=True)
    with pytest.raises(rdslc.Error, match=r"'square' has no second derivative.*'square_backward'"):
        (gradient + x).sum().backward()
    with pytest.raises(TypeError, match="'y' has a gradient"):
        square(x, leaf(3), [0, 0, 0], y=torch.empty_like(x))


@pytest.mark.parametrize("paired", [False, True])
def test_a_cut_gradient_warns_once(paired):
    module = rdslc.load(ROOT / "tests/python/derivatives.rdsl", device=DEVICE)
    kernel = module.square.with_backward(module.square_backward) if paired else module.square
    inputs = (leaf(2, 3), leaf(3), leaf(3))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with torch.no_grad():
            kernel(*inputs)
        assert not caught
        assert [kernel(*inputs).y.requires_grad for _ in range(3)] == [paired] * 3
    assert [(each.category, each.filename) for each in caught] == [(rdslc.GradientWarning, __file__)]


@pytest.mark.parametrize("is_paired", [False, True])
@pytest.mark.parametrize("x_needs_one", [False, True])
def test_a_scalar_that_needs_a_gradient_is_warned_of(is_paired, x_needs_one):
    module = rdslc.compile(
        """kernel f(x: [n]f64, t: f64, out y: [n]f64) { forall i in 0..n { y[i] = x[i] * t; } }
        kernel b(t: f64, grad_y: [n]f64, out grad_x: [n]f64) {
            forall i in 0..n { grad_x[i] = grad_y[i] * t; }
        }""",
        device=DEVICE,
    )
    scale, x = module.f.with_backward(module.b) if is_paired else module.f, leaf(3).detach()
    assert torch.equal(scale(x, torch.tensor(2.0)), 2 * x)
    with pytest.warns(rdslc.GradientWarning):
        scale(x.requires_grad_(x_needs_one), torch.tensor(2.0, requires_grad=True))


def test_a_repeated_call_binds_nothing_and_still_heeds_autograd_and_tracers(monkeypatch):
    module = rdslc.load(ROOT / "tests/python/derivatives.rdsl", device=DEVICE)
    square = module.square.with_backward(module.square_backward)

    def check(*shape):
        inputs, shift = (leaf(*shape), leaf(shape[-1])), leaf(shape[-1]).detach()
        gradients = (leaf(*shape).detach(), leaf().detach())
        ours, theirs = (function(*inputs, shift, 0.5)[:2] for function in (square, plain_square))
        torch.testing.assert_close(*(torch.autograd.grad(each, inputs, gradients) for each in (ours, theirs)))
        with torch.no_grad():
            assert not square(*inputs, shift, 0.5).y.requires_grad

    check(2, 3)
    with monkeypatch.context() as patches:
        patches.delattr(rdslc._signature.Signature, "bind")
        check(3, 2, 5)
    inputs = (leaf(2, 3), leaf(3), leaf(3))
    with pytest.warns(rdslc.GradientWarning, match="no output for it"):
        square(*inputs, 0.5)
    tracer = torch.fx.experimental.proxy_tensor.make_fx(lambda *args: square(*args, 0.5).y, pre_dispatch=True)
    assert f"rdslc.{square._identity}" in tracer(*inputs).code
