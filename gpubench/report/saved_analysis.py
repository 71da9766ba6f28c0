"""`analysis.json`: what the experiment's analysis found, kept so that no reader need run it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from gpubench.errors import InputError
from gpubench.store.folder import replacing

FILE = "analysis.json"


@dataclass(frozen=True)
class Table:
    columns: list[str]
    data: list[list[Any]]

    def __post_init__(self) -> None:
        if any(len(row) != len(self.columns) for row in self.data):
            raise ValueError("a row does not fit the columns")


@dataclass(frozen=True)
class SavedAnalysis:
    answer: str = ""
    tables: dict[str, Table] = field(default_factory=dict)
    # The stem of a figure's files in plots/: its name.
    figures: dict[str, str] = field(default_factory=dict)
    # The same for the standard plots, which stand in where the analysis drew nothing.
    standard_figures: dict[str, str] = field(default_factory=dict)
    # Why the latest analysis failed. The rest is then from the last one that did not.
    error: str = ""

    @property
    def shown(self) -> dict[str, str]:
        """All the figures that the page shows."""
        return self.figures | self.standard_figures

    @classmethod
    def read(cls, folder: Path) -> "SavedAnalysis":
        path = folder / FILE
        if not path.is_file():
            return cls()
        try:
            return TypeAdapter(cls).validate_python(json.loads(path.read_bytes()))
        except ValueError:
            raise InputError(
                f"{path} is damaged. Delete it, then run `gpubench report --analyse`."
            ) from None

    def write(self, folder: Path) -> None:
        with replacing(folder / FILE) as draft:
            draft.write_text(json.dumps(asdict(self), indent=1) + "\n")
