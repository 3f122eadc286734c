"""Reductions of segments."""

import math

import torch
from torch import Tensor

from ._exponentials import axis_of
from ._kernels import operator, pair, refuse

# The constant KIND of the source, its reducer, and that reducer's identity.
_KINDS = {
    "sum": ("SUM", "sum", 0.0),
    "mean": ("MEAN", "sum", 0.0),
    "min": ("MIN", "min", math.inf),
    "max": ("MAX", "max", -math.inf),
    "prod": ("PRODUCT", "product", 1.0),
}
_KINDS |= {"amin": _KINDS["min"], "amax": _KINDS["max"]}


@operator
def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    """As torch.segment_reduce. Lengths or offsets that do not fit the data are a fault."""
    refuse(indices=indices)
    if reduce not in _KINDS:
        raise ValueError(f"reduce must be one of {', '.join(_KINDS)}, not {reduce!r}")
    axis, bounds = axis_of(axis, data), lengths if offsets is None else offsets
    if bounds is None or bounds.is_floating_point():
        raise TypeError("segment_reduce needs 'lengths' or 'offsets', as a tensor of integers")
    if data.ndim == 0 or bounds.ndim != axis + 1 or bounds.shape[:-1] != data.shape[:axis]:
        raise ValueError(
            f"segments of the shape {tuple(bounds.shape)} do not fit axis {axis} of {tuple(data.shape)}"
        )
    covers = offsets is None and not unsafe
    offsets = torch.nn.functional.pad(bounds.cumsum(-1), (1, 0)) if offsets is None else offsets.long()
    kind, reducer, identity = _KINDS[reduce]
    width = math.prod(data.shape[axis + 1 :])
    is_shaped = data.ndim == axis + 2
    x = data if is_shaped else data.reshape(*data.shape[: axis + 1], width)
    kernel = pair(
        "segment_reduce", x.dtype, x.is_cpu, KIND=kind, FLAT=data.ndim == axis + 1, Reducer=f"{reducer}<W>"
    )
    y = kernel(x, offsets, width, identity if initial is None else initial, initial is not None, covers)
    return y if is_shaped else y.view(*y.shape[:-1], *data.shape[axis + 1 :])
