"""Pins the modules that the user's Python imports and the files that it opens, as it does so."""

import inspect
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from gpubench.working_copy import TREE, WorkingCopy, normalized, pin

_GPUBENCH = Path(__file__).parent
_STANDARD_LIBRARY = Path(inspect.__file__).parent
# Python's audit events whose first argument is a file that is about to be read.
_READING_EVENTS = frozenset({"open", "ctypes.dlopen", "sqlite3.connect"})

# The working copies whose code is running.
_watched: list[WorkingCopy] = []
_thread = threading.local()


def is_installed(path: Path) -> bool:
    """Whether the file belongs to Python, to an installed package or to gpubench."""
    in_packages = "site-packages" in path.parts or "dist-packages" in path.parts
    return in_packages or path.is_relative_to(_GPUBENCH) or path.is_relative_to(_STANDARD_LIBRARY)


@contextmanager
def watching(copy: WorkingCopy) -> Iterator[None]:
    """Until the block ends, the user's own modules come from `copy`, and what is read is pinned."""
    _install_audit_hook()
    finder = OwnModuleFinder(copy)
    sys.meta_path.insert(0, finder)
    _watched.append(copy)
    try:
        yield
    finally:
        _watched.remove(copy)
        sys.meta_path.remove(finder)


class OwnModuleFinder:
    """Finds a module as Python would. One from the experiment's repository is then taken from the
    working copy, whether `sys.path` or an editable install leads to it."""

    def __init__(self, copy: WorkingCopy) -> None:
        self._copy = copy
        # In a repeated run, these are known from the start, and their originals may be gone.
        self._import_roots = copy.modules()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._import_roots:
            spec = PathFinder.find_spec(name, [str(self._import_roots[name])])
        else:
            spec = _found_by_python(name, path, target)
        if spec is None or not spec.has_location or not spec.origin:
            return spec
        file = normalized(Path(spec.origin))
        if self._is_in_repository(file):
            file = self._copy.path_of(file)
            spec = spec_from_file_location(name, file)
            self._note_import_root(name, file)
        pin(file)
        return spec

    def _is_in_repository(self, file: Path) -> bool:
        repository = self._copy.repository
        if repository is None or TREE in file.parts or is_installed(file):
            return False
        return file.is_relative_to(repository)

    def _note_import_root(self, name: str, file: Path) -> None:
        parts = name.split(".")
        depth = len(parts) if file.name.startswith("__init__.") else len(parts) - 1
        self._copy.add_module(parts[0], file.parents[depth])


def _found_by_python(
    name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    for finder in sys.meta_path:
        is_ours = isinstance(finder, OwnModuleFinder)
        if not is_ours and hasattr(finder, "find_spec"):
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                return spec
    return None


@cache
def _install_audit_hook() -> None:
    """Once in a process, since Python cannot remove such a hook."""
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _READING_EVENTS or not _watched or getattr(_thread, "is_pinning", False):
        return
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    if is_write or not isinstance(arguments[0], str | bytes | os.PathLike):
        return
    # Pinning opens files too.
    _thread.is_pinning = True
    try:
        # The caller's own `open` reports a file that cannot be read.
        with suppress(OSError, ValueError):
            _pin_opened(Path(os.fsdecode(arguments[0])))
    finally:
        _thread.is_pinning = False


def _pin_opened(opened: Path) -> None:
    path = normalized(opened)
    if TREE in path.parts:
        pin(path)
        return
    for copy in _watched:
        folder = copy.original_of(copy.folder)
        # `Path.resolve()` follows a link out of the working copy, back to the experiment's folder.
        home = folder
        if not opened.is_absolute() and folder.is_relative_to(Path.cwd()):
            home = Path.cwd()
        if path.is_relative_to(home) and _is_data(path, home) and path.is_file():
            copy.pin(copy.path_of(path))
            if not opened.is_absolute():
                copy.set_working_directory(copy.path_of(Path.cwd()))


def _is_data(path: Path, folder: Path) -> bool:
    """False for what libraries keep in an experiment's folder: caches, packages and saved runs."""
    inner = path.relative_to(folder)
    if is_installed(path) or any(part.startswith((".", "__pycache__")) for part in inner.parts):
        return False
    return not any((folder / parent / "results.csv").exists() for parent in inner.parents[:-1])
