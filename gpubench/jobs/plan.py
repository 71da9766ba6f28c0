"""Works out which parameters each variant uses, and from that the problems of a job."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from gpubench.config.job import Experiment, Job
from gpubench.errors import InputError, suggest
from gpubench.expressions import parse
from gpubench.jobs.problem import Problem, size
from gpubench.jobs.space import (
    MAX_ROWS,
    Space,
    Uses,
    check_points,
    check_rows,
    grids,
    names_in_where,
)
from gpubench.model import PROVIDED, DeviceInfo
from gpubench.usercode import asks_for
from gpubench.variants.variant import Configuration

# For each configuration, the names that its code takes, or None if it does not compile.
BoundNames = Callable[[Sequence[Configuration]], Sequence[Set[str] | None]]


def check_size(experiment: Experiment) -> None:
    """Refuses too many points, without a device or a compile."""
    both_sizes = [grids(experiment, small=False), grids(experiment, small=True)]
    points = max(sum(size(grid.params) for grid in sized) for sized in both_sizes)
    if points * len(experiment.variants) <= MAX_ROWS:
        return
    with _naming_the_file(experiment):
        uses = _declared_uses(experiment)
        # Only a kernel's own parameters can use the rest, so any variant may.
        rest = _unused(experiment, uses)
        uses = replace(uses, variants={name: used | rest for name, used in uses.variants.items()})
        for sized in both_sizes:
            check_points(experiment, sized, uses)


def check_functions(experiment: Experiment) -> None:
    """Refuses a case.py that does not import, or lacks what the experiment asks of it."""
    with _naming_the_file(experiment):
        _declared_uses(experiment)


def plan(experiment: Experiment, device: DeviceInfo, bound_names: BoundNames) -> list[Problem]:
    """On the CPU, the small problems. On a GPU the full ones, and the small ones to check."""
    on_host = device.kind == "host"
    space = Space(experiment, device, small=on_host)
    with _naming_the_file(experiment):
        uses = _with_kernel_parameters(space, _declared_uses(experiment), bound_names)
        problems = space.problems(uses)
        if not problems:
            hint = " of 'small', which the CPU uses" if on_host and experiment.small else ""
            raise InputError(f"'where' is false at every point{hint}, so there is nothing to run.")
        if on_host or not experiment.small:
            return problems
        checks = Space(experiment, device, small=True).problems(uses, check_only=True)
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
    check_rows(job.experiment, len(modes) * sum(map(len, problems)))
    return [replace(problem, mode=mode) for problem in problems for mode in modes]


@contextmanager
def _naming_the_file(experiment: Experiment) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{experiment.file}: {error}") from None


def _declared_uses(experiment: Experiment) -> Uses:
    """The uses that experiment.yaml and case.py show."""
    params = experiment.params.keys()
    variants = {}
    with experiment.functions() as functions:
        case_arguments = _arguments(functions, "case")
        for variant in experiment.variants:
            usable = experiment.param_names_for(variant)
            names: set[str] = set()
            for _, text in variant.expressions(usable):
                names.update(parse(text).names)
            for function in variant.functions():
                names.update(_arguments(functions, function))
            variants[variant.name] = usable & names
    offer = [*params, *PROVIDED]
    for name, required in case_arguments.items():
        if required and name not in offer:
            who = "case() in case.py" if experiment.folders else "inputs, bytes or ops"
            place = "params or problems" if experiment.problems else "params"
            raise InputError(
                f"{who} asks for '{name}', which is not in {place}. {suggest(name, offer)}"
            )
    return Uses(params & case_arguments, variants)


def _arguments(functions: Mapping[str, Callable[..., Any]], name: str) -> dict[str, bool]:
    """The names that a function of case.py asks for, and whether each is required."""
    if name not in functions:
        own = [key for key in functions if getattr(functions[key], "__module__", None) == "case"]
        raise InputError(f"case.py has no function '{name}'. {suggest(name, own)}")
    return asks_for(functions[name])


def _with_kernel_parameters(space: Space, declared: Uses, bound_names: BoundNames) -> Uses:
    """Adds the parameters that kernels take by name, and refuses those that nothing uses."""
    experiment = space.experiment
    # A key of `problems` is never a knob, even if only a variant uses it.
    uses = replace(declared, problem={*declared.problem, *experiment.problem_keys})
    check_points(experiment, space.grids, uses)
    firsts = {
        variant.name: space.first_configuration(variant, uses) for variant in experiment.variants
    }
    firsts_found = {name: first for name, first in firsts.items() if first}
    bound = dict(zip(firsts_found, bound_names(list(firsts_found.values())), strict=True))
    variants = {}
    kernel_parameters: set[str] = set()
    for variant in experiment.variants:
        names = set(bound.get(variant.name) or ()) - variant.args.keys()
        usable = experiment.param_names_for(variant)
        variants[variant.name] = uses.variants[variant.name] | (usable & names)
        kernel_parameters |= names
    unused = _unused(experiment, replace(declared, variants=variants))
    # A kernel that did not compile, or has no point here, may be the one that uses a parameter.
    if unused and all(bound.get(name) is not None for name in firsts):
        raise InputError(_nothing_uses(experiment, min(unused), kernel_parameters))
    return replace(uses, variants=variants)


def _unused(experiment: Experiment, uses: Uses) -> set[str]:
    in_where = map(names_in_where, experiment.variants)
    return set(experiment.params).difference(uses.problem, *uses.variants.values(), *in_where)


def _nothing_uses(experiment: Experiment, name: str, kernel_parameters: Set[str]) -> str:
    if name in experiment.problem_keys:
        remove = "Remove it from problems"
    else:
        remove = f"Remove it (~params.{name})" if experiment.folders else "Remove it"
    if experiment.folders:
        use = "name it in case(), a launch, a define or a kernel's parameters"
    else:
        use = "have a variant or the function for inputs ask for it"
    hint = suggest(name, kernel_parameters) if kernel_parameters else ""
    return f"nothing uses the parameter '{name}'. {remove}, or {use}. {hint}"
