"""Calling a kernel: by a shortcut, as an operator if it is traced, or else by its launcher."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from . import _dynamo, _jax, _shortcuts, _torch_operators
from ._errors import Error
from ._extension import take_shortcut
from ._gradients import Pairing
from ._launcher import Launcher
from ._memory import HOST, Hazards
from ._native import Access
from ._operands import Operand, leading, members_of, type_name_of
from ._program import Program, Specialty
from ._shortcuts import Shortcut
from ._signature import Arguments, Param
from ._torch_gradients import Recipe

_MOST_SHORTCUTS = 16  # as a call may have to try them all


class Kernel:
    """One kernel of a module.

    Inputs are positional or by name; sizes, and outputs to be written in place, go by name.
    A call returns its one `out` or `inout` parameter, or a named tuple of several.
    """

    _is_differentiable = False

    def __init__(self, program: Program, name: str) -> None:
        self._program = program
        self._signature = signature = program.signatures[name]
        gives_floats = any(leaf.is_float for param in signature.outputs for leaf in param.layout.leaves())
        self._hazards = Hazards(name, gives_floats, False)
        self._launchers: dict[Specialty, Launcher] = {Specialty(): Launcher(program, name, self._hazards)}
        self._shortcuts: tuple[Shortcut, ...] = ()
        self._pairs: WeakValueDictionary[Kernel, Kernel] = WeakValueDictionary()
        self._introduce(program.digest)

    def _introduce(self, digest: str) -> None:
        self.__name__ = name = self._signature.name
        self.__doc__ = self._describe()
        self._identity = f"{name}_{digest[:12]}"
        self._key = _dynamo.register(self, name)
        _torch_operators.offer(self)

    def _describe(self) -> str:
        signature, source = self._signature, self._program.source
        choices = {
            p.choice.name: " | ".join(p.choice.options)
            for p in signature.params
            if self._chooses(p) and p.choice
        }
        types = "".join(f"type {name} = {options};\n" for name, options in choices.items())
        outputs = ", ".join(param.name for param in signature.outputs) or "nothing"
        returns = f"Returns {'a named tuple of ' * (len(signature.outputs) > 1)}{outputs}."
        comment = source.comment_above(signature.name) if source else ""
        return "\n\n".join(filter(None, [f"{types}kernel {signature}", comment, returns]))

    @cached_property
    def __signature__(self) -> inspect.Signature:
        return self._signature.for_inspect()

    def __repr__(self) -> str:
        return f"<rdslc.Kernel {self._signature}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._program, self._signature.name)

    def __copy__(self) -> "Kernel":
        return self

    def __deepcopy__(self, _memo: object) -> "Kernel":
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _dynamo.is_tracing():
            return _dynamo.call_in_graph(self._key, args, kwargs)
        results = take_shortcut(self._shortcuts, args, kwargs)
        return _dynamo.untraced(Kernel._call)(self, args, kwargs) if results is NotImplemented else results

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """How the loops reach the threads, in the variant that these arguments choose, or else in each."""
        if not (args or kwargs):
            return self._launcher_for({}).explain(None, [])
        launcher, arguments, operands = self._prepare(self._signature.bind(args, kwargs))
        return launcher.explain(arguments, operands)

    def with_backward(self, backward: "Kernel") -> "Kernel":
        """This kernel, differentiable by PyTorch and JAX. The two pair up by their parameters' names.

        An input of `backward` that is named like a parameter of this kernel is saved for it. An input
        `grad_y` is the gradient of the output `y`, and an output `grad_x` that of the input `x`.
        """
        if not isinstance(backward, Kernel):
            raise TypeError(f"with_backward takes a kernel, not {type(backward).__name__}")
        if (pair := self._pairs.get(backward)) is None:
            pair = self._pairs[backward] = DifferentiableKernel(self, backward)
        return pair

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments = self._signature.bind(args, kwargs)
        if _torch_operators.is_traced(_torch_operators.tensors_in(arguments)):
            return _torch_operators.call(self, arguments)
        if self._program.gives_jax or _jax.is_traced(arguments):
            return _jax.call(self, arguments)
        return self._launch(args, kwargs, arguments)

    def _run(self, arguments: Arguments) -> Any:
        """The call that an operator stands for."""
        results = take_shortcut(self._shortcuts, (), arguments)
        return self._launch((), arguments, arguments) if results is NotImplemented else results

    def _prepare(self, given: Arguments) -> tuple[Launcher, Arguments, list[Operand]]:
        """The launcher for the types and the views of these arguments, and what it is to launch."""
        types = self._types_for(given)
        launcher = self._launcher(Specialty(types))
        operands = launcher.operands(given)
        views = tuple(each.param.name for each in operands if each.strides and not each.param.strided)
        if views and self._program.source:
            library, place = leading(operands)
            # While a graph is being captured, a kernel that has never run cannot be loaded.
            if (
                Specialty(types, views) in self._launchers
                or place == HOST
                or not (library and library.is_capturing(place))
            ):
                launcher = self._launcher(Specialty(types, views))
        launcher.adopt(operands)
        return launcher, launcher.signature.with_defaults(given), operands

    def _launch(self, args: tuple[Any, ...], kwargs: dict[str, Any], given: Arguments) -> Any:
        launcher, arguments, operands = self._prepare(given)
        values = {p.name: given.get(p.name) for p in self._signature.inputs if p.access is Access.VALUE}
        if scalars := _torch_operators.tensors_in(values):
            _torch_operators.pytorch().tell_autograd(self._hazards, scalars, ())
        results = launcher.run(arguments, operands)
        if len(given) == len(args) + len(kwargs) and not scalars:
            self._remember(_shortcuts.record(launcher, len(args), tuple(kwargs), arguments, operands))
        return results

    def _remember(self, shortcut: Shortcut | None) -> None:
        if shortcut and all(shortcut.key != known.key for known in self._shortcuts):
            self._shortcuts = (shortcut, *self._shortcuts[: _MOST_SHORTCUTS - 1])

    def _chooses(self, param: Param) -> bool:
        """Whether this parameter's type follows the arguments."""
        source = self._program.source
        return bool(param.choice and source and not source.defines_name(param.choice.name))

    def _types_for(self, arguments: Arguments) -> tuple[tuple[str, str], ...]:
        """The choices for which the arrays pick another option than the module has."""
        chosen: dict[str, tuple[Param, str]] = {}
        choosing = [
            p for p in self._signature.arrays_in(arguments) if self._chooses(p) and not p.layout.fields
        ]
        for value, param in (member for p in choosing for member in members_of(arguments[p.name], p)):
            if (choice := param.choice) and (given := type_name_of(value)):
                first, its_type = chosen.setdefault(choice.name, (param, given))
                if given not in choice.options:
                    raise TypeError(f"'{param.name}' must hold {' or '.join(choice.options)}, not {given}")
                if given != its_type:
                    both = f"'{first.name}' and '{param.name}' are both of type {choice.name}"
                    raise TypeError(f"{both}, but hold {its_type} and {given}")
        return tuple(sorted((name, given) for name, (p, given) in chosen.items() if given != p.layout.name))

    def _launcher(self, specialty: Specialty) -> Launcher:
        if specialty not in self._launchers:
            launcher = Launcher(self._program.specialised(specialty), self._signature.name, self._hazards)
            self._launchers.setdefault(specialty, launcher)
        return self._launchers[specialty]

    def _launcher_for(self, arguments: Arguments) -> Launcher:
        """For dense arrays of these types."""
        return self._launcher(Specialty(self._types_for(arguments)))

    def _wait(self) -> list[Error]:
        kernels = {self, *_torch_operators.stand_ins(self)}
        launchers = [launcher for kernel in kernels for launcher in list(kernel._launchers.values())]
        return [failure for each in launchers for failure in (*each.handles.wait(), *_jax.wait(each))]


class DifferentiableKernel(Kernel):
    """What `with_backward` makes."""

    _is_differentiable = True

    def __init__(self, forward: Kernel, backward: Kernel) -> None:
        self._pairing = Pairing(forward, backward)
        self._recipes: dict[tuple[Any, ...], Recipe] = {}  # by the names and the types of the arguments
        self._positional: dict[tuple[type, ...], Recipe] = {}  # for calls that need no binding, by the types
        self._program, self._signature = forward._program, forward._signature
        self._hazards, self._launchers = forward._hazards, forward._launchers
        self._introduce(hashlib.sha256(f"{forward._identity} {backward._identity}".encode()).hexdigest())

    def __repr__(self) -> str:
        return f"<rdslc.Kernel {self._signature}, with the backward {self._pairing.backward.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel.with_backward, (self._pairing.forward, self._pairing.backward)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _dynamo.is_tracing():
            return _dynamo.call_in_graph(self._key, args, kwargs)
        kinds = tuple(map(type, args))
        recipe = None if kwargs else self._positional.get(kinds)
        if recipe and not recipe.is_watched():
            return recipe.call(args)
        arguments = self._signature.bind(args, kwargs)
        if tensors := _torch_operators.tensors_in(arguments):
            if _torch_operators.is_traced(tensors):
                return _torch_operators.call(self, arguments)
            recipe, values = self._recipe_for(arguments)
            if len(values) == len(arguments) == len(args) and recipe.is_positional and not kwargs:
                self._positional[kinds] = recipe
            return recipe.call(values)
        if _jax.is_traced(arguments):
            return _jax.call_with_backward(self._pairing, arguments)
        return self._pairing.forward(*args, **kwargs)

    def with_backward(self, backward: Kernel) -> Kernel:
        return self._pairing.forward.with_backward(backward)

    def _run(self, arguments: Arguments) -> Any:
        recipe, values = self._recipe_for(arguments)
        return recipe.call(values)

    def _recipe_for(self, arguments: Arguments) -> tuple[Recipe, tuple[Any, ...]]:
        given = arguments | self._pairing.saved_defaults(arguments)
        key = (*given, *map(type, given.values()))
        if key not in self._recipes:
            self._recipes[key] = Recipe(self._pairing, given)
        return self._recipes[key], tuple(given.values())


class JoinedKernel(Kernel):
    """A kernel that several processes call together."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _dynamo.is_tracing():
            return _dynamo.call_in_graph(self._key, args, kwargs)
        return self._together([*args, *kwargs.values()], lambda: Kernel.__call__(self, *args, **kwargs))

    def _run(self, arguments: Arguments) -> Any:
        return self._together(list(arguments.values()), lambda: Kernel._run(self, arguments))

    def _together(self, values: list[Any], call: Callable[[], Any]) -> Any:
        processes = self._program.processes
        assert processes
        exchanges = processes.exchanges
        try:
            processes.begin_call(values)
            return call()
        except BaseException as error:
            if processes.exchanges == exchanges:  # the others are still waiting for this process
                self._program.new_handle(self._signature, HOST).fail_in_all_processes()
            if isinstance(processes.failure, Exception):
                raise error from processes.failure
            if processes.failure:  # such as Ctrl-C, which is no failure of the exchange
                raise processes.failure from None
            raise
