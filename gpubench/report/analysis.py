"""Runs the experiment's `analysis.py`. This is the report's only way into a run's code."""

import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from pandas import DataFrame

from gpubench import usercode
from gpubench.case import Analysis
from gpubench.errors import InputError
from gpubench.report.plots.style import house_style, render
from gpubench.report.saved_analysis import Table
from gpubench.store.run import Run


@dataclass(frozen=True)
class Rendered:
    """What an analysis returned, in a form that can be saved."""

    answer: str
    tables: dict[str, Table]
    # Name: its files, by suffix.
    pictures: dict[str, dict[str, bytes]]


def analyse(run: Run, script: Path) -> Rendered:
    """Runs the script and returns what it found. Saves nothing. Raises `InputError` if it fails."""
    with house_style(), usercode.imported(script) as functions:
        if "analyse" not in functions:
            raise InputError(
                "analysis.py has no function analyse(run). Add it, or delete the file."
            )
        try:
            # A copy, as the report goes on to read the same tables.
            return _rendered(functions["analyse"](deepcopy(run)))
        except (Exception, SystemExit) as error:
            raise InputError(usercode.describe(error, script.parent)) from None


def _rendered(analysis: object) -> Rendered:
    if not isinstance(analysis, Analysis):
        raise InputError(
            f"analyse(run) returned {type(analysis).__name__}. "
            "Return gpubench.Analysis(answer, tables, figures)."
        )
    if not isinstance(analysis.answer, str):
        raise InputError(f"Analysis.answer must be text, not {type(analysis.answer).__name__}.")
    tables = _named("tables", analysis.tables, DataFrame)
    figures = _named("figures", analysis.figures, Figure)
    return Rendered(
        analysis.answer.strip(),
        {name: _plain(table) for name, table in tables.items()},
        {name: render(figure) for name, figure in figures.items()},
    )


def _named(field: str, items: object, kind: type) -> dict[str, Any]:
    if not isinstance(items, Mapping) or not all(isinstance(i, kind) for i in items.values()):
        raise InputError(f"Analysis.{field} must be a dict from each name to a {kind.__name__}.")
    return {str(name): item for name, item in items.items()}


def _plain(table: DataFrame) -> Table:
    """The dataframe as JSON values. A meaningful index, like a pivot's, becomes columns."""
    if any(table.index.names) or table.index.inferred_type not in ("integer", "empty"):
        names = [name or "" for name in table.index.names]
        table = table.reset_index(names=names, allow_duplicates=True)
    columns = [
        " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)
        for name in table.columns
    ]
    cells = table.set_axis(range(len(columns)), axis="columns")
    rows = cells.to_json(
        orient="values", date_format="iso", default_handler=str, double_precision=15
    )
    return Table(columns, json.loads(rows))
