"""A job as a user first writes it, with its inputs and its peers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

EAGER, COMPILED, CUDA, TRITON, LIGER = "PyTorch", "torch.compile", "plain_CUDA", "Triton", "Liger"
COPY, DENSE, FLOOR, BY_HAND = "copy", "dense", "floor", "by_hand"  # yardsticks that are no peers

# Relative, for our results, by the narrowest type among the inputs.
TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 1e-2}


@dataclass
class Case:
    name: str
    source: str  # of one kernel, unless `kernel` names one
    make: Callable  # gives the kernel's inputs, on the default device: arrays, and lists of them
    eager: Callable  # of the inputs, gives the kernel's outputs; in float64 it is the reference
    limit: float | None = None  # on our time over that of `cuda`, or else of the best peer
    sizes: dict = field(default_factory=dict)  # those that no input's shape gives
    scale: float | None = None  # of a result whose terms may cancel; by default the results' mean size
    compiled: bool = True  # whether torch.compile is a peer
    cuda: Callable | None = None  # plain CUDA
    peers: dict = field(
        default_factory=dict
    )  # more, by name, or BY_HAND, or another for EAGER; the last may write its inputs
    tidy: Callable = lambda _expected, result: result  # untimed, to compare a peer's results
    peers_of: str | None = None  # the case whose peers' times serve this one too
    limits: dict = field(default_factory=dict)  # on our time over that of a yardstick or a named peer
    dense: "Case | None" = None  # the same job on dense arrays
    writes_inputs: bool = False
    unread_bytes: int = 0  # of the inputs, which the job does not need
    kernel: str | None = None
    settings: dict = field(default_factory=dict)  # for rdslc.compile


def uniform(*shape, dtype=torch.float32):
    if dtype.is_floating_point:
        return torch.empty(shape, dtype=dtype).uniform_(-1, 1)
    return torch.randint(256, shape, dtype=dtype)


def uniform_arrays(*shapes, dtype=torch.float32):
    return lambda: [uniform(*shape, dtype=dtype) for shape in shapes]


def widened(x):
    return x.to(torch.promote_types(x.dtype, torch.float32))


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple) else (result,)


def arrays_in(values):
    return [array for value in values for array in (value if isinstance(value, list) else [value])]


def map_arrays(function, values):
    return [list(map(function, value)) if isinstance(value, list) else function(value) for value in values]


def cloned(inputs):
    """A view keeps its strides."""
    return map_arrays(lambda x: x.new_empty_strided(x.shape, x.stride()).copy_(x), inputs)


def reference(case, inputs):
    return as_tuple(case.eager(*map_arrays(lambda x: x.double() if x.is_floating_point() else x, inputs)))


def tolerance_for(inputs):
    return max(TOLERANCES.get(x.dtype, 0) for x in arrays_in(inputs))


def require_agreement(result, expected, tolerance, scale=None):
    """Integers must be equal, and 8-bit floats equal or neighbours. No NaN agrees."""
    for number, (got, wanted) in enumerate(zip(as_tuple(result), expected, strict=True)):
        got, wanted = (torch.cat(x) if isinstance(x, list) else x for x in (got, wanted))
        got, wanted = got.reshape(wanted.numel()), wanted.reshape(-1).to(got.device)
        if wanted.is_floating_point() and wanted.itemsize == 1:
            right = (got.view(torch.uint8).short() - wanted.view(torch.uint8).short()).abs() <= 1
        elif wanted.is_floating_point():
            size, kind = wanted.abs(), torch.finfo(got.dtype)
            subnormal_step = kind.smallest_normal * kind.eps
            right = (got - wanted).abs() <= tolerance * (size + (scale or size.mean())) + subnormal_step
        else:
            right = got == wanted
        if not right.all():
            at = right.byte().argmin().item()
            raise ValueError(f"item {at} of output {number} is {got[at].item()}, not {wanted[at].item()}")
