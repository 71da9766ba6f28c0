"""Turns `measure`'s arguments into the `case()` function that an experiment would have."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from gpubench.case import Baseline, Case
from gpubench.errors import InputError, suggest
from gpubench.model import PROVIDED
from gpubench.usercode import asks_for, call_by_name, parameters_of
from gpubench.variants.functions.calling import Function, takes_any_keyword
from gpubench.variants.functions.results import is_value


class CaseFunction:
    """It asks for the parameters that `inputs`, `bytes` and `ops` ask for.

    `options` are those of `Case`, where they were given. Each may be a function of the parameters.
    """

    def __init__(
        self,
        inputs: Any,
        functions: Iterable[Function],
        reference: Function | None,
        is_checked: bool,
        options: Mapping[str, Any],
    ) -> None:
        self._inputs, self._reference, self._is_checked = inputs, reference, is_checked
        self._functions = [*functions, reference] if reference else list(functions)
        self._options = options
        asked: dict[str, bool] = {}
        for maker in filter(callable, (inputs, *options.values())):
            for name, is_required in asks_for(maker).items():
                # A default such as device="cuda" is the user's own.
                if is_required or name not in PROVIDED:
                    asked[name] = is_required or asked.get(name, False)
        self.__signature__ = inspect.Signature(list(map(_keyword, asked, asked.values())))

    def __call__(self, **offer: Any) -> Case:
        def made(value: Callable[..., Any] | Any) -> Any:
            return call_by_name(value, offer) if callable(value) else value

        options = {name: made(value) for name, value in self._options.items()}
        return replace(self._case(made(self._inputs)), **options)

    def _case(self, inputs: Any) -> Case:
        if isinstance(inputs, Case):
            if not self._is_checked:
                raise InputError("check=False would ignore the Case's expect. Leave out one.")
            if self._reference:
                raise InputError(
                    "reference= and the Case's expect both give the answer. Leave out one."
                )
            return inputs
        if is_value(inputs):
            inputs = (inputs,)
        elif isinstance(inputs, list | tuple):
            inputs = tuple(inputs)
        elif isinstance(inputs, Mapping):
            self._refuse_unasked(inputs)
        else:
            raise InputError(
                f"inputs is {type(inputs).__name__}. Give a tuple, a dict, a gpubench.Case, "
                "or a function that returns one of those."
            )
        return Case(inputs, self._reference or Baseline())

    def _refuse_unasked(self, inputs: Mapping[str, Any]) -> None:
        if any(map(takes_any_keyword, self._functions)):
            return
        asked = {name for function in self._functions for name in parameters_of(function)}
        for name in inputs.keys() - asked:
            raise InputError(f"no function asks for the input '{name}'. {suggest(name, asked)}")


def _keyword(name: str, is_required: bool) -> inspect.Parameter:
    default = inspect.Parameter.empty if is_required else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
