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
    variants: Collection[VariantRows],
    rows: Mapping[int, Row],
    starts: Iterable[int],
    first_ready: FirstReady,
    cores: int,
    rng: np.random.Generator,
) -> Iterator[list[int]]:
    """Yields batches until no row is left. Each must be in `rows` before the next is asked for.

    The rows at `starts` are tried first. A row for each core is chosen ahead, so that all cores
    go on compiling while a batch is timed.
    """
    strategies = {variant: Strategy(variant, rng) for variant in variants}
    queue = list(dict.fromkeys(starts))
    while True:
        queue = [position for position in queue if position not in rows]
        room = cores + _BATCH_ROWS - len(queue)
        for variant, count in _shares(variants, {*rows, *queue}, room).items():
            # A strategy counts rows from its variant's first.
            first = variant.positions.start
            times_us = {
                position - first: row.get("time_us") or inf
                for position, row in rows.items()
                if position in variant.positions
            }
            pending = [position - first for position in queue if position in variant.positions]
            chosen = strategies[variant].choose(count, times_us, pending)
            queue += [first + index for index in chosen]
        if not queue:
            return
        yield first_ready(queue, min(_BATCH_ROWS, len(queue)))


def _shares(
    variants: Collection[VariantRows], taken: Collection[int], room: int
) -> Counter[VariantRows]:
    """Divides `room` tries so that all variants get equally many, and their winners compare."""
    tries = {
        variant: sum(position in variant.positions for position in taken) for variant in variants
    }
    shares: Counter[VariantRows] = Counter()
    for _ in range(room):
        unfinished = [variant for variant in variants if tries[variant] < len(variant.positions)]
        if not unfinished:
            break
        least_tried = min(unfinished, key=tries.__getitem__)
        shares[least_tried] += 1
        tries[least_tried] += 1
    return shares
