"""Compiles each of a launcher's files to an object file, with entries for several launchers."""

import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain

from gpubench.compile import launcher_entries as entries
from gpubench.compile.framework import Framework
from gpubench.compile.nvcc_unit import CompiledUnit, Unit, UnitRejected, compile_unit_cached
from gpubench.compile.source.program import Program, Sources, plain_name
from gpubench.compile.source.set_up import SETUP
from gpubench.compile.source.tokens import words
from gpubench.errors import Failure
from gpubench.model import Build

# At -O2, g++ splits and merges functions, and their debug information with them.
_FLAGS = ("-c", "-O1", "-Xcompiler=-fPIC,-ffunction-sections,-fdata-sections")
_DEBUG_INFO = ("-g", "-Xcompiler=-gdwarf-4")
_LANGUAGES = {".c": ".c", ".cpp": ".cpp", ".cc": ".cpp", ".cxx": ".cpp"}
_CUDA_SYNTAX = r"<< <|\b__global__\b"
# What shows, before or after a compile, that device code in one file uses that of another.
_EXTERN_VARIABLE = r"\bextern __(device|constant|managed)__ [^(;]*;|__(device|constant)__ extern"
_NEEDS_DEVICE_LINK = re.compile(r"Unresolved extern function|separate compilation mode")


class Units:
    """A build's source files. Raises `Failure` if one cannot be read."""

    def __init__(self, build: Build, card_arch: str, frameworks: Iterable[Framework]) -> None:
        self.sources = [Sources(replace(unit, kernel="")) for unit in build.units()]
        headers = [header for sources in self.sources for header in sources.other_headers()]
        self.framework = next((each for each in frameworks if each.is_used_by(headers)), None)
        self.card_arch = card_arch
        options = self.sources[0].flags.host_options
        self.is_relocatable = "-rdc=true" in options or "-dc" in options
        if len(self.sources) > 1 and any(each.mentions(_EXTERN_VARIABLE) for each in self.sources):
            self.is_relocatable = True

    @cached_property
    def programs(self) -> dict[Sources, Program]:
        """The declarations of each file. nvcc takes some files that cannot be read here."""
        programs = {}
        for sources in self.sources:
            with suppress(Failure):
                programs[sources] = Program(sources.build)
        return programs

    def home_of(self, launcher: str) -> Sources:
        """The file that defines the launcher, or else one in which a macro may."""
        if len(self.sources) == 1:
            return self.sources[0]
        name = plain_name(launcher)
        candidates = [sources for sources in self.sources if self._language(sources) != ".c"]
        defining = [
            sources
            for sources, program in self.programs.items()
            if sources in candidates
            and any(name in function.names for function in program.host_functions())
        ]
        naming = (sources for sources in candidates if sources.mentions(rf"\b{re.escape(name)}\b"))
        return next(chain(defining, naming, candidates, self.sources))

    def have_cublas_handles(self) -> bool:
        return any(map(_has_cublas_handles, self.sources))

    def compile(self, launchers: Mapping[int, str]) -> list[CompiledUnit]:
        """Side by side. `launchers` has their names, by number. Raises `UnitRejected`."""
        homes = {number: self.home_of(name) for number, name in launchers.items()}
        with_set_up = self._home_of_set_up() or next(iter(homes.values()))
        units = []
        for sources in self.sources:
            own = {number: launchers[number] for number in homes if homes[number] is sources}
            units.append(self._unit(sources, own, has_set_up=sources is with_set_up))
        try:
            with ThreadPoolExecutor(len(units)) as threads:
                return list(threads.map(compile_unit_cached, units))
        except UnitRejected as rejected:
            if self.is_relocatable or not _NEEDS_DEVICE_LINK.search(rejected.log):
                raise
        self.is_relocatable = True
        return self.compile(launchers)

    def _home_of_set_up(self) -> Sources | None:
        """The first file that defines a function which the set-up calls."""
        called = words(self.sources[0].flags.defines.get(SETUP, ""))
        for sources, program in self.programs.items():
            defines_one = any(called & function.names for function in program.host_functions())
            if defines_one and self._language(sources) != ".c":
                return sources
        return None

    def _language(self, sources: Sources) -> str:
        """A lone file is CUDA whatever its name, as is a .cpp file that holds kernels."""
        if len(self.sources) == 1 and not self.framework:
            return ".cu"
        language = _LANGUAGES.get(sources.build.source.suffix, ".cu")
        if language == ".cpp" and sources.mentions(_CUDA_SYNTAX):
            return ".cu"
        return language

    def _unit(self, sources: Sources, launchers: Mapping[int, str], has_set_up: bool) -> Unit:
        language = self._language(sources)
        tools = ("-Xcompiler", "-Xcudafe", "-ccbin")
        flags = [*_FLAGS, *(each for each in sources.flags.host_options if each.startswith(tools))]
        if self.is_relocatable and language == ".cu":
            flags.append("-rdc=true")
        before = after = ""
        if language != ".c":
            after = entries.CUBLAS_WRAPPERS
        if launchers:
            before = entries.BEFORE_SOURCE
            if self.framework:
                after += self.framework.entry_code
            after += entries.entry_code(launchers, self.programs.get(sources))
        if has_set_up:
            after += entries.SET_UP_CODE
        if launchers or _has_cublas_handles(sources):
            flags += _DEBUG_INFO
        return Unit(sources, self.card_arch, before, after, tuple(flags), language, self.framework)


def _has_cublas_handles(sources: Sources) -> bool:
    return sources.mentions(r"\bcublas(Lt)?Handle_t\b")
