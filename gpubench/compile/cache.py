"""The folder that keeps compiled files between runs.

Entries appear whole, so processes read and write them without locks. Each has a checksum, and one
that fails it counts as missing. A file's date is that of its last use.
"""

import hashlib
import os
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gpubench.errors import InputError

_DEFAULT_LIMIT_MIB = 1024
# The least time between prunings, and for which any use protects an entry: machines that share
# the folder may disagree on the time.
_RECENT_S = 600
_DIGITS = 32
# GPUBENCH_CACHE may name a folder that holds other things too, so only these are ever deleted.
_NAME = "[0-9a-f]" * _DIGITS
_ENTRIES = (
    *(f"{kind}/{_NAME}*" for kind in ("code", "kernels", "listings", "signatures")),
    f"host/{_NAME}/*",
)


def root() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("GPUBENCH_CACHE") or Path(home, "gpubench")).expanduser().absolute()


def limit_mib() -> int:
    text = os.environ.get("GPUBENCH_CACHE_MIB") or str(_DEFAULT_LIMIT_MIB)
    if not text.isdecimal():
        raise InputError(f"GPUBENCH_CACHE_MIB is '{text}'. Give a whole number, such as 4096.")
    return int(text)


def digest(*parts: object) -> str:
    """A file name for values whose `repr` is the same in every process."""
    return checksum(repr(parts).encode())


def save(entry: Path, value: object) -> None:
    content = pickle.dumps(value)
    _write(entry, checksum(content).encode() + content)


def load(entry: Path) -> Any:
    """What `save` was given, or None if the entry is missing or damaged."""
    saved = _read(entry)
    expected, content = saved[:_DIGITS], saved[_DIGITS:]
    return pickle.loads(content) if expected == checksum(content).encode() else None


def keep(content: bytes, suffix: str) -> Path:
    """Saves a file under the hash of its content: CuPy remembers modules by their path."""
    path = root() / "code" / (checksum(content) + suffix)
    _write(path, content)
    return path


def kept(name: str) -> Path | None:
    """The file that `keep` gave this name, unless it is missing or damaged."""
    path = root() / "code" / name
    return path if checksum(_read(path)) == path.stem else None


def built(entry: Path, suffix: str, build: Callable[[], bytes]) -> Path:
    """The file that `build` makes. Without a sound copy, one caller builds while others wait."""

    def saved() -> Path | None:
        name = load(entry)
        return kept(name) if name else None

    if path := saved():
        return path
    lock = FileLock(entry.with_suffix(".lock"))
    with _writing():
        held = lock.acquire()
    with held:
        if not (path := saved()):
            path = keep(build(), suffix)
            save(entry, path.name)
        return path


@contextmanager
def in_use() -> Iterator[None]:
    """Prunes the cache. Until the block ends, no process deletes what is used from now on."""
    limit_bytes, jobs = limit_mib() << 20, root() / "jobs"
    with ExitStack() as stack:
        # A cache that is read-only still serves what it has, and the first write reports it.
        with suppress(OSError), FileLock(jobs / "pruning.lock"):
            mark = jobs / f"{int(time.time())}-{os.urandom(8).hex()}.running"
            stack.enter_context(FileLock(mark))
            stack.callback(mark.unlink, missing_ok=True)
            pruned = jobs / "pruned"
            if not pruned.exists() or abs(time.time() - pruned.stat().st_mtime) > _RECENT_S:
                pruned.touch()
                _prune(limit_bytes, used_before=min(_starts(jobs), default=0) - _RECENT_S)
        yield


def _starts(jobs: Path) -> Iterator[int]:
    """When each running job began. One that was killed has left its mark, but not its lock."""
    for mark in jobs.glob("*-*.running"):
        try:
            with FileLock(mark, blocking=False):
                mark.unlink(missing_ok=True)
        except (Timeout, PermissionError):
            yield int(mark.name.partition("-")[0])


def _prune(limit_bytes: int, used_before: float) -> None:
    """Deletes the files that have gone unused the longest."""
    files = []
    for path in (path for pattern in _ENTRIES for path in root().glob(pattern)):
        with suppress(FileNotFoundError):
            status = path.stat()
            # Most entries are far smaller than the disk block that they take.
            files.append((status.st_mtime, max(status.st_size, 512 * status.st_blocks), path))
    excess_bytes = sum(size_bytes for _, size_bytes, _ in files) - limit_bytes
    for used, size_bytes, path in sorted(files):
        if excess_bytes <= 0 or used >= used_before:
            return
        with suppress(FileNotFoundError):
            # A running job may have used it since.
            if path.stat().st_mtime == used:
                path.unlink()
                excess_bytes -= size_bytes


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGITS]


def _read(path: Path) -> bytes:
    """The file's content, or nothing. This counts as a use."""
    with suppress(OSError):
        os.utime(path)
    try:
        return path.read_bytes()
    except OSError:
        return b""


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to the compile cache in {root()}: {error.strerror}. "
            "Make room there, or set GPUBENCH_CACHE to another folder."
        ) from None


def _write(path: Path, content: bytes) -> None:
    """Makes the file appear whole or not at all, with any folders that it needs."""
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}.tmp")
    with _writing():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
