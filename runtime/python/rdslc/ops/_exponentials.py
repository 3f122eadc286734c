"""Softmax, and the operators that are made of its logarithm."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn

import torch
from torch import Tensor

from .._kernel import Kernel
from .._torch_operators import is_traced
from ._kernels import operator, pair, refuse


def axis_of(dim: int, input: Tensor) -> int:
    """A tensor of no dimensions counts as having one."""
    rank: int = max(input.ndim, 1)
    if not -rank <= dim < rank:
        raise IndexError(f"dim is {dim}, which is out of range for a tensor of {input.ndim} dimensions")
    return int(dim) % rank


def along(name: str, x: Tensor, dim: int, **defines: Any) -> Tensor:
    """Calls a kernel that keeps the shape, for the last axis or a middle one."""
    if x.ndim == 0:
        return along(name, x[None], axis_of(dim, x), **defines)[0]
    if dim == -1 or (axis := axis_of(dim, x)) == x.ndim - 1:
        return pair(name, x.dtype, x.is_cpu, **defines)(x)
    y = pair(name, x.dtype, x.is_cpu, "inner_", **defines)(x.flatten(axis + 1))
    return y if y.ndim == x.ndim else y.view(x.shape)


def _refuse_to_guess() -> NoReturn:
    raise NotImplementedError("rdslc.ops does not guess the argument 'dim'")


@operator
def softmax(input: Tensor, dim: int | None = None, dtype: torch.dtype | None = None) -> Tensor:
    """As torch.softmax."""
    if dim is None:
        _refuse_to_guess()
    return along("softmax", input if dtype is None else input.to(dtype), dim)


@operator
def log_softmax(input: Tensor, dim: int | None = None, dtype: torch.dtype | None = None) -> Tensor:
    """As torch.log_softmax."""
    if dim is None:
        _refuse_to_guess()
    return along("softmax", input if dtype is None else input.to(dtype), dim, LOG=True)


@operator
def logsumexp(input: Tensor, dim: int | Sequence[int], keepdim: bool = False, *, out: None = None) -> Tensor:
    """As torch.logsumexp. Axes that are not neighbours are first brought together, by a copy."""
    refuse(out=out)
    x = input if input.is_floating_point() or input.is_complex() else input.to(torch.get_default_dtype())
    if x.ndim and dim in (-1, x.ndim - 1):
        y = pair("logsumexp", x.dtype, x.is_cpu)(x).y
        return y[..., None] if keepdim else y
    axes = sorted(axis_of(each, input) for each in (dim if isinstance(dim, Sequence) else [dim]))
    if not axes or len(set(axes)) < len(axes):
        raise ValueError(f"dim must name one or more axes, each once, not {dim}")
    if x.ndim == 0:
        return pair("logsumexp", x.dtype, x.is_cpu)(x[None]).y
    shape = [1 if axis in axes else n for axis, n in enumerate(x.shape) if keepdim or axis not in axes]
    first, end = axes[-1] + 1 - len(axes), axes[-1] + 1
    if first != axes[0]:
        x = x.movedim(axes, list(range(first, end)))
    x = x.flatten(first, end - 1)
    if first == x.ndim - 1:
        y = pair("logsumexp", x.dtype, x.is_cpu)(x).y
    else:
        y = pair("logsumexp", x.dtype, x.is_cpu, "inner_")(x.flatten(first + 1)).y
    return y if y.ndim == len(shape) and not keepdim else y.view(shape)


def _classes_last(x: Tensor) -> Tensor:
    return x.movedim(1, -1) if x.ndim > 2 else x


@cache
def _for_labels(
    dtype: torch.dtype, on_cpu: bool, reduction: str, weighted: bool, smoothed: bool, wide: bool
) -> Kernel:
    defines = {
        "WEIGHTED": weighted,
        "SMOOTHED": smoothed,
        "MEAN": reduction == "mean",
        "Loss": "W" if wide else "T",
    }
    return pair("cross_entropy", dtype, on_cpu, "" if reduction == "none" else "total_", **defines)


@cache
def _no_weights(device: torch.device) -> Tensor:
    """It outlasts any inference mode or transform that the first call is in."""
    with torch.inference_mode(False), torch._C._DisableFuncTorch():
        return torch.empty(0, dtype=torch.float32, device=device)


@operator
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """As torch.nn.functional.cross_entropy. A class out of range is a fault."""
    if size_average is not None or reduce is not None:
        refuse(size_average=size_average, reduce=reduce)
    if reduction not in ("none", "sum", "mean"):
        raise ValueError(f"reduction must be 'none', 'sum' or 'mean', not {reduction!r}")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    x = _classes_last(input)
    if x.ndim == 0 or (weight is not None and weight.shape != x.shape[-1:]):
        raise ValueError(f"an input of the shape {tuple(input.shape)} needs classes, and a 'weight' for each")
    weighted, smoothed = weight is not None, bool(label_smoothing > 0)
    if weight is None:
        weight = x.new_empty(0, dtype=torch.float32) if is_traced([x]) else _no_weights(x.device)
    dtype, on_cpu = x.dtype, x.is_cpu
    wide = torch.is_autocast_enabled("cpu" if on_cpu else "cuda")  # PyTorch's loss is then float32 too
    is_soft = target.is_floating_point()
    if is_soft and target.shape == input.shape:
        kernel = pair("cross_entropy", dtype, on_cpu, "soft_", WEIGHTED=weighted, SMOOTHED=smoothed)
        loss = kernel(x, _classes_last(target), weight, label_smoothing).loss
        loss = loss if reduction == "none" else getattr(loss, reduction)()
        return loss if wide else loss.to(dtype)
    label = target[0] if x.ndim == 1 and target.shape == (1,) else target
    if is_soft or label.shape != x.shape[:-1]:
        shapes = f"{tuple(target.shape)}, for an input of {tuple(input.shape)}"
        raise ValueError(f"'target' is neither classes nor probabilities: it is {target.dtype} of {shapes}")
    kernel = _for_labels(dtype, on_cpu, reduction, weighted, smoothed, wide)
    label = label if label.dtype is torch.int64 else label.long()
    return kernel(x, label, weight, ignore_index, label_smoothing).loss
