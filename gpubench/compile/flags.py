"""Sorts a variant's `options`, spelt as for nvcc, by what takes them."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from gpubench.errors import Failure
from gpubench.model import Build, Status

_LONG_NAMES = {
    "define-macro": "D",
    "undefine-macro": "U",
    "include-path": "I",
    "isystem": "I",
    "pre-include": "include",
    "gpu-architecture": "arch",
    "ptxas-options": "Xptxas",
    "compiler-options": "Xcompiler",
    "linker-options": "Xlinker",
    "compiler-bindir": "ccbin",
    "generate-code": "gencode",
    "generate-line-info": "lineinfo",
    "device-debug": "G",
    "optimize": "O",
    "Ofast-compile": "Ofc",
    "output-file": "o",
    "relocatable-device-code": "rdc",
}
# Their value may follow as a word of its own.
_TAKE_A_VALUE = re.compile(
    r"[DUILlOo]|arch|std|X\w+|ccbin|gencode|code|rdc|maxrregcount|ftz|fmad|prec-(div|sqrt)|dopt|x"
    r"|cudart|Werror|include|Ofc|default-stream"
)
_HOST_ONLY = re.compile(
    r"[LlOogcx]|X(compiler|linker|cudafe)|ccbin|gencode|code|cudart|m64|W[\w-]+|rdc|dc|pthread"
    r"|fPIC|fopenmp|keep|res-usage|resource-usage|ptx|cubin|default-stream|shared"
)
# Of those, the ones that a launcher's build takes.
_FOR_LAUNCHERS = re.compile(r"[Ll]|X(compiler|linker|cudafe)|ccbin")
# How ptxas, and libcu++, refuse an instruction such as wgmma.
NEEDS_SPECIAL = re.compile(r"not supported on \.target|requires \.target sm_\d+a|SM_\d+a")
# NVRTC's `-default-device` already allows what these ask for.
_IMPLIED = ("expt-relaxed-constexpr", "expt-extended-lambda", "extended-lambda")


@dataclass
class Flags:
    # The build's own and those from `-D`, less those that `-U` took back.
    defines: dict[str, str]
    include_dirs: list[Path] = field(default_factory=list)
    # A copy of CUTLASS that `-I` names. Its headers go to the compiler as they are.
    library_dirs: list[Path] = field(default_factory=list)
    # As given by `-arch`; empty for the device's own.
    arch: str = ""
    options: list[str] = field(default_factory=list)
    # For a launcher's host code, and the others that no device code needs.
    host_options: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def effective(self, arch: str) -> list[str]:
        """The flags that decide the machine code, other than defines."""
        standard = [] if any(o.startswith("-std=") for o in self.options) else ["-std=c++17"]
        return [f"-arch={self.arch or arch}", *standard, *self.options]

    def recorded(self, arch: str) -> tuple[str, ...]:
        return (*self.effective(arch), *(f"-D{n}={v}" for n, v in self.defines.items()))

    def special_arch(self, arch: str) -> str | None:
        """The architecture with instructions such as wgmma, if there is one and we may choose."""
        has_one = arch[3:].isdecimal() and int(arch[3:]) >= 90
        return f"{arch}a" if has_one and not self.arch else None

    def notes_for(self, arch: str, card_arch: str, host: bool = False) -> list[str]:
        """For a build that was made for `arch`, with its host code or without."""
        dropped = self.dropped if host else [*self.host_options, *self.dropped]
        notes = [*self.notes, *(f"{it} was dropped: {_why_dropped(it, host)}" for it in dropped)]
        if arch not in (card_arch, self.arch):
            notes.append(f"-arch={arch} was added for instructions that plain {card_arch} lacks.")
        return notes


def read_flags(build: Build) -> Flags:
    flags = Flags(dict(build.defines))
    for name, value in _options(build):
        spelt = f"-{name}" + (value if len(name) == 1 or not value else f"={value}")
        if name == "D":
            macro, equals, body = value.partition("=")
            flags.defines[macro] = body if equals else "1"
            if dict(build.defines).get(macro) not in (None, flags.defines[macro]):
                flags.notes.append(f"{spelt} in options replaces the value of {macro} in defines.")
        elif name == "U":
            flags.defines.pop(value, None)
        elif name == "I":
            folder = experiment_folder(build.source) / value
            is_cutlass = any((folder / "cutlass" / mark).exists() for mark in ("cutlass.h", "util"))
            (flags.library_dirs if is_cutlass else flags.include_dirs).append(folder)
        elif name == "arch":
            flags.arch = "" if value == "native" else value.replace("compute_", "sm_")
        elif name == "Xptxas":
            flags.options += [f"-Xptxas={part}" for part in value.split(",") if part != "-v"]
        elif name == "include":
            raise Failure(Status.COMPILE_ERROR, f"Replace {spelt} with an #include in the source.")
        elif _HOST_ONLY.fullmatch(name):
            (flags.host_options if _FOR_LAUNCHERS.fullmatch(name) else flags.dropped).append(spelt)
        elif name not in _IMPLIED:
            flags.options.append(spelt)
    if "-G" in flags.options:
        flags.notes.append("-G makes a debug build, whose times say little about optimised code.")
    return flags


def _why_dropped(option: str, host: bool) -> str:
    if not option.startswith("-O"):
        return f"it has no use in {'building a launcher' if host else 'compiling one kernel'}."
    reason = "host code is always built with -O1" if host else "it affects only host code"
    return f"{reason}. Device code is optimised by default; -Xptxas {option} sets its level."


def experiment_folder(source: Path) -> Path:
    """The folder that relative include paths start from."""
    return next((p for p in source.parents if (p / "experiment.yaml").is_file()), source.parent)


def _options(build: Build) -> list[tuple[str, str]]:
    """Each option's short name and its value, whichever of nvcc's spellings it came in."""
    words = iter(word for option in build.options for word in _split(option))
    options = []
    for word in words:
        if not word.startswith("-"):
            raise Failure(Status.COMPILE_ERROR, f"The option '{word}' must start with a dash.")
        name, equals, value = word.lstrip("-").partition("=")
        name = _LONG_NAMES.get(name, name)
        if name not in ("lineinfo", "Ofc") and re.match(r"-[DUILlO].", word):
            name, value = word[1], word[2:].removeprefix("=")
        elif not equals and _TAKE_A_VALUE.fullmatch(name):
            value = next(words, "")
        options.append((name, value))
    return options


def _split(option: str) -> list[str]:
    """One entry may hold several flags. A space in a define or a path needs no quotes."""
    if re.match(r"-[DI]\S", option) and " -" not in option:
        return [option]
    try:
        return shlex.split(option)
    except ValueError as error:
        raise Failure(Status.COMPILE_ERROR, f"Cannot read the option {option}: {error}.") from None
