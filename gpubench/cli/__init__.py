"""The `gpubench` command: chooses what to do, and turns the outcome into an exit status."""

import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from gpubench.cli import commands
from gpubench.errors import InputError

_REMEDIES = {
    errno.ENOSPC: "Free some space.",
    errno.EDQUOT: "Free some space.",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An ASCII terminal must not end a finished run at its first µ.
        sys.stdout.reconfigure(errors="replace")
    # Importing pandas and matplotlib makes many objects and little garbage.
    gc.set_threshold(50_000)
    on_sigterm = signal.signal(signal.SIGTERM, _interrupt)
    try:
        return commands.dispatch(words)
    except InputError as error:
        _explain(f"error: {error}", error)
        return 2
    except KeyboardInterrupt as error:
        _explain("interrupted.", error)
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        remedy = _REMEDIES.get(error.errno or 0, "")
        _explain(f"error: {place}{error.strerror or error}. {remedy}".rstrip(), error)
        return 1
    finally:
        signal.signal(signal.SIGTERM, on_sigterm)
        # Spares the interpreter a last garbage collection as it exits.
        gc.freeze()


def _interrupt(*_: object) -> None:
    """SIGTERM ends a run as Ctrl-C does."""
    # `timeout` sends it twice, and the second must not cut the saving short.
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


def _explain(message: str, error: BaseException) -> None:
    print(f"gpubench: {message}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
