"""The files that a build has read. Its cache entry holds only while they stay the same."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gpubench import working_copy
from gpubench.compile import cache


@dataclass(frozen=True)
class Dependencies:
    """By file, a value that changes with it.

    A name that is relative to the source's folder goes with a hash of the content, since each run
    has a copy of its own. An absolute name goes with the file's size and date.
    """

    stamps: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, names: Iterable[str], source_folder: Path) -> Self:
        return cls(tuple((name, _stamp(name, source_folder)) for name in sorted(set(names))))

    def are_unchanged(self, source_folder: Path) -> bool:
        return all(_stamp(name, source_folder) == stamp for name, stamp in self.stamps)

    def changed_since(self, time_ns: int, source_folder: Path) -> bool:
        """Whether any of the files was written or replaced since then, even if that was undone."""
        paths = (working_copy.normalized(source_folder / name) for name, _ in self.stamps)
        # What a working copy holds is copied before it is read, and then never changes.
        editable = (path for path in paths if not working_copy.WorkingCopy.around(path))
        try:
            return any(path.stat().st_ctime_ns >= time_ns for path in editable)
        except OSError:
            return True


def _stamp(name: str, source_folder: Path) -> str:
    try:
        if Path(name).is_absolute():
            status = Path(name).stat()
            return f"{status.st_size} {status.st_mtime_ns}"
        path = working_copy.normalized(source_folder / name)
        working_copy.pin(path)
        return cache.checksum(path.read_bytes())
    except OSError:
        return "missing"
