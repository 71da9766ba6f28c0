"""Expands an experiment into problems, and each problem into configurations."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import ceil, prod
from typing import Any

import numpy as np

from gpubench.config.job import Experiment, Job
from gpubench.errors import InputError, suggest
from gpubench.expressions import Evaluator, parse
from gpubench.jobs.problem import Family, Params, Problem, point_at, size
from gpubench.jobs.sieve import sieve
from gpubench.model import PROVIDED, DeviceInfo, Point
from gpubench.usercode import asks_for
from gpubench.variants.variant import Configuration, Variant

# For one variant, before `where` leaves any out.
MAX_POINTS = 200_000_000
MAX_ROWS, MAX_SEARCHED = 200_000, 2_000_000
# Of more configurations than this, a sample is made before the run begins.
_MADE_AT_ONCE = 10_000

BoundNames = Callable[[Sequence[Configuration]], Sequence[Set[str] | None]]


@dataclass(frozen=True)
class _Uses:
    """The parameters that `case()` asks for, and those that each variant uses, by its name."""

    problem: Set[str]
    variants: Mapping[str, Set[str]]


def check_size(experiment: Experiment) -> None:
    """Refuses too many points, without a device or a compile."""
    sets = [experiment.params, {**experiment.params, **experiment.small}]
    if all(_count(params, params) * len(experiment.variants) <= MAX_ROWS for params in sets):
        return
    with _blaming(experiment):
        uses = _declared_uses(experiment)
        # Only a kernel's own parameters can use the rest, so any variant may.
        rest = _unused(experiment, uses)
        uses = replace(uses, variants={name: used | rest for name, used in uses.variants.items()})
        for params in sets:
            _check_points(experiment, params, uses)


def check_functions(experiment: Experiment) -> None:
    """Refuses a case.py that does not import, or lacks what the experiment asks of it."""
    with _blaming(experiment):
        _declared_uses(experiment)


def plan(experiment: Experiment, device: DeviceInfo, bound_names: BoundNames) -> list[Problem]:
    small = _Space(experiment, {**experiment.params, **experiment.small}, device)
    main = small if device.kind == "host" else _Space(experiment, experiment.params, device)
    with _blaming(experiment):
        uses = _with_kernel_parameters(main, _declared_uses(experiment), bound_names)
        problems = main.problems(uses)
        if not problems:
            hint = " of 'small', which the CPU uses" if main is small and experiment.small else ""
            raise InputError(f"'where' is false at every point{hint}, so there is nothing to run.")
        if main is small or not experiment.small:
            return problems
        checks = small.problems(uses, check_only=True)
        # A search is checked at the small sizes once it has finalists.
        return problems + checks if experiment.searched else checks + problems


def plan_job(job: Job, device: DeviceInfo, bound_names: BoundNames) -> list[Problem]:
    """The experiment's problems, once in each of the job's modes."""
    modes = job.settings.mode
    if not job.settings.mode_is_parameter:
        return plan(job.experiment, device, bound_names)
    if "mode" in job.experiment.params:
        raise InputError(
            f"{job.experiment.file}: with the setting mode={','.join(modes)}, the results have a "
            "parameter 'mode', and so has params. Give the one in params another name."
        )
    problems = plan(job.experiment, device, bound_names)
    _check_rows(job.experiment, len(modes) * sum(map(len, problems)))
    return [replace(problem, mode=mode) for problem in problems for mode in modes]


@contextmanager
def _blaming(experiment: Experiment) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{experiment.file}: {error}") from None


def _declared_uses(experiment: Experiment) -> _Uses:
    """The uses that experiment.yaml and case.py show."""
    params = experiment.params.keys()
    variants = {}
    with experiment.functions() as functions:
        asked = _asked(functions, "case")
        for variant in experiment.variants:
            names = {n for _, text in variant.expressions(params) for n in parse(text).names}
            for function in variant.functions():
                names.update(_asked(functions, function))
            variants[variant.name] = params & names
    offer = [*params, *PROVIDED]
    for name, required in asked.items():
        if required and name not in offer:
            who = "case() in case.py" if experiment.folders else "inputs, bytes or ops"
            raise InputError(
                f"{who} asks for '{name}', which is not in params. {suggest(name, offer)}"
            )
    return _Uses(params & asked, variants)


def _asked(functions: Mapping[str, Callable[..., Any]], name: str) -> dict[str, bool]:
    if name not in functions:
        own = [key for key, it in functions.items() if getattr(it, "__module__", None) == "case"]
        raise InputError(f"case.py has no function '{name}'. {suggest(name, own)}")
    return asks_for(functions[name])


def _with_kernel_parameters(space: "_Space", uses: _Uses, bound_names: BoundNames) -> _Uses:
    """Adds the parameters that kernels take by name, and refuses those that nothing uses."""
    experiment = space.experiment
    _check_points(experiment, space.params, uses)
    firsts = {variant.name: space.first(variant, uses) for variant in experiment.variants}
    known = {name: first for name, first in firsts.items() if first}
    bound = dict(zip(known, bound_names(list(known.values())), strict=True))
    variants = dict(uses.variants)
    taken: set[str] = set()
    for variant in experiment.variants:
        names = set(bound.get(variant.name) or ()) - variant.args.keys()
        variants[variant.name] = variants[variant.name] | (experiment.params.keys() & names)
        taken |= names
    uses = replace(uses, variants=variants)
    # A kernel that did not compile, or has no point here, may be the one that uses a parameter.
    if all(bound.get(name) is not None for name in firsts):
        for name in sorted(_unused(experiment, uses)):
            remedy = (
                f"Remove it (~params.{name}), or name it in case(), a launch, a define or a "
                "kernel's parameters."
                if experiment.folders
                else "Remove it, or have a variant or the function for inputs ask for it."
            )
            hint = suggest(name, taken) if taken else ""
            raise InputError(f"nothing uses the parameter '{name}'. {remedy} {hint}")
    return uses


def _unused(experiment: Experiment, uses: _Uses) -> set[str]:
    tested = map(_tested, experiment.variants)
    return set(experiment.params).difference(uses.problem, *uses.variants.values(), *tested)


def _tested(variant: Variant) -> set[str]:
    return {name for text in variant.where for name in parse(text).names}


def _count(params: Params, names: Collection[str]) -> int:
    return prod(len(params[name]) for name in names)


def _check_points(experiment: Experiment, params: Params, uses: _Uses) -> None:
    rows = 0
    for variant in experiment.variants:
        names = {*uses.problem, *uses.variants[variant.name], *_tested(variant)}
        points = _count(params, names)
        if points > MAX_POINTS:
            lists = " × ".join(f"{len(params[name]):,} {name}" for name in params if name in names)
            raise InputError(
                f"variant '{variant.name}' has {points:,} points ({lists}), and the limit before "
                f"'where' is {MAX_POINTS:,}. Shorten the lists."
            )
        rows += 0 if variant.where else points
    _check_rows(experiment, rows)


def _check_rows(experiment: Experiment, rows: int) -> None:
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


class _Space:
    """The points of an experiment on one device, for one set of parameter values."""

    def __init__(self, experiment: Experiment, params: Params, device: DeviceInfo) -> None:
        self.experiment = experiment
        self.params = params
        self._evaluate = Evaluator(device)

    def first(self, variant: Variant, uses: _Uses) -> Configuration | None:
        problems, knobs = self._grid(uses.problem), self._knobs(variant, uses)
        for numbers in self._kept(variant, uses):
            problem, point = divmod(int(numbers[0]), size(knobs))
            at = point_at(problems, problem), point_at(knobs, point)
            try:
                return variant.configure(*at, self._evaluate)
            except InputError as error:
                raise InputError(f"variant '{variant.name}': {error}") from None
        return None

    def problems(self, uses: _Uses, check_only: bool = False) -> list[Problem]:
        _check_points(self.experiment, self.params, uses)
        families: dict[int, dict[str, Family]] = {}
        ends: dict[int, int] = {}
        rows = 0
        for variant in self.experiment.variants:
            knobs, chunks = self._knobs(variant, uses), [np.empty(0, np.int64)]
            for chunk in self._kept(variant, uses):
                chunks.append(chunk)
                _check_rows(self.experiment, rows := rows + len(chunk))
            numbers, points = np.divmod(np.concatenate(chunks), size(knobs))
            numbers, starts = np.unique(numbers, return_index=True)
            for number, own in zip(numbers.tolist(), np.split(points, starts)[1:], strict=True):
                positions = range(start := ends.get(number, 0), start + len(own))
                ends[number] = positions.stop
                family = Family(variant, knobs, own, positions)
                families.setdefault(number, {})[variant.name] = family
        grid, baseline = self._grid(uses.problem), self.experiment.variants[0].name
        problems = [
            Problem(point_at(grid, number), families[number], baseline, self._evaluate, check_only)
            for number in sorted(families)
        ]
        for problem in problems:
            _make_sample(problem, min(1, _MADE_AT_ONCE / rows))
        return problems

    def _grid(self, names: Set[str]) -> Params:
        return {name: values for name, values in self.params.items() if name in names}

    def _knobs(self, variant: Variant, uses: _Uses) -> Params:
        return self._grid(uses.variants[variant.name] - uses.problem)

    def _kept(self, variant: Variant, uses: _Uses) -> Iterator[np.ndarray]:
        """In the grid of problems and knobs, where `where` holds for some value of the rest."""
        own = {**self._grid(uses.problem), **self._knobs(variant, uses)}
        ignored = self._grid(_tested(variant) - own.keys())

        def holds(point: Point) -> bool:
            others = ({**point, **point_at(ignored, n)} for n in range(size(ignored)))
            return any(all(self._evaluate(text, it) for text in variant.where) for it in others)

        last = -1
        for found, may_fail in sieve(variant.where, {**own, **ignored}, self._evaluate):
            numbers = found // size(ignored)
            numbers = numbers[np.diff(numbers, prepend=last) > 0]
            if may_fail:
                numbers = numbers[[holds(point_at(own, number)) for number in numbers.tolist()]]
            if len(numbers):
                last = numbers[-1]
                yield numbers


def _make_sample(problem: Problem, share: float) -> None:
    """Refuses an expression that fails. One that the sample misses will fail its own row."""
    rng = np.random.default_rng(0)
    for name, family in problem.families.items():
        rows = len(family.positions)
        for index in sorted(rng.choice(rows, ceil(share * rows), replace=False).tolist()):
            if error := problem[family.positions[index]].error:
                raise InputError(f"variant '{name}': {error}")
