"""Compiles one build to a `Kernel`, through the cache."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from gpubench.compile import cache, compiler_log, notes, nvcc, nvrtc, ptx
from gpubench.compile.dependencies import Dependencies
from gpubench.compile.invoke import KernelCompiler, library_folders
from gpubench.compile.nvcc_kernel import compile_with_nvcc
from gpubench.compile.nvrtc_errors import explain
from gpubench.compile.off_path import folder_of_missing
from gpubench.compile.prelude import headers_taken_as_empty
from gpubench.compile.signature import signature
from gpubench.compile.source.program import DeviceSource, Program, Sources
from gpubench.errors import Failure
from gpubench.findings import building
from gpubench.findings.building import CompilerErrors, HeaderOffPath, NotAKernel, NvccFailsToo
from gpubench.model import Build, Kernel, Status

# nvcc would only find the same, so it is not asked.
_FINAL = (
    building.AssemblerErrors,
    building.RuledOut,
    building.ReplacedDefine,
    building.NeedsTemplateArguments,
    building.Overloaded,
    HeaderOffPath,
    NotAKernel,
)


@dataclass(frozen=True)
class _CachedKernel:
    kernel: Kernel
    dependencies: Dependencies
    # The headers that NVRTC took as empty.
    empty_headers: tuple[str, ...] = ()
    # Empty unless nvcc compiled it.
    nvcc_fingerprint: str = ""


def compile_kernel(build: Build, arch: str) -> Kernel:
    """Raises `Failure` if the build does not compile."""
    if kernel := cached_kernel(build, arch):
        return kernel
    sources = Sources(build)
    started_ns = time.time_ns()
    try:
        compiled = _with_nvrtc(Program(build), arch)
    except Failure as failure:
        if any(map(failure.has, _FINAL)) or not nvcc.find() or nvcc.why_broken():
            raise
        compiled = _with_nvcc(sources, arch, failure)
    if sources.were_steady(compiled.dependencies, since_ns=started_ns):
        cache.save(_entry(sources, arch), compiled)
    return compiled.kernel


def cached_kernel(build: Build, arch: str) -> Kernel | None:
    sources = Sources(build)
    cached: _CachedKernel | None = cache.load(_entry(sources, arch))
    if cached is None or not cached.dependencies.are_unchanged(sources.folder):
        return None
    if cached.nvcc_fingerprint and not (
        nvcc.find() and cached.nvcc_fingerprint == nvcc.fingerprint()
    ):
        return None
    if any(_is_there_now(header, sources) for header in cached.empty_headers):
        return None
    # The experiment, or the cache, may have moved since.
    kernel = cached.kernel
    cubin, ptx_file = cache.kept(kernel.cubin.name), cache.kept(kernel.ptx.name)
    return replace(kernel, build=build, cubin=cubin, ptx=ptx_file) if cubin and ptx_file else None


def _entry(sources: Sources, arch: str) -> Path:
    key = cache.digest(nvrtc.fingerprint(), sources.build.kernel, sources.key(), arch)
    return cache.root() / "kernels" / key


def _is_there_now(header: str, sources: Sources) -> bool:
    """Whether a header that was missing has been installed, or has appeared in the project."""
    folders = library_folders(sources)
    return any((folder / header).is_file() for folder in folders) or bool(
        folder_of_missing(header, sources)
    )


def _with_nvcc(sources: Sources, arch: str, nvrtc_failure: Failure) -> _CachedKernel:
    first = nvrtc_failure.causes[0]
    reason = (
        replace(first.errors[0], source_line="") if isinstance(first, CompilerErrors) else first
    )
    try:
        kernel, dependencies = compile_with_nvcc(sources, arch, str(reason))
    except Failure as nvcc_failure:
        # What stopped NVRTC may be no mistake, and then nvcc has found the real one.
        second = nvcc_failure.causes[0]
        if isinstance(second, CompilerErrors) and _is_elsewhere(second, first):
            raise nvrtc_failure.adding(NvccFailsToo(second.errors)) from None
        raise nvrtc_failure from None
    return _CachedKernel(kernel, dependencies, nvcc_fingerprint=nvcc.fingerprint())


def _is_elsewhere(nvcc_errors: CompilerErrors, nvrtc_finding: object) -> bool:
    """Whether nvcc's first error is on a line that NVRTC has not blamed."""
    blamed = nvrtc_finding.errors if isinstance(nvrtc_finding, CompilerErrors) else ()
    first = nvcc_errors.errors[0]
    return bool(first.line) and all((e.file, e.line) != (first.file, first.line) for e in blamed)


def _with_nvrtc(program: Program, card_arch: str) -> _CachedKernel:
    build, flags, compiler = program.build, program.flags, KernelCompiler(program)
    try:
        source, arch, output = _first_that_compiles(compiler, card_arch)
        empty_headers = _empty_headers(output.log, program)
        if replaced := compiler_log.replaced_define(output.log, program):
            raise Failure(Status.COMPILE_ERROR, replaced)
        symbol = output.symbols[0]
        if symbol not in ptx.kernel_symbols(output.log):
            raise Failure(Status.COMPILE_ERROR, NotAKernel(program.name, build.kernel))
        cubin = cache.keep(output.cubin, ".cubin")
        kernel = ptx.describe(build, symbol, cubin, output.ptx, output.log, flags.recorded(arch))
        variables = dict(kernel.variables)
        parameters, constants = signature(compiler, flags.effective(arch), output, variables)
    except nvrtc.Rejected as rejected:
        _empty_headers(rejected.log, program)
        raise Failure(Status.COMPILE_ERROR, *explain(rejected.log, program)) from None
    all_notes = (
        *flags.notes_for(arch, card_arch),
        *notes.unread_defines(program),
        *notes.misread_literals(program, source),
        *notes.empty_headers(program, empty_headers),
    )
    return _CachedKernel(
        replace(kernel, parameters=parameters, constants=constants, notes=all_notes),
        Dependencies.of(compiler.files_read(), program.folder),
        empty_headers,
    )


def _empty_headers(log: str, sources: Sources) -> tuple[str, ...]:
    """The headers that NVRTC took as empty. Raises `Failure` for one that the user has."""
    headers = headers_taken_as_empty(log)
    for header in headers:
        if folder := folder_of_missing(header, sources):
            raise Failure(Status.COMPILE_ERROR, HeaderOffPath(header, folder))
    return tuple(headers)


def _first_that_compiles(
    compiler: KernelCompiler, arch: str
) -> tuple[DeviceSource, str, nvrtc.Output]:
    """Takes in a heavy library, or an architecture such as sm_90a, only if that is needed."""
    program = compiler.program
    source, specific_arch = program.device_source(), program.flags.specific_arch(arch)
    # Without that architecture, CUTLASS still compiles, but to a trap.
    if specific_arch and source.words & {"cute", "cutlass"}:
        return _first_that_compiles(compiler, specific_arch)
    try:
        options = [*program.flags.effective(arch), "-Xptxas=-v"]
        return source, arch, compiler.compile(source, options)
    except nvrtc.Rejected as rejected:
        if specific_arch and compiler_log.needs_specific_arch(rejected.log):
            return _first_that_compiles(compiler, specific_arch)
        if program.open_libraries():
            return _first_that_compiles(compiler, arch)
        raise
