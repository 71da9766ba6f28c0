"""The tables in LaTeX: ASCII only, and needing no package."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator

from gpubench.exports import publication
from gpubench.exports.entries import SavedRun
from gpubench.exports.text_table import TextColumn, TextTable

# A float cannot break across pages, and LaTeX cuts off one that is too tall.
_MOST_LINES = 44
# How many characters of small type fit on a line of the article class.
_LINE_WIDTH = 80
_COLUMN_GAP = 2
_NARROWEST_COLUMN = 10

_COMMANDS = {
    **{char: "\\" + char for char in "#$%&_{}"},
    # These would join their neighbours in a ligature, or be read as a part of the last line's \\.
    **{char: f"{{{char}}}" for char in "[]*'"},
    "-": "-{}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "µ": r"$\mu$",
    "×": r"$\times$",
    "·": r"$\cdot$",
    "±": r"$\pm$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "→": r"$\to$",
    "²": "$^2$",
    "³": "$^3$",
    "…": r"\ldots{}",
    "–": "--{}",
    "—": "---{}",
    "’": "{'}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
}
_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho
    varsigma sigma tau upsilon phi chi psi omega"""
# Omicron has no command.
_COMMANDS |= {
    chr(code): "o" if name == "-" else f"$\\{name}$"
    for code, name in enumerate(_GREEK.split(), start=ord("α"))
}
# By combining character.
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def latex(saved: SavedRun) -> str:
    title = publication.title(saved)
    if not title.endswith(("?", ".", "!")):
        title += "."
    floats = []
    for table in publication.tables(saved):
        caption = f"{title} {table.caption}. {publication.conditions(saved)}"
        widths = _widths(table.columns)
        floats += [_float(table, widths, rows, caption) for rows in _pages(table, widths)]
    lines = [line for lines in floats for line in lines]
    # The notes go inside the last float, so that they stay with it.
    lines[-1:-1] = [rf"\par\raggedright {as_text(note)}" for note in publication.notes(saved)]
    return "\n".join(lines)


def _float(
    table: TextTable, widths: list[int], rows: list[tuple[str, ...]], caption: str
) -> list[str]:
    alignments = list(map(_alignment, table.columns, widths))
    return [
        r"\begin{table}[htbp]",
        rf"\caption{{{as_text(caption)}}}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}\smallskip",
        # A table that is still too wide then reaches into both margins alike.
        r"\makebox[\linewidth]{%",
        rf"\begin{{tabular}}{{{''.join(alignments)}}}",
        r"\hline",
        _line(table.headings, alignments),
        r"\hline",
        *(_line(row, alignments) for row in rows),
        r"\hline",
        r"\end{tabular}}\smallskip",
        r"\end{table}",
    ]


def _line(cells: Iterable[str], alignments: list[str]) -> str:
    written = [
        as_text(cell) if alignment in ("l", "r") else rf"\raggedright {as_text(cell)}"
        for cell, alignment in zip(cells, alignments, strict=True)
    ]
    # In a ragged cell, \\ would end only a line of that cell.
    ending = r"\\" if alignments[-1] in ("l", "r") else r"\tabularnewline"
    return f"{' & '.join(written)} {ending}"


def _full_width(column: TextColumn) -> int:
    return max(map(len, [column.heading, *column.cells]))


def _widths(columns: list[TextColumn]) -> list[int]:
    """Each column's width in characters. Text is wrapped, widest first, until the table fits."""
    widths = list(map(_full_width, columns))
    narrowest = [
        width
        if column.is_numeric
        else max(_NARROWEST_COLUMN, *map(len, " ".join(column.cells).split()))
        for column, width in zip(columns, widths, strict=True)
    ]
    while sum(widths) + _COLUMN_GAP * len(widths) > _LINE_WIDTH:
        can_shrink = [index for index, width in enumerate(widths) if width > narrowest[index]]
        if not can_shrink:
            break
        widths[max(can_shrink, key=widths.__getitem__)] -= 1
    return widths


def _alignment(column: TextColumn, width: int) -> str:
    if width < _full_width(column):
        return f"p{{{width / 2:g}em}}"
    return "r" if column.is_numeric else "l"


def _pages(table: TextTable, widths: list[int]) -> Iterator[list[tuple[str, ...]]]:
    """The table's rows, in parts that each fit on a page."""
    page: list[tuple[str, ...]] = []
    height = 0
    for row in table.rows:
        row_height = max(
            1, *(len(textwrap.wrap(cell, width)) for cell, width in zip(row, widths, strict=True))
        )
        if page and height + row_height > _MOST_LINES:
            yield page
            page, height = [], 0
        page.append(row)
        height += row_height
    yield page


def as_text(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def _character(char: str) -> str:
    if char in _COMMANDS:
        return _COMMANDS[char]
    if char.isascii():
        return char
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    # pdfLaTeX stops at a character that its fonts lack.
    return f"{{[}}U+{ord(char):04X}{{]}}"
