"""A call's arrays, and copies of those that a kernel cannot use as they are, such as lists and structs."""

import array as stdlib_array
import math
import sys
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from . import _dlpack
from ._libraries import NUMPY, library_of
from ._memory import HOST, Hazards, Library
from ._native import MAX_LIST, Access
from ._overlaps import Written, overlapping_pairs, refuse_lost_writes
from ._packing import Leaf, depth_of, leaves_of, pack_list
from ._signature import Param
from ._types import TYPE_OF_DTYPE, Layout, Shape

_BUFFERS = (stdlib_array.array, memoryview, bytes, bytearray)


class Given(NamedTuple):
    """A caller's array, for a parameter or for one number in a struct."""

    name: str
    array: Any
    item_size: int
    copy: Any = None  # what the kernel gets in its stead


@dataclass
class Operand:
    """The array for one parameter, or one array of a list."""

    param: Param
    library: Library | None  # None for an array borrowed through DLPack
    place: int
    shape: Shape
    address: int
    owner: Any
    from_list: bool = False
    given: list[Given] = field(default_factory=list)
    strides: Shape | None = None  # of a view, in items and with leading axes joined; None if it is dense

    @property
    def end(self) -> int:
        items = math.prod(self.shape)
        if items and self.strides:
            lengths = (math.prod(self.shape[: 1 - len(self.strides)]), *self.shape[1 - len(self.strides) :])
            items = 1 + sum((length - 1) * step for length, step in zip(lengths, self.strides, strict=True))
        return self.address + items * self.param.layout.size

    def copy(self) -> None:
        """Gives the kernel a dense copy in place of the caller's array."""
        assert self.library
        dense = self.library.scratch(self.shape, self.param.layout.name, self.place)
        self.library.assign(dense, self.owner)
        self.given = [self.given[0]._replace(copy=dense)]
        self.address, self.owner, self.strides = self.library.address(dense), dense, None

    def write_back(self) -> None:
        for given in self.given:
            if self.library and given.copy is not None:
                self.library.assign(given.array, given.copy)


def members_of(value: Any, param: Param) -> list[tuple[Any, Param]]:
    """The arrays of a list, or else the one array."""
    if not param.is_list:
        return [(value, param)]
    if not isinstance(value, list | tuple):
        raise TypeError(f"'{param.name}' must be a list of arrays, not {type(value).__name__}")
    if len(value) > MAX_LIST:
        raise ValueError(f"the list '{param.name}' has {len(value)} arrays, but the limit is {MAX_LIST}")
    return [(each, param.member(at)) for at, each in enumerate(value)]


def make_operand(value: Any, param: Param) -> Operand:
    if param.layout.fields and not isinstance(value, list):
        return _interleave(list(leaves_of(value, param.layout, param.name)), param)
    if not is_plain(value):
        return _borrow(value, param) or _from_array(value, param)
    if param.access is Access.OUT:
        raise TypeError(f"'{param.name}' must be an array to write to, not {type(value).__name__}")
    raw = _pack(value, param.layout, param.name, param)
    return Operand(param, NUMPY, HOST, raw.shape[:-1], NUMPY.address(raw), raw, from_list=True)


def _pack(value: Any, layout: Layout, name: str, param: Param) -> Any:
    rank = len(param.dimensions) + len(layout.lengths)
    layout = replace(layout, lengths=())
    return pack_list(value, max(depth_of(value, layout), rank - 1) if param.leading else rank, layout, name)


def type_name_of(value: Any) -> str | None:
    """The RDSL name of the type of any library's array, or else its own. None for a list or a number."""
    if is_plain(value):
        return None
    if isinstance(value, _BUFFERS):
        value = np.asarray(memoryview(value))
    if not hasattr(value, "dtype"):
        return _dlpack.borrow(value).type_name if _dlpack.gpu_of(value) is not None else None
    name = getattr(value.dtype, "name", None) or str(value.dtype).removeprefix("torch.")
    return TYPE_OF_DTYPE.get(name, name)


def is_plain(value: Any) -> bool:
    """Whether it has no type of its own to check, as a list or a number."""
    if isinstance(value, np.generic):
        return True
    if isinstance(value, _BUFFERS):
        return False
    return not (library_of(type(value)) or hasattr(value, "__array__") or hasattr(value, "__dlpack__"))


def _borrow(value: Any, param: Param) -> Operand | None:
    if library_of(type(value)) or param.written or _dlpack.gpu_of(value) is None:
        return None
    array = _dlpack.borrow(value)
    if array.type_name != param.layout.name:
        raise TypeError(f"'{param.name}' must hold {param.layout.name}, not {array.type_name}")
    return Operand(param, None, array.place, array.shape, array.address, array) if array.dense else None


def _typed_array(value: Any, layout: Layout, name: str, param: Param) -> tuple[Library, Any]:
    if is_plain(value):
        return NUMPY, NUMPY.view_items(_pack(value, layout, name, param), replace(layout, lengths=()))
    if "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray):  # importing it is slow
        raise TypeError(f"'{name}' has a mask, which a kernel would ignore: use its filled() or compressed()")
    if isinstance(value, _BUFFERS):
        value = np.asarray(memoryview(value))
    library = library_of(type(value))
    if param.written and not (library and library.writable(value)):
        raise ValueError(f"the kernel writes '{name}', but this {type(value).__name__} is read-only")
    if library is None or library is NUMPY:
        library, value = NUMPY, np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
    library.check(value, name)
    if not library.holds(value, layout.name):
        raise TypeError(f"'{name}' must hold {layout.name}, not {value.dtype}")
    return library, value


def _is_dense(shape: Shape, strides: Shape) -> bool:
    steps = zip(shape, strides, strict=True)
    return 0 in shape or all(
        n == 1 or step == math.prod(shape[at + 1 :]) for at, (n, step) in enumerate(steps)
    )


def _view_strides(shape: Shape, strides: Shape, param: Param) -> Shape | None:
    """The strides with which a `strided` parameter can take an array, if it can."""
    joined = len(shape) - len(param.dimensions) + 1
    axes = list(zip(shape, strides, strict=True))
    leading = [(length, step) for length, step in axes[:joined] if length > 1] or [(1, 0)]
    axes = [(math.prod(shape[:joined]), leading[-1][1]), *axes[joined:]]
    if (
        joined < 0
        or len(axes) < 2
        or any(outer != length * step for (_, outer), (length, step) in pairwise(leading))
        or (axes[-1][0] > 1 and axes[-1][1] != 1)
    ):
        return None
    # Each axis of an output must step past all that those with smaller strides reach.
    reach = 0
    for step, length in sorted((step, length) for length, step in axes if length > 1):
        if step < 0 or (param.written and step <= reach):
            return None
        reach += (length - 1) * step
    return tuple(step if length > 1 else 1 for length, step in axes)


def _from_array(value: Any, param: Param) -> Operand:
    library, array = _typed_array(value, param.layout, param.name, param)
    place, shape, size = library.place(array), tuple(array.shape), param.layout.size
    operand = Operand(param, library, place, shape, 0, array, given=[Given(param.name, array, size)])
    strides = tuple(step // size for step in library.byte_strides(array))
    if library.is_addressable(array):
        operand.address = library.address(array)
        if _is_dense(shape, strides):
            return operand
        operand.strides = _view_strides(shape, strides, param)
    if operand.strides is None:
        operand.copy()
    return operand


def shape_of_structs(array: Any, leaf: Leaf) -> Shape:
    """The shape of a field's array, without the field's own lengths."""
    shape, lengths = tuple(array.shape), leaf.layout.lengths
    rank = len(shape) - len(lengths)
    if rank < 0 or shape[rank:] != lengths:
        raise ValueError(f"the shape of '{leaf.name}' must end in {lengths}, but is {shape}")
    return shape[:rank]


def _interleave(leaves: list[Leaf], param: Param) -> Operand:
    """Makes an array of structs from an array for each field."""
    arrays = [_typed_array(leaf.value, leaf.layout, leaf.name, param) for leaf in leaves]
    kinds = {
        (library, library.place(array), shape_of_structs(array, leaf))
        for (library, array), leaf in zip(arrays, leaves, strict=True)
    }
    if len(kinds) > 1:
        raise ValueError(f"the fields of '{param.name}' differ in shape, library or device")
    library, place, shape = kinds.pop()
    from_list = any(is_plain(leaf.value) for leaf in leaves)
    # With a list among the fields these bytes become the result, padding and all.
    raw = library.scratch((*shape, param.layout.size), "u8", place, zeroed=from_list)
    operand = Operand(param, library, place, shape, library.address(raw), raw, from_list)
    for (_, array), leaf in zip(arrays, leaves, strict=True):
        view = library.view_items(raw, leaf.layout, leaf.offset)
        library.assign(view, array)
        operand.given.append(Given(leaf.name, array, leaf.layout.size, view))
    return operand


def leading(operands: list[Operand]) -> tuple[Library | None, int]:
    """The library and the place of the arrays that decide where a call runs and what it returns."""
    arrays = [operand for operand in operands if not operand.from_list]
    if not arrays:
        return NUMPY, HOST
    lead = next((operand for operand in arrays if operand.place != HOST), arrays[0])
    for other in arrays:
        # A call on borrowed arrays waits and returns host arrays, so it may take them too.
        allowed_on_host = other.place == HOST and (lead.place == HOST or lead.library is None)
        if not allowed_on_host and (other.library, other.place) != (lead.library, lead.place):
            names = f"'{lead.param.name}' and '{other.param.name}'"
            raise ValueError(f"{names} must be arrays of one library on one device")
    return lead.library, lead.place


def announce(operands: list[Operand], hazards: Hazards) -> None:
    """Refuses outputs that overlap, and tells each array's library of the launch."""
    written = [(o.library, o, given) for o in operands if o.library and o.param.written for given in o.given]
    if any(given.copy is not None for _, _, given in written):
        refuse_lost_writes(
            [
                Written(given.name, library, operand.place, given.array, given.item_size)
                for library, operand, given in written
                if math.prod(operand.shape)
            ]
        )
    for operand in operands:
        if operand.library:
            arrays = [given.array for given in operand.given]
            operand.library.before_launch(hazards, *(([], arrays) if operand.param.written else (arrays, [])))


def _conflicts(operands: list[Operand]) -> list[tuple[Operand, Operand]]:
    """The pairs that the runtime would refuse. It knows only where each array begins and ends."""
    pairs = overlapping_pairs((operand.address, operand.end, operand) for operand in operands)
    return [(a, b) for a, b in pairs if a.place == b.place and (a.param.written or b.param.written)]


def copy_interleaved_views(operands: list[Operand]) -> None:
    if any(operand.strides for operand in operands):
        for pair in _conflicts(operands):
            for operand in pair:
                if operand.strides:
                    operand.copy()


def refuse_overlaps(operands: list[Operand]) -> None:
    """As the runtime would, if it were given these arrays and not copies of them."""
    for one, other in _conflicts(operands):
        names, written = f"'{one.param.name}' and '{other.param.name}'", other if other.param.written else one
        raise ValueError(f"{names} overlap in memory, and the kernel writes '{written.param.name}'")
