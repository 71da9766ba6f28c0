"""Runs unchanged PyTorch code in float64."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from gpubench.devices import pytorch
from gpubench.devices.pytorch import compiler, tensors


class Twins:
    """Float64 copies of the tensors that a function holds. The originals are never touched."""

    def __init__(self, held: Iterable[Any]) -> None:
        self._by_id = {
            id(tensor): tensors.as_leaf(_widened(tensor.detach()), None, tensor.requires_grad)
            for tensor in held
            if _is_narrow(tensor) and tensor.is_leaf
        }

    def of(self, value: Any) -> Any:
        """The value with twins in place of held tensors, in lists too."""
        if type(value) in (list, tuple):
            return type(value)(map(self.of, value))
        return self._by_id.get(id(value), value)

    @contextmanager
    def in_modules(self, modules: Iterable[Any]) -> Iterator[None]:
        """A custom autograd function gets a module's weights without PyTorch seeing the call."""
        with ExitStack() as undo:
            for module in (inner for outer in modules for inner in outer.modules()):
                for weights in (module._parameters, module._buffers):
                    if isinstance(weights, dict):
                        undo.callback(weights.update, dict(weights))
                        weights.update({name: self.of(each) for name, each in weights.items()})
            yield


@contextmanager
def wide_arithmetic(twins: Twins, coarsest_bytes: int) -> Iterator[None]:
    """Within this block PyTorch computes in float64, whatever types the code asks for.

    `coarsest_bytes` is the size of the narrowest float among the inputs and results. A cast to
    anything narrower is the function's purpose, so its rounding stays.
    """
    if not (torch := pytorch.loaded()):
        yield
        return
    with ExitStack() as undo:
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float64)
        undo.enter_context(compiler.uncompiled())
        undo.enter_context(_wide_calls(torch, twins))
        undo.enter_context(_wide_operations(torch, coarsest_bytes))
        yield


def _wider_type(dtype: Any) -> Any:
    """8-bit floats are left alone: they are a way to store values, not to compute."""
    torch = pytorch.loaded()
    if dtype in (torch.float16, torch.bfloat16, torch.float32):
        return torch.float64
    return torch.complex128 if dtype == torch.complex64 else dtype


def _is_narrow(value: Any) -> bool:
    return tensors.is_tensor(value) and _wider_type(value.dtype) != value.dtype


def _widened(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_widened, value))
    if tensors.is_dtype(value):
        return _wider_type(value)
    return value.to(_wider_type(value.dtype)) if _is_narrow(value) else value


def _wide_operations(torch: Any, coarsest_bytes: int) -> Any:
    base = import_module("torch.utils._python_dispatch").TorchDispatchMode

    class WideOperations(base):  # type: ignore[misc,valid-type]
        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            """True would import the compiler, which takes seconds."""
            return False

        def __torch_dispatch__(
            self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            if operation is torch.ops.aten._to_copy.default:
                target = kwargs.get("dtype")
                if target and target.is_floating_point and target.itemsize < coarsest_bytes:
                    # A float8 result is left as it is.
                    return _widened(operation(*args, **kwargs))
            if operation is torch.ops.aten.view.dtype:
                raise TypeError("The function reads the bits of a float.")
            wide_kwargs = {name: _widened(value) for name, value in kwargs.items()}
            return operation(*_widened(args), **wide_kwargs)

    return WideOperations()


def _wide_calls(torch: Any, twins: Twins) -> Any:
    attention = import_module("torch.nn.attention")

    class WideCalls(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            args = twins.of(args)
            kwargs = {name: twins.of(value) for name, value in (kwargs or {}).items()}
            if function is not torch.nn.functional.scaled_dot_product_attention:
                return function(*args, **kwargs)
            # The fused kernels take no float64, and the function may have ruled out all others.
            with attention.sdpa_kernel(attention.SDPBackend.MATH):
                return function(*args, **kwargs)

    return WideCalls()
