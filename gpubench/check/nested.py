"""Lists, tuples, dicts and dataclasses that hold arrays, and the names of what lies in them."""

import copy
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import fields, is_dataclass
from typing import Any


def leaves(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each thing in it that is no container, with a name such as `name[0]['k']`."""
    if (parts := _parts(tree)) is None:
        yield name, tree
        return
    for key, part in parts.items():
        yield from leaves(part, _name_within(name, tree, key))


def mapped(tree: Any, name: str, change: Callable[[str, Any], Any]) -> Any:
    """The tree with `change(name, leaf)` for each leaf. Only containers that change are copied."""
    if (parts := _parts(tree)) is None:
        return change(name, tree)
    new = {key: mapped(part, _name_within(name, tree, key), change) for key, part in parts.items()}
    if all(new[key] is part for key, part in parts.items()):
        return tree
    if isinstance(tree, list | tuple):
        # `_make` is how a named tuple is built from a list.
        return getattr(tree, "_make", type(tree))(list(new.values()))
    if isinstance(tree, Mapping) and not isinstance(tree, MutableMapping):
        return new
    other = copy.copy(tree)
    for key, part in new.items():
        if isinstance(tree, Mapping):
            other[key] = part
        else:
            object.__setattr__(other, key, part)
    return other


def _parts(tree: Any) -> Mapping[Any, Any] | None:
    if isinstance(tree, list | tuple):
        return dict(enumerate(tree))
    if isinstance(tree, Mapping):
        return tree
    is_ours = str(type(tree).__module__).startswith("gpubench.")
    if is_dataclass(tree) and not callable(tree) and not is_ours:
        return {field.name: getattr(tree, field.name, None) for field in fields(tree)}
    return None


def _name_within(name: str, tree: Any, key: Any) -> str:
    return f"{name}[{key!r}]" if isinstance(tree, list | tuple | Mapping) else f"{name}.{key}"
