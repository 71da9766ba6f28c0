"""Builds launchers, each into a shared library of its own, through the cache.

Those that share files, defines and options are compiled together, and only linked one by one.
"""

import os
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from gpubench.compile import cache, notes, nvcc, ptx
from gpubench.compile import launcher_entries as entries
from gpubench.compile.dependencies import Dependencies
from gpubench.compile.framework import Framework
from gpubench.compile.launcher_units import Units
from gpubench.compile.library import DeviceCode, Library
from gpubench.compile.linking import Linked, Linker, own_libraries
from gpubench.compile.nvcc_unit import CompiledUnit, UnitRejected
from gpubench.compile.source.program import Sources, plain_name
from gpubench.compile.source.set_up import SETUP, unset_globals
from gpubench.errors import Failure
from gpubench.findings.building import NotALauncher, UnknownParameters
from gpubench.findings.launcher import UnsetGlobals
from gpubench.model import Build, Status

# With any of these, it may matter which stream is the default, or the host may see a result that
# it has only waited for.
_AS_WRITTEN = re.compile(
    r"(__)?cuda\w*(Managed|Host|StreamCreate|Callback|Elapsed|Query|Graph|Capture|FromPool)\w*"
    # A default stream for each thread renames the runtime's functions, so they are not wrapped.
    r"|cudaStreamSetAttribute|cuda\w+_pt(ds|sz)"
    r"|cudaMemcpy(?!(ToSymbol)?(Async)?$)\w+|cublas[GS]et(Vector|Matrix)\w*|cu(?!TensorMap)[A-Z]\w+"
)
_ALLOCATES_UNSEEN = re.compile(
    r"cudaMalloc(?!(Host|Async)?$)\w+|cuMem(Alloc(?!Host)|Create)\w*|cufft(Make)?Plan\w*"
)
_WRITES_SYMBOLS = re.compile(r"cuda(MemcpyToSymbol|GetSymbolAddress)\w*")


@dataclass(frozen=True)
class _CachedLibrary:
    library: Library
    # For each of its source files.
    dependencies: tuple[Dependencies, ...]
    # The user's own libraries that it was linked with.
    linked_files: Dependencies


def compile_library(build: Build, arch: str, frameworks: Iterable[Framework] = ()) -> Library:
    """`build.kernel` names the launcher. Raises `Failure` if it does not build."""
    result = compile_libraries([build], arch, frameworks)[build]
    if isinstance(result, Failure):
        raise result
    return result


def compile_libraries(
    builds: Sequence[Build], arch: str, frameworks: Iterable[Framework] = ()
) -> dict[Build, Library | Failure]:
    """The builds must differ only in the launcher that they name."""
    try:
        units = Units(builds[0], arch, frameworks)
        results: dict[Build, Library | Failure] = {**_cached(builds, units)}
    except Failure as failure:
        return dict.fromkeys(builds, failure)
    for build in builds:
        if build not in results:
            home = units.home_of(build.kernel)
            if home in units.programs and entries.is_a_kernel(build.kernel, units.programs[home]):
                finding = NotALauncher(home.name, build.kernel)
                results[build] = Failure(Status.COMPILE_ERROR, finding)
    return results | _build([build for build in builds if build not in results], units)


def cached_libraries(
    builds: Sequence[Build], arch: str, frameworks: Iterable[Framework] = ()
) -> dict[Build, Library]:
    """Those that need no build. Raises `Failure` if none could be built."""
    return _cached(builds, Units(builds[0], arch, frameworks))


def _cached(builds: Sequence[Build], units: Units) -> dict[Build, Library]:
    found = {}
    # Launchers that were built together have read the same thousands of headers.
    is_current: dict[object, bool] = {}
    for build in builds:
        cached: _CachedLibrary | None = cache.load(_cache_entry(build, units))
        if cached is None:
            continue
        if (files := (cached.dependencies, cached.linked_files)) not in is_current:
            is_current[files] = _are_unchanged(cached, units.sources)
        if is_current[files] and (library := cached.library.found_again(build)):
            found[build] = library
    return found


def _are_unchanged(cached: _CachedLibrary, all_sources: Sequence[Sources]) -> bool:
    pairs = zip(cached.dependencies, all_sources, strict=True)
    if not all(read.are_unchanged(sources.folder) for read, sources in pairs):
        return False
    return cached.linked_files == _linked_files(all_sources[0])


def _linked_files(sources: Sources) -> Dependencies:
    """A static library's code is copied into the build. A shared one is found again by its path."""
    paths = list(own_libraries(sources))
    names = [sources.portable_name(path) if path.suffix == ".a" else str(path) for path in paths]
    return Dependencies.of(names, sources.folder)


def _cache_entry(build: Build, units: Units) -> Path:
    files = [sources.key() for sources in units.sources]
    setting = nvcc.fingerprint(), nvcc.library("cudart"), units.framework, units.card_arch
    return cache.root() / "kernels" / cache.digest(setting, files, build.kernel)


def _build(builds: Sequence[Build], units: Units) -> dict[Build, Library | Failure]:
    """A launcher that does not compile fails alone, and the others are compiled again."""
    if not builds:
        return {}
    names = dict(enumerate(build.kernel for build in builds))
    try:
        return _link(builds, units, units.compile(names))
    except Failure as failure:
        return dict.fromkeys(builds, failure)
    except UnitRejected as rejected:
        failures = entries.refused_names(rejected, names, units.sources)
        results: dict[Build, Library | Failure] = {builds[n]: failures[n] for n in failures}
        if failures:
            return results | _build([build for build in builds if build not in results], units)
        # The log does not say which launcher has asked for an instance of a template.
        has_templates = any("<" in name for name in names.values())
        if len(builds) > 1 and has_templates and rejected.may_depend_on_instances():
            half = len(builds) // 2
            return _build(builds[:half], units) | _build(builds[half:], units)
        return dict.fromkeys(builds, rejected.failure())


def _link(
    builds: Sequence[Build], units: Units, compiled: Sequence[CompiledUnit]
) -> dict[Build, Library | Failure]:
    main = units.sources[0]
    linked_files = _linked_files(main)
    with TemporaryDirectory() as scratch:
        linker = Linker(main, compiled, units.framework, Path(scratch))
        device_code = _device_code(units, compiled, linker)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
            exports = [[entries.entry_symbol(number)] for number in range(len(builds))]
            libraries = threads.map(linker.link, exports)
            describer = _Describer(builds, units, compiled, device_code, linker)
            results: dict[Build, Library | Failure] = {}
            for number, linked in enumerate(libraries):
                try:
                    linker.refuse_undefined(linked)
                    results[builds[number]] = describer.library(number, linked)
                except Failure as failure:
                    results[builds[number]] = failure
    dependencies = tuple(unit.dependencies for unit in compiled)
    if all(unit.is_steady for unit in compiled) and linked_files == _linked_files(main):
        for build, library in results.items():
            if isinstance(library, Library):
                cached = _CachedLibrary(library, dependencies, linked_files)
                cache.save(_cache_entry(build, units), cached)
    return results


def _device_code(
    units: Units, compiled: Sequence[CompiledUnit], linker: Linker
) -> tuple[DeviceCode, ...]:
    linked_cubin, nvlink_log = linker.link_device_code() if units.is_relocatable else (b"", "")
    standard = units.framework.standard if units.framework else "c++17"
    flags = units.sources[0].flags
    return tuple(
        DeviceCode(
            unit=position,
            cubin=cache.keep(linked_cubin or unit.cubin, ".cubin"),
            ptx=cache.keep(unit.ptx.encode(), ".ptx"),
            log=ptx.with_linked_figures(unit.log, nvlink_log),
            flags=(*flags.recorded(unit.arch, standard), *flags.host_options),
        )
        for position, unit in enumerate(compiled)
        if unit.ptx
    )


class _Describer:
    """Finds out, once for all the launchers of a build, what their `Library` values hold."""

    def __init__(
        self,
        builds: Sequence[Build],
        units: Units,
        compiled: Sequence[CompiledUnit],
        device_code: tuple[DeviceCode, ...],
        linker: Linker,
    ) -> None:
        from gpubench.compile.host_symbols import HostSymbols

        self._builds, self._units, self._device_code = builds, units, device_code
        pointers = [entries.pointer_symbol(number) for number in range(len(builds))]
        everything = HostSymbols(linker.link(pointers, keep_debug_info=True).content)
        tensor_types = units.framework.tensor_types if units.framework else ""
        self._signatures = [everything.signature(pointer, tensor_types) for pointer in pointers]
        self._handles = everything.cublas_handles() if units.have_cublas_handles() else set()
        self._has_variables = any(ptx.variables(unit.ptx) for unit in compiled)
        arch = max(unit.arch for unit in compiled)
        self._notes = [
            *units.sources[0].flags.notes_for(arch, units.card_arch, is_launcher=True),
            *notes.unread_defines(*units.sources, also_read={SETUP, *(b.kernel for b in builds)}),
        ]
        if units.is_relocatable:
            self._notes.append("Device code was built with -rdc=true, and linked across files.")

    def library(self, number: int, linked: Linked) -> Library:
        from gpubench.compile.host_symbols import HostSymbols

        build, symbols = self._builds[number], HostSymbols(linked.content)
        if not (signature := self._signatures[number]):
            raise Failure(Status.COMPILE_ERROR, UnknownParameters(build.kernel))
        imports, entry = symbols.imports(), entries.entry_symbol(number)
        origin = symbols.address_of(entry)
        as_written = any(map(_AS_WRITTEN.fullmatch, imports))
        writes_symbols = any(map(_WRITES_SYMBOLS.fullmatch, imports))
        uses_pool = as_written and "cudaMallocAsync" in imports
        return Library(
            build=build,
            path=cache.keep(linked.content[: symbols.loaded_size_bytes()], ".so"),
            entry_symbol=entry,
            device_code=self._device_code,
            parameters=signature.parameters,
            returns_value=signature.returns_value,
            handle_offsets=tuple(place - origin for place in symbols.addresses_of(self._handles)),
            calls_driver=linked.calls_driver,
            is_extension=self._units.framework is not None,
            has_variables=self._has_variables,
            has_host_state=writes_symbols or symbols.has_user_variables(),
            writes_symbols=writes_symbols,
            as_written=as_written,
            allocates_unseen=uses_pool or any(map(_ALLOCATES_UNSEEN.fullmatch, imports)),
            unset_globals=self._unset_globals(build.kernel),
            notes=tuple(self._notes),
        )

    def _unset_globals(self, launcher: str) -> UnsetGlobals | None:
        program = self._units.programs.get(self._units.home_of(launcher))
        if program is None or SETUP in program.flags.defines:
            return None
        return unset_globals(program, plain_name(launcher))
