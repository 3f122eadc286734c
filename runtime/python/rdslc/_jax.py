"""Kernels as calls of XLA's foreign function interface, which is how JAX traces them."""

import hashlib
import importlib
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _extension
from ._dynamo import leaves
from ._errors import Error
from ._launcher import Launcher
from ._libraries import NUMPY
from ._memory import HOST
from ._native import Access
from ._operands import is_plain, make_operand, members_of, shape_of_structs
from ._packing import Leaf, leaves_of, pack, size_value
from ._shapes import Shapes
from ._signature import Arguments, Param, Signature
from ._types import Layout, Shape

if TYPE_CHECKING:
    from ._gradients import Pairing
    from ._kernel import Kernel

_TARGET = "rdslc_launch"
_LEFT_OUT, _IN_OPERAND = -1, -2  # as in xla.c, which describes the words of a call

_added: set[int] = set()
_lock = threading.Lock()


@cache
def _jax() -> Any:
    jax = importlib.import_module("jax")
    for platform in ("cpu", "CUDA"):
        jax.ffi.register_ffi_target(_TARGET, _extension.xla_handler(platform == "CUDA"), platform=platform)
    return jax


def is_traced(value: Any) -> bool:
    """Whether an argument, or any of a dictionary of them, is or holds a tracer."""
    tracer = getattr(sys.modules.get("jax.core"), "Tracer", None)
    return tracer is not None and any(isinstance(leaf, tracer) for leaf in leaves([value]))


def _number_of(launcher: Launcher) -> int:
    """The same in every process, so that JAX's cache of compiled programs serves."""
    digest = hashlib.sha256(f"{launcher.program.digest} {launcher.signature.name}".encode()).digest()
    return int.from_bytes(digest[:7], "little")


def _add_targets(launcher: Launcher) -> int:
    """For every device, as a trace does not say where it will run."""
    number, program = _number_of(launcher), launcher.program
    with _lock:
        if number not in _added:
            gpus = [device.local_hardware_id for device in _jax().local_devices() if device.platform == "gpu"]
            for place in (HOST, *gpus):
                handle = program.new_handle(launcher.signature, place)
                handle.keep_forever()
                waits = place == HOST or program.always_waits
                _extension.xla_add_target(
                    number, place, program.context(place).pointer, handle.pointer, waits
                )
            _added.add(number)
    return number


def wait(launcher: Launcher) -> list[Error]:
    try:
        if _added:
            _extension.xla_wait(_number_of(launcher))
    except Error as failure:
        return [failure]
    return []


def _typed(value: Any, layout: Layout, name: str, widens: bool) -> Any:
    """`widens` admits the 32-bit type that JAX has in place of a 64-bit one."""
    dtype = NUMPY.dtype(layout.name)
    if not hasattr(value, "dtype"):
        value = _jax().numpy.asarray(value, dtype) if is_plain(value) else np.asarray(value)
    if value.dtype != dtype and not (widens and layout.size == 8 and value.dtype == _narrow(dtype)):
        raise TypeError(f"'{name}' must hold {layout.name}, not {value.dtype}")
    return _jax().numpy.asarray(value).astype(dtype)


def _narrow(dtype: Any) -> Any:
    return np.dtype(f"{dtype.kind}4") if dtype.itemsize == 8 else dtype


def _join_fields(arrays: list[Any], parts: list[Leaf], layout: Layout, name: str) -> Any:
    """Structs are held as bytes, with one more dimension."""
    jnp = _jax().numpy
    if not layout.fields:
        return arrays[0]
    shape, *others = (shape_of_structs(array, part) for array, part in zip(arrays, parts, strict=True))
    if any(other != shape for other in others):
        raise ValueError(f"the fields of '{name}' differ in shape")
    raw = jnp.zeros((*shape, layout.size), np.uint8)
    for array, part in zip(arrays, parts, strict=True):
        own = array.reshape((*shape, part.layout.count)).view(np.uint8)
        raw = raw.at[..., part.offset : part.offset + own.shape[-1]].set(own)
    return raw


def _as_array(value: Any, param: Param, widens: bool) -> Any:
    if all(map(is_plain, leaves([value]))) and not is_traced(value):
        raw = make_operand(value, param).owner
        return _jax().numpy.asarray(raw if param.layout.fields else NUMPY.view_items(raw, param.layout))
    parts = list(leaves_of(value, param.layout, param.name))
    arrays = [_typed(part.value, part.layout, part.name, widens) for part in parts]
    return _join_fields(arrays, parts, param.layout, param.name)


def _traced_value(value: Any, param: Param) -> Any:
    jnp = _jax().numpy
    parts = list(leaves_of(value, param.layout, param.name))
    for part in parts:
        kinds = (
            ("bool",)
            if part.layout.name == "bool"
            else ("integral", "real floating")[: 1 + part.layout.is_float]
        )
        if jnp.shape(part.value) != part.layout.lengths or not jnp.isdtype(
            jnp.result_type(part.value), kinds
        ):
            raise TypeError(f"'{part.name}' must be {part.layout.name}, not {_jax().typeof(part.value)}")
    arrays = [jnp.asarray(part.value).astype(NUMPY.dtype(part.layout.name)) for part in parts]
    return _join_fields(arrays, parts, param.layout, param.name)


def _words(signature: Signature, number: int, arguments: Arguments) -> Any:
    sizes = [
        size_value(arguments[name], name) if name in arguments else _LEFT_OUT for name in signature.sizes
    ]
    places, values = [], b""
    for param in signature.params:
        if param.is_list:
            places.append(len(arguments[param.name]))
        elif param.access is not Access.VALUE or param.name not in arguments:
            places.append(_LEFT_OUT)
        elif is_traced(arguments[param.name]):
            places.append(_IN_OPERAND)
        else:
            places.append(1 + len(sizes) + len(signature.params) + len(values) // 8)
            values += pack(arguments[param.name], param.layout, param.name) + bytes(-param.layout.size % 8)
    return np.concatenate([np.array([number, *sizes, *places], np.int64), np.frombuffer(values, np.int64)])


def _integers(signature: Signature, arguments: Arguments) -> Arguments:
    names = [name for name in signature.shaping if name in arguments]
    for name in names:
        if is_traced(arguments[name]):
            raise TypeError(f"'{name}' gives a shape, so it cannot be traced: make it a static argument")
    return {name: int(arguments[name]) for name in names}


def _held_shape(shape: Shape, param: Param) -> Shape:
    return (*shape, param.layout.size) if param.layout.fields else shape


def _launch(kernel: "Kernel", arguments: Arguments) -> Arguments:
    """The outputs by name. Unless JAX has 64-bit types, those are widened and narrowed on the way."""
    jax = _jax()
    narrows = not jax.config.jax_enable_x64
    launcher = kernel._launcher_for(arguments)
    if launcher.program.processes:
        raise Error("JAX cannot trace a kernel of a module that was made with comm=")
    with jax.enable_x64(True):
        outputs = _call_target(launcher, launcher.signature.with_defaults(arguments), narrows)
        return jax.tree.map(lambda x: x.astype(_narrow(x.dtype)), outputs) if narrows else outputs


def _buffers(value: Any, param: Param, widens: bool) -> list[Any]:
    return [_as_array(*member, widens) for member in members_of(value, param)]


def _shape_of(buffers: list[Any], param: Param) -> Shape:
    return (len(buffers),) if param.is_list else buffers[0].shape[: -1 if param.layout.fields else None]


def _call_target(launcher: Launcher, arguments: Arguments, widens: bool) -> Arguments:
    jax, signature = _jax(), launcher.signature
    given = {
        param: _buffers(arguments[param.name], param, widens) for param in signature.arrays_in(arguments)
    }
    shapes = Shapes({param: _shape_of(buffers, param) for param, buffers in given.items()})
    flat = shapes.flat | shapes.infer(signature, _integers(signature, arguments))

    def buffers_for(param: Param) -> list[Any]:
        """For an output that needs no contents, only its type."""
        if param.is_list:
            return [each.ravel() for each in given[param]]
        shape, dtype = _held_shape(flat[param], param), NUMPY.dtype(param.layout.held_as)
        if param in given:
            return [given[param][0].reshape(shape)]
        return [(jax.numpy.zeros if param.zeroed else jax.ShapeDtypeStruct)(shape, dtype)]

    operands, types, aliases = [], [], {}
    for param in signature.inputs:
        if param.access is Access.IN:
            operands += buffers_for(param)
        elif param.access is Access.VALUE and is_traced(arguments.get(param.name)):
            operands.append(_traced_value(arguments[param.name], param))
    for at, buffer in enumerate(buffer for param in signature.outputs for buffer in buffers_for(param)):
        types.append(jax.ShapeDtypeStruct(buffer.shape, buffer.dtype))
        if not isinstance(buffer, jax.ShapeDtypeStruct):
            aliases[len(operands)] = at
            operands.append(buffer)
    # A kernel may join any of its axes, so a batch is a loop of launches.
    target = jax.ffi.ffi_call(_TARGET, types, vmap_method="sequential", input_output_aliases=aliases)
    results = iter(target(*operands, call=_words(signature, _add_targets(launcher), arguments)))

    def output_for(param: Param) -> Any:
        if param.is_list:
            return [next(results).reshape(each.shape) for each in given[param]]
        shape = _held_shape(shapes.unflatten(param, flat[param]), param)
        return _apart(next(results).reshape(shape), param.layout)

    return {param.name: output_for(param) for param in signature.outputs}


def _apart(raw: Any, layout: Layout, offset: int | None = None) -> Any:
    if layout.fields:
        return layout.make_tuple(
            _apart(raw, each.layout, (offset or 0) + each.offset) for each in layout.fields
        )
    if offset is None:
        return raw
    numbers = raw[..., offset : offset + layout.count * layout.size].view(NUMPY.dtype(layout.name))
    return numbers.reshape((*raw.shape[:-1], *layout.lengths))


def _without_tangents(arguments: Arguments, notice: Callable[[], None]) -> Arguments:
    """Calls `notice` if JAX ever differentiates one of them."""
    jax = _jax()
    watched = jax.custom_jvp(lambda x: x)

    @watched.defjvp  # type: ignore[misc]
    def _(primals: Any, tangents: Any) -> Any:
        notice()
        return primals[0], tangents[0]

    def cut(leaf: Any) -> Any:
        is_float = is_traced(leaf) and jax.numpy.isdtype(leaf.dtype, "real floating")
        return jax.lax.stop_gradient(watched(leaf)) if is_float else leaf

    return {name: jax.tree.map(cut, v) if is_traced(v) else v for name, v in arguments.items()}


def _results(signature: Signature, outputs: Arguments) -> Any:
    """A traced array cannot be cut to its count."""
    for param in signature.outputs:
        if param.counted_by is not None and not is_traced(
            count := outputs[signature.params[param.counted_by].name]
        ):
            outputs[param.name] = _jax().tree.map(itemgetter(slice(max(int(count), 0))), outputs[param.name])
    return signature.results(outputs[param.name] for param in signature.outputs)


def call(kernel: "Kernel", arguments: Arguments) -> Any:
    arguments = _without_tangents(arguments, kernel._hazards.warn_of_cut_gradient)
    return _results(kernel._signature, _launch(kernel, arguments))


def call_with_backward(pairing: "Pairing", given: Arguments) -> Any:
    jax = _jax()
    inputs = {name: given[name] for name in pairing.inputs if is_traced(given[name])}
    others = _without_tangents(
        {n: v for n, v in given.items() if n not in inputs}, pairing.hazards.warn_of_cut_gradient
    )
    traced = {name: value for name, value in others.items() if is_traced(value)}
    fixed = {name: value for name, value in others.items() if name not in traced}
    dtypes = {name: value.dtype for name, value in inputs.items()}
    once_only = partial(_without_tangents, notice=pairing.refuse_second_derivative)

    def run(inputs: Arguments, traced: Arguments) -> Arguments:
        return _launch(pairing.forward, fixed | traced | inputs)

    def forward(inputs: Arguments, traced: Arguments) -> Any:
        outputs = run(once_only(inputs), traced)
        return outputs, {
            name: value for name, value in (inputs | traced | outputs).items() if name in pairing.saved
        }

    templates = {
        name: jax.ShapeDtypeStruct(np.shape(given[name]), jax.numpy.result_type(given[name]))
        for name in pairing.templated
    }

    def backward(saved: Arguments, gradients: Arguments) -> Any:
        values = pairing.saved_defaults(given) | fixed | saved
        arguments = {name: values[name] for name in pairing.saved if name in values}
        arguments |= {f"grad_{name}": gradients[name] for name in pairing.outputs}
        arguments |= {f"grad_{name}": jax.numpy.zeros_like(like) for name, like in templates.items()}
        arguments |= {name: arguments[name][None] for name in pairing.wrapped}
        outputs = _launch(pairing.backward, once_only(arguments))
        return {name: outputs[f"grad_{name}"].astype(dtypes[name]) for name in dtypes}, None

    differentiable = jax.custom_vjp(run)
    differentiable.defvjp(forward, backward)
    outputs = differentiable(inputs, traced)
    outputs = {
        name: v if name in pairing.outputs else jax.lax.stop_gradient(v) for name, v in outputs.items()
    }
    return _results(pairing.forward._signature, outputs)
