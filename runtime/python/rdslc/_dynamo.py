"""Keeps torch.compile's reader of bytecode out of the package.

It records a call as one opaque node. PyTorch then runs that on fake tensors, as make_fx and torch.export run
any call, and so all of them meet the same operator.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

from ._types import tuple_maker

_callables: WeakValueDictionary[str, Callable[..., Any]] = WeakValueDictionary()
_serials = count()
_PLAIN = (int, float, list, tuple)  # a list that begins so holds numbers, and may be long


def register(function: Callable[..., Any], name: str) -> str:
    """A key for the function, as a graph can hold text but no object."""
    global is_tracing
    is_tracing = getattr(sys.modules.get("torch.compiler"), "is_dynamo_compiling", is_tracing)
    key = f"{name}#{next(_serials)}"
    _callables[key] = function
    return key


def _is_tracing() -> bool:
    compiler = sys.modules.get("torch.compiler")
    return compiler is not None and compiler.is_dynamo_compiling()


is_tracing = _is_tracing  # every call asks, so `register` puts PyTorch's own function here once there is one


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Where torch.compile has given up on a caller, it would go on to compile what that calls."""
    return _disabled(function) if "torch._dynamo" in sys.modules else function


@cache
def _disabled(function: Callable[..., Any]) -> Any:
    return sys.modules["torch"].compiler.disable(function)


def leaves(values: Any) -> Iterator[Any]:
    """The arguments of a call, with the fields of structs and the arrays of lists in their place."""
    for value in values:
        if isinstance(value, tuple) or (
            isinstance(value, list) and value and not isinstance(value[0], _PLAIN)
        ):
            yield from leaves(value)
        elif isinstance(value, Mapping):
            yield from leaves(value.values())
        else:
            yield value


def _without_dictionaries(value: Any) -> Any:
    """A graph's node cannot give one, so a struct that was passed as one comes back as a named tuple."""
    if isinstance(value, Mapping):
        return tuple_maker("Struct", tuple(value))(map(_without_dictionaries, value.values()))
    return value._make(map(_without_dictionaries, value)) if hasattr(value, "_make") else value


def _call(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _without_dictionaries(_callables[key](*args, **kwargs))


_untraced_call = _call


def rdslc_call(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The node. If it cannot be recorded, torch.compile reads this function, and must go no further."""
    return _untraced_call(key, args, kwargs)


def _allow_calls() -> bool:
    global _untraced_call
    _untraced_call = _disabled(_call)
    sys.modules["torch.compiler"].allow_in_graph(rdslc_call)
    return True


# What torch.compiler.assume_constant_result does, without importing PyTorch: it is run, and not traced.
_allow_calls._dynamo_marked_constant = True  # type: ignore[attr-defined]


def call_in_graph(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _allow_calls()
    tensor = sys.modules["torch"].Tensor
    if any(isinstance(leaf, tensor) for leaf in leaves((args, kwargs))):
        return rdslc_call(key, args, kwargs)
    return _untraced_call(key, args, kwargs)
