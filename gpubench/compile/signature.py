"""Learns a kernel's parameters, and the variables that can be filled, from the compiler.

Only debug information has their names and layouts, so this takes a second compile, never run.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from gpubench.compile import cache, nvrtc
from gpubench.compile.invoke import KernelCompiler
from gpubench.compile.symbols import scoped_name, stable_parts
from gpubench.model import Constant, Member

if TYPE_CHECKING:
    from gpubench.compile.dwarf import DebugInfo

_LANES = ("char", "short", "int", "long", "longlong", "float", "double")
_CUDA_TYPES = [
    *map("".join, product(("", "u"), _LANES, "1234")),
    *("__half", "__half2", "__nv_bfloat16", "__nv_bfloat162"),
]
# The symbol of a function type that has only built-in types, CUDA's own, and pointers to them.
_PLAIN_TYPES = re.compile(
    r"_Z13gpubench_typeIF(?:[PKVa-y]|S\d*_|{})*EE".format(
        "|".join(f"{len(name)}{name}" for name in _CUDA_TYPES)
    )
)
# These change the code and no type, and may erase the debug information or clash with it.
_TUNING = ("-Xptxas", "-dopt", "-maxrregcount", "-lineinfo", "-G", "-Ofc", "-Ofast-compile")
# Unoptimised functions may need more registers than a kernel's bounds allow.
NO_LAUNCH_BOUNDS = "".join(
    f"#undef {n}\n#define {n}(...)\n" for n in ("__launch_bounds__", "__maxnreg__")
)


def signature(
    compiler: KernelCompiler, options: Sequence[str], output: nvrtc.Output, variables: Iterable[str]
) -> tuple[tuple[Member, ...], tuple[Constant, ...]]:
    """The kernel's parameters, and its variables that a case can fill.

    `output` is the real compile, with these options. `variables` are its `__device__` ones.
    """
    program = compiler.program
    constants = fillable_symbols(output.ptx, variables)
    names, types = program.parameter_names(), output.symbols[1]
    is_plain = _PLAIN_TYPES.fullmatch(types)
    # No define can change a plain type unseen, so kernels with the same names and types share.
    can_share = names is not None and not constants and is_plain
    entry = cache.root() / "signatures" / cache.digest(nvrtc.fingerprint(), names, types)
    if can_share and (parameters := cache.load(entry)) is not None:
        return parameters, ()

    from gpubench.compile.dwarf import DebugInfo

    options = without_tuning(options)
    wanted = {name for symbol in constants for name in scoped_name(symbol)}
    # A struct behind a pointer is described only if the body uses it. But a debug build of a body
    # that uses CuTe takes minutes.
    heavy = program.device_source().words & {"cute", "cutlass"} if not is_plain else set()
    source = program.outline(wanted | heavy) if is_plain or heavy else program.device_source()
    source = replace(source, text=NO_LAUNCH_BOUNDS + source.text)
    debug = compiler.compile(source, [*options, "-G", "-rdc=true"])
    info = DebugInfo(debug.cubin)
    parameters = info.parameters(debug.symbols[0])
    if can_share and [parameter.name for parameter in parameters] == names:
        cache.save(entry, parameters)
    return parameters, constants_in(info, constants)


def without_tuning(options: Iterable[str]) -> list[str]:
    return [option for option in options if not option.startswith(_TUNING)]


def fillable_symbols(ptx: str, variables: Iterable[str]) -> list[str]:
    """The `__constant__` variables that are read, and the `variables` with no initialiser."""
    initialised = re.findall(r"\.global [^;(]*?([\w$]+)(?:\[\d*\])? =", ptx)
    return _constants_read(ptx) + [symbol for symbol in variables if symbol not in initialised]


def constants_in(info: DebugInfo, symbols: Iterable[str]) -> tuple[Constant, ...]:
    ctypes = {stable_parts(symbol): ctype for symbol, ctype in info.constants().items()}
    found = [symbol for symbol in symbols if stable_parts(symbol) in ctypes]
    return tuple(Constant(stable_parts(s)[-1], s, ctypes[stable_parts(s)]) for s in found)


def _constants_read(ptx: str) -> list[str]:
    declared = re.findall(r"^(?:\.\w+ )?\.const .*?([\w$]+)(?:\[\d*\])?(?: =|;)", ptx, re.MULTILINE)
    return [s for s in declared if len(re.findall(rf"(?<![\w$.%]){re.escape(s)}\b", ptx)) > 1]
