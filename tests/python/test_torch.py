"""PyTorch's autograd, its tracers, and tensors that are not just memory."""

import io
import math

import pytest

import rdslc
from tests.support.programs import DEVICE, ON_GPU, ROOT

torch = pytest.importorskip("torch")
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode

TORCH_DEVICE = "cuda" if ON_GPU else "cpu"


def tensor(values):
    return torch.tensor(values, dtype=torch.float32, device=TORCH_DEVICE)


def test_bf16(load):
    x = torch.tensor([1.5, -256], dtype=torch.bfloat16, device=TORCH_DEVICE)
    kernels = load(defines={"T": "bf16"})
    assert torch.equal(kernels.copy(x), x)
    assert kernels.total(x).item() == -254.5


@pytest.mark.parametrize(("name", "dtype"), [("f8e4m3", torch.float8_e4m3fn), ("f8e5m2", torch.float8_e5m2)])
def test_8_bit_floats(name, dtype):
    module = rdslc.compile(f"""
        type T = f32 | {name};
        struct Small {{ a: {name}, b: bf16 }}
        kernel widen(x: [n]T, out y: [n]f32, out same: [n]T) {{
            forall i in 0..n {{ y[i] = x[i]; same[i] = x[i]; }}
        }}
        kernel listed(x: [n]{name}, like: [n]f32, s: Small = Small(-0.75, 3), out y: [n]{name}, out z: f32) {{
            forall i in 0..n {{ y[i] = x[i]; }}
            z = s.a * s.b;
        }}""")
    largest = torch.finfo(dtype).max
    every = torch.arange(256, dtype=torch.uint8).view(dtype).float()
    every = every[every.isfinite()].sort().values.to(TORCH_DEVICE)
    for _ in range(2):
        y, same = module.widen(every.to(dtype))
        assert torch.equal(y, every) and same.dtype == dtype and torch.equal(same.float(), every)
    halfway = (every[1:] + every[:-1]) / 2
    x = torch.cat([every, halfway, halfway * 1.001, tensor([1e30, -math.inf, math.nan])])
    y, z = module.listed(x.tolist(), x)
    torch.testing.assert_close(
        y.float(), x.clamp(-largest, largest).to(dtype).float(), rtol=0, atol=0, equal_nan=True
    )
    assert z == -2.25


def test_a_device_may_be_pytorchs():
    assert (
        rdslc.load(ROOT / "tests/python/kernels.rdsl", device=torch.device(TORCH_DEVICE)).total([1, 2]) == 3
    )


@pytest.mark.parametrize(
    "write",
    [
        lambda k, data: k.scale(10, data),
        lambda k, data: k.scale(10, data[::2]),
        lambda k, data: k.scale(10, data.detach()[1:]),
        lambda k, data: k.copy([0, 0, 0], y=data),
        lambda k, data: k.stretch((data, torch.zeros_like(data))),
    ],
)
def test_autograd_refuses_a_saved_tensor_that_a_kernel_wrote(kernels, write):
    weights, data = tensor([1, 1, 1]).requires_grad_(), tensor([3, 4, 5])
    loss = (weights * data).sum()
    kernels.total(data)
    assert torch.autograd.grad(loss, weights, retain_graph=True)[0].tolist() == [3, 4, 5]
    write(kernels, data)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("part", [slice(None), slice(1, 2), slice(None, None, 2)])
def test_no_gradient_passes_through_a_write(kernels, part):
    hidden = tensor([1, 2, 3]).requires_grad_() + 1
    kernels.scale(10, hidden[part])
    with pytest.raises(rdslc.Error, match="derivative"):
        hidden.sum().backward()


def test_no_tangent_passes_through_a_write(kernels):
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(rdslc.Error, match="derivative"):
        kernels.scale(10, forward_ad.make_dual(tensor([1]), tensor([1])))


def test_a_repeated_call_warns_of_a_cut_tangent():
    forward_ad, total = (
        torch.autograd.forward_ad,
        rdslc.load(ROOT / "tests/python/kernels.rdsl", device=DEVICE).total,
    )
    total(tensor([1]))
    with forward_ad.dual_level(), pytest.warns(rdslc.GradientWarning):
        total(forward_ad.make_dual(tensor([1]), tensor([1])))


def test_parameters_and_inference_tensors_may_be_written(kernels):
    weights = torch.nn.Parameter(tensor([1, 2]))
    kernels.scale(10, weights)
    (weights * weights).sum().backward()
    assert weights.grad.tolist() == [20, 40]
    with torch.inference_mode():
        assert kernels.scale(2, tensor([1, 2])).tolist() == [2, 4]


def test_modes_that_only_watch_are_no_trace(kernels):
    with torch.device("meta"), FlopCounterMode(display=False):
        assert kernels.total(tensor([1, 2])).item() == 3


def test_the_negative_bit_is_honoured(kernels):
    z = torch.tensor([1 + 2j], device=TORCH_DEVICE)
    negated = z.conj().imag
    assert negated.is_neg() and negated.is_contiguous()
    assert kernels.total(negated).item() == -2
    kernels.copy(tensor([5]), y=negated)
    assert z.item() == 1 - 5j


@pytest.mark.parametrize("bytes_left", [0, 16])
@pytest.mark.parametrize("part", [slice(None), slice(4, None), slice(None, None, 2)])
def test_a_view_of_freed_storage_is_refused(kernels, part, bytes_left):
    view = tensor(range(8))[part]
    view.untyped_storage().resize_(bytes_left)
    with pytest.raises(ValueError, match="storage of 'x' was freed"):
        kernels.total(view)


def test_tensors_without_dense_memory_are_refused(kernels):
    x = tensor([1, 2])
    with pytest.raises(TypeError, match=r"'x'.*sparse"):
        kernels.total(x.to_sparse())
    with pytest.raises(TypeError, match=r"'x'.*torch\.func"):
        torch.vmap(lambda row: kernels.total(row))(x[None])
    with pytest.raises(ValueError, match="meta"):
        kernels.total(x.to("meta"))
    with pytest.raises(ValueError, match="'y' overlap"):
        kernels.scale(2, x[:1].expand(3))
    with pytest.raises(TypeError, match=r"'x'.*complex"):
        kernels.total(list(x * 1j))


def test_torch_saves_kernels_and_results(kernels):
    file = io.BytesIO()
    torch.save([kernels.total, kernels.group_by(tensor([0, 0]).int(), tensor([5, 6]), k=1)], file)
    total, result = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert (total(result.totals).item(), result.best.value.item(), result.best.index.item()) == (11, 6, 1)
