"""A kernel on one device and stream, and the C form of a call."""

import math
import threading
from collections.abc import Sequence
from ctypes import addressof, c_int, c_int64, c_size_t, create_string_buffer
from typing import Any

from . import _extension, _native
from ._device import free_with
from ._memory import Memory
from ._native import runtime
from ._operands import Operand
from ._packing import pack, size_value
from ._processes import Processes
from ._shapes import Shapes
from ._signature import Arguments, Param, Signature
from ._types import Shape


class Call:
    """An rdsl_call, with all that it points to. The arrays' addresses are placed later."""

    def __init__(self, signature: Signature, arguments: Arguments, operands: list[Operand]) -> None:
        self._args = self._blank_args(signature.params)
        self._held: list[object] = []
        arrays: dict[int, list[Operand]] = {param.index: [] for param in signature.arrays_in(arguments)}
        for operand in operands:
            arrays[operand.param.index].append(operand)
        given = {signature.params[index]: its for index, its in arrays.items()}
        self._shapes = Shapes({p: (len(its),) if p.is_list else its[0].shape for p, its in given.items()})
        self._operands: list[tuple[Operand, _native.Arg]] = []
        for param, arg in zip(signature.params, self._args, strict=True):
            if param in given:
                self._describe_array(param, arg, given[param])
            elif param.name in arguments:
                arg.data = self._hold(
                    create_string_buffer(pack(arguments[param.name], param.layout, param.name))
                )
        sizes = [
            _native.Size(n.encode(), size_value(arguments[n], n)) for n in signature.sizes if n in arguments
        ]
        self._sizes = (_native.Size * len(sizes))(*sizes)
        self._call = _native.Call(addressof(self._args), len(self._args), addressof(self._sizes), len(sizes))
        self.address = addressof(self._call)

    @staticmethod
    def _blank_args(params: Sequence[Param]) -> Any:
        blanks = [_native.Arg(p.layout.type, len(p.dimensions), struct_size=p.layout.size) for p in params]
        return (_native.Arg * len(blanks))(*blanks)

    def _hold(self, memory: Any) -> int:
        self._held.append(memory)
        return addressof(memory)

    def _numbers(self, numbers: Shape) -> int:
        return self._hold((c_int64 * len(numbers))(*numbers))

    def _describe_array(self, param: Param, arg: _native.Arg, operands: list[Operand]) -> None:
        arg.shape = self._numbers(self._shapes.flat[param])
        if param.is_list:
            arg.data = self._hold(members := self._blank_args([param] * len(operands)))
            for operand, member in zip(operands, members, strict=True):
                member.shape = self._numbers((math.prod(operand.shape),))
                self._operands.append((operand, member))
        else:
            arg.strides = operands[0].strides and self._numbers(operands[0].strides)
            self._operands.append((operands[0], arg))

    def place_operands(self) -> None:
        for operand, arg in self._operands:
            arg.data = operand.address

    def place(self, output: Param, address: int) -> None:
        self._args[output.index].data = address

    def shapes_of(self, outputs: list[Param], handle: "Handle") -> list[Shape]:
        answers = (_native.Shape * len(self._args))()
        _native.call(runtime.rdsl_kernel_shapes, handle.pointer, self.address, answers)
        flat = [tuple(answers[param.index].lengths[: len(param.dimensions)]) for param in outputs]
        return list(map(self._shapes.unflatten, outputs, flat))

    def written(self, handle: "Handle") -> list[bool]:
        """For each parameter, whether it is an output that this call writes wholly."""
        answers = (c_int * len(self._args))()
        _native.call(runtime.rdsl_kernel_written, handle.pointer, self.address, answers)
        return list(map(bool, answers))


class Handle:
    """Hold `lock` while using it."""

    def __init__(
        self, module: int, signature: Signature, settings: bytes, processes: Processes | None
    ) -> None:
        self.pointer = _native.create(runtime.rdsl_kernel_create, module, signature.name.encode(), settings)
        self._finalizer = free_with(self, runtime.rdsl_kernel_free, self.pointer)
        self._processes = processes
        if processes:
            joining = (processes.rank, processes.count, processes.callback, None)
            _native.call(runtime.rdsl_kernel_set_processes, self.pointer, *joining)
        self.lock = threading.Lock()
        self.parts = (self.pointer, self.lock.acquire, self.lock.release)  # all that a shortcut needs
        self.always_waits = False
        self.in_graph = False

    def plan(self, call: Call) -> _native.LaunchInfo:
        info = _native.LaunchInfo()
        _native.call(runtime.rdsl_kernel_plan, self.pointer, call.address, addressof(info))
        return info

    def launch(self, call: Call, stream: int, waits: bool) -> None:
        _extension.launch(self.pointer, stream, call.address, waits or self.always_waits)

    def keep_forever(self) -> None:
        """Nothing tells us when a graph goes, and it needs the kernel's code and status record until then."""
        self._finalizer.detach()
        self.in_graph = True

    def launch_into_graph(self, call: Call, stream: int, memory: Memory, place: int) -> None:
        """A graph gets a workspace of its own, so it can be replayed beside any other use of the kernel."""
        size = c_size_t()
        _native.call(runtime.rdsl_kernel_workspace_size, self.pointer, call.address, addressof(size))
        workspace = memory.scratch((max(size.value, 1),), "u8", place)
        runtime.rdsl_kernel_lend_workspace(self.pointer, memory.address(workspace), size.value)
        self.keep_forever()
        try:
            _extension.launch(self.pointer, stream, call.address, False)
        finally:
            runtime.rdsl_kernel_lend_workspace(self.pointer, None, 0)

    def fail_in_all_processes(self) -> None:
        """Takes part in a launch with no call at all, which the runtime refuses everywhere."""
        runtime.rdsl_launch(self.pointer, None, None, None)

    def wait(self) -> None:
        _native.call(runtime.rdsl_wait, self.pointer, None)
