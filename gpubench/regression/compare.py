"""`gpubench compare`: what changed between two runs or sweeps, from their saved data alone."""

from pathlib import Path

from gpubench.config.paths import new_folder
from gpubench.errors import InputError
from gpubench.ranking.speedup import DRIFT_MARGIN
from gpubench.regression.comparison import Comparison
from gpubench.regression.plot import draw
from gpubench.regression.terminal import MOST_TABLE_ROWS, show_comparison
from gpubench.report.plots.style import render
from gpubench.report.terminal.show import Screen
from gpubench.report.words import say
from gpubench.store.run import load


def compare(old: Path, new: Path, margin: float | None = None) -> bool:
    """Prints and plots the changes, and returns whether any is a regression.

    Raises `InputError` if too little could be compared to rule one out.
    """
    comparison = Comparison(load(old), load(new), DRIFT_MARGIN if margin is None else margin)
    screen = Screen()
    screen.line(f"old  {old}")
    screen.line(f"new  {new}")
    show_comparison(screen, comparison)
    if comparison.why_inconclusive:
        raise InputError(comparison.why_inconclusive)
    if comparison.measured:
        _save_plot(screen, comparison)
    return comparison.regressions > 0


def _save_plot(screen: Screen, comparison: Comparison) -> None:
    """Saves the plot in a new folder. The answer stands even if that fails."""
    files = render(draw(comparison, MOST_TABLE_ROWS))
    folder = new_folder()
    try:
        for run in (comparison.old, comparison.new):
            if folder.resolve().is_relative_to(run.folder.resolve()):
                raise OSError("it would lie inside one of the runs")
        folder.mkdir(parents=True)
        for suffix, content in files.items():
            (folder / f"compare{suffix}").write_bytes(content)
    except OSError as error:
        say(f"The plot was not saved: {error}. Run this from another folder.")
    else:
        screen.line()
        screen.line(str(folder.relative_to(Path.cwd()) / "compare.png"))
