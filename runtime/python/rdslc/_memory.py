"""What a call needs of an array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ._errors import GradientWarning, warn
from ._types import Layout, Shape

# A place is a GPU's ordinal, or this.
HOST = -1

Arrays = Sequence[Any]
Allocator = Callable[[Shape, Shape, Any], Any]


@dataclass
class Hazards:
    """What a library that knows of gradients and determinism may hold against calls of one kernel."""

    name: str
    cuts_gradients: bool  # it has an output of floats, and nobody has been warned yet
    may_vary: bool  # the bits of some variant may differ between runs
    advice: str = "pair the kernel with its derivative by with_backward, or detach the input"

    def warn_of_cut_gradient(self) -> None:
        if self.cuts_gradients:
            self.cuts_gradients = False
            problem = f"an input of kernel '{self.name}' needs a gradient, and will get none"
            warn(GradientWarning(f"{problem}: {self.advice}"))


class Gate(NamedTuple):
    """Whether a call may take a shortcut. Most need not ask `admits`, and so run no Python code."""

    # Of the arrays that a call reads, and of those that it writes. It does the work of `before_launch`.
    admits: Callable[[Arrays, Arrays], bool]
    # It is asked if the caller passes a list or an array to write, or one of these gives true,
    alarms: tuple[Callable[[], object], ...] = ()
    # or an array has this attribute set while `heeds_flag` gives true.
    flag: str | None = None
    heeds_flag: Callable[[], bool] | None = None


class Storage(NamedTuple):
    """How to ask about the memory behind an array."""

    is_lazy: Callable[[Any], bool]  # of an array: its values have yet to be worked out from its memory
    of: Callable[[Any], Any]
    start: Callable[[Any], int]
    size: Callable[[Any], int]


class Memory(ABC):
    """Where a launch takes its outputs and its stream from."""

    @abstractmethod
    def allocate(self, shape: Shape, type_name: str, place: int, zeroed: bool) -> Any:
        """Zeroing is work on the current stream, so a graph captures it."""

    @abstractmethod
    def address(self, array: Any) -> int: ...

    def stream(self, place: int) -> int:
        """The current stream of a GPU."""
        return 0

    def is_capturing(self, place: int) -> bool:
        return False

    def synchronize(self, place: int) -> None:  # noqa: B027
        """Waits for every stream that `stream` may have given."""

    def scratch(self, shape: Shape, type_name: str, place: int, zeroed: bool = False) -> Any:
        """Like `allocate`, for memory that the caller does not hold and a captured graph still needs."""
        return self.allocate(shape, type_name, place, zeroed)

    def allocate_items(self, shape: Shape, layout: Layout, place: int, zeroed: bool) -> Any:
        return self.allocate((*shape, layout.size) if layout.fields else shape, layout.held_as, place, zeroed)


class Library(Memory):
    has_scalars = False  # so `finished` may give something other than the array
    storage: Storage | None = None  # where an array's shape does not vouch for its memory

    @abstractmethod
    def dtype(self, type_name: str) -> Any: ...

    @abstractmethod
    def place(self, array: Any) -> int: ...

    def is_addressable(self, array: Any) -> bool:
        """Whether its items lie at its address and strides, as a kernel would read them."""
        return True

    def check(self, array: Any, name: str) -> None:
        """Refuses an array of this library whose items cannot be read, even by copying them."""

    def holds(self, array: Any, type_name: str) -> bool:
        return bool(array.dtype == self.dtype(type_name))

    def byte_strides(self, array: Any) -> Shape:
        return tuple(array.strides)

    def before_launch(self, hazards: Hazards, read: Arrays, written: Arrays) -> None:
        """Tells the library of a launch that it cannot see."""

    def wants_determinism(self) -> bool:
        return False

    def refuse_varying(self, message: str) -> None:
        """Called if it `wants_determinism`, and the bits of this call may differ between runs."""

    def gate(self, hazards: Hazards) -> Gate:
        return Gate(lambda _read, _written: True)

    @abstractmethod
    def export(self, array: Any) -> Any:
        """A DLPack capsule, with no ordering of streams."""

    def allocator(self, type_name: str, place: int, zeroed: bool) -> Allocator:
        """`allocate` as a function of a shape, its dense strides and the dtype."""
        return lambda shape, _strides, _dtype: self.allocate(shape, type_name, place, zeroed)

    def assign(self, target: Any, source: Any) -> None:
        target[...] = source

    def writable(self, array: Any) -> bool:
        return True

    def finished(self, array: Any) -> Any:
        return array

    def view_items(self, raw: Any, layout: Layout, offset: int = 0) -> Any:
        """Views bytes, whose last dimension is one item, as an array or a named tuple of arrays."""
        if layout.fields:
            return layout.make_tuple(self.view_items(raw, f.layout, offset + f.offset) for f in layout.fields)
        numbers, first = raw.view(self.dtype(layout.name)), offset // layout.size
        if not layout.lengths:
            return numbers[..., first]
        return numbers[..., first : first + layout.count].reshape((*raw.shape[:-1], *layout.lengths))
