"""Turns the values in a case's `expect` into references, in the types that variants give."""

from typing import Any

import numpy as np

from gpubench.case import Baseline
from gpubench.check import floats
from gpubench.check.accuracy import Truth
from gpubench.check.guards import upload
from gpubench.check.reference import Reference
from gpubench.check.validation import numeric
from gpubench.devices import foreign
from gpubench.devices.arrays import Array, is_array
from gpubench.devices.protocol import Device
from gpubench.errors import InputError


def scalar_or_array(device: Device, value: Any) -> Any:
    """Any library's array as NumPy's or the device's. One with no dimensions becomes a scalar."""
    value = foreign.plain(device, value)
    if is_array(value) and value.ndim == 0:
        return (value if isinstance(value, np.ndarray) else device.to_host(value))[()]
    return value


def as_array(name: str, value: Any, dtype: np.dtype | None) -> Array:
    """A value of `expect` as an array. A scalar or a list takes `dtype` if it fits in that."""
    if isinstance(value, Baseline):
        # Only the shape and the type count, until the first variant gives the values.
        return np.broadcast_to(np.zeros((), foreign.dtype_of(value.dtype)), value.shape or 1)
    if is_array(value):
        return numeric(name, value)
    try:
        exact = numeric(name, np.atleast_1d(value))
    except ValueError:
        raise InputError(f"{name} has rows of different lengths. Give an array.") from None
    if dtype is None or exact.dtype.names or exact.dtype.kind == "c":
        return exact
    with np.errstate(all="ignore"):
        converted = exact.astype(dtype)
    fits = converted == exact if dtype.kind in "iub" else np.isinf(converted) == np.isinf(exact)
    return converted if fits.all() else exact


def reference_to(device: Device, name: str, expected: Array) -> Reference:
    """A reference with its own copy of the array, which may be masked."""
    if isinstance(expected, np.ma.MaskedArray):
        return Reference(device, name, upload(device, expected.data), np.ma.getmaskarray(expected))
    return Reference(device, name, upload(device, expected))


def narrowed(device: Device, wide: Reference, dtype: np.dtype) -> Reference:
    """`wide`, rounded to a narrower float type. Errors are still measured from the wide values."""
    truth = Truth(wide.truth.values if wide.truth else wide.values)
    values = floats.converted(device, wide.values, dtype)
    return Reference(device, wide.name, values, wide.mask, truth)
