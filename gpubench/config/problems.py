"""The key `problems`: a list of points, such as a model's shapes, each with an optional name."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from gpubench.config.job import ListedProblem
from gpubench.config.values import ParameterName, Params, Scalar, shown
from gpubench.errors import InputError, suggest
from gpubench.model import Point, Value, label

NAME = "name"


def listed_problems(entries: Sequence[Point]) -> tuple[ListedProblem, ...]:
    """The validated entries, each with its keys in the order of the first."""
    keys = [key for key in entries[0] if key != NAME] if entries else []
    return tuple(
        ListedProblem(_name(entry), {key: entry[key] for key in keys}) for entry in entries
    )


def with_problem_keys(params: Params, entries: Sequence[Point]) -> Params:
    """Each key of the problems, with the values that it takes, and then `params`."""
    values: dict[str, dict[Value, None]] = {}
    for problem in listed_problems(entries):
        for key, value in problem.point.items():
            if key in params:
                raise InputError(f"'{key}' is in both params and problems. Remove it from one.")
            values.setdefault(key, {})[value] = None
    return {key: tuple(distinct) for key, distinct in values.items()} | params


def _name(entry: Point) -> str:
    return " ".join(str(entry.get(NAME, "")).split())


def _require_list_of_dicts(value: Any) -> Any:
    example = "such as [{name: small, n: 64}, {name: large, n: 4096}]"
    if isinstance(value, str):
        raise ValueError(
            f"there is no file problems/{value}.yaml. Add it, or list points, {example}"
        )
    if not isinstance(value, list | tuple) or not all(
        isinstance(point, Mapping) for point in value
    ):
        raise ValueError(f"expected a list of points, {example}, but found {shown(value)}")
    if not value:
        raise ValueError("the list is empty")
    return value


def _require_same_keys(entries: tuple[Point, ...]) -> tuple[Point, ...]:
    keys = dict.fromkeys(key for entry in entries for key in entry)
    if not keys.keys() - {NAME}:
        raise ValueError("a problem needs a key besides its name, such as a size")
    for number, entry in enumerate(entries, start=1):
        for key in keys:
            if key not in entry:
                who = f"'{_name(entry)}'" if _name(entry) else f"number {number}"
                raise ValueError(
                    f"{who} has no key '{key}', which another problem has. "
                    f"Give all of them the same keys. {suggest(key, entry)}"
                )
    return entries


def _refuse_repeats(entries: tuple[Point, ...]) -> tuple[Point, ...]:
    """Two names may share a point, as two layers of a model may share a shape."""
    seen = set()
    for problem in listed_problems(entries):
        identity = problem.name or label(problem.point)
        if identity in seen and problem.name:
            raise ValueError(f"the name '{identity}' is repeated. Give each problem its own")
        if identity in seen:
            raise ValueError(f"{identity} is listed twice. Remove one, or name them")
        seen.add(identity)
    return entries


Problems = Annotated[
    tuple[dict[ParameterName, Scalar], ...],
    BeforeValidator(_require_list_of_dicts),
    AfterValidator(_require_same_keys),
    AfterValidator(_refuse_repeats),
]
