"""A profiled row's source lines, with what the profiler counted on each."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

from pydantic import TypeAdapter, ValidationError

from gpubench.errors import InputError
from gpubench.store.folder import COMPILED, replacing

STALL_PREFIX = "stall_"
# Rows are saved from several threads, and those with equal lines share a file and its draft.
_SAVING = Lock()


@dataclass(frozen=True)
class Line:
    # Empty for what belongs to no line of the row's sources.
    file: str
    number: int
    text: str
    # By opcode, then by name.
    counts: dict[str, dict[str, int]]

    def total(self, prefix: str | tuple[str, ...], opcodes: Collection[str] = ()) -> int:
        """The sum of the counts whose names have the prefix, for these opcodes or else for all."""
        return sum(
            count
            for opcode, counts in self.counts.items()
            for name, count in counts.items()
            if name.startswith(prefix) and (not opcodes or opcode in opcodes)
        )


def save(folder: Path, lines: Sequence[Line]) -> str:
    """Returns the file's name in `compiled/`."""
    content = TypeAdapter(Sequence[Line]).dump_json(lines)
    path = folder / COMPILED / f"lines-{hashlib.sha256(content).hexdigest()[:12]}.json"
    path.parent.mkdir(exist_ok=True)
    with _SAVING, replacing(path) as draft:
        draft.write_bytes(content)
    return path.name


def read(path: Path) -> list[Line]:
    try:
        return TypeAdapter(list[Line]).validate_json(path.read_bytes()) if path.is_file() else []
    except ValidationError:
        raise InputError(f"{path} is damaged. Copy it again, or delete it.") from None
