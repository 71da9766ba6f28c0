"""A problem's rows. A search may have millions, so each is a number until it is asked for.

A row's *position* counts through the problem, variant after variant. Its *point number* counts
through the grid of its variant's knobs, including the points that `where` left out.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

import numpy as np

from gpubench.errors import InputError
from gpubench.expressions import Evaluator
from gpubench.model import Build, Mode, Point, Value, label
from gpubench.store.columns import point_of
from gpubench.store.row import ResultRow
from gpubench.variants.variant import Configuration, Variant

Params = Mapping[str, tuple[Value, ...]]

_MOST_UNTUNED_ROWS = 8


def point_at(grid: Params, number: int) -> Point:
    """The grid's point with that number, in row-major order."""
    point = {}
    for name, values in reversed(list(grid.items())):
        number, index = divmod(number, len(values))
        point[name] = values[index]
    return {name: point[name] for name in grid}


def size(grid: Params) -> int:
    return prod(map(len, grid.values()))


@dataclass(frozen=True, eq=False)
class VariantRows:
    """One variant's rows in a problem."""

    variant: Variant
    knobs: Params
    # The numbers of the points of `knobs` that `where` leaves, in rising order.
    points: np.ndarray
    # Where its rows stand in the problem.
    positions: range

    def indexes(self, knob: str) -> np.ndarray:
        """Which of the knob's values each row has."""
        later = list(self.knobs.values())[list(self.knobs).index(knob) + 1 :]
        return self.points // prod(map(len, later)) % len(self.knobs[knob])

    def numbered(self, knobs: Iterable[str]) -> np.ndarray:
        """Each row's number in the grid of those knobs alone."""
        numbers = np.zeros_like(self.points)
        for knob in knobs:
            numbers = numbers * len(self.knobs[knob]) + self.indexes(knob)
        return numbers

    def matching(self, point: Point) -> list[int]:
        """The positions of the rows that agree with the point, on the knobs that it has."""
        shared = [knob for knob in self.knobs if knob in point]
        number = 0
        for knob in shared:
            if (index := self._index_of[knob].get(repr(point[knob]))) is None:
                return []
            number = number * len(self.knobs[knob]) + index
        if len(shared) == len(self.knobs):
            return self.positions_of([number])
        return (self.positions.start + np.flatnonzero(self.numbered(shared) == number)).tolist()

    @cached_property
    def _index_of(self) -> dict[str, dict[str, int]]:
        """Each knob's indexes by the value's `repr`, since Python holds 1, 1.0 and True equal."""
        return {
            knob: {repr(value): index for index, value in enumerate(values)}
            for knob, values in self.knobs.items()
        }

    def positions_of(self, points: Sequence[int]) -> list[int]:
        """The positions of the rows with those point numbers, as far as there are any."""
        found = np.searchsorted(self.points, points).clip(max=len(self.points) - 1)
        return (self.positions.start + found[self.points[found] == points]).tolist()

    def point_number(self, position: int) -> int:
        return int(self.points[position - self.positions.start])

    def partners(self, other: VariantRows | None) -> list[int | None]:
        """For each row, the position of the other's first that agrees on shared knobs."""
        if other is None:
            return [None] * len(self.points)
        shared = [knob for knob in self.knobs if knob in other.knobs]
        # Backwards, so that the first of several is the one that stays in the dict.
        first = dict(zip(other.numbered(shared)[::-1].tolist(), other.positions[::-1], strict=True))
        numbers = np.zeros_like(self.points)
        for knob in shared:
            # An old revision may lack a knob's value. Its first one then stands in.
            indexes = [other._index_of[knob].get(repr(value), 0) for value in self.knobs[knob]]
            numbers = numbers * len(other.knobs[knob]) + np.array(indexes)[self.indexes(knob)]
        return list(map(first.get, numbers.tolist()))


@dataclass(frozen=True, eq=False)
class Problem:
    """One call of `case()`, and all the configurations that share its data."""

    # What `case()` is given.
    params: Point
    # By variant, for those that have rows here.
    variants: Mapping[str, VariantRows]
    baseline: str
    evaluate: Evaluator
    # A `small` point on a GPU: checked, not timed, and given rows only where it fails.
    check_only: bool = False
    # None unless the job's modes are an axis of its problems.
    mode: Mode | None = None
    # Its name in the experiment's `problems`, or empty.
    name: str = ""
    # The configurations that have been asked for, by position.
    _configurations: dict[int, Configuration] = field(default_factory=dict, init=False)

    @cached_property
    def key(self) -> str:
        """Unique within a job, and the same whenever the job is planned again."""
        key = f"{self.name}: {label(self.point)}" if self.name else label(self.point)
        return f"small {key}" if self.check_only else key

    @property
    def point(self) -> Point:
        """Its parameters as the results show them."""
        return {**self.params, "mode": self.mode} if self.mode else self.params

    @cached_property
    def tuned(self) -> frozenset[str]:
        """The variants with so many rows that only the best of them get other inputs."""
        counts = {name: len(rows.positions) for name, rows in self.variants.items()}
        return frozenset(name for name, count in counts.items() if count > _MOST_UNTUNED_ROWS)

    def __len__(self) -> int:
        return self._in_order[-1].positions.stop

    def __iter__(self) -> Iterator[Configuration]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, position: int) -> Configuration:
        if position not in self._configurations:
            self._configurations[position] = self._configure(position)
        return self._configurations[position]

    @cached_property
    def baselines(self) -> list[int | None]:
        """For each position, that of the row that its speed-up is against."""
        baseline = self.variants.get(self.baseline)
        return [position for rows in self._in_order for position in rows.partners(baseline)]

    def matching(self, variant: str, point: Point) -> list[int]:
        return self.variants[variant].matching(point) if variant in self.variants else []

    def by_position(self, saved_rows: Iterable[ResultRow]) -> dict[int, ResultRow]:
        return {
            position: row
            for row in saved_rows
            for position in self.matching(row["variant"], point_of(row))
        }

    @cached_property
    def _in_order(self) -> list[VariantRows]:
        return list(self.variants.values())

    @cached_property
    def _parents(self) -> list[int | None]:
        parents = []
        for rows in self._in_order:
            parents += rows.partners(self.variants.get(rows.variant.parent or ""))
        return parents

    def _configure(self, position: int) -> Configuration:
        index = bisect_right(self._in_order, position, key=lambda rows: rows.positions.start) - 1
        rows = self._in_order[index]
        variant = rows.variant
        knobs = point_at(rows.knobs, rows.point_number(position))
        try:
            configuration = variant.configure(self.params, knobs, self.evaluate)
        except InputError as error:
            build = Build(variant.source_of(variant.entry), variant.entry)
            configuration = Configuration(variant, knobs, build, {}, error=str(error))
        return replace(
            configuration, baseline=self.baselines[position], parent=self._parents[position]
        )
