"""rdslc.ops, against PyTorch's operators in f64."""

import math
import runpy
from functools import partial
from pathlib import Path

import pytest

import rdslc
from tests.support.programs import BUILD, ON_GPU, ROOT, run

torch = pytest.importorskip("torch")
ops = pytest.importorskip("rdslc.ops")
F = torch.nn.functional

TORCH_DEVICE = "cuda" if ON_GPU else "cpu"
NAMESAKES = {
    **{name: getattr(F, name) for name in ("rms_norm", "layer_norm", "cross_entropy")},
    **{name: getattr(torch, name) for name in ("softmax", "log_softmax", "logsumexp", "segment_reduce")},
    **{name: getattr(torch, name) for name in ("cumsum", "index_add")},
}
TOLERANCES = {torch.float64: 1e-11, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def tensor(values, dtype=None):
    return torch.tensor(values, dtype=dtype, device=TORCH_DEVICE)


def leaf(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(TORCH_DEVICE, dtype).requires_grad_()


def with_gradients(function, args, kwargs, weights=None):
    inputs = [x for x in (*args, *kwargs.values()) if getattr(x, "requires_grad", False)]
    y = function(*args, **kwargs)
    return [y, *(torch.autograd.grad(y, inputs, weights.to(y.dtype)) if inputs else ())]


def widened(value):
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
    return value.detach().double().requires_grad_(value.requires_grad) if is_float else value


def check(name, *args, function=None, **kwargs):
    """The result and the gradients, to within a share of the largest of each."""
    like = NAMESAKES[name](*args, **kwargs)
    weights = leaf(*like.shape, dtype=like.dtype).detach().abs()
    got = with_gradients(function or getattr(ops, name), args, kwargs, weights)
    wide = {key: widened(value) for key, value in kwargs.items() if key != "dtype"}
    wanted = with_gradients(NAMESAKES[name], [*map(widened, args)], wide, weights)
    assert got[0].dtype == like.dtype
    tolerance = max(TOLERANCES[each.dtype] for each in got)
    for ours, theirs in zip(got, wanted, strict=True):
        largest = max([1, *theirs[theirs.isfinite()].abs().tolist()])
        close = partial(torch.testing.assert_close, check_dtype=False, equal_nan=True)
        close(ours, theirs, rtol=0, atol=tolerance * largest)


def calls(dtype, rows, n):
    x, weight = leaf(rows, 2, n, dtype=dtype), leaf(n, dtype=dtype)
    label = tensor([[n - 1, -100]] * rows)
    yield "rms_norm", (x, [n], weight, 1e-3)
    yield "layer_norm", (x, [n], weight, (weight + 1).detach().requires_grad_())
    yield (
        "cross_entropy",
        (x.flatten(0, 1), label.flatten(), weight.detach().abs(), None, -100, None, "mean", 0.1),
    )
    chances = x.transpose(1, 2).softmax(1).detach().requires_grad_()
    yield "cross_entropy", (x.transpose(1, 2), chances, weight.detach().abs(), None, -100, None, "sum", 0.2)
    for name in ("softmax", "log_softmax", "logsumexp", "cumsum"):
        yield name, (x, -1)
        yield name, (x, 0)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_long_rows_agree(dtype):
    for name, args in calls(dtype, 3, 1030):
        check(name, *args)
    for kind in ("sum", "mean", "min", "max"):
        check("segment_reduce", leaf(80, dtype=dtype), kind, lengths=tensor([1, 0, 79]))


def skewed_index(count, n):
    """Small values come far more often, and the last never."""
    generator = torch.Generator().manual_seed(count)
    return (torch.rand(count, generator=generator) ** 6 * (n - 1)).long().to(TORCH_DEVICE)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_index_add_agrees_for_few_targets_and_many(dtype):
    for shape, dim in (((7, 33), 0), ((2, 300), -1), ((2, 300, 3, 2), 1)):
        index = skewed_index(1500, shape[dim]).to(torch.int32 if dim else torch.int64)
        x = leaf(*shape, dtype=dtype)
        check("index_add", x, dim, index, leaf(*x.index_select(dim, index).shape, dtype=dtype), alpha=-0.5)


@pytest.mark.parametrize("slices", [300, 3000])
def test_index_add_agrees_for_more_indices_than_it_merges(slices):
    check("index_add", leaf(slices), 0, skewed_index(66000, slices), leaf(66000))


def test_index_add_has_the_same_bits_in_any_batch_and_beside_other_targets():
    x, source, index = leaf(3, 300).float(), leaf(3, 4000).float(), skewed_index(4000, 300)
    try:
        torch.use_deterministic_algorithms(True)
        whole = ops.index_add(x, 1, index, source)
        assert torch.equal(ops.index_add(x[1], 0, index, source[1]), whole[1])
        assert torch.equal(ops.index_add(x[:, :2], 1, index[index < 2], source[:, index < 2]), whole[:, :2])
    finally:
        torch.use_deterministic_algorithms(False)


def test_index_add_reads_neighbouring_columns_together():
    printed = run(
        BUILD / "rdslc", "explain", Path(ops.__file__).with_name("index_add.rdsl"), "--kernel=forward"
    )
    assert "each thread folds its own range, beside its neighbours'" in printed


def test_index_add_leaves_other_items_as_they_were():
    y = ops.index_add(tensor([-0.0, 1, 2]), 0, tensor([1]), tensor([1.0]), alpha=math.inf)
    assert str(y.tolist()) == "[-0.0, inf, 2.0]"


def test_gradients_agree_with_differences():
    assert torch.autograd.gradcheck(
        partial(ops.index_add, alpha=3), (leaf(2, 3, 2), 1, tensor([2, 0, 2, 2]), leaf(2, 4, 2))
    )
    for name, args in calls(torch.float64, 2, 3):
        assert torch.autograd.gradcheck(getattr(ops, name), args, fast_mode=True)
    x = tensor([[2, 0, 3], [0.5, 5, 0], [4, 7, 0], [1, 6, 8]], torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(
        partial(ops.segment_reduce, reduce="prod", offsets=tensor([0, 3, 4]), initial=2), x
    )


def test_tied_extremes_share_a_gradient():
    x = tensor([3.0, 1.0, 3.0]).requires_grad_()
    (-ops.segment_reduce(x, "max", lengths=tensor([3]))).backward()
    assert x.grad.tolist() == [-0.5, 0, -0.5]


def test_infinities_and_empty_inputs():
    inf = math.inf
    x = tensor([[1, -inf, 2], [-inf, -inf, -inf], [1e30, 1e30 / 2, 0], [math.nan, 1, 2]], torch.float64)
    for name in ("softmax", "log_softmax", "logsumexp", "cumsum"):
        for each in (x, x.T, x[:0], x[:, :0]):
            check(name, each.clone().requires_grad_(), 1)
    check("logsumexp", tensor([[inf, 1], [inf, -inf]]), 1)
    for reduction in ("none", "sum", "mean"):
        for rows, label in ((x[:1], [1]), (x[:3:2], [2, 0]), (x[:1], [-100]), (x[:0], [])):
            check(
                "cross_entropy",
                rows.clone().requires_grad_(),
                tensor(label, torch.int64),
                reduction=reduction,
            )
    check("cumsum", tensor([1, inf, 2, -inf, 3]), 0)
    check("index_add", leaf(2, 3), 1, tensor([1, 0, 1]), x[:2])
    for shape in ((0, 3), (2, 3), (2, 0)):
        check("index_add", leaf(*shape), 0, tensor([], torch.int64), leaf(0, shape[1]))
    check("layer_norm", leaf(0, 3), [3], leaf(3), leaf(3))


def test_a_row_does_not_depend_on_its_batch():
    try:
        torch.use_deterministic_algorithms(True)
        for name, (x, *rest) in calls(torch.float32, 9, 260):
            if name != "cross_entropy" and rest != [0]:
                whole, part = (
                    with_gradients(
                        getattr(ops, name),
                        (rows, *rest),
                        {},
                        torch.ones_like(getattr(ops, name)(rows, *rest)),
                    )
                    for rows in (x, x[4:5])
                )
                assert all(torch.equal(a[4:5], b) for a, b in zip(whole[:2], part, strict=False))
    finally:
        torch.use_deterministic_algorithms(False)


def test_weights_may_be_wider_than_the_input():
    x, gain = leaf(4, 8, dtype=torch.bfloat16), leaf(8, dtype=torch.float32)
    y = ops.rms_norm(x, [8], gain)
    y.sum().backward()
    wanted = F.rms_norm(x.double(), [8], eps=2**-23).sum(0)
    assert y.dtype == torch.bfloat16
    torch.testing.assert_close(gain.grad, wanted.float())


@pytest.mark.parametrize(("order", "limit"), [(2, 1), (2, 99), (1, 1), (3, 1), (math.inf, 1)])
def test_clipping_gradients(order, limit):
    def clipped(function, dtypes):
        parameters = [
            leaf(*shape, dtype=dtype) for shape, dtype in zip([(3, 40), (0,), (), (5,)], dtypes, strict=True)
        ]
        for parameter in parameters[:: 1 + (order == math.inf)]:  # PyTorch has no maximum of nothing
            parameter.grad = parameter.detach().clone()
        return function(iter(parameters), limit, order), [parameter.grad for parameter in parameters]

    for dtypes in ([torch.float32] * 4, [torch.float32, torch.float32, torch.float64, torch.float64]):
        ours, theirs = (clipped(f, dtypes) for f in (ops.clip_grad_norm_, torch.nn.utils.clip_grad_norm_))
        torch.testing.assert_close(ours, theirs, rtol=1e-6, atol=0)


def test_clipping_compiles_and_passes_on_nan():
    x = leaf(2)
    x.grad = tensor([3, 4], x.dtype)
    clip = torch.compile(lambda: ops.clip_grad_norm_([x], 1.0), fullgraph=True, backend="aot_eager")
    assert clip() == 5 and x.grad.tolist() == pytest.approx([0.6, 0.8])
    x.grad[0] = math.nan
    with pytest.raises(RuntimeError, match="non-finite"):
        ops.clip_grad_norm_(x, 1, error_if_nonfinite=True)
    assert ops.clip_grad_norm_(x, 1).isnan() and x.grad.isnan().all()
    assert ops.clip_grad_norm_([], 1) == 0


def test_they_compile_whole():
    def loss(library, x, gain, label):
        y = library["layer_norm"](library["rms_norm"](x, gain.shape, gain, 1e-3), gain.shape)
        y = library["softmax"](y, 0) + library["logsumexp"](y, 1, keepdim=True)
        y = library["index_add"](y, 0, label // 2, library["cumsum"](y, 1), alpha=0.5)
        return (
            library["cross_entropy"](y, label) + library["segment_reduce"](y, "sum", offsets=label[:2]).sum()
        )

    ours = torch.compile(partial(loss, vars(ops)), fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in (3, 6):
        args, one = (leaf(rows, 7), leaf(7), torch.arange(rows, device=TORCH_DEVICE)), tensor(1.0)
        wanted = with_gradients(partial(loss, NAMESAKES), args, {}, one)
        torch.testing.assert_close(with_gradients(ours, args, {}, one), wanted)


def test_the_language_model_sample(capsys):
    transformers = pytest.importorskip("transformers")
    sample = runpy.run_path(str(ROOT / "samples/embed/language_model.py"))
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": 50}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_attention_heads=2, **sizes))
    tokens = torch.arange(9, device=sample["DEVICE"])[None]
    sample["compare"](model.to(tokens.device), tokens, 2)
    assert "gradients agree" in capsys.readouterr().out
    loss = sample["swap"](model)(tokens, labels=tokens).loss
    assert "KernelWithBackward" in loss.grad_fn.name()


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda x: ops.cross_entropy(x, tensor([0, 0]), reduce=True), NotImplementedError, "'reduce'"),
        (lambda x: ops.cross_entropy(x, tensor([0])), ValueError, "'target'"),
        (lambda x: ops.cross_entropy(x, tensor([0, 3])), rdslc.Fault, "index 3"),
        (lambda x: ops.logsumexp(x, 0, out=x), NotImplementedError, "'out'"),
        (lambda x: ops.softmax(x, 2), IndexError, "dim is 2"),
        (lambda x: ops.softmax(x.long(), 1), TypeError, "int64"),
        (lambda x: ops.cumsum(x, 0, out=x), NotImplementedError, "'out'"),
        (lambda x: ops.index_add(x, 0, tensor([0, 2]), x), rdslc.Fault, "index 2"),
        (lambda x: ops.index_add(x, 0, tensor([0, -1]), x), rdslc.Fault, "index -1"),
        (lambda x: ops.index_add(x, 0, tensor([0]), x), ValueError, "'source' has the shape"),
        (lambda x: ops.index_add(x, 0, tensor([0, 1]), x.float()), TypeError, "'source' is torch.float32"),
        (lambda x: ops.index_add(x, 0, x[:, 0], x), TypeError, "'index' must be"),
        (lambda x: ops.layer_norm(x, [2]), ValueError, "normalized_shape"),
        (lambda x: ops.segment_reduce(x, "sum", lengths=tensor([1])), rdslc.Fault, "assert"),
        (lambda x: ops.segment_reduce(x, "sum", lengths=tensor([2, -1, 1])), rdslc.Fault, "assert"),
    ],
)
def test_refusals(call, kind, text):
    with pytest.raises(kind, match=text):
        call(leaf(2, 3))
        ops.wait()


@pytest.mark.parametrize("name", NAMESAKES)
def test_the_samples_of_pytorchs_own_tests(name):
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    infos = [info for info in op_db if info.name in (name, f"_{name}", f"nn.functional.{name}")]
    samples = [
        s for info in infos for s in info.sample_inputs(TORCH_DEVICE, torch.float32, requires_grad=True)
    ]
    assert samples
    for sample in samples:
        check(name, sample.input, *sample.args, **sample.kwargs)


def test_the_loss_is_float32_under_autocast_and_outlasts_inference_mode():
    x, label = leaf(3, 5, dtype=torch.bfloat16), tensor([4, 0, 2])
    ops._exponentials._no_weights.cache_clear()
    with torch.inference_mode():
        assert ops.cross_entropy(x, label).dtype == torch.bfloat16
    with torch.autocast(TORCH_DEVICE):
        check("cross_entropy", x, label)
        check("cross_entropy", x, label, reduction="none")
