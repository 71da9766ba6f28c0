"""The record of an unfinished run: one line of JSON for each finished batch.

Lines are only ever appended. One that a kill or a full disk cut short lacks its newline, and so
does not count. A row replaces any earlier one with its key.
"""

import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gpubench.model import Row
from gpubench.store.columns import ROW_KEY


class Entry(NamedTuple):
    # The problem that this batch completes, if it does.
    key: str | None
    rows: Sequence[Row]
    samples: Mapping[str, Sequence[Any]]

    def update(self, rows: dict[Hashable, Row]) -> None:
        """Puts its rows last, in its own order."""
        for row in self.rows:
            rows.pop(key := tuple(row[name] for name in ROW_KEY), None)
            rows[key] = row


def append(path: Path, entry: Entry) -> Entry:
    """Saves the entry, and returns it as it will be read: with Python's own numbers and text."""
    text = json.dumps(entry, ensure_ascii=False, default=_plain)
    line = f"{text}\n".encode(errors="replace")
    with path.open("ab") as file:
        file.write(line)
    return Entry(*json.loads(line))


def read(path: Path) -> Iterator[Entry]:
    with path.open("rb") as file:
        for line in file:
            if not line.endswith(b"\n"):
                return
            yield Entry(*json.loads(line))


def drop_torn_line(path: Path) -> None:
    with path.open("r+b") as file:
        file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))


def _plain(value: Any) -> Any:
    """An array, one of NumPy's scalars, or another kind of number such as a fraction."""
    return value.tolist() if hasattr(value, "tolist") else float(value)
