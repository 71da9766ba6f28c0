"""Each variant against the baseline over all problems: best against best, with seeds pooled."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from gpubench.model import FAILURES, Row, Status
from gpubench.ranking.speedup import (
    DRIFT_MARGIN,
    Speedup,
    across_runs,
    geometric_mean,
    is_sustained,
    narrow_condition,
    pooled,
    within_job,
)

_NO_CHANGE = Speedup(1, 1, 1, "same")
# The columns of `run.summary`, and their types.
SUMMARY_COLUMNS = {
    "variant": "str",
    "speedup": "float64",
    "speedup_low": "float64",
    "speedup_high": "float64",
    "won": "int64",
    "lost": "int64",
    "failed": "int64",
    "compared": "int64",
    "worst_problem": "str",
    "worst_speedup": "float64",
    "narrow": "bool",
}


class Conditions(NamedTuple):
    """Rows are ranked together only if they share all of these."""

    experiment: str
    baseline: str
    device: str
    timing: str
    load: str
    mode: str


class BestRow(NamedTuple):
    row: Row
    job: int


@dataclass(frozen=True)
class Standing:
    """How one variant did against the baseline."""

    variant: str
    # By problem.
    speedups: dict[str, Speedup]
    # The geometric mean of those. None if there are none.
    mean: Speedup | None
    # The problems at which it failed.
    failed: list[str]
    # The other problems at which the baseline has a time, and it has none to compare with that.
    missing: list[str]
    # Empty unless one of its best rows is narrow.
    condition: str

    @property
    def is_ranked(self) -> bool:
        """A mean that leaves out a variant's hard problems would flatter it."""
        return bool(self.speedups) and not self.failed and not self.missing

    @property
    def worst_problem(self) -> str:
        return min(self.speedups, key=lambda problem: self.speedups[problem].value)

    def count(self, verdict: str) -> int:
        return sum(speedup.verdict == verdict for speedup in self.speedups.values())


@dataclass
class Ranking:
    """The variants of one job, or of a sweep's jobs that share their conditions."""

    conditions: Conditions
    margin: float = 0
    jobs: set[int] = field(default_factory=set)
    # By variant, then by problem, then by seed.
    best: dict[str, dict[str, dict[int, BestRow]]] = field(default_factory=dict)
    # By variant: each problem and seed at which one of its rows failed.
    _failures: dict[str, dict[tuple[str, int | None], None]] = field(default_factory=dict)

    def add(self, job: int, rows: Iterable[Row], manifest: Mapping[str, Any]) -> None:
        self.jobs.add(job)
        self.margin = max(self.margin, manifest["settings"]["margin"])
        for variant in manifest["variants"]:
            self.best.setdefault(variant, {})
        for variant, check in manifest.get("cpu_check", {}).items():
            if check["status"] in FAILURES:
                # No seed, so that a time from the card cannot excuse it.
                self._failures.setdefault(variant, {})[check["point"], None] = None
        for row in rows:
            if row["status"] in FAILURES:
                self._failures.setdefault(row["variant"], {})[row["problem"], row["seed"]] = None
            elif row["status"] == Status.OK and row["best"]:
                by_seed = self.best.setdefault(row["variant"], {}).setdefault(row["problem"], {})
                known = by_seed.get(row["seed"])
                if not known or row["time_us"] < known.row["time_us"]:
                    by_seed[row["seed"]] = BestRow(row, job)

    @property
    def problems(self) -> list[str]:
        """Those at which the baseline has a time."""
        return list(self.best[self.conditions.baseline])

    @cached_property
    def standings(self) -> list[Standing]:
        """In the order in which the variants are declared, so the baseline's is the first."""
        return [self._standing(variant) for variant in self.best]

    def mean_speedup(self, variant: str, other: str) -> Speedup | None:
        """The geometric mean over the problems at which both have a time."""
        return self._mean(self._speedups(variant, other), variant, other)

    def _standing(self, variant: str) -> Standing:
        baseline, timed = self.conditions.baseline, self.best[variant]
        # Knobs that fail do not fail a variant that has others which work.
        failed = {
            problem: None
            for problem, seed in self._failures.get(variant, {})
            if seed not in timed.get(problem, {})
        }
        speedups = self._speedups(variant, baseline)
        rows = (best.row for by_seed in timed.values() for best in by_seed.values())
        return Standing(
            variant,
            speedups,
            self._mean(speedups, variant, baseline),
            list(failed),
            [name for name in self.problems if name not in speedups and name not in failed],
            next(filter(None, map(narrow_condition, rows)), ""),
        )

    def _speedups(self, variant: str, other: str) -> dict[str, Speedup]:
        if variant == other:
            return dict.fromkeys(self.best[variant], _NO_CHANGE)
        speedups = {}
        for problem in self.best[variant]:
            found = (self._speedup(*pair) for pair in self._pairs(variant, other, problem))
            if repeats := [speedup for speedup in found if speedup]:
                speedups[problem] = pooled(repeats, self.margin)
        return speedups

    def _pairs(self, variant: str, other: str, problem: str) -> list[tuple[BestRow, BestRow]]:
        """The two variants' best rows, for each seed at which both have one."""
        own, others = self.best[variant][problem], self.best[other].get(problem, {})
        return [(own[seed], others[seed]) for seed in own if seed in others]

    def _speedup(self, own: BestRow, other: BestRow) -> Speedup | None:
        if own.job != other.job:
            return across_runs(own.row, other.row)
        return within_job(own.row, other.row, self.conditions.baseline, self.margin)

    def _mean(self, speedups: Mapping[str, Speedup], variant: str, other: str) -> Speedup | None:
        if not speedups:
            return None
        pairs = (pair for problem in speedups for pair in self._pairs(variant, other, problem))
        spans_jobs = any(own.job != reference.job for own, reference in pairs)
        margin = max(self.margin, DRIFT_MARGIN) if spans_jobs else self.margin
        return geometric_mean(list(speedups.values()), margin)


def rankings(jobs: Iterable[tuple[Sequence[Row], Mapping[str, Any]]]) -> list[Ranking]:
    """One for each set of conditions among these jobs, each given as its rows and its manifest."""
    found: dict[Conditions, Ranking] = {}
    for job, (rows, manifest) in enumerate(jobs):
        by_mode: dict[str, list[Row]] = {}
        for row in rows:
            by_mode.setdefault(row["mode"] or "forward", []).append(row)
        for mode, own_rows in by_mode.items():
            conditions = Conditions(
                manifest["experiment"],
                manifest["variants"][0],
                manifest["device"]["name"],
                manifest["settings"].get("timing", ""),
                "sustained" if any(map(is_sustained, rows)) else "burst",
                mode,
            )
            found.setdefault(conditions, Ranking(conditions)).add(job, own_rows, manifest)
    return list(found.values())


def varied_conditions(all_rankings: Sequence[Ranking]) -> list[str]:
    """The names of the conditions that tell these rankings apart."""
    return [
        name
        for name in Conditions._fields
        if len({getattr(ranking.conditions, name) for ranking in all_rankings}) > 1
    ]


def summary_rows(all_rankings: Sequence[Ranking]) -> list[Row]:
    """The rows of `run.summary`. Each has all of its conditions, and `SUMMARY_COLUMNS`."""
    return [
        ranking.conditions._asdict() | _summary_row(standing, ranking.conditions.baseline)
        for ranking in all_rankings
        for standing in ranking.standings
    ]


def _summary_row(standing: Standing, baseline: str) -> Row:
    row = {
        "variant": standing.variant,
        "won": standing.count("faster"),
        "lost": standing.count("slower"),
        "failed": len(standing.failed),
        "compared": len(standing.speedups),
        "worst_problem": "",
        "narrow": bool(standing.condition),
    }
    if standing.is_ranked and standing.mean:
        row["speedup"] = standing.mean.value
        row["speedup_low"] = standing.mean.low
        row["speedup_high"] = standing.mean.high
        row["worst_speedup"] = standing.speedups[standing.worst_problem].value
        if standing.variant != baseline:
            row["worst_problem"] = standing.worst_problem
    return row
