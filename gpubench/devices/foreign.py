"""The user's arrays, of any library: as the device's own for the checks, and as made for functions.

No library is imported here unless the user has one of its arrays, or asks for one.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal

import numpy as np

from gpubench.devices.arrays import Array, is_array
from gpubench.devices.protocol import Device
from gpubench.devices.pytorch import tensors
from gpubench.errors import InputError

Kind = Literal["xp", "torch", "numba"]
_ALIGNMENT_BYTES = 256
# As a float, this byte is huge, so a kernel that reads between the elements is wrong.
_GAP = 0x7B


@dataclass(frozen=True)
class Layout:
    """How an array was made, apart from its values."""

    kind: Kind = "xp"
    requires_grad: bool = False
    # None if the array is in C order, is aligned and has axes. It is then its own `span`.
    shape: tuple[int, ...] | None = None
    # In elements, as is `start`, which is where the first one lies in the span.
    strides: tuple[int, ...] = ()
    start: int = 0
    # For a tensor: its PyTorch type, its subclass, and the attributes that the user set on it.
    dtype: Any = None
    subclass: type | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)


def kind_of(value: Any) -> Kind | None:
    """Which library's array it is. `xp` is NumPy or CuPy, and None is no array that we know."""
    if tensors.is_tensor(value):
        return "torch"
    if isinstance(value, np.ndarray) or (library_of(value) == "cupy" and is_array(value)):
        return "xp"
    return "numba" if hasattr(type(value), "__cuda_ndarray__") else None


def library_of(value: Any) -> str:
    # The module of a Cython metaclass is no string.
    return str(type(value).__module__).partition(".")[0]


def refuse_unknown(value: Any, what: str) -> None:
    """Refuses the array of another library, which queues its work where and when it likes."""
    if not kind_of(value) and hasattr(value, "__dlpack__"):
        raise InputError(
            f"{what} is an array of {library_of(value)}, whose work gpubench cannot time truly. "
            "It takes NumPy, CuPy, PyTorch and Numba arrays."
        )


def dtype_of(dtype: Any) -> np.dtype:
    return tensors.numpy_dtype(dtype) if tensors.is_dtype(dtype) else np.dtype(dtype)


def plain(device: Device, value: Any) -> Any:
    """An array as NumPy's or the device's, which may share its memory. Other values stay."""
    kind, on_gpu = kind_of(value), device.xp is not np
    if kind == "torch":
        return tensors.to_array(device.xp, value)
    if kind == "numba":
        return device.xp.asarray(value) if on_gpu else value.copy_to_host()
    if kind and not on_gpu and library_of(value) == "cupy":
        return value.get()
    return value


def strides_of(array: Any) -> tuple[int, ...]:
    """In elements."""
    if kind_of(array) == "torch":
        return tuple(array.stride())
    return tuple(stride // array.dtype.itemsize for stride in array.strides)


def _address(array: Any) -> int:
    if isinstance(array, np.ndarray):
        return int(array.ctypes.data)
    if kind_of(array) == "torch":
        return int(array.data_ptr())
    is_cupy = library_of(array) == "cupy"
    return int(array.data.ptr if is_cupy else array.__cuda_array_interface__["data"][0])


def address_range(array: Any) -> tuple[int, int]:
    """The address of the array's lowest byte, and the one after its highest."""
    start = _address(array)
    size = array.dtype.itemsize
    reaches = [
        step * (n - 1) * size for step, n in zip(strides_of(array), array.shape, strict=True)
    ]
    low, high = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
    return start + low, start + high + size


def layout_of(value: Any) -> Layout:
    if not (kind := kind_of(value)):
        return Layout("torch" if tensors.is_dtype(getattr(value, "dtype", None)) else "xp")
    size, shape, strides = value.dtype.itemsize, tuple(value.shape), strides_of(value)
    details: dict[str, Any] = {}
    if kind == "torch":
        offset_bytes, is_ordered = value.storage_offset() * size, value.is_contiguous()
        details = {
            "requires_grad": value.requires_grad,
            "dtype": value.dtype,
            "subclass": tensors.subclass_of(value),
            "attributes": dict(vars(value)),
        }
    else:
        offset_bytes = value.data.ptr if library_of(value) == "cupy" else 0
        # A member of an array of structs may have strides that are no whole elements.
        is_ordered = value.flags["C_CONTIGUOUS"] or any(stride % size for stride in value.strides)
    skew = offset_bytes % _ALIGNMENT_BYTES // size
    has_axes = bool(shape) or isinstance(value, np.ndarray)
    if 0 in shape or (is_ordered and has_axes and not skew):
        return Layout(kind, strides=strides, **details)
    backwards = sum(-step * (n - 1) for step, n in zip(strides, shape, strict=True) if step < 0)
    return Layout(kind, shape=shape, strides=strides, start=backwards + skew, **details)


def span(device: Device, array: Array, layout: Layout) -> Array:
    """Flat memory that holds the array where its layout has it, and huge values in between."""
    if layout.shape is None:
        return array
    xp = np if isinstance(array, np.ndarray) else device.xp
    steps = zip(layout.strides, layout.shape, strict=True)
    length = layout.start + 1 + sum(step * (n - 1) for step, n in steps if step > 0)
    memory = xp.full(length * array.itemsize, _GAP, np.uint8).view(movable(array.dtype))
    _strided(xp, memory, layout)[...] = array.view(memory.dtype).reshape(layout.shape)
    return memory.view(array.dtype)


def gathered(device: Device, memory: Array, layout: Layout) -> Array:
    """The array that a span holds, in C order."""
    if layout.shape is None:
        return memory
    view = _strided(device.xp, memory.view(movable(memory.dtype)), layout)
    return device.xp.ascontiguousarray(view).view(memory.dtype)


def movable(dtype: np.dtype) -> np.dtype:
    """A type of the same size that can be copied: CuPy has no kernels for some, such as fp8."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.itemsize in (1, 2, 4, 8) else dtype


def _strided(xp: Any, memory: Array, layout: Layout) -> Array:
    strides = tuple(step * memory.itemsize for step in layout.strides)
    return xp.lib.stride_tricks.as_strided(memory[layout.start :], layout.shape, strides)


def as_made(device: Device, memory: Array, layout: Layout) -> Any:
    """A view of a span on the device, as its user made the array."""
    if layout.kind == "torch":
        return _as_tensor(memory, layout)
    if layout.shape is not None:
        memory = _strided(device.xp, memory.view(movable(memory.dtype)), layout).view(memory.dtype)
    if layout.kind == "numba" and device.xp is not np:
        # Left to itself, Numba would wait for the array's stream at every launch.
        interface = memory.__cuda_array_interface__ | {"stream": None}
        return import_module("numba.cuda").from_cuda_array_interface(interface, owner=memory)
    return memory


def _as_tensor(memory: Array, layout: Layout) -> Any:
    tensor = tensors.view_of(memory, layout.dtype)
    if layout.shape is not None:
        tensor = tensor.as_strided(layout.shape, layout.strides, layout.start)
    elif memory.size and len(layout.strides) == memory.ndim:
        # An axis of size one can have any stride, from which PyTorch tells channels-last.
        tensor = tensor.as_strided(memory.shape, layout.strides)
    tensor = tensors.as_leaf(tensor, layout.subclass, layout.requires_grad)
    vars(tensor).update(layout.attributes)
    return tensor


def with_values(device: Device, array: Any, values: Array) -> Any:
    """A new array that is made as `array` is, and holds these values from the device."""
    layout = layout_of(array)
    if isinstance(array, np.ndarray):
        memory = span(device, device.to_host(values).reshape(array.shape), layout)
        return memory if layout.shape is None else _strided(np, memory, layout)
    return as_made(device, span(device, values.reshape(tuple(array.shape)), layout), layout)


def overwrite(device: Device, array: Any, values: Array) -> None:
    """Copies values in C order into the user's own array, wherever each of the two lies."""
    if kind_of(array) == "torch":
        tensors.overwrite(array, values)
        return
    target, dtype = plain(device, array), movable(values.dtype)
    values = values.view(dtype).reshape(target.shape)
    is_on_host = isinstance(target, np.ndarray)
    target.view(dtype)[...] = device.to_host(values) if is_on_host else device.xp.asarray(values)


def poison_free_memory(device: Device, blocks: list[tuple[int, int]], for_tensors: bool) -> None:
    """Fills the memory that the next requests will get. `blocks` has each one's size and byte.

    An allocator hands back what was last freed, which is often a rival's right answer.
    Large results that are all tensors need only PyTorch's, and CuPy's would take up their room.
    """
    taken = []
    is_large = sum(size_bytes for size_bytes, _ in blocks) > 1 << 30
    with suppress(MemoryError):
        for size_bytes, byte in [] if for_tensors and is_large else blocks * 2:
            taken.append(block := device.xp.empty(size_bytes, np.uint8))
            device.fill(block, byte)
    taken.clear()
    for size_bytes, byte in blocks * 2:
        taken.append(tensors.filled_block(device.xp is not np, size_bytes, byte))
