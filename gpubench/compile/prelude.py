"""Gives NVRTC the surroundings that nvcc would: standard names, system headers and defines."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path

from gpubench.compile import libraries
from gpubench.compile.flags import Flags
from gpubench.compile.libraries import WIDE
from gpubench.compile.source.includes import INCLUDED_NAME
from gpubench.compile.source.program import DeviceSource
from gpubench.compile.source.tokens import edit, lex

_INTEGERS = {
    "signed char": "int8_t",
    "short": "int16_t",
    "int": "int32_t",
    "long": "int64_t intptr_t intmax_t ssize_t",
    "unsigned char": "uint8_t",
    "unsigned short": "uint16_t ushort",
    "unsigned": "uint32_t uint",
    "unsigned long": "uint64_t uintptr_t uintmax_t ulong",
}
# Names of `std` that CUDA has as globals.
_GLOBALS = (
    r"u?int(8|16|32|64|ptr|max)_t|size_t|ptrdiff_t|printf|memcpy|memset|l{0,2}abs"
    r"|is(nan|inf|finite)|signbit|(a?(sin|cos|tan)h?|atan2|sqrt|cbrt|exp(2|m1)?|log(2|10|1p|b)?|pow"
    r"|hypot|erfc?|[lt]gamma|f(abs|min|max|ma|mod|dim|rexp)|floor|ceil|trunc|l{0,2}(round|rint)"
    r"|nearbyint|copysign|ldexp|modf|remainder|nextafter|scalbn|nan|remquo|ilogb)f?"
)
# Names of `std` that libcu++ has, by header. These are slow to compile, so they come on demand.
_LIBRARY = {
    "limits": r"numeric_limits",
    "type_traits": r"is_\w+|(enable_if|conditional|decay|common_type|underlying_type)(_t)?"
    r"|(remove|add)_(cv|cvref|const|volatile|reference|pointer)(_t)?|make_(un)?signed(_t)?"
    r"|(integral|bool)_constant|(true|false)_type|void_t",
    "utility": r"(make_)?(pair|index_sequence|integer_sequence)|declval|exchange",
    "tuple": r"tuple(_\w+)?|make_tuple|tie|get",
    "array": r"array",
    "complex": r"complex|conj|norm|real|imag|polar",
    "bit": r"bit_(cast|ceil|floor|width)|popcount|count[lr]_(zero|one)|has_single_bit|rot[lr]",
    "functional": r"plus|minus|multiplies|less|greater",
    "numeric": r"gcd|lcm|accumulate",
    "cstddef": r"byte",
    "optional": r"optional|nullopt",
    "span": r"span",
}
_OWN_TENSOR_MAP = re.compile(r"\bCUtensorMap(_st)?\s*[{=]|[^=\s]\s*\bCUtensorMap(_st)?\s*;")
# The start of the error that stands in for a missing "header". Left to itself, NVRTC would look
# in the working directory.
NOT_FOUND = "gpubench cannot find "
# The start of the warning that stands in for a missing <header>, to show whether it is reached.
_TAKEN_AS_EMPTY = "gpubench has no header "


def headers_taken_as_empty(log: str) -> list[str]:
    """The missing <headers> that NVRTC has reached, by its log."""
    return list(dict.fromkeys(re.findall(rf"(?m)directive: {_TAKEN_AS_EMPTY}(.*)$", log)))


def surround(
    source: DeviceSource, flags: Flags, folders: Sequence[Path]
) -> tuple[str, dict[str, str]]:
    """The program for NVRTC, and the headers that it finds in memory before those in `folders`."""
    # Code asks for __NVCC__ to choose its CUDA path. The headers must know that this is NVRTC.
    hidden = {"__NVCC__": "1"} | flags.source_defines
    system = _SystemHeaders(source, folders)
    local = {str(path): system.redirect(text, hidden) for path, text in source.headers.items()}
    text = system.redirect(source.text, hidden)
    parts = [
        '#line 1 "defines"',
        _define(flags.header_defines),
        '#line 1 "prelude"',
        *system.standard_names(),
        '#line 1 "defines"',
        _define(hidden),
        text,
    ]
    return "\n".join(parts), system.headers | local


def _define(defines: Mapping[str, str]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in defines.items())


def _undefine(defines: Mapping[str, str]) -> str:
    return "".join(f"#undef {name.partition('(')[0]}\n" for name in defines)


def _matching(pattern: str, words: Set[str]) -> list[str]:
    return sorted(filter(re.compile(pattern).fullmatch, words))


class _SystemHeaders:
    """Decides what stands in for each header that is not the user's own.

    `hidden` are the defines that such headers must not see.
    """

    def __init__(self, source: DeviceSource, folders: Sequence[Path]) -> None:
        self._source, self._words, self._folders = source, source.words, folders
        self._code = code = " ".join([source.text, *source.headers.values()])
        # A file written for NVRTC may declare the tensor map and the integer types itself.
        if _OWN_TENSOR_MAP.search(code):
            self._words = self._words - {"CUtensorMap", "CUtensorMap_st"}
        own = re.findall(r"\btypedef\b[\w\s]*\b(\w+)\s*;|\busing\s+(\w+)\s*=", code)
        self._own_types = set() if "stdint" in code else {name for pair in own for name in pair}
        # The libraries then keep their own, under other names.
        self._renamed = {n: f"library_{n}" for n in WIDE if not self._own_types.isdisjoint(WIDE)}
        self.headers = {} if self._renamed else dict(libraries.without_integers(folders))
        # The names of `std` that the included libraries use.
        self._needed_by_libraries: set[str] = set()

    def redirect(self, text: str, hidden: Mapping[str, str]) -> str:
        """The text, with each `#include` of such a header led to its stand-in."""
        edits = []
        for directive in lex(text).directives:
            match = INCLUDED_NAME.match(directive.rest) if directive.name == "include" else None
            if match and Path(name := match[1] or match[2]) not in self._source.headers:
                stand_in = self._stand_in(name, hidden, quoted=bool(match[1]))
                self.headers[f"gpubench/{name}"] = stand_in or ""
                line = f"#include <gpubench/{name}>"
                if stand_in is None:
                    line = f"#error {NOT_FOUND}{name}"
                edits.append((directive.start, directive.end, line))
        return edit(text, edits)

    def _stand_in(self, name: str, hidden: Mapping[str, str], quoted: bool) -> str | None:
        """What takes the place of a header, or None if it is simply missing."""
        if not libraries.is_needed(name, self._words):
            return ""
        if name == "cub/cub.cuh" or name.startswith("cub/device/"):
            return "".join(self._shielded(header, hidden) for header in self._cub_parts())
        if self._exists(name):
            return self._shielded(name, hidden)
        if libraries.is_standard(name):
            return ""
        return None if quoted else f"#warning {_TAKEN_AS_EMPTY}{name}\n"

    def _exists(self, header: str) -> bool:
        return any((folder / header).is_file() for folder in self._folders)

    def _cub_parts(self) -> list[str]:
        """The headers for CUB's classes in use. Its umbrella header holds host code."""
        stems = {re.sub(r"(?<=[a-z])(?=[A-Z])", "_", word).lower() for word in self._words}
        parts = ["cub/util_type.cuh", "cub/util_ptx.cuh", "cub/thread/thread_operators.cuh"]
        for folder in self._folders:
            for group in ("thread", "warp", "block", "iterator"):
                found = sorted(folder.glob(f"cub/{group}/*.cuh"))
                parts += [f"cub/{group}/{path.name}" for path in found if path.stem in stems]
        return parts

    def _shielded(self, header: str, hidden: Mapping[str, str]) -> str:
        """Includes one of CUDA's headers, out of reach of defines: `-DT=float` would break it."""
        needs = libraries.needs(header)
        self.headers |= dict.fromkeys(needs.empty.split(), "")
        self._needed_by_libraries.update(needs.std_names.split())
        before = _undefine(hidden) + _define(self._renamed) + needs.before
        return f"{before}#include <{header}>\n{_undefine(self._renamed)}{_define(hidden)}"

    def standard_names(self) -> Iterator[str]:
        """Code that declares what the source expects of the standard headers."""
        for ctype, names in _INTEGERS.items():
            yield from (f"typedef {ctype} {n};" for n in names.split() if n not in self._own_types)
        for header, pattern in libraries.IMPLICIT.items():
            if _matching(pattern, self._words):
                yield self._shielded(header, {})
        yield Path(__file__).with_suffix(".h").read_text()
        words = self._words - self._own_types if "std" in self._words else set()
        yield from self._std_names(words | self._needed_by_libraries)

    def _std_names(self, words: Set[str]) -> Iterator[str]:
        """Code that brings CUDA's versions of these names into the namespace `std`."""
        yield from (f"namespace std {{ using ::{name}; }}" for name in _matching(_GLOBALS, words))
        if "cuda" in words:
            yield from (
                f"namespace cuda::std {{ using ::{n}; }}" for n in self._renamed if n in words
            )
        wanted = self._needed_by_libraries | set(
            re.findall(r"(?<!cuda::)std\s*::\s*(\w+)", self._code)
        )
        if re.search(r"using\s+namespace\s+std\b", self._code):
            wanted |= set(re.findall(r"(?<![\w:.])(\w+)\s*<", self._code))
        for header, pattern in _LIBRARY.items():
            for name in _matching(pattern, wanted & words):
                # A trait's own header compiles in a tenth of the time that all of them take.
                part = f"cuda/std/__{header}/{re.sub('_[tv]$', '', name)}.h"
                is_trait = header == "type_traits" and self._exists(part)
                yield self._shielded(part if is_trait else f"cuda/std/{header}", {})
                yield f"namespace std {{ using ::cuda::std::{name}; }}"
