"""Contexts, and device memory for arrays that live on the host."""

import math
import weakref
from functools import cache
from typing import Any

from . import _native
from ._libraries import HOST, Memory
from ._native import runtime
from ._signature import Shape


def free_with(owner: object, free: Any, *arguments: int) -> Any:
    finalizer: Any = weakref.finalize(owner, free, *arguments)
    # At exit other threads may still be launching, and the driver may already be gone.
    finalizer.atexit = False
    return finalizer


class Context:
    def __init__(self, device: str) -> None:
        self.pointer = _native.create(runtime.rdsl_context_create, _native.c_string(device))
        info = runtime.rdsl_context_device(self.pointer).contents
        on_gpu = info.kind == _native.DEVICE_CUDA
        self.place: int = info.ordinal if on_gpu else HOST
        self.architecture: int | None = info.architecture if on_gpu else None
        self.checks = "check=true" in device


@cache
def open_context(device: str) -> Context:
    """Contexts last as long as the process, since starting CUDA again takes far longer than any kernel."""
    return Context(device)


class Buffer:
    def __init__(self, context: Context, size: int, shape: Shape) -> None:
        self._context = context.pointer
        self._size = size
        self.shape = shape
        self.address = _native.create(runtime.rdsl_alloc, context.pointer, size)
        free_with(self, runtime.rdsl_free, context.pointer, self.address)

    def upload(self, source: int) -> None:
        _native.call(runtime.rdsl_copy_to_device, self._context, None, self.address, source, self._size)

    def download(self, target: int) -> None:
        _native.call(runtime.rdsl_copy_to_host, self._context, None, target, self.address, self._size)


class Staging(Memory):
    """A GPU's memory, for calls that have no GPU library to allocate from."""

    def empty(self, shape: Shape, type_name: str, place: int) -> Buffer:
        item_size = 1 if type_name == "bool" else int(type_name.lstrip("iubf")) // 8
        return Buffer(open_context(f"cuda:{place}"), math.prod(shape) * item_size, shape)

    def address(self, array: Buffer) -> int:
        return array.address


STAGING = Staging()
