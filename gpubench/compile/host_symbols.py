"""Reads a launcher's parameters, and what it can reach, from its shared library."""

import io
import re
import struct
from collections import deque
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, NamedTuple, cast

from elftools.elf.elffile import ELFFile

from gpubench.compile.dwarf import parameters_of, type_of
from gpubench.compile.library import CUBLAS_HANDLES
from gpubench.model import Member

_DW_OP_ADDR = 3
# Symbols of these types are variables.
_STT_OBJECT, _STT_TLS = 1, 6
# The variables of nvcc's stubs, the C++ runtime and our own code.
_NOT_THE_USERS = re.compile(
    r"^(_ZGV|_ZS|_ZNSt|DW\.ref|completed\.|_ZL\d+__|__)|gpubench_|__device_stub__|__nv_|__cuda"
)
# They are large, and no launcher or handle lies in them.
_LIBRARY_NAMESPACES = {b"std", b"__gnu_cxx", b"c10", b"pybind11", b"thrust", b"cub", b"cuda"}


class _Symbol(NamedTuple):
    name: str
    type: int
    section: int
    address: int


class HostSignature(NamedTuple):
    parameters: tuple[Member, ...]
    returns_value: bool


class HostSymbols:
    """The symbols and relocations of a shared library.

    pyelftools would take longer to read these tables than the linker takes to write them.
    """

    def __init__(self, library: bytes) -> None:
        self._elf = cast(Any, ELFFile(io.BytesIO(library)))
        self._symbols = self._table(".symtab", ".strtab")

    def address_of(self, name: str) -> int:
        return next(symbol.address for symbol in self._symbols if symbol.name == name)

    def addresses_of(self, names: Collection[str]) -> list[int]:
        return [symbol.address for symbol in self._symbols if symbol.name in names]

    def imports(self) -> set[str]:
        """The functions of other libraries that the launcher can reach."""
        dynamic = self._table(".dynsym", ".dynstr")
        return {dynamic[symbol].name for _, symbol, _ in self._relocations}

    def has_user_variables(self) -> bool:
        """Whether the linker has kept any global or static variable of the user's code."""
        names = (".data", ".bss", ".tdata", ".tbss")
        writable = {self._elf.get_section_index(name) for name in names}
        return any(
            symbol.type in (_STT_OBJECT, _STT_TLS)
            and symbol.section in writable
            and not _NOT_THE_USERS.search(symbol.name)
            for symbol in self._symbols
        )

    def loaded_size_bytes(self) -> int:
        """How much of the file the loader needs."""
        segments = self._elf.iter_segments("PT_LOAD")
        return max(segment["p_offset"] + segment["p_filesz"] for segment in segments)

    def signature(self, pointer_symbol: str, tensor_types: str) -> HostSignature | None:
        """That of the function that a variable points to, if the debug information has it."""
        pointer = self.address_of(pointer_symbol)
        address = next(addend for place, _, addend in self._relocations if place == pointer)
        if function := self._debug_info.function_at(address):
            function = _origin(function, "abstract_origin")
            parameters = parameters_of(function, on_host=True, tensor_types=tensor_types)
            returns_value = "DW_AT_type" in _origin(function, "specification").attributes
            return HostSignature(tuple(parameters), returns_value)
        return None

    def cublas_handles(self) -> set[str]:
        """The symbols of the user's global cuBLAS handles, by the debug information."""
        addresses = set()
        for entry in self._debug_info.everything():
            place = entry.attributes.get("DW_AT_location")
            if entry.tag != "DW_TAG_variable" or not place or place.form != "DW_FORM_exprloc":
                continue
            # The linker gives the address 0 to a variable that it has dropped.
            address = int.from_bytes(place.value[1:], "little")
            is_kept = place.value[0] == _DW_OP_ADDR and len(place.value) == 9 and address
            if is_kept and type_of(_origin(entry, "specification")).spelling in CUBLAS_HANDLES:
                addresses.add(address)
        found = (s for s in self._symbols if s.address in addresses and s.type == _STT_OBJECT)
        return {symbol.name for symbol in found if "gpubench_" not in symbol.name}

    @cached_property
    def _debug_info(self) -> "_Definitions":
        units = self._elf.get_dwarf_info(relocate_dwarf_sections=False).iter_CUs()
        return _Definitions([unit.get_top_DIE() for unit in units])

    @cached_property
    def _relocations(self) -> list[tuple[int, int, int]]:
        """The place, the dynamic symbol's number and the addend of each."""
        tables = (section.data() for section in self._elf.iter_sections("SHT_RELA"))
        return [entry for table in tables for entry in struct.iter_unpack("<Q4xIq", table)]

    def _table(self, symbols: str, names: str) -> list[_Symbol]:
        strings = self._elf.get_section_by_name(names).data()
        entries = struct.iter_unpack("<IBxHQ8x", self._elf.get_section_by_name(symbols).data())
        return [
            _Symbol(strings[name : strings.index(0, name)].decode(), info & 15, section, address)
            for name, info, section, address in entries
        ]


class _Definitions:
    """The functions and variables in debug information. It is read only as far as needed."""

    def __init__(self, scopes: list[Any]) -> None:
        self._unread = _declarations(deque(scopes))
        self._read: list[Any] = []

    def everything(self) -> Iterator[Any]:
        yield from self._read
        for entry in self._unread:
            self._read.append(entry)
            yield entry

    def function_at(self, address: int) -> Any:
        for entry in self.everything():
            start = entry.attributes.get("DW_AT_low_pc")
            if start and start.value == address:
                return entry
        return None


def _declarations(scopes: deque[Any]) -> Iterator[Any]:
    """The outer scopes come first, since g++ puts most definitions there."""
    while scopes:
        for entry in scopes.popleft().iter_children():
            if entry.tag in ("DW_TAG_subprogram", "DW_TAG_variable"):
                yield entry
            elif entry.tag == "DW_TAG_namespace":
                name = entry.attributes.get("DW_AT_name")
                if not name or name.value not in _LIBRARY_NAMESPACES:
                    scopes.append(entry)


def _origin(entry: Any, link: str) -> Any:
    """The entry that has the names and types, if this one only points to it."""
    name = f"DW_AT_{link}"
    return entry.get_DIE_from_attribute(name) if name in entry.attributes else entry
