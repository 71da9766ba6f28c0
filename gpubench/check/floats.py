"""Questions about float types, and conversions between them on a device."""

from collections.abc import Iterable

import numpy as np

from gpubench.check.guards import upload
from gpubench.devices import arrays
from gpubench.devices.arrays import Array, as_real, is_float
from gpubench.devices.protocol import Device

_COARSE_FIRST = ("bfloat16", "float16", "float32")


def holds_floats(dtype: np.dtype) -> bool:
    """Whether it is a real or complex float that is computed with: 8-bit ones are only stored."""
    return dtype.kind == "c" or (is_float(dtype) and dtype.itemsize > 1)


def is_narrower(dtype: np.dtype, other: np.dtype) -> bool:
    """Whether both are real floats, or both complex, and the first has fewer bits."""
    are_alike = (is_float(dtype) and is_float(other)) or dtype.kind == other.kind == "c"
    return are_alike and dtype.itemsize < other.itemsize


def widest(dtype: np.dtype) -> np.dtype:
    """float64 or complex128 for floats. Any other type stays."""
    if not holds_floats(dtype):
        return dtype
    return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)


def coarsest(dtypes: Iterable[np.dtype]) -> str:
    """The name of the least precise of these floats, which is at best float32."""
    names = {dtype.name for dtype in dtypes}
    return next((name for name in _COARSE_FIRST if name in names), "float32")


def converted(device: Device, values: Array, dtype: np.dtype) -> Array:
    """A copy of the device's array in another float type, or in its own type."""
    if values.dtype == dtype:
        return upload(device, values)
    if 1 in (dtype.itemsize, values.itemsize):
        return upload(device, arrays.converted(device.to_host(values), dtype))
    if dtype.kind == "c":
        parts = device.converted(as_real(values), np.dtype(f"f{dtype.itemsize // 2}"))
        return parts.view(dtype).reshape(values.shape)
    return device.converted(values, dtype)
