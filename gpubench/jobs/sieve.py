"""Finds the points of a grid at which `where` holds, millions at a time.

A part of an expression that reads few points is evaluated at each of them, into a table. NumPy
joins those tables, wherever it is sure to give what Python would.
"""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gpubench.errors import InputError
from gpubench.expressions import Evaluator, parse
from gpubench.model import Value

_SMALL_TABLE, _LARGEST_TABLE = 2_000, 1_000_000
_CHUNK_POINTS = 1 << 21
# Past this, NumPy's integers and floats may part from Python's.
_EXACT = 2**53

# Each with a bound on its result's size, from those of its operands.
_ARITHMETIC: dict[type | str, tuple[np.ufunc, Callable[[float, float], float]]] = {
    ast.Add: (np.add, lambda left, right: left + right),
    ast.Sub: (np.subtract, lambda left, right: left + right),
    ast.Mult: (np.multiply, lambda left, right: left * right),
    ast.Div: (np.true_divide, max),
    ast.FloorDiv: (np.floor_divide, max),
    ast.Mod: (np.remainder, max),
    "min": (np.minimum, max),
    "max": (np.maximum, max),
}
_DIVISIONS = (np.true_divide, np.floor_divide, np.remainder)
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


class _Term(NamedTuple):
    """An expression over a chunk of the grid."""

    values: Any
    # Where it cannot be evaluated.
    fails: Any = np.False_
    # No value is larger than this in size.
    bound: float = 1


class _NotForNumpy(Exception):
    """NumPy might not give what Python gives for this expression."""


def sieve(
    where: Sequence[str], grid: Mapping[str, Sequence[Value]], evaluate: Evaluator
) -> Iterator[tuple[np.ndarray, bool]]:
    """Yields the numbers of the points that pass, in row-major order, a chunk at a time.

    A point at which `where` raises an error passes too. The flag says whether the chunk has any.
    """
    parts = _Terms(where, grid, evaluate)
    sizes = [len(grid[name]) for name in parts.axes]
    # A chunk has one value on each axis before `split`, and all values on the others.
    split = next(i for i in range(len(sizes) + 1) if prod(sizes[i:]) <= _CHUNK_POINTS)
    whole = ast.BoolOp(ast.And(), [parse(text).tree for text in where])
    for number, chunk in enumerate(np.ndindex(*sizes[:split])):
        parts.chunk = chunk
        with np.errstate(all="ignore"):
            found = parts.joined(whole)
        passes = np.broadcast_to(found.values | found.fails, sizes[split:])
        yield np.flatnonzero(passes) + number * passes.size, bool(found.fails.any())


class _Terms:
    """Evaluates the parts of `where` over the current chunk."""

    def __init__(
        self, where: Sequence[str], grid: Mapping[str, Sequence[Value]], evaluate: Evaluator
    ) -> None:
        self._texts = {parse(text).tree: text for text in where}
        self._grid, self._evaluate = grid, evaluate
        self.axes = [name for name in grid if len(grid[name]) > 1]
        # The positions along the first axes.
        self.chunk: tuple[int, ...] = ()
        self._tables: dict[tuple[ast.expr, bool], _Term] = {}

    def joined(self, node: ast.BoolOp) -> _Term:
        """Evaluates `and` or `or`. As in Python, an operand that is not reached cannot fail."""
        is_and = isinstance(node.op, ast.And)
        undecided: Any = np.True_
        fails: Any = np.False_
        for part in map(self._truth, node.values):
            if part.fails.any():
                fails = fails | (undecided & part.fails)
            undecided = undecided & (part.values if is_and else ~part.values)
        return _Term(undecided if is_and else ~undecided, fails)

    def _truth(self, node: ast.expr) -> _Term:
        if (node, True) in self._tables or self._points(node) <= _SMALL_TABLE:
            return self._table(node, as_truth=True)
        try:
            match node:
                case ast.BoolOp():
                    return self.joined(node)
                case ast.UnaryOp(op=ast.Not(), operand=operand):
                    part = self._truth(operand)
                    return part._replace(values=~part.values)
                case ast.Compare(ops=ops) if all(type(op) in _COMPARISONS for op in ops):
                    sides = [self._number(side) for side in (node.left, *node.comparators)]
                    holds = [
                        _COMPARISONS[type(op)](left.values, right.values)
                        for op, (left, right) in zip(ops, pairwise(sides), strict=True)
                    ]
                    fails = reduce(np.logical_or, [side.fails for side in sides])
                    return _Term(reduce(np.logical_and, holds), fails)
            part = self._number(node)
            return _Term(part.values != 0, part.fails)
        except _NotForNumpy:
            if (points := self._points(node)) > _LARGEST_TABLE:
                raise InputError(
                    f"'{self._text(node):.200}' in 'where' reads {points:,} combinations of "
                    f"values. Past {_LARGEST_TABLE:,}, a condition may join its parts only with "
                    "+ - * / // %, min, max and comparisons, on numbers below 2**53. "
                    "Split it into conditions that each read fewer parameters."
                ) from None
            return self._table(node, as_truth=True)

    def _number(self, node: ast.expr) -> _Term:
        if (node, False) in self._tables or self._points(node) <= _SMALL_TABLE:
            return self._table(node, as_truth=False)
        match node:
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return self._computed(type(op), [left, right])
            case ast.Call(func=ast.Name(id="min" | "max" as name), args=[_, _, *_] as operands):
                return self._computed(name, operands)
            case ast.Name():
                return self._table(node, as_truth=False)
        raise _NotForNumpy

    def _computed(self, operation: type | str, operands: Sequence[ast.expr]) -> _Term:
        function, bound = _ARITHMETIC[operation]
        left, *others = map(self._number, operands)
        for right in others:
            if (most := bound(left.bound, right.bound)) >= _EXACT:
                raise _NotForNumpy
            fails = left.fails | right.fails
            if function in _DIVISIONS and not right.values.all():
                fails = fails | (right.values == 0)
            left = _Term(function(left.values, right.values), fails, most)
        return left

    def _text(self, node: ast.expr) -> str:
        return self._texts.get(node) or ast.unparse(node)

    def _points(self, node: ast.expr) -> int:
        return prod(len(self._grid[name]) for name in parse(self._text(node)).names)

    def _table(self, node: ast.expr, as_truth: bool) -> _Term:
        """The current chunk's part of a table that Python has evaluated, point by point."""
        if (node, as_truth) not in self._tables:
            self._tables[node, as_truth] = self._tabulated(self._text(node), as_truth)
        values, fails, bound = self._tables[node, as_truth]
        at = tuple(index % size for index, size in zip(self.chunk, values.shape, strict=False))
        return _Term(values[at], fails[at] if fails.any() else np.False_, bound)

    def _tabulated(self, text: str, as_truth: bool) -> _Term:
        names = [name for name in self._grid if name in parse(text).names]
        found: list[Any] = []
        for values in product(*(self._grid[name] for name in names)):
            try:
                found.append(self._evaluate(text, dict(zip(names, values, strict=True))))
            except InputError:
                found.append(None)
        if not as_truth and any(
            isinstance(value, str) or abs(value or 0) >= _EXACT for value in found
        ):
            raise _NotForNumpy
        shape = [len(self._grid[name]) if name in names else 1 for name in self.axes]
        fails = np.reshape([value is None for value in found], shape)
        if as_truth:
            return _Term(np.reshape(list(map(bool, found)), shape), fails)
        # Adding 0 turns True into 1, since NumPy adds its own booleans as `or`.
        table = np.reshape([(value or 0) + 0 for value in found], shape)
        return _Term(table, fails, float(np.abs(table).max()))
