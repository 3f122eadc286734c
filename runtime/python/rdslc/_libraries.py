"""The array libraries, behind one interface. None but NumPy is imported here: a caller brings it."""

import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ._signature import Layout, Param, Shape

# A place is a GPU's ordinal, or this.
HOST = -1

_DTYPE_NAMES = {
    "bool": "bool",
    "bf16": "bfloat16",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
}


class Memory(ABC):
    """Where a launch takes its outputs and its stream from."""

    @abstractmethod
    def empty(self, shape: Shape, type_name: str, place: int) -> Any: ...

    @abstractmethod
    def address(self, array: Any) -> int: ...

    def stream(self, place: int) -> tuple[int, bool]:
        """The current stream, and whether a graph is capturing it."""
        return 0, False

    def synchronize(self, place: int) -> None:  # noqa: B027
        """Waits for every stream that `stream` may have given."""

    def scratch(self, shape: Shape, type_name: str, place: int) -> Any:
        """Like `empty`, for memory that the caller never sees and a captured graph still needs."""
        return self.empty(shape, type_name, place)

    def empty_of(self, shape: Shape, layout: Layout, place: int) -> Any:
        """Structs are held as bytes, with one more dimension."""
        if layout.fields:
            return self.empty((*shape, layout.size), "u8", place)
        return self.empty(shape, layout.name, place)


class Library(Memory):
    @abstractmethod
    def dtype(self, type_name: str) -> Any: ...

    @abstractmethod
    def place(self, array: Any) -> int: ...

    @abstractmethod
    def usable_address(self, array: Any, param: Param, place: int) -> int | None:
        """The address of `array`, which may be anything at all, if a kernel can use it just as it is."""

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
        return raw.view(self.dtype(layout.name))[..., offset // layout.size]


@cache
def _numpy_dtype(type_name: str) -> Any:
    if type_name == "bf16":
        try:
            importlib.import_module("ml_dtypes")
        except ImportError:
            raise TypeError("NumPy has no bf16 of its own: install ml_dtypes, or use PyTorch") from None
    return np.dtype(_DTYPE_NAMES[type_name])


class NumPy(Library):
    def dtype(self, type_name: str) -> Any:
        return _numpy_dtype(type_name)

    def place(self, array: Any) -> int:
        return HOST

    def usable_address(self, array: Any, param: Param, place: int) -> int | None:
        if type(array) is not np.ndarray or array.dtype != _numpy_dtype(param.layout.name):
            return None
        flags = array.flags
        usable = flags.c_contiguous and flags.aligned and (flags.writeable or not param.written)
        return self.address(array) if usable else None

    def empty(self, shape: Shape, type_name: str, place: int) -> Any:
        return np.empty(shape, _numpy_dtype(type_name))

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def writable(self, array: Any) -> bool:
        return bool(array.flags.writeable)

    def finished(self, array: Any) -> Any:
        return array if array.ndim else array[()]


class PyTorch(Library):
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._tensor: Any = torch.Tensor
        self._dtypes = {ours: getattr(torch, theirs, None) for ours, theirs in _DTYPE_NAMES.items()}
        self._device = cache(
            lambda place: torch.device("cpu") if place == HOST else torch.device("cuda", place)
        )

    def dtype(self, type_name: str) -> Any:
        return self._dtypes[type_name]

    def place(self, array: Any) -> int:
        if not (array.is_cuda or array.is_cpu):
            raise ValueError(f"a tensor on {array.device} is on neither the CPU nor a CUDA device")
        place: int = array.get_device()
        return place

    def usable_address(self, array: Any, param: Param, place: int) -> int | None:
        usable = (
            isinstance(array, self._tensor)
            and array.dtype is self._dtypes[param.layout.name]
            and (array.is_cpu if place == HOST else array.is_cuda and array.get_device() == place)
            and array.is_contiguous()
        )
        return array.data_ptr() if usable else None

    def empty(self, shape: Shape, type_name: str, place: int) -> Any:
        return self._torch.empty(shape, dtype=self._dtypes[type_name], device=self._device(place))

    def address(self, array: Any) -> int:
        address: int = array.data_ptr()
        return address

    def assign(self, target: Any, source: Any) -> None:
        target.detach().copy_(source.detach())

    def stream(self, place: int) -> tuple[int, bool]:
        if place == HOST:
            return 0, False
        # torch.cuda.current_stream() takes longer than a launch. PyTorch's own compiler calls this too.
        stream = self._torch._C._cuda_getCurrentRawStream(place)
        return stream, stream != 0 and self._torch.cuda.is_current_stream_capturing()

    def synchronize(self, place: int) -> None:
        if place != HOST:
            self._torch.cuda.synchronize(place)


class CuPy(Library):
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        # Unlike PyTorch's, CuPy's pool would hand a graph's memory out again.
        self._held_by_graphs: list[Any] = []

    def dtype(self, type_name: str) -> Any:
        return _numpy_dtype(type_name)

    def place(self, array: Any) -> int:
        return int(array.device.id)

    def usable_address(self, array: Any, param: Param, place: int) -> int | None:
        usable = (
            isinstance(array, self._cupy.ndarray)
            and array.dtype == _numpy_dtype(param.layout.name)
            and array.device.id == place
            and array.flags.c_contiguous
        )
        return self.address(array) if usable else None

    def empty(self, shape: Shape, type_name: str, place: int) -> Any:
        with self._cupy.cuda.Device(place):
            return self._cupy.empty(shape, _numpy_dtype(type_name))

    def scratch(self, shape: Shape, type_name: str, place: int) -> Any:
        array = self.empty(shape, type_name, place)
        if self.stream(place)[1]:
            self._held_by_graphs.append(array)
        return array

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def assign(self, target: Any, source: Any) -> None:
        with target.device:
            target[...] = source

    def stream(self, place: int) -> tuple[int, bool]:
        stream = self._cupy.cuda.get_current_stream(place)
        return stream.ptr, stream.ptr != 0 and stream.is_capturing()

    def synchronize(self, place: int) -> None:
        self._cupy.cuda.Device(place).synchronize()


NUMPY = NumPy()


@cache
def _adapter(module_name: str) -> Library:
    return (PyTorch if module_name == "torch" else CuPy)(sys.modules[module_name])


def _find_library(kind: type) -> Library | None:
    """The library whose arrays have this type."""
    if issubclass(kind, np.ndarray):
        return NUMPY
    for module_name, class_name in (("torch", "Tensor"), ("cupy", "ndarray")):
        if issubclass(kind, getattr(sys.modules.get(module_name), class_name, ())):
            return _adapter(module_name)
    return None


library_of: Callable[[type], Library | None] = cache(_find_library)
