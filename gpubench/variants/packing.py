"""Turns named values into the bytes of a kernel's parameters, or says why they do not fit."""

import math
import reprlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpubench.case import TensorMap
from gpubench.devices.arrays import is_array, module_of, number_dtype
from gpubench.devices.tensor_maps import SIZE_BYTES
from gpubench.errors import Failure, suggest
from gpubench.findings.binding import BadArgument
from gpubench.model import CType, Status

_BY_NAMES = "Give a list that names an array for each pointer, such as ['a', 'b'] or [{'x': 'a'}]."


@dataclass
class Binder:
    """Packs values for one launch, and remembers the arrays whose addresses it gave out."""

    values: Mapping[str, Any]
    address: Callable[[Any], int]
    # Puts a table of pointers on the device, and keeps it there.
    upload: Callable[[bytes], Any]
    # Whether numbers may stand for pointers. Only a set-up that runs for each copy knows them.
    takes_addresses: bool = False
    tensor_map: Callable[[TensorMap, Any], bytes] | None = None
    # What messages call the code that takes the values.
    callee: str = "the kernel"
    arrays: dict[str, Any] = field(default_factory=dict)

    def lookup(self, name: str, wanted_by: str) -> Any:
        if name not in self.values:
            raise _invalid(
                f"nothing is named '{name}', which {wanted_by} needs. {suggest(name, self.values)} "
                "Add it in case.py, or map the parameter in the variant's args."
            )
        return self.values[name]

    def pack(self, name: str, value: Any, ctype: CType) -> bytes:
        if isinstance(value, TensorMap):
            return self._map(name, value, ctype)
        if ctype.kind == "pointer":
            return self._pointer(name, value, ctype)
        if ctype.kind == "number":
            return _number(name, value, ctype, self.callee)
        if ctype.kind == "array":
            return self._array(name, value, ctype)
        return self._struct(name, value, ctype)

    def _map(self, name: str, wanted: TensorMap, ctype: CType) -> bytes:
        held = ctype.element if ctype.kind == "pointer" and ctype.element else ctype
        if not self.tensor_map or (held.kind != "void" and held.size_bytes != SIZE_BYTES):
            raise _invalid(
                f"{name} is a TensorMap, but {self.callee} takes {ctype.spelling}. "
                "Declare it as const __grid_constant__ CUtensorMap."
            )
        if not is_array(array := self.lookup(wanted.name, f"the TensorMap {name}")):
            raise _invalid(f"the TensorMap {name} names {wanted.name}, which is no array.")
        self.arrays[wanted.name] = array
        data = self.tensor_map(wanted, array)
        if held is ctype:
            return data
        self.arrays[name] = self.upload(data)
        return np.uint64(self.address(self.arrays[name])).tobytes()

    def _pointer(self, name: str, value: Any, ctype: CType) -> bytes:
        if value is None:
            return bytes(ctype.size_bytes)
        element = ctype.element
        if element and _holds_pointers(element) and isinstance(value, list | tuple) and value:
            table = b"".join(self._part(f"{name}[{i}]", v, element) for i, v in enumerate(value))
            self.arrays[name] = self.upload(table).view(f"V{element.size_bytes}")
            return np.uint64(self.address(self.arrays[name])).tobytes()
        if not is_array(value):
            raise _invalid(
                f"{name} is {reprlib.repr(value)}, but {self.callee} takes {ctype.spelling}. "
                + (_BY_NAMES if element and _holds_pointers(element) else "Give a NumPy array.")
            )
        if not value.flags.c_contiguous:
            raise _invalid(f"{name} is a strided view. Give {self.callee} a contiguous array.")
        check_elements(name, value.dtype, ctype, self.takes_addresses, self.callee)
        self.arrays[name] = value
        return np.uint64(self.address(value)).tobytes()

    def _array(self, name: str, value: Any, ctype: CType) -> bytes:
        assert ctype.element
        length = ctype.size_bytes // ctype.element.size_bytes
        if not isinstance(value, list | tuple | np.ndarray) or len(value) != length:
            raise _invalid(f"{name} is {ctype.spelling}. Give a list of {length} values.")
        return b"".join(self._part(f"{name}[{i}]", v, ctype.element) for i, v in enumerate(value))

    def _part(self, label: str, value: Any, ctype: CType) -> bytes:
        """A member or an element, which may be the name of another value."""
        if isinstance(value, str):
            return self.pack(value, self.lookup(value, label), ctype)
        if ctype.kind == "pointer" and is_array(value):
            raise _invalid(f"{label} is a pointer. Put its array in the case, and name it here.")
        return self.pack(label, value, ctype)

    def _struct(self, name: str, value: Any, ctype: CType) -> bytes:
        names = [member.name for member in ctype.members]
        if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            value = value.reshape(-1)[0]
        if isinstance(value, np.void) and value.dtype.names:
            value = {member: value[member] for member in value.dtype.names}
        elif isinstance(value, complex | np.complexfloating):
            value = (value.real, value.imag)
        # CuTe's tuples nest their numbers, and keep none for what is known at compile time.
        leaves = list(_leaves(ctype, 0))
        flat = value if isinstance(value, list | tuple) else [value]
        if len(flat) == len(leaves) and all(isinstance(each, Real) for each in flat):
            packed = bytearray(ctype.size_bytes)
            for (offset, leaf), each in zip(leaves, flat, strict=True):
                packed[offset : offset + leaf.size_bytes] = self.pack(name, each, leaf)
            return bytes(packed)
        if isinstance(value, list | tuple | np.ndarray) and len(value) == len(names):
            value = dict(zip(names, value, strict=True))
        if not isinstance(value, Mapping) or set(value) != set(names):
            if "CUtensorMap" in ctype.spelling:
                raise _invalid(f"{name} is a CUtensorMap. Return a TensorMap for it from prepare.")
            raise _invalid(
                f"{self.callee} takes {name} as {ctype.spelling}, by value. "
                f"Give a dict with exactly these members: {', '.join(names)}."
            )
        packed = bytearray(ctype.size_bytes)
        for member in ctype.members:
            data = self._part(f"{name}.{member.name}", value[member.name], member.type)
            packed[member.offset_bytes : member.offset_bytes + len(data)] = data
        return bytes(packed)


def _number(name: str, value: Any, ctype: CType, callee: str) -> bytes:
    dtype = number_dtype(ctype.dtype)
    if is_array(value) or not isinstance(value, int | float | np.generic) or _is_not_real(value):
        given = "an array" if is_array(value) else reprlib.repr(value)
        raise _invalid(f"{name} is {given}, but {callee} takes {ctype.spelling}. Give a number.")
    number = int(value) if isinstance(value, Integral) else float(value)
    if dtype.kind in "iub":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if low <= number <= high and number == int(number):
            return np.array(int(number), dtype).tobytes()
        limit = f"whole numbers from {low:,} to {high:,}"
    else:
        info = module_of(ctype.dtype).finfo(dtype)
        smallest, largest = float(info.smallest_subnormal), float(info.max)
        if number == 0 or smallest <= abs(number) <= largest or not abs(number) < math.inf:
            return np.array(float(number), dtype).tobytes()
        limit = f"sizes from {smallest:.3g} to {largest:.3g}"
    raise _invalid(
        f"{name} is {value}, which does not fit {ctype.spelling} ({limit}). "
        "Change the value or the parameter's type."
    )


def _is_not_real(value: Any) -> bool:
    return isinstance(value, np.void | np.character | np.complexfloating)


@cache
def check_elements(
    name: str,
    dtype: np.dtype,
    ctype: CType,
    takes_addresses: bool = False,
    callee: str = "the kernel",
) -> None:
    """Refuses an array whose elements are not what the pointer, or C array, holds."""
    element = ctype.element
    while element and element.kind == "array":
        element = element.element
    if element is None or element.kind == "void":
        return
    declared, given = _c_leaves(element), list(_numpy_leaves(dtype, 0))
    if takes_addresses:
        declared = [(at, "uint64" if leaf == "pointer" else leaf) for at, leaf in declared]
    types = {leaf for _, leaf in declared}
    if "pointer" in types:
        raise _invalid(f"{name} is {dtype}, but {callee} takes {ctype.spelling}. {_BY_NAMES}")
    if dtype.names:
        fits = declared == given and dtype.itemsize == element.size_bytes
    else:
        # A plain array may stand for vectors, or for structs of one type.
        fits = types == {given[0][1]}
    if not fits:
        remedy = (
            f"Convert it with .astype('{min(types)}') in case.py, or change {callee}."
            if len(types) == 1
            else f"Give a structured dtype of {element.size_bytes} bytes with (offset, type): "
            f"{declared}."
        )
        raise _invalid(f"{name} is {dtype}, but {callee} takes {ctype.spelling}. {remedy}")


def is_empty(ctype: CType) -> bool:
    """Whether its type says it all, as for a functor or a static CuTe layout."""
    return ctype.kind == "struct" and not any(_leaves(ctype, 0))


def _holds_pointers(ctype: CType) -> bool:
    return any(leaf.kind == "pointer" for _, leaf in _leaves(ctype, 0))


def _c_leaves(ctype: CType) -> list[tuple[int, str]]:
    return [
        (offset, leaf.dtype or ("pointer" if leaf.kind == "pointer" else leaf.spelling))
        for offset, leaf in _leaves(ctype, 0)
    ]


def _leaves(ctype: CType, offset: int) -> Iterator[tuple[int, CType]]:
    if ctype.kind == "array" and ctype.element:
        for start in range(0, ctype.size_bytes, ctype.element.size_bytes):
            yield from _leaves(ctype.element, offset + start)
    elif ctype.kind == "struct":
        for member in ctype.members:
            yield from _leaves(member.type, offset + member.offset_bytes)
    else:
        yield offset, ctype


def _numpy_leaves(dtype: np.dtype, offset: int) -> Iterator[tuple[int, str]]:
    if dtype.fields:
        for member, start, *_ in dtype.fields.values():
            yield from _numpy_leaves(member, offset + start)
    elif dtype.subdtype or dtype.kind == "c":
        part = dtype.base if dtype.subdtype else np.dtype(f"f{dtype.itemsize // 2}")
        for start in range(0, dtype.itemsize, part.itemsize):
            yield from _numpy_leaves(part, offset + start)
    else:
        yield offset, dtype.name


def _invalid(message: str) -> Failure:
    return Failure(Status.INVALID, BadArgument(message))
