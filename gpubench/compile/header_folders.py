"""The folders in which a build looks for headers, and which of them are the user's own.

A run keeps copies of the user's headers. Those that a relative path reaches keep their place. The
others, as from `CPATH`, lie in `SAVED_HEADERS` in the experiment's copy, with an index.
"""

import json
import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from gpubench.compile import toolkit

SAVED_HEADERS = "gpubench_headers"
INDEX = "index.json"
# The label of the folders that the environment adds. Other labels are absolute paths.
ENVIRONMENT = "environment"
PATH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_FOLDER_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter", "--include-path", "--system-include")
# What marks the root of a conda environment, a Python environment or a CUDA toolkit.
_INSTALLATION_MARKS = ("conda-meta", "pyvenv.cfg", "bin/nvcc")


class Contents(Enum):
    # Saved with the run. For a kernel, their host code is blanked like the source's.
    OWN = auto()
    # The user's copy of CUTLASS: saved with the run, and compiled as it is.
    CUTLASS = auto()
    # A toolkit's, a conda environment's or the system's: not saved.
    INSTALLED = auto()


@dataclass(frozen=True)
class HeaderFolder:
    path: Path
    contents: Contents
    # Its name in the index. Empty if a relative path reaches it, so that it needs none.
    label: str = ""

    def has_own(self, header: str) -> bool:
        """Whether a header in this folder is the user's. Some keep theirs among NVIDIA's."""
        if self.contents is not Contents.OWN:
            return False
        return not ((self.path / "cuda_runtime_api.h").exists() and toolkit.has_header(header))


@dataclass
class Index:
    """What a saved experiment must know of the machine that it came from."""

    # By label, the copies of a folder. All paths are relative to the experiment's folder.
    copies: dict[str, list[str]] = field(default_factory=dict)
    # By header that was not found, a folder where the user has one of that name, or None.
    off_path: dict[str, str | None] = field(default_factory=dict)


def read_index(experiment: Path) -> Index:
    path = experiment / SAVED_HEADERS / INDEX
    return Index(**json.loads(path.read_text())) if path.is_file() else Index()


def header_folders(
    experiment: Path, named: Iterable[str], moved: Mapping[Path, Path] | None = None
) -> list[HeaderFolder]:
    """The folders that options have `named`, then the environment's. Copies come first.

    An absolute folder that lies in a key of `moved` is looked for in its value.
    """
    index = read_index(experiment)

    def copies_of(label: str) -> list[HeaderFolder]:
        return [_relative_folder(experiment, copy) for copy in index.copies.get(label, [])]

    folders = []
    for name in named:
        if name.startswith("/"):
            folders += [*copies_of(name), _absolute_folder(Path(name), name, moved or {})]
        else:
            folders.append(_relative_folder(experiment, name))
    folders += copies_of(ENVIRONMENT)
    for path in _environment_folders():
        folder = _absolute_folder(path, ENVIRONMENT, moved or {})
        # A cluster's modules add the folders of all its libraries, which belong to others.
        if path.is_dir() and path.stat().st_uid != os.getuid():
            folder = replace(folder, contents=Contents.INSTALLED)
        folders.append(folder)
    return folders


def split_off_folders(flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """The include folders that a compiler's flags name, and the other flags."""
    folders, others = [], []
    remaining = iter(flags)
    for flag in remaining:
        if start := next((start for start in _FOLDER_FLAGS if flag.startswith(start)), None):
            folders.append(flag.removeprefix(start).removeprefix("=") or next(remaining, ""))
        else:
            others.append(flag)
    return folders, others


def is_installed(path: Path) -> bool:
    """Whether the path lies in a toolkit, an environment or the system's own folders."""
    system = ("/usr/include", "/usr/lib", "/usr/local/include", f"{sys.prefix}/include")
    if any(map(path.is_relative_to, system)) or {"site-packages", "dist-packages"} & {*path.parts}:
        return True
    # A project may be the root of an environment too, so only the usual folders count.
    roots = (part.parent for part in (path, *path.parents) if part.name in ("include", "targets"))
    return any((root / mark).exists() for root in roots for mark in _INSTALLATION_MARKS)


def _relative_folder(experiment: Path, name: str) -> HeaderFolder:
    path = Path(os.path.normpath(experiment.absolute() / name))
    return HeaderFolder(path, Contents.CUTLASS if _is_cutlass(path) else Contents.OWN)


def _absolute_folder(path: Path, label: str, moved: Mapping[Path, Path]) -> HeaderFolder:
    path = Path(os.path.normpath(path))
    if not _is_cutlass(path) and is_installed(path):
        return HeaderFolder(path, Contents.INSTALLED, label)
    for old, new in moved.items():
        if path.is_relative_to(old):
            path = new / path.relative_to(old)
            break
    return HeaderFolder(path, Contents.CUTLASS if _is_cutlass(path) else Contents.OWN, label)


def _is_cutlass(folder: Path) -> bool:
    return any((folder / "cutlass" / mark).exists() for mark in ("cutlass.h", "util"))


def _environment_folders() -> Iterator[Path]:
    for variable in _FLAG_VARIABLES:
        words = shlex.split(os.environ.get(variable, "").replace("-Xcompiler=", ""))
        folders, _ = split_off_folders([part for word in words for part in word.split(",")])
        yield from (Path(folder).absolute() for folder in folders)
    for variable in PATH_VARIABLES:
        # An empty entry, as `CPATH=new:$CPATH` leaves, is not meant as the working directory.
        entries = os.environ.get(variable, "").split(":")
        yield from (Path(entry).absolute() for entry in entries if entry)
