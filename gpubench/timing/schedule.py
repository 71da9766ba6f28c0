"""How many launches make a sample, in what order samples run, and when to stop."""

from collections.abc import Callable, Mapping, Sequence
from math import ceil

import numpy as np

from gpubench.timing.statistics import FIRST_LOOK, paired, standard_error

# Events err by up to 1 µs, which is 1% of this, and shuffling averages that away.
SAMPLE_US = 100
# At five times that, one launch more or less in a sample changes no figure.
_LONG_SAMPLES = 5
# On a coarse clock, a sample is longer, so that rounding is at most half a percent of it.
_SAMPLE_TICKS = 200
# Launches that the host queues one by one must all fit in the stream while it is held.
MOST_LAUNCHES, MOST_EAGER_LAUNCHES = 100, 20
# Past this, a repetition has one round: a disturbance is small beside the work.
_SLOW_SAMPLE_US = 5000
# The numbers of repetitions after which the timer may stop.
STAGES = (FIRST_LOOK, 20, 40)
# Among many rows, one that takes so many times its leader's time stops after so few repetitions.
# A search can be stricter, since it races its finalists afresh.
FAR_BEHIND, BEHIND_IN_SEARCH, FEWEST_REPETITIONS = 1.25, 1.03, 3

# A function with no small output has no set-up either, so a new place moves only what it allocates.
_PLACES_OF_TEMPORARIES = 3


def launches_per_sample(
    times_us: Sequence[float], tick_us: float, fits: Callable[[Sequence[int]], bool]
) -> list[int]:
    """How many launches each workload puts in a sample, such that their copies of the data fit.

    Workloads of similar speed get the same number: a sample's first launch is a little dearer than
    the rest, and different numbers would show that as a difference between the kernels. It gives
    a typical workload a whole sample, and the fastest at least half of one.
    """
    typical_us = min(float(np.median(times_us)), 2 * min(times_us))
    sample_us = max(SAMPLE_US, _SAMPLE_TICKS * tick_us)
    shared = min(MOST_LAUNCHES, ceil(sample_us / typical_us))
    while True:
        launches = [min(shared, ceil(_LONG_SAMPLES * sample_us / time_us)) for time_us in times_us]
        if shared == 1 or fits(launches):
            return launches
        shared = shared * 3 // 4


def places(launches: int, repetition: int, only_temporaries: bool) -> int:
    """At how many places in memory a row should have run by then. Each launch is a draw too."""
    first = int(np.clip(STAGES[-1] // launches, 2, STAGES[0]))
    if only_temporaries:
        return min(first, _PLACES_OF_TEMPORARIES)
    return first + max(0, repetition + 1 - STAGES[0])


def dirty_share(written_bytes: int, l2_bytes: int) -> float:
    """How much of L2 a lone launch should find dirty, so that it pays for its writes.

    In a series, each launch flushes what the one before wrote. Alone after a clean eviction, it
    would flush nothing and leave its own writes behind. It is taken to read as much as it writes,
    and a small one to have time to spare, in which memory could move an eighth of L2.
    """
    return written_bytes / (2 * written_bytes + l2_bytes / 8) if written_bytes else 0


def rounds_per_repetition(samples_us: Sequence[float]) -> int:
    """Three is the fewest whose median ignores an outlier."""
    return 1 if min(samples_us) > _SLOW_SAMPLE_US else 3


def imprecise(
    logs: Mapping[int, np.ndarray], references: Mapping[int, Sequence[int]], margin: float
) -> set[int]:
    """The workloads that need more repetitions, and those that they are compared with.

    Only the width of an interval counts, never where it lies: to stop once it excludes 1 would
    raise false alarms. A standard error of a fifth of the margin makes an interval half as wide as
    the band in which the verdict is `same`.
    """
    more: set[int] = set()
    for workload, own in logs.items():
        others = [other for other in references[workload] if other != workload and other in logs]
        series = [paired(logs[other], own) for other in others] or [own]
        if max(map(standard_error, series)) > margin / 5:
            more.update([workload, *others])
    return more
