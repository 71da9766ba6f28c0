"""A launcher's library in this process. launcher_runtime.h is the other side."""

from __future__ import annotations

import ctypes
import os
import shutil
from collections.abc import Hashable, Mapping
from ctypes import c_bool, c_char_p, c_size_t, c_ssize_t, c_void_p
from enum import IntEnum, auto
from pathlib import Path
from tempfile import NamedTemporaryFile
from weakref import WeakSet

from gpubench.compile.library import CUBLAS_HANDLES, STREAM, Library
from gpubench.errors import Failure
from gpubench.findings import launcher as findings
from gpubench.findings.finding import Finding
from gpubench.model import Member, Status

_MOST_PRINTED = 1000
# For cuBLAS. Launchers can share it, since they use it only on the timer's stream.
_cublas_workspace = c_void_p()


class _CallEnding(IntEnum):
    EXITED = 1
    ABORTED = auto()
    RETURNED_STATUS = auto()
    LEFT_ERROR = auto()
    NOT_CAPTURED = auto()


class Instance:
    """A library as loaded once, with its own global and static variables. It is never unloaded.

    With `first`, it is a further instance for the same row, and shares what it can with that one.
    """

    def __init__(self, library: Library, stream: int, first: Instance | None = None) -> None:
        self._library, self._stream, self._first = library, stream, first
        self.code = code = _open(library)
        code.gpubench_runtime_printed.restype = c_char_p
        code.gpubench_runtime_error.restype = c_char_p
        code.gpubench_runtime_allocations.restype = c_size_t
        code.gpubench_runtime_take_result.restype = c_void_p
        code.gpubench_runtime_peak_bytes.restype = c_size_t
        self._entry = ctypes.cast(code[library.entry_symbol], c_void_p)
        self._origin: int = self._entry.value or 0
        # Kernels at other addresses would find no instruction cache warm, and so run slower.
        offset = 0
        if first and not (library.has_variables or library.writes_symbols):
            offset = first._origin - self._origin
        code.gpubench_runtime_start(
            c_void_p(stream),
            c_bool(library.as_written),
            c_ssize_t(offset),
            ctypes.byref(_cublas_workspace),
        )
        for handle_offset in library.handle_offsets:
            if not (handle := c_void_p.from_address(self._origin + handle_offset)):
                handle.value = self._cublas_handle()
        self._should_print = first is None
        # While any of these lives, so may a graph that uses the launcher's memory.
        self.users: WeakSet[object] = WeakSet()

    def call(self, packed: Mapping[Member, bytes]) -> None:
        """Calls the launcher with the bytes of its `given_parameters`. Raises `Failure`."""
        arguments = [packed.get(each) or self._provided(each) for each in self._library.parameters]
        values = (c_char_p * len(arguments))(*arguments)
        if ending := self.code.gpubench_runtime_run(self._entry, values):
            raise self._failure(_CallEnding(ending))
        if self._should_print:
            self._should_print = False
            print(self._printed(), end="")

    def take_results(self) -> list[int]:
        """The address of each object that a framework's entry code has made of the result."""
        return list(iter(self.code.gpubench_runtime_take_result, None))

    @property
    def holds_memory(self) -> bool:
        return bool(self.code.gpubench_runtime_allocations())

    @property
    def peak_bytes(self) -> int:
        """The most that its latest call had from `cudaMalloc` at one time."""
        return self.code.gpubench_runtime_peak_bytes()

    def _provided(self, parameter: Member) -> bytes:
        if parameter.type.spelling == STREAM:
            return bytes(c_void_p(self._stream))
        if parameter.type.spelling in CUBLAS_HANDLES:
            return bytes(c_void_p(self._cublas_handle()))
        return bytes(parameter.type.size_bytes)

    def _cublas_handle(self) -> int:
        if self._first:
            return self._first._cublas_handle()
        self.code.gpubench_runtime_cublas.restype = c_void_p
        if handle := self.code.gpubench_runtime_cublas():
            return handle
        raise Failure(Status.INVALID, findings.NoCublasHandle())

    def _printed(self) -> str:
        return self.code.gpubench_runtime_printed().decode(errors="replace")

    def _failure(self, ending: _CallEnding) -> Failure:
        name, code = self._library.build.kernel, self.code.gpubench_runtime_code()
        status = Status.INVALID
        causes: list[Finding]
        match ending:
            case _CallEnding.EXITED:
                status, causes = Status.CRASHED, [findings.LauncherExited(name, code)]
            case _CallEnding.ABORTED:
                status, causes = Status.CRASHED, [findings.LauncherAborted(name)]
            case _CallEnding.RETURNED_STATUS:
                causes = [findings.LauncherReturnedError(name, code)]
            case _CallEnding.LEFT_ERROR:
                error = self.code.gpubench_runtime_error().decode()
                causes = [findings.LauncherLeftError(name, error)]
            case _CallEnding.NOT_CAPTURED:
                causes = [findings.LauncherNeedsHost(name)]
        if self._library.unset_globals:
            causes.append(self._library.unset_globals)
        if printed := self._printed().strip()[-_MOST_PRINTED:]:
            causes.append(findings.LauncherPrinted(printed))
        return Failure(status, *causes)


class LoadedLauncher:
    """The instances that serve one row.

    A launcher with state starts afresh for each row, as in a new process. Once it is known to keep
    addresses from its first call, it also gets an instance for each set of addresses.
    """

    def __init__(self, library: Library) -> None:
        self.library = library
        self.keeps_addresses = False
        # By the addresses of the arrays that each was first given.
        self._instances: dict[Hashable, Instance] = {}

    @property
    def first(self) -> Instance | None:
        return next(iter(self._instances.values()), None)

    def instance_for(self, addresses: Hashable, stream: int) -> Instance:
        first = self.first
        if first and not self.keeps_addresses:
            return first
        if addresses not in self._instances:
            instance = _instance(self.library, stream, first)
            instance.users.add(self)
            self._instances[addresses] = instance
        return self._instances[addresses]


# One instance serves every row of a launcher that has no state.
_shared: dict[Path, Instance] = {}
_private: list[Instance] = []


def _instance(library: Library, stream: int, first: Instance | None) -> Instance:
    if first is None:
        _release_unused()
    if library.has_state:
        _private.append(Instance(library, stream, first))
        return _private[-1]
    if library.path not in _shared:
        _shared[library.path] = Instance(library, stream)
    return _shared[library.path]


def _release_unused() -> None:
    """Gives back the device memory of the launchers whose rows are done."""
    for instance in _shared.values():
        if not instance.users:
            instance.code.gpubench_runtime_release_spare()
    for instance in [instance for instance in _private if not instance.users]:
        instance.code.gpubench_runtime_release_all()
        _private.remove(instance)


def _open(library: Library) -> ctypes.CDLL:
    """Loads a copy of the file, since the loader gives each file only one set of variables."""
    with NamedTemporaryFile(dir=_folder_for_copies(library), suffix=".so") as copy:
        shutil.copyfile(library.path, copy.name)
        try:
            if library.calls_driver:
                ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
            return ctypes.CDLL(copy.name)
        except OSError as error:
            cause = str(error).removeprefix(f"{copy.name}: ")
            finding = findings.LibraryNotLoaded(library.build.kernel, cause)
            raise Failure(Status.INVALID, finding) from None


def _folder_for_copies(library: Library) -> Path | None:
    """The cache's, unless it is read-only. Code in /tmp may not be allowed to run."""
    return library.path.parent if os.access(library.path.parent, os.W_OK) else None
