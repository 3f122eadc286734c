"""A kernel and its derivative as a torch.autograd.Function."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

from ._gradients import Pairing
from ._native import Access
from ._signature import Arguments
from ._torch_operators import pytorch, tensors_in

_NUMBERS = (bool, int, float)


class Recipe:
    """What autograd needs of calls whose arguments have the same names and types, worked out once.

    It refers to a value by its position in the call's arguments, followed by its outputs.
    """

    def __init__(self, pairing: Pairing, given: Arguments) -> None:
        torch, signature = sys.modules["torch"], pairing.forward._signature
        self.pairing, self.names = pairing, tuple(given)
        self.is_positional = self.names == tuple(param.name for param in signature.inputs[: len(given)])
        self.has_one_output = len(signature.outputs) == 1
        at = {name: index for index, name in enumerate(given)}
        tensors = {name for name, value in given.items() if isinstance(value, torch.Tensor)}
        self._inputs = [at[name] for name in pairing.inputs if name in tensors]
        self.gradients = [index for index, name in enumerate(pairing.inputs) if name in tensors]
        scalars = [p.name for p in signature.inputs if p.access is Access.VALUE and p.name in tensors]
        self._without_gradient = [*pairing.without_gradient, *scalars]
        self._cut = [at[name] for name in self._without_gradient]
        self._written = [param.name for param in signature.outputs if param.name in given]
        self.templated = [at[name] for name in pairing.templated]
        at |= {param.name: index for index, param in enumerate(signature.outputs, len(given))}
        self.outputs = [at[name] for name in pairing.outputs]

        tensors |= {param.name for param in signature.fresh_in(given) if not param.layout.fields}
        saved = [name for name in pairing.saved if name in at]
        self.saved_tensors = [at[name] for name in saved if name in tensors]
        self.saved_others = {name: at[name] for name in saved if name not in tensors}
        self.saves_nests = any(type(given.get(name)) not in _NUMBERS for name in self.saved_others)
        # The backward kernel's names for the gradients, and then for the saved tensors.
        self.taken = [f"grad_{name}" for name in pairing.outputs] + [n for n in saved if n in tensors]

        self._cuts_nests = any(name not in tensors for name in pairing.without_gradient)
        self._pytorch, self._function = pytorch(), _function()
        self.is_watched = self._pytorch.is_watched
        # Function.apply is in Python, and adds only what torch.func needs.
        self._apply = super(torch.autograd.Function, self._function).apply  # type: ignore[misc]
        self._is_transformed = torch._C._are_functorch_transforms_active

    def launch(self, values: Sequence[Any]) -> Any:
        forward = self.pairing.forward
        return (
            forward(*values) if self.is_positional else forward(**dict(zip(self.names, values, strict=True)))
        )

    def _tell_autograd(self, values: Sequence[Any]) -> None:
        """Of the arrays that the function does not show it."""
        given = dict(zip(self.names, values, strict=True))
        for name in self._written:
            if name in self.pairing.outputs:
                raise TypeError(f"'{name}' has a gradient, so the call must allocate it")
        read, written = (
            tensors_in({name: given[name] for name in names})
            for names in (self._without_gradient, self._written)
        )
        self._pytorch.tell_autograd(self.pairing.hazards, read, written)

    def call(self, values: Sequence[Any]) -> Any:
        inputs = [values[at] for at in self._inputs]
        if not self._pytorch.needs_gradient(inputs):
            return self.launch(values)
        if (
            self._written
            or self._cuts_nests
            or (self._cut and self._pytorch.needs_gradient([values[at] for at in self._cut]))
        ):
            self._tell_autograd(values)
        room: list[Any] = []
        (self._function.apply if self._is_transformed() else self._apply)(self, values, room, *inputs)
        return room[0]


def _input_gradients(pairing: Pairing, arguments: Arguments) -> tuple[Any, ...]:
    results = pairing.backward(**arguments)
    return tuple(results) if len(pairing.inputs) > 1 else (results,)


@cache
def _function() -> Any:
    torch = sys.modules["torch"]

    class FirstDerivative(torch.autograd.Function):  # type: ignore[misc, name-defined]
        """Unlike once_differentiable, this also catches a derivative that comes through a saved tensor."""

        @staticmethod
        def forward(context: Any, pairing: Pairing, arguments: Arguments, *_tensors: Any) -> Any:
            context.pairing = pairing
            return _input_gradients(pairing, arguments)

        @staticmethod
        def backward(context: Any, *_gradients: Any) -> Any:
            context.pairing.refuse_second_derivative()

    class KernelWithBackward(torch.autograd.Function):  # type: ignore[misc, name-defined]
        """The call's results go into `room`. Autograd sees only those that are differentiable."""

        @staticmethod
        def forward(
            context: Any, recipe: Recipe, given: Sequence[Any], room: list[Any], *_inputs: Any
        ) -> Any:
            room.append(results := recipe.launch(given))
            values = (*given, results) if recipe.has_one_output else (*given, *results)
            tensors = [values[at] for at in recipe.saved_tensors]
            others = {name: values[at] for name, at in recipe.saved_others.items()}
            if recipe.saves_nests:  # so that autograd checks the versions of the tensors in structs and lists
                tensors += tensors_in(others)
            context.save_for_backward(*tensors)
            context.kept = recipe, others, [(given[at].shape, given[at].dtype) for at in recipe.templated]
            return tuple([values[at] for at in recipe.outputs])

        @staticmethod
        def backward(context: Any, *gradients: Any) -> Any:
            recipe, others, templates = context.kept
            pairing, tensors = recipe.pairing, gradients + context.saved_tensors
            arguments = dict(zip(recipe.taken, tensors), **others)  # noqa: B905
            for name in pairing.wrapped:
                arguments[name] = arguments[name][None]
            for at, (shape, dtype) in enumerate(templates):
                arguments[f"grad_{pairing.templated[at]}"] = gradients[0].new_zeros(shape, dtype=dtype)
            if torch.is_grad_enabled():
                results = FirstDerivative.apply(pairing, arguments, *tensors)
            else:
                results = _input_gradients(pairing, arguments)
            return None, None, None, *[results[at] for at in recipe.gradients]

    return KernelWithBackward
