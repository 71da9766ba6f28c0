"""Settles each variant's best row, once all of a problem's rows have run.

The fastest of many rows was partly lucky, so it is timed again. That race holds every variant's
best row, with its baseline and parent, so that they are all timed under the same clocks.
A tuned variant's rows were not tried on other inputs, so its winner is tried on them now.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from gpubench.config.job import Job
from gpubench.jobs import clocks
from gpubench.jobs.batches import MOST_ROWS, references
from gpubench.jobs.problem import Problem
from gpubench.model import Phase
from gpubench.store.row import ResultRow

# Runs these rows as one batch, and returns them by position.
RunBatch = Callable[[list[int], Phase], dict[int, ResultRow]]

# With two candidates, the luckier one's interval still holds the truth 95 times in 100.
_FEWEST_ROWS_TO_RACE = 3
# In a search or under load, so many of a variant's rows race, if within this factor of its best.
_FINALISTS, _FINALISTS_UNDER_LOAD, _FINALIST_REACH = 8, 3, 1.1


class Finals:
    """`run` replaces entries of `rows`, which holds the problem's rows by position."""

    def __init__(
        self, job: Job, problem: Problem, rows: dict[int, ResultRow], run_batch: RunBatch
    ) -> None:
        self._job, self._problem, self._rows, self._run_batch = job, problem, rows, run_batch
        self._is_sustained = job.settings.load == "sustained"
        batches = {row.get("clock_group") for row in rows.values() if row.is_timed}
        self._had_one_batch = len(batches) <= 1
        # By variant, in how many races it has lost a row.
        self._lost_races: Counter[str] = Counter()
        self._tried_on_other_inputs: set[int] = set()

    def run(self) -> None:
        if not self._rankings():
            # With no times there is no best row, so each variant's first stands for it.
            self._try_other_inputs(self._first_right_rows())
            return
        while True:
            rankings = self._rankings()
            finalists = {name: self._finalists(name, rankings[name]) for name in rankings}
            race = self._race(rankings, finalists)
            if failed := {position: row for position, row in race.items() if not row.is_timed}:
                self._record(failed)
                self._lost_races.update({row["variant"] for row in failed.values()})
                continue
            winners = {_winner(rankings[name], finalists[name], race) for name in rankings}
            self._try_other_inputs(winners)
            if all(self._rows[position].is_timed for position in (*winners, *race)):
                break
        self._settle(race, winners, set().union(*finalists.values()))

    def _rankings(self) -> dict[str, list[int]]:
        """By variant, the positions of its timed rows, fastest first."""
        timed = [position for position in sorted(self._rows) if self._rows[position].is_timed]
        rankings: dict[str, list[int]] = {}
        for position in sorted(timed, key=self._time_us):
            rankings.setdefault(self._rows[position]["variant"], []).append(position)
        return rankings

    def _finalists(self, variant: str, ranking: list[int]) -> set[int]:
        """Those of the variant's rows that must be timed again to tell which is its best."""
        # Twice as many after each further loss, or hundreds of bad rows would take a race each.
        count = 2 ** max(self._lost_races[variant] - 1, 0)
        finalists = set(ranking[: min(count, MOST_ROWS)])
        if self._is_sustained or self._job.experiment.searched:
            most = _FINALISTS_UNDER_LOAD if self._is_sustained else _FINALISTS
            reach_us = _FINALIST_REACH * self._time_us(ranking[0])
            finalists |= {row for row in ranking[:most] if self._time_us(row) <= reach_us}
        elif self._had_one_batch and len(ranking) < _FEWEST_ROWS_TO_RACE:
            return set()
        if not self._had_one_batch:
            finalists |= clocks.leaders_despite_drift(self._problem, ranking, self._rows)
        return finalists

    def _race(
        self, rankings: Mapping[str, list[int]], finalists: Mapping[str, set[int]]
    ) -> dict[int, ResultRow]:
        """Times the finalists again, if there are any, and returns the new rows unrecorded."""
        entrants: set[int] = set().union(*finalists.values())
        if entrants:
            entrants.update(ranking[0] for ranking in rankings.values())
            entrants.update(list(references(self._problem, entrants, self._rows)))
        race = self._run_batch(sorted(entrants), "confirm")
        timed = sorted(position for ranking in rankings.values() for position in ranking)
        # A small problem is cheap to time again whole, and then all its rows can be compared.
        if self._had_one_batch and len(race) < len(timed) and self._speed_has_changed(race):
            return self._run_batch(timed, "confirm")
        return race

    def _speed_has_changed(self, race: Mapping[int, ResultRow]) -> bool:
        if self._is_sustained or not all(row.is_timed for row in race.values()):
            return False
        return not all(
            clocks.same_speed(self._time_us(position), row) for position, row in race.items()
        )

    def _first_right_rows(self) -> Iterable[int]:
        first: dict[str, int] = {}
        for position, row in sorted(self._rows.items()):
            if row.is_right:
                first.setdefault(row["variant"], position)
        return first.values()

    def _try_other_inputs(self, positions: Iterable[int]) -> None:
        """Checks those rows. Where one is not plainly right, so are all its variant's others."""
        checked = self._check(positions)
        suspects = {row["variant"] for row in checked if not row.is_right or "narrow" in row.codes}
        self._check(
            position
            for position, row in self._rows.items()
            if row["variant"] in suspects and row.is_right
        )

    def _check(self, positions: Iterable[int]) -> list[ResultRow]:
        """Gives other inputs to those of the rows that have not had them, and returns these."""
        untried = [
            position
            for position in sorted(positions)
            if self._rows[position]["variant"] in self._problem.tuned
            and position not in self._tried_on_other_inputs
        ]
        self._tried_on_other_inputs.update(untried)
        for start in range(0, len(untried), MOST_ROWS):
            self._record(self._run_batch(untried[start : start + MOST_ROWS], "check"))
        return [self._rows[position] for position in untried]

    def _settle(
        self, race: Mapping[int, ResultRow], winners: set[int], finalists: set[int]
    ) -> None:
        """Records the race, marks the winners, and makes each ratio agree with its two times."""
        groups = clocks.groups(self._problem, self._rows, race)
        self._record(race)
        for position, group in groups.items():
            row = self._rows[position].with_rank(position in winners, position in finalists)
            self._rows[position] = clocks.in_group(row, group, self._job.caller)
        for position in groups:
            self._rows[position] = clocks.with_ratios_of_times(
                self._problem, position, self._rows, self._job.settings.margin
            )

    def _time_us(self, position: int) -> float:
        return float(self._rows[position]["time_us"])

    def _record(self, again: Mapping[int, ResultRow]) -> None:
        for position, row in again.items():
            self._rows[position] = self._rows[position].followed_by(row)


def _winner(ranking: list[int], finalists: set[int], race: Mapping[int, ResultRow]) -> int:
    """One variant's fastest finalist in the race. With none, its first times decide."""
    if not finalists:
        return ranking[0]
    return min(sorted(finalists), key=lambda position: race[position]["time_us"])
