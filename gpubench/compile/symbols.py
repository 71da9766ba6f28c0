"""Reads the mangled names that compilers give to C++ functions and variables."""

import ctypes
import re


def stable_symbol(symbol: str) -> str:
    """The symbol without the names of anonymous namespaces, which change from build to build."""
    while found := re.search(r"(\d\d)(?=_GLOBAL__N_|_INTERNAL_)", symbol):
        symbol = symbol[: found.start()] + symbol[found.end() + int(found[1]) :]
    return symbol


def demangled(symbol: str) -> str:
    """The name as C++ spells it."""
    # Plain names such as `f` would be taken for those of types.
    if not symbol.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name = demangle(symbol.encode(), None, None, None)
    return name.decode() if name else symbol


def scoped_name(symbol: str) -> tuple[str, ...]:
    """A variable's namespaces and name, which are the same for every compiler."""
    return stable_parts(symbol)[1:] or (symbol,)


def stable_parts(symbol: str) -> tuple[str, ...]:
    """Any template arguments, the namespaces and the name, less what changes with each build."""
    rest = re.sub(r"^_ZN?", "", symbol)
    parts = []
    while symbol.startswith("_Z") and (length := re.match(r"L?(\d+)", rest)):
        end = length.end() + int(length[1])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    stable = [part for part in parts if not part.startswith(("_INTERNAL_", "_GLOBAL__N_"))]
    # What is left of the symbol holds any template arguments.
    return (rest, *stable) if stable else (symbol,)
