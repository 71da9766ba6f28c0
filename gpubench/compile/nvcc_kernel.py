"""Compiles a kernel with nvcc, and its whole file as it is, where NVRTC cannot."""

import re
from copy import copy
from dataclasses import replace

from gpubench.compile import cache, notes, ptx
from gpubench.compile.dependencies import Dependencies
from gpubench.compile.nvcc_unit import (
    ENTRY_FILE,
    CompiledUnit,
    Unit,
    UnitRejected,
    compile_unit,
)
from gpubench.compile.signature import (
    NO_LAUNCH_BOUNDS,
    constants_in,
    fillable_symbols,
    without_tuning,
)
from gpubench.compile.source.program import Sources
from gpubench.compile.symbols import stable_symbol
from gpubench.errors import Failure
from gpubench.findings.building import NotAKernel, UnusableName
from gpubench.model import Kernel, Status


def compile_with_nvcc(sources: Sources, card_arch: str, reason: str) -> tuple[Kernel, Dependencies]:
    """`reason` is why NVRTC could not compile it."""
    from gpubench.compile.dwarf import DebugInfo

    build, flags = sources.build, sources.flags
    real = _compile(sources, card_arch, is_debug=False)
    # This build is never run. It has the types, and spells out the kernel's symbol.
    untuned = copy(sources)
    untuned.flags = replace(flags, arch=real.arch, options=without_tuning(flags.options))
    debug = _compile(untuned, card_arch, is_debug=True)
    named = re.search(r"gpubench_kernel = ([\w$]+)", debug.ptx)
    symbols = {stable_symbol(symbol): symbol for symbol in ptx.kernel_symbols(real.log)}
    if not named or not (symbol := symbols.get(stable_symbol(named[1]))):
        raise Failure(Status.COMPILE_ERROR, NotAKernel(sources.name, build.kernel))
    own_ptx, cubin = ptx.without_other_kernels(real.ptx, symbol), cache.keep(real.cubin, ".cubin")
    kernel = ptx.describe(build, symbol, cubin, own_ptx, real.log, flags.recorded(real.arch))
    debug_info = DebugInfo(debug.cubin)
    note = f"nvcc compiled {build.kernel}, since NVRTC could not: {reason}"
    kernel = replace(
        kernel,
        parameters=debug_info.parameters(named[1]),
        constants=constants_in(debug_info, fillable_symbols(own_ptx, dict(kernel.variables))),
        notes=(note, *flags.notes_for(real.arch, card_arch), *notes.unread_defines(sources)),
    )
    return kernel, real.dependencies


def _compile(sources: Sources, card_arch: str, is_debug: bool) -> CompiledUnit:
    name = sources.build.kernel
    pointer = f"void* gpubench_kernel = (void*){name};"
    if is_debug:
        after = f'extern "C" {{ __device__ {pointer} }}'
        unit = Unit(sources, card_arch, NO_LAUNCH_BOUNDS, after, ("-cubin", "-G"))
    else:
        unit = Unit(sources, card_arch, "", f'extern "C" {{ {pointer} }}', ("-cubin",))
    try:
        return compile_unit(unit)
    except UnitRejected as rejected:
        if rejected.errors and rejected.errors[0].file == ENTRY_FILE:
            finding = UnusableName(sources.name, name, rejected.errors[0].text)
            raise Failure(Status.COMPILE_ERROR, finding) from None
        raise rejected.failure() from None
