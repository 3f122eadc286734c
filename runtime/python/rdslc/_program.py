"""What the kernels of one module share: its text, its settings and its copies on the devices."""

import re
import threading
from typing import Any

from . import _native
from ._compiler import Source
from ._device import Context, free_with, open_context
from ._handle import Handle
from ._libraries import HOST
from ._native import runtime
from ._processes import Processes
from ._signature import Signature


class Program:
    """No device is opened before it is needed, so a process that uses one GPU never touches another."""

    def __init__(self, code: Source | bytes, settings: list[bytes], device: str | None, comm: Any) -> None:
        self._source = code if isinstance(code, Source) else None
        self.text = code.compile() if isinstance(code, Source) else code
        self.processes = None if comm is None else Processes(comm)
        self._settings = b",".join(settings)
        self._device = device or "auto"
        self._modules: dict[int, int] = {}
        self._lock = threading.Lock()
        # Left for later, the host's part would write to outputs that the caller may have dropped.
        combines_on_host = b"combine=host" in settings or re.search(
            rb"//! defaults .*combine=host", self.text
        )
        self.always_waits = bool(combines_on_host or self.processes)
        if device:
            open_context(device)

    @property
    def host_place(self) -> int:
        """Where calls on host arrays run."""
        return open_context(self._device).place

    def context(self, place: int) -> Context:
        if place != HOST:
            return open_context(f"cuda:{place}")
        return open_context(self._device if "," in self._device and self.host_place == HOST else "cpu")

    def new_handle(self, signature: Signature, place: int) -> Handle:
        with self._lock:
            if place not in self._modules:
                context = self.context(place)
                module = _native.create(runtime.rdsl_module_load, context.pointer, self._text_for(context))
                free_with(self, runtime.rdsl_module_free, module)
                self._modules[place] = module
        return Handle(self._modules[place], signature, self._settings, self.processes)

    def _text_for(self, context: Context) -> bytes:
        if self._source is None or (context.place == HOST and not context.checks):
            return self.text
        return self._source.compile(context.architecture, context.checks)
