"""`search_s`: chooses each batch of a problem from the times of those before it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from math import inf

import numpy as np

from gpubench.jobs.problem import VariantRows
from gpubench.jobs.strategy import Strategy
from gpubench.model import Row

_BATCH_ROWS = 8

# Starts to compile all of these rows, and returns that many of the first to be ready.
FirstReady = Callable[[list[int], int], list[int]]


def search(
    families: Collection[VariantRows],
    rows: Mapping[int, Row],
    starts: Iterable[int],
    first_ready: FirstReady,
    cores: int,
    rng: np.random.Generator,
) -> Iterator[list[int]]:
    """Yields batches until no row is left. Each must be in `rows` before the next is asked for.

    A row for each core is chosen ahead, so that all go on compiling while a batch is timed.
    """
    strategies = {family: Strategy(family, rng) for family in families}
    queue = list(dict.fromkeys(starts))
    while True:
        queue = [position for position in queue if position not in rows]
        shares = _shares(families, {*rows, *queue}, cores + _BATCH_ROWS - len(queue))
        for family, count in shares.items():
            own, first = family.positions, family.positions.start
            times_us = {at - first: rows[at].get("time_us") or inf for at in rows if at in own}
            pending = [at - first for at in queue if at in own]
            queue += [first + at for at in strategies[family].choose(count, times_us, pending)]
        if not queue:
            return
        yield first_ready(queue, min(_BATCH_ROWS, len(queue)))


def _shares(
    families: Collection[VariantRows], taken: Collection[int], room: int
) -> Counter[VariantRows]:
    """Every variant gets as many tries, so that the comparison between their winners is fair."""
    tries = {family: sum(at in family.positions for at in taken) for family in families}
    shares: Counter[VariantRows] = Counter()
    for _ in range(room):
        if unfinished := [family for family in families if tries[family] < len(family.positions)]:
            shares[family := min(unfinished, key=tries.__getitem__)] += 1
            tries[family] += 1
    return shares
