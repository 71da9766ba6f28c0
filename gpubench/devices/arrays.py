"""Arrays and their types, and how the CPU compares them. `cuda/tools.cu` does the same on a GPU."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

# A C-contiguous array of a device's `xp`.
Array = Any
EXPONENTS, EXPONENT_BIAS = 2048, 1023


def is_array(value: Any) -> bool:
    return hasattr(value, "nbytes") and not isinstance(value, np.generic)


def as_bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def as_bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


@cache
def is_float(dtype: np.dtype) -> bool:
    return dtype.name.startswith(("float", "bfloat")) and dtype.itemsize <= 8


def module_of(dtype_name: str) -> ModuleType:
    # ml_dtypes takes most of a second to import, and few kernels use its types.
    return np if hasattr(np, dtype_name) else import_module("ml_dtypes")


@cache
def number_dtype(name: str) -> np.dtype:
    return np.dtype(getattr(module_of(name), name))


def _sizes(values: np.ndarray) -> np.ndarray:
    return np.abs(values[np.isfinite(values)].astype(np.float64))


def exponents(values: np.ndarray) -> np.ndarray:
    """How many finite values have each exponent, biased as in a float64. Zeros come first."""
    return np.bincount(_sizes(values).view(np.int64) >> 52, minlength=EXPONENTS)


def rms(values: np.ndarray, unit: float) -> float:
    """The root mean square of the values below twice `unit`, which also keeps it from overflow."""
    with np.errstate(over="ignore"):
        sizes = _sizes(values) / unit
    return float(unit * np.sqrt(np.mean(sizes[sizes < 2] ** 2)))


def mismatches(
    got: np.ndarray | int, want: np.ndarray, rtol: float = 0, atol: float = 0
) -> tuple[int, int]:
    """How many elements differ, and the flat index of the first.

    Each must lie within `rtol * |want| + atol`. NaN and infinities pass only where they are
    expected. An integer `got` stands for that byte, repeated.
    """
    want = want.reshape(-1)
    if isinstance(got, int):
        got = np.full(want.itemsize, got, np.uint8).view(want.dtype)
    got = got.reshape(-1)
    if is_float(want.dtype):
        with np.errstate(all="ignore"):
            wide = got.astype(np.float64), want.astype(np.float64)
            differs = ~np.isclose(*wide, rtol=rtol, atol=atol, equal_nan=True)
    elif rtol or atol:
        distance = as_bits(np.maximum(got, want) - np.minimum(got, want))
        differs = distance > rtol * np.abs(want.astype(np.float64)) + atol
    else:
        differs = got != want
    count = int(np.count_nonzero(differs))
    return count, int(differs.argmax()) if count else 0
