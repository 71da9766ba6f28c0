"""The record of an unfinished run: one line of JSON for each finished batch.

Lines are only ever appended. One that a kill or a full disk cut short lacks its newline, and so
does not count. A row replaces any earlier one with its key.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gpubench.model import Row
from gpubench.store.row import ResultRow, RowKey


class Entry(NamedTuple):
    # The problem that this batch completes, if it does.
    finished_problem: str | None
    rows: Sequence[Row]
    # By column.
    samples: Mapping[str, Sequence[Any]]


def put_last(rows: dict[RowKey, ResultRow], newer: Iterable[Row]) -> None:
    """Adds the newer rows at the end, and removes any that they replace."""
    for row in map(ResultRow, newer):
        rows.pop(row.key, None)
        rows[row.key] = row


def append(path: Path, entry: Entry) -> list[ResultRow]:
    """Saves the entry. Returns its rows as they will be read: with Python's own numbers."""
    problem, rows, samples = map(_json, entry)
    with path.open("ab") as file:
        file.write(b"[%s, %s, %s]\n" % (problem, rows, samples))
    return list(map(ResultRow, json.loads(rows)))


def read(path: Path) -> Iterator[Entry]:
    with path.open("rb") as file:
        for line in file:
            if not line.endswith(b"\n"):
                return
            yield Entry(*json.loads(line))


def drop_torn_line(path: Path) -> None:
    with path.open("r+b") as file:
        file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))


def _json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, default=_plain).encode(errors="replace")


def _plain(value: Any) -> Any:
    """Converts an array, one of NumPy's scalars, or another kind of number such as a fraction."""
    return value.tolist() if hasattr(value, "tolist") else float(value)
