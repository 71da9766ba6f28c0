"""Finds the user's source line for an address in a kernel's library, from its debug information."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path

from elftools.dwarf.compileunit import CompileUnit
from elftools.dwarf.die import DIE
from elftools.dwarf.dwarfinfo import DWARFInfo

from gpubench.devices.host import toolchain

# By these, a function's code points to its declaration.
_DECLARED_BY = ("DW_AT_abstract_origin", "DW_AT_specification")


class SourceLines:
    """`base` is the address at which the library is loaded."""

    def __init__(self, dwarf: DWARFInfo, base: int) -> None:
        unit = next(dwarf.iter_CUs())
        self._base = base
        # Where one function ends and the next starts, the start must come last.
        table = sorted(_line_table(dwarf, unit), key=lambda entry: (entry[0], bool(entry[1])))
        self._offsets = [offset for offset, _ in table]
        self._lines = [line for _, line in table]
        self._generated = list(_generated_code(unit))

    def innermost(self, return_addresses: Iterable[int]) -> str:
        """`file:line` of the first of these calls that is in code the user wrote, or ""."""
        for address in return_addresses:
            offset = address - self._base
            position = bisect_left(self._offsets, offset) - 1
            is_generated = any(offset in function for function in self._generated)
            if position >= 0 and self._lines[position] and not is_generated:
                return self._lines[position]
        return ""


def _line_table(dwarf: DWARFInfo, unit: CompileUnit) -> Iterator[tuple[int, str]]:
    """The offset at which each line's code starts, with `file:line`, or "" for our own code."""
    program = dwarf.line_program_for_CU(unit)
    assert program
    folders = [b"", *program["include_directory"]]
    files = [
        Path(folders[entry.dir_index].decode(), entry.name.decode())
        for entry in program["file_entry"]
    ]
    for state in (entry.state for entry in program.get_entries() if entry.state):
        file = files[state.file - 1]
        if state.end_sequence or toolchain.FOLDER in file.parents or file.name == "<entry>":
            yield state.address, ""
        else:
            yield state.address, f"{file.name}:{state.line}"


def _generated_code(unit: CompileUnit) -> Iterator[range]:
    """The offsets of functions that the compiler wrote, such as a struct's copy constructor.

    They carry the line of the struct, where the user wants the line that makes the copy.
    """
    for entry in unit.iter_DIEs():
        has_code = entry.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in entry.attributes
        if has_code and _is_generated(entry):
            start = entry.attributes["DW_AT_low_pc"].value
            yield range(start, start + entry.attributes["DW_AT_high_pc"].value)


def _is_generated(function: DIE) -> bool:
    for link in _DECLARED_BY:
        if link in function.attributes:
            return _is_generated(function.get_DIE_from_attribute(link))
    name = function.attributes.get("DW_AT_name")
    # GCC marks a lambda's body in the same way, though the user wrote it.
    is_lambda = name is not None and name.value.startswith(b"operator()")
    is_defaulted = "DW_AT_defaulted" in function.attributes
    return is_defaulted or ("DW_AT_artificial" in function.attributes and not is_lambda)
