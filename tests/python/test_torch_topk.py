"""rdslc.ops.topk, against PyTorch's stable sort."""

import math

import pytest

from tests.support.programs import ON_GPU

torch = pytest.importorskip("torch")
ops = pytest.importorskip("rdslc.ops")

TORCH_DEVICE = "cuda" if ON_GPU else "cpu"


def leaf(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(TORCH_DEVICE, dtype).requires_grad_()


def by_sorting(x, k, dim=-1, largest=True, _sorted=True):
    """On the CPU, as the GPU's sort takes a NaN with its sign bit set for the least number."""
    both = [part.to(x.device) for part in torch.sort(x.cpu(), dim=dim, descending=largest, stable=True)]
    return [part.narrow(dim, 0, k) if x.ndim else part for part in both]


def check(x, *args, function=None):
    got, wanted = (function or ops.topk)(x, *args), by_sorting(x, *args)
    weights = leaf(*got.values.shape, dtype=x.dtype).detach()
    gradients = [torch.autograd.grad(each[0], x, weights)[0] for each in (got, wanted)]
    ours = [got.values, got.indices, gradients[0]]
    torch.testing.assert_close(ours, [*wanted, gradients[1]], rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_it_agrees_with_a_stable_sort(dtype, largest):
    check(leaf(2, 3, 70, dtype=dtype), 8, -1, largest)
    check(leaf(2, 9000, dtype=dtype), 50, 1, largest)
    specials = [[0, math.nan, -0.0, math.inf, -math.inf, -math.nan, 0, math.inf, -1]]
    check(torch.tensor(specials, dtype=dtype, device=TORCH_DEVICE).requires_grad_(), 8, 1, largest)


def test_any_axis_and_empty_results():
    for dim in range(3):
        check(leaf(4, 3, 5), 2, dim)
    check(leaf(4, 3), 0)
    check(leaf(0, 3), 2)
    check(leaf(), 1)
    assert torch.autograd.gradcheck(lambda x: ops.topk(x, 2, 0).values, leaf(5, 3))


def test_it_compiles_whole():
    compiled = torch.compile(
        lambda x, k: ops.topk(x * 1, k), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    for rows in (3, 6):
        check(leaf(rows, rows + 4), 2, function=compiled)


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda: ops.topk(leaf(3), 4), ValueError, "k is 4"),
        (lambda: ops.topk(leaf(3), -1), ValueError, "k is -1"),
        (lambda: ops.topk(leaf(2000), 1025), NotImplementedError, "'k'"),
        (lambda: ops.topk(leaf(3), 1, out=()), NotImplementedError, "'out'"),
        (lambda: ops.topk(leaf(3), 1, 1), IndexError, "dim is 1"),
    ],
)
def test_refusals(call, kind, text):
    with pytest.raises(kind, match=text):
        call()


def test_the_samples_of_pytorchs_own_tests():
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    (info,) = [info for info in op_db if info.name == "topk"]
    samples = list(info.sample_inputs(TORCH_DEVICE, torch.float32, requires_grad=True))
    assert samples
    for sample in samples:
        check(sample.input, *sample.args)
