"""What the kernels of one module share: its text, its settings and its copies on the devices."""

import hashlib
import re
import threading
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from . import _native
from ._compiler import Compiled, Source, Variant, assignments
from ._device import Context, after_fork, device_name, free_with, open_context
from ._handle import Handle
from ._memory import HOST
from ._native import runtime
from ._processes import Processes
from ._signature import Signature, read_signatures

_MODEL_GPU = "cpu,arch=90,multiprocessors=132"


class Specialty(NamedTuple):
    """How a module is compiled again for a call's arrays."""

    types: tuple[tuple[str, str], ...] = ()  # choices, with their options
    strided: tuple[str, ...] = ()


class Program:
    """No device is opened before it is needed, so a process that uses one GPU never touches another."""

    def __init__(
        self, code: Source | bytes, settings: list[bytes], device: Any, comm: Any, results: str | None = None
    ) -> None:
        if results not in (None, "numpy", "jax"):
            raise ValueError(f"results must be 'numpy' or 'jax', not {results!r}")
        device = device_name(device)
        self._arguments = (code, settings, device, comm, results)
        self.source = code if isinstance(code, Source) else None
        self._compiled: dict[tuple[int | None, bool], Compiled] = {}
        # Any compilation describes the kernels, so a named device's spares the portable one.
        self._first = self._compiled_for(open_context(device).architecture if device else None, False)
        text, self.warnings = self._first.text, self._first.warnings
        described = _native.create(runtime.rdsl_module_load, None, text)
        free_with(self, runtime.rdsl_module_free, described)
        self.signatures = {signature.name: signature for signature in read_signatures(described, text)}
        self.processes = comm if comm is None or isinstance(comm, Processes) else Processes(comm, device)
        self.gives_jax = results == "jax"
        self._settings = b",".join([b"lazy=true", *settings])
        self._device = device or "auto"
        self._specialised: dict[Specialty, Program] = {}
        self._start_afresh()
        after_fork(self, Program._start_afresh)
        # Left for later, the host's part would write to outputs that the caller may have dropped.
        combines_on_host = b"combine=host" in settings or re.search(rb"//! defaults .*combine=host", text)
        self.always_waits = bool(combines_on_host or self.processes)

    @property
    def text(self) -> bytes:
        """For any GPU."""
        return self._compiled_for(None, False).text

    def _start_afresh(self) -> None:
        self._modules: dict[Context, int] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """The source is kept, as the process that unpickles it may have another GPU."""
        return Program, self._arguments

    @cached_property
    def digest(self) -> str:
        """The same for modules that behave alike, in any process."""
        joined = id(self.processes) if self.processes else None
        about = (_native.VERSION, self._arguments[0], self._settings, self._device, joined)
        return hashlib.sha256(repr(about).encode()).hexdigest()

    def specialised(self, specialty: Specialty) -> "Program":
        if specialty not in self._specialised:
            assert self.source
            _, settings, device, _, results = self._arguments
            defines = [*self.source.defines, *assignments(dict(specialty.types))]
            source = replace(self.source, defines=defines, strided=specialty.strided)
            self._specialised.setdefault(
                specialty, Program(source, settings, device, self.processes, results)
            )
        return self._specialised[specialty]

    def variants(self, kernel: str) -> list[Variant]:
        """There are none without the source."""
        return self._first.variants.get(kernel, [])

    @property
    def host_place(self) -> int:
        """Where calls on host arrays run."""
        return open_context(self._device).place

    def context(self, place: int) -> Context:
        if place != HOST:
            return open_context(f"cuda:{place}")
        return open_context(self._device if "," in self._device and self.host_place == HOST else "cpu")

    def planning_context(self, place: int) -> Context:
        """As on the command line, the CPU device explains a model of a GPU, unless it is one already."""
        context = self.context(place)
        return context if context.architecture else open_context(_MODEL_GPU)

    def new_handle(self, signature: Signature, place: int) -> Handle:
        return self.handle_in(self.context(place), signature)

    def handle_in(self, context: Context, signature: Signature) -> Handle:
        with self._lock:
            if context not in self._modules:
                text = self.compiled_for(context).text
                module = _native.create(runtime.rdsl_module_load, context.pointer, text)
                free_with(self, runtime.rdsl_module_free, module)
                self._modules[context] = module
        return Handle(self._modules[context], signature, self._settings, self.processes)

    def compiled_for(self, context: Context) -> Compiled:
        return self._compiled_for(context.architecture, context.checks)

    def _compiled_for(self, architecture: int | None, checks: bool) -> Compiled:
        code, target = self._arguments[0], (architecture, checks)
        if not isinstance(code, Source):
            return Compiled(code, "", {})
        if target not in self._compiled:
            self._compiled[target] = code.compile(*target)
        return self._compiled[target]
