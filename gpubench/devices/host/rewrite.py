"""Turns a kernel's CUDA source into C++ that builds against our own headers."""

import re
from collections.abc import Iterator, Set
from pathlib import Path

from gpubench.compile.flags import read_flags
from gpubench.compile.source.includes import INCLUDED_NAME
from gpubench.compile.source.program import device_source
from gpubench.compile.source.tokens import edit, lex
from gpubench.devices.host.unsupported import cannot_run
from gpubench.model import Build

MAIN = "kernel.cpp"
# A header is included if the kernel uses one of its words, whatever the file includes.
_HEADERS = {
    "gpubench/half.h": r"_*half2?|_*nv_bfloat162?|\w+2(half|bfloat16)\w*|__(half|bfloat16)2\w+",
    "gpubench/fp8.h": r"__nv_fp8_e(4m3|5m2)",
    "gpubench/groups.h": r"cooperative_groups",
    "gpubench/atomic_ref.h": r"atomic_ref|atomic_thread_fence",
    "limits": r"numeric_limits",
    "type_traits": r"is_(same|integral|floating_point|(un)?signed|arithmetic|pointer)(_v)?"
    r"|(enable_if|conditional|decay|common_type|remove_(cv|const|reference)|make_(un)?signed)(_t)?"
    r"|(integral|bool)_constant|(true|false)_type",
    "utility": r"(make_)?(pair|index_sequence|integer_sequence)|declval",
}
_LIBRARIES = {
    "cub": "CUB",
    "thrust": "Thrust",
    "cute": "CuTe",
    "cutlass": "CUTLASS",
    "wmma": "tensor cores (mma.h)",
}
_ASM = re.compile(r"\b(?:asm|__asm|__asm__)\b(?:\s*(?:volatile|__volatile__|__volatile))?(?=\s*\()")
_DYNAMIC_SHARED = re.compile(
    r"\b(?:extern\b(?P<before>[\w ()]*?)\b__shared__|__shared__\s+extern)\b"
    r"(?P<type>[^;\[]*?)\b(?P<name>\w+)\s*\[\s*\](?P<rows>(?:\s*\[[^\]]*\])*)"
)
# A file written for bare NVRTC declares these itself, perhaps as other types of the same size.
_INTEGER_TYPEDEF = re.compile(r"\btypedef\b[\w ]*\b(?:u?int\d+_t|u?int(?:ptr|max)_t|s?size_t) *;")
_ALIGNMENT = re.compile(r"\b(?:__align__|alignas)\s*\((?:[^()]|\([^()]*\))*\)")


def host_files(build: Build) -> dict[str, str]:
    """The files to save side by side, by name. `MAIN` is the one to compile."""
    source = device_source(build)
    files = {str(path): text for path, text in source.headers.items()} | {MAIN: source.text}
    files = {name: _rewritten(text, source.headers.keys()) for name, text in files.items()}
    code = " ".join(files.values())
    for namespace, library in _LIBRARIES.items():
        if namespace in source.words and re.search(rf"\b{namespace}\s*(::|;)", code):
            raise cannot_run(f"it uses {library}")
    defines = read_flags(build).defines
    words = source.words | set(re.findall(r"\w+", build.kernel))
    files[MAIN] = "\n".join(
        [
            *(f"#include <{name}>" for name in _headers_for(words)),
            # Last, so that a define such as T cannot change the headers.
            *(f"#define {name} {value}" for name, value in defines.items()),
            files[MAIN],
            f'#line 1 "<entry>"\nGPUBENCH_ENTRY({build.kernel})\n',
        ]
    )
    return files


def _headers_for(words: Set[str]) -> Iterator[str]:
    return (name for name, own in _HEADERS.items() if any(map(re.compile(own).fullmatch, words)))


def _rewritten(text: str, local_headers: Set[Path]) -> str:
    text = edit(text, _system_includes(text, local_headers))
    text = edit(text, ((*match.span(), "GPUBENCH_ASM") for match in _ASM.finditer(text)))
    text = edit(text, ((*m.span(), _reference(m)) for m in _DYNAMIC_SHARED.finditer(text)))
    text = _INTEGER_TYPEDEF.sub("", text)
    # GCC takes `alignas` only at the start of a declaration.
    return re.sub(rf"\b__shared__([ \t]+)({_ALIGNMENT.pattern})", r"\2\1__shared__", text)


def _system_includes(text: str, local_headers: Set[Path]) -> Iterator[tuple[int, int, str]]:
    for directive in lex(text).directives:
        match = INCLUDED_NAME.match(directive.rest) if directive.name == "include" else None
        if match and Path(match[1] or match[2]) not in local_headers:
            yield directive.start, directive.end, ""


def _reference(match: re.Match[str]) -> str:
    """C++ cannot give arrays of any name and type one address, but it can bind references to it."""
    element = _ALIGNMENT.sub("", f"{match['before'] or ''} {match['type']}")
    name = match["name"]
    memory = f"reinterpret_cast<decltype({name})>(gpubench_dynamic_shared)"
    declaration = f"static {element} (&{name})[]{match['rows']} = {memory}"
    return " ".join(declaration.split())
