"""Decides which arguments a function is given."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from gpubench.check.dataset import Dataset
from gpubench.errors import InputError, suggest
from gpubench.model import PROVIDED, Value
from gpubench.usercode import parameters_of, signature_of

Function = Callable[..., Any]


def positional_names(function: Function) -> list[str]:
    parameters = signature_of(function).parameters.values()
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def takes_any_keyword(function: Function) -> bool:
    parameters = signature_of(function).parameters.values()
    return any(each.kind is each.VAR_KEYWORD for each in parameters)


class CallPlan:
    """A function's parameters, against a case's inputs and the variant's `args`."""

    def __init__(self, function: Function, data: Dataset, args: Mapping[str, Value]) -> None:
        self._function, self._args = function, args
        self._order, self._has_expect = data.inputs.order, bool(data.declared)
        parameters = parameters_of(function)
        for name in args.keys() - parameters.keys():
            raise InputError(
                f"args sets '{name}', which the function does not take. {suggest(name, parameters)}"
            )
        in_order = positional_names(function)[: len(self._order)]
        # What a partial function has been given is not replaced by an input.
        fixed = (
            function.keywords.keys() & data.inputs.names if isinstance(function, partial) else ()
        )
        # The parameters that are passed by name, each with whether it lacks a default.
        self._keywords = {
            name: parameter.default is parameter.empty
            for name, parameter in parameters.items()
            if name not in in_order and name not in fixed
        }
        if takes_any_keyword(function) and not self._order:
            others = (name for name in data.inputs.names if name not in parameters)
            self._keywords |= {name: False for name in others if name not in fixed}
        # The names of the values that it is given.
        self.taken = {*self._order, *(str(args.get(name, name)) for name in self._keywords)}
        sources = {name: str(args.get(name, name)) for name in self._keywords}
        sources |= dict(zip(in_order, self._order, strict=False))
        # The names of the arrays that it wants as tensors, whatever they were made as.
        self.as_tensors = {
            sources[name]
            for name, parameter in parameters.items()
            if name in sources and re.search(r"\bTensor\b", str(parameter.annotation))
        }

    def bound(self, offer: Mapping[str, Any], by_position: Mapping[str, Any]) -> partial[Any]:
        """The function with its arguments.

        `offer` has every value that it may ask for by name, and `by_position` a tuple's inputs.
        """
        keywords = {}
        for name, is_required in self._keywords.items():
            source = self._args.get(name, name)
            if not isinstance(source, str):
                keywords[name] = source
            elif source in offer:
                # A case with no `expect` runs functions that were written without gpubench in
                # mind. Our `device` must not replace their default `device="cuda"`.
                if is_required or self._has_expect or source not in PROVIDED:
                    keywords[name] = offer[source]
            elif is_required or name in self._args:
                who = getattr(self._function, "__name__", "a function")
                raise InputError(
                    f"{who}() asks for '{source}', which is unknown. {suggest(source, offer)}"
                )
        return partial(self._function, *(by_position[name] for name in self._order), **keywords)
