"""NumPy and CuPy, and the library of any array. None but NumPy is imported here: a caller brings it."""

import importlib
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any

import numpy as np

from ._memory import HOST, Gate, Hazards, Library
from ._torch import PyTorch
from ._types import NUMBER_TYPES, Shape


@cache
def _numpy_dtype(type_name: str) -> Any:
    if not NUMBER_TYPES[type_name].code:
        try:
            importlib.import_module("ml_dtypes")
        except ImportError:
            raise TypeError(
                f"NumPy has no {type_name} of its own: install ml_dtypes, or use PyTorch"
            ) from None
    return np.dtype(NUMBER_TYPES[type_name].dtype)


class NumPy(Library):
    has_scalars = True

    def dtype(self, type_name: str) -> Any:
        return _numpy_dtype(type_name)

    def place(self, array: Any) -> int:
        return HOST

    def is_addressable(self, array: Any) -> bool:
        return bool(array.dtype.isnative and array.flags.aligned)

    def holds(self, array: Any, type_name: str) -> bool:
        """In either byte order, as copying swaps it."""
        dtype = array.dtype
        return bool((dtype if dtype.isnative else dtype.newbyteorder()) == _numpy_dtype(type_name))

    def allocate(self, shape: Shape, type_name: str, place: int, zeroed: bool) -> Any:
        return (np.zeros if zeroed else np.empty)(shape, _numpy_dtype(type_name))

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def writable(self, array: Any) -> bool:
        return bool(array.flags.writeable)

    def gate(self, hazards: Hazards) -> Gate:
        return Gate(lambda _read, written: all(map(self.writable, written)))

    def export(self, array: Any) -> Any:
        return array.__dlpack__()

    def finished(self, array: Any) -> Any:
        return array if array.ndim else array[()]


class CuPy(Library):
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        # Unlike PyTorch's, CuPy's pool would hand a graph's memory out again.
        self._held_by_graphs: list[Any] = []

    def dtype(self, type_name: str) -> Any:
        return _numpy_dtype(type_name)

    def place(self, array: Any) -> int:
        return int(array.device.id)

    def _on(self, place: int) -> Any:
        """Setting a device, even the current one, would replace a green context with the primary one."""
        cuda = self._cupy.cuda
        return nullcontext() if cuda.runtime.getDevice() == place else cuda.Device(place)

    def allocate(self, shape: Shape, type_name: str, place: int, zeroed: bool) -> Any:
        with self._on(place):
            return (self._cupy.zeros if zeroed else self._cupy.empty)(shape, _numpy_dtype(type_name))

    def scratch(self, shape: Shape, type_name: str, place: int, zeroed: bool = False) -> Any:
        array = self.allocate(shape, type_name, place, zeroed)
        if self.is_capturing(place):
            self._held_by_graphs.append(array)
        return array

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def export(self, array: Any) -> Any:
        return array.__dlpack__(stream=-1)

    def assign(self, target: Any, source: Any) -> None:
        with self._on(target.device.id):
            target[...] = source

    def stream(self, place: int) -> int:
        stream: int = self._cupy.cuda.get_current_stream(place).ptr
        return stream

    def is_capturing(self, place: int) -> bool:
        stream = self._cupy.cuda.get_current_stream(place)
        return bool(stream.ptr != 0 and stream.is_capturing())

    def synchronize(self, place: int) -> None:
        with self._on(place):
            self._cupy.cuda.runtime.deviceSynchronize()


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
