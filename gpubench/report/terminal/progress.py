"""The progress bar, and failures as they happen."""

import textwrap
from collections.abc import Sequence
from typing import Self

from rich import progress
from rich.console import Console

from gpubench.model import Row
from gpubench.ranking.speedup import narrow_condition
from gpubench.report.notices import failures
from gpubench.report.words import WIDTH, count, dotted, duration, printable, say, shorten


class Progress:
    """A bar on stderr that leaves no trace, and is never drawn into a log."""

    def __init__(self, work: float) -> None:
        console = Console(stderr=True)
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.TimeRemainingColumn(compact=True),
            progress.TextColumn("left · {task.description}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not console.is_interactive,
        )
        self._task = self._bar.add_task("compiling", total=work)
        self._rows = 0
        # By problem.
        self._done: dict[str, float] = {}
        self._best: dict[str, Row] = {}
        self._told: set[tuple[str, str]] = set()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, rows: Sequence[Row], problem: str, work_done: float) -> None:
        """Shows the best row so far, and tells of each variant's first failure of a kind."""
        for failure in failures(r for r in rows if (r["variant"], r["status"]) not in self._told):
            line = f"{failure.kind}: {failure.who}: {failure.message}".splitlines()[0]
            say(textwrap.shorten(line, WIDTH, placeholder=" …"))
        self._told.update((row["variant"], row["status"]) for row in rows)
        self._rows += len(rows)
        text = count(self._rows, "row")
        if timed := [row for row in (*rows, self._best.get(problem, {})) if row.get("time_us")]:
            best = self._best[problem] = min(timed, key=lambda row: row["time_us"])
            who = shorten(printable(f"{best['variant']} {best['knobs']}"), 48)
            text = dotted(text, f"best {duration(best['time_us'])}: {who}", narrow_condition(best))
        advance, self._done[problem] = work_done - self._done.get(problem, 0), work_done
        self._bar.update(self._task, advance=advance, description=text)
