"""Records how a call's arguments met the kernel, so that the extension can make the next such call alone.

A shortcut fixes the keywords, the types and the device, and leaves shapes and values free.
"""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ._device import gpu_context
from ._dlpack import exchange_of
from ._launcher import Launcher
from ._memory import HOST, Allocator, Arrays, Gate, Library, Storage
from ._native import Access
from ._operands import Operand, leading
from ._packing import pack
from ._signature import Arguments, Param, Signature
from ._types import NUMBER_TYPES

_MOST_ARGUMENTS = 64  # as in shortcut.c, which also reads these tuples' fields by position


class Step(NamedTuple):
    kinds: frozenset[type]  # of the argument, or of the arrays in a list
    target: int  # a parameter's index, or the complement of a size's
    convert: Callable[[Any], Any]  # to a value's bytes, or to an array's DLPack capsule
    exchange: int = 0
    dlpack_type: int = 0
    views_only: bool = False  # a dense array has a kernel of its own


class Fresh(NamedTuple):
    param: int
    allocate: Allocator
    allocate_zeroed: Allocator
    dtype: Any


class Shortcut(NamedTuple):
    signature: int
    positional: int
    keywords: tuple[str, ...]
    defaults: tuple[Any, ...]
    steps: tuple[Step, ...]
    fresh: tuple[Fresh, ...]
    memory: Library
    place: int
    context: int
    handles: dict[Any, Any]
    waits: bool
    gate: Gate
    stream: Callable[[int], int]
    storage: Storage | None
    address: Callable[[Any], int]
    finish: Callable[[Arrays], Any] | int  # or the index of the one output, which is the result as it is

    @property
    def key(self) -> object:
        """Equal for shortcuts that take the same calls."""
        return (self.signature, self.keywords, self.place, *(step.kinds for step in self.steps))


def _step(launcher: Launcher, library: Library, name: str, value: Any) -> Step:
    kinds, param = frozenset([type(value)]), launcher.signature.by_name.get(name)
    if param is None:
        return Step(kinds, ~launcher.signature.sizes.index(name), struct.Struct("<q").pack)
    if param.access is Access.VALUE:
        if kinds <= {float, int, bool} and not param.layout.fields:
            return Step(kinds, param.index, struct.Struct("<" + NUMBER_TYPES[param.layout.name].code).pack)
        return Step(kinds, param.index, partial(pack, layout=param.layout, name=name))
    kinds = frozenset(map(type, value)) if param.is_list else kinds
    number, source = NUMBER_TYPES[param.layout.name], launcher.program.source
    exchange = min(map(exchange_of, kinds), default=0)
    views_only = source is not None and name in source.strided
    return Step(
        kinds, param.index, library.export, exchange, number.dlpack_code << 8 | number.bits, views_only
    )


def _finish(launcher: Launcher, library: Library, fresh: list[Param]) -> Callable[[Arrays], Any] | int:
    if library.has_scalars or launcher.counted or any(param.layout.fields for param in fresh):
        return partial(launcher.finish, library, fresh)
    outputs = launcher.signature.outputs
    return outputs[0].index if len(outputs) == 1 else launcher.signature.results


def _are_direct(operands: list[Operand], signature: Signature, arguments: Arguments) -> bool:
    """Whether the kernel got the caller's own arrays."""
    arrays = signature.arrays_in(arguments)
    given = [each for p in arrays for each in (arguments[p.name] if p.is_list else [arguments[p.name]])]
    return all(operand.owner is each for operand, each in zip(operands, given, strict=True))


def record(
    launcher: Launcher,
    positional: int,
    keywords: tuple[str, ...],
    arguments: Arguments,
    operands: list[Operand],
) -> Shortcut | None:
    """For a call that has worked, unless it copied something. `arguments` ends with the defaults."""
    signature = launcher.signature
    library, place = leading(operands)
    if (
        not (library and operands and _are_direct(operands, signature, arguments))
        or (place == HOST and launcher.program.host_place != HOST)
        or len(signature.params) + len(signature.sizes) > _MOST_ARGUMENTS
    ):
        return None
    fresh = signature.fresh_in(arguments)
    return Shortcut(
        signature.address,
        positional,
        keywords,
        tuple(arguments.values())[positional + len(keywords) :],
        tuple(_step(launcher, library, name, value) for name, value in arguments.items()),
        tuple(
            Fresh(
                p.index,
                library.allocator(p.layout.held_as, place, zeroed=False),
                library.allocator(p.layout.held_as, place, zeroed=True),
                library.dtype(p.layout.held_as),
            )
            for p in fresh
        ),
        library,
        place,
        0 if place == HOST else gpu_context(place),
        launcher.handles.by_stream,
        launcher.waits or place == HOST,
        library.gate(launcher.hazards),
        library.stream,
        library.storage,
        library.address,
        _finish(launcher, library, fresh),
    )
