"""Turns experiment.yaml into plain data.

PyYAML parses it, but YAML's own typing is not used: it reads `010` as 8, `no` as false and `1e6`
as text, lets a repeated key win silently, and expands aliases without limit.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from gpubench.config.numbers import check_list, has_fraction, read_number, read_parameter
from gpubench.errors import InputError
from gpubench.model import Settings

MAX_FILE_BYTES = 2**18
MAX_VALUES = 25_000
MAX_DEPTH = 10

# The top-level keys that hold one value each.
_SINGLE_VALUES = {"experiment", "question", "where", *(field.name for field in fields(Settings))}
# Settings that came after a release. An experiment may have its own key or group of such a name.
SHARED_NAMES = {"against", "check", "mode"}
RESERVED_NAMES = _SINGLE_VALUES - SHARED_NAMES

# Any other key holds parameters, or values that parameters refer to.
_NOT_PARAMETERS = {*RESERVED_NAMES, "source", "defines", "options", "launch", "variants", "hydra"}
# Hydra itself overlooks this line if a comment or a byte order mark comes before it.
_PACKAGE = re.compile(r"\A(?:\s*(?:#.*|---)\n)*?\s*#\s*@package:?[ \t]+(\S+)")
_KEYWORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
# Web pages put these where YAML needs a space: in the indent, or after a key.
_NO_BREAK_SPACE = re.compile(r"^ *(\w+:)?\xa0", re.MULTILINE)
_QUOTE_HINT = "Indent with spaces, and put text that holds any of : # { } [ ] in quotes."

Keys = tuple[str, ...]


def is_prose(keys: Keys) -> bool:
    """Whether the value under these keys is the author's own words."""
    if keys in (("question",), ("problems", "name")):
        return True
    return len(keys) == 3 and keys[0] == "variants" and keys[2] == "change"


def read_yaml(path: Path) -> dict[str, Any]:
    return read_config(path, ())[2]


def read_config(path: Path, group: Keys) -> tuple[str | None, Keys, dict[str, Any]]:
    """A file's `# @package`, the keys that its content lands under, and its content."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 1024} KiB.")
        text = path.read_text(encoding="utf-8-sig")
        if pasted := _NO_BREAK_SPACE.search(text):
            line = text.count("\n", 0, pasted.end()) + 1
            raise InputError(f"{path}:{line}: this line has a no-break space. Use plain spaces.")
        root = yaml.compose(text, yaml.BaseLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise InputError(f"{path}:{line}: {cause}. {_QUOTE_HINT}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested deeper than the limit of {MAX_DEPTH}.") from None
    package = header[1] if (header := _PACKAGE.match(text)) else None
    keys = tuple(key for key in package.split(".") if key != "_global_") if package else group
    if root is None and group:
        return package, keys, {}
    if keys == ("problems",) and root is not None:
        # A file of this group holds the list, alone or under its key as in experiment.yaml.
        if isinstance(root, yaml.SequenceNode):
            return "_global_", (), {"problems": _Document(path, text, ()).value(root, keys, 0)}
        if isinstance(root, yaml.MappingNode) and "problems" in (k.value for k, _ in root.value):
            package, keys = "_global_", ()
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} must hold keys such as 'question', 'params' and 'variants'.")
    return package, keys, _Document(path, text, keys).value(root, keys, 0)


class _Document:
    """Converts the nodes of one YAML file, and names the line of any fault."""

    def __init__(self, path: Path, text: str, package: Keys) -> None:
        self._defaults_keys = (*package, "defaults")
        self._path = path
        self._text = text
        self._value_count = 0

    def value(self, node: yaml.Node, keys: Keys, depth: int, among_fractions: bool = False) -> Any:
        self._value_count += 1
        if self._value_count > MAX_VALUES or depth > MAX_DEPTH:
            raise self._error(
                node,
                f"with its aliases expanded, the file exceeds the limit of {MAX_VALUES:,} values, "
                f"nested {MAX_DEPTH} deep.",
            )
        if node.tag.startswith("!"):
            raise self._error(node, f"YAML takes '{node.tag}' for a tag. Write 'not', or quote it.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys, depth + 1)
        # The entries of `defaults` are the names of files, however much they look like numbers.
        are_names = keys[: len(self._defaults_keys)] == self._defaults_keys
        are_parameters = keys[0] not in _NOT_PARAMETERS and not are_names
        if isinstance(node, yaml.SequenceNode):
            if are_parameters and node.flow_style:
                written = self._text[node.start_mark.index : node.end_mark.index]
                self._read(check_list, written, node, keys)
            items = _rejoined_items(node)
            fractions = has_fraction(item.value for item in items if _is_unquoted(item))
            return [self.value(item, keys, depth + 1, fractions) for item in items]
        assert isinstance(node, yaml.ScalarNode)
        # `null` clears a key that another file has set. A problem's name is never set elsewhere.
        clears = node.value == "null" and keys[0] != "problems"
        if node.style or ((is_prose(keys) or are_names) and not clears):
            return node.value
        if node.value.lower() in _KEYWORDS:
            return _KEYWORDS[node.value.lower()]
        if not are_parameters:
            return self._read(read_number, node.value, node, keys)
        read = partial(read_parameter, among_fractions=among_fractions)
        return self._read(read, node.value, node, keys)

    def _read(self, read: Callable[[str], Any], text: str, node: yaml.Node, keys: Keys) -> Any:
        try:
            return read(text)
        except InputError as error:
            raise self._error(node, f"{'.'.join(keys)}: {error}") from None

    def _mapping(self, node: yaml.MappingNode, keys: Keys, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, item in _rejoined_pairs(node):
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, f"a key must be a name. {_QUOTE_HINT}")
            if node.flow_style and item.value == "" and key.end_mark.index == item.end_mark.index:
                raise self._error(
                    key,
                    f"'{key.value}' has no value. Inside {{...}}, write 'key: value' with a space, "
                    "numbers without commas, and text that holds a comma in quotes.",
                )
            if key.value in own:
                raise self._error(key, f"the key '{key.value}' is repeated. Keep one of them.")
            if key.value != "<<":
                own[key.value] = self.value(item, (*keys, key.value), depth)
                continue
            for source in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                if not isinstance(source, yaml.MappingNode):
                    raise self._error(key, "'<<' takes an alias of a mapping.")
                merged = self.value(source, keys, depth) | merged
        return merged | own

    def _error(self, node: yaml.Node, message: str) -> InputError:
        return InputError(f"{self._path}:{node.start_mark.line + 1}: {message}")


def _rejoined_items(node: yaml.SequenceNode) -> list[yaml.Node]:
    """Mends `[min(n, 256), 1]`, which YAML splits at every comma."""
    items: list[yaml.Node] = []
    for item in node.value:
        if node.flow_style and items and _is_open(items[-1], "()") and _is_unquoted(item):
            items[-1] = _joined(items[-1], item)
        else:
            items.append(item)
    return items


def _rejoined_pairs(node: yaml.MappingNode) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    """Mends `{threads: min(n, 256)}` and `{kernel: tiled<32, 8>}`, whose tails become keys."""
    pairs = node.value[::-1]
    while pairs:
        key, item = pairs.pop()
        while node.flow_style and pairs and pairs[-1][1].value == "" and _is_unquoted(pairs[-1][0]):
            if not (_is_open(item, "()") or (key.value == "kernel" and _is_open(item, "<>"))):
                break
            item = _joined(item, pairs.pop()[0])
        yield key, item


def _is_unquoted(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style


def _is_open(node: yaml.Node, brackets: str) -> bool:
    """Whether the node is unquoted text that opens more of these brackets than it closes."""
    return _is_unquoted(node) and node.value.count(brackets[0]) > node.value.count(brackets[1])


def _joined(head: yaml.Node, tail: yaml.Node) -> yaml.Node:
    return yaml.ScalarNode(head.tag, f"{head.value}, {tail.value}", head.start_mark, tail.end_mark)
