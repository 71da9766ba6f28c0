"""Calls the variants' `prebuild` functions side by side, before anything is timed.

What such a function builds, it leaves in a cache on disk, where the worker later finds it.
"""

import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event

from filelock import FileLock

from gpubench.child import Child, ChildDied
from gpubench.compile.cache import checksum, digest
from gpubench.config.job import Experiment
from gpubench.devices.pytorch import cpp_extension
from gpubench.errors import Failure
from gpubench.findings.worker import ExtensionErrors, SetUpTimedOut
from gpubench.model import Card, Point, Status, Value
from gpubench.usercode import call_by_name

# nvcc takes about so much memory with PyTorch's headers, and an extension has two files.
_BYTES_A_BUILD = 6 << 30
_POLL_S = 0.2


@dataclass(frozen=True)
class Prebuild:
    """One call of a `prebuild` function."""

    function: str
    arguments: tuple[tuple[str, Value], ...]
    # For the PyTorch extensions of the rows that share this call, and no others.
    folder: Path


def prebuild_of(experiment: Experiment, function: str, asked: Point) -> Prebuild:
    """`asked` has the parameters that the function asks for."""
    files = {
        name: experiment.files[value]
        for name, value in asked.items()
        if isinstance(value, str) and value in experiment.files
    }
    # A file counts by its content, so that a later run finds the build.
    contents = {name: checksum(file.read_bytes()) for name, file in files.items()}
    key = digest(experiment.name, function, {**asked, **contents})
    arguments = {**asked, **{name: str(file) for name, file in files.items()}}
    return Prebuild(function, tuple(arguments.items()), cpp_extension.root() / key)


class Prebuilders:
    """A process for each core. `limit_s` is the most time for one call."""

    def __init__(self, experiment: Experiment, card: Card, limit_s: float | None) -> None:
        self._experiment, self._limit_s = experiment, limit_s
        # Code often builds only if it sees a card, and then for that card.
        self._wrapper = ["env", f"CUDA_VISIBLE_DEVICES={card.uuid}"]
        self._waiting: SimpleQueue[Prebuild] = SimpleQueue()
        self._failures: dict[Prebuild, Failure] = {}
        self._is_stopped = Event()

    def run(self, calls: Collection[Prebuild]) -> dict[Prebuild, Failure]:
        """Returns those that did not compile or end. Other errors are left to the worker."""
        for call in calls:
            self._waiting.put(call)
        memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        count = max(1, min(len(os.sched_getaffinity(0)), memory_bytes // _BYTES_A_BUILD))
        with ThreadPoolExecutor(count) as threads:
            try:
                for future in [threads.submit(self._work) for _ in range(count)]:
                    future.result()
            finally:
                self._is_stopped.set()
        return self._failures

    def _work(self) -> None:
        child = None
        with suppress(Empty):
            while not self._is_stopped.is_set():
                call = self._waiting.get_nowait()
                call.folder.mkdir(parents=True, exist_ok=True)
                # Another job may be building the same.
                with FileLock(call.folder / "prebuild.lock"):
                    cpp_extension.remove_locks(call.folder)
                    child = self._call(child, call)
        if child:
            child.close()

    def _call(self, child: Child | None, call: Prebuild) -> Child | None:
        """Returns the process, if it is fit for another call."""
        try:
            if child is None:
                child = Child(_serve, self._wrapper)
                child.send(self._experiment)
                self._receive(child, None)
            child.send(call)
            is_clean, log = self._receive(child, self._limit_s)
        except ChildDied:
            return None
        except TimeoutError:
            is_clean, log = False, None
            self._failures[call] = Failure(Status.TIMEOUT, SetUpTimedOut(self._limit_s or 0))
        if log:
            self._failures[call] = Failure(Status.COMPILE_ERROR, ExtensionErrors(log))
        if child and not is_clean:
            child.close()
        return child if is_clean else None

    def _receive(self, child: Child, limit_s: float | None) -> tuple[bool, str | None]:
        waited_s = 0.0
        while not child.has_message(_POLL_S):
            waited_s += _POLL_S
            if self._is_stopped.is_set() or (limit_s is not None and waited_s > limit_s):
                raise TimeoutError
        reply: tuple[bool, str | None] = child.receive(None)
        return reply


def _serve(connection: Connection) -> None:
    """Each reply is whether the process is fit for another call, and any failed build's log."""
    experiment: Experiment = connection.recv()
    with experiment.functions() as functions:
        connection.send((True, None))
        while True:
            call: Prebuild = connection.recv()
            cpp_extension.build_in(call.folder)
            try:
                call_by_name(functions[call.function], dict(call.arguments))
            except (Exception, SystemExit) as error:
                connection.send((False, cpp_extension.build_log(error)))
            else:
                connection.send((not cpp_extension.any_loaded(), None))
