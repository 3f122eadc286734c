"""The greatest or least items along an axis."""

from typing import Any

import torch
from torch import Tensor

from ._exponentials import axis_of
from ._kernels import operator, pair, refuse

MOST = 1024


@operator
def _select(input: Tensor, k: int, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    axis = axis_of(dim, input)
    is_last = axis == input.ndim - 1
    x = input if is_last else input.movedim(axis, -1) if input.ndim else input[None]
    if not 0 <= k <= x.shape[-1]:
        raise ValueError(f"k is {k}, but the axis has {x.shape[-1]} items")
    if k > MOST:
        raise NotImplementedError(f"rdslc.ops does not support an argument 'k' above {MOST}")
    if k == 0 and input.ndim:
        values = x[..., :0].clone()
        indices = torch.empty_like(values, dtype=torch.int64)
    else:
        rank_type = "u64" if x.dtype is torch.float64 else "u32"
        values, indices = pair(
            "topk", x.dtype, x.is_cpu, "" if largest else "least_", K=max(int(k), 1), U=rank_type
        )(x)
    if is_last:
        return values, indices
    return (values.movedim(-1, axis), indices.movedim(-1, axis)) if input.ndim else (values[0], indices[0])


def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True, *, out: None = None
) -> Any:
    """As torch.topk. The result is always sorted, and the lowest index wins a tie."""
    refuse(out=out)
    return torch.return_types.topk(_select(input, k, dim, largest))
