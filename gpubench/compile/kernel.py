"""Compiles one build to a `Kernel`, through the cache."""

import re
from dataclasses import replace
from pathlib import Path

from gpubench.compile import cache, nvcc, nvrtc, ptx
from gpubench.compile.diagnostics import misread_literals, unread_defines
from gpubench.compile.flags import NEEDS_SPECIAL
from gpubench.compile.invoke import invoke
from gpubench.compile.nvcc_kernel import compile_with_nvcc
from gpubench.compile.signature import signature
from gpubench.compile.source.program import DeviceSource, Program, Sources
from gpubench.errors import Failure
from gpubench.model import Build, Kernel, Status

# No other compiler would take these, so nvcc is not asked.
_FINAL = re.compile(
    r"ptxas:|static assertion failed|#define replaces"
    r"|is a template\.|several kernels|not a __global__"
)


def compile_kernel(build: Build, arch: str) -> Kernel:
    """Raises `Failure` if the build does not compile."""
    if kernel := cached_kernel(build, arch):
        return kernel
    sources, nvcc_used = Sources(build), ""
    try:
        kernel = _compile(Program(build), arch)
    except Failure as failure:
        if _FINAL.search(failure.message) or not nvcc.find() or nvcc.trouble():
            raise
        kernel, nvcc_used = _instead(sources, arch, failure), nvcc.fingerprint()
    if sources.are_all_known:
        cache.save(_entry(sources, arch), (kernel, nvcc_used))
    return kernel


def cached_kernel(build: Build, arch: str) -> Kernel | None:
    kernel, nvcc_used = cache.load(_entry(Sources(build), arch)) or (None, "")
    if kernel is None or (nvcc_used and not (nvcc.find() and nvcc_used == nvcc.fingerprint())):
        return None
    # The experiment, or the cache, may have moved since.
    cubin, text = cache.kept(kernel.cubin.name), cache.kept(kernel.ptx.name)
    return replace(kernel, build=build, cubin=cubin, ptx=text) if cubin and text else None


def _entry(sources: Sources, arch: str) -> Path:
    return cache.root() / "kernels" / cache.digest(nvrtc.fingerprint(), sources.key(), arch)


def _instead(sources: Sources, arch: str, first: Failure) -> Kernel:
    try:
        return compile_with_nvcc(sources, arch, first.message)
    except Failure as second:
        # What stopped NVRTC may be no mistake, and then nvcc has found the real one.
        place = re.match(r".*?:\d+:", second.message)
        if not place or place[0] in first.message:
            raise first from None
        raise Failure(first.status, f"{first}\nnvcc cannot compile it either: {second}") from None


def _first_that_compiles(program: Program, arch: str) -> tuple[DeviceSource, str, nvrtc.Output]:
    """Takes in a heavy library, or the card's special instructions, only if they are needed."""
    source, flags = program.device_source(), program.flags
    special = flags.special_arch(arch)
    # Without them CUTLASS still compiles, but to a trap.
    if special and source.words & {"cute", "cutlass"}:
        return _first_that_compiles(program, special)
    try:
        return source, arch, invoke(program, source, [*flags.effective(arch), "-Xptxas=-v"])
    except Failure as failure:
        if special and NEEDS_SPECIAL.search(failure.message):
            return _first_that_compiles(program, special)
        if program.open_libraries():
            return _first_that_compiles(program, arch)
        raise


def _compile(program: Program, card_arch: str) -> Kernel:
    build, flags = program.build, program.flags
    source, arch, output = _first_that_compiles(program, card_arch)
    symbol = output.symbols[0]
    if symbol not in ptx.kernels(output.log):
        message = f"{build.source.name}: '{build.kernel}' is not a __global__ function with a body."
        raise Failure(Status.COMPILE_ERROR, message)
    cubin = cache.keep(output.cubin, ".cubin")
    kernel = ptx.described(build, symbol, cubin, output.ptx, output.log, flags.recorded(arch))
    parameters, constants = signature(
        program, flags.effective(arch), output, dict(kernel.variables)
    )
    notes = (
        *flags.notes_for(arch, card_arch),
        *unread_defines(program),
        *misread_literals(program, source),
    )
    return replace(kernel, parameters=parameters, constants=constants, notes=notes)
