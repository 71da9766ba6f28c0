"""A table of plain text, which Markdown, LaTeX and pytest's summary each write in their own way."""

from collections.abc import Iterable
from dataclasses import dataclass

from gpubench.report.words import printable


@dataclass(frozen=True)
class TextColumn:
    heading: str
    cells: list[str]
    is_numeric: bool = False


@dataclass(frozen=True)
class TextTable:
    caption: str
    columns: list[TextColumn]

    @classmethod
    def of(cls, caption: str, columns: Iterable[TextColumn]) -> "TextTable":
        """Leaves out the empty columns, and puts each cell on one line."""
        kept = [
            TextColumn(
                one_line(column.heading), list(map(one_line, column.cells)), column.is_numeric
            )
            for column in columns
            if any(column.cells)
        ]
        return cls(one_line(caption), kept)

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))
