"""A case's inputs, taken apart into arrays that each have a name."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubench.check.nested import leaves, mapped
from gpubench.check.validation import is_numeric
from gpubench.devices import foreign
from gpubench.model import Value

# The name of what a function returns.
RESULT = "result"


@dataclass(frozen=True)
class _Placeholder:
    """Stands where an array was."""

    name: str


class Inputs:
    """`positional_names` name the members of a tuple. Any more are `inputs[2]` and so on.

    With `keeps_aliases`, an array that is given twice stays one array.
    """

    def __init__(
        self,
        given: Mapping[str, Any] | tuple[Any, ...],
        positional_names: Sequence[str],
        keeps_aliases: bool,
    ) -> None:
        # The arguments that are passed in order.
        self.order: list[str] = []
        if isinstance(given, tuple):
            numbered = [f"inputs[{position}]" for position in range(len(given))]
            self.order = [*positional_names, *numbered[len(positional_names) :]][: len(given)]
            given = dict(zip(self.order, given, strict=True))
        # Each array as the user made it, such as `x` or `layers[0]['weight']`.
        self.arrays: dict[str, Any] = {}
        names_by_id: dict[int, str] = {}

        def set_aside(name: str, leaf: Any) -> Any:
            foreign.refuse_unknown(leaf, name)
            if isinstance(leaf, np.ndarray) and not leaf.ndim:
                return leaf[()]
            is_text = isinstance(leaf, np.ndarray) and not is_numeric(leaf.dtype)
            if not foreign.kind_of(leaf) or (is_text and name not in given):
                return leaf
            if keeps_aliases:
                name = names_by_id.setdefault(id(leaf), name)
            self.arrays[name] = leaf
            return _Placeholder(name)

        self._trees = {
            name: mapped(
                value, f"inputs['{name}']" if keeps_aliases and name == RESULT else name, set_aside
            )
            for name, value in given.items()
        }

    @property
    def names(self) -> Collection[str]:
        """Those of the arguments."""
        return self._trees.keys()

    def argument(self, name: str, array_named: Callable[[str], Any]) -> Any:
        """The argument, with the given arrays in place of the user's."""

        def put_back(_: str, leaf: Any) -> Any:
            return array_named(leaf.name) if isinstance(leaf, _Placeholder) else leaf

        return mapped(self._trees[name], "", put_back)

    def arrays_in(self, name: str) -> list[str]:
        """The names of the arrays in the argument."""
        found = (leaf for _, leaf in leaves(self._trees[name], ""))
        return [leaf.name for leaf in found if isinstance(leaf, _Placeholder)]

    def text_of(self, name: str) -> str:
        """The argument's numbers and strings. Other objects may print their address."""
        found = list(leaves(self._trees[name], ""))
        plain = [pair for pair in found if isinstance(pair[1], Value | np.generic | None)]
        return str(self._trees[name] if len(plain) == len(found) else plain)
