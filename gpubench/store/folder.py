"""The names in a run's folder, and the safe ways to write there."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpubench.errors import InputError

MANIFEST = "manifest.json"
RESULTS_CSV = "results.csv"
RESULTS_PARQUET = "results.parquet"
SAMPLES_PARQUET = "samples.parquet"
SOURCE = "source"
# Holds a copy of each experiment that this one builds on.
BASES = "bases"
DATA = "data"
# Holds each source file that the config names by an absolute path, with its headers.
OUTSIDE = "outside"
# Holds `source/`, `bases/` and `outside/` as the revision of `against=` has them.
AGAINST = "against"
COMPILED = "compiled"
HYDRA = ".hydra"
# Holds the working files, and goes when the run is complete.
UNFINISHED = ".unfinished"
JOURNAL = f"{UNFINISHED}/journal.jsonl"
_LOCK = ".lock"


def inside(folder: Path, name: str) -> Path:
    """The path that a saved run calls `name`. Runs are passed around, so it may not lead out."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(
            f"{folder} refers to '{name}', which lies outside it. Use an unedited copy of the run."
        )
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` whole, or not at all."""
    draft = path.with_name(f".{path.name}.draft")
    # A draft that a killed run left may be a hard link, which must not be written through.
    draft.unlink(missing_ok=True)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Makes this process the folder's only writer. The claim ends if the process is killed."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another gpubench process is writing to {folder}. Wait for it to end, or stop it."
        ) from None
    try:
        yield
    finally:
        (folder / _LOCK).unlink(missing_ok=True)
        lock.release()
