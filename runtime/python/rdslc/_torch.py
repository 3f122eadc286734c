"""PyTorch's tensors. A kernel works behind the dispatcher's back, so this does what the dispatcher would."""

from functools import cache
from typing import Any

from ._errors import Error, warn
from ._memory import HOST, Allocator, Arrays, Gate, Hazards, Library, Storage
from ._types import NUMBER_TYPES, Shape

_NO_DERIVATIVE = (
    "autograd does not know the derivative of a tensor that an RDSL kernel writes in place: "
    "call the kernel in a torch.autograd.Function"
)


def _overwritten_function(torch: Any) -> Any:
    class OverwrittenByKernel(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, tensor: Any) -> Any:
            context.mark_dirty(tensor)
            return tensor

        @staticmethod
        def backward(_context: Any, _gradient: Any) -> Any:
            raise Error(_NO_DERIVATIVE)

    return OverwrittenByKernel


class PyTorch(Library):
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._plain_types = (torch.Tensor, torch.nn.Parameter)
        self._dtypes = {ours: getattr(torch, each.dtype, None) for ours, each in NUMBER_TYPES.items()}
        self._device = cache(
            lambda place: torch.device("cpu") if place == HOST else torch.device("cuda", place)
        )
        self._overwritten = _overwritten_function(torch)
        self._forward_ad = torch.autograd.forward_ad
        self._is_grad_enabled = torch.is_grad_enabled
        # The public forms of these take longer than a launch. PyTorch's own compiler calls them too.
        self._increment_versions = torch._C._increment_version
        self._any_requires_grad = torch._C._any_requires_grad
        self._jit_is_tracing = torch._C._is_tracing
        self._has_function_mode = torch._C._is_torch_function_mode_enabled
        self._dispatch_mode_count = torch._C._len_torch_dispatch_stack
        self.wants_determinism = torch._C._get_deterministic_algorithms  # type: ignore[method-assign]
        self.address = torch.Tensor.data_ptr  # type: ignore[method-assign]
        tensor, storage = torch.Tensor, torch._C.StorageBase
        self.storage = Storage(tensor.is_neg, tensor.untyped_storage, storage.data_ptr, storage.nbytes)
        self.stream = getattr(torch._C, "_cuda_getCurrentRawStream", self.stream)  # type: ignore[method-assign]

    def dtype(self, type_name: str) -> Any:
        return self._dtypes[type_name]

    def place(self, array: Any) -> int:
        if not (array.is_cuda or array.is_cpu):
            raise ValueError(f"a tensor on {array.device} is on neither the CPU nor a CUDA device")
        place: int = array.get_device()
        return place

    def is_addressable(self, array: Any) -> bool:
        return not (array.is_neg() or array._is_zerotensor())

    def _is_ordinary_subclass(self, kind: Any) -> bool:
        """A subclass that takes over dispatch, such as DTensor, need not keep its values in its storage."""
        tensor = self._torch.Tensor
        return issubclass(kind, tensor) and kind.__torch_dispatch__ is tensor.__torch_dispatch__

    def check(self, array: Any, name: str) -> None:
        torch = self._torch
        if not self._is_ordinary_subclass(type(array)):
            raise TypeError(
                f"'{name}' is a {type(array).__name__}, which has no memory of its own: "
                "pass a plain tensor, such as a DTensor's to_local() or full_tensor()"
            )
        if array.is_nested or array.layout is not torch.strided:
            kind = "nested" if array.is_nested else array.layout
            raise TypeError(f"'{name}' must be a dense tensor, not a {kind} one")
        if torch._C._functorch.is_functorch_wrapped_tensor(array):
            raise TypeError(f"'{name}' is inside a torch.func transform, which cannot see into a kernel")
        last = sum((length - 1) * stride for length, stride in zip(array.shape, array.stride(), strict=True))
        needed = (array.storage_offset() + last + 1) * array.element_size() if array.numel() else 0
        if needed > (held := array.untyped_storage().nbytes()):
            raise ValueError(f"the storage of '{name}' was freed or shrunk: it has {held} bytes of {needed}")

    def is_watched(self) -> bool:
        """Whether a tracer, or any other mode, expects to see every operation."""
        if self._dispatch_mode_count() or self._jit_is_tracing():
            return True
        if not self._has_function_mode():
            return False
        native = self._torch._C
        return bool(native._dispatch_tls_is_dispatch_key_included(native.DispatchKey.PreDispatch))

    def is_stand_in(self, tensor: Any) -> bool:
        """Whether it stands for a tensor in a trace."""
        if type(tensor) in self._plain_types:
            return bool(self._torch._is_functional_tensor(tensor))
        return bool(self._torch._subclasses.fake_tensor.is_fake(tensor))

    def needs_gradient(self, values: Arrays) -> bool:
        """Any that are not tensors are passed over."""
        if self._is_grad_enabled() and self._any_requires_grad(*values):
            return True
        return self._forward_ad._current_level >= 0 and any(map(self._has_tangent, values))

    def _has_tangent(self, value: Any) -> bool:
        return (
            self._forward_ad._current_level >= 0
            and isinstance(value, self._torch.Tensor)
            and self._forward_ad.unpack_dual(value).tangent is not None
        )

    def gate(self, hazards: Hazards) -> Gate:
        def admits(read: Arrays, written: Arrays) -> bool:
            if (
                self.is_watched()
                or (hazards.cuts_gradients and self.needs_gradient(read))
                or (hazards.may_vary and self.wants_determinism())
            ):
                return False
            if written:
                self.before_launch(hazards, (), written)
            return True

        forward_ad = self._forward_ad
        alarms = [self._dispatch_mode_count, self._jit_is_tracing, self._has_function_mode]
        alarms += [lambda: forward_ad._current_level >= 0] if hazards.cuts_gradients else []
        alarms += [self.wants_determinism] if hazards.may_vary else []
        return Gate(admits, tuple(alarms), "requires_grad", self._is_grad_enabled)

    def before_launch(self, hazards: Hazards, read: Arrays, written: Arrays) -> None:
        self.tell_autograd(hazards, read, written)
        self._increment_versions(written)

    def tell_autograd(self, hazards: Hazards, read: Arrays, written: Arrays) -> None:
        if read and hazards.cuts_gradients and self.needs_gradient(read):
            hazards.warn_of_cut_gradient()
        for tensor in written:
            if self._has_tangent(tensor):
                raise Error(_NO_DERIVATIVE)
            if tensor.requires_grad and self._is_grad_enabled():
                self._cut_history(tensor)

    def refuse_varying(self, message: str) -> None:
        message += ", and torch.use_deterministic_algorithms(True) is set"
        if not self._torch.is_deterministic_algorithms_warn_only_enabled():
            raise Error(message)
        warn(UserWarning(message))

    def _cut_history(self, tensor: Any) -> None:
        """The history no longer gives the tensor's values. A leaf has none, so it may be updated."""
        if not (tensor if tensor._base is None else tensor._base).is_leaf:
            self._overwritten.apply(tensor)

    def allocate(self, shape: Shape, type_name: str, place: int, zeroed: bool) -> Any:
        make = self._torch.zeros if zeroed else self._torch.empty
        return make(shape, dtype=self._dtypes[type_name], device=self._device(place))

    def allocator(self, type_name: str, place: int, zeroed: bool) -> Allocator:
        """Inductor's own allocators skip the dispatcher, and so take a third of the time."""
        torch, general = self._torch, super().allocator(type_name, place, zeroed)
        if zeroed:
            return general
        guards = torch._C._dynamo.guards
        on_current: Allocator = guards._empty_strided_cpu if place == HOST else guards._empty_strided_cuda
        if place == HOST or torch.cuda.device_count() == 1:
            return on_current
        current = torch._C._cuda_getDevice
        return lambda shape, strides, dtype: (on_current if current() == place else general)(
            shape, strides, dtype
        )

    def export(self, array: Any) -> Any:
        return self._torch.utils.dlpack.to_dlpack(array)

    def address(self, array: Any) -> int:
        address: int = array.data_ptr()
        return address

    def byte_strides(self, array: Any) -> Shape:
        return tuple(stride * array.element_size() for stride in array.stride())

    def assign(self, target: Any, source: Any) -> None:
        target.detach().copy_(source.detach())

    def is_capturing(self, place: int) -> bool:
        with self._torch.cuda.device(place):
            return bool(self._torch.cuda.is_current_stream_capturing())

    def synchronize(self, place: int) -> None:
        if place != HOST:
            self._torch.cuda.synchronize(place)
