"""Sorts a variant's `options`, spelt as for nvcc, by the tool that takes them."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gpubench.compile.header_folders import (
    Contents,
    HeaderFolder,
    header_folders,
    split_off_folders,
)
from gpubench.errors import Failure
from gpubench.findings.building import BadOption
from gpubench.model import Build, Status

_SHORT_NAMES = {
    "define-macro": "D",
    "undefine-macro": "U",
    "include-path": "I",
    "isystem": "I",
    "library-path": "L",
    "library": "l",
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
    "device-c": "dc",
}
# Their value may follow as a word of its own.
_TAKE_A_VALUE = re.compile(
    r"[DUILlOo]|arch|std|X\w+|ccbin|gencode|code|rdc|maxrregcount|ftz|fmad|prec-(div|sqrt)|dopt|x"
    r"|cudart|Werror|include|Ofc|default-stream"
)
# Options that only a launcher's build takes, and options that no build takes.
_FOR_LAUNCHERS = re.compile(r"[Ll]|X(compiler|linker|cudafe)|ccbin|rdc|dc")
_FOR_NO_BUILD = re.compile(
    r"[Oogcx]|gencode|code|cudart|m64|W[\w-]+|pthread|fPIC|fopenmp|keep|res-usage|resource-usage"
    r"|ptx|cubin|default-stream|shared"
)
# Every build allows what these ask for.
_ALWAYS_ON = ("expt-relaxed-constexpr", "expt-extended-lambda", "extended-lambda")
# Defines such as these are meant for CUDA's headers. All others are hidden from those headers.
_FOR_HEADERS = re.compile(r"_.*|NDEBUG|(CUB|CCCL|THRUST|CUDA|LIBCUDACXX|CUTE|CUTLASS)_.*")


@dataclass
class Flags:
    # The build's own and those from `-D`, less those that `-U` took back.
    defines: dict[str, str]
    # In the order of the search.
    folders: list[HeaderFolder] = field(default_factory=list)
    # As given by `-arch`; empty for the device's own.
    arch: str = ""
    # Those that decide the device code, those for a launcher's host code, and those left unused.
    options: list[str] = field(default_factory=list)
    host_options: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def header_defines(self) -> dict[str, str]:
        """The defines that CUDA's headers may see."""
        return {name: value for name, value in self.defines.items() if _FOR_HEADERS.fullmatch(name)}

    @property
    def source_defines(self) -> dict[str, str]:
        """The defines for the user's files alone: `-DT=float` would break CUDA's headers."""
        for_headers = self.header_defines
        return {name: value for name, value in self.defines.items() if name not in for_headers}

    def folders_with(self, contents: Contents) -> list[Path]:
        return [folder.path for folder in self.folders if folder.contents is contents]

    def values_of(self, flag: str) -> list[str]:
        """Those of each `-l`, or of each `-L`."""
        return [option[2:] for option in self.host_options if option.startswith(flag)]

    def effective(self, arch: str, standard: str = "c++17") -> list[str]:
        """The flags that decide the machine code, other than defines. `-arch` is the first."""
        if any(option.startswith("-std=") for option in self.options):
            return [f"-arch={self.arch or arch}", *self.options]
        return [f"-arch={self.arch or arch}", f"-std={standard}", *self.options]

    def recorded(self, arch: str, standard: str = "c++17") -> tuple[str, ...]:
        """The flags as the manifest lists them."""
        defines = [f"-D{name}={value}" for name, value in self.defines.items()]
        return (*self.effective(arch, standard), *defines)

    def specific_arch(self, arch: str) -> str | None:
        """The architecture with instructions such as wgmma, such as sm_90a.

        None if the card has none, or if the user has chosen an architecture.
        """
        number = arch.removeprefix("sm_")
        if number.isdecimal() and int(number) >= 90 and not self.arch:
            return f"{arch}a"
        return None

    def notes_for(self, arch: str, card_arch: str, is_launcher: bool = False) -> list[str]:
        """What the user should know of the flags of a build that was made for `arch`."""
        dropped = self.dropped if is_launcher else [*self.host_options, *self.dropped]
        notes = list(self.notes)
        for option in dropped:
            notes.append(f"{option} was dropped: {_why_dropped(option, is_launcher)}")
        if arch not in (card_arch, self.arch):
            notes.append(f"-arch={arch} was added for instructions that plain {card_arch} lacks.")
        return notes


def read_flags(build: Build, moved: Mapping[Path, Path] | None = None) -> Flags:
    """Raises `Failure` for an option that cannot work. `header_folders` explains `moved`."""
    flags = Flags(dict(build.defines))
    folders: list[str] = []
    for_host_compiler: list[str] = []
    for name, value in _names_and_values(build):
        option = f"-{name}={value}" if value and len(name) > 1 else f"-{name}{value}"
        if name == "D":
            macro, equals, body = value.partition("=")
            flags.defines[macro] = body if equals else "1"
            if dict(build.defines).get(macro) not in (None, flags.defines[macro]):
                flags.notes.append(f"{option} in options replaces the value of {macro} in defines.")
        elif name == "U":
            flags.defines.pop(value, None)
        elif name == "I":
            folders.append(value)
        elif name == "arch":
            flags.arch = "" if value == "native" else value.replace("compute_", "sm_")
        elif name == "Xptxas":
            flags.options += [f"-Xptxas={part}" for part in value.split(",") if part != "-v"]
        elif name == "Xcompiler":
            # nvcc splits this at commas, and the shell that it runs splits it at spaces.
            for_host_compiler += re.findall(r'(?:"[^"]*"|\\.|[^,\s])+', value)
        elif name == "include":
            raise _bad_option(option, "is not supported. Put an #include in the source")
        elif _FOR_LAUNCHERS.fullmatch(name):
            flags.host_options.append(option)
        elif _FOR_NO_BUILD.fullmatch(name):
            flags.dropped.append(option)
        elif name not in _ALWAYS_ON:
            flags.options.append(option)
    more_folders, host_flags = split_off_folders(for_host_compiler)
    if host_flags:
        flags.host_options.append(f"-Xcompiler={','.join(host_flags)}")
    folders += [folder.replace('"', "") for folder in more_folders]
    flags.folders = header_folders(experiment_folder(build.source), folders, moved)
    if "-G" in flags.options:
        flags.notes.append("-G makes a debug build, whose times say little about optimised code.")
    return flags


def experiment_folder(source: Path) -> Path:
    """The folder that relative paths in `options` start from."""
    with_settings = (folder for folder in source.parents if (folder / "experiment.yaml").is_file())
    return next(with_settings, source.parent)


def _why_dropped(option: str, is_launcher: bool) -> str:
    if not option.startswith("-O"):
        return (
            f"it has no use in {'building a launcher' if is_launcher else 'compiling one kernel'}."
        )
    reason = "host code is always built with -O1" if is_launcher else "it affects only host code"
    return f"{reason}. Device code is optimised by default; -Xptxas {option} sets its level."


def _names_and_values(build: Build) -> list[tuple[str, str]]:
    """Each option's short name and its value, whichever of nvcc's spellings it came in."""
    words = iter(word for option in build.options for word in _split(option))
    options = []
    for word in words:
        if not word.startswith("-"):
            raise _bad_option(word, "must start with a dash")
        name, equals, value = word.lstrip("-").partition("=")
        name = _SHORT_NAMES.get(name, name)
        if name not in ("lineinfo", "Ofc") and re.match(r"-[DUILlO].", word):
            name, value = word[1], word[2:].removeprefix("=")
        elif not equals and _TAKE_A_VALUE.fullmatch(name):
            value = next(words, "")
        options.append((name, value))
    return options


def _split(option: str) -> list[str]:
    """The flags in one entry of `options`. A space in a define or a path needs no quotes."""
    if re.match(r"-[DI]\S", option) and " -" not in option:
        return [option]
    try:
        return shlex.split(option)
    except ValueError as error:
        raise _bad_option(option, f"cannot be read: {error}") from None


def _bad_option(option: str, problem: str) -> Failure:
    return Failure(Status.COMPILE_ERROR, BadOption(option, problem))
