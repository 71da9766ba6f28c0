"""Tells when a kernel was given addresses as numbers. What they point to is not watched."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np


def table_of_addresses(arrays: Mapping[str, np.ndarray]) -> str | None:
    """The name of an array whose numbers, zeros apart, all point into this process's memory."""
    spans = [line.split()[0].split(b"-") for line in _memory_map()]
    edges = np.array([int(edge, 16) for span in spans for edge in span], np.uint64)
    # An address lies within a span if an odd number of edges come before it.
    for name, array in arrays.items():
        for words in _words(array):
            if words.size and (np.searchsorted(edges, words, "right") % 2).all():
                return name
    return None


def _memory_map() -> list[bytes]:
    return Path("/proc/self/maps").read_bytes().splitlines()


def _words(array: np.ndarray) -> Iterator[np.ndarray]:
    """The array's 64-bit integers that are not zero: one array for each field, if it has any."""
    for field in array.dtype.names or ():
        yield from _words(array[field])
    if array.dtype.name in ("uint64", "int64"):
        yield array[array != 0].astype(np.uint64)
