"""Normalisations over the last axes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._kernels import operator, pair, wide_type

_EPSILONS = {dtype: torch.finfo(dtype).eps for dtype in (torch.float32, torch.float64)}


def _flattened(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """With the normalised axes as one."""
    if len(shape) == 1 and x.ndim and x.shape[-1] == shape[0]:
        return x
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"normalized_shape is {shape}, which is not the end of the input's {tuple(x.shape)}")
    return x.flatten(-len(shape))


def _vector(weight: Tensor, shape: tuple[int, ...], name: str) -> Tensor:
    if weight.shape != shape:
        raise ValueError(f"'{name}' has the shape {tuple(weight.shape)}, but normalized_shape is {shape}")
    return weight if len(shape) == 1 else weight.flatten()


@operator
def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """As torch.nn.functional.rms_norm. The result has the input's dtype, whatever the weight's."""
    shape = tuple(normalized_shape)
    x = _flattened(input, shape)
    gain = x.new_ones(x.shape[-1]) if weight is None else _vector(weight, shape, "weight")
    eps = _EPSILONS[wide_type(x.dtype)] if eps is None else eps
    y = pair("rms_norm", x.dtype, x.is_cpu)(x, gain, eps).y
    return y if x is input else y.view(input.shape)


@operator
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """As torch.nn.functional.layer_norm. The result has the input's dtype, whatever the weight's."""
    shape = tuple(normalized_shape)
    x = _flattened(input, shape)
    if weight is None:
        gain = (x if bias is None else bias).new_ones(x.shape[-1])
    else:
        gain = _vector(weight, shape, "weight")
    bias = torch.zeros_like(gain) if bias is None else _vector(bias, shape, "bias")
    y = pair("layer_norm", x.dtype, x.is_cpu)(x, gain, bias, eps).y
    return y if x is input else y.view(input.shape)
