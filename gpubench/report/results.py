"""One job's results as plain rows, and the comparisons that may fairly be made between them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from gpubench.model import Point, Row, Status
from gpubench.report.words import count, dotted, number
from gpubench.store.columns import PARAM_PREFIX, point_of
from gpubench.timing.statistics import Interval, fair, unpaired, verdict

if TYPE_CHECKING:
    from gpubench.store.run import Run

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def point(row: Row) -> str:
    return ", ".join(filter(None, [row.get("problem"), row.get("knobs")]))


def unlike(row: Row, other: Row) -> Point:
    """The parameters of `row` that have another value in `other`."""
    return {k: value for k, value in point_of(row).items() if value != other[PARAM_PREFIX + k]}


def is_sustained(row: Row) -> bool:
    return row["load"] == "sustained"


def clock(row: Row) -> tuple[str, bool]:
    """Only rows that agree on this are compared: a card slows down under sustained load."""
    return row["timer"], is_sustained(row)


def burst_us(row: Row) -> float:
    """0 if the row has no time in bursts."""
    return (row["burst_us"] if is_sustained(row) else row["time_us"]) or 0


def kernel_names(row: Row) -> list[str]:
    """What a row launched, where it has no code of its own to show."""
    return [] if row["code"] else list(dict.fromkeys(row["kernels"].splitlines()))


@dataclass(frozen=True)
class Ratio(Interval):
    """How many times faster one row is than another, with its 95% interval."""

    verdict: str

    @classmethod
    def saved(cls, row: Row, prefix: str = "") -> Ratio | None:
        """The timer's paired comparison with the baseline, or with `parent_` the parent."""
        names = ("speedup", "speedup_low", "speedup_high", "verdict")
        fields = [row[prefix + name] for name in names]
        return cls(*fields) if all(fields) else None

    @property
    def differs(self) -> bool:
        return self.verdict in ("faster", "slower")

    @property
    def interval(self) -> str:
        return f"{self._figure(self.low)} to {self._figure(self.high)}"

    @property
    def times(self) -> str:
        return f"{self._figure(self.value)}×"

    @property
    def as_worded(self) -> Ratio:
        """People say "twice as slow", so a loss is turned over."""
        if self.verdict != "slower":
            return self
        return Ratio(1 / self.value, 1 / self.high, 1 / self.low, self.verdict)

    @property
    def claim(self) -> str:
        return f"{self.as_worded.times} {self.verdict}" if self.differs else self.verdict

    @property
    def span(self) -> str:
        # With no "faster" or "slower" before them, the figures need a direction of their own.
        return f"{'' if self.differs else 'speed '}{self.as_worded.interval}"

    def __str__(self) -> str:
        return f"{self.claim} ({self.span})"

    def _figure(self, value: float) -> str:
        # Near 1, the third decimal decides the verdict.
        return f"{value:.3f}" if 0.9 < self.value < 1.1 else number(value)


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
        self.on_host = self.manifest["device"]["kind"] == "host"
        self._by_key = {(row["problem"], row["variant"], row["knobs"]): row for row in self.rows}
        self._best_by_key = {(r["problem"], r["variant"]): r for r in self.timed if r["best"]}

    @cached_property
    def best(self) -> dict[str, list[Row]]:
        """For each problem with a time, each variant's fastest knobs."""
        return grouped((row for row in self.timed if row["best"]), lambda row: row["problem"])

    @cached_property
    def headline(self) -> str:
        """The problem that stands for the run: the longest of those where most variants ran."""
        if not self.best:
            ran = {
                problem: len({row["variant"] for row in rows if row["registers"] is not None})
                for problem, rows in reversed(self.problems.items())
            }
            return max(ran, key=ran.__getitem__, default="")
        # A kernel that is right only when small must not pull the answer to that size.
        wrong = {row["variant"] for row in self.rows if row["status"] == Status.WRONG}
        sizes = {
            problem: (
                sum(row["variant"] not in wrong for row in rows),
                min(row["time_us"] for row in rows),
            )
            for problem, rows in self.best.items()
        }
        return max(sizes, key=sizes.__getitem__)

    def parameters(self, column: str) -> list[str]:
        """The names of the parameters that make the `problem`, or else that are `knobs`."""

        def is_fixed(name: str) -> bool:
            taken = ({row[name] for row in rows} for rows in self.problems.values())
            return all(len(each) == 1 and None not in each for each in taken)

        return [
            name.removeprefix(PARAM_PREFIX)
            for name in self.run.results.columns
            if name.startswith(PARAM_PREFIX)
            and any(row[name] is not None for row in self.rows)
            and is_fixed(name) == (column == "problem")
        ]

    def find(self, problem: str, variant: str, knobs: str) -> Row | None:
        return self._by_key.get((problem, variant, knobs))

    def best_of(self, problem: str, variant: str) -> Row | None:
        return self._best_by_key.get((problem, variant))

    def one_each(self, problem: str) -> list[Row]:
        """Each variant's best row, or failing that the first that ran."""
        return [
            max(group, key=lambda row: (row["best"], row["status"] in (Status.OK, Status.CHECKED)))
            for group in grouped(self.problems[problem], lambda row: row["variant"]).values()
        ]

    def twin(self, row: Row, best: Row, knobs: str) -> Row | None:
        """The row of `best`'s variant at the `knobs` that match `row`, if that is another one."""
        twin = self.find(row["problem"], best["variant"], knobs)
        if not twin or twin is row:
            return None
        # If it differs only in knobs that `row` does not use, it is merely its variant's first.
        return twin if unlike(twin, best).keys() & point_of(row).keys() else None

    @cached_property
    def baseline_title(self) -> str:
        """For the heading of a column that is against the baseline's best row."""
        tuned = len({row["knobs"] for row in self.timed if row["variant"] == self.baseline}) > 1
        return self.baseline + "'s best" * tuned

    def in_order(self, *rows: Row) -> list[Row]:
        """As their variants are declared. A later row may hold a paired verdict on an earlier."""
        return sorted(rows, key=lambda row: self.variants.index(row["variant"]))

    def verdict(self, first: Row, second: Row) -> str:
        """On the later variant, against the earlier."""
        earlier, later = self.in_order(first, second)
        ratio = self.versus(later, earlier)
        return ratio.verdict if ratio else "unclear"

    def differ(self, first: Row, second: Row) -> bool:
        return self.verdict(first, second) in ("faster", "slower")

    def versus(self, row: Row, other: Row) -> Ratio | None:
        """How much faster `row` is than `other`, or None unless both were timed alike."""
        if row is other or not (row["time_us"] and other["time_us"]):
            return None
        if clock(row) != clock(other):
            return None
        partner = (other["variant"], other["knobs"])
        if partner == (self.baseline, row["baseline_knobs"]) and (ratio := Ratio.saved(row)):
            return ratio
        if partner == (row["parent"], row["parent_knobs"]) and (
            ratio := Ratio.saved(row, "parent_")
        ):
            return ratio
        times = [[each[f"time{end}_us"] for end in ("", "_low", "_high")] for each in (other, row)]
        if not all(map(all, times)):
            return None
        speedup = fair(unpaired(Interval(*times[0]), Interval(*times[1])), other, row)
        margin = self.manifest["settings"]["margin"]
        return Ratio(speedup.value, speedup.low, speedup.high, verdict(speedup, margin))

    def conditions(self, problem: str = "") -> str:
        """The line under the question: the card, and how it was timed."""
        device = self.manifest["device"]
        if self.on_host:
            return dotted(
                "On the CPU: nothing was timed", f"compiled for {device['arch']}", problem
            )
        modes = " and ".join(sorted({row["timing"] for row in self.timed}))
        rounds = sorted({row["rounds"] for row in self.timed} - {None})
        fewest = f"{rounds[0]} to " if len(rounds) > 1 else ""
        return dotted(
            device["name"],
            problem,
            modes and f"{modes} cache",
            any(map(is_sustained, self.timed)) and "sustained load",
            rounds and fewest + count(rounds[-1], "shuffled round"),
        )
