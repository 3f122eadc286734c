"""with_backward: how the parameters of a kernel and of its derivative pair up."""

from typing import TYPE_CHECKING, NoReturn

from ._errors import Error
from ._memory import Hazards
from ._native import Access
from ._signature import Arguments, Dimension, Param, sizes_in

if TYPE_CHECKING:
    from ._kernel import Kernel

_ONE_ITEM = (Dimension("1", 0),)


def _is_scalar_in_array(original: Param, param: Param) -> bool:
    """A value parameter would have to be fetched from the GPU, and an array of one item is not."""
    return original.written and not original.dimensions and param.dimensions == _ONE_ITEM


class Pairing:
    def __init__(self, forward: "Kernel", backward: "Kernel") -> None:
        self.forward, self.backward = forward, backward
        self.saved: list[str] = []
        self.outputs: list[str] = []  # of the forward kernel, whose gradients the backward one takes
        self.inputs: list[str] = []  # of the forward kernel, whose gradients it gives
        self.wrapped: set[str] = set()  # inputs of the backward kernel that take a scalar as an array
        taken = backward._signature.inputs
        settled = sizes_in(taken)
        for param in backward._signature.params:
            if param.written:
                self._pair_output(param)
            else:
                self._pair_input(param)
        if not self.outputs:
            self._refuse(f"it takes no gradient of an output, such as {self._example(Access.OUT)}")
        if not self.inputs:
            self._refuse(f"it gives no gradient of an input, such as {self._example(Access.IN)}")
        # Gradients are passed in, as zeros like their inputs, if nothing else would give their shape or type.
        settled |= set(self.saved)
        self.templated = [name for name in self.inputs if not self._is_implied(f"grad_{name}", settled)]
        originals = forward._signature.inputs
        self.without_gradient = [
            p.name for p in originals if p.access is Access.IN and p.name not in self.inputs
        ]
        self._defaulted = [p.name for p in originals if p.name in self.saved and p.default is not None]
        advice = f"'{backward.__name__}' has no output for it"
        self.hazards = Hazards(forward.__name__, True, False, advice)

    def _refuse(self, reason: str) -> NoReturn:
        raise TypeError(
            f"'{self.backward.__name__}' cannot be the backward of '{self.forward.__name__}': {reason}"
        )

    def _example(self, access: Access) -> str:
        names = [p.name for p in self.forward._signature.params if p.access is access and p.layout.is_float]
        return f"'grad_{names[0] if names else 'x'}'"

    def _differentiated(self, param: Param) -> Param | None:
        by_name = self.forward._signature.by_name
        return by_name.get(param.name.removeprefix("grad_")) if param.name.startswith("grad_") else None

    def _pair_input(self, param: Param) -> None:
        if original := self.forward._signature.by_name.get(param.name):
            self.saved.append(param.name)
        elif (original := self._differentiated(param)) and original.written:
            self._check_differentiable(original)
            self.outputs.append(original.name)
        elif param.access is Access.VALUE and (
            param.default is not None or param.name in sizes_in(self.backward._signature.params)
        ):
            return
        else:
            self._refuse(f"its input '{param.name}' is no parameter or gradient of {self.forward._signature}")
        self._check_alike(original, param)

    def _pair_output(self, param: Param) -> None:
        original = self._differentiated(param)
        if param.access is Access.INOUT:
            self._refuse(f"it takes '{param.name}' as inout")
        if original is None or original.access is Access.OUT:
            self._refuse(
                f"its output '{param.name}' is not the gradient of an input of {self.forward._signature}"
            )
        self._check_differentiable(original)
        self._check_alike(original, param)
        self.inputs.append(original.name)

    def _check_differentiable(self, original: Param) -> None:
        if original.access is Access.INOUT:
            self._refuse(f"'{original.name}' is inout, and no gradient passes through a write in place")
        if original.access is Access.VALUE:
            self._refuse(f"'{original.name}' is a value, and only arrays have gradients")
        if not original.layout.is_float:
            self._refuse(f"'{original.name}' is of {original.layout.name}, and only floats have gradients")

    def _check_alike(self, original: Param, param: Param) -> None:
        if _is_scalar_in_array(original, param):
            self.wrapped.add(param.name)
        elif (len(original.dimensions), original.is_list) != (
            len(param.dimensions),
            param.is_list,
        ) or original.leading > param.leading:
            self._refuse(f"'{param}' does not have the shape of '{original}'")
        # A gradient may be wider than its input, as one that is an accumulator is. Values are converted.
        if not (param.layout.is_float and (param.written or param.access is Access.VALUE)):
            ours, theirs = ({*p.choice.options} if p.choice else {p.layout.name} for p in (param, original))
            if not ours & theirs:
                self._refuse(f"'{param}' does not have the type of '{original}'")

    def _is_implied(self, name: str, settled: set[str]) -> bool:
        signature = self.backward._signature
        param, arrays = signature.by_name[name], [p for p in signature.inputs if p.access is Access.IN]
        leading = {each.dimensions[0] for each in arrays if each.leading}
        return (
            sizes_in([param]) <= settled
            and (not param.leading or param.dimensions[0] in leading)
            and (param.choice is None or param.choice in {each.choice for each in arrays})
        )

    def saved_defaults(self, given: Arguments) -> Arguments:
        """The values that the forward kernel took by default."""
        if all(name in given for name in self._defaulted):
            return {}
        arguments = self.forward._launcher_for(given).signature.with_defaults(given)
        return {name: arguments[name] for name in self._defaulted if name in arguments}

    def refuse_second_derivative(self) -> NoReturn:
        raise Error(
            f"kernel '{self.forward.__name__}' has no second derivative: "
            f"with_backward gave it '{self.backward.__name__}', which cannot be differentiated"
        )
