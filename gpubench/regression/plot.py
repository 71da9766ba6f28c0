"""The plot of a comparison: each row's change in time, with its interval, against the margin."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from gpubench.regression.comparison import Comparison, NamedChange
from gpubench.regression.judge import RowOutcome
from gpubench.report.plots.style import COLOURS, INK, MUTED, house_style
from gpubench.report.words import shorten

_GREY, _BLUE, _RED = COLOURS[:3]
_LOOKS = {
    RowOutcome.SLOWER: (_RED, ">"),
    RowOutcome.FASTER: (_BLUE, "<"),
    RowOutcome.UNCLEAR: (_GREY, "x"),
    RowOutcome.SAME: (_GREY, "o"),
}
_NAME_WIDTH = 72


def draw(comparison: Comparison, most_rows: int) -> Figure:
    shown, total = comparison.measured[:most_rows], len(comparison.measured)
    margin = comparison.margin
    with house_style():
        figure = Figure(figsize=(10, 1.6 + 0.27 * len(shown)), layout="constrained")
        axes = figure.subplots()
        axes.axvspan(1 / (1 + margin) - 1, margin, color=MUTED, alpha=0.13, lw=0, label="margin")
        axes.axvline(0, color=MUTED, linewidth=0.8)
        labelled = set()
        for place, (_, change) in enumerate(shown):
            colour, marker = _LOOKS[change.outcome]
            label = None if change.outcome in labelled else change.outcome
            labelled.add(change.outcome)
            axes.hlines(place, change.low - 1, change.high - 1, color=colour, linewidth=1.4)
            axes.plot(change.ratio - 1, place, marker, color=colour, markersize=6, label=label)
        axes.set_yticks(range(len(shown)), list(map(_tick_label, shown)))
        axes.set_ylim(len(shown) - 0.4, -0.6)
        axes.tick_params(axis="y", length=0, labelcolor=INK)
        axes.xaxis.set_major_formatter(PercentFormatter(xmax=1))
        axes.set_xlabel("change in time, from old to new")
        axes.grid(axis="x")
        part = f" ({len(shown)} of {total:,} rows, slower ones first)" if total > len(shown) else ""
        figure.suptitle(f"What changed between the runs?{part}", x=0.01, ha="left", weight="bold")
        figure.legend(loc="outside lower center", ncols=len(_LOOKS) + 1)
    return figure


def _tick_label(named: NamedChange) -> str:
    name = shorten(named.name, _NAME_WIDTH)
    return f"{name} (narrow: wrong on some other inputs)" if named.change.is_narrow else name
