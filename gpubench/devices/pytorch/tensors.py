"""Turns tensors into a device's arrays and back, without copying where that can be avoided."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from gpubench.devices import pytorch
from gpubench.devices.arrays import Array, as_bytes, number_dtype
from gpubench.errors import InputError


def is_tensor(value: Any) -> bool:
    torch = pytorch.loaded()
    return bool(torch) and isinstance(value, torch.Tensor)


def is_dtype(value: Any) -> bool:
    torch = pytorch.loaded()
    return bool(torch) and isinstance(value, torch.dtype)


def is_parameter(value: Any) -> bool:
    return is_tensor(value) and isinstance(value, pytorch.loaded().nn.Parameter)


def is_dense(tensor: Any) -> bool:
    """Whether its elements are plain memory: it is not sparse, nested, quantized or a wrapper."""
    torch = pytorch.loaded()
    if torch.nn.parameter.is_lazy(tensor):
        return False
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    is_special = tensor.is_nested or tensor.is_quantized or tensor.is_meta or is_wrapper
    return tensor.layout == torch.strided and not is_special


def numpy_dtype(dtype: Any) -> np.dtype:
    """NumPy's type of the same name. Packed types, which it lacks, are unsigned integers."""
    try:
        return number_dtype(str(dtype).removeprefix("torch."))
    except AttributeError:
        return np.dtype(f"u{dtype.itemsize}")


def to_array(xp: ModuleType, tensor: Any) -> Array:
    """The tensor's values in C order: in an array of `xp`, or of NumPy if it is on the CPU."""
    torch, dtype = pytorch.loaded(), numpy_dtype(tensor.dtype)
    if not is_dense(tensor):
        raise InputError(
            "a sparse, nested, quantized or wrapped tensor cannot be copied. "
            "Pass its parts as inputs, or use it from a closure."
        )
    if not tensor.numel():
        return np.empty(tensor.shape, dtype)
    dense = tensor.detach().as_subclass(torch.Tensor).resolve_conj().resolve_neg().contiguous()
    raw = dense.as_strided((dense.numel(),), (1,)).view(torch.uint8)
    raw = xp.from_dlpack(raw) if raw.is_cuda and xp is not np else raw.cpu().numpy()
    return raw.view(dtype).reshape(tuple(tensor.shape))


def view_of(memory: Array, dtype: Any = None) -> Any:
    """A tensor on the memory of a C-contiguous array, of `dtype` or else the array's type."""
    torch = import_module("torch")
    is_on_card = not isinstance(memory, np.ndarray)
    if is_on_card and not torch.cuda.is_available():
        raise InputError("this PyTorch has no CUDA. Install a build that has, or set device=host.")
    # A packed type applies only while the array still holds its bytes.
    if dtype is None or numpy_dtype(dtype) != memory.dtype:
        dtype = getattr(torch, memory.dtype.name)
    if not memory.size:
        return torch.empty(memory.shape, dtype=dtype, device="cuda" if is_on_card else "cpu")
    return torch.from_dlpack(as_bytes(memory)).view(dtype).view(memory.shape)


def as_leaf(tensor: Any, subclass: type | None, requires_grad: bool) -> Any:
    """The same memory as a tensor with no history, of that subclass."""
    if subclass is None:
        return tensor.detach().requires_grad_(requires_grad)
    return pytorch.loaded().Tensor._make_subclass(subclass, tensor.detach(), requires_grad)


def subclass_of(tensor: Any) -> type | None:
    return None if type(tensor) is pytorch.loaded().Tensor else type(tensor)


def overwrite(tensor: Any, values: Array) -> None:
    """Copies the values into the tensor. Autograd does not see it."""
    with pytorch.loaded().inference_mode(tensor.is_inference()):
        tensor.data.copy_(view_of(values, tensor.dtype).view(tensor.shape))


def version_of(tensor: Any) -> int | None:
    """PyTorch's count of the writes to a tensor. Inference tensors have none."""
    return None if tensor.is_inference() else tensor._version


def set_version(tensor: Any, version: int) -> None:
    pytorch.loaded()._C._autograd._unsafe_set_version_counter((tensor,), (version,))


def owns_its_memory(tensor: Any) -> bool:
    """Whether a clone could stand in for it: it fills its storage, and has no history."""
    is_whole = tensor.untyped_storage().nbytes() == tensor.nbytes
    return is_whole and tensor.is_leaf and not tensor.is_inference()


def clones(originals: list[Any]) -> list[Any]:
    """Copies with the same strides. Raises `MemoryError` if there is no room."""
    try:
        return [tensor.data.clone() for tensor in originals]
    except pytorch.loaded().OutOfMemoryError as error:
        raise MemoryError(str(error)) from None


@contextmanager
def standing_in(pairs: list[tuple[Any, Any]]) -> Iterator[None]:
    """Within this block, the first tensor of each pair has the memory of the second."""
    own = [tensor.data for tensor, _ in pairs]
    for tensor, stand_in in pairs:
        tensor.data = stand_in
    try:
        yield
    finally:
        for (tensor, _), data in zip(pairs, own, strict=True):
            tensor.data = data


def filled_block(on_card: bool, size_bytes: int, byte: int) -> Any:
    """A block from PyTorch's allocator that holds this byte, or None if there can be none."""
    torch = pytorch.on_card() if on_card else pytorch.loaded()
    if not torch:
        return None
    try:
        where = "cuda" if on_card else "cpu"
        return torch.full((size_bytes,), byte, dtype=torch.uint8, device=where)
    except torch.OutOfMemoryError:
        return None
