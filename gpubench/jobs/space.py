"""The points of an experiment on one device, grouped into problems."""

from collections.abc import Collection, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from math import ceil, prod

import numpy as np

from gpubench.config.job import Experiment
from gpubench.errors import InputError
from gpubench.expressions import Evaluator, parse
from gpubench.jobs.problem import Params, Problem, VariantRows, point_at, size
from gpubench.jobs.sieve import sieve
from gpubench.model import DeviceInfo, Point, label
from gpubench.variants.variant import Configuration, Variant

# For one variant, before `where` leaves any out.
MAX_POINTS = 200_000_000
MAX_ROWS, MAX_SEARCHED = 200_000, 2_000_000
# Of more configurations than this, only a sample is made before the run begins.
_MADE_AT_ONCE = 10_000
# A search runs only some hundreds of its rows, and need not make the others.
_MADE_FOR_A_SEARCH = 500


@dataclass(frozen=True)
class Uses:
    """The parameters that make a problem, and by variant those that each one uses."""

    problem: Set[str]
    variants: Mapping[str, Set[str]]


@dataclass(frozen=True)
class ParamGrid:
    """Every combination of these values. Each entry of `problems` has a grid of its own."""

    params: Params
    problem_name: str = ""
    is_small: bool = False

    def for_variant(self, variant: Variant, experiment: Experiment, uses: Uses) -> "ParamGrid":
        """An old revision's variant has that revision's values of the knobs."""
        old = experiment.old
        if old is None or not experiment.is_old(variant):
            return self
        params = {**old.params, **old.small} if self.is_small else old.params
        knobs = {name: values for name, values in params.items() if name not in uses.problem}
        return replace(self, params={**self.params, **knobs})

    def only(self, names: Set[str]) -> Params:
        return {name: values for name, values in self.params.items() if name in names}

    def count(self, names: Collection[str]) -> int:
        return prod(len(self.params[name]) for name in names)


def grids(experiment: Experiment, small: bool) -> list[ParamGrid]:
    """At the full sizes or the small ones. A problem that `small` resizes loses its name."""
    resized = experiment.small if small else {}
    if not experiment.problems:
        return [ParamGrid({**experiment.params, **resized}, is_small=small)]
    found = {}
    for problem in experiment.problems:
        kept = {key: value for key, value in problem.point.items() if key not in resized}
        name = problem.name if len(kept) == len(problem.point) else ""
        fixed = {key: (value,) for key, value in kept.items()}
        found[name, label(kept)] = ParamGrid({**experiment.params, **fixed, **resized}, name, small)
    return list(found.values())


def names_in_where(variant: Variant) -> set[str]:
    return {name for text in variant.where for name in parse(text).names}


def check_points(experiment: Experiment, grids: list[ParamGrid], uses: Uses) -> None:
    """Refuses too many points to filter, and too many rows of variants that have no `where`."""
    rows = 0
    for variant in experiment.variants:
        names = {*uses.problem, *uses.variants[variant.name], *names_in_where(variant)}
        points = sum(grid.for_variant(variant, experiment, uses).count(names) for grid in grids)
        if points > MAX_POINTS:
            lists = [f"{len(grids):,} problems"] if len(grids) > 1 else []
            lists += [f"{len(values):,} {name}" for name, values in grids[0].only(names).items()]
            raise InputError(
                f"variant '{variant.name}' has {points:,} points ({' × '.join(lists)}), and the "
                f"limit before 'where' is {MAX_POINTS:,}. Shorten the lists."
            )
        if not variant.where:
            rows += points
    check_rows(experiment, rows)


def check_rows(experiment: Experiment, rows: int) -> None:
    if experiment.searched and rows > MAX_SEARCHED:
        raise InputError(
            f"the search would pass the limit of {MAX_SEARCHED:,} configurations. "
            "Shorten the lists, add a 'where', or split it into a sweep (-m)."
        )
    if not experiment.searched and rows > MAX_ROWS:
        raise InputError(
            f"the run would pass the limit of {MAX_ROWS:,} rows. Search the knobs with "
            "search_s=60, shorten the lists, add a 'where', or split it into a sweep (-m)."
        )


class Space:
    """At the experiment's full sizes, or at its `small` ones."""

    def __init__(self, experiment: Experiment, device: DeviceInfo, small: bool) -> None:
        self.experiment = experiment
        self.grids = grids(experiment, small)
        self._evaluate = Evaluator(device)
        self._rows = 0

    def first_configuration(self, variant: Variant, uses: Uses) -> Configuration | None:
        """None if `where` leaves the variant no point."""
        for shared_grid in self.grids:
            grid = shared_grid.for_variant(variant, self.experiment, uses)
            knobs = _knobs(grid, variant, uses)
            for numbers in self._kept_points(grid, variant, uses):
                problem, point = divmod(int(numbers[0]), size(knobs))
                params = point_at(grid.only(uses.problem), problem)
                try:
                    return variant.configure(params, point_at(knobs, point), self._evaluate)
                except InputError as error:
                    if self.experiment.is_old(variant):
                        return None
                    raise InputError(f"variant '{variant.name}': {error}") from None
        return None

    def problems(self, uses: Uses, check_only: bool = False) -> list[Problem]:
        check_points(self.experiment, self.grids, uses)
        self._rows = 0
        baseline = self.experiment.variants[0].name
        problems = []
        for grid in self.grids:
            axes = grid.only(uses.problem)
            problems += [
                Problem(
                    params=point_at(axes, number),
                    variants=variants,
                    baseline=baseline,
                    evaluate=self._evaluate,
                    check_only=check_only,
                    name=grid.problem_name,
                )
                for number, variants in sorted(self._rows_by_problem(grid, uses).items())
            ]
        most = _MADE_FOR_A_SEARCH if self.experiment.searched else _MADE_AT_ONCE
        for problem in problems:
            _try_expressions(self.experiment, problem, min(1, most / self._rows))
        return problems

    def _rows_by_problem(
        self, shared_grid: ParamGrid, uses: Uses
    ) -> dict[int, dict[str, VariantRows]]:
        """By the problem's number in the grid, and then by variant."""
        found: dict[int, dict[str, VariantRows]] = {}
        next_position: dict[int, int] = {}
        for variant in self.experiment.variants:
            grid = shared_grid.for_variant(variant, self.experiment, uses)
            knobs = _knobs(grid, variant, uses)
            chunks = [np.empty(0, np.int64)]
            for chunk in self._kept_points(grid, variant, uses):
                chunks.append(chunk)
                self._rows += len(chunk)
                check_rows(self.experiment, self._rows)
            problems, points = np.divmod(np.concatenate(chunks), size(knobs))
            problems, starts = np.unique(problems, return_index=True)
            for problem, own in zip(problems.tolist(), np.split(points, starts)[1:], strict=True):
                start = next_position.get(problem, 0)
                next_position[problem] = start + len(own)
                rows = VariantRows(variant, knobs, own, range(start, start + len(own)))
                found.setdefault(problem, {})[variant.name] = rows
        return found

    def _kept_points(self, grid: ParamGrid, variant: Variant, uses: Uses) -> Iterator[np.ndarray]:
        """Yields chunks of the numbers of those points, of problem and knobs, that `where` keeps.

        `where` may also read another variant's knobs. It then has to hold for one of their values.
        """
        own = {**grid.only(uses.problem), **_knobs(grid, variant, uses)}
        foreign = grid.only(names_in_where(variant) - own.keys())

        def holds(point: Point) -> bool:
            whole_points = ({**point, **point_at(foreign, n)} for n in range(size(foreign)))
            return any(
                all(self._evaluate(text, whole) for text in variant.where) for whole in whole_points
            )

        last = -1
        for found, may_fail in sieve(variant.where, {**own, **foreign}, self._evaluate):
            numbers = found // size(foreign)
            numbers = numbers[np.diff(numbers, prepend=last) > 0]
            if may_fail:
                numbers = numbers[[holds(point_at(own, number)) for number in numbers.tolist()]]
            if len(numbers):
                last = numbers[-1]
                yield numbers


def _knobs(grid: ParamGrid, variant: Variant, uses: Uses) -> Params:
    return grid.only(uses.variants[variant.name] - uses.problem)


def _try_expressions(experiment: Experiment, problem: Problem, share: float) -> None:
    """Refuses an expression that fails in that share of the rows. Any other fails its own row."""
    for name, rows in problem.variants.items():
        if experiment.is_old(rows.variant):
            continue
        positions = list(rows.positions) if share == 1 else _sample(rows.positions, share)
        for position in positions:
            if error := problem[position].error:
                raise InputError(f"variant '{name}': {error}")


def _sample(positions: range, share: float) -> list[int]:
    chosen = np.random.default_rng(0).choice(len(positions), ceil(share * len(positions)), False)
    return [positions[index] for index in sorted(chosen.tolist())]
