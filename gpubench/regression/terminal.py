"""A comparison in the terminal: the table of times, the other outcomes, and what differs."""

from collections.abc import Sequence

from gpubench.regression.comparison import Comparison, NamedChange, tally
from gpubench.regression.differences import CARD_UUID, differences, worded
from gpubench.regression.judge import MEASURED, REGRESSIONS, Change, RowOutcome
from gpubench.report.results import grouped
from gpubench.report.terminal.show import Screen
from gpubench.report.words import count, dotted, duration, listing

MOST_TABLE_ROWS = 30
_MOST_LISTED = 12
# The width that the table leaves for the names of rows, however narrow the terminal.
_NAME_WIDTH = 30
_STYLES = {RowOutcome.FASTER: "green"} | dict.fromkeys(REGRESSIONS, "red")


def show_comparison(screen: Screen, comparison: Comparison) -> None:
    """Ends with the answer, unless the comparison is inconclusive."""
    _show_times(screen, comparison.measured)
    _show_other_outcomes(screen, comparison.named)
    screen.line()
    found = differences(comparison.old, comparison.new, comparison.pairs)
    for line in worded(found).splitlines():
        screen.paragraph(line, hanging="    ")
    if comparison.why_inconclusive:
        return
    screen.line()
    screen.paragraph(comparison.answer, "bold")
    if comparison.measured and any(difference.what == CARD_UUID for difference in found):
        screen.paragraph("Two cards of one model can differ by more than the margin.")


def _show_times(screen: Screen, measured: Sequence[NamedChange]) -> None:
    """The table. A row's name comes last and whole, since rows may differ anywhere in it."""
    shown, rest = measured[:MOST_TABLE_ROWS], measured[MOST_TABLE_ROWS:]
    if not shown:
        return
    headings = ["", "old", "new", "change", "interval"]
    cells = [_cells(change) for _, change in shown]
    widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]

    def show_line(line: list[str], name: str, style: str) -> None:
        figures = map(str.rjust, line[1:], widths[1:])
        start = "  ".join([line[0].ljust(widths[0]), *figures, ""])
        indent = " " * min(len(start), screen.width - _NAME_WIDTH)
        screen.paragraph(start + name, style, hanging=indent)

    screen.line()
    show_line(headings, "row", "dim")
    for line, (name, change) in zip(cells, shown, strict=True):
        show_line(line, dotted(name, change.condition), _STYLES.get(change.outcome, ""))
    if rest:
        outcomes = tally(change for _, change in rest)
        screen.line(f"and {count(len(rest), 'more row')}: {outcomes}", "dim")


def _cells(change: Change) -> list[str]:
    return [
        change.outcome,
        *map(duration, change.times_us),
        f"{change.ratio - 1:+.1%}",
        f"{change.low - 1:+.1%} to {change.high - 1:+.1%}",
    ]


def _show_other_outcomes(screen: Screen, named: Sequence[NamedChange]) -> None:
    by_outcome = grouped(named, lambda item: item.change.outcome)
    for outcome in RowOutcome:
        if outcome in by_outcome and outcome not in (*MEASURED, RowOutcome.RIGHT_IN_BOTH):
            rows = by_outcome[outcome]
            reasons = [change.reason.partition("\n")[0] for _, change in rows]
            _show_list(screen, outcome, _STYLES.get(outcome, ""), rows, reasons)
    if narrow := [item for item in named if item.change.became_narrow]:
        conditions = [change.condition for _, change in narrow]
        _show_list(screen, "now narrow", "yellow", narrow, conditions)


def _show_list(
    screen: Screen, title: str, style: str, rows: Sequence[NamedChange], reasons: Sequence[str]
) -> None:
    screen.line()
    screen.line(f"{title}: {count(len(rows), 'row')}", style)
    for (name, _), reason in zip(rows[:_MOST_LISTED], reasons, strict=False):
        screen.paragraph(dotted(name, reason), indent="  ")
    if rest := rows[_MOST_LISTED:]:
        variants = listing(change.pair.row["variant"] for _, change in rest)
        screen.paragraph(f"and {len(rest):,} more, of {variants}", "dim", indent="  ")
