"""What `measure` hands to each function, and the names of the arrays that go in and come out."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from operator import setitem
from typing import Any

import numpy as np

from gpubench.devices import foreign
from gpubench.devices.protocol import Action
from gpubench.errors import InputError, suggest
from gpubench.model import Value
from gpubench.usercode import parameters_of, signature_of
from gpubench.variants.python import is_value

# The entry of a case's inputs that holds its `Passed`.
PASSED = "*"
RESULT = "result"


@dataclass(frozen=True)
class _Array:
    name: str


@dataclass(frozen=True)
class Passed:
    """The user's inputs, with a name in place of each array."""

    ordered: tuple[Any, ...]
    named: Mapping[str, Any]
    # The parameters that made them.
    problem: Mapping[str, Any]

    def __str__(self) -> str:
        """For `inputs_hash`, so without anything that prints its address."""
        every = leaves((self.ordered, self.named), "")
        return repr([(name, it) for name, it in every if isinstance(it, Value | np.generic)])

    def refuse_unasked(self, functions: Iterable[Callable[..., Any]]) -> None:
        asked: set[str] = set()
        for function in functions:
            asked.update(self.named if _takes_anything(function) else parameters_of(function))
        for name in self.named.keys() - asked:
            raise InputError(f"no function asks for the input '{name}'. {suggest(name, asked)}")

    def warnings(self) -> Iterator[str]:
        every = [*leaves(self.ordered, "inputs")]
        every += [pair for key, it in self.named.items() for pair in leaves(it, key)]
        for name, it in every:
            held = (leaf for _, leaf in leaves(getattr(it, "__dict__", {}), ""))
            if hasattr(it, "state_dict") or any(map(foreign.kind_of, held)):
                yield (
                    f"{name} ({type(it).__name__}) is passed as it is: the arrays in it are not "
                    "copied, restored or checked."
                )

    def to(self, function: Callable[..., Any], knobs: Mapping[str, Any]) -> Callable[..., Action]:
        """What makes a call of the function, once it is given the arrays by name."""
        # What a partial function has been given stays as it is.
        fixed = function.keywords if isinstance(function, partial) else {}
        named = {name: it for name, it in self.named.items() if name not in fixed}
        every = signature_of(function).parameters.values()
        in_order = [it.name for it in every if it.kind <= it.POSITIONAL_OR_KEYWORD]
        asked = parameters_of(function).keys() - in_order[: len(self.ordered)]
        if not _takes_anything(function):
            named = {name: it for name, it in named.items() if name in asked}
        problem = {name: it for name, it in self.problem.items() if name in asked}
        arguments = self.ordered, {**problem, **named, **knobs}

        def call_on(arrays: Mapping[str, Any]) -> Action:
            ordered, keywords = _mapped(
                arguments, "", lambda _, it: arrays[it.name] if isinstance(it, _Array) else it
            )
            return partial(function, *ordered, **keywords)

        return call_on


def _takes_anything(function: Callable[..., Any]) -> bool:
    return any(it.kind is it.VAR_KEYWORD for it in signature_of(function).parameters.values())


def taken_apart(inputs: Any, problem: Mapping[str, Any]) -> tuple[Passed, dict[str, Any]]:
    """Also returns the arrays by name. One that is passed twice stays one array."""
    arrays: dict[str, Any] = {}

    def marked(name: str, leaf: Any) -> Any:
        foreign.refuse_unknown(leaf, name)
        if not foreign.kind_of(leaf):
            return leaf
        name = next((known for known, it in arrays.items() if it is leaf), name)
        arrays[name] = leaf
        return _Array(name)

    if isinstance(inputs, Mapping):
        labels = {key: f"inputs['{key}']" if key == RESULT else key for key in inputs}
        named = {key: _mapped(it, labels[key], marked) for key, it in inputs.items()}
        return Passed((), named, problem), arrays
    if is_value(inputs):
        inputs = (inputs,)
    if not isinstance(inputs, tuple | list):
        raise InputError(
            f"inputs is {type(inputs).__name__}. Give a tuple, a dict, a gpubench.Case, "
            "or a function that returns one of those."
        )
    return Passed(_mapped(tuple(inputs), "inputs", marked), {}, problem), arrays


def outputs_of(result: Any, gradients: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The arrays and numbers by name, and the other parts that might hold some."""
    found = [*leaves(result, RESULT), *((f"{name}.grad", it) for name, it in gradients.items())]
    unread = [
        f"{name} ({type(it).__name__})"
        for name, it in found
        if not (is_value(it) or isinstance(it, str | None))
        and type(it).__name__ not in ("CompiledKernel", "dtype", "device")
    ]
    return {name: it for name, it in found if is_value(it)}, unread


def leaves(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    if (parts := _parts(tree)) is None:
        yield name, tree
        return
    for key, part in parts.items():
        yield from leaves(part, _within(name, tree, key))


def _parts(tree: Any) -> Mapping[Any, Any] | None:
    if isinstance(tree, list | tuple):
        return dict(enumerate(tree))
    if isinstance(tree, Mapping):
        return tree
    if is_dataclass(tree) and not isinstance(tree, type | _Array) and not callable(tree):
        return {field.name: getattr(tree, field.name, None) for field in fields(tree)}
    return None


def _within(name: str, tree: Any, key: Any) -> str:
    return f"{name}[{key!r}]" if isinstance(tree, list | tuple | Mapping) else f"{name}.{key}"


def _mapped(tree: Any, name: str, change: Callable[[str, Any], Any]) -> Any:
    """Only containers in which something changes are copied."""
    if (parts := _parts(tree)) is None:
        return change(name, tree)
    new = {key: _mapped(it, _within(name, tree, key), change) for key, it in parts.items()}
    if all(new[key] is it for key, it in parts.items()):
        return tree
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))(list(new.values()))
    if isinstance(tree, Mapping) and not isinstance(tree, MutableMapping):
        return new
    other = copy.copy(tree)
    for key, it in new.items():
        (setitem if isinstance(tree, Mapping) else object.__setattr__)(other, key, it)
    return other
