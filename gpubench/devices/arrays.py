"""Arrays and their types, and how the CPU compares them. `cuda/tools.cu` does the same on a GPU."""

import zlib
from dataclasses import dataclass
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


def as_real(array: Array) -> Array:
    """A complex array as pairs of floats. Any other array stays as it is."""
    if array.dtype.kind == "c":
        return array.view(f"f{array.itemsize // 2}").reshape(*array.shape, 2)
    return array


@dataclass(frozen=True)
class Errors:
    """How far a result lies from an answer, and how large that answer is."""

    rms: float
    largest: float
    answer_rms: float
    answer_largest: float

    @property
    def relative(self) -> float:
        if not self.answer_rms:
            return np.inf if self.rms else 0.0
        return self.rms / self.answer_rms


@dataclass(frozen=True)
class Variation:
    """How `varied` changes each float. Random amounts are uniform, and differ by element."""

    # It is multiplied by an amount between these two.
    low: float = 1
    high: float = 1
    # Whether half of the signs are flipped.
    flips: bool = False
    # An amount up to this large, of either sign, is added.
    noise: float = 0


def digest(array: np.ndarray) -> int:
    """A checksum of the bytes."""
    return zlib.crc32(as_bytes(array).data)


def converted(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A copy of the floats, rounded to another float type."""
    with np.errstate(all="ignore"):
        return values.astype(dtype)


def errors(got: np.ndarray, want: np.ndarray, unit: float) -> Errors:
    """The errors where `want` is below twice `unit`. A NaN in `got` is an infinite error there."""
    with np.errstate(all="ignore"):
        answers = want.reshape(-1).astype(np.float64) / unit
        counts = np.abs(answers) < 2
        if not counts.any():
            return Errors(0, 0, 0, 0)
        answers = answers[counts]
        misses = np.abs(got.reshape(-1)[counts].astype(np.float64) / unit - answers)
        misses[np.isnan(misses)] = np.inf
        figures = (
            np.sqrt(np.mean(misses**2)),
            misses.max(),
            np.sqrt(np.mean(answers**2)),
            np.abs(answers).max(),
        )
        return Errors(*(float(unit * figure) for figure in figures))


def varied(values: np.ndarray, how: Variation, unit: float, seed: int) -> np.ndarray:
    """A copy with other floats. Those from twice `unit` are fills, and stay, as NaN does."""
    size, flip, noise = np.random.default_rng(seed).random((3, *values.shape))
    with np.errstate(all="ignore"):
        old = values.astype(np.float64)
        new = old * (how.low + (how.high - how.low) * size)
        if how.flips:
            new = np.where(flip < 0.5, -new, new)
        new = new + how.noise * (2 * noise - 1)
        return np.where(np.abs(old) < 2 * unit, new, old).astype(values.dtype)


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


def _are_close(got: np.ndarray, want: np.ndarray, rtol: float, atol: float) -> np.ndarray:
    """As `np.isclose` with `equal_nan`, whose own overhead is most of a small array's check."""
    with np.errstate(all="ignore"):
        got, want = got.astype(np.float64), want.astype(np.float64)
        is_within = (np.abs(got - want) <= atol + rtol * np.abs(want)) & np.isfinite(want)
    return np.asarray(is_within | (got == want) | (np.isnan(got) & np.isnan(want)))


def mismatches(
    got: np.ndarray | int, want: np.ndarray, rtol: float = 0, atol: float = 0
) -> tuple[int, int]:
    """How many elements differ, and the flat index of the first.

    Each must lie within `rtol * |want| + atol`. NaN and infinities pass only where they are
    expected. Floats may be of two types. An integer `got` stands for that byte, repeated.
    """
    want = want.reshape(-1)
    if isinstance(got, int):
        got = np.full(want.itemsize, got, np.uint8).view(want.dtype)
    got = got.reshape(-1)
    if got.dtype == want.dtype and got.tobytes() == want.tobytes():
        return 0, 0
    if is_float(want.dtype):
        differs = ~_are_close(got, want, rtol, atol)
    elif rtol or atol:
        distance = as_bits(np.maximum(got, want) - np.minimum(got, want))
        differs = distance > rtol * np.abs(want.astype(np.float64)) + atol
    else:
        differs = got != want
    count = int(np.count_nonzero(differs))
    return count, int(differs.argmax()) if count else 0
