"""Reads names, types and layouts from the debug information of a cubin, or of host code."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

from elftools.elf.elffile import ELFFile

from gpubench.compile.library import OPTIONAL_TENSOR, TENSOR
from gpubench.model import CType, Member

_VOID = CType("void", "void", 0)
_BY_ENCODING = {2: "bool", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint", 16: "uint"}
# Classes to the compiler, and numbers to everyone else.
_NUMBER_CLASSES = {
    "__half": "float16",
    "__nv_bfloat16": "bfloat16",
    "__nv_fp8_e4m3": "float8_e4m3fn",
    "__nv_fp8_e5m2": "float8_e5m2",
}
# CUTLASS's, which keep their bits in `storage`. Other code uses these names for types of its own.
_CUTLASS_NUMBERS = {
    "half_t": "float16",
    "bfloat16_t": "bfloat16",
    "tfloat32_t": "float32",
    "float_e4m3_t": "float8_e4m3fn",
    "float_e5m2_t": "float8_e5m2",
}
_CLASS_TAGS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
# Those of `__constant__` and `__device__` variables.
_SPACES = (4, 5)


class DebugInfo:
    def __init__(self, cubin: bytes) -> None:
        # pyelftools knows none of NVIDIA's relocations, and types need none.
        dwarf = ELFFile(io.BytesIO(cubin)).get_dwarf_info(relocate_dwarf_sections=False)
        self._entries = [e for unit in dwarf.iter_CUs() for e in unit.get_top_DIE().iter_children()]

    def parameters(self, symbol: str) -> tuple[Member, ...]:
        """A kernel's parameters. One that has no name gets an empty one."""
        kernel = next(e for e in self._entries if _text(e, "MIPS_linkage_name") == symbol)
        return tuple(parameters_of(kernel))

    def constants(self) -> dict[str, CType]:
        """The type of each `__constant__` and `__device__` variable, by symbol."""
        return {
            _text(entry, "MIPS_linkage_name"): type_of(entry)
            for entry in self._entries
            if entry.tag == "DW_TAG_variable" and _value(entry, "address_class") in _SPACES
        }


def parameters_of(function: Any, on_host: bool = False, tensor_types: str = "") -> Iterator[Member]:
    """`tensor_types` is as in `Framework`."""
    for entry in function.iter_children():
        if entry.tag == "DW_TAG_GNU_formal_parameter_pack":
            packed = parameters_of(entry, on_host, tensor_types)
            yield from (replace(each, name="...") for each in packed)
        elif entry.tag == "DW_TAG_formal_parameter":
            owner = _referred(entry) if on_host else entry
            yield Member(_text(entry, "name"), _tensor_type(owner, tensor_types) or type_of(owner))


def _tensor_type(owner: Any, tensor_types: str) -> CType | None:
    entry = owner.get_DIE_from_attribute("DW_AT_type")
    while entry.tag in ("DW_TAG_typedef", "DW_TAG_const_type") and "DW_AT_type" in entry.attributes:
        entry = entry.get_DIE_from_attribute("DW_AT_type")
    name = _text(entry, "name")
    if not tensor_types or not re.fullmatch(tensor_types, name):
        return None
    spelling = OPTIONAL_TENSOR if name.startswith("optional") else TENSOR
    return CType(spelling, "pointer", 8, element=_VOID)


def _referred(parameter: Any) -> Any:
    """The entry whose type is that of the value to pass. For `const T&`, that type is `T`."""
    entry = parameter
    while "DW_AT_type" in entry.attributes:
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        if entry.tag.endswith("reference_type"):
            return entry
        if entry.tag not in ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_restrict_type"):
            break
    return parameter


def _value(entry: Any, name: str) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return attribute.value if attribute else None


def _text(entry: Any, name: str) -> str:
    return (_value(entry, name) or b"").decode()


def _children(entry: Any, tag: str) -> Iterator[Any]:
    return (child for child in entry.iter_children() if child.tag == f"DW_TAG_{tag}")


def type_of(owner: Any, within: tuple[int, ...] = ()) -> CType:
    """The type of a parameter, variable or member.

    `within` lists the classes being read, since a list node points to its own type.
    """
    if "DW_AT_type" not in owner.attributes:
        return _VOID
    entry = owner.get_DIE_from_attribute("DW_AT_type")
    name, size_bytes = _text(entry, "name"), _value(entry, "byte_size") or 0
    encoding = _value(entry, "encoding")
    if entry.tag in ("DW_TAG_pointer_type", "DW_TAG_reference_type"):
        element = type_of(entry, within)
        return CType(f"{element.spelling}*", "pointer", 8, element=element)
    if entry.tag == "DW_TAG_array_type":
        element = type_of(entry, within)
        counts = list(map(_count, _children(entry, "subrange_type")))
        spelling = element.spelling + "".join(f"[{count}]" for count in counts)
        return CType(spelling, "array", element.size_bytes * prod(counts), element=element)
    if entry.tag == "DW_TAG_base_type" and (size_bytes > 8 or encoding not in _BY_ENCODING):
        # NumPy has no such number.
        return CType("__int128" if "int" in name else name, "void", size_bytes)
    if entry.tag == "DW_TAG_base_type":
        kind = _BY_ENCODING[encoding]
        dtype = "bool" if kind == "bool" else f"{kind}{8 * size_bytes}"
        return CType(name, "number", size_bytes, dtype)
    if entry.tag == "DW_TAG_enumeration_type":
        return CType(name, "number", size_bytes, _enum_dtype(entry, 8 * size_bytes))
    if name in _NUMBER_CLASSES and entry.tag in _CLASS_TAGS:
        return CType(name, "number", size_bytes, _NUMBER_CLASSES[name])
    if entry.tag in _CLASS_TAGS and not size_bytes:
        # The kernel only passes on or casts a pointer to it, so it is as good as void.
        return CType(name, "void", 0)
    if entry.tag in _CLASS_TAGS:
        members = [] if entry.offset in within else [*_members(entry, (*within, entry.offset))]
        if name in _CUTLASS_NUMBERS and [member.name for member in members] == ["storage"]:
            return CType(name, "number", size_bytes, _CUTLASS_NUMBERS[name])
        return CType(name or "struct", "struct", size_bytes, members=tuple(members))
    # A typedef or a qualifier.
    return _VOID if entry.tag == "DW_TAG_subroutine_type" else type_of(entry, within)


def _count(bounds: Any) -> int:
    last = _value(bounds, "upper_bound")
    return _value(bounds, "count") or (last + 1 if isinstance(last, int) else 0)


def _enum_dtype(entry: Any, bits: int) -> str:
    values = [_value(child, "const_value") for child in _children(entry, "enumerator")]
    return f"uint{bits}" if max(values, default=0) >= 2 ** (bits - 1) else f"int{bits}"


def _members(entry: Any, within: tuple[int, ...]) -> Iterator[Member]:
    for child in (*_children(entry, "inheritance"), *_children(entry, "member")):
        if _value(child, "declaration"):
            # A static member.
            continue
        name, ctype = _text(child, "name"), type_of(child, within)
        offset_bytes = _value(child, "data_member_location") or 0
        if not isinstance(offset_bytes, int):
            # DW_OP_plus_uconst, then the offset in base 128.
            digits = enumerate(offset_bytes[1:])
            offset_bytes = sum((digit & 127) << (7 * place) for place, digit in digits)
        if name.startswith("__b_") or not name:
            # A base class, or an anonymous struct or union: its members count as this class's.
            yield from (
                Member(m.name, m.type, offset_bytes + m.offset_bytes) for m in ctype.members
            )
        elif _value(child, "bit_size"):
            # No whole bytes are its own, so no value can be bound to it.
            yield Member(name, CType(f"{ctype.spelling} bit-field", "void", 0), offset_bytes)
        else:
            yield Member(name, ctype, offset_bytes)
