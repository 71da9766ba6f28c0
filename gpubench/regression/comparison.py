"""Two runs or sweeps, compared row by row, and the answer: is there a regression?"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import NamedTuple

from gpubench.ranking.speedup import DRIFT_MARGIN
from gpubench.regression.judge import MEASURED, Change, RowOutcome, judge
from gpubench.regression.pairs import Pair, job_manifests, names, pair_rows
from gpubench.report.words import count
from gpubench.store.run import Run


class NamedChange(NamedTuple):
    name: str
    change: Change


@dataclass(frozen=True)
class Comparison:
    old: Run
    new: Run
    margin: float = DRIFT_MARGIN

    @cached_property
    def pairs(self) -> list[Pair]:
        return pair_rows(self.old, self.new)

    @cached_property
    def changes(self) -> list[Change]:
        return judge(self.old, self.new, self.pairs, self.margin)

    @cached_property
    def named(self) -> list[NamedChange]:
        row_names = names([change.pair for change in self.changes])
        return list(map(NamedChange, row_names, self.changes))

    @cached_property
    def measured(self) -> list[NamedChange]:
        """The changes with times: the slower ones first, and the largest of each outcome first."""

        def order(named: NamedChange) -> tuple[int, float]:
            return MEASURED.index(named.change.outcome), -abs(log(named.change.ratio))

        return sorted((named for named in self.named if named.change.measured), key=order)

    @property
    def regressions(self) -> int:
        return sum(change.regressed for change in self.changes)

    @property
    def why_inconclusive(self) -> str:
        """Why "no regression" cannot be claimed though none was found. Empty if there is an answer.

        A CI job takes exit status 0 for that claim, so a regression must have been looked for.
        """
        if self.regressions:
            return ""
        if not self.new.manifest["complete"]:
            return (
                f"{self.new.folder} is unfinished, so a regression cannot be ruled out. "
                "Finish it with `gpubench resume`."
            )
        if len(job_manifests(self.new)) < len(self.new.manifest.get("jobs", ())):
            return (
                f"{self.new.folder} lacks the folders of some jobs, which hold the findings of the "
                "CPU check. Copy the whole sweep."
            )
        if not any(pair.in_both for pair in self.pairs):
            return (
                "Nothing was compared: the runs have no row in common. "
                "Rows match by experiment, timing, problem, variant and knobs."
            )
        neither_is_timed = self.old.samples.empty and self.new.samples.empty
        checked = any(
            change.outcome in (RowOutcome.RIGHT_IN_BOTH, RowOutcome.MENDED)
            for change in self.changes
        )
        if self.measured or (neither_is_timed and checked):
            return ""
        return (
            "Nothing was compared: no row has a time from the same timer and load in both runs. "
            "Make both on a GPU, where device=cuda never falls back to the CPU."
        )

    @property
    def answer(self) -> str:
        found = count(self.regressions, "regression") if self.regressions else "No regression"
        sentences = [f"{found}: {tally(self.changes)}."]
        if narrow := sum(change.became_narrow for change in self.changes):
            sentences.append(f"Now narrow, so wrong on some other inputs: {count(narrow, 'row')}.")
        if self.measured:
            margin = f"{100 * self.margin:g}%"
            sentences.append(f"The margin is {margin}, and all intervals hold together at 95%.")
        else:
            sentences.append("No times were compared.")
        return " ".join(sentences)


def tally(changes: Iterable[Change]) -> str:
    """Such as `2 slower, 5 same`."""
    counts = Counter(change.outcome for change in changes)
    return ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in RowOutcome if counts[outcome])
