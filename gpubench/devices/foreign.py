"""PyTorch's and Numba's arrays: as the device's own for the checks, and as made for functions.

Neither library is imported here unless the user has one of its arrays, or asks for one.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

import numpy as np

from gpubench.devices.arrays import Array, as_bytes, is_array, number_dtype
from gpubench.devices.protocol import Device
from gpubench.errors import InputError

Kind = Literal["xp", "torch", "numba"]
_ALIGNMENT_BYTES = 256
_GAP = 0x7B


@dataclass(frozen=True)
class Layout:
    """How an array was made, apart from its values."""

    kind: Kind = "xp"
    requires_grad: bool = False
    # The rest is for an array that is not in C order, is not aligned, or has no axes.
    shape: tuple[int, ...] | None = None
    # In elements, as is `start`, which is where its first one lies in its `span`.
    strides: tuple[int, ...] = ()
    start: int = 0


def kind_of(value: Any) -> Kind | None:
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return "torch"
    if isinstance(value, np.ndarray) or (_library(value) == "cupy" and is_array(value)):
        return "xp"
    return "numba" if hasattr(value, "__cuda_ndarray__") else None


def _library(value: Any) -> str:
    # That of a Cython metaclass is no string.
    return str(type(value).__module__).partition(".")[0]


def refuse_unknown(value: Any, what: str) -> None:
    """Such a library queues its work where and when it likes."""
    if not kind_of(value) and hasattr(value, "__dlpack__"):
        raise InputError(
            f"{what} is an array of {_library(value)}, whose work gpubench cannot time truly. "
            "It takes NumPy, CuPy, PyTorch and Numba arrays."
        )


def dtype_of(dtype: Any) -> np.dtype:
    if _library(dtype) != "torch":
        return np.dtype(dtype)
    try:
        return number_dtype(str(dtype).removeprefix("torch."))
    except AttributeError:
        raise InputError(f"{dtype} cannot be checked. View it as integers first.") from None


def plain(device: Device, value: Any) -> Any:
    """An array as NumPy's or the device's. It may share its memory."""
    kind, on_gpu = kind_of(value), device.xp is not np
    if kind == "numba":
        return device.xp.asarray(value) if on_gpu else value.copy_to_host()
    if kind != "torch":
        return value.get() if kind and not on_gpu and _library(value) == "cupy" else value
    torch, dtype = sys.modules["torch"], dtype_of(value.dtype)
    if value.layout != torch.strided or value.is_nested:
        raise InputError(
            "a sparse or nested tensor cannot be copied. "
            "Pass its parts as inputs, or use it from a closure."
        )
    if not value.numel():
        return np.empty(value.shape, dtype)
    dense = value.detach().resolve_conj().resolve_neg().contiguous()
    raw = dense.as_strided((dense.numel(),), (1,)).view(torch.uint8)
    raw = device.xp.from_dlpack(raw) if raw.is_cuda and on_gpu else raw.cpu().numpy()
    return raw.view(dtype).reshape(tuple(value.shape))


def layout_of(value: Any) -> Layout:
    if not (kind := kind_of(value)):
        return Layout("torch" if _library(getattr(value, "dtype", None)) == "torch" else "xp")
    if kind == "torch":
        size, strides = value.element_size(), tuple(value.stride())
        offset_bytes, ordered = value.storage_offset() * size, value.is_contiguous()
    else:
        size = value.dtype.itemsize
        strides = tuple(stride // size for stride in value.strides)
        offset_bytes = value.data.ptr if _library(value) == "cupy" else 0
        # A member of an array of structs may have strides that are no whole elements.
        ordered = value.flags["C_CONTIGUOUS"] or any(stride % size for stride in value.strides)
    shape, grad = tuple(value.shape), getattr(value, "requires_grad", False)
    skew = offset_bytes % _ALIGNMENT_BYTES // size
    is_plain = ordered and not skew and (shape or isinstance(value, np.ndarray))
    if 0 in shape or is_plain:
        return Layout(kind, grad)
    backwards = sum(-step * (n - 1) for step, n in zip(strides, shape, strict=True) if step < 0)
    return Layout(kind, grad, shape, strides, backwards + skew)


def span(device: Device, array: Array, layout: Layout) -> Array:
    """Flat memory that holds the array where its layout has it, and huge values in between.

    A plain array is its own span.
    """
    if layout.shape is None:
        return array
    xp = np if isinstance(array, np.ndarray) else device.xp
    steps = zip(layout.strides, layout.shape, strict=True)
    length = layout.start + 1 + sum(step * (n - 1) for step, n in steps if step > 0)
    memory = xp.full(length * array.itemsize, _GAP, np.uint8).view(_movable(array.dtype))
    _strided(xp, memory, layout)[...] = array.view(memory.dtype).reshape(layout.shape)
    return memory.view(array.dtype)


def gathered(device: Device, memory: Array, layout: Layout) -> Array:
    """The array that a span holds, in C order."""
    if layout.shape is None:
        return memory
    view = _strided(device.xp, memory.view(_movable(memory.dtype)), layout)
    return device.xp.ascontiguousarray(view).view(memory.dtype)


def _movable(dtype: np.dtype) -> np.dtype:
    """CuPy has no kernels for some types, such as fp8."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.itemsize in (1, 2, 4, 8) else dtype


def _strided(xp: Any, memory: Array, layout: Layout) -> Array:
    strides = tuple(step * memory.itemsize for step in layout.strides)
    return xp.lib.stride_tricks.as_strided(memory[layout.start :], layout.shape, strides)


def as_made(device: Device, memory: Array, layout: Layout) -> Any:
    """A view of a device's array, or of a span, as its user made it."""
    if layout.kind == "torch":
        return _tensor(device, memory, layout).requires_grad_(layout.requires_grad)
    if layout.shape is not None:
        memory = _strided(device.xp, memory.view(_movable(memory.dtype)), layout).view(memory.dtype)
    if layout.kind == "numba" and device.xp is not np:
        # Left to itself, Numba would wait for the array's stream at every launch.
        interface = memory.__cuda_array_interface__ | {"stream": None}
        return import_module("numba.cuda").from_cuda_array_interface(interface, owner=memory)
    return memory


def _tensor(device: Device, memory: Array, layout: Layout) -> Any:
    torch = import_module("torch")
    if device.xp is not np and not torch.cuda.is_available():
        raise InputError("this PyTorch has no CUDA. Install a build that has, or set device=host.")
    dtype = getattr(torch, memory.dtype.name)
    if not memory.size:
        return torch.empty(memory.shape, dtype=dtype, device=_torch_device(device))
    flat = torch.from_dlpack(as_bytes(memory)).view(dtype)
    if layout.shape is None:
        return flat.view(memory.shape).detach()
    return flat.as_strided(layout.shape, layout.strides, layout.start).detach()


def _torch_device(device: Device) -> str:
    return "cpu" if device.xp is np else "cuda"


def poison_free_memory(device: Device, sizes_bytes: list[tuple[int, int]]) -> None:
    """Fills the blocks that the next requests of these sizes will get, each with its byte.

    An allocator hands back what was last freed, which is often a rival's right answer.
    """
    torch = sys.modules.get("torch")
    with suppress(MemoryError, getattr(torch, "OutOfMemoryError", MemoryError)):
        held = [device.xp.empty(size, np.uint8) for size, _ in sizes_bytes * 2]
        for block, (_, byte) in zip(held, sizes_bytes * 2, strict=True):
            device.fill(block, byte)
        if torch and (device.xp is np or torch.cuda.is_initialized()):
            where = {"dtype": torch.uint8, "device": _torch_device(device)}
            held = [torch.full((size,), byte, **where) for size, byte in sizes_bytes * 2]
