"""Calling a kernel. The usual call, on dense arrays of one library, does as little as it can."""

import threading
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from ._device import STAGING
from ._errors import Error
from ._handle import Handle
from ._libraries import HOST, NUMPY, Library, Memory, library_of
from ._operands import Operand, leading, make_operand, refuse_overlaps
from ._program import Program
from ._signature import Binding, Layout, Shape, Signature, tuple_maker

_PER_THREAD_STREAM = 2


def _each_array(function: Callable[[Any], Any], value: Any, layout: Layout) -> Any:
    """Applies `function` to an array, or to those in a struct's tuple or dictionary."""
    if isinstance(value, dict):
        value = tuple(value[field.name] for field in layout.fields)
    if not isinstance(value, tuple):
        return function(value)
    parts = zip(value, layout.fields, strict=True)
    return layout.make_tuple(_each_array(function, part, field.layout) for part, field in parts)


def _present(library: Library, raw: Any, layout: Layout) -> Any:
    return _each_array(library.finished, library.view_items(raw, layout), layout)


class Kernel:
    """One kernel of a module.

    Inputs are positional or by name; sizes, and outputs to be written in place, go by name.
    A call returns its one `out` or `inout` parameter, or a named tuple of several.
    """

    def __init__(self, program: Program, signature: Signature) -> None:
        self._program = program
        self._signature = signature
        self._outputs = [param for param in signature.params if param.written]
        self._make_results = tuple_maker("Results", [param.name for param in self._outputs])
        self._counted = [param for param in self._outputs if param.counted_by is not None]
        self._waits = program.always_waits or bool(self._counted)
        self._bindings: dict[object, Binding] = {}
        self._handles: dict[tuple[Memory, int, int], Handle] = {}

    def __repr__(self) -> str:
        return f"<rdslc.Kernel {self._signature}>"

    def __deepcopy__(self, _memo: object) -> "Kernel":
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        form = (len(args), *kwargs)
        binding = self._bindings.get(form)
        if binding is None:
            binding = self._bindings[form] = Binding(self._signature, len(args), kwargs)
        values = [*args, *kwargs.values()]
        if not self._run_directly(binding, values):
            self._run_converted(binding, values)
        if self._counted:
            self._cut_to_counts(binding, values)
        if len(binding.outputs) == 1:
            return values[binding.outputs[0]]
        return self._make_results([values[at] for at in binding.outputs]) if binding.outputs else None

    def _run_directly(self, binding: Binding, values: list[Any]) -> bool:
        """Runs the call if every array can be used as it is. Appends the fresh outputs to `values`."""
        lead = None if binding.lead is None else values[binding.lead]
        library = library_of(type(lead))
        if library is None:
            return False
        place = library.place(lead)
        if place == HOST and self._program.host_place != HOST:
            return False
        addresses, shapes = [], []
        for at, param in binding.arrays:
            array = values[at]
            address = library.usable_address(array, param, place)
            if address is None:
                return False
            addresses.append((param.index, address))
            shapes.append(array.shape)
        self._launch(library, place, binding, values, addresses, shapes, self._waits or place == HOST)
        if binding.fresh:
            self._present_fresh(library, binding, values)
        return True

    def _run_converted(self, binding: Binding, values: list[Any]) -> None:
        operands = [make_operand(values[at], param) for at, param in binding.arrays]
        library, place = leading(operands)
        if library and place != HOST and not any(operand.from_list for operand in operands):
            self._launch_operands(library, place, binding, values, operands, self._waits)
        elif place == HOST and self._program.host_place == HOST:
            self._launch_operands(library or NUMPY, place, binding, values, operands, True)
        else:
            self._launch_staged(library, place, binding, values, operands)
        self._present_fresh(library or NUMPY, binding, values)
        for (at, param), operand in zip(binding.arrays, operands, strict=True):
            if param.written and operand.from_list:
                values[at] = _present(NUMPY, operand.owner, param.layout)
            elif param.written:
                operand.write_back()

    def _launch_operands(
        self,
        memory: Memory,
        place: int,
        binding: Binding,
        values: list[Any],
        operands: list[Operand],
        waits: bool,
    ) -> None:
        addresses = [(operand.param.index, operand.address) for operand in operands]
        shapes = [operand.shape for operand in operands]
        self._launch(memory, place, binding, values, addresses, shapes, waits)

    def _launch_staged(
        self,
        library: Library | None,
        place: int,
        binding: Binding,
        values: list[Any],
        operands: list[Operand],
    ) -> None:
        """Runs on a GPU with copies of the arrays that are on the host, and waits."""
        memory: Memory | None = library if place != HOST else None
        place = place if place != HOST else self._program.host_place
        from_host = [operand for operand in operands if operand.place == HOST]
        refuse_overlaps(from_host)
        staged = [(o, o.address, STAGING.empty_of(o.shape, o.param.layout, place)) for o in from_host]
        for operand, on_host, buffer in staged:
            buffer.upload(on_host)
            operand.address = buffer.address
        self._launch_operands(memory or STAGING, place, binding, values, operands, True)
        for operand, on_host, buffer in staged:
            if operand.param.written:
                buffer.download(on_host)
        if memory is None:
            host = library or NUMPY
            for at, param in enumerate(binding.fresh, len(values) - len(binding.fresh)):
                buffer = values[at]
                values[at] = host.empty_of(buffer.shape[: len(param.dimensions)], param.layout, HOST)
                buffer.download(host.address(values[at]))

    def _launch(
        self,
        memory: Memory,
        place: int,
        binding: Binding,
        values: list[Any],
        addresses: list[tuple[int, int]],
        shapes: list[Shape],
        waits: bool,
    ) -> None:
        stream, capturing = memory.stream(place)
        if capturing:
            handle = self._handle_for_capture(place, waits)
        else:
            key = (memory, place, -threading.get_ident() if stream == _PER_THREAD_STREAM else stream)
            handle = self._handles.get(key) or self._add_handle(key)
        with handle.lock:
            fresh, args = handle.prepare(binding, values, shapes), handle.args
            for index, address in addresses:
                args[index].data = address
            for param, shape in fresh:
                output = memory.empty_of(shape, param.layout, place)
                args[param.index].data = memory.address(output)
                values.append(output)
            if capturing:
                handle.launch_into_graph(stream, memory, place)
            else:
                handle.launch(stream)
            if waits:
                handle.wait(stream)

    def _add_handle(self, key: tuple[Memory, int, int]) -> Handle:
        return self._handles.setdefault(key, self._program.new_handle(self._signature, key[1]))

    def _handle_for_capture(self, place: int, waits: bool) -> Handle:
        """Any handle on the device will do, as the graph brings its own workspace; none can be made now."""
        if waits:
            raise Error(
                f"this call of '{self._signature.name}' waits for the GPU, so no graph can capture it"
            )
        for (_, its_place, _), handle in list(self._handles.items()):
            if its_place == place:
                return handle
        raise Error(f"call '{self._signature.name}' once on this GPU before a graph captures it")

    def _present_fresh(self, library: Library, binding: Binding, values: list[Any]) -> None:
        at = len(values) - len(binding.fresh)
        for param in binding.fresh:
            layout = param.layout
            values[at] = (
                _present(library, values[at], layout) if layout.fields else library.finished(values[at])
            )
            at += 1

    def _cut_to_counts(self, binding: Binding, values: list[Any]) -> None:
        position = {param.index: at for param, at in zip(self._outputs, binding.outputs, strict=True)}
        for param in self._counted:
            assert param.counted_by is not None
            results = slice(max(int(values[position[param.counted_by]]), 0))
            at = position[param.index]
            values[at] = _each_array(itemgetter(results), values[at], param.layout)

    def _wait(self) -> list[Exception]:
        """Waits for every launch and clears every fault; returns what went wrong."""
        failures: list[Exception] = []
        for (memory, place, _), handle in list(self._handles.items()):
            # The whole device, since the handle's stream may be gone, and a graph may be replayed on any.
            memory.synchronize(place)
            with handle.lock:
                try:
                    handle.wait(0)
                except Error as failure:
                    failures.append(failure)
        return failures


class JoinedKernel(Kernel):
    """A kernel that several processes call together."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        processes = self._program.processes
        assert processes
        exchanges, processes.failure = processes.exchanges, None
        try:
            return super().__call__(*args, **kwargs)
        except Exception as error:
            if processes.exchanges == exchanges:  # the others are still waiting for this process
                self._program.new_handle(self._signature, HOST).fail_in_all_processes()
            if processes.failure:
                raise error from processes.failure
            raise
