"""A helper process that can be timed out or crash, and that never outlives its parent.

`multiprocessing` would either fork a process that holds CUDA state, or import the user's
`__main__` a second time.
"""

import ctypes
import math
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from threading import Thread
from typing import Any

from gpubench.errors import InputError

_PR_SET_PDEATHSIG = 1
_WAIT_S = 0.2
_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from gpubench.child import _main; _main()"
# A shell whose input ends when the parent does, even by `kill -9`. It then kills its process group.
_WATCHDOG = "read line; kill -s KILL 0"


class ChildDied(Exception):
    """The process ended. The message says how."""


class Child:
    """Runs `serve(connection)` in a new interpreter, under the command `wrapper` if one is given.

    The process is killed when the thread that started it ends. Whatever it has started, such as
    a pool in `case.py`, is killed with it.
    """

    def __init__(self, serve: Callable[[Connection], None], wrapper: Sequence[str] = ()) -> None:
        if sys.platform != "linux":
            raise InputError(
                "Running needs Linux or WSL2. Here, gpubench can only read saved runs."
            )
        # A group of their own: Ctrl-C reaches the parent alone, and one signal ends them all.
        self._watchdog = subprocess.Popen(
            _WATCHDOG, shell=True, stdin=subprocess.PIPE, process_group=0
        )
        self._connection, theirs = Pipe()
        self._process = subprocess.Popen(
            [*wrapper, sys.executable, "-u", "-c", _BOOT, str(theirs.fileno()), *sys.path],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            process_group=self._watchdog.pid,
        )
        Thread(target=self._hang_up_at_exit, args=[theirs], daemon=True).start()
        self.send(serve)

    def _hang_up_at_exit(self, theirs: Connection) -> None:
        """Closes the child's end of the pipe when it dies. Its forks would keep that end open."""
        with theirs, socket.socket(fileno=os.dup(theirs.fileno())) as end:
            self._process.wait()
            end.shutdown(socket.SHUT_RDWR)

    def send(self, message: object) -> None:
        # A death is reported by the `receive` that follows.
        with suppress(ConnectionError):
            self._connection.send(message)

    def has_message(self, timeout_s: float) -> bool:
        """Waits at most so long until `receive` would not block."""
        # `Connection.poll` makes a whole selector, which costs more than a message does.
        poller = select.poll()
        poller.register(self._connection, select.POLLIN)
        return bool(poller.poll(1e3 * max(timeout_s, 0)))

    def receive(self, timeout_s: float | None) -> Any:
        """The next message. Raises `TimeoutError` or `ChildDied`, with the process gone."""
        deadline = math.inf if timeout_s is None else time.monotonic() + timeout_s
        # In short waits, because a Ctrl-C that lands on another thread does not wake this one.
        while not self.has_message(min(_WAIT_S, deadline - time.monotonic())):
            if time.monotonic() >= deadline:
                self.close()
                raise TimeoutError
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            self.close(grace_s=5)
            code = self._process.returncode
            raise ChildDied(
                f"exit status {code}" if code >= 0 else signal.strsignal(-code)
            ) from None

    def close(self, grace_s: float = 0) -> None:
        """Ends the process, after `grace_s` in which it may leave by itself."""
        self._connection.close()
        if self._watchdog.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace_s)
            with suppress(ProcessLookupError):
                os.killpg(self._watchdog.pid, signal.SIGKILL)
            self._process.wait()
            self._watchdog.communicate()


def _main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # Outside the terminal's foreground group, a print must not stop the process.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    # The user's code may parse these.
    del sys.argv[1:]
    with suppress(EOFError, ConnectionError):
        connection.recv()(connection)
