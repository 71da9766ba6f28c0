"""`results.csv`: for people and spreadsheets. gpubench itself never reads it."""

import csv
import io
import shutil
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from math import isnan
from pathlib import Path
from typing import Any

from gpubench.model import Row
from gpubench.store.columns import (
    COUNT_PREFIX,
    COUNTER_PREFIX,
    PARAM_PREFIX,
    RATE_PREFIX,
    RESULTS,
)
from gpubench.store.folder import RESULTS_CSV, UNFINISHED, replacing

_ABSENT = {name: False for name, column in RESULTS.items() if column.dtype == "bool"}
_FORMULA_STARTS = ("=", "+", "-", "@")
_FIGURE_PREFIXES = (COUNT_PREFIX, RATE_PREFIX, COUNTER_PREFIX)


def ordered_columns(names: Iterable[str]) -> list[str]:
    """Every fixed column of the results, with those of `names` in their places."""
    extra = [name for name in dict.fromkeys(names) if name not in RESULTS]
    fixed = list(RESULTS)
    split = fixed.index("knobs") + 1
    params = [name for name in extra if name.startswith(PARAM_PREFIX)]
    figures = [name for prefix in _FIGURE_PREFIXES for name in extra if name.startswith(prefix)]
    return list(dict.fromkeys([*fixed[:split], *params, *fixed[split:], *figures, *extra]))


def csv_bytes(columns: Sequence[str], rows: Iterable[Row]) -> bytes:
    """A whole file. Without the byte order mark, Excel garbles accents."""
    return BOM_UTF8 + _encode([map(_cell, columns)]) + _body(columns, rows)


def _body(columns: Sequence[str], rows: Iterable[Row]) -> bytes:
    """`columns` has every name in the rows, which lack most of them."""
    blank = {name: _ABSENT.get(name) for name in columns}
    cells = ({name: _cell(value) for name, value in row.items()} for row in rows)
    return _encode((blank | given).values() for given in cells)


def _encode(lines: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return None if isinstance(value, float) and isnan(value) else value


class LiveCsv:
    """Keeps a growing `results.csv` whole at every moment, at a constant cost for each row.

    An append can be torn, and a rewrite costs more with every row. So there are two copies, and
    `results.csv` is a link to one. The other is brought up to date, and then the link moves to it.
    """

    def __init__(self, folder: Path, names: Iterable[str], rows: Sequence[Row]) -> None:
        self._path = folder / RESULTS_CSV
        self._shown, self._hidden = (folder / UNFINISHED / f"{copy}.csv" for copy in "ab")
        self._rows = list(rows)
        self._hidden_lacks = b""
        self._rewrite(names)

    def add(self, rows: Sequence[Row]) -> None:
        self._rows += rows
        if set().union(*rows).issubset(self._columns):
            body = _body(self._columns, rows)
            self._show(self._hidden_lacks + body)
            self._hidden_lacks = body
        else:
            self._rewrite(self._columns)

    def _rewrite(self, names: Iterable[str]) -> None:
        self._columns = ordered_columns([*names, *(name for row in self._rows for name in row)])
        self._shown.unlink(missing_ok=True)
        self._hidden.unlink(missing_ok=True)
        self._hidden_lacks = csv_bytes(self._columns, self._rows)
        self._show(self._hidden_lacks)

    def _show(self, lines: bytes) -> None:
        with self._hidden.open("ab") as file:
            file.write(lines)
        with replacing(self._path) as draft:
            try:
                draft.hardlink_to(self._hidden)
            except OSError:  # FAT and some network mounts have no links.
                shutil.copyfile(self._hidden, draft)
        self._shown, self._hidden = self._hidden, self._shown
