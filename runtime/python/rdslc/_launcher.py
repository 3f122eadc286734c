"""The general path of a call: any arguments that can be used or copied, for a kernel of settled types."""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

from ._device import STAGING, Context
from ._errors import Error
from ._handle import Call
from ._handles import Handles
from ._libraries import NUMPY
from ._memory import HOST, Hazards, Library, Memory
from ._operands import (
    Operand,
    announce,
    copy_interleaved_views,
    leading,
    make_operand,
    members_of,
    refuse_overlaps,
)
from ._packing import fields_of
from ._program import Program
from ._signature import Arguments, Param
from ._types import Layout


def each_array(function: Callable[[Any], Any], value: Any, layout: Layout) -> Any:
    """Applies `function` to an array, or to those in a struct's tuple or dictionary."""
    if not (layout.fields and isinstance(value, tuple | Mapping)):
        return function(value)
    parts = zip(fields_of(value, layout, layout.name), layout.fields, strict=True)
    return layout.make_tuple(each_array(function, part, field.layout) for part, field in parts)


def _present(library: Library, raw: Any, layout: Layout) -> Any:
    return each_array(library.finished, library.view_items(raw, layout) if layout.fields else raw, layout)


def _write_back(given: Any, param: Param, operands: list[Operand]) -> Any:
    """The result for an argument that the kernel wrote: itself, unless it held lists of numbers."""
    for operand in operands:
        operand.write_back()
    if not any(operand.from_list for operand in operands):
        return given
    results = [
        each_array(NUMPY.finished, NUMPY.view_items(operand.owner, param.layout), param.layout)
        if operand.from_list
        else value
        for operand, (value, _) in zip(operands, members_of(given, param), strict=True)
    ]
    return results if param.is_list else results[0]


class Launcher:
    def __init__(self, program: Program, name: str, hazards: Hazards) -> None:
        self.program = program
        self.signature = signature = program.signatures[name]
        self.handles = Handles(program, signature)
        self.counted = [param for param in signature.outputs if param.counted_by is not None]
        self.waits = program.always_waits or bool(self.counted)
        self.hazards = hazards
        hazards.may_vary |= any(variant.varies for variant in program.variants(name))

    def operands(self, arguments: Arguments) -> list[Operand]:
        """Those with strides are views that a `strided` parameter could take without a copy."""
        arrays = self.signature.arrays_in(arguments)
        operands = [make_operand(*member) for p in arrays for member in members_of(arguments[p.name], p)]
        for operand in operands:
            if operand.strides and operand.place == HOST != self.program.host_place:
                operand.copy()
        copy_interleaved_views(operands)
        return operands

    def adopt(self, operands: list[Operand]) -> None:
        """Copies the views that this kernel cannot take."""
        for operand in operands:
            if operand.strides and not self.signature.params[operand.param.index].strided:
                operand.copy()

    def _place_to_run(self, place: int) -> int:
        return self.program.host_place if place == HOST else place

    def run(self, arguments: Arguments, operands: list[Operand]) -> Any:
        library, place = leading(operands)
        call = Call(self.signature, arguments, operands)
        if library and self.hazards.may_vary and library.wants_determinism():
            self._check_determinism(library, place, call)
        announce(operands, self.hazards)
        fresh = self.signature.fresh_in(arguments)
        if library and place != HOST and not any(operand.from_list for operand in operands):
            made = self._launch(library, place, call, operands, fresh, self.waits)
        elif self._place_to_run(place) == HOST:
            made = self._launch(library or NUMPY, place, call, operands, fresh, True)
        else:
            made = self._launch_staged(library, place, call, operands, fresh)
        outputs = {param.index: raw for param, raw in zip(fresh, made, strict=True)}
        for param in self.signature.outputs:
            if param not in fresh:
                its = [operand for operand in operands if operand.param.index == param.index]
                outputs[param.index] = _write_back(arguments[param.name], param, its)
        return self.finish(
            library or NUMPY, fresh, [outputs[param.index] for param in self.signature.outputs]
        )

    def finish(self, library: Library, fresh: list[Param], outputs: Iterable[Any]) -> Any:
        """The results, from the arrays of all outputs."""
        shown = {
            param.index: _present(library, output, param.layout) if param in fresh else output
            for param, output in zip(self.signature.outputs, outputs, strict=True)
        }
        for param in self.counted:
            assert param.counted_by is not None
            results = slice(max(int(shown[param.counted_by]), 0))
            shown[param.index] = each_array(itemgetter(results), shown[param.index], param.layout)
        return self.signature.results(shown.values())

    def _check_determinism(self, library: Library, place: int, call: Call) -> None:
        memory = library if place != HOST or self.program.host_place == HOST else STAGING
        place = self._place_to_run(place)
        handle = self.handles.find(memory, place)[0]
        with handle.lock:
            index = handle.plan(call).variant
        name = self.signature.name
        if cause := self.program.compiled_for(self.program.context(place)).variants[name][index].varies:
            library.refuse_varying(f"the bits of kernel '{name}' may differ from run to run: {cause}")

    def _launch_staged(
        self, library: Library | None, place: int, call: Call, operands: list[Operand], fresh: list[Param]
    ) -> list[Any]:
        """Runs on a GPU with copies of the arrays that are on the host, and waits."""
        memory: Memory | None = library if place != HOST else None
        place = self._place_to_run(place)
        from_host = [operand for operand in operands if operand.place == HOST]
        refuse_overlaps(from_host)
        staged = [
            (o, o.address, STAGING.allocate_items(o.shape, o.param.layout, place, False)) for o in from_host
        ]
        for operand, on_host, buffer in staged:
            buffer.upload(on_host)
            operand.address = buffer.address
        made = self._launch(memory or STAGING, place, call, operands, fresh, True)
        for operand, on_host, buffer in staged:
            if operand.param.written:
                buffer.download(on_host)
        if memory is None:
            host = library or NUMPY
            for at, (param, buffer) in enumerate(zip(fresh, made, strict=True)):
                made[at] = host.allocate(buffer.shape, param.layout.held_as, HOST, False)
                buffer.download(host.address(made[at]))
        return made

    def _launch(
        self, memory: Memory, place: int, call: Call, operands: list[Operand], fresh: list[Param], waits: bool
    ) -> list[Any]:
        """Returns the fresh outputs."""
        handle, stream, capturing = self.handles.find(memory, place)
        if capturing and waits:
            raise Error(f"this call of '{self.signature.name}' waits for the GPU, so no graph can capture it")
        call.place_operands()
        made = []
        with handle.lock:
            written = call.written(handle) if any(param.zeroed for param in fresh) else []
            for param, shape in zip(fresh, call.shapes_of(fresh, handle) if fresh else (), strict=True):
                zeroed = param.zeroed and not written[param.index]
                made.append(memory.allocate_items(shape, param.layout, place, zeroed))
                call.place(param, memory.address(made[-1]))
            if capturing:
                handle.launch_into_graph(call, stream, memory, place)
            else:
                handle.launch(call, stream, waits)
        return made

    def explain(self, arguments: Arguments | None, operands: list[Operand]) -> str:
        context = self.program.planning_context(self._place_to_run(leading(operands)[1]))
        texts = self._explanations(context)
        if arguments is None:
            return "\n\n".join(texts)
        plan = self.program.handle_in(context, self.signature).plan(Call(self.signature, arguments, operands))
        device = context.name if context.place != HOST else f"a model of an sm_{context.architecture} GPU"
        grid = f"{plan.grid_size} block{'s' * (plan.grid_size != 1)} of {plan.block_size} threads"
        return f"{texts[plan.variant]}\ngrid: {grid}, on {device}"

    def _explanations(self, context: Context) -> list[str]:
        name = self.signature.name
        variants = self.program.compiled_for(context).variants.get(name)
        if variants is None:
            raise ValueError("explain needs the source, and this is a compiled module")
        return [
            f"kernel {name}{f', variant {index}' if len(variants) > 1 else ''}:\n{variant.explanation}"
            for index, variant in enumerate(variants)
        ]
