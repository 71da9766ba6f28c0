"""What an experiment refers to by name: parameters, parents and files."""

from collections.abc import Collection

from gpubench.config.job import Experiment
from gpubench.errors import InputError, suggest
from gpubench.expressions import parse
from gpubench.variants.variant import Variant


def check_references(experiment: Experiment) -> None:
    """Refuses what can be known to be wrong without running any of the user's code."""
    for name in experiment.small:
        if name not in experiment.params:
            raise InputError(f"small.{name} is not in params. {suggest(name, experiment.params)}")
    if not any((folder / "case.py").is_file() for folder in experiment.folders):
        raise InputError("there is no case.py beside it, to give the inputs and the right answer.")
    parents = {variant.name: variant.parent for variant in experiment.variants}
    for variant in experiment.variants:
        try:
            _check_parent(variant.name, parents)
            check_variant(variant, experiment.params)
        except InputError as error:
            raise InputError(f"variant '{variant.name}': {error}") from None


def check_variant(variant: Variant, params: Collection[str]) -> None:
    _check_names(variant, params)
    variant.validate()


def _check_names(variant: Variant, params: Collection[str]) -> None:
    for key, text in (*variant.expressions(params), *(("where", text) for text in variant.where)):
        try:
            names = parse(text).names
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
        for name in names:
            if name not in params:
                raise InputError(
                    f"{key}: '{name}' in '{text}' is not a parameter. {suggest(name, params)}"
                )


def _check_parent(name: str, parents: dict[str, str | None]) -> None:
    parent = parents[name]
    if parent is not None and parent not in parents:
        raise InputError(f"its parent '{parent}' is not a variant. {suggest(parent, parents)}")
    line = [name]
    while (parent := parents.get(line[-1])) is not None:
        if parent in line:
            raise InputError(f"its parents form a cycle: {' -> '.join([*line, parent])}.")
        line.append(parent)
