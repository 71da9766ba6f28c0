"""Turns `measure`'s functions and parameters into an experiment's variants and values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, ValuesView
from math import inf
from numbers import Real
from typing import Any, cast

import numpy as np

from gpubench.check.tolerance import Tolerance
from gpubench.errors import InputError
from gpubench.model import Value
from gpubench.variants.functions.calling import Function
from gpubench.variants.functions.variant import FunctionVariant

Variants = Mapping[str, Function] | Iterable[Function] | Function


def named_functions(variants: Variants) -> dict[str, Function]:
    named: dict[str, Any] = {}
    if isinstance(variants, Mapping):
        named = {str(name): function for name, function in variants.items()}
    else:
        several = isinstance(variants, list | tuple | Iterator | ValuesView)
        for function in cast(Any, variants) if several else [variants]:
            inner = getattr(function, "func", function)
            name = stem = getattr(inner, "__name__", type(inner).__name__).strip("<>")
            number = 1
            while name in named:
                number += 1
                name = f"{stem}_{number}"
            named[name] = function
    if not named:
        raise InputError("measure was given no variants. Give a function, or a list or a dict.")
    for name, function in named.items():
        if not callable(function):
            raise InputError(
                f"the variant '{name}' is {type(function).__name__}, which cannot be called. "
                "Give the function itself, as in f or lambda: f(x), and not its result."
            )
    return named


def function_variants(names: Sequence[str], rtol: Any, atol: Any) -> list[FunctionVariant]:
    """Each with the tolerances that name it. Its `entry` cannot clash with `case`."""
    return [
        FunctionVariant(
            name,
            f"variant {position}",
            rtol=_own_tolerance("rtol", rtol, name),
            atol=_own_tolerance("atol", atol, name),
        )
        for position, name in enumerate(names)
    ]


def _own_tolerance(key: str, tolerance: Any, variant: str) -> Tolerance:
    if not isinstance(tolerance, Mapping) or variant not in tolerance:
        return None
    own = tolerance[variant]
    for amount in own.values() if isinstance(own, Mapping) else [own]:
        if not (isinstance(amount, Real) and 0 <= float(amount) < inf):
            raise InputError(f"{key}['{variant}'] is {own!r}. Give a finite number, 0 or more.")
    return cast(Tolerance, own)


def shared_tolerance(tolerance: Any, variants: Iterable[str]) -> Any:
    """The tolerance without the keys that name variants."""
    if not isinstance(tolerance, Mapping):
        return tolerance
    return {name: amount for name, amount in tolerance.items() if name not in variants} or None


class Labels:
    """What stands for each parameter's values in the results: text, for one such as a dtype."""

    def __init__(self) -> None:
        # By parameter, each value by its label.
        self.objects: dict[str, dict[Value, Any]] = {}

    def of(self, name: str, value: Any) -> Value:
        value = value.item() if isinstance(value, np.generic) else value
        label = value if isinstance(value, Value) else getattr(value, "__name__", str(value))
        self.objects.setdefault(name, {})[label] = value
        return cast(Value, label)

    def of_params(self, params: Any) -> dict[str, list[Value]]:
        if not isinstance(params, Mapping | None):
            raise InputError("params is a dict of values by name. Inputs go in one tuple: (x, w).")
        labelled = {}
        for name, given in (params or {}).items():
            several = isinstance(given, list | tuple | range | set | Iterator | np.ndarray)
            labels = labelled[name] = [
                self.of(name, each) for each in (given if several else [given])
            ]
            if len(set(labels)) < len(labels):
                raise InputError(
                    f"params['{name}'] has values that are equal, or that print alike."
                )
        return labelled

    def of_problems(self, problems: Any) -> Any:
        """What is no list of dicts stays as it is, for the job to refuse."""
        if not isinstance(problems, list | tuple | Iterator):
            return problems
        return [
            {key: self.of(key, value) for key, value in point.items()}
            if isinstance(point, Mapping)
            else point
            for point in problems
        ]
