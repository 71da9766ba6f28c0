"""Compiles builds side by side, in processes that can be timed out."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory
from typing import Any, Self

from gpubench.child import Child, ChildDied
from gpubench.compile import cache, sass
from gpubench.compile.cpu_time import cpu_time_s
from gpubench.compile.framework import Framework
from gpubench.compile.kernel import cached_kernel, compile_kernel
from gpubench.compile.launcher import cached_libraries, compile_libraries
from gpubench.compile.library import Library
from gpubench.compile.nvrtc import fingerprint
from gpubench.errors import Failure, InputError
from gpubench.findings.building import BuildStalled, BuildTooLong, CompilerCrashed
from gpubench.model import Build, Kernel, Status

# A container often sees far more cores than it may use, and every process must load NVRTC.
_MAX_PROCESSES = 16
_MOST_READ_AHEAD = 128
# nvcc reads a whole file, which takes minutes with PyTorch's or CUTLASS's headers. So each of a
# launcher's files may take this many times `timeout_s`.
_LAUNCHER_TIME_FACTOR = 10
# Each instance of a template has kernels of its own, so more of them are better built side by side.
_MOST_TEMPLATES_A_BUILD = 8
_POLL_S = 1.0
# A build is reported once it has taken so long, and then again at these intervals.
_FIRST_REPORT_S, _REPORT_INTERVAL_S = 3, 30
_Libraries = dict[Build, Library | Failure]


class CompilePool:
    """One thread for each core, first come first served. Each starts its process on first need.

    If `many` builds are expected, all start as soon as one is not in the cache. `report` is given
    a line of text about each long build, now and then.
    """

    def __init__(
        self,
        arch: str,
        timeout_s: float,
        many: bool = False,
        report: Callable[[str], None] | None = None,
    ) -> None:
        # Once here, rather than by all the threads at the same time.
        fingerprint()
        # The kernels' files must last as long as the job that has this pool.
        self._held = ExitStack()
        self._held.enter_context(cache.in_use())
        # A compiler that is killed cannot tidy up after itself.
        self._scratch = self._held.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        self._arch, self._timeout_s, self._report = arch, timeout_s, report
        count = min(len(os.sched_getaffinity(0)), _MAX_PROCESSES)
        self._threads = ThreadPoolExecutor(count)
        self._early_starts = count - 1 if many else 0
        self._kernels: dict[Build, Future[Kernel]] = {}
        self._libraries: dict[Build, Future[_Libraries]] = {}
        self._not_disassembled: dict[Future[Kernel], None] = {}
        # By thread: its process, and that process's id once it is ready.
        self._children: dict[int, Child] = {}
        self._pids: dict[int, int] = {}
        self._closed = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            self._threads.shutdown(wait=False, cancel_futures=True)
            # Closing a pipe that another thread waits on could leave that thread waiting.
            for pid in self._pids.values():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self._threads.shutdown()
        for child in self._children.values():
            child.close()
        self._held.close()

    def submit(self, build: Build) -> Future[Kernel]:
        with self._lock:
            if build not in self._kernels:
                self._kernels[build] = self._threads.submit(self._compile_kernel, build)
                self._not_disassembled[self._kernels[build]] = None
            return self._kernels[build]

    def __call__(self, build: Build) -> Kernel:
        return self.submit(build).result()

    def start_libraries(self, builds: Iterable[Build], frameworks: Sequence[Framework]) -> None:
        """Starts on launchers. Those that share files, defines and options are built together."""
        with self._lock:
            new = [build for build in dict.fromkeys(builds) if build not in self._libraries]
            for group in _groups(new):
                future = self._threads.submit(self._compile_libraries, group, frameworks)
                self._libraries.update(dict.fromkeys(group, future))

    def library(self, build: Build, frameworks: Sequence[Framework] = ()) -> Library:
        self.start_libraries([build], frameworks)
        result = self._libraries[build].result()[build]
        if isinstance(result, Failure):
            raise result
        return result

    def disassemble(self, kernel: Kernel, along: Iterable[Kernel] = ()) -> str:
        """The kernel's listing. It also starts on those of `along`, and of finished builds."""
        with self._lock:
            finished = [future for future in self._not_disassembled if future.done()]
            del finished[_MOST_READ_AHEAD:]
            for future in finished:
                del self._not_disassembled[future]
        compiled = [
            future.result() for future in finished if not (future.cancelled() or future.exception())
        ]
        return sass.disassemble(kernel, [*along, *compiled])

    def _compile_kernel(self, build: Build) -> Kernel:
        if kernel := cached_kernel(build, self._arch):
            return kernel
        work = partial(compile_kernel, build, self._arch)
        return self._run(work, build, build.kernel, self._timeout_s)

    def _compile_libraries(
        self, builds: Sequence[Build], frameworks: Sequence[Framework]
    ) -> _Libraries:
        results: _Libraries = {**cached_libraries(builds, self._arch, frameworks)}
        if missing := [build for build in builds if build not in results]:
            work = partial(compile_libraries, missing, self._arch, frameworks)
            what = missing[0].kernel if len(missing) == 1 else f"{len(missing)} launchers"
            limit_s = self._timeout_s * _LAUNCHER_TIME_FACTOR * len(missing[0].units())
            try:
                results |= self._run(work, missing[0], what, limit_s)
            except Failure as failure:
                results |= dict.fromkeys(missing, failure)
        return results

    def _run(self, work: Callable[[], Any], build: Build, what: str, limit_s: float) -> Any:
        """Does the work in this thread's process, which may use so much CPU time."""
        with self._lock:
            while self._early_starts and not self._closed:
                self._early_starts -= 1
                self._threads.submit(self._child)
        files = ", ".join(unit.source.name for unit in build.units())
        try:
            child = self._child()
            child.send(work)
            self._wait(child, files, what, limit_s)
            reply = child.receive(None)
        except ChildDied as error:
            self._end_child()
            raise Failure(Status.COMPILE_ERROR, CompilerCrashed(files, str(error))) from None
        except Failure:
            self._end_child()
            raise
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _wait(self, child: Child, files: str, what: str, limit_s: float) -> None:
        """Raises `Failure` once the build has used up its CPU time, or has stopped using any."""
        started = last_worked = time.monotonic()
        # Most builds are done before there is a reason to look.
        if child.has_message(min(_POLL_S, limit_s)):
            return
        try:
            group = os.getpgid(self._pids[threading.get_ident()])
        except ProcessLookupError:
            return
        first_cpu_s = last_cpu_s = cpu_time_s(group)
        report_at_s = _FIRST_REPORT_S
        while not child.has_message(min(_POLL_S, limit_s)):
            now, cpu_s = time.monotonic(), cpu_time_s(group)
            if cpu_s != last_cpu_s:
                last_worked, last_cpu_s = now, cpu_s
            if cpu_s - first_cpu_s > limit_s:
                raise Failure(Status.TIMEOUT, BuildTooLong(files, limit_s))
            if now - last_worked > self._timeout_s:
                raise Failure(Status.TIMEOUT, BuildStalled(files, self._timeout_s))
            if self._report and now - started > report_at_s:
                self._report(f"Building {what} from {files}: {now - started:.0f} s so far.")
                report_at_s += _REPORT_INTERVAL_S

    def _end_child(self) -> None:
        with self._lock:
            child = self._children.pop(threading.get_ident())
            self._pids.pop(threading.get_ident(), None)
        child.close()

    def _child(self) -> Child:
        """This thread's process, ready for work, so that starting it counts against no build."""
        thread = threading.get_ident()
        pid = self._pids.get(thread)
        if pid is None and not self._closed:
            self._children[thread] = Child(_serve, ["env", f"TMPDIR={self._scratch}"])
            pid = self._children[thread].receive(None)
        with self._lock:
            if pid is None or self._closed:
                raise CancelledError
            self._pids[thread] = pid
        return self._children[thread]


def _groups(builds: Iterable[Build]) -> Iterator[list[Build]]:
    """The launchers that are built together."""
    by_settings: dict[Build, list[Build]] = {}
    for build in builds:
        by_settings.setdefault(replace(build, kernel=""), []).append(build)
    for alike in by_settings.values():
        templates = [build for build in alike if "<" in build.kernel]
        plain = [build for build in alike if build not in templates]
        yield plain + templates[:_MOST_TEMPLATES_A_BUILD]
        for start in range(_MOST_TEMPLATES_A_BUILD, len(templates), _MOST_TEMPLATES_A_BUILD):
            yield templates[start : start + _MOST_TEMPLATES_A_BUILD]


def _serve(connection: Connection) -> None:
    # The worker must not wait for a core while it has the card.
    os.nice(5)
    fingerprint()
    connection.send(os.getpid())
    while True:
        work = connection.recv()
        try:
            connection.send(work())
        except (Failure, InputError) as error:
            connection.send(error)
