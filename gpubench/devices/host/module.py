"""A kernel's library in memory: its entry, and where its variables lie."""

import ctypes
import re
from functools import cache, cached_property
from io import BytesIO
from pathlib import Path
from typing import cast

from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from gpubench.compile.symbols import demangled, scoped_name
from gpubench.devices.host import toolchain
from gpubench.devices.host.abi import Region, Space
from gpubench.devices.host.source_lines import SourceLines
from gpubench.devices.host.unsupported import cannot_run

_SHARED_ORIGIN = "gpubench_shared_origin"
# The compiler's own variables, which say that a static one has been initialised.
_INITIALISED_FLAG = re.compile("_ZGV|__tls_guard")


@cache
def load_runtime(path: Path) -> ctypes.CDLL:
    runtime = ctypes.CDLL(str(path))
    runtime.gpubench_launch.restype = ctypes.c_bool
    return runtime


class Module:
    def __init__(self, path: Path) -> None:
        self.runtime = load_runtime(toolchain.runtime())
        try:
            self._library = ctypes.CDLL(str(path))
        except OSError as error:
            raise cannot_run(str(error).removeprefix(f"{path}: ")) from None
        self._library.gpubench_find_shared.restype = ctypes.c_void_p
        self._elf = ELFFile(BytesIO(path.read_bytes()))
        table = cast(SymbolTableSection, self._elf.get_section_by_name(".symtab"))
        symbols = list(table.iter_symbols())
        offsets = {symbol.name: symbol["st_value"] for symbol in symbols}
        self.entry = ctypes.cast(self._library.gpubench_entry, ctypes.c_void_p).value or 0
        self._base = self.entry - offsets["gpubench_entry"]
        self._shared_origin = offsets[_SHARED_ORIGIN]
        self._variables = [s for s in symbols if s["st_size"] and s.name != _SHARED_ORIGIN]
        # By the address at which a thread's own `__shared__` variables start.
        self._static_shared: dict[int, list[Region]] = {}

    @cached_property
    def variables(self) -> list[Region]:
        """The `__device__` and `__constant__` variables."""
        return self._regions("STT_OBJECT", self._base, Space.GLOBAL)

    def variable(self, symbol: str) -> tuple[int, int] | None:
        """The address and the bytes of the variable that has this symbol on a GPU, if just one."""
        name = scoped_name(symbol)
        objects = [s for s in self._variables if s["st_info"]["type"] == "STT_OBJECT"]
        # The two compilers mangle a static variable differently, and a template's instances alike.
        found = [s for s in objects if s.name == symbol]
        found = found or [s for s in objects if scoped_name(s.name) == name]
        return (self._base + found[0]["st_value"], found[0]["st_size"]) if len(found) == 1 else None

    def shared_memory(self, dynamic_bytes: int) -> list[Region]:
        """Where the `__shared__` variables lie for the calling thread."""
        base = self._library.gpubench_find_shared() - self._shared_origin
        if base not in self._static_shared:
            self._static_shared[base] = self._regions("STT_TLS", base, Space.SHARED)
        dynamic = ctypes.addressof(ctypes.c_char.in_dll(self.runtime, "gpubench_dynamic_shared"))
        dynamic_region = Region(b"(dynamic)", dynamic, dynamic_bytes, 0, Space.SHARED)
        return [*self._static_shared[base], dynamic_region]

    @cached_property
    def read_only(self) -> list[Region]:
        """The parts of the library that hold data with no name, such as strings."""
        return [
            Region(b"", self._base + segment["p_vaddr"], segment["p_memsz"], 0, Space.UNWATCHED)
            for segment in self._elf.iter_segments()
            if not segment["p_flags"] & P_FLAGS.PF_W
        ]

    def _regions(self, kind: str, base: int, space: Space) -> list[Region]:
        return [
            Region(
                name=_plain_name(symbol.name),
                base=base + symbol["st_value"],
                size_bytes=symbol["st_size"],
                space=Space.UNWATCHED if _INITIALISED_FLAG.match(symbol.name) else space,
            )
            for symbol in self._variables
            if symbol["st_info"]["type"] == kind
        ]

    @cached_property
    def source_lines(self) -> SourceLines:
        return SourceLines(self._elf.get_dwarf_info(), self._base)


@cache
def _plain_name(symbol: str) -> bytes:
    """A variable's name without its scope: `tile` for `_ZZ5tiledILi32EEvPfE4tile_0`."""
    return demangled(symbol).encode().rpartition(b"::")[2]
