"""Cuts a problem's rows into batches. A small problem is one batch."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from gpubench.jobs.problem import Problem
from gpubench.store.row import ResultRow

SMALL_PROBLEM_ROWS = 128
# A larger problem's batches are sized to take about this long, which is what a kill loses.
_BATCH_S = 2
_FEWEST_ROWS, MOST_ROWS = 8, 256
_MOST_GROWTH = 4


def running_order(problem: Problem) -> list[int]:
    """All positions. Rows with one baseline stay together, so that few must be timed twice."""
    return sorted(range(len(problem)), key=lambda position: problem.baselines[position] or 0)


def in_batches(
    positions: Sequence[int], rows: Mapping[int, ResultRow], is_built: Callable[[int], bool]
) -> Iterator[list[int]]:
    """Yields the positions that have no row yet. A batch's size follows the last one's speed.

    Beyond its first few rows, a large problem's batch does not wait for the compilers.
    """
    left = deque(positions)
    fewest = count = len(positions) if len(positions) <= SMALL_PROBLEM_ROWS else _FEWEST_ROWS
    while left:
        batch: list[int] = []
        while left and len(batch) < count and (len(batch) < fewest or is_built(left[0])):
            if (position := left.popleft()) not in rows:
                batch.append(position)
        if not batch:
            return
        began_s = time.monotonic()
        yield batch
        fitting = int(len(batch) * _BATCH_S / (time.monotonic() - began_s + 1e-3))
        count = max(_FEWEST_ROWS, min(fitting, _MOST_GROWTH * count, MOST_ROWS))


def with_references(
    problem: Problem, picked: Iterable[int], rows: Mapping[int, ResultRow]
) -> list[int]:
    """The picked positions, and those that they are compared with.

    A reference that has no row yet brings its own references, since this batch makes its row.
    """
    batch: set[int] = set()
    needed = list(picked)
    while needed:
        position = needed.pop()
        batch.add(position)
        if position not in rows:
            needed += set(references(problem, [position], rows)) - batch
    return sorted(batch)


def references(
    problem: Problem, positions: Iterable[int], rows: Mapping[int, ResultRow]
) -> Iterator[int]:
    """The baselines and parents of those rows, apart from any that are known to have no time."""
    for position in positions:
        for reference in problem[position].references:
            if reference not in rows or rows[reference].is_timed:
                yield reference
