"""The tables in GitHub's Markdown."""

import re
from collections.abc import Iterable

from gpubench.exports import publication
from gpubench.exports.entries import SavedRun
from gpubench.exports.text_table import TextTable

# Letters and digits, single underscores between them, and punctuation that means nothing there.
_PLAIN_WORD = re.compile(r"""(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[-+=.,;?!%/()'"×·±…])+:?""")


def markdown(saved: SavedRun) -> str:
    blocks = [f"### {as_text(publication.title(saved))}", as_text(publication.conditions(saved))]
    for table in publication.tables(saved):
        blocks += [f"{as_text(table.caption)}:", _table(table)]
    if notes := publication.notes(saved):
        blocks.append("\n".join(f"- {as_text(note)}" for note in notes))
    return "\n\n".join(blocks)


def _table(table: TextTable) -> str:
    alignments = ["--:" if column.is_numeric else ":--" for column in table.columns]
    return "\n".join(
        [_line(table.headings), f"| {' | '.join(alignments)} |", *map(_line, table.rows)]
    )


def _line(cells: Iterable[str]) -> str:
    # A bar ends a cell even in a code span.
    return "| " + " | ".join(as_text(cell).replace("|", r"\|") for cell in cells) + " |"


def as_text(line: str) -> str:
    """The line, with each word that could be taken for markup in a code span.

    Backslashes would not do: GitHub finds mentions, issues, emoji and links in escaped text too.
    """
    return " ".join(word if _is_plain(word) else _code_span(word) for word in line.split())


def _is_plain(word: str) -> bool:
    return bool(_PLAIN_WORD.fullmatch(word)) and "www." not in word.lower()


def _code_span(word: str) -> str:
    if "`" not in word:
        return f"`{word}`"
    fence = "`" + max(re.findall("`+", word), key=len)
    return f"{fence} {word} {fence}"
