"""The operators' kernels, each compiled when it is first needed, and what their wrappers share."""

from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import torch

from .. import _dynamo
from .._kernel import Kernel
from .._module import Module, load

_TYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16", torch.float64: "f64"}

_modules: list[Module] = []

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def operator(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Hides a function's bytecode from torch.compile, which then meets only the operators that it calls."""
    key = _dynamo.register(function, function.__name__)

    @wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Any:
        return _dynamo.call_in_graph(key, args, kwargs) if _dynamo.is_tracing() else function(*args, **kwargs)

    return wrapper


def refuse(**arguments: Any) -> None:
    """Raises if any of these arguments was given."""
    for name, value in arguments.items():
        if value is not None:
            raise NotImplementedError(f"rdslc.ops does not support the argument '{name}'")


def wide_type(dtype: torch.dtype) -> torch.dtype:
    """The type of the arithmetic."""
    return torch.float64 if dtype is torch.float64 else torch.float32


@cache
def module(name: str, dtype: torch.dtype, on_cpu: bool, **defines: Any) -> Module:
    if dtype not in _TYPES:
        raise TypeError(f"rdslc.ops takes float16, bfloat16, float32 and float64, not {dtype}")
    defines |= {"T": _TYPES[dtype], "W": _TYPES[wide_type(dtype)]}
    # As with PyTorch's own operators, tensors on the CPU stay there.
    _modules.append(
        load(Path(__file__).with_name(f"{name}.rdsl"), defines=defines, device="cpu" if on_cpu else None)
    )
    return _modules[-1]


@cache
def pair(name: str, dtype: torch.dtype, on_cpu: bool, prefix: str = "", **defines: Any) -> Kernel:
    """A forward kernel that has no backward one with its prefix shares the plain one."""
    kernels = module(name, dtype, on_cpu, **defines)
    backward = f"{prefix}backward" if f"{prefix}backward" in list(kernels) else "backward"
    return kernels[f"{prefix}forward"].with_backward(kernels[backward])


def wait() -> None:
    """Waits for the operators' launches. Raises `rdslc.Fault` if one faulted; they then work again."""
    failures = [failure for each in _modules for name in each for failure in each[name]._wait()]
    if failures:
        raise failures[0]
