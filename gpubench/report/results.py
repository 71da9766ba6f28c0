"""One job's results as plain rows, and the comparisons that may fairly be made between them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from gpubench.model import Point, Row, Status
from gpubench.ranking.speedup import is_narrow, is_sustained, within_job
from gpubench.ranking.standings import Ranking, rankings
from gpubench.report.problem_names import problem_names
from gpubench.report.ratios import Ratio
from gpubench.report.words import count, dotted, mode_words
from gpubench.store.columns import PARAM_PREFIX, point_of

if TYPE_CHECKING:
    from gpubench.store.run import Run

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The items by their keys, in the order in which each key first appears."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def problem_and_knobs(row: Row) -> str:
    return ", ".join(filter(None, [row.get("problem"), row.get("knobs")]))


def differing_params(row: Row, other: Row) -> Point:
    """The parameters of `row` that have another value in `other`."""
    return {
        name: value for name, value in point_of(row).items() if value != other[PARAM_PREFIX + name]
    }


def burst_us(row: Row) -> float:
    """The row's time in bursts, or 0 if it has none."""
    return (row["burst_us"] if is_sustained(row) else row["time_us"]) or 0


def kernel_names(row: Row) -> list[str]:
    """The kernels that a row launched, if it has no code of its own to show."""
    return [] if row["code"] else list(dict.fromkeys(row["kernels"].splitlines()))


class Results:
    """What the terminal, the answer and the page all need to know about one job."""

    def __init__(self, run: Run) -> None:
        # A job shows its progress with this module, long before pandas has loaded.
        from gpubench.store.tables import records

        self.run = run
        self.manifest: dict[str, Any] = run.manifest
        self.rows = records(run.results)
        self.timed = [row for row in self.rows if row["status"] == Status.OK]
        self.problems = grouped(self.rows, lambda row: row["problem"])
        self.variants: list[str] = list(self.manifest["variants"])
        self.baseline = self.variants[0]
        self.margin: float = self.manifest["settings"]["margin"]
        self.on_host = self.manifest["device"]["kind"] == "host"
        self._by_key = {(row["problem"], row["variant"], row["knobs"]): row for row in self.rows}
        self._best_by_key = {
            (row["problem"], row["variant"]): row for row in self.timed if row["best"]
        }
        # Of a tuned variant, only the best rows may have been checked on other inputs.
        for row in self.timed:
            best = self.best_of(row["problem"], row["variant"])
            if best and is_narrow(best) and not is_narrow(row):
                row["findings"] += " narrow"
                row["narrow_on"] = best.get("narrow_on")

    @cached_property
    def best(self) -> dict[str, list[Row]]:
        """For each problem with a time, each variant's row with its fastest knobs."""
        return grouped(self._best_by_key.values(), lambda row: row["problem"])

    @cached_property
    def problem_names(self) -> dict[str, str]:
        """What a reader is told for each value of the `problem` column."""
        return problem_names(self.rows)

    @cached_property
    def rankings(self) -> list[Ranking]:
        """The variants' standings over all problems, for each mode."""
        return rankings([(self.rows, self.manifest)])

    @cached_property
    def headline(self) -> str:
        """The problem that stands for the run: the longest of those where most variants ran."""
        if not self.best:
            built = {
                problem: len({row["variant"] for row in rows if row["registers"] is not None})
                for problem, rows in reversed(self.problems.items())
            }
            return max(built, key=built.__getitem__, default="")
        # A kernel that is right only when small must not pull the answer to that size.
        wrong = {row["variant"] for row in self.rows if row["status"] == Status.WRONG}
        ran = {
            problem: sum(row["variant"] not in wrong for row in rows)
            for problem, rows in self.best.items()
        }
        # A ladder's slowest rungs are often left out of its largest problems.
        enough = 0.75 * max(ran.values())
        return max(
            (problem for problem in ran if ran[problem] >= enough),
            key=lambda problem: min(row["time_us"] for row in self.best[problem]),
        )

    @cached_property
    def problem_params(self) -> list[str]:
        """The names of the parameters that have one value throughout each problem."""

        def is_fixed(name: str) -> bool:
            by_problem = ({row[PARAM_PREFIX + name] for row in rows} for rows in problems)
            return all(len(values) == 1 and None not in values for values in by_problem)

        problems = self.problems.values()
        return [name for name in self._used_params if is_fixed(name)]

    @cached_property
    def knob_params(self) -> list[str]:
        return [name for name in self._used_params if name not in self.problem_params]

    @cached_property
    def _used_params(self) -> list[str]:
        return [
            name.removeprefix(PARAM_PREFIX)
            for name in self.run.results.columns
            if name.startswith(PARAM_PREFIX) and any(row[name] is not None for row in self.rows)
        ]

    def find(self, problem: str, variant: str, knobs: str) -> Row | None:
        return self._by_key.get((problem, variant, knobs))

    def best_of(self, problem: str, variant: str) -> Row | None:
        return self._best_by_key.get((problem, variant))

    def row_for_each_variant(self, problem: str) -> list[Row]:
        """Each variant's best row, or failing that the first that ran."""
        return [
            max(rows, key=lambda row: (row["best"], row["status"] in (Status.OK, Status.CHECKED)))
            for rows in grouped(self.problems[problem], lambda row: row["variant"]).values()
        ]

    def at_same_knobs(self, row: Row, best: Row, knobs: str) -> Row | None:
        """The row of `best`'s variant at `knobs`, which match `row`'s, unless that is `best`."""
        match = self.find(row["problem"], best["variant"], knobs)
        if not match or match is row:
            return None
        # If it differs only in knobs that `row` does not use, it is merely its variant's first.
        return match if differing_params(match, best).keys() & point_of(row).keys() else None

    @cached_property
    def baseline_title(self) -> str:
        """The baseline's name, followed by "'s best" if it was timed with several knobs."""
        knobs = {row["knobs"] for row in self.timed if row["variant"] == self.baseline}
        return f"{self.baseline}'s best" if len(knobs) > 1 else self.baseline

    def reference_of(self, row: Row) -> Row | None:
        """The best row that a table compares `row` with: the baseline's, or its old self's."""
        against = self.manifest.get("against")
        variant = against["variants"].get(row["variant"], "") if against else self.baseline
        return self.best_of(row["problem"], variant)

    @property
    def reference_title(self) -> str:
        against = self.manifest.get("against")
        return against["revision"] if against else self.baseline_title

    def in_declared_order(self, *rows: Row) -> list[Row]:
        """The rows in their variants' order. A later one may hold a verdict on an earlier one."""
        return sorted(rows, key=lambda row: self.variants.index(row["variant"]))

    def verdict(self, first: Row, second: Row) -> str:
        """The verdict on the variant that is declared later, against the other."""
        earlier, later = self.in_declared_order(first, second)
        ratio = self.versus(later, earlier)
        return ratio.verdict if ratio else "unclear"

    def differ(self, first: Row, second: Row) -> bool:
        return self.verdict(first, second) in ("faster", "slower")

    def versus(self, row: Row, other: Row) -> Ratio | None:
        """How much faster `row` is than `other`, or None unless both were timed alike."""
        speedup = within_job(row, other, self.baseline, self.margin)
        if not speedup:
            return None
        return Ratio.of(speedup).with_condition(row, other).with_clocks(row, other)

    def conditions(self, problem: str = "") -> str:
        """The line under the question: the card, and how it was timed."""
        device = self.manifest["device"]
        if self.on_host:
            return dotted(
                "On the CPU: nothing was timed", f"compiled for {device['arch']}", problem
            )
        caches = " and ".join(sorted({row["timing"] for row in self.timed}))
        rounds = sorted({row["rounds"] for row in self.timed} - {None})
        fewest = f"{rounds[0]} to " if len(rounds) > 1 else ""
        modes = {row["mode"] for row in self.timed}
        return dotted(
            device["name"],
            problem,
            len(modes) == 1 and mode_words(*modes),
            caches and f"{caches} cache",
            any(map(is_sustained, self.timed)) and "sustained load",
            rounds and fewest + count(rounds[-1], "shuffled round"),
        )
