"""Running sums, and the operator that sorts by them."""

import math

import torch
from torch import Tensor

from ._exponentials import along, axis_of
from ._kernels import module, operator, pair, refuse


@operator
def cumsum(input: Tensor, dim: int, *, dtype: torch.dtype | None = None, out: None = None) -> Tensor:
    """As torch.cumsum."""
    refuse(out=out)
    return along("cumsum", input if dtype is None else input.to(dtype), dim)


@operator
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1, out: None = None
) -> Tensor:
    """As torch.index_add. An index out of range is a fault."""
    refuse(out=out)
    axis = axis_of(dim, input)
    if index.ndim > 1 or index.dtype not in (torch.int32, torch.int64):
        given = f"{index.dtype} of the shape {tuple(index.shape)}"
        raise TypeError(f"'index' must be a vector of int32 or int64, not {given}")
    if source.dtype is not input.dtype:
        raise TypeError(f"'source' is {source.dtype}, and the input is {input.dtype}")
    x, index, source = [each if each.ndim else each[None] for each in (input, index, source)]
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if source.shape != (wanted := (*before, *index.shape, *after)):
        raise ValueError(f"'source' has the shape {tuple(source.shape)}, where this index needs {wanted}")
    width = math.prod(after)
    if len(after) != 1:
        x, source = (each.reshape(*each.shape[: axis + 1], width) for each in (x, source))
    offsets, order = module("index_add", x.dtype, x.is_cpu, FLAT=not after).sort(index, x.shape[axis])
    kernel = pair("index_add", x.dtype, x.is_cpu, FLAT=not after)
    y = kernel(x, index, offsets, order, source, width, alpha)
    return y if len(after) == 1 else y.view(input.shape)
