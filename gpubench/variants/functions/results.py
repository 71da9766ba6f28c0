"""Names what a function returns, and turns it into arrays."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from gpubench.check.inputs import RESULT
from gpubench.check.nested import leaves
from gpubench.devices import foreign
from gpubench.devices.arrays import Array
from gpubench.devices.protocol import Device
from gpubench.errors import InputError

# A Triton launch returns the first. None of them holds a result.
_NO_RESULTS = ("CompiledKernel", "dtype", "device")


def is_value(value: Any) -> bool:
    """Whether it is a number, or any library's array."""
    if isinstance(value, Number | np.generic) or foreign.kind_of(value):
        return True
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def by_place(result: Any) -> dict[str, Any]:
    """The arrays and numbers in a result, with names such as `result` and `result[0]`."""
    return {name: leaf for name, leaf in leaves(result, RESULT) if is_value(leaf)}


def unread_parts(result: Any) -> tuple[str, ...]:
    """The other things in a result, which might hold arrays."""
    return tuple(
        f"{name} ({type(leaf).__name__})"
        for name, leaf in leaves(result, RESULT)
        if not (
            is_value(leaf) or isinstance(leaf, str | None) or type(leaf).__name__ in _NO_RESULTS
        )
    )


def by_expect(result: Any, outputs: Sequence[str], given: Collection[str]) -> dict[str, Any]:
    """A result by the names in `expect`. The function writes the outputs that it was `given`."""
    owed = [name for name in outputs if name not in given]
    if isinstance(result, Mapping):
        named = dict(result)
        for name in named.keys() - outputs:
            raise InputError(f"it returns '{name}', which is not in expect: {list(outputs)}.")
    else:
        parts = list(by_place(result).values())
        names = outputs if len(parts) == len(outputs) else owed
        named = dict(zip(names, parts, strict=True)) if len(parts) == len(names) else {}
    if missing := [name for name in owed if name not in named]:
        raise InputError(
            f"it neither returns nor asks for {', '.join(missing)}. Return one array, a tuple "
            f"in the order {', '.join(outputs)}, or a dict."
        )
    return named


def as_array(device: Device, name: str, value: Any, float_type: type) -> Array:
    """An array with at least one axis, which may share its memory. `float_type` is for a float."""
    foreign.refuse_unknown(value, name)
    if not is_value(value):
        raise InputError(f"it returns {name} as {type(value).__name__}. Return an array.")
    if isinstance(value, float):
        return np.array([value], float_type)
    array = foreign.plain(device, value) if foreign.kind_of(value) else np.asarray(value)
    return array if array.ndim else array.reshape(1)
