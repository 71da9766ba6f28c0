"""Compiles builds side by side, in processes that can be timed out."""

import os
import signal
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory
from typing import Any, Self

from gpubench.child import Child, ChildDied
from gpubench.compile import cache, sass
from gpubench.compile.kernel import cached_kernel, compile_kernel
from gpubench.compile.launcher import Library, cached_library, compile_library
from gpubench.compile.nvrtc import fingerprint
from gpubench.errors import Failure, InputError
from gpubench.model import Build, Kernel, Status

# A container often sees far more cores than it may use, and every process must load NVRTC.
_MAX_PROCESSES = 16
_MOST_READ_AHEAD = 128
_Step = Callable[[Build, str], Any]


class CompilePool:
    """One thread for each core, first come first served. Each starts its process on first need.

    If `many` builds are expected, all start as soon as one is not in the cache.
    """

    def __init__(self, arch: str, timeout_s: float, many: bool = False) -> None:
        # Once here, rather than by all the threads at the same time.
        fingerprint()
        # The kernels' files must last as long as the job that has this pool.
        self._held = ExitStack()
        self._held.enter_context(cache.in_use())
        # A compiler that is killed cannot tidy up after itself.
        self._scratch = self._held.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        self._arch = arch
        self._timeout_s = timeout_s
        count = min(len(os.sched_getaffinity(0)), _MAX_PROCESSES)
        self._threads = ThreadPoolExecutor(count)
        self._early_starts = count - 1 if many else 0
        self._futures: dict[Build, Future[Kernel]] = {}
        self._unread: dict[Future[Kernel], None] = {}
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
            if build not in self._futures:
                self._futures[build] = self._threads.submit(
                    self._compile, build, cached_kernel, compile_kernel
                )
                self._unread[self._futures[build]] = None
            return self._futures[build]

    def __call__(self, build: Build) -> Kernel:
        return self.submit(build).result()

    def library(self, build: Build) -> Library:
        with self._lock:
            future = self._threads.submit(self._compile, build, cached_library, compile_library)
        return future.result()

    def disassemble(self, kernel: Kernel, along: Iterable[Kernel] = ()) -> str:
        """The kernel's listing. It also starts on those of `along`, and of finished builds."""
        with self._lock:
            finished = [future for future in self._unread if future.done()][:_MOST_READ_AHEAD]
            for future in finished:
                del self._unread[future]
        compiled = [it.result() for it in finished if not (it.cancelled() or it.exception())]
        return sass.disassemble(kernel, [*along, *compiled])

    def _compile(self, build: Build, cached: _Step, make: _Step) -> Any:
        if found := cached(build, self._arch):
            return found
        with self._lock:
            while self._early_starts and not self._closed:
                self._early_starts -= 1
                self._threads.submit(self._child)
        try:
            child = self._child()
            child.send((make, build, self._arch))
            reply = child.receive(self._timeout_s)
        except (TimeoutError, ChildDied) as error:
            with self._lock:
                del self._children[threading.get_ident()]
                self._pids.pop(threading.get_ident(), None)
            if isinstance(error, ChildDied):
                message = f"{build.source.name}: the compiler crashed ({error})."
                raise Failure(Status.COMPILE_ERROR, message) from None
            message = f"Compiling took over {self._timeout_s:g} s. Raise timeout_s to wait longer."
            raise Failure(Status.TIMEOUT, message) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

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


def _serve(connection: Connection) -> None:
    # The worker must not wait for a core while it has the card.
    os.nice(5)
    fingerprint()
    connection.send(os.getpid())
    while True:
        make, build, arch = connection.recv()
        try:
            connection.send(make(build, arch))
        except (Failure, InputError) as error:
            connection.send(error)
