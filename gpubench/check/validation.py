"""Refuses a `Case`, or an array in it, that is not well formed."""

import math
from collections.abc import Collection, Mapping
from numbers import Real

import numpy as np

from gpubench.case import Baseline, Case
from gpubench.devices.arrays import Array
from gpubench.errors import InputError


def validated(case: object) -> Case:
    if not isinstance(case, Case):
        raise InputError(f"case() returned {type(case).__name__}. Return a gpubench.Case.")
    if not isinstance(case.inputs, Mapping | tuple):
        raise InputError("Case() takes inputs as a dict, such as {'x': x}, or as a tuple.")
    _validate_expect(case.expect)
    names = case.may_change
    if isinstance(names, str) or not isinstance(names, Collection):
        raise InputError(f"may_change={names!r}: give a list of names, such as ['x'].")
    if case.cache not in (None, "hot", "cold"):
        raise InputError(f"Case(cache={case.cache!r}): use 'hot' or 'cold', or leave it out.")
    if case.check is not None and not callable(case.check):
        raise InputError(f"Case(check={case.check!r}): give a function of the outputs.")
    counts = case.counts or {}
    if not isinstance(counts, Mapping) or not all(
        isinstance(name, str) and count is not None for name, count in counts.items()
    ):
        raise InputError(f"Case(counts={counts!r}): give numbers by name, such as {{'adds': n}}.")
    amounts = {"bytes": case.bytes, "ops": case.ops}
    for key, setting in (("rtol", case.rtol), ("atol", case.atol)):
        each = setting if isinstance(setting, Mapping) else {"": setting}
        amounts |= {f"{key}[{name!r}]" if name else key: amount for name, amount in each.items()}
    for name, amount in (*amounts.items(), *counts.items()):
        if amount is not None and not (isinstance(amount, Real) and 0 <= float(amount) < math.inf):
            raise InputError(f"Case() has {name}={amount!r}. Give a finite number, 0 or more.")
    return case


def _validate_expect(expect: object) -> None:
    if callable(expect) or (isinstance(expect, Baseline) and expect.shape is None):
        return
    if not isinstance(expect, Mapping):
        raise InputError("Case() takes expect as a dict, such as {'y': y}.")
    if not expect:
        raise InputError(
            "Case() has nothing in expect, so nothing can be checked. Add the outputs."
        )
    for name, value in expect.items():
        if isinstance(value, Baseline) and (value.shape is None or value.dtype is None):
            raise InputError(f"expect['{name}'] needs a shape and a dtype: Baseline(shape, dtype).")


def is_numeric(dtype: np.dtype) -> bool:
    return dtype.kind not in "OUSMm" and dtype.isnative


def numeric(name: str, array: Array) -> Array:
    if not is_numeric(array.dtype):
        raise InputError(
            f"{name} has the dtype {array.dtype}. Convert it to numbers with .astype()."
        )
    return array


def image_data(name: str, data: Array) -> Array:
    if data.ndim < 2 or data.shape[2:] not in ((), (2,), (4,)) or data.itemsize > 4:
        raise InputError(
            f"{name} is an image of {data.dtype} {data.shape}. Give it the shape (height, width) "
            "or (height, width, 2 or 4), and at most 32 bits a channel."
        )
    return data
